"""What the Gibbs samplers for continuous spikes share.

Every column is in every model, so a "model" is the set of terms in the slab. Given that and a
few variances, the coefficients are normal: each kept draw is one component of their posterior.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayesvs.design.regression import Regression
from bayesvs.design.triangular import triangular
from bayesvs.exceptions import DataError
from bayesvs.linear.least_squares import LeastSquaresFits
from bayesvs.search import bits
from bayesvs.search.chains import (
    CHAINS,
    Segment,
    Stopping,
    calibrated,
    run_chains,
    size_probabilities,
)
from bayesvs.search.mixture import Components, Mixture
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.random_models import random_model
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

MAX_GIBBS_COLUMNS = 500


class GibbsSampler(ABC):
    """A chain's state is its model and a vector of variances, of which the last is the error's."""

    #: Runs a segment, given `target`, the rules and a task. A plain function, so that it travels.
    run: Callable[..., Segment]
    target: Any
    #: The variances to start from, which the chains take in turn.
    first_states: list[np.ndarray]

    def __init__(self, prior: Any, design: Regression, space: ModelSpace) -> None:
        self.prior, self.space, self.design = prior, space, design
        if self.design.n_columns > MAX_GIBBS_COLUMNS:
            raise DataError(
                f"{type(prior).__name__} takes at most {MAX_GIBBS_COLUMNS} candidate columns, not "
                f"{self.design.n_columns}: a sweep factors them all. Use the default prior."
            )
        possible = space.possible_sizes
        if len(possible) <= np.ptp(possible):
            raise ValueError(
                f"model_prior skips a model size, and the sampler for {type(prior).__name__} "
                "cannot cross the gap. Give the sizes between a small probability."
            )
        columns = self.design.n_columns
        self.first_batch = 256 if columns <= 50 else 32 if columns <= 200 else 8
        #: Whether a rule can keep one term out until another has left. Flips then mix badly.
        self.needs_swaps = bool(space.is_limited or possible[0] > 0 or self.design.conflicts)

    @abstractmethod
    def prior_rows(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """For each draw, ``[A | A mean]`` where ``A'A`` is the prior precision; and sigma^2."""

    def start(self, chain: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The chains start at sizes from the largest down to the smallest."""
        size = round(self.space.max_terms * (1 - chain / (CHAINS - 1)))
        variances = self.first_states[chain % len(self.first_states)]
        return random_model(self.space, size, rng), variances

    def advance(self, tasks: list[tuple], workers: Workers) -> list[Segment]:
        shared = self.target, self.space.rules
        return list(workers.map(self.run, ((*shared, *task) for task in tasks)))

    def single_chain(self, burn_in: int, sweeps: int, seed: int) -> Segment:
        """One chain of a fixed length, whose `sums` are averages."""
        first, second, third = np.random.SeedSequence(seed).spawn(3)
        state = self.start(0, np.random.default_rng(first))
        state = self.run(self.target, self.space.rules, state, burn_in, burn_in, second).state
        segment = self.run(self.target, self.space.rules, state, sweeps, 1, third)
        return segment._replace(sums=segment.sums / sweeps)

    def posterior(self, stopping: Stopping, workers: Workers) -> Posterior:
        draws, n_terms = run_chains(self, stopping, workers), self.space.n_terms
        inclusion = np.clip(draws.means[:n_terms], 0.0, 1.0)
        sample = calibrated(draws.models, draws.states, inclusion)
        firsts, which = bits.distinct(sample.models)
        shares = np.bincount(which, sample.weights)
        order = np.argsort(-shares, kind="stable")
        return Posterior(
            method="mcmc",
            inclusion=inclusion,
            size_probs=size_probabilities(sample, n_terms),
            entropy=_entropy(shares, np.bincount(which)),
            log_evidence=np.nan,
            top_models=sample.models[firsts[order]],
            top_log_probs=np.log(shares[order]),
            # With equal models side by side, thinning keeps their shares.
            sample=sample.take(np.argsort(which, kind="stable")),
            run=draws.run,
            hypervariances=draws.means[n_terms:] if len(draws.means) > n_terms else None,
        )

    def mixture(self, sample: Sample) -> Mixture:
        factor, columns = self.design.factor, self.design.n_columns
        step, batches = max(1, 1_000_000 // factor.size // 2), []
        for start in range(0, len(sample.weights), step):
            part = sample.take(slice(start, start + step))
            rows, sigma2 = self.prior_rows(part)
            data = np.broadcast_to(factor, (len(rows), *factor.shape))
            stacked = np.concatenate([data, rows * np.sqrt(sigma2)[:, None, None]], axis=1)
            everything = np.tile(np.arange(columns), (len(rows), 1))
            fits = LeastSquaresFits(np.arange(len(rows)), everything, triangular(stacked))
            dof = np.full(len(rows), np.inf)
            batches.append(Components(part.weights, everything, *fits.solve(), sigma2, dof))
        return Mixture(batches, columns)


def _entropy(shares: np.ndarray, counts: np.ndarray) -> float:
    """NaN if the draws miss much of the posterior: about the share of them that occur once."""
    is_covered = np.sum(counts == 1) < 0.1 * counts.sum()
    return float(special.entr(shares).sum()) if is_covered else np.nan
