"""Sample the posterior over models, for any prior that the exact engine takes."""

import numpy as np
from scipy import special

from bayesvs.engines import bits
from bayesvs.engines.best_subsets import best_subsets
from bayesvs.engines.chains import (
    Stopping,
    Stretch,
    calibrated,
    random_model,
    run_chains,
    size_probabilities,
)
from bayesvs.engines.collapsed_kernel import (
    OVERFLOW,
    TOO_GOOD,
    TOO_LARGE,
    WORK,
    Chain,
    Target,
    sweep,
)
from bayesvs.engines.least_squares import is_singular
from bayesvs.engines.likelihood import MIN_Q, Likelihood
from bayesvs.engines.posterior import Posterior, Sample
from bayesvs.engines.primitives import Rules, Table
from bayesvs.engines.simd import WIDTH, aligned, padded
from bayesvs.engines.space import ModelSpace
from bayesvs.engines.table import tabulate
from bayesvs.engines.workers import Workers

_TABLE_ERROR = 1e-5
_N_TOP = 1000
_SCOUTING_WORK = 10**7
_LARGEST_START = 60


def sample_models(
    likelihood: Likelihood, space: ModelSpace, stopping: Stopping, workers: Workers
) -> Posterior:
    draws = run_chains(CollapsedSampler(likelihood, space), stopping, workers)
    inclusion = np.clip(draws.means, 0.0, 1.0)
    weighted = calibrated(draws.models, draws.states, inclusion)
    firsts, which = bits.distinct(draws.models)
    sample = Sample.of(draws.models[firsts], np.bincount(which, weighted.weights))
    log_weights = draws.states[firsts, 0]
    log_total = _log_total(which, log_weights, sample.weights)

    top = sample.models[np.argsort(-log_weights, kind="stable")[:_N_TOP]]
    top_weights = likelihood.log_evidence(top) + space.log_prior(top)
    order = np.argsort(-top_weights, kind="stable")
    # The listed models cannot hold more than the whole posterior.
    log_total = np.maximum(log_total, special.logsumexp(top_weights))
    return Posterior(
        method="mcmc",
        inclusion=inclusion,
        size_probs=size_probabilities(sample, space.n_terms),
        entropy=float(np.maximum(log_total - sample.weights @ log_weights, 0.0)),
        log_evidence=float(log_total),
        top_models=top[order],
        top_log_probs=top_weights[order] - log_total,
        sample=sample,
        run=draws.run,
    )


def _log_total(which: np.ndarray, log_weights: np.ndarray, shares: np.ndarray) -> float:
    """Capture and recapture: the known weight of the models that half of the chains saw, over
    the share of the time that the others spent in them. NaN if they hardly met.
    """
    halves = np.array_split(which, 2)
    per_draw = shares / np.bincount(which)
    known, recaptured, meetings = [], 0.0, 0
    for seen, others in halves, halves[::-1]:
        again = others[np.isin(others, seen)]
        known.append(log_weights[np.unique(seen)])
        recaptured += per_draw[again].sum() / per_draw[others].sum()
        meetings += len(again)
    if meetings < 10:
        return np.nan
    return float(special.logsumexp(np.concatenate(known)) - np.log(recaptured))


