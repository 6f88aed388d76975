"""Small dense linear algebra for kernels, in plain loops."""

import numpy as np

from bayesvs.compiled.jit import helper, inlined
from bayesvs.compiled.simd import WIDTH, load, store


@inlined
def rotate(rows: np.ndarray, upper: int, pivot: int, start: int, stop: int) -> None:
    """Give rows `upper` and ``upper + 1`` the rotation that zeroes the lower one at `pivot`.

    It works in whole vectors, so the rows must have room past `stop`.
    """
    a, b = rows[upper, pivot], rows[upper + 1, pivot]
    if b != 0.0:
        inverse = 1.0 / np.sqrt(a * a + b * b)
        cos, sin = a * inverse, b * inverse
        for j in range(start, stop, WIDTH):
            above, below = load(rows, upper, j), load(rows, upper + 1, j)
            store(rows, upper, j, cos * above + sin * below)
            store(rows, upper + 1, j, cos * below - sin * above)
        rows[upper + 1, pivot] = 0.0


@helper
def cholesky(matrix: np.ndarray, order: int, rows: int, least: float) -> float:
    """Overwrite the lower triangle with L, and each row past `order` with L^-1 times it.

    Pivots are kept at or above `least`. Returns the smallest.
    """
    smallest = np.inf
    for j in range(order):
        inverse = 1.0
        for i in range(j, rows):
            value = matrix[i, j]
            for earlier in range(np.uint64(j)):
                value -= matrix[i, earlier] * matrix[j, earlier]
            if i == j:
                smallest = min(smallest, value)
                value = max(value, least)
                inverse = 1.0 / np.sqrt(value)
            matrix[i, j] = value * inverse
    return smallest


@helper
def residual_sum(factor: np.ndarray, beta: np.ndarray) -> float:
    """``|y - X beta|^2``, from the triangular factor of ``[X y]``."""
    columns, total = factor.shape[1] - 1, 0.0
    for i in range(len(factor)):
        residual = factor[i, columns]
        for j in range(np.uint64(i), np.uint64(columns)):
            residual -= factor[i, j] * beta[j]
        total += residual**2
    return total
