"""Triangular factors, which hold all that least squares needs of a matrix."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import linalg

_FACTORS_AT_ONCE = 8
_PANEL = 32  # columns that LAPACK reduces at a time


def triangular(matrix: np.ndarray) -> np.ndarray:
    """The R of a QR decomposition, or of each in a stack, with a diagonal that is not negative."""
    return _with_positive_diagonal(np.linalg.qr(matrix, mode="r"))


def triangular_inverse(factor: np.ndarray) -> np.ndarray:
    """The inverse of an upper triangular matrix with no zero on its diagonal."""
    return linalg.lapack.dtrtri(factor)[0] if factor.size else factor


def merged_factor(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The triangular factor of some blocks of rows, one below the other. It spoils them."""
    factors: list[np.ndarray] = []
    for block in blocks:
        if len(factors) == _FACTORS_AT_ONCE:
            factors = [_in_place(np.vstack(factors))]
        factors.append(_in_place(block))
    return factors[0] if len(factors) == 1 else _in_place(np.vstack(factors))


def _in_place(block: np.ndarray) -> np.ndarray:
    """`triangular` for a column-major block, which it spoils. Copies would take half the time."""
    # The usual routine wakes BLAS's threads for a few hundred rows, which costs more than it saves.
    height = min(block.shape)
    packed = linalg.lapack.dgeqrt(min(height, _PANEL), block, overwrite_a=True)[0]
    return _with_positive_diagonal(np.triu(packed[:height]))


def _with_positive_diagonal(factor: Any) -> np.ndarray:
    factor *= np.where(factor.diagonal(0, -2, -1) < 0, -1.0, 1.0)[..., None]
    return factor
