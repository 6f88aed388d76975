"""Priors that leave each model's posterior as least squares has it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesvs.arguments import checked_by_name
from bayesvs.design.regression import Regression
from bayesvs.priors.base import MarginalPrior


class _Flat(MarginalPrior):
    spare_dof = 3

    def posterior_dof(self, design: Regression, k: np.ndarray) -> np.ndarray:
        return design.dof - np.asarray(k, dtype=float)


@dataclass(frozen=True)
class BIC(_Flat):
    """Weight each model by ``exp(-BIC / 2)``, with a flat prior within it.

    Examples
    --------
    >>> BIC().default_model_prior()
    Uniform()
    """

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return -design.likelihood_nobs / 2 * np.log(q) - k / 2 * np.log(design.nobs)

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.vstack([z / 2 - k / 2 * np.log(design.nobs), np.ones((2, len(z)))])


@dataclass(frozen=True)
class AIC(_Flat):
    """Weight each model by ``exp(-AIC / 2)``, with a flat prior within it.

    Examples
    --------
    >>> AIC().default_model_prior()
    Uniform()
    """

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return -design.likelihood_nobs / 2 * np.log(q) - k

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.vstack([z / 2 - k, np.ones((2, len(z)))])


@dataclass(frozen=True)
class MitchellBeauchamp(_Flat):
    """A point mass at zero and a wide uniform slab (Mitchell and Beauchamp, 1988).

    Parameters
    ----------
    gamma : float or mapping
        The height of the spike over that of the slab, for every term or by term. It has the
        units of the response, and counts once for each column. Larger values favour smaller
        models.

    Examples
    --------
    >>> MitchellBeauchamp(10)
    MitchellBeauchamp(gamma=10)
    """

    gamma: float | Mapping[str, float]

    owns_model_prior = True
    has_prior_probs = False  # They depend on the slab's width, which is left open.
    uses_determinant = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", checked_by_name("gamma", self.gamma))

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        half_dof = (design.dof - k) / 2
        constant = k / 2 * np.log(np.pi * design.null_rss) + special.gammaln(half_dof)
        return constant - special.gammaln(design.dof / 2) - half_dof * np.log(q)

    def log_column_factors(self, design: Regression) -> np.ndarray:
        return -np.log(np.repeat(design.by_term(self.gamma, "gamma"), design.widths))

    @property
    def is_unit_free(self) -> bool:
        return False
