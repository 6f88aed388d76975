"""Least squares with every candidate: the benchmark for model averaging."""

import numpy as np

from bayesvs.design.dependence import independent_columns, triangular
from bayesvs.design.design import Design
from bayesvs.linear.least_squares import LeastSquaresFits
from bayesvs.results.coefficients import Coefficients
from bayesvs.search.mixture import Components, Mixture


def full_model(design: Design) -> Coefficients | None:
    """The flat-prior posterior, whose intervals are the classical ones; None without the rows."""
    dof = design.dof - design.rank
    if dof < 3:
        return None
    columns = independent_columns(design.factor[:, :-1] / design.tolerance[:-1])
    factor = triangular(design.factor[:, np.append(columns, -1)])
    fits = LeastSquaresFits(np.zeros(1, dtype=int), columns[None], factor[None])
    only = Components(np.ones(1), fits.columns, *fits.solve(), fits.rss / dof, np.full(1, dof))
    return Coefficients.of(design, Mixture([only], design.n_columns))
