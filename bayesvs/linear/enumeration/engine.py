"""The exact posterior, by visiting every allowed model."""

from collections.abc import Callable, Iterator
from itertools import islice, tee

import numpy as np
from scipy import special

from bayesvs.linear.enumeration.model_by_model import batches, model_by_model_cost, sum_batch
from bayesvs.linear.enumeration.subtree import SAMPLE_SIZE, Sums, Tree, lanes_that_fit, sum_subtree
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.evidence_table import tabulate
from bayesvs.linear.least_squares import are_singular, forward_path
from bayesvs.linear.rounding import with_anchored_evidence, with_centred_cov
from bayesvs.priors.models import log_choose
from bayesvs.search import bits
from bayesvs.search.mixture import Moments
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

N_TOP = 100
#: Subtrees that together hold less than this share of the posterior may be skipped.
NEGLIGIBLE = 1e-12
_TABLE_ERROR = 5e-10
# Among this few models, looking for subtrees to skip costs more than it saves.
_SMALL = 2**17
# The factor entries that one task updates: some tens of milliseconds.
_TASK_COST = 2**26
_NO_MODEL = "model_prior gives probability 0 to every model that is allowed."


def enumerate_models(
    evidence: LinearEvidence,
    space: ModelSpace,
    n_models: int,
    workers: Workers,
    n_top: int | None = None,
    joint: bool = False,
) -> Posterior:
    """The posterior, with joint inclusion probabilities if asked.

    Given `n_top`, no model is skipped, so that the list of that many best ones is complete.
    """
    may_skip, n_top = n_top is None and n_models > _SMALL, n_top or N_TOP
    if not n_models:
        raise ValueError(_NO_MODEL)
    function: Callable[..., Sums] = sum_subtree
    margin = np.inf  # A model this far below the best, in logs, may be skipped.
    if _tree_cost(space) <= model_by_model_cost(evidence.design, space):
        if may_skip:
            margin = np.log(n_models / NEGLIGIBLE)
        jobs = _tree_jobs(evidence, space, n_models, margin, n_top, joint)
    else:
        function = sum_batch
        shared = LinearEvidence(evidence.design.regression, evidence.prior), space
        jobs = (((*shared, part, n_top), len(part) / n_models) for part in batches(space))
    sums, done, log_step = None, 0.0, -np.inf
    with workers.bar("Enumerating") as report:
        # The first tasks hold the strong terms. Their weight tells the rest how sparsely to sample.
        for wave in islice(jobs, 2), jobs:
            tasks, shares = tee(wave)
            parts = workers.map(function, ((*task, log_step) for task, _ in tasks))
            for part, (_, share) in zip(parts, shares, strict=True):
                sums = part if sums is None else sums.merged(part, n_top)
                report(done := done + share)
            if sums is not None and sums.total:
                log_step = sums.reference + np.log(sums.total / SAMPLE_SIZE / 2)
    if sums is None or not sums.total:
        raise ValueError(_NO_MODEL)
    posterior = with_anchored_evidence(_posterior(evidence, sums, margin, joint), evidence, space)
    return with_centred_cov(posterior, evidence, n_models)


def _tree_jobs(
    evidence: LinearEvidence,
    space: ModelSpace,
    n_models: int,
    margin: float,
    n_top: int,
    joint: bool,
) -> Iterator[tuple[tuple, float]]:
    """The arguments of each task, and its share of the work."""
    order, good = list(range(space.n_terms)), -np.inf
    if n_models > _SMALL:
        # With strong terms first, whole subtrees that lack one are seen to be negligible.
        order = forward_path(evidence.design, space.n_terms)
        good = _best_on_path(evidence, space, order)
    guess = evidence.null_evidence + space.log_size[space.log_size > -np.inf].min()
    reference, margin = (good, margin) if good > -np.inf else (guess, np.inf)
    tree = _tree(evidence, space, reference, margin, min(n_top, n_models), joint)
    order, n_forced = _tree_order(space, order), len(space.smallest)
    limit = np.clip(n_models / 2, _TASK_COST / 32, _TASK_COST)
    root = tuple(order[:n_forced]), tuple(order[n_forced:])
    for forced, free, share in _split(space, *root, 1.0, limit):
        yield (tree, forced, free), share


def cost_per_model(evidence: LinearEvidence, space: ModelSpace) -> float:
    """Factor entries updated for each model: about 7, more with wide terms or a size limit."""
    return min(_tree_cost(space), model_by_model_cost(evidence.design, space))


def _tree_cost(space: ModelSpace) -> float:
    """For each model of a size that the prior allows; infinite if the walk has no room."""
    widths, n_forced = space.structure.widths, len(space.smallest)
    if not lanes_that_fit(np.sort(widths[space.fixed >= 0])[::-1]):
        return np.inf
    free, room = np.sort(widths[space.fixed == 0])[::-1], space.max_terms - n_forced
    added = np.flatnonzero(space.log_size[n_forced:][: min(room, len(free)) + 1] > -np.inf)
    log_models = np.logaddexp.reduce(log_choose(len(free), added)) if len(added) else 0.0
    return float(np.exp(_log_cost(free, room) - log_models))


