"""Predictions, with their uncertainty."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesvs.arguments import check_alpha, check_choice
from bayesvs.data.encoder import CodedRows
from bayesvs.data.variables import Variables
from bayesvs.design.design import LinearFunctions
from bayesvs.exceptions import DataError
from bayesvs.results import responses
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.pointers import PREDICTION, Pointing, refuse_habits
from bayesvs.search.quantiles import TMixtures

_FLOATS_AT_ONCE = 2**18
# In predictive sds. Beyond it, a density depends on the few components that lie that way.
_FAR = 4.5


def row_blocks(
    rows: CodedRows, positions: np.ndarray | None = None
) -> Iterator[tuple[slice, CodedRows]]:
    """The rows, or those at `positions`, so many at a time that memory stays flat."""
    step = max(256, _FLOATS_AT_ONCE // rows.exog.shape[1])
    for start in range(0, len(rows.exog if positions is None else positions), step):
        block = slice(start, start + step)
        yield block, rows.take(block if positions is None else positions[block])


def read_rows(
    variables: Variables,
    new: Any,
    weights: Any = None,
    exog: Any = None,
    offset: Any = None,
    exposure: Any = None,
    absorb: Any = None,
    **habits: Any,
) -> tuple[CodedRows, np.ndarray]:
    """The rows to predict and their precisions, from the arguments of `get_prediction`."""
    refuse_habits("get_prediction", habits)
    if new is not None and exog is not None:
        raise TypeError("exog is another name for new. Pass only one of them.")
    new, encoder = exog if new is None else new, variables.encoder
    if new is not None:
        rows = encoder.rows(new, offset, exposure, absorb=absorb)
    elif isinstance(weights, str):
        raise DataError("weights can name a column only of new data. Pass new, or the values.")
    elif not (offset is exposure is absorb is None):
        raise DataError("offset, exposure and absorb belong to new rows. Pass those too, as new.")
    else:
        rows = variables.coded_rows
    if weights is not None and variables.family:
        raise ValueError("weights are the precisions of a linear model's errors. Leave them out.")
    if weights is not None:
        data = pd.DataFrame(rows.exog, rows.index) if new is None else new
        return rows, encoder.weights(data, weights)
    if new is None and variables.weights is not None:
        return rows, variables.weights
    return rows, np.broadcast_to(1.0, len(rows.exog))


class Prediction(Pointing):
    """The posterior of the mean, and of a new observation, at some rows.

    With a family, the mean is a probability or an expected count, and an observation is a
    count, or the share of a row's trials that succeed. Everything is computed when asked for.

    Examples
    --------
    >>> from bayesvs import BayesVarSel, datasets
    >>> data = datasets.load_hald()
    >>> prediction = BayesVarSel.from_formula("y ~ .", data).fit().get_prediction(data[:2])
    >>> prediction.predicted_mean.round(0).tolist()
    [79.0, 73.0]
    """

    _POINTERS = PREDICTION

    def __init__(
        self, coefficients: Coefficients, rows: CodedRows, weights: np.ndarray, which: str = "mean"
    ) -> None:
        check_choice("which", which, ("mean", "linear"))
        coefficients = coefficients.for_responses if which == "mean" else coefficients
        self._coefficients, self._rows, self._weights = coefficients, rows, weights
        family = coefficients.problem.family
        self._family = family if which == "mean" else None
        self._has_observations = family is None or which == "mean"

    @property
    def predicted_mean(self) -> pd.Series:
        """The posterior mean of the regression function."""
        if self._family:
            return self._series(self._mean_response, "mean")
        mean, coefficients = np.empty(len(self._weights)), self._coefficients
        for block, rows in row_blocks(self._rows):
            mean[block] = coefficients.mean(coefficients.at_rows(rows, variance=False))
        return pd.Series(mean, self._rows.index, name="mean", copy=False)

    @property
    def se_mean(self) -> pd.Series:
        """The posterior sd of the regression function."""
        return self._series(np.sqrt(self._variances[0]), "mean_se")

    @property
    def se_obs(self) -> pd.Series:
        """The predictive sd of a new observation."""
        self._require_observations()
        return self._series(np.sqrt(self._variances[1]), "obs_se")

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed intervals.

        Parameters
        ----------
        obs : bool
            For a new observation, rather than for the mean.
        alpha : float
            The probability outside an interval. For a count, it is at most that.
        """
        check_alpha(alpha)
        if obs:
            self._require_observations()
        family, ends = self._family, np.full((2, len(self._weights)), np.nan)
        if family and obs:
            for rows, eta in self._linear_predictors():
                for end, level in enumerate((alpha / 2, 1 - alpha / 2)):
                    ends[end, rows] = responses.quantile(family, eta, level, self._trials[rows])
        else:
            for block, points in self._blocks():
                noise = self._noise(block) if obs else np.zeros(len(points.base))
                ends[:, block] = self._coefficients.ends(points, noise, alpha)
            ends = family.mean(ends) if family else ends
        return pd.DataFrame(ends.T, self._rows.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Means, standard deviations and both kinds of interval.

        Parameters
        ----------
        alpha : float
            The probability outside an interval.
        """
        series, kinds = [self.predicted_mean, self.se_mean], ["mean"]
        if self._has_observations:
            series, kinds = [*series, self.se_obs], ["mean", "obs"]
        columns = {part.name: part.to_numpy() for part in series}
        for kind in kinds:
            ends = self.conf_int(kind == "obs", alpha).to_numpy()
            columns[f"{kind}_ci_lower"], columns[f"{kind}_ci_upper"] = ends.T
        return pd.DataFrame(columns, self._rows.index)

    def score(self, observed: ArrayLike) -> pd.DataFrame:
        """Each observed value's ``log_density``, and its place ``pit`` in the distribution.

        For a count, they are its log probability and the middle of its step in the cdf.

        Parameters
        ----------
        observed : array_like
            The response of each row.
        """
        self._require_observations()
        observed = np.asarray(observed, dtype=float)
        if observed.shape != self._weights.shape:
            raise ValueError(f"observed needs a value for each of the {len(self._weights)} rows.")
        scores = np.full((2, len(observed)), np.nan)
        if family := self._family:
            family.check_response(self._coefficients.design.response, observed)
            for rows, eta in self._linear_predictors(~np.isnan(observed)):
                arguments = family, eta, observed[rows], self._trials[rows]
                logs = responses.log_pmf(*arguments)
                scores[:, rows] = logs, np.clip(responses.cdf(*arguments) - np.exp(logs) / 2, 0, 1)
        else:
            for rows, shapes in self._observations(observed):
                scores[:, rows] = shapes.log_pdf(observed[rows]), shapes.cdf(observed[rows])
        return pd.DataFrame(scores.T, self._rows.index, ["log_density", "pit"])

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """For `sample_predictive`: new responses, with one set of coefficients in each row."""
        coefficients, rows = self._coefficients, self._rows
        betas, sigma2 = coefficients.mixture.draw(size, rng)
        sigma, points = np.sqrt(sigma2)[:, None], coefficients.at_rows(rows)
        flat = points.flat[:, 1:] if rows.levels else points.flat
        values = points.base + betas @ points.slopes.T
        values += sigma * rng.standard_normal((size, flat.shape[1])) @ flat.T
        if rows.levels:
            # Only rows in the same levels share the error of their absorbed effects.
            cells = np.unique(np.array(rows.levels), axis=1, return_inverse=True)[1].ravel()
            errors = rng.standard_normal((size, len(cells)))[:, cells]
            values += sigma * errors * points.flat[:, 0]
        if self._family is None:
            sds = sigma * np.sqrt(self._noise(slice(None)))
            return values + sds * rng.standard_normal(values.shape)
        known = np.isfinite(points.base + points.slopes.sum(axis=1) + self._trials)
        values[:, known] = self._family.draw(values[:, known], rng, self._trials[known])
        values[:, ~known] = np.nan
        return values

    @cached_property
    def _mean_response(self) -> np.ndarray:
        return self._through_link(0.2)[0]

    @cached_property
    def _variances(self) -> np.ndarray:
        """Of the mean, and of an observation."""
        if self._family:
            return self._through_link(1.0)[1:]
        coefficients, values = self._coefficients, np.empty((2, len(self._weights)))
        for block, points in self._blocks():
            variance = coefficients.variance(points)
            values[:, block] = variance, variance + coefficients.moments.sigma2 * self._noise(block)
        return values

    def _through_link(self, care: float) -> np.ndarray:
        """The three moments of `responses.moments`.

        Over a narrow posterior the link is straight, so the posterior's shape matters little.
        It matters more to the variance than to the mean, and that takes more `care`.
        """
        coefficients, family = self._coefficients, self._family
        assert family is not None
        values = np.empty((3, len(self._weights)))
        for block, points in self._blocks():
            mean, variance = coefficients.mean(points), coefficients.variance(points)
            trials, doubt = self._trials[block], care * np.sqrt(variance)
            values[:, block] = family.mean(mean), variance, family.variance(mean, trials)
            for rows, eta in self._tiered(points, np.zeros(len(mean)), doubt):
                values[:, block.start + rows] = responses.moments(family, eta, trials[rows])
        return values

    def _observations(self, observed: np.ndarray) -> Iterator[tuple[np.ndarray, TMixtures]]:
        """The predictive distributions of the linear model, fit to be evaluated at `observed`."""
        coefficients = self._coefficients
        for block, points in self._blocks():
            noise = np.where(np.isnan(observed[block]), np.nan, self._noise(block))
            own = coefficients.variance(points)
            total = own + noise * coefficients.moments.sigma2
            with np.errstate(all="ignore"):
                far = np.abs(observed[block] - coefficients.mean(points)) / (_FAR * np.sqrt(total))
                doubt = coefficients.owed_to_slopes(points, own) / total * np.clip(far, 1, 1e6) ** 4
            for rows, shapes in self._tiered(points, noise, doubt):
                yield block.start + rows, shapes

    def _linear_predictors(self, wanted: Any = True) -> Iterator[tuple[np.ndarray, TMixtures]]:
        """Their distributions, fine enough to give that of a new binary or count response."""
        coefficients, family = self._coefficients, self._family
        assert family is not None
        zeros = np.where(wanted & np.isfinite(self._trials), 0.0, np.nan)
        for block, points in self._blocks():
            mean, variance = coefficients.mean(points), coefficients.variance(points)
            # A linear predictor that is known exactly is given a hair's width.
            noise = zeros[block] + 1e-20 * (variance == 0)
            own = variance * family.mean_slope(mean) ** 2
            share = own / np.maximum(own + family.variance(mean, self._trials[block]), 1e-300)
            for rows, eta in self._tiered(points, noise, np.maximum(share, variance / 4)):
                yield block.start + rows, eta

    def _tiered(
        self, points: LinearFunctions, noise: np.ndarray, doubt: np.ndarray
    ) -> Iterator[tuple[np.ndarray, TMixtures]]:
        coefficients = self._coefficients
        # With a family each component takes a quadrature, and the finest tier would add little.
        for rows, mixture in coefficients.tiers(np.minimum(doubt, 0.3) if self._family else doubt):
            for part, shapes in coefficients.distributions(points.take(rows), noise[rows], mixture):
                yield rows[part], shapes

    def _blocks(self) -> Iterator[tuple[slice, LinearFunctions]]:
        return ((block, self._coefficients.at_rows(rows)) for block, rows in row_blocks(self._rows))

    @np.errstate(divide="ignore")
    def _noise(self, block: slice) -> np.ndarray:
        return 1 / self._weights[block]

    @cached_property
    def _trials(self) -> np.ndarray:
        """NaN for a row without any, which has a mean but no observation."""
        if (trials := self._rows.trials) is None:
            return np.broadcast_to(1.0, len(self._weights))
        return np.where(trials > 0, trials, np.nan)

    def _series(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self._rows.index, name=name, copy=True)

    def _require_observations(self) -> None:
        if not self._has_observations:
            raise ValueError("A linear predictor is never observed. Use which='mean'.")
