"""Enumeration for few models of very many candidates, such as all pairs out of 500.

The tree walk carries a triangle of all undecided columns at every level, which for hundreds of
columns does not fit in memory, and it cannot skip the sizes that a model prior rules out. Here
each model gets its own QR decomposition instead.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from bayesvs.linear.enumeration.sums import PosteriorSums, Wanted
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import are_singular
from bayesvs.search import bits
from bayesvs.search.mixture import thin
from bayesvs.search.posterior import Sample
from bayesvs.search.rules import may_add
from bayesvs.search.space import ModelSpace

_MODELS_PER_TASK, _FLOATS_PER_TASK = 20_000, 4_000_000


def batches(space: ModelSpace) -> Iterator[np.ndarray]:
    """The allowed models, a batch of one size at a time, as rows of terms."""
    forced = space.smallest
    order = space.with_parents_first(np.flatnonzero(space.fixed == 0))
    free = [term for term in order if space.fixed[term] == 0]
    has_rules = space.linked.any() or space.structure.n_columns > space.n_terms
    widest = np.cumsum(np.append(0, np.sort(space.structure.widths)[::-1]))
    for size in space.possible_sizes[space.possible_sizes >= len(forced)].tolist():
        count = int(np.clip(_FLOATS_PER_TASK // (widest[size] + 1) ** 2, 1, _MODELS_PER_TASK))
        models = (
            _completions(space, forced, free, size)
            if has_rules
            else ([*forced, *more] for more in combinations(free, size - len(forced)))
        )
        while batch := list(islice(models, count)):
            yield np.array(batch, dtype=int)


def _completions(
    space: ModelSpace, taken: list[int], free: list[int], size: int
) -> Iterator[list[int]]:
    """The allowed models of that size that add free terms, whose parents come first, to `taken`."""
    if len(taken) == size:
        yield taken
        return
    held, parents = set(taken), space.structure.parents
    model, k = bits.pack_terms([taken], space.n_terms)[0], space.structure.widths[taken].sum()
    for place, term in enumerate(free[: max(len(free) - (size - len(taken)) + 1, 0)]):
        # Most terms lack a parent, which a set tells far sooner than the rules do.
        if held.issuperset(parents[term]) and may_add(space.rules, model, 0, term, len(taken), k):
            yield from _completions(space, [*taken, term], free[place + 1 :], size)


def sum_batch(
    evidence: LinearEvidence, space: ModelSpace, wanted: Wanted, terms: np.ndarray, log_known: float
) -> PosteriorSums:
    """What `sum_subtree` gives, for these models."""
    design, n_terms = evidence.design, space.n_terms
    models = bits.pack_terms(terms, n_terms)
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
    best = np.argsort(-scores, kind="stable")[: min(wanted.n_top, np.sum(scores > -np.inf))]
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
