"""The posterior of the coefficients, and of any linear function of them, in the data's units."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from bayesvs.arguments import check_alpha
from bayesvs.data.encoder import CodedRows
from bayesvs.design.design import LinearFunctions
from bayesvs.search.bulk_quantiles import SMALLEST_TAIL, BulkQuantiles
from bayesvs.search.mixture import Mixture, Moments
from bayesvs.search.problem import Problem
from bayesvs.search.quantiles import TMixtures

# A variance this small beside the terms that it is the difference of has too few digits left.
_CANCELLED = 1e-9
_COLUMNS_AT_ONCE = 256
_TIERS, _COMPONENTS_IN_FULL_DOUBT = (1, 16, 128, 512), 12_000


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
        self._solvers: dict[Mixture, BulkQuantiles] = {}

    @classmethod
    def of(cls, problem: Problem, mixture: Mixture) -> "Coefficients":
        return cls(problem, mixture.moments, mixture)

    @cached_property
    def mixture(self) -> Mixture:
        return self._mixture() if callable(self._mixture) else self._mixture

    @property
    def for_responses(self) -> "Coefficients":
        """The posterior to pass through a link: without what the rows in use rule out."""
        return self._confined or self

    @cached_property
    def _confined(self) -> "Coefficients | None":
        if not self.problem.family:
            return None
        mixture = self.problem.confined(self.mixture)
        return None if mixture is self.mixture else Coefficients.of(self.problem, mixture)

    def at_rows(self, rows: CodedRows, variance: bool = True) -> LinearFunctions:
        """The linear predictor at these rows, offset included. Means need no `variance`."""
        points = self.joined(self.design.locate(rows, variance))
        if rows.offset is None:
            return points
        points.slopes[np.isnan(rows.offset)] = np.nan
        return points._replace(base=points.base + rows.offset)

    def at_columns(self, columns: np.ndarray) -> LinearFunctions:
        """The coefficients of these original columns."""
        return self.joined(self.design.coefficients(columns))

    def at_combinations(self, weights: np.ndarray) -> LinearFunctions:
        """A linear combination of the original columns' coefficients for each row of `weights`."""
        return self.joined(self.design.combinations(weights))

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
        for rows in _chunks(lost, self.mixture.points_at_once) if len(lost) else ():
            found = _projected(self.mixture, points.take(rows), np.zeros(len(rows)))
            variance[rows] = found.moments()[1]
        return variance

    def distributions(
        self, points: LinearFunctions, noise: np.ndarray, mixture: Mixture
    ) -> Iterator[tuple[np.ndarray, TMixtures]]:
        """The mixture at each point, with `noise` times sigma^2 added, matched to exact moments.

        They come a few rows at a time. Points that are missing or known exactly are left out.
        """
        mean, variance = self.mean(points), self.variance(points) + noise * self.moments.sigma2
        (known,) = np.nonzero(np.isfinite(variance) & (variance > 0))
        for rows in _chunks(known, mixture.points_at_once // 8):
            found = _projected(mixture, points.take(rows), noise[rows])
            yield rows, found.matched(mean[rows], variance[rows])

    def owed_to_slopes(self, points: LinearFunctions, variance: np.ndarray) -> np.ndarray:
        """The part of the points' variance in which models differ. The rest is like noise."""
        return np.maximum(variance - self.moments.sigma2 * points.leverage, 0.0)

    def tiers(self, doubt: np.ndarray) -> Iterator[tuple[np.ndarray, Mixture]]:
        """The rows that each thinning of the mixture serves.

        `doubt` is the share of a row's variance that is owed to the slopes. Thinning to m
        components errs by about ``doubt^1.5 / sqrt(m)``, so most rows need few, or one.
        """
        needed = _COMPONENTS_IN_FULL_DOUBT * np.fmax(doubt, 1 / self.design.dof) ** 2
        tiers = np.searchsorted(_TIERS, needed)
        for tier in np.unique(tiers):
            yield np.flatnonzero(tiers == tier), self._thinnings[tier]

    @cached_property
    def _thinnings(self) -> list[Mixture]:
        mixture = self.mixture
        thinnings = [*(mixture.thinned(count) for count in _TIERS), mixture]
        if len(thinnings[0].weights) == 1 < len(mixture.weights) and mixture.dof.min() > 4:
            # The lone component takes the tails that all of them give to the error variance.
            variances = mixture.scale * mixture.inflation / self.moments.sigma2
            spread = mixture.weights @ (variances**2 * (1 + 2 / (mixture.dof - 4)))
            excess = spread / (mixture.weights @ variances) ** 2 - 1
            thinnings[0] = thinnings[0].with_dof(4 + 2 / excess if excess > 1e-9 else np.inf)
        return thinnings

    def ends(self, points: LinearFunctions, noise: np.ndarray, alpha: float) -> np.ndarray:
        """Each point's equal-tailed interval, with `noise` times sigma^2 added, as two rows."""
        mean, own = self.mean(points), self.variance(points)
        sd = np.sqrt(own + noise * self.moments.sigma2)
        (open_rows,) = np.nonzero(np.isfinite(sd) & (sd > 0))
        # These stand where there is nothing to solve: an sd of 0, infinity or NaN.
        ends = np.array([mean - sd, mean + sd])
        # Far tails feel the shape more.
        care = max(1, np.log(alpha) / np.log(0.05)) ** 2
        doubt = self.owed_to_slopes(points, own)[open_rows] / sd[open_rows] ** 2
        for tier, mixture in self.tiers(care * doubt):
            rows = open_rows[tier]
            if (bulk := self._bulk(mixture, alpha)) is not None:
                found = bulk.ends(points.take(rows), noise[rows], mean[rows], sd[rows], alpha / 2)
                ends[:, rows] = mean[rows] + sd[rows] * found
                rows = rows[np.isnan(found).any(axis=0)]
            for part, shapes in self.distributions(points.take(rows), noise[rows], mixture):
                for end, level in enumerate((alpha / 2, 1 - alpha / 2)):
                    ends[end, rows[part]] = shapes.quantile(np.full(len(part), level))
        return ends

    def _bulk(self, mixture: Mixture, alpha: float) -> BulkQuantiles | None:
        if alpha / 2 < SMALLEST_TAIL or len(mixture.weights) < 64 or not mixture.is_narrow:
            return None
        return self._solvers.setdefault(mixture, BulkQuantiles(mixture))

    @cached_property
    def in_use(self) -> np.ndarray:
        """The original columns whose coefficient is not certainly zero."""
        held = np.zeros(len(self.moments.mean))
        held[self.moments.support] = self.moments.nonzero[self.moments.support] > 0
        candidates = np.flatnonzero(abs(self.design.transform) @ held[: self.design.n_columns])
        return np.append(self.design.flat.columns, self.design.variables.n_flat + candidates)

    @cached_property
    def _without_errors(self) -> np.ndarray:
        """Fixed effects under robust errors, and a treatment's columns that others span."""
        variables = self.design.variables
        treated = variables.flat_terms[-1].columns if variables.treatment else ()
        dropped = np.intersect1d(treated, self.design.dependent_columns)
        return np.append(self.problem.columns_without_errors, dropped).astype(int)

    @cached_property
    def mean_and_sd(self) -> np.ndarray:
        values = np.zeros((2, len(self.names)))
        for columns in _chunks(self.in_use, _COLUMNS_AT_ONCE):
            points = self.at_columns(columns)
            values[:, columns] = self.mean(points), np.sqrt(self.variance(points))
        values[1, self._without_errors] = np.nan
        return values

    def cov(self) -> np.ndarray:
        points = self.at_columns(self.in_use)
        slopes, cov = self._on_support(points)
        inner = slopes @ cov @ slopes.T + self.moments.sigma2 * (points.flat @ points.flat.T)
        full = np.zeros((len(self.names), len(self.names)))
        full[np.ix_(self.in_use, self.in_use)] = (inner + inner.T) / 2
        np.fill_diagonal(full, self.mean_and_sd[1] ** 2)
        unknown = self._without_errors
        full[unknown] = full[:, unknown] = np.nan
        return full

    def density(self, column: int) -> tuple[float, pd.Series]:
        """The probability that a coefficient is not zero, and its density if it is not."""
        columns = np.array([column])
        (prob,), slab = self._slab(self.at_columns(columns), *self.mean_and_sd[:, columns])
        low, high = slab.take(np.zeros(2, int)).quantile(np.array([5e-4, 1 - 5e-4]))
        grid = np.linspace(low, high, 300)
        return prob, pd.Series(np.exp(slab.take(np.zeros(len(grid), int)).log_pdf(grid)), grid)

    def summarize(self, points: LinearFunctions, alpha: float) -> np.ndarray:
        """Of linear combinations: the mean, the sd, and the four rows of `_with_spike`."""
        check_alpha(alpha)
        values = np.zeros((6, len(points.base)))
        values[:2] = self.mean(points), np.sqrt(self.variance(points))
        for rows in _chunks(np.flatnonzero(values[1] > 0), self.mixture.points_at_once):
            values[2:, rows] = self._with_spike(points.take(rows), values[:2, rows], alpha)
        return values

    def intervals_and_signs(self, alpha: float) -> np.ndarray:
        """Each coefficient's equal-tailed interval, spike included, and P(positive | not zero)."""
        check_alpha(alpha)
        values = np.tile([[0.0], [0.0], [np.nan]], len(self.names))
        values[:, self._without_errors] = np.nan
        for columns in self._slab_chunks():
            moments = self.mean_and_sd[:, columns]
            values[:, columns] = self._with_spike(self.at_columns(columns), moments, alpha)[:3]
        return values

    def slab_above(self, points: LinearFunctions, limits: np.ndarray) -> np.ndarray:
        """The probability that each combination is above its limit, given that it is not zero."""
        slab = self._slab(points, self.mean(points), np.sqrt(self.variance(points)))[1]
        return np.clip(1 - slab.cdf(limits), 0, 1)

    def given_nonzero(self) -> np.ndarray:
        """Each coefficient's mean and sd in the models that hold it; NaN if none is known."""
        values = np.full((2, len(self.names)), np.nan)
        for columns in _chunks(self.in_use, _COLUMNS_AT_ONCE):
            probs = self._nonzero_probs(self.at_columns(columns))
            mean, sd = self.mean_and_sd[:, columns]
            mean, variance = _slab_moments(mean, sd, probs)
            values[:, columns] = mean, np.sqrt(variance)
        return values

    def _with_spike(
        self, points: LinearFunctions, mean_and_sd: np.ndarray, alpha: float
    ) -> np.ndarray:
        """Both ends of the interval, P(positive | not zero) and P(not zero)."""
        probs, slab = self._slab(points, *mean_and_sd)
        negative, ends = slab.cdf(np.zeros(len(probs))), np.zeros((2, len(probs)))
        for end, tail in enumerate((alpha / 2, 1 - alpha / 2)):
            below, above = tail / probs, 1 - (1 - tail) / probs
            (rows,) = np.nonzero((below < negative) | (above > negative))
            levels = np.where(below < negative, below, above)[rows]
            ends[end, rows] = slab.take(rows).quantile(levels)
        return np.vstack([ends, np.clip(1 - negative, 0, 1), probs])

    def _nonzero_probs(
        self, points: LinearFunctions, sampled: np.ndarray | None = None
    ) -> np.ndarray:
        """Exact for a function of one term; else from the `sampled` shares of the mixture."""
        count = self.design.n_columns
        reaches = points.slopes[:, :count] != 0
        terms = np.add.reduceat(reaches, self.design.starts[:-1], axis=1, dtype=bool).sum(axis=1)
        probs = (reaches * self.moments.nonzero[:count]).max(axis=1)
        probs[points.flat.any(axis=1) | points.slopes[:, count:].any(axis=1)] = 1.0
        if (shared := (terms > 1) & (probs < 1)).any():
            if sampled is None:
                sampled = (self.mixture.project(points)[1] > 0) @ self.mixture.weights
            probs[shared] = np.maximum(probs, sampled)[shared]
        return np.clip(probs, 0, 1)

    def _slab(
        self, points: LinearFunctions, mean: np.ndarray, sd: np.ndarray
    ) -> tuple[np.ndarray, TMixtures]:
        """The probability that each function is not zero, and its distribution if it is not."""
        mixture = self.mixture
        if not points.flat.any():
            mixture = mixture.holding(np.flatnonzero(points.slopes.any(axis=0)))
        centres, variances = mixture.project(points)
        weights = mixture.weights * (variances > 0)
        probs = self._nonzero_probs(points, weights.sum(axis=1))
        scales, dof = np.sqrt(variances * mixture.scale), mixture.dof
        scales = np.where(variances > 0, scales, sd[:, None])
        if (unseen := ~weights.any(axis=1)).any():
            # Too improbable to be in the sample: a single component has the right moments.
            weights, centres = np.column_stack([weights, unseen]), np.column_stack([centres, mean])
            scales, dof = np.column_stack([scales, sd]), np.append(dof, self.mixture.dof[0])
        slab = TMixtures(weights / weights.sum(axis=1, keepdims=True), centres, scales, dof)
        return probs, slab.matched(*_slab_moments(mean, sd, probs))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of every coefficient, and of sigma^2."""
        design, (betas, sigma2) = self.design, self.mixture.draw(size, rng)
        draws = np.zeros((size, len(self.names)))
        draws[:, design.variables.n_flat :] = betas[:, : design.n_columns] @ design.transform.T
        flat = self.at_columns(design.flat.columns)
        noise = rng.standard_normal((size, flat.flat.shape[1])) * np.sqrt(sigma2)[:, None]
        draws[:, design.flat.columns] = flat.base + betas @ flat.slopes.T + noise @ flat.flat.T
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
        step = min(self.mixture.points_at_once, _COLUMNS_AT_ONCE)
        long_step = min(10 * step, _COLUMNS_AT_ONCE)
        return _chunks(columns[~rare], step) + _chunks(columns[rare], long_step)


def _projected(mixture: Mixture, points: LinearFunctions, noise: np.ndarray) -> TMixtures:
    centres, variances = mixture.project(points)
    scales = np.sqrt((variances + noise[:, None]) * mixture.scale)
    weights = np.broadcast_to(mixture.weights, centres.shape)
    # A point that no column of a model reaches is known exactly in that model.
    return TMixtures(weights, centres, np.maximum(scales, 1e-100), mixture.dof)


def _slab_moments(mean: np.ndarray, sd: np.ndarray, probs: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean and the variance without the spike at zero."""
    slab_mean = mean / probs
    return slab_mean, np.maximum(sd**2 / probs - slab_mean**2 * (1 - probs), 1e-12 * sd**2)


def _chunks(rows: np.ndarray, step: int) -> list[np.ndarray]:
    step = max(step, 1)
    return [rows[start : start + step] for start in range(0, len(rows), step)]
