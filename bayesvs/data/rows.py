"""Evaluating the variables, and choosing the rows: the subset, less what cannot be used."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayesvs.data.columns import (
    Factor,
    Values,
    as_factor,
    check_finite,
    describe_rows,
    missing_rows,
    require_numbers,
)
from bayesvs.data.doubtful_factors import check_not_measurements, check_spelling
from bayesvs.data.evaluation.expression import evaluate
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.scope import is_column
from bayesvs.data.groups import Grouping, singletons
from bayesvs.data.response import check_weights
from bayesvs.data.specification import Specification, variables_in
from bayesvs.data.table import Table, select_rows
from bayesvs.exceptions import DataError, DataWarning, quoted, warn
from bayesvs.formula.algebra import Product, term_name
from bayesvs.formula.syntax import Node


class Rows:
    """A specification's variables, and the rows that its fit uses.

    A column of numbers stays a view of the caller's until it is copied into its place.

    Attributes
    ----------
    values, groups : dict
        By each node's key, its value in every row that is present: in the subset, and with a
        weight other than zero. `groups` has the variables that are read as labels.
    learned : dict
        What each variable left for new data.
    kept : ndarray or slice
        The rows in use among those present.
    positions : ndarray
        The rows in use among those of the table.
    """

    def __init__(
        self, specification: Specification, table: Table, scope: Mapping[str, Any], subset: Any
    ) -> None:
        missing, auxiliaries = specification.missing, specification.auxiliaries
        if not isinstance(missing, str) or missing not in ("drop", "raise"):
            raise DataError(f"missing must be 'drop' or 'raise', not {missing!r}.")
        if not len(table):
            raise DataError("The data have no rows. Check the step that loaded or filtered them.")
        self.table, self._scope, self._allows_gaps = table, scope, missing == "drop"
        self.values: dict[str, Values] = {}
        self.groups: dict[str, Factor] = {}
        self.learned: dict[str, Learned] = {}
        self.n_singletons = 0
        self._lost: dict[str, int] = {}
        self._infinite: dict[str, Node] = {}
        self._learners: list[tuple[Node, int]] = []

        self._admit(None if subset is None else select_rows(table, subset))
        for node in auxiliaries.weights:
            self._drop_zero_weights(node)
        nodes = [
            *auxiliaries.weights,
            *specification.response,
            # Plain columns go first, so that transforms seldom have to learn a second time.
            *sorted(specification.predictors, key=lambda node: bool(node.children)),
            *auxiliaries.offsets,
            *auxiliaries.exposures,
            *variables_in(auxiliaries.instruments),
        ]
        for node in auxiliaries.groups:
            self._read_group(node)
        for node in variables_in(auxiliaries.absorbed):
            check_not_measurements(self.groups[node.key], node.label, node.text)
        for node in variables_in([tuple(nodes)]):
            self._read(node)
        if specification.family and specification.family.is_binomial:
            self._drop_zero_trials(specification.response)
        self._drop_singletons(auxiliaries.absorbed)
        if stale := [node for node, seen in self._learners if seen > self._n_in_use]:
            for node in stale:
                self._read(node)
            self._drop_singletons(auxiliaries.absorbed)

        self.n_dropped = sum(self._lost.values())
        self._warn_of_losses(specification.response)
        is_whole = self._n_in_use == len(self._in_use)
        self.kept = slice(None) if is_whole else np.flatnonzero(self._in_use)
        self.index = self._present.index[self.kept]
        self.positions = self._positions[self.kept]
        for node in self._infinite.values():
            check_finite(np.asarray(self[node]), node.label, self.index)

    def __getitem__(self, node: Node) -> Values:
        """A variable in the rows in use."""
        return self.values[node.key][self.kept]

    def numbers(self, node: Node, role: str) -> np.ndarray:
        """A private copy of a variable that must be one column of numbers."""
        numbers = np.array(require_numbers(self[node], node.label, role))
        if numbers.ndim > 1:
            raise DataError(f"{node.label!r} has several columns, but {role} must have one.")
        return numbers

    def grouping(self, term: Product) -> Grouping:
        return _crossing(term, self.groups, self.kept)

    def _admit(self, positions: np.ndarray | None) -> None:
        """Start afresh with the rows at some positions, or with all."""
        if positions is not None and not len(positions):
            raise DataError("subset selects no rows. Check its condition.")
        self._present = self.table if positions is None else self.table.take(positions)
        self._positions = np.arange(len(self.table)) if positions is None else positions
        self._in_use = np.ones(len(self._present), bool)
        self._n_in_use = len(self._present)

    def _evaluate(self, node: Node) -> Values:
        learned = self.learned[node.key] = Learned()
        if self._present is self.table or is_column(node, self.table):
            return evaluate(node, self._present, learned, self._scope, self._in_use)
        # A lag sees the rows that are left out, though a mean does not learn from them.
        in_use = np.zeros(len(self.table), bool)
        in_use[self._positions[self._in_use]] = True
        return evaluate(node, self.table, learned, self._scope, in_use)[self._positions]

    def _read(self, node: Node) -> None:
        values = self.values[node.key] = self._evaluate(node)
        if self.learned[node.key].depends_on_rows_in_use:
            self._learners.append((node, self._n_in_use))
        if not isinstance(values, Factor):
            if np.isfinite(values).all():
                return
            self._infinite[node.key] = node
        self._drop_gaps(values, node.label)

    def _read_group(self, node: Node) -> None:
        self.learned[node.key] = Learned()
        # A column is read as it is stored, since float64 would merge long identifiers.
        labels = self._present[node.value] if is_column(node, self.table) else self._evaluate(node)
        if not isinstance(labels, Factor):
            labels = as_factor(labels, node.label, sort=False)
        check_spelling(labels, node.label, f"To keep them apart, write C({node.text}).")
        self.groups[node.key] = labels
        self._drop_gaps(labels, node.label)

    def _drop(self, rows: np.ndarray) -> int:
        before = self._n_in_use
        self._in_use[rows] = False
        self._n_in_use = int(np.count_nonzero(self._in_use))
        return before - self._n_in_use

    def _drop_gaps(self, values: Values, name: str) -> None:
        gaps = missing_rows(values) & self._in_use
        if not gaps.any():
            return
        if not self._allows_gaps:
            raise DataError(
                f"{name!r} is missing in {describe_rows(self._present.index[gaps])}. Fill the "
                "gaps, or pass missing='drop' to leave those rows out."
            )
        self._lost[name] = self._lost.get(name, 0) + self._drop(gaps)
        if not self._n_in_use:
            raise DataError(
                f"No rows are left: missing values drop {self._describe_losses()}. Fill the gaps, "
                "or leave such columns out, as in 'y ~ . - name'."
            )

    def _drop_zero_weights(self, node: Node) -> None:
        weights = require_numbers(self._evaluate(node), node.label, "weights")
        if weights.ndim > 1:
            raise DataError(f"weights must have one value for each row, not shape {weights.shape}.")
        check_weights(weights, node.label, self._present.index)
        if not weights.any():
            raise DataError("All weights are zero, so no rows are left. Make some positive.")
        if not weights.all():
            self._admit(self._positions[weights != 0])

    def _drop_zero_trials(self, response: Iterable[Node]) -> None:
        counts = [self.values[node.key] for node in response]
        numbers = [count for count in counts if not isinstance(count, Factor)]
        if numbers and (matrix := np.column_stack(numbers)).shape[1] == 2:
            self._drop(np.count_nonzero(matrix, axis=1) == 0)
            if not self._n_in_use:
                raise DataError("No row has any successes or failures. Check the response.")

    def _drop_singletons(self, absorbed: list[Product]) -> None:
        if not absorbed:
            return
        rows = np.flatnonzero(self._in_use)
        alone = singletons([_crossing(term, self.groups, rows).codes for term in absorbed])
        self.n_singletons += self._drop(rows[alone])
        if not self._n_in_use:
            raise DataError(
                f"The fixed effects {quoted(map(term_name, absorbed))} use up the rows: all "
                f"{self.n_singletons:,} are alone in a level, or are left alone by those that "
                "are. Absorb fewer or coarser effects."
            )

    def _warn_of_losses(self, response: Iterable[Node]) -> None:
        n_complete = len(self._present) - self.n_dropped
        if self.n_dropped - sum(self._lost.get(node.label, 0) for node in response) > n_complete:
            warn(
                f"Only {n_complete:,} of {len(self._present):,} rows are complete: missing values "
                f"drop {self._describe_losses()}. Leave such columns out to keep the rows.",
                DataWarning,
            )

    def _describe_losses(self) -> str:
        worst = sorted(self._lost, key=self._lost.__getitem__, reverse=True)
        counts = ", ".join(f"{self._lost[name]:,} in {name!r}" for name in worst[:5])
        return counts + ", and more" * (len(worst) > 5)


def _crossing(term: Product, groups: Mapping[str, Factor], rows: np.ndarray | slice) -> Grouping:
    return Grouping.crossing(term_name(term), [groups[node.key].codes[rows] for node in term])
