"""What evaluators, which write scores, and reports, which read them, must agree on."""

SUMMARIES = ("all", "mean", "worst")
"""The values of the column ``environment`` that are no environment."""
HIGHER_IS_BETTER = {"accuracy", "auroc", "average_precision", "bayes_accuracy"}
