"""Sample the posterior over models, for any prior that the exact engine takes."""

import numpy as np
from scipy import special

from bayesvs.compiled.simd import WIDTH, aligned, padded
from bayesvs.linear.collapsed.starts import (
    hinted_models,
    largest_models,
    random_regular_model,
    scouted_models,
)
from bayesvs.linear.collapsed.sweep_kernel import (
    OVERFLOW,
    TOO_GOOD,
    TOO_LARGE,
    WORK,
    Chain,
    CollapsedTarget,
    sweep,
)
from bayesvs.linear.evidence import MIN_Q, LinearEvidence
from bayesvs.linear.evidence_lookup import EvidenceTable
from bayesvs.linear.evidence_table import tabulate
from bayesvs.search import bits
from bayesvs.search.chains import (
    CHAINS,
    Segment,
    Stopping,
    calibrated,
    run_chains,
    size_probabilities,
)
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.rules import Rules
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

_TABLE_ERROR = 1e-5
_N_TOP = 1000
_N_PEAKS = 8
_CLIMB_SWEEPS = 8
# The flips that jumps propose in an average sweep.
_JUMP_FLIPS = 0.5
# No chain starts at a peak whose log weight is this far below the highest.
_NEGLIGIBLE = 20.0


def sample_models(
    evidence: LinearEvidence, space: ModelSpace, stopping: Stopping, workers: Workers
) -> Posterior:
    sampler = CollapsedSampler(evidence, space)
    sampler.find_peaks(stopping.seed, workers)
    draws = run_chains(sampler, stopping, workers)
    inclusion = np.clip(draws.means, 0.0, 1.0)
    weighted = calibrated(draws.models, draws.states, inclusion)
    firsts, which = bits.distinct(draws.models)
    sample = Sample.of(draws.models[firsts], np.bincount(which, weighted.weights))
    log_weights = draws.states[firsts, 0]
    log_total = _log_total(which, log_weights, sample.weights)

    top = sample.models[np.argsort(-log_weights, kind="stable")[:_N_TOP]]
    top, top_weights = sampler.ranked(np.vstack([top, sampler.peaks]))
    # The listed models cannot hold more than the whole posterior.
    log_total = np.maximum(log_total, special.logsumexp(top_weights))
    return Posterior(
        method="mcmc",
        inclusion=inclusion,
        size_probs=size_probabilities(sample, space.n_terms),
        entropy=float(np.maximum(log_total - sample.weights @ log_weights, 0.0)),
        log_evidence=float(log_total),
        top_models=top,
        top_log_probs=top_weights - log_total,
        sample=sample,
        run=draws.run,
    )


def _log_total(which: np.ndarray, log_weights: np.ndarray, shares: np.ndarray) -> float:
    """The log of the sum of all models' weights, by capture and recapture.

    It is the known weight of the models that the other chains saw, over the share of its time
    that a chain spent in them. NaN if the chains hardly met.
    """
    counts = np.bincount(which)
    per_draw = shares / counts
    known, recaptured, meetings = [], 0.0, 0
    for own in np.split(which, CHAINS):
        is_seen = counts > np.bincount(own, minlength=len(counts))
        again = own[is_seen[own]]
        known.append(special.logsumexp(log_weights[is_seen]))
        recaptured += per_draw[again].sum() / per_draw[own].sum()
        meetings += len(again)
    if meetings < 10:
        return np.nan
    return float(special.logsumexp(known) - np.log(recaptured))


