"""How to get one variable from new data."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, Level, Values, as_factor, as_values, require_numbers
from bayesvs.data.evaluation.expression import evaluate
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.scope import is_column
from bayesvs.data.storable import from_saved, to_saved
from bayesvs.data.table import Table
from bayesvs.exceptions import DataError, FormulaError
from bayesvs.formula.syntax import Node, column_node, parse, unquote


class Recipe(NamedTuple):
    """One variable of a fit.

    Attributes
    ----------
    text : str
        A column's name; or, when something was `learned`, the expression to evaluate.
    columns : list of str
        The columns that it reads.
    levels : list or None
        A factor's levels.
    width : int
        Its number of columns, if it is numeric.
    """

    text: str
    columns: list[str]
    learned: Learned | None
    levels: list[Level] | None
    width: int

    @classmethod
    def from_fit(cls, node: Node, table: Table, values: Values, learned: Learned) -> "Recipe":
        levels = values.levels if isinstance(values, Factor) else None
        width = 1 if isinstance(values, Factor) else math.prod(values.shape[1:])
        if is_column(node, table):
            return cls(node.value, [node.value], None, levels, width)
        return cls(node.text, learned.columns, learned, levels, width)

    def to_saved(self) -> dict[str, Any]:
        return {
            "source": self.text,
            "columns": self.columns,
            "memory": self.learned and self.learned.to_saved(),
            "levels": to_saved(self.levels),
            "width": self.width,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Recipe":
        learned = saved["memory"] and Learned.from_saved(saved["memory"])
        levels = from_saved(saved["levels"])
        return cls(saved["source"], saved["columns"], learned, levels, saved["width"])

    @property
    def label(self) -> str:
        return self.text if self.learned is None else unquote(self.text)

    @property
    def node(self) -> Node:
        return column_node(self.text) if self.learned is None else parse(self.text)

    @property
    def spans_rows(self) -> bool:
        return self.learned is not None and self.learned.spans_rows

    @property
    def distances(self) -> list[int] | None:
        """The ``k`` of each column, if the variable is several lags of one."""
        return None if self.learned is None else self.learned.distances.get(self.text)

    def read(self, table: Table, required: np.ndarray | None = None) -> Values:
        """Numbers, or a factor with the new data's own levels.

        Rows that are not `required` may hold anything, and are missing where it is unreadable.
        """
        if self.learned is not None:
            values = self._compute(table, self.learned, required)
        elif self.levels is not None:
            values = as_factor(table[self.text], self.label, sort=False)
        else:
            values = as_values(table[self.text], self.label)
        if self.levels is not None:
            return values if isinstance(values, Factor) else as_factor(values, self.label)
        if isinstance(values, Factor):
            values = self._numbers_among(values, required)
        if math.prod(values.shape[1:]) == self.width:
            return values
        if not np.isnan(values).all():
            raise DataError(
                f"{self.label!r} gave {self.width} columns in the fit, and another number now. "
                "Use a function whose columns do not depend on the rows, such as C()."
            )
        return np.full((len(table), self.width), np.nan)

    def _numbers_among(self, factor: Factor, required: np.ndarray | None) -> np.ndarray:
        numbers = [np.nan if isinstance(level, str) else level for level in factor.levels]
        values = np.array([*numbers, np.nan], float)[factor.codes]
        is_text = np.isnan(values) & (True if required is None else required)
        texts = replace(factor, codes=factor.codes[is_text])
        require_numbers(texts, self.label, "as in the fit it")
        return values

    def _compute(self, table: Table, learned: Learned, required: np.ndarray | None) -> Values:
        columns = [table[name] for name in self.columns]
        try:
            return evaluate(parse(self.text), table, learned, in_use=required)
        except (DataError, FormulaError):
            # A column of nothing but gaps has lost its type, so its methods may be gone.
            if not any(np.asarray(pd.isna(column)).all() for column in columns):
                raise
        return np.full(len(table), np.nan)


def number_node(text: str, argument: str, table: Table) -> Node:
    """A column's name, or arithmetic such as ``1 / variance``."""
    if text in table:
        return column_node(text)
    if not any(symbol in f" {text}" for symbol in (*"+/*^(`", " -")):
        raise DataError(f"{argument}: {table.describe_absence(text)}")
    return parse(text).ungrouped
