"""Sample the posterior over models, for any prior that the exact engine takes."""

from functools import partial

import numpy as np
from scipy import special

from bayesvs.compiled.simd import aligned, padded
from bayesvs.linear.collapsed import schedule
from bayesvs.linear.collapsed.basis import WORK, Columns
from bayesvs.linear.collapsed.chain import OVERFLOW, TOO_GOOD, TOO_LARGE, Weights, new_chain
from bayesvs.linear.collapsed.controls import controlled
from bayesvs.linear.collapsed.groups import neighbourhoods
from bayesvs.linear.collapsed.starts import hinted_models, pruned_models, random_regular_model
from bayesvs.linear.collapsed.sweep_kernel import PROBABILITY, SQUARED_DRIFT, Moves, Record, sweep
from bayesvs.linear.collapsed.tableau import first_tableau
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.evidence_table import tabulate
from bayesvs.search import bits
from bayesvs.search.chains import Segment, Stopping, run_chains
from bayesvs.search.posterior import Posterior
from bayesvs.search.sampled import sampled_posterior
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

_TABLE_ERROR = 1e-5
_N_PEAKS = 8
_CLIMB_SWEEPS, _MAX_ROUNDS = 8, 8
# Inner products are kept for this many columns, or more if they take less room than the data.
_MAX_GRAM_COLUMNS = 2500
# No chain starts at a peak whose log weight is this far below the highest.
_NEGLIGIBLE = 20.0


def sample_collapsed(
    evidence: LinearEvidence, space: ModelSpace, stopping: Stopping, workers: Workers
) -> Posterior:
    sampler = CollapsedSampler(evidence, space)
    sampler.find_peaks(stopping.seed, workers)
    adapt = partial(sampler.adapt, workers=workers)
    draws = run_chains(sampler, stopping, workers, adapt, controlled)
    return sampled_posterior(draws, space.n_terms, sampler.ranked, sampler.peaks)


