"""The containers that rows to predict come in: frames, single rows, and arrays without names."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import as_numbers
from bayesvs.data.table import Table, as_array, as_table, has_named_columns
from bayesvs.exceptions import DataError, quoted


class ArrayLayout(NamedTuple):
    """The columns of the ``exog`` that a model was given, for new data that have no names.

    Attributes
    ----------
    names : list of str
        The predictors, in order, without the column of ones.
    ones : int or None
        Where that column was.
    had_names : bool
        Whether the names are the caller's rather than x1, x2, ...
    """

    names: list[str]
    ones: int | None
    had_names: bool

    def table(self, new: Any) -> Table:
        array = as_array(new, "the new data")
        width, ones = len(self.names), self.ones or 0
        index = new.index if isinstance(new, pd.Series | pd.DataFrame) else None
        if array.ndim < 2:
            array = array.reshape(-1)
            could_be_row = self.ones is not None and len(array) == 2 and index is None
            is_column = width == 1 and not (could_be_row and is_ones(array[[ones]]))
            array, index = (array[:, None], index) if is_column else (array[None, :], None)
        if array.ndim == 2 and array.shape[1] in (width, width + 1):
            names = list(self.names)
            if array.shape[1] > width and is_ones(array[:, ones]):
                names.insert(ones, "")
            if len(names) == array.shape[1]:
                return Table(array, names, len(array) if index is None else index)
        raise DataError(
            f"The new data have shape {array.shape}, but the model has {width} columns "
            f"({quoted(self.names)}). Give those in order, with or without a column of ones at "
            f"position {ones}."
        )


def is_ones(column: Any) -> bool:
    """Whether a column is all ones, apart from any gaps."""
    numbers = as_numbers(column)
    if numbers is None or (len(numbers) and abs(numbers[0] - 1) > 0):
        return False
    ones = numbers == 1
    return bool(ones.all() or (ones.any() and (ones | np.isnan(numbers)).all()))


def new_table(new: Any, needed: Collection[str], layout: ArrayLayout | None) -> Table:
    """New data as a table, for a model that reads the `needed` columns."""
    if isinstance(new, pd.Series):
        if any(str(label) in needed for label in new.index[:MAX_COLUMNS]):
            is_column = len(needed) == 1 and str(new.name) in needed
            new = new.to_frame() if is_column else new.to_frame().T.infer_objects()
        elif layout is None:
            new = new.to_frame()
    if layout is None or has_named_columns(new):
        table = as_table(new, "the new data")
        if layout is None or layout.had_names or any(name in table for name in layout.names):
            return table
    return layout.table(new)
