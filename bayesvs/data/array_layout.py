"""The columns of a model that was made from arrays, and how new data are matched to them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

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
    terms : dict
        For a patsy matrix, the columns of each term that is not just a column.
    tied : list of str
        Its terms that cannot be varied without the data that it was made from.
    design_info : patsy.DesignInfo or None
        What builds that matrix from a frame. It cannot be saved.
    """

    names: list[str]
    ones: int | None
    had_names: bool
    terms: dict[str, list[str]]
    tied: list[str]
    design_info: patsy.DesignInfo | None = None

    def to_saved(self) -> dict[str, Any]:
        terms = [list(pair) for pair in self.terms.items()]
        saved = {"names": self.names, "ones": self.ones, "had_names": self.had_names}
        return saved | {"terms": terms, "tied": self.tied}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "ArrayLayout":
        terms, tied = dict(saved.get("terms", ())), saved.get("tied", [])
        return cls(saved["names"], saved["ones"], saved["had_names"], terms, tied)

    def table(self, new: Any) -> Table:
        """New data by name where they have the names, and otherwise by position."""
        table = as_table(new, "the new data") if has_named_columns(new) else None
        if table is None or not (self.had_names or any(name in table for name in self.names)):
            table = self._by_position(new)
        elif self.design_info and not all(name in table for name in self.names):
            self._build(table)
        self.join_terms(table)
        return table

    def join_terms(self, table: Table) -> None:
        for term, columns in self.terms.items():
            if absent := [name for name in columns if name not in table]:
                raise DataError(
                    f"The new data lack the column {absent[0]!r} of the patsy matrix that was "
                    "fitted. Make theirs with patsy.build_design_matrices([exog.design_info], new)."
                )
            matrix = pd.DataFrame({name: np.asarray(table[name]) for name in columns})
            table.add(term, matrix.to_numpy(), term)

    def _build(self, table: Table) -> None:
        """Add the patsy matrix's columns to the data that it is made from."""
        data = pd.DataFrame({name: pd.Series(table[name]).array for name in table.names})
        try:
            [matrix] = patsy.build_design_matrices(
                [self.design_info], data, return_type="dataframe"
            )
        except patsy.PatsyError as error:
            raise DataError(f"patsy cannot code the new data: {error.message}") from None
        for name, column in matrix.reindex(data.index).items():
            table.add(name, column.to_numpy(), name)

    def _by_position(self, new: Any) -> Table:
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
