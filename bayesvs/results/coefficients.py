"""The posterior of the coefficients, and of any linear function of them, in the data's units."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from bayesvs.arguments import check_alpha
from bayesvs.data.variables import CodedRows
from bayesvs.design.design import LinearFunctions
from bayesvs.search.mixture import Mixture, Moments
from bayesvs.search.problem import Problem
from bayesvs.search.quantiles import TMixtures

# A variance this small beside the terms that it is the difference of has too few digits left.
_CANCELLED = 1e-9
_COLUMNS_AT_ONCE = 256


class Coefficients:
    """Of one model, or averaged over all.

    Means and variances come from the moments. Shapes come from a mixture over a sample of models,
    which is built on first use and then matched to those moments.
    """

    def __init__(
        self, problem: Problem, moments: Moments, mixture: Mixture | Callable[[], Mixture]
    ) -> None:
        self.problem, self.design, self._mixture = problem, problem.design, mixture
        self.names = pd.Index(self.design.variables.column_names)
        self.moments = moments

    @classmethod
    def of(cls, problem: Problem, mixture: Mixture) -> "Coefficients":
        return cls(problem, mixture.moments, mixture)

    @cached_property
    def mixture(self) -> Mixture:
        return self._mixture() if callable(self._mixture) else self._mixture

    def at_rows(self, rows: CodedRows) -> LinearFunctions:
        """The linear predictor at these rows, offset included."""
        points = self.joined(self.design.locate(rows))
        return points if rows.offset is None else points._replace(base=points.base + rows.offset)

    def at_columns(self, columns: np.ndarray) -> LinearFunctions:
        """The coefficients of these original columns."""
        return self.joined(self.design.coefficients(columns))

    def joined(self, points: LinearFunctions) -> LinearFunctions:
        """The design's functions in the mixture's coordinates, which all other methods take."""
        directions = self._joined_flat
        if not directions.size:
            return points
        flat, (count, n_joined) = points.flat.copy(), directions.shape
        along = flat[:, :count] @ directions
        flat[:, :count] -= flat[:, :count] if count == n_joined else along @ directions.T
        return points._replace(flat=flat, slopes=np.hstack([points.slopes, along]))

    @cached_property
    def _joined_flat(self) -> np.ndarray:
        return self.problem.joined_flat

    def mean(self, points: LinearFunctions) -> np.ndarray:
        return points.base + points.slopes @ self.moments.mean

    @np.errstate(over="ignore", invalid="ignore")
    def variance(self, points: LinearFunctions) -> np.ndarray:
        slopes, cov = self._on_support(points)
        variance = np.einsum("ij,ij->i", slopes @ cov, slopes)
        variance += self.moments.sigma2 * points.leverage
        # With nearly collinear columns the covariance cannot hold the answer, but its roots can.
        (lost,) = np.nonzero(variance < _CANCELLED * (slopes**2 @ cov.diagonal()))
        for rows in self._chunks(lost):
            variance[rows] = self.law(points.take(rows)).moments()[1]
        return variance

    def law(self, points: LinearFunctions, noise: np.ndarray | float = 0.0) -> TMixtures:
        """The mixture at each point, with `noise` times sigma^2 added to its variance."""
        mixture = self.mixture
        centres, variances = mixture.project(points)
        scales = np.sqrt((variances + np.reshape(noise, (-1, 1))) * mixture.scale)
        weights = np.broadcast_to(mixture.weights, centres.shape)
        # A point that no column of a model reaches is known exactly in that model.
        return TMixtures(weights, centres, np.maximum(scales, 1e-100), mixture.dof)

    def laws(
        self, points: LinearFunctions, noise: np.ndarray
    ) -> Iterator[tuple[np.ndarray, TMixtures]]:
        """The matched mixtures of the points that are not missing, a few rows at a time."""
        mean, variance = self.mean(points), self.variance(points) + noise * self.moments.sigma2
        for rows in self._chunks(np.flatnonzero(np.isfinite(variance) & (variance > 0))):
            yield rows, self.law(points.take(rows), noise[rows]).matched(mean[rows], variance[rows])

    @cached_property
    def in_use(self) -> np.ndarray:
        """The original columns whose coefficient is not certainly zero."""
        held = np.zeros(len(self.moments.mean))
        held[self.moments.support] = self.moments.nonzero[self.moments.support] > 0
        candidates = np.flatnonzero(abs(self.design.transform) @ held[: self.design.n_columns])
        return np.append(self.design.flat.columns, self.design.variables.n_flat + candidates)

    @cached_property
    def mean_and_sd(self) -> np.ndarray:
        values = np.zeros((2, len(self.names)))
        for start in range(0, len(self.in_use), _COLUMNS_AT_ONCE):
            columns = self.in_use[start : start + _COLUMNS_AT_ONCE]
            points = self.at_columns(columns)
            values[:, columns] = self.mean(points), np.sqrt(self.variance(points))
        values[1, self.problem.columns_without_errors] = np.nan
        return values

    def cov(self) -> np.ndarray:
        points = self.at_columns(self.in_use)
        slopes, cov = self._on_support(points)
        inner = slopes @ cov @ slopes.T + self.moments.sigma2 * (points.flat @ points.flat.T)
        full = np.zeros((len(self.names), len(self.names)))
        full[np.ix_(self.in_use, self.in_use)] = (inner + inner.T) / 2
        np.fill_diagonal(full, self.mean_and_sd[1] ** 2)
        unknown = self.problem.columns_without_errors
        full[unknown] = full[:, unknown] = np.nan
        return full

    def slab(self, columns: np.ndarray) -> tuple[np.ndarray, TMixtures]:
        """For each coefficient, the probability that it is not zero, and its law if it is not."""
        points, mixture, count = self.at_columns(columns), self.mixture, self.design.n_columns
        is_flat, reaches = columns < self.design.variables.n_flat, points.slopes[:, :count] != 0
        if not is_flat.any():
            mixture = mixture.holding(np.flatnonzero(reaches.any(axis=0)))
        centres, variances = mixture.project(points)
        weights = mixture.weights * (variances > 0)
        # The probability is known exactly when the coefficient belongs to one term.
        terms = np.add.reduceat(reaches, self.design.starts[:-1], axis=1, dtype=bool).sum(axis=1)
        exact = (reaches * self.moments.nonzero[:count]).max(axis=1)
        probs = np.clip(np.where(terms == 1, exact, np.maximum(weights.sum(axis=1), exact)), 0, 1)
        probs[is_flat] = 1.0

        mean, sd = self.mean_and_sd[:, columns]
        slab_mean = mean / probs
        slab_variance = np.maximum(sd**2 / probs - slab_mean**2 * (1 - probs), 1e-12 * sd**2)
        scales, dof = np.sqrt(variances * mixture.scale), mixture.dof
        scales = np.where(variances > 0, scales, sd[:, None])
        if (unseen := ~weights.any(axis=1)).any():
            # Too improbable to be in the sample: a single component has the right moments.
            weights, centres = np.column_stack([weights, unseen]), np.column_stack([centres, mean])
            scales, dof = np.column_stack([scales, sd]), np.append(dof, self.mixture.dof[0])
        law = TMixtures(weights / weights.sum(axis=1, keepdims=True), centres, scales, dof)
        return probs, law.matched(slab_mean, slab_variance)

    def intervals_and_signs(self, alpha: float) -> np.ndarray:
        """Each coefficient's equal-tailed interval, spike included, and P(positive | not zero)."""
        check_alpha(alpha)
        values = np.tile([[0.0], [0.0], [np.nan]], len(self.names))
        values[:, self.problem.columns_without_errors] = np.nan
        for columns in self._slab_chunks():
            probs, law = self.slab(columns)
            negative = law.cdf(np.zeros(len(columns)))
            values[2, columns] = np.clip(1 - negative, 0, 1)
            for end, tail in enumerate((alpha / 2, 1 - alpha / 2)):
                below, above = tail / probs, 1 - (1 - tail) / probs
                (rows,) = np.nonzero((below < negative) | (above > negative))
                levels = np.where(below < negative, below, above)[rows]
                values[end, columns[rows]] = law.take(rows).quantile(levels)
        return values

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of every coefficient, and of sigma^2."""
        design = self.design
        betas, sigma2 = self.mixture.draw(size, rng)
        draws = np.zeros((size, len(self.names)))
        draws[:, design.variables.n_flat :] = betas[:, : design.n_columns] @ design.transform.T
        flat = self.at_columns(design.flat.columns)
        noise = rng.standard_normal((size, flat.flat.shape[1])) * np.sqrt(sigma2)[:, None]
        draws[:, design.flat.columns] = flat.base + betas @ flat.slopes.T + noise @ flat.flat.T
        draws[:, self.problem.columns_without_errors] = np.nan
        return draws, sigma2

    def _on_support(self, points: LinearFunctions) -> tuple[np.ndarray, np.ndarray]:
        support, cov = self.moments.support, self.moments.cov
        if len(support) == points.slopes.shape[1] <= _COLUMNS_AT_ONCE:
            return points.slopes, cov
        (used,) = np.nonzero(np.count_nonzero(points.slopes, axis=0)[support])
        return points.slopes[:, support[used]], cov[np.ix_(used, used)]

    def _slab_chunks(self) -> list[np.ndarray]:
        """Rare columns are in few components, so many of them can be taken at once."""
        design, columns = self.design, self.in_use[self.mean_and_sd[1, self.in_use] > 0]
        bounds = np.append(
            np.ones(design.variables.n_flat),
            (design.transform != 0) @ self.moments.nonzero[: design.n_columns],
        )
        rare = (bounds[columns] < 0.01) & (len(columns) > _COLUMNS_AT_ONCE)
        return self._chunks(columns[~rare]) + self._chunks(columns[rare], 10)

    def _chunks(self, rows: np.ndarray, times: int = 1) -> list[np.ndarray]:
        step = min(times * self.mixture.points_at_once, _COLUMNS_AT_ONCE) if len(rows) else 1
        return [rows[start : start + step] for start in range(0, len(rows), step)]
