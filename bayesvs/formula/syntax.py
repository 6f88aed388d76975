"""The grammar of formulas: R's operators and precedence, with Python's calls and literals.

Python's own parser will not do. It reads ``^`` as XOR, binds ``&`` tighter than ``>``, rejects
names such as ``class``, and overflows the stack on a long sum.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from bayesvs.exceptions import FormulaError
from bayesvs.formula.embedded import as_function
from bayesvs.formula.tokens import NAME, Tokens

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_PYTHON_NOT, _BAR, _R_NOT, _SUM, _SIGN = 3, 4, 6, 8, 12
_PRECEDENCE = {
    "or": 1,
    "and": 2,
    "|": _BAR,
    "&": 5,
    **dict.fromkeys((*_COMPARISONS, "in", "not in", "is", "is not"), 7),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 9),
    **dict.fromkeys(("%in%", "%%", "%/%"), 10),
    ":": 11,
    "^": 13,
}
_BRACKETS = {"(": (")", "tuple"), "[": ("]", "list"), "{": ("}", "set")}
_MAX_DEPTH = 60


class Node(NamedTuple):
    """A piece of a formula.

    Attributes
    ----------
    kind : str
        ``literal``, ``name``, ``column`` (a quoted name), ``dot``, ``group``, ``unary``,
        ``binary``, ``sum``, ``conditional``, ``call``, ``attribute``, ``index``, ``slice``,
        ``columns`` (R's ``M[, j]``), ``list``, ``tuple``, ``set``, ``dict`` or ``python``.
    value : object
        The literal, name or operator; a sum's signs; a call's keywords, None where positional;
        for ``python``, the source of a function of the children.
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
        is_call = self.kind == "call" and len(self.children) > 1
        return is_call and self.children[0].kind == "name" and self.children[0].value in functions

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


def literal_node(value: Any, text: str = "") -> Node:
    key = repr(float(value) if isinstance(value, int) else value)
    return Node("literal", value, (), text, key)


def as_typed(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if re.fullmatch(NAME, name) else f"`{name}`"


class Formula(NamedTuple):
    """The parts of ``response ~ right_side | absorbed``."""

    response: Node
    right_side: Node
    absorbed: Node | None


def split_formula(formula: str) -> Formula:
    """Parse a whole formula."""
    parser = _Parser(formula)
    if parser.ahead == "~" or not any(token.text == "~" for token in parser.tokens):
        raise parser.error(
            "it has no response. Write it as 'y ~ x1 + x2', or as 'y ~ .' for all other columns."
        )
    response = parser.expression().ungrouped
    parser.expect("~")
    right_side = parser.expression(_BAR + 1)
    absorbed = parser.expression(_BAR + 1) if parser.accept("|") else None
    if absorbed and parser.ahead in ("|", "~"):
        raise parser.error(
            "only fixed effects can follow '|'. For instruments, pass treatment='d' and "
            "instruments='z1 + z2'; for clustered errors, pass cluster=."
        )
    parser.expect("")
    _check_response(response)
    return Formula(response, right_side, absorbed)


def _check_response(response: Node) -> None:
    if response.kind == "sum" and "+" in response.value[1:]:
        raise FormulaError(
            f"The response {response.label!r} could be two responses or their sum. Fit one at a "
            f"time, or write I({response.text}). For a logit's or probit's successes and failures, "
            "write cbind(successes, failures)."
        )
    if response.kind in ("sum", "binary"):
        first = response.children[0]
        if response.kind == "sum" or response.text[len(first.text) :].lstrip().startswith("**"):
            raise FormulaError(
                f"The response {response.label!r} is arithmetic in R, but {first.label!r} alone "
                f"in patsy. For the arithmetic, write I({response.text})."
            )


def parse(text: str) -> Node:
    """One side of a formula."""
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


class _Parser(Tokens):
    """Precedence climbing. A sum is one flat node, so its length costs no stack."""

    nesting = 0
    # False in a subscript and in a dict, where a colon is Python's.
    colon_is_operator = True

    def item(self, colon_is_operator: bool = True) -> Node:
        """What stands in brackets or between commas, which may be a conditional or a lambda."""
        start = self.peek().start
        # A column may be named lambda.
        if self.ahead == "lambda" and self.peek(1).kind == "name":
            rest = [(position, self.tokens[position].text) for position in self.rest_of_brackets()]
            colon = next((position for position, text in rest if text == ":"), rest[-1][0])
            ends = (position for position, text in rest if text == "," and position > colon)
            return self.python(start, next(ends, rest[-1][0]))
        outer, self.colon_is_operator = self.colon_is_operator, colon_is_operator
        node = self.expression()
        if self.accept("if"):
            self.nesting += 1
            test = self.expression()
            self.expect("else")
            node = self.node("conditional", None, [node, test, self.item()], start)
            self.nesting -= 1
        self.colon_is_operator = outer
        return node

    def operator(self) -> str:
        pair = f"{self.ahead} {self.peek(1).text}"
        if pair in _PRECEDENCE:
            return pair
        return "" if self.ahead == ":" and not self.colon_is_operator else self.ahead

    def expression(self, weakest: int = 0) -> Node:
        self.nesting += 1
        self.check_depth(self.nesting)
        start = self.peek().start
        left = self.operand()
        while _PRECEDENCE.get(operator := self.operator(), -1) >= weakest:
            if _PRECEDENCE[operator] == _SUM:
                signs, parts = ["+"], [left]
                while (sign := self.ahead) in ("+", "-"):
                    self.position += 1
                    signs.append(sign)
                    parts.append(self.expression(_SUM + 1))
                left = self.node("sum", "".join(signs), parts, start)
                continue
            if operator in _COMPARISONS and left.kind == "binary" and left.value in _COMPARISONS:
                raise self.error("comparisons cannot be chained. Write (a < x) & (x < b).")
            self.position += len(operator.split())
            right = self.expression(_PRECEDENCE[operator] + (operator != "^"))
            left = self.node("binary", operator, [left, right], start)
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        start, operator = self.peek().start, self.ahead
        is_not = operator == "not" and (self.peek(1).kind == "name" or self.peek(1).text == "(")
        if is_not or operator in ("+", "-", "!") or (operator == "~" and self.nesting > 1):
            self.position += 1
            inner = self.expression({"not": _PYTHON_NOT, "!": _R_NOT}.get(operator, _SIGN))
            return self.node("unary", operator, [inner], start)
        node = self.atom()
        while node.kind != "dot" and (node.kind != "literal" or isinstance(node.value, str)):
            token = self.peek()
            if self.ahead == "(" and self.is_callable(node):
                node = self.call(node, start)
            elif self.accept("["):
                node = self.subscript(node, start)
            elif token.text == "$" and self.peek(1).kind in ("name", "column"):
                key = literal_node(unquote(self.peek(1).text))
                self.position += 2
                node = self.node("index", None, [node, key], start)
            elif token.kind == "name" and token.text.startswith("."):
                self.position += 1
                node = self.node("attribute", token.text[1:], [node], start)
            else:
                break
        return node

    @staticmethod
    def is_callable(node: Node) -> bool:
        is_lambda = node.ungrouped.kind == "python"
        return is_lambda or node.kind in ("name", "attribute", "index", "call")

    def atom(self) -> Node:
        kind, text, start = token = self.peek()
        if kind == "end" or (kind == "symbol" and text not in (*_BRACKETS, ".", "...")):
            raise self.unexpected()
        self.position += 1
        if kind in ("name", "column"):
            # R's lag is the one function whose package changes its meaning.
            is_ours = kind == "name" and text != "stats::lag"
            name = text.rpartition("::")[2] if is_ours else unquote(text)
            return Node(kind, name, (), text, f"`{name}`")
        if kind in ("number", "string"):
            return literal_node(token.literal, text)
        if kind == "f_string":
            return self.python(start, self.position)
        if text in _BRACKETS:
            return self.brackets(*_BRACKETS[text], start)
        return Node("dot", None, (), text, text) if text == "." else literal_node(..., text)

    def brackets(self, closing: str, kind: str, start: int) -> Node:
        if comprehension := self.comprehension(start):
            return comprehension
        items = []
        for _ in self.commas(closing):
            items.append(self.item(colon_is_operator=closing != "}"))
            if closing == "}" and (kind == "dict" or (len(items) == 1 and self.ahead == ":")):
                self.expect(":")
                kind = "dict"
                items.append(self.item())
        if kind == "tuple" and len(items) == 1 and self.peek(-2).text != ",":
            return self.node("group", None, items, start)._replace(key=items[0].key)
        return self.node("dict" if kind == "set" and not items else kind, None, items, start)

    def comprehension(self, start: int) -> Node | None:
        """The brackets that open at `start`, if they hold a comprehension."""
        if "for" not in self.text:
            return None
        rest = self.rest_of_brackets()
        words = [self.tokens[position].text for position in rest]
        if "for" in words[1:] and "in" in words[words.index("for", 1) :]:
            return self.python(start, min(rest[-1] + 1, len(self.tokens) - 1))
        return None

    def python(self, start: int, end: int) -> Node:
        """The text from `start` to the token at position `end`, for Python to run."""
        try:
            source, arguments = as_function(self.text[start : self.tokens[end - 1].stop])
        except (SyntaxError, ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise self.error(f"in its lambda, comprehension or f-string, {cause}.") from None
        self.position = end
        return self.node("python", source, [parse(argument) for argument in arguments], start)

    def subscript(self, owner: Node, start: int) -> Node:
        if self.accept(","):
            columns = self.item()
            self.expect("]")
            return self.node("columns", None, [owner, columns], start)
        first = self.peek().start
        keys = [self.slice() for _ in self.commas("]")]
        if len(keys) != 1:
            keys = [self.node("tuple", None, keys, first)]
        return self.node("index", None, [owner, *keys], start)

    def slice(self) -> Node:
        start = self.peek().start
        parts: list[Node] = []
        while not parts or (len(parts) < 3 and self.accept(":")):
            is_absent = self.ahead == ":" or (parts and self.ahead in (",", "]"))
            parts.append(literal_node(None) if is_absent else self.item(colon_is_operator=False))
        return parts[0] if len(parts) == 1 else self.node("slice", None, parts, start)

    def call(self, function: Node, start: int) -> Node:
        opening = self.peek().start
        self.expect("(")
        generator = self.comprehension(opening)
        keywords: list[str | None] = [None] if generator else []
        arguments = [generator] if generator else []
        for _ in () if generator else self.commas(")"):
            token = self.peek()
            is_named = token.kind == "name" and self.peek(1).text == "="
            is_starred = token.text in ("*", "**")
            keywords.append(token.text.replace(".", "_") if is_named or is_starred else None)
            self.position += 2 * is_named + is_starred
            arguments.append(self.item())
        node = self.node("call", tuple(keywords), [function, *arguments], start)
        if function.text == "Q" and [argument.kind for argument in arguments] == ["literal"]:
            return column_node(str(arguments[0].value))._replace(text=node.text)
        return node

    def commas(self, closing: str) -> Iterator[None]:
        """Step through a list that commas part; the caller reads each item."""
        while not self.accept(closing):
            yield
            if not self.accept(","):
                self.expect(closing)
                return

    def node(self, kind: str, value: Any, children: list[Node], start: int) -> Node:
        depth = 1 + max((child.depth for child in children), default=0)
        self.check_depth(depth)
        key = f"{kind}{value}({','.join(child.key for child in children)})"
        return Node(kind, value, tuple(children), self.text[start : self.peek(-1).stop], key, depth)

    def check_depth(self, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise self.error(f"it nests over {_MAX_DEPTH} deep. Compute that part as a column.")
