"""The one parser, with a subcommand per verb. A flag that is left out takes the default of the function behind it."""

from __future__ import annotations

import argparse
import csv
from collections.abc import Callable
from pathlib import Path

import ood

_VERBS = {
    "run": "run one job, a sweep (-m) or an experiment; the word may be left out",
    "compare": "find which model holds at a new site of your table, and save it",
    "validate": "report how a model that you already have does at each site",
    "predict": "score new rows with the model that compare saved",
    "protocol": "run DomainBed's protocol: each environment held out in turn, with a random search",
    "benchmark": "run the site ensemble and its peers on public tables",
    "leaderboard": "run every other method on every real data set at hand",
    "redraw": "draw every figure, table and verdict in results/ from its rows",
    "claims": "judge the papers' claims on the stored runs",
    "status": "count each experiment's done, running, failed and missing runs",
    "sync": "give MLflow the finished runs that it lacks",
    "ui": "start MLflow's viewer, on loopback",
}


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser, and that of each subcommand."""
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("-m", "--multirun", action="store_true", help="run every combination of listed values")
    shared.add_argument("-cd", "--config-dir", type=_path, metavar="DIR", help="your own configs and modules")
    shared.add_argument("--version", action="version", version=ood.__version__)
    hydra = argparse.ArgumentParser(add_help=False)
    hydra.add_argument("-c", "--cfg", choices=["job"], help="print the resolved config and run nothing")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    hydra.add_argument(
        "-i", "--info", nargs="?", const="all", choices=topics, metavar="TOPIC", help="Hydra's account of the config"
    )
    hydra.add_argument(
        "-sc", "--shell-completion", action="store_true", help='eval "$(ood -sc install=bash)" turns it on'
    )
    hydra.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's; --cfg always does
    top = argparse.ArgumentParser(
        "ood", "ood [COMMAND] [options] [key=value ...]", ood.__doc__, parents=[shared, hydra]
    )
    commands, verbs = top.add_subparsers(title="commands, each with a --help", metavar="", prog="ood"), {}
    for name, about in _VERBS.items():
        own = {
            "compare": _compare,
            "validate": _validate,
            "predict": _predict,
            "leaderboard": _leaderboard,
            "benchmark": _benchmark,
        }.get(name)
        verbs[name] = parser = commands.add_parser(
            name,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            parents=[shared] if own else [shared, hydra],
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS if own else None,
        )
        if own:
            own(parser)
        else:
            parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    verbs["ui"].add_argument("--port", type=_between(0, 65536, int), default=5000, help="(5000)")
    return top, verbs


def _compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="FILE", help="tables; and Hydra overrides: model.KEY=VALUE, hydra/launcher=NAME")
    _roles(parser)
    for name, text in (
        ("drop", "leave this column out"),
        ("keep", "use this column although it looks like an id"),
        ("categorical", "this column's numbers are codes"),
    ):
        add(f"--{name}", action="extend", nargs="+", metavar="COLUMN", help=text)
    add("--exposure", metavar="COLUMN", help="what a count is proportional to, such as the years observed")
    add("--time", metavar="COLUMN", help="test only on rows that are later than all that was trained on")
    add("--metric", help="to tune and rank by: nll, auroc, brier or error for classes; mse, mae, deviance or nll")
    add("--folds", type=_between(1), help="(a site each up to 6 sites, else 5)")
    add("--choose", metavar="METHOD", help="save this method in place of the site ensemble or the best")
    _effort(parser, trials=3)
    _format(parser)


def _roles(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="what to predict")
    add("--environment", metavar="COLUMN", help="the site; leave it out if each file is one")
    add("--out", type=_path, required=True, metavar="DIR")
    add("--task", metavar="KIND", help="regression, binary, multiclass or count; inferred if left out")
    add("--positive", action="extend", nargs="+", metavar="VALUE", help="the target's values that make class 1")
    add("--weight", metavar="COLUMN", help="how many rows each stands for")
    add("--person", metavar="COLUMN", help="whose row it is, if some have several")
    add("--provenance", choices=["real", "subset", "synthetic", "stand-in"], help="marks every output")


def _validate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=_path, nargs="+", metavar="FILE")
    parser.add_argument(
        "--score", required=True, metavar="COLUMN", help="the probability of class 1, or the expected value"
    )
    _roles(parser)
    _format(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=_path, metavar="DIR/model")
    add("files", type=_path, nargs="+", metavar="FILE")
    add("--out", type=_path, required=True, metavar="SCORES.csv")
    add("--level", type=_between(0, 1, float), help="the probability of a prediction interval (0.9)")
    add("--site", metavar="NAME", help="all rows are from this site, new or known")
    add("--adapt", type=_path, metavar="FILE", help="a few labelled rows of the same sites")
    _format(parser)


def _benchmark(parser: argparse.ArgumentParser) -> None:
    _leaderboard(parser, "benchmark", trials=3)
    parser.add_argument("--autogluon", type=_path, metavar="PYTHON", help="run AutoGluon too, in that environment")


def _leaderboard(parser: argparse.ArgumentParser, name: str = "leaderboard", trials: int = 4) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", default=[], metavar="key=value", help="model.KEY=VALUE, hydra/launcher=NAME")
    add("--data", type=listed, action="extend", metavar="A,B", help="only these")
    add("--data-dir", metavar="DIR", help="($OOD_DATA_DIR)")
    add("--out", type=_path, metavar="DIR", help=f"(results/{name}/full)")
    _effort(parser, trials)


def _format(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how the files are written, where they do not show it").add_argument
    add("--columns", nargs="+", metavar="A,B,C", help="the names, for files without a header")
    add("--sheet", metavar="NAME", help="the worksheet of an xlsx file")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--dates", choices=["dmy", "mdy"], help="whether the day or the month is first")
    add("--last-year", type=int, metavar="YEAR", help="the latest year that two digits can mean (this one)")
    add("--missing", action="append", metavar="[COLUMN=]TEXT", help="a further spelling of a missing value")


def _effort(parser: argparse.ArgumentParser, trials: int) -> None:
    add = parser.add_argument_group("the comparison").add_argument
    add("--methods", type=listed, action="extend", metavar="A,B", help="these in place of the usual few; or all")
    add("--trials", type=_between(0), help=f"settings tried per method and fold ({trials})")
    add("--seed", type=_between(-1))
    add("--jobs", type=_between(0), help="processes (one per core)")
    add("--device", choices=["auto", "cpu", "cuda"], help="(cpu, which suits small fits)")
    add("--force", action="store_true", help="fit again what the store has")
    add("--store", type=_path, metavar="DIR", help="finished fits and MLflow's database ($OOD_STORE, or ./store)")


def listed(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _between(low: int, high: int | None = None, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low < (value := kind(text)) < (high or float("inf")):
            raise argparse.ArgumentTypeError(
                f"give a number between {low} and {high}" if high else f"give {low + 1} or more"
            )
        return value

    return number
