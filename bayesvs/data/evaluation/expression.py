"""One variable of a formula, such as ``log(x / scale)``: computed at the fit, and again later.

The fit remembers all that does not come from the row itself: the caller's constants, summaries
such as ``mean(x)``, and the states of transforms. New data are then treated as the old were.
"""

import copy
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import (
    Factor,
    Values,
    as_factor,
    as_numbers,
    as_values,
    check_finite,
    require_numbers,
)
from bayesvs.data.evaluation import operators
from bayesvs.data.evaluation.calls import (
    Arguments,
    for_numpy,
    is_row_by_row,
    keep_missing,
    rows_or_constant,
)
from bayesvs.data.evaluation.functions import (
    CONSTANTS,
    FACTOR_MAKERS,
    FUNCTIONS,
    Stateful,
    from_patsy,
)
from bayesvs.data.evaluation.operators import ROWS, NotNumericError, as_rows, numeric
from bayesvs.data.evaluation.scope import (
    bare_column,
    caller_function,
    columns_used,
    split_column,
    unknown,
)
from bayesvs.data.storable import Reference, is_data, simplified
from bayesvs.data.table import Table
from bayesvs.exceptions import DataError, FormulaError
from bayesvs.formula.syntax import Node


@dataclass
class Memory:
    """What the fit of one variable left for new data, by the text that it belongs to.

    Attributes
    ----------
    constants : dict
        Values from the caller's scope, and summaries of the rows in use.
    functions : dict
        The caller's functions.
    states : dict
        What stateful transforms learned.
    categories : dict
        The levels of categorical columns, and whether they are ordered.
    spans_rows : bool
        Whether a row's value depends on other rows in a way that cannot be remembered.
    """

    constants: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)
    states: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Any] = field(default_factory=dict)
    spans_rows: bool = False


def evaluate(
    node: Node,
    table: Table,
    memory: Any,
    scope: Mapping[str, Any] | None = None,
    in_use: np.ndarray | None = None,
) -> Values:
    """A variable's value in each row of the table.

    With a `scope` this is the fit, which fills `memory` from the rows `in_use`. Without, it
    only reads `memory`.
    """
    if (name := bare_column(node, table, scope)) is not None:
        return as_values(table[name], name)
    try:
        with np.errstate(all="ignore"):
            result = _Evaluation(node, table, memory, scope, in_use).value(node)
    except (DataError, FormulaError) as error:
        raise error from None
    except Exception as error:
        raise _explain(error, node, table) from None
    if not isinstance(memory, Memory):
        memory.depends_on_rows_in_use = bool(memory.states or memory.constants)
        memory.columns = columns_used(node, table)
    if not isinstance(result, ROWS) or len(result) != len(table):
        raise FormulaError(
            f"{node.label!r} does not give one value for each row. Build it from the data's "
            "columns, or leave it out."
        )
    if isinstance(result, Factor):
        return result
    if isinstance(result, pd.DataFrame):
        if (numbers := as_numbers(result)) is None:
            raise FormulaError(f"{node.label!r} gives several columns, which must all be numeric.")
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers
    if result.dtype.kind == "b":
        return replace(as_factor(result, node.label), origin="declared")
    return as_values(result, node.label)


def _explain(error: Exception, node: Node, table: Table) -> ValueError:
    suspects = columns_used(node, table)
    if isinstance(error, NotNumericError):
        suspects = [name for name in suspects if name == error.column]
    elif not isinstance(error, TypeError) or len(suspects) > 1 or "()" in str(error):
        suspects = []
    for name in suspects:
        try:
            require_numbers(as_values(table[name], name), name, "a column in arithmetic")
        except DataError as fault:
            return DataError(f"Cannot compute {node.label!r}: {error}. {fault}")
    cause = str(error).rstrip(".") or type(error).__name__
    return FormulaError(f"Cannot compute {node.label!r}: {cause}. Check that term's arguments.")


