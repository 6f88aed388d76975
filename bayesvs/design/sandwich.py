"""The robust covariance of the full model's estimate, in an orthonormal basis Z of its columns.

In that basis the bread is the identity, so nothing depends on units, order or base levels.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesvs.data.groups import Grouping
from bayesvs.design.design import Design
from bayesvs.design.errors import Errors, is_too_wide

# A row or cluster with less than this of 1 - leverage left decides a coefficient alone.
_FITTED_EXACTLY = 1e-10
_BLOCK_FLOATS = 2**17
# Clusters whose leverages sum to less than this are solved by a short geometric series.
_LIGHT = 0.02
_LARGE_CLUSTER = 2048

#: Z and the residuals of some clusters, with a first axis for the clusters.
_Clusters = tuple[np.ndarray, np.ndarray]


class Scores(NamedTuple):
    """The full model's fit. `read` takes rows' positions, and gives their Z and residuals."""

    read: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    n_rows: int
    width: int


class Meat(NamedTuple):
    """A raw estimate, its degrees of freedom, and each term's effective number of clusters."""

    matrix: np.ndarray
    dof: float
    effective_clusters: np.ndarray | None = None

    def clusters_by_term(self, terms: Iterable[str]) -> dict[str, float]:
        if self.effective_clusters is None:
            return {}
        return dict(zip(terms, self.effective_clusters.tolist(), strict=True))


def term_directions(
    design: Design, joined_flat: np.ndarray, columns: np.ndarray, factor: np.ndarray
) -> dict[str, np.ndarray]:
    """By term, an orthonormal basis in Z of what its columns add to all the others.

    The full model is ``Z factor``: the flat coordinates along `joined_flat`, and then these of the
    design's candidate columns. The intercept has no entry, nor has a term outside that model.
    """
    variables, n_joined = design.variables, joined_flat.shape[1]
    duals = linalg.solve_triangular(factor, np.eye(len(factor)), trans="T")
    found = {}
    for term in variables.flat_terms[variables.has_intercept :]:
        own = design.coefficients(np.intersect1d(term.columns, design.flat.columns))
        joined = own.flat @ joined_flat
        if joined.size and np.isclose(np.sum(joined**2), np.sum(own.flat**2), 1e-6, 0):
            found[term.name] = duals @ np.hstack([joined, own.slopes[:, columns]]).T
    term_of = design.term_of[columns]
    for position in np.unique(term_of):
        found[design.terms[position]] = duals[:, n_joined + np.flatnonzero(term_of == position)]
    return {name: np.linalg.qr(vectors)[0] for name, vectors in found.items()}


