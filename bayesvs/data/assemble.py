"""From terms and a table to `Variables`: the road that formulas and arrays share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayesvs.data.coding import code_terms, fill_columns, unknown_reference
from bayesvs.data.columns import (
    Factor,
    Values,
    check_finite,
    check_meant_as_factor,
    require_numbers,
)
from bayesvs.data.encoder import ArrayLayout, Recipe, TableEncoder
from bayesvs.data.evaluation.expression import Memory
from bayesvs.data.evaluation.scope import columns_used
from bayesvs.data.rows import read_rows
from bayesvs.data.table import Table
from bayesvs.data.variables import INTERCEPT, Term, Variables
from bayesvs.exceptions import DataError, FormulaError, quoted
from bayesvs.formula.algebra import Product, term_name
from bayesvs.formula.heredity import find_parents
from bayesvs.formula.syntax import Node


def assemble(
    table: Table,
    response: Node,
    candidates: Sequence[Product],
    *,
    intercept: bool,
    always: Sequence[Product],
    treatment: Product | None,
    weights: Any,
    missing: str,
    subset: Any = None,
    heredity: bool = False,
    scope: Mapping[str, Any] | None = None,
    layout: ArrayLayout | None = None,
) -> Variables:
    """Evaluate, check and code distinct terms."""
    flat: list[Product] = [()] * intercept + [*always] + ([treatment] if treatment else [])
    # A variable spelled in two ways is shown in one.
    distinct: dict[str, Node] = {}
    for product in (*candidates, *flat):
        for node in product:
            distinct.setdefault(node.key, node)
    nodes, position_of = list(distinct.values()), {key: i for i, key in enumerate(distinct)}
    terms = [tuple(position_of[node.key] for node in product) for product in (*flat, *candidates)]
    names = [term_name(tuple(nodes[v] for v in term)) if term else INTERCEPT for term in terms]
    _check_distinct(names if intercept else [INTERCEPT, *names])

    rows = read_rows(
        [response, *nodes],
        table,
        {} if scope is None else scope,
        weights=weights,
        subset=subset,
        missing=missing,
    )
    _check_response_is_apart([response, *nodes], rows.memories, table)
    endog = _checked_response(rows.values[0], response.label)
    labels = [node.label for node in nodes]
    values = [_settle_levels(*pair) for pair in zip(rows.values[1:], labels, strict=True)]
    coded = code_terms(terms, values, labels)
    column_names = [name for _, columns in coded for name in columns]
    if intercept:
        column_names[0] = INTERCEPT
    _check_distinct(column_names)
    blocks = [block for term_blocks, _ in coded for block in term_blocks]
    exog = fill_columns(blocks, values, len(endog))

    parents: list[list[int]] = [[]] * len(candidates)
    if heredity:
        constants = {k: v for memory in rows.memories for k, v in memory.constants.items()}
        parents = find_parents(candidates, constants)
    built, stop = [], 0
    for term, name, (_, columns), needs in zip(
        terms, names, coded, [[]] * len(flat) + parents, strict=True
    ):
        start, stop = stop, stop + len(columns)
        if len(term) > 1:
            check_finite(exog[:, start:stop], name, rows.index)
        built.append(Term(name, range(start, stop), tuple(names[len(flat) + i] for i in needs)))

    recipes = [
        Recipe.from_fit(node, table, value, memory)
        for node, value, memory in zip(
            [response, *nodes], [endog, *values], rows.memories, strict=True
        )
    ]
    return Variables(
        response=response.label,
        endog=endog,
        exog=exog,
        column_names=tuple(column_names),
        flat_terms=tuple(built[: len(flat)]),
        terms=tuple(built[len(flat) :]),
        treatment=names[len(flat) - 1] if treatment else None,
        weights=rows.weights,
        index=rows.index.copy(deep=True),
        rows=rows.positions,
        n_given=len(table),
        n_dropped=rows.n_dropped,
        encoder=TableEncoder(recipes[0], recipes[1:], blocks, layout),
    )


def _check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"The name {quoted(repeated)} would stand for two things in the results. Rename the "
            "column of the data that has it, or leave that column out."
        )


def _check_response_is_apart(nodes: list[Node], memories: list[Memory], table: Table) -> None:
    """Refuse y ~ y and y ~ log(y); a lag of y, or pop in I(y / pop) ~ pop, is fair."""
    response = nodes[0]
    used = columns_used(response, table)
    has_one_source = len(used) == 1 and not memories[0].spans_rows
    for node, memory in zip(nodes[1:], memories[1:], strict=True):
        shares_it = (
            has_one_source and not memory.spans_rows and used[0] in columns_used(node, table)
        )
        if shares_it or node.key == response.key:
            raise FormulaError(
                f"The response {response.label!r} is also among the predictors, as "
                f"{node.label!r}. Take that term out."
            )


def _checked_response(values: Values, name: str) -> np.ndarray:
    if isinstance(values, Factor) and all(isinstance(level, bool) for level in values.levels):
        values = np.array(values.levels, float)[values.codes]
    endog = np.array(require_numbers(values, name, "the response"))
    if endog.ndim > 1:
        raise FormulaError(f"The response {name!r} has several columns. Fit one at a time.")
    if endog.min() == endog.max():
        rows = f"all {len(endog):,} rows" if len(endog) > 1 else "the only row"
        raise DataError(
            f"The response {name!r} is constant: {endog[0]:g} in {rows} in use, so there is "
            "nothing to explain. Check the column, the subset and the rows that were dropped."
        )
    return endog


def _settle_levels(values: Values, name: str) -> Values:
    """A factor with only the levels in use, its reference first."""
    if not isinstance(values, Factor):
        return values
    levels = values.used_levels()
    if values.reference is not None:
        if values.reference not in levels:
            raise unknown_reference(values.reference, levels, name)
        levels.insert(0, levels.pop(levels.index(values.reference)))
    factor = values if levels == values.levels else values.recoded(levels, name)
    check_meant_as_factor(factor, name)
    return factor
