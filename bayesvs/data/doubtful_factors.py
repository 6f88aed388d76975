"""Refusing to make one dummy for each value of what is probably not a factor."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesvs.data.columns import (
    HOW_TO_CONVERT,
    HOW_TO_UNLABEL,
    WRITTEN_NUMBER,
    Factor,
    Level,
    is_number_text,
    non_numbers,
)
from bayesvs.exceptions import DataError, DataWarning, warn

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_WITH_UNIT = re.compile(
    rf"(?:[A-Z]{{3}}\s)?{WRITTEN_NUMBER}\s*(?:[^\W\d]{{1,5}})?", re.IGNORECASE
)
_DATE_TEXT = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[-\s]?{_MONTH}[-\s,]*\d{{2,4}}"
    rf"|{_MONTH}\.?\s\d\d?,?\s\d{{4}}|\d\d?:\d\d(?::\d\d)?)(?:[T\s].*)?",
    re.IGNORECASE,
)
# "2 rooms" is a fair level when there are few such; "71 kg" among many is a measurement.
_MOST_LEVELS_WITH_UNITS = 12
_IDENTIFIER_SHARE = 0.8
_INVISIBLE = re.compile(r"[\x00-\x08\u200b\ufeff]")
_MOST_NUMBERED_LEVELS = 20
_BIN = re.compile(
    r"\d+\s*(?:\+|plus|(?:or|and) (?:more|over|above|less|fewer|under)|(?:[-\u2013]|to)\s*\d+)"
    r"|(?:[<>]=?|[\u2264\u2265])\s*\d+",
    re.IGNORECASE,
)


def check_meant_as_factor(factor: Factor, name: str, typed: str) -> None:
    """Second-guess a factor that was not declared. `typed` is how a formula spells it."""
    if factor.origin == "declared":
        return
    or_declare = f"If each value is meant as a level, write C({typed}) in a formula."
    texts = [str(level).strip() for level in factor.levels]
    counts = factor.counts()

    def is_mostly(test: Callable[[str], object]) -> bool:
        matches = np.array([bool(test(text)) for text in texts])
        return bool(matches.mean() > 0.5 or counts[matches].sum() > 0.5 * len(factor))

    if factor.origin == "dates" or (factor.origin == "text" and is_mostly(_DATE_TEXT.fullmatch)):
        raise DataError(
            f"{name!r} holds dates or times, such as {texts[0]!r}. Make a number of it, such as "
            f"the year or the days since a start, or leave it out. {or_declare}"
        )
    # A Stata variable with labels for a few of its values arrives as such a mixed category.
    is_mixed = len({isinstance(level, str) for level in factor.levels}) > 1
    has_few = len(texts) <= _MOST_LEVELS_WITH_UNITS
    is_number = is_number_text if has_few else _NUMBER_WITH_UNIT.fullmatch
    if (factor.origin == "text" or is_mixed) and is_mostly(is_number) and not _are_bins(texts):
        kind, mend = ("text", HOW_TO_CONVERT)
        if factor.origin == "category":
            kind, mend = "a partly labelled categorical", HOW_TO_UNLABEL
        raise DataError(
            f"{name!r} is {kind} but holds mostly numbers (see {non_numbers(factor.levels)}). "
            f"{mend} {or_declare}"
        )
    if len(texts) > max(_IDENTIFIER_SHARE * len(factor), 3):
        raise DataError(
            f"{name!r} has {len(texts):,} levels in {len(factor):,} rows, like an identifier. "
            f"Leave it out, as in 'y ~ . - {typed}'. {or_declare}"
        )
    check_spelling(factor, name, or_declare)


def check_not_labelled_number(factor: Factor, name: str, typed: str) -> None:
    """pandas reads a Stata or SPSS number as a categorical, if any code of it has a label."""
    levels = factor.levels
    has_many = factor.origin == "category" and len(levels) > _MOST_NUMBERED_LEVELS
    if has_many and all(map(is_number_text, levels)):
        raise DataError(
            f"{name!r} is a categorical of {len(levels):,} distinct numbers, so it could be a "
            f"number or a factor. {HOW_TO_UNLABEL} For a factor, write C({typed}) in a formula."
        )


def check_spelling(factor: Factor, name: str, or_declare: str = "") -> None:
    """Look for text that splits one level in two, as "a" beside "a ", or 1 beside "1", does."""
    if factor.origin != "text" or str not in set(map(type, factor.levels)):
        return
    levels = factor.used_levels()
    texts = [_as_seen(str(level)) for level in levels]
    if twins := _first_twins(levels, texts):
        raise DataError(
            f"{name!r} has the levels {twins}, which differ only in stray spaces, encoding or "
            f"type. Merge them with .str.strip() or .replace(). {or_declare}".rstrip()
        )
    if twins := _first_twins(levels, [text.lower().rstrip(".") for text in texts]):
        warn(
            f"{name!r} has the levels {twins}, which differ only in case or a full stop and are "
            f"kept apart. Merge them with .str.lower() or .replace(). {or_declare}".rstrip(),
            DataWarning,
        )


def check_not_measurements(factor: Factor, name: str, typed: str) -> None:
    """Quarters such as 1990.25 are fair fixed effects, but they have many rows each."""
    if factor.origin == "declared" or len(factor.levels) <= len(factor) / 5:
        return
    fractions = (v for v in factor.levels if isinstance(v, float) and not v.is_integer())
    if (example := next(fractions, None)) is not None:
        raise DataError(
            f"{name!r} holds measurements such as {example:g}, so it is no fixed effect. To absorb "
            f"each of its values, write C({typed}). For a control, pass always=; for an "
            "instrument, treatment= and instruments=."
        )


def _are_bins(texts: list[str]) -> bool:
    """Whether the levels are like 0, 1, 2, 3+."""
    others = [text for text in texts if not text.isdigit()]
    has_few = len(texts) <= _MOST_LEVELS_WITH_UNITS
    return has_few and bool(others) and all(map(_BIN.fullmatch, others))


def _as_seen(text: str) -> str:
    if text.isascii() and text.isalnum():
        return text
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split())


def _first_twins(levels: list[Level], keys: list[str]) -> str:
    if len(set(keys)) == len(keys):
        return ""
    second = int(pd.Index(keys, dtype=object).duplicated().argmax())
    return f"{levels[keys.index(keys[second])]!r} and {levels[second]!r}"
