"""The distributions of binary and count responses, each with its link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesvs.arguments import check_choice, check_number

NAMES = ("logit", "probit", "poisson", "negative_binomial")


@dataclass(frozen=True)
class Family:
    """A family as asked for; once fitted, with its `dispersion` or `alpha` filled in.

    A binomial response is the share of its trials that succeeded.
    """

    name: str
    dispersion: float | None = None
    alpha: float | None = None

    @property
    def is_binomial(self) -> bool:
        return self.name in ("logit", "probit")

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        return {"logit": special.expit, "probit": special.ndtr}.get(self.name, np.exp)(eta)


def as_family(family: Any, dispersion: Any) -> Family | None:
    """The family that the model's arguments name; None for the linear model."""
    check_choice("family", family, (None, *NAMES))
    if dispersion is not None:
        check_number("dispersion", dispersion)
    return None if family is None else Family(family, dispersion)
