"""Hand one model to statsmodels, with the fit's effects, errors, instruments and family."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression import linear_model

from bayesvs.data.groups import Grouping, checked_clusters
from bayesvs.design.absorbing import rank_of
from bayesvs.design.design import Design
from bayesvs.design.errors import Errors, respelled
from bayesvs.design.within import response_of
from bayesvs.exceptions import ConvergenceWarning, quoted, warn
from bayesvs.families import Family
from bayesvs.results.refit_formula import ModelColumns, attach_formula
from bayesvs.search import bits
from bayesvs.search.problem import Problem

# Well short of 1e15, where statsmodels' pseudo-inverse drops a column.
_MAX_CONDITION = 1e9
# A log likelihood this far below that of our own estimates is not at the maximum.
_SHORTFALL = 1e-3
_LABELS_NEEDED = {"cluster": "groups", "hac-groupsum": "time", "nw-groupsum": "time"}


def refit(problem: Problem, terms: np.ndarray, options: dict[str, Any]) -> Any:
    """statsmodels' results for the terms at these positions. `options` are those of its `fit`."""
    design, columns = problem.design, ModelColumns(problem.design, terms)
    options, clusters = _error_options(design, problem.errors, options)
    if problem.family is None:
        results = _least_squares(columns, options)
    else:
        from bayesvs.glm.problem import GLMProblem

        assert isinstance(problem, GLMProblem)
        eta = problem.fitter.mean_eta(bits.pack_terms([terms], len(design.terms)), np.ones(1))
        results = _maximum_likelihood(columns, problem.family, eta, options)
    # The wrapper only puts labels on what it finds in here.
    inner = results._results
    _count_effects(inner, design, clusters)
    inner.cov_kwds["clustered_by"] = [way.name for way in clusters]
    attach_formula(inner, columns)
    return results


def _error_options(
    design: Design, errors: Errors, given: dict[str, Any]
) -> tuple[dict[str, Any], Sequence[Grouping]]:
    """The options, with the fit's errors where they name none; and the clusters, if any."""
    cov_type, clusters = given.get("cov_type") or errors.cov_type, errors.clusters
    cov_type = respelled(cov_type)
    options, keywords = given | {"cov_type": cov_type}, dict(given.get("cov_kwds") or {})
    for name in {"groups", "time"} & {*keywords}:
        ways = design.variables.groupings(keywords[name], f"cov_kwds[{name!r}]")
        keywords[name] = _codes(ways)
        if name == "groups":
            clusters = tuple(map(checked_clusters, ways))
    if cov_type == "cluster" and clusters and "groups" not in keywords:
        keywords["groups"] = _codes(clusters)
        # With few clusters the normal distribution, statsmodels' default, overstates the evidence.
        options.setdefault("use_t", design.variables.family is None)
    if cov_type == "HAC":
        keywords.setdefault("maxlags", errors.lags(design.n_rows))
    if (needed := _LABELS_NEEDED.get(cov_type)) and needed not in keywords:
        raise ValueError(
            f"cov_type={cov_type!r} needs cov_kwds={{{needed!r}: a column of the data}}."
        )
    return options | {"cov_kwds": keywords or None}, clusters if cov_type == "cluster" else ()


def _codes(ways: Sequence[Grouping]) -> np.ndarray:
    return np.column_stack([way.codes for way in ways]).squeeze().astype(np.int64)


def _maximum_likelihood(
    columns: ModelColumns, family: Family, eta: np.ndarray, options: dict[str, Any]
) -> Any:
    """`eta` is the linear predictor of our own fit."""
    variables = columns.design.variables
    endog: Any = pd.Series(variables.endog.copy(), variables.index, name=variables.response)
    if variables.trials is not None:
        counts = {"successes": endog * variables.trials, "failures": (1 - endog) * variables.trials}
        endog = pd.DataFrame(
            {name: count.to_numpy() for name, count in counts.items()}, endog.index
        )
    if (weights := variables.weights) is not None:
        weights = weights / np.average(weights, weights=variables.trials)
    model = GLM(
        endog,
        pd.DataFrame(columns.fitted(), variables.index, columns.names),
        family.to_statsmodels(),
        offset=None if variables.offset is None else variables.offset.copy(),
        var_weights=weights,
    )
    scale = family.dispersion and float(family.dispersion)
    return _converged_fit(model, eta, {"scale": scale} | options)


@np.errstate(all="ignore")
def _converged_fit(model: Any, eta: np.ndarray, options: dict[str, Any]) -> Any:
    """statsmodels' usual fit; or if that fails, one that starts from our linear predictor."""
    norms = np.linalg.norm(model.exog, axis=0)
    start = np.linalg.lstsq(model.exog / norms, eta, rcond=None)[0] / norms
    for attempt in {}, {"start_params": start}:
        with suppress(ValueError):  # Its weights overflowed. A bad option raises again below.
            results = model.fit(**attempt | options)
            shortfall = model.loglike(start, 1.0) - model.loglike(results.params, 1.0)
            if _has_converged(results) and not shortfall > _SHORTFALL:
                return results
    # IRLS takes the expected information, with which an outlying row can make it swing.
    results = model.fit(**{"start_params": start, "method": "newton"} | options)
    if not _has_converged(results):
        warn(
            "statsmodels' fit did not converge, so do not use its estimates. Look for separation "
            "or extreme values, or raise maxiter.",
            ConvergenceWarning,
        )
    return results


def _has_converged(results: Any) -> bool:
    """Only IRLS says so in `converged`, so the other methods' results are given one."""
    if not hasattr(results, "converged"):
        results._results.converged = results.mle_retvals["converged"]
    return bool(results.converged)


