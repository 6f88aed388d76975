"""A formula and a frame in, `Variables` out."""

from typing import Any

import pandas as pd
import patsy

from bayesvs.data.assemble import assemble
from bayesvs.data.evaluation.functions import FACTOR_MAKERS
from bayesvs.data.evaluation.scope import adopt_vectors, check_names, columns_used
from bayesvs.data.roles import Roles
from bayesvs.data.rows import weights_columns
from bayesvs.data.table import Table, as_table
from bayesvs.data.variables import INTERCEPT, Variables
from bayesvs.exceptions import FormulaError, quoted
from bayesvs.formula.algebra import Expansion, Product, Products, collect, term_name
from bayesvs.formula.syntax import Node, column_node, parse, parse_formula

_NO_ROLES = Roles()


def read_formula(
    formula: str,
    data: Any,
    roles: Roles = _NO_ROLES,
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
    always, treatment, weights, missing = (
        roles.always,
        roles.treatment,
        roles.weights,
        roles.missing,
    )
    if not isinstance(formula, str):
        raise FormulaError(
            f"formula must be text such as 'y ~ x1 + x2', not {type(formula).__name__}. It comes "
            "first, before the data."
        )
    response, right_side = parse_formula(formula)
    if response.kind == "sum" and "+" in response.value[1:]:
        raise FormulaError(
            f"The response {response.label!r} could be two responses or their sum. Fit one at a "
            f"time, or write I({response.text})."
        )
    table = as_table(data, "data")
    scope = {} if eval_env is None else eval_env.namespace
    fixed = _read_terms(always, "always", table)
    treated = _read_terms(treatment, "treatment", table)
    if treatment is not None and len(treated) != 1:
        given = quoted(map(term_name, treated.values())) or "none"
        raise FormulaError(f"treatment must be one term, not {given}. Put the others in always.")

    reserved = {*columns_used(response, table), *weights_columns(weights, table)}
    reserved.update(_columns_spoken_for(fixed, treated, table))
    dot = [column_node(name) for name in table.names if name not in reserved and "." in formula]
    expansion = Expansion(right_side, dot)
    typed = expansion.terms

    variables = [node for terms in (typed, fixed, treated) for t in terms.values() for node in t]
    adopt_vectors([response, *variables], table, scope)
    for node in expansion.removed:
        check_names(node, table, scope)
    return assemble(
        table,
        response,
        [term for key, term in typed.items() if key not in fixed and key not in treated],
        intercept=expansion.intercept,
        always=[typed.get(key, term) for key, term in fixed.items() if key not in treated],
        treatment=next((typed.get(key, term) for key, term in treated.items()), None),
        weights=weights,
        missing=missing,
        subset=subset,
        heredity=heredity,
        scope=scope,
    )


def _read_terms(given: Any, argument: str, table: Table) -> Products:
    if given is None:
        return {}
    products: list[Product] = []
    for item in given if pd.api.types.is_list_like(given) else [given]:
        if str(item) in table:
            products.append((column_node(str(item)),))
        elif not isinstance(item, str):
            raise FormulaError(f"{argument} must name terms as text, not {item!r}.")
        elif (text := item.strip().removeprefix("~")) not in ("", INTERCEPT):
            expansion = Expansion(parse(text), None)
            if not expansion.intercept:
                raise FormulaError(
                    f"{argument} cannot remove the intercept. Write '0 +' in the formula."
                )
            for node in expansion.removed:
                check_names(node, table, {})
            products.extend(expansion.terms.values())
    return collect(products)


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
