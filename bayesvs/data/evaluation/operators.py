"""Operators inside a term, with R's meaning: no overflow, and a missing value stays missing.

A value for each row is a Series, a DataFrame or a Factor. Anything else is a constant.
"""

import operator
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import Factor, as_numbers

ROWS = (pd.Series, pd.DataFrame, Factor)

_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%": np.mod,
    "%%": np.mod,
    "//": np.floor_divide,
    "%/%": np.floor_divide,
}
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class NotNumericError(TypeError):
    """An operand is not numeric. `column` names it, if it is a column of the data."""

    def __init__(self, message: str, column: str | None) -> None:
        super().__init__(message)
        self.column = column


def numeric(value: Any) -> np.ndarray:
    """A constant or a value for each row, as float64."""
    if isinstance(value, pd.Series | pd.DataFrame):
        numbers = as_numbers(value)
    else:
        numbers = None if isinstance(value, Factor | str | None) else np.asarray(value, float)
    if numbers is None:
        raise NotNumericError("it needs numbers", getattr(value, "name", None))
    return numbers


def as_rows(values: Any) -> pd.Series | pd.DataFrame:
    return pd.Series(values) if np.ndim(values) == 1 else pd.DataFrame(values)


def as_pandas(value: Any) -> Any:
    return value.to_series() if isinstance(value, Factor) else value


def is_missing(value: Any) -> np.ndarray:
    missing = np.asarray(pd.isna(as_pandas(value)))
    return np.asarray(missing.any(axis=1)) if missing.ndim == 2 else missing


def logical(value: Any) -> Any:
    """True, False or NA, for which pandas has the same logic as R."""
    numbers = numeric(value)
    if not isinstance(value, ROWS):
        return bool(numbers)
    return pd.Series(pd.arrays.BooleanArray(numbers != 0, np.isnan(numbers)))


def elementwise(function: Any, *operands: Any) -> Any:
    """Apply a NumPy function to numbers, each of which is a constant or has a value a row."""
    arrays = [numeric(operand) for operand in operands]
    if not _any_rows(operands):
        result = np.asarray(function(*arrays))
        is_whole = result.ndim == 0 and result.item() % 1 == 0 and abs(result.item()) < 2**53
        return int(result) if is_whole else result[()]
    if any(array.ndim == 2 for array in arrays):
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    return as_rows(function(*arrays))


def unary(symbol: str, operand: Any) -> Any:
    if symbol in "+-":
        return elementwise(np.negative if symbol == "-" else np.positive, operand)
    return ~logical(operand) if isinstance(operand, ROWS) else not logical(operand)


def binary(symbol: str, left: Any, right: Any) -> Any:
    if symbol in _ARITHMETIC:
        if symbol == "+" and _is_text(left) and _is_text(right):
            return left + right
        if symbol == "-" and isinstance(left, pd.Series) and left.dtype.kind == "M":
            return left - right
        return elementwise(_ARITHMETIC[symbol], left, right)
    if symbol in _COMPARISONS:
        return _compare(symbol, as_pandas(left), as_pandas(right))
    if symbol == "%in%":
        choices = list(right) if pd.api.types.is_list_like(right) else [right]
        for choice in choices[:1]:
            _check_comparable(as_pandas(left), choice)
        return as_pandas(left).isin(choices).astype("boolean").mask(is_missing(left))
    if symbol == ":":
        if abs(right - left) > MAX_COLUMNS:
            raise ValueError(f"a range may have at most {MAX_COLUMNS:,} values")
        step = 1 if left <= right else -1
        return list(range(left, right + step, step))
    return logical(left) & logical(right) if symbol == "&" else logical(left) | logical(right)


def _any_rows(operands: tuple[Any, ...]) -> bool:
    has_rows = [isinstance(operand, ROWS) for operand in operands]
    constants = [operand for operand in operands if not isinstance(operand, ROWS)]
    if any(has_rows) and any(np.size(constant) != 1 for constant in constants):
        raise ValueError("it combines a column with a list. To test membership, use %in%")
    return any(has_rows)


def _is_text(value: Any) -> bool:
    if isinstance(value, pd.Series):
        values = value.cat.categories if value.dtype == "category" else value
        return pd.api.types.infer_dtype(values) == "string"
    return isinstance(value, str)


def _check_comparable(left: Any, right: Any) -> None:
    for text, other in ((left, right), (right, left)):
        is_number = np.asarray(other).dtype.kind in "fiub"
        if is_number and _is_text(text) and not is_missing(other).all():
            raise NotNumericError("it compares text with a number", getattr(text, "name", None))


def _compare(symbol: str, left: Any, right: Any) -> Any:
    if not _any_rows((left, right)):
        return _COMPARISONS[symbol](left, right)
    _check_comparable(left, right)
    missing = is_missing(left) | is_missing(right)
    sides = []
    for side in (left, right):
        if isinstance(side, pd.Series):
            side = side[~missing]
            if side.dtype == "category" and symbol in ("==", "!="):
                side = side.astype(object)
        sides.append(side)
    result = np.zeros(len(missing), bool)
    if not missing.all():
        result[~missing] = _COMPARISONS[symbol](*sides)
    return pd.Series(pd.arrays.BooleanArray(result, missing))
