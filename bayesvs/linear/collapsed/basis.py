"""Least squares for a model that gains and loses columns one at a time.

With X the model's k columns, `root` is a k x k matrix A for which XA is orthonormal, so that
``(X'X)^-1 = AA'``. Every step costs k^2, however many rows and candidates there are, since it
needs only the inner products of a column with those in the model. Where these would lose too many
digits, the step is refined against the data.
"""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, inlined
from bayesvs.compiled.simd import WIDTH, aligned, lane_sum, load, padded, store

#: Below this share, a difference of squares has lost too many digits.
TRUSTED = 1e-6


class Columns(NamedTuple):
    """The candidate columns and then y. With their ridge, they have unit norm."""

    data: np.ndarray  # a row for each, padded with zeros to whole vectors
    gram: np.ndarray  # their inner products; empty if there are too many to keep
    along_y: np.ndarray
    ridge: np.ndarray  # squared


class Basis(NamedTuple):
    """A model's least squares fit. Past its k columns, `root` and the loadings are zero."""

    root: np.ndarray  # a row for each column of the model
    active: np.ndarray  # which column that is
    place: np.ndarray  # the other way round
    vectors: np.ndarray
    residual: np.ndarray  # of the column last refined
    tallies: np.ndarray
    rss: np.ndarray


# In Basis.vectors: the loadings on XA of y and of the column in hand, then scratch space.
Y_LOADINGS, LOADINGS, CORRECTION, PRODUCTS, COEFFICIENTS = range(5)
K, WORK, IN_HAND = range(3)  # in Basis.tallies; the last is -1 if no column's loadings are known


def new_basis(columns: Columns, capacity: int) -> Basis:
    """Room for a model of up to `capacity` columns. It must be cleared before use."""
    return Basis(
        root=aligned(capacity + 1, padded(capacity + 1)),
        active=np.empty(capacity + 1, dtype=np.int64),
        place=np.empty(len(columns.data), dtype=np.int64),
        vectors=aligned(5, padded(capacity + 1)),
        residual=aligned(1, columns.data.shape[1]),
        tallies=np.zeros(3, dtype=np.int64),
        rss=np.ones(1),
    )


@inlined
def clear(basis: Basis) -> None:
    basis.tallies[K], basis.tallies[IN_HAND], basis.rss[0] = 0, -1, 1.0
    for j in range(0, basis.vectors.shape[1], WIDTH):
        store(basis.vectors, Y_LOADINGS, j, 0.0)


@helper
def project(columns: Columns, basis: Basis, column: int) -> tuple[float, float]:
    """Find the column's loadings. Returns its residual's inner products with itself and y."""
    k, vectors = basis.tallies[K], basis.vectors
    data, gram, active = columns.data, columns.gram, basis.active
    if basis.tallies[IN_HAND] != column:
        if len(gram):
            for i in range(k):
                vectors[PRODUCTS, i] = gram[np.uint64(active[i]), np.uint64(column)]
        else:
            for i in range(k):
                vectors[PRODUCTS, i] = _dot_data(data, active[i], data, column)
            basis.tallies[WORK] += 2 * k * data.shape[1]
        _load_products(basis, LOADINGS)
        basis.tallies[IN_HAND] = column
    pivot = 1.0 - dot(vectors, LOADINGS, vectors, LOADINGS, k)
    return pivot, columns.along_y[column] - dot(vectors, LOADINGS, vectors, Y_LOADINGS, k)


@helper
def push(columns: Columns, basis: Basis, column: int) -> float:
    """Add a column. Returns its pivot: the squared norm of what the others leave of it."""
    k, root, vectors, y = basis.tallies[K], basis.root, basis.vectors, len(columns.data) - 1
    pivot, along_y = project(columns, basis, column)
    if not pivot > TRUSTED * (1.0 + _solve(basis, LOADINGS, 0.0)):
        pivot = _refine(columns, basis, column, LOADINGS)
        along_y = _dot_data(basis.residual, 0, columns.data, y)
    scale = 1.0 / np.sqrt(max(pivot, 1e-100))
    for i in range(k):
        root[i, k] = -scale * vectors[COEFFICIENTS, i]
    for j in range(0, root.shape[1], WIDTH):
        store(root, k, j, 0.0)
    root[k, k], vectors[Y_LOADINGS, k] = scale, scale * along_y
    basis.active[k], basis.place[column] = column, k
    basis.tallies[K], basis.tallies[IN_HAND] = k + 1, -1
    basis.rss[0] -= (scale * along_y) ** 2
    if basis.rss[0] < TRUSTED:
        _solve(basis, Y_LOADINGS, 0.0)
        basis.rss[0] = _refine(columns, basis, y, Y_LOADINGS)
    return pivot


