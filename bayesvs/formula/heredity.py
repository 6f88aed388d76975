"""Which terms need which: a term's parents are the terms that divide it as a monomial."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from bayesvs.formula.algebra import Product
from bayesvs.formula.syntax import Node


def find_parents(products: Sequence[Product], constants: Mapping[str, Any]) -> list[list[int]]:
    """The positions of each term's parents. `constants` has the values of the caller's names."""
    monomials = [_multiply(product, constants) for product in products]
    positions = defaultdict(list)
    for position, monomial in enumerate(monomials):
        positions[frozenset(monomial.items())].append(position)

    def parents(monomial: Counter[str]) -> list[int]:
        if monomial.total() <= 1:
            return []
        if math.prod(power + 1 for power in monomial.values()) > 8 * len(monomials):
            return [position for position, other in enumerate(monomials) if other < monomial]
        choices = [[(base, p) for p in range(power + 1)] for base, power in monomial.items()]
        divisors = list(itertools.product(*choices))[1:-1]
        keys = (frozenset(pair for pair in divisor if pair[1]) for divisor in divisors)
        return sorted(position for key in keys for position in positions.get(key, ()))

    return [parents(monomial) for monomial in monomials]


def _multiply(nodes: Sequence[Node], constants: Mapping[str, Any]) -> Counter[str]:
    monomial: Counter[str] = Counter()
    for node in nodes:
        monomial.update(_monomial(node.ungrouped, constants))
    return monomial


def _monomial(node: Node, constants: Mapping[str, Any]) -> Mapping[str, int]:
    """The power of each base, up to a constant multiple: I(x^2 / 100) is {x: 2}."""

    def number(part: Node) -> float | None:
        part = part.ungrouped
        value = part.value if part.kind == "literal" else constants.get(part.text)
        return value if isinstance(value, int | float) else None

    operator = node.value if node.kind == "binary" else None
    operands = node.children if operator else node.children[1:]
    if number(node) is not None:
        return {}
    if operator == "*" or node.calls("I"):
        return _multiply(operands, constants) or {node.key: 1}
    if operator == "/" and number(operands[1]):
        return _multiply(operands[:1], constants)
    power = 2.0 if node.calls("np.square") else None
    if operator == "^" or node.calls("np.power", "pow"):
        power = number(operands[-1])
    if power and power >= 1 and power % 1 == 0:
        return {base: p * int(power) for base, p in _multiply(operands[:1], constants).items()}
    return {node.key: 1}
