"""The flags that the plain commands share."""

from __future__ import annotations

import argparse
import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ood.core.threads import available_threads

_MOST_JOBS = 8  # each holds its own copies of the rows


def parser_of(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"ood {command}", description=description, allow_abbrev=False)
    parser.add_argument("--config-dir", type=path, metavar="DIR", help="your own methods: their configs and modules")
    return parser


def path(text: str) -> Path:
    return Path(text).expanduser()


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        return int(text)

    return whole_number


def listed(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def add_format(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how the files are written, where they do not show it")
    group.add_argument(
        "--columns", nargs="+", default=[], metavar="A,B,C", help="the names, for files without a header"
    )
    group.add_argument("--sheet", metavar="NAME", help="the worksheet of an xlsx file")
    group.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark")
    group.add_argument("--dates", choices=["dmy", "mdy"], help="whether the day or the month is first")
    group.add_argument(
        "--missing", action="append", default=[], metavar="[COLUMN=]TEXT", help="a further spelling of a missing value"
    )


def format_of(arguments: argparse.Namespace) -> dict[str, Any]:
    columns = listed(arguments.columns[0]) if len(arguments.columns) == 1 else arguments.columns
    return {name: getattr(arguments, name) for name in ("sheet", "decimal", "dates", "missing")} | {"columns": columns}


def add_effort(parser: argparse.ArgumentParser, trials: int) -> None:
    group = parser.add_argument_group("the comparison")
    group.add_argument("--methods", type=listed, action="extend", metavar="A,B", help="only these")
    group.add_argument(
        "--trials", type=at_least(1), default=trials, help=f"settings tried per method and fold ({trials})"
    )
    group.add_argument("--seed", type=at_least(0), default=0)
    group.add_argument(
        "--jobs", type=at_least(1), default=min(available_threads(), _MOST_JOBS), help="processes (one per core)"
    )
    group.add_argument("--device", choices=["auto", "cpu", "cuda"], default="cpu", help="(cpu, which suits small fits)")
    group.add_argument("--force", action="store_true", help="fit again what the store has")
    group.add_argument(
        "--store",
        type=path,
        default=os.environ.get("OOD_STORE") or "store",
        metavar="DIR",
        help="finished fits and MLflow's database ($OOD_STORE, or ./store)",
    )
