"""Enumeration for few models of very many candidates, such as all pairs out of 500.

The tree walk carries a triangle of all undecided columns at every level, which for hundreds of
columns does not fit in memory, and it cannot skip the sizes that a model prior rules out. Here
each model gets its own QR decomposition instead.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.enumeration.subtree import Sums
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import are_singular
from bayesvs.search import bits
from bayesvs.search.mixture import thin
from bayesvs.search.posterior import Sample
from bayesvs.search.rules import may_add
from bayesvs.search.space import ModelSpace

MAX_ENUMERATED_COLUMNS = 2000
_MODELS_PER_TASK = 20_000


def model_by_model_cost(design: Regression, space: ModelSpace) -> float:
    """For each model, in the tree walk's unit of one factor entry."""
    if space.structure.n_columns > MAX_ENUMERATED_COLUMNS:
        return np.inf
    return 2e4 + len(design.factor) * float(space.column_counts[-1]) ** 2


def batches(space: ModelSpace) -> Iterator[np.ndarray]:
    """The allowed models, a batch of one size at a time, as rows of terms."""
    forced = space.smallest
    order = space.with_parents_first(np.flatnonzero(space.fixed == 0))
    free = [term for term in order if space.fixed[term] == 0]
    has_rules = space.linked.any() or space.structure.n_columns > space.n_terms
    for size in range(len(forced), space.max_terms + 1):
        if space.log_size[size] == -np.inf:
            continue
        models = (
            _completions(space, forced, free, size)
            if has_rules
            else ([*forced, *more] for more in combinations(free, size - len(forced)))
        )
        while batch := list(islice(models, _MODELS_PER_TASK)):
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
    evidence: LinearEvidence, space: ModelSpace, terms: np.ndarray, n_top: int, log_step: float
) -> Sums:
    """What `sum_subtree` gives, for these models."""
    design, n_terms = evidence.design, space.n_terms
    models = bits.pack_terms(terms, n_terms)
    scores = evidence.log_evidence(models) + space.log_prior(models)
    scores[are_singular(design, models)] = -np.inf
    reference = max(scores.max(), -1e300)
    weights = np.exp(scores - reference)

    first, second, sigma2 = np.zeros(design.n_columns), np.zeros((design.n_columns,) * 2), 0.0
    (kept,) = np.nonzero(weights)
    sample = Sample(models[kept], weights[kept], np.empty((len(kept), 0)))
    for part in evidence.matched_normals(sample):
        squares = part.scale[:, None, None] * part.roots @ part.roots.transpose(0, 2, 1)
        squares += part.means[:, :, None] * part.means[:, None, :]
        cells = part.columns[:, :, None], part.columns[:, None, :]
        np.add.at(first, part.columns, part.weights[:, None] * part.means)
        np.add.at(second, cells, part.weights[:, None, None] * squares)
        sigma2 += part.weights @ part.scale
    units = evidence.units
    joint = np.zeros((n_terms, n_terms))
    np.add.at(joint, (terms[:, :, None], terms[:, None, :]), weights[:, None, None])
    best = np.argsort(-scores, kind="stable")[: min(n_top, np.sum(scores > -np.inf))]
    wanted = np.exp(min(reference - log_step, 20)) * weights.sum()
    rows, shares = thin(weights, int(wanted) + 1) if len(kept) else (kept, weights[kept])
    return Sums(
        reference=reference,
        total=weights.sum(),
        score=weights @ np.maximum(scores - reference, -1e3),
        sigma2=sigma2 / design.null_rss,
        by_size=weights.sum() * (np.arange(n_terms + 1) == terms.shape[1]),
        joint=joint,
        first=first / units,
        second=second / np.outer(units, units),
        top_scores=scores[best],
        top_models=models[best],
        sample_weights=shares * weights.sum(),
        sample_models=models[rows],
    )
