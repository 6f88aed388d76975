"""The two sides of a fold: the design of its training rows, and its test rows ready to score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.encoder import CodedRows
from bayesvs.design.design import Design
from bayesvs.design.fixed_effects import take_without_singletons
from bayesvs.design.reduction import Reduction
from bayesvs.design.standardize import design_of, standardize
from bayesvs.design.triangular import merged_factor, triangular

# The effects alone fit a row that has less than this of 1 - leverage left.
_FITTED_EXACTLY = 1e-8


class HeldOut(NamedTuple):
    """Rows to predict, with what was observed in them and their precision."""

    rows: CodedRows
    observed: np.ndarray
    weights: np.ndarray


def training_designs(design: Design, trainings: Sequence[np.ndarray]) -> Iterator[Design]:
    """The design of the rows at each set of distinct positions, less any new singletons."""
    variables, within = design.variables, design.within
    # Absorbed effects differ from one set to the next, and with them every row.
    cells = None if variables.absorbed else _cells(trainings, design.n_rows, len(within.centre))
    if cells is None:
        for training in trainings:
            yield standardize(take_without_singletons(variables, training), design.orthogonalize)
        return
    members = np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1])
    factors = [merged_factor(block for _, block in within.blocks(rows)) for rows in members]
    for training in trainings:
        used = np.flatnonzero(np.bincount(cells[training]))
        factor = triangular(np.vstack([factors[cell] for cell in used]))
        # The centre of all rows will do: the intercept takes up the difference.
        fold = replace(within, variables=variables.take(training))
        yield design_of(Reduction.of(fold, factor), design.orthogonalize)


def _cells(trainings: Sequence[np.ndarray], n_rows: int, width: int) -> np.ndarray | None:
    """Codes for rows that are in the same sets, and can share a factor; None if too few do."""
    cells = np.zeros(n_rows, dtype=np.intp)
    for training in trainings:
        cells *= 2
        cells[training] += 1
        cells, distinct = pd.factorize(cells)
        if 4 * width * len(distinct) > n_rows:
            return None
    return cells.astype(np.min_scalar_type(cells.max()))


def held_out(design: Design, fold: Design, training: np.ndarray, test: np.ndarray) -> list[HeldOut]:
    """The rows `test` of a design, for a fold that was fitted on its rows `training`."""
    variables, absorber = design.variables, fold.within.absorber
    rows, observed = variables.coded_rows.take(test), variables.endog[test]
    weights = np.ones(len(test)) if variables.weights is None else variables.weights[test]
    if absorber is None:
        return [HeldOut(rows, observed, weights)]
    levels = []
    for whole, own in zip(variables.absorbed, absorber.factors, strict=True):
        recoded = np.full(whole.n_levels, -1)
        recoded[whole.codes[training]] = own.codes
        levels.append(recoded[whole.codes[test]])
    is_known = np.min(levels, axis=0) >= 0
    if is_known.any():
        is_known &= absorber.is_estimable(levels)
    rows = rows._replace(levels=tuple(levels)).take(is_known)
    parts = [HeldOut(rows, observed[is_known], weights[is_known])]
    if not is_known.all():
        parts.append(_within_levels(design, test[~is_known], weights[~is_known]))
    return [part for part in parts if len(part.observed)]


def _within_levels(design: Design, test: np.ndarray, weights: np.ndarray) -> HeldOut:
    """Rows whose effects the fold cannot know, as deviations from those that all rows give.

    Such a deviation's error is uncorrelated with the fold's coefficients. Its variance is
    ``1 - leverage`` times a row's, so it is scaled back up.
    """
    variables, absorber = design.variables, design.within.absorber
    assert absorber is not None
    left = 1 - weights * absorber.variance([factor.codes[test] for factor in variables.absorbed])
    test, weights, left = (values[left > _FITTED_EXACTLY] for values in (test, weights, left))
    block = design.within.rows(test) / np.sqrt(weights * left)[:, None]
    return HeldOut(CodedRows(block[:, :-1], variables.index[test]), block[:, -1], weights)
