"""What an expression reads of the row itself: ``diff(x)`` reads its ``x``, and ``lag(x)`` not."""

import re
from collections.abc import Collection, Iterable, Iterator

from bayesvs.formula.syntax import Node

# Wherever a lag stands in or around these, a row's own value takes part.
_OF_ALL_ROWS = ("ave", "rank")


def is_made_from(node: Node, source: Node, columns: Collection[str], lags: bool = False) -> bool:
    """Whether a row's value depends on its own `source`, or on the one column behind that.

    `columns` are the data's names. With `lags`, other rows' values count too.
    """
    pieces = list(_pieces(node) if lags else _own_pieces(node))
    if any(piece.key == source.key for piece in pieces):
        return True
    behind = _named(_pieces(source), columns)
    is_plain = len(behind) == 1 and behind == _named(_own_pieces(source), columns)
    return is_plain and behind <= _named(pieces, columns)


def _is_shift(node: Node) -> bool:
    """Whether this takes other rows' values alone, as ``lag(x, 1:2)`` and ``x.shift(1)`` do."""
    if node.kind != "call":
        return False
    is_method = node.children[0].text.endswith(".shift")
    if not (is_method or node.calls("lag", "lead")):
        return False
    arguments = list(zip(node.value, node.children[1:], strict=True))[not is_method :]
    distances = [value for name, value in arguments if name in ("k", "periods")]
    distances += [value for name, value in arguments[:1] if name is None]
    return not any(re.search(r"\b0\b|^-\d+ *: *\d", distance.text) for distance in distances)


def _operands(node: Node) -> tuple[Node, ...]:
    """The children, less the ``by`` and ``time`` that only say which rows are meant."""
    return node.children[1:2] if node.calls("lag", "lead", "diff") else node.children


def _pieces(node: Node) -> Iterator[Node]:
    yield node
    for child in _operands(node):
        yield from _pieces(child)


def _own_pieces(node: Node, is_shifted: bool = False) -> Iterator[Node]:
    if node.calls(*_OF_ALL_ROWS):
        yield from _pieces(node)
        return
    if not is_shifted:
        yield node
    for child in _operands(node):
        yield from _own_pieces(child, is_shifted or _is_shift(node))


def _named(pieces: Iterable[Node], columns: Collection[str]) -> set[str]:
    """The columns that these pieces name: bare, before a method, or as in ``frame['x']``."""
    names = set()
    for piece in pieces:
        if piece.kind == "index" and piece.children[1].kind == "literal":
            names.add(piece.children[1].value)
        elif piece.kind in ("name", "column", "attribute"):
            names |= {piece.value} if piece.value in columns else set(piece.value.split("."))
    return names.intersection(columns)
