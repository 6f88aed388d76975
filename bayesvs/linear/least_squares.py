"""Fit many models at once, each by its own QR decomposition."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.design.triangular import triangular
from bayesvs.linear.wide_terms import Projection, by_wide_terms
from bayesvs.search import bits

_BATCH_FLOATS = 2_000_000


class LeastSquaresFits(NamedTuple):
    """Models with the same number of columns: which they are, and the R of each ``[X y]``.

    If they share wide terms, `columns` starts with those, and `factors` has them projected out.
    """

    rows: np.ndarray
    columns: np.ndarray
    factors: np.ndarray
    projection: Projection | None = None

    @property
    def k(self) -> int:
        return self.columns.shape[1]

    @property
    def rss(self) -> np.ndarray:
        return self.factors[:, -1, -1] ** 2

    @property
    def pivots(self) -> np.ndarray:
        own = np.abs(self.factors.diagonal(axis1=1, axis2=2)[:, :-1])
        if self.projection is None:
            return own
        return np.hstack([np.tile(self.projection.pivots, (len(own), 1)), own])

    @property
    def narrow_columns(self) -> np.ndarray:
        return self.columns[:, self.k + 1 - self.factors.shape[2] :]

    @property
    def coefficients(self) -> np.ndarray:
        narrow, projection = self.solve()[0], self.projection
        if projection is None:
            return narrow
        slopes = projection.slopes.T[projection.places(self.narrow_columns)]
        return np.hstack([projection.slopes[:, -1] - (narrow[:, None] @ slopes)[:, 0], narrow])

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The narrow columns' coefficients, and a root ``A`` of each ``(X'X)^-1 = A A'``."""
        roots = np.linalg.inv(self.factors[:, :-1, :-1])
        return (roots @ self.factors[:, :-1, -1:])[..., 0], roots


def fit_models(
    design: Regression, models: np.ndarray, ridge: np.ndarray | None = None
) -> Iterator[LeastSquaresFits]:
    """Least squares, or with `ridge` added to the diagonal of X'X, in batches of equal size."""
    for group, projection, narrow in by_wide_terms(design, models, ridge):
        rows, terms = bits.members(narrow)
        ks = np.bincount(rows, design.widths[terms], minlength=len(narrow)).astype(int)
        all_columns, firsts = design.columns_of(terms), np.cumsum(ks) - ks
        factor = projection.rest if projection else design.factor
        wide = projection.columns if projection else all_columns[:0]
        for k in np.unique(ks):
            same = np.flatnonzero(ks == k)
            step = max(1, _BATCH_FLOATS // ((len(factor) + len(wide) + k) * (k + 1)))
            for start in range(0, len(same), step):
                batch = same[start : start + step]
                columns = all_columns[firsts[batch, None] + np.arange(k)]
                places = projection.places(columns) if projection else columns
                stacked = factor.T[np.column_stack([places, np.full(len(batch), -1)])]
                stacked = stacked.transpose(0, 2, 1)
                if ridge is not None:
                    penalty = np.sqrt(ridge[columns])[:, :, None] * np.eye(k, k + 1)
                    stacked = np.concatenate([stacked, penalty], axis=1)
                columns = np.hstack([np.tile(wide, (len(batch), 1)), columns])
                yield LeastSquaresFits(group[batch], columns, triangular(stacked), projection)


def residual_sums(design: Regression, models: np.ndarray) -> np.ndarray:
    rss = np.empty(len(models))
    for fits in fit_models(design, models):
        rss[fits.rows] = fits.rss
    return rss


def are_singular(design: Regression, models: np.ndarray) -> np.ndarray:
    singular = np.zeros(len(models), dtype=bool)
    for fits in fit_models(design, models) if design.rank < design.n_columns else ():
        singular[fits.rows] = (fits.pivots < design.tolerance[fits.columns]).any(axis=1)
    return singular


def forward_path(design: Regression, steps: int) -> list[int]:
    """Terms in the order in which forward selection takes them, heeding no rules."""
    columns, residual = design.factor[:, :-1], design.factor[:, -1].copy()
    basis = np.empty((0, len(residual)))
    left, along = np.full(design.n_columns, float(design.nobs)), residual @ columns
    path: dict[int, None] = {}
    spanned = 1e-9 * design.nobs  # A column with less than this left adds nothing.
    for _ in range(min(steps, len(design.terms))):
        gains = along**2 / np.where(left > spanned, left, np.inf)
        gains = np.add.reduceat(gains, design.starts[:-1]) / design.widths
        gains[list(path)] = -1.0
        path[term := int(gains.argmax())] = None
        new = columns[:, design.starts[term] : design.starts[term + 1]]
        directions, lengths, _ = np.linalg.svd(new - basis.T @ (basis @ new), full_matrices=False)
        new = directions.T[lengths**2 > spanned]
        basis, loadings = np.vstack([basis, new]), new @ columns
        left -= np.sum(loadings**2, axis=0)
        along -= (new @ residual) @ loadings
    return list(path)
