"""A linear problem whose posterior over models is close to a GLM's.

It is the log likelihood's quadratic expansion at the posterior mean, with a slope and a tilt for
each term that are fitted to true weights. It only says where to look: no figure rests on it alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesvs.design.regression import Regression
from bayesvs.glm.evidence import GLMEvidence
from bayesvs.glm.models import extreme_models
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.priors.base import MarginalPrior
from bayesvs.search import bits
from bayesvs.search.posterior import Sample
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

_MAX_ROUNDS, _MAX_CHECKED_ROUNDS = 4, 8
# The expansion is at the mean fit of this many models.
_AVERAGED = 32
# Once the log of true over surrogate weight varies less than this, one more mending will do.
_CLOSE = 0.5
# A term's tilt at the best model counts as this share of the pilot.
_RIDGE = 0.005
# What the earlier pilots weigh beside the latest.
_EARLIER = 0.1
# Terms that are this correlated can stand in for each other.
_SUBSTITUTE = 0.7
# A term that adds this much to the log evidence is all but sure to be in.
_SURE = 15.0


@dataclass(frozen=True, eq=False)
class Target:
    """The posterior to find."""

    evidence: GLMEvidence
    space: ModelSpace
    workers: Workers

    def log_weights(self, models: np.ndarray) -> np.ndarray:
        """Of any models: -inf for those that are not allowed, which are not fitted."""
        values = self.space.log_prior_of_any(models)
        if (allowed := values > -np.inf).any():
            values[allowed] += self.evidence.log_evidence(models[allowed], self.workers)
        return values

    def ranked(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct models that are allowed, best first, and their log weights."""
        return bits.ranked(models, self.log_weights)


def climbed(
    score: Callable[[np.ndarray], np.ndarray], model: np.ndarray, n_terms: int
) -> np.ndarray:
    """Where taking the best flip, for as long as that raises the score, leads."""
    while True:
        choices = np.vstack([model, bits.neighbours(model[None], n_terms)])
        scores = score(choices)
        if not scores.max() > scores[0] + 1e-9:
            return model
        model = choices[scores.argmax()]


@dataclass(frozen=True, eq=False)
class _Rescaled(MarginalPrior):
    """A prior's log evidence times `slope`, plus an amount for each number of columns."""

    prior: MarginalPrior
    slope: float
    by_columns: np.ndarray

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return self.slope * self.prior.log_marginal(design, k, q) + self.by_columns[k]


class Surrogate(NamedTuple):
    """What the linear engines take."""

    evidence: LinearEvidence
    space: ModelSpace

    def log_weights(self, models: np.ndarray) -> np.ndarray:
        return self.evidence.log_evidence(models) + self.space.log_prior(models)

    def tempered(self, power: float) -> "Surrogate":
        """With every weight raised to this power."""
        design, space = self.evidence.design, self.space
        prior = _Rescaled(self.evidence.prior, power, np.zeros(design.n_columns + 1))
        space = replace(space, log_size=power * space.log_size, log_odds=power * space.log_odds)
        return Surrogate(LinearEvidence(design, prior), space)


def calibrated_surrogate(
    target: Target, draw: Callable[[Surrogate], Sample], checked: bool = False
) -> tuple[Surrogate, np.ndarray]:
    """The surrogate, mended on pilots that `draw` takes from it; and the peaks that were met.

    A mending can go astray. If `checked`, the surrogate is the one whose own pilot fitted best.
    """
    evidence, space = target.evidence, target.space
    baseline = evidence.fitter.baseline
    surrogate = Surrogate(evidence.linearized(baseline.reference.eta), space)
    peaks = seen = np.empty((0, bits.n_words(space.n_terms)), dtype=np.int64)
    shares, tried = np.empty(0), []
    for turn in range(_MAX_CHECKED_ROUNDS if checked else _MAX_ROUNDS):
        models, weights, _ = draw(surrogate)
        log_weights = target.log_weights(models)
        regular = log_weights > -np.inf
        models, weights, log_weights = models[regular], weights[regular], log_weights[regular]
        gaps = log_weights - surrogate.log_weights(models)
        spread = weights @ np.abs(gaps - weights @ gaps)
        starts = [models[log_weights.argmax()]]
        if not turn and (baseline.separating or spread > _CLOSE):
            # The expansion cannot see terms that separate together, but the full model holds them.
            starts += list(extreme_models(space, baseline.reference is baseline.full))
        ends = [climbed(target.log_weights, start, space.n_terms) for start in starts]
        peaks, heights = target.ranked(np.vstack([peaks, *ends]))
        shortfall = heights[0] - special.logsumexp(log_weights)
        missed = special.expit(shortfall - 1)
        is_close = spread < _CLOSE and missed < 0.3
        tried.append((spread + max(shortfall, 0.0), surrogate))
        if is_close and checked and turn:
            break
        # A part of the importance weights, since a poor surrogate would put all on one model.
        weights = special.softmax(np.log(weights) + gaps / 4)
        blend = Sample.of(np.vstack([models, peaks[0]]), np.append((1 - missed) * weights, missed))
        eta = evidence.fitter.mean_eta(*blend.thinned(_AVERAGED)[:2])
        # Earlier pilots keep a share, or each round could bring back what the one before ruled out.
        seen, shares = np.vstack([models, seen]), np.append(weights, _EARLIER * shares)
        shares /= shares.sum()
        surrogate = _mended(target, evidence.linearized(eta), seen, shares, peaks[:1])
        if is_close and not checked:
            break
    return min(tried[1:], key=lambda pair: pair[0])[1] if checked else surrogate, peaks


