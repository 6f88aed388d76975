"""The linear model under a prior that integrates out, and the choice of its engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesvs.linear import classical, closed_form
from bayesvs.linear.collapsed.sampler import sample_collapsed
from bayesvs.linear.enumeration import lowest
from bayesvs.linear.enumeration.cost import MAX_ENUMERATED_COLUMNS, cost_per_model, is_quick
from bayesvs.linear.enumeration.engine import N_TOP, enumerate_models
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.gibbs.problem import pilot_posterior
from bayesvs.linear.subsets.model_search import SubsetSearch
from bayesvs.linear.wide_terms import wide_terms
from bayesvs.priors.base import MarginalPrior, PilotFit, Prior
from bayesvs.priors.models import ModelWeights
from bayesvs.search import bits
from bayesvs.search.chains import Stopping
from bayesvs.search.counting import describe_count
from bayesvs.search.marginal_problem import MarginalProblem
from bayesvs.search.mixture import Mixture, affordable_components
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.problem import ModelSearch, warn_if_unconverged
from bayesvs.search.workers import Workers

MAX_ENUMERATED = 2**45


@dataclass(frozen=True, eq=False)
class LinearProblem(MarginalProblem):
    """Each model's evidence has a closed form, so models can be summed or sampled alone."""

    @cached_property
    def evidence(self) -> LinearEvidence:
        return LinearEvidence(self.regression, self.prior)

    def reweighted(self, model_weights: ModelWeights) -> Self:
        problem = super().reweighted(model_weights)
        # The evidence does not depend on them, and its table can be dear to make again.
        vars(problem)["evidence"] = self.evidence
        return problem

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        return self.evidence.log_evidence(models)

    def columns_and_shares(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.evidence.statistics(models)[:2]

    def pilot_fit(
        self, prior: Prior, method: str, stopping: Stopping, workers: Workers
    ) -> PilotFit:
        if isinstance(prior, MarginalPrior):
            return super().pilot_fit(prior, method, stopping, workers)
        posterior = pilot_posterior(self.regression, prior, stopping, workers)
        return PilotFit(hypervariances=posterior.hypervariances)

    def solve(
        self,
        method: str,
        stopping: Stopping,
        workers: Workers,
        n_top: int | None = None,
        joint: bool = False,
    ) -> Posterior:
        design, is_unbounded = self.design, self.prior.unbounded
        if is_unbounded and design.rank < design.dof:
            design.refuse_exact_fit(np.arange(len(design.terms)))
        evidence, space = self.evidence, self.space
        if method == "auto" and closed_form.applies(evidence, space):
            posterior = closed_form.closed_form(evidence, space, n_top or N_TOP, joint)
        elif method == "enumerate" or (
            method == "auto" and is_quick(evidence, space, self.count[0])
        ):
            self._require_enumerable()
            posterior = enumerate_models(evidence, space, self.count[0], workers, n_top, joint)
        else:
            posterior = sample_collapsed(evidence, space, stopping, workers)
            warn_if_unconverged(posterior, design)
        if is_unbounded and design.rank >= design.dof:
            design.refuse_exact_fit(bits.terms_in(posterior.top_models[0]))
        return posterior

    def exact_probabilities(self, workers: Workers) -> Posterior:
        return enumerate_models(self.evidence, self.space, self.count[0], workers, moments=False)

    def _require_enumerable(self) -> None:
        count, is_exact = self.count
        if count > MAX_ENUMERATED:
            raise ValueError(
                f"method='enumerate' takes at most 2^45 models, and there are "
                f"{'' if is_exact else 'up to '}{describe_count(count)}. Use method='mcmc' or "
                "'auto', or set max_size."
            )
        if cost_per_model(self.evidence, self.space) == np.inf:
            raise ValueError(
                f"method='enumerate' takes at most {MAX_ENUMERATED_COLUMNS:,} candidate columns, "
                f"not {self.design.n_columns:,}, unless a few factors hold nearly all of them. "
                "Use method='mcmc' or 'auto'."
            )

    def mixture(self, sample: Sample, components: int) -> Mixture:
        widths = self.design.widths.copy()
        wide_columns = widths[wide := wide_terms(self.design)].sum()
        widths[wide] = 0
        k = sample.weights @ bits.totals(sample.models, widths)
        count = affordable_components(components, k, max(len(self.design.factor) - wide_columns, 1))
        return self.evidence.mixture(sample.thinned(max(count, 1)), count)

    def conditional(self, model: np.ndarray, seed: int) -> Mixture:
        return self.evidence.mixture(Sample.of(model[None], np.ones(1)), 10_000)

    def model_means(self, models: np.ndarray) -> np.ndarray:
        return self.evidence.means(models)

    def full_model(self) -> Mixture | None:
        return classical.full_model(self.design)

    def goodness(self, models: np.ndarray) -> dict[str, np.ndarray]:
        return classical.goodness(self.design, models)

    def search(self, posterior: Posterior) -> ModelSearch:
        is_small = posterior.method == "enumerate" and self.space.n_terms <= lowest.MAX_TERMS
        kind = lowest.EnumeratedSearch if is_small else SubsetSearch
        return kind(self, posterior, self.evidence)
