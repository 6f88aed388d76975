"""What a name in a formula refers to: a column first, then the caller's variable, then ours."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.evaluation.functions import CONSTANTS, FUNCTIONS
from bayesvs.data.table import Table
from bayesvs.exceptions import FormulaError, did_you_mean
from bayesvs.formula.syntax import Node


def split_column(name: str, table: Table, is_called: bool = False) -> tuple[str, str] | None:
    """The column that a dotted name starts with, and the rest: ``M.F.mean`` is (M.F, mean)."""
    if name in table and not is_called:
        return name, ""
    if is_called and (name in FUNCTIONS or name.startswith(("np.", "pd."))):
        return None
    parts = name.split(".")
    for count in range(len(parts) - 1, 0, -1):
        column = ".".join(parts[:count])
        if column in table and hasattr(pd.Series, parts[count]):
            return column, ".".join(parts[count:])
    return None


def columns_used(node: Node, table: Table, scope: Mapping[str, Any] | None = None) -> list[str]:
    found = (split_column(name.value, table, is_called) for name, is_called in node.names())
    return list(dict.fromkeys(pair[0] for pair in found if pair))


def bare_column(node: Node, table: Table, scope: Mapping[str, Any] | None) -> str | None:
    """The name of the column that a variable is, or None if it has to be computed."""
    if node.kind not in ("name", "column"):
        return None
    if node.value not in table:
        if node.kind == "name" and split_column(node.value, table):
            return None
        if scope is not None:
            owner = scope.get(node.value.partition(".")[0])
            is_outside = isinstance(owner, np.ndarray | pd.Series | pd.DataFrame)
            note = " Of your own variables, only a vector with a value for each row can be a term."
            raise FormulaError(table.describe_absence(node.value) + note * is_outside)
    return node.value


def check_names(node: Node, table: Table, scope: Mapping[str, Any]) -> None:
    """Check that a variable's names exist, without reading any data."""
    bare_column(node, table, scope)
    for name, is_called in node.names():
        head = name.value.partition(".")[0]
        is_known = head in scope or head in CONSTANTS or (is_called and name.value in FUNCTIONS)
        if not is_known and not split_column(name.value, table, is_called):
            raise unknown(name.value, table, is_called)


def adopt_vectors(nodes: Iterable[Node], table: Table, scope: Mapping[str, Any]) -> None:
    """Make columns of the caller's variables that have a value for each row, as R does."""
    for node in nodes:
        for name, is_called in node.names():
            if is_called or name.kind != "name" or name.value in table or name.value not in scope:
                continue
            value = scope[name.value]
            is_array = isinstance(value, np.ndarray | pd.Series) and value.ndim == 1
            if (is_array or (isinstance(value, list) and name is node)) and len(value) == len(
                table
            ):
                table.add(name.value, value, repr(name.value))


def caller_function(name: str, scope: Mapping[str, Any]) -> Any:
    """The caller's function of this name, or None.

    ``from math import log`` does not hide our ``log``, which unlike it takes a column.
    """
    function = scope.get(name)
    if not callable(function) or name in ("I", "C"):
        return None
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    is_standard = library in ("math", "numpy", "patsy") or isinstance(function, np.ufunc)
    return None if is_standard and name in FUNCTIONS else function


def unknown(name: str, table: Table, is_called: bool = False) -> FormulaError:
    if not is_called:
        return FormulaError(table.describe_absence(name))
    return FormulaError(
        f"There is no function {name!r}.{did_you_mean(name, FUNCTIONS)} Define or import your "
        "own where the formula is written."
    )
