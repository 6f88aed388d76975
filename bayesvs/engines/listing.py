"""Enumeration for few models of very many candidates, such as all pairs out of 500.

The tree walk carries a triangle of all undecided columns at every level, which for hundreds of
columns does not fit in memory. Here each small model gets its own QR decomposition instead.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from bayesvs.engines import bits
from bayesvs.engines.least_squares import fit_models
from bayesvs.engines.likelihood import Likelihood
from bayesvs.engines.space import ModelSpace
from bayesvs.engines.subtree import Sums

MAX_LISTED_COLUMNS = 2000
_MODELS_PER_TASK = 20_000


def listing_cost(space: ModelSpace) -> float:
    """For each model, in the tree walk's unit of one factor entry."""
    if space.design.n_columns > MAX_LISTED_COLUMNS:
        return np.inf
    return 2e4 + len(space.design.factor) * float(space.column_counts[-1]) ** 2


def batches(space: ModelSpace) -> Iterator[np.ndarray]:
    """The allowed models, a batch of one size at a time, as rows of terms."""
    forced, free = space.smallest, np.flatnonzero(space.fixed == 0).tolist()
    has_rules = space.linked.any() or space.design.n_columns > space.n_terms
    for size in np.flatnonzero(space.log_size[: space.max_terms + 1] > -np.inf).tolist():
        models = ([*forced, *more] for more in combinations(free, max(size - len(forced), 0)))
        if has_rules or size < len(forced):
            models = (terms for terms in models if len(space.grow(terms)) == len(terms) == size)
        while batch := list(islice(models, _MODELS_PER_TASK)):
            yield np.array(batch, dtype=int)


def sum_batch(likelihood: Likelihood, space: ModelSpace, terms: np.ndarray, n_top: int) -> Sums:
    """What `sum_subtree` gives, for these models."""
    design, prior, n_terms = likelihood.design, likelihood.prior, space.n_terms
    models = bits.pack_terms(terms, n_terms)
    scores = likelihood.log_evidence(models) + space.log_prior(models)
    for fits in fit_models(design, models):
        scores[fits.rows[(fits.pivots < design.tolerance[fits.columns]).any(axis=1)]] = -np.inf
    reference = max(scores.max(), -1e300)
    weights = np.exp(scores - reference)

    first, second, sigma2 = np.zeros(design.n_columns), np.zeros((design.n_columns,) * 2), 0.0
    (kept,) = np.nonzero(weights)
    for fits in fit_models(design, models[kept], likelihood.ridge):
        w, q = weights[kept[fits.rows]], likelihood.share(fits.rss)
        k = np.full(len(q), fits.k)
        _, s, s2 = prior.evaluate(design, k, q)
        known = (likelihood.known_variance or 0.0) / design.null_rss
        scale = 1 / (prior.posterior_dof(design, k) - 2)
        b, roots = fits.solve()
        norms = likelihood.norms[fits.columns]
        b, roots = b * norms / likelihood.norms[-1], roots * norms[:, :, None]
        squares = np.einsum("m,mi,mj->mij", w * s2, b, b)
        squares += np.einsum(
            "m,mik,mjk->mij", w * (known + scale * (s - (1 - q) * s2)), roots, roots
        )
        np.add.at(first, fits.columns, (w * s)[:, None] * b)
        np.add.at(second, (fits.columns[:, :, None], fits.columns[:, None, :]), squares)
        sigma2 += w @ (known + scale * (1 - (1 - q) * s))
    joint = np.zeros((n_terms, n_terms))
    np.add.at(joint, (terms[:, :, None], terms[:, None, :]), weights[:, None, None])
    best = np.argsort(-scores, kind="stable")[: min(n_top, np.sum(scores > -np.inf))]
    return Sums(
        reference=reference,
        total=weights.sum(),
        score=weights @ np.maximum(scores - reference, -1e3),
        sigma2=sigma2,
        by_size=weights.sum() * (np.arange(n_terms + 1) == terms.shape[1]),
        joint=joint,
        first=first,
        second=second,
        top_scores=scores[best],
        top_models=models[best],
        sample_weights=weights,
        sample_models=models,
    )
