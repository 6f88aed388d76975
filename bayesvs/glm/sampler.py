"""Sample a GLM's posterior over models, with pools that the surrogate's sampler proposes.

A reversible chain on the surrogate is run both ways from the current model, which lands at a
random place in the path. Choosing from that pool in proportion to r, the true weight over the
surrogate's, leaves the posterior as it is. Averages take the whole pool at those
weights, less the error that the same pool makes on the surrogate, where the answer is better
known. Then a flip on the true weights alone reaches whatever the surrogate rules out.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesvs.glm.surrogate import Surrogate, Target, calibrated_surrogate
from bayesvs.linear.collapsed.sampler import CollapsedSampler
from bayesvs.search import bits
from bayesvs.search.chains import CHAINS, Segment, Stopping, run_chains
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.sampled import sampled_posterior
from bayesvs.search.workers import Workers

_POOL = 64
_FLIPS = 8
_TRIAL, _FLATTER = 2**12, 0.6
_PILOT_DRAWS, _PILOT_THINNING = 40, 4
# In multiplications, what it costs to weigh a model apart from its fit.
_OVERHEAD = 1e5


def sample_by_pools(target: Target, stopping: Stopping) -> Posterior:
    rng = np.random.default_rng(stopping.seed)

    def draw(surrogate: Surrogate) -> Sample:
        models = np.vstack([segment.models for segment in _pilot(surrogate, target, rng)[1]])
        firsts, which = bits.distinct(models)
        return Sample.of(models[firsts], np.bincount(which).astype(float))

    surrogate, peaks = calibrated_surrogate(target, draw, checked=True)
    sampler = PoolSampler(target, surrogate, peaks, rng)
    trial = replace(stopping, max_sweeps=min(stopping.max_sweeps or _TRIAL, _TRIAL))
    draws = run_chains(sampler, trial, target.workers)
    if not draws.run.converged and trial != stopping:
        # Chains stick where the surrogate underrates models, which a flatter one mends. But with
        # many terms that wastes fits, so it has to show that it does about as well.
        if (error := draws.run.mcse.max()) > 2 * stopping.mcse:
            flatter = PoolSampler(target, surrogate.tempered(_FLATTER), peaks, rng)
            if run_chains(flatter, trial, target.workers).run.mcse.max() < 1.3 * error:
                sampler = flatter
        draws = run_chains(sampler, stopping, target.workers)
    return sampled_posterior(draws, target.space.n_terms, target.ranked, sampler.peaks)


def _pilot(
    surrogate: Surrogate, target: Target, rng: np.random.Generator
) -> tuple[CollapsedSampler, list[Segment]]:
    """The surrogate's sampler, and a short run of it from its peaks."""
    sampler = CollapsedSampler(*surrogate)
    sampler.find_peaks(int(rng.integers(2**32)), target.workers)
    sweeps, peaks = _PILOT_DRAWS * _PILOT_THINNING, sampler.peaks
    tasks = [
        (peaks[chain % len(peaks)], sweeps, _PILOT_THINNING, rng.integers(2**63))
        for chain in range(CHAINS)
    ]
    return sampler, sampler.advance(tasks, target.workers, reversible=True)


