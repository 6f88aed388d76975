"""What least squares says of single models, as statsmodels defines it."""

import numpy as np

from bayesvs.design.design import Design
from bayesvs.design.regression import Regression
from bayesvs.design.triangular import triangular
from bayesvs.design.within import response_of
from bayesvs.linear.least_squares import LeastSquaresFits, residual_sums
from bayesvs.search import bits
from bayesvs.search.mixture import Components, Mixture


def goodness(design: Design, models: np.ndarray) -> dict[str, np.ndarray]:
    """Each model's measures of fit. AIC and BIC count absorbed effects; R-squared is within."""
    n, weights = design.n_rows, design.variables.weights
    rss = residual_sums(design, models)
    parameters = bits.totals(models, design.widths) + n - design.dof
    deviance = n * (np.log(2 * np.pi / n * np.maximum(rss, 1e-300)) + 1)
    deviance -= 0.0 if weights is None else np.log(weights).sum()
    explained = 1 - rss / _total_ss(design, models)
    return {
        "rss": rss,
        "rsquared": np.where(explained > 1e-14, explained, 0.0),
        "aic": deviance + 2 * parameters,
        "bic": deviance + np.log(n) * parameters,
    }


def _total_ss(design: Design, models: np.ndarray) -> np.ndarray | float:
    """Centred for a model that can fit a constant, as a factor's full set of dummies can."""
    variables = design.variables
    if variables.has_intercept:
        return design.total_ss
    response, weights = response_of(variables), variables.row_weights
    centred = weights @ (response - np.average(response, weights=weights)) ** 2
    fits_constant = residual_sums(design.of_constant, models) < 1e-20 * weights.sum()
    return np.where(fits_constant, centred, design.total_ss)


def full_model(design: Regression) -> Mixture | None:
    """The flat-prior posterior, whose intervals are the classical ones; None without the rows."""
    dof = design.dof - design.rank
    if dof < 3:
        return None
    columns = design.independent()
    factor = triangular(design.factor[:, np.append(columns, -1)])
    fits = LeastSquaresFits(np.zeros(1, dtype=int), columns[None], factor[None])
    only = Components(np.ones(1), fits.columns, *fits.solve(), fits.rss / dof, np.full(1, dof))
    return Mixture([only], design.n_columns)
