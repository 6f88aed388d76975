"""A prior applied to a GLM: each model's evidence and posterior, from its fall in deviance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.design.triangular import triangular
from bayesvs.glm.deviance_table import DeviancePrior, DevianceTable
from bayesvs.glm.fitter import SERIAL, Fitter
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.priors.base import MarginalPrior
from bayesvs.search.mixture import Components, Mixture
from bayesvs.search.posterior import Sample
from bayesvs.search.workers import Workers

# Degrees of freedom with which an error variance is as good as known.
_AS_IF_KNOWN = 10**9
# With more, a residual share could not be told from 1.
_MOST_DOF = 1e13


@dataclass(frozen=True)
class _KnownVariance(MarginalPrior):
    """A GLM's prior for a linear model with so many rows that k times F is a chi-square.

    k F is `stretch` times the expansion's fall in deviance, to meet the true one at `anchor`. The
    evidence is shrunk about that point by as much, since differences near it are right already.
    """

    table: DevianceTable
    anchor: float
    stretch: float

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        levels = self.table(np.arange(k.max(initial=0) + 1), np.array(self.anchor))[k]
        return levels + (self.table(k, (design.dof - k) * (1 / q - 1)) - levels) / self.stretch


def as_regression(like: Regression, factor: np.ndarray, rest: float, dof: float) -> Regression:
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
    design: Regression  # what the prior sees

    def statistics(self, models: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """How well each model fits, as the prior takes it: here its fall in deviance."""
        falls = self.fitter.baseline.null.deviance - self.fitter.deviances(models, workers)
        return np.where(models.any(axis=1), np.maximum(falls, 0.0), 0.0)

    @cached_property
    def _table(self) -> DevianceTable:
        assert isinstance(self.prior, DeviancePrior)
        return DevianceTable(self.prior, self.design)

    def log_factors(self, k: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        return self._table(k, statistics)

    def shrinkage(self, k: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        """Its first two moments."""
        return self._table.prior.evaluate_deviance(self.design, k, statistics)[1:]

    def log_evidence(self, models: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """Against the smallest model; -inf for a model whose columns are dependent."""
        values = self.log_factors(self.fitter.widths(models), self.statistics(models, workers))
        return np.where(self.fitter.are_dependent(models), -np.inf, values)

    @property
    def linear_twin(self) -> Regression:
        """With `residual_shares`, a linear model of which a g-prior says the same."""
        return replace(self.design, dof=_AS_IF_KNOWN)

    def residual_shares(self, models: np.ndarray) -> np.ndarray:
        return 1 / (1 + self.statistics(models) / _AS_IF_KNOWN)

    def linearized(self, eta: np.ndarray) -> LinearEvidence:
        """A linear model whose evidence is like this one for fits near `eta`."""
        fitter, k0 = self.fitter, self.fitter.design.n_flat
        expansion = fitter.expansion(eta)[k0:, k0:]
        derivatives = fitter.baseline.likelihood.at(eta)
        total = expansion[:, -1] @ expansion[:, -1]
        # The expansion's fall in deviance, like Wald's statistic, is off by a factor.
        moved = derivatives.root_weights * (eta - fitter.baseline.null.eta)
        flat = np.linalg.qr((fitter.baseline.x[:k0] * derivatives.root_weights).T)[0]
        moved -= flat @ (moved @ flat)
        expected = max(moved @ (moved + 2 * derivatives.residuals), 0.0) + 1
        fall = max(fitter.baseline.null.deviance - derivatives.deviance, 0.0) + 1
        dof = min(300 * max(total, fall, self.design.n_columns, 30), _MOST_DOF)
        regression = as_regression(self.design, expansion, dof * expected / fall, dof)
        return LinearEvidence(regression, _KnownVariance(self._table, fall - 1, fall / expected))

    def matched_normals(self, sample: Sample) -> Iterator[tuple[np.ndarray, Components]]:
        """By rows of the sample: for each model, the normal law with its posterior's moments.

        Given the shrinkage s, the coefficients move from the estimate by ``(s - 1) d``, where d
        holds the slopes b, and what they took from the flat coefficients.
        """
        k0, statistics = self.fitter.design.n_flat, self.statistics(sample.models)
        shrinkage, squared = self.shrinkage(self.fitter.widths(sample.models), statistics)
        variances = squared - shrinkage**2
        for rows, columns, fits in self.fitter.fits(sample.models):
            s, roots = shrinkage[rows, None], np.linalg.inv(fits.factors).transpose(0, 2, 1)
            whitened = fits.coefficients[:, None, k0:] @ fits.factors[:, k0:, k0:]
            d = (roots[:, :, k0:] @ whitened.transpose(0, 2, 1))[..., 0]
            roots[:, :, k0:] *= np.sqrt(s)[..., None]
            roots = self.widened(roots, columns, statistics[rows], s[:, 0])
            if variances.max() > 0:
                roots = np.dstack([roots, np.sqrt(np.maximum(variances[rows, None], 0.0)) * d])
            means = fits.coefficients - (1 - s) * d
            yield rows, self.components(sample.weights[rows], columns, means, roots)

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
        means = np.hstack([means[:, k0:], means[:, :k0] + self.fitter.baseline.null.coefficients])
        roots, ones = np.roll(roots, -k0, axis=1), np.ones(count)
        return Components(weights, np.hstack([columns, flat]), means, roots, ones, np.inf * ones)

    def full_model(self) -> Mixture | None:
        baseline, design = self.fitter.baseline, self.fitter.design
        if baseline.full is None:
            return None
        columns = baseline.full_columns[None, design.n_flat :] - design.n_flat
        roots = np.linalg.inv(baseline.full.factor).T[None]
        only = self.components(np.ones(1), columns, baseline.full.coefficients[None], roots)
        return Mixture([only], design.n_columns + design.n_flat)
