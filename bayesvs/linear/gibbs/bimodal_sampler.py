"""The Gibbs sampler of Ishwaran and Rao for their continuous bimodal prior.

Two blocks are larger than theirs, which leaves the posterior as it is and mixes faster: the
slab's share w is integrated out, and each indicator is drawn together with its tau^2.
"""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, kernel
from bayesvs.compiled.linear_algebra import cholesky, residual_sum
from bayesvs.design.regression import Regression
from bayesvs.linear.gibbs.base_sampler import GibbsSampler
from bayesvs.linear.gibbs.recording import ChainRecord, keep_draw
from bayesvs.priors.continuous import ContinuousSpikeSlab, check_squarable
from bayesvs.search.chains import Segment
from bayesvs.search.posterior import Sample
from bayesvs.search.rules import Rules, holds, model_size, prior_log_odds, random_swap, toggle
from bayesvs.search.space import ModelSpace

_SWAPS_PER_SWEEP = 2
# Under this v0, a coefficient seldom wanders into the spike by itself.
_NARROW_SPIKE = 1e-4


class BimodalTarget(NamedTuple):
    """``z ~ N(X beta, sigma^2 I)``, where `factor` is that of ``[X z]`` and `gram` its square."""

    factor: np.ndarray
    gram: np.ndarray
    v0: float
    a1: float
    a2: float
    noise_shape: float
    noise_rate: float
    needs_swaps: bool


