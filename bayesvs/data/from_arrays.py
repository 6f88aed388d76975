"""A response and a matrix in, `Variables` out."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.array_layout import ArrayLayout, is_ones
from bayesvs.data.assemble import assemble
from bayesvs.data.coding import check_column_count
from bayesvs.data.evaluation.scope import columns_used
from bayesvs.data.patsy_design import patsy_info_of, term_columns, tied_terms, with_structure
from bayesvs.data.roles import NO_ROLES, Roles
from bayesvs.data.specification import (
    Auxiliaries,
    Specification,
    is_saved_index,
    one_treatment,
    read_auxiliaries,
    variables_in,
    warn_of_saved_index,
)
from bayesvs.data.table import (
    Table,
    as_array,
    as_table,
    as_vector,
    has_named_columns,
    named_vectors,
)
from bayesvs.data.variables import INTERCEPT, Variables
from bayesvs.exceptions import DataError, FormulaError, quoted
from bayesvs.families import Family
from bayesvs.formula.names import match_term
from bayesvs.formula.syntax import Node, column_node


def read_arrays(
    endog: Any,
    exog: Any,
    roles: Roles = NO_ROLES,
    *,
    intercept: bool = True,
) -> Variables:
    """Read a response and its predictors, each column of which is a term.

    A patsy design matrix keeps its own terms.

    Parameters
    ----------
    endog, exog : array_like
        Arrays, lists, or pandas or polars objects. Two pandas objects are matched by label.
    roles : Roles
    intercept : bool
        Whether to add an intercept. A column of ones in `exog` is the intercept either way.

    Returns
    -------
    Variables

    Raises
    ------
    FormulaError, DataError

    Examples
    --------
    >>> exog = [[2, 1, 0], [4, 1, 1], [3, 1, 1], [7, 1, 0]]
    >>> read_arrays([1, 3, 2, 5], exog, Roles(always=2)).column_names
    ('Intercept', 'x2', 'x1')
    """
    if isinstance(endog, str):
        raise DataError(
            "endog must hold the response's values. For a formula, use "
            "BayesVarSel.from_formula(formula, data)."
        )
    design_info = patsy_info_of(exog)
    table, had_names = _exog_table(exog, endog)
    if design_info:
        table, had_names = table.renamed(design_info.column_names), True
    _check_width(len(table.names))
    if not had_names:
        ones = _find_ones(table, ())
        defaults = [f"x{i + 1}" for i in range(len(table.names) - (ones is not None))]
        if ones is not None:
            defaults.insert(ones, INTERCEPT)
        table = table.renamed(defaults)
    response_name, response = _add_response(endog, table, roles.family)
    auxiliaries = read_auxiliaries(roles, table)
    reserved = _reserved(roles, auxiliaries, table)
    if had_names:
        ones = _find_ones(table, reserved)
    names = [name for i, name in enumerate(table.names) if i != ones and name not in reserved]
    warn_of_saved_index([name for name in names if is_saved_index(name)])
    names = [name for name in names if not is_saved_index(name)]
    structure = (term_columns(design_info), tied_terms(design_info)) if design_info else ({}, [])
    layout = ArrayLayout(names, ones, had_names, *structure, design_info)
    layout.join_terms(table)
    term_of = {name: term for term, columns in layout.terms.items() for name in columns}

    known = {name: term_of.get(name, name) for name in names}
    terms = dict.fromkeys(known.values())
    known |= {term: term for term in terms}
    fixed = _pick(roles.always, "always", table, known, ones)
    treated = _pick(roles.treatment, "treatment", table, known, ones)
    if roles.treatment is not None:
        one_treatment(list(treated))
    specification = Specification(
        response_name=response_name,
        response=response,
        intercept=bool(intercept) or ones is not None,
        always=[(column_node(name),) for name in fixed if name not in treated],
        treatment=next(((column_node(name),) for name in treated), None),
        candidates=[(column_node(n),) for n in terms if n not in fixed and n not in treated],
        auxiliaries=auxiliaries,
        family=roles.family,
        missing=roles.missing,
    )
    variables = assemble(specification, table, {}, layout=layout)
    return with_structure(variables, design_info, layout.terms) if design_info else variables


def _reserved(roles: Roles, auxiliaries: Auxiliaries, table: Table) -> set[str]:
    """The columns of `exog` that are no terms: those named in a role, effects and instruments."""
    nodes = variables_in([*auxiliaries.absorbed, *auxiliaries.instruments])
    for given, named in (
        (roles.weights, auxiliaries.weights),
        (roles.offset, auxiliaries.offsets),
        (roles.exposure, auxiliaries.exposures),
        (roles.cluster, variables_in(auxiliaries.clusters)),
    ):
        if isinstance(given[0] if isinstance(given, list | tuple) and given else given, str):
            nodes += named
    return {name for node in nodes for name in columns_used(node, table)}


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS + 1:  # One may be the intercept.
        check_column_count(columns)


def _exog_table(exog: Any, endog: Any) -> tuple[Table, bool]:
    """The predictors, and whether they came with names."""
    if isinstance(exog, pd.Series):
        table, had_names = as_table(exog.to_frame(), "exog"), exog.name is not None
    elif has_named_columns(exog):
        table, had_names = as_table(exog, "exog"), True
    elif hasattr(exog, "to_frame") and getattr(exog, "name", None):
        table, had_names = as_table(exog.to_frame(), "exog"), True
    else:
        array = as_array(exog, "exog")
        if array.ndim not in (1, 2):
            given = f"shape {array.shape}" if array.ndim else type(exog).__name__
            raise DataError(f"exog must be a table with a column for each predictor, not {given}.")
        array = array[:, None] if array.ndim == 1 else array
        _check_width(array.shape[1])
        table, had_names = Table(array, range(array.shape[1]), len(array)), False
    is_labelled = isinstance(endog, pd.Series | pd.DataFrame) and len(endog) == len(table)
    if is_labelled and not table.has_labelled_rows:
        table.index, table.has_labelled_rows = endog.index, True
    return table, had_names


def _find_ones(table: Table, reserved: Collection[str]) -> int | None:
    """The position of the intercept's column; among several, the one that is named as such."""
    found = [
        position
        for position, name in enumerate(table.names)
        if name not in reserved and len(table) > 1 and is_ones(table.at(position))
    ]
    return min(found, key=lambda i: table.names[i] not in ("const", INTERCEPT), default=None)