class _Evaluation:
    def __init__(
        self,
        root: Node,
        table: Table,
        memory: Any,
        scope: Mapping[str, Any] | None,
        in_use: np.ndarray | None,
    ) -> None:
        self.root, self.table, self.memory = root, table, memory
        self.is_fit = scope is not None
        self.scope = {} if scope is None else scope
        self.in_use = np.ones(len(table), bool) if in_use is None else in_use
        self.columns_read = 0

    def value(self, node: Node) -> Any:
        if not self.is_fit and node.text in self.memory.constants:
            return self.recall(self.memory.constants, node.text)
        read_before = self.columns_read
        value = self.compute(node)
        if node.kind not in ("name", "attribute", "index", "call"):
            return value
        if self.columns_read > read_before:
            value = rows_or_constant(value, len(self.table))
        elif isinstance(value, pd.Series | pd.DataFrame):
            raise FormulaError(
                f"{node.label!r} is a pandas object outside the data, whose rows may not line up. "
                "Make it a column and name that alone, or pass it as a dict or a list."
            )
        value = simplified(value)
        if self.is_fit and is_data(value):
            self.memory.constants[node.text] = copy.deepcopy(value)
        return value

    def compute(self, node: Node) -> Any:
        if node.kind == "literal":
            return node.value
        if node.kind == "name":
            return self.name(node.value)
        if node.kind == "column":
            return self.column(node.value)
        if node.kind == "call":
            return self.call(node)
        if node.kind == "dot":
            raise FormulaError(f"'.' cannot be used inside {self.root.label!r}. Name a column.")
        parts = [self.value(child) for child in node.children]
        match node.kind:
            case "group":
                return parts[0]
            case "unary":
                return operators.unary(node.value, *parts)
            case "binary":
                return operators.binary(node.value, *parts)
            case "sum":
                total = parts[0]
                for sign, part in zip(node.value[1:], parts[1:], strict=True):
                    total = operators.binary(sign, total, part)
                return total
            case "attribute":
                return _attribute(parts[0], node.value)
            case "index":
                return operators.as_pandas(parts[0])[parts[1]]
            case "dict":
                return dict(zip(parts[::2], parts[1::2], strict=True))
        return tuple(parts) if node.kind == "tuple" else parts

    def name(self, name: str) -> Any:
        if found := split_column(name, self.table):
            return _attribute(self.column(found[0]), found[1])
        return self.outside(name)

    def outside(self, name: str) -> Any:
        """The value of a name, perhaps dotted, that is not a column."""
        head, _, path = name.partition(".")
        if head in self.scope and (
            head not in CONSTANTS or self.scope[head] is not CONSTANTS[head]
        ):
            owner = self.scope[head]
            # Data are remembered as they pass, so the object that holds them need not be.
            if not is_data(value := _attribute(owner, path)):
                self.memory.constants[head] = copy.deepcopy(owner) if is_data(owner) else owner
            return value
        if head in self.memory.constants:
            return _attribute(self.recall(self.memory.constants, head), path)
        # The fit remembers T and pi like any constant, so later they can only be columns.
        if head in CONSTANTS and (self.is_fit or not is_data(CONSTANTS[head])):
            return _attribute(CONSTANTS[head], path)
        return self.column(name)

    def mark(self) -> None:
        name = "spans_rows" if isinstance(self.memory, Memory) else "is_recomputed"
        setattr(self.memory, name, True)

    def recall(self, remembered: dict[str, Any], name: str) -> Any:
        value = remembered[name]
        return value.resolve(name) if isinstance(value, Reference) else value

    def column(self, name: str, as_stored: bool = False) -> pd.Series:
        if self.is_fit and name not in self.table:
            raise unknown(name, self.table)
        self.columns_read += 1
        stored = pd.Series(self.table[name], name=name).reset_index(drop=True)
        if as_stored or stored.dtype.kind in "mM":
            return stored
        if name in self.memory.categories:
            levels, ordered = self.memory.categories[name]
            factor = as_factor(stored, name).recoded(levels, name)
            return replace(factor, ordered=ordered).to_series().rename(name)
        values = as_values(stored, name)
        if not isinstance(values, Factor):
            return pd.Series(values)
        if values.origin == "category" and self.is_fit:
            self.memory.categories[name] = [values.levels, values.ordered]
            return values.to_series().rename(name)
        return (
            stored if values.origin == "dates" else values.to_series().astype(object).rename(name)
        )

    def call(self, node: Node) -> Any:
        callee, *given = node.children
        name, keywords = callee.text, node.value
        function, receiver = self.function(callee)
        makes_factor = name in FACTOR_MAKERS and function is FUNCTIONS[name] and bool(given)
        if makes_factor and given[0].kind in ("name", "column") and given[0].value in self.table:
            values = [self.column(given[0].value, as_stored=True), *map(self.value, given[1:])]
        else:
            values = [self.value(argument) for argument in given]
        arguments = Arguments((None,) * len(receiver) + keywords, receiver + values)
        if hasattr(function, "__patsy_stateful_transform__"):
            function = from_patsy(function)
        if isinstance(function, Stateful):
            return self.transform(function, arguments, node)
        if function is np.where and len(values) == 3:
            name, function = "ifelse", FUNCTIONS["ifelse"]
        is_ours = function is FUNCTIONS.get(name)

        def run(given: Arguments) -> Any:
            return (given if is_ours else given.map(for_numpy)).pass_to(function)

        n_rows = len(self.table)
        if not arguments.columns:
            result = run(arguments)
            # A method of x.groupby(g) or x.rolling(3).
            if self.is_fit and isinstance(result, pd.Series):
                self.mark()
            return result
        result = rows_or_constant(run(arguments), n_rows)
        if not isinstance(result, ROWS):
            if not is_data(result):
                return result
            summary = run(arguments.take(np.flatnonzero(self.in_use & ~arguments.missing(n_rows))))
            return summary.to_numpy() if isinstance(summary, pd.Series) else summary
        if is_ours:
            return result
        if self.is_fit and not is_row_by_row(function, arguments, result, self.in_use):
            self.mark()
        return keep_missing(result, arguments, name)

    def function(self, callee: Node) -> tuple[Any, list[Any]]:
        """What to call, and for a method the object that it belongs to."""
        if callee.kind == "attribute":
            return _method(callee.value), [self.value(callee.children[0])]
        name = callee.value
        if found := split_column(name, self.table, is_called=True):
            return _method(found[1]), [self.column(found[0])]
        if (own := caller_function(name, self.scope)) is not None:
            self.memory.functions[name] = own
        if name in self.memory.functions:
            return self.recall(self.memory.functions, name), []
        if name in FUNCTIONS or callable(CONSTANTS.get(name)):
            return FUNCTIONS.get(name) or CONSTANTS[name], []
        head, _, path = name.partition(".")
        if path and (head in self.scope or head in CONSTANTS or not self.is_fit):
            return self.outside(name), []
        raise unknown(name, self.table, is_called=True)

    def transform(self, stateful: Stateful, arguments: Arguments, node: Node) -> Any:
        rows = self.in_use & ~arguments.missing(len(self.table))
        if not arguments.columns:
            raise TypeError("its first argument must be a column")
        if not rows.any():
            return pd.Series(np.full(len(rows), np.nan))
        for column in arguments.columns:
            check_finite(numeric(column)[rows], self.root.label, self.table.index[rows])
        sample = arguments.map(lambda column: numeric(column)[rows])
        try:
            if self.is_fit:
                self.memory.states[node.text] = copy.deepcopy(sample.pass_to(stateful.learn))
            transformed = sample.pass_to(stateful.apply, self.memory.states[node.text])
        except DataError as error:
            raise DataError(f"Cannot compute {node.label!r}: {error}.") from None
        result = np.full((len(rows), *transformed.shape[1:]), np.nan)
        result[rows] = transformed
        return as_rows(result)


def _attribute(value: Any, path: str) -> Any:
    if "__" in path:
        raise AttributeError("special attributes cannot be used in a formula")
    return operator.attrgetter(path)(operators.as_pandas(value)) if path else value


def _method(path: str) -> Callable[..., Any]:
    return lambda owner, *arguments, **options: _attribute(owner, path)(*arguments, **options)
