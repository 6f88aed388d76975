"""What a fit says about responses: predictions, draws and checks."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesvs.arguments import check_count, seed_from
from bayesvs.exceptions import DataError
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.inclusion import TermProbabilities
from bayesvs.results.loo import leave_one_out
from bayesvs.results.prediction import Prediction, read_rows

PredictorName = Literal["bma", "hpm", "median", "best"]
Which = Literal["mean", "linear"]


class Forecasting(TermProbabilities):
    """Reads new rows, and puts labels on a `Solution`'s predictions."""

    def predict(
        self, new: Any = None, estimator: PredictorName = "bma", which: Which = "mean", **rows: Any
    ) -> pd.Series:
        """Posterior means: with a family, averaged probabilities or expected counts.

        Parameters
        ----------
        new, estimator, which, **rows
            As for `get_prediction`.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> data = datasets.load_hald()
        >>> results = BayesVarSel.from_formula("y ~ .", data).fit()
        >>> results.predict(data[:2]).round().tolist()
        [79.0, 73.0]
        """
        prediction = self.get_prediction(new, estimator=estimator, which=which, **rows)
        return prediction.predicted_mean.rename(None)

    @property
    def fittedvalues(self) -> pd.Series:
        """The model-averaged mean response at the rows in use."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._design.variables.endog - self.fittedvalues

    def get_prediction(
        self,
        new: Any = None,
        weights: Any = None,
        estimator: PredictorName = "bma",
        which: Which = "mean",
        *,
        exog: Any = None,
        offset: Any = None,
        exposure: Any = None,
        absorb: Any = None,
        **habits: Any,
    ) -> Prediction:
        """Predictions with sds and intervals.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The rows to predict; by default those in use.
        weights : float, str or array_like, optional
            The new observations' precision weights; by default 1, or those of the rows in use.
        estimator : "bma", "hpm", "median" or "best"
            The model average, or one selected model.
        which : "mean" or "linear"
            With a family: the mean response, or the linear predictor.
        exog : DataFrame or array_like, optional
            statsmodels' name for `new`.
        offset, exposure : float, str or array_like, optional
            For the new rows. By default, the columns that the fit named are read from `new`.
        absorb : array_like, optional
            The new rows' levels, if the absorbed effects were given as arrays.
        **habits
            statsmodels' ``transform=True``, which says what is done anyway.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> data = datasets.load_hald()
        >>> results = BayesVarSel.from_formula("y ~ .", data).fit()
        >>> results.get_prediction(data[:2]).se_obs.round().tolist()
        [4.0, 3.0]
        """
        coded = read_rows(
            self._design.variables, new, weights, exog, offset, exposure, absorb, **habits
        )
        return Prediction(self._solution.estimator(estimator), *coded, which)

    def sample_predictive(
        self, new: Any = None, size: int = 1000, rng: Any = None, weights: Any = None, **rows: Any
    ) -> pd.DataFrame:
        """Draws of new responses: a row for each draw, and a column for each row of `new`.

        The responses of one draw share its model and coefficients. Given those they are
        independent, whatever errors the fit allowed for.

        Parameters
        ----------
        new, weights, **rows
            As for `get_prediction`.
        size : int
            The number of draws.
        rng : int or Generator, optional

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> data = datasets.load_hald()
        >>> results = BayesVarSel.from_formula("y ~ .", data).fit()
        >>> results.sample_predictive(data[:2], size=500, rng=0).shape
        (500, 2)
        """
        check_count("size", size)
        coded, precisions = read_rows(self._design.variables, new, weights, **rows)
        prediction = Prediction(self._whole(), coded, precisions)
        draws = prediction.draw(size, np.random.default_rng(seed_from(rng)))
        return pd.DataFrame(draws, columns=coded.index)

    def log_score(
        self, new: Any, weights: Any = None, estimator: PredictorName = "bma", **rows: Any
    ) -> float:
        """The mean log predictive density, or probability, of complete rows. Higher is better.

        Parameters
        ----------
        new : DataFrame
            Rows that hold the response too.
        weights, estimator, **rows
            As for `get_prediction`.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> data = datasets.load_hald()
        >>> results = BayesVarSel.from_formula("y ~ .", data).fit()
        >>> round(results.log_score(data[:2]), 1)
        -2.1
        """
        prediction = self.get_prediction(new, weights, estimator, **rows)
        scores = prediction.score(self._design.variables.encoder.endog(new))["log_density"]
        if scores.isna().all():
            raise DataError("No row of the new data is complete. Pass rows with no missing values.")
        return float(scores.mean())

    def loo(self) -> pd.DataFrame:
        """Leave-one-out checks for each row, with the prior held fixed.

        They are for the linear model with independent errors.

        Returns
        -------
        DataFrame
            Predicting the row from all others: its density ``cpo`` and ``log_cpo``, the
            ``residual``, the mean squared error ``mse``, and its place ``pit`` in the
            distribution. They are NaN for a row that alone decides a coefficient.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.loo().residual[:2].round().tolist()
        [-1.0, 1.0]
        """
        self._problem.require_classical_errors("loo()", "model.cross_validate()")
        return leave_one_out(self._solution)

    def _whole(self) -> Coefficients:
        """The average with every model of the sample, to draw from. It is too large to keep."""
        solution = self._solution
        return Coefficients(self._problem, solution.coefficients.moments, solution.whole_mixture)
