"""The spike and slab prior of Dey, Ishwaran and Rao."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bayesvs.arguments import check_choice
from bayesvs.design.regression import Regression
from bayesvs.priors.base import MarginalPrior, Pilot
from bayesvs.priors.continuous import (
    ContinuousSpikeSlab,
    Rescalable,
    check_squarable,
    checked_scale,
)


@dataclass(frozen=True)
class SpikeSlab(Rescalable, MarginalPrior):
    """A point mass at zero and a normal slab, with the error variance plugged in.

    Parameters
    ----------
    gamma : float, mapping, "n" or "estimate"
        The hypervariance: the slab's variance for a standardised column. Give it for every
        term or by term. "n" is the number of rows. "estimate" takes each term's posterior mean
        under `ContinuousSpikeSlab`; ``results.hypervariances`` shows them.
    rescaled : bool
        Whether `gamma` applies to the rescaled response ``y sqrt(n) / s``. Otherwise it has
        the squared units of the response.
    sigma2 : float, optional
        The error variance s^2, in place of the full model's estimate.

    Examples
    --------
    >>> SpikeSlab(10, rescaled=False)
    SpikeSlab(gamma=10, rescaled=False, sigma2=None)
    """

    gamma: float | Mapping[str, float] | Literal["n", "estimate"] = "n"
    rescaled: bool = True
    sigma2: float | None = None

    uses_determinant = True
    unbounded = False

    def __post_init__(self) -> None:
        self.check_scaling()
        if isinstance(self.gamma, str):
            check_choice("gamma, if not a number or a mapping,", self.gamma, ("n", "estimate"))
        else:
            object.__setattr__(self, "gamma", checked_scale("gamma", self.gamma))

    def tuned(self, design: Regression, pilot: Pilot) -> MarginalPrior:
        if self.gamma != "estimate":
            return self
        self.variance_estimate(design)  # If it is unknown, say so before sampling.
        estimates = pilot(ContinuousSpikeSlab(self.rescaled, sigma2=self.sigma2)).hypervariances
        return replace(self, gamma=dict(zip(design.terms, estimates, strict=True)))

    def hypervariances(self, design: Regression) -> np.ndarray:
        return design.by_term(design.nobs if self.gamma == "n" else self.gamma, "gamma")

    def known_variance(self, design: Regression) -> float:
        return self.variance_estimate(design)

    @np.errstate(over="ignore", divide="ignore")
    def ridge(self, design: Regression) -> np.ndarray:
        variances = self.hypervariances(design) * self.hypervariance_unit(design)
        ridge = self.known_variance(design) / variances
        check_squarable("gamma or sigma2", np.sqrt([ridge, 1 / ridge]))
        return np.repeat(ridge, design.widths)

    def log_column_factors(self, design: Regression) -> np.ndarray:
        return np.log(self.ridge(design)) / 2

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return -design.null_rss / (2 * self.known_variance(design)) * q

    def posterior_dof(self, design: Regression, k: np.ndarray) -> np.ndarray:
        return np.full(np.shape(k), np.inf)
