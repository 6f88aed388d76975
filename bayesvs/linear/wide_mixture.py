"""A mixture whose components share the covariance root of their wide terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesvs.design.design import LinearFunctions
from bayesvs.linear.wide_terms import Projection
from bayesvs.search.mixture import Mixture, Moments


class WideGroup(NamedTuple):
    """The components that hold the same wide terms."""

    projection: Projection
    narrow: Mixture  # of the projection's t
    noise: np.ndarray  # each component's multiple of sigma^2 in the wide terms' own noise

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Within the group, for all its columns: means, covariances and chances of being in."""
        total, size = self.narrow.weights.sum(), self.narrow.n_columns
        batches = [batch._replace(weights=batch.weights / total) for batch in self.narrow.batches]
        narrow, cov = Mixture(batches, size), np.zeros((size, size))
        own = narrow.moments
        cov[np.ix_(own.support, own.support)] = own.cov
        noise = narrow.weights @ (self.noise * narrow.scale * narrow.inflation)
        nonzero = np.append(np.ones(len(self.projection.columns)), own.nonzero[:-1])
        return *self.projection.extended(own.mean, cov, noise), nonzero


class WideMixture(Mixture):
    """A root of its own for each component would take 32 MB with a factor of 2,000 levels."""

    def __init__(self, groups: Sequence[WideGroup], n_columns: int) -> None:
        super().__init__([batch for group in groups for batch in group.narrow.batches], n_columns)
        self.groups = groups

    @property
    def is_narrow(self) -> bool:
        return False

    def reweighted(self, weights: np.ndarray) -> Mixture:
        parts = np.split(weights, np.cumsum([len(group.noise) for group in self.groups])[:-1])
        groups = [
            WideGroup(projection, narrow.reweighted(own), noise[own > 0])
            for (projection, narrow, noise), own in zip(self.groups, parts, strict=True)
            if own.any()
        ]
        return WideMixture(groups, self.n_columns)

    def with_dof(self, dof: float) -> Mixture:
        groups = [group._replace(narrow=group.narrow.with_dof(dof)) for group in self.groups]
        return WideMixture(groups, self.n_columns)

    def project(self, points: LinearFunctions) -> tuple[np.ndarray, np.ndarray]:
        means, variances = [], []
        for projection, narrow, noise in self.groups:
            wide = points.slopes[:, projection.columns]
            slopes = np.pad(points.slopes[:, projection.others], [(0, 0), (0, 1)])
            mean, variance = narrow.project(
                points._replace(slopes=slopes - wide @ projection.slopes)
            )
            own = np.sum((wide @ projection.noise_root) ** 2, axis=1)
            means.append(mean)
            variances.append(variance + np.outer(own, noise))
        return np.hstack(means), np.hstack(variances)

    def holding(self, columns: np.ndarray) -> Mixture:
        """Leaves out whole groups only: the other components' variances are 0 where they lack."""
        groups = [
            group for group in self.groups if np.isin(columns, group.projection.all_columns).any()
        ]
        return WideMixture(groups or self.groups[:1], self.n_columns)

    @cached_property
    def moments(self) -> Moments:
        groups = [group for group in self.groups if group.narrow.weights.any()]
        support = np.unique(np.concatenate([group.projection.all_columns for group in groups]))
        mean, nonzero = np.zeros((2, self.n_columns))
        cov, seen = np.zeros((len(support), len(support))), 0.0
        for group in groups:
            weight, columns = group.narrow.weights.sum(), group.projection.all_columns
            own_mean, own_cov, own_nonzero = group.moments()
            # Summing around the running mean keeps a sharp posterior's digits.
            gap, seen, places = -mean, seen + weight, np.searchsorted(support, columns)
            gap[columns] += own_mean
            cov[np.ix_(places, places)] += weight * own_cov
            cov += np.outer(gap[support] * (weight * (1 - weight / seen)), gap[support])
            mean += gap * (weight / seen)
            nonzero[columns] += weight * own_nonzero
        sigma2 = float(self.weights @ (self.scale * self.inflation))
        return Moments(mean, support, cov, sigma2, np.minimum(nonzero, 1.0))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        shares = np.array([group.narrow.weights.sum() for group in self.groups])
        chosen = rng.choice(len(shares), size, p=shares / shares.sum())
        betas, sigma2 = np.zeros((size, self.n_columns)), np.empty(size)
        for number in np.unique(chosen):
            projection, narrow, _ = self.groups[number]
            rows = np.flatnonzero(chosen == number)
            t, sigma2[rows] = narrow.draw(len(rows), rng)
            # Given the shrinkage, which t ends in, the noise is that multiple of sigma^2.
            noise = rng.standard_normal((len(projection.columns), len(rows)))
            noise *= np.sqrt(-t[:, -1] * sigma2[rows])
            wide = projection.noise_root @ noise - projection.slopes @ t.T
            betas[np.ix_(rows, projection.others)] = t[:, :-1]
            betas[np.ix_(rows, projection.columns)] = wide.T
        return betas, sigma2
