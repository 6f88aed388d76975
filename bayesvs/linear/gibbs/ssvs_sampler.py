"""Stochastic search variable selection, with the coefficients integrated out of the search.

Given sigma^2, the prior is K more rows of data: ``[X / sigma; A / scale]``, where a column's
scale is 1 in the spike and c in the slab. So each column has two versions, and flipping an
indicator swaps one for the other in a QR decomposition. Unlike the plain Gibbs sampler, which
must wait for a coefficient to wander into the spike, this mixes as well at any c.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from scipy import special

from bayesvs.compiled.jit import helper, inlined, kernel
from bayesvs.compiled.linear_algebra import residual_sum, rotate
from bayesvs.compiled.simd import WIDTH, aligned, load, padded, store
from bayesvs.design.design import Design
from bayesvs.linear.gibbs.base_sampler import GibbsSampler
from bayesvs.linear.gibbs.recording import ChainRecord, keep_draw
from bayesvs.priors.ssvs import SSVS
from bayesvs.search import bits
from bayesvs.search.chains import Segment
from bayesvs.search.posterior import Sample
from bayesvs.search.rules import Rules, holds, model_size, prior_log_odds, random_swap, toggle
from bayesvs.search.space import ModelSpace

_SWAPS_PER_SWEEP = 2
_LEAP_RATE = 0.2


class SSVSTarget(NamedTuple):
    factor: np.ndarray  # of [X, y - X mean]
    spike_root: np.ndarray
    slab_ratios: np.ndarray
    dof: float
    codes: np.ndarray  # their sum over a model's terms indexes the next three
    noise_shape: np.ndarray
    noise_rate: np.ndarray
    noise_constant: np.ndarray
    needs_swaps: bool
    leap_range: tuple[float, float]  # of log sigma^2


class SSVSWorkspace(NamedTuple):
    stacked: np.ndarray  # the spike versions, the slab versions, and the response
    active: np.ndarray  # the versions in use, in the order that makes them triangular
    trial: np.ndarray
    vector: np.ndarray
    proposal: np.ndarray


@kernel
def _sweep(
    target: SSVSTarget,
    rules: Rules,
    rng: np.random.Generator,
    sweeps: int,
    every: int,
    record: ChainRecord,
    workspace: SSVSWorkspace,
) -> None:
    model, variances, sums = record.model, record.variances, record.sums
    stacked, active, columns = workspace.stacked, workspace.active, len(workspace.active)
    beta = workspace.vector
    for done in range(sweeps):
        if rng.random() < _LEAP_RATE:
            variances[0] = _leap(target, rules, rng, model, variances[0], workspace)
        sigma2 = variances[0]
        if target.needs_swaps:
            _swap(target, rules, rng, model, sigma2, workspace)
        (size, k), code = model_size(rules, model), _code(target, model)
        _stack(target, rules, model, 1.0 / np.sqrt(sigma2), workspace)
        for term in range(len(sums)):
            first, is_in = rules.starts[term], holds(model, 0, term)
            width = rules.starts[term + 1] - first
            # The terms go round: this one stands first, and is rotated to the end.
            for _ in range(width):
                moved = active[0]
                for row in range(columns - 1):
                    active[row] = active[row + 1]
                    rotate(stacked, row, active[row], 0, stacked.shape[1])
                active[columns - 1] = moved

            log_odds = prior_log_odds(rules, model, term, size, k)
            if abs(log_odds) < np.inf:
                without = code - target.codes[term] * is_in
                for slab in range(2):
                    score = _log_density(workspace, first + slab * columns, width)
                    score += _log_noise_prior(target, without + target.codes[term] * slab, sigma2)
                    log_odds += (2 * slab - 1) * score
                log_odds -= width * np.log(target.slab_ratios[first])
            prob = 1.0 / (1.0 + np.exp(-log_odds))
            sums[term] += prob
            if (rng.random() < prob) != is_in:
                toggle(model, 0, term)
                sign = 1 - 2 * is_in
                size, k, code = size + sign, k + sign * width, code + sign * target.codes[term]
                for row in range(columns - width, columns):
                    active[row] += sign * columns
                    _reflect(workspace, row)

        for i in range(columns - 1, -1, -1):
            value = stacked[i, 2 * columns] + rng.standard_normal()
            for j in range(i + 1, columns):
                value -= stacked[i, active[j]] * beta[j]
            beta[i] = value / stacked[i, active[i]]
        rss = residual_sum(target.factor, beta)
        shape = target.noise_shape[code] + target.dof / 2
        variances[0] = (target.noise_rate[code] + rss / 2) / rng.standard_gamma(shape)
        if (done + 1) % every == 0:
            keep_draw(record, done // every)


@helper
def _leap(
    target: SSVSTarget,
    rules: Rules,
    rng: np.random.Generator,
    model: np.ndarray,
    sigma2: float,
    workspace: SSVSWorkspace,
) -> float:
    """Offer several blind flips at once, half the time with a new sigma^2. Returns sigma^2.

    Correlated coefficients may have to enter the slab together. And a prior at odds with the data
    gives a second peak, where the signal counts as noise.
    """
    proposal, n_terms, (low, high) = workspace.proposal, len(rules.fixed), target.leap_range
    for word in range(len(model)):
        proposal[word] = model[word]
    for _ in range(int(rng.random() ** 2 * 3 * n_terms)):
        term, (size, k) = int(rng.random() * n_terms), model_size(rules, proposal)
        if abs(prior_log_odds(rules, proposal, term, size, k)) < np.inf:
            toggle(proposal, 0, term)
    proposed = sigma2
    if rng.random() < 0.5 and low < np.log(sigma2) < high:
        proposed = np.exp(low + (high - low) * rng.random())
    gain = _log_weight(target, rules, proposal, proposed, workspace)
    if np.log(rng.random()) >= gain - _log_weight(target, rules, model, sigma2, workspace):
        return sigma2
    for word in range(len(model)):
        model[word] = proposal[word]
    return proposed


@helper
def _swap(
    target: SSVSTarget,
    rules: Rules,
    rng: np.random.Generator,
    model: np.ndarray,
    sigma2: float,
    workspace: SSVSWorkspace,
) -> None:
    """Let a few random pairs of terms trade places."""
    # A fixed, even number of swaps between duplicates would undo itself.
    for _ in range(1 + int(rng.random() * _SWAPS_PER_SWEEP)):
        gone, come = random_swap(rules, model, rng)
        if gone < 0:
            continue
        least = _log_weight(target, rules, model, sigma2, workspace) + np.log(rng.random())
        toggle(model, 0, gone)
        toggle(model, 0, come)
        if _log_weight(target, rules, model, sigma2, workspace) <= least:
            toggle(model, 0, gone)
            toggle(model, 0, come)


@helper
def _log_weight(
    target: SSVSTarget, rules: Rules, model: np.ndarray, sigma2: float, workspace: SSVSWorkspace
) -> float:
    """The log posterior density of the model and log sigma^2, up to a constant."""
    _stack(target, rules, model, 1.0 / np.sqrt(sigma2), workspace)
    stacked, columns = workspace.stacked, len(workspace.active)
    total = _log_noise_prior(target, _code(target, model), sigma2)
    total += rules.log_size[model_size(rules, model)[0]] - target.dof / 2 * np.log(sigma2)
    for row in range(columns):
        total -= np.log(abs(stacked[row, workspace.active[row]]))
        total -= np.log(target.slab_ratios[row]) * (workspace.active[row] >= columns)
    for row in range(columns, len(stacked)):
        total -= stacked[row, 2 * columns] ** 2 / 2
    for term in range(len(rules.fixed)):
        total += rules.log_odds[term] * holds(model, 0, term)
    return total


@inlined
def _code(target: SSVSTarget, model: np.ndarray) -> int:
    code = 0
    for term in range(len(target.codes)):
        code += target.codes[term] * holds(model, 0, term)
    return code


@inlined
def _log_noise_prior(target: SSVSTarget, code: int, sigma2: float) -> float:
    log_density = target.noise_constant[code] - target.noise_shape[code] * np.log(sigma2)
    return log_density - target.noise_rate[code] / sigma2


@helper
def _stack(
    target: SSVSTarget, rules: Rules, model: np.ndarray, scale: float, workspace: SSVSWorkspace
) -> None:
    """Lay out both versions of every column, and make the model's own triangular."""
    stacked, columns, rows = workspace.stacked, len(workspace.active), len(target.factor)
    for i in range(rows + columns):
        for j in range(columns):
            value = target.factor[i, j] * scale if i < rows else target.spike_root[i - rows, j]
            stacked[i, j] = value
            stacked[i, columns + j] = value if i < rows else value / target.slab_ratios[j]
        stacked[i, 2 * columns] = target.factor[i, columns] * scale if i < rows else 0.0
    for term in range(len(rules.fixed)):
        for j in range(rules.starts[term], rules.starts[term + 1]):
            workspace.active[j] = j + columns * holds(model, 0, term)
            _reflect(workspace, j)


