"""`Variables` with other absorbed factors or fewer rows, and so with new singletons to drop."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesvs.data.groups import singletons
from bayesvs.data.variables import INTERCEPT, Term, Variables
from bayesvs.exceptions import DataError, quoted


def absorbing_always(variables: Variables, names: Collection[str]) -> Variables:
    """With these `always_factors` absorbed. The encoder still makes the old columns."""
    flat = [term for term in variables.flat_terms if term.name not in {INTERCEPT, *names}]
    columns = [0, *(c for term in (*flat, *variables.terms) for c in term.columns)]
    exog = np.asfortranarray(variables.exog[:, columns])
    exog[:, 0] = 1.0
    moved = [Term(INTERCEPT, range(1))]
    for term in *flat, *variables.terms:
        start = moved[-1].columns.stop
        moved.append(replace(term, columns=range(start, start + len(term.columns))))
    factors = variables.always_factors
    changed = replace(
        variables,
        exog=exog,
        column_names=(INTERCEPT, *(variables.column_names[c] for c in columns[1:])),
        flat_terms=tuple(moved[: len(flat) + 1]),
        terms=tuple(moved[len(flat) + 1 :]),
        absorbed=(*variables.absorbed, *(factor for factor in factors if factor.name in names)),
        always_factors=tuple(factor for factor in factors if factor.name not in names),
    )
    return take_without_singletons(changed, np.arange(len(exog)))


def take_without_singletons(variables: Variables, positions: np.ndarray) -> Variables:
    """The rows at these positions, less those that are then alone in an absorbed level."""
    kept = np.delete(positions, singletons([f.codes[positions] for f in variables.absorbed]))
    if not len(kept):
        raise DataError(
            f"Every row is alone in a level of {quoted(f.name for f in variables.absorbed)}, so "
            "their effects use up the rows. Each level needs two rows to tell anything."
        )
    if np.array_equal(kept, np.arange(len(variables.endog))):
        return variables
    dropped = variables.n_singletons + len(positions) - len(kept)
    return replace(variables.take(kept), n_singletons=dropped)
