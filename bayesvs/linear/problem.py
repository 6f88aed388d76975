"""A design, its priors and its limits; the choice of engine; and what follows from a posterior."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesvs.design.design import Design
from bayesvs.exceptions import ConvergenceWarning, warn
from bayesvs.linear import closed_form
from bayesvs.linear.collapsed.sampler import sample_models
from bayesvs.linear.enumeration.engine import N_TOP, cost_per_model, enumerate_models
from bayesvs.linear.enumeration.model_by_model import MAX_ENUMERATED_COLUMNS
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.gibbs.base_sampler import GibbsSampler
from bayesvs.linear.gibbs.bimodal_sampler import BimodalSampler
from bayesvs.linear.gibbs.ssvs_sampler import SSVSSampler
from bayesvs.linear.subsets.best_subsets import Criterion
from bayesvs.priors.base import MarginalPrior, PilotFit, Prior
from bayesvs.priors.models import ModelWeights
from bayesvs.search import bits
from bayesvs.search.chains import Stopping
from bayesvs.search.counting import count_models
from bayesvs.search.mixture import Mixture
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

MAX_ENUMERATED = 2**45
# 2^28 models of one-column terms cost a little less than this: a second or two.
_AUTO_COST = 8 * 2**28
_GIBBS_SAMPLERS: dict[str, type[GibbsSampler]] = {"bimodal": BimodalSampler, "ssvs": SSVSSampler}
# A mixture gets fewer components when they are so large that they would exceed either.
_MIXTURE_FLOATS, _MIXTURE_WORK = 2e7, 3e9


@dataclass(frozen=True, eq=False)
class Problem:
    """All that decides a posterior. `tuning_seed` is set if the prior was tuned by sampling."""

    design: Design
    prior: Prior
    weights: ModelWeights
    max_size: int | None = None
    tuning_seed: int | None = None

    @cached_property
    def allowed(self) -> ModelSpace:
        """The models that the design and the limits allow, whatever the model prior says."""
        return ModelSpace.unweighted(self.design, self.prior.spare_dof, self.max_size)

    @cached_property
    def space(self) -> ModelSpace:
        return self.allowed.weighted(self.weights)

    @cached_property
    def count(self) -> tuple[int, bool]:
        """The number of models, and whether that is exact rather than an upper bound."""
        return count_models(self.space)

    @cached_property
    def law(self) -> LinearEvidence | GibbsSampler:
        """What turns models into a posterior for the coefficients."""
        if isinstance(self.prior, MarginalPrior):
            return LinearEvidence(self.design, self.prior)
        return _GIBBS_SAMPLERS[self.prior.sampler](self.prior, self.space)

    def tuned(self, method: str, stopping: Stopping, workers: Workers) -> "Problem":
        """The problem once its prior has estimated what it takes from the data."""
        runs = []

        def pilot(prior: Prior) -> PilotFit:
            trial = replace(self, prior=prior)
            if prior.owns_model_prior:
                weights = prior.default_model_prior().log_weights(self.design)
                trial = replace(trial, weights=weights, max_size=None)
            posterior = trial.solve(method if trial.is_marginal else "auto", stopping, workers)
            runs.append(posterior.run)
            sample, (k, q) = posterior.sample.thinned(4096), np.empty((2, 0))
            if isinstance(trial.law, LinearEvidence):
                k, q, _ = trial.law.statistics(sample.models)
            log_evidence = np.nan if posterior.run else posterior.log_evidence
            estimates = posterior.hypervariances
            return PilotFit(
                k, q, sample.weights, log_evidence, k if estimates is None else estimates
            )

        prior = self.prior.tuned(self.design, pilot)
        seed = stopping.seed if any(runs) else None
        return self if prior is self.prior else replace(self, prior=prior, tuning_seed=seed)

    @property
    def is_marginal(self) -> bool:
        return isinstance(self.prior, MarginalPrior)

    def solve(
        self,
        method: str,
        stopping: Stopping,
        workers: Workers,
        n_top: int = N_TOP,
        joint: bool = False,
    ) -> Posterior:
        """The posterior by "enumerate", by "mcmc", or by what suits the problem."""
        law, space = self.law, self.space
        if isinstance(law, GibbsSampler):
            if method == "enumerate":
                raise ValueError(
                    f"method='enumerate' cannot fit {type(self.prior).__name__}, whose models have "
                    "no closed form. Use method='auto' or 'mcmc'."
                )
            return _checked(law.posterior(stopping, workers), self.design)
        if method == "auto" and closed_form.applies(law, space):
            return closed_form.closed_form(law, space, n_top, joint)
        if method == "enumerate":
            self._require_enumerable()
        elif method == "mcmc" or not self._is_quick():
            return _checked(sample_models(law, space, stopping, workers), self.design)
        return enumerate_models(law, space, self.count[0], workers, n_top, joint)

    def _is_quick(self) -> bool:
        count = self.count[0]
        return count <= _AUTO_COST and count * cost_per_model(self.space) <= _AUTO_COST

    def _require_enumerable(self) -> None:
        count, is_exact = self.count
        if count > MAX_ENUMERATED:
            raise ValueError(
                f"method='enumerate' takes at most 2^45 models, and there are "
                f"{'' if is_exact else 'up to '}{describe_count(count)}. Use method='mcmc' or "
                "'auto', or set max_size."
            )
        if cost_per_model(self.space) == np.inf:
            raise ValueError(
                f"method='enumerate' takes at most {MAX_ENUMERATED_COLUMNS:,} candidate columns, not "
                f"{self.design.n_columns:,}. Use method='mcmc' or 'auto'."
            )

    def criterion(self) -> Criterion | None:
        """A model's log weight, if its size and its fit alone decide that."""
        law, space = self.law, self.space
        if (
            not isinstance(law, LinearEvidence)
            or law.prior.uses_determinant
            or law.ridge is not None
        ):
            return None
        if law.term_factors.any() or space.fixed.any() or np.ptp(space.log_odds) > 0:
            return None
        return lambda sizes, ks, q: (
            law.prior.log_marginal(self.design, ks, q)
            + space.log_size[sizes]
            + sizes * space.log_odds[0]
        )

    def mixture(self, sample: Sample, components: int) -> Mixture:
        """The coefficients' posterior, from about that many of the sample's models."""
        k = self.law.typical_k(sample) + 1
        work = (len(self.design.factor) + 3 * k) * k**2
        affordable = int(min(components, _MIXTURE_FLOATS / k**2, _MIXTURE_WORK / work))
        return self.law.mixture(sample.thinned(max(affordable, 1)), affordable)

    def conditional(self, model: np.ndarray, seed: int) -> Mixture:
        """The coefficients' posterior in one model."""
        if isinstance(self.law, LinearEvidence):
            return self.law.mixture(Sample.of(model[None], np.ones(1)), 10_000)
        sampler = type(self.law)(self.prior, self.allowed.only(bits.members(model[None])[1]))
        segment = sampler.single_chain(sampler.first_batch, 64 * sampler.first_batch, seed)
        weights = np.full(len(segment.models), 1 / len(segment.models))
        return self.mixture(Sample(segment.models, weights, segment.states), len(weights))

    def log_probs(self, posterior: Posterior, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The models' log posterior probabilities, and their log evidence up to a constant."""
        log_prior = self.space.log_prior(models)
        if isinstance(self.law, LinearEvidence):
            log_evidence = self.law.log_evidence(models)
            return np.minimum(log_evidence + log_prior - posterior.log_evidence, 0.0), log_evidence
        # A continuous spike has no closed form: a model's probability is its share of the draws.
        _, which = bits.distinct(np.vstack([posterior.top_models, models]))
        known = np.full(which.max() + 1, -np.inf)
        known[which[: len(posterior.top_models)]] = posterior.top_log_probs
        log_probs = known[which[len(posterior.top_models) :]]
        return log_probs, np.where(log_probs > -np.inf, log_probs, np.nan) - log_prior


def describe_count(count: int) -> str:
    """A number of models, which may be far too large for a float."""
    if count < 10**13:
        return f"{count:,}"
    digits = math.log10(count)
    return f"{10 ** (digits % 1):.2f}e+{int(digits)}"


def _checked(posterior: Posterior, design: Design) -> Posterior:
    run = posterior.run
    if run is not None and not run.converged:
        hint = " With so few rows, models that nearly interpolate trap the chains: set max_size."
        warn(
            f"The sampler stopped at its cap, after {run.chains * run.sweeps_trace[-1]:,} sweeps. "
            f"The inclusion probability of {design.terms[run.mcse.argmax()]!r} has a Monte Carlo "
            f"error of {run.mcse.max():.2g}, above mcse={run.target:g}. Raise max_sweeps or mcse, "
            f"and look at plot_convergence().{hint if design.n_columns >= design.dof else ''}",
            ConvergenceWarning,
        )
    return posterior
