"""exp and log of vectors, in plain arithmetic, to about 12 digits."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from bayesvs.compiled.jit import inlined
from bayesvs.compiled.simd import if_above, larger, polynomial, reinterpret, smaller

_LOG2 = math.log(2)


def _economized(taylor: list[float], degree: int, low: float, high: float) -> tuple[float, ...]:
    """The Chebyshev polynomial that does a longer series' work on a range, highest power first."""
    shorter = Chebyshev.interpolate(Polynomial(taylor), degree, [low, high])
    return tuple(shorter.convert(kind=Polynomial).coef[::-1].tolist())


# Of (exp(x) - 1) / x, and of 2 atanh(x) / x in x^2: so exp(0) and log(1) are exact.
_EXP_SERIES = _economized([1 / math.factorial(n) for n in range(1, 18)], 7, -_LOG2 / 2, _LOG2 / 2)
_ATANH_SERIES = _economized([2 / n for n in range(1, 31, 2)], 6, 0, (3 - math.sqrt(8)) ** 2)
# Adding this rounds a float to a whole number, which then stands in its low bits.
_ROUNDER = 1.5 * 2**52
_BIAS = 1023  # of a float's exponent
_ROUNDER_BITS, _ROOT_HALF_BITS = np.array([_ROUNDER, math.sqrt(0.5)]).view(np.int64)


@inlined
def exp(x: Any) -> Any:
    """A power of two times a series for the rest. It is 0 below -300, and flat above 600."""
    bounded = smaller(larger(x, -300.0), 600.0)
    rounded = bounded * (1 / _LOG2) + (_ROUNDER + _BIAS)
    rest = bounded - (rounded - (_ROUNDER + _BIAS)) * _LOG2
    scale = if_above(x, -300.0, reinterpret(reinterpret(rounded) << 52))
    return polynomial(_EXP_SERIES, rest) * (rest * scale) + scale


@inlined
def log(x: Any) -> Any:
    """A power of two, and a series for the factor that is left, which is near 1."""
    bits = reinterpret(x) + ((_BIAS << 52) - _ROOT_HALF_BITS)
    power = reinterpret((bits >> 52) & 2047 | _ROUNDER_BITS) - (_ROUNDER + _BIAS)
    rest = reinterpret((bits & 2**52 - 1) + _ROOT_HALF_BITS)
    ratio = (rest - 1.0) / (rest + 1.0)
    return power * _LOG2 + ratio * polynomial(_ATANH_SERIES, ratio * ratio)