@inlined
def pop(basis: Basis) -> None:
    """Take out the last column, which must be the only one with a share in the last direction."""
    last = basis.tallies[K] - 1
    basis.tallies[K], basis.tallies[IN_HAND] = last, -1
    basis.rss[0] += basis.vectors[Y_LOADINGS, last] ** 2
    basis.vectors[Y_LOADINGS, last] = 0.0
    for i in range(last):
        basis.root[i, last] = 0.0


@helper
def remove(basis: Basis, column: int) -> float:
    """Take out any column. Returns the pivot with which it would come back.

    Its row of `root` is the direction that it alone adds. A reflection makes that the last.
    """
    root, vectors, k, place = basis.root, basis.vectors, basis.tallies[K], basis.place[column]
    last = k - 1
    for j in range(0, k, WIDTH):
        store(vectors, LOADINGS, j, load(root, place, j))
        store(root, place, j, load(root, last, j))
    basis.active[place] = basis.active[last]
    basis.place[basis.active[place]] = place
    variance = dot(vectors, LOADINGS, vectors, LOADINGS, k)
    length = np.copysign(np.sqrt(variance), vectors[LOADINGS, last])
    vectors[LOADINGS, last] += length
    scale = 1.0 / (length * vectors[LOADINGS, last])
    for i in range(last):
        _subtract(root, i, scale * dot(root, i, vectors, LOADINGS, k), vectors, LOADINGS, k)
    along = scale * dot(vectors, Y_LOADINGS, vectors, LOADINGS, k)
    _subtract(vectors, Y_LOADINGS, along, vectors, LOADINGS, k)
    basis.tallies[WORK] += 3 * k * (k + WIDTH)
    pop(basis)
    return 1.0 / variance


@helper
def _refine(columns: Columns, basis: Basis, column: int, loadings: int) -> float:
    """Correct a column's coefficients and loadings by regressing its residual. Returns its RSS."""
    k, vectors, data, residual = basis.tallies[K], basis.vectors, columns.data, basis.residual
    rows, left = data.shape[1], 0.0
    for _ in range(4):
        for j in range(0, rows, WIDTH):
            store(residual, 0, j, load(data, column, j))
        for i in range(k):
            _subtract(residual, 0, vectors[COEFFICIENTS, i], data, basis.active[i], rows)
        left = _dot_data(residual, 0, residual, 0) + columns.ridge[column]
        for i in range(k):
            shrunk = columns.ridge[basis.active[i]] * vectors[COEFFICIENTS, i]
            vectors[PRODUCTS, i] = _dot_data(data, basis.active[i], residual, 0) - shrunk
            left += shrunk * vectors[COEFFICIENTS, i]
        _load_products(basis, CORRECTION)
        _subtract(vectors, loadings, -1.0, vectors, CORRECTION, k)
        _solve(basis, CORRECTION, 1.0)
        basis.tallies[WORK] += 4 * k * rows
        if dot(vectors, CORRECTION, vectors, CORRECTION, k) < 1e-20 * left:
            break
    return left


@helper
def _load_products(basis: Basis, loadings: int) -> None:
    """From inner products with the model's columns to loadings: multiply by A'."""
    k, root, vectors = basis.tallies[K], basis.root, basis.vectors
    for j in range(0, k, WIDTH):
        total = vectors[PRODUCTS, 0] * load(root, 0, j)
        for i in range(1, k):
            total = total + vectors[PRODUCTS, i] * load(root, i, j)
        store(vectors, loadings, j, total)
    basis.tallies[WORK] += k * (k + WIDTH)


@helper
def _solve(basis: Basis, loadings: int, kept: float) -> float:
    """Add A times the loadings to the coefficients, if `kept`. Returns their squared norm."""
    k, vectors, total = basis.tallies[K], basis.vectors, 0.0
    for i in range(k):
        value = dot(basis.root, i, vectors, loadings, k)
        vectors[COEFFICIENTS, i] = vectors[COEFFICIENTS, i] + value if kept else value
        total += value * value
    basis.tallies[WORK] += k * (k + WIDTH)
    return total


@inlined
def dot(a: np.ndarray, i: int, b: np.ndarray, j: int, length: int) -> float:
    """``a[i] @ b[j]``, for rows that are zero from `length` to the end of its vector."""
    if length == 0:
        return 0.0
    total = load(a, i, 0) * load(b, j, 0)
    for lane in range(WIDTH, length, WIDTH):
        total = total + load(a, i, lane) * load(b, j, lane)
    return lane_sum(total)


@inlined
def _dot_data(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    return dot(a, i, b, j, a.shape[1])


@inlined
def _subtract(a: np.ndarray, i: int, times: float, b: np.ndarray, j: int, length: int) -> None:
    """``a[i] -= times * b[j]``."""
    for lane in range(0, length, WIDTH):
        store(a, i, lane, load(a, i, lane) - times * load(b, j, lane))
