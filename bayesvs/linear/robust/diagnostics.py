"""Whether the full model's residuals speak against independent errors of one variance."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesvs.design.design import Design
from bayesvs.linear.robust.full_fit import least_squares, two_stage

_LEVEL = 0.01


class Diagnostics(NamedTuple):
    """As statsmodels' ``het_breuschpagan`` and ``durbin_watson`` give them."""

    breusch_pagan: float
    breusch_pagan_pvalue: float
    durbin_watson: float
    is_serial: bool

    @property
    def is_heteroskedastic(self) -> bool:
        return self.breusch_pagan_pvalue < _LEVEL


def diagnose(design: Design) -> Diagnostics | None:
    """Breusch-Pagan is n times the R-squared of the squared residuals on Z and a constant."""
    if not design.leaves_residuals:
        return None
    fit = least_squares(design, np.eye(design.n_flat))
    if design.variables.instruments is not None:
        structural = two_stage(design, fit)
        fit = replace(fit, rss=structural.rss, to_residual=structural.to_residual)
    n, scale = design.n_rows, np.sqrt(fit.rss / design.n_rows)
    residuals, sums = np.empty(n), np.zeros((2, len(fit.to_residual)))
    for rows, block in design.within.blocks():
        residuals[rows] = own = block @ fit.to_residual / scale
        sums += np.stack([own**2 - 1, np.ones(len(own))]) @ block
    along, constant = sums @ fit.to_basis
    explained, dof = along @ along, len(along) - 1
    if (outside := n - constant @ constant) > 1e-8 * n:
        explained, dof = explained + (along @ constant) ** 2 / outside, dof + 1
    statistic = n * explained / max(np.sum((residuals**2 - 1) ** 2), 1e-12 * n)
    durbin_watson = np.sum(np.diff(residuals) ** 2) / n
    z = (2 - durbin_watson) * np.sqrt(n) / 2
    # Fixed effects make the residuals of independent errors correlate negatively.
    is_serial = (z if design.variables.fixed_effects else abs(z)) > special.ndtri(1 - _LEVEL / 2)
    return Diagnostics(statistic, special.chdtrc(max(dof, 1), statistic), durbin_watson, is_serial)
