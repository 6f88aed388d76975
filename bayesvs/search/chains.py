"""The driver that every sampler shares: several chains, run until the error is small."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayesvs.search import bits
from bayesvs.search.posterior import Run, Sample
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

CHAINS = 8
MAX_SWEEPS = 2**23
# In multiplications, which kernels count as they go: about a minute, and a few tenths of a second.
_MAX_WORK = 6e11
_CALL_WORK = 1e9
# Each chain is held in 8 to 16 equal batches, of which the first is burn-in.
_BATCHES = 8
_DRAWS_PER_BATCH = 256
# The first batch is cut to this, since it is thrown away. Merging lengthens it if the run is long.
_MAX_WARM_UP = 256


class Segment(NamedTuple):
    """Consecutive sweeps of one chain.

    `sums` adds up, over sweeps, each term's conditional inclusion probability and then anything
    else that the sampler averages. `models` and `states` are the draws that were kept.
    """

    state: Any
    sums: np.ndarray
    models: np.ndarray
    states: np.ndarray
    work: float


class Sampler(Protocol):
    space: ModelSpace
    #: The sweeps in a first batch, a power of two.
    first_batch: int

    def start(self, chain: int, rng: np.random.Generator) -> Any:
        """A chain's first state. The chains should start far apart."""

    def advance(self, tasks: list[tuple], workers: Workers) -> list[Segment]:
        """Run each ``(state, sweeps, keep_every, seed)``."""


@dataclass(frozen=True)
class Stopping:
    mcse: float = 0.0025
    seed: int = 0
    max_sweeps: int | None = None


class Draws(NamedTuple):
    """The averages of `Segment.sums`, and the draws of all chains after burn-in."""

    means: np.ndarray
    models: np.ndarray
    states: np.ndarray
    run: Run


