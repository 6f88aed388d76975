"""What an enumeration costs, in factor entries updated. One takes about a nanosecond."""

import numpy as np
from scipy import special

from bayesvs.design.regression import Regression
from bayesvs.linear.enumeration.subtree import LANES, lanes_that_fit
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.wide_terms import wide_terms
from bayesvs.priors.models import log_choose
from bayesvs.search.space import ModelSpace

MAX_ENUMERATED_COLUMNS = 2000
# 2^28 models of one-column terms cost a little less than this: a second or two.
_QUICK_COST = 8 * 2**28
# A sampler would factor the wide terms at least this often, so that much is not held against them.
_FREE_PROJECTIONS = 64


def is_quick(evidence: LinearEvidence, space: ModelSpace, n_models: int) -> bool:
    """Whether to enumerate rather than sample."""
    return n_models <= _QUICK_COST and n_models * cost_per_model(evidence, space) <= _QUICK_COST


def cost_per_model(evidence: LinearEvidence, space: ModelSpace) -> float:
    """By the cheaper engine: about 7, and more with factors or a size limit."""
    return min(tree_cost(space), model_by_model_cost(evidence.design, space))


def model_by_model_cost(design: Regression, space: ModelSpace) -> float:
    """For each model."""
    if space.structure.n_columns > MAX_ENUMERATED_COLUMNS:
        return np.inf
    return 6e3 + len(design.factor) * float(space.column_counts[-1]) ** 2


def tree_cost(space: ModelSpace) -> float:
    """For each model of a size that the prior allows; infinite if the walk has no room."""
    widths, n_forced = space.structure.widths, len(space.smallest)
    is_wide = np.zeros(space.n_terms, dtype=bool)
    is_wide[wide_terms(space.structure)] = True
    walked = np.sort(widths[~is_wide & (space.fixed >= 0)])[::-1]
    if not (lanes := lanes_that_fit(walked)):
        return np.inf
    # Where large frames leave room for few lanes, vectors run part empty and miss the cache.
    waste = (min(LANES, 2 ** len(walked)) / lanes) ** 1.5
    is_free, room = space.fixed == 0, space.max_terms - n_forced
    n_wide, narrow = np.sum(is_free & is_wide), np.sort(widths[is_free & ~is_wide])[::-1]
    held = np.arange(min(n_wide, room) + 1)
    log_choices = log_choose(n_wide, held)
    log_costs = [log_walk_cost(narrow, room - count) for count in held] + log_choices
    if (paid := np.exp(min(np.logaddexp.reduce(log_choices), 100)) - _FREE_PROJECTIONS) > 0:
        log_costs = np.append(log_costs, np.log(paid * (2e6 + widths[is_wide].sum() ** 3.0 / 100)))
    added = space.possible_sizes - n_forced
    added = added[(added >= 0) & (added <= is_free.sum())]
    log_models = np.logaddexp.reduce(log_choose(is_free.sum(), added)) if len(added) else 0.0
    return float(waste * np.exp(np.logaddexp.reduce(log_costs) - log_models))


def log_walk_cost(widths: np.ndarray, room: int) -> float:
    """Of walking over terms of these widths, with room in the model for that many of them."""
    if room <= 0 or not len(widths):
        return 0.0
    levels, left = np.arange(len(widths)), np.cumsum(widths[::-1])[::-1]
    not_full = np.maximum(special.bdtr(np.minimum(levels, room - 1), levels, 0.5), 1e-300)
    log_nodes = levels * np.log(2) + np.log(not_full)
    return np.logaddexp.reduce(log_nodes + np.log(widths * (left + 1) * (left + 2) / 2))
