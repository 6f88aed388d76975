"""What a binary or count response inherits from the posterior of its linear predictor.

Each function takes that posterior as a mixture of normals for every row.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from bayesvs.families import Family
from bayesvs.search.quantiles import TMixtures, log_sum

_SCORING_STEPS = 12


@np.errstate(over="ignore", invalid="ignore")
def moments(family: Family, eta: TMixtures, trials: np.ndarray) -> np.ndarray:
    """The posterior mean and variance of the mean response, and the variance of a new one."""
    values = np.empty((3, len(trials)))
    # A wide normal sees the link bend, and so needs more nodes.
    counts = 2 ** np.clip(np.ceil(np.log2(3 + 16 * eta.scales.max(axis=1))), 2, 7).astype(int)
    for count in np.unique(counts):
        (rows,) = np.nonzero(counts == count)
        nodes, masses = _nodes(eta.take(rows), count)
        means = family.mean(nodes)
        mean = np.einsum("ij,ij->i", masses, means)
        variance = np.einsum("ij,ij->i", masses, (means - mean[:, None]) ** 2)
        own = family.variance(nodes, trials[rows, None])
        values[:, rows] = mean, variance, variance + np.einsum("ij,ij->i", masses, own)
    return values


def log_pmf(family: Family, eta: TMixtures, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The log predictive probability of each `y`.

    A large count's likelihood is far narrower than a component, so the nodes are laid around the
    peak of their product, which Fisher scoring finds.
    """
    y, trials, peak, precision = y[:, None], trials[:, None], eta.centres, eta.scales**-2.0
    for _ in range(_SCORING_STEPS):
        slope = family.mean_slope(peak)
        gain = slope / np.maximum(family.variance(peak, trials), 1e-300)
        curvature = precision + gain * slope
        step = (gain * (y - family.mean(peak)) - (peak - eta.centres) * precision) / curvature
        peak = peak + np.clip(step, -1, 1)
        if np.max(step**2 * curvature) < 0.01:
            break
    roots, masses = _hermite(10)
    nodes = peak[..., None] + roots / np.sqrt(curvature)[..., None]
    logs = family.log_pmf(y[..., None], nodes, trials[..., None]) + np.log(masses) + roots**2 / 2
    logs -= (nodes - eta.centres[..., None]) ** 2 * precision[..., None] / 2
    return log_sum(log_sum(logs) + np.log(eta.weights * np.sqrt(precision / curvature)))


def cdf(family: Family, eta: TMixtures, y: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The predictive probability of a response of at most `y`."""
    nodes, masses = _nodes(eta, 8)
    return np.einsum("ij,ij->i", masses, family.cdf(y[:, None], nodes, trials[:, None]))


def quantile(family: Family, eta: TMixtures, level: float, trials: np.ndarray) -> np.ndarray:
    """The least response whose `cdf` reaches `level`, by bisection over the counts."""
    mean, _, variance = moments(family, eta, trials)
    # Cantelli's inequality brackets a quantile of any distribution.
    odds, sd = np.sqrt(level / (1 - level)), np.sqrt(variance)
    low = np.maximum(np.ceil((mean - sd / odds) * trials) - 1, -1)
    high = np.minimum(
        np.floor((mean + sd * odds) * trials), trials if family.is_binomial else 2.0**52
    )
    while len(rows := np.flatnonzero(high - low > 1)):
        middle = np.floor((low[rows] + high[rows]) / 2)
        reached = cdf(family, eta.take(rows), middle / trials[rows], trials[rows]) >= level
        high[rows[reached]], low[rows[~reached]] = middle[reached], middle[~reached]
    return high / trials


def _nodes(eta: TMixtures, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Values of the linear predictor and their probabilities, `count` for each component."""
    roots, masses = _hermite(count)
    nodes = eta.centres[..., None] + eta.scales[..., None] * roots
    return nodes.reshape(len(nodes), -1), (eta.weights[..., None] * masses).reshape(len(nodes), -1)


@lru_cache
def _hermite(count: int) -> tuple[Any, Any]:
    roots, masses = special.roots_hermitenorm(count)
    return roots, masses / masses.sum()
