"""A GLM under robust errors: deviances, rescaled by how much the sandwich widens Wald's tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesvs.design.errors import Errors, treated_as_absorbed
from bayesvs.design.regression import Regression
from bayesvs.design.sandwich import Scores, corrected, meat, term_directions
from bayesvs.design.triangular import triangular
from bayesvs.glm.evidence import GLMEvidence, as_regression
from bayesvs.glm.fitter import SERIAL, Fitter
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import residual_sums
from bayesvs.search import bits
from bayesvs.search.mixture import Mixture
from bayesvs.search.workers import Workers


class Sandwich(NamedTuple):
    """The full model's covariance on v degrees of freedom, in an orthonormal basis Z.

    Attributes
    ----------
    loadings : ndarray
        Each weighted column in that basis, flat ones first; then the estimate.
    root : ndarray
        The covariance is ``root root'``. It is upper triangular.
    classical, robust : Regression
        In these, a model's residual sum of squares is Wald's statistic for what it leaves out.
    """

    loadings: np.ndarray
    root: np.ndarray
    dof: float
    effective_clusters: dict[str, float]
    classical: Regression
    robust: Regression


def estimate_sandwich(fitter: Fitter, errors: Errors) -> Sandwich:
    design, baseline, k0 = fitter.design, fitter.baseline, fitter.design.n_flat
    assert baseline.full is not None
    _, roots, residuals = baseline.likelihood.at(baseline.full.eta)
    basis, factor = np.linalg.qr((baseline.x[baseline.full_columns] * roots).T)
    directions = term_directions(design, np.eye(k0), baseline.full_columns[k0:] - k0, factor)
    for name in treated_as_absorbed(design.variables, errors):
        directions.pop(name, None)
    scores = Scores(lambda rows: (basis[rows], residuals[rows]), *basis.shape)
    raw = meat(scores, errors, [*directions.values()])
    # The residuals are already over any dispersion, so independent errors have the floor 1.
    cov = corrected(raw, [*directions.values()], 1.0)
    root = np.linalg.cholesky(cov[::-1, ::-1])[::-1, ::-1]

    loadings = np.column_stack(
        [(baseline.x * roots @ basis).T, factor @ baseline.full.coefficients]
    )
    classical = loadings[k0:, k0:]
    robust = linalg.solve_triangular(root[k0:, k0:], classical)
    return Sandwich(
        loadings,
        root,
        raw.dof,
        raw.clusters_by_term(directions),
        *(as_regression(design.regression, triangular(f), 0.0, 1) for f in (classical, robust)),
    )


@dataclass(frozen=True, eq=False)
class RobustEvidence(GLMEvidence):
    """As in the linear model, a model's residual share is ``(v + W) / (v + W0)``.

    Wald's statistic collapses near separation. So W is the model's true gap in deviance to the
    full model, times its robust over its classical Wald statistic; W0 is the smallest model's.
    """

    sandwich: Sandwich

    def statistics(self, models: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """Each model's residual share."""
        sums = self._sums(np.vstack([0 * models[:1], models]), workers)
        return np.minimum(sums[1:] / sums[0], 1.0)

    def _sums(self, models: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """``v + W``."""
        full, sandwich = self.fitter.baseline.full, self.sandwich
        assert full is not None
        gaps = np.maximum(self.fitter.deviances(models, workers) - full.deviance, 0.0)
        classical = np.maximum(residual_sums(sandwich.classical, models), 1e-300)
        ratios = np.minimum(residual_sums(sandwich.robust, models) / classical, 1)
        return sandwich.dof + gaps * ratios

    def log_factors(self, k: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        return self.prior.log_marginal(self.design, k, statistics)

    def shrinkage(self, k: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        return self.prior.evaluate(self.design, k, statistics)[1:]

    @property
    def linear_twin(self) -> Regression:
        return self.design

    def residual_shares(self, models: np.ndarray) -> np.ndarray:
        return self.statistics(models)

    def linearized(self, eta: np.ndarray) -> LinearEvidence:
        """The robust Wald statistics alone, which belong to the full model wherever `eta` is."""
        factor = self.sandwich.robust.factor[:-1]
        regression = as_regression(self.design, factor, self.sandwich.dof, self.design.dof)
        return LinearEvidence(regression, self.prior)

    def widened(
        self, roots: np.ndarray, columns: np.ndarray, statistics: np.ndarray, s: np.ndarray
    ) -> np.ndarray:
        """By the sandwich within the span of each model, and by the Student-t's variance."""
        k0, sandwich = self.fitter.design.n_flat, self.sandwich
        held = np.hstack([np.tile(np.arange(k0), (len(columns), 1)), k0 + columns])
        bases, factors = np.linalg.qr(sandwich.loadings.T[held].transpose(0, 2, 1))
        bases *= np.sign(factors.diagonal(0, 1, 2))[:, None, :]
        within = triangular(sandwich.root.T @ bases).transpose(0, 2, 1)
        null_sum = self._sums(bits.pack_terms([()], len(self.design.terms)))
        dof = self.prior.posterior_dof(self.design, np.array(columns.shape[1]))
        variances = null_sum * (1 - s + s * statistics) / (dof - 2)
        return roots @ within * np.sqrt(variances)[:, None, None]

    def full_model(self) -> Mixture | None:
        mixture = super().full_model()
        assert mixture is not None
        only, sandwich = mixture.batches[0], self.sandwich
        signs = np.sign(sandwich.loadings[:, self.fitter.baseline.full_columns].diagonal())
        roots = only.roots * signs @ sandwich.root
        return Mixture(
            [only._replace(roots=roots, dof=np.full(1, sandwich.dof))], mixture.n_columns
        )
