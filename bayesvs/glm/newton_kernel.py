"""Maximum likelihood for many models, by Newton's method, vectorised over the rows.

Each fit starts at the solution of a quadratic expansion that all models share, and with that
expansion's Hessian. A new Hessian is computed only where it saves more passes than it costs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from bayesvs.compiled.jit import helper, inlined, kernel
from bayesvs.compiled.linear_algebra import cholesky
from bayesvs.compiled.simd import WIDTH, if_above, lane_sum, load, store
from bayesvs.compiled.vector_math import exp, log
from bayesvs.search.rules import holds

LOGIT, PROBIT, POISSON = range(3)
RESPONSE, COMPLEMENT, WEIGHT, OFFSET, SATURATED = range(5)  # in NewtonProblem.rows
SCORE, INFORMATION = range(2)  # in Scratch.derivatives
BETA, GRADIENT, STEP, DIAGONAL = range(4)  # in Scratch.vectors
#: The Hessian is summed in squares of this many columns, and needs room for whole ones.
TILE = 3
_BLOCK = 512  # rows that stay in the cache between two uses
_MAX_STEPS, _MAX_HALVINGS = 60, 60
# With less than this share of a column left by the others, normal equations lose too many digits.
_LEAST_PIVOT = 1e-9
_LOG_ROOT_TAU = np.log(2 * np.pi) / 2


def _mills_series() -> np.ndarray:
    """Mills's ratio at a >= 0 is ``t P(t - 1/2)``, with ``t = 4 / (4 + a)``. P, highest first."""

    def scaled_ratio(centred: np.ndarray) -> np.ndarray:
        t = centred + 0.5
        return np.sqrt(np.pi / 2) * special.erfcx((4 / t - 4) / np.sqrt(2)) / t

    series = Chebyshev.interpolate(scaled_ratio, 17, domain=[-0.5, 0.5])
    return series.convert(kind=Polynomial).coef[::-1].copy()


_MILLS = _mills_series()


class NewtonProblem(NamedTuple):
    """A likelihood. What runs along the data is a row, padded with zeros to whole vectors."""

    kind: int
    x: np.ndarray  # the flat columns, then the candidates'
    rows: np.ndarray
    n_flat: int
    starts: np.ndarray  # of the terms, among the candidates' columns
    expansion: np.ndarray  # the columns of a least squares problem that is like it, then its y
    base_deviance: float  # where every coefficient is 0
    slack: float  # a rise in deviance that may be rounding error
    damping: float  # added to each Hessian's diagonal, which separation can leave empty


class Scratch(NamedTuple):
    columns: np.ndarray
    vectors: np.ndarray
    factor: np.ndarray
    derivatives: np.ndarray  # of each row's log likelihood, in the last pass


