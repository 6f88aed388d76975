"""The first step for a treatment effect: which controls predict the treatment itself."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesvs.design.design import Design
from bayesvs.design.variables import Term, Variables


def treatment_regressions(design: Design) -> Iterator[Variables]:
    """The data once for each column of the treatment, with that column as the response."""
    variables = design.variables
    columns = variables.flat_terms[-1].columns
    others = np.delete(np.arange(len(variables.column_names)), columns)
    terms = tuple(
        Term(
            t.name, range(t.columns.start - len(columns), t.columns.stop - len(columns)), t.parents
        )
        for t in variables.terms
    )
    for column in np.intersect1d(columns, design.flat.columns):
        yield replace(
            variables,
            response=variables.column_names[column],
            endog=variables.exog[:, column],
            exog=variables.exog[:, others],
            column_names=tuple(variables.column_names[other] for other in others),
            flat_terms=variables.flat_terms[:-1],
            terms=terms,
            treatment=None,
        )
