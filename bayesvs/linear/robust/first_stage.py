"""How strongly the instruments predict the treatment."""

import numpy as np

from bayesvs.design.design import Design
from bayesvs.design.errors import Errors
from bayesvs.design.first_step import INSTRUMENTS, on_controls, treatment_columns
from bayesvs.design.triangular import triangular
from bayesvs.linear.robust.full_model import FullModel


def instrument_strength(design: Design, errors: Errors) -> float:
    """The F statistic of the instruments, given every control, under these errors.

    For a treatment of several columns it is the least of their conditional F statistics, each of
    which counts only what the instruments do not already do for the other columns.
    """
    effects, covariances = [], []
    for name, values in treatment_columns(design).items():
        stage = on_controls(design, name, values)
        estimate = FullModel(stage).estimate(errors)
        fit, basis = estimate.fit, estimate.directions[INSTRUMENTS]
        flat_fit = stage.flat.loadings[:, -1] @ fit.joined_flat
        effects.append(np.append(flat_fit, fit.coordinates[fit.n_joined :]) @ basis)
        covariances.append(basis.T @ estimate.cov @ basis)
    statistics = []
    for place, cov in enumerate(covariances):
        whitened = np.linalg.solve(np.linalg.cholesky(cov), np.roll(effects, -place - 1, axis=0).T)
        statistics.append(triangular(whitened)[-1, -1] ** 2)
    return float(min(statistics)) / (len(effects[0]) - len(effects) + 1)
