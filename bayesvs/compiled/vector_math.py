"""exp and log of vectors, in plain arithmetic, to about 12 digits."""

import math
from typing import Any

import numpy as np

from bayesvs.compiled.jit import inlined
from bayesvs.compiled.simd import if_above, larger, reinterpret, smaller

_LOG2 = math.log(2)
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(10, -1, -1)])
_ATANH_SERIES = 1 / np.arange(15, 0, -2)
# Adding this rounds a float to a whole number, which then stands in its low bits.
_ROUNDER = 1.5 * 2**52
_ROUNDER_BITS, _ROOT_HALF_BITS = np.array([_ROUNDER, math.sqrt(0.5)]).view(np.int64)


@inlined
def exp(x: Any) -> Any:
    """A power of two times a series for the rest. It is 0 below -300, and flat above 600."""
    bounded = smaller(larger(x, -300.0), 600.0)
    rounded = bounded * (1 / _LOG2) + _ROUNDER
    rest = bounded - (rounded - _ROUNDER) * _LOG2
    series = rest * _EXP_SERIES[0] + _EXP_SERIES[1]
    for power in range(2, 11):
        series = series * rest + _EXP_SERIES[power]
    return series * reinterpret((reinterpret(rounded) + 1023) << 52) * if_above(x, -300.0)


@inlined
def log(x: Any) -> Any:
    """A power of two, and a series for the factor that is left, which is near 1."""
    power = (reinterpret(x) - _ROOT_HALF_BITS) >> 52
    rest = reinterpret(reinterpret(x) - (power << 52))
    ratio = (rest - 1.0) / (rest + 1.0)
    square = ratio * ratio
    series = square * _ATANH_SERIES[0] + _ATANH_SERIES[1]
    for term in range(2, 8):
        series = series * square + _ATANH_SERIES[term]
    return (reinterpret(power + _ROUNDER_BITS) - _ROUNDER) * _LOG2 + 2.0 * ratio * series