def run_chains(
    sampler: Sampler,
    stopping: Stopping,
    workers: Workers,
    adapt: Callable[[np.ndarray, list, np.random.Generator], list] | None = None,
    sharpen: Callable[[np.ndarray, np.ndarray, int], np.ndarray] | None = None,
) -> Draws:
    """Add a batch to every chain until the error is below the target, or the cap is reached.

    `adapt` takes the means of `Segment.sums` by chain and batch, the chains' states and a
    generator, and returns the states to go on from. It is called after the first batch and whenever
    the batches double in length. That is ever more seldom, so the averages keep their limit.

    `sharpen` takes the means by chain and batch, the draws and a batch's length, and returns means
    that vary less.
    """
    seeds = np.random.SeedSequence(stopping.seed)
    states = [sampler.start(c, np.random.default_rng(s)) for c, s in enumerate(seeds.spawn(CHAINS))]
    n_terms, cap = sampler.space.n_terms, stopping.max_sweeps or MAX_SWEEPS
    max_work = np.inf if stopping.max_sweeps else _MAX_WORK
    # A tighter target keeps more draws, so that means and sds improve with it.
    kept = _DRAWS_PER_BATCH * _floor_power(np.clip(Stopping.mcse / stopping.mcse, 1, 3) ** 2)
    length = min(sampler.first_batch, _floor_power(cap / CHAINS / _BATCHES))
    batches: list[list[Segment]] = [[] for _ in range(CHAINS)]
    trace, sweeps, work, precision = [], 0, 0.0, 0.0

    with workers.bar("Sampling") as report:
        while True:
            every, parts = max(1, length // kept), []
            left = length if sweeps else min(length, _MAX_WARM_UP)
            while left:
                # Short calls keep Ctrl-C prompt. Their length follows counted work, not a clock.
                affordable = _floor_power(_CALL_WORK * sweeps * CHAINS / work) if work else 2
                step = min(left, max(affordable, every))
                children = seeds.spawn(CHAINS)
                tasks = [(state, step, every, s) for state, s in zip(states, children, strict=True)]
                parts.append(sampler.advance(tasks, workers))
                states = [segment.state for segment in parts[-1]]
                left, sweeps = left - step, sweeps + step
                work += sum(segment.work for segment in parts[-1])
                report(max(precision, sweeps * CHAINS / cap, work / max_work))
            for chain, segments in zip(batches, zip(*parts, strict=True), strict=True):
                chain.append(_joined(segments))

            count = len(batches[0])
            is_full = count == 2 * _BATCHES
            capped = (sweeps + length * (1 + is_full)) * CHAINS > cap or work >= max_work
            if count >= (3 if capped else _BATCHES):
                means = np.array([[batch.sums for batch in c[1:]] for c in batches]) / length
                if sharpen:
                    models = np.vstack([batch.models for c in batches for batch in c[1:]])
                    means = sharpen(means, models, length)
                mcse = _error(means[..., :n_terms])
                trace.append((sweeps, means[..., :n_terms].mean(axis=(0, 1)), mcse.max()))
                if mcse.max() < stopping.mcse or capped:
                    break
                precision = (stopping.mcse / mcse.max()) ** 2
            if adapt and (is_full or count == 1):
                sums = np.array([[batch.sums for batch in c] for c in batches])
                means = sums[:, 1:] / length if is_full else sums / sweeps
                states = adapt(means, states, np.random.default_rng(seeds.spawn(1)[0]))
            if is_full:
                # Merging batches in pairs keeps memory flat, and lets the burn-in grow.
                stride, length = 2 if length >= kept else 1, 2 * length
                batches = [
                    [_joined(c[i : i + 2], stride) for i in range(0, count, 2)] for c in batches
                ]

    draws = _joined([batch for chain in batches for batch in chain[1:]])
    run = Run(stopping.seed, CHAINS, stopping.mcse, mcse, *map(np.array, zip(*trace, strict=True)))
    return Draws(means.mean(axis=(0, 1)), draws.models, draws.states, run)


def _floor_power(value: float) -> int:
    return 1 << int(np.log2(max(value, 1)))


def _joined(segments: Sequence[Segment], stride: int = 1) -> Segment:
    _, sums, models, states, work = zip(*segments, strict=True)
    return Segment(
        None,
        np.sum(sums, axis=0),
        np.vstack(models)[::stride],
        np.vstack(states)[::stride],
        sum(work),
    )


def _error(means: np.ndarray) -> np.ndarray:
    """The standard error of the grand mean, from batch means by chain, batch and term."""
    chains, batches = means.shape[:2]
    by_batch = means.std(axis=(0, 1), ddof=1) / np.sqrt(chains * batches)
    by_chain = means.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(chains)
    # Batches understate the error of chains that disagree; chains alone give a noisy estimate.
    return np.where(by_chain > 1.75 * by_batch, by_chain, by_batch)


def calibrated(models: np.ndarray, states: np.ndarray, inclusion: np.ndarray) -> Sample:
    """Draws, reweighted so that their inclusion frequencies meet the more accurate `inclusion`."""
    rows, terms = bits.members(models)
    counts = np.bincount(terms, minlength=len(inclusion))
    # A stable sort of short integers is by radix, and takes linear time.
    by_term = np.argsort(terms.astype(np.min_scalar_type(len(counts))), kind="stable")
    holders = np.split(rows[by_term], np.cumsum(counts))
    weights, total = np.ones(len(models)), float(len(models))
    for term in np.tile(np.flatnonzero(np.minimum(counts, len(models) - counts) >= 20), 3):
        mass, wanted = weights[holders[term]].sum(), np.clip(inclusion[term], 1e-9, 1 - 1e-9)
        factor = np.clip(wanted / (1 - wanted) * (total - mass) / mass, 0.5, 2)
        weights[holders[term]] *= factor
        total += (factor - 1) * mass
    return Sample(models, weights / weights.sum(), states)


def size_probabilities(sample: Sample, n_terms: int) -> np.ndarray:
    return np.bincount(bits.sizes(sample.models), sample.weights, minlength=n_terms + 1)
