"""What evaluators, which write scores, and reports, which read them, must agree on."""

SUMMARIES = ("all", "mean", "worst")
"""The values of the column ``environment`` that are no environment."""
HIGHER_IS_BETTER = {"accuracy", "auroc", "average_precision", "bayes_accuracy", "confounder_support"}
HIGHER_IS_BETTER |= {"predictive_information", "authors_information"}
HIGHER_IS_BETTER |= {index + view for index in ("ari", "nmi") for view in ("", "_pca", "_tsne")}


def at_round(metric: str, rounds: int) -> str:
    """The name of a metric after so many rounds of a fit."""
    return f"{metric}@round{rounds}"


def after_labels(metric: str, count: int) -> str:
    """The name of a metric after adapting to so many labels per environment."""
    return f"{metric}_after_{count}_labels"


def round_of(name: str) -> tuple[str, int | None]:
    """The metric and the rounds in a name that ``at_round`` may have made."""
    metric, _, rounds = name.rpartition("@round")
    return (metric, int(rounds)) if metric and rounds.isdecimal() else (name, None)
