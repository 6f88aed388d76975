"""The kinds of value that an expression has.

A value for each row is a Factor, or a Series or DataFrame whose index counts from 0. Any other
pandas object is `Detached`, and anything else is a constant.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, as_numbers
from bayesvs.data.storable import simplified

ROWS = (pd.Series, pd.DataFrame, Factor)


@dataclass(frozen=True, eq=False)
class Detached:
    """An object whose entries are not the table's rows in their order.

    Attributes
    ----------
    content : object
    is_of_rows : bool
        True for some rows or rows in another order, such as ``x[1:]``, which new data replace.
        False for a constant, such as the mean of each group.
    """

    content: Any
    is_of_rows: bool = False


class RVector(list):
    """A constant that one of R's functions made, for which + and * are arithmetic."""


class NotNumericError(TypeError):
    """An operand is not numeric. `column` names it, if it is a column of the data."""

    def __init__(self, message: str, column: str | None) -> None:
        super().__init__(message)
        self.column = column


def columns_in(value: Any) -> list[Any]:
    """The values for each row that a value is or holds, as ``[a, b]`` does."""
    if isinstance(value, ROWS):
        return [value]
    if type(value) in (list, tuple, dict):
        items = value.values() if isinstance(value, dict) else value
        return [column for item in items for column in columns_in(item)]
    return []


def numeric(value: Any) -> np.ndarray:
    """A constant or a value for each row, as float64."""
    if isinstance(value, pd.Series | pd.DataFrame):
        numbers = as_numbers(value)
    elif isinstance(value, Factor | str | None) or columns_in(value):
        numbers = None
    else:
        numbers = np.asarray(value, float)
    if numbers is None:
        raise NotNumericError("it needs numbers", getattr(value, "name", None))
    return numbers


def as_rows(values: Any) -> pd.Series | pd.DataFrame:
    return pd.Series(values) if np.ndim(values) == 1 else pd.DataFrame(values)


def as_pandas(value: Any) -> Any:
    return value.to_series() if isinstance(value, Factor) else value


def content_of(value: Any) -> Any:
    return value.content if isinstance(value, Detached) else value


def as_constant(value: Any) -> Any:
    """A value without the labels of a detached object."""
    if not isinstance(value, Detached):
        return value
    has_labels = isinstance(value.content, pd.Series | pd.DataFrame)
    return value.content.to_numpy() if has_labels else simplified(value.content)


def as_text(value: Any) -> Any:
    """Text in which a whole number reads 1, not 1.0, whichever dtype held it."""
    if not isinstance(value, ROWS):
        return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    codes, distinct = pd.factorize(as_pandas(value))
    return pd.Series(np.array([*map(as_text, distinct), None], object)[codes], dtype=object)


def is_missing(value: Any) -> np.ndarray:
    missing = np.asarray(pd.isna(as_pandas(value)))
    return np.asarray(missing.any(axis=1)) if missing.ndim == 2 else missing


def logical(value: Any) -> Any:
    """True, False or NA, for which pandas has the same logic as R."""
    if not isinstance(value, ROWS):
        return bool(value)
    numbers = numeric(value)
    return pd.Series(pd.arrays.BooleanArray(numbers != 0, np.isnan(numbers)))


def elementwise(function: Any, *operands: Any) -> Any:
    """Apply a NumPy function to numbers, each of which is a constant or has a value a row."""
    arrays = [numeric(operand) for operand in operands]
    if not any_rows(operands):
        result = np.asarray(function(*arrays))
        is_whole = result.ndim == 0 and result.item() % 1 == 0 and abs(result.item()) < 2**53
        return int(result) if is_whole else result[()]
    if any(array.ndim == 2 for array in arrays):
        pairs = zip(operands, arrays, strict=True)
        arrays = [array[:, None] if isinstance(of, pd.Series) else array for of, array in pairs]
    return as_rows(function(*arrays))


def any_rows(operands: tuple[Any, ...]) -> bool:
    has_rows = any(isinstance(operand, ROWS) for operand in operands)
    # NumPy gives each column of a matrix its own constant, where R would recycle them down it.
    widths = {1, *(operand.shape[1] for operand in operands if isinstance(operand, pd.DataFrame))}
    if has_rows and any(
        np.size(other) not in ({1} if isinstance(other, RVector) else widths)
        for other in operands
        if not isinstance(other, ROWS)
    ):
        raise ValueError("it combines a column with a list. To test membership, use %in%")
    return has_rows


def spread(values: Any, rows: np.ndarray) -> Any:
    """The values of the rows that a mask picks, with gaps in the others."""
    if rows.all():
        return values
    values = as_pandas(values)
    if isinstance(values, pd.Series) and values.dtype == bool:
        values = values.astype("boolean")
    return values.set_axis(np.flatnonzero(rows)).reindex(pd.RangeIndex(len(rows)))


def in_row_order(detached: Detached, index: pd.Index) -> Any:
    """Rows that pandas has sorted or grouped, back in their places; or else the constant."""
    content = detached.content
    if not detached.is_of_rows or len(content) != len(index):
        return as_constant(detached)
    if isinstance(content, pd.Series | pd.DataFrame):
        # groupby(g).rolling(3) puts the groups in front of the rows' own labels.
        labels = content.index.droplevel(list(range(content.index.nlevels - index.nlevels)))
        if labels.nlevels == index.nlevels and not labels.equals(index):
            if index.is_unique and labels.is_unique:
                positions = labels.get_indexer(index)
                content = content.iloc[positions] if (positions >= 0).all() else content
            elif not index.is_unique and labels.isin(index).all():
                raise ValueError(
                    "it reorders rows whose labels are repeated, so they cannot be put back. "
                    "Use data.reset_index()"
                )
    return as_rows(content).reset_index(drop=True)
