"""A formula and a frame in, `Variables` out."""

import itertools
from collections.abc import Iterator
from typing import Any

import patsy

from bayesvs.data.assemble import assemble
from bayesvs.data.evaluation.functions import FACTOR_MAKERS
from bayesvs.data.evaluation.scope import check_names, columns_used
from bayesvs.data.roles import NO_ROLES, Roles
from bayesvs.data.specification import (
    Specification,
    is_saved_index,
    one_treatment,
    read_auxiliaries,
    read_terms,
    warn_of_saved_index,
)
from bayesvs.data.table import Table, as_table
from bayesvs.data.variables import Variables
from bayesvs.exceptions import FormulaError
from bayesvs.formula.algebra import Expansion, Products, absorbed_terms, collect, term_name
from bayesvs.formula.syntax import Node, column_node, split_formula


def read_formula(
    formula: str,
    data: Any,
    roles: Roles = NO_ROLES,
    *,
    subset: Any = None,
    heredity: bool = True,
    eval_env: patsy.EvalEnvironment | None = None,
) -> Variables:
    """Read the numbers that a formula stands for.

    Parameters
    ----------
    formula : str
        As in R or patsy.
    data : DataFrame or dict
        A pandas or polars frame, or a dict of columns. It is neither changed nor kept.
    roles : Roles
    subset : array_like, optional
        A boolean mask or index labels.
    heredity : bool
        Whether to find each term's parents.
    eval_env : patsy.EvalEnvironment, optional
        Where to find names that are not columns.

    Returns
    -------
    Variables

    Raises
    ------
    FormulaError, DataError

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 5], "x": [1, 2, 3, 4], "g": ["a", "b", "a", "b"]}
    >>> variables = read_formula("y ~ x + I(x^2)", data, Roles(always="g"))
    >>> variables.column_names
    ('Intercept', 'g[T.b]', 'x', 'I(x^2)')
    >>> variables.terms[1].parents
    ('x',)
    """
    if not isinstance(formula, str):
        raise FormulaError(
            f"formula must be text such as 'y ~ x1 + x2', not {type(formula).__name__}. It comes "
            "first, before the data."
        )
    response, right_side, effects = split_formula(formula)
    table = as_table(data, "data")
    scope = {} if eval_env is None else eval_env.namespace
    fixed = read_terms(roles.always, "always", table)
    treated = read_terms(roles.treatment, "treatment", table)
    if roles.treatment is not None:
        one_treatment([term_name(term) for term in treated.values()])
    auxiliaries = read_auxiliaries(roles, table)
    if effects:
        both = [*absorbed_terms(effects).values(), *auxiliaries.absorbed]
        auxiliaries.absorbed = list(collect(both).values())

    offsets = [node for node in _parts(right_side) if node.calls("offset")]
    used = (columns_used(node, table, scope) for node in (response, *offsets, *auxiliaries.nodes))
    reserved = {*itertools.chain(*used), *_columns_spoken_for(fixed, treated, table)}
    has_dot = any(node.kind == "dot" for node in _parts(right_side))
    others = [name for name in table.names if name not in reserved] if has_dot else []
    expansion = Expansion(right_side, [column_node(n) for n in others if not is_saved_index(n)])
    named = {name.value for name, _ in right_side.names()}
    warn_of_saved_index([name for name in others if is_saved_index(name) and name not in named])
    auxiliaries.offsets += expansion.offsets

    typed = expansion.terms
    specification = Specification(
        response_name=response.label,
        response=[response],
        intercept=expansion.intercept,
        always=[typed.get(key, term) for key, term in fixed.items() if key not in treated],
        treatment=next((typed.get(key, term) for key, term in treated.items()), None),
        candidates=[term for key, term in typed.items() if key not in fixed and key not in treated],
        auxiliaries=auxiliaries,
        family=roles.family,
        missing=roles.missing,
        is_formula=True,
        heredity=heredity,
    )
    for node in expansion.removed:
        check_names(node, table, scope)
    return assemble(specification, table, scope, subset=subset)


def _parts(node: Node) -> Iterator[Node]:
    """A right side's pieces, down to its variables."""
    yield node
    if node.kind in ("sum", "binary", "unary", "group"):
        for child in node.children:
            yield from _parts(child)


def _columns_spoken_for(fixed: Products, treated: Products, table: Table) -> list[str]:
    """The columns that '.' skips: those in every model, bare or as factors, and the treatment's."""

    def is_whole_column(node: Node) -> bool:
        return not node.children or (
            node.calls(*FACTOR_MAKERS) and is_whole_column(node.children[1])
        )

    nodes = [term[0] for term in fixed.values() if len(term) == 1 and is_whole_column(term[0])]
    nodes += [term[0] for term in treated.values() if len(term) == 1]
    used = [columns_used(node, table) for node in nodes]
    return [columns[0] for columns in used if len(columns) == 1]
