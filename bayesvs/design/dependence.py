"""Linear dependence among columns that are scaled so that a norm of 1 is rounding error."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from bayesvs.design.triangular import triangular, triangular_inverse

# Beyond these the search stops, and the engines' own pivot checks keep singular models out.
_MAX_ELIMINATIONS = 3_000
_MAX_WIDE_COLUMNS = 1_000
_MAX_BLOCK_WIDTH, _MAX_BLOCKS, _MAX_BLOCK_WORK = 64, 1_000, 20_000_000
# Of a null vector's norm. What rests on this is then checked on the columns themselves.
_NEGLIGIBLE = 1e-8

TermSet = frozenset[int]


def has_full_rank(factor: np.ndarray) -> bool:
    """Whether each column of a triangular factor adds something to all the others."""
    width = factor.shape[1]
    if len(factor) < width or np.abs(factor.diagonal()).min() <= 1:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(np.linalg.norm(triangular_inverse(factor[:width]), axis=1).max() < 1)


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
    pairs = _proportional_pairs(matrix) if columns >= rows else []
    rank, found = rows, {frozenset(term_of[pair].tolist()) for pair in pairs}
    if columns <= max(rows, _MAX_WIDE_COLUMNS):
        rank, vectors = _null_vectors(matrix)
        found |= _circuits(matrix, vectors[np.count_nonzero(vectors, axis=1) <= longest], term_of)
    if longest <= rank < columns:
        found |= _circuits_in_blocks(matrix, term_of, min(longest, _MAX_BLOCK_WIDTH))
    smallest: list[TermSet] = []
    for terms in sorted(found, key=len):
        if len(terms) == 2 or not any(other < terms for other in smallest):
            smallest.append(terms)
    return rank, tuple(sorted(tuple(sorted(terms)) for terms in smallest))


def _circuits_in_blocks(matrix: np.ndarray, term_of: np.ndarray, width: int) -> set[TermSet]:
    """Small dependent sets of a wide matrix, where any basis writes most columns with all of it.

    To find every one is NP-hard, so this looks in blocks too narrow to be dependent by chance.
    """
    found: set[TermSet] = set()
    for block, is_window in _blocks(len(matrix), len(term_of), width):
        if len(found) > _MAX_BLOCKS:
            break
        part = matrix[:, block]
        if triangular(part).diagonal().min() > 1:
            continue
        members = set(term_of[block].tolist())
        if is_window or not any(known <= members for known in found):
            found |= _circuits(part, _null_vectors(part)[1], term_of[block])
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


def _null_vectors(matrix: np.ndarray) -> tuple[int, np.ndarray]:
    """The rank, and each column outside a basis written in that basis."""
    factor, order = linalg.qr(matrix, mode="r", pivoting=True, check_finite=False)
    rank = int(np.sum(np.abs(factor.diagonal()) > 1))
    if rank == matrix.shape[1]:
        return rank, np.empty((0, rank))
    inverse = triangular_inverse(factor[:rank, :rank])
    weights = inverse @ factor[:rank, rank:]
    # A basis column takes part only if leaving it out would leave more than rounding error.
    weights[np.abs(weights) <= np.linalg.norm(inverse, axis=1)[:, None]] = 0.0
    vectors = np.zeros((len(order) - rank, len(order)))
    vectors[:, order] = np.hstack([weights.T, -np.eye(len(vectors))])
    return rank, vectors


def _circuits(matrix: np.ndarray, vectors: np.ndarray, term_of: np.ndarray) -> set[TermSet]:
    """Dependent sets of terms, and among them the smallest that these null vectors' span holds.

    Any other smallest set lacks a term of a known one, so the search bans each of those in turn.
    It works on whole terms, and so costs little more for a factor of thousands of levels.
    """
    found = {frozenset(term_of[vector != 0].tolist()) for vector in vectors}
    budget = _MAX_ELIMINATIONS
    for group in _overlapping(vectors, term_of):
        queue, seen = deque([_NullSpace.of(group, term_of)]), set()
        own: list[TermSet] = []
        while queue and budget > 0:
            space = queue.popleft()
            if not space.terms or space.terms in seen:
                continue
            seen.add(space.terms)
            circuit = next((known for known in own if known <= space.terms), None)
            if circuit is None:
                smallest, budget = space.smallest(), budget - len(space.terms)
                own.append(circuit := smallest.terms)
                if circuit not in found and smallest.holds_in(matrix):
                    found.add(circuit)
            if len(space.basis) > 1:
                queue.extend(space.without(term) for term in circuit)
                budget -= len(circuit)
    return found


def _overlapping(vectors: np.ndarray, term_of: np.ndarray) -> Iterator[np.ndarray]:
    """The groups of two or more vectors that shared terms connect."""
    if len(vectors) > 1:
        rows, columns = np.nonzero(vectors)
        touches = sparse.csr_matrix((np.ones(len(rows)), (rows, term_of[columns])))
        groups = csgraph.connected_components(touches @ touches.T)[1]
        yield from (vectors[groups == group] for group in np.flatnonzero(np.bincount(groups) > 1))


class _NullSpace:
    """Null vectors on some `columns`, over `scales` that leave no term's entries negligible."""

    def __init__(
        self, basis: np.ndarray, columns: np.ndarray, scales: np.ndarray, term_of: np.ndarray
    ) -> None:
        used = np.linalg.norm(basis, axis=0) > _NEGLIGIBLE
        self.basis, self.columns, self.scales = basis[:, used], columns[used], scales[used]
        self.term_of = term_of[used]
        self.terms: TermSet = frozenset(self.term_of.tolist())

    @classmethod
    def of(cls, vectors: np.ndarray, term_of: np.ndarray) -> "_NullSpace":
        (columns,) = np.nonzero(vectors.any(axis=0))
        scales = np.linalg.norm(vectors[:, columns], axis=0)
        basis = np.linalg.qr((vectors[:, columns] / scales).T)[0].T
        return cls(basis, columns, scales, term_of[columns])

    def without(self, term: int) -> "_NullSpace":
        """The vectors that are zero on this term."""
        block = self.basis[:, self.term_of == term]
        left, values, _ = np.linalg.svd(block, full_matrices=block.shape[1] < len(block))
        basis = left[:, np.count_nonzero(values > _NEGLIGIBLE) :].T @ self.basis
        return _NullSpace(basis, self.columns, self.scales, self.term_of)

    def smallest(self) -> "_NullSpace":
        """A part from which no term can be left out."""
        space = self
        for term in sorted(self.terms):
            if len(space.basis) > 1 and term in space.terms:
                space = smaller if (smaller := space.without(term)).terms else space
        return space

    def holds_in(self, matrix: np.ndarray) -> bool:
        """Whether the columns really are dependent: by one of the vectors, or else by any."""
        part, vector = matrix[:, self.columns], self.basis[0] * self.scales
        if np.linalg.norm(part @ vector) <= np.linalg.norm(vector):
            return True
        return bool(np.linalg.matrix_rank(part, tol=1) < len(vector))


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
