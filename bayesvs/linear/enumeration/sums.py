"""What an enumeration adds up over a set of models."""

from typing import NamedTuple

import numpy as np

from bayesvs.search.mixture import thin

_ADDITIVE = "total", "score", "sigma2", "noise", "by_size", "joint", "first", "second"


class Wanted(NamedTuple):
    """What to collect besides the inclusion probabilities."""

    n_top: int
    joint: bool
    moments: bool
    sample_size: int


class PosteriorSums(NamedTuple):
    """Sums over models of weight times a quantity, with weights relative to exp(`reference`).

    The quantities are in units where the columns and the response have norm 1.
    """

    reference: float
    total: float
    score: float  # of the log weight, which gives the entropy
    sigma2: float
    noise: float  # of the shrinkage times sigma^2
    by_size: np.ndarray
    joint: np.ndarray  # the diagonal alone, unless joint probabilities are wanted
    first: np.ndarray  # this and the next: of the coefficients, or in a tree of a projection's t
    second: np.ndarray
    top_scores: np.ndarray
    top_models: np.ndarray
    sample_weights: np.ndarray
    sample_models: np.ndarray

    def merged(self, other: "PosteriorSums | None", wanted: Wanted) -> "PosteriorSums":
        """The sums over both sets of models, relative to the higher reference."""
        if other is None:
            return self
        low, high = sorted((other, self), key=lambda sums: (sums.total > 0, sums.reference))
        gap = min(low.reference - high.reference, 0.0)
        unit = np.exp(gap)
        low = low._replace(score=low.score + gap * low.total)
        added = {name: getattr(high, name) + unit * getattr(low, name) for name in _ADDITIVE}
        scores = np.append(high.top_scores, low.top_scores)
        best = np.argsort(-scores, kind="stable")[: wanted.n_top]
        top = np.vstack([high.top_models, low.top_models])[best]
        weights = np.append(high.sample_weights, unit * low.sample_weights)
        models = np.vstack([high.sample_models, low.sample_models])
        if len(weights) > 8 * wanted.sample_size:
            rows, shares = thin(weights, 4 * wanted.sample_size)
            weights, models = shares * weights.sum(), models[rows]
        return high._replace(
            **added,
            top_scores=scores[best],
            top_models=top,
            sample_weights=weights,
            sample_models=models,
        )
