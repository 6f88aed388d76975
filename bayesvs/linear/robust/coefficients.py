"""The coefficients' posterior under robust errors.

Each model keeps its least squares estimate ``P b``. Given the shrinkage s, the coefficients are
Student-t with centre ``(P0 + s (P - P0)) b`` and a scale matrix proportional to ``A V A'``, where
``A = P0 + sqrt(s) (P - P0)``. In the basis Z, P0 keeps the flat coordinates and nothing else.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesvs.design.design import Design
from bayesvs.linear.evidence import LinearEvidence, spread_over_shrinkage
from bayesvs.linear.robust.full_model import RobustEstimate
from bayesvs.search import bits
from bayesvs.search.mixture import Components, Mixture, Moments
from bayesvs.search.posterior import Sample

_BATCH_FLOATS = 1_000_000


class _Estimates(NamedTuple):
    """Models with equally many columns, before shrinkage.

    `roots` is a root of the covariance of the slopes and, under them, the flat coordinates of Z.
    """

    rows: np.ndarray
    columns: np.ndarray
    slopes: np.ndarray
    roots: np.ndarray

    def take(self, rows: np.ndarray) -> "_Estimates":
        return _Estimates(*(values[rows] for values in self))


class RobustCoefficients:
    """Makes mixtures over the candidate columns and the joined flat coordinates."""

    def __init__(self, design: Design, estimate: RobustEstimate, evidence: LinearEvidence) -> None:
        self.design, self.estimate, self.evidence = design, estimate, evidence
        self.n_columns = design.n_columns + estimate.fit.n_joined

    def mixture(self, sample: Sample, points: int) -> Mixture:
        """The sample's posterior. Where the shrinkage varies, it takes about `points` values."""
        batches = []
        for fits, s, probs, scales, dof, variances in self._given_shrinkage(sample):
            owner, node, weights = spread_over_shrinkage(sample.weights[fits.rows], probs, points)
            fits, s, k = fits.take(owner), s[owner, node, None], fits.columns.shape[1]
            fits.roots[:, :k] *= np.sqrt(s)[..., None]
            roots = fits.roots * np.sqrt(scales[owner, node])[:, None, None]
            shrunk = fits._replace(slopes=s * fits.slopes, roots=roots)
            batches.append(self._components(shrunk, weights, variances[owner, node], dof))
        return Mixture(batches, self.n_columns)

    def moments(self, sample: Sample) -> Moments:
        """The sample's moments, with the shrinkage integrated out exactly."""
        batches = []
        for fits, s, probs, scales, dof, variances in self._given_shrinkage(sample):
            spreads, k = probs * scales / (1 - 2 / dof), fits.columns.shape[1]
            flat, cross, slope = (np.sum(spreads * s**power, axis=1) for power in (0, 0.5, 1))
            mean_s = np.sum(probs * s, axis=1, keepdims=True)
            sd_s = np.sqrt(np.sum(probs * (s - mean_s) ** 2, axis=1, keepdims=True))
            # What the slopes share with the flat coordinates, and what is theirs alone.
            shared = fits.roots * np.sqrt(flat)[:, None, None]
            shared[:, :k] *= (cross / flat)[:, None, None]
            own = np.sqrt(np.maximum(slope - cross**2 / flat, 0))[:, None, None] * fits.roots[:, :k]
            own = np.dstack([own, sd_s * fits.slopes])
            own = np.pad(own, [(0, 0), (0, shared.shape[1] - k), (0, 0)])
            matched = fits._replace(slopes=mean_s * fits.slopes, roots=np.dstack([shared, own]))
            weights, variance = sample.weights[fits.rows], np.sum(probs * variances, axis=1)
            batches.append(self._components(matched, weights, variance, np.inf))
        return Mixture(batches, self.n_columns).moments

    def model_means(self, models: np.ndarray) -> np.ndarray:
        means = np.zeros((len(models), self.n_columns))
        for fits, s, probs, *_ in self._given_shrinkage(Sample.of(models, np.ones(len(models)))):
            slopes = np.sum(probs * s, axis=1, keepdims=True) * fits.slopes
            means[fits.rows[:, None], fits.columns] = slopes
            means[fits.rows, self.design.n_columns :] = self._flat_means(fits.columns, slopes)
        return means

    def full_model(self) -> Mixture | None:
        """The estimate b with its robust covariance, whose intervals are the usual ones."""
        estimate, first = self.estimate, np.zeros(1, dtype=int)
        if estimate.dof <= 2:
            return None
        fits = self._estimates(first, estimate.fit.columns[None], None)
        variance = np.full(1, estimate.variance)
        return Mixture([self._components(fits, np.ones(1), variance, estimate.dof)], self.n_columns)

    def _given_shrinkage(self, sample: Sample) -> Iterator[tuple]:
        """Batches of estimates, and then by model and value of the shrinkage: that value, its
        probability, the multiple of V, the degrees of freedom, and the real rows' error variance.
        """
        design, estimate, evidence = self.design, self.estimate, self.evidence
        small, prior = evidence.design, evidence.prior
        # Dummies in `always` leave the design's columns longer than the prior takes them to be.
        ridge = None if evidence.ridge is None else evidence.ridge * design.nobs / small.nobs
        ks, shares, _ = evidence.statistics(sample.models)
        firsts, all_columns = np.cumsum(ks) - ks, design.columns_of(bits.members(sample.models)[1])
        for k in np.unique(ks).tolist():
            same, size = np.flatnonzero(ks == k), (len(estimate.cov) + k) * (k + 1)
            dof, real_dof = (float(prior.posterior_dof(d, np.array(k))) for d in (small, design))
            for rows in np.array_split(same, min(1 + len(same) * size // _BATCH_FLOATS, len(same))):
                columns = all_columns[firsts[rows, None] + np.arange(k)]
                fits, q = self._estimates(rows, columns, ridge), shares[rows, None]
                s, probs = np.broadcast_arrays(*prior.shrinkage(small, k, q[:, 0]), q)[:2]
                if evidence.known_variance is None:
                    scales = small.null_rss * (1 - s + s * q) / dof / estimate.variance
                    null_rss, rss = self._residual_sums(fits)
                    variances = ((1 - s) * null_rss + s * rss[:, None]) / (real_dof - 2)
                else:
                    scales = np.full(s.shape, evidence.known_variance / estimate.variance)
                    variances = np.full(s.shape, prior.known_variance(design))
                # A prior may take the error variance as known, but V is still an estimate.
                yield fits, s, probs, scales, dof if dof < np.inf else estimate.dof, variances

    def _estimates(
        self, rows: np.ndarray, columns: np.ndarray, ridge: np.ndarray | None
    ) -> _Estimates:
        """With a model's columns ``Z Q U``, its slopes are ``U^-1 Q'`` times the coordinates."""
        estimate, (count, k), j = self.estimate, columns.shape, self.estimate.fit.n_joined
        stacked = estimate.fit.loadings[j:].T[j + columns].transpose(0, 2, 1)
        rank = len(estimate.fit.columns)
        if ridge is not None:
            penalty = np.sqrt(ridge[columns])[..., None] * np.eye(k)
            stacked = np.concatenate([stacked, penalty], axis=1)
        bases, upper = np.linalg.qr(stacked) if k else (stacked, np.empty((count, 0, 0)))
        maps = np.zeros((count, k + j, j + rank))
        maps[:, :k, j:], maps[:, k:, :j] = bases[:, :rank].transpose(0, 2, 1), np.eye(j)
        cov = maps @ estimate.cov @ maps.transpose(0, 2, 1)
        # A ridge leaves some of the prior's variance in the posterior.
        typical = estimate.cov.diagonal()[j:].mean()
        cov[:, :k, :k] += typical * bases[:, rank:].transpose(0, 2, 1) @ bases[:, rank:]
        inverse, roots = np.linalg.inv(upper), np.linalg.cholesky(cov)
        roots[:, :k] = inverse @ roots[:, :k]
        slopes = (inverse @ (maps[:, :k] @ estimate.fit.coordinates)[..., None])[..., 0]
        return _Estimates(rows, columns, slopes, roots)

    def _flat(self, columns: np.ndarray, slopes: np.ndarray, along_z: np.ndarray) -> np.ndarray:
        """The design's flat coordinates. They differ from those of Z under instruments alone."""
        j = self.estimate.fit.n_joined
        loadings = self.estimate.fit.loadings[:j]
        left = along_z - loadings.T[j + columns].transpose(0, 2, 1) @ slopes
        return np.linalg.inv(loadings[:, :j]) @ left

    def _flat_means(self, columns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        along_z = self.estimate.fit.coordinates[: self.estimate.fit.n_joined, None]
        return self._flat(columns, slopes[..., None], along_z)[..., 0]

    def _residual_sums(self, fits: _Estimates) -> tuple[float, np.ndarray]:
        """Of the real rows: for the smallest model, and for each of these."""
        factor, columns = self.design.factor, fits.columns
        residuals = factor[:, -1] - np.einsum("ikr,ik->ir", factor.T[columns], fits.slopes)
        residuals = np.hstack([residuals, self._flat_means(columns, fits.slopes)])
        smallest = self._flat_means(columns[:1], np.zeros_like(fits.slopes[:1]))
        return self.design.null_rss + np.sum(smallest**2), np.sum(residuals**2, axis=1)

    def _components(
        self, fits: _Estimates, weights: np.ndarray, variances: np.ndarray, dof: float
    ) -> Components:
        """`variances` are the error variances' means, and ``roots roots'`` the scale matrix."""
        (count, k), scale = fits.columns.shape, variances * (1 - 2 / dof)
        joined = np.tile(np.arange(self.design.n_columns, self.n_columns), (count, 1))
        roots = fits.roots / np.sqrt(scale)[:, None, None]
        roots[:, k:] = self._flat(fits.columns, roots[:, :k], roots[:, k:])
        means = np.hstack([fits.slopes, self._flat_means(fits.columns, fits.slopes)])
        columns = np.hstack([fits.columns, joined])
        return Components(weights, columns, means, roots, scale, np.full(count, dof))