class CollapsedSampler:
    """Metropolised Gibbs flips, informed swaps and jumps, averaging conditional probabilities."""

    def __init__(self, evidence: LinearEvidence, space: ModelSpace) -> None:
        self.evidence, self.space = evidence, space
        factor = evidence.unit_factor
        # A rare excursion shows in the error only once it has happened, so cheap runs are longer.
        self.first_batch = 256 if factor.size < 10_000 else 64 if factor.size < 100_000 else 16
        self.n_climbs = 24 if factor.size < 100_000 else 4
        self.peaks = np.empty((0, bits.n_words(space.n_terms)), dtype=np.int64)
        steps = np.diff(np.flatnonzero(space.log_size[: space.max_terms + 1] > -np.inf))
        rows, columns = factor.shape
        wide = np.pad(factor, [(0, 0), (0, padded(columns) - columns)])
        panels = aligned(wide.size // WIDTH, WIDTH)
        panels[:] = wide.reshape(rows, -1, WIDTH).transpose(1, 0, 2).reshape(-1, WIDTH)
        ridge = np.pad(evidence.unit_ridge[None] ** 2, [(0, 0), (0, wide.shape[1] - columns + 1)])
        self.target = CollapsedTarget(
            panels=panels,
            n_rows=rows,
            y=columns - 1,
            q_start=padded(columns),
            a_start=padded(columns) + padded(rows),
            ridge=np.empty((1, 0)) if evidence.ridge is None else ridge,
            along_y=factor[None, :, -1] @ wide,
            log_factors=evidence.term_factors + space.log_odds,
            min_pivots=evidence.min_pivots,
            determinant_power=evidence.prior.uses_determinant / 2,
            min_q=0.0,
            order=np.array(space.with_parents_first(range(space.n_terms)), dtype=np.int64),
            summit=np.empty(0, dtype=np.int64),
            jumps=self.peaks,
            jump_rates=np.empty(0),
            gaps=np.unique(steps[steps > 1]).astype(np.int64),
        )
        # The table grows when a chain runs off it: a wide design could need a huge one.
        self.max_k, self.min_q = 64, 1e-4
        self.table: EvidenceTable | None = None

    def ranked(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct models that the prior allows, best first, and their log weights."""
        models = models[bits.distinct(models)[0]]
        log_weights = self.evidence.log_evidence(models) + self.space.log_prior(models)
        order = np.argsort(-log_weights, kind="stable")[: np.sum(log_weights > -np.inf)]
        return models[order], log_weights[order]

    def find_peaks(self, seed: int, workers: Workers) -> None:
        """Climb from many models to the posterior's peaks, and let chains jump between those."""
        design, space, rng = self.evidence.design, self.space, np.random.default_rng(seed)

        def climbed(starts: list[np.ndarray]) -> list[np.ndarray]:
            self._cover(starts)
            tasks = [(model, _CLIMB_SWEEPS, _CLIMB_SWEEPS, rng.integers(2**63)) for model in starts]
            return [segment.state for segment in self.advance(tasks, workers, greedy=True)]

        ends = climbed(
            [
                *self.ranked(scouted_models(design, space))[0][: self.n_climbs // 4],
                *(random_regular_model(design, space, rng) for _ in range(self.n_climbs)),
                *largest_models(design, space, rng),
                *hinted_models(design, space, bits.pack_terms([space.smallest], space.n_terms)[0]),
            ]
        )
        ends += climbed(hinted_models(design, space, self.ranked(np.array(ends))[0][0]))
        peaks, heights = self.ranked(np.array(ends))
        apart = _far_apart(peaks, space.n_terms)
        peaks, heights = peaks[apart], heights[apart]
        jumps = peaks[1:] ^ peaks[0]
        # A low peak may be broad, so it keeps a share of the jumps.
        shares = np.maximum(np.exp((heights[1:] - heights[0]) / 4), 0.1)
        lengths = bits.totals(jumps, np.ones(space.n_terms))
        rates = _JUMP_FLIPS * shares / max(shares.sum(), 1) / lengths
        self.target = self.target._replace(summit=peaks[0].copy(), jumps=jumps, jump_rates=rates)
        self.peaks = peaks[heights >= heights[0] - _NEGLIGIBLE]

    def start(self, chain: int, rng: np.random.Generator) -> np.ndarray:
        """Every other chain starts at a peak, and the rest at random."""
        peak = self.peaks[chain // 2 % len(self.peaks)]
        model = random_regular_model(self.evidence.design, self.space, rng) if chain % 2 else peak
        self._cover([model])
        return model

    def advance(self, tasks: list[tuple], workers: Workers, greedy: bool = False) -> list[Segment]:
        while True:
            if self.table is None:
                self.table = self._tabulate()
            shared = self.target, self.space.rules, self.table, greedy
            outcomes = list(workers.map(_advance, ((*shared, *task) for task in tasks)))
            overflow = np.bitwise_or.reduce([0, *(flags for _, flags in outcomes)])
            if not overflow:
                return [segment for segment, _ in outcomes]
            self.max_k *= 2 if overflow & TOO_LARGE else 1
            self.min_q **= 2 if overflow & TOO_GOOD else 1
            self.table = None

    def _cover(self, models: list[np.ndarray]) -> None:
        """See to it that these models are on the table."""
        if models:
            k, q, _ = self.evidence.statistics(np.array(models))
            if k.max() > self.max_k:
                self.max_k, self.table = 2 * int(k.max()), None
            if q.min() < self.min_q:
                self.min_q, self.table = q.min() / 100, None

    def _tabulate(self) -> EvidenceTable:
        ks, lowest = self.space.column_counts, self.evidence.min_q
        min_q = max(self.min_q, lowest, MIN_Q)
        self.target = self.target._replace(min_q=min_q if min_q > lowest else 0.0)
        return tabulate(self.evidence, ks[ks <= self.max_k], min_q, _TABLE_ERROR)


def _far_apart(models: np.ndarray, n_terms: int) -> list[int]:
    """The first few of the models, skipping any that is only a swap away from one before."""
    kept, ones = [0], np.ones(n_terms)
    sizes = bits.totals(models, ones)
    for row in range(1, len(models)):
        distances = bits.totals(models[kept] ^ models[row], ones)
        if not np.any((distances == 2) & (sizes[kept] == sizes[row])):
            kept.append(row)
    return kept[:_N_PEAKS]


def _advance(
    target: CollapsedTarget,
    rules: Rules,
    table: EvidenceTable,
    greedy: bool,
    model: np.ndarray,
    sweeps: int,
    every: int,
    seed: np.random.SeedSequence | int,
) -> tuple[Segment, int]:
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
        before=np.empty_like(model),
        proposal=np.empty_like(model),
    )
    sums, log_weights = np.zeros(n_terms), np.empty(sweeps // every)
    models = np.empty((sweeps // every, len(model)), dtype=np.int64)
    rng = np.random.default_rng(seed)
    sweep(target, rules, table, chain, rng, sweeps, every, greedy, sums, models, log_weights)
    segment = Segment(chain.model, sums, models, log_weights[:, None], float(chain.counts[WORK]))
    return segment, int(chain.counts[OVERFLOW])
