"""The numbers that a fit gives. `BayesVarSelResults` adds the ways to show and keep them."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice, check_count, seed_from
from bayesvs.exceptions import DataError
from bayesvs.priors import Prior
from bayesvs.results import jointness
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.loo import leave_one_out
from bayesvs.results.prediction import Prediction
from bayesvs.results.selected_model import SelectedModel, goodness_table, model_table
from bayesvs.results.solution import Solution
from bayesvs.search import bits

Estimator = Literal["bma", "hpm", "median"]


class ModelAverage:
    """Puts labels on the arrays of a `Solution`."""

    def __init__(self, model: Any, fit: Solution) -> None:
        self.model, self.prior, self.model_prior = model, fit.prior, fit.model_prior
        self._solution = fit
        self._problem, self._posterior, self._design = fit.problem, fit.posterior, fit.design

    def __reduce__(self) -> tuple:
        return type(self), (self.model, self._solution)

    # How it was fitted

    @property
    def nobs(self) -> int:
        """The number of rows in use."""
        return len(self._design.variables.endog)

    @property
    def cov_type(self) -> str:
        """The errors in use: "nonrobust", "HC0" to "HC3", "cluster" or "HAC"."""
        return self._problem.errors.cov_type

    @property
    def n_clusters(self) -> int | tuple[int, ...] | None:
        """The number of clusters; a pair for two-way clustering; None without clustering."""
        counts = tuple(int(grouping.n_levels) for grouping in self._problem.errors.clusters)
        return counts[0] if len(counts) == 1 else counts or None

    @property
    def first_stage_f(self) -> float | None:
        """The instruments' F statistic, under the errors in use; None without instruments."""
        return self._problem.first_stage_f

    @property
    def family(self) -> str | None:
        """One of "logit", "probit", "poisson" and "negative_binomial"; None for a linear fit."""
        return family.name if (family := self._problem.family) else None

    @property
    def dispersion(self) -> float | None:
        """The variance of a Poisson response over its mean, as estimated or given."""
        return family.dispersion if (family := self._problem.family) else None

    @property
    def alpha(self) -> float | None:
        """The negative binomial's alpha, in the variance ``mu + alpha mu^2``."""
        return family.alpha if (family := self._problem.family) else None

    @property
    def method(self) -> str:
        """The engine: "enumerate", "closed-form", "mcmc" or, with a family, "screened"."""
        return self._posterior.method

    @property
    def converged(self) -> bool:
        """Whether the fit is exact, or the sampler reached `mcse`."""
        return self._posterior.run is None or self._posterior.run.converged

    @property
    def seed(self) -> int | None:
        """The `rng` that repeats a fit in which anything was sampled."""
        return (
            self._posterior.run.seed if self._posterior.run else self._solution.problem.tuning_seed
        )

    @property
    def sweeps(self) -> int:
        """The sampler's sweeps over all chains, burn-in included; 0 for an exact fit."""
        run = self._posterior.run
        return int(run.chains * run.sweeps_trace[-1]) if run else 0

    @property
    def n_models(self) -> int:
        """The number of allowed models."""
        return self._problem.count[0]

    @property
    def fitted_prior(self) -> Prior:
        """The prior, with whatever it estimates from the data filled in."""
        return self._problem.prior

    @property
    def hypervariances(self) -> pd.Series | None:
        """By term: as used by `SpikeSlab`, or their posterior means under `ContinuousSpikeSlab`."""
        values = self._posterior.hypervariances
        values = self.fitted_prior.hypervariances(self._design) if values is None else values
        return None if values is None else self._by_term(values, "hypervariance", np.nan)

    @property
    def treatment_probs(self) -> pd.Series | None:
        """With ``treatment=``, each control's inclusion probability for the treatment itself."""
        if (probs := self._solution.treatment_probs) is None:
            return None
        return pd.Series(probs.copy(), list(self._design.candidates), name="treatment_prob")

    # Which terms

    @property
    def inclusion_probs(self) -> pd.Series:
        """The posterior probability that each candidate term is in the model."""
        return self._by_term(self._posterior.inclusion, "inclusion_prob")

    @property
    def prior_inclusion_probs(self) -> pd.Series:
        """The same under the model prior, renormalised over the allowed models."""
        return self._by_term(self._solution.prior_summary.inclusion, "prior_prob")

    @property
    def inclusion_mcse(self) -> pd.Series:
        """The Monte Carlo standard errors of `inclusion_probs`; 0 for an exact fit."""
        return self._by_term(self._posterior.mcse, "mcse")

    @property
    def size_probs(self) -> pd.Series:
        """The posterior probability of each number of candidate terms."""
        return self._by_size(self._posterior.size_probs)

    @property
    def prior_size_probs(self) -> pd.Series:
        """The prior probability of each number of candidate terms."""
        return self._by_size(self._solution.prior_summary.size_probs)

    @property
    def expected_size(self) -> float:
        """The posterior mean of the number of candidate terms."""
        return float(self._posterior.size_probs @ np.arange(len(self._posterior.size_probs)))

    @property
    def entropy(self) -> float:
        """Of the posterior over models, in nats: the log of an effective number of models."""
        return self._posterior.entropy

    @property
    def joint_inclusion_probs(self) -> pd.DataFrame:
        """The posterior probability that both of two terms are in the model."""
        terms, candidates = list(self._design.terms), list(self._design.candidates)
        joint = pd.DataFrame(self._solution.joint, terms, terms)
        return joint.reindex(index=candidates, columns=candidates, fill_value=0.0).copy()

    def jointness(self, by: str = "doppelhofer_weeks") -> pd.DataFrame:
        """Every pair of terms, from complements down to substitutes.

        Parameters
        ----------
        by : "doppelhofer_weeks" or "ley_steel"
            The measure to rank by. The first is the log odds ratio of the two inclusions, which
            is 0 under independence. The second is P(both) / P(exactly one). Each is NaN
            where a term is so nearly always in, or out, that it cannot be estimated.
        """
        check_choice("by", by, jointness.MEASURES)
        return jointness.ranked_pairs(self.joint_inclusion_probs, by, self._posterior.run)

    # Coefficients

    @property
    def params(self) -> pd.Series:
        """The posterior means of the coefficients, averaged over all models."""
        return pd.Series(
            self._solution.coefficients.mean_and_sd[0].copy(), self._solution.coefficients.names
        )

    @property
    def bse(self) -> pd.Series:
        """Their posterior sds, which include the uncertainty about the model."""
        return pd.Series(
            self._solution.coefficients.mean_and_sd[1].copy(), self._solution.coefficients.names
        )

    @property
    def scale(self) -> float:
        """The posterior mean of the error variance."""
        return float(self._solution.coefficients.moments.sigma2)

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of the coefficients."""
        names = self._solution.coefficients.names
        return pd.DataFrame(self._solution.coefficients.cov(), names, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed credible intervals, with the spike at zero counted."""
        return pd.DataFrame(
            self._solution.intervals(alpha)[:2].T.copy(), self._solution.coefficients.names
        )

    @property
    def sign_probs(self) -> pd.Series:
        """The probability that each coefficient is positive, given that its term is included."""
        return pd.Series(
            self._solution.intervals()[2].copy(),
            self._solution.coefficients.names,
            name="sign_prob",
        )

    def sample(self, size: int = 1000, rng: Any = None, sigma2: bool = False) -> pd.DataFrame:
        """Posterior draws of the coefficients and, with `sigma2`, of the error variance."""
        check_count("size", size)
        check_choice("sigma2", sigma2, (True, False))
        moments = self._solution.coefficients.moments
        coefficients = Coefficients(self._problem, moments, self._solution.whole_mixture)
        draws, variances = coefficients.draw(size, np.random.default_rng(seed_from(rng)))
        frame = pd.DataFrame(draws, columns=coefficients.names)
        if sigma2:
            frame.insert(frame.shape[1], "sigma2", variances, allow_duplicates=True)
        return frame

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
    def aic_model(self) -> SelectedModel:
        """The allowed model with the lowest AIC."""
        return self._solution.selection.lowest_aic

    @property
    def bic_model(self) -> SelectedModel:
        """The allowed model with the lowest BIC."""
        return self._solution.selection.lowest_bic

    def zcut_model(self, alpha: float = 0.10) -> SelectedModel:
        """The terms whose rescaled posterior mean is at least the normal 1 - alpha/2 quantile."""
        return self._solution.selection.zcut(self._solution.coefficients.moments.mean, alpha)

    def submodel(self, terms: Iterable[str] | str) -> SelectedModel:
        """The model with these candidate terms: a list, or text such as ``"a + b"``."""
        return self._solution.selection.named(terms)

    def top_models(self, n: int = 10) -> pd.DataFrame:
        """The most probable models. ``attrs["share"]`` is the share of the posterior they hold."""
        table = model_table(self._problem, self._posterior, self._solution.top(n))
        columns = "terms", "size", "prob", "log_bayes_factor", "rsquared", "aic", "bic"
        frame = pd.DataFrame({name: table[name] for name in columns})
        frame.attrs["share"] = float(np.minimum(table["prob"].sum(), 1.0))
        return frame

    def best_subsets(self) -> pd.DataFrame:
        """The allowed model of least RSS for each size from 1 up.

        ``attrs["exact"]`` says whether they are proven best, or the best that were found.
        """
        (models, exact), design = self._solution.selection.search.best_of_each_size(), self._design
        table = goodness_table(self._problem, models)
        parameters = bits.totals(models, design.widths) + design.n_flat
        left = design.dof - design.rank
        variance = design.full_rss / left if left > 0 and design.full_rss > 0 else np.nan
        table["cp"] = table["rss"] / variance - design.nobs + 2 * parameters
        columns = "size", "terms", "rss", "rsquared", "cp", "aic", "bic"
        frame = pd.DataFrame({name: table[name] for name in columns})
        frame.attrs["exact"] = exact
        return frame

    # Prediction

    def predict(self, new: Any = None, estimator: Estimator = "bma") -> pd.Series:
        """Posterior means at new rows, or at the rows in use: averaged, or from one model."""
        return self.get_prediction(new, estimator=estimator).predicted_mean.rename(None)

    @property
    def fittedvalues(self) -> pd.Series:
        """The model-averaged fit at the rows in use."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less `fittedvalues`."""
        return self._design.variables.endog - self.fittedvalues

    def get_prediction(
        self, new: Any = None, weights: Any = None, estimator: Estimator = "bma"
    ) -> Prediction:
        """Predictions with sds and intervals.

        Parameters
        ----------
        new : DataFrame or array_like, optional
            The rows to predict; by default those in use.
        weights : float, str or array_like, optional
            The new observations' precision weights; by default 1, or those of the rows in use.
        estimator : "bma", "hpm" or "median"
        """
        variables = self._design.variables
        coded = variables.coded_rows if new is None else variables.encoder.rows(new)
        exog, index = coded.exog, coded.index
        if new is None and isinstance(weights, str):
            raise DataError("weights can name a column only of new data. Pass new, or the values.")
        if new is None and weights is None and variables.weights is not None:
            precisions = variables.weights
        else:
            rows = pd.DataFrame(exog, index) if new is None else new
            precisions = (
                np.ones(len(exog)) if weights is None else variables.encoder.weights(rows, weights)
            )
        return Prediction(self._solution.estimator(estimator), coded, precisions)

    def log_score(self, new: Any, weights: Any = None, estimator: Estimator = "bma") -> float:
        """The mean log predictive density of the complete rows of `new`. Higher is better."""
        prediction = self.get_prediction(new, weights, estimator)
        scores = prediction.score(self._design.variables.encoder.endog(new))["log_density"]
        if scores.isna().all():
            raise DataError("No row of the new data is complete. Pass rows with no missing values.")
        return float(scores.mean())

    def loo(self) -> pd.DataFrame:
        """Leave-one-out checks for each row, with the prior held fixed.

        Returns
        -------
        DataFrame
            Predicting the row from all others: its density ``cpo`` and ``log_cpo``, the
            ``residual``, the mean squared error ``mse``, and its place ``pit`` in the
            distribution. They are NaN for a row that alone decides a coefficient.
        """
        return leave_one_out(self._design, self._solution.loo_mixture())

    def _by_term(self, values: np.ndarray, name: str, idle: float = 0.0) -> pd.Series:
        design = self._design
        series = pd.Series(values.copy(), list(design.terms), name=name)
        if len(design.terms) == len(design.candidates):
            return series
        return series.reindex(list(design.candidates), fill_value=idle)

    def _by_size(self, probs: np.ndarray) -> pd.Series:
        return pd.Series(probs.copy(), pd.RangeIndex(len(probs), name="size"), name="prob")