class PoolSampler:
    """A `Sampler` for which a sweep is one draw of a pool, and so one fit at the most."""

    first_batch = _POOL

    def __init__(
        self, target: Target, surrogate: Surrogate, peaks: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.target, self.surrogate, self.space = target, surrogate, target.space
        self.proposer, segments = _pilot(surrogate, target, rng)
        self.peaks = np.vstack([peaks, self.proposer.peaks])
        self.flips = bits.single_terms(self.space.n_terms)
        models = np.vstack([segment.models for segment in segments])
        fitter = target.evidence.fitter
        self.fit_work = fitter.work(fitter.widths(models).mean()) + _OVERHEAD
        sweep_work = sum(segment.work for segment in segments) / len(models) / _PILOT_THINNING
        self.thinning = int(np.clip(self.fit_work / sweep_work / 2, 1, 32))
        # The surrogate's error says less of the pool's, the more that r varies.
        log_ratios = target.log_weights(models) - surrogate.log_weights(models)
        log_ratios = log_ratios[log_ratios > -np.inf]
        self.log_usual_ratio = log_ratios.mean() - log_ratios.var() / 2

    def start(self, chain: int, rng: np.random.Generator) -> np.ndarray:
        """Half start at the best model, since a chain forgets a poor start within one pool."""
        return self.peaks[0 if chain % 2 else (1 + chain // 2) % len(self.peaks)]

    def advance(self, tasks: list[tuple], workers: Workers) -> list[Segment]:
        _, sweeps, every, _ = tasks[0]
        models = np.array([task[0] for task in tasks])
        rngs = [np.random.default_rng(task[3]) for task in tasks]
        size, sums = min(sweeps, _POOL), np.zeros((len(tasks), self.space.n_terms))
        draws, draw_weights = [], []
        for _ in range(sweeps // size):
            pools, log_weights, probs, means = self._pools(models, size, rngs, workers)
            sums += size * means
            picks = np.array(
                [rng.choice(size + 1, size + 1, p=p) for rng, p in zip(rngs, probs, strict=True)]
            )
            chains = np.arange(len(tasks))[:, None]
            draws.append(pools[chains, picks[:, 1:]])
            draw_weights.append(log_weights[chains, picks[:, 1:]])
            models = self._flipped(pools[chains[:, 0], picks[:, 0]], rngs)
        kept, weights = (np.hstack(parts)[:, every - 1 :: every] for parts in (draws, draw_weights))
        work = sweeps * (1.5 * self.fit_work + 4 * _OVERHEAD)
        return [
            Segment(*own[:3], own[3][:, None], work)
            for own in zip(models, sums, kept, weights, strict=True)
        ]

    def _pools(
        self, models: np.ndarray, size: int, rngs: list[np.random.Generator], workers: Workers
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each chain: its pool, their log weights and chances, and each term's mean."""
        n_terms, tasks, owners = self.space.n_terms, [], []
        for chain, (model, rng) in enumerate(zip(models, rngs, strict=True)):
            before = int(rng.integers(size + 1))
            for draws in filter(None, (before, size - before)):
                tasks.append((model, draws * self.thinning, self.thinning, rng.integers(2**63)))
                owners.append(chain)
        segments = self.proposer.advance(tasks, workers, reversible=True)
        drawn = np.vstack([segment.models for segment in segments]).reshape(len(models), size, -1)
        pools = np.hstack([models[:, None], drawn])
        flat = pools.reshape(-1, models.shape[1])
        log_rough = np.vstack([segment.states[:, :1] for segment in segments]).reshape(-1, size)
        log_rough = np.column_stack([self.surrogate.log_weights(models), log_rough])
        log_weights = self.target.log_weights(flat).reshape(log_rough.shape)

        log_ratios = log_weights - log_rough
        log_totals = special.logsumexp(log_ratios, axis=1, keepdims=True)
        probs = np.exp(log_ratios - log_totals)
        held = bits.unpack(flat, n_terms).reshape(*probs.shape, n_terms)
        conditional = np.zeros((len(models), n_terms))
        np.add.at(conditional, owners, [segment.sums[:n_terms] for segment in segments])
        # A pool's chance is the surrogate's times its mean r, so over that its error has mean 0.
        errors = held.mean(axis=1) - conditional / (size * self.thinning)
        trust = np.exp(self.log_usual_ratio - log_totals) * (size + 1)
        return pools, log_weights, probs, np.einsum("cp,cpt->ct", probs, held) - trust * errors

    def _flipped(self, models: np.ndarray, rngs: list[np.random.Generator]) -> np.ndarray:
        """A Metropolis step that flips one of a few random terms, better ones likelier."""
        n_terms = self.space.n_terms
        flips = self.flips[[rng.choice(n_terms, min(_FLIPS, n_terms), False) for rng in rngs]]
        uniforms = np.array([rng.random(2) for rng in rngs])

        def cumulative_chances(centres: np.ndarray) -> np.ndarray:
            stars = np.hstack([centres[:, None], centres[:, None] ^ flips])
            log_weights = self.target.log_weights(stars.reshape(-1, centres.shape[1]))
            log_weights = log_weights.reshape(len(stars), -1)
            with np.errstate(invalid="ignore"):  # A chain with nowhere to go proposes no model.
                gains = np.fmin(log_weights[:, 1:] - log_weights[:, :1], 0.0)
            return np.cumsum(np.exp(gains), axis=1)

        there = cumulative_chances(models)
        picks = np.argmax(there > uniforms[:, :1] * there[:, -1:], axis=1)
        proposals = models ^ flips[np.arange(len(models)), picks]
        accepted = uniforms[:, 1] * cumulative_chances(proposals)[:, -1] < there[:, -1]
        return np.where(accepted[:, None], proposals, models)
