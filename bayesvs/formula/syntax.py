"""The grammar of formulas: R's operators and precedence, with Python's calls and literals.

Python's own parser will not do. It reads ``^`` as XOR, binds ``&`` tighter than ``>``, rejects
names such as ``class``, and overflows the stack on a long sum.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from bayesvs.exceptions import FormulaError

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+(?:_[0-9]{{3}})*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>\.?{_LETTER}(?:{_LETTER}|[0-9.])*)
    |(?P<column>`[^`]*`)
    |(?P<string>{_STRING})
    |(?P<symbol>%in%|%/%|%%|\*\*|//|[<>=!]=|\S)""",
    re.VERBOSE,
)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_NOT, _SUM, _SIGN = 3, 5, 9
_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": 10,
}
_MAX_DEPTH = 60


class Node(NamedTuple):
    """A piece of a formula.

    Attributes
    ----------
    kind : str
        ``literal``, ``name``, ``column`` (a quoted name), ``dot``, ``group``, ``unary``,
        ``binary``, ``sum``, ``call``, ``attribute``, ``index``, ``list``, ``tuple`` or ``dict``.
    value : object
        The literal, name or operator; a sum's signs; a call's keywords, None where positional.
    text : str
        The piece as typed.
    key : str
        The same for every spelling of the piece.
    """

    kind: str
    value: Any
    children: tuple["Node", ...]
    text: str
    key: str
    depth: int = 0

    @property
    def label(self) -> str:
        """The text to show: as typed, less any backticks."""
        return self.value if self.text == self.key == f"`{self.value}`" else unquote(self.text)

    @property
    def ungrouped(self) -> "Node":
        return self.children[0].ungrouped if self.kind == "group" else self

    def calls(self, *functions: str) -> bool:
        """Whether this is a call, with arguments, of one of the named functions."""
        return self.kind == "call" and len(self.children) > 1 and self.children[0].text in functions

    def names(self) -> Iterator[tuple["Node", bool]]:
        """Each name in the piece, and whether it is called."""
        if self.kind in ("name", "column"):
            yield self, False
        for position, child in enumerate(self.children):
            if self.kind == "call" and position == 0 and child.kind == "name":
                yield child, True
            else:
                yield from child.names()


def unquote(text: str) -> str:
    return text.replace("`", "")


def column_node(name: str) -> Node:
    """The node that stands for a column, whatever its name holds."""
    return Node("column", name, (), f"`{name}`", f"`{name}`")


def as_typed(name: str) -> str:
    """A column's name as a formula must spell it."""
    token = _TOKEN.fullmatch(name)
    return name if token and token.lastgroup == "name" else f"`{name}`"


class Formula(NamedTuple):
    """The parts of ``response ~ right_side | absorbed``."""

    response: Node
    right_side: Node
    absorbed: Node | None


def parse_formula(formula: str) -> tuple[Node, Node]:
    response, right_side, absorbed = split_formula(formula)
    if absorbed:
        raise FormulaError("Absorbed effects are not supported. Pass always='C(group)'.")
    return response, right_side


def split_formula(formula: str) -> Formula:
    """Parse a whole formula."""
    parser = _Parser(formula)
    if parser.ahead == "~" or not any(token.text == "~" for token in parser.tokens):
        raise FormulaError(
            f"The formula {_excerpt(formula, 0)!r} has no response. Write it as 'y ~ x1 + x2', "
            "or as 'y ~ .' for all other columns."
        )
    response = parser.expression()
    parser.expect("~")
    right_side = parser.expression(_PRECEDENCE["|"] + 1)
    absorbed = parser.expression(_PRECEDENCE["|"] + 1) if parser.accept("|") else None
    if absorbed and parser.ahead in ("|", "~"):
        raise parser.error(
            "only fixed effects can follow '|'. For instruments, pass treatment='d' and "
            "instruments='z1 + z2'; for clustered errors, pass cluster=."
        )
    parser.expect("")
    response = response.ungrouped
    if response.kind == "sum" and "+" in response.value[1:]:
        raise FormulaError(
            f"The response {response.label!r} could be two responses or their sum. Fit one at a "
            f"time, or write I({response.text})."
        )
    return Formula(response, right_side, absorbed)


def parse(text: str) -> Node:
    """One side of a formula."""
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


def _excerpt(text: str, position: int) -> str:
    start, stop = max(position - 40, 0), position + 40
    return "..." * (start > 0) + text[start:stop] + "..." * (stop < len(text))


class _Token(NamedTuple):
    kind: str | None
    text: str
    start: int


