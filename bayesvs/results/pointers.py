"""Where to turn, for the names that users of statsmodels type by habit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING


def _table(pointers: Mapping[str, str]) -> dict[str, str]:
    return {name: text for names, text in pointers.items() for name in names.split()}


RESULTS = _table({
    "pvalues tvalues zvalues f_pvalue fvalue llr llr_pvalue": (
        "A posterior has no p-values. Use inclusion_probs, sign_probs and conf_int(); or, for a "
        "classical fit that ignores the selection, hpm.refit().{name}."
    ),
    "t_test t_test_pairwise": "Use contrast('a - b'), which takes the same notation.",
    "f_test wald_test wald_test_terms compare_f_test compare_lr_test compare_lm_test": (
        "Use inclusion_bayes_factors for a term, submodel(...).bayes_factor(other) for two "
        "models, or contrast() for a restriction."
    ),
    "rsquared aic bic": "It belongs to one model. Use hpm.{name}, or top_models().",
    "rsquared_adj prsquared pseudo_rsquared llf llnull deviance null_deviance pearson_chi2 "
    "bic_llf ssr ess mse_model mse_total centered_tss condition_number eigenvals": (
        "It belongs to one model. Use top_models(), or hpm.refit() for statsmodels' own results."
    ),
    "df_model df_resid": "Models differ in size. Use expected_size, size_probs and nobs.",
    "mse_resid": "Use scale, the posterior mean of the error variance.",
    "get_robustcov_results HC0_se HC1_se HC2_se HC3_se cov_HC0 cov_HC1 cov_HC2 cov_HC3": (
        "Errors change which models are probable, so fit again: model.fit(cov_type='HC3'), or "
        "give the model cluster=."
    ),
    "get_influence outlier_test": "Use loo(), which predicts each row from all the others.",
    "resid_response resid_pearson resid_deviance resid_dev resid_generalized resid_anscombe "
    "resid_working wresid": "Use resid, the response less the fit; or plot_residuals().",
    "pred_table": "Use pd.crosstab(observed, results.predict() > 0.5), or plot_residuals().",
    "get_distribution": "Use sample_predictive(new), or get_prediction(new).score(observed).",
    "mle_retvals fit_history": "Use converged, method and inclusion_mcse.",
    "mu": "Use fittedvalues.",
    "summary2": "Use summary(), summary_frame() or bayesvs.summary_col().",
    "normalized_cov_params cov": "Use cov_params().",
    "std_errors": "Use bse.",
    "load": "Use bayesvs.load(path), which opens what save(path) wrote.",
    "remove_data": "The figures are worked out from the rows on first use, so those must stay.",
    "cov_kwds": "Use cov_type and n_clusters. The summary gives any lags.",
    "use_t": "Intervals are posterior ones, and allow for the degrees of freedom.",
})  # fmt: skip

SELECTED_MODEL = _table({
    "pvalues tvalues t_test f_test wald_test wald_test_terms fvalue f_pvalue rsquared_adj llf "
    "llnull deviance ssr df_model df_resid mse_resid scale summary summary2 get_influence "
    "outlier_test compare_f_test compare_lr_test": (
        "Use refit().{name}: that is statsmodels' own fit, which ignores the selection."
    ),
    "get_robustcov_results": "Use refit(cov_type=...).",
    "prsquared": "Use rsquared, which is McFadden's with a family.",
    "get_margeff": "Use results.get_margeff(), which averages over the models.",
})  # fmt: skip

MODEL = _table({
    "exog wexog data": "The columns that are selected among are design.columns.",
    "endog wendog": "The response of the rows in use is results.fittedvalues + results.resid.",
    "exog_names": "Use terms for the candidates, or results.params.index for every column.",
    "endog_names": "Use endog_name.",
    "df_model df_resid": "Models differ in size. Use results.expected_size and results.nobs.",
    "nobs predict params summary inclusion_probs": "Fit it first: model.fit().{name}.",
    "fit_regularized": "Use fit(): its prior shrinks and selects. See bayesvs.priors.",
    "loglike score hessian": "It belongs to one model. Use results.hpm.refit().model.{name}.",
})  # fmt: skip

MARGINS = _table({
    "pvalues tvalues": "A posterior has no p-values. Use conf_int() or summary_frame().",
    "params bse margeff_cov": "Use margeff and margeff_se, or summary_frame().",
})  # fmt: skip

PREDICTION = _table({
    "predicted": "Use predicted_mean.",
    "se var_pred var_pred_mean": "Use se_mean for the mean, or se_obs for a new observation.",
    "linpred": "Use get_prediction(new, which='linear').",
    "tvalues t_test": "A posterior has no p-values. Use conf_int() or summary_frame().",
})  # fmt: skip

_OPTIONS = _table({
    "method": "Effects are slopes and differences. For elasticities, take logs in the formula.",
    "dummy": "The effect of a 0/1 variable is always a difference.",
    "count": "The effect of a count is its slope. Use C() in the formula for differences.",
    "atexog": "Set variables by name, as in at={'age': 40}.",
    "linear": "Use which='linear'.",
    "transform": "New rows always pass through the formula.",
    "average": "Use predict(new).mean(); or get_margeff() and plot_effect(), which have intervals.",
    "maxiter start_params tol": "Each model is fitted until it converges; see mcse and max_sweeps.",
    "scale": "Poisson is scaled already. To fix the scale, give the model dispersion=.",
    "use_t": "Intervals are posterior ones, and allow for the degrees of freedom.",
    "freq_weights var_weights": "Use weights=, or for binomial counts cbind(successes, failures).",
    "cv": "Use folds=, which takes a number or a splitter.",
    "yname xname": "Use bayesvs.summary_col(results, labels={'name': 'Label'}).",
    "title slim": "Use summary_frame(), bayesvs.summary_col(results), or one of summary().tables.",
    "cols column": "Pick from the result by name, with .loc[...].",
    "r_matrix": "Use contrast(), which gives the sds of linear combinations.",
    "stars": "A posterior has no p-values. The table shows inclusion probabilities instead.",
    "float_format": "Use digits=.",
    "regressor_order drop_omitted": "Use keep=, which lists the rows to show, in order.",
    "info_dict include_r2 fixed_effects": "Such rows are added unasked. Edit .frame for others.",
})  # fmt: skip
# These ask for what is done anyway.
_HARMLESS: dict[str, dict[str, object]] = {
    "get_margeff": {"method": "dydx", "dummy": True, "count": False, "atexog": None},
    "get_prediction": {"transform": True, "linear": False, "average": False},
    "fit": {"disp": False},
    "summary_col": {"stars": False},
}


def refuse_habits(call: str, options: Mapping[str, object]) -> None:
    """Answer the keyword arguments of statsmodels' `call` that ours lacks."""
    harmless = _HARMLESS.get(call, {})
    for name, value in options.items():
        is_plain = value is None or isinstance(value, str | int)
        if not (name in harmless and is_plain and value == harmless[name]):
            pointer = _OPTIONS.get(name, "Its help() lists the arguments.")
            given = f"{name}={value!r}" if is_plain else f"{name}="
            raise TypeError(f"{call}() does not take {given}. {pointer}")


class Pointing:
    """Answers a missing attribute that is among its `_POINTERS` with what to use instead."""

    _POINTERS: Mapping[str, str] = {}

    if not TYPE_CHECKING:  # A type checker would then accept any misspelt attribute.

        def __getattr__(self, name):
            if name not in self._POINTERS:
                return object.__getattribute__(self, name)
            pointer = self._POINTERS[name].format(name=name)
            raise AttributeError(f"{type(self).__name__} has no {name!r}. {pointer}")
