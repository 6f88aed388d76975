"""The numbers that a fit gives. `BayesVarSelResults` adds the ways to show and keep them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice, check_count, seed_from
from bayesvs.results.contrasts import contrast_table
from bayesvs.results.effects import treatment_effect
from bayesvs.results.forecasting import Forecasting
from bayesvs.results.margins import MarginalEffects, effect_curve
from bayesvs.results.pointers import refuse_habits
from bayesvs.results.selected import (
    SelectedModel,
    goodness_table,
    model_table,
)
from bayesvs.search import bits


class ModelAverage(Forecasting):
    """Puts labels on a `Solution`'s coefficients, effects and single models."""

    # Coefficients

    @property
    def params(self) -> pd.Series:
        """The posterior means of the coefficients, averaged over all models."""
        return self._by_column(self._solution.coefficients.mean_and_sd[0])

    @property
    def bse(self) -> pd.Series:
        """Their posterior sds, which include the uncertainty about the model."""
        return self._by_column(self._solution.coefficients.mean_and_sd[1])

    @property
    def conditional_params(self) -> pd.Series:
        """The posterior means given that the term is in; NaN if no known model holds it."""
        return self._by_column(self._solution.given_inclusion[0])

    @property
    def conditional_bse(self) -> pd.Series:
        """The posterior sds given that the term is in."""
        return self._by_column(self._solution.given_inclusion[1])

    @property
    def scale(self) -> float:
        """The posterior mean of the error variance; with a family, its `dispersion` or 1."""
        if self.family:
            return self.dispersion or 1.0
        return float(self._solution.coefficients.moments.sigma2)

    def cov_params(self, **habits: object) -> pd.DataFrame:
        """The posterior covariance of the coefficients.

        Parameters
        ----------
        **habits
            Arguments that only statsmodels has. The error says what to use instead.
        """
        refuse_habits("cov_params", habits)
        shown, names = self._design.reported_columns, self._names
        return pd.DataFrame(self._solution.coefficients.cov()[np.ix_(shown, shown)], names, names)

    def conf_int(self, alpha: float = 0.05, **habits: object) -> pd.DataFrame:
        """Equal-tailed credible intervals, with the spike at zero counted.

        Parameters
        ----------
        alpha : float
            The probability outside an interval.
        **habits
            Arguments that only statsmodels has. The error says what to use instead.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.conf_int(0.1).loc["x1"].round(1).tolist()
        [1.0, 1.8]
        """
        refuse_habits("conf_int", habits)
        ends = self._solution.intervals(alpha)[:2, self._design.reported_columns]
        return pd.DataFrame(ends.T, self._names)

    @property
    def sign_probs(self) -> pd.Series:
        """The probability that each coefficient is positive, given that its term is included."""
        return self._by_column(self._solution.intervals()[2]).rename("sign_prob")

    def sample(self, size: int = 1000, rng: Any = None, sigma2: bool = False) -> pd.DataFrame:
        """Posterior draws of the coefficients, one in each row.

        Parameters
        ----------
        size : int
            The number of draws.
        rng : int or Generator, optional
        sigma2 : bool
            Whether to add a column with the error variance.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.sample(500, rng=0).shape
        (500, 5)
        """
        check_count("size", size)
        check_choice("sigma2", sigma2, (True, False))
        if sigma2:
            self._problem.require_classical_errors("sigma2=True", "scale")
        draws, variances = self._whole().draw(size, np.random.default_rng(seed_from(rng)))
        draws[:, self._problem.columns_without_errors] = np.nan
        frame = pd.DataFrame(draws[:, self._design.reported_columns], columns=self._names)
        if sigma2:
            frame.insert(frame.shape[1], "sigma2", variances, allow_duplicates=True)
        return frame

    # Effects

    def contrast(self, hypotheses: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The posterior of linear combinations of the coefficients.

        Parameters
        ----------
        hypotheses : str, list of str, array_like or tuple
            As for statsmodels' ``t_test``: ``"a - 2*b"``, ``"a = b, c = 1"``, a matrix of weights,
            or that with constants. An equation stands for its left side less its right.
        alpha : float
            The probability outside an interval.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``ci_lower``, ``ci_upper``, and the probabilities that the
            combination is above zero and exactly zero: ``prob_positive`` and ``prob_zero``.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.contrast("x1 - x2")["mean"].round(1).to_dict()
        {'x1 - x2': 1.0}
        """
        return contrast_table(self._solution.coefficients, hypotheses, alpha)

    def get_margeff(
        self, at: Any = "overall", variables: Any = None, **habits: Any
    ) -> MarginalEffects:
        """The effects of the data's own variables on the mean response, through all their terms.

        A number's effect is a slope. That of a factor's level, or of a 0/1 variable, is the
        difference from the base level.

        Parameters
        ----------
        at : "overall", "mean", "median" or dict
            Averaged over the rows; or with numbers at their means or medians, and factors at
            their shares; or averaged over the rows with some variables set, as in
            ``{"age": 40}``.
        variables : str or list of str, optional
            By default all whose effect is identified beside any fixed effects.
        **habits
            statsmodels' ``method="dydx"`` and ``dummy=True``, which say what is done anyway.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ x1 + I(x1^2) + x2", datasets.load_hald()).fit()
        >>> results.get_margeff().summary_frame()["mean"].round(1).to_dict()
        {'x1': 1.4, 'x2': 0.7}
        """
        refuse_habits("get_margeff", habits)
        return MarginalEffects(self._solution.coefficients, at, variables)

    @property
    def treatment_effect(self) -> pd.DataFrame | None:
        """The treatment's average effect, interactions included, with its 95% interval."""
        if self._design.variables.treatment is None:
            return None
        return treatment_effect(self._solution.coefficients)

    def _effect_curve(
        self, variable: str, by: str | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        return effect_curve(self._solution.coefficients, variable, by, alpha)

    # Single models

    @property
    def hpm(self) -> SelectedModel:
        """The highest posterior model."""
        return self._solution.selection.highest

    @property
    def median_model(self) -> SelectedModel:
        """The terms with an inclusion probability of at least one half."""
        return self._solution.selection.median

    @property
    def best_predictive_model(self) -> SelectedModel:
        """The model whose fitted values are nearest those of the model average."""
        return self._solution.best_predictive

    @property
    def aic_model(self) -> SelectedModel:
        """The allowed model with the lowest AIC."""
        return self._solution.selection.lowest_aic

    @property
    def bic_model(self) -> SelectedModel:
        """The allowed model with the lowest BIC."""
        return self._solution.selection.lowest_bic

    def zcut_model(self, alpha: float = 0.10) -> SelectedModel:
        """The terms whose rescaled posterior mean passes a normal quantile.

        Parameters
        ----------
        alpha : float
            The cut is the ``1 - alpha / 2`` quantile.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.zcut_model().terms
        ('x1', 'x2', 'x4')
        """
        return self._solution.selection.zcut(self._solution.coefficients.moments.mean, alpha)

    def submodel(self, terms: Iterable[str] | str) -> SelectedModel:
        """The model with these candidate terms.

        Parameters
        ----------
        terms : list of str, or str
            A list, or text such as ``"a + b"``.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.submodel("x1 + x4").terms
        ('x1', 'x4')
        """
        return self._solution.selection.named(terms)

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The most probable models. ``attrs["share"]`` is the share of the posterior they hold.

        Parameters
        ----------
        n : int
            How many to list, at most.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.top_models(2).terms.tolist()
        [('x1', 'x2'), ('x1', 'x4')]
        """
        table = model_table(self._problem, self._posterior, self._solution.top(n))
        columns = "terms", "size", "prob", "log_bayes_factor", "deviance", "rsquared", "aic", "bic"
        frame = pd.DataFrame({name: table[name] for name in columns if name in table})
        frame.attrs["share"] = float(np.minimum(table["prob"].sum(), 1.0))
        return frame

    def best_subsets(self) -> pd.DataFrame:
        """The allowed model of least RSS, or deviance, for each size from 1 up.

        ``attrs["exact"]`` says whether they are proven best, or the best that were found.
        Mallows' ``cp`` is there only for a linear model with independent errors.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.best_subsets().terms[0]
        ('x4',)
        """
        (models, exact), design = self._solution.selection.search.best_of_each_size(), self._design
        table = goodness_table(self._problem, models)
        if self._solution.has_classical_errors:
            parameters = bits.totals(models, design.widths) + design.n_flat
            left = design.dof - design.rank
            variance = design.full_rss / left if left > 0 and design.full_rss > 0 else np.nan
            table["cp"] = table["rss"] / variance - design.nobs + 2 * parameters
        columns = "size", "terms", "rss", "deviance", "rsquared", "cp", "aic", "bic"
        frame = pd.DataFrame({name: table[name] for name in columns if name in table})
        frame.attrs["exact"] = exact
        return frame

    @property
    def _names(self) -> pd.Index:
        return self._solution.coefficients.names[self._design.reported_columns]

    def _by_column(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values[self._design.reported_columns], self._names)
