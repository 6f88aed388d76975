"""The exact posterior, by visiting every allowed model."""

from collections.abc import Callable, Iterator
from itertools import tee

import numpy as np
from scipy import special

from bayesvs.engines import bits
from bayesvs.engines.least_squares import forward_path
from bayesvs.engines.likelihood import Likelihood
from bayesvs.engines.listing import batches, listing_cost, sum_batch
from bayesvs.engines.mixture import Moments
from bayesvs.engines.posterior import Posterior, Sample
from bayesvs.engines.space import ModelSpace
from bayesvs.engines.subtree import Sums, Tree, lanes_that_fit, sum_subtree
from bayesvs.engines.table import tabulate
from bayesvs.engines.workers import Workers

N_TOP = 100
#: Subtrees that together hold less than this share of the posterior may be skipped.
NEGLIGIBLE = 1e-12
_TABLE_ERROR = 5e-10
_SMALL = 2**17
# The factor entries that one task updates: some tens of milliseconds.
_TASK_COST = 2**26


def enumerate_models(
    likelihood: Likelihood,
    space: ModelSpace,
    n_models: int,
    workers: Workers,
    n_top: int = N_TOP,
    joint: bool = False,
) -> Posterior:
    """The posterior, with the `n_top` best models and, if asked, joint inclusion probabilities."""
    function: Callable[..., Sums] = sum_subtree
    if _tree_fits(space):
        jobs = _tree_jobs(likelihood, space, n_models, n_top, joint)
    else:
        function = sum_batch
        jobs = (((likelihood, space, part, n_top), len(part) / n_models) for part in batches(space))
    tasks, shares = tee(jobs)
    sums, done = None, 0.0
    with workers.bar("Enumerating") as report:
        parts = workers.map(function, (task for task, _ in tasks))
        for part, (_, share) in zip(parts, shares, strict=True):
            sums = part if sums is None else sums.merged(part, n_top)
            report(done := done + share)
    if sums is None or not sums.total:
        raise ValueError("model_prior gives probability 0 to every model that is allowed.")
    return _posterior(likelihood, sums, joint)


def _tree_jobs(
    likelihood: Likelihood, space: ModelSpace, n_models: int, n_top: int, joint: bool
) -> Iterator[tuple[tuple, float]]:
    """The arguments of each task, and its share of the work."""
    order, margin = list(range(space.n_terms)), np.inf
    reference = likelihood.null_evidence + space.log_size[space.log_size > -np.inf].min()
    if n_models > _SMALL:
        # With strong terms first, whole subtrees that lack one are seen to be negligible.
        order = forward_path(space.design, space.n_terms)
        reference, margin = _reference(likelihood, space, order, n_models, n_top)
    tree = _tree(likelihood, space, reference, margin, min(n_top, n_models), joint)
    order, n_forced = _tree_order(space, order), len(space.smallest)
    limit = np.clip(n_models / 2, _TASK_COST / 32, _TASK_COST)
    root = tuple(order[:n_forced]), tuple(order[n_forced:])
    for forced, free, share in _split(space, *root, 1.0, limit):
        yield (tree, forced, free), share


def _tree_fits(space: ModelSpace) -> bool:
    return lanes_that_fit(np.sort(space.design.widths[space.fixed >= 0])[::-1]) > 0


def cost_per_model(space: ModelSpace) -> float:
    """Factor entries updated for each model: about 7, more with wide terms or a size limit."""
    if not _tree_fits(space):
        return listing_cost(space)
    widths = np.sort(space.design.widths[space.fixed == 0])[::-1]
    models, cost = _log_effort(widths, space.max_terms - len(space.smallest))
    return float(np.exp(cost - models))


