"""The linear model under a continuous spike, whose models have no closed form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear import classical
from bayesvs.linear.gibbs.base_sampler import GibbsSampler
from bayesvs.linear.gibbs.bimodal_sampler import BimodalSampler
from bayesvs.linear.gibbs.ssvs_sampler import SSVSSampler
from bayesvs.linear.subsets.model_search import SubsetSearch
from bayesvs.priors import SSVS, ContinuousSpikeSlab, Prior
from bayesvs.search import bits
from bayesvs.search.chains import Stopping
from bayesvs.search.mixture import Mixture, affordable_components
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.problem import ModelSearch, Problem, warn_if_unconverged
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

#: The priors that have a sampler of their own.
SAMPLERS: dict[type, type[GibbsSampler]] = {ContinuousSpikeSlab: BimodalSampler, SSVS: SSVSSampler}


def _sampler(prior: Prior, design: Regression, space: ModelSpace) -> GibbsSampler:
    kind = next(SAMPLERS[base] for base in type(prior).__mro__ if base in SAMPLERS)
    return kind(prior, design, space)


def pilot_posterior(
    design: Regression, prior: Prior, stopping: Stopping, workers: Workers
) -> Posterior:
    """The posterior under the prior's own model prior, for another prior to tune itself on."""
    allowed = ModelSpace.unweighted(design, design.dof - prior.spare_dof, None)
    space = allowed.weighted(prior.default_model_prior().log_weights(design))
    posterior = _sampler(prior, design, space).posterior(stopping, workers)
    warn_if_unconverged(posterior, design)
    return posterior


@dataclass(frozen=True, eq=False)
class GibbsProblem(Problem):
    """A model's probability is its share of the draws."""

    @cached_property
    def sampler(self) -> GibbsSampler:
        return _sampler(self.prior, self.design, self.space)

    def tuned(self, method: str, stopping: Stopping, workers: Workers) -> Self:
        return replace(self, prior=self.prior.tabulated(self.design))

    def solve(
        self,
        method: str,
        stopping: Stopping,
        workers: Workers,
        n_top: int | None = None,
        joint: bool = False,
    ) -> Posterior:
        if method == "enumerate":
            raise ValueError(
                f"method='enumerate' cannot fit {type(self.prior).__name__}, whose models have "
                "no closed form. Use method='auto' or 'mcmc'."
            )
        posterior = self.sampler.posterior(stopping, workers)
        warn_if_unconverged(posterior, self.design)
        return posterior

    def log_probs(self, posterior: Posterior, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_probs = np.append(posterior.top_log_probs, -np.inf)[
            bits.find(models, posterior.top_models)
        ]
        drawn = np.where(log_probs > -np.inf, log_probs, np.nan)
        return log_probs, drawn - self.space.log_prior(models)

    def mixture(self, sample: Sample, components: int) -> Mixture:
        count = affordable_components(components, self.design.n_columns, len(self.design.factor))
        return self.sampler.mixture(sample.thinned(max(count, 1)))

    def conditional(self, model: np.ndarray, seed: int) -> Mixture:
        space = self.allowed.only(bits.terms_in(model))
        sampler = _sampler(self.prior, self.design, space)
        draws = sampler.single_chain(sampler.first_batch, 64 * sampler.first_batch, seed)
        weights = np.full(len(draws.models), 1 / len(draws.models))
        return self.mixture(Sample(draws.models, weights, draws.states), len(weights))

    def full_model(self) -> Mixture | None:
        return classical.full_model(self.design)

    def goodness(self, models: np.ndarray) -> dict[str, np.ndarray]:
        return classical.goodness(self.design, models)

    def search(self, posterior: Posterior) -> ModelSearch:
        return SubsetSearch(self, posterior)
