"""Regressions of the treatment, or of an instrument, on the controls."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesvs.data.variables import Term, Variables
from bayesvs.design.design import Design
from bayesvs.design.reduction import Reduction
from bayesvs.design.standardize import design_of, standardize
from bayesvs.formula.own_row import is_made_from

#: The name of the term that holds the instruments. No formula can make it.
INSTRUMENTS = "(instruments"


def treatment_columns(design: Design) -> dict[str, np.ndarray]:
    """By name, the treatment's columns that the other flat ones do not span."""
    variables = design.variables
    columns = np.intersect1d(variables.flat_terms[-1].columns, design.flat.columns)
    return {variables.column_names[column]: variables.exog[:, column] for column in columns}


def terms_across_rows(variables: Variables) -> set[str]:
    """The terms that hold the treatment through other rows, as ``diff(d)`` and ``lag(d):x`` do.

    A lag by itself is a control like any other.
    """
    encoder, found = variables.encoder, set()
    own = [encoder.recipes[v] for v in encoder.variables_of(variables.flat_terms[-1].columns[-1])]
    if len(own) > 1:
        return set()
    source, names = own[0].node, {name for recipe in encoder.recipes for name in recipe.columns}
    for term in (term for term in variables.all_terms if len(term.columns)):
        recipes = [encoder.recipes[v] for v in encoder.variables_of(term.columns[-1])]
        nodes = [recipe.node for recipe in recipes if recipe.spans_rows]
        if any(is_made_from(node, source, names, lags=len(recipes) > 1) for node in nodes):
            found.add(term.name)
    return found


def treatment_on_controls(design: Design, name: str, left_out: Collection[str]) -> Design:
    """`on_controls` for a column of the treatment, which mostly needs no pass over the rows."""
    variables, (within, factor, noise) = design.variables, design.reduction
    column = variables.column_names.index(name)
    if design.orthogonalize or variables.instruments is not None or variables.trials is not None:
        return on_controls(design, name, variables.exog[:, column], left_out)
    # With the same columns and weights, the factor and the effects are known already. The columns
    # that no term owns stay in `exog`, to spare a copy.
    stage = replace(
        _as_linear(variables, name, variables.exog[:, column]),
        flat_terms=tuple(t for t in variables.flat_terms[:-1] if t.name not in left_out),
        terms=tuple(term for term in variables.terms if term.name not in left_out),
    )
    order = np.append(np.arange(len(noise) - 1), column)
    return design_of(Reduction(within.of_columns(stage, order), factor[:, order], noise[order]))


def on_controls(
    design: Design,
    response: str,
    values: np.ndarray,
    left_out: Collection[str] = (),
    *,
    with_instruments: bool = True,
) -> Design:
    """The linear design of these values on all but the treatment and the terms `left_out`."""
    variables = design.variables
    blocks = [
        (term, variables.exog[:, term.span], variables.column_names[term.span])
        for term in (*variables.flat_terms[:-1], *variables.terms)
        if term.name not in left_out
    ]
    n_flat = sum(term.name not in left_out for term in variables.flat_terms[:-1])
    if design.orthogonalize:
        # Orthogonalizing afresh, without the treatment, would give other columns the same names.
        first = variables.n_flat
        columns = (variables.exog[:, first:] - design.flat.centre[first:-1]) @ design.transform
        blocks[n_flat:] = [
            (Term(name, range(0)), columns[:, [c]], (name,)) for c, name in enumerate(design.terms)
        ]
    if with_instruments and variables.instruments is not None:
        blocks.insert(
            n_flat, (Term(INSTRUMENTS, range(0)), variables.instruments, variables.instrument_names)
        )
        n_flat += 1
    ends = np.cumsum([0, *(len(names) for _, _, names in blocks)]).tolist()
    terms = tuple(
        replace(term, columns=range(*ends[t : t + 2])) for t, (term, _, _) in enumerate(blocks)
    )
    stage = replace(
        _as_linear(variables, response, values),
        exog=np.vstack([np.empty((0, len(values))), *(matrix.T for _, matrix, _ in blocks)]).T,
        column_names=tuple(name for _, _, names in blocks for name in names),
        flat_terms=terms[:n_flat],
        terms=terms[n_flat:],
    )
    return standardize(stage)


def _as_linear(variables: Variables, response: str, values: np.ndarray) -> Variables:
    """The same rows, with another response and nothing that belongs to the old one."""
    return replace(
        variables,
        response=response,
        endog=values,
        weights=variables.weights if variables.trials is None else variables.row_weights,
        treatment=None,
        family=None,
        offset=None,
        trials=None,
        instruments=None,
    )
