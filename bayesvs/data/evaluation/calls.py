"""Calling functions that know nothing of formulas: NumPy's, pandas' and the user's own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, as_numbers
from bayesvs.data.evaluation.operators import ROWS, as_pandas, as_rows, is_missing

# After any other function a missing value stays missing: x.between(0, 1) would turn it to False.
_HANDLE_MISSING = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite", "fillna", "nan_to_num"),
    *("ffill", "bfill", "interpolate", "combine_first", "where", "mask", "fmin", "fmax", "shift"),
}
_PROBE_ROWS = 50


class Arguments(NamedTuple):
    """The arguments of a call, some of which have a value for each row."""

    keywords: tuple[str | None, ...]
    values: list[Any]

    @property
    def columns(self) -> list[Any]:
        return [value for value in self.values if isinstance(value, ROWS)]

    def missing(self, n_rows: int) -> np.ndarray:
        return np.logical_or.reduce([np.zeros(n_rows, bool), *map(is_missing, self.columns)])

    def map(self, convert: Callable[[Any], Any]) -> "Arguments":
        """Convert those that have a value for each row."""
        values = [convert(value) if isinstance(value, ROWS) else value for value in self.values]
        return Arguments(self.keywords, values)

    def take(self, rows: np.ndarray) -> "Arguments":
        return self.map(lambda value: as_pandas(value).iloc[rows].reset_index(drop=True))

    def pass_to(self, function: Callable[..., Any], *leading: Any) -> Any:
        pairs = list(zip(self.keywords, self.values, strict=True))
        options = {keyword: value for keyword, value in pairs if keyword}
        return function(*leading, *(value for keyword, value in pairs if not keyword), **options)


def for_numpy(value: Any) -> Any:
    """A private copy, with plain booleans in place of the nullable ones that NumPy rejects."""
    if isinstance(value, pd.Series) and value.dtype == "boolean":
        return value.fillna(False).astype(bool)
    return as_pandas(value).copy()


def rows_or_constant(result: Any, n_rows: int) -> Any:
    """What a function of columns returned: rows if it has a value for each, else a constant."""
    if isinstance(result, Factor):
        return result
    if isinstance(result, pd.Series | pd.DataFrame):
        if result.index.sort_values().equals(pd.RangeIndex(n_rows)):
            return result.sort_index()
        result = result.to_numpy()
    is_array = isinstance(result, np.ndarray | list | pd.Index | pd.api.extensions.ExtensionArray)
    has_rows = is_array and np.ndim(result) in (1, 2) and len(result) == n_rows
    return as_rows(result) if has_rows else result


def keep_missing(result: Any, arguments: Arguments, name: str) -> Any:
    """Make the result missing wherever an argument is."""
    missing = arguments.missing(len(result))
    if name.rpartition(".")[2] in _HANDLE_MISSING or not missing.any():
        return result
    result = as_pandas(result)
    if isinstance(result, pd.Series) and result.dtype == bool:
        result = result.astype("boolean")
    return result.mask(pd.Series(missing), axis=0)


def is_row_by_row(
    function: Callable[..., Any], arguments: Arguments, result: Any, in_use: np.ndarray
) -> bool:
    """Whether a few rows alone get the values that they got among all rows."""
    if isinstance(function, np.ufunc):
        return True
    rows = np.flatnonzero(in_use & ~arguments.missing(len(in_use)))
    rows = rows[len(rows) // 2 :][:_PROBE_ROWS]
    expected = as_pandas(result).iloc[rows]
    try:
        alone = rows_or_constant(arguments.take(rows).map(for_numpy).pass_to(function), len(rows))
        first, second = as_numbers(expected), as_numbers(alone)
        if first is None or second is None:
            return np.array_equal(expected.astype(str), alone.astype(str))
        return np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
    except Exception:
        return False
