"""Calling code that knows nothing of formulas: NumPy's, pandas' and the user's own."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, as_numbers
from bayesvs.data.evaluation.context import Context
from bayesvs.data.evaluation.values import (
    ROWS,
    Detached,
    as_pandas,
    as_rows,
    columns_in,
    content_of,
    spread,
)
from bayesvs.data.storable import is_data, simplified
from bayesvs.data.table import is_polars_column

# After any other function a missing value stays missing: x.between(0, 1) would turn it to False.
_HANDLE_MISSING = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite", "fillna", "nan_to_num"),
    *("ffill", "bfill", "interpolate", "combine_first", "where", "mask", "fmin", "fmax", "shift"),
}
_TAKE_NULLABLE = {"isna", "notna", "fillna", "ffill", "bfill", "shift", "groupby"}
# These ask about the table itself, not for a summary of the rows in use.
_SEE_ALL_ROWS = {"len", "size", "shape", "[]"}
_PROBE_ROWS = 50


def detached(value: Any) -> Any:
    """A value from outside the table, marked so that it cannot pass for rows."""
    if is_polars_column(value):
        return value.to_numpy()
    is_pandas = isinstance(value, pd.Series | pd.DataFrame | pd.Index | pd.Categorical)
    return Detached(value) if is_pandas else simplified(value)


class ForeignCall:
    """A call of a function, which gets private copies of the columns under the data's own index.

    Parameters
    ----------
    name : str
        The function's or method's name; ``[]`` for a subscript.
    follows_rows : bool
        Whether any argument comes from the columns.
    """

    def __init__(
        self,
        context: Context,
        function: Callable[..., Any],
        name: str,
        arguments: list[Any],
        options: dict[str, Any],
        follows_rows: bool,
    ) -> None:
        self.context, self.function, self.name = context, function, name.rpartition(".")[2]
        self.given = (arguments, options)
        self.follows_rows = follows_rows
        self.has_columns = bool(columns_in(self.given))
        self.complete = context.complete(self.given) if self.has_columns else context.in_use
        self.index = context.table.index.copy()
        if context.learned.language == 1:
            self.index = pd.RangeIndex(len(self.index))
        elif isinstance(self.index, pd.RangeIndex) and (self.index.start or self.index.step != 1):
            # A RangeIndex in the result then shows that the function made a new Series.
            self.index = pd.Index(self.index.to_numpy(), name=self.index.name)
        self.has_exact_types = self.name == "[]"
        self.uses_other_rows = False

    def result(self) -> Any:
        """Rows, a constant or a `Detached` object."""
        result = self._first_that_works()
        context = self.context
        if not context.is_fit:
            is_detached = isinstance(result, Detached)
            result = Detached(result.content, is_of_rows=True) if is_detached else result
        elif isinstance(result, ROWS):
            is_plain = self.has_columns and not self.uses_other_rows and self._is_row_by_row(result)
            context.learned.is_recomputed |= not is_plain
        elif self.has_columns:
            result = self._summary(result)
        elif self.uses_other_rows and isinstance(result, np.ndarray):
            result = Detached(result, is_of_rows=True)
        elif isinstance(result, Detached) and self.follows_rows:
            is_of_rows = self.uses_other_rows or len(result.content) == len(self.index)
            result = Detached(result.content, is_of_rows)
        if isinstance(result, ROWS) and self.has_columns and self.name not in _HANDLE_MISSING:
            return result if self.complete.all() else spread(result[self.complete], self.complete)
        return result

    def _first_that_works(self) -> Any:
        """Many functions fail on a gap, on a row that is not in use, or on 1.0 in place of 1."""
        try:
            return self._run()
        except Exception:
            if self.has_columns:
                self.has_exact_types = True
                for rows in (self.complete, self.complete & self.context.in_use):
                    with contextlib.suppress(Exception):
                        result = self._run(rows)
                        return spread(result, rows) if isinstance(result, ROWS) else result
            raise

    def _run(self, rows: np.ndarray | None = None) -> Any:
        index = self.index if rows is None or rows.all() else self.index[rows]
        arguments, options = self._converted(self.given, rows, index)
        result = self.function(*arguments, **options)
        if not self.follows_rows or isinstance(result, Factor):
            return detached(result)
        if isinstance(result, pd.Series | pd.DataFrame):
            if self.context.learned.language == 1 and result.index.sort_values().equals(index):
                result = result.sort_index()
            is_new = isinstance(result.index, pd.RangeIndex) and result.index.step == 1
            if len(result) != len(index) or not (is_new or result.index.equals(index)):
                return Detached(result)
            result = result.reset_index(drop=True)
            result.attrs = {}
            return result
        is_array = isinstance(result, np.ndarray | pd.api.extensions.ExtensionArray | list)
        if is_array and np.ndim(result) in (1, 2) and len(result) == len(index):
            return as_rows(result)
        return detached(result)

    def _converted(self, value: Any, rows: np.ndarray | None, index: pd.Index) -> Any:
        if isinstance(value, Detached):
            self.uses_other_rows |= value.is_of_rows and not isinstance(value.content, pd.Index)
            return value.content
        if type(value) is dict:
            return {key: self._converted(item, rows, index) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._converted(item, rows, index) for item in value)
        if not isinstance(value, ROWS):
            return value
        column = as_pandas(value).copy() if rows is None else as_pandas(value)[rows]
        if isinstance(column, pd.DataFrame):
            is_matrix = isinstance(column.columns, pd.RangeIndex)
            if is_matrix and self.context.learned.language > 1:
                return column.to_numpy(copy=True)
        elif column.dtype == "boolean" or (self.has_exact_types and column.attrs.get("is_boolean")):
            # NumPy rejects nullable booleans. The gaps come back afterwards.
            keeps_gaps = self.name in _TAKE_NULLABLE and self.context.learned.language > 1
            if not (keeps_gaps and column.hasnans):
                column = column.fillna(False).astype(bool)
        elif rows is not None and self.has_exact_types and _is_whole(column):
            column = column.astype(np.int64)
        return column.set_axis(index)

    def _summary(self, result: Any) -> Any:
        """What a function of columns that gives no rows gives for the rows in use."""
        content = content_of(result)
        if isinstance(content, pd.Series | pd.DataFrame | pd.Index | np.ndarray) and content.ndim:
            is_long = len(content) > len(self.index) / 2
            is_transposed = content.shape[1:] == (len(self.index),)
            if (
                self.name == "[]"
                or is_transposed
                or (is_long and self._shrinks_with_the_rows(len(content)))
            ):
                return Detached(content, is_of_rows=True)
        elif not is_data(content):
            return result
        if self.name in _SEE_ALL_ROWS:
            return result
        self.context.learned.depends_on_rows_in_use = True
        rows = self.complete & self.context.in_use
        summary = result if rows.all() else self._run(rows)
        return Detached(summary) if isinstance(summary, ROWS) else summary

    def _shrinks_with_the_rows(self, length: int) -> bool:
        """True of ``np.diff(x)`` and ``x.sort_values()``, but not of five quantiles of six rows."""
        shorter = self._run(np.arange(len(self.index)) > 0)
        return len(content_of(shorter)) < length

    def _is_row_by_row(self, result: Any) -> bool:
        """Whether a few rows alone get the values that they got among all rows."""
        if isinstance(self.function, np.ufunc):
            return True
        usable = np.flatnonzero(self.context.in_use & self.complete)
        rows = np.zeros(len(self.index), bool)
        rows[usable[len(usable) // 2 :][:_PROBE_ROWS]] = True
        expected = as_pandas(result)[rows]
        try:
            alone = self._run(rows)
            first, second = as_numbers(expected), as_numbers(alone)
            if first is None or second is None:
                return np.array_equal(expected.astype(str), alone.astype(str))
            return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
        except Exception:
            return False


def _is_whole(column: pd.Series) -> bool:
    return column.dtype == float and bool(((column % 1 == 0) & (column.abs() < 2**53)).all())


def attribute_of(owner: Any, path: str) -> Any:
    """A dotted attribute. A Series also has those of an array, which it may stand for."""
    if "__" in path:
        raise AttributeError("special attributes cannot be used in a formula")
    for name in filter(None, path.split(".")):
        is_arrays = isinstance(owner, pd.Series) and not hasattr(owner, name)
        owner = getattr(
            owner.to_numpy() if is_arrays and hasattr(np.ndarray, name) else owner, name
        )
    return owner


def call_method(path: str, owner: Any, /, *arguments: Any, **options: Any) -> Any:
    return attribute_of(owner, path)(*arguments, **options)


def item_of(owner: Any, key: Any, accessor: str = "") -> Any:
    """``owner[key]``, or ``owner.iloc[key]`` and the like."""
    owner = attribute_of(owner, accessor)
    is_positional = isinstance(key, tuple) and any(k is None or type(k) is slice for k in key)
    if isinstance(owner, pd.Series) and is_positional:
        owner = owner.to_numpy()
    item = owner[key]
    # x[::-1] is meant to move the values, so they must not follow their labels back.
    is_moved = isinstance(key, slice) or (isinstance(key, pd.Series) and key.dtype != bool)
    if is_moved and isinstance(item, pd.Series) and accessor != "str":
        return item.reset_index(drop=True)
    return item