def meat(
    scores: Scores, errors: Errors, directions: Sequence[np.ndarray], absorbed_rank: int = 0
) -> Meat:
    """The estimate that `errors` names, before the corrections of `corrected`."""
    n, p = scores.n_rows, scores.width
    if errors.cov_type == "cluster":
        return _clustered(scores, errors.clusters, directions)
    dof = float(n - p - absorbed_rank)
    if errors.cov_type == "HAC":
        lags = errors.lags(n)
        return Meat(_newey_west(scores, lags) * n / (n - p), min(dof, 1.5 * n / (lags + 1)))
    total, power = np.zeros((p, p)), {"HC2": 0.5, "HC3": 1.0}.get(errors.cov_type, 0.0)
    for rows in np.array_split(np.arange(n), 1 + n * p // _BLOCK_FLOATS):
        basis, residuals = scores.read(rows)
        left = 1 - np.einsum("ij,ij->i", basis, basis)
        inflation = np.maximum(left, _FITTED_EXACTLY) ** -power * (left >= _FITTED_EXACTLY)
        weighted = basis * (residuals * inflation)[:, None]
        total += weighted.T @ weighted
    return Meat(total * (n / (n - p) if errors.cov_type == "HC1" else 1.0), dof)


def corrected(raw: Meat, directions: Sequence[np.ndarray], floor: float) -> np.ndarray:
    """The covariance: never below independent errors' `floor`, and wider where clusters are few.

    The floor also keeps it positive definite when there are fewer clusters than columns.
    """
    values, vectors = np.linalg.eigh(raw.matrix)
    floored = (vectors * np.maximum(values, floor)) @ vectors.T
    if raw.effective_clusters is None:
        return floored
    cov = floored.copy()
    quantiles = special.stdtrit(np.maximum(raw.effective_clusters - 1, 1), 0.975)
    widenings = np.maximum(quantiles / special.stdtrit(raw.dof, 0.975), 1) ** 2 - 1
    for basis, widening in zip(directions, widenings, strict=True):
        cov += widening * basis @ (basis.T @ floored @ basis) @ basis.T
    return cov


def pooled_for_wide_terms(
    raw: Meat, cov: np.ndarray, directions: Iterable[np.ndarray]
) -> tuple[np.ndarray, float]:
    """The covariance and its degrees of freedom, where candidates are too wide for the clusters.

    G clusters show a term's variance in G directions at most, but they show its mean over all
    directions well. That mean is the floor for the term, and earns two degrees of freedom for each
    of its columns. The whole is then stretched, so that no 95% interval narrows.
    """
    wide = [basis for basis in directions if is_too_wide(basis.shape[1], raw.dof)]
    for basis in wide:
        mean = np.sum(basis * (raw.matrix @ basis)) / basis.shape[1]
        values, vectors = np.linalg.eigh(basis.T @ cov @ basis)
        axes = basis @ vectors
        cov = cov + (axes * np.maximum(mean - values, 0)) @ axes.T
    dof = raw.dof + 2 * sum(basis.shape[1] for basis in wide)
    return cov * (special.stdtrit(raw.dof, 0.975) / special.stdtrit(dof, 0.975)) ** 2, dof


def _newey_west(scores: Scores, lags: int) -> np.ndarray:
    """Bartlett's weights make it the sum of squares of all moving sums of ``lags + 1`` rows."""
    basis, residuals = scores.read(np.arange(scores.n_rows))
    sums = np.cumsum(np.pad(basis * residuals[:, None], [(lags + 1, lags), (0, 0)]), axis=0)
    moving = sums[lags + 1 :] - sums[: -lags - 1]
    return moving.T @ moving / (lags + 1)


def _clustered(
    scores: Scores, clusters: Sequence[Grouping], directions: Sequence[np.ndarray]
) -> Meat:
    ways = [_jackknife(scores, grouping.codes, directions) for grouping in clusters]
    if len(ways) == 1:
        return ways[0]
    cells = clusters[0].codes.astype(np.int64) * clusters[1].n_levels + clusters[1].codes
    both = _jackknife(scores, np.unique(cells, return_inverse=True)[1], ())
    return Meat(
        ways[0].matrix + ways[1].matrix - both.matrix,
        min(way.dof for way in ways),
        np.min([np.asarray(way.effective_clusters) for way in ways], axis=0),
    )


def _jackknife(scores: Scores, codes: np.ndarray, directions: Sequence[np.ndarray]) -> Meat:
    """``(G - 1)/G`` times the sum of ``d d'``, where d is a left-out cluster's pull."""
    p, widths = scores.width, np.array([basis.shape[1] for basis in directions], dtype=int)
    stacked = np.hstack([np.empty((p, 0)), *directions])
    by_term = np.repeat(np.eye(len(widths)), widths, axis=0)
    total, concentration, count = np.zeros((p, p)), np.zeros(len(widths)), 0
    sizes = np.bincount(codes)
    are_large = len(codes) > len(sizes) * max(_LARGE_CLUSTER, 8 * p)
    for bases, residuals in (_condensed if are_large else _by_size)(scores, codes, sizes):
        along = (bases.reshape(-1, p) @ stacked).reshape(*bases.shape[:2], -1)
        concentration += np.sum((np.einsum("gij,gij->gj", along, along) @ by_term) ** 2, axis=0)
        moves = _moves(bases, residuals[..., None])[..., 0]
        total += moves.T @ moves
        count += len(bases)
    return Meat(total * (count - 1) / count, count - 1.0, widths**2 / concentration)


def _by_size(scores: Scores, codes: np.ndarray, sizes: np.ndarray) -> Iterator[_Clusters]:
    """Batches of equally large clusters."""
    order, starts, p = _by_cluster(codes), np.cumsum(sizes) - sizes, scores.width
    for size in np.unique(sizes[sizes > 0]):
        firsts, step = starts[sizes == size], max(1, _BLOCK_FLOATS // (size * p))
        for start in range(0, len(firsts), step):
            rows = order[firsts[start : start + step, None] + np.arange(size)]
            basis, residuals = scores.read(rows.ravel())
            yield basis.reshape(*rows.shape, p), residuals.reshape(rows.shape)


def _condensed(scores: Scores, codes: np.ndarray, sizes: np.ndarray) -> Iterator[_Clusters]:
    """Each cluster as p rows with its ``Z'Z`` and ``Z'e``, from one pass over the rows in order.

    A year's rows lie all over a panel, and reading them together would take far longer.
    """
    p = scores.width
    grams, sums = np.zeros((len(sizes), p, p)), np.zeros((len(sizes), p))
    step = max(_BLOCK_FLOATS // p, len(sizes) * _LARGE_CLUSTER // 8)
    for start in range(0, len(codes), step):
        own = codes[start : start + step]
        basis, residuals = scores.read(start + _by_cluster(own))
        ends = np.cumsum(np.bincount(own))
        for cluster, (first, last) in enumerate(pairwise([0, *ends.tolist()])):
            grams[cluster] += basis[first:last].T @ basis[first:last]
            sums[cluster] += residuals[first:last] @ basis[first:last]
    values, vectors = np.linalg.eigh(grams[sizes > 0])
    roots, axes = np.sqrt(np.maximum(values, 1e-30)), vectors.transpose(0, 2, 1)
    yield roots[..., None] * axes, (axes @ sums[sizes > 0, :, None])[..., 0] / roots


def _by_cluster(codes: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting codes and positions as one number is several times faster."""
    return np.sort(codes.astype(np.int64) << 32 | np.arange(len(codes))) & (2**32 - 1)


def _moves(bases: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Each cluster's ``(I - Z'Z)^+ Z'e``, which is ``Z'(I - Z Z')^+ e``: the smaller is solved."""
    transposed = bases.transpose(0, 2, 1)
    leverage = np.einsum("gij,gij->g", bases, bases).max()
    if leverage < _LIGHT:
        moves = own = transposed @ residuals
        for _ in range(int(-8 / np.log10(max(leverage, 1e-9)))):
            moves = own + transposed @ (bases @ moves)
        return moves
    if bases.shape[1] < bases.shape[2]:
        return transposed @ _solve_complement(bases @ transposed, residuals)
    return _solve_complement(transposed @ bases, transposed @ residuals)


def _solve_complement(grams: np.ndarray, right: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(grams)
    inverse = np.divide(
        1, 1 - values, out=np.zeros_like(values), where=1 - values > _FITTED_EXACTLY
    )
    return vectors @ (inverse[..., None] * (vectors.transpose(0, 2, 1) @ right))
