"""Which rows a fit uses: the subset, less zero weights and missing values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import (
    Factor,
    Values,
    as_numbers,
    as_values,
    check_finite,
    describe_rows,
    missing_rows,
    require_numbers,
)
from bayesvs.data.evaluation.expression import Memory, evaluate
from bayesvs.data.table import Table, select_rows
from bayesvs.exceptions import DataError, DataWarning, warn
from bayesvs.formula.syntax import Node, column_node, parse


class Rows(NamedTuple):
    """The variables' values in the rows in use, and what each remembers for new data."""

    values: list[Values]
    memories: list[Memory]
    weights: np.ndarray | None
    index: pd.Index
    positions: np.ndarray
    n_dropped: int


def weights_node(weights: str, table: Table) -> Node:
    """Weights given as text: a column's name, or arithmetic such as ``1 / variance``."""
    is_arithmetic = weights not in table and any(symbol in weights for symbol in "/*^(`")
    return parse(weights).ungrouped if is_arithmetic else column_node(weights)


def read_weights(weights: Any, table: Table, scope: Mapping[str, Any]) -> np.ndarray:
    """A weight for each row, not yet checked."""
    if not isinstance(weights, str):
        values = as_values(table.align(weights, "weights"), "weights")
        return require_numbers(values, "weights", "they")
    node = weights_node(weights, table)
    if node.kind == "column" and node.value not in table:
        raise DataError(f"weights: {table.describe_absence(node.value)}")
    numbers = require_numbers(evaluate(node, table, Memory(), scope), weights, "weights")
    return np.asarray(table.align(numbers, "weights"))


def weights_columns(weights: Any, table: Table) -> list[str]:
    """The columns that the weights use, which are no candidates."""
    if isinstance(weights, str):
        return [name.value for name, _ in weights_node(weights, table).names()]
    if isinstance(weights, pd.Series) and str(weights.name) in table:
        given = as_numbers(table.align(weights, "weights"))
        column = as_numbers(table[str(weights.name)])
        if given is not None and column is not None and np.array_equal(given, column, True):
            return [str(weights.name)]
    return []


def check_weights(weights: np.ndarray, given: Any, index: pd.Index) -> None:
    name = given if isinstance(given, str) else "weights"
    check_finite(weights, name, index)
    if (negative := weights < 0).any():
        raise DataError(
            f"{name!r} is negative in {describe_rows(index[negative])}. Weights are precisions: "
            "make each positive, or zero to leave its row out."
        )


def read_rows(
    nodes: Sequence[Node],
    table: Table,
    scope: Mapping[str, Any],
    *,
    weights: Any,
    subset: Any,
    missing: str,
) -> Rows:
    """Evaluate the variables, of which the first is the response, and drop rows once for all."""
    if not isinstance(missing, str) or missing not in ("drop", "raise"):
        raise DataError(f"missing must be 'drop' or 'raise', not {missing!r}.")
    table, precisions, positions = _present_rows(table, scope, weights, subset)
    in_use = np.ones(len(table), bool)
    lost: dict[str, int] = {}
    suspects: set[str] = set()

    def drop_missing(values: Values, name: str) -> None:
        if not isinstance(values, Factor):
            if np.isfinite(values).all():
                return
            suspects.add(name)
        gaps = missing_rows(values) & in_use
        if not gaps.any():
            return
        if missing == "raise":
            raise DataError(
                f"{name!r} is missing in {describe_rows(table.index[gaps])}. Fill the gaps, or "
                "pass missing='drop' to leave those rows out."
            )
        lost[name] = lost.get(name, 0) + int(gaps.sum())
        in_use[gaps] = False
        if not in_use.any():
            raise DataError(
                f"No rows are left: missing values drop {_describe_losses(lost)}. Fill the gaps, "
                "or leave such columns out, as in 'y ~ . - name'."
            )

    values: dict[int, Values] = {}
    memories = [Memory() for _ in nodes]
    rows_seen: dict[int, int] = {}

    def read(position: int) -> None:
        memory = memories[position] = Memory()
        values[position] = evaluate(nodes[position], table, memory, scope, in_use)
        drop_missing(values[position], nodes[position].label)
        if memory.states or memory.constants:
            rows_seen[position] = n_in_use

    if precisions is not None:
        drop_missing(precisions, weights if isinstance(weights, str) else "weights")
    # Plain columns go first, so that transforms seldom have to learn a second time.
    for position in sorted(range(len(nodes)), key=lambda i: i > 0 and bool(nodes[i].children)):
        n_in_use = len(table) - sum(lost.values())
        read(position)
    n_in_use = len(table) - sum(lost.values())
    for position in [position for position, seen in rows_seen.items() if seen > n_in_use]:
        read(position)

    n_dropped = sum(lost.values())
    if n_dropped - lost.get(nodes[0].label, 0) > len(table) - n_dropped:
        warn(
            f"Only {len(table) - n_dropped:,} of {len(table):,} rows are complete: missing values "
            f"drop {_describe_losses(lost)}. Leave such columns out to keep the rows.",
            DataWarning,
        )
    kept = np.flatnonzero(in_use) if n_dropped else slice(None)
    index = table.index[kept]
    ordered = [values[position][kept] for position in range(len(nodes))]
    for node, value in zip(nodes, ordered, strict=True):
        if suspects and node.label in suspects and not isinstance(value, Factor):
            check_finite(value, node.label, index)
    precisions = None if precisions is None else precisions[kept].copy()
    return Rows(ordered, memories, precisions, index, positions[kept], n_dropped)


def _present_rows(
    table: Table, scope: Mapping[str, Any], weights: Any, subset: Any
) -> tuple[Table, np.ndarray | None, np.ndarray]:
    """The table, the weights and the rows' positions, without the rows that are as if absent."""
    if not len(table):
        raise DataError("The data have no rows. Check the step that loaded or filtered them.")
    precisions = None if weights is None else read_weights(weights, table, scope)
    positions = np.arange(len(table))
    if subset is not None:
        rows = positions = select_rows(table, subset)
        if not len(rows):
            raise DataError("subset selects no rows. Check its condition.")
        table, precisions = table.take(rows), None if precisions is None else precisions[rows]
    if precisions is not None:
        check_weights(precisions, weights, table.index)
        rows = np.flatnonzero(precisions != 0)
        if not len(rows):
            raise DataError("All weights are zero, so no rows are left. Make some positive.")
        if len(rows) < len(table):
            table, precisions, positions = table.take(rows), precisions[rows], positions[rows]
    return table, precisions, positions


def _describe_losses(lost: dict[str, int]) -> str:
    worst = sorted(lost, key=lost.__getitem__, reverse=True)
    counts = ", ".join(f"{lost[name]:,} in {name!r}" for name in worst[:5])
    return counts + ", and more" * (len(worst) > 5)
