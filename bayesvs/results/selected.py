"""One model out of all, with its own posterior."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesvs.arguments import check_alpha
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.pointers import SELECTED_MODEL, Pointing
from bayesvs.results.prediction import Prediction, read_rows
from bayesvs.search import bits
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem


def goodness_table(problem: Problem, models: np.ndarray) -> dict[str, Any]:
    """Each model's members and classical measures of fit."""
    members = bits.terms_of(models)
    return {
        "terms": [tuple(problem.design.terms[t] for t in terms) for terms in members],
        "size": np.array([len(terms) for terms in members], dtype=int),
        **problem.goodness(models),
    }


def model_table(problem: Problem, posterior: Posterior, models: np.ndarray) -> dict[str, Any]:
    """`goodness_table`, with each model's probability and evidence."""
    with_null = np.vstack([models, np.zeros_like(models[:1])])
    log_probs, evidence = problem.log_probs(posterior, with_null)
    return goodness_table(problem, models) | {
        "prob": np.exp(log_probs[:-1]),
        "log_bayes_factor": evidence[:-1] - evidence[-1],
        "log_evidence": evidence[:-1],
    }


class SelectedModel(Pointing):
    """A single model. Its intervals take the model as given, and so ignore the selection.

    Attributes
    ----------
    terms : tuple of str
        The candidate terms that it holds.
    exact : bool
        Whether it is proven to be what its name says, rather than the best that was found.
    skipped : tuple of str
        Terms that qualified for it, but would have made it a model that is not allowed.

    Examples
    --------
    >>> from bayesvs import BayesVarSel, datasets
    >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
    >>> results.hpm.terms
    ('x1', 'x2')
    >>> float(results.hpm.refit().rsquared.round(3))
    0.979
    """

    _POINTERS = SELECTED_MODEL

    def __init__(
        self,
        problem: Problem,
        posterior: Posterior,
        model: np.ndarray,
        exact: bool = True,
        skipped: tuple[str, ...] = (),
    ) -> None:
        self._problem, self._posterior, self.packed = problem, posterior, model
        self._positions = bits.terms_in(model)
        self.terms = tuple(problem.design.terms[t] for t in self._positions)
        self.exact, self.skipped = exact, skipped

    def __repr__(self) -> str:
        return f"<SelectedModel: {' + '.join(self.terms) or 'no terms'}; prob {self.prob:.4g}>"

    @cached_property
    def _table(self) -> dict[str, Any]:
        return model_table(self._problem, self._posterior, self.packed[None])

    @cached_property
    def own_posterior(self) -> Coefficients:
        """For the rest of the package: the posterior of the coefficients in this model."""
        seed = self._posterior.run.seed if self._posterior.run else 0
        return Coefficients.of(self._problem, self._problem.conditional(self.packed, seed))

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.intersect1d(self.own_posterior.in_use, self._problem.design.reported_columns)

    @property
    def nobs(self) -> int:
        """The number of rows in use."""
        return self._problem.design.n_rows

    @property
    def size(self) -> int:
        """The number of candidate terms."""
        return len(self.terms)

    @property
    def prob(self) -> float:
        """Its posterior probability."""
        return float(self._table["prob"][0])

    @property
    def log_bayes_factor(self) -> float:
        """Against the model with no candidate terms."""
        return float(self._table["log_bayes_factor"][0])

    @property
    def rsquared(self) -> float:
        """Of its classical fit: within absorbed effects; a pseudo R-squared with a family."""
        return float(self._table["rsquared"][0])

    @property
    def aic(self) -> float:
        """As statsmodels gives it for its classical fit."""
        return float(self._table["aic"][0])

    @property
    def bic(self) -> float:
        """As statsmodels gives it for its classical fit, but with any trials counted as rows."""
        return float(self._table["bic"][0])

    @property
    def params(self) -> pd.Series:
        """The posterior means of its coefficients."""
        own = self.own_posterior
        return pd.Series(own.mean_and_sd[0, self._columns], own.names[self._columns])

    @property
    def bse(self) -> pd.Series:
        """The posterior sds of its coefficients."""
        own = self.own_posterior
        return pd.Series(own.mean_and_sd[1, self._columns], own.names[self._columns])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed posterior intervals. Under `BIC` they are the classical ones.

        Parameters
        ----------
        alpha : float
            The probability outside an interval.
        """
        own = self.own_posterior
        return pd.DataFrame(
            own.intervals_and_signs(alpha)[:2, self._columns].T, own.names[self._columns]
        )

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of its coefficients."""
        own, names = self.own_posterior, self.own_posterior.names[self._columns]
        return pd.DataFrame(own.cov()[np.ix_(self._columns, self._columns)], names, names)

    def predict(self, new: Any = None, which: str = "mean", **rows: Any) -> pd.Series:
        """Posterior means from this model alone.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The rows to predict; by default those in use.
        which : "mean" or "linear"
            With a family: the mean response, or the linear predictor.
        **rows
            ``exog``, ``offset``, ``exposure`` and ``absorb``, as for the results' `predict`.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> data = datasets.load_hald()
        >>> results = BayesVarSel.from_formula("y ~ .", data).fit()
        >>> results.hpm.predict(data[:2]).round().tolist()
        [80.0, 73.0]
        """
        return self.get_prediction(new, which=which, **rows).predicted_mean.rename(None)

    def get_prediction(
        self, new: Any = None, weights: Any = None, which: str = "mean", **rows: Any
    ) -> Prediction:
        """Predictions from this model alone, with sds and intervals.

        Parameters
        ----------
        new, weights, which, **rows
            As for the results' `get_prediction`.
        """
        coded = read_rows(self._problem.design.variables, new, weights, **rows)
        return Prediction(self.own_posterior, *coded, which)

    @property
    def fittedvalues(self) -> pd.Series:
        """Its posterior mean response at the rows in use."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._problem.design.variables.endog - self.fittedvalues

    def sigma2_conf_int(self, alpha: float = 0.05) -> pd.Series:
        """The equal-tailed posterior interval for the error variance.

        Under `SpikeSlab`, which treats the variance as known, both ends are that value.

        Parameters
        ----------
        alpha : float
            The probability outside the interval.
        """
        from scipy import optimize

        check_alpha(alpha)
        self._problem.require_classical_errors("sigma2_conf_int()", "the results' scale")
        mixture, levels = self.own_posterior.mixture, (alpha / 2, 1 - alpha / 2)
        if np.isinf(mixture.dof).all():
            return pd.Series(np.quantile(mixture.scale, levels), name="sigma2")
        half_dof, rates = mixture.dof / 2, mixture.dof * mixture.scale / 2

        def gap(log_x: float, level: float) -> float:
            return mixture.weights @ special.gammaincc(half_dof, rates / np.exp(log_x)) - level

        bracket = np.log(mixture.scale.min()) - 50, np.log(mixture.scale.max()) + 50
        logs = [optimize.brentq(gap, *bracket, args=(level,), xtol=1e-14) for level in levels]
        return pd.Series(np.exp(logs), name="sigma2")

    def bayes_factor(self, other: "SelectedModel") -> float:
        """The evidence for this model against another from the same fit.

        Parameters
        ----------
        other : SelectedModel

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.hpm.bayes_factor(results.submodel("x1")) > 100
        True
        """
        if not isinstance(other, SelectedModel) or not self._is_comparable(other):
            raise ValueError(
                "other must be a model of the same data, errors and prior, such as "
                "results.submodel(['x1', 'x2'])."
            )
        with np.errstate(over="ignore"):
            return float(np.exp(self._table["log_evidence"][0] - other._table["log_evidence"][0]))

    def _is_comparable(self, other: "SelectedModel") -> bool:
        mine, theirs = self._problem, other._problem
        same_data = np.array_equal(mine.design.factor, theirs.design.factor)
        same_errors = np.array_equal(mine.regression.factor, theirs.regression.factor)
        same_priors = (mine.prior, mine.family) == (theirs.prior, theirs.family)
        if not (same_data and same_errors and same_priors):
            return False
        # A family's errors, offset and trials show in no factor, but they do in the evidence.
        both = np.array([self.packed, other.packed])
        return not mine.family or np.allclose(
            mine.log_probs(self._posterior, both)[1], theirs.log_probs(other._posterior, both)[1]
        )

    def refit(self, **fit_kwargs: Any) -> Any:
        """Fit the model in statsmodels, as a formula fit on the same rows.

        It is OLS, WLS, 2SLS or a GLM, with the fit's effects, errors, instruments and offset. Its
        standard errors and p-values ignore the selection, and so overstate the evidence.

        Parameters
        ----------
        **fit_kwargs
            For statsmodels' ``fit``. ``cov_type`` replaces the fit's errors. ``groups`` and
            ``time`` in ``cov_kwds`` may cover all rows of the data.
        """
        from bayesvs.results.refit import refit

        return refit(self._problem, self._positions, fit_kwargs)