@kernel
def _sweep(
    target: BimodalTarget,
    rules: Rules,
    rng: np.random.Generator,
    sweeps: int,
    every: int,
    record: ChainRecord,
    lower: np.ndarray,
) -> None:
    """The record's `variances` are each term's hypervariance and then sigma^2."""
    model, variances, sums = record.model, record.variances, record.sums
    n_terms, columns = len(rules.fixed), len(lower) - 1
    beta = lower[columns]
    for done in range(sweeps):
        if target.needs_swaps:
            _swap(target, rules, rng, model, variances, lower)
        if target.v0 < _NARROW_SPIKE:
            _flip(target, rules, rng, model, variances, lower)
        # With P = L L' and c under it, beta = L'^-1 (L^-1 c + noise).
        _factorize(target, rules, variances, lower)
        for j in range(columns):
            beta[j] += rng.standard_normal()
        for j in range(columns - 1, -1, -1):
            solved = beta[j] = beta[j] / lower[j, j]
            for i in range(np.uint64(j)):
                beta[i] -= solved * lower[j, i]

        size, k = model_size(rules, model)
        for term in range(n_terms):
            width, half_square = rules.starts[term + 1] - rules.starts[term], 0.0
            for j in range(rules.starts[term], rules.starts[term + 1]):
                half_square += beta[j] ** 2 / 2
            shape = target.a1 + width / 2
            # gamma is inverse gamma, with this rate in the slab and that one in the spike.
            slab, spike = target.a2 + half_square, target.a2 * target.v0 + half_square
            log_odds = shape * np.log(spike / slab) - target.a1 * np.log(target.v0)
            prob = 1.0 / (1.0 + np.exp(-log_odds - prior_log_odds(rules, model, term, size, k)))
            in_slab = rng.random() < prob
            if in_slab != holds(model, 0, term):
                toggle(model, 0, term)
                size, k = size + 2 * in_slab - 1, k + (2 * in_slab - 1) * width
            variances[term] = (slab if in_slab else spike) / rng.standard_gamma(shape)
            sums[term] += prob
            mean = (prob * slab + (1 - prob) * spike) / (shape - 1)
            sums[n_terms + term] += mean if shape > 1 else variances[term]

        rss = residual_sum(target.factor, beta)
        variances[n_terms] = (target.noise_rate + rss / 2) / rng.standard_gamma(target.noise_shape)
        if (done + 1) % every == 0:
            keep_draw(record, done // every)


@helper
def _factorize(
    target: BimodalTarget, rules: Rules, variances: np.ndarray, lower: np.ndarray
) -> None:
    """Fill `lower` with the Cholesky factor L of beta's precision, and with L^-1 c under it."""
    n_terms, columns = len(rules.fixed), len(lower) - 1
    precision, least = 1.0 / variances[n_terms], np.inf
    for i in range(columns + 1):
        for j in range(min(i + 1, columns)):
            lower[i, j] = target.gram[i, j] * precision
    for term in range(n_terms):
        least = min(least, 1.0 / variances[term])
        for j in range(rules.starts[term], rules.starts[term + 1]):
            lower[j, j] += 1.0 / variances[term]
    cholesky(lower, columns, columns + 1, least)


@helper
def _log_evidence(
    target: BimodalTarget, rules: Rules, variances: np.ndarray, lower: np.ndarray
) -> float:
    """Of the hypervariances given sigma^2, with beta integrated out."""
    _factorize(target, rules, variances, lower)
    total = 0.0
    for term in range(len(rules.fixed)):
        for j in range(rules.starts[term], rules.starts[term + 1]):
            total += lower[-1, j] ** 2 / 2 - np.log(lower[j, j] * np.sqrt(variances[term]))
    return total


@helper
def _swap(
    target: BimodalTarget,
    rules: Rules,
    rng: np.random.Generator,
    model: np.ndarray,
    variances: np.ndarray,
    lower: np.ndarray,
) -> None:
    """Let a few random pairs of terms trade their indicators and their hypervariances."""
    # A fixed, even number of swaps between duplicates would undo itself.
    for _ in range(1 + int(rng.random() * _SWAPS_PER_SWEEP)):
        gone, come = random_swap(rules, model, rng)
        if gone < 0:
            continue
        gain = rules.log_odds[come] - rules.log_odds[gone]
        gain -= _log_evidence(target, rules, variances, lower)
        variances[gone], variances[come] = variances[come], variances[gone]
        if np.log(rng.random()) < gain + _log_evidence(target, rules, variances, lower):
            toggle(model, 0, gone)
            toggle(model, 0, come)
        else:
            variances[gone], variances[come] = variances[come], variances[gone]


@helper
def _flip(
    target: BimodalTarget,
    rules: Rules,
    rng: np.random.Generator,
    model: np.ndarray,
    variances: np.ndarray,
    lower: np.ndarray,
) -> None:
    """Let a random term change sides and keep its tau^2, with beta integrated out."""
    term, (size, k) = int(rng.random() * len(rules.fixed)), model_size(rules, model)
    sign, before = 1 - 2 * holds(model, 0, term), variances[term]
    gain = sign * prior_log_odds(rules, model, term, size, k)
    gain -= _log_evidence(target, rules, variances, lower)
    variances[term] = before / target.v0 if sign > 0 else before * target.v0
    if np.log(rng.random()) < gain + _log_evidence(target, rules, variances, lower):
        toggle(model, 0, term)
    else:
        variances[term] = before


def _run(
    target: BimodalTarget,
    rules: Rules,
    state: tuple,
    sweeps: int,
    every: int,
    seed: np.random.SeedSequence,
) -> Segment:
    rows = len(target.gram)
    record = ChainRecord.blank(state, 2 * len(rules.fixed), sweeps // every)
    _sweep(
        target, rules, np.random.default_rng(seed), sweeps, every, record, np.empty((rows, rows))
    )
    passes = 1 + 2 * _SWAPS_PER_SWEEP * target.needs_swaps + 2 * (target.v0 < _NARROW_SPIKE)
    return record.segment(work=sweeps * passes * (rows**3 / 6 + 40 * rows**2))


class BimodalSampler(GibbsSampler):
    run = staticmethod(_run)

    def __init__(self, prior: ContinuousSpikeSlab, design: Regression, space: ModelSpace) -> None:
        super().__init__(prior, design, space)
        # Rescaled, y sqrt(n)/s has the variance n sigma^2. The kernel sees it over sqrt(n).
        self.beta_unit = prior.hypervariance_unit(design)
        spread = np.array([prior.a2 * prior.v0 / (prior.a1 + 1), prior.a2]) ** 0.5
        check_squarable("v0, a1 or a2", np.array([spread, 1 / np.maximum(spread, 1e-300)]))
        self.noise_unit = self.beta_unit * design.nobs if prior.rescaled else 1.0
        units = np.append(np.full(design.n_columns, self.beta_unit), 1.0) / self.noise_unit
        factor = np.ascontiguousarray(design.factor * np.sqrt(units))
        shape, rate = prior.noise_prior
        self.target = BimodalTarget(
            factor=factor,
            gram=factor.T @ factor,
            v0=float(prior.v0),
            a1=float(prior.a1),
            a2=float(prior.a2),
            noise_shape=shape + (design.dof + 1) / 2,
            noise_rate=float(rate),
            needs_swaps=self.needs_swaps,
        )
        # Coefficients far beyond the slab can give two peaks: one in its tails, and one that calls
        # them all noise. Chains start at both, so that they disagree if they cannot cross.
        beta = np.linalg.lstsq(factor[:, :-1], factor[:, -1], rcond=1e-10)[0]
        squares = np.add.reduceat(beta**2, design.starts[:-1])
        usual = np.full(space.n_terms, prior.a2 / prior.a1)
        noise = max(design.full_rss, 1e-12 * design.null_rss) / design.dof / self.noise_unit
        self.first_states = [np.append(gamma, noise) for gamma in (usual + squares, usual)]

    def prior_rows(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        variances = np.repeat(sample.states[:, :-1], self.design.widths, axis=1) * self.beta_unit
        columns = self.design.n_columns
        rows = np.eye(columns, columns + 1) / np.sqrt(variances)[:, :, None]
        return rows, sample.states[:, -1] * self.noise_unit
