"""What a column holds, whatever its dtype: numbers, or the levels of a factor."""

import numbers
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.table import Column
from bayesvs.exceptions import DataError, DataWarning, quoted, warn
from bayesvs.formula.syntax import as_typed

Level = str | int | float | bool

_NUMBER = r"[-+\u2212(<>$€£¥\s]*[.,]?\d[\d\s.,'\u2019]*(?:e[-+]?\d+)?\s*[-%$€£¥)]?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_TEXT = re.compile(_NUMBER, re.IGNORECASE)
_NUMBER_WITH_UNIT = re.compile(rf"(?:[A-Z]{{3}}\s)?{_NUMBER}\s*(?:[^\W\d]{{1,5}})?", re.IGNORECASE)
_DATE_TEXT = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|\d\d?[-\s]?{_MONTH}[-\s,]*\d{{2,4}}"
    rf"|{_MONTH}\.?\s\d\d?,?\s\d{{4}}|\d\d?:\d\d(?::\d\d)?)(?:[T\s].*)?",
    re.IGNORECASE,
)
_DATE_TYPES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
# "2 rooms" is a fair level when there are few such; "71 kg" among many is a measurement.
_MOST_LEVELS_WITH_UNITS = 12
_IDENTIFIER_SHARE = 0.8
_INVISIBLE = re.compile(r"[\x00-\x08\u200b\ufeff]")
_CONVERT = (
    "Convert it with read_csv's decimal=, thousands= and na_values=, or with pd.to_numeric, "
    "whose errors='coerce' makes a gap of what it cannot read."
)


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical variable.

    Attributes
    ----------
    codes : ndarray
        Each row's position in `levels`, or -1 where it is missing.
    origin : {"declared", "category", "text", "dates"}
        Where it came from. Only what the user has not declared a factor is second-guessed.
    contrast : object
        A patsy contrast, or None for treatment coding.
    reference : level, optional
        The level to put first.
    """

    codes: np.ndarray
    levels: list[Level]
    origin: str
    ordered: bool = False
    contrast: Any = None
    reference: Level | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def used_levels(self) -> list[Level]:
        return [level for level, count in zip(self.levels, self.counts(), strict=True) if count]

    def recoded(self, levels: Sequence[Level], name: str) -> "Factor":
        """The same values, numbered by other levels, which must cover them."""
        positions = {level: position for position, level in enumerate(levels)}
        if unseen := [level for level in self.used_levels() if level not in positions]:
            raise DataError(
                f"{name!r} has the unknown level {quoted(unseen)}. Its levels are "
                f"{quoted(levels)}. Recode those rows, or leave them out."
            )
        codes = np.array([*(positions.get(level, -1) for level in self.levels), -1])[self.codes]
        return replace(self, codes=codes, levels=list(levels))

    def to_series(self) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(self.codes, self.levels, self.ordered))


Values = np.ndarray | Factor


def as_numbers(column: Column | pd.DataFrame) -> np.ndarray | None:
    """float64 with NaN for missing values, perhaps a view; or None if it holds anything else."""
    if isinstance(column, pd.DataFrame):
        parts = [as_numbers(part) for _, part in column.items()]
        numeric = [part for part in parts if part is not None]
        return np.array(numeric).T if parts and len(numeric) == len(parts) else None
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return None
    if dtype.kind in "fiub":
        if isinstance(dtype, np.dtype):
            return np.asarray(column.values if isinstance(column, pd.Series) else column, float)
        return pd.Series(column).to_numpy(float, na_value=np.nan)
    present = ~np.asarray(pd.isna(column))
    values = pd.Series(column, copy=False)[present]
    # Lazy, so that text is known by its first value.
    if not all(isinstance(value, numbers.Real | Decimal | np.bool_) for value in values):
        return None
    result = np.full(len(column), np.nan)
    result[present] = values.to_numpy(object).astype(float)
    return result


def as_factor(column: Column, name: str) -> Factor:
    """The column's values as levels: sorted, unless it has an order. Blank text is missing."""
    series = pd.Series(column, copy=False)
    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "ordered"):
        series = pd.Series(series.array.__arrow_array__().to_pandas())
    is_category = isinstance(series.dtype, pd.CategoricalDtype)
    try:
        if is_category:
            codes, uniques = series.cat.codes.to_numpy(np.intp), series.cat.categories
        else:
            codes, uniques = pd.factorize(series, sort=True)
        content = pd.api.types.infer_dtype(uniques.to_numpy(object))
    except (TypeError, NotImplementedError):
        content = "containers"
    if content in ("containers", "complex"):
        raise DataError(
            f"{name!r} holds values such as {series.dropna().iloc[0]!r}, which are neither real "
            "numbers nor levels. Convert the column, or leave it out."
        )
    origin = "category" if is_category else "dates" if content in _DATE_TYPES else "text"
    levels = [as_level(value) for value in uniques.tolist()]
    positions = {level: None for level in levels if str(level).strip() and level == level}
    distinct = {level: position for position, level in enumerate(positions)}
    if len(distinct) < len(levels):
        codes = np.array([*(distinct.get(level, -1) for level in levels), -1])[codes]
    return Factor(codes, list(distinct), origin, is_category and series.cat.ordered)


