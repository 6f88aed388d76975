"""The normal equations of the absorbed effects, once the largest factor is eliminated."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesvs.data.variables import Grouping

MAX_DIRECT_LEVELS = 2_000
# Of a level's total weight. Less than this, given the levels before it, is rounding error.
_SMALLEST_PIVOT = 1e-11


class LevelEquations(NamedTuple):
    """``S = gram - shares' diag(totals) shares``, with a row for each of the other levels."""

    gram: sparse.csr_array
    shares: sparse.csr_array
    totals: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(
        cls, largest: Grouping, others: Sequence[Grouping], weights: np.ndarray | None
    ) -> "LevelEquations":
        weights = np.ones(len(largest.codes)) if weights is None else weights
        totals = np.bincount(largest.codes, weights)
        shares = sparse.hstack([_table(largest, other, weights) for other in others], "csr")
        shares.data /= np.repeat(totals, np.diff(shares.indptr))
        blocks = np.full((len(others), len(others)), None)
        for i, other in enumerate(others):
            blocks[i, i] = sparse.diags(np.bincount(other.codes, weights))
        for i, j in combinations(range(len(others)), 2):
            blocks[i, j] = _table(others[i], others[j], weights)
            blocks[j, i] = blocks[i, j].T
        starts = np.cumsum([0, *(other.n_levels for other in others)])
        return cls(sparse.csr_array(sparse.bmat(blocks)), sparse.csr_array(shares), totals, starts)


def _table(first: Grouping, second: Grouping, weights: np.ndarray) -> sparse.csr_array:
    """The total weight of each pair of levels."""
    shape = first.n_levels, second.n_levels
    return sparse.csr_array((weights, (first.codes, second.codes)), shape=shape)


class Solver:
    """A pivoted Cholesky factor, which also reveals the rank."""

    def __init__(self, equations: LevelEquations) -> None:
        gram, shares, totals, _ = equations
        scale = 1 / np.sqrt(gram.diagonal())
        matrix = (gram - shares.T @ (sparse.diags(totals) @ shares)).toarray()
        matrix *= np.outer(scale, scale)
        factor, order, rank, _ = linalg.lapack.dpstrf(matrix, tol=_SMALLEST_PIVOT)
        self.rank = int(rank) if matrix.max() > _SMALLEST_PIVOT else 0
        self._kept, self._size = order[: self.rank] - 1, len(scale)
        self._factor = np.triu(factor[: self.rank, : self.rank]) / scale[self._kept]
        self.accuracy = 1e-13 / factor.diagonal()[: self.rank].min(initial=1.0)

    def solve(self, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
        solved = np.zeros(sums.shape)
        if self.rank:
            solved[self._kept] = linalg.cho_solve(
                (self._factor, False), sums[self._kept], False, False
            )
        return solved

    @cached_property
    def inverse_root(self) -> np.ndarray:
        root = np.zeros((self._size, self.rank))
        root[self._kept] = np.linalg.inv(self._factor)
        return root


def solver_for(equations: LevelEquations) -> Solver:
    return Solver(equations)
