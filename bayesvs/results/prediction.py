"""Predictions, with their uncertainty."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesvs.arguments import check_alpha
from bayesvs.data.variables import CodedRows
from bayesvs.results.coefficients import Coefficients


class Prediction:
    """The posterior of the mean, and of a new observation, at some rows.

    Means and standard deviations are exact and quick. Intervals are computed when asked for.

    Examples
    --------
    >>> from bayesvs import BayesVarSel, datasets
    >>> data = datasets.load_hald()
    >>> prediction = BayesVarSel.from_formula("y ~ .", data).fit().get_prediction(data[:2])
    >>> prediction.predicted_mean.round(1).tolist()
    [79.1, 73.3]
    """

    def __init__(self, coefficients: Coefficients, rows: CodedRows, weights: np.ndarray) -> None:
        self._coefficients, self._index = coefficients, rows.index
        self._points = coefficients.at_rows(rows)
        with np.errstate(divide="ignore"):
            self._noise = 1 / weights

    @cached_property
    def _variance(self) -> np.ndarray:
        return self._coefficients.variance(self._points)

    @property
    def predicted_mean(self) -> pd.Series:
        """The posterior mean of the regression function."""
        return pd.Series(self._coefficients.mean(self._points), self._index, name="mean")

    @property
    def se_mean(self) -> pd.Series:
        """The posterior sd of the regression function."""
        return pd.Series(np.sqrt(self._variance), self._index, name="mean_se")

    @property
    def se_obs(self) -> pd.Series:
        """The predictive sd of a new observation."""
        variance = self._variance + self._coefficients.moments.sigma2 * self._noise
        return pd.Series(np.sqrt(variance), self._index, name="obs_se")

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed intervals for the mean or, with `obs`, for a new observation."""
        check_alpha(alpha)
        mean, sd = self.predicted_mean.to_numpy(), (self.se_obs if obs else self.se_mean).to_numpy()
        # These stand where there is nothing to solve: an sd of 0, infinity or NaN.
        ends = np.column_stack([mean - sd, mean + sd])
        noise = self._noise if obs else np.zeros(len(mean))
        for rows, law in self._coefficients.laws(self._points, noise):
            for end, level in enumerate((alpha / 2, 1 - alpha / 2)):
                ends[rows, end] = law.quantile(np.full(len(rows), level))
        return pd.DataFrame(ends, self._index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Means, standard deviations and both kinds of interval."""
        series = self.predicted_mean, self.se_mean, self.se_obs
        columns = {part.name: part.to_numpy() for part in series}
        for kind in "mean", "obs":
            ends = self.conf_int(kind == "obs", alpha).to_numpy()
            columns[f"{kind}_ci_lower"], columns[f"{kind}_ci_upper"] = ends.T
        return pd.DataFrame(columns, self._index)

    def score(self, observed: ArrayLike) -> pd.DataFrame:
        """Each observed value's log predictive density, and its place in the distribution."""
        observed = np.asarray(observed, dtype=float)
        if observed.shape != self._noise.shape:
            raise ValueError(f"observed needs a value for each of the {len(self._noise)} rows.")
        scores = np.full((len(observed), 2), np.nan)
        noise = np.where(np.isnan(observed), np.nan, self._noise)
        for rows, law in self._coefficients.laws(self._points, noise):
            scores[rows, 0], scores[rows, 1] = law.log_pdf(observed[rows]), law.cdf(observed[rows])
        return pd.DataFrame(scores, self._index, ["log_density", "pit"])