def _mended(
    target: Target, linear: LinearEvidence, pilot: np.ndarray, weights: np.ndarray, best: np.ndarray
) -> Surrogate:
    """Regress the true log evidence on the linear one and on the terms.

    Each tilt starts from the one that is right for flipping its term in the best model. Otherwise
    a term that the surrogate wrongly holds always in, or always out, would never be tested.
    """
    evidence, space, design = target.evidence, target.space, linear.design
    comes, goes = _substitutes(design, best[0])
    flipped = bits.neighbours(best, space.n_terms)
    models = np.vstack([best, flipped, flipped[comes] ^ flipped[goes] ^ best, pilot])
    tested = evidence.fitter.widths(models) <= space.max_columns
    k, q, _ = linear.statistics(models[tested])
    # The slope acts on the fit alone, and leaves the price of a column as it is at the best fit.
    ks = np.arange(min(space.max_columns, 4 * k.max() + 64) + 1)
    prices = linear.prior.log_marginal(design, ks, np.full(len(ks), q[0]))
    prices[0] = prices[min(1, k[0])]  # A model without columns cannot have that fit.
    prices = np.pad(prices, (0, design.n_columns - ks[-1]), mode="edge")
    # For each model: the true log evidence and the linear one, both without the price.
    values = np.full((len(models), 2), -np.inf)
    values[tested, 0] = evidence.log_evidence(models[tested], target.workers)
    values[tested, 1] = linear.prior.log_marginal(design, k, q)
    is_swapped = values[1 + space.n_terms : -len(pilot), 0] > values[1 + comes, 0]
    values[tested] -= prices[k, None]

    changes = np.where(values[:, :1] > -np.inf, values - values[0], 0.0)[1 : -len(pilot)]
    gains, swaps = np.split(changes, [space.n_terms])
    gains[bits.terms_in(best[0])] *= -1
    # A term that does better in the place of a substitute than beside it is tested there.
    gains[comes[is_swapped]] = (swaps + gains[goes])[is_swapped]
    held = bits.unpack(pilot, space.n_terms)
    slope, tilts = _slope_and_tilts(gains, held, values[-len(pilot) :], weights)
    return Surrogate(
        LinearEvidence(design, _Rescaled(linear.prior, slope, (1 - slope) * prices)),
        replace(space, log_odds=space.log_odds + tilts * (space.fixed == 0)),
    )


def _slope_and_tilts(
    gains: np.ndarray, held: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """From each term's `gains` and the pilot's `values`, true in one column and linear in one."""
    true_left, linear_left = (values - held @ gains).T
    varying = np.flatnonzero(held.any(axis=0) & ~held.all(axis=0))
    features = np.column_stack([linear_left, held[:, varying]])
    features -= weights @ features
    moments = features.T @ (weights[:, None] * features) + _RIDGE * np.eye(len(varying) + 1)
    slope = 1 + np.linalg.solve(moments, features.T @ (weights * (true_left - linear_left)))[0]
    # Near separation the expansion can promise gains that are thousands of times the true ones.
    largest_true, largest_linear = 1 + np.abs(gains).max(axis=0)
    trust = min(1.0, 10 * largest_true / largest_linear)
    slope = float(np.clip(slope, 0.2 * trust, 3 * trust))
    # A term that both are sure of needs no tilt, which would only mislead about its substitutes.
    wanted, offered = gains[:, 0], slope * gains[:, 1]
    tilts = np.where(wanted > _SURE, np.maximum(offered, _SURE), wanted) - offered
    left = values @ [1, -slope] - held @ tilts
    tilts[varying] += np.linalg.solve(moments[1:, 1:], features[:, 1:].T @ (weights * left))
    return slope, tilts


def _substitutes(design: Regression, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms outside the model that are much like one in it, and those others."""
    inside = bits.terms_in(model)
    if not len(inside):
        return inside, inside
    columns = design.columns_of(inside)
    likeness = np.abs(design.factor[:, columns].T @ design.factor[:, :-1]) / design.nobs
    likeness = np.maximum.reduceat(likeness, design.starts[:-1], axis=1)
    comes = np.setdiff1d(np.flatnonzero(likeness.max(axis=0) > _SUBSTITUTE), inside)
    return comes, design.term_of[columns[likeness[:, comes].argmax(axis=0)]]