def _add_response(endog: Any, table: Table, family: Family | None) -> tuple[str, list[Node]]:
    """Join the response to the table: one column, or a binomial's successes and failures."""
    is_grouped = family and family.is_binomial and np.shape(endog)[1:] == (2,)
    design_info = patsy_info_of(endog)
    if design_info and any(
        info.type == "categorical" for info in design_info.factor_infos.values()
    ):
        raise DataError(
            f"patsy coded the response as the columns {quoted(design_info.column_names)}. Pass "
            "the one column that is the event."
        )
    if not is_grouped:
        as_vector(endog, "endog")
    names: list[str] = []
    for name, vector in named_vectors(endog if is_grouped else [endog], "endog"):
        if name is None:
            name = table.free_name(("successes", "failures")[len(names)] if is_grouped else "y")
        elif name in table.names:
            raise DataError(
                f"The response {name!r} is also a column of exog. Use exog.drop(columns={name!r}), "
                "or rename one of them if they differ."
            )
        table.add(name, vector, "endog")
        names.append(name)
    if len(endog) != len(table):
        raise DataError(
            f"endog has {len(endog):,} values but exog has {len(table):,} rows. Select the same "
            "rows of both."
        )
    label = f"cbind({', '.join(names)})" if is_grouped else names[0]
    return label, [column_node(name) for name in names]


def _pick(
    given: Any, argument: str, table: Table, known: dict[str, str], ones: int | None
) -> dict[str, None]:
    """The terms that some columns are `known` to be in. A label wins over a position."""
    if given is None:
        return {}
    if isinstance(given, str) and given not in known:
        given = [part.strip() for part in given.split("+")]
    intercept_names = {INTERCEPT, *([] if ones is None else [table.names[ones]])}
    picked = []
    for item in given if pd.api.types.is_list_like(given) else [given]:
        if isinstance(item, bool | np.bool_) or not isinstance(item, str | int | np.integer):
            raise FormulaError(f"{argument} takes names or positions of columns, not {item!r}.")
        if not isinstance(item, str) and item not in table.labels:
            if not -len(table.names) <= item < len(table.names):
                raise FormulaError(
                    f"{argument} has the position {item}, but exog has {len(table.names)} "
                    "columns. Positions start at 0."
                )
            item = table.names[item]
        if str(item) in known or str(item) not in intercept_names:
            picked.append(known[match_term(item, known)])
    return dict.fromkeys(picked)
