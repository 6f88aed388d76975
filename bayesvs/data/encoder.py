"""Turning new data into a fitted model's columns."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.array_layout import ArrayLayout
from bayesvs.data.coding import Block, Part, block_width, fill_columns
from bayesvs.data.columns import Level, check_finite
from bayesvs.data.fingerprints import OutsideColumns, fingerprints
from bayesvs.data.groups import Cells
from bayesvs.data.new_rows import NewRows, given_numbers, new_table
from bayesvs.data.recipes import Recipe
from bayesvs.data.response import check_exposure, check_weights, split_trials
from bayesvs.data.storable import from_saved, to_saved
from bayesvs.data.table import Table, named_vectors
from bayesvs.exceptions import DataError, quoted

_FORMAT = 2


class CodedRows(NamedTuple):
    """Rows at which to predict, coded as the fitted ones were. An incomplete one is NaN in `exog`.

    `levels` has each absorbed factor's codes, which are 0 in an incomplete row.
    """

    exog: np.ndarray
    index: pd.Index
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    levels: tuple[np.ndarray, ...] = ()

    def take(self, rows: np.ndarray | slice) -> "CodedRows":
        offset, trials = (None if v is None else v[rows] for v in (self.offset, self.trials))
        levels = tuple(codes[rows] for codes in self.levels)
        return CodedRows(self.exog[rows], self.index[rows], offset, trials, levels)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableEncoder:
    """Turns new data into the columns that the model was fitted on.

    Attributes
    ----------
    recipes : list of Recipe
        The variables that `blocks` and `interactions` number.
    interactions : list of Cells
        What the fit saw of each interaction that has an empty cell.
    groups : list of Recipe
        The variables that `effects` number.
    effects : list of Cells
        The levels of each absorbed term.
    offsets, exposures : list
        None stands for an array that was given apart from the data.
    left_out : ndarray
        Fingerprints of the rows that the fit was given and did not use.
    outside : OutsideColumns or None
    source_levels : dict
        The levels of the factors among ``Variables.source_values``.
    """

    response: list[Recipe]
    recipes: list[Recipe]
    blocks: list[Block]
    layout: ArrayLayout | None
    interactions: list[Cells] = field(default_factory=list)
    groups: list[Recipe] = field(default_factory=list)
    effects: list[Cells] = field(default_factory=list)
    offsets: list[Recipe | None] = field(default_factory=list)
    exposures: list[Recipe | None] = field(default_factory=list)
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    outside: OutsideColumns | None = None
    source_levels: Mapping[str, list[Level]] = field(default_factory=dict)
    has_labelled_rows: bool = True

    @functools.cached_property
    def columns_read(self) -> dict[str, None]:
        """The names of the data's columns that a prediction needs."""
        recipes = filter(None, (*self.recipes, *self.groups, *self.offsets, *self.exposures))
        return dict.fromkeys(name for recipe in recipes for name in recipe.columns)

    @functools.cached_property
    def block_of_column(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.blocks)), list(map(block_width, self.blocks)))

    def variables_of(self, column: int) -> frozenset[int]:
        """The positions among `recipes` of the variables that a column multiplies."""
        return frozenset(part.variable for part in self.blocks[self.block_of_column[column]])

    def knowing(self, table: Table, used: np.ndarray) -> "TableEncoder":
        """An encoder that can predict the fitted table, whose rows at `used` were in use."""
        rest = np.delete(np.arange(len(table)), used)
        left_out = fingerprints(table.take(rest), self.columns_read if len(rest) else ())
        recipes = filter(None, (*self.response, *self.recipes, *self.offsets))
        names = dict.fromkeys(name for recipe in recipes for name in recipe.columns)
        outside = None if self.layout else OutsideColumns.of(table, names)
        return replace(self, left_out=np.unique(left_out), outside=outside)

    def rows(
        self,
        new: Any,
        offset: Any = None,
        exposure: Any = None,
        *,
        absorb: Any = None,
        columns: Iterable[int] | None = None,
        with_offset: bool = True,
    ) -> CodedRows:
        """All columns, in order, under the caller's index.

        Parameters
        ----------
        new : DataFrame, dict, Series or array_like
        offset, exposure : number, str or array_like, optional
            In place of those that the fit reads from the data. One that was an array at the fit
            must be given.
        absorb : array_like, optional
            The labels of each absorbed variable, if `new` has no columns of them.
        columns : positions in ``exog``, optional
            Read only the variables that these columns need, and leave the others zero.
        with_offset : bool
            False neither reads nor asks for an offset or an exposure.
        """
        table = self._table(new)
        if absorb is not None:
            self._add_groups(table, absorb)
        elif self.layout and (absent := [g.text for g in self.groups if g.columns[0] not in table]):
            raise DataError(
                f"The new data lack the fixed effects {quoted(absent)}. Give a frame that has "
                "such columns, or pass each row's labels as absorb=."
            )
        new_rows = NewRows(table, self._is_left_out)
        if columns is None:
            exog = self.encode(new_rows, self.recipes, None, self.interactions)
        else:
            chosen = np.fromiter(columns, np.intp)
            exog = np.zeros((len(table), len(self.block_of_column)), order="F")
            exog[:, chosen] = self.encode(new_rows, self.recipes, chosen, self.interactions)
        groups = {v: new_rows.variable(recipe) for v, recipe in enumerate(self.groups)}
        levels = [new_rows.cells(cells, self.groups, groups) for cells in self.effects]
        parts = []
        if with_offset:
            parts += _offsets(new_rows, self.offsets, offset, "offset")
            parts += _offsets(new_rows, self.exposures, exposure, "exposure")
        exog[np.flatnonzero(new_rows.unusable())] = np.nan
        return CodedRows(
            exog,
            table.index,
            np.sum(parts, axis=0) if parts else None,
            self._trials(table),
            tuple(np.maximum(codes, 0) for codes in levels),
        )

    def encode(
        self,
        new_rows: NewRows,
        recipes: Sequence[Recipe],
        columns: np.ndarray | None,
        interactions: Sequence[Cells],
    ) -> np.ndarray:
        """Some of the columns, or all, from just the variables that they need."""
        owners = self.block_of_column
        chosen = range(len(self.blocks)) if columns is None else np.unique(owners[columns])
        blocks = [self.blocks[block] for block in chosen]
        in_blocks = [{part.variable for part in block} for block in blocks]
        values = {v: new_rows.variable(recipes[v]) for v in sorted(set().union(*in_blocks))}
        for cells in interactions:
            if columns is None or any(used >= set(cells.variables) for used in in_blocks):
                new_rows.cells(cells, recipes, values)
        exog = fill_columns(blocks, values, len(new_rows.table))
        if columns is None:
            return exog
        filled = np.flatnonzero(np.isin(owners, chosen))
        return exog if np.array_equal(filled, columns) else exog[:, filled.searchsorted(columns)]

    def endog(self, new: Any) -> np.ndarray:
        """The response of each row, or its share of successes; NaN where it is missing."""
        table = self._table(new)
        if absent := self._absent_response(table):
            raise DataError(
                f"The new data lack the response. Pass a frame with the column {quoted(absent)} "
                "beside the predictors."
            )
        return self._response(table)[0]

    def weights(self, new: Any, weights: Any) -> np.ndarray:
        """Each row's precision weight, from a number, an array or a column name; None is 1."""
        table = self._table(new)
        values = given_numbers(1.0 if weights is None else weights, "weights", table)
        check_weights(values, weights if isinstance(weights, str) else "weights", table.index)
        return values

    def _table(self, new: Any) -> Table:
        table = new_table(new, self.columns_read, self.layout)
        if self.outside:
            self.outside.complete(table)
        return table

    def _add_groups(self, table: Table, absorb: Any) -> None:
        vectors = named_vectors(absorb, "absorb")
        names = list(dict.fromkeys(name for recipe in self.groups for name in recipe.columns))
        if len(vectors) != len(names):
            raise DataError(
                f"absorb has {len(vectors)} columns; the fit absorbed {quoted(names) or 'none'}."
            )
        for name, (_, vector) in zip(names, vectors, strict=True):
            table.add(name, vector, "absorb")

    def _is_left_out(self, table: Table) -> np.ndarray:
        if not len(self.left_out) or not all(name in table for name in self.columns_read):
            return np.zeros(len(table), bool)
        return np.isin(fingerprints(table, self.columns_read), self.left_out)

    def _absent_response(self, table: Table) -> list[str]:
        return [name for recipe in self.response for name in recipe.columns if name not in table]

    def _response(self, table: Table) -> tuple[np.ndarray, np.ndarray | None]:
        matrix = np.column_stack([np.asarray(recipe.read(table)) for recipe in self.response])
        check_finite(matrix, self.response[0].label, table.index)
        return split_trials(matrix, self.response[0].label, table.index)

    def _trials(self, table: Table) -> np.ndarray | None:
        if sum(recipe.width for recipe in self.response) == 1 or self._absent_response(table):
            return None
        return np.column_stack([np.asarray(r.read(table)) for r in self.response]).sum(axis=1)

    def to_saved(self) -> dict[str, Any]:
        """What rebuilds this encoder: dicts, lists, text, numbers and numeric arrays only."""
        return {
            "format": _FORMAT,
            "response": _stored_recipes(self.response),
            "recipes": _stored_recipes(self.recipes),
            "groups": _stored_recipes(self.groups),
            "offsets": _stored_recipes(self.offsets),
            "exposures": _stored_recipes(self.exposures),
            "blocks": [[[p.variable, p.width, p.contrast] for p in block] for block in self.blocks],
            "layout": self.layout and self.layout.to_saved(),
            "interactions": [[list(cells.variables), cells.seen] for cells in self.interactions],
            "effects": [[list(cells.variables), cells.seen] for cells in self.effects],
            "left_out": self.left_out,
            "outside": self.outside and to_saved(list(self.outside)),
            "source_levels": [[name, to_saved(v)] for name, v in self.source_levels.items()],
            "has_labelled_rows": self.has_labelled_rows,
        }

    def __reduce__(self) -> tuple[Callable[..., "TableEncoder"], tuple[dict[str, Any]]]:
        return restored_encoder, (self.to_saved(),)

    def __deepcopy__(self, memo: Any) -> "TableEncoder":
        # Nothing here changes, and a copy by way of __reduce__ would lose the user's functions.
        return self