class _Parser:
    """Precedence climbing. A sum is one flat node, so its length costs no stack."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [_Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.tokens.append(_Token("end", "", len(text)))
        self.position = 0
        self.nesting = 0

    @property
    def ahead(self) -> str:
        text = self.tokens[self.position].text
        return "^" if text == "**" else text

    def accept(self, text: str) -> bool:
        found = self.ahead == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(text)

    def expression(self, weakest: int = 0) -> Node:
        self.nesting += 1
        self.check_depth(self.nesting)
        start = self.tokens[self.position].start
        left = self.operand()
        while _PRECEDENCE.get(operator := self.ahead, -1) >= weakest:
            if _PRECEDENCE[operator] == _SUM:
                signs, parts = ["+"], [left]
                while (sign := self.ahead) in ("+", "-"):
                    self.position += 1
                    signs.append(sign)
                    parts.append(self.expression(_SUM + 1))
                left = self.node("sum", "".join(signs), parts, start)
                continue
            if operator in COMPARISONS and left.kind == "binary" and left.value in COMPARISONS:
                raise self.error("comparisons cannot be chained. Write (a < x) & (x < b).")
            self.position += 1
            right = self.expression(_PRECEDENCE[operator] + (operator != "^"))
            left = self.node("binary", operator, [left, right], start)
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        start, operator = self.tokens[self.position].start, self.ahead
        if operator in ("+", "-", "!") or (operator == "~" and self.nesting > 1):
            self.position += 1
            inner = self.expression(_NOT if operator == "!" else _SIGN)
            return self.node("unary", operator, [inner], start)
        node = self.atom()
        while node.kind not in ("literal", "dot"):
            token = self.tokens[self.position]
            if node.kind in ("name", "attribute") and self.accept("("):
                node = self.call(node, start)
            elif self.accept("["):
                node = self.node("index", None, [node, self.expression(_SIGN)], start, "]")
            elif token.kind == "name" and token.text.startswith("."):
                self.position += 1
                node = self.node("attribute", token.text[1:], [node], start)
            else:
                break
        return node

    def atom(self) -> Node:
        kind, text, start = self.tokens[self.position]
        if kind == "end" or (kind == "symbol" and text not in ("(", "[", "{", ".")):
            raise self.unexpected()
        self.position += 1
        if kind in ("name", "column"):
            return Node(kind, unquote(text), (), text, f"`{unquote(text)}`")
        if kind == "number":
            digits = text.rstrip("L").replace("_", "")
            number = int(digits) if digits.isdigit() and len(digits) < 19 else float(digits)
            return Node("literal", number, (), text, repr(float(number)))
        if kind == "string":
            string = re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])
            return Node("literal", string, (), text, repr(string))
        if text == ".":
            return Node("dot", None, (), text, text)
        if text == "[":
            return self.node("list", None, [self.expression() for _ in self.items("]")], start)
        if text == "{":
            pairs = []
            for _ in self.items("}"):
                pairs.append(self.expression(_SIGN))
                self.expect(":")
                pairs.append(self.expression())
            return self.node("dict", None, pairs, start)
        first = self.expression()
        if self.accept(","):
            rest = [self.expression() for _ in self.items(")")]
            return self.node("tuple", None, [first, *rest], start)
        return self.node("group", None, [first], start, ")")._replace(key=first.key)

    def call(self, function: Node, start: int) -> Node:
        keywords: list[str | None] = []
        arguments = []
        for _ in self.items(")"):
            token = self.tokens[self.position]
            named = token.kind == "name" and self.tokens[self.position + 1].text == "="
            keywords.append(token.text.replace(".", "_") if named else None)
            self.position += 2 * named
            arguments.append(self.expression())
        node = self.node("call", tuple(keywords), [function, *arguments], start)
        if function.text != "Q":
            return node
        if [argument.kind for argument in arguments] != ["literal"]:
            raise self.error("Q() takes a column's name in quotes, as in Q('median income').")
        return column_node(str(arguments[0].value))._replace(text=node.text)

    def items(self, closing: str) -> Iterator[None]:
        """Step through a list that commas part; the caller reads each item."""
        while not self.accept(closing):
            yield
            if not self.accept(","):
                self.expect(closing)
                return

    def node(
        self, kind: str, value: Any, children: list[Node], start: int, closing: str | None = None
    ) -> Node:
        if closing:
            self.expect(closing)
        last = self.tokens[self.position - 1]
        depth = 1 + max((child.depth for child in children), default=0)
        self.check_depth(depth)
        key = f"{kind}{value}({','.join(child.key for child in children)})"
        text = self.text[start : last.start + len(last.text)]
        return Node(kind, value, tuple(children), text, key, depth)

    def check_depth(self, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise self.error(f"it nests over {_MAX_DEPTH} deep. Compute that part as a column.")

    def unexpected(self, wanted: str = "") -> FormulaError:
        kind, text, _ = self.tokens[self.position]
        if kind == "end":
            return self.error(f"it ends where {repr(wanted) if wanted else 'a term'} should come.")
        if text == "$":
            return self.error("'$' is not needed. Name the column alone, without its frame.")
        before = [token.text for token in self.tokens[: self.position]]
        in_brackets = before.count("[") > before.count("]") and text in (":", ",")
        if in_brackets or text in ("if", "for", "@"):
            return self.error(
                f"{text!r} is Python that a formula does not take. Compute that part as a column, "
                "or in a function of your own."
            )
        if text in ("`", "'", '"'):
            return self.error(f"the quote {text} is never closed.")
        return self.error(
            f"{text!r} is out of place. Join terms with +, and put backticks around a name that "
            "has spaces or symbols, as in `median income`."
        )

    def error(self, cause: str) -> FormulaError:
        near = _excerpt(self.text, self.tokens[self.position].start)
        return FormulaError(f"Cannot read {near!r}: {cause}")
