"""Hand one model to statsmodels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from bayesvs.design.design import Design
from bayesvs.exceptions import DataError

# Well short of 1e15, where statsmodels' pseudo-inverse drops a column.
_MAX_CONDITION = 1e9
_LABELS_NEEDED = {"cluster": "groups", "hac-groupsum": "time", "nw-groupsum": "time"}


def refit(design: Design, terms: np.ndarray, options: dict[str, Any]) -> Any:
    """OLS or WLS results for the terms at these positions. `options` are those of their `fit`."""
    from statsmodels.regression.linear_model import OLS, WLS

    variables, exog = design.variables, _columns(design, terms)
    endog = pd.Series(variables.endog.copy(), variables.index, name=variables.response)
    cov_kwds = dict(options.get("cov_kwds") or {})
    needed = _LABELS_NEEDED.get(str(options.get("cov_type")))
    if needed and needed not in cov_kwds:
        raise ValueError(
            f"cov_type={options['cov_type']!r} needs cov_kwds={{{needed!r}: a column of the data}}."
        )
    for name in {"groups", "time"} & {*cov_kwds}:
        cov_kwds[name] = _on_rows(design, cov_kwds[name], name)
        options = options | {"cov_kwds": cov_kwds}

    weights = variables.weights
    model = OLS(endog, exog) if weights is None else WLS(endog, exog, weights=weights.copy())
    if "method" in options or np.linalg.cond(model.wexog) < _MAX_CONDITION:
        return model.fit(**options)
    return _fit_at_full_rank(model, options)


def _columns(design: Design, terms: np.ndarray) -> pd.DataFrame:
    variables, columns = design.variables, design.columns_of(terms)
    chosen = [design.column_names[column] for column in columns]
    names = [variables.column_names[column] for column in design.flat.columns]
    if design.orthogonalize:
        candidates = design.locate(variables.coded_rows).slopes[:, columns]
    else:
        candidates = variables.exog[:, pd.Index(variables.column_names).get_indexer(chosen)]
    values = np.hstack([variables.exog[:, design.flat.columns], candidates])
    if not values.size:
        raise DataError("This model has no columns, not even an intercept: nothing to refit.")
    return pd.DataFrame(values, variables.index, names + chosen)


def _fit_at_full_rank(model: Any, options: dict[str, Any]) -> Any:
    """What ``model.fit`` would give if it did not mistake unequal units for dependence.

    Its ``method="qr"`` mends the coefficients only: the degrees of freedom and the robust
    covariances still come from the truncated pseudo-inverse.
    """
    from statsmodels.regression import linear_model

    basis, upper = np.linalg.qr(model.wexog)
    model.pinv_wexog = linalg.solve_triangular(upper, basis.T)
    model.normalized_cov_params = model.pinv_wexog @ model.pinv_wexog.T
    model.wexog_singular_values = np.linalg.svd(upper, compute_uv=False)
    model.rank = len(upper)
    model.df_model, model.df_resid = float(model.rank - model.k_constant), model.nobs - model.rank
    is_ols = isinstance(model, linear_model.OLS)
    results = linear_model.OLSResults if is_ols else linear_model.RegressionResults
    params = linalg.solve_triangular(upper, basis.T @ model.wendog)
    return linear_model.RegressionResultsWrapper(
        results(model, params, normalized_cov_params=model.normalized_cov_params, **options)
    )


def _on_rows(design: Design, values: Any, name: str) -> np.ndarray:
    """Labels for the rows in use, as the integer codes that statsmodels wants."""
    variables = design.variables
    frame = pd.DataFrame(values if pd.api.types.is_list_like(values) else [values])
    is_labelled = isinstance(values, pd.Series | pd.DataFrame) and frame.index.is_unique
    if is_labelled and variables.index.isin(frame.index).all():
        frame = frame.loc[variables.index]
    elif len(frame) == variables.n_given:
        frame = frame.iloc[variables.rows]
    if len(frame) != design.nobs or frame.isna().to_numpy().any():
        raise DataError(
            f"cov_kwds[{name!r}] needs a value, with none missing, for each of the {design.nobs} "
            "rows in use. Pass a column of the data."
        )
    codes = np.column_stack([pd.factorize(column, sort=True)[0] for _, column in frame.items()])
    return codes[:, 0] if codes.shape[1] == 1 else codes