@helper
def _reflect(workspace: SSVSWorkspace, row: int) -> None:
    """The Householder reflection that zeroes the active column of this row below it."""
    stacked, mirror, column = workspace.stacked, workspace.vector, workspace.active[row]
    norm = 0.0
    for i in range(row, len(stacked)):
        mirror[i] = stacked[i, column]
        norm += mirror[i] ** 2
    pivot = -np.copysign(np.sqrt(norm), mirror[row])
    mirror[row] -= pivot
    inverse = 1.0 / (pivot * mirror[row])
    for j in range(0, stacked.shape[1], WIDTH):
        along = mirror[row] * load(stacked, row, j)
        for i in range(row + 1, len(stacked)):
            along = along + mirror[i] * load(stacked, i, j)
        along = along * inverse
        for i in range(row, len(stacked)):
            store(stacked, i, j, load(stacked, i, j) + mirror[i] * along)
    for i in range(row, len(stacked)):
        stacked[i, column] = pivot if i == row else 0.0


@helper
def _log_density(workspace: SSVSWorkspace, first: int, width: int) -> float:
    """``-log|R| - RSS / 2``, as far as it depends on the last columns being those from `first`."""
    stacked, trial, top = workspace.stacked, workspace.trial, len(workspace.active) - width
    rows, total = len(stacked) - top, 0.0
    for j in range(width + 1):
        for i in range(rows):
            trial[j, i] = stacked[top + i, first + j if j < width else 2 * len(workspace.active)]
        for earlier in range(j + 1):
            product = 0.0
            for i in range(uint64(rows)):
                product += trial[earlier, i] * trial[j, i]
            if earlier < j:
                for i in range(uint64(rows)):
                    trial[j, i] -= product / trial[earlier, rows] * trial[earlier, i]
            else:
                trial[j, rows] = product
                total -= (np.log(product) if j < width else product) / 2
    return total


