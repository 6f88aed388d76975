"""Branch and bound for the models of least residual sum of squares.

A node has some terms fixed in, and a triangular factor of the free columns given those. Its
leading terms make nested models, which are read off. Child j fixes the first j free terms and
drops the next. No model under a child fits better than the child's largest, and with the free
terms sorted from most to least needed, that bound cuts off the big subtrees first.
"""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, kernel
from bayesvs.compiled.linear_algebra import rotate
from bayesvs.compiled.simd import WIDTH, lane_sum, load, store
from bayesvs.search.rules import Rules, holds, may_add, toggle


class BoundSearch(NamedTuple):
    """The stack of nodes, by depth, and the best models so far, by size and extra columns."""

    factors: np.ndarray  # row and column i are the free column i; then comes y
    columns: np.ndarray
    costs: np.ndarray  # a lower bound on what dropping each column's term adds to the RSS
    nodes: np.ndarray
    bounds: np.ndarray  # the RSS with every free column in
    models: np.ndarray
    term_of: np.ndarray
    rank_of: np.ndarray  # by term: lower for a parent than for its children
    min_pivots: np.ndarray
    inverse: np.ndarray
    by_term: np.ndarray
    ceilings: np.ndarray  # the RSS to beat, which a model with fewer columns may have set
    best_rss: np.ndarray
    best_models: np.ndarray
    status: np.ndarray


FREE, CURSOR, SIZE, K = range(4)  # in BoundSearch.nodes; the last two are as at the cursor
DEPTH, WORK, FRESH = range(3)  # in BoundSearch.status


@kernel
def explore(rules: Rules, search: BoundSearch, until: int) -> None:
    """Go on until the search is done, when its depth is -1, or its work has reached `until`."""
    nodes, status = search.nodes, search.status
    while status[DEPTH] >= 0 and status[WORK] < until:
        depth = status[DEPTH]
        if status[FRESH]:
            status[FRESH] = 0
            _sort(rules, search, depth)
            _read_off(rules, search, depth)
        # Children are taken from the last, whose small subtrees tighten the ceilings cheaply.
        cursor, model = nodes[depth, CURSOR], search.models[depth]
        if cursor == 0:
            status[DEPTH] -= 1
            continue
        term = search.term_of[search.columns[depth, cursor - 1]]
        width = rules.starts[term + 1] - rules.starts[term]
        if holds(model, 0, term):
            toggle(model, 0, term)
            nodes[depth, SIZE] -= 1
            nodes[depth, K] -= width
        cursor = nodes[depth, CURSOR] = cursor - width
        size, extra = nodes[depth, SIZE], nodes[depth, K] - nodes[depth, SIZE]
        bound = search.bounds[depth] + search.costs[depth, cursor]
        most = min(size + nodes[depth, FREE] - cursor - width, len(search.ceilings) - 1)
        for final in range(size + 1, most + 1):
            if bound < search.ceilings[final, extra]:
                _descend(rules, search, depth, term)
                break
        status[WORK] += 20


@helper
def _descend(rules: Rules, search: BoundSearch, depth: int, dropped: int) -> None:
    """Push the child that fixes the columns before the cursor and drops a term and its children."""
    parent, child, nodes = search.factors[depth], search.factors[depth + 1], search.nodes
    cursor, free = nodes[depth, CURSOR], 0
    rows = nodes[depth, FREE] - cursor
    for j in range(rows):
        column = search.columns[depth, cursor + j]
        term = search.term_of[column]
        goes = term == dropped
        for link in range(rules.bounds[term, 0], rules.bounds[term, 1]):
            goes |= rules.links[link] == dropped
        if not goes:
            for i in range(rows):
                child[i, free] = parent[cursor + i, cursor + j]
            search.columns[depth + 1, free] = column
            free += 1
    for i in range(rows):
        child[i, free] = parent[cursor + i, cursor + rows]
    for j in range(free):
        for i in range(j + rows - free - 1, j - 1, -1):
            rotate(child, i, j, j, free + 1)
    search.bounds[depth + 1] = search.bounds[depth]
    for i in range(free, rows):
        search.bounds[depth + 1] += child[i, free] ** 2
    nodes[depth + 1, FREE], nodes[depth + 1, SIZE] = free, nodes[depth, SIZE]
    nodes[depth + 1, K] = nodes[depth, K]
    for word in range(search.models.shape[1]):
        search.models[depth + 1, word] = search.models[depth, word]
    search.status[DEPTH], search.status[FRESH] = depth + 1, 1
    search.status[WORK] += 3 * rows * (rows + 20)


