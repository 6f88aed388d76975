"""The algebra of a formula's right side: from ``(a + b)^2 - a`` to a list of terms."""

import itertools
import math
from collections.abc import Iterable, Sequence

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.exceptions import FormulaError
from bayesvs.formula.syntax import Node

# A term is the product of its variables. Its identity ignores their order and spelling.
Product = tuple[Node, ...]
Products = dict[frozenset[str], Product]

_TERM_OPERATORS = (":", "*", "/", "%in%", "^")


def term_name(product: Product) -> str:
    return ":".join(variable.label for variable in product)


def collect(products: Iterable[Iterable[Node]]) -> Products:
    """Distinct terms, each with distinct variables, as they were first spelled."""
    terms: Products = {}
    for product in products:
        variables: dict[str, Node] = {}
        for variable in product:
            variables.setdefault(variable.key, variable)
        terms.setdefault(frozenset(variables), tuple(variables.values()))
    return terms


class Expansion:
    """The terms of a right side, in the order typed.

    Parameters
    ----------
    right_side : Node
    dot : sequence of Node, optional
        The columns that ``.`` stands for; None where it has no meaning.

    Attributes
    ----------
    terms : dict
    intercept : bool
    offsets : list of Node
        The argument of each ``offset()``, which is no term. They add up.
    removed : list of Node
        The variables after a minus sign, whose names still have to exist.
    """

    def __init__(self, right_side: Node, dot: Sequence[Node] | None) -> None:
        self._dot = dot
        self.intercept = True
        self.removed: list[Node] = []
        self.terms: Products = {}
        self._add(self.terms, right_side, negated=False, within=None)
        self.offsets = self._take_offsets()

    def _take_offsets(self) -> list[Node]:
        offsets = []
        for identity, product in list(self.terms.items()):
            if any(variable.calls("offset") for variable in product):
                if len(product) > 1 or len(product[0].children) > 2:
                    raise FormulaError(
                        f"{term_name(product)!r}: an offset stands alone and has one argument, "
                        "as in 'y ~ x + offset(log(t))'."
                    )
                offsets.append(self.terms.pop(identity)[0].children[1].ungrouped)
        if subtracted := [node for node in self.removed if node.calls("offset")]:
            raise FormulaError(
                f"R adds {subtracted[0].label!r} even after a minus sign. To subtract it, write "
                f"+ offset(-({subtracted[0].children[1].text}))."
            )
        return offsets

    def _add(self, terms: Products, node: Node, negated: bool, within: Node | None) -> None:
        """Add a node's terms, or take them away. `within` is the enclosing product, if any."""
        node = node.ungrouped
        if node.kind == "literal":
            if node.value not in (0, 1) or within:
                raise _not_a_term(node, within)
            self.intercept = (node.value == 1) != negated
        elif node.kind == "unary" and node.value in "+-":
            if within:
                raise _needs_arithmetic(within, "has a sign inside an interaction")
            self._add(terms, node.children[0], negated != (node.value == "-"), within)
        elif negated:
            for identity, product in self._expand(node, within or node).items():
                terms.pop(identity, None)
                self.removed.extend(product)
        else:
            for identity, product in self._expand(node, within).items():
                terms.setdefault(identity, product)
            _check_count(len(terms), "The formula")

    def _expand(self, node: Node, within: Node | None) -> Products:
        node = node.ungrouped
        terms: Products = {}
        if node.kind == "sum":
            for sign, part in zip(node.value, node.children, strict=True):
                self._add(terms, part, sign == "-", within)
        elif node.kind == "literal" or (node.kind == "unary" and node.value in "+-"):
            self._add(terms, node, False, within)
        elif node.kind == "dot":
            if self._dot is None:
                raise FormulaError("'.' has a meaning only in the formula. Name the terms.")
            terms = collect([column] for column in self._dot)
        elif node.kind == "binary" and node.value == "^":
            terms = self._power(node)
        elif node.kind == "binary" and node.value in _TERM_OPERATORS:
            terms = self._product(node)
        else:
            _check_variable(node)
            terms = {frozenset([node.key]): (node,)}
        return terms

    def _product(self, node: Node) -> Products:
        left, right = (list(self._expand(side, node).values()) for side in node.children)
        if len(left) == len(right) == 1 and node.children[0].key == node.children[1].key:
            raise _needs_arithmetic(node, "crosses a term with itself, which changes nothing")
        if node.value == "/":
            return collect(left + [sum(left, ()) + inner for inner in right])
        if node.value == "%in%":
            return collect(inner + sum(right, ()) for inner in left)
        # When the sides share terms, a:b and b:a are one, so up to half the pairs are repeats.
        if len(left) * len(right) > 2 * MAX_COLUMNS:
            _check_count(len(left) * len(right), repr(node.label))
        crossed = [first + second for first in left for second in right]
        if node.value == ":":
            return collect(crossed)
        terms = collect(left + right + crossed)
        _check_count(len(terms), repr(node.label))
        return terms

    def _power(self, node: Node) -> Products:
        base, exponent = (side.ungrouped for side in node.children)
        terms = list(self._expand(base, node).values())
        if len(terms) == 1 and "dot" not in (base.kind, *(part.kind for part in base.children)):
            raise _needs_arithmetic(node, "crosses a term with itself, which changes nothing")
        order = exponent.value
        if exponent.kind != "literal" or not isinstance(order, int) or order < 1:
            raise _needs_arithmetic(node, "needs a whole number, the highest order of interaction")
        sizes = range(1, min(order, len(terms)) + 1)
        _check_count(sum(math.comb(len(terms), size) for size in sizes[:20]), repr(node.label))
        return collect(
            sum(chosen, ()) for size in sizes for chosen in itertools.combinations(terms, size)
        )


