"""These errors are meant for the user. Each message names the cause and the fix."""

import re
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from importlib.util import find_spec


class OodError(Exception):
    """The command line shows this failure as a message, without a traceback."""


class ConfigError(OodError, ValueError):
    """A name, key, value or combination cannot be run."""


class DataError(OodError, ValueError):
    """The data is corrupt or does not suit the method."""


class MissingDataError(DataError):
    """The data is not on this machine and could not be downloaded."""


class MissingPackageError(OodError):
    """An optional package is not installed."""


class DivergenceError(OodError, ArithmeticError):
    """Training left the range of usable numbers."""


def choices(wrong: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the nearest known one, then all of them."""
    names = sorted(known)
    nearest = get_close_matches(wrong, names, n=1)
    guess = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}." if names else "There is nothing to choose here."


def first_line(error: BaseException) -> str:
    """Return another library's message, cut to fit inside ours."""
    return str(error).partition("\n")[0]


def require(package: str, extra: str | None = None) -> None:
    """Refuse early, without importing it, if an optional package is absent."""
    if find_spec(package) is None:
        raise MissingPackageError(f"{package} is not installed. {how_to_install(extra or package)}")


def how_to_install(extra: str) -> str:
    """Return how to install an extra, also without the project's folder. The name ood on PyPI is not ours."""
    from importlib import metadata

    fix = f"In the project's folder, run: pip install '.[{extra}]'"
    with suppress(metadata.PackageNotFoundError):
        needs = (line.partition(";") for line in metadata.requires("ood") or ())
        packages = [f"'{need.strip()}'" for need, _, marker in needs if re.fullmatch(rf" ?extra == .{extra}.", marker)]
        if packages:
            return f"{fix}; anywhere else: pip install {' '.join(packages)}"
    return fix
