"""One variable of a formula, such as ``log(x / scale)``: computed at the fit, and again later.

The fit remembers all that does not come from the row itself: the caller's constants, summaries
such as ``mean(x)``, and the states of transforms. New data are then treated as the old were.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, Values, as_factor, as_numbers, as_values, require_numbers
from bayesvs.data.evaluation import operators
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.reader import column_values
from bayesvs.data.evaluation.scope import is_column
from bayesvs.data.evaluation.values import NotNumericError
from bayesvs.data.evaluation.walk import Walk
from bayesvs.data.table import Table
from bayesvs.exceptions import DataError, DataWarning, FormulaError, warn
from bayesvs.formula.syntax import Node


def evaluate(
    node: Node,
    table: Table,
    learned: Learned,
    scope: Mapping[str, Any] | None = None,
    in_use: np.ndarray | None = None,
) -> Values:
    """A variable's value in each row of the table.

    With a `scope` this is the fit, which fills `learned` from the rows `in_use` and adds the
    caller's vectors to the table. Without, it only reads `learned`.
    """
    in_use = np.ones(len(table), bool) if in_use is None else in_use
    if is_column(node, table):
        learned.columns = [node.value]
        return column_values(table[node.value], node.value, in_use)
    walk = Walk(node, table, learned, scope, in_use)
    try:
        with np.errstate(all="ignore"):
            result = walk.result()
    except (DataError, FormulaError) as error:
        raise error from None
    except Exception as error:
        raise _explain(error, node, table, walk.reader.names) from None
    if learned.is_recomputed and scope is None:
        warn(
            f"{node.label!r} depends on other rows, and is computed from the new rows alone. "
            "Check that this is meant: center, scale, poly and mean reuse the fitted rows.",
            DataWarning,
        )
    if isinstance(result, Factor):
        return result
    if isinstance(result, pd.DataFrame):
        if (numbers := as_numbers(result)) is None:
            raise FormulaError(f"{node.label!r} gives several columns, which must all be numeric.")
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers
    if result.dtype.kind == "b":
        return replace(as_factor(result, node.label), origin="declared")
    values = as_values(result, node.label)
    # Levels that the formula made of numbers, as k.astype(str) does, are meant as levels.
    is_made = not walk.reader.has_read_levels
    if is_made and isinstance(values, Factor) and values.origin != "dates":
        return replace(values, origin="declared")
    return values


def _explain(error: Exception, node: Node, table: Table, columns: list[str]) -> ValueError:
    cause = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, operators.AmbiguousError):
        return FormulaError(f"{node.label!r} has two meanings: {cause}.")
    suspects = list(dict.fromkeys(columns))
    if isinstance(error, NotNumericError):
        suspects = [name for name in suspects if name == error.column]
    elif not isinstance(error, TypeError) or len(suspects) > 1 or "()" in cause:
        suspects = []
    for name in suspects:
        try:
            values = column_values(table[name], name, np.ones(len(table), bool))
            require_numbers(values, name, "a column in arithmetic")
        except DataError as fault:
            return DataError(f"Cannot compute {node.label!r}: {cause}. {fault}")
    if isinstance(error, KeyError):
        cause = f"there is no entry {cause}"
    advice = "" if ". " in cause else " Check that term's arguments."
    return FormulaError(f"Cannot compute {node.label!r}: {cause}.{advice}")
