"""A fit's predictors: settling their levels, and coding their terms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.coding import Block, code_terms, fill_columns, unknown_reference
from bayesvs.data.columns import Factor, Level, Values, is_boolean, is_zero_or_one, level_codes
from bayesvs.data.doubtful_factors import check_meant_as_factor, check_not_labelled_number
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.scope import is_column
from bayesvs.data.groups import Cells, Grouping
from bayesvs.data.recipes import Recipe
from bayesvs.data.rows import Rows
from bayesvs.data.specification import Specification, labels_key, variables_in
from bayesvs.data.table import Table
from bayesvs.data.variables import INTERCEPT
from bayesvs.exceptions import DataError, quoted
from bayesvs.formula.algebra import Product
from bayesvs.formula.syntax import Node, as_typed, parse

_KEEP_THE_TYPE = ("shift", "fillna", "ffill", "bfill", "copy", "values", "to_numpy")
_LEVELS_WORTH_ABSORBING = 100
# Fixed effects have a better way in, so they are turned back sooner than a candidate is.
_MOST_GIB_IN_ALWAYS, _MOST_GIB_IN_A_CANDIDATE = 1, 4


class CodedTerm(NamedTuple):
    name: str
    blocks: list[Block]
    column_names: list[str]
    can_overflow: bool


class Predictors:
    """The variables of the terms, and after them those that only the instruments use.

    Attributes
    ----------
    values : list
        Each variable in all the rows that are present. A factor has only the levels in use.
    """

    def __init__(
        self, specification: Specification, rows: Rows, absorbed: Sequence[Grouping]
    ) -> None:
        self._specification, self._rows = specification, rows
        own = specification.predictors
        self._n_own = len(own)
        self._nodes = variables_in([tuple(own), *specification.auxiliaries.instruments])
        self._labels = [node.label for node in self._nodes]
        self._position = {node.key: v for v, node in enumerate(self._nodes)}
        self._flat = self._numbered(specification.flat)
        self._always = self._flat[: len(self._flat) - bool(specification.treatment)]
        self._candidates = self._numbered(specification.candidates)
        self._booleans = {
            v
            for v, node in enumerate(self._nodes)
            if specification.is_formula
            and _passes_booleans_on(node, rows.table, rows.learned[node.key])
            and is_zero_or_one(rows.values[node.key])
        }
        in_always = {v for term in self._always for v in term}
        self.values = [self._settled(node, v in in_always) for v, node in enumerate(self._nodes)]
        factors = self._discrete(tuple(range(len(self._nodes))))
        self._absorbed = [
            {v for v in factors if labels_key(self._nodes[v]) in map(labels_key, effect)}
            for effect in specification.auxiliaries.absorbed
        ]
        self._determined = self._determined_by(absorbed)

    def _determined_by(self, absorbed: Sequence[Grouping]) -> list[set[int]]:
        """For each fixed effect, the variables of interactions that are constant in its levels."""
        instruments = self._numbered(self._specification.auxiliaries.instruments)
        terms = (*self._flat, *self._candidates, *instruments)
        crossed = {v for term in terms if len(term) > 1 and self._discrete(term) for v in term}
        if not crossed:
            return []
        dummies = [term for term in self._always if len(term) == 1 and self._discrete(term)]
        effects = [*absorbed, *(Grouping.crossing("", self._codes(term)) for term in dummies)]
        in_use = {v: self.values[v][self._rows.kept] for v in crossed}
        numbers = {v: x.codes if isinstance(x, Factor) else x for v, x in in_use.items()}
        return [{v for v in crossed if effect.determines(numbers[v])} for effect in effects]

    def _numbered(self, terms: Sequence[Product]) -> list[tuple[int, ...]]:
        return [tuple(self._position[node.key] for node in term) for term in terms]

    def _name(self, term: tuple[int, ...]) -> str:
        return ":".join(self._labels[v] for v in term) if term else INTERCEPT

    def _settled(self, node: Node, is_in_always: bool) -> Values:
        """A factor with only the levels in use, its reference first."""
        values = self._rows.values[node.key]
        if not isinstance(values, Factor):
            return values
        levels = values[self._rows.kept].used_levels()
        wanted = getattr(values.contrast, "reference", None)
        if isinstance(wanted, Level) and wanted in values.levels and wanted not in levels:
            raise unknown_reference(wanted, levels, node.label)
        if values.reference is not None:
            if values.reference not in levels:
                raise unknown_reference(values.reference, levels, node.label)
            levels.insert(0, levels.pop(levels.index(values.reference)))
        factor = values.restricted(levels)
        typed = as_typed(node.value) if is_column(node, self._rows.table) else node.text
        check_meant_as_factor(factor[self._rows.kept], node.label, typed)
        if not is_in_always:
            check_not_labelled_number(factor, node.label, typed)
        return factor

    def _discrete(self, term: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(v for v in term if v in self._booleans or isinstance(self.values[v], Factor))

    def _codes(self, variables: Sequence[int]) -> list[np.ndarray]:
        return [level_codes(self.values[v][self._rows.kept]) for v in variables]

    def always_factors(self) -> tuple[Grouping, ...]:
        terms = [term for term in self._always if term and term == self._discrete(term)]
        return tuple(Grouping.crossing(self._name(term), self._codes(term)) for term in terms)

    def incomplete_cells(self) -> list[Cells]:
        """The cells that were seen, for each interaction of factors that lacks some."""
        crossed = (tuple(sorted(self._discrete(t))) for t in (*self._flat, *self._candidates))
        incomplete = []
        for variables in dict.fromkeys(term for term in crossed if len(term) > 1):
            crossing = Grouping.crossing("", codes := self._codes(variables))
            if crossing.n_levels < self._n_cells(variables):
                incomplete.append(Cells.of(variables, codes, crossing))
        return incomplete

    def _n_cells(self, term: tuple[int, ...]) -> int:
        factors = [self.values[v] for v in self._discrete(term)]
        return math.prod(len(f.levels) if isinstance(f, Factor) else 2 for f in factors)

    def code(self) -> list[CodedTerm]:
        """The flat terms, then the candidates."""
        for term in self._always:
            self._check_dummies(term, _MOST_GIB_IN_ALWAYS, MAX_COLUMNS)
        for term in self._candidates:
            self._check_dummies(term, _MOST_GIB_IN_A_CANDIDATE, math.inf)
        return self._code([*self._flat, *self._candidates])

    def _code(self, terms: list[tuple[int, ...]]) -> list[CodedTerm]:
        lags = [self._rows.learned[node.key].distances.get(node.text) for node in self._nodes]
        coded = code_terms(
            terms, self.values, self._labels, self._booleans, self._absorbed, self._determined, lags
        )
        return [
            CodedTerm(
                self._name(term),
                blocks,
                names if term else [INTERCEPT],
                len(term) - len(self._discrete(term)) > 1,
            )
            for term, (blocks, names) in zip(terms, coded, strict=True)
        ]

    def _check_dummies(self, term: tuple[int, ...], most_gib: int, most_cells: float) -> None:
        if any(set(term) <= effect for effect in self._absorbed):
            return
        n_cells = self._n_cells(term)
        gib = 8 * n_cells * len(self._rows.index) / 2**30
        if n_cells >= _LEVELS_WORTH_ABSORBING and (gib > most_gib or n_cells > most_cells):
            mend = f"As fixed effects they need no columns: pass absorb={self._name(term)!r}"
            if self._specification.family or term != self._discrete(term):
                mend = "Merge rare levels; absorb= takes only plain factors in the linear model"
            raise DataError(
                f"{self._name(term)!r} has {n_cells:,} levels, whose dummies would take "
                f"{gib:.1f} GiB. The limit for such a term is {most_gib} GiB and "
                f"{MAX_COLUMNS:,} columns. {mend}."
            )

    def code_instruments(self, coded: list[CodedTerm]) -> list[CodedTerm]:
        """The instruments, whose factors take the contrasts that the controls leave them."""
        terms = self._numbered(self._specification.auxiliaries.instruments)
        if not terms:
            return []
        instruments = self._code([*self._always, *self._candidates, *terms])[-len(terms) :]
        names = [name for term in instruments for name in term.column_names]
        treatment = coded[len(self._flat) - 1]
        if len(names) < len(treatment.column_names):
            raise DataError(
                f"There are too few instruments: the treatment {treatment.name!r} needs one for "
                f"each of its columns, {len(treatment.column_names)} in all, and there are "
                f"{len(names)} ({quoted(names) or 'a constant is none'})."
            )
        return instruments

    def fill(self, terms: list[CodedTerm]) -> np.ndarray:
        blocks = [block for term in terms for block in term.blocks]
        return fill_columns(blocks, self.values, len(self._rows.index), self._rows.kept)

    def recipes(self) -> list[Recipe]:
        return [
            Recipe.from_fit(node, self._rows.table, values, self._rows.learned[node.key])
            for node, values in zip(self._nodes[: self._n_own], self.values, strict=False)
        ]


def _passes_booleans_on(node: Node, table: Table, learned: Learned) -> bool:
    """Whether a variable is a boolean column, perhaps moved or picked, as by ``lag(b)``.

    Expressions hold such a column as numbers, so its values no longer tell.
    """
    node = node.ungrouped
    name = node.value if is_column(node, table) else learned.adopted.get(node.text)
    if isinstance(name, str):
        return is_boolean(table[name])
    if node.calls("ifelse", "np.where"):
        sources = node.children[2:]
    elif node.kind == "conditional":
        sources = node.children[::2]
    elif node.calls("I", "lag", "lead"):
        sources = node.children[1:2]
    else:
        method = node.children[0] if node.kind == "call" else node
        owner, _, attribute = method.text.rpartition(".")
        if attribute not in _KEEP_THE_TYPE or not owner:
            return node.text in ("TRUE", "True", "FALSE", "False")
        sources = method.children or (parse(owner),)
    return bool(sources) and all(_passes_booleans_on(each, table, learned) for each in sources)