class CollapsedSampler:
    """Metropolised Gibbs flips and informed swaps, averaging conditional probabilities."""

    def __init__(self, likelihood: Likelihood, space: ModelSpace) -> None:
        self.likelihood, self.space = likelihood, space
        design, factor = space.design, likelihood.unit_factor
        self.first_batch = 64 if factor.size < 100_000 else 16
        # A short search finds terms that help only together, which single flips are slow to find.
        scouted = best_subsets(space, range(space.n_terms), _SCOUTING_WORK)
        models = scouted.models[scouted.ks <= max(design.dof // 2, 1)]
        log_weights = likelihood.log_evidence(models) + space.log_prior(models)
        self.scouted = models[log_weights.argmax()] if log_weights.max() > -np.inf else None
        rows, columns = factor.shape
        wide = np.pad(factor, [(0, 0), (0, padded(columns) - columns)])
        panels = aligned(wide.size // WIDTH, WIDTH)
        panels[:] = wide.reshape(rows, -1, WIDTH).transpose(1, 0, 2).reshape(-1, WIDTH)
        ridge = np.pad(likelihood.unit_ridge[None] ** 2, [(0, 0), (0, wide.shape[1] - columns + 1)])
        self.target = Target(
            panels=panels,
            n_rows=rows,
            y=columns - 1,
            q_start=padded(columns),
            a_start=padded(columns) + padded(rows),
            ridge=np.empty((1, 0)) if likelihood.ridge is None else ridge,
            along_y=factor[None, :, -1] @ wide,
            log_factors=likelihood.term_factors + space.log_odds,
            min_pivots=likelihood.min_pivots,
            determinant_power=likelihood.prior.uses_determinant / 2,
            min_q=0.0,
        )
        # The table grows when a chain runs off it: a wide design could need a huge one.
        self.max_k, self.min_q = 0, 1e-4
        self.table: Table | None = None

    def start(self, chain: int, rng: np.random.Generator) -> np.ndarray:
        """Two chains start at the best model that is known, and the others at random."""
        design = self.space.design
        most = min(self.space.max_terms, design.dof // 2, _LARGEST_START)
        for attempt in range(20):
            model = random_model(self.space, most >> attempt, rng)
            model = self.scouted if chain < 2 and self.scouted is not None else model
            terms = bits.members(model[None])[1]
            if not is_singular(design, terms):
                break
        self.max_k = max(self.max_k, int(design.widths[terms].sum() + 2 * design.widths.max()), 64)
        self.min_q = min(self.min_q, self.likelihood.statistics(model[None])[1][0] / 100)
        return model

    def advance(self, tasks: list[tuple], workers: Workers) -> list[Stretch]:
        while True:
            if self.table is None:
                self.table = self._tabulate()
            shared = self.target, self.space.rules, self.table
            outcomes = list(workers.map(_advance, ((*shared, *task) for task in tasks)))
            overflow = np.bitwise_or.reduce([flags for _, flags in outcomes])
            if not overflow:
                return [stretch for stretch, _ in outcomes]
            self.max_k *= 2 if overflow & TOO_LARGE else 1
            self.min_q **= 2 if overflow & TOO_GOOD else 1
            self.table = None

    def _tabulate(self) -> Table:
        ks, lowest = self.space.column_counts, self.likelihood.min_q
        min_q = max(self.min_q, lowest, MIN_Q)
        self.target = self.target._replace(min_q=min_q if min_q > lowest else 0.0)
        return tabulate(self.likelihood, ks[ks <= self.max_k], min_q, _TABLE_ERROR)


def _advance(
    target: Target,
    rules: Rules,
    table: Table,
    model: np.ndarray,
    sweeps: int,
    every: int,
    seed: np.random.SeedSequence,
) -> tuple[Stretch, int]:
    n_terms, widest = len(rules.fixed), np.diff(rules.starts).max()
    chain = Chain(
        model=model.copy(),
        basis=aligned(len(table.scale) + 1, target.a_start + target.q_start),
        active=np.empty(len(table.scale), dtype=np.int64),
        residuals=aligned(2, target.q_start),
        counts=np.zeros(4, dtype=np.int64),
        scores=np.zeros(2),
        along=np.empty(len(table.scale)),
        block=np.empty((widest + 1, widest)),
        odds=np.empty(n_terms),
    )
    sums, log_weights = np.zeros(n_terms), np.empty(sweeps // every)
    models = np.empty((sweeps // every, len(model)), dtype=np.int64)
    rng = np.random.default_rng(seed)
    sweep(target, rules, table, chain, rng, sweeps, every, sums, models, log_weights)
    stretch = Stretch(chain.model, sums, models, log_weights[:, None], float(chain.counts[WORK]))
    return stretch, int(chain.counts[OVERFLOW])
