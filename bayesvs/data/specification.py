"""What to read from the data, as parsed expressions. Formulas and arrays both arrive at this."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import as_numbers
from bayesvs.data.evaluation.functions import FACTOR_MAKERS
from bayesvs.data.evaluation.lags import check_lags_have_units
from bayesvs.data.evaluation.scope import check_names
from bayesvs.data.recipes import number_node
from bayesvs.data.roles import Roles
from bayesvs.data.table import Column, Table, named_vectors
from bayesvs.data.variables import INTERCEPT
from bayesvs.exceptions import DataError, DataWarning, FormulaError, quoted, warn
from bayesvs.families import Family
from bayesvs.formula.algebra import Expansion, Product, Products, absorbed_terms, collect, term_name
from bayesvs.formula.syntax import Node, column_node, parse

_SAVED_INDEX = re.compile(r"(Unnamed: 0(\.\d+)*)?")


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
        absorbed = [set(map(labels_key, term)) for term in self.auxiliaries.absorbed]
        always = [term for term in self.always if set(map(labels_key, term)) not in absorbed]
        intercept: list[Product] = [()] * (self.intercept or bool(absorbed))
        return [*intercept, *always, *([self.treatment] if self.treatment else [])]

    @property
    def predictors(self) -> list[Node]:
        return variables_in([*self.candidates, *self.flat])


def labels_key(node: Node) -> str:
    """The same for ``firm`` and ``C(firm)``, which group the rows alike."""
    return node.children[1].key if node.calls(*FACTOR_MAKERS) else node.key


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
        name = str(getattr(given, "name", None))
        if not _equals_column(table.align(given, argument), name, table, as_groups=False):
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
    items = [] if given is None else _items(given, len(table))
    products: list[Product] = []
    for item in items:
        if not pd.api.types.is_list_like(item):
            products.extend(read_terms(item, argument, table).values())
            continue
        vectors = named_vectors(item, argument)
        for name, vector in vectors:
            column = table.align(vector, argument)
            if not name or not _equals_column(column, name, table, argument != "instruments"):
                if not name or name in table:
                    number = "" if len(items) == len(vectors) == 1 else len(products) + 1
                    name = table.free_name(f"{argument.removesuffix('s')}{number}")
                table.add(name, vector, argument)
            products.append((column_node(name),))
    if argument == "instruments" and given is not None and not products:
        raise DataError("There are too few instruments: instruments= holds none.")
    return list(collect(products).values())


def _items(given: Any, n_rows: int) -> list[Any]:
    """The members of a list of names or arrays. A vector of labels is one item."""
    if isinstance(given, set | Iterator):
        given = sorted(given, key=str) if isinstance(given, set) else list(given)
    if not isinstance(given, list | tuple | np.ndarray | pd.Index) or len(given) == n_rows:
        return [given]
    # Labels for the wrong number of rows repeat themselves, and names do not.
    if all(isinstance(item, str) for item in given) and len(set(given)) >= len(given) - 1:
        return list(given)
    is_list = isinstance(given, list | tuple) and any(hasattr(item, "shape") for item in given)
    return list(given) if is_list else [given]


def _equals_column(vector: Column, name: str, table: Table, as_groups: bool) -> bool:
    """Whether a vector such as ``data["pop"]`` still is the data's column of its name."""
    if name not in table or table[name].ndim > 1:
        return False
    first, second = (None if as_groups else as_numbers(v) for v in (vector, table[name]))
    if first is None or second is None:
        first, second = pd.factorize(vector)[0], pd.factorize(table[name])[0]
    return np.array_equal(first, second, equal_nan=True)


def one_treatment(names: Sequence[str]) -> None:
    if len(names) != 1:
        raise FormulaError(
            f"treatment must be one term, not {quoted(names) or 'none'}. Join several with "
            "cbind(a, b), or put those that are exogenous controls in always."
        )


def is_saved_index(name: str) -> bool:
    """Whether a column is what ``read_csv`` makes of the row labels that ``to_csv`` wrote.

    That of polars leaves the name empty.
    """
    return _SAVED_INDEX.fullmatch(name) is not None


def warn_of_saved_index(names: Sequence[str]) -> None:
    if names:
        warn(
            f"The column {quoted(names)} is left out: it holds the row labels that to_csv() "
            "wrote. Drop it, or read the file with index_col=0; to use it, rename it.",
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
    if auxiliaries.groups:
        check_lags_have_units(
            [*specification.response, *specification.predictors, *auxiliaries.nodes]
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
    regressors = collect([*specification.flat, *specification.candidates])
    if both := [t for key, t in collect(auxiliaries.instruments).items() if key in regressors]:
        raise DataError(
            f"The instrument {term_name(both[0])!r} is also a term of the model. An instrument "
            "must be excluded: take it out of one or the other."
        )
