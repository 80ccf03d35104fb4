"""Numbers, dates, switches and missing values, in the ways that people write them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from math import isinf, nan

import numpy as np

from ood.tables.delimited import fold

MISSING = frozenset(
    r"|na|n/a|n.a.|n.a|#n/a|#na|<na>|nan|nat|null|(null)|(blank)|missing|\n|?|.|..|...|-|--|---|–|—".split("|")
    + "#div/0! #value! #num! #ref! #null! #name?".split()
    + [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz_"]  # Stata's and SAS's
)
ALSO_MISSING = frozenset(["none", "nil", "unknown", "not available", "not applicable", "nd", "n/d"])
"""Missing among numbers and dates. Among labels they may be one."""
SWITCHES = {
    **dict.fromkeys(("no", "n", "false", "f", "negative", "inactive", "falsch", "nein", "faux", "non"), 0.0),
    **dict.fromkeys(("yes", "y", "true", "t", "positive", "active", "wahr", "ja", "vrai", "oui"), 1.0),
}
_VOCABULARIES = [
    set(words.split())
    for words in (
        "0 1 yes no true false",
        "y n yes no true false",
        "t f true false",
        "positive negative",
        "active inactive",
        "ja nein wahr falsch",
        "oui non vrai faux",
    )
]

_DRESS = re.compile(r"^[$€£¥] ?|(?<=^[+-])[$€£¥] ?| ?[$€£¥]$")
_SPACED = re.compile(r"[+-]?\d{1,3}([ '\u2019]\d{3})+([.,]\d*)?")
_WHOLE = re.compile(r"-?\d+[.,]0")
_PLAIN = re.compile(r"-?[\d.,]+")
_WITH_POINT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?")
_WITH_COMMA = re.compile(r"[+-]?(\d+,?\d*|,\d+)(e[+-]?\d+)?|[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_CLOCK = r"(?:[t ,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|[+-]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_ORDERED = re.compile(rf"(\d{{1,2}})([-/.]) ?(\d{{1,2}})\2 ?(\d{{4}}|\d\d)({_CLOCK})")
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d{{1,2}}\1\d{{1,2}}|(?:[a-z]{{3,9}},? )?"
    rf"(?:{_DAY}[-/ ]?{_MONTH}[-/, ]*|{_MONTH}[- ]{_DAY}[-, ]+)"
    rf"(?:\d{{4}}|(?P<short>\d\d))){_CLOCK}"
)


def _bare(text: str) -> str:
    """A folded number without its currency sign, brackets or spaces. A percentage keeps its sign."""
    text = text.replace("−", "-").replace("–", "-").removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-") and text[:1].isdigit():
        text = "-" + text[:-1]
    text = _DRESS.sub("", text).removesuffix("%").rstrip()
    return re.sub("[ '\u2019]", "", text) if _SPACED.fullmatch(text) else text


def readings(text: str) -> tuple[float, float]:
    """The number that a folded text is with a decimal point, and with a decimal comma; NaN where it does not fit."""
    bare, unit = text if _PLAIN.fullmatch(text) else _bare(text), 100 if text.endswith("%") else 1
    point = float(bare.replace(",", "")) if _WITH_POINT.fullmatch(bare) else nan
    comma = float(bare.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(bare) else nan
    return (nan, nan) if isinf(point) or isinf(comma) else (point / unit, comma / unit)


def marks_shown(numbers: np.ndarray) -> set[str]:
    """The decimal marks of those ``readings`` that fit only one."""
    fits = ~np.isnan(numbers)
    marks = ("point", "comma")
    return {mark for mark, alone in zip(marks, (fits & ~fits[:, ::-1]).any(axis=0), strict=True) if alone}


def are_switches(texts: Iterable[str]) -> bool:
    """Whether folded texts mean yes and no. N beside F, or beside 0 and 1, is a value of its own."""
    words = set(map(label, filter(None, texts)))
    return any(words <= vocabulary for vocabulary in _VOCABULARIES)


def is_date(text: str) -> bool:
    return bool(_PLAIN_DATE.fullmatch(text) or _ORDERED.fullmatch(text))


def orders_shown(texts: Iterable[str]) -> set[str]:
    """The orders of those dates that fit only one. Nobody writes a month first with dots."""
    orders: set[str] = set()
    for match in filter(None, map(_ORDERED.fullmatch, texts)):
        if int(match[3]) > 12:
            orders.add("mdy")
        elif int(match[1]) > 12 or match[2] == ".":
            orders.add("dmy")
    return orders


def needs_order(text: str) -> bool:
    return bool((match := _ORDERED.fullmatch(text)) and int(match[1]) != int(match[3]))


def short_year(text: str) -> tuple[int, int] | None:
    """Where a date has a year of two digits, if it has one."""
    if match := _ORDERED.fullmatch(text):
        return match.span(4) if len(match[4]) == 2 else None
    return match.span("short") if (match := _PLAIN_DATE.fullmatch(text)) and match["short"] else None


def with_century(text: str, last_year: int) -> str:
    """A date whose year of two digits is made the latest such year up to ``last_year``; any other text as it is."""
    if not (span := short_year(text)):
        return text
    return f"{text[: span[0]]}{last_year - (last_year - int(text[slice(*span)])) % 100}{text[span[1] :]}"


def days(texts: Sequence[str], order: str) -> np.ndarray:
    """Days since 1970 began, in UTC if a zone is given; NaN for a text that is no date. Years have four digits."""
    import pandas as pd

    def year_first(text: str) -> str:
        if not (match := _ORDERED.fullmatch(text)):
            return text.upper() if is_date(text) else ""
        day, month = (match[1], match[3]) if order == "dmy" else (match[3], match[1])
        return f"{match[4]}-{int(month):02}-{int(day):02}{match[5].upper()}" if int(month) <= 12 else ""

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        moments = pd.to_datetime(
            pd.Series(map(year_first, texts), dtype=object), format="mixed", errors="coerce", utc=True
        )
    return np.asarray((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1), float)


def label(text: str) -> str:
    """How labels are compared: case, spacing and a spreadsheet's ``.0`` do not count; zeros in front do."""
    return text[:-2] if _WHOLE.fullmatch(text := fold(text)) else text
