"""The rows in use with some of the data's variables set, and how their columns then change."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import product
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import is_zero_or_one
from bayesvs.data.recipes import Recipe
from bayesvs.data.sources import Source, Sources, slope_steps, treatment_key
from bayesvs.data.variables import Variables
from bayesvs.exceptions import DataError, FormulaError, did_you_mean, quoted
from bayesvs.formula.syntax import unquote


class Change(NamedTuple):
    """What is asked of the mean response in each row, in terms of some columns of ``exog``.

    A "slope" is its derivative along `by`. A "difference" is its rise as the columns go from
    `start` to ``start + by``, and a "level" its value there. Without a `start`, they begin as they
    are in the counterfactual. An array of one row stands for all rows. Rows outside a `share` of
    them have a `by` of zero, and are left out of the average. An `obstacle` says why the
    change cannot be estimated.
    """

    name: str
    kind: Literal["slope", "difference", "level"]
    columns: np.ndarray
    by: np.ndarray
    start: np.ndarray | None = None
    share: float = 1.0
    obstacle: str | None = None

    def blocked(self, obstacle: str) -> "Change":
        return Change(self.name, "slope", self.columns, 0 * self.columns[None], obstacle=obstacle)


def average(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weighted sum of the rows, where one row stands for all."""
    return shares.sum() * values[0] if len(values) == 1 else shares @ values


