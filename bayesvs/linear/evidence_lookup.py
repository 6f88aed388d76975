"""How kernels read a prior's evidence from its table."""

from typing import Any, NamedTuple

import numpy as np

from bayesvs.compiled.jit import inlined
from bayesvs.compiled.simd import reinterpret

DEGREE = 7
_MANTISSA, _ONE = 2**52 - 1, 1023 << 52  # bits of a float


class EvidenceTable(NamedTuple):
    """A prior's functions of (k, q), as polynomial pieces in ``x = 1 + scale[k] (1/q - 1)``.

    The pieces split each power of two evenly, so the leading bits of x are the piece's number
    and the rest are the position in it. No logarithm is needed.
    """

    evidence: np.ndarray
    shrinkage: np.ndarray  # a row for E[s] and one for E[s^2]; no rows when s is one number
    scale: np.ndarray
    first: np.ndarray
    digits: int  # each power of two has 2^digits pieces
    min_q: float


@inlined
def locate(table: EvidenceTable, scale: Any, first: Any, q: Any) -> tuple[Any, Any]:
    """Where q's piece starts, and q's position in it, from 0 to 1. For numbers or vectors."""
    bits = reinterpret(1.0 + scale * (1.0 / q - 1.0))
    position = reinterpret((bits << table.digits) & _MANTISSA | _ONE) - 1.0
    return (first + (bits >> 52 - table.digits)) << 3, position


@inlined
def log_marginal(table: EvidenceTable, k: int, q: float) -> float:
    start, position = locate(table, table.scale[k], table.first[k], min(max(q, table.min_q), 1.0))
    value = 0.0
    for power in range(DEGREE + 1):
        value = value * position + table.evidence[np.uint64(start + power)]
    return value
