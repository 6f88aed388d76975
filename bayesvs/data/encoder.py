"""Turning new data into a fitted model's columns, and saving how."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.coding import Block, Part, fill_columns
from bayesvs.data.columns import (
    Factor,
    Level,
    Values,
    as_factor,
    as_numbers,
    check_finite,
    missing_rows,
    require_numbers,
)
from bayesvs.data.evaluation.expression import Memory, evaluate
from bayesvs.data.evaluation.scope import columns_used
from bayesvs.data.rows import check_weights, read_weights
from bayesvs.data.storable import from_plain, to_plain
from bayesvs.data.table import Table, as_array, as_table, has_named_columns
from bayesvs.data.variables import CodedRows, Encoder
from bayesvs.exceptions import DataError, DataWarning, FormulaError, quoted, warn
from bayesvs.formula.syntax import Node, parse, unquote

_FORMAT = 1


class Recipe(NamedTuple):
    """How to get one variable from new data.

    Attributes
    ----------
    source : str
        A column's name; or, when there is a `memory`, the text to evaluate.
    columns : list of str
        The columns that it reads.
    levels : list or None
        A factor's levels.
    width : int
        Its number of columns, if it is numeric.
    """

    source: str
    columns: list[str]
    memory: Memory | None
    levels: list[Level] | None
    width: int

    @classmethod
    def from_fit(cls, node: Node, table: Table, values: Values, memory: Memory) -> "Recipe":
        levels = values.levels if isinstance(values, Factor) else None
        width = 1 if isinstance(values, Factor) else math.prod(values.shape[1:])
        if node.kind in ("name", "column") and node.value in table:
            return cls(node.value, [node.value], None, levels, width)
        return cls(node.text, columns_used(node, table), memory, levels, width)

    @property
    def label(self) -> str:
        return unquote(self.source)

    def read(self, table: Table) -> Values:
        if self.memory is not None:
            values = self._compute(table, self.memory)
        elif self.levels is not None:
            values = as_factor(table[self.source], self.label)
        else:
            column = table[self.source]
            numbers = as_numbers(column)
            values = as_factor(column, self.label) if numbers is None else numbers
        if self.levels is not None:
            factor = values if isinstance(values, Factor) else as_factor(values, self.label)
            return factor.recoded(self.levels, self.label)
        if isinstance(values, Factor) and not any(isinstance(v, str) for v in values.levels):
            values = np.array([*values.levels, np.nan], float)[values.codes]
        numbers = require_numbers(values, self.label, "as in the fit it")
        if math.prod(numbers.shape[1:]) == self.width:
            return numbers
        if not np.isnan(numbers).all():
            raise DataError(
                f"{self.label!r} gave {self.width} columns in the fit, and another number now. "
                "Use a function whose columns do not depend on the rows, such as C()."
            )
        return np.full((len(table), self.width), np.nan)

    def _compute(self, table: Table, memory: Memory) -> Values:
        is_empty = [np.asarray(pd.isna(table[name])).all() for name in self.columns]
        if memory.spans_rows:
            warn(
                f"{self.label!r} depends on other rows, and is computed from the new rows alone. "
                "Check that this is meant: center, scale, poly and mean reuse the fitted rows.",
                DataWarning,
            )
        try:
            return evaluate(parse(self.source), table, memory)
        except (DataError, FormulaError):
            # A column of nothing but gaps has lost its type, so its methods may be gone.
            if not any(is_empty):
                raise
        return np.full(len(table), np.nan)

    def to_plain(self) -> dict[str, Any]:
        memory = self.memory and {name: to_plain(v) for name, v in vars(self.memory).items()}
        return {**self._asdict(), "memory": memory, "levels": to_plain(self.levels)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Recipe":
        saved = plain["memory"]
        memory = saved and Memory(**{name: from_plain(value) for name, value in saved.items()})
        return cls(**{**plain, "memory": memory, "levels": from_plain(plain["levels"])})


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


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """The `Encoder` of both formulas and arrays."""

    response: Recipe
    recipes: list[Recipe]
    blocks: list[Block]
    layout: ArrayLayout | None

    def rows(self, new: Any) -> CodedRows:
        table = self._table(new)
        values = [recipe.read(table) for recipe in self.recipes]
        incomplete = np.zeros(len(table), bool)
        for recipe, value in zip(self.recipes, values, strict=True):
            if isinstance(value, Factor) or not np.isfinite(value).all():
                incomplete |= missing_rows(value)
                if not isinstance(value, Factor):
                    check_finite(value, recipe.label, table.index)
        exog = fill_columns(self.blocks, values, len(table))
        exog[np.flatnonzero(incomplete)] = np.nan
        return CodedRows(exog, table.index)

    def endog(self, new: Any) -> np.ndarray:
        table = self._table(new)
        if absent := [name for name in self.response.columns if name not in table]:
            raise DataError(
                f"The new data lack the response. Pass a frame with the column {quoted(absent)} "
                "beside the predictors."
            )
        endog = np.array(self.response.read(table))
        check_finite(endog, self.response.label, table.index)
        return endog

    def weights(self, new: Any, weights: Any) -> np.ndarray:
        table = self._table(new)
        if weights is None:
            return np.ones(len(table))
        is_number = not isinstance(weights, str) and not pd.api.types.is_list_like(weights)
        values = read_weights(np.full(len(table), weights) if is_number else weights, table, {})
        check_weights(values, weights, table.index)
        return values.copy()

    def _table(self, new: Any) -> Table:
        layout = self.layout
        if isinstance(new, pd.Series):
            needed = {name for recipe in self.recipes for name in recipe.columns}
            if needed.intersection(str(label) for label in new.index[:MAX_COLUMNS]):
                is_column = len(needed) == 1 and str(new.name) in needed
                new = new.to_frame() if is_column else new.to_frame().T.infer_objects()
            elif layout is None:
                new = new.to_frame()
        if layout is None or has_named_columns(new):
            table = as_table(new, "the new data")
            if layout is None or layout.had_names or any(name in table for name in layout.names):
                return table
        return layout.table(new)

    def to_plain(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "response": self.response.to_plain(),
            "recipes": [recipe.to_plain() for recipe in self.recipes],
            "blocks": [[list(part) for part in block] for block in self.blocks],
            "layout": self.layout and self.layout._asdict(),
        }

    def __reduce__(self) -> tuple[Callable[..., Encoder], tuple[dict[str, Any]]]:
        return encoder_from_plain, (self.to_plain(),)

    def __deepcopy__(self, memo: Any) -> "TableEncoder":
        # Nothing here changes, and a copy by way of __reduce__ would lose the user's functions.
        return self


def encoder_from_plain(plain: dict[str, Any]) -> Encoder:
    """Rebuild an encoder. Nothing is parsed, imported or evaluated until it meets new data.

    Parameters
    ----------
    plain : dict
        What ``Encoder.to_plain`` returned, in this version or an earlier one.

    Returns
    -------
    Encoder
    """
    if plain["format"] > _FORMAT:
        raise DataError("This model was saved by a later version of bayesvs. Upgrade to open it.")
    return TableEncoder(
        Recipe.from_plain(plain["response"]),
        [Recipe.from_plain(recipe) for recipe in plain["recipes"]],
        [[Part(*part) for part in block] for block in plain["blocks"]],
        plain["layout"] and ArrayLayout(**plain["layout"]),
    )