def _log_effort(widths: np.ndarray, room: int) -> tuple[float, float]:
    """Logs of the number of models and of their cost, with room for that many more terms."""
    count, left = len(widths), np.cumsum(widths[::-1])[::-1]
    if room <= 0 or not count:
        return 0.0, 0.0
    levels = np.arange(count + 1)
    # Nodes at each level that are not yet full, and at the last level all models.
    limits = np.minimum(levels, np.where(levels < count, room - 1, room))
    nodes = levels * np.log(2) + np.log(np.maximum(special.bdtr(limits, levels, 0.5), 1e-300))
    return nodes[-1], np.logaddexp.reduce(nodes[:-1] + np.log(widths * (left + 1) * (left + 2) / 2))


def _tree_order(space: ModelSpace, order: list[int]) -> list[int]:
    """Forced terms, then wide and constrained ones: the top of the tree has the fewest nodes."""
    widths, linked, fixed = space.design.widths, space.linked, space.fixed
    ranked = sorted(order, key=lambda t: (-fixed[t], -widths[t], not linked[t]))
    return space.with_parents_first(term for term in ranked if fixed[term] >= 0)


def _reference(
    likelihood: Likelihood, space: ModelSpace, path: list[int], n_models: int, n_top: int
) -> tuple[float, float]:
    """The log weight of a good model, and how far below it a model may be skipped."""
    path = space.grow([*space.smallest, *space.with_parents_first(path)])
    nested = bits.pack_terms((path[:size] for size in range(len(path) + 1)), space.n_terms)
    best = np.max(likelihood.log_evidence(nested) + space.log_prior(nested))
    if best == -np.inf:
        return likelihood.null_evidence, np.inf
    # A longer list of top models is asked for on purpose, so it must be complete.
    return float(best), np.log(n_models / NEGLIGIBLE) if n_top == N_TOP else np.inf


def _tree(
    likelihood: Likelihood,
    space: ModelSpace,
    reference: float,
    margin: float,
    n_top: int,
    joint: bool,
) -> Tree:
    design, ks = likelihood.design, space.column_counts
    shrinkage, factor = likelihood.fixed_shrinkage(ks), likelihood.unit_factor
    if likelihood.ridge is not None:
        penalty = likelihood.unit_ridge[:, None] * np.eye(design.n_columns, design.n_columns + 1)
        factor = np.vstack([factor, penalty])
    return Tree(
        factor=factor,
        rules=space.rules,
        table=tabulate(likelihood, ks, likelihood.min_q, _TABLE_ERROR, shrinkage is None),
        log_factors=likelihood.term_factors + space.log_odds,
        linked=space.linked,
        min_pivots=likelihood.min_pivots,
        uses_determinant=likelihood.prior.uses_determinant,
        shrinkage=shrinkage or 1.0,
        variance_scale=1 / (likelihood.prior.posterior_dof(design, np.arange(ks[-1] + 1)) - 2),
        known_variance=(likelihood.known_variance or 0.0) / design.null_rss,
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
    widths, parents = space.design.widths, space.design.parents
    while True:
        room = space.max_terms - len(forced)
        cost = _log_effort(widths[list(free)], room)[1]
        if cost <= np.log(limit) or len(free) < 2:
            yield forced, free if room else (), share
            return
        term, free = free[0], free[1:]
        without = tuple(other for other in free if term not in parents[other])
        if len(space.grow((*forced, term))) > len(forced):
            within_cost = _log_effort(widths[list(free)], room - 1)[1]
            part = share * special.expit(within_cost - _log_effort(widths[list(without)], room)[1])
            yield from _split(space, (*forced, term), free, part, limit)
            share -= part
        free = without


def _posterior(likelihood: Likelihood, sums: Sums, joint: bool) -> Posterior:
    design, log_total = likelihood.design, np.log(sums.total)
    inclusion = np.minimum(sums.joint.diagonal() / sums.total, 1.0)
    units = likelihood.norms[-1] / likelihood.norms[:-1]
    mean = sums.first / sums.total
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
        top_models=sums.top_models,
        top_log_probs=np.minimum(sums.top_scores - sums.reference - log_total, 0.0),
        sample=Sample.of(sums.sample_models, sums.sample_weights),
        moments=moments,
        joint=np.minimum(sums.joint / sums.total, 1.0) if joint else None,
    )
