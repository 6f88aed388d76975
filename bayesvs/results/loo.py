"""Leave-one-out checks, from each model's residuals and leverages."""

import numpy as np
import pandas as pd
from scipy import special

from bayesvs.data.variables import CodedRows
from bayesvs.design.design import Design
from bayesvs.search.mixture import Mixture
from bayesvs.search.quantiles import t_cdf, t_log_pdf


def leave_one_out(design: Design, mixture: Mixture) -> pd.DataFrame:
    """Without a row, a component's weight is its weight with the row over its density there."""
    variables, step = design.variables, mixture.points_at_once
    weights = np.ones(design.nobs) if variables.weights is None else variables.weights
    checks, dof = np.empty((design.nobs, 4)), mixture.dof - 1
    for start in range(0, design.nobs, step):
        rows = slice(start, start + step)
        fitted, variances = mixture.project(
            design.locate(CodedRows(variables.exog[rows], variables.index[rows]))
        )
        precision, residuals = weights[rows, None], variables.endog[rows, None] - fitted
        left = 1 - precision * variances
        # A row that alone decides a coefficient under a flat prior cannot be predicted.
        left[left < 1e-9] = np.nan
        deleted = residuals / left
        scale2 = mixture.scale + (mixture.scale - precision * residuals * deleted) / dof
        scales = np.sqrt(np.maximum(scale2, 1e-16 * mixture.scale) / (left * precision))
        log_ratios = np.log(mixture.weights * scales) - t_log_pdf(deleted / scales, dof)
        log_cpo = -special.logsumexp(log_ratios, axis=1)
        shares = np.exp(log_ratios + log_cpo[:, None])
        inflation = np.divide(1, 1 - 2 / dof, out=np.full(len(dof), np.inf), where=dof > 2)
        checks[rows, 0] = log_cpo
        for place, values in enumerate(
            (deleted, deleted**2 + scales**2 * inflation, t_cdf(deleted / scales, dof)), 1
        ):
            checks[rows, place] = np.sum(np.maximum(shares, 1e-300) * values, axis=1)
    frame = pd.DataFrame(checks, variables.index, ["log_cpo", "residual", "mse", "pit"])
    frame.insert(0, "cpo", np.exp(checks[:, 0]))
    return frame
