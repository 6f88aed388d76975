"""The instruments' columns beside the controls, which may span some of them."""

from dataclasses import replace

import numpy as np

from bayesvs.design.dependence import independent_columns
from bayesvs.design.reduction import Reduction
from bayesvs.design.within import Within


def within_instruments(within: Within) -> tuple[np.ndarray, np.ndarray]:
    """The instruments, transformed as the other columns are; and the norm of each one's error."""
    variables, absorber = within.variables, within.absorber
    assert variables.instruments is not None
    roots = 1.0 if variables.weights is None else np.sqrt(variables.weights)[:, None]
    # Centred, an instrument far from zero does not pass for a constant.
    values = variables.instruments - variables.instruments.mean(axis=0) * variables.has_intercept
    noise = 1e-8 * np.linalg.norm(values * roots, axis=0)
    noise += 1e-13 * np.linalg.norm(variables.instruments * roots, axis=0)
    left = values * roots if absorber is None else absorber.residuals(values)
    return left, np.where(noise > 0, noise, 1.0)


def without_spanned_instruments(reduction: Reduction) -> Reduction:
    """Drop a column of ones, and the spanned columns of an instrument that has others left.

    A user cannot remove one level of ``C(judge)`` in each absorbed court. An instrument that adds
    nothing at all stays, for the fit to refuse by name.
    """
    within, variables = reduction.within, reduction.within.variables
    if variables.instruments is None or len(variables.instrument_terms) < 2:
        return reduction
    terms = np.array(variables.instrument_terms)
    is_dropped = (variables.instruments == 1).all(axis=0) & variables.has_intercept
    if len(set(terms)) < len(terms):
        controls = np.delete(np.arange(variables.exog.shape[1]), variables.flat_terms[-1].span)
        scaled = within.rows(slice(None))[:, controls] / reduction.noise[controls]
        sound = independent_columns(np.hstack([scaled, np.divide(*within_instruments(within))]))
        is_sound = np.isin(len(controls) + np.arange(len(terms)), sound)
        is_dropped |= ~is_sound & np.isin(terms, terms[is_sound])
    if is_dropped.all() or not is_dropped.any():
        return reduction
    kept = np.flatnonzero(~is_dropped)
    variables = replace(
        variables,
        instruments=variables.instruments[:, kept],
        instrument_names=tuple(variables.instrument_names[column] for column in kept),
        instrument_terms=tuple(terms[kept].tolist()),
    )
    return reduction._replace(within=replace(within, variables=variables))
