"""What the results ask of any kind of model: linear or not, with any errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from bayesvs.design.design import Design
from bayesvs.design.errors import Errors
from bayesvs.design.regression import Regression
from bayesvs.exceptions import ConvergenceWarning, warn
from bayesvs.families import Family
from bayesvs.priors.base import Prior
from bayesvs.priors.models import ModelWeights
from bayesvs.search.chains import Stopping
from bayesvs.search.counting import count_models
from bayesvs.search.mixture import Mixture
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers


class ModelSearch(Protocol):
    """Finds single models that stand out. Each answer says whether it is proven."""

    def most_probable(self) -> tuple[np.ndarray, bool]:
        """The most probable models known, best first."""

    def lowest(self, penalty: float) -> tuple[np.ndarray, bool]:
        """The allowed model of least deviance plus `penalty` for each column."""

    def best_of_each_size(self) -> tuple[np.ndarray, bool]:
        """The allowed model that fits best, for each number of terms from 1 up."""


@dataclass(frozen=True, eq=False)
class Problem(ABC):
    """All that decides a posterior. `tuning_seed` is set if the prior was tuned by sampling.

    A mixture's columns are the design's candidate columns, then the coordinates of `joined_flat`.
    """

    design: Design
    prior: Prior
    model_weights: ModelWeights
    errors: Errors = field(default_factory=Errors)
    max_size: int | None = None
    tuning_seed: int | None = None

    @cached_property
    def allowed(self) -> ModelSpace:
        """The models that the design and the limits allow, whatever the model prior says."""
        max_columns = self.design.dof - self.prior.spare_dof
        return ModelSpace.unweighted(self.design, max_columns, self.max_size)

    @cached_property
    def space(self) -> ModelSpace:
        return self.allowed.weighted(self.model_weights)

    @cached_property
    def count(self) -> tuple[int, bool]:
        """The number of models, and whether that is exact rather than an upper bound."""
        return count_models(self.space)

    @property
    def regression(self) -> Regression:
        """What the priors see: its `nobs` is their n."""
        return self.design

    @property
    def joined_flat(self) -> np.ndarray:
        """Orthonormal directions among the flat coordinates that depend on the model.

        Every component holds them, as deviations from ``design.flat.loadings[:, -1]``. The other
        directions are independent of all else, with the error variance.
        """
        return np.empty((self.design.n_flat, 0))

    @property
    def columns_without_errors(self) -> np.ndarray:
        """The original columns that have an estimate, but no sd under these errors."""
        return np.empty(0, dtype=int)

    @property
    def family(self) -> Family | None:
        """The family with what was estimated for it; None for the linear model."""
        return None

    @property
    def first_stage_f(self) -> float | None:
        """The strength of the instruments, if there are any."""
        return None

    @property
    def effective_clusters(self) -> float | None:
        """How many equal clusters would tell as much about the treatment, if there are both."""
        return None

    @property
    def departure(self) -> str | None:
        """How it departs from the linear model with independent errors, for a message."""
        if self.family:
            return f"family={self.family.name!r}"
        if self.errors.is_robust:
            return f"cov_type={self.errors.cov_type!r}"
        return None if self.design.variables.instruments is None else "instruments"

    def require_classical_errors(self, what: str, instead: str) -> None:
        if self.departure:
            raise ValueError(
                f"{what} assumes a linear model with independent errors of one variance, and this "
                f"fit has {self.departure}. Use {instead}."
            )

    def reweighted(self, model_weights: ModelWeights) -> Self:
        """The same problem under another prior on the models."""
        return replace(self, model_weights=model_weights)

    @abstractmethod
    def tuned(self, method: str, stopping: Stopping, workers: Workers) -> Self:
        """The problem once its prior has estimated what it takes from the data."""

    @abstractmethod
    def solve(
        self,
        method: str,
        stopping: Stopping,
        workers: Workers,
        n_top: int | None = None,
        joint: bool = False,
    ) -> Posterior:
        """The posterior by "enumerate", by "mcmc", or by what suits the problem.

        An exact engine also lists the `n_top` best models, or finds the `joint` probabilities.
        """

    def exact_probabilities(self, workers: Workers) -> Posterior:
        """An enumeration that need not say anything of the coefficients."""
        return self.solve("enumerate", Stopping(), workers)

    @abstractmethod
    def log_probs(self, posterior: Posterior, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The models' log posterior probabilities, and their log evidence up to a constant."""

    @abstractmethod
    def mixture(self, sample: Sample, components: int) -> Mixture:
        """The coefficients' posterior, from about that many of the sample's models."""

    @abstractmethod
    def conditional(self, model: np.ndarray, seed: int) -> Mixture:
        """The coefficients' posterior in one model."""

    @abstractmethod
    def full_model(self) -> Mixture | None:
        """The classical fit with every candidate, as one component; None if rows are too few."""

    @abstractmethod
    def goodness(self, models: np.ndarray) -> dict[str, np.ndarray]:
        """By model: ``rss`` or ``deviance``, then ``rsquared``, ``aic`` and ``bic``."""

    @abstractmethod
    def search(self, posterior: Posterior) -> ModelSearch:
        """The search for single models, which starts from what the posterior knows."""

    def model_means(self, models: np.ndarray) -> np.ndarray:
        """Each model's posterior mean, as a row in the coordinates of a mixture."""
        return np.array([self.conditional(model, 0).moments.mean for model in models])

    def confined(self, mixture: Mixture) -> Mixture:
        """The mixture made fit to be passed through a link; itself, if it is already."""
        return mixture

    def facts(self) -> dict[str, str]:
        """What this kind of problem adds to the summary's header, by label."""
        return {}

    def notes(self, posterior: Posterior) -> list[str]:
        """What it adds to the summary's notes."""
        return []


def warn_if_unconverged(posterior: Posterior, design: Regression) -> None:
    run = posterior.run
    if run is None or run.converged:
        return
    sweeps = f"{run.sweeps:,} sweeps"
    # The trace holds the error that the chains themselves saw.
    if run.mcse_trace[-1] < run.target:
        cause = f"In {sweeps} the sampler never drew a probable model that its search found."
        remedy = "Lower mcse for a longer run, and look at top_models()."
    else:
        cause = f"The sampler stopped at its cap, after {sweeps}."
        remedy = "Raise max_sweeps or mcse, and look at plot_convergence()."
    if design.n_columns >= design.dof:
        remedy += " With so few rows, models that nearly interpolate trap the chains: set max_size."
    warn(
        f"{cause} The inclusion probability of {design.terms[run.mcse.argmax()]!r} has a Monte "
        f"Carlo error of {run.mcse.max():.2g}, above mcse={run.target:g}. {remedy}",
        ConvergenceWarning,
    )
