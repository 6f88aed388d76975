"""What a column holds, whatever its dtype: numbers, or the levels of a factor."""

import itertools
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.table import Column
from bayesvs.exceptions import DataError, quoted

Level = str | int | float | bool

WRITTEN_NUMBER = r"[-+\u2212(<>$€£¥\s]*[.,]?\d[\d\s.,'\u2019]*(?:e[-+]?\d+)?\s*[-%$€£¥)]?"
_NUMBER_TEXT = re.compile(WRITTEN_NUMBER, re.IGNORECASE)
_DATE_TYPES = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")
HOW_TO_CONVERT = (
    "Convert it with read_csv's decimal=, thousands= and na_values=, or with pd.to_numeric, "
    "whose errors='coerce' makes a gap of what it cannot read."
)
HOW_TO_UNLABEL = (
    "For the numbers, read a Stata or SPSS file with convert_categoricals=False and make gaps of "
    "its codes for missing values; or use pd.to_numeric(column.astype(object), errors='coerce'), "
    "which makes a gap of every label."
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

    def compacted(self) -> "Factor":
        """The same values, without the levels that have no row."""
        is_used = self.counts() > 0
        codes = np.append(np.cumsum(is_used) - 1, -1)[self.codes]
        return replace(self, codes=codes, levels=list(itertools.compress(self.levels, is_used)))

    def restricted(self, levels: Sequence[Level]) -> "Factor":
        """The same values, numbered by other levels. A value that is none of them is missing."""
        if levels == self.levels:
            return self
        positions = {level: position for position, level in enumerate(levels)}
        codes = np.array([*(positions.get(level, -1) for level in self.levels), -1])[self.codes]
        return replace(self, codes=codes, levels=list(levels))

    def recoded(self, levels: Sequence[Level], name: str) -> "Factor":
        """The same values, numbered by other levels, which must cover them."""
        factor = self.restricted(levels)
        if unseen := self[factor.codes < 0].used_levels():
            raise DataError(
                f"{name!r} has the unknown level {quoted(unseen)}. Its levels are "
                f"{quoted(levels)}. A level whose rows were all dropped, for gaps or as "
                "singletons, is unknown too. Recode those rows, or leave them out."
            )
        return factor

    def to_series(self) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(self.codes, self.levels, self.ordered))


Values = np.ndarray | Factor


def as_numbers(column: Column | pd.DataFrame) -> np.ndarray | None:
    """float64 with NaN for missing values, perhaps a view; or None if it holds anything else."""
    if column.ndim == 2:
        parts = [as_numbers(part) for _, part in pd.DataFrame(column).items()]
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


def is_boolean(column: Column) -> bool:
    if column.ndim > 1 or column.dtype.kind not in "bO":
        return False
    return column.dtype.kind == "b" or pd.api.types.infer_dtype(column) == "boolean"


def is_zero_or_one(values: Values) -> bool:
    """Whether they are one column of 0s and 1s, apart from any gaps."""
    if isinstance(values, Factor) or values.ndim > 1:
        return False
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def level_codes(values: Values) -> np.ndarray:
    """A factor's codes; or a boolean's, which is held as numbers. Other numbers have none."""
    if isinstance(values, Factor):
        return values.codes
    return np.select([values == 0, values == 1], [0, 1], -1)


def as_factor(column: Column, name: str, sort: bool = True) -> Factor:
    """The column's values as levels: sorted, unless it has an order. Blank text is missing."""
    if column.ndim > 1:
        raise DataError(f"{name!r} has several columns, so it cannot be a factor.")
    series = pd.Series(column, copy=False)
    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "ordered"):
        series = pd.Series(series.array.__arrow_array__().to_pandas())
    is_category = isinstance(series.dtype, pd.CategoricalDtype)
    try:
        if is_category:
            codes, uniques = series.cat.codes.to_numpy(np.intp), series.cat.categories
        else:
            codes, uniques = pd.factorize(series, sort=sort)
        content = pd.api.types.infer_dtype(uniques.to_numpy(object))
    except (TypeError, NotImplementedError):
        content = "containers"
    if content in ("containers", "complex"):
        raise DataError(
            f"{name!r} holds values such as {series.dropna().iloc[0]!r}, which are neither real "
            "numbers nor levels. Convert the column, or leave it out."
        )
    origin = "category" if is_category else "dates" if content in _DATE_TYPES else "text"
    ordered = is_category and series.cat.ordered
    if isinstance(uniques.dtype, np.dtype) and uniques.dtype.kind in "iu":
        return Factor(codes, uniques.tolist(), origin, ordered)
    levels = [value if type(value) is str else as_level(value) for value in uniques.tolist()]
    positions = {level: None for level in levels if str(level).strip() and level == level}
    distinct = {level: position for position, level in enumerate(positions)}
    if len(distinct) < len(levels):
        codes = np.array([*(distinct.get(level, -1) for level in levels), -1])[codes]
    return Factor(codes, list(distinct), origin, ordered)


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
    if all(isinstance(level, bool) for level in values.levels):
        return np.array([*values.levels, np.nan], float)[values.codes]
    if not (levels := values.used_levels()):
        return np.full(len(values), np.nan)
    has_digits = any(re.search(r"\d", str(level)) for level in levels)
    kind, mend = {
        "text": ("text", HOW_TO_CONVERT if has_digits else "Give each its number with .map()."),
        "dates": ("dates or times", "Make a number of it, such as .dt.year or .dt.days."),
    }.get(values.origin, ("categories", HOW_TO_UNLABEL))
    raise DataError(
        f"{name!r} holds {kind} ({non_numbers(levels)}), but {role} must be numeric. {mend}"
    )


def is_number_text(level: Level) -> bool:
    """Whether a level reads as a number in some convention, such as "1,5" or "12%"."""
    return _NUMBER_TEXT.fullmatch(str(level).strip()) is not None


def non_numbers(levels: list[Level]) -> str:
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
