"""This package draws figures and tables from stored results. Nothing here trains."""

from ood.reports.report import Report, Results

__all__ = ["Report", "Results"]
