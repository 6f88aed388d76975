"""Keep a model's normal posterior from predicting what its own rows rule out.

Where a fitted mean is near 0 or 1, the likelihood is flat on one side and a wall on the other. The
curvature at the peak sees only the flat side, so the normal spills over the wall: twelve counts of
zero would be predicted in the thousands. For predictions and effects, such a row's information is
taken further towards the wall, by as much as its linear predictor's variance exceeds a slack.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesvs.glm.baseline import Baseline
from bayesvs.search.mixture import Components, Mixture, thin

# With these, the interval for a cell of zeros ends about where the likelihood ratio's does.
_SLACK, _PROBIT_SLACK = 2.0, 0.7
_MAX_ROWS, _MAX_ROUNDS, _FLOATS_AT_ONCE = 256, 80, 2**20
# Information is added in steps of this factor, which is the most by which it overshoots.
_GROWTH = 1.4


class _LooseRows(NamedTuple):
    """`x` has a row for each of the mixture's columns. `weights` include the rows left out."""

    x: np.ndarray
    offset: np.ndarray
    weights: np.ndarray


class Confinement:
    """Narrows the covariances of a mixture's components, and leaves their means."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._family = baseline, baseline.likelihood.family
        self._slack = _PROBIT_SLACK if self._family.name == "probit" else _SLACK

    def __call__(self, mixture: Mixture) -> Mixture:
        """The mixture itself, if no component reaches a wall."""
        if self._rows is None:
            return mixture
        batches = [
            batch._replace(roots=self._roots(batch, self._rows)) for batch in mixture.batches
        ]
        pairs = zip(batches, mixture.batches, strict=True)
        is_same = all(np.array_equal(new.roots, old.roots) for new, old in pairs)
        return mixture if is_same else Mixture(batches, mixture.n_columns)

    @cached_property
    def _rows(self) -> _LooseRows | None:
        """A sample of the rows whose linear predictor some model may leave loose."""
        baseline, likelihood = self._baseline, self._baseline.likelihood
        if self._family.is_binomial and baseline.separating is None:
            return None
        x, full = baseline.x, baseline.full
        # A row may stand out by its columns, its weight in the full fit, or its looseness there.
        sizes = (1 / np.einsum("ji,ji->j", x, x)) @ x**2
        if full is not None:
            variances = np.sum((np.linalg.inv(full.factor) @ x[baseline.full_columns]) ** 2, axis=0)
            leverages = variances * likelihood.at(full.eta).root_weights ** 2
            sizes += leverages + len(x) * variances / variances.sum()
            sizes *= variances > self._slack / 8
        if not sizes.any():
            return None
        rows, masses = thin(sizes, _MAX_ROWS)
        weights = likelihood.weights[rows] * masses * sizes.sum() / sizes[rows]
        flat_last = np.roll(x[:, rows], -len(baseline.null.coefficients), axis=0)
        return _LooseRows(flat_last, likelihood.offset[rows], weights)

    def _roots(self, batch: Components, rows: _LooseRows) -> np.ndarray:
        roots, step = batch.roots.copy(), _FLOATS_AT_ONCE // (batch.roots.shape[2] + 1) // _MAX_ROWS
        for start in range(0, len(roots), step + 1):
            part = slice(start, start + step + 1)
            x = rows.x[batch.columns[part]]
            eta = np.einsum("mk,mki->mi", batch.means[part], x) + rows.offset
            self._narrow(roots[part], x, eta, rows.weights)
        return roots

    def _narrow(
        self, roots: np.ndarray, x: np.ndarray, eta: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add information to the rows that lack some, until none does. `roots` is overwritten."""
        held, models = weights * self._information(eta, 0 * eta), np.arange(len(roots))
        added, loadings = np.zeros_like(eta), roots.transpose(0, 2, 1) @ x
        for _ in range(_MAX_ROUNDS):
            variances = np.einsum("mki,mki->mi", loadings, loadings)
            reach = np.maximum(variances - self._slack, 0.0)
            lacking = np.maximum(weights * self._information(eta, reach) - held - added, 0.0)
            lacking *= reach > 0
            (unsettled,) = np.nonzero(np.sum(lacking * variances, axis=1) > 0.05)
            if not len(unsettled):
                return
            models, eta, held, added, loadings, variances, lacking = (
                values[unsettled]
                for values in (models, eta, held, added, loadings, variances, lacking)
            )
            counts = np.count_nonzero(lacking, axis=1, keepdims=True)
            most = (_GROWTH - 1) * (added + 1 / np.maximum(counts * variances, self._slack))
            more = np.minimum(lacking, most)
            information = (loadings * more[:, None]) @ loadings.swapaxes(1, 2)
            precision = np.eye(roots.shape[2]) + information
            shrink = np.linalg.inv(np.linalg.cholesky(precision))
            roots[models] = roots[models] @ shrink.swapaxes(1, 2)
            added, loadings = added + more, shrink @ loadings

    def _information(self, eta: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """A row's, at `reach` from `eta` in the direction in which it grows."""
        family = self._family
        if family.is_binomial:
            inward = np.clip(np.abs(eta) - reach, 0.0, 30.0)
            return family.mean_slope(inward) ** 2 / family.variance(inward)
        # A negative binomial's own information levels off, and would leave the mean unbounded.
        spread = (family.dispersion or 1.0) + (family.alpha or 0.0) * np.exp(np.minimum(eta, 100))
        return np.exp(np.minimum(eta + reach, 100)) / spread
