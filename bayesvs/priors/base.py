"""What the engines ask of a prior on the coefficients."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.priors.models import ModelPrior, Uniform


class PilotFit(NamedTuple):
    """A fit under a trial prior: its weighted sample of models, and what else it learned."""

    k: np.ndarray = np.empty(0)
    q: np.ndarray = np.empty(0)
    weights: np.ndarray = np.empty(0)
    log_evidence: float = np.nan  # up to a constant; NaN if the fit was sampled
    hypervariances: Any = None


class Pilot(Protocol):
    """Fits the data at hand under another prior, for priors that tune themselves."""

    def __call__(self, prior: "Prior") -> PilotFit: ...


class Prior:
    """A prior on the coefficients of a model, and on its error variance."""

    #: A model must leave this many degrees of freedom, for its posterior variance to exist.
    spare_dof: ClassVar[int] = 2
    #: Whether it brings its own prior on models, so that the user may give none.
    owns_model_prior: ClassVar[bool] = False
    #: Whether it gives terms a prior inclusion probability.
    has_prior_probs: ClassVar[bool] = True
    #: Whether a model that reproduces the response has an infinite Bayes factor.
    unbounded: ClassVar[bool] = False

    def default_model_prior(self) -> ModelPrior:
        return Uniform()

    def tabulated(self, design: Regression) -> "Prior":
        """The prior with tables in place of any functions, for compiled code and for files."""
        return self

    def variance_estimate(self, design: Regression) -> float:
        """The s^2 by which Dey, Ishwaran and Rao rescale the response."""
        return design.full_model_variance("Use a spike and slab prior with sigma2.", extra_dof=1)

    def hypervariances(self, design: Regression) -> np.ndarray | None:
        """Each term's hypervariance, if the prior fixes one."""
        return None

    @property
    def is_rescaled(self) -> bool:
        """Whether it is one of the rescaled priors for which the Zcut rule was made."""
        return False

    @property
    def is_unit_free(self) -> bool:
        """Whether it means the same for a response in any units."""
        return False


class MarginalPrior(Prior, ABC):
    """A prior under which the coefficients and the error variance integrate out.

    Subclass it to add a prior; `log_marginal` alone is required. A model of ``k`` columns
    ``X`` with a share ``q`` of the smallest model's residual sum of squares has the evidence ::

        log_marginal(k, q) + sum(log_column_factors) - [uses_determinant] log|X'X| / 2

    With a `ridge`, ``X'X`` and ``q`` are those of ridge regression.
    """

    unbounded = True
    uses_determinant: ClassVar[bool] = False

    @abstractmethod
    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        """The log marginal likelihood, up to a constant. `k` and `q` have one shape.

        It must fall as `q` grows, and be smooth in `q` except where the F statistic is 1.
        """

    def tuned(self, design: Regression, pilot: Pilot) -> "MarginalPrior":
        """The prior to fit with, once anything that it takes from the data is estimated."""
        return self

    def shrinkage(self, design: Regression, k: int, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values of the factor that shrinks least squares, and their posterior probabilities.

        Both broadcast to a row for each `q`.
        """
        return np.ones((1, 1)), np.ones((1, 1))

    def evaluate(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        """`log_marginal` and the first two moments of `shrinkage`, stacked, for flat arrays."""
        values = np.empty((3, len(q)))
        values[0] = self.log_marginal(design, k, q)
        for size in np.unique(k):
            rows = k == size
            factors, probs = self.shrinkage(design, int(size), q[rows])
            values[1, rows] = np.sum(probs * factors, axis=1)
            values[2, rows] = np.sum(probs * factors**2, axis=1)
        return values

    def ridge(self, design: Regression) -> np.ndarray | None:
        """What the prior adds to the diagonal of ``X'X``, by column."""
        return None

    def log_column_factors(self, design: Regression) -> np.ndarray:
        return np.zeros(design.n_columns)

    def known_variance(self, design: Regression) -> float | None:
        """The error variance, if the prior treats it as known."""
        return None

    def posterior_dof(self, design: Regression, k: np.ndarray) -> np.ndarray:
        """The degrees of freedom of the error variance's posterior."""
        return np.full(np.shape(k), float(design.dof))

    @property
    def is_unit_free(self) -> bool:
        return True
