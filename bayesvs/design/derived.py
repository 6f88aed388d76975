"""Designs that follow from another without a new pass over all its rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesvs.data.variables import CodedRows, Term, Variables
from bayesvs.design.dependence import triangular
from bayesvs.design.design import Design
from bayesvs.design.fixed_effects import take_without_singletons
from bayesvs.design.reduction import Reduction, merged_factor
from bayesvs.design.standardize import design_of, standardize


def first_step_designs(design: Design, without: Collection[str] = ()) -> Iterator[Design]:
    """For each column of the treatment, its linear regression on all candidates but `without`."""
    variables, (within, factor, noise) = design.variables, design.reduction
    for column in np.intersect1d(variables.flat_terms[-1].columns, design.flat.columns):
        # The treatment's columns stay in `exog`, where no term owns them, to spare a copy.
        stage = replace(
            variables,
            response=variables.column_names[column],
            endog=variables.exog[:, column],
            flat_terms=variables.flat_terms[:-1],
            terms=tuple(term for term in variables.terms if term.name not in without),
            treatment=None,
            family=None,
            offset=None,
            trials=None,
            instruments=None,
            instrument_names=(),
        )
        if design.orthogonalize:
            yield standardize(_with_orthogonal_candidates(stage, design))
        else:
            order = np.append(np.arange(len(noise) - 1), column)
            turned = within.of_columns(stage, order)
            yield design_of(Reduction(turned, factor[:, order], noise[order]))


def _with_orthogonal_candidates(stage: Variables, design: Design) -> Variables:
    """Orthogonalizing afresh, without the treatment, would give other columns the same names."""
    first, kept = design.variables.n_flat, stage.n_flat
    candidates = (stage.exog[:, first:] - design.flat.centre[first:-1]) @ design.transform
    return replace(
        stage,
        exog=np.hstack([stage.exog[:, :kept], candidates]),
        column_names=stage.column_names[:kept] + design.terms,
        terms=tuple(Term(name, range(c, c + 1)) for c, name in enumerate(design.terms, kept)),
    )


def fold_designs(design: Design, trainings: Sequence[np.ndarray]) -> Iterator[Design]:
    """The design of the rows at each set of positions, less any singletons among them."""
    variables, within = design.variables, design.within
    counts = (np.bincount(training, minlength=design.n_rows) for training in trainings)
    # Rows that are in the same training sets make a cell, whose factor serves all those sets.
    cells = np.zeros(design.n_rows, dtype=np.intp)
    for count in () if variables.absorbed else counts:
        cells = pd.factorize(cells * (count.max() + 1) + count)[0]
    n_cells = cells.max() + 1
    if variables.absorbed or n_cells * len(within.centre) > design.n_rows / 2:
        for training in trainings:
            yield standardize(take_without_singletons(variables, training), design.orthogonalize)
        return
    sizes = np.bincount(cells)
    members = np.split(
        np.argsort(cells.astype(np.min_scalar_type(n_cells)), kind="stable"), np.cumsum(sizes)[:-1]
    )
    factors = [merged_factor(block for _, block in within.blocks(rows)) for rows in members]
    for training in trainings:
        times = np.bincount(cells[training], minlength=n_cells) // sizes
        factor = triangular(np.vstack([factors[c] for c in np.repeat(np.arange(n_cells), times)]))
        # The centre of all rows will do: the intercept takes up the difference.
        fold = replace(within, variables=variables.take(training))
        yield design_of(Reduction.of(fold, factor), design.orthogonalize)


def held_out_rows(
    fold: Design, variables: Variables, test: np.ndarray
) -> tuple[np.ndarray, CodedRows]:
    """The positions in `test` that a fold's fit can predict, and those rows of `variables`."""
    levels = []
    if (absorber := fold.within.absorber) is not None:
        training = pd.Index(variables.rows).get_indexer(fold.variables.rows)
        for whole, own in zip(variables.absorbed, absorber.factors, strict=True):
            recoded = np.full(whole.n_levels, -1)
            recoded[whole.codes[training]] = own.codes
            levels.append(recoded[whole.codes[test]])
        known = (np.min(levels, axis=0) >= 0) & absorber.is_estimable(levels)
        test, levels = test[known], [codes[known] for codes in levels]
    return test, variables.take(test).coded_rows._replace(levels=tuple(levels))
