"""Weighted least squares on the dummies of any number of factors, without forming a dummy.

The factor with the most levels is eliminated by its group means. That leaves normal equations in
the other factors' levels alone: see `level_equations`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from bayesvs.data.groups import Grouping
from bayesvs.design.level_equations import DirectSolver, LevelEquations
from bayesvs.design.level_iteration import IterativeSolver

MAX_DIRECT_LEVELS = 1_000
# With k of them, a simulated variance has a relative sd of sqrt(2 / k).
_PROBES = 256
_COLUMNS_AT_ONCE = 32
_BLOCK_FLOATS = 2**18


class LevelEffects(NamedTuple):
    """Each factor's estimated effects on some columns, by level; and those columns' norms."""

    by_factor: tuple[np.ndarray, ...]
    norms: np.ndarray

    def at(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """The sum of the effects on each column, for each row of levels."""
        total = self.by_factor[0].take(levels[0], axis=0)
        for effects, codes in zip(self.by_factor[1:], levels[1:], strict=True):
            total += effects.take(codes, axis=0)
        return total

    def remove(self, values: np.ndarray, levels: Sequence[np.ndarray]) -> None:
        """Subtract in place, from each row of `values`, the effects of its levels."""
        # In pieces that stay in the cache, since the two are laid out differently.
        step = max(2**15 // len(self.norms), 64)
        for start in range(0, len(values), step):
            rows = slice(start, start + step)
            by_column = values[rows].T
            by_column -= self.at([codes[rows] for codes in levels]).T

    def of_columns(self, columns: np.ndarray) -> "LevelEffects":
        chosen = tuple(effects.take(columns, axis=1) for effects in self.by_factor)
        return LevelEffects(chosen, self.norms[columns])


class Absorber:
    """The dummies ``D`` of one or more factors, with the rows' weights ``W``."""

    def __init__(self, factors: Sequence[Grouping], weights: np.ndarray | None = None) -> None:
        self.factors, self.weights = tuple(factors), weights
        self._order = sorted(range(len(factors)), key=lambda place: -factors[place].n_levels)
        self._equations = LevelEquations([factors[place] for place in self._order], weights)
        is_small = self._equations.size <= MAX_DIRECT_LEVELS
        self._solver = (DirectSolver if is_small else IterativeSolver)(self._equations)

    @property
    def rank(self) -> int:
        """The rank of the dummies; an upper bound, where three factors or more need iteration."""
        return len(self._equations.totals) + self._solver.rank

    @property
    def accuracy(self) -> float:
        """A bound on the error of a column's residuals, over the column's norm."""
        return self._solver.accuracy

    def effects(self, columns: Iterable[np.ndarray]) -> LevelEffects:
        """Each column's least squares coefficients. The columns are read one at a time."""
        means, solved, norms = map(np.hstack, zip(*self._fits(columns), strict=True))
        largest = self._equations.shares @ -solved
        largest += means
        parts = [largest, *np.split(np.ascontiguousarray(solved), self._equations.starts[1:])]
        return LevelEffects(tuple(parts[rank] for rank in np.argsort(self._order)), norms)

    def residuals(self, matrix: np.ndarray) -> np.ndarray:
        """What the effects leave of each column, times the root of the weights."""
        left = np.array(matrix, dtype=float, order="F")
        columns = left.reshape(len(left), -1, order="F")
        if columns.size:
            columns -= np.average(columns, axis=0, weights=self.weights)
            self.effects(columns.T).remove(columns, [factor.codes for factor in self.factors])
        if self.weights is not None:
            columns *= np.sqrt(self.weights)[:, None]
        return left

    def variance(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """``d'(D'WD)^- d`` for the dummies ``d`` of each row of levels, if it `is_estimable`.

        The largest factor's part is exact. So is the rest, unless it needs iteration.
        """
        equations, (largest, *others) = self._equations, [levels[place] for place in self._order]
        variance, root = 1 / equations.totals[largest], self._covariance_root
        step = _BLOCK_FLOATS // max(root.shape[1], 1)
        for start in range(0, len(variance) if root.size else 0, step):
            rows = slice(start, start + step)
            distinct, places = np.unique(largest[rows], return_inverse=True)
            gaps = (equations.shares[distinct] @ root)[places]
            for codes, first in zip(others, equations.starts[:-1], strict=True):
                gaps -= root[first + codes[rows]]
            variance[rows] += np.einsum("ij,ij->i", gaps, gaps)
        return variance

    def is_estimable(self, levels: Sequence[np.ndarray]) -> np.ndarray:
        """For each row of levels, whether the data decide the sum of its effects."""
        if len(levels) == 1:
            return np.ones(len(levels[0]), dtype=bool)
        return np.abs(self._null_effects.at(levels)).sum(axis=1) < 1e-4

    def _fits(self, columns: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
        """In batches: the means in the largest factor's levels, the others' effects, the norms."""
        equations, summing = self._equations, self._summing()
        summed = ((summing @ column, self._norm(column)) for column in columns)
        while batch := list(islice(summed, _COLUMNS_AT_ONCE)):
            sums, norms = map(np.array, zip(*batch, strict=True))
            own, others = np.split(sums.T, [len(equations.totals)])
            units = np.where(norms > 0, norms, 1.0)
            solved = self._solver.solve((others - equations.shares.T @ own) / units) * units
            yield own / equations.totals[:, None], solved, norms

    def _summing(self) -> sparse.csc_array:
        """``D'W``, which sums a column within the levels of all factors in one pass."""
        factors, n = self._equations.factors, len(self.factors[0].codes)
        starts = np.cumsum([0, *(factor.n_levels for factor in factors)])
        kind = np.int32 if n * len(factors) < 2**31 else np.int64
        levels = np.empty((n, len(factors)), kind)
        for place, factor in enumerate(factors):
            levels[:, place] = factor.codes + starts[place]
        values = np.ones(levels.size) if self.weights is None else self.weights.repeat(len(factors))
        firsts = np.arange(0, levels.size + 1, len(factors), dtype=kind)
        return sparse.csc_array((values, levels.ravel(), firsts), shape=(starts[-1], n))

    def _norm(self, column: np.ndarray) -> float:
        """Without overflow, so that extreme units are refused by name later."""
        return blas.dnrm2(column if self.weights is None else column * self._root_weights)

    @cached_property
    def _root_weights(self) -> np.ndarray | float:
        return 1.0 if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def _covariance_root(self) -> np.ndarray:
        """Of the effects of all factors but the largest: exact, or their estimates from noise."""
        if isinstance(self._solver, DirectSolver):
            return self._solver.inverse_root()
        rng, n = np.random.default_rng(0), len(self.factors[0].codes)
        size = 1 / (self._root_weights * np.sqrt(_PROBES))
        noise = (size * (2.0 * rng.integers(2, size=n, dtype=np.int8) - 1) for _ in range(_PROBES))
        return np.hstack([solved for _, solved, _ in self._fits(noise)])

    @cached_property
    def _null_effects(self) -> LevelEffects:
        """Two random sets of effects that sum to zero in every row of the data."""
        rng = np.random.default_rng(0)
        drawn = tuple(rng.standard_normal((factor.n_levels, 2)) for factor in self.factors)
        fitted = self.effects(LevelEffects(drawn, np.ones(2)).at([f.codes for f in self.factors]).T)
        return fitted._replace(by_factor=tuple(map(np.subtract, drawn, fitted.by_factor)))


def rank_of(factors: Sequence[Grouping]) -> int:
    """The rank of the dummies of these factors, as `Absorber` counts it; 0 for none."""
    return Absorber(factors).rank if factors else 0
