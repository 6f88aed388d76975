"""The fixed effects in `always`, and `Variables` with those absorbed or with fewer rows."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesvs.data.columns import is_zero_or_one
from bayesvs.data.groups import MANY_LEVELS, Grouping, singletons
from bayesvs.data.variables import INTERCEPT, Term, Variables
from bayesvs.exceptions import DataError, quoted


def effects_in_always(variables: Variables) -> list[tuple[Grouping, tuple[str, ...]]]:
    """Each factor in `always` with its terms: its own, or the many dummies that a user made."""
    ready_made = [
        (factor, tuple(term.name for term in run))
        for run in _runs_of_dummies(variables)
        if len(run) >= MANY_LEVELS - 1
        for columns in [variables.exog[:, run[0].columns.start : run[-1].columns.stop]]
        if (factor := Grouping.of_dummies(run[0].name, columns))
    ]
    taken = {name for _, names in ready_made for name in names}
    return [(f, (f.name,)) for f in variables.always_factors if f.name not in taken] + ready_made


def _runs_of_dummies(variables: Variables) -> list[list[Term]]:
    """Neighbours in `always` that are one column of 0s and 1s each, and share no row."""
    runs: list[list[Term]] = []
    is_used = None
    for term in variables.flat_terms[variables.has_intercept :]:
        column = variables.exog[:, term.span].ravel(order="F")
        if len(term.columns) != 1 or term.name == variables.treatment or not is_zero_or_one(column):
            is_used = None
        elif is_used is None or column[is_used].any():
            runs.append([term])
            is_used = column == 1
        else:
            runs[-1].append(term)
            is_used |= column == 1
    return runs


def absorbing_always(variables: Variables, names: Collection[str]) -> Variables:
    """With these factors of `always` absorbed. The encoder still makes the old columns."""
    flat = [term for term in variables.flat_terms if term.name not in {INTERCEPT, *names}]
    columns = [0, *(c for term in (*flat, *variables.terms) for c in term.columns)]
    exog = np.asfortranarray(variables.exog[:, columns])
    exog[:, 0] = 1.0
    moved = [Term(INTERCEPT, range(1))]
    for term in *flat, *variables.terms:
        start = moved[-1].columns.stop
        moved.append(replace(term, columns=range(start, start + len(term.columns))))
    effects = effects_in_always(variables)
    factors = [factor for factor, terms in effects if any(term in names for term in terms)]
    changed = replace(
        variables,
        exog=exog,
        column_names=(INTERCEPT, *(variables.column_names[c] for c in columns[1:])),
        flat_terms=tuple(moved[: len(flat) + 1]),
        terms=tuple(moved[len(flat) + 1 :]),
        absorbed=(*variables.absorbed, *factors),
        always_factors=tuple(f for f in variables.always_factors if f.name not in names),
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
