"""Zellner's g-prior, with g fixed or estimated."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special

from bayesvs.arguments import check_choice, check_number
from bayesvs.design.regression import Regression
from bayesvs.priors.base import MarginalPrior, Pilot
from bayesvs.priors.models import ModelPrior, Parsimonious


def log_bayes_factor(g: Any, m: float, k: Any, q: Any) -> np.ndarray:
    """``(m - k)/2 log(1 + g) - m/2 log(1 + g q)``, for m residual degrees of freedom."""
    return (m - k) / 2 * np.log1p(g) - m / 2 * np.log1p(g * q)


def deviance_factor(g: Any, k: Any, z: np.ndarray) -> np.ndarray:
    """A GLM's log Bayes factor given g, for a fall z in deviance; under it s and s^2.

    With ``s = g / (1 + g)`` it is ``s z/2 - k/2 log(1 + g)``: `log_bayes_factor` as m grows.
    """
    s = np.broadcast_to(g / (1 + g), z.shape)
    return np.array([s * z / 2 - k / 2 * np.log1p(g), s, s**2])


class GFamily(MarginalPrior):
    """Priors with ``beta ~ N(0, g sigma^2 (X'X)^-1)`` and ``p(sigma^2) = 1 / sigma^2``."""

    def default_model_prior(self) -> ModelPrior:
        return Parsimonious()


@dataclass(frozen=True)
class GPrior(GFamily):
    """Zellner's g-prior with a fixed g.

    Parameters
    ----------
    g : float, "n", "ric" or "bric"
        With n rows and K candidate columns, the names stand for n (unit information), K^2
        (risk inflation) and max(n, K^2) (the benchmark of Fernandez, Ley and Steel).

    Examples
    --------
    >>> GPrior("bric")
    GPrior(g='bric')
    """

    g: float | Literal["n", "ric", "bric"] = "n"

    unbounded = False

    def __post_init__(self) -> None:
        if isinstance(self.g, str):
            check_choice("g, if not a number,", self.g, ("n", "ric", "bric"))
        else:
            object.__setattr__(self, "g", check_number("g", self.g))

    def value(self, design: Regression) -> float:
        """g as a number."""
        if not isinstance(self.g, str):
            return self.g
        n, square = design.nobs, design.n_columns**2
        return {"n": n, "ric": square, "bric": max(n, square)}[self.g]

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return log_bayes_factor(self.value(design), design.dof, k, q)

    def shrinkage(self, design: Regression, k: int, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        g = self.value(design)
        return np.full((1, 1), g / (1 + g)), np.ones((1, 1))

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        return deviance_factor(self.value(design), k, z)


@dataclass(frozen=True)
class EmpiricalBayes(GFamily):
    """The g-prior with the g that maximises the marginal likelihood.

    Parameters
    ----------
    scope : "local" or "global"
        A g for each model, or one for all. ``results.fitted_prior`` shows the global one.

    Examples
    --------
    >>> EmpiricalBayes("global")
    EmpiricalBayes(scope='global')
    """

    scope: Literal["local", "global"] = "local"

    def __post_init__(self) -> None:
        check_choice("scope", self.scope, ("local", "global"))

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return log_bayes_factor(_local_g(design.dof, k, q), design.dof, k, q)

    def shrinkage(self, design: Regression, k: int, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        g = _local_g(design.dof, k, q)[:, None]
        return g / (1 + g), np.ones((1, 1))

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        return deviance_factor(np.maximum(z / np.maximum(k, 1) - 1, 0.0), k, z)

    def tuned(self, design: Regression, pilot: Pilot) -> MarginalPrior:
        return self if self.scope == "local" else GPrior(_global_g(design, pilot))


def _local_g(m: float, k: Any, q: np.ndarray) -> np.ndarray:
    return np.maximum((1 / q - 1) * (m - k) / np.maximum(k, 1) - 1, 0.0)


# At this log g the posterior is the prior, to twelve digits.
_LOG_NO_SIGNAL = -30.0
_MAX_STEPS = 25


def _global_g(design: Regression, pilot: Pilot) -> float:
    """Climb the marginal likelihood in log g: by reweighting a sample, then exactly."""
    log_g = float(np.log(design.nobs))
    for _ in range(_MAX_STEPS):
        fit = pilot(GPrior(np.exp(log_g)))
        trials = log_g + 3 * np.linspace(-1, 1, 61) ** 3
        ratios = log_bayes_factor(np.exp(trials)[:, None], design.dof, fit.k, fit.q)
        gains = special.logsumexp(ratios - ratios[30], b=fit.weights, axis=1)
        step, log_g = trials[gains.argmax()] - log_g, trials[gains.argmax()]
        if log_g < -9:
            return float(np.exp(_LOG_NO_SIGNAL))
        if abs(step) < 0.03:
            break
    if np.isnan(fit.log_evidence):
        return float(np.exp(log_g))

    def evidence(log_gs: np.ndarray) -> np.ndarray:
        return np.array([pilot(GPrior(np.exp(value))).log_evidence for value in log_gs])

    for _ in range(_MAX_STEPS):
        ends = np.array([log_g - 0.15, log_g + 0.15])
        curve = np.polynomial.Chebyshev.interpolate(evidence, 6, domain=ends)
        peaks = np.append(np.clip(curve.deriv().roots().real, *ends), ends)
        log_g = peaks[curve(peaks).argmax()]
        if ends[0] < log_g < ends[1]:
            break
    # The marginal likelihood can have a second peak, at g = 0.
    beats_no_signal = curve(log_g) > evidence(np.array([_LOG_NO_SIGNAL]))[0]
    return float(np.exp(log_g if beats_no_signal else _LOG_NO_SIGNAL))
