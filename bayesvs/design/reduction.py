"""All that least squares needs of the rows, as one triangular factor."""

from typing import NamedTuple

import numpy as np

from bayesvs.design.triangular import merged_factor
from bayesvs.design.within import Within
from bayesvs.exceptions import DataError

# Of a column's uncentred norm. Sound polynomial designs come down to 6e-10.
_ROUNDING = 1e-13
_SINGLE_ROUNDING = 2.0**-23
# Beyond this, or its inverse, sums of squares leave the range of floating point.
_LARGEST = 1e150


class Reduction(NamedTuple):
    """The triangular factor of the rows of `within`, and the norm of each column's error."""

    within: Within
    factor: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, within: Within, factor: np.ndarray | None = None) -> "Reduction":
        """From a pass over the rows, unless their factor is given."""
        variables, n = within.variables, len(within.variables.endog)
        if factor is None:
            factor = merged_factor(block for _, block in within.blocks())
        total_weight = n if variables.weights is None else variables.weights.sum()
        means, absorbed = np.abs(within.centre) * np.sqrt(total_weight), np.zeros(factor.shape[1])
        rounding, iteration = _ROUNDING * max(1.0, np.sqrt(n) / 30), 0.0
        if within.absorber and within.effects:
            # Nothing is left along the intercept but the error of the effects.
            factor[0, 1:] = 0.0
            absorbed[1:], iteration = within.effects.norms, within.absorber.accuracy
        sizes = np.max([np.abs(factor).max(axis=0), means, absorbed], axis=0)
        usable = (sizes == 0) | ((sizes > 1 / _LARGEST) & (sizes < _LARGEST))
        if not usable.all():
            name = (*variables.column_names, variables.response)[usable.argmin()]
            raise DataError(
                f"The values of {name!r} are too large or too small to be squared in floating "
                "point. Multiply the column by a power of ten that brings it nearer to 1."
            )
        norms = np.hypot(np.maximum(np.linalg.norm(factor, axis=0), absorbed), means)
        noise = rounding * np.where(norms > 0, norms, 1) + iteration * absorbed
        if variables.fixed_effects:
            # What is left of a column that the effects span may be Stata's rounding alone.
            noise[:-1] += _SINGLE_ROUNDING * norms[:-1] * _are_single(variables.exog)
        return cls(within, factor, noise)


def _are_single(exog: np.ndarray) -> np.ndarray:
    """Which columns were rounded to single precision, as some hundreds of their rows show."""
    rows = exog[:: len(exog) // 500 + 1]
    with np.errstate(over="ignore"):
        fit_single = (rows.astype(np.float32) == rows).all(axis=0)
    # Whole numbers and short binary fractions fit too, and are exact.
    return fit_single & (rows * 8 % 1 != 0).any(axis=0)