def _run(
    target: SSVSTarget,
    rules: Rules,
    state: tuple,
    sweeps: int,
    every: int,
    seed: np.random.SeedSequence,
) -> Segment:
    columns = len(target.spike_root)
    rows = len(target.factor) + columns
    record = ChainRecord.blank(state, len(rules.fixed), sweeps // every)
    workspace = SSVSWorkspace(
        stacked=aligned(rows, padded(2 * columns + 1)),
        active=np.empty(columns, dtype=np.int64),
        trial=np.empty((np.diff(rules.starts).max() + 1, rows + 1)),
        vector=np.empty(rows),
        proposal=np.empty_like(record.model),
    )
    workspace.stacked[:] = 0.0
    _sweep(target, rules, np.random.default_rng(seed), sweeps, every, record, workspace)
    passes = 1 + _SWAPS_PER_SWEEP * target.needs_swaps
    return record.segment(work=sweeps * passes * (12 * columns**3 + 100 * columns**2))


class SSVSSampler(GibbsSampler):
    run = staticmethod(_run)

    def __init__(self, prior: SSVS, design: Design, space: ModelSpace) -> None:
        super().__init__(prior, design, space)
        self.mean = prior.prior_mean(design)
        factor = np.array(design.factor, order="C")
        factor[:, -1] -= factor[:, :-1] @ self.mean
        codes, nu, lam = prior.noise_prior(design)
        shape, rate = nu / 2, nu * lam / 2
        fitted, unfitted = max(design.full_rss, 1e-12 * design.null_rss), factor[:, -1]
        extremes = np.array([fitted, unfitted @ unfitted]) / design.dof
        self.first_states = list(extremes[:, None])
        self.target = SSVSTarget(
            factor=factor,
            spike_root=np.ascontiguousarray(prior.spike_root(design)),
            slab_ratios=prior.slab_ratios(design),
            dof=float(design.dof),
            codes=codes.astype(np.int64),
            noise_shape=shape,
            noise_rate=rate,
            noise_constant=special.xlogy(shape, rate) - special.gammaln(shape + (shape == 0)),
            needs_swaps=self.needs_swaps,
            leap_range=(np.log(extremes[0]) - 1, np.log(extremes[1]) + 1),
        )

    def prior_rows(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        in_slab = np.zeros((len(sample.models), self.space.n_terms), dtype=bool)
        in_slab[bits.members(sample.models)] = True
        scales = np.where(
            np.repeat(in_slab, self.design.widths, axis=1), self.target.slab_ratios, 1
        )
        rows = self.target.spike_root / scales[:, None, :]
        return np.concatenate([rows, (rows @ self.mean)[..., None]], axis=2), sample.states[:, 0]