def as_level(value: Any) -> Level:
    """A value as a built-in type, which can be saved and compared across dtypes."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, Decimal):
        return float(value)
    return value if type(value) in (str, int, float, bool) else str(value)


def as_values(column: Column, name: str) -> Values:
    """Numbers if the column holds numbers, else a factor."""
    values = as_numbers(column)
    return as_factor(column, name) if values is None else values


def require_numbers(values: Values, name: str, role: str) -> np.ndarray:
    """The values, which as `role` must be numbers."""
    if not isinstance(values, Factor):
        return values
    if not (levels := values.used_levels()):
        return np.full(len(values), np.nan)
    kind, mend = {
        "text": ("text", _CONVERT),
        "dates": ("dates or times", "Make a number of it, such as .dt.year or .dt.days."),
    }.get(values.origin, ("categories", "If its levels are numbers, use .astype(float)."))
    raise DataError(
        f"{name!r} holds {kind} ({_non_numbers(levels)}), but {role} must be numeric. {mend}"
    )


def _non_numbers(levels: list[Level]) -> str:
    """A few of the values that keep a column from being numeric."""
    odd = [level for level in levels if not re.fullmatch(r"-?\d+(\.\d+)?", str(level))]
    return quoted(odd or levels, 3)


def missing_rows(values: Values) -> np.ndarray:
    if isinstance(values, Factor):
        return values.codes < 0
    missing = np.isnan(values)
    return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))


def check_finite(values: np.ndarray, name: str, index: pd.Index) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        rows = index[infinite.reshape(len(values), -1).any(axis=1)]
        raise DataError(
            f"{name!r} is infinite in {describe_rows(rows)}. A log of zero or a division by zero "
            "is the usual cause. Change the transform, or set those values to NaN to drop them."
        )


def describe_rows(labels: pd.Index) -> str:
    first = labels[:1].tolist()[0]
    return f"row {first!r}" if len(labels) == 1 else f"{len(labels):,} rows, first {first!r}"


def check_meant_as_factor(factor: Factor, name: str) -> None:
    """Refuse to make one dummy for each value of what is probably not a factor."""
    if factor.origin == "declared":
        return
    typed = name if "(" in name else as_typed(name)
    or_declare = f"If each value is meant as a level, write C({typed}) in a formula."
    texts = [str(level).strip() for level in factor.levels]
    counts = factor.counts()

    def is_mostly(pattern: re.Pattern[str]) -> bool:
        matches = np.array([pattern.fullmatch(text) is not None for text in texts])
        return bool(matches.mean() > 0.5 or counts[matches].sum() > 0.5 * len(factor))

    if factor.origin == "dates" or (factor.origin == "text" and is_mostly(_DATE_TEXT)):
        raise DataError(
            f"{name!r} holds dates or times, such as {texts[0]!r}. Make a number of it, such as "
            f"the year or the days since a start, or leave it out. {or_declare}"
        )
    # A Stata variable with labels for a few of its values arrives as such a mixed category.
    is_mixed = len({isinstance(level, str) for level in factor.levels}) > 1
    number = _NUMBER_WITH_UNIT if len(texts) > _MOST_LEVELS_WITH_UNITS else _NUMBER_TEXT
    if (factor.origin == "text" or is_mixed) and is_mostly(number):
        raise DataError(
            f"{name!r} is text but holds mostly numbers (see {_non_numbers(factor.levels)}). "
            f"{_CONVERT} {or_declare}"
        )
    if len(texts) > max(_IDENTIFIER_SHARE * len(factor), 3):
        raise DataError(
            f"{name!r} has {len(texts):,} levels in {len(factor):,} rows, like an identifier. "
            f"Leave it out, as in 'y ~ . - {typed}'. {or_declare}"
        )
    if factor.origin == "text":
        seen = [unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split() for text in texts]
        texts = [" ".join(words) for words in seen]
        if twins := _first_twins(factor.levels, texts):
            raise DataError(
                f"{name!r} has the levels {twins}, which differ only in stray spaces, encoding or "
                f"type. Merge them with .str.strip() or .replace(). {or_declare}"
            )
        if twins := _first_twins(factor.levels, [text.lower().rstrip(".") for text in texts]):
            warn(
                f"{name!r} has the levels {twins}, which differ only in case or a full stop and "
                f"are kept apart. Merge them with .str.lower() or .replace(). {or_declare}",
                DataWarning,
            )


def _first_twins(levels: list[Level], keys: list[str]) -> str:
    seen: dict[str, Level] = {}
    for level, key in zip(levels, keys, strict=True):
        if key in seen:
            return f"{seen[key]!r} and {level!r}"
        seen[key] = level
    return ""
