"""What to read from the data, as parsed expressions. Formulas and arrays both arrive at this."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import as_numbers
from bayesvs.data.evaluation.scope import check_names
from bayesvs.data.recipes import number_node
from bayesvs.data.roles import Roles
from bayesvs.data.table import Column, Table, as_vectors
from bayesvs.data.variables import INTERCEPT
from bayesvs.exceptions import DataError, DataWarning, FormulaError, quoted, warn
from bayesvs.families import Family
from bayesvs.formula.algebra import Expansion, Product, Products, absorbed_terms, collect, term_name
from bayesvs.formula.syntax import Node, column_node, parse

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")


@dataclass
class Auxiliaries:
    """The variables that have a part in the fit but no coefficient.

    Attributes
    ----------
    arrays : set of str
        The keys of the weights, offset and exposure that are no column of the caller's data.
    """

    weights: list[Node]
    offsets: list[Node]
    exposures: list[Node]
    absorbed: list[Product]
    clusters: list[Product]
    instruments: list[Product]
    arrays: set[str] = field(default_factory=set)

    @property
    def groups(self) -> list[Node]:
        return variables_in([*self.absorbed, *self.clusters])

    @property
    def nodes(self) -> list[Node]:
        numbers = [*self.weights, *self.offsets, *self.exposures]
        return [*numbers, *self.groups, *variables_in(self.instruments)]


@dataclass(frozen=True, kw_only=True)
class Specification:
    """A model's variables and terms, none of them evaluated yet.

    Attributes
    ----------
    response : list of Node
        One variable, or the successes and the failures.
    is_formula : bool
        Whether a boolean column is coded as a factor. In an array it is one column.
    """

    response_name: str
    response: list[Node]
    intercept: bool
    always: list[Product]
    treatment: Product | None
    candidates: list[Product]
    auxiliaries: Auxiliaries
    family: Family | None
    missing: str
    is_formula: bool = False
    heredity: bool = False

    @property
    def flat(self) -> list[Product]:
        """The terms that every model holds. The intercept is the product of no variables."""
        absorbed = collect(self.auxiliaries.absorbed)
        always = [term for term in self.always if not collect([term]).keys() & absorbed]
        intercept: list[Product] = [()] * (self.intercept or bool(absorbed))
        return [*intercept, *always, *([self.treatment] if self.treatment else [])]

    @property
    def predictors(self) -> list[Node]:
        return variables_in([*self.candidates, *self.flat])


def variables_in(terms: Iterable[Product]) -> list[Node]:
    """The distinct variables. One that is spelled in two ways is shown in the first."""
    distinct: dict[str, Node] = {}
    for term in terms:
        for node in term:
            distinct.setdefault(node.key, node)
    return list(distinct.values())


def read_auxiliaries(roles: Roles, table: Table) -> Auxiliaries:
    """Parse the roles that are text, and join those that are arrays to the table."""
    arrays: set[str] = set()

    def number(given: Any, argument: str) -> list[Node]:
        if given is None:
            return []
        if isinstance(given, str):
            return [number_node(given, argument, table)]
        column = table.align(given, argument)
        if (name := _own_column(column, table, is_group=False)) is None:
            table.add(name := table.free_name(argument), given, argument)
            arrays.add(column_node(name).key)
        return [column_node(name)]

    return Auxiliaries(
        number(roles.weights, "weights"),
        number(roles.offset, "offset"),
        number(roles.exposure, "exposure"),
        _named_or_given(roles.absorb, "absorb", table),
        _named_or_given(roles.cluster, "cluster", table),
        _named_or_given(roles.instruments, "instruments", table),
        arrays,
    )


def read_terms(given: Any, argument: str, table: Table) -> Products:
    """The terms in some text, or in a list of texts."""
    products: list[Product] = []
    for item in [] if given is None else given if pd.api.types.is_list_like(given) else [given]:
        if str(item) in table:
            products.append((column_node(str(item)),))
        elif not isinstance(item, str):
            raise FormulaError(f"{argument} must name terms as text, not {item!r}.")
        elif (text := item.strip().removeprefix("~")) not in ("", INTERCEPT):
            products.extend(_expand(parse(text), argument, table).values())
    return collect(products)


def _expand(right_side: Node, argument: str, table: Table) -> Products:
    if argument in ("absorb", "cluster"):
        return absorbed_terms(right_side)
    expansion = Expansion(right_side, None)
    if not expansion.intercept:
        raise FormulaError(f"{argument} cannot remove the intercept. Write '0 +' in the formula.")
    if expansion.offsets:
        raise FormulaError(f"{argument} cannot hold an offset. Pass it as offset=.")
    for node in expansion.removed:
        check_names(node, table, {})
    return expansion.terms


def _named_or_given(given: Any, argument: str, table: Table) -> list[Product]:
    """The terms of a role that takes text, arrays, a frame, or a list of names and arrays."""
    if given is None:
        return []
    if not pd.api.types.is_list_like(given) and not hasattr(given, "shape"):
        return list(read_terms(given, argument, table).values())
    if isinstance(given, set | pd.Index) and len(given) != len(table):
        given = sorted(given, key=str) if isinstance(given, set) else given.tolist()
    is_list = isinstance(given, list | tuple) and len(given) != len(table)
    if is_list and len(given) > 8 and not any(map(pd.api.types.is_list_like, given)):
        # Labels for the wrong number of rows repeat themselves, and names do not.
        is_list = len(set(given)) == len(given) and all(isinstance(item, str) for item in given)
    items = given if is_list and not all(map(_is_number, given)) else [given] * bool(len(given))
    products: list[Product] = []
    for item in items:
        if isinstance(item, str):
            products.extend(read_terms(item, argument, table).values())
            continue
        vectors = as_vectors(item, argument)
        for vector in vectors:
            is_alone = len(items) == len(vectors) == 1
            default = argument.removesuffix("s") + ("" if is_alone else str(len(products) + 1))
            products.append((_join(vector, default, argument, table),))
    return list(collect(products).values())


def _is_number(item: Any) -> bool:
    return isinstance(item, int | float | np.number)


def _join(vector: Column, default: str, argument: str, table: Table) -> Node:
    """The column that a vector is, after adding it to the table if need be."""
    column = table.align(vector, argument)
    if (name := _own_column(column, table, is_group=argument != "instruments")) is None:
        name = getattr(vector, "name", None)
        if not isinstance(name, str) or not name or name in table:
            name = table.free_name(default)
        table.add(name, vector, argument)
    return column_node(name)


def _own_column(vector: Column, table: Table, is_group: bool) -> str | None:
    """The name of a vector such as ``data["pop"]``, if it still is that column of the data."""
    name = str(getattr(vector, "name", None))
    if name not in table or table[name].ndim > 1:
        return None
    first, second = (
        pd.factorize(column)[0] if is_group else as_numbers(column)
        for column in (vector, table[name])
    )
    if first is None or second is None:
        return _own_column(vector, table, is_group=True)
    return name if np.array_equal(first, second, equal_nan=True) else None


def one_treatment(names: Sequence[str]) -> None:
    if len(names) != 1:
        raise FormulaError(
            f"treatment must be one term, not {quoted(names) or 'none'}. Put the others in always."
        )


def is_saved_index(name: str) -> bool:
    """Whether a column is what ``read_csv`` makes of the row labels that ``to_csv`` wrote."""
    return _SAVED_INDEX.fullmatch(name) is not None


def warn_of_saved_index(names: Sequence[str]) -> None:
    if names:
        warn(
            f"The column {quoted(names)} is left out: it holds the row labels that to_csv() "
            "wrote. Read the file with index_col=0, or rename the column to use it.",
            DataWarning,
        )


def check_roles(specification: Specification) -> None:
    """Refuse roles that do not go together, before any row is read."""
    auxiliaries, family = specification.auxiliaries, specification.family
    if family and auxiliaries.absorbed:
        terms = " + ".join(":".join(f"C({v.text})" for v in t) for t in auxiliaries.absorbed)
        raise DataError(
            f"Fixed effects can be absorbed only in the linear model, not with "
            f"family={family.name!r}. Give them dummies, as in always={terms!r}."
        )
    if family and auxiliaries.instruments:
        raise DataError(
            f"instruments work only in the linear model, not with family={family.name!r}. Leave "
            "family out for two-stage least squares."
        )
    if auxiliaries.exposures and (family is None or family.is_binomial):
        raise DataError(
            "exposure is for counts, with family='poisson' or 'negative_binomial'. To add a term "
            "whose coefficient is one, pass offset=."
        )
    if len(auxiliaries.clusters) > 2:
        raise DataError(
            f"cluster takes one or two groupings, not {len(auxiliaries.clusters)} "
            f"({quoted(map(term_name, auxiliaries.clusters))}). For their cells, write 'a:b'."
        )
    if auxiliaries.instruments and not specification.treatment:
        raise DataError(
            "instruments need treatment=, which names the endogenous term that they stand in for."
        )
    regressors: Mapping[Any, Product] = collect([*specification.flat, *specification.candidates])
    if both := [t for key, t in collect(auxiliaries.instruments).items() if key in regressors]:
        raise DataError(
            f"The instrument {term_name(both[0])!r} is also a term of the model. An instrument "
            "must be excluded: take it out of one or the other."
        )
