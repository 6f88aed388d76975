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

_MAX_ROUNDS = 4
# The expansion is at the mean fit of this many models.
_AVERAGED = 32
# Once the log of true over surrogate weight varies less than this, one more mending will do.
_CLOSE = 0.5
# A term's tilt at the best model counts as this share of the pilot.
_RIDGE = 0.005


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
    target: Target, draw: Callable[[Surrogate], Sample]
) -> tuple[Surrogate, np.ndarray]:
    """The surrogate, mended on pilots that `draw` takes from it; and the peaks that were met."""
    evidence, space = target.evidence, target.space
    baseline = evidence.fitter.baseline
    surrogate = Surrogate(evidence.linearized(baseline.reference.eta), space)
    peaks = np.empty((0, bits.n_words(space.n_terms)), dtype=np.int64)
    for turn in range(_MAX_ROUNDS):
        models, weights, _ = draw(surrogate)
        log_weights = target.log_weights(models)
        regular = log_weights > -np.inf
        models, weights, log_weights = models[regular], weights[regular], log_weights[regular]
        gaps = log_weights - surrogate.log_weights(models)
        is_close = weights @ np.abs(gaps - weights @ gaps) < _CLOSE
        starts = [models[log_weights.argmax()]]
        if not turn and (baseline.separating or not is_close):
            # The expansion cannot see terms that separate together, but the full model holds them.
            starts += list(extreme_models(space, baseline.reference is baseline.full))
        ends = [climbed(target.log_weights, start, space.n_terms) for start in starts]
        peaks, heights = target.ranked(np.vstack([peaks, *ends]))
        # A part of the importance weights, since a poor surrogate would put all on one model.
        weights = special.softmax(np.log(weights) + gaps / 4)
        missed = special.expit(heights[0] - special.logsumexp(log_weights) - 1)
        blend = Sample.of(np.vstack([models, peaks[0]]), np.append((1 - missed) * weights, missed))
        eta = evidence.fitter.mean_eta(*blend.thinned(_AVERAGED)[:2])
        surrogate = _mended(target, evidence.linearized(eta), models, weights, peaks[:1])
        if is_close and missed < 0.3:
            break
    return surrogate, peaks


def _mended(
    target: Target, linear: LinearEvidence, pilot: np.ndarray, weights: np.ndarray, best: np.ndarray
) -> Surrogate:
    """Regress the true log evidence on the linear one and on the terms.

    Each tilt starts from the one that is right for flipping its term in the best model. Otherwise
    a term that the surrogate wrongly holds always in, or always out, would never be tested.
    """
    evidence, space, design = target.evidence, target.space, linear.design
    n_terms = space.n_terms
    flipped = bits.neighbours(best, n_terms)
    tested = evidence.fitter.widths(flipped) <= space.max_columns
    models = np.vstack([best, flipped[tested], pilot])
    k, q, _ = linear.statistics(models)
    # The slope acts on the fit alone, and leaves the price of a column as it is at the best fit.
    ks = np.arange(min(space.max_columns, 4 * k.max() + 64) + 1)
    prices = linear.prior.log_marginal(design, ks, np.full(len(ks), q[0]))
    prices[0] = prices[min(1, k[0])]  # A model without columns cannot have that fit.
    prices = np.pad(prices, (0, design.n_columns - ks[-1]), mode="edge")
    rough = linear.prior.log_marginal(design, k, q)
    values = np.column_stack(
        [evidence.log_evidence(models, target.workers) - rough, rough - prices[k]]
    )

    held = bits.unpack(pilot, n_terms)
    steps = np.zeros((n_terms, 2))
    steps[tested] = values[1 : 1 + tested.sum()] - values[0]
    steps[~np.isfinite(steps[:, 0])] = 0.0
    steps[bits.unpack(best, n_terms)[0]] *= -1
    gaps, fits = (values[-len(pilot) :] - held @ steps).T
    varying = np.flatnonzero(held.any(axis=0) & ~held.all(axis=0))
    features = np.column_stack([fits, held[:, varying]])
    features -= weights @ features
    moments = features.T @ (weights[:, None] * features) + _RIDGE * np.eye(len(varying) + 1)
    solved = np.linalg.solve(moments, features.T @ (weights * gaps))
    extra = float(np.clip(solved[0], -0.8, 2.0))
    tilts = steps[:, 0] - extra * steps[:, 1]
    tilts[varying] += np.linalg.solve(
        moments[1:, 1:], features[:, 1:].T @ (weights * (gaps - extra * fits))
    )
    return Surrogate(
        LinearEvidence(design, _Rescaled(linear.prior, 1 + extra, -extra * prices)),
        replace(space, log_odds=space.log_odds + tilts * (space.fixed == 0)),
    )
