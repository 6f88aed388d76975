"""A prior applied to a GLM: each model's evidence and posterior, from its fall in deviance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from bayesvs.design.dependence import triangular
from bayesvs.design.design import Design
from bayesvs.design.regression import Regression
from bayesvs.glm.baseline import count_trials
from bayesvs.glm.fitter import SERIAL, Fitter
from bayesvs.linear.least_squares import are_singular
from bayesvs.priors.base import MarginalPrior
from bayesvs.search.mixture import Components, Mixture
from bayesvs.search.posterior import Sample
from bayesvs.search.workers import Workers


@runtime_checkable
class DeviancePrior(Protocol):
    """What a `MarginalPrior` must add to serve for GLMs."""

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        """As `evaluate`, for models of k columns that lower the deviance by z."""


def as_priors_see_it(design: Design) -> Regression:
    """The design with a row for each trial."""
    n = count_trials(design)
    return replace(design.regression, nobs=n, dof=n - design.n_flat, likelihood_nobs=n)


def as_regression(like: Regression, factor: np.ndarray, rest: float, dof: int) -> Regression:
    """The least squares problem ``[R u]``, with `rest` more to its residual sum of squares."""
    factor = np.vstack([factor, np.sqrt(rest) * np.eye(1, factor.shape[1], factor.shape[1] - 1)])
    for term in np.flatnonzero(like.widths > 1):
        block = factor[:, like.starts[term] : like.starts[term + 1]]
        block[:] = np.linalg.solve(triangular(block).T, block.T).T
    factor[:, :-1] *= np.sqrt(like.nobs) / np.linalg.norm(factor[:, :-1], axis=0)
    tolerance = np.append(like.tolerance[:-1], 0.0)
    tolerance[:-1] *= np.sqrt(like.nobs) / np.linalg.norm(like.factor[:, :-1], axis=0)
    tolerance[-1] = 1e-13 * np.linalg.norm(factor[:, -1])
    return replace(like, factor=factor, tolerance=tolerance, dof=dof, likelihood_nobs=dof)


@dataclass(frozen=True, eq=False)
class GLMEvidence:
    """The test-based Bayes factors of Held, Sabanes Bove and Gravestock (2015)."""

    fitter: Fitter
    prior: MarginalPrior

    @cached_property
    def design(self) -> Regression:
        return as_priors_see_it(self.fitter.design)

    def statistics(self, models: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """How well each model fits, as `evaluate` takes it: here its fall in deviance."""
        falls = self.fitter.baseline.null.deviance - self.fitter.deviances(models, workers)
        return np.where(models.any(axis=1), np.maximum(falls, 0.0), 0.0)

    def evaluate(self, k: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        """The log Bayes factors, and the first two moments of the shrinkage."""
        assert isinstance(self.prior, DeviancePrior)
        return self.prior.evaluate_deviance(self.design, k, statistics)

    def log_evidence(self, models: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """Against the smallest model; -inf for a model whose columns are dependent."""
        design, k = self.fitter.design, self.fitter.widths(models)
        values = self.evaluate(k, self.statistics(models, workers))[0]
        if not np.isfinite(values).all():
            raise ValueError(f"prior must give every model finite evidence: {self.prior!r}.")
        if design.rank < design.n_columns:
            values[are_singular(design, models)] = -np.inf
        return values

    def as_linear(self, statistics: np.ndarray) -> tuple[Regression, np.ndarray]:
        """A linear model's design and residual shares, for which a g-prior says the same."""
        # The two agree in the limit of a known error variance.
        dof = 10**9
        return replace(self.design, dof=dof), 1 / (1 + statistics / dof)

    def mixture(self, sample: Sample) -> Mixture:
        """A normal law for each model, with its posterior's mean and covariance.

        Given the shrinkage s, the coefficients move from the estimate by ``(s - 1) d``, where d
        holds the slopes b, and what they took from the flat coefficients.
        """
        design, batches = self.fitter.design, []
        k0, ks = design.n_flat, self.fitter.widths(sample.models)
        statistics = self.statistics(sample.models)
        _, shrinkage, squared = self.evaluate(ks, statistics)
        spread = np.sqrt(np.maximum(squared - shrinkage**2, 0.0))
        for rows, columns, fits in self.fitter.fits(sample.models):
            s, roots = shrinkage[rows, None], np.linalg.inv(fits.factors).transpose(0, 2, 1)
            whitened = fits.coefficients[:, None, k0:] @ fits.factors[:, k0:, k0:]
            d = (roots[:, :, k0:] @ whitened.transpose(0, 2, 1))[..., 0]
            roots[:, :, k0:] *= np.sqrt(s)[..., None]
            roots = self.widened(roots, columns, statistics[rows], s[:, 0])
            if spread.any():
                roots = np.dstack([roots, spread[rows, None] * d])
            means = fits.coefficients - (1 - s) * d
            batches.append(self.components(sample.weights[rows], columns, means, roots))
        return Mixture(batches, design.n_columns + k0)

    def widened(
        self, roots: np.ndarray, columns: np.ndarray, statistics: np.ndarray, s: np.ndarray
    ) -> np.ndarray:
        """Roots of covariances under the errors in use, from those under independent ones."""
        return roots

    def components(
        self, weights: np.ndarray, columns: np.ndarray, means: np.ndarray, roots: np.ndarray
    ) -> Components:
        """From fits, which put the flat coordinates first and count them from the null fit's."""
        design, count = self.fitter.design, len(weights)
        k0 = design.n_flat
        flat = np.tile(design.n_columns + np.arange(k0), (count, 1))
        means = np.hstack([means[:, k0:], means[:, :k0] + self._null_deviations])
        roots, ones = np.roll(roots, -k0, axis=1), np.ones(count)
        return Components(weights, np.hstack([columns, flat]), means, roots, ones, np.inf * ones)

    @cached_property
    def _null_deviations(self) -> np.ndarray:
        flat = self.fitter.design.flat
        constant = flat.factor[:, :1].sum(axis=1) * flat.centre[-1]
        return self.fitter.baseline.null.coefficients - flat.loadings[:, -1] - constant

    def full_model(self) -> Mixture | None:
        baseline, design = self.fitter.baseline, self.fitter.design
        if baseline.full is None:
            return None
        columns = baseline.full_columns[None, design.n_flat :] - design.n_flat
        roots = np.linalg.inv(baseline.full.factor).T[None]
        only = self.components(np.ones(1), columns, baseline.full.coefficients[None], roots)
        return Mixture([only], design.n_columns + design.n_flat)
