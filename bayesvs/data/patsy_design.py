"""A patsy design matrix as ``exog``: each of its terms is read as one variable of many columns."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import patsy

from bayesvs.data.evaluation.functions import CONSTANTS
from bayesvs.data.groups import Grouping
from bayesvs.data.patsy_treatment import moved_columns
from bayesvs.data.variables import Variables
from bayesvs.exceptions import FormulaError
from bayesvs.formula.heredity import find_parents
from bayesvs.formula.syntax import Node, column_node, parse


def patsy_info_of(exog: Any) -> patsy.DesignInfo | None:
    """What patsy knows of a matrix, unless its columns have changed since."""
    design_info = getattr(exog, "design_info", None)
    if not isinstance(design_info, patsy.DesignInfo) or not design_info.terms:
        return None
    is_intact = list(getattr(exog, "columns", design_info.column_names)) == design_info.column_names
    return design_info if is_intact else None


def term_columns(design_info: patsy.DesignInfo) -> dict[str, list[str]]:
    """The columns of each term that is not just a column of its own name."""
    columns = {
        name: design_info.column_names[span] for name, span in design_info.term_name_slices.items()
    }
    return {name: names for name, names in columns.items() if names and names != [name]}


def tied_terms(design_info: patsy.DesignInfo) -> list[str]:
    """The terms whose columns cannot change one by one: splines, and any that share a variable."""
    read = {term.name(): set().union(*map(_names_in, term.factors)) for term in design_info.terms}
    uses = Counter(name for names in read.values() for name in names)
    bases = {
        factor.name()
        for factor, info in design_info.factor_infos.items()
        if (info.num_columns or 1) > 1 and _parsed(factor).kind == "call"
    }
    return [
        term.name()
        for term in design_info.terms
        if any(uses[name] > 1 for name in read[term.name()])
        or any(factor.name() in bases for factor in term.factors)
    ]


def _names_in(factor: Any) -> set[str]:
    node = _parsed(factor)
    if node.kind == "index":
        return {node.key}
    return {name.value for name, is_called in node.names() if not is_called} - CONSTANTS.keys()


def with_structure(
    variables: Variables, design_info: patsy.DesignInfo, columns: Mapping[str, list[str]]
) -> Variables:
    """Give the columns patsy's names, the terms their parents, and fixed effects their groups."""
    names = list(variables.column_names)
    for term in variables.all_terms:
        names[term.span] = columns.get(term.name, [term.name])
    factors = {term.name(): term.factors for term in design_info.terms}
    products = [tuple(map(_parsed, factors[term.name])) for term in variables.terms]
    terms = tuple(
        replace(term, parents=tuple(variables.terms[parent].name for parent in parents))
        for term, parents in zip(variables.terms, find_parents(products, {}), strict=True)
    )
    effects = []
    for term in variables.flat_terms:
        kinds = {design_info.factor_infos[factor].type for factor in factors.get(term.name, ())}
        if kinds == {"categorical"} and term.name != variables.treatment:
            dummies = pd.DataFrame(variables.exog[:, term.span])
            codes = pd.factorize(pd.util.hash_pandas_object(dummies, index=False))[0]
            effects.append(Grouping.crossing(term.name, [codes]))
    return replace(
        variables,
        column_names=tuple(names),
        terms=terms,
        always_factors=tuple(effects),
        source_values={**variables.source_values, **moved_columns(variables, design_info)},
    )


def _parsed(factor: Any) -> Node:
    try:
        return parse(factor.name())
    except FormulaError:
        return column_node(factor.name())
