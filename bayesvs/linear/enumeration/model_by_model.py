"""Enumeration for few models of very many candidates, such as all pairs out of 500.

The tree walk carries a triangle of all undecided columns at every level, which for hundreds of
columns does not fit in memory, and it cannot skip the sizes that a model prior rules out. Here
each model gets its own QR decomposition instead.
"""

import numpy as np

from bayesvs.linear.enumeration.sums import PosteriorSums, Wanted
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import are_singular
from bayesvs.search import bits
from bayesvs.search.mixture import thin
from bayesvs.search.posterior import Sample
from bayesvs.search.space import ModelSpace


def sum_batch(
    evidence: LinearEvidence,
    space: ModelSpace,
    wanted: Wanted,
    models: np.ndarray,
    log_known: float,
) -> PosteriorSums:
    """What `sum_subtree` gives, for these models, which are of one size."""
    design, n_terms = evidence.design, space.n_terms
    terms = bits.members(models)[1].reshape(len(models), -1)
    scores = evidence.log_evidence(models) + space.log_prior(models)
    scores[are_singular(design, models)] = -np.inf
    reference = max(scores.max(), -1e300)
    weights = np.exp(scores - reference)

    first, second, sigma2 = np.zeros(design.n_columns), np.zeros((design.n_columns,) * 2), 0.0
    (kept,) = np.nonzero(weights)
    if len(kept) and wanted.moments:
        own = evidence.matched_normals(Sample.of(models[kept], weights[kept])).moments
        mean, units = own.mean / evidence.units, evidence.units[own.support]
        second[np.ix_(own.support, own.support)] = own.cov / np.outer(units, units)
        second = weights.sum() * (second + np.outer(mean, mean))
        first, sigma2 = weights.sum() * mean, weights.sum() * own.sigma2
    joint = np.zeros((n_terms, n_terms))
    np.add.at(joint, (terms[:, :, None], terms[:, None, :]), weights[:, None, None])
    best = bits.best_first(scores)[: wanted.n_top]
    count = np.exp(min(reference - log_known, 20)) * weights.sum() * 2 * wanted.sample_size
    rows, shares = thin(weights, int(count) + 1) if len(kept) else (kept, weights[kept])
    return PosteriorSums(
        reference=reference,
        total=weights.sum(),
        score=weights @ np.maximum(scores - reference, -1e3),
        sigma2=sigma2 / design.null_rss,
        noise=0.0,
        by_size=weights.sum() * (np.arange(n_terms + 1) == terms.shape[1]),
        joint=joint,
        first=first,
        second=second,
        top_scores=scores[best],
        top_models=models[best],
        sample_weights=shares * weights.sum(),
        sample_models=models[rows],
    )
