"""This module reads numbers, dates, switches and missing values in the ways that people write them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from math import isinf, isnan, nan

import numpy as np

from ood.tables.delimited import fold

MISSING = frozenset(
    r"|na|n/a|n.a.|n.a|#n/a|#na|<na>|nan|nat|null|(null)|(blank)|missing|\n|?|.|..|...|-|--|---|–|—".split("|")
    + "#div/0! #value! #num! #ref! #null! #name?".split()
    + [f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz_"]  # the missing values of Stata and SAS
)
ALSO_MISSING = frozenset(["none", "nil", "unknown", "not available", "not applicable", "nd", "n/d"])
"""These mean missing among numbers and dates. In a column of text, each is a label like any other."""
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

_CURRENCY = re.compile(r"^[$€£¥] ?|(?<=^[+-])[$€£¥] ?| ?[$€£¥]$")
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
    """Return a folded number without its currency sign, per cent sign, brackets or spaces."""
    text = text.replace("−", "-").replace("–", "-").removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-") and text[:1].isdigit():
        text = "-" + text[:-1]
    text = _CURRENCY.sub("", text).removesuffix("%").rstrip()
    return re.sub("[ '\u2019]", "", text) if _SPACED.fullmatch(text) else text


def readings(text: str) -> tuple[float, float]:
    """Return a folded text's number with a decimal point and with a decimal comma, or NaN where it does not fit."""
    bare = text if _PLAIN.fullmatch(text) else _bare(text)
    unit = 100 if text.endswith("%") else 1
    point = float(bare.replace(",", "")) if _WITH_POINT.fullmatch(bare) else nan
    comma = float(bare.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(bare) else nan
    return (nan, nan) if isinf(point) or isinf(comma) else (point / unit, comma / unit)


def is_number(text: str) -> bool:
    """Return whether a folded text is a number with either decimal mark."""
    return not all(map(isnan, readings(text)))


def marks_shown(numbers: np.ndarray) -> set[str]:
    """Return the decimal marks of those ``readings`` that fit only one mark."""
    fits = ~np.isnan(numbers)
    marks = ("point", "comma")
    return {mark for mark, alone in zip(marks, (fits & ~fits[:, ::-1]).any(axis=0), strict=True) if alone}


def are_switches(texts: Iterable[str]) -> bool:
    """Return whether folded texts mean yes and no. N beside F, or beside 0 and 1, is a value of its own."""
    words = set(map(label, filter(None, texts)))
    return any(words <= vocabulary for vocabulary in _VOCABULARIES)


def is_date(text: str) -> bool:
    """Return whether a folded text is written like a date."""
    return bool(_PLAIN_DATE.fullmatch(text) or _ORDERED.fullmatch(text))


def orders_shown(texts: Iterable[str]) -> set[str]:
    """Return the orders of those dates that fit only one order. A date with dots has the day first."""
    orders: set[str] = set()
    for match in filter(None, map(_ORDERED.fullmatch, texts)):
        if int(match[3]) > 12:
            orders.add("mdy")
        elif int(match[1]) > 12 or match[2] == ".":
            orders.add("dmy")
    return orders


def needs_order(text: str) -> bool:
    """Return whether a date's meaning depends on the order of day and month."""
    return bool((match := _ORDERED.fullmatch(text)) and int(match[1]) != int(match[3]))


def _short_year(text: str) -> tuple[int, int] | None:
    """Return where in a date its year of two digits stands, or None if it has none."""
    if match := _ORDERED.fullmatch(text):
        return match.span(4) if len(match[4]) == 2 else None
    return match.span("short") if (match := _PLAIN_DATE.fullmatch(text)) and match["short"] else None


def with_century(text: str, last_year: int) -> str:
    """Return the text, with a date's year of two digits made the latest such year up to ``last_year``."""
    if not (span := _short_year(text)):
        return text
    start, end = span
    year = last_year - (last_year - int(text[start:end])) % 100
    return f"{text[:start]}{year}{text[end:]}"


def days(texts: Sequence[str], order: str) -> np.ndarray:
    """Return the days since 1970 began, in UTC if a zone is given, or NaN for a text that is no date.

    The years must have four digits.
    """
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
    """Return the form in which labels are compared. Case, spacing and a final ``.0`` do not count; leading zeros do."""
    return text[:-2] if _WHOLE.fullmatch(text := fold(text)) else text