def restored_encoder(saved: dict[str, Any]) -> TableEncoder:
    """Rebuild an encoder of this or an earlier format. Nothing is parsed, imported or evaluated."""
    if saved["format"] > _FORMAT:
        raise DataError("This model was saved by a later version of bayesvs. Upgrade to open it.")
    if saved["format"] == 1:
        added = ("groups", "offsets", "exposures", "interactions", "effects", "left_out")
        saved = saved | {key: [] for key in (*added, "source_levels")}
        saved |= {"response": [saved["response"]], "has_labelled_rows": True, "outside": None}

    def recipes(key: str) -> list[Any]:
        return [stored and Recipe.from_saved(stored) for stored in saved[key]]

    return TableEncoder(
        response=recipes("response"),
        recipes=recipes("recipes"),
        blocks=[
            [Part(variable=v, width=w, contrast=c) for v, w, c in block]
            for block in saved["blocks"]
        ],
        layout=saved["layout"] and ArrayLayout.from_saved(saved["layout"]),
        interactions=[Cells(tuple(variables), seen) for variables, seen in saved["interactions"]],
        groups=recipes("groups"),
        effects=[Cells(tuple(variables), seen) for variables, seen in saved["effects"]],
        offsets=recipes("offsets"),
        exposures=recipes("exposures"),
        left_out=np.asarray(saved["left_out"], np.uint64),
        outside=saved["outside"] and OutsideColumns(*from_saved(saved["outside"])),
        source_levels={name: from_saved(levels) for name, levels in saved["source_levels"]},
        has_labelled_rows=saved["has_labelled_rows"],
    )


