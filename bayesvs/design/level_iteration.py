"""Conjugate gradients for the equations of many levels, such as those of firms given workers."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from bayesvs.data.groups import Grouping
from bayesvs.design.laplacian import ApproximateCholesky
from bayesvs.design.level_equations import LevelEquations, cross_table
from bayesvs.exceptions import DataError, quoted

# The error that may be left in the residuals of a column of norm 1.
_TOLERANCE = 1e-10
_MAX_STEPS = 5_000


class IterativeSolver:
    """Given the largest factor, each other one's equations are those of a graph of its levels.

    An approximate factor of each graph is the preconditioner. It captures weak links, so that the
    number of steps hardly depends on them.
    """

    # The error is estimated, so leave a margin.
    accuracy = 100 * _TOLERANCE

    def __init__(self, equations: LevelEquations) -> None:
        self._equations = equations

    @cached_property
    def rank(self) -> int:
        """Each factor adds its levels, less the most components that it forms with a larger one."""
        factors = self._equations.factors
        return sum(
            factor.n_levels - max(_count_components(larger, factor) for larger in factors[:place])
            for place, factor in enumerate(factors[1:], 1)
        )

    def solve(self, sums: np.ndarray) -> np.ndarray:
        """One of the solutions, for the right-hand sides of columns of norm 1."""
        solved, active = np.zeros(sums.shape), np.arange(sums.shape[1])
        estimate, residual = np.zeros(sums.shape), np.array(sums, order="C")
        direction = self._precondition(residual)
        energy = _dots(residual, direction)
        lengths, ratios = np.empty((2, _MAX_STEPS, len(active)))
        for step in range(_MAX_STEPS):
            # The squared error of the fitted values is at most energy / smallest eigenvalue.
            done = energy <= _TOLERANCE**2
            for place in np.flatnonzero(done) if step else ():
                history = lengths[:step, active[place]], ratios[: step - 1, active[place]]
                done[place] = energy[place] <= _TOLERANCE**2 * _smallest_eigenvalue(*history)
            if done.any():
                solved[:, active[done]] = estimate[:, done]
                if done.all():
                    return solved
                active, energy = active[~done], energy[~done]
                estimate, residual, direction = (
                    values.compress(~done, axis=1) for values in (estimate, residual, direction)
                )
            image = self._multiply(direction)
            lengths[step, active] = length = energy / _dots(direction, image)
            estimate += length * direction
            residual -= length * image
            preconditioned, before = self._precondition(residual), energy
            energy = _dots(residual, preconditioned)
            ratios[step, active] = energy / before
            direction *= energy / before
            direction += preconditioned
        names = quoted(factor.name for factor in self._equations.factors)
        raise DataError(
            f"The effects of {names} could not be told apart in {_MAX_STEPS:,} steps: some of the "
            "factors all but repeat others. Absorb fewer of them."
        )

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        parts = np.split(residual, self._equations.starts[1:-1])
        return np.vstack([g.solve(part) for g, part in zip(self._graphs, parts, strict=True)])

    @cached_property
    def _graphs(self) -> list[ApproximateCholesky]:
        equations = self._equations
        table = sparse.csr_array(sparse.diags(equations.totals) @ equations.shares)
        return [ApproximateCholesky(table[:, a:b]) for a, b in pairwise(equations.starts)]

    def _multiply(self, effects: np.ndarray) -> np.ndarray:
        if self._matrix is not None:
            return self._matrix @ effects
        gram, shares, totals = self._equations.gram, self._equations.shares, self._equations.totals
        return gram @ effects - shares.T @ (totals[:, None] * (shares @ effects))

    @cached_property
    def _matrix(self) -> sparse.csr_array | None:
        """``S`` itself, if a sample of its rows shows it to be smaller than its parts."""
        shares = self._equations.shares
        is_cheap = np.square(np.diff(shares.indptr), dtype=float).sum() < 100 * shares.nnz
        is_small = is_cheap and (shares[:, 15::31].T.tocsr() @ shares).nnz * 31 < shares.nnz
        return self._equations.sparse_matrix() if is_small else None


def _count_components(first: Grouping, second: Grouping) -> int:
    """Of the graph in which each row links its two levels."""
    table, size = cross_table(first, second, np.ones(len(first.codes))), first.n_levels
    starts = np.pad(table.indptr, (0, second.n_levels), mode="edge")
    graph = sparse.csr_matrix((table.data, table.indices + size, starts), (len(starts) - 1,) * 2)
    return int(csgraph.connected_components(graph, directed=False)[0])


def _smallest_eigenvalue(lengths: np.ndarray, ratios: np.ndarray) -> float:
    """Of the preconditioned equations, as the Lanczos matrix of the steps so far shows it."""
    diagonal = 1 / lengths + np.append(0.0, ratios / lengths[:-1])
    beside = np.sqrt(ratios) / lengths[:-1]
    if not len(beside):
        return float(diagonal[0])
    return float(linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (0, 0), check_finite=False)[0])


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
