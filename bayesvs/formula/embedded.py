"""Lambdas, comprehensions and f-strings: the pieces of a formula that Python itself runs.

Whatever such a piece looks up outside itself is lifted out and becomes its argument. The formula
evaluates those as it does any other, so it knows which columns and constants they use.
"""

import ast
import re
from collections.abc import Iterable
from typing import Any

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NAMED = (ast.Name, ast.arg)
# Their results can be read only once, so they cannot be kept.
_ITERATORS = ("zip", "enumerate", "map", "filter", "reversed")


def as_function(text: str) -> tuple[str, list[str]]:
    """The source of a function that computes the piece, and the text of each of its arguments.

    Examples
    --------
    >>> as_function("lambda v: v > limits['age']")
    ('lambda __0: lambda v: v > __0', ["limits['age']"])
    """
    source = "(" + re.sub(r"`([^`]*)`", lambda match: f"Q({match[1]!r})", text) + ")"
    tree = ast.parse(source, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.BitXor):
            raise SyntaxError("'^' is XOR there. Write ** for a power, and != for XOR")
        if isinstance(node, ast.Attribute) and "__" in node.attr:
            raise SyntaxError("special attributes cannot be used in a formula")
    lifter = _Lifter(source)
    body = ast.unparse(lifter.visit(tree))
    parameters = ", ".join(f"__{position}" for position in range(len(lifter.lifted)))
    return f"lambda {parameters}: {body}", lifter.lifted


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    parts = [part for node in nodes for part in ast.walk(node)]
    return {p.id if isinstance(p, ast.Name) else p.arg for p in parts if isinstance(p, _NAMED)}


class _Lifter(ast.NodeTransformer):
    def __init__(self, source: str) -> None:
        self.source = source
        self.lifted: list[str] = []
        self.bound: set[str] = set()

    def visit(self, node: ast.AST) -> Any:
        outer = self.bound
        if isinstance(node, ast.Lambda):
            self.generic_visit(node.args)
            self.bound = outer | _names([node.args])
            node.body = self.visit(node.body)
        elif isinstance(node, _COMPREHENSIONS):
            # In [x for x in x], the last x alone is the column.
            first = node.generators[0]
            iterable, first.iter = self.visit(first.iter), ast.Constant(None)
            self.bound = outer | _names(loop.target for loop in node.generators)
            self.generic_visit(node)
            first.iter = iterable
        elif self.is_lookup(node):
            self.lifted.append(str(ast.get_source_segment(self.source, node)))
            return ast.Name(f"__{len(self.lifted) - 1}")
        else:
            self.generic_visit(node)
        self.bound = outer
        return node

    def is_lookup(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in _ITERATORS:
            return False
        is_primary = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
        return is_primary and not _names([node]) & self.bound
