"""Reading an expression's columns: the table's own, and the caller's vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, Values, as_factor, as_numbers, as_values
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.values import Detached, content_of, numeric
from bayesvs.data.table import Table
from bayesvs.formula.syntax import Node


def column_values(column: Any, name: str, in_use: np.ndarray) -> Values:
    """Numbers or a factor. Text in rows that are not in use does not make numbers a factor."""
    if column.ndim == 2:
        matrix = numeric(pd.DataFrame(column))
        return matrix[:, 0] if matrix.shape[1] == 1 else matrix
    if column.dtype == object and not in_use.all():
        numbers = as_numbers(pd.Series(column, copy=False)[in_use])
        if numbers is not None and not np.isnan(numbers).all():
            return numeric(pd.to_numeric(pd.Series(column), errors="coerce"))
    return as_values(column, name)


class ColumnReader:
    """Gives columns as an expression sees them, and records which it gave.

    Attributes
    ----------
    count : int
        How many reads there were. A piece of the formula follows the rows if this rose in it.
    has_read_levels : bool
        Whether any column held text or categories.
    """

    def __init__(self, table: Table, learned: Learned, in_use: np.ndarray, is_fit: bool) -> None:
        self.table, self.learned, self.in_use, self.is_fit = table, learned, in_use, is_fit
        self.count = 0
        self.names: list[str] = []
        self.has_read_levels = False

    def stored(self, name: str) -> Any:
        """A column with its own dtype."""
        self.count += 1
        column = self.table[name]
        self.names.append(name)
        labelled = pd.Series(column, name=name) if column.ndim == 1 else pd.DataFrame(column)
        return labelled.reset_index(drop=True)

    def read(self, name: str) -> Any:
        """The same, with numbers as float64 and blank text as gaps."""
        stored = self.stored(name)
        if stored.ndim == 2:
            return pd.DataFrame(numeric(stored))
        if stored.dtype.kind in "mM":
            return stored
        if name in self.learned.categories:
            levels, ordered = self.learned.categories[name]
            factor = as_factor(stored, name)
            factor[self.in_use].recoded(levels, name)
            categories = factor.to_series().cat.set_categories(levels, ordered=ordered)
            return categories.rename(name)
        values = column_values(stored, name, self.in_use)
        if not isinstance(values, Factor):
            numbers = pd.Series(values, copy=False)
            if stored.dtype.kind == "b":
                numbers.attrs["is_boolean"] = True
            return numbers
        if values.origin == "dates":
            return stored
        self.has_read_levels = True
        if values.origin == "category" and self.is_fit:
            self.learned.categories[name] = [values.levels, values.ordered]
            return values.to_series().rename(name)
        return values.to_series().astype(object).rename(name)

    def has_rows(self, value: Any, is_needed: bool) -> bool:
        """Whether a value of the caller's is data, with an entry for each row.

        Where it `is_needed` as such, a misfit is left for `adopt` to explain. Elsewhere it may be
        a table to look things up in.
        """
        table = self.table
        content = content_of(value)
        if isinstance(content, pd.Series | pd.DataFrame) and table.has_labelled_rows:
            if is_needed:
                return len(content) >= len(table)
            return len(content) == len(table) and bool(content.index.isin(table.index).all())
        is_array = isinstance(value, Detached | np.ndarray) and np.ndim(content) in (1, 2)
        return is_array and len(content) == len(table)

    def adopt(self, node: Node, value: Any, scope: Mapping[str, Any]) -> None:
        """Make columns of the caller's data, as R does, and note which new data must then have."""
        content = content_of(value)
        is_lookup = "(" not in node.text or node.kind == "columns"

        def add(column: Any, label: Any, fallback: str) -> str:
            # frame['x'] is new data's x, unless that name is taken.
            name = str(label) if is_lookup and label is not None else fallback
            if name in self.table:
                aligned = pd.Series(self.table.align(column, repr(node.label)))
                if aligned.array.equals(pd.Series(self.table[name]).array):
                    return name
            if name in self.table or name in scope:
                name = fallback
            if name not in self.table:
                self.table.add(name, column, repr(node.label))
            return name

        if isinstance(content, pd.DataFrame):
            self.learned.adopted[node.text] = [
                [str(label), add(column, label, f"{node.text}[{label!r}]")]
                for label, column in content.items()
            ]
        else:
            label = None if node.text.isidentifier() else getattr(content, "name", None)
            self.learned.adopted[node.text] = add(content, label, node.text)

    def adopted(self, text: str) -> Any:
        source = self.learned.adopted[text]
        if isinstance(source, list):
            return pd.DataFrame({label: self.read(name) for label, name in source})
        return self.read(source)
