"""This package scores a fitted model, as tidy rows."""

from ood.evaluation.evaluator import COLUMNS, Arrays, Evaluator, Note

__all__ = ["COLUMNS", "Arrays", "Evaluator", "Note"]
