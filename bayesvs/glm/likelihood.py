"""A response's likelihood as the kernel wants it, and one careful fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesvs.compiled.simd import aligned, padded
from bayesvs.design.triangular import triangular
from bayesvs.families import Family
from bayesvs.glm import newton_kernel
from bayesvs.glm.newton_kernel import OFFSET, TILE, NewtonProblem, Scratch

# The deviance that a careful fit may leave to gain.
_TIGHT = 1e-8
_MAX_RESTARTS, _DAMPING = 12, 1e-8
_NO_TERMS = np.zeros(1, dtype=np.int64)


class NewtonFits(NamedTuple):
    """For each model: its deviance, its coefficients, and the lower factor of its information."""

    deviances: np.ndarray
    coefficients: np.ndarray
    factors: np.ndarray


class NewtonFit(NamedTuple):
    """One fit. `eta` leaves out the offset, and the information is ``factor factor'``."""

    deviance: float
    coefficients: np.ndarray
    factor: np.ndarray
    eta: np.ndarray

    @property
    def converged(self) -> bool:
        return bool(np.isfinite(self.deviance))


class Derivatives(NamedTuple):
    """At some linear predictor: the deviance, and by row what weighted least squares needs."""

    deviance: float
    root_weights: np.ndarray
    residuals: np.ndarray  # the score over the root of the information


def as_vectors(rows: np.ndarray) -> np.ndarray:
    """A copy whose rows are padded with zeros to whole vectors."""
    copy = aligned(len(rows), padded(max(rows.shape[1], 1)))
    copy[:, : rows.shape[1]], copy[:, rows.shape[1] :] = rows, 0.0
    return copy


def run_kernel(
    problem: NewtonProblem, models: np.ndarray, width: int, tolerance: float, in_full: bool
) -> tuple[NewtonFits, np.ndarray]:
    """Fit models of at most `width` columns. Also returns the rows' last derivatives."""
    count, room = len(models) * in_full, width + 1 + TILE
    derivatives = aligned(2, max(problem.x.shape[1], problem.expansion.shape[1]))
    scratch = Scratch(
        np.zeros(room, np.int64), np.empty((4, room)), np.zeros((room, room)), derivatives
    )
    fits = NewtonFits(
        np.empty(len(models)), np.zeros((count, width)), np.zeros((count, width, width))
    )
    newton_kernel.maximize_likelihoods(
        problem, np.array(models, order="C"), tolerance, scratch, *fits
    )
    return fits, derivatives


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log likelihood of `y`: each row's times its weight, over any dispersion."""

    family: Family
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    @cached_property
    def _kernel_form(self) -> tuple[int, np.ndarray, float]:
        """The kernel's kind, rows and slack."""
        y, weights, offset = self.y, self.weights / (self.family.dispersion or 1.0), self.offset
        kind = newton_kernel.PROBIT if self.family.name == "probit" else newton_kernel.LOGIT
        rest, slack = 1 - y, weights.sum()
        if alpha := self.family.alpha:
            # A negative binomial is a logit with y + 1/alpha trials.
            trials = y + 1 / alpha
            y, rest = y / trials, 1 / alpha / trials
            weights, offset = weights * trials, offset + np.log(alpha)
        if alpha or self.family.is_binomial:
            size = np.minimum(y, rest)
            saturated = special.xlogy(size, size) + special.xlog1py(1 - size, -size)
        else:
            kind, size, saturated = newton_kernel.POISSON, y, special.xlogy(y, y) - y
        rows = np.array([y, rest, weights, offset, saturated])
        return kind, rows, 1e-11 * float(slack + weights @ size)

    def newton_problem(self, eta: np.ndarray, deviance: float, x: np.ndarray) -> NewtonProblem:
        """For one model, of all of `x`, whose information at `eta` is the identity."""
        kind, rows, slack = self._kernel_form
        rows = as_vectors(rows)
        rows[OFFSET, : len(eta)] += eta
        expansion = as_vectors(np.eye(len(x) + 1, len(x)))
        return NewtonProblem(
            kind, as_vectors(x), rows, len(x), _NO_TERMS, expansion, deviance, slack, _DAMPING
        )

    def at(self, eta: np.ndarray) -> Derivatives:
        problem = self.newton_problem(eta, np.inf, np.empty((0, len(eta))))
        fits, derivatives = run_kernel(problem, _NO_TERMS[None], 0, _TIGHT, False)
        scores, information = derivatives[:, : len(eta)]
        # A row that is fitted to the last digit, or wildly missed, has no curvature left.
        least = 1e-14 * np.abs(scores) + 1e-22 * information.max() + 1e-200
        roots = np.sqrt(np.maximum(information, least))
        return Derivatives(float(fits.deviances[0]), roots, scores / roots)

    def fit(self, x: np.ndarray, eta: np.ndarray, tolerance: float = _TIGHT) -> NewtonFit:
        """What the columns in the rows of `x` add to `eta`, however nearly dependent they are.

        The kernel gets an orthonormal basis of them, which is renewed if the weights move far.
        """
        coefficients = np.zeros(len(x))
        if not len(x):
            return NewtonFit(self.at(eta).deviance, coefficients, np.empty((0, 0)), eta)
        for _ in range(_MAX_RESTARTS):
            start = self.at(eta)
            upper = triangular((x * start.root_weights).T)
            if not (np.isfinite(start.deviance) and upper.diagonal().min() > 0):
                break
            inverse = linalg.lapack.dtrtri(upper)[0]
            basis = inverse.T @ x
            problem = self.newton_problem(eta, start.deviance, basis)
            fits = run_kernel(problem, _NO_TERMS[None], len(x), tolerance, True)[0]
            deviance, step, factor = (values[0] for values in fits)
            coefficients, eta = coefficients + inverse @ step, eta + step @ basis
            if np.isfinite(deviance):
                return NewtonFit(float(deviance), coefficients, upper.T @ factor, eta)
        return NewtonFit(np.nan, coefficients, upper.T, eta)

    def level(self) -> float:
        """About the best constant linear predictor."""
        mean = np.average(self.y, weights=self.weights)
        if self.family.is_binomial:
            return float(self.family.link(mean) - np.average(self.offset, weights=self.weights))
        return float(
            np.log(mean) - special.logsumexp(self.offset, b=self.weights / self.weights.sum())
        )

    def fit_constant(self) -> NewtonFit:
        return self.fit(np.ones((1, len(self.y))), np.full(len(self.y), self.level()))
