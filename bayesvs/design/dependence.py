"""Linear dependence among columns that are scaled so that a norm of 1 is rounding error."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from scipy import linalg

# Beyond these the search stops, and the engines' own pivot checks keep singular models out.
_MAX_COMBINATIONS = 3_000
_MAX_WIDE_COLUMNS = 1_000
_MAX_BLOCK_WIDTH, _MAX_BLOCKS, _MAX_BLOCK_WORK = 64, 1_000, 20_000_000


def triangular(matrix: np.ndarray) -> np.ndarray:
    """The R of a QR decomposition, or of each in a stack, with a diagonal that is not negative."""
    factor: Any = np.linalg.qr(matrix, mode="r")
    factor *= np.where(factor.diagonal(0, -2, -1) < 0, -1.0, 1.0)[..., None]
    return factor


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """The positions of the columns that the columns before them do not span."""
    pending = np.flatnonzero(np.linalg.norm(matrix, axis=0) > 1)
    rest, kept = matrix[:, pending], [pending[:0]]
    while rest.size:
        rest = triangular(rest)
        sound = np.abs(rest.diagonal()) > 1
        good = len(sound) if sound.all() else int(sound.argmin())
        kept.append(pending[:good])
        rest, pending = rest[good:, good:], pending[good:]
        alive = np.linalg.norm(rest, axis=0) > 1
        rest, pending = rest[:, alive], pending[alive]
    return np.concatenate(kept)


def dependent_sets(
    matrix: np.ndarray, term_of: np.ndarray, longest: int
) -> tuple[int, tuple[tuple[int, ...], ...]]:
    """The rank, and the smallest sets of terms whose columns are dependent.

    Sets of more than `longest` columns may be left out: no model holds that many.
    """
    rows, columns = matrix.shape
    rank, found = rows, _proportional_pairs(matrix) if columns >= rows else []
    if columns <= max(rows, _MAX_WIDE_COLUMNS):
        rank, vectors = _null_vectors(matrix)
        vectors = [v for v in vectors if np.count_nonzero(v) <= longest]
        found += [np.flatnonzero(v) for v in _all_circuits(matrix, vectors, term_of)]
    if longest <= rank < columns:
        found += _circuits_in_blocks(matrix, term_of, min(longest, _MAX_BLOCK_WIDTH))
    smallest: list[frozenset[int]] = []
    for terms in sorted({frozenset(term_of[s].tolist()) for s in found}, key=len):
        if len(terms) == 2 or not any(other < terms for other in smallest):
            smallest.append(terms)
    return rank, tuple(sorted(tuple(sorted(terms)) for terms in smallest))


def _circuits_in_blocks(matrix: np.ndarray, term_of: np.ndarray, width: int) -> list[np.ndarray]:
    """Small dependent sets of a wide matrix, where any basis writes most columns with all of it.

    To find every one is NP-hard, so this looks in blocks too narrow to be dependent by chance.
    """
    found: list[np.ndarray] = []
    for block, is_window in _blocks(len(matrix), len(term_of), width):
        if len(found) > _MAX_BLOCKS:
            break
        part = matrix[:, block]
        if triangular(part).diagonal().min() > 1:
            continue
        members = set(block.tolist())
        if is_window or not any(members.issuperset(known.tolist()) for known in found):
            circuits = _all_circuits(part, _null_vectors(part)[1], term_of[block])
            found += [block[np.flatnonzero(vector)] for vector in circuits]
    return found


def _blocks(rows: int, columns: int, width: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Windows of neighbours, where dummy traps lie; then all other blocks, or a fixed sample."""
    for start in range(0, columns - width // 2, max(width // 2, 1)):
        yield np.arange(start, min(start + width, columns)), True
    count = min(_MAX_BLOCKS, _MAX_BLOCK_WORK // (rows * width**2))
    if math.comb(columns, width) <= count:
        yield from ((np.array(block), False) for block in combinations(range(columns), width))
    else:
        rng = np.random.default_rng(0)
        yield from ((rng.choice(columns, width, replace=False), False) for _ in range(count // 4))


def _null_vectors(matrix: np.ndarray) -> tuple[int, list[np.ndarray]]:
    """The rank, and each column outside a basis written in that basis."""
    factor, order = linalg.qr(matrix, mode="r", pivoting=True, check_finite=False)
    rank = int(np.sum(np.abs(factor.diagonal()) > 1))
    if rank == matrix.shape[1]:
        return rank, []
    inverse = np.linalg.inv(factor[:rank, :rank])
    weights = inverse @ factor[:rank, rank:]
    # A basis column takes part only if leaving it out would leave more than rounding error.
    weights[np.abs(weights) <= np.linalg.norm(inverse, axis=1)[:, None]] = 0.0
    vectors = np.zeros((len(order) - rank, len(order)))
    vectors[:, order] = np.hstack([weights.T, -np.eye(len(vectors))])
    return rank, list(vectors)


def _all_circuits(
    matrix: np.ndarray, vectors: list[np.ndarray], term_of: np.ndarray
) -> list[np.ndarray]:
    """Close a basis of null vectors under cancelling one column between two of them."""
    if len(vectors) < 2:
        return vectors
    known = {np.flatnonzero(v).tobytes() for v in vectors}
    budget = _MAX_COMBINATIONS
    for column in np.flatnonzero(np.count_nonzero(vectors, axis=0) > 1):
        for first, second in combinations([v for v in vectors if v[column]], 2):
            if (budget := budget - 1) < 0:
                return vectors
            if len(set(term_of[(first != 0) | (second != 0)])) == 2:
                continue  # Nested factors: the same pair of terms again.
            left, right = first * second[column], second * first[column]
            mixed = np.where(np.isclose(left, right, rtol=1e-7, atol=0), 0.0, left - right)
            support = np.flatnonzero(mixed)
            if support.tobytes() not in known:
                known.add(support.tobytes())
                if np.linalg.matrix_rank(matrix[:, support], tol=1) == len(support) - 1:
                    vectors.append(mixed / np.abs(mixed).max())
    return vectors


def _proportional_pairs(matrix: np.ndarray) -> list[np.ndarray]:
    """Pairs of proportional columns, found by sorting on one fixed projection."""
    norms = np.linalg.norm(matrix, axis=0)
    keys = np.abs(np.cos(np.arange(len(matrix)) ** 2.0) @ matrix) / norms
    order = np.argsort(keys)
    pairs = []
    for run in np.split(order, np.flatnonzero(np.diff(keys[order]) > 1e-10) + 1):
        for pair in combinations(run, 2):
            if np.linalg.matrix_rank(matrix[:, pair], tol=1) == 1:
                pairs.append(np.array(pair))
    return pairs
