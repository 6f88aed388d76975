"""What the linear model and the GLM share: each model has an evidence of its own."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.priors.base import MarginalPrior, PilotFit, Prior
from bayesvs.search.chains import Stopping
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem
from bayesvs.search.workers import Workers

_PILOT_MODELS = 4096


@dataclass(frozen=True, eq=False)
class MarginalProblem(Problem):
    """A problem under a prior that integrates the coefficients out."""

    prior: MarginalPrior

    @abstractmethod
    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        """The models' log marginal likelihoods, up to one constant."""

    @abstractmethod
    def columns_and_shares(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each model's k and q in `linear_twin`."""

    @property
    def linear_twin(self) -> Regression:
        """A linear model of which a g-prior says the same. Priors tune themselves on it."""
        return self.regression

    def tuned(self, method: str, stopping: Stopping, workers: Workers) -> Self:
        pilots = []

        def pilot(prior: Prior) -> PilotFit:
            pilots.append(self.pilot_fit(prior, method, stopping, workers))
            return pilots[-1]

        prior = self.prior.tuned(self.linear_twin, pilot)
        seed = stopping.seed if any(np.isnan(fit.log_evidence) for fit in pilots) else None
        return self if prior is self.prior else replace(self, prior=prior, tuning_seed=seed)

    def pilot_fit(self, prior: Any, method: str, stopping: Stopping, workers: Workers) -> PilotFit:
        """The fit under a trial prior."""
        trial = replace(self, prior=prior)
        posterior = trial.solve(method, stopping, workers)
        models, weights, _ = posterior.sample.thinned(_PILOT_MODELS)
        log_evidence = np.nan if posterior.run else posterior.log_evidence
        return PilotFit(*trial.columns_and_shares(models), weights, log_evidence)

    def log_probs(self, posterior: Posterior, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_evidence = self.log_evidence(models)
        log_weights = log_evidence + self.space.log_prior(models)
        return np.minimum(log_weights - posterior.log_evidence, 0.0), log_evidence

    def notes(self, posterior: Posterior) -> list[str]:
        if np.isnan(posterior.log_evidence):
            return ["The posterior is too diffuse to estimate single models' probabilities."]
        return []
