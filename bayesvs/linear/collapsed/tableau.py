"""Least squares by the sweep operator, for few columns that are far from dependent.

The tableau S starts as the inner products of ``[X y]``. Between columns that are out it holds those
of their residuals, and between columns that are in, minus ``(X'X)^-1``. Flipping any term t takes
``S_yt S_tt^-1 S_ty`` from the RSS, so the odds of a flip cost next to nothing, and only one that is
taken passes over S. Just the lower triangle is kept, and one more row is scratch space.
"""

import numpy as np

from bayesvs.compiled.jit import helper
from bayesvs.compiled.simd import WIDTH, load, padded, store

# With more, a pass over the tableau costs more than the odds that it saves.
_MAX_COLUMNS = 128
# Rounding moves a log weight by about 1e-16 dof / e^2, if the smallest eigenvalue is e.
_MIN_SQUARED_EIGENVALUE = 1e-12


def first_tableau(gram: np.ndarray, dof: float) -> np.ndarray:
    """That of the model with no columns; empty if the columns are too many, or too dependent."""
    if 0 < (count := len(gram)) <= _MAX_COLUMNS:
        tableau = np.zeros((count + 1, padded(count)))
        tableau[:count, :count] = gram
        np.fill_diagonal(tableau[:count], 1.0)  # This adds any ridge.
        if np.linalg.eigvalsh(tableau[:count, :count])[0] > np.sqrt(_MIN_SQUARED_EIGENVALUE * dof):
            return tableau
    return np.empty((0, 0))


@helper
def pivot_on(tableau: np.ndarray, column: int, sign: int) -> float:
    """Bring a column in (1) or take it out (-1). Returns the pivot with which it comes in."""
    count, pivot = len(tableau) - 1, tableau[column, column]
    for j in range(0, column, WIDTH):
        store(tableau, count, j, load(tableau, column, j))
    for i in range(column + 1, count):
        tableau[count, np.uint64(i)] = tableau[np.uint64(i), np.uint64(column)]
    # With this entry, the change of rank one also rescales the column's own row.
    tableau[count, column], scale = pivot + sign, -1.0 / pivot
    for j in range(0, count, WIDTH):
        step = scale * load(tableau, count, j)
        for i in range(j, count):
            store(tableau, i, j, load(tableau, i, j) + tableau[count, np.uint64(i)] * step)
    tableau[column, column] = scale
    return pivot if sign > 0 else scale
