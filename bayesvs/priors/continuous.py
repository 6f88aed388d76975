"""The continuous bimodal prior of Ishwaran and Rao."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesvs.arguments import check_choice, check_number, checked_by_name
from bayesvs.design.regression import Regression
from bayesvs.priors.base import Prior
from bayesvs.priors.models import BetaBinomial, ModelPrior


def checked_scale(name: str, value: Any) -> Any:
    """A positive number, or a mapping of them, that can be multiplied without overflow."""
    return checked_by_name(name, checked_by_name(name, value), 1e-250, 1e250, closed=True)


def check_squarable(name: str, values: np.ndarray) -> np.ndarray:
    """Refuse an argument that gives these values, if their squares leave floating point."""
    if not np.all(np.abs(values) < 1e150):
        raise ValueError(
            f"{name} is too extreme for floating point on the scale of these data. Give a value "
            "that is nearer to the default."
        )
    return values


class Rescalable(Prior):
    """A prior that may be stated for the response rescaled to ``y sqrt(n) / s``."""

    rescaled: bool
    sigma2: float | None

    def check_scaling(self) -> None:
        check_choice("rescaled", self.rescaled, (True, False))
        if self.sigma2 is not None:
            self.keep_scale("sigma2")

    def keep_scale(self, name: str, high: float = np.inf) -> None:
        number = check_number(name, getattr(self, name), 0, high)
        object.__setattr__(self, name, checked_scale(name, number))

    def variance_estimate(self, design: Regression) -> float:
        if self.sigma2 is not None:
            return self.sigma2
        mend = f"Give {type(self).__name__} a value for sigma2, or use the default prior."
        return design.full_model_variance(mend, extra_dof=1)

    def hypervariance_unit(self, design: Regression) -> float:
        """The prior variance of a standardised coefficient when its hypervariance is 1."""
        return self.variance_estimate(design) / design.nobs if self.rescaled else 1.0

    @property
    def is_rescaled(self) -> bool:
        return self.rescaled

    @property
    def is_unit_free(self) -> bool:
        return self.rescaled and self.sigma2 is None


@dataclass(frozen=True)
class ContinuousSpikeSlab(Rescalable):
    """The continuous bimodal prior of Ishwaran and Rao (2005), fitted by Gibbs sampling.

    A term's hypervariance is ``tau^2`` in the slab and ``v0 tau^2`` in the spike, where
    ``1 / tau^2`` is gamma with shape `a1` and rate `a2`. The share of terms in the slab is
    uniform.

    Parameters
    ----------
    rescaled : bool
        Whether to rescale the response, which frees the prior of its units.
    v0, a1, a2 : float
        The hyperparameters above.
    sigma2 : float, optional
        The variance to rescale by, in place of the full model's estimate.

    Examples
    --------
    >>> ContinuousSpikeSlab()
    ContinuousSpikeSlab(rescaled=True, v0=0.005, a1=5, a2=50, sigma2=None)
    """

    rescaled: bool = True
    v0: float = 0.005
    a1: float = 5
    a2: float = 50
    sigma2: float | None = field(default=None, kw_only=True)

    owns_model_prior = True
    #: The shape and rate of the gamma prior on 1 / sigma^2.
    noise_prior = (1e-4, 1e-4)

    def __post_init__(self) -> None:
        self.check_scaling()
        self.keep_scale("v0", 1)
        self.keep_scale("a1")
        self.keep_scale("a2")

    def default_model_prior(self) -> ModelPrior:
        return BetaBinomial()