@kernel
def maximize_likelihoods(
    problem: NewtonProblem,
    models: np.ndarray,
    tolerance: float,
    scratch: Scratch,
    deviances: np.ndarray,
    coefficients: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Each model's deviance: NaN if its columns are nearly dependent, or its fit does not settle.

    Where there is room, also its coefficients and the Cholesky factor of its information.
    """
    columns, starts = scratch.columns, problem.starts
    for column in range(problem.n_flat):
        columns[column] = column
    for row in range(len(models)):
        k = problem.n_flat
        for term in range(len(starts) - 1):
            if holds(models[row], 0, term):
                for column in range(starts[term], starts[term + 1]):
                    columns[k] = problem.n_flat + column
                    k += 1
        deviances[row] = _fit(problem, scratch, k, tolerance, len(factors) > 0)
        for i in range(k if len(factors) else 0):
            coefficients[row, i] = scratch.vectors[BETA, i]
            for j in range(i + 1):
                factors[row, i, j] = scratch.factor[i, j]


@helper
def _fit(
    problem: NewtonProblem, scratch: Scratch, k: int, tolerance: float, own_hessian: bool
) -> float:
    """Step until the deviance that is left to gain, Newton's decrement, is below `tolerance`."""
    vectors = scratch.vectors
    scratch.columns[k] = len(problem.expansion) - 1
    is_regular = _factorize(problem.expansion, scratch, k, k + 1, 0.0)
    for j in range(k):
        vectors[BETA, j], vectors[STEP, j] = 0.0, scratch.factor[k, j]
    if not is_regular:
        return np.nan
    _back_substitute(scratch, k)
    deviance, previous = problem.base_deviance, 1e3
    spare_passes = 1.5 + k * k / (4.0 * k + 80.0)  # what a Hessian is worth
    for _ in range(_MAX_STEPS):
        before, is_stale = deviance, False
        for j in range(k):
            vectors[BETA, j] += vectors[STEP, j]
        for _ in range(_MAX_HALVINGS):
            deviance = _pass(problem, scratch, k)
            if deviance <= before + problem.slack:
                break
            is_stale = True
            for j in range(k):
                vectors[STEP, j] *= 0.5
                vectors[BETA, j] -= vectors[STEP, j]
        decrement = _newton_step(scratch, k)
        if decrement < tolerance:
            is_stale |= own_hessian
        else:
            is_stale |= spare_passes * np.log(previous / decrement) < np.log(decrement / tolerance)
        if is_stale:
            if not _factorize(problem.x, scratch, k, k, problem.damping):
                return np.nan
            decrement = _newton_step(scratch, k)
        if decrement < tolerance:
            for j in range(k):
                vectors[BETA, j] += vectors[STEP, j]
            return deviance - decrement
        if not decrement < np.inf:
            break
        previous = decrement
    return np.nan


@helper
def _pass(problem: NewtonProblem, scratch: Scratch, k: int) -> float:
    """The deviance at BETA. It also fills in GRADIENT and the rows' derivatives."""
    x, rows, columns, vectors = problem.x, problem.rows, scratch.columns, scratch.vectors
    zero = load(rows, WEIGHT, 0) * 0.0
    total = zero
    for j in range(k):
        vectors[GRADIENT, j] = 0.0
    for start in range(0, x.shape[1], _BLOCK):
        stop = min(start + _BLOCK, x.shape[1])
        for i in range(start, stop, WIDTH):
            eta = load(rows, OFFSET, i)
            for j in range(k):
                eta = eta + load(x, columns[j], i) * vectors[BETA, j]
            y, weight = load(rows, RESPONSE, i), load(rows, WEIGHT, i)
            if problem.kind == POISSON:
                information = exp(eta)
                loglike, score = y * eta - information, y - information
            else:
                # From the tail beyond |eta|, so that no probability underflows or rounds to 1.
                up = if_above(eta, 0.0, 1.0)
                sign, against = 2.0 * up - 1.0, up * load(rows, COMPLEMENT, i) + (1.0 - up) * y
                if problem.kind == LOGIT:
                    loglike, score, information = _logit(sign * eta, against)
                else:
                    loglike, score, information = _probit(sign * eta, against)
                score = sign * score
            total = total + weight * (load(rows, SATURATED, i) - loglike)
            store(scratch.derivatives, SCORE, i, weight * score)
            store(scratch.derivatives, INFORMATION, i, weight * information)
        for j in range(k):
            column, along = columns[j], zero
            for i in range(start, stop, WIDTH):
                along = along + load(x, column, i) * load(scratch.derivatives, SCORE, i)
            vectors[GRADIENT, j] += lane_sum(along)
    return 2.0 * lane_sum(total)


@inlined
def _logit(size: Any, against: Any) -> tuple[Any, Any, Any]:
    """A row's log likelihood, its derivative, and minus its second derivative, by ``|eta|``.

    `against` is the share of its trials that had the less likely outcome.
    """
    odds = exp(0.0 - size)
    likely = 1.0 / (1.0 + odds)
    unlikely = odds * likely
    rounding = 1.0 - likely - unlikely  # A huge count's weight would magnify it.
    return log(likely) + rounding - against * size, unlikely - against, likely * unlikely


@inlined
def _probit(size: Any, against: Any) -> tuple[Any, Any, Any]:
    t = 4.0 / (4.0 + size)
    mills = (t - 0.5) * _MILLS[0] + _MILLS[1]
    for power in range(2, 18):
        mills = mills * (t - 0.5) + _MILLS[power]
    mills = mills * t
    log_density = -0.5 * size * size - _LOG_ROOT_TAU
    density = exp(log_density)
    likely = 1.0 - density * mills
    near, far, along = density / likely, 1.0 / mills, 1.0 - against
    return (
        along * log(likely) + against * (log_density + log(mills)),
        along * near - against * far,
        along * near * (near + size) + against * far * (far - size),
    )


@helper
def _factorize(x: np.ndarray, scratch: Scratch, k: int, n_rows: int, damping: float) -> bool:
    """The Cholesky factor of X'WX for k columns, and whether it has kept its digits.

    With a row more, that column is an expansion's response, and the weights are ones.
    """
    columns, factor, weights = scratch.columns, scratch.factor, scratch.derivatives[INFORMATION]
    for i in range(x.shape[1] if n_rows > k else 0):
        weights[i] = 1.0
    for i in range(n_rows):
        for j in range(i + TILE):
            factor[i, j] = 0.0
    last = n_rows - 1
    for start in range(0, x.shape[1], _BLOCK):
        for i in range(0, n_rows, TILE):
            a0, a1, a2 = x[columns[i]], x[columns[min(i + 1, last)]], x[columns[min(i + 2, last)]]
            for j in range(0, i + 1, TILE):
                b0, b1 = x[columns[j]], x[columns[min(j + 1, last)]]
                b2 = x[columns[min(j + 2, last)]]
                s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                for at in range(np.uint64(start), np.uint64(min(start + _BLOCK, x.shape[1]))):
                    c0, c1, c2 = a0[at] * weights[at], a1[at] * weights[at], a2[at] * weights[at]
                    s00, s10, s20 = s00 + c0 * b0[at], s10 + c1 * b0[at], s20 + c2 * b0[at]
                    s01, s11, s21 = s01 + c0 * b1[at], s11 + c1 * b1[at], s21 + c2 * b1[at]
                    s02, s12, s22 = s02 + c0 * b2[at], s12 + c1 * b2[at], s22 + c2 * b2[at]
                _add_three(factor, i, j, s00, s01, s02)
                _add_three(factor, i + 1, j, s10, s11, s12)
                _add_three(factor, i + 2, j, s20, s21, s22)
    for j in range(k):
        factor[j, j] += damping
        scratch.vectors[DIAGONAL, j] = factor[j, j]
    cholesky(factor, k, n_rows, 1e-300)
    is_regular = True
    for j in range(k):
        is_regular &= factor[j, j] ** 2 > _LEAST_PIVOT * scratch.vectors[DIAGONAL, j] + 1e-290
    return is_regular


@inlined
def _add_three(matrix: np.ndarray, i: int, j: int, a: float, b: float, c: float) -> None:
    matrix[i, j] += a
    matrix[i, j + 1] += b
    matrix[i, j + 2] += c


@helper
def _newton_step(scratch: Scratch, k: int) -> float:
    """Solve for STEP with the Hessian at hand. Returns the decrement."""
    factor, vectors, decrement = scratch.factor, scratch.vectors, 0.0
    for i in range(k):
        value = vectors[GRADIENT, i]
        for j in range(i):
            value -= factor[i, j] * vectors[STEP, j]
        vectors[STEP, i] = value / factor[i, i]
        decrement += vectors[STEP, i] ** 2
    _back_substitute(scratch, k)
    return decrement


@helper
def _back_substitute(scratch: Scratch, k: int) -> None:
    factor, vectors = scratch.factor, scratch.vectors
    for i in range(k - 1, -1, -1):
        vectors[STEP, i] /= factor[i, i]
        for j in range(i):
            vectors[STEP, j] -= factor[i, j] * vectors[STEP, i]
