"""The normal equations of the absorbed effects, once the largest factor is eliminated."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from bayesvs.data.groups import Grouping
from bayesvs.design.triangular import triangular_inverse

# Of a level's total weight. Less than this, given the levels before it, is rounding error.
_SMALLEST_PIVOT = 1e-11
_BLOCK_FLOATS = 2**18


class LevelEquations:
    """``S = gram - shares' diag(totals) shares``, for factors of which the first is the largest.

    Attributes
    ----------
    totals : ndarray
        The weight of each level of the first factor.
    shares : sparse array
        The part of that weight that falls in each level of the other factors.
    gram : sparse array
        ``D'WD`` for the other factors' dummies.
    starts : ndarray
        Where the levels of each of the other factors start, and then their number, `size`.
    """

    def __init__(self, factors: Sequence[Grouping], weights: np.ndarray | None) -> None:
        self.factors, (largest, *others) = factors, factors
        weights = np.ones(len(largest.codes)) if weights is None else weights
        self.totals = np.bincount(largest.codes, weights)
        self.starts = np.cumsum([0, *(other.n_levels for other in others)])
        self.size = int(self.starts[-1])
        self.shares = sparse.csr_array((largest.n_levels, self.size))
        self.gram = sparse.csr_array((self.size, self.size))
        if not others:
            return
        tables = [cross_table(largest, other, weights) for other in others]
        self.shares = sparse.csr_array(sparse.hstack(tables, "csr"))
        self.shares.data /= np.repeat(self.totals, np.diff(self.shares.indptr))
        blocks = np.full((len(others), len(others)), None)
        for i, other in enumerate(others):
            blocks[i, i] = sparse.diags(np.bincount(other.codes, weights))
        for i, j in combinations(range(len(others)), 2):
            blocks[i, j] = cross_table(others[i], others[j], weights)
            blocks[j, i] = blocks[i, j].T
        self.gram = sparse.csr_array(sparse.bmat(blocks))

    def sparse_matrix(self) -> sparse.csr_array:
        return self.gram - self.shares.T @ (sparse.diags(self.totals) @ self.shares)

    def dense_matrix(self) -> np.ndarray:
        if 20 * self.shares.nnz <= len(self.totals) * self.size:
            return self.sparse_matrix().toarray()
        # In a panel most pairs of levels occur, and dense products are many times faster.
        matrix, step = self.gram.toarray(), _BLOCK_FLOATS // self.size
        for start in range(0, len(self.totals), step):
            rows = slice(start, start + step)
            block = self.shares[rows].toarray() * np.sqrt(self.totals[rows, None])
            matrix -= block.T @ block
        return matrix


def cross_table(first: Grouping, second: Grouping, weights: np.ndarray) -> sparse.csr_array:
    """The total weight of each pair of levels."""
    levels = first.codes.astype(np.int32), second.codes.astype(np.int32)
    return sparse.csr_array((weights, levels), shape=(first.n_levels, second.n_levels))


class DirectSolver:
    """A pivoted Cholesky factor of the equations, which also reveals their rank."""

    def __init__(self, equations: LevelEquations) -> None:
        self._size, self.rank, self.accuracy = equations.size, 0, 0.0
        if not equations.size:
            return
        scale = 1 / np.sqrt(equations.gram.diagonal())
        matrix = equations.dense_matrix() * np.outer(scale, scale)
        # LAPACK does not hold its first pivot to the tolerance.
        if matrix.max() > _SMALLEST_PIVOT:
            factor, order, self.rank, _ = linalg.lapack.dpstrf(matrix, tol=_SMALLEST_PIVOT)
            self._kept = order[: self.rank] - 1
            self._factor = np.triu(factor[: self.rank, : self.rank]) / scale[self._kept]
            self.accuracy = 1e-13 / factor[self.rank - 1, self.rank - 1]

    def solve(self, sums: np.ndarray) -> np.ndarray:
        """One of the solutions, for each column of right-hand sides."""
        solved = np.zeros(sums.shape)
        if self.rank:
            cholesky = self._factor, False
            solved[self._kept] = linalg.cho_solve(cholesky, sums[self._kept], check_finite=False)
        return solved

    def inverse_root(self) -> np.ndarray:
        """An ``A`` for which ``A A'`` is a generalised inverse of ``S``."""
        root = np.zeros((self._size, self.rank))
        if self.rank:
            root[self._kept] = triangular_inverse(self._factor)
        return root
