"""The parser has a subcommand per verb. A flag that is left out takes the default of the function behind it."""

from __future__ import annotations

import argparse

import ood
from ood.cli.table_flags import add_compare, add_effort, add_predict, add_validate, between, listed, user_path

_VERBS = {
    "run": "run one job, a sweep (-m) or an experiment; the word may be left out",
    "compare": "find which model holds at a new site of your table, and save it",
    "validate": "report how a model that you already have does at each site",
    "predict": "score new rows with the model that compare saved",
    "protocol": "run DomainBed's protocol: each environment held out in turn, with a random search",
    "data": "list the data sets, or fetch and decode the named ones",
    "benchmark": "run the site ensemble and its peers on public tables",
    "leaderboard": "run every other method on every real data set at hand",
    "redraw": "draw every figure, table and verdict in results/ from its rows",
    "claims": "judge the papers' claims on the stored runs",
    "status": "count each experiment's done, running, failed and missing runs",
    "sync": "give MLflow the finished runs that it lacks",
    "doctor": "check the builds, the GPU and the store, before a long run",
    "ui": "start MLflow's viewer, on loopback",
}


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the parser, and the parser of each verb."""
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("-m", "--multirun", action="store_true", help="run every combination of listed values")
    shared.add_argument("-cd", "--config-dir", type=user_path, metavar="DIR", help="your own configs and modules")
    shared.add_argument("--version", action="version", version=ood.__version__)
    hydra = argparse.ArgumentParser(add_help=False)
    add = hydra.add_argument
    add("-cn", "--config-name", metavar="NAME", help="your own primary config")
    add("-cp", "--config-path", type=user_path, metavar="DIR", help="its folder, in place of the built-in one")
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config and run nothing")
    add("-p", "--package", metavar="KEY", help="with --cfg: only this part")
    add("--resolve", action="store_true", help="with --cfg hydra or all: resolve the interpolations")
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    add("-i", "--info", nargs="?", const="all", choices=topics, metavar="TOPIC", help="Hydra's account of the config")
    add("-sc", "--shell-completion", action="store_true", help='eval "$(ood -sc install=bash)" turns it on')
    add("--hydra-help", action="store_true", help="Hydra's own help")
    add("-r", "--run", action="store_true", help=argparse.SUPPRESS)
    top = argparse.ArgumentParser(
        "ood", "ood [COMMAND] [options] [key=value ...]", ood.__doc__, parents=[shared, hydra]
    )
    commands, verbs = top.add_subparsers(title="commands, each with a --help", metavar="", prog="ood"), {}
    for name, about in _VERBS.items():
        add_flags = {
            "compare": add_compare,
            "validate": add_validate,
            "predict": add_predict,
            "leaderboard": _leaderboard,
            "benchmark": _benchmark,
        }.get(name)
        verbs[name] = parser = commands.add_parser(
            name,
            help=about,
            description=f"{about[0].upper()}{about[1:]}.",
            parents=[shared] if add_flags else [shared, hydra],
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS if add_flags else None,
        )
        if add_flags:
            add_flags(parser)
        else:
            parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    verbs["ui"].add_argument("--port", type=between(0, 65536, int), default=5000, help="(5000)")
    return top, verbs


def _benchmark(parser: argparse.ArgumentParser) -> None:
    _leaderboard(parser, "benchmark", trials=3)
    parser.add_argument("--autogluon", type=user_path, metavar="PYTHON", help="run AutoGluon too, in that environment")


def _leaderboard(parser: argparse.ArgumentParser, name: str = "leaderboard", trials: int = 4) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", default=[], metavar="key=value", help="model.KEY=VALUE, hydra/launcher=NAME")
    add("--data", type=listed, action="extend", metavar="A,B", help="only these")
    add("--data-dir", metavar="DIR", help="($OOD_DATA_DIR)")
    add("--out", type=user_path, metavar="DIR", help=f"(results/{name}/full)")
    add_effort(parser, trials)
