"""What all kernels share: models as bits, the rules that allow them, and the evidence table."""

from typing import Any, NamedTuple

import numpy as np

from bayesvs.engines.jit import helper, inlined
from bayesvs.engines.simd import WIDTH, load, reinterpret, store

DEGREE = 7
_MANTISSA, _ONE = 2**52 - 1, 1023 << 52  # bits of a float


class Rules(NamedTuple):
    """The allowed models and their prior, as arrays. `ModelSpace` builds it.

    ``bounds[t]`` cuts three runs out of `links`: the terms that ``t`` needs, those that need it,
    and the other members of each dependent set that it is in, each set closed by -1.
    """

    starts: np.ndarray
    bounds: np.ndarray
    links: np.ndarray
    fixed: np.ndarray  # 1 for a term that is in every model, -1 for one that is in none
    max_terms: int
    max_columns: int
    log_size: np.ndarray
    log_odds: np.ndarray


class Table(NamedTuple):
    """A prior's functions of (k, q), as polynomial pieces in ``x = 1 + scale[k] (1/q - 1)``.

    The pieces split each power of two evenly, so the leading bits of x are the piece's number
    and the rest are the position in it. No logarithm is needed.
    """

    evidence: np.ndarray
    shrinkage: np.ndarray  # a row for E[s] and one for E[s^2]; no rows when s is one number
    scale: np.ndarray
    first: np.ndarray
    digits: int  # each power of two has 2^digits pieces
    min_q: float


@inlined
def holds(models: np.ndarray, at: int, term: int) -> bool:
    """Whether the model whose words start at `at` holds the term."""
    return (models[at + (term >> 6)] >> (term & 63)) & 1 == 1


@helper
def toggle(models: np.ndarray, at: int, term: int) -> None:
    models[at + (term >> 6)] ^= np.int64(1) << (term & 63)


@inlined
def may_add(rules: Rules, models: np.ndarray, at: int, term: int, size: int, k: int) -> bool:
    """Whether an allowed model of `size` terms and `k` columns stays allowed with the term."""
    width = rules.starts[term + 1] - rules.starts[term]
    if rules.fixed[term] < 0 or size >= rules.max_terms or k + width > rules.max_columns:
        return False
    for link in range(rules.bounds[term, 0], rules.bounds[term, 1]):
        if not holds(models, at, rules.links[link]):
            return False
    complete = True
    for link in range(rules.bounds[term, 2], rules.bounds[term, 3]):
        if rules.links[link] >= 0:
            complete &= holds(models, at, rules.links[link])
        elif complete:
            return False
        else:
            complete = True
    return True


@inlined
def may_drop(rules: Rules, model: np.ndarray, term: int) -> bool:
    for link in range(rules.bounds[term, 1], rules.bounds[term, 2]):
        if holds(model, 0, rules.links[link]):
            return False
    return rules.fixed[term] <= 0


@helper
def model_size(rules: Rules, model: np.ndarray) -> tuple[int, int]:
    """Its terms and its columns."""
    size = k = 0
    for term in range(len(rules.fixed)):
        if holds(model, 0, term):
            size, k = size + 1, k + rules.starts[term + 1] - rules.starts[term]
    return size, k


@helper
def prior_log_odds(rules: Rules, model: np.ndarray, term: int, size: int, k: int) -> float:
    """For the term being in, given the rest of the model; infinite where a rule decides."""
    if holds(model, 0, term):
        if not may_drop(rules, model, term):
            return np.inf
        size -= 1
    elif not may_add(rules, model, 0, term, size, k):
        return -np.inf
    return rules.log_size[size + 1] - rules.log_size[size] + rules.log_odds[term]


@helper
def random_swap(rules: Rules, model: np.ndarray, rng: np.random.Generator) -> tuple[int, int]:
    """A random term that is in and one that is out; or -1 twice, if they may not trade places."""
    n_terms = len(rules.fixed)
    for _ in range(4 * n_terms):
        gone, come = int(rng.random() * n_terms), int(rng.random() * n_terms)
        if holds(model, 0, gone) and not holds(model, 0, come):
            allowed = may_drop(rules, model, gone)
            toggle(model, 0, gone)
            size, k = model_size(rules, model)
            allowed &= may_add(rules, model, 0, come, size, k)
            toggle(model, 0, gone)
            return (gone, come) if allowed else (-1, -1)
    return -1, -1


@helper
def residual_sum(factor: np.ndarray, beta: np.ndarray) -> float:
    """``|y - X beta|^2``, from the triangular factor of ``[X y]``."""
    columns, total = factor.shape[1] - 1, 0.0
    for i in range(len(factor)):
        residual = factor[i, columns]
        for j in range(np.uint64(i), np.uint64(columns)):
            residual -= factor[i, j] * beta[j]
        total += residual**2
    return total


@helper
def keep_draw(
    model: np.ndarray, state: np.ndarray, models: np.ndarray, states: np.ndarray, row: int
) -> None:
    for word in range(len(model)):
        models[row, word] = model[word]
    for place in range(len(state)):
        states[row, place] = state[place]


@inlined
def locate(table: Table, scale: Any, first: Any, q: Any) -> tuple[Any, Any]:
    """Where q's piece starts, and q's position in it, from 0 to 1. For numbers or vectors."""
    bits = reinterpret(1.0 + scale * (1.0 / q - 1.0))
    position = reinterpret((bits << table.digits) & _MANTISSA | _ONE) - 1.0
    return (first + (bits >> 52 - table.digits)) << 3, position


@inlined
def log_marginal(table: Table, k: int, q: float) -> float:
    start, position = locate(table, table.scale[k], table.first[k], min(max(q, table.min_q), 1.0))
    value = 0.0
    for power in range(DEGREE + 1):
        value = value * position + table.evidence[np.uint64(start + power)]
    return value


@inlined
def rotate(rows: np.ndarray, upper: int, pivot: int, start: int, stop: int) -> None:
    """Give rows `upper` and ``upper + 1`` the rotation that zeroes the lower one at `pivot`.

    It works in whole vectors, so the rows must have room past `stop`.
    """
    a, b = rows[upper, pivot], rows[upper + 1, pivot]
    if b != 0.0:
        inverse = 1.0 / np.sqrt(a * a + b * b)
        cos, sin = a * inverse, b * inverse
        for j in range(start, stop, WIDTH):
            above, below = load(rows, upper, j), load(rows, upper + 1, j)
            store(rows, upper, j, cos * above + sin * below)
            store(rows, upper + 1, j, cos * below - sin * above)
        rows[upper + 1, pivot] = 0.0


@helper
def cholesky(matrix: np.ndarray, order: int, rows: int, least: float) -> float:
    """Overwrite the lower triangle with L, and each row past `order` with L^-1 times it.

    Pivots are kept at or above `least`. Returns the smallest.
    """
    smallest = np.inf
    for j in range(order):
        inverse = 1.0
        for i in range(j, rows):
            value = matrix[i, j]
            for earlier in range(np.uint64(j)):
                value -= matrix[i, earlier] * matrix[j, earlier]
            if i == j:
                smallest = min(smallest, value)
                value = max(value, least)
                inverse = 1.0 / np.sqrt(value)
            matrix[i, j] = value * inverse
    return smallest
