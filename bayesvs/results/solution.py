"""A solved problem, and what is worked out from it on first use. The results put labels on it."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesvs.arguments import check_alpha, check_choice, check_count
from bayesvs.design.design import Design
from bayesvs.priors import ModelPrior, Prior
from bayesvs.results import jointness
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.selection_rules import Selection
from bayesvs.search.chains import Stopping
from bayesvs.search.counting import PriorSummary, summarize_prior
from bayesvs.search.mixture import Mixture
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.problem import Problem
from bayesvs.search.workers import Workers

_MAX_LISTED = 2**20
_MAX_COMPLETE_LOO = 2**14
# Components of the mixture that gives intervals their shape. With 600, an end was up to 0.08
# posterior sds off. A few models can afford every value of g.
_COMPONENTS, _COMPONENTS_OF_FEW, _FEW_MODELS = 3000, 30_000, 64
_FINER_COMPONENTS, _MANY_MODELS = 8000, 2**13
_WHOLE_SAMPLE = 100_000


@dataclass(frozen=True, eq=False)
class Solution:
    """The priors as the user gave them, the problem that they made, and its posterior.

    `treatment_probs` holds each candidate's inclusion probability for the treatment itself.
    """

    prior: Prior
    model_prior: ModelPrior | None
    problem: Problem
    posterior: Posterior
    workers: Workers
    treatment_probs: np.ndarray | None = None

    def __reduce__(self) -> tuple:
        """Leave out what was computed on first use."""
        rest = self.problem, self.posterior, self.workers, self.treatment_probs
        return Solution, (self.plain_prior, self.model_prior, *rest)

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def plain_prior(self) -> Prior:
        """The user's prior; or, if that holds a function, the table that was made of it."""
        return self.problem.prior if any(map(callable, vars(self.prior).values())) else self.prior

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.problem, self.posterior)

    @cached_property
    def prior_summary(self) -> PriorSummary:
        summary = summarize_prior(self.problem.space)
        if self.prior.has_prior_probs:
            return summary
        return PriorSummary(*(probs * np.nan for probs in summary))

    @cached_property
    def predictor(self) -> Coefficients:
        """The model average, with a mixture small enough to be solved at many rows."""
        moments = self.posterior.moments or self.whole_mixture().moments
        is_tiny = self.posterior.is_exact and self.problem.count[0] <= _FEW_MODELS
        count = _COMPONENTS_OF_FEW if is_tiny else _COMPONENTS
        mixture = partial(self.problem.mixture, self.posterior.sample, count)
        return Coefficients(self.problem, moments, mixture)

    @cached_property
    def coefficients(self) -> Coefficients:
        """The same, made finer if a term is so seldom in that few sampled models hold it."""
        probs = self.posterior.inclusion
        if self.problem.count[0] <= _MANY_MODELS or not ((probs > 0.02) & (probs < 0.3)).any():
            return self.predictor
        finer = partial(self.problem.mixture, self.posterior.sample, _FINER_COMPONENTS)
        return Coefficients(self.problem, self.predictor.moments, finer)

    def whole_mixture(self) -> Mixture:
        """Too large to keep."""
        return self.problem.mixture(self.posterior.sample, _WHOLE_SAMPLE)

    def loo_mixture(self) -> Mixture:
        sample, n_models = self.posterior.sample, self.problem.count[0]
        # A model that is improbable only because of one row matters when that row is left out.
        if self.posterior.is_exact and n_models <= _MAX_COMPLETE_LOO:
            whole = self._again(n_top=n_models)
            sample = Sample.of(whole.top_models, np.exp(np.maximum(whole.top_log_probs, -600)))
        count = int(np.clip(5e6 / self.design.nobs, 200, _MAX_COMPLETE_LOO))
        return self.problem.mixture(sample, count)

    def estimator(self, name: str) -> Coefficients:
        check_choice("estimator", name, ("bma", "hpm", "median"))
        if name == "bma":
            return self.predictor
        return (self.selection.highest if name == "hpm" else self.selection.median).own_posterior

    @cached_property
    def full_model(self) -> Coefficients | None:
        """The classical fit with every candidate; None if rows are too few."""
        mixture = self.problem.full_model()
        return None if mixture is None else Coefficients.of(self.problem, mixture)

    def intervals(self, alpha: float = 0.05) -> np.ndarray:
        """For each coefficient, both ends of its interval and its sign probability."""
        check_alpha(alpha)
        if alpha == 0.05:
            return self._usual_intervals
        return self.coefficients.intervals_and_signs(alpha)

    @cached_property
    def _usual_intervals(self) -> np.ndarray:
        return self.coefficients.intervals_and_signs(0.05)

    @cached_property
    def joint(self) -> np.ndarray:
        """The probability that both of two terms are in the model."""
        if len(self.design.terms) > jointness.MAX_TERMS:
            raise ValueError(
                f"Joint probabilities take at most {jointness.MAX_TERMS:,} terms, not "
                f"{len(self.design.terms):,}. Fit again with the most probable terms."
            )
        joint = self._again(joint=True).joint if self.posterior.is_exact else None
        return jointness.sampled_joint(self.posterior) if joint is None else joint

    def top(self, n: int) -> np.ndarray:
        """The `n` most probable models, or as many as a sampler met."""
        check_count("n", n)
        known, n = self.selection.top[0], min(n, self.problem.count[0])
        if n <= len(known) or not self.posterior.is_exact:
            return known[:n]
        if n > _MAX_LISTED:
            raise ValueError(f"n must be at most {_MAX_LISTED:,}, not {n:,}.")
        return self._again(n_top=n).top_models[:n]

    def _again(self, **wanted: Any) -> Posterior:
        """Repeat an exact fit, to collect something that the first pass did not keep."""
        method = "enumerate" if self.posterior.method == "enumerate" else "auto"
        return self.problem.solve(method, Stopping(), self.workers, **wanted)
