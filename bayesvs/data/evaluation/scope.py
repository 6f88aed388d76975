"""What a name in a formula refers to: a column first, then the caller's variable, then ours."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.evaluation.factors import R_CONTRASTS
from bayesvs.data.evaluation.functions import CONSTANTS, FUNCTIONS, PYTHON_FUNCTIONS
from bayesvs.data.table import Table
from bayesvs.exceptions import FormulaError, did_you_mean
from bayesvs.formula.syntax import Node, as_typed

_STATA = re.compile(r"(?:(?P<operator>[LFDSlfds])(?P<k>\d*)|(?P<kind>c|i|ib\d+))\.(?P<column>.+)")
_STATA_OPERATORS = {"l": "lag", "f": "lead", "d": "diff", "s": "diff"}
# Some of these are a letter or two from an unrelated function of ours.
_ONLY_IN_R = """addNA dnorm factorial findInterval gamma head model.matrix rep replace rev rnorm
runif seq_along signif sort tail"""
_FROM_ELSEWHERE = {
    **dict.fromkeys(_ONLY_IN_R.split(), "R has it; here, compute that part as a column."),
    "ln": "The natural logarithm is log().",
    **dict.fromkeys(("L", "l", "Lag", "shift", "stats::lag"), "Write lag(x, k, by=, time=)."),
    **dict.fromkeys(("D", "d", "Diff1", "delta"), "Write diff(x, k, by=, time=)."),
    **dict.fromkeys(("s", "lo", "rcs", "pspline"), "For a smooth curve, write ns(x, df=4)."),
    **dict.fromkeys(("i", "fe", "strata"), "Write C(g) for a factor, or 'y ~ x | g' to absorb it."),
    "cluster": "Pass cluster= beside the formula.",
    "offset": "An offset stands alone on the right side, as in 'y ~ x + offset(z)'.",
    "Surv": "Survival models are not supported.",
    **{f"contr.{name}": f"Name it alone, as in C(g, contr.{name})." for name in R_CONTRASTS},
}


def is_column(node: Node, table: Table) -> bool:
    return node.kind in ("name", "column") and node.value in table


def split_column(name: str, table: Table, is_called: bool = False) -> tuple[str, str] | None:
    """The column that a dotted name starts with, and the rest: ``M.F.mean`` is (M.F, mean)."""
    if name in table and not is_called:
        return name, ""
    if is_called and (name in FUNCTIONS or name.startswith(("np.", "pd."))):
        return None
    parts = name.split(".")
    for count in range(len(parts) - 1, 0, -1):
        column = ".".join(parts[:count])
        is_method = is_called and hasattr(np.ndarray, parts[count])
        if column in table and (is_method or hasattr(pd.Series, parts[count])):
            return column, ".".join(parts[count:])
    return None


def columns_used(node: Node, table: Table, scope: Mapping[str, Any] | None = None) -> list[str]:
    """The columns that a variable names, also as ``frame['x']``, without reading."""
    pairs = (split_column(name.value, table, is_called) for name, is_called in node.names())
    quoted = _quoted_columns(node, {} if scope is None else scope)
    names = [*(pair[0] for pair in pairs if pair), *(name for name in quoted if name in table)]
    return list(dict.fromkeys(names))


def _quoted_columns(node: Node, scope: Mapping[str, Any]) -> Iterable[str]:
    if node.kind == "name" and isinstance(scope.get(node.value.split(".")[0]), pd.DataFrame):
        yield from node.value.split(".")[1:2]
    if node.kind in ("index", "columns"):
        owner, key = node.children
        if key.kind == "literal" and isinstance(scope.get(owner.text), pd.DataFrame):
            yield str(key.value)
    for child in node.children:
        yield from _quoted_columns(child, scope)


def check_names(node: Node, table: Table, scope: Mapping[str, Any]) -> None:
    """Check that a variable's names exist, without reading any data."""
    for name, is_called in node.names():
        is_function = name.value in FUNCTIONS or name.value in PYTHON_FUNCTIONS
        if not (is_called and is_function) and not is_known(name.value, table, scope, is_called):
            raise unknown(name.value, table, node, is_called)


def is_known(name: str, table: Table, scope: Mapping[str, Any], is_called: bool = False) -> bool:
    """Whether a name, perhaps dotted, starts with a column, a variable or a constant."""
    if split_column(name, table, is_called):
        return True
    head, *path = name.split(".")
    if head not in scope and head not in CONSTANTS:
        return False
    owner = scope.get(head) if head in scope else CONSTANTS[head]
    # With a loop's i in scope, Stata's i.region is still unknown.
    return not path or not isinstance(owner, int | float | str) or hasattr(owner, path[0])


def caller_function(name: str, scope: Mapping[str, Any]) -> Any:
    """The caller's function of this name, or None.

    ``from math import log`` does not hide our ``log``, which unlike it takes a column.
    """
    function = scope.get(name)
    if not callable(function) or name in ("I", "C", "Q"):
        return None
    library = str(getattr(function, "__module__", "")).partition(".")[0]
    is_standard = library in ("math", "numpy", "patsy") or isinstance(function, np.ufunc)
    return None if is_standard and name in FUNCTIONS else function


def unknown(name: str, table: Table, variable: Node, is_called: bool = False) -> FormulaError:
    """The error for a name within a variable that stands for nothing."""
    absence = (
        f"There is no function {name!r}." if is_called else f"The data have no column {name!r}."
    )
    if variable.text in table:
        return FormulaError(f"{absence} For the column {variable.text!r}, write `{variable.text}`.")
    if f"{name}$" in variable.text:
        return FormulaError(f"There is no frame {name!r}. Name the column alone, without '$'.")
    if is_called:
        usual = (
            f"{did_you_mean(name, FUNCTIONS)} Define or import your own where the formula is "
            "written."
        )
        return FormulaError(f"{absence} {_FROM_ELSEWHERE.get(name, usual.strip())}")
    if (stata := _STATA.fullmatch(name)) and stata["column"] in table:
        return FormulaError(f"{absence} For Stata's {name}, write {_from_stata(stata)}.")
    return FormulaError(table.describe_absence(name))


def _from_stata(match: re.Match[str]) -> str:
    column = as_typed(match["column"])
    if match["kind"]:
        base = f", Treatment({match['kind'][2:]})" if match["kind"][2:] else ""
        return column if match["kind"] == "c" else f"C({column}{base})"
    operator, k = match["operator"].lower(), int(match["k"] or 1)
    panel = ", adding by= and time= for a panel"
    if operator == "d" and k == 2:
        return f"diff(diff({column})){panel}"
    return f"{_STATA_OPERATORS[operator]}({column}{f', {k}' * (k != 1)}){panel}"