def absorbed_terms(part: Node) -> Products:
    """The fixed effects after ``|``, where fixest's ``state^year`` is ``state:year``."""

    def respelled(node: Node) -> Node:
        if node.kind == "index" and node.children[1].kind in ("name", "column", "list"):
            raise FormulaError(
                f"{node.label!r}: slopes that vary by group cannot be absorbed. Pass them as "
                "always='C(group):x'."
            )
        if node.kind not in ("sum", "binary", "group"):
            return node
        is_crossing = node.value == "^" and node.children[1].ungrouped.kind != "literal"
        children = tuple(map(respelled, node.children))
        return node._replace(value=":" if is_crossing else node.value, children=children)

    expansion = Expansion(respelled(part), None)
    if expansion.offsets:
        raise FormulaError("An offset is no fixed effect. Write it before the '|'.")
    return expansion.terms


def _check_variable(node: Node) -> None:
    if node.kind == "binary" and node.value == "|":
        raise FormulaError(
            f"{node.label!r}: random effects are not supported. For fixed effects write "
            "'y ~ x | group', without brackets; for a logical 'or' write I(a | b)."
        )
    # R reads a + x > 0 as (a + x) > 0, and patsy as a + (x > 0).
    if node.kind in ("binary", "unary", "conditional") and any(
        side.kind == "sum" or (side.kind == "binary" and side.value in _TERM_OPERATORS)
        for side in node.children
    ):
        raise FormulaError(
            f"It is unclear what {node.value or 'if'!r} applies to in {node.label!r}. Put that "
            "part inside I(), as in 'a + I(x > 0)'."
        )


def _check_count(count: int, subject: str) -> None:
    if count > MAX_COLUMNS:
        raise FormulaError(
            f"{subject} expands to {count:,} terms, and the limit is {MAX_COLUMNS:,} columns. "
            "Use fewer variables or a lower order of interaction."
        )


def _needs_arithmetic(node: Node, cause: str) -> FormulaError:
    return FormulaError(f"{node.label!r} {cause}. For arithmetic, write I({node.text}).")


def _not_a_term(literal: Node, within: Node | None) -> FormulaError:
    if within and not isinstance(literal.value, str):
        return _needs_arithmetic(within, f"uses the number {literal.text} as a term")
    return FormulaError(
        f"{literal.text} is not a term. Put arithmetic inside I(), and a column's name in "
        f"backticks, as in `{literal.value}`."
    )
