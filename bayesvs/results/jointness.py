"""Whether two terms tend to be in a model together, or to stand in for each other.

Both measures come from a pair's table of four cells: both terms, either alone, and neither.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from bayesvs.search import bits
from bayesvs.search.posterior import Posterior, bounded_joint
from bayesvs.search.space import ModelSpace

MEASURES = ("doppelhofer_weeks", "ley_steel")
MAX_JOINT_TERMS = 5000
# An exact probability may be off by this much, and a cell counts if it is well above that.
_ROUNDING, _RESOLUTION = 2e-12, 1e-8
_SAMPLED_RESOLUTION, _SCREENED_RESOLUTION = 0.2, 5e-4  # the first, of mcse

#: The log probability that a model lacks these terms, and the inclusion probabilities if it does.
Without = Callable[[list[int]], tuple[float, np.ndarray]]


def sampled_joint(posterior: Posterior) -> np.ndarray:
    """Joint inclusion frequencies, kept consistent with the inclusion probabilities."""
    sample, probs = posterior.sample, posterior.inclusion
    rows, terms = bits.members(sample.models)
    roots = np.sqrt(sample.weights)[rows]
    held = sparse.csr_array((roots, (rows, terms)), shape=(len(sample.weights), len(probs)))
    return bounded_joint((held.T @ held).toarray(), probs)


def exact_measures(
    joint: np.ndarray, space: ModelSpace, without: Without, solves: int
) -> dict[str, np.ndarray]:
    """Each measure for every pair, or NaN.

    A nearly sure term's small cells are lost in differences from 1. Up to `solves` smaller
    problems, each without one or two terms, give them afresh.
    """
    logs, errors = _resolved(_cells(joint))
    is_open = _is_free(space) & ~np.isnan(logs[0])
    lost = is_open & np.isnan(logs[1:]).any(axis=0)
    sure = np.flatnonzero(lost.any(axis=0) & (1 - joint.diagonal() < np.sqrt(_RESOLUTION)))
    for term in sure[:solves].tolist():
        log_prob, probs = without([term])
        found, found_errors = _resolved(np.array([probs, 1 - probs]))
        for cell, row in (1, 0), (2, 1):
            better = ~(errors[cell, :, term] < found_errors[row]) & ~np.isnan(found[row])
            logs[cell, better, term] = log_prob + found[row, better]
            errors[cell, better, term] = found_errors[row, better]
        logs[2, term], errors[2, term] = logs[2, :, term], errors[2, :, term]
    lost = is_open & np.isnan(logs[2]) & ~np.isnan(logs[1] + logs[1].T)
    for a, b in np.argwhere(np.triu(lost))[: max(solves - len(sure), 0)].tolist():
        logs[2, [a, b], [b, a]], errors[2, [a, b], [b, a]] = without([a, b])[0], 0.0

    values = _measures(logs, is_open)
    log_ratio = values[MEASURES[0]]
    log_ratio[np.abs(log_ratio) < 1e-8 + errors.sum(axis=0) + errors[1].T] = 0.0
    return values


def estimated_measures(
    joint: np.ndarray, space: ModelSpace, posterior: Posterior
) -> dict[str, np.ndarray]:
    """Each measure for every pair; NaN where even independent terms would seldom be met so.

    A cell that should have been met, and hardly was, counts as the least that can be seen.
    """
    least = posterior.run.target * _SAMPLED_RESOLUTION if posterior.run else _SCREENED_RESOLUTION
    probs, is_open = joint.diagonal(), _is_free(space)
    together, alone = np.outer(probs, probs), np.outer(probs, 1 - probs)
    if space.is_limited or space.structure.conflicts:
        for a, b in np.argwhere(np.triu(is_open & (joint < least) & (together >= least))).tolist():
            taken = space.grow([*space.smallest, *space.with_parents_first([a, b])])
            is_open[a, b] = is_open[b, a] = a in taken and b in taken
    values = _measures(np.log(np.maximum(_cells(joint), least / 10)), is_open)
    rarer = np.minimum(probs, 1 - probs)
    values[MEASURES[0]][np.outer(rarer, rarer) < least] = np.nan
    values[MEASURES[1]][np.minimum(together, alone + alone.T) < least] = np.nan
    return values


def _cells(joint: np.ndarray) -> np.ndarray:
    """Both terms; the row's term without the column's; and neither."""
    probs = joint.diagonal()
    return np.array([joint, probs[:, None] - joint, 1 - probs[:, None] - probs + joint])


def _resolved(probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logs of those that rounding leaves alone, and the errors of the logs."""
    probs = np.where(probs > _RESOLUTION, probs, np.nan)
    return np.log(probs), _ROUNDING / probs


def _is_free(space: ModelSpace) -> np.ndarray:
    """The pairs in which no term is forced in or out, and neither needs the other."""
    is_free = np.outer(space.fixed == 0, space.fixed == 0)
    for term, parents in enumerate(space.structure.parents):
        is_free[term, [term, *parents]] = is_free[[term, *parents], term] = False
    return is_free


@np.errstate(invalid="ignore", over="ignore")
def _measures(logs: np.ndarray, is_open: np.ndarray) -> dict[str, np.ndarray]:
    both, alone, neither = np.where(is_open, logs, np.nan)
    values = both + neither - (alone + alone.T), np.exp(both - np.logaddexp(alone, alone.T))
    return {
        name: np.where(np.isfinite(matrix), matrix, np.nan)
        for name, matrix in zip(MEASURES, values, strict=True)
    }


def ranked_pairs(joint: pd.DataFrame, measures: dict[str, pd.DataFrame], by: str) -> pd.DataFrame:
    upper = np.triu_indices(len(joint), 1)
    columns = {"term1": joint.index[upper[0]], "term2": joint.index[upper[1]]}
    for name, table in {"joint_prob": joint, **measures}.items():
        columns[name] = table.to_numpy()[upper]
    return pd.DataFrame(columns).sort_values(by, ascending=False, kind="stable", ignore_index=True)