def _stored_recipes(recipes: Sequence[Recipe | None]) -> list[dict[str, Any] | None]:
    return [recipe and recipe.to_saved() for recipe in recipes]


def _offsets(
    new_rows: NewRows, recipes: Sequence[Recipe | None], given: Any, argument: str
) -> list[np.ndarray]:
    """What the offsets, or the exposure, add to each row's linear predictor."""
    index = new_rows.table.index
    if given is not None and not recipes:
        raise DataError(f"The model was fitted without an {argument}, so it takes none here.")
    has_array = any(recipe is None for recipe in recipes)
    if given is None and has_array:
        raise DataError(
            f"The fit's {argument} was an array, so new rows need theirs: pass {argument}=. A "
            f"column that is named at the fit, as in {argument}='name', is read from the new data."
        )
    # What is given stands for the fit's array, or else for all that the fit read.
    to_read = filter(None, recipes) if given is None or has_array else ()
    parts = [np.asarray(new_rows.variable(recipe)) for recipe in to_read]
    if given is not None:
        parts.append(new_rows.checked(given_numbers(given, argument, new_rows.table), argument))
    if argument == "offset" or not parts:
        return parts
    [exposure] = parts
    named = recipes[0].label if given is None and recipes[0] else given
    name, wrong = named if isinstance(named, str) else argument, exposure <= 0
    new_rows.fault(wrong, lambda rows: check_exposure(exposure[rows], name, index[rows]))
    return [np.log(np.where(wrong, np.nan, exposure))]
