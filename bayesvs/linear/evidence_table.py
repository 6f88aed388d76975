"""Tabulate any prior for the kernels, which therefore know no prior by name."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from bayesvs.compiled.simd import aligned
from bayesvs.design.regression import Regression
from bayesvs.linear.evidence_lookup import DEGREE, EvidenceTable
from bayesvs.priors.base import MarginalPrior

# The prior is evaluated on few pieces of high degree; these are cut into many cheap ones.
_COARSE_DEGREE = 11
_EXPONENT_OF_ONE = 1023


def tabulate(
    prior: MarginalPrior,
    design: Regression,
    ks: np.ndarray,
    min_q: float,
    error: float,
    shrinkage: bool = False,
) -> EvidenceTable:
    """A table for the column counts `ks` and q from `min_q` to 1, good to about `error`."""
    m, largest = design.dof, max(int(ks.max()), 1)
    # Pieces for each power of two. The logs grow as m, and a piece of degree d errs by about
    # m width^(d + 1); a mixture over g also bends more sharply as k grows.
    coarse = _power_of_two((m / error) ** (1 / 12) / 5.5, np.sqrt(largest) * error**-0.08 / 8)
    fine = _power_of_two((m / error) ** (1 / 8) / 4, 2 * coarse)

    # F = 1 falls on a power of two, so that a prior may have a kink there.
    per_f = (m - ks) / np.maximum(ks, 1)
    scale = np.where(ks > 0, per_f * (2 ** np.ceil(np.log2(1 + 1 / per_f)) - 1), 0.0)

    # Each k has the coarse pieces from x = 1, where q = 1, up to the x of `min_q`.
    mantissa, exponent = np.frexp((1 + scale * max(1 / min_q - 1, 0)) * (1 + 1e-9))
    counts = (exponent - 1) * coarse + ((2 * mantissa - 1) * coarse).astype(int) + 1
    firsts = np.cumsum(counts) - counts
    octave, step = np.divmod(np.arange(counts.sum()) - np.repeat(firsts, counts), coarse)
    x = np.ldexp(1 + (step[:, None] + _nodes(_COARSE_DEGREE)) / coarse, octave[:, None])
    k, per_x = (np.repeat(values, counts * x.shape[1]) for values in (ks, scale + (ks == 0)))
    q = np.where(k > 0, 1 / (1 + (x.ravel() - 1) / per_x), 1.0)

    if shrinkage:
        values = prior.evaluate(design, k, q).reshape(3, *x.shape)
    else:
        values = prior.log_marginal(design, k, q).reshape(1, *x.shape)
    if not np.isfinite(values).all():
        raise ValueError(
            f"prior must give every model a finite log marginal likelihood and shrinkage, and "
            f"{prior!r} does not. To rule out model sizes, use model_prior or max_size."
        )
    # Taking out each piece's level keeps its rounding error out of the higher coefficients.
    pieces = (values - values[..., :1]) @ _subdivision(fine // coarse)
    pieces[..., DEGREE :: DEGREE + 1] += values[..., :1]
    pieces = pieces.reshape(len(values), -1, DEGREE + 1)

    # A column count that no model has gets one last piece, which is -inf.
    scales, starts = np.zeros(largest + 1), np.full(largest + 1, pieces.shape[1])
    scales[ks], starts[ks] = scale, firsts * (fine // coarse)
    rows = aligned(len(pieces), pieces[0].size + DEGREE + 1)  # A piece is then one cache line.
    rows[:, : pieces[0].size] = pieces.reshape(len(pieces), -1)
    rows[:, pieces[0].size :] = [0.0] * DEGREE + [-np.inf]
    return EvidenceTable(
        evidence=rows[0],
        shrinkage=rows[1:],
        scale=scales,
        first=starts - _EXPONENT_OF_ONE * fine,
        digits=fine.bit_length() - 1,
        min_q=float(min_q),
    )


def _power_of_two(*least: float) -> int:
    return 1 << int(np.ceil(np.log2(max(1, *least))))


def _nodes(degree: int) -> np.ndarray:
    """Chebyshev points on (0, 1)."""
    return (chebyshev.chebpts1(degree + 1) + 1) / 2


@cache
def _subdivision(parts: int) -> np.ndarray:
    """The matrix from a coarse piece's values to the coefficients of its fine pieces."""
    points = (np.arange(parts)[:, None] + _nodes(DEGREE)) / parts
    at_nodes = chebyshev.chebvander(2 * _nodes(_COARSE_DEGREE) - 1, _COARSE_DEGREE)
    at_points = chebyshev.chebvander(2 * points - 1, _COARSE_DEGREE) @ np.linalg.inv(at_nodes)
    coefficients = np.linalg.solve(np.vander(_nodes(DEGREE)), at_points)
    return np.ascontiguousarray(coefficients.reshape(-1, _COARSE_DEGREE + 1).T)
