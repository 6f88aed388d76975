"""From a specification and its rows to `Variables`: the road that formulas and arrays share."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesvs.data.array_layout import ArrayLayout
from bayesvs.data.columns import Factor, check_finite
from bayesvs.data.encoder import TableEncoder
from bayesvs.data.groups import Cells, Grouping, checked_clusters
from bayesvs.data.predictors import Predictors
from bayesvs.data.recipes import Recipe
from bayesvs.data.response import check_exposure, check_rows_per_level, read_response
from bayesvs.data.rows import Rows
from bayesvs.data.sources import values_to_keep
from bayesvs.data.specification import Specification, check_roles, variables_in
from bayesvs.data.table import Table
from bayesvs.data.variables import INTERCEPT, Term, Variables
from bayesvs.exceptions import DataError, FormulaError, quoted
from bayesvs.formula.algebra import term_name
from bayesvs.formula.heredity import find_parents
from bayesvs.formula.own_row import is_made_from
from bayesvs.formula.syntax import Node


def assemble(
    specification: Specification,
    table: Table,
    scope: Mapping[str, Any],
    *,
    subset: Any = None,
    layout: ArrayLayout | None = None,
) -> Variables:
    """Evaluate the variables, choose the rows, and code the terms."""
    check_roles(specification)
    auxiliaries, n_flat = specification.auxiliaries, len(specification.flat)
    rows = Rows(specification, table, scope, subset)
    _check_response_is_apart(specification, rows)
    _check_treatment_is_apart(specification, rows)
    endog, trials = read_response(
        [rows[node] for node in specification.response],
        specification.response_name,
        specification.family,
        rows.index,
    )
    absorbed = tuple(map(rows.grouping, auxiliaries.absorbed))
    clusters = tuple(checked_clusters(rows.grouping(term)) for term in auxiliaries.clusters)

    predictors = Predictors(specification, rows, absorbed)
    always_factors = predictors.always_factors()
    coded = predictors.code()
    column_names = [name for term in coded for name in term.column_names]
    _check_distinct([term.name for term in coded] + [INTERCEPT] * (() not in specification.flat))
    _check_distinct(column_names)
    exog = predictors.fill(coded)
    terms, stop = [], 0
    for term, parents in zip(coded, [[]] * n_flat + _parents(specification, rows), strict=True):
        start, stop = stop, stop + len(term.column_names)
        needs = tuple(coded[n_flat + parent].name for parent in parents)
        terms.append(Term(term.name, range(start, stop), needs))
        if term.can_overflow:
            check_finite(exog[:, start:stop], term.name, rows.index)
    instruments = predictors.code_instruments(coded)

    recipes = predictors.recipes()
    blocks = [block for term in coded for block in term.blocks]
    source_values, source_levels = values_to_keep(recipes, blocks, predictors.values, rows)
    groups, effects = _group_recipes(specification, rows, absorbed)

    def recipe(node: Node) -> Recipe:
        values = rows.values[node.key]
        numbers = np.empty(0) if isinstance(values, Factor) else values
        return Recipe.from_fit(node, table, numbers, rows.learned[node.key])

    def unless_array(nodes: list[Node]) -> list[Recipe | None]:
        return [None if node.key in auxiliaries.arrays else recipe(node) for node in nodes]

    encoder = TableEncoder(
        response=[recipe(node) for node in specification.response],
        recipes=recipes,
        blocks=blocks,
        layout=layout,
        interactions=predictors.incomplete_cells(),
        groups=groups,
        effects=effects,
        offsets=unless_array(auxiliaries.offsets),
        exposures=unless_array(auxiliaries.exposures),
        source_levels=source_levels,
        has_labelled_rows=table.has_labelled_rows,
    )
    if specification.family and specification.family.is_binomial:
        check_rows_per_level(
            {term.name: exog[:, term.span] for term in terms},
            {factor.name: factor.n_levels for factor in always_factors},
            len(endog) if trials is None else trials.sum(),
        )
    return Variables(
        response=specification.response_name,
        endog=endog,
        exog=exog,
        column_names=tuple(column_names),
        flat_terms=tuple(terms[:n_flat]),
        terms=tuple(terms[n_flat:]),
        treatment=terms[n_flat - 1].name if specification.treatment else None,
        weights=next((rows.numbers(node, "weights") for node in auxiliaries.weights), None),
        index=rows.index.copy(deep=True),
        rows=rows.positions,
        n_given=len(table),
        n_dropped=rows.n_dropped,
        encoder=encoder.knowing(table, rows.positions),
        family=specification.family,
        offset=_offset(specification, rows),
        trials=trials,
        absorbed=absorbed,
        always_factors=always_factors,
        clusters=clusters,
        instruments=predictors.fill(instruments) if instruments else None,
        instrument_names=tuple(name for term in instruments for name in term.column_names),
        instrument_terms=tuple(term.name for term in instruments for _ in term.column_names),
        n_singletons=rows.n_singletons,
        source_values=source_values,
    )


def _parents(specification: Specification, rows: Rows) -> list[list[int]]:
    if not specification.heredity:
        return [[]] * len(specification.candidates)
    constants = {k: v for learned in rows.learned.values() for k, v in learned.constants.items()}
    return find_parents(specification.candidates, constants)


def _offset(specification: Specification, rows: Rows) -> np.ndarray | None:
    parts = [rows.numbers(node, "an offset") for node in specification.auxiliaries.offsets]
    for node in specification.auxiliaries.exposures:
        check_exposure(exposure := rows.numbers(node, "an exposure"), node.label, rows.index)
        parts.append(np.log(exposure))
    return np.sum(parts, axis=0) if parts else None


def _group_recipes(
    specification: Specification, rows: Rows, absorbed: tuple[Grouping, ...]
) -> tuple[list[Recipe], list[Cells]]:
    """How to read the absorbed variables from new data, and the cells that make each effect."""
    terms = specification.auxiliaries.absorbed
    nodes = variables_in(terms)
    factors = [rows.groups[node.key][rows.kept].compacted() for node in nodes]
    position = {node.key: v for v, node in enumerate(nodes)}
    effects = []
    for term, grouping in zip(terms, absorbed, strict=True):
        variables = [position[node.key] for node in term]
        effects.append(Cells.of(variables, [factors[v].codes for v in variables], grouping))
    pairs = zip(nodes, factors, strict=True)
    return [Recipe.from_fit(n, rows.table, f, rows.learned[n.key]) for n, f in pairs], effects


def _check_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"The name {quoted(repeated)} would stand for two things in the results. Rename the "
            "column of the data that has it, or leave that column out."
        )


def _reads_again(first: Node, others: list[Node], rows: Rows) -> Node | None:
    """A variable that is `first`, or is made from the one column that `first` is made from."""
    used = rows.learned[first.key].columns
    has_one_source = len(used) == 1 and not rows.learned[first.key].spans_rows
    for node in others:
        learned = rows.learned[node.key]
        shares_it = has_one_source and not learned.spans_rows and used[0] in learned.columns
        if shares_it or node.key == first.key:
            return node
    return None


def _check_response_is_apart(specification: Specification, rows: Rows) -> None:
    """Refuse y ~ y and y ~ log(y); a lag of y, or pop in I(y / pop) ~ pop, is fair."""
    instruments = variables_in(specification.auxiliaries.instruments)
    for role, nodes in ("predictors", specification.predictors), ("instruments", instruments):
        if node := _reads_again(specification.response[0], nodes, rows):
            raise FormulaError(
                f"The response {specification.response_name!r} is also among the {role}, as "
                f"{node.label!r}. Take that term out."
            )


def _check_treatment_is_apart(specification: Specification, rows: Rows) -> None:
    """Whatever is made from an endogenous treatment is endogenous too, but for its lags."""
    treatment, instruments = specification.treatment, specification.auxiliaries.instruments
    if not treatment or not instruments or len(treatment) > 1:
        return
    members = treatment[0].children[1:] if treatment[0].calls("cbind") else treatment
    columns = set(rows.table.names)
    for term in (*specification.flat[:-1], *specification.candidates, *instruments):
        pairs = itertools.product(term, members)
        is_made = any(is_made_from(node, member, columns) for node, member in pairs)
        if is_made or _reads_again(treatment[0], list(term), rows):
            raise DataError(
                f"{term_name(term)!r} is made from the treatment {term_name(treatment)!r}, so it "
                "is endogenous too, and can be neither a control nor an instrument. Take it out, "
                "or make one treatment of both with cbind(), with an instrument for each."
            )
