"""The walk over an expression's tree: what each kind of node does, and what the fit keeps."""

import copy
import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.evaluation import operators
from bayesvs.data.evaluation.calls import ForeignCall, attribute_of, call_method, detached, item_of
from bayesvs.data.evaluation.context import Context, Contextual
from bayesvs.data.evaluation.factors import R_CONTRASTS
from bayesvs.data.evaluation.functions import (
    CONSTANTS,
    FACTOR_MAKERS,
    FUNCTIONS,
    GROUP_SUMMARIES,
    PYTHON_FUNCTIONS,
    as_ours,
)
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.reader import ColumnReader
from bayesvs.data.evaluation.scope import caller_function, is_known, split_column, unknown
from bayesvs.data.evaluation.transforms import NoRowsError
from bayesvs.data.evaluation.values import (
    ROWS,
    Detached,
    as_constant,
    as_text,
    columns_in,
    content_of,
    in_row_order,
)
from bayesvs.data.storable import LibraryName, is_data, simplified
from bayesvs.data.table import Table
from bayesvs.exceptions import DataError, FormulaError
from bayesvs.formula.syntax import Node, column_node

# x.str.upper() and x.iloc[0] are functions of x, not of the object in between.
_ACCESSORS = ("str", "dt", "cat", "loc", "iloc", "at", "iat")
# Their arguments are tables to look values up in, even with as many entries as there are rows.
_LOOKUP_METHODS = ("map", "replace", "isin")
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


