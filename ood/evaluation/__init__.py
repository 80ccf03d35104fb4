"""Scores of a fitted model, as tidy rows."""

from ood.evaluation.evaluator import COLUMNS, Evaluator

__all__ = ["COLUMNS", "Evaluator"]
