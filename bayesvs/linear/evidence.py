"""A marginal prior applied to a design: each model's evidence and posterior."""

from functools import cached_property
from itertools import groupby

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.evidence_lookup import EvidenceTable
from bayesvs.linear.evidence_table import tabulate
from bayesvs.linear.least_squares import LeastSquaresFits, fit_models
from bayesvs.linear.wide_mixture import WideGroup, WideMixture
from bayesvs.linear.wide_terms import Projection
from bayesvs.priors.base import MarginalPrior
from bayesvs.search.mixture import Components, Mixture
from bayesvs.search.posterior import Sample

#: Residual shares below this are rounding error.
MIN_Q = 1e-30
#: What an enumeration lets a log marginal likelihood be out by.
EXACT_ERROR = 5e-10
_GOLDEN = (np.sqrt(5) - 1) / 2


class LinearEvidence:
    """The kernels see columns of unit norm, ridge included, so that no pivot exceeds 1."""

    def __init__(self, design: Regression, prior: MarginalPrior) -> None:
        self.design, self.prior = design, prior
        self.ridge = prior.ridge(design)
        self.known_variance = prior.known_variance(design)
        self.column_factors = prior.log_column_factors(design)
        added = np.zeros(design.n_columns) if self.ridge is None else self.ridge
        self.norms = np.sqrt(np.append(design.nobs + added, design.null_rss))
        self.unit_ridge = np.sqrt(added) / self.norms[:-1]
        by_column = self.column_factors - prior.uses_determinant * np.log(self.norms[:-1])
        self.term_factors = np.add.reduceat(by_column, design.starts[:-1])
        # A squared pivot below this marks a singular model. A ridge leaves none.
        self.min_pivots = (design.tolerance[:-1] / self.norms[:-1]) ** 2 * (self.ridge is None)
        self._last_table: tuple[np.ndarray, EvidenceTable] | None = None

    @property
    def unit_factor(self) -> np.ndarray:
        return np.ascontiguousarray(self.design.factor / self.norms)

    @property
    def units(self) -> np.ndarray:
        """What takes the kernels' coefficients to those of the design's columns."""
        return self.norms[-1] / self.norms[:-1]

    @property
    def min_q(self) -> float:
        return max(self.design.full_rss / self.design.null_rss * (1 - 1e-6), MIN_Q)

    def exact_table(self, ks: np.ndarray, with_shrinkage: bool) -> EvidenceTable:
        """Jointness and longer lists of models enumerate again, so the last table is kept."""
        if self._last_table is not None:
            covered, table = self._last_table
            if np.isin(ks, covered).all() and len(table.shrinkage) >= with_shrinkage:
                shrinkage = table.shrinkage[: 2 * with_shrinkage]
                return table._replace(scale=table.scale[: max(ks[-1], 1) + 1], shrinkage=shrinkage)
        table = tabulate(self.prior, self.design, ks, self.min_q, EXACT_ERROR, with_shrinkage)
        self._last_table = ks, table
        return table

    def fixed_shrinkage(self, ks: np.ndarray) -> float | None:
        """The shrinkage factor, if every model has the same and it is safe to divide by."""
        found = set()
        for k in ks[ks > 0].tolist():
            factors = self.prior.shrinkage(self.design, k, np.array([0.3, 0.6]))[0]
            found.add(factors.flat[0])
            if factors.size > 1 or len(found) > 1 or min(found) < 1e-50:
                return None
        return float(found.pop()) if found else 1.0

    def statistics(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each model's k and q, and the part of its log evidence that they do not decide."""
        k, (q, rest) = np.empty(len(models), dtype=int), np.empty((2, len(models)))
        for fits in fit_models(self.design, models, self.ridge):
            k[fits.rows], q[fits.rows] = fits.k, self.share(fits.rss)
            rest[fits.rows] = self.column_factors[fits.columns].sum(axis=1)
            if self.prior.uses_determinant:
                rest[fits.rows] -= np.log(np.maximum(fits.pivots, 1e-300)).sum(axis=1)
        return k, q, rest

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        """The log marginal likelihoods, up to one constant."""
        k, q, rest = self.statistics(models)
        return self.prior.log_marginal(self.design, k, q) + rest

    @cached_property
    def null_evidence(self) -> float:
        return float(self.prior.log_marginal(self.design, np.zeros(1, dtype=int), np.ones(1))[0])

    def mixture(self, sample: Sample, points: int) -> Mixture:
        """The sample's posterior. Where the shrinkage varies, it takes about `points` values."""
        design, parts = self.design, []
        for fits in fit_models(design, sample.models, self.ridge):
            q = self.share(fits.rss)
            factors, probs = self.prior.shrinkage(design, fits.k, q)
            owner, node, weights = spread_over_shrinkage(sample.weights[fits.rows], probs, points)
            s = np.broadcast_to(factors, (len(q), probs.shape[1]))[owner, node]
            dof = self.prior.posterior_dof(design, np.full(len(s), fits.k))
            scale = design.null_rss * (1 - s + s * q[owner]) / dof + (self.known_variance or 0.0)
            columns, means, roots = (values[owner] for values in _unshrunk(fits))
            means, roots = s[:, None] * means, np.sqrt(s)[:, None, None] * roots
            batch = Components(weights, columns, means, roots, scale, dof)
            parts.append((fits.projection, batch, s))
        return _assembled(parts, design.n_columns)

    def matched_normals(self, sample: Sample) -> Mixture:
        """For each model, the normal law with its posterior's mean, covariance and error variance.

        With shrinkage s, the covariance is ``E[s sigma^2] V + Var(s) b b'``.
        """
        design, parts = self.design, []
        for fits in fit_models(design, sample.models, self.ridge):
            q = self.share(fits.rss)
            s, probs = self.prior.shrinkage(design, fits.k, q)
            dof = self.prior.posterior_dof(design, np.full(len(q), fits.k))
            variances = design.null_rss * (1 - s + s * q[:, None]) / (dof[:, None] - 2)
            variances += self.known_variance or 0.0
            sigma2, noise = np.sum(probs * variances, axis=1), np.sum(probs * s * variances, axis=1)
            mean_s = np.sum(probs * s, axis=1, keepdims=True)
            sd_s = np.sqrt(np.sum(probs * (s - mean_s) ** 2, axis=1, keepdims=True))
            columns, b, roots = _unshrunk(fits)
            roots = np.dstack([np.sqrt(noise)[:, None, None] * roots, sd_s * b])
            roots /= np.sqrt(sigma2)[:, None, None]
            weights, infinite = sample.weights[fits.rows], np.full(len(q), np.inf)
            batch = Components(weights, columns, mean_s * b, roots, sigma2, infinite)
            parts.append((fits.projection, batch, noise / sigma2))
        return _assembled(parts, design.n_columns)

    def means(self, models: np.ndarray) -> np.ndarray:
        """Each model's posterior mean."""
        means = np.zeros((len(models), self.design.n_columns))
        for fits in fit_models(self.design, models, self.ridge):
            s, probs = self.prior.shrinkage(self.design, fits.k, self.share(fits.rss))
            mean_s = np.sum(probs * s, axis=1, keepdims=True)
            means[fits.rows[:, None], fits.columns] = mean_s * fits.coefficients
        return means

    def share(self, rss: np.ndarray) -> np.ndarray:
        return np.clip(rss / self.design.null_rss, MIN_Q, 1.0)


def _unshrunk(fits: LeastSquaresFits) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns, means and roots: of the coefficients, or of the t of a projection."""
    (means, roots), projection = fits.solve(), fits.projection
    if projection is None:
        return fits.columns, means, roots
    last = [(0, 0), (0, 1)]
    return (
        np.pad(
            projection.places(fits.narrow_columns), last, constant_values=len(projection.others)
        ),
        np.pad(means, last, constant_values=-1.0),
        np.pad(roots, [*last, (0, 0)]),
    )


def _assembled(
    parts: list[tuple[Projection | None, Components, np.ndarray]], n_columns: int
) -> Mixture:
    groups = []
    for projection, same in groupby(parts, key=lambda part: part[0]):
        _, batches, noise = zip(*same, strict=True)
        if projection is None:
            return Mixture(batches, n_columns)
        narrow = Mixture(batches, len(projection.others) + 1)
        groups.append(WideGroup(projection, narrow, np.concatenate(noise)))
    return WideMixture(groups, n_columns)


def spread_over_shrinkage(
    weights: np.ndarray, probs: np.ndarray, points: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split each model's weight over its shrinkage values: the model, value and weight of each.

    A light model gets a few evenly spaced quantiles, and a heavy one keeps every value.
    """
    if probs.shape[1] == 1:
        return np.arange(len(weights)), np.zeros(len(weights), dtype=int), weights
    counts = np.maximum(np.round(weights * points), 1)[:, None]
    phases = (0.5 + _GOLDEN * np.arange(len(weights)))[:, None] % 1
    hits = np.diff(np.floor(np.cumsum(probs, axis=1) * counts + phases), prepend=0, axis=1)
    shares = np.where(counts > 2 * probs.shape[1], probs * (probs > 1e-14), hits)
    owner, node = np.nonzero(shares)
    return owner, node, (weights / shares.sum(axis=1))[owner] * shares[owner, node]