@helper
def _sort(rules: Rules, search: BoundSearch, depth: int) -> None:
    """Find what dropping each term costs, and put the free terms in falling order of that."""
    factor, columns, costs = search.factors[depth], search.columns[depth], search.costs[depth]
    free, inverse = search.nodes[depth, FREE], search.inverse
    by_term, sound = search.by_term, True
    for j in range(free):
        by_term[search.term_of[columns[j]]] = 0.0
        sound &= factor[j, j] ** 2 > max(1e-14, search.min_pivots[columns[j]])
    # Dropping a column adds b^2 / V. Near singularity that is unreliable, and the bound stays 0.
    for i in range(free - 1, -1 if sound else free, -1):
        scale, coefficient, variance = -1.0 / factor[i, i], factor[i, free], 0.0
        for j in range(0, free, WIDTH):
            total = load(inverse, free, j) * 0.0
            for later in range(i + 1, min(j + WIDTH, free)):
                total = total + factor[i, later] * load(inverse, later, j)
            store(inverse, i, j, total * scale)
            variance += lane_sum(total * total)
        for later in range(i + 1, free):
            coefficient -= factor[i, later] * costs[later]
        inverse[i, i], costs[i] = -scale, -scale * coefficient
        term, cost = search.term_of[columns[i]], coefficient**2 / (1 + variance) * (1 - 1e-7)
        by_term[term] = max(by_term[term], cost)
        for link in range(rules.bounds[term, 0], rules.bounds[term, 1]):
            by_term[rules.links[link]] = max(by_term[rules.links[link]], cost)
    search.status[WORK] += free**2 * (free + 40) // 4 * sound

    for j in range(free):
        costs[j] = by_term[search.term_of[columns[j]]]
        rank = search.rank_of[search.term_of[columns[j]]]
        for i in range(j - 1, -1 if sound else j, -1):
            in_order = rank >= search.rank_of[search.term_of[columns[i]]]
            if costs[i] > costs[i + 1] or (costs[i] == costs[i + 1] and in_order):
                break
            costs[i], costs[i + 1] = costs[i + 1], costs[i]
            columns[i], columns[i + 1] = columns[i + 1], columns[i]
            for row in range(i + 2):
                factor[row, i], factor[row, i + 1] = factor[row, i + 1], factor[row, i]
            rotate(factor, i, i, i, free + 1)
            search.status[WORK] += 3 * free + 40


@helper
def _read_off(rules: Rules, search: BoundSearch, depth: int) -> None:
    """Take the leading terms in turn, as far as is allowed, and record the models that win."""
    factor, model, node = search.factors[depth], search.models[depth], search.nodes[depth]
    rss, cursor = search.inverse[0], 0
    rss[node[FREE]] = search.bounds[depth]
    for j in range(node[FREE] - 1, -1, -1):
        rss[j] = rss[j + 1] + factor[j, node[FREE]] ** 2
    allowed = True
    while allowed and cursor < node[FREE]:
        term = search.term_of[search.columns[depth, cursor]]
        width = rules.starts[term + 1] - rules.starts[term]
        allowed = may_add(rules, model, 0, term, node[SIZE], node[K])
        for j in range(cursor, cursor + width):
            allowed &= factor[j, j] ** 2 >= search.min_pivots[search.columns[depth, j]]
        cursor += width
        if allowed:
            toggle(model, 0, term)
            node[SIZE] += 1
            node[K] += width
            size, extra, found = node[SIZE], node[K] - node[SIZE], rss[cursor]
            if found < search.best_rss[size, extra]:
                search.best_rss[size, extra] = found
                for word in range(len(model)):
                    search.best_models[size, extra, word] = model[word]
                for wider in range(extra, search.ceilings.shape[1]):
                    search.ceilings[size, wider] = min(search.ceilings[size, wider], found)
    node[CURSOR] = cursor
