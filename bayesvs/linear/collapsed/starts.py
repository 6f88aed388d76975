"""Models from which to start a chain, or a climb to one of the posterior's peaks."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import linalg

from bayesvs.design.regression import Regression
from bayesvs.linear.collapsed.groups import Neighbourhoods
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import are_singular, forward_path
from bayesvs.linear.subsets.best_subsets import best_subsets
from bayesvs.linear.subsets.stepwise import elimination_path, regular_terms
from bayesvs.linear.wide_terms import Projection
from bayesvs.search import bits
from bayesvs.search.random_models import filled_model, random_model
from bayesvs.search.space import ModelSpace

_LARGEST_RANDOM = 60
_SCOUTING_WORK, _SCOUTED_TERMS = 10**7, 30
_HINTS, _GROUPS = 4, 32
# A peak on a path is not worth a climb if its log weight is this far below the path's best.
_HOPELESS = 100.0
_REWEIGHTINGS = 6


def random_regular_model(
    design: Regression, space: ModelSpace, rng: np.random.Generator
) -> np.ndarray:
    """A random model whose columns are linearly independent."""
    most = min(space.max_terms, int(design.dof) // 2, _LARGEST_RANDOM)
    for attempt in range(50):
        model = random_model(space, int(rng.integers((most >> attempt) + 1)), rng)
        if _is_regular(design, model):
            return model
    raise ValueError("model_prior allows only models whose columns are linearly dependent.")


def pruned_models(evidence: LinearEvidence, space: ModelSpace) -> list[np.ndarray]:
    """What backward elimination leaves of the full model, or else of some large ones.

    Terms that help only together, and dense signals, show there, though no small model leads to
    them. Since it drops one term at a time, the last terms to go are also tried in every subset.
    """
    design, possible = evidence.design, np.flatnonzero(space.fixed >= 0)
    large = [possible] if design.rank < design.dof else []
    if design.rank > 0.8 * design.dof:
        half = int(design.dof) // 2
        for order in forward_path(design, half), _ridge_ranking(design):
            terms = np.array(space.with_parents_first(order))
            terms = terms[space.fixed[terms] >= 0]
            large.append(terms[np.cumsum(design.widths[terms]) <= half])

    found: list[Sequence[int]] = []
    for terms in large:
        if len(terms := regular_terms(design, terms)):
            order, shares = elimination_path(
                _among(design, terms), np.log(design.nobs) / design.dof
            )
            survivors = terms[order[::-1]]
            sizes = _best_sizes(evidence, space, survivors, shares[::-1])
            found += [survivors[:size].tolist() for size in sizes]
            found += _scouted(evidence, space, np.sort(survivors[:_SCOUTED_TERMS]))
    return _allowed(design, space, found)


def _among(design: Regression, terms: np.ndarray) -> Regression:
    """The regression on these terms alone, which must be in order."""
    return Projection(design, [], terms.tolist()).remainder


def _best_sizes(
    evidence: LinearEvidence, space: ModelSpace, terms: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """How many of the first terms make the highest peaks, among the models nested in this order."""
    ks = np.cumsum(evidence.design.widths[terms])
    sizes = space.possible_sizes[(space.possible_sizes > 0) & (space.possible_sizes <= len(terms))]
    sizes = sizes[ks[sizes - 1] <= space.max_columns]
    heights = np.cumsum((evidence.term_factors + space.log_odds)[terms])[sizes - 1]
    heights += space.log_size[sizes]
    heights += evidence.prior.log_marginal(
        evidence.design, ks[sizes - 1], np.minimum(shares[sizes - 1], 1.0)
    )
    slopes = np.diff(heights, prepend=-np.inf, append=-np.inf) if len(sizes) else np.zeros(1)
    is_peak = (slopes[:-1] >= 0) & (slopes[1:] <= 0)
    is_peak &= heights > heights.max(initial=-np.inf) - _HOPELESS
    return sizes[is_peak][np.argsort(-heights[is_peak], kind="stable")[:_HINTS]]


def _scouted(evidence: LinearEvidence, space: ModelSpace, terms: np.ndarray) -> list[list[int]]:
    """The most probable of the best fits of each size that a short search finds among the terms."""
    small = _among(evidence.design, terms)
    room = ModelSpace.unweighted(small, space.max_columns, space.max_terms)
    found = best_subsets(small, room, range(len(terms)), _SCOUTING_WORK)
    subsets = [terms[places].tolist() for places in bits.terms_of(found.models)]
    heights = evidence.log_evidence(bits.pack_terms(subsets, space.n_terms))
    heights += space.log_size[found.sizes] + [space.log_odds[own].sum() for own in subsets]
    return [subsets[row] for row in np.argsort(-heights, kind="stable")[:_HINTS]]


def _ridge_ranking(design: Regression) -> list[int]:
    """The terms by their coefficients in a ridge regression that is reweighted to be sparse.

    It fits all columns at once, and so sees a dense signal that forward selection loses in noise.
    """
    x, y = design.factor[:, :-1], design.factor[:, -1]
    sds = np.ones(design.n_columns)
    for _ in range(_REWEIGHTINGS):
        covariance = (scaled := x * sds) @ scaled.T
        covariance[np.diag_indices(len(y))] += 0.02 * covariance.trace() / len(y) + 1e-300
        sizes = np.abs(sds**2 * (linalg.cho_solve(linalg.cho_factor(covariance), y) @ x))
        sds = np.sqrt(sizes / max(sizes.max(), 1e-300))
    by_term = np.add.reduceat(sizes, design.starts[:-1]) / design.widths
    return np.argsort(-by_term, kind="stable").tolist()


def hinted_models(
    design: Regression, space: ModelSpace, neighbourhoods: list[Neighbourhoods], base: Sequence[int]
) -> list[np.ndarray]:
    """The base model, with terms added that help only together, so that single flips miss them.

    Those are groups of correlated terms, and interactions whose parents do nothing by themselves.
    """
    held = design.columns_of(base)
    by_kind = [
        [design.term_of[group].tolist() for group in kind.groups(held, design.dof, _GROUPS)]
        for kind in neighbourhoods
    ]
    groups, hints = by_kind[0], [group for own in by_kind for group in own[:_HINTS]]
    if len(groups) > 1:
        together = np.array(list(dict.fromkeys(term for group in groups for term in group)))
        fitting = np.cumsum(design.widths[together]) <= (design.dof - len(held)) / 2
        hints.append(together[fitting].tolist())
    if any(design.parents):
        gains = _single_gains(design, held)
        hints += [[term] for term in np.argsort(-gains).tolist() if design.parents[term]][:_HINTS]
    return _allowed(design, space, [[*hint, *base] for hint in hints])


def _single_gains(design: Regression, held: np.ndarray) -> np.ndarray:
    """Roughly what each term would add to these columns, for each column of its own."""
    basis = np.linalg.qr(design.factor[:, held])[0]
    left = design.factor - basis @ (basis.T @ design.factor)
    norms = np.linalg.norm(left[:, :-1], axis=0)
    along = left[:, -1] @ left[:, :-1] / np.where(norms > design.tolerance[:-1], norms, np.inf)
    return np.add.reduceat(along**2, design.starts[:-1]) / design.widths


def _allowed(
    design: Regression, space: ModelSpace, wishes: Iterable[Sequence[int]]
) -> list[np.ndarray]:
    """For each list of terms, the nearest model that the rules and the prior allow, if regular."""
    models = []
    for wish in dict.fromkeys(map(tuple, wishes)):
        wanted = space.with_parents_first([*space.smallest, *wish])
        # Other terms are needed only to reach a size that the prior allows.
        spare = range(0 if len(wanted) in space.possible_sizes else space.n_terms)
        model = filled_model(space, [*wanted, *spare], len(wanted))
        if model is not None and _is_regular(design, model):
            models.append(model)
    return models


def _is_regular(design: Regression, model: np.ndarray) -> bool:
    return not are_singular(design, model[None])[0]