def _least_squares(columns: ModelColumns, options: dict[str, Any]) -> Any:
    """OLS or WLS on what the absorbed effects leave, and with instruments on its second stage."""
    design, variables = columns.design, columns.design.variables
    rows = np.column_stack([columns.fitted(), response_of(variables)])
    roots = 1.0 if variables.weights is None else np.sqrt(variables.weights)[:, None]
    absorber = design.within.absorber

    def whitened(matrix: np.ndarray) -> np.ndarray:
        return matrix * roots if absorber is None else absorber.residuals(matrix)

    rows = rows if absorber is None else whitened(rows) / roots
    response = rows[:, -1]
    if variables.instruments is not None:
        endogenous = np.arange(len(columns.names))[columns.slices[str(variables.treatment)]]
        rows = _second_stage(rows * roots, whitened(variables.instruments), endogenous) / roots
    endog = pd.Series(rows[:, -1], variables.index, name=variables.response)
    exog = pd.DataFrame(rows[:, :-1], variables.index, columns.names)
    if variables.weights is None:
        model = linear_model.OLS(endog, exog)
    else:
        model = linear_model.WLS(endog, exog, weights=variables.weights.copy())
    if absorber is not None:
        # Counted as constants, the effects enter AIC and the adjusted R-squared, and no F test.
        model.k_constant, model.df_model = absorber.rank, float(exog.shape[1])
        model.df_resid = model.nobs - exog.shape[1] - absorber.rank
    if "method" in options or np.linalg.cond(model.wexog) < _MAX_CONDITION:
        results = model.fit(**options)
    else:
        results = _fit_at_full_rank(model, options)
    _restore(results._results, design, response)
    return results


def _second_stage(rows: np.ndarray, instruments: np.ndarray, endogenous: np.ndarray) -> np.ndarray:
    """Rows whose least squares fit is 2SLS, with the structural residuals.

    Those are orthogonal to the fitted columns, so adding them to the second stage's fit changes
    no coefficient, and every covariance that statsmodels knows then comes out as that of 2SLS.
    """
    exog, endog = rows[:, :-1], rows[:, -1]
    basis = linalg.orth(_unit(np.hstack([np.delete(exog, endogenous, axis=1), instruments])))
    fitted = exog.copy()
    fitted[:, endogenous] = basis @ (basis.T @ exog[:, endogenous])
    orthonormal, upper = np.linalg.qr(fitted)
    params = linalg.solve_triangular(upper, orthonormal.T @ endog)
    return np.column_stack([fitted, endog + (fitted - exog) @ params])


def _unit(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)


def _restore(results: Any, design: Design, response: np.ndarray) -> None:
    """Put back what the transformed rows hide, and say in the summary what was done."""
    variables, notes = design.variables, [results.cov_kwds["description"]]
    if variables.absorbed or variables.instruments is not None or variables.offset is not None:
        results._cache["fittedvalues"] = variables.endog - results.resid
    if variables.absorbed:
        names = quoted(factor.name for factor in variables.absorbed)
        notes.append(f"The effects of {names} are absorbed, and R-squared is within them.")
    if variables.instruments is not None:
        mean = np.average(response, weights=variables.weights) * bool(results.k_constant)
        total = np.sum(results.model.whiten(response - mean) ** 2)
        results._cache["rsquared"] = 1 - results.ssr / total
        results.summary = partial(type(results).summary, results, title="2SLS Regression Results")
        notes.append(
            f"Instruments for {variables.treatment}: {quoted(variables.instrument_names)}."
        )
    results.cov_kwds["description"] = "\n    ".join(notes)


def _count_effects(results: Any, design: Design, clusters: Sequence[Grouping]) -> None:
    """Let fixed effects cost the robust errors what their dummies would, unless clusters nest them.

    Nested effects count as one constant, as in fixest and Stata.
    """
    variables, absorber = design.variables, design.within.absorber
    n, p = results.model.exog.shape
    if absorber is not None and (kind := results.cov_type) in ("HC2", "HC3"):
        weights = 1.0 if variables.weights is None else variables.weights
        pinv = results.model.pinv_wexog
        leverage = np.einsum("ij,ji->i", results.model.wexog, pinv)
        left = 1 - leverage - weights * absorber.variance(variables.coded_rows.levels)
        inflation = np.where(left > 1e-10, left, np.inf) ** (-1 if kind == "HC2" else -2)
        results.cov_params_default = (pinv * (results.wresid**2 * inflation)) @ pinv.T
    elif results.cov_kwds.get("use_correction") and not results.cov_type.startswith("cluster-"):
        nests = Errors("cluster", tuple(clusters)).nests
        nested = [f for f in variables.fixed_effects if nests(f)]
        counted = p + design.absorbed_rank - max(rank_of(nested) - 1, 0)
        results.cov_params_default = results.cov_params_default * (n - p) / (n - counted)


def _fit_at_full_rank(model: Any, options: dict[str, Any]) -> Any:
    """What ``model.fit`` would give if it did not mistake unequal units for dependence.

    Its ``method="qr"`` mends the coefficients only: the degrees of freedom and the robust
    covariances still come from the truncated pseudo-inverse.
    """
    basis, upper = np.linalg.qr(model.wexog)
    model.pinv_wexog = linalg.solve_triangular(upper, basis.T)
    model.normalized_cov_params = model.pinv_wexog @ model.pinv_wexog.T
    model.wexog_singular_values = np.linalg.svd(upper, compute_uv=False)
    model.rank = len(upper)
    is_ols = isinstance(model, linear_model.OLS)
    results = linear_model.OLSResults if is_ols else linear_model.RegressionResults
    params = linalg.solve_triangular(upper, basis.T @ model.wendog)
    return linear_model.RegressionResultsWrapper(
        results(model, params, normalized_cov_params=model.normalized_cov_params, **options)
    )