def _log_cost(widths: np.ndarray, room: int) -> float:
    """Of walking over terms of these widths, with room in the model for that many of them."""
    if room <= 0 or not len(widths):
        return 0.0
    levels, left = np.arange(len(widths)), np.cumsum(widths[::-1])[::-1]
    not_full = np.maximum(special.bdtr(np.minimum(levels, room - 1), levels, 0.5), 1e-300)
    log_nodes = levels * np.log(2) + np.log(not_full)
    return np.logaddexp.reduce(log_nodes + np.log(widths * (left + 1) * (left + 2) / 2))


def _tree_order(space: ModelSpace, order: list[int]) -> list[int]:
    """Forced terms, then wide and constrained ones: the top of the tree has the fewest nodes."""
    widths, linked, fixed = space.structure.widths, space.linked, space.fixed
    ranked = sorted(order, key=lambda t: (-fixed[t], -widths[t], not linked[t]))
    return space.with_parents_first(term for term in ranked if fixed[term] >= 0)


def _best_on_path(evidence: LinearEvidence, space: ModelSpace, path: list[int]) -> float:
    """The highest log weight among the allowed models that take terms in this order."""
    path = space.grow([*space.smallest, *space.with_parents_first(path)])
    nested = bits.pack_terms((path[:size] for size in range(len(path) + 1)), space.n_terms)
    if evidence.design.rank < evidence.design.n_columns:
        nested = nested[~are_singular(evidence.design, nested)]
    return float(np.max(evidence.log_evidence(nested) + space.log_prior(nested)))


def _tree(
    evidence: LinearEvidence,
    space: ModelSpace,
    reference: float,
    margin: float,
    n_top: int,
    joint: bool,
) -> Tree:
    design, ks = evidence.design, space.column_counts
    shrinkage, factor = evidence.fixed_shrinkage(ks), evidence.unit_factor
    if evidence.ridge is not None:
        penalty = evidence.unit_ridge[:, None] * np.eye(design.n_columns, design.n_columns + 1)
        factor = np.vstack([factor, penalty])
    return Tree(
        factor=factor,
        rules=space.rules,
        table=tabulate(evidence, ks, evidence.min_q, _TABLE_ERROR, shrinkage is None),
        log_factors=evidence.term_factors + space.log_odds,
        linked=space.linked,
        min_pivots=evidence.min_pivots,
        uses_determinant=evidence.prior.uses_determinant,
        shrinkage=shrinkage or 1.0,
        variance_scale=1 / (evidence.prior.posterior_dof(design, np.arange(ks[-1] + 1)) - 2),
        known_variance=(evidence.known_variance or 0.0) / design.null_rss,
        reference=reference,
        margin=margin,
        n_top=n_top,
        joint=joint,
    )


def _split(
    space: ModelSpace, forced: tuple[int, ...], free: tuple[int, ...], share: float, limit: float
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], float]]:
    """Subtrees that cost at most `limit`, with their shares of the work.

    They depend on the problem alone, so the sums do not depend on who adds them up.
    """
    widths, parents = space.structure.widths, space.structure.parents
    while True:
        room = space.max_terms - len(forced)
        cost = _log_cost(widths[list(free)], room)
        if cost <= np.log(limit) or len(free) < 2:
            yield forced, free if room else (), share
            return
        term, free = free[0], free[1:]
        without = tuple(other for other in free if term not in parents[other])
        if len(space.grow((*forced, term))) > len(forced):
            within_cost = _log_cost(widths[list(free)], room - 1)
            part = share * special.expit(within_cost - _log_cost(widths[list(without)], room))
            yield from _split(space, (*forced, term), free, part, limit)
            share -= part
        free = without


def _posterior(evidence: LinearEvidence, sums: Sums, margin: float, joint: bool) -> Posterior:
    design, log_total = evidence.design, np.log(sums.total)
    inclusion = np.minimum(sums.joint.diagonal() / sums.total, 1.0)
    mean, units = sums.first / sums.total, evidence.units
    # Below the margin the list could have gaps, where models were skipped.
    sure = sums.top_scores >= sums.top_scores[0] - margin
    moments = Moments(
        mean=mean * units,
        support=np.arange(design.n_columns),
        cov=(sums.second / sums.total - np.outer(mean, mean)) * np.outer(units, units),
        sigma2=sums.sigma2 / sums.total * design.null_rss,
        nonzero=np.repeat(inclusion, design.widths),
    )
    return Posterior(
        method="enumerate",
        inclusion=inclusion,
        size_probs=sums.by_size / sums.total,
        entropy=max(float(log_total - sums.score / sums.total), 0.0),
        log_evidence=float(sums.reference + log_total),
        top_models=sums.top_models[sure],
        top_log_probs=np.minimum(sums.top_scores[sure] - sums.reference - log_total, 0.0),
        sample=Sample.of(sums.sample_models, sums.sample_weights),
        moments=moments,
        joint=np.minimum(sums.joint / sums.total, 1.0) if joint else None,
    )
