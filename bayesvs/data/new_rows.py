"""Reading a fit's variables from new rows, and deciding which rows get NaN and which an error.

A row with a gap gets NaN. So does a row that the fit was given and left out, if it holds what the
fit never saw: thus the fitted frame can always be predicted. In any other row that is an error.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.array_layout import ArrayLayout
from bayesvs.data.columns import (
    Factor,
    Values,
    as_values,
    check_finite,
    describe_rows,
    level_codes,
    missing_rows,
    require_numbers,
)
from bayesvs.data.evaluation.expression import evaluate
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.groups import Cells
from bayesvs.data.recipes import Recipe, number_node
from bayesvs.data.table import Table, as_table
from bayesvs.exceptions import DataError, FormulaError

# Raises the error for a mask of rows.
Complaint = Callable[[np.ndarray], object]


class NewRows:
    """One pass over new rows. `is_left_out` tells those that the fit was given and left out."""

    def __init__(self, table: Table, is_left_out: Callable[[Table], np.ndarray]) -> None:
        self.table, self._is_left_out = table, is_left_out
        self._incomplete = np.zeros(len(table), bool)
        self._faults: list[tuple[np.ndarray, Complaint]] = []

    @functools.cached_property
    def _left_out(self) -> np.ndarray:
        return self._is_left_out(self.table)

    def variable(self, recipe: Recipe) -> Values:
        """A variable, numbered by the fit's levels if it is a factor."""
        try:
            values = recipe.read(self.table)
        except (DataError, FormulaError):
            if not self._left_out.any() or self._left_out.all():
                raise
            values = recipe.read(self.table, required=~self._left_out)
        if not isinstance(values, Factor):
            return self.checked(values, recipe.label)
        levels = recipe.levels or []
        factor = values.restricted(levels)
        self._incomplete |= values.codes < 0
        self.fault(factor.codes < 0, lambda rows: values[rows].recoded(levels, recipe.label))
        return factor

    def checked(self, values: np.ndarray, name: str) -> np.ndarray:
        if np.isfinite(values).all():
            return values
        self._incomplete |= missing_rows(values)
        infinite = np.isinf(values)
        self.fault(
            infinite.reshape(len(values), -1).any(axis=1),
            lambda rows: check_finite(values[rows], name, self.table.index[rows]),
        )
        return np.where(infinite, np.nan, values)

    def cells(
        self, cells: Cells, recipes: Sequence[Recipe], values: Mapping[int, Values]
    ) -> np.ndarray:
        """Each row's position among the cells that the fit saw, or -1."""
        codes = [level_codes(values[v]) for v in cells.variables]
        if len(codes) == 1:
            return codes[0]

        def complain(rows: np.ndarray) -> None:
            first = rows.argmax()
            cell = " with ".join(
                f"{recipes[v].label} = {(recipes[v].levels or [False, True])[code[first]]!r}"
                for v, code in zip(cells.variables, codes, strict=True)
            )
            raise DataError(
                f"The fit saw no row of {cell}, so their interaction has no estimate there "
                f"({describe_rows(self.table.index[rows])}). Leave such rows out, or fit without "
                "the interaction."
            )

        found = cells.find(codes)
        self.fault((found < 0) & (np.min(codes, axis=0) >= 0), complain)
        return found

    def fault(self, rows: np.ndarray, complain: Complaint) -> None:
        if rows.any():
            self._faults.append((rows, complain))

    def unusable(self) -> np.ndarray:
        """The rows that get NaN, after raising for any that has no excuse."""
        unusable = np.logical_or.reduce([self._incomplete, *(rows for rows, _ in self._faults)])
        for rows, complain in self._faults:
            rows = rows & ~self._incomplete
            # Nothing but NaN would be no answer, so then the cause is told.
            if rows.any() and not unusable.all():
                rows = rows & ~self._left_out
            if rows.any():
                complain(rows)
        return unusable


def given_numbers(given: Any, argument: str, table: Table) -> np.ndarray:
    """A private value for each row, from a number, an array, a column's name or arithmetic."""
    if isinstance(given, str):
        values = evaluate(number_node(given, argument, table), table, Learned(), {})
    else:
        spread = given if pd.api.types.is_list_like(given) else np.full(len(table), given)
        values = as_values(table.align(spread, argument), argument)
    name = given if isinstance(given, str) else argument
    return np.array(table.align(require_numbers(values, name, argument), argument))


def new_table(new: Any, needed: Collection[str], layout: ArrayLayout | None) -> Table:
    """New data as a table, for a model that reads the `needed` columns."""
    if isinstance(new, pd.Series):
        if any(str(label) in needed for label in new.index[:MAX_COLUMNS]):
            is_column = len(needed) == 1 and str(new.name) in needed
            new = new.to_frame() if is_column else new.to_frame().T.infer_objects()
        elif layout is None:
            new = new.to_frame()
    return layout.table(new) if layout else as_table(new, "the new data")