class Counterfactual:
    """The rows that effects are averaged over.

    Parameters
    ----------
    variables : Variables
    at : "overall", "mean", "median" or mapping
        As for `get_margeff`.
    """

    def __init__(self, variables: Variables, at: Any = "overall") -> None:
        self.variables, self._at = variables, dict(at) if isinstance(at, pd.Series) else at
        self.is_one_row = isinstance(at, str) and at in ("mean", "median")
        if not (self.is_one_row or isinstance(self._at, Mapping) or str(at) == "overall"):
            raise ValueError(
                "at must be 'overall', 'mean', 'median' or a dict such as {'age': 40}, "
                f"not {at!r}."
            )

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.variables)

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's share in an average. A row of trials counts as that many."""
        return self._counts / self._counts.sum()

    @property
    def _counts(self) -> np.ndarray:
        trials = self.variables.trials
        return np.ones(len(self.variables.endog)) if trials is None else trials

    def quantile(self, name: str, level: float, rounding: Callable = np.rint) -> float:
        """The value that is seen at this level, once its rank among the trials is rounded."""
        values = self.sources.frame[name].to_numpy()
        order = np.argsort(values)
        ends = np.cumsum(self._counts[order])
        rank = rounding(level * (ends[-1] - 1))
        return float(values[order[np.searchsorted(ends[:-1], rank, side="right")]])

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The value of each variable that is set."""
        if isinstance(self._at, Mapping):
            pairs = ((self.source(name), value) for name, value in self._at.items())
            return {source.name: _checked(source, value) for source, value in pairs}
        if not self.is_one_row:
            return {}
        described, frame = self.sources.described.values(), self.sources.frame
        numbers = (s.name for s in described if s.kind == "number" and not s.obstacle)
        if self._at == "median":
            sides = np.floor, np.ceil
            return {n: sum(self.quantile(n, 0.5, side) for side in sides) / 2 for n in numbers}
        return {name: float(self.shares @ frame[name].to_numpy()) for name in numbers}

    @cached_property
    def exog(self) -> np.ndarray:
        if not self.settings:
            return self.variables.exog
        exog, columns = self.variables.exog.copy(), self.columns_of(self.settings)
        exog[:, columns] = self.encode({}, columns)
        return exog

    def source(self, name: Any) -> Source:
        """The variable of that name, if it can be changed."""
        described = self.sources.described
        if (source := described.get(str(name)) or described.get(unquote(str(name)))) is None:
            raise FormulaError(
                f"The model has no variable {name!r}.{did_you_mean(name, described)} Effects are "
                f"those of the data's own variables: {quoted(described) or 'none is known'}."
            )
        if source.obstacle:
            raise FormulaError(source.obstacle)
        return source

    def columns_of(self, names: Any) -> np.ndarray:
        return np.unique(np.concatenate([self.sources.described[name].columns for name in names]))

    def encode(
        self,
        changes: Mapping[str, Any],
        columns: np.ndarray,
        rows: slice | np.ndarray = slice(None),
    ) -> np.ndarray:
        """Some columns, with more variables set: each to one value, or to one for each row."""
        frame = self.sources.frame.iloc[rows].copy(deep=False)
        for name, value in {**self.settings, **changes}.items():
            dtype = frame[name].dtype
            if isinstance(dtype, pd.CategoricalDtype):
                codes = np.full(len(frame), dtype.categories.get_loc(value))
                frame[name] = pd.Categorical.from_codes(codes, dtype=dtype)
            else:
                frame[name] = np.zeros(len(frame)) + value
        self.sources.check_cells(frame, columns)
        exog = self.sources.encode(frame, columns)
        if np.isnan(exog).any():
            column = self.variables.column_names[columns[np.isnan(exog).any(axis=0).argmax()]]
            raise DataError(
                f"{column!r} has no value where {quoted({**self.settings, **changes})} would be "
                "set. Choose values within the range of the data."
            )
        return exog

    def changes(self, source: Source) -> Iterator[Change]:
        """A number's slope, or the difference that each level makes from the first."""
        name, columns = source.name, source.columns
        if source.kind == "number":
            yield Change(name, "slope", columns, self._slopes(source))
            return
        rows = slice(None if self.is_shared[columns].any() else 1)
        start = self.encode({name: source.levels[0]}, columns, rows)
        for level in source.levels[1:]:
            by = self.encode({name: level}, columns, rows) - start
            label = name if source.kind == "binary" else f"{name}[T.{level}]"
            yield Change(label, "difference", columns, by, start)

    @cached_property
    def is_shared(self) -> np.ndarray:
        """Whether each column depends on more than one variable."""
        columns = np.concatenate([source.columns for source in self.sources.described.values()])
        return np.bincount(columns) > 1

    def _slopes(self, source: Source) -> np.ndarray:
        """The columns' derivatives, by differences that are checked against wider ones."""
        name, columns = source.name, source.columns
        seen = self.sources.frame[name].to_numpy()
        if [self.variables.column_names[column] for column in columns] == [name]:
            return np.ones((1, 1))
        if source.has_steps:
            raise _not_differentiable(source)
        values = np.zeros(len(seen)) + self.settings.get(name, seen)
        spread = seen.std() or np.abs(seen).max()
        steps = slope_steps(values, spread)

        def slopes(times: float, least: float, most: float) -> np.ndarray:
            low, high = (np.clip(values + side * times * steps, least, most) for side in (-1, 1))
            rise = self.encode({name: high}, columns) - self.encode({name: low}, columns)
            return rise / (high - low)[:, None]

        try:
            narrow, wide = (slopes(times, -np.inf, np.inf) for times in (1, 4))
        except (DataError, FormulaError):
            # The ends of a spline's range, or of a root's, can be approached from one side only.
            self.encode({}, columns)
            ends = min(seen.min(), values.min()), max(seen.max(), values.max())
            narrow, wide = (slopes(times, *ends) for times in (1, 4))
        typical = self.variables.exog[:, columns].std(axis=0) / spread
        jumps = np.abs(narrow - wide) > 0.2 * np.abs(narrow) + typical
        is_level = ~narrow.any(axis=0) & (name not in self.settings)
        if is_level.any():
            extremes = (
                self.encode({name: end}, columns[is_level]) for end in (seen.min(), seen.max())
            )
            is_level = ~np.equal(*extremes)
        if jumps.any() or is_level.any():
            raise _not_differentiable(source)
        return narrow

    def treatment_changes(self) -> list[Change]:
        """Those of the treatment's variable; or of its own columns, if it is a transform.

        So the effect of ``log(price)`` stays an elasticity, and that of ``post:treated`` a
        difference in differences.
        """
        variables, encoder = self.variables, self.variables.encoder
        own = np.array(variables.flat_terms[-1].columns)
        keys = list(map(treatment_key, variables.column_names))
        if keys[own[0]] in variables.source_values:
            return list(self._kept_changes(own, keys))
        factors = encoder.variables_of(own[0])
        recipes = [encoder.recipes[v] for v in factors]
        read = {name for recipe in recipes for name in recipe.columns}
        holders = [factors <= {part.variable for part in block} for block in encoder.blocks]
        (holding,) = np.nonzero(np.array(holders)[encoder.block_of_column])
        is_alone = (
            len(holding) == len(own)
            and sum(bool(read & {*r.columns}) for r in encoder.recipes) == 1
        )
        if is_alone and recipes[0].learned is None and variables.has_intercept:
            return list(self._column_changes(own, own, []))
        behind = [s for s in self.sources.described.values() if own[0] in s.columns]
        if len(behind) == len(recipes) == 1 and not behind[0].obstacle:
            source, recipe = behind[0], recipes[0]
            is_variable = (
                recipe.learned is None or recipe.width > 1 or source.levels == recipe.levels
            )
            if is_variable or (
                source.kind == "factor" and {*source.levels} == {*(recipe.levels or ())}
            ):
                with suppress(FormulaError, DataError):
                    return list(self.changes(source))
            if len(own) == 1 and source.kind == "number" and recipe.levels is None:
                with suppress(FormulaError, DataError):
                    return [self._slope_in_own_units(source, own[0], recipe)]
        if not behind or any(source.obstacle for source in behind):
            holding = own
        return list(self._column_changes(own, holding, [source.name for source in behind]))

    def _slope_in_own_units(self, source: Source, own: int, recipe: Recipe) -> Change:
        """For a unit of a transform, through all that is computed from it, by the chain rule."""
        variables, columns, slopes = self.variables, source.columns, self._slopes(source)
        if not (units := slopes[:, columns == own]).all():
            raise _not_differentiable(source)
        encoder = variables.encoder
        moved = {v for v, other in enumerate(encoder.recipes) if _contains(other, recipe)}
        # A variable that is only centred or rescaled is still that variable, in all its terms.
        is_rescaled = np.allclose(units, units[0], rtol=1e-4, atol=0)
        moves = [is_rescaled or bool(moved & encoder.variables_of(column)) for column in columns]
        return Change(variables.column_names[own], "slope", columns, moves * slopes / units)

    def _kept_changes(self, own: np.ndarray, keys: list[str]) -> Iterator[Change]:
        """Those that were worked out from a patsy matrix when it was read."""
        variables, kept = self.variables, self.variables.source_values
        columns = np.flatnonzero([key in kept for key in keys])
        start, *rises = np.stack([kept[keys[column]].T for column in columns], axis=2)
        for column, by in zip(own, rises, strict=True):
            name = variables.column_names[column]
            change = Change(name, "slope", columns, by)
            if not np.isfinite(by).all():
                change = change.blocked(
                    f"The effect of {name!r} runs through columns that cannot be worked out again "
                    "from the patsy matrix. Fit with BayesVarSel.from_formula."
                )
            elif _are_dummies(variables.exog[:, own]):
                change = change._replace(kind="difference", start=start)
            yield change

    def _column_changes(
        self, own: np.ndarray, holding: np.ndarray, names: list[str]
    ) -> Iterator[Change]:
        """For a unit of each of a term's `own` columns, through those `holding` it as a factor."""
        values = self.variables.exog[:, own]
        are_dummies = _are_dummies(values)
        for place, column in enumerate(own):
            columns, by, start = own, np.eye(len(own))[[place]], np.zeros((1, len(own)))
            share = 1.0
            if len(holding) > len(own) and (are_dummies or len(own) == 1):
                # Two rows that differ in the term show what multiplies it.
                rows = values.sum(axis=1).argmin(), values[:, place].argmax()
                settings = [{n: self.sources.frame[n].iloc[row] for n in names} for row in rows]
                start, end, share = self._where_comparable(settings, holding)
                columns, by = holding, (end - start) / np.ptp(values[:, place])
            name = self.variables.column_names[column]
            if are_dummies:
                yield Change(name, "difference", columns, by, start, share)
            else:
                yield Change(name, "slope", columns, by, share=share)

    def _where_comparable(
        self, settings: list[dict[str, Any]], columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The columns under two settings, in the share of rows whose cells were seen under both."""
        with suppress(DataError):
            return self.encode(settings[0], columns), self.encode(settings[1], columns), 1.0
        frame, described = self.sources.frame, self.sources.described
        others = [s for s in described.values() if s.name not in settings[0]]
        rows = np.ones(len(frame), dtype=bool)
        for setting, term in product(settings, described[next(iter(settings[0]))].terms):
            is_set = frame[list(setting)].eq(list(setting.values())).all(axis=1)
            if keys := [key for s in others if term in s.terms for key in self._cell_keys(s)]:
                rows &= is_set.groupby(keys).transform("any").to_numpy()
        start, end = np.tile(self.exog[:, columns], (2, 1, 1))
        try:
            start[rows], end[rows] = [self.encode(setting, columns, rows) for setting in settings]
        except DataError:
            return start, end, 0.0
        return start, end, float(self.shares @ rows)

    def _cell_keys(self, source: Source) -> list[np.ndarray]:
        """What tells a variable's levels apart: for a number, the dummies of any steps."""
        if source.kind != "number":
            return [self.sources.frame[source.name].to_numpy()]
        own = self.exog[:, source.columns[~self.is_shared[source.columns]]]
        return [column for column in own.T if source.has_steps and is_zero_or_one(column)]


def _contains(outer: Recipe, inner: Recipe) -> bool:
    """Whether a variable is another, or computed from it as ``I(log(x)^2)`` is from ``log(x)``."""
    code = re.escape(inner.text.replace(" ", ""))
    return bool(re.search(rf"(?<!\w){code}", outer.text.replace(" ", "")))


def _are_dummies(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all() and values.sum(axis=1).max() == 1)


def _checked(source: Source, value: Any) -> Any:
    if source.kind == "factor":
        if not pd.api.types.is_scalar(value) or value not in source.levels:
            raise DataError(
                f"{source.name!r} has no level {value!r}. Choose one of {quoted(source.levels)}."
            )
        return value
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise ValueError(f"at needs one finite number for {source.name!r}, not {value!r}.")
    return float(value)


def _not_differentiable(source: Source) -> FormulaError:
    return FormulaError(
        f"The formula cannot be differentiated with respect to {source.name!r}: it jumps, or is "
        f"infinitely steep, in {quoted(source.terms)}. Leave it out with variables=[...], and use "
        "contrast() or plot_effect() for it."
    )