class CollapsedSampler:
    """Metropolised Gibbs flips, informed swaps and jumps, averaging conditional probabilities."""

    def __init__(self, evidence: LinearEvidence, space: ModelSpace) -> None:
        self.evidence, self.space = evidence, space
        self.columns = _columns(evidence)
        self.moves = self._plain = schedule.plain_moves(space)
        size = evidence.design.factor.size
        # A rare excursion shows in the error only once it has happened, so cheap runs are longer.
        self.first_batch = 32 if size > 100_000 else 1024 if 1000 < size < 10_000 else 256
        self.n_climbs = 12 if size < 100_000 else 4
        #: The peaks that matter, and all between which chains can jump.
        self.peaks = self._summits = self.moves.jumps
        # The table grows when a chain runs off it: a wide design could need a huge one.
        self.max_k, self.min_q = 64, 1e-4
        self._weights: Weights | None = None

    def ranked(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct models that the prior allows, best first, and their log weights."""
        return bits.ranked(models, self._log_weights)

    def _log_weights(self, models: np.ndarray) -> np.ndarray:
        return self.evidence.log_evidence(models) + self.space.log_prior(models)

    def find_peaks(self, seed: int, workers: Workers) -> None:
        """Climb from many models to the posterior's peaks, and fit the moves to those."""
        design, space, rng = self.evidence.design, self.space, np.random.default_rng(seed)
        near = neighbourhoods(self.columns, has_full_model=design.rank <= 0.8 * design.dof)
        hinted = partial(hinted_models, design, space, near)
        starts = [random_regular_model(design, space, rng) for _ in range(self.n_climbs)]
        starts += pruned_models(self.evidence, space) + hinted(space.smallest)
        peaks, heights = self._climbed(starts, self.peaks, rng, workers)
        # One group of terms can hide another, so hints are sought for as long as they lead higher.
        for _ in range(_MAX_ROUNDS):
            height, starts = heights[0], hinted(bits.terms_in(peaks[0]).tolist())
            peaks, heights = self._climbed(starts, peaks, rng, workers)
            if heights[0] < height + 1:
                break
        self._settle_on(peaks, heights, rng, workers)

    def adapt(
        self,
        means: np.ndarray,
        models: list[np.ndarray],
        rng: np.random.Generator,
        workers: Workers,
    ) -> list[np.ndarray]:
        """Fit the moves to the means by chain and batch, and to any new peak; free trapped chains.

        A region's log weight is its models' mean log weight plus their entropy, which is at most
        that of independent terms. Where even that is far below one known model, a chain is wasted.
        """
        means = means.reshape(*means.shape[:2], 3, -1)
        overall = means.mean(axis=(0, 1))
        peaks, heights = self._climbed(models, self._summits, rng, workers)
        self._settle_on(peaks, heights, rng, workers, overall[PROBABILITY])
        self.moves = schedule.with_period(self.moves, overall[PROBABILITY], overall[SQUARED_DRIFT])
        probs, current = np.clip(means[:, -1, PROBABILITY], 0, 1), np.array(models)
        most = np.sum(special.entr(probs) + special.entr(1 - probs), axis=1)
        most += self._log_weights(current)
        return list(np.where(most[:, None] < heights[0] - _NEGLIGIBLE, peaks[0], current))

    def _climbed(
        self,
        starts: list[np.ndarray],
        known: np.ndarray,
        rng: np.random.Generator,
        workers: Workers,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The known peaks and those above the starts, best first, and their log weights."""
        self._cover(starts)
        tasks = [(model, _CLIMB_SWEEPS, _CLIMB_SWEEPS, rng.integers(2**63)) for model in starts]
        moves = self._plain._replace(greedy=True, swap_rates=np.ones(1))
        return self.ranked(np.vstack([known, *(s.state for s in self._run(moves, tasks, workers))]))

    def _settle_on(
        self,
        peaks: np.ndarray,
        heights: np.ndarray,
        rng: np.random.Generator,
        workers: Workers,
        probs: np.ndarray | float = 0.0,
    ) -> None:
        apart = _far_apart(peaks)
        self._summits, heights = peaks[apart], heights[apart]
        self.peaks = self._summits[heights >= heights[0] - _NEGLIGIBLE]
        # A term that is likely near any peak must be offered flips, wherever the chains have been.
        tasks = [(peak, 1, 1, rng.integers(2**63)) for peak in self.peaks]
        segments = self._run(self._plain, tasks, workers)
        near_peaks = np.max([s.sums[: self.space.n_terms] for s in segments], axis=0)
        moves = schedule.with_jumps(self._plain, self._summits, heights)
        probs = np.maximum(probs, near_peaks / 2)
        self.moves = schedule.with_rates(moves, self.space, self.columns, probs)

    def start(self, chain: int, rng: np.random.Generator) -> np.ndarray:
        """Every other chain starts at a peak, and the rest at random."""
        peak = self.peaks[chain // 2 % len(self.peaks)]
        model = random_regular_model(self.evidence.design, self.space, rng) if chain % 2 else peak
        self._cover([model])
        return model

    def advance(
        self, tasks: list[tuple], workers: Workers, reversible: bool = False
    ) -> list[Segment]:
        """Run each ``(model, sweeps, keep_every, seed)``.

        If `reversible`, the step from one kept draw to the next obeys detailed balance, so that it
        can serve as a proposal for another posterior.
        """
        return self._run(self.moves._replace(reversible=reversible), tasks, workers)

    def _run(self, moves: Moves, tasks: list[tuple], workers: Workers) -> list[Segment]:
        while True:
            weights = self._weights = self._weights or self._tabulate()
            outcomes = list(workers.map(_advance, ((weights, moves, *task) for task in tasks)))
            overflow = np.bitwise_or.reduce([0, *(flags for _, flags in outcomes)])
            if not overflow:
                return [segment for segment, _ in outcomes]
            self.max_k *= 2 if overflow & TOO_LARGE else 1
            self.min_q **= 2 if overflow & TOO_GOOD else 1
            self._weights = None

    def _cover(self, models: list[np.ndarray]) -> None:
        """See to it that these models are on the table."""
        if models:
            k, q, _ = self.evidence.statistics(np.array(models))
            if k.max() >= self.max_k:
                self.max_k, self._weights = int(1.25 * k.max()) + 16, None
            if q.min() < self.min_q:
                self.min_q, self._weights = q.min() / 100, None

    def _tabulate(self) -> Weights:
        evidence, space = self.evidence, self.space
        ks = space.column_counts[space.column_counts <= self.max_k]
        min_q = max(self.min_q, evidence.min_q)
        return Weights(
            columns=self.columns,
            first_tableau=first_tableau(self.columns.gram, evidence.design.dof),
            rules=space.rules,
            table=tabulate(evidence.prior, evidence.design, ks, min_q, _TABLE_ERROR),
            log_factors=evidence.term_factors + space.log_odds,
            min_pivots=evidence.min_pivots,
            determinant_power=evidence.prior.uses_determinant / 2,
            min_q=min_q if min_q > evidence.min_q else 0.0,
        )


def _columns(evidence: LinearEvidence) -> Columns:
    factor = evidence.unit_factor
    rows, count = factor.shape
    data = aligned(count, padded(rows))
    data[:, :rows], data[:, rows:] = factor.T, 0.0
    gram = data @ data.T if count <= max(rows, _MAX_GRAM_COLUMNS) else np.empty((0, 0))
    return Columns(data, gram, data @ data[-1], np.append(evidence.unit_ridge**2, 0.0))


def _far_apart(models: np.ndarray) -> list[int]:
    """The first few of the models, skipping any that is only a swap away from one before."""
    kept, sizes = [0], bits.sizes(models)
    for row in range(1, len(models)):
        distances = bits.sizes(models[kept] ^ models[row])
        if not np.any((distances == 2) & (sizes[kept] == sizes[row])):
            kept.append(row)
    return kept[:_N_PEAKS]


def _advance(
    weights: Weights,
    moves: Moves,
    model: np.ndarray,
    sweeps: int,
    every: int,
    seed: np.random.SeedSequence | int,
) -> tuple[Segment, int]:
    chain, kept = new_chain(weights, model), sweeps // every
    models = np.empty((kept, len(model)), dtype=np.int64)
    record = Record(np.zeros((3, len(moves.order))), models, np.empty(kept))
    sweep(weights, moves, chain, np.random.default_rng(seed), sweeps, record)
    work = float(chain.basis.tallies[WORK])
    segment = Segment(chain.model, record.sums.ravel(), models, record.log_weights[:, None], work)
    return segment, int(chain.counts[OVERFLOW])
