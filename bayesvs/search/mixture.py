"""The posterior of the coefficients, as a mixture of Student-t or normal distributions."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesvs.design.design import LinearFunctions

_MAX_FLOATS, _MAX_WORK = 2e7, 3e9


class Components(NamedTuple):
    """Components with equally many columns, a row for each.

    In each, ``sigma^2 ~ dof scale / chi2(dof)``, which is `scale` itself at infinite `dof`, and
    ``beta[columns] ~ N(means, sigma^2 roots roots')``. `roots` may have any number of columns.
    """

    weights: np.ndarray
    columns: np.ndarray
    means: np.ndarray
    roots: np.ndarray
    scale: np.ndarray
    dof: np.ndarray


class Moments(NamedTuple):
    """Of the standardised coefficients. `cov` covers the columns in `support`; the rest are 0."""

    mean: np.ndarray
    support: np.ndarray
    cov: np.ndarray
    sigma2: float
    nonzero: np.ndarray  # the probability that each column is in the model


class Mixture:
    """Batches of components whose weights together sum to one."""

    def __init__(self, batches: Sequence[Components], n_columns: int) -> None:
        self.batches, self.n_columns = batches, n_columns
        self.weights, self.scale, self.dof = (
            np.concatenate([getattr(batch, name) for batch in batches])
            for name in ("weights", "scale", "dof")
        )
        self.inflation = 1 / (1 - 2 / self.dof)  # a Student-t's variance over its squared scale

    def project(self, points: LinearFunctions) -> tuple[np.ndarray, np.ndarray]:
        """For each point and component: the mean, and the variance in units of sigma^2."""
        means, variances = np.empty((2, len(self.weights), len(points.base)))
        by_column, done = np.ascontiguousarray(points.slopes.T), 0
        for batch in self.batches:
            slopes, rows = by_column[batch.columns], slice(done, done + len(batch.weights))
            means[rows] = (batch.means[:, None, :] @ slopes)[:, 0]
            spread = batch.roots.transpose(0, 2, 1) @ slopes
            variances[rows] = np.einsum("ikp,ikp->ip", spread, spread)
            done = rows.stop
        return (means + points.base).T, (variances + points.leverage).T

    def holding(self, columns: np.ndarray) -> "Mixture":
        """The components that hold any of the columns, with their weights as they are."""
        wanted = np.zeros(self.n_columns, dtype=bool)
        wanted[columns] = True
        picks = [(batch, wanted[batch.columns].any(axis=1)) for batch in self.batches]
        batches = [Components(*(values[rows] for values in batch)) for batch, rows in picks]
        return Mixture(batches, self.n_columns)

    def thinned(self, count: int) -> "Mixture":
        """About `count` of the components, weighted to stand for all."""
        if count >= len(self.weights):
            return self
        rows, kept = thin(self.weights, count)
        return self.reweighted(np.bincount(rows, kept, len(self.weights)))

    def reweighted(self, weights: np.ndarray) -> "Mixture":
        """With a new weight for each component, and without those whose weight is 0."""
        batches, done = [], 0
        for batch in self.batches:
            own, done = weights[done : done + len(batch.weights)], done + len(batch.weights)
            if own.any():
                batches.append(Components(own[own > 0], *(values[own > 0] for values in batch[1:])))
        return Mixture(batches, self.n_columns)

    def with_dof(self, dof: float) -> "Mixture":
        """With the same tails for every component."""
        batches = [batch._replace(dof=np.full(len(batch.dof), dof)) for batch in self.batches]
        return Mixture(batches, self.n_columns)

    @property
    def is_narrow(self) -> bool:
        """Whether its components are so small that a compiled loop beats matrix products."""
        return sum(batch.roots.size for batch in self.batches) < 64**2 * len(self.weights)

    @property
    def points_at_once(self) -> int:
        """How many points to project at a time, to keep memory flat."""
        return max(
            1, 1_000_000 // sum(len(b.weights) * (1 + max(b.roots.shape[1:])) for b in self.batches)
        )

    @cached_property
    def moments(self) -> Moments:
        mean, nonzero = np.zeros((2, self.n_columns))
        for batch in self.batches:
            np.add.at(mean, batch.columns, batch.weights[:, None] * batch.means)
            np.add.at(nonzero, batch.columns, batch.weights[:, None])
        support = np.flatnonzero(nonzero)
        # Centring the columns that are nearly always in keeps a sharp posterior's digits.
        usual = np.flatnonzero(nonzero[support] > 0.5)
        centre = np.zeros(len(support))
        centre[usual] = mean[support[usual]]
        cov = np.zeros((len(support), len(support)))
        for batch in self.batches:
            _add_second_moments(cov, batch, np.searchsorted(support, batch.columns), centre)
        cov -= np.outer(mean[support] - centre, mean[support] - centre)
        sigma2 = float(self.weights @ (self.scale * self.inflation))
        return Moments(mean, support, cov, sigma2, np.minimum(nonzero, 1.0))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the standardised coefficients and of sigma^2."""
        chosen = rng.choice(len(self.weights), size, p=self.weights / self.weights.sum())
        dof, sigma2 = self.dof[chosen], self.scale[chosen]
        if np.isfinite(dof).all():
            sigma2 = sigma2 * dof / rng.chisquare(dof)
        betas, done = np.zeros((size, self.n_columns)), 0
        for batch in self.batches:
            mine = np.flatnonzero((chosen >= done) & (chosen < done + len(batch.weights)))
            for rows in np.array_split(mine, 1 + len(mine) * batch.roots[0].size // 2_000_000):
                own = chosen[rows] - done
                noise = rng.standard_normal((len(own), batch.roots.shape[2], 1))
                noise = (batch.roots[own] @ noise)[..., 0] * np.sqrt(sigma2[rows, None])
                betas[rows[:, None], batch.columns[own]] = batch.means[own] + noise
            done += len(batch.weights)
        return betas, sigma2


def _add_second_moments(
    total: np.ndarray, batch: Components, places: np.ndarray, centre: np.ndarray
) -> None:
    """Add the batch's weighted ``E[(beta - centre)(beta - centre)']``."""
    weights, gaps = batch.weights[:, None], batch.means - centre[places]
    variances = batch.weights * batch.scale / (1 - 2 / batch.dof)
    own = variances[:, None, None] * (batch.roots @ batch.roots.transpose(0, 2, 1))
    own += (weights * gaps)[:, :, None] * gaps[:, None, :]
    cells = places[:, :, None] * len(total) + places[:, None, :]
    np.add.at(total.reshape(-1), cells.ravel(), own.ravel())
    # Of the columns that a component lacks, only the centred ones are away from zero.
    (usual,) = np.nonzero(centre)
    lacking = np.tile(np.append(-centre[usual], 0.0), (len(places), 1))
    slots = np.full(len(total), -1)
    slots[usual] = np.arange(len(usual))
    lacking[np.arange(len(places))[:, None], slots[places]] = 0.0
    lacking, starts = lacking[:, :-1], np.arange(len(places) + 1) * places.shape[1]
    held = sparse.csr_array((gaps.ravel(), places.ravel(), starts), (len(places), len(total)))
    across = held.T @ (weights * lacking)
    total[:, usual] += across
    total[usual] += across.T
    total[np.ix_(usual, usual)] += lacking.T @ (weights * lacking)


def affordable_components(wanted: int, k: float, rows: int) -> int:
    """Fewer than `wanted` where components of k columns, from fits to `rows` rows, are costly."""
    work = (rows + 3 * (k + 1)) * (k + 1) ** 2
    return int(min(wanted, _MAX_FLOATS / (k + 1) ** 2, _MAX_WORK / work))


def thin(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """About `count` rows that stand for all, and their new weights, which sum to one.

    Heavy rows keep their weight; the rest are sampled systematically.
    """
    weights = weights / weights.sum()
    if np.count_nonzero(weights) <= count:
        rows = np.flatnonzero(weights)
        return rows, weights[rows]
    ranked = np.sort(weights)[::-1]
    steps = np.cumsum(ranked[::-1])[::-1][:count] / np.arange(count, 0, -1)
    step = steps[np.argmax(ranked[:count] <= steps)]
    passed = np.floor(np.cumsum(np.where(weights < step, weights / step, 0.0)) + 0.5)
    rows = np.flatnonzero((weights >= step) | (np.diff(passed, prepend=0) > 0))
    kept = np.maximum(weights[rows], step)
    return rows, kept / kept.sum()