class Walk:
    """One variable's evaluation. At the fit, `kept` gathers its largest constant pieces."""

    def __init__(
        self,
        root: Node,
        table: Table,
        learned: Learned,
        scope: Mapping[str, Any] | None,
        in_use: np.ndarray,
    ) -> None:
        self.root, self.table, self.learned = root, table, learned
        self.is_fit = scope is not None
        self.scope = {} if scope is None else scope
        self.reader = ColumnReader(table, learned, in_use, self.is_fit)
        self.context = Context(root.text, table, in_use, learned, self.is_fit, self.column)
        self.kept: list[tuple[str, Any]] = []

    def result(self) -> Any:
        root, n_rows = self.root, len(self.table)
        is_bare = root.kind in ("name", "column") and "." not in root.value
        if is_bare and self.is_fit and root.value not in self.scope:
            raise unknown(root.value, self.table, root)
        value = self.operand(root)
        if self.is_fit and isinstance(value, list | tuple | range) and len(value) == n_rows:
            self.kept.clear()
            self.reader.adopt(root, np.array(value), self.scope)
            value = self.reader.adopted(root.text)
        if not isinstance(value, ROWS) or len(value) != n_rows:
            if not self.is_fit:
                raise FormulaError(
                    f"{root.label!r} has values for the fitted rows only. To predict others, make "
                    "it a column before fitting."
                )
            if is_bare:
                raise FormulaError(
                    f"{self.table.describe_absence(root.value)} Of your own variables, only a "
                    "vector or a matrix with a value for each row can be a term."
                )
            hint = " A matrix's first column is M[:, 0], or R's M[, 1]." * (root.kind == "index")
            raise FormulaError(
                f"{root.label!r} does not give one value for each row. Build it from the data's "
                f"columns, or leave it out.{hint}"
            )
        if self.is_fit:
            self.learned.columns = list(dict.fromkeys(self.reader.names))
            for text, kept in self.kept:
                self.learned.constants[text] = copy.deepcopy(kept) if is_data(kept) else kept
        return value

    def operand(self, node: Node) -> Any:
        """A value for an operator or for one of our functions: rows in order, or a constant."""
        value = self.argument(node, is_needed=True)
        if not isinstance(value, Detached):
            return value
        is_reordered = value.is_of_rows and not isinstance(value.content, pd.Index)
        value = in_row_order(value, self.table.index)
        if self.is_fit and is_reordered and isinstance(value, ROWS):
            self.learned.is_recomputed = True
        return value

    def argument(self, node: Node, is_needed: bool = False) -> Any:
        """A value, in which the caller's data have become columns."""
        if node.text in self.learned.adopted:
            return self.reader.adopted(node.text)
        reads, n_kept = self.reader.count, len(self.kept)
        value = self.value(node)
        is_callers = self.is_fit and self.reader.count == reads
        # Of a whole frame, only what is then looked up in it counts.
        is_frame = isinstance(value, Detached) and isinstance(value.content, pd.DataFrame)
        if not is_callers or (is_frame and node.text.isidentifier() and not is_needed):
            return value
        if not self.reader.has_rows(value, is_needed):
            return value
        del self.kept[n_kept:]
        self.reader.adopt(node, value, self.scope)
        return self.reader.adopted(node.text)

    def value(self, node: Node) -> Any:
        if not self.is_fit:
            is_remembered = node.text in self.learned.constants and node.kind != "column"
            return self.recall(node.text) if is_remembered else self.compute(node)
        n_kept, n_read = len(self.kept), len(self.reader.names)
        value = self.compute(node)
        is_piece = isinstance(value, Detached) and value.is_of_rows
        if node.kind in ("literal", "group") or is_piece or columns_in(value):
            return value
        content = simplified(content_of(value))
        if is_data(content):
            self.kept[n_kept:] = [(node.text, content)]
            del self.reader.names[n_read:]
        elif node.kind in ("attribute", "index"):
            self.keep_function_alone(node, content, n_kept)
        return value

    def keep_function_alone(self, node: Node, entry: Any, n_kept: int) -> None:
        """Of settings['f'], as of settings['cut'], keep the entry and not what holds it."""
        holders = [kept for _, kept in self.kept[n_kept:][:1] if not isinstance(kept, ModuleType)]
        is_bound = not isinstance(getattr(entry, "__self__", None), ModuleType | None)
        if holders and callable(entry) and not is_bound and not hasattr(entry, "__getitem__"):
            self.kept[n_kept:] = [(node.text, entry)]

    def recall(self, text: str, remembered: dict[str, Any] | None = None) -> Any:
        value = (self.learned.constants if remembered is None else remembered)[text]
        return detached(value.resolve(text) if isinstance(value, LibraryName) else value)

    def compute(self, node: Node) -> Any:
        children = node.children
        match node.kind:
            case "literal":
                return node.value
            case "column":
                return self.column(node.value)
            case "name":
                expanded = self.undotted(node)
                return self.name(node.value) if expanded is node else self.value(expanded)
            case "outside":
                return self.outside(node.value)
            case "group":
                return self.value(children[0])
            case "unary":
                return self.operate(node.value, self.operand(children[0]))
            case "binary" if node.value in ("%in%", "in", "not in"):
                choices = as_constant(self.value(children[1]))
                return self.operate(node.value, self.operand(children[0]), choices)
            case "binary":
                return self.operate(node.value, *map(self.operand, children))
            case "sum":
                total = self.operand(children[0])
                for sign, child in zip(node.value[1:], children[1:], strict=True):
                    total = self.operate(sign, total, self.operand(child))
                return total
            case "conditional":
                if isinstance(test := self.operand(children[1]), ROWS):
                    raise ValueError("'if' takes one value. For each row, write ifelse(test, a, b)")
                return self.argument(children[0] if test else children[2])
            case "columns":
                owner = self.argument(children[0])
                key = self.operand(children[1])
                if isinstance(owner, ROWS):
                    return operators.pick_columns(owner, key)
                content = content_of(owner)
                return Detached(operators.pick_columns(content, key))
            case "slice":
                return slice(*map(self.operand, children))
            case "dict":
                keys, items = map(self.operand, children[::2]), map(self.argument, children[1::2])
                return dict(zip(keys, items, strict=True))
            case "list" | "tuple" | "set":
                return _COLLECTIONS[node.kind](map(self.argument, children))
            case "dot":
                raise FormulaError(f"'.' cannot be used inside {self.root.label!r}. Name a column.")
        return self.call(node)

    def operate(self, symbol: str, *operands: Any) -> Any:
        if self.is_fit:
            operators.check_one_meaning(symbol, *operands)
        if len(operands) == 2 and self.learned.language > 1:
            left, right = operands
            if operators.joins_lists(symbol, left, right):
                return left + right if symbol == "+" else left * right
        return operators.apply(symbol, *operands)

    def column(self, name: str) -> Any:
        if self.is_fit and name not in self.table:
            raise unknown(name, self.table, self.root)
        return self.reader.read(name)

    def name(self, name: str) -> Any:
        # The fit remembers T and pi like any constant, so later they can only be columns.
        is_ours = name in CONSTANTS and (self.is_fit or not is_data(CONSTANTS[name]))
        is_column = name in self.table or not (name in self.scope or is_ours)
        return self.column(name) if is_column else self.outside(name)

    def outside(self, name: str) -> Any:
        if name not in self.scope:
            return CONSTANTS[name]
        value = self.scope[name]
        if name not in CONSTANTS or value is not CONSTANTS[name]:
            self.kept.append((name, value))
        return detached(value)

    def undotted(self, node: Node, is_called: bool = False) -> Node:
        """A dotted name as attributes of the column or the variable that it starts with."""
        name = node.value
        if node.kind != "name" or "." not in name or (name in self.table and not is_called):
            return node
        parts = name.split(".")
        starts = [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
        known = self.learned.adopted.keys() | (() if self.is_fit else self.learned.constants.keys())
        found = split_column(name, self.table, is_called)
        if start := next((start for start in starts if start in known), None):
            owner = Node("outside", start, (), start, start)
        elif found:
            owner = column_node(found[0])._replace(text=found[0])
        elif is_known(name, self.table, self.scope, is_called):
            owner = Node("outside", parts[0], (), parts[0], parts[0])
        elif self.is_fit:
            raise unknown(name, self.table, self.root, is_called)
        else:
            raise DataError(self.table.describe_absence(parts[0] if is_called else name))
        path = name[len(owner.text) + 1 :]
        return _attributes(owner, path) if path else owner

    def function(self, node: Node) -> Any:
        """The function that a bare name stands for, or None."""
        name = node.value
        if node.kind != "name":
            return None
        if (own := caller_function(name, self.scope)) is not None:
            self.learned.functions[name] = own
        if name in self.learned.functions:
            return self.recall(name, self.learned.functions)
        known = FUNCTIONS.get(name) or PYTHON_FUNCTIONS.get(name) or CONSTANTS.get(name)
        if known is None and "." not in name:
            raise unknown(name, self.table, self.root, is_called=True)
        return known

    def owner_and_path(self, node: Node, levels: int) -> tuple[Node, str]:
        """Part `levels` attributes, and any accessor, from their owner: x and str.upper."""
        path: list[str] = []
        while True:
            if node.kind == "attribute" and "." in node.value:
                node = _attributes(node.children[0], node.value)
            node = self.undotted(node, is_called=len(path) < levels)
            if node.kind != "attribute" or (len(path) >= levels and node.value not in _ACCESSORS):
                return node, ".".join(reversed(path))
            path.append(node.value)
            node = node.children[0]

    def call(self, node: Node) -> Any:
        """A call, an attribute, a subscript or a piece of Python."""
        reads = self.reader.count
        context = replace(self.context, text=node.text)
        options: dict[str, Any] = {}
        function: Callable[..., Any]
        if node.kind == "python":
            function, name = eval(node.value, {"__builtins__": {}}), ""
            arguments = [self.foreign_argument(child, name) for child in node.children]
        elif node.kind == "attribute":
            owner, name = self.owner_and_path(node, 1)
            function, arguments = functools.partial(attribute_of, path=name), [self.argument(owner)]
        elif node.kind == "index":
            owner, accessor = self.owner_and_path(node.children[0], 0)
            arguments = [self.argument(owner), self.argument(node.children[1])]
            if self.is_fit and not accessor:
                operators.check_subscript(*arguments)
            function, name = functools.partial(item_of, accessor=accessor), "[]"
        else:
            function, name, receiver = self.callee(node.children[0])
            if ours := as_ours(function, name, node.value.count(None), self.learned.language):
                return self.call_ours(ours, name, node, context)
            # In np.log(sum), a column is missing.
            given = [
                self.argument(child)
                if isinstance(function, np.ufunc) and not keyword
                else self.foreign_argument(child, name)
                for keyword, child in zip(node.value, node.children[1:], strict=True)
            ]
            arguments, options = _bound((None,) * len(receiver) + node.value, receiver + given)
            if self.learned.language > 1 and _converts_to_text(name, arguments):
                return as_text(arguments[0])
        follows_rows = self.reader.count > reads or not self.is_fit
        result = ForeignCall(context, function, name, arguments, options, follows_rows).result()
        if node.kind == "python" and callable(result) and columns_in(arguments):
            self.learned.is_recomputed = True
        return result

    def callee(self, node: Node) -> tuple[Any, str, list[Any]]:
        """What to call, its name, and for a method the object that it belongs to."""
        if (function := self.function(node)) is not None:
            return function, node.value, []
        owner, path = self.owner_and_path(node, 1)
        if not self.is_fit and node.text in self.learned.constants:
            return self.recall(node.text), path or node.text, []
        n_kept = len(self.kept)
        receiver = self.argument(owner)
        if isinstance(receiver, (*ROWS, Detached)):
            return functools.partial(call_method, path), path, [receiver]
        function = attribute_of(receiver, path)
        if path:
            self.keep_function_alone(node, function, n_kept)
        return function, f".{path}", []

    def foreign_argument(self, node: Node, callee: str) -> Any:
        """An argument of code that is not ours, which may be a function, as in ``x.map(abs)``."""
        name = node.value if node.kind == "name" else ""
        function = PYTHON_FUNCTIONS.get(name) or FUNCTIONS.get(name)
        if callable(function) and not self.is_variable(name):
            return function
        return self.value(node) if callee in _LOOKUP_METHODS else self.argument(node)

    def is_variable(self, name: str) -> bool:
        return any(name in known for known in (self.table, self.scope, self.learned.constants))

    def own_argument(self, node: Node, callee: str, parameter: str | int) -> Any:
        """An argument of one of our functions, some of which read a name in their own way."""
        name = node.value if node.kind in ("name", "column") else ""
        if callee in FACTOR_MAKERS and parameter == 0 and name in self.table:
            return self.reader.stored(name)
        if callee == "C" and parameter in (1, "contr", "contrast"):
            is_callers = name in self.scope or name in self.learned.constants
            if (contrast := R_CONTRASTS.get(name.removeprefix("contr."))) and not is_callers:
                return contrast
        if parameter == "FUN":
            return name if name in GROUP_SUMMARIES else self.foreign_argument(node, callee)
        if parameter == "by" and node.calls("c"):
            return [self.operand(part) for part in node.children[1:]]
        return self.operand(node)

    def call_ours(self, function: Any, name: str, node: Node, context: Context) -> Any:
        given = [
            self.own_argument(child, name, node.value[position] or position)
            for position, child in enumerate(node.children[1:])
        ]
        arguments, options = _bound(node.value, given)
        if isinstance(function, Contextual):
            function = functools.partial(function.function, context)
        try:
            return function(*arguments, **options)
        except NoRowsError:
            return pd.Series(np.full(len(self.table), np.nan))
        except DataError as error:
            if not str(error).endswith("."):
                error.args = (f"Cannot compute {node.label!r}: {error}.",)
            raise
        except TypeError as error:
            # Python would name the function that does the work, and count its context.
            cause = re.sub(r"(?<=\(\)) takes .*", " has too many arguments", str(error))
            error.args = (re.sub(r"^\S+(?=\(\) )", node.children[0].text, cause),)
            raise


def _converts_to_text(method: str, arguments: list[Any]) -> bool:
    if method not in ("astype", "map", "apply") or len(arguments) != 2:
        return False
    column, kind = arguments
    return isinstance(column, pd.Series) and (
        kind is str or (isinstance(kind, str) and kind == "str")
    )


def _attributes(owner: Node, path: str) -> Node:
    for name in path.split("."):
        text = f"{owner.text}.{name}"
        owner = Node("attribute", name, (owner,), text, text)
    return owner


def _bound(keywords: tuple[str | None, ...], values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The positional and the named arguments of a call."""
    arguments: list[Any] = []
    options: dict[str, Any] = {}
    for keyword, value in zip(keywords, values, strict=True):
        if keyword in (None, "*"):
            arguments.extend(value if keyword else [value])
        else:
            options.update(value if keyword == "**" else {keyword: value})
    return arguments, options
