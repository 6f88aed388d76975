"""The data's own variables behind the columns, to change one and code the rows again.

A variable of the formula that cannot be recomputed row by row, such as ``lag(x)`` or
``date.dt.year``, counts as one of the data's own. So ``x`` changes while ``lag(x)`` is held.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.coding import Block, Part, block_width, nearest_rows
from bayesvs.data.columns import Factor, Level, Values, as_values, is_zero_or_one
from bayesvs.data.new_rows import NewRows
from bayesvs.data.recipes import Recipe
from bayesvs.data.rows import Rows
from bayesvs.data.table import Table, as_table
from bayesvs.data.variables import Variables
from bayesvs.exceptions import DataError
from bayesvs.formula.syntax import Node, parse

_STEP = 1e-5  # of a variable's scale


class Source(NamedTuple):
    """One of the data's own variables.

    Attributes
    ----------
    kind : {"number", "binary", "factor"}
        A binary variable holds 0s and 1s. Numbers that ``C()`` makes levels of are a factor.
    levels : list
        A factor's levels, its base first; or 0 and 1.
    columns : ndarray
        The positions in ``exog`` that depend on it.
    terms : tuple of str
        The terms that those belong to.
    has_steps : bool
        Whether a number enters through a factor, as in ``cut(x)`` or ``I(x > 0)``.
    obstacle : str or None
        Why it cannot be changed by itself, as a sentence for an error.
    """

    name: str
    kind: Literal["number", "binary", "factor"]
    levels: list[Level]
    columns: np.ndarray
    terms: tuple[str, ...]
    has_steps: bool
    obstacle: str | None


def values_to_keep(
    recipes: Sequence[Recipe], blocks: Sequence[Block], values: Sequence[Values], rows: Rows
) -> tuple[dict[str, np.ndarray], dict[str, list[Level]]]:
    """The values, or codes and levels, that `Sources` needs and cannot read back from ``exog``."""
    alone = _main_effects(blocks)
    in_exog = {recipes[v].label for v in alone}
    kept: dict[str, Values] = {}
    for recipe, value in zip(recipes, values, strict=False):
        is_computed = recipe.learned is not None and not recipe.spans_rows
        needed = [name for name in recipe.columns if name not in in_exog and name not in kept]
        inputs = {name: _plain_column(rows, name) for name in needed if is_computed}
        if is_computed and recipe.columns and all(v is not None for v in inputs.values()):
            kept |= {name: v for name, v in inputs.items() if v is not None}
        elif recipe.label not in in_exog:
            kept[recipe.label] = value[rows.kept]
    return (
        {name: np.array(v.codes if isinstance(v, Factor) else v) for name, v in kept.items()},
        {name: v.levels for name, v in kept.items() if isinstance(v, Factor)},
    )


def treatment_key(column: str) -> str:
    """Where the source values keep how a column of a patsy matrix moves with the treatment."""
    return f"(treatment {column}"


def slope_steps(values: np.ndarray, spread: float) -> np.ndarray:
    """Steps for numerical slopes. They shrink towards zero, where logs and roots bend sharply."""
    size = np.abs(values)
    steps = _STEP * np.clip(size, 1e-3 * spread, spread)
    return np.where(size > 1e-9 * spread, np.minimum(steps, 1e-3 * size), steps)


def _plain_column(rows: Rows, name: str) -> Values | None:
    """A column in the rows in use, if it holds numbers or text."""
    column = rows.table[name].take(rows.positions, axis=0)
    try:
        values = as_values(column, name)
    except DataError:
        return None
    if not isinstance(values, Factor):
        return values if values.ndim == 1 else None
    return None if values.origin == "dates" else values.compacted()


def _main_effects(blocks: Sequence[Block]) -> dict[int, tuple[int, Part]]:
    """Where each variable that has columns of its own starts in ``exog``, and its coding."""
    starts = np.cumsum([0, *map(block_width, blocks)])
    pairs = zip(starts.tolist(), blocks, strict=False)
    return {block[0].variable: (start, block[0]) for start, block in pairs if len(block) == 1}


class Sources:
    """The variables that a fit's columns are made from. Absorbed effects are not among them.

    Examples
    --------
    >>> from bayesvs.data.from_formula import read_formula
    >>> data = {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4], "g": ["a", "b", "a", "b"]}
    >>> sources = Sources(read_formula("y ~ g + I(x^2)", data))
    >>> sources.described["x"].columns
    array([2])
    >>> sources.encode(sources.frame.assign(x=10.0), [2]).ravel()
    array([100., 100., 100., 100.])
    """

    def __init__(self, variables: Variables) -> None:
        self._variables, self._encoder = variables, variables.encoder
        recipes = self._encoder.recipes
        self._places = _main_effects(self._encoder.blocks)
        self._alone = {recipes[v].label: v for v in self._places}
        known = {*self._alone, *variables.source_values}
        matrices = {recipe.label for recipe in recipes if recipe.width > 1}
        # What cannot be computed from known columns is read from the frame, like a column.
        self._recipes = [
            recipe
            if not recipe.spans_rows and recipe.columns and {*recipe.columns} <= known - matrices
            else recipe._replace(text=recipe.label, columns=[recipe.label], learned=None)
            for recipe in recipes
        ]
        self._distances = {recipe.label: recipe.distances for recipe in recipes}
        self._readers: dict[str, list[int]] = {}
        for v, recipe in enumerate(self._recipes):
            if known.intersection(recipe.columns):
                for name in recipe.columns:
                    self._readers.setdefault(name, []).append(v)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The variables in the rows in use: numbers, and categoricals. Do not write to it."""
        columns = {}
        for name in self._readers:
            values = self._values(name)
            if isinstance(values, Factor):
                columns[name] = values.to_series().array
            else:
                parts = values.reshape(len(values), -1).T
                columns |= dict(zip(self._column_names(name, len(parts)), parts, strict=True))
        return pd.DataFrame(columns, self._variables.index, copy=False)

    @cached_property
    def described(self) -> dict[str, Source]:
        """A description of each column of `frame`."""
        owners, variables = self._encoder.block_of_column, self._variables
        terms = variables.all_terms
        term_of_column = np.repeat(np.arange(len(terms)), [len(term.columns) for term in terms])
        blocks_of: dict[int, list[int]] = {}
        for position, block in enumerate(self._encoder.blocks):
            for part in block:
                blocks_of.setdefault(part.variable, []).append(position)
        described = {}
        for name, readers in self._readers.items():
            blocks = [block for v in readers for block in blocks_of.get(v, [])]
            columns = np.flatnonzero(np.isin(owners, blocks))
            names = tuple(terms[term].name for term in np.unique(term_of_column[columns]))
            own = self._recipes[readers[0]]
            for label in self._column_names(name, own.width if own.learned is None else 1):
                kind, levels = self._kind(self.frame[label], readers)
                has_steps = kind == "number" and any(self._recipes[v].levels for v in readers)
                obstacle = self._obstacle(name, blocks)
                described[label] = Source(label, kind, levels, columns, names, has_steps, obstacle)
        return described

    def encode(self, frame: pd.DataFrame, columns: Iterable[int] | None = None) -> np.ndarray:
        """Some columns of ``exog``, or all, for any number of rows like those of `frame`.

        An unknown level, an infinity or a value outside a spline's range is an error. A cell of
        an interaction that the fit never saw is not: see `check_cells`.
        """
        return self._encode(frame, columns, check_cells=False)

    def check_cells(self, frame: pd.DataFrame, columns: Iterable[int] | None = None) -> None:
        """Refuse rows for which some columns need a cell that the fit never saw."""
        if self._encoder.interactions:
            self._encode(frame, columns, check_cells=True)

    def _encode(
        self, frame: pd.DataFrame, columns: Iterable[int] | None, check_cells: bool
    ) -> np.ndarray:
        new_rows = NewRows(self._table(frame), lambda table: np.zeros(len(table), bool))
        chosen = None if columns is None else np.fromiter(columns, np.intp)
        cells = self._encoder.interactions if check_cells else []
        exog = self._encoder.encode(new_rows, self._recipes, chosen, cells)
        exog[np.flatnonzero(new_rows.unusable())] = np.nan
        return exog

    def _table(self, frame: pd.DataFrame) -> Table:
        table = as_table(frame, "the variables")
        for recipe in self._recipes:
            names = self._column_names(recipe.text, recipe.width)
            if recipe.learned is None and recipe.width > 1 and names[0] in table:
                table.add(recipe.text, frame[names].to_numpy(), recipe.text)
        return table

    def _column_names(self, name: str, width: int) -> list[str]:
        if width == 1:
            return [name]
        layout = self._encoder.layout
        numbers = self._distances.get(name) or range(width)
        return (layout and layout.terms.get(name)) or [f"{name}[{i}]" for i in numbers]

    def _values(self, name: str) -> Values:
        if name not in self._alone:
            values, levels = self._variables.source_values[name], self._encoder.source_levels
            return Factor(values, levels[name], "declared") if name in levels else values
        start, (v, width, contrast) = self._places[self._alone[name]]
        columns, own = self._variables.exog[:, start : start + width], self._recipes[v].levels
        if own is None or contrast is None:
            return columns if contrast is None and width > 1 else columns[:, -1]
        if contrast.ndim == 1:
            base = np.setdiff1d(np.arange(len(own)), contrast).sum()
            codes = base + (columns @ (contrast - base).astype(float)).astype(np.intp)
        else:
            codes = nearest_rows(columns, contrast)
        return Factor(codes, own, "declared")

    def _kind(
        self, column: pd.Series, readers: list[int]
    ) -> tuple[Literal["number", "binary", "factor"], list[Level]]:
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        # C(k) has the values of k for its levels, and decides their order and base.
        for v in readers:
            levels = self._recipes[v].levels
            is_test = levels and isinstance(levels[0], bool) and not is_factor
            if levels and not is_test and set(levels) == set(column.unique().tolist()):
                return "factor", self._base_first(v, levels)
        if is_factor:
            return "factor", column.cat.categories.tolist()
        return ("binary", [0, 1]) if is_zero_or_one(column.to_numpy()) else ("number", [])

    def _base_first(self, v: int, levels: list[Level]) -> list[Level]:
        contrast = self._places[v][1].contrast if v in self._places else None
        coded = set(contrast.tolist()) if contrast is not None and contrast.ndim == 1 else ()
        return [levels[i] for i in sorted(range(len(levels)), key=coded.__contains__)]

    @cached_property
    def _held(self) -> list[Recipe]:
        """The variables that are computed in the fit, or lost from its file, but not here."""
        pairs = zip(self._encoder.recipes, self._recipes, strict=True)
        return [
            fitted
            for fitted, own in pairs
            if own is not fitted and (fitted.learned or fitted.label not in self._readers)
        ]

    def _obstacle(self, name: str, blocks: list[int]) -> str | None:
        if (layout := self._encoder.layout) and name in layout.tied:
            return (
                f"{name!r} is a spline or shares a variable with another term, and a patsy matrix "
                "cannot be coded again for other values. Fit with BayesVarSel.from_formula, or "
                "name the other terms in variables=."
            )
        is_held = any(recipe.label == name for recipe in self._held)
        recipes = self._encoder.recipes
        partners = {recipes[p.variable].label for b in blocks for p in self._encoder.blocks[b]}
        lost = partners - self._readers.keys()
        for other in self._held:
            if other.label == name:
                is_tied = other.width > 1 and not other.distances
            elif other.label in lost or (other.spans_rows and name in _operands(parse(other.text))):
                is_tied = True
            elif is_held:
                is_tied = name in other.label or (other.learned is not None and other.label in name)
            else:
                is_tied = name in other.columns and not other.spans_rows
            if is_tied:
                return (
                    f"{other.label!r} cannot be computed again row by row from what the fit kept, "
                    f"so {name!r} cannot be varied. Fit again, with any lags or dates in it made "
                    "columns; a file from version 0.1.0 lacks the values that this needs."
                )
        return None


def _operands(node: Node) -> Iterator[str]:
    """The columns that arithmetic takes from the row itself: x, not z, in ``I(x * lag(z))``."""
    if node.kind in ("name", "column"):
        yield node.value
    elif node.kind in ("group", "unary", "binary", "sum") or node.calls("I", "log", "ifelse"):
        for child in node.children[node.kind == "call" :]:
            yield from _operands(child)
