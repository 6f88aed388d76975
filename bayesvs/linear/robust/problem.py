"""Weigh the models by robust Wald statistics, and give each its own least squares estimate."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg

from bayesvs.design.regression import Regression
from bayesvs.design.triangular import triangular
from bayesvs.linear.least_squares import are_singular
from bayesvs.linear.problem import LinearProblem
from bayesvs.linear.robust.coefficients import RobustCoefficients
from bayesvs.linear.robust.first_stage import instrument_strength
from bayesvs.linear.robust.full_model import RobustEstimate
from bayesvs.search import bits
from bayesvs.search.chains import Stopping
from bayesvs.search.mixture import Mixture, affordable_components
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.workers import Workers

#: Up to this many models, means and sds are sums over all of them.
MAX_EXACT_MODELS = 4096
_SUMMING_WORK = 4e10


@dataclass(frozen=True, eq=False, kw_only=True)
class RobustProblem(LinearProblem):
    """The data are the full model's estimate b, with covariance V on v degrees of freedom."""

    estimate: RobustEstimate

    @cached_property
    def regression(self) -> Regression:
        """The columns ``V^-1/2`` and the response ``V^-1/2 b``, with ``sqrt(v)`` in one more row.

        A model's residual share is then ``(v + W) / (v + W0)``, where W is the Wald statistic for
        what it leaves out. In the units used here, the classical V gives back the design itself.
        """
        design, estimate = self.design, self.estimate
        candidates = slice(estimate.fit.n_joined, None)
        root = np.linalg.cholesky(estimate.cov[candidates, candidates] / estimate.variance)
        data = np.column_stack([estimate.fit.loadings, estimate.fit.coordinates])
        data = data[candidates, candidates]
        data = np.pad(linalg.solve_triangular(root, data, lower=True), [(0, 1), (0, 0)])
        data[-1, -1] = np.sqrt(estimate.dof * estimate.variance)
        for start, stop in pairwise(design.starts):
            data[:, start:stop] = np.linalg.qr(data[:, start:stop])[0] * np.sqrt(estimate.nobs)
        dof = estimate.dof + design.rank
        regression = replace(
            design.regression,
            nobs=estimate.nobs,
            n_flat=estimate.n_flat,
            dof=dof,
            likelihood_nobs=dof,
            factor=triangular(data),
        )
        left = self.prior.posterior_dof(regression, np.array(design.rank))
        if (left if left < np.inf else estimate.dof) <= 2:
            raise self.errors.too_few_dof(estimate.dof, design.n_rows)
        return regression

    @cached_property
    def coefficients(self) -> RobustCoefficients:
        return RobustCoefficients(self.design, self.estimate, self.evidence)

    @property
    def joined_flat(self) -> np.ndarray:
        return self.estimate.fit.joined_flat

    @cached_property
    def columns_without_errors(self) -> np.ndarray:
        """The flat columns whose coefficients depend on the fixed effects."""
        columns = np.intersect1d(self.design.flat.columns, self.design.reported_columns)
        flat = self.design.coefficients(columns).flat
        joined = np.sum((flat @ self.joined_flat) ** 2, axis=1)
        return columns[~np.isclose(joined, np.sum(flat**2, axis=1), rtol=1e-6, atol=0)]

    @cached_property
    def first_stage_f(self) -> float | None:
        has_instruments = self.design.variables.instruments is not None
        return instrument_strength(self.design, self.errors) if has_instruments else None

    @property
    def effective_clusters(self) -> float | None:
        return self.estimate.effective_clusters.get(str(self.design.variables.treatment))

    def solve(
        self,
        method: str,
        stopping: Stopping,
        workers: Workers,
        n_top: int | None = None,
        joint: bool = False,
    ) -> Posterior:
        """The engines' moments are those of efficient GMM, which covers less: they are replaced."""
        count = self.count[0]
        is_few = count <= self._most_summed(self.design.n_columns) and n_top is None
        posterior = super().solve(method, stopping, workers, count if is_few else n_top, joint)
        is_listed = is_few and posterior.is_exact
        sample = posterior.top_sample if is_listed else self._covering(posterior)
        return replace(posterior, moments=self.coefficients.moments(sample))

    def _covering(self, posterior: Posterior) -> Sample:
        """A sample that holds every possible term as often as its inclusion probability says."""
        sample, wanted = posterior.sample, posterior.inclusion
        sample = sample.thinned(self._most_summed(wanted @ self.design.widths))
        is_rare = np.bincount(bits.members(sample.models)[1], minlength=len(wanted)) == 0
        best, space = bits.terms_in(posterior.top_models[0]).tolist(), self.space
        rare = np.flatnonzero(is_rare & (wanted > 0))
        grown = (
            space.grow(space.with_parents_first([*space.smallest, t, *best])) for t in rare.tolist()
        )
        extra = bits.pack_terms(grown, space.n_terms)
        is_sound = ~are_singular(self.regression, extra)
        models = np.vstack([sample.models, extra[is_sound]])
        weights = np.append(sample.weights, wanted[rare][is_sound])
        rows, terms = bits.members(models)
        for term in np.tile(np.flatnonzero((wanted > 0) & (wanted < 0.5)), 2):
            holders = rows[terms == term]
            held, rest = weights[holders].sum(), np.delete(weights, holders).sum()
            if held and rest:
                weights[holders] *= wanted[term] / (1 - wanted[term]) * rest / held
        return Sample.of(models, weights)

    def _most_summed(self, k: float) -> int:
        """Each model takes its own QR decomposition, so with hundreds of columns fewer are."""
        return int(np.clip(_SUMMING_WORK / (k + len(self.estimate.cov)) ** 3, 32, MAX_EXACT_MODELS))

    def mixture(self, sample: Sample, components: int) -> Mixture:
        k = sample.weights @ bits.totals(sample.models, self.design.widths)
        k += self.estimate.fit.n_joined
        count = max(affordable_components(components, k, len(self.estimate.cov)), 1)
        return self.coefficients.mixture(sample.thinned(count), count)

    def conditional(self, model: np.ndarray, seed: int) -> Mixture:
        return self.coefficients.mixture(Sample.of(model[None], np.ones(1)), 10_000)

    def model_means(self, models: np.ndarray) -> np.ndarray:
        return self.coefficients.model_means(models)

    def full_model(self) -> Mixture | None:
        return self.coefficients.full_model()
