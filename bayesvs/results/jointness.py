"""Whether two terms tend to be in a model together, or to stand in for each other."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayesvs.search import bits
from bayesvs.search.posterior import Posterior, Run

MEASURES = ("doppelhofer_weeks", "ley_steel")
MAX_TERMS = 5000
# Cells of a pair's table are differences of probabilities, and mean nothing below this.
_RESOLUTION = 1e-11
_SAMPLED_RESOLUTION = 0.2  # of mcse


def sampled_joint(posterior: Posterior) -> np.ndarray:
    """Joint inclusion frequencies, kept consistent with the inclusion probabilities."""
    sample, probs = posterior.sample, posterior.inclusion
    rows, terms = bits.members(sample.models)
    roots = np.sqrt(sample.weights)[rows]
    held = sparse.csr_array((roots, (rows, terms)), shape=(len(sample.weights), len(probs)))
    least = np.maximum(np.add.outer(probs, probs) - 1, 0)
    joint = np.clip((held.T @ held).toarray(), least, np.minimum.outer(probs, probs))
    np.fill_diagonal(joint, probs)
    return joint


def measures(joint: np.ndarray, run: Run | None) -> dict[str, np.ndarray]:
    """Each measure for every pair. A term that is always in, or never, makes some undefined.

    So does a cell of the pair's table that a sampler should hardly have visited even under
    independence: its ratios would be noise.
    """
    probs = joint.diagonal()
    first, second = probs[:, None] - joint, probs - joint
    cells = joint, first, second, 1 - joint - first - second
    both, first, second, neither = (np.where(cell > _RESOLUTION, cell, 0.0) for cell in cells)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.log(both * neither) - np.log(first * second), both / (first + second)
    if run is not None:
        rarer, least = np.minimum(probs, 1 - probs), run.target * _SAMPLED_RESOLUTION
        values[0][np.outer(rarer, rarer) < least] = np.nan
        alone = np.outer(probs, 1 - probs)
        values[1][np.minimum(np.outer(probs, probs), alone + alone.T) < least] = np.nan
    for matrix in values:
        np.fill_diagonal(matrix, np.nan)
    return dict(zip(MEASURES, values, strict=True))


def ranked_pairs(joint: pd.DataFrame, by: str, run: Run | None) -> pd.DataFrame:
    upper, values = np.triu_indices(len(joint), 1), joint.to_numpy()
    columns = {"term1": joint.index[upper[0]], "term2": joint.index[upper[1]]}
    columns["joint_prob"] = values[upper]
    columns |= {name: matrix[upper] for name, matrix in measures(values, run).items()}
    return pd.DataFrame(columns).sort_values(by, ascending=False, kind="stable", ignore_index=True)
