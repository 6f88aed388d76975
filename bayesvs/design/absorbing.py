"""Weighted least squares on the dummies of any number of factors, without forming a dummy.

The factor with the most levels is eliminated by its group means. That leaves normal equations in
the other factors' levels alone, which `level_equations` solves.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesvs.data.variables import Grouping
from bayesvs.design.level_equations import LevelEquations, Solver, solver_for

_BLOCK_FLOATS = 2**18


class Effects(NamedTuple):
    """For each factor, its estimated effects on some columns: a row for each column."""

    by_factor: tuple[np.ndarray, ...]

    def remove(self, values: np.ndarray, levels: Sequence[np.ndarray]) -> None:
        """Subtract in place, from each row of `values`, the effects of its levels."""
        for effects, codes in zip(self.by_factor, levels, strict=True):
            for column, own in zip(values.T, effects, strict=True):
                column -= own.take(codes, mode="clip")

    def of_columns(self, columns: np.ndarray) -> "Effects":
        return Effects(tuple(effects[columns] for effects in self.by_factor))


class Absorber:
    """The dummies ``D`` of one or more factors, with the rows' weights ``W``."""

    def __init__(self, factors: Sequence[Grouping], weights: np.ndarray | None = None) -> None:
        self.factors, self.weights = tuple(factors), weights
        order = sorted(range(len(factors)), key=lambda place: -factors[place].n_levels)
        self._largest, self._others = order[0], order[1:]
        self._totals = self._sums(self._largest, None)
        self._starts = np.cumsum([0, *(factors[place].n_levels for place in self._others)])

    @property
    def rank(self) -> int:
        """The rank of the dummies. With three factors or more, two of them large, a bound on it."""
        return len(self._totals) + (self._solver.rank if self._others else 0)

    @property
    def accuracy(self) -> float:
        """A bound on the error of a column's residuals, over the column's norm."""
        return self._solver.accuracy if self._others else 0.0

    def effects(self, columns: Iterable[np.ndarray]) -> Effects:
        """Each column's least squares coefficients. The columns are read one at a time."""
        codes = self.factors[self._largest].codes
        means, sums, squares = [], [], []
        for column in columns:
            means.append(self._sums(self._largest, column) / self._totals)
            if self._others:
                left = column - means[-1].take(codes, mode="clip")
                sums.append(np.concatenate([self._sums(place, left) for place in self._others]))
                squares.append(left @ (left if self.weights is None else left * self.weights))
        found = {self._largest: np.array(means)}
        if self._others:
            solved = self._solver.solve(np.column_stack(sums), np.array(squares))
            found[self._largest] -= (self._equations.shares @ solved).T
            parts = np.split(solved, self._starts[1:-1])
            found |= {p: part.T.copy() for p, part in zip(self._others, parts, strict=True)}
        return Effects(tuple(found[place] for place in range(len(self.factors))))

    def residuals(self, matrix: np.ndarray) -> np.ndarray:
        """What the effects leave of each column, times the root of the weights."""
        left = np.array(matrix, dtype=float, order="F")
        columns = left.reshape(len(left), -1, order="F")
        columns -= np.average(columns, axis=0, weights=self.weights)
        self.effects(columns.T).remove(columns, [factor.codes for factor in self.factors])
        if self.weights is not None:
            columns *= np.sqrt(self.weights)[:, None]
        return left

    def variance(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """``d'(D'WD)^- d`` for the dummies ``d`` of each row of levels, if it `is_estimable`."""
        variance = 1 / self._totals[levels[self._largest]]
        if not self._others:
            return variance
        root = self._solver.inverse_root
        step = max(_BLOCK_FLOATS // max(root.shape[1], 1), 256)
        for start in range(0, len(variance), step):
            rows = slice(start, start + step)
            distinct, places = np.unique(levels[self._largest][rows], return_inverse=True)
            gaps = (self._equations.shares[distinct] @ root)[places]
            for place, first in zip(self._others, self._starts[:-1], strict=True):
                gaps -= root[first + levels[place][rows]]
            variance[rows] += np.einsum("ij,ij->i", gaps, gaps)
        return variance

    def is_estimable(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """For each row of levels, whether the data decide the sum of its effects."""
        if not self._others:
            return np.ones(len(levels[0]), dtype=bool)
        sums = np.zeros((len(levels[0]), 2), order="F")
        self._null_effects.remove(sums, levels)
        return np.abs(sums[:, 0]) + np.abs(sums[:, 1]) < 1e-4

    @cached_property
    def _null_effects(self) -> Effects:
        """Two random sets of effects that sum to zero in every row of the data."""
        rng = np.random.default_rng(0)
        drawn = Effects(tuple(rng.standard_normal((2, f.n_levels)) for f in self.factors))
        negated = np.zeros((len(self.factors[0].codes), 2), order="F")
        drawn.remove(negated, [factor.codes for factor in self.factors])
        return Effects(tuple(map(np.add, drawn.by_factor, self.effects(negated.T).by_factor)))

    @cached_property
    def _equations(self) -> LevelEquations:
        others = [self.factors[place] for place in self._others]
        return LevelEquations.of(self.factors[self._largest], others, self.weights)

    @cached_property
    def _solver(self) -> Solver:
        return solver_for(self._equations)

    def _sums(self, place: int, column: np.ndarray | None) -> np.ndarray:
        """The weighted sum of a column, or of the weights, in each level of a factor."""
        if self.weights is not None:
            column = self.weights if column is None else column * self.weights
        return np.bincount(self.factors[place].codes, column, self.factors[place].n_levels)


def rank_of(factors: Sequence[Grouping]) -> int:
    """The rank of the dummies of these factors; 0 for none."""
    return Absorber(factors).rank if factors else 0
