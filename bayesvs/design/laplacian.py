"""An approximate Cholesky factor of a graph's Laplacian, by Kyng and Sachdeva's sampling.

Eliminating a node links all pairs of its neighbours. Here a random tree stands for those links,
with the same expected weights, so the graph stays connected and its links never multiply. For a
node with two neighbours that is exact.
"""

import numpy as np
from scipy import sparse

from bayesvs.compiled.jit import helper, kernel

_GOLDEN = 0.6180339887498949


class ApproximateCholesky:
    """For the columns of a table of weights, each of whose rows is a node that links them."""

    def __init__(self, table: sparse.csr_array) -> None:
        table = table[np.flatnonzero(np.diff(table.indptr) > 1)]
        n_rows, size = table.shape
        # Rows go first; then the least linked columns, in random order so that chains halve.
        degrees = np.bincount(table.indices, minlength=size)
        self._order = np.argsort(degrees + np.random.default_rng(0).random(size))
        self._places = np.argsort(self._order)

        # Each link is in the list of its earlier node, and names the later one.
        ends, weights = n_rows + self._places[table.indices], table.data.astype(float)
        following = np.arange(1, table.nnz + 1, dtype=np.int64)
        following[table.indptr[1:] - 1] = -1
        heads = np.append(table.indptr[:-1].astype(np.int64), np.full(size, -1))
        lists = heads, following, ends, weights

        self._pivots, self._starts = np.zeros(size), np.zeros(size + 1, dtype=np.int64)
        self._later, self._shares = np.empty(0, dtype=np.int64), np.empty(0)
        scratch = np.zeros(len(heads)), np.empty(size, dtype=np.int64), np.empty(size + 1)
        node = 0
        while node < len(heads):
            room = (0, len(self._later) + 4 * size)
            self._later, self._shares = np.pad(self._later, room), np.pad(self._shares, room)
            node = _eliminate(node, *lists, *self._factor, *scratch)
        self._later -= n_rows

    @property
    def _factor(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self._pivots, self._starts, self._later, self._shares

    def solve(self, sums: np.ndarray) -> np.ndarray:
        """For each column of right-hand sides, the solution that is 0 once in each component."""
        values = sums.take(self._order, axis=0)
        _substitute(values, *self._factor)
        return values.take(self._places, axis=0)


@kernel
def _eliminate(
    first: int,
    heads: np.ndarray,
    following: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    pivots: np.ndarray,
    starts: np.ndarray,
    later: np.ndarray,
    shares: np.ndarray,
    merged: np.ndarray,
    slots: np.ndarray,
    tails: np.ndarray,
) -> int:
    """Eliminate nodes from `first` until the factor may run out of room; return the next."""
    n_rows, chance = len(heads) - len(pivots), 0.5
    for node in range(first, len(heads)):
        column = max(node - n_rows, 0)
        start = starts[column]
        if start + len(pivots) > len(later):
            return node
        count, link = 0, heads[node]
        while link >= 0:
            if merged[ends[link]] == 0:
                later[start + count], slots[count] = ends[link], link
                count += 1
            merged[ends[link]] += weights[link]
            link = following[link]
        _sort_by(merged, later, start, count)
        tails[count] = 0.0
        for i in range(count - 1, -1, -1):
            tails[i] = tails[i + 1] + merged[later[start + i]]

        # Link each neighbour to one heavier neighbour, drawn in proportion to its weight.
        for i in range(count):
            neighbour = later[start + i]
            shares[start + i], merged[neighbour] = merged[neighbour] / tails[0], 0.0
            if i < count - 1:
                chance = (chance + _GOLDEN) % 1.0
                other = later[start + _last_above(tails, chance * tails[i + 1], i + 1, count)]
                link, earlier = slots[i], min(neighbour, other)
                ends[link], weights[link] = max(neighbour, other), shares[start + i] * tails[i + 1]
                following[link], heads[earlier] = heads[earlier], link
        if node >= n_rows:
            pivots[column], starts[column + 1] = tails[0], start + count
    return len(heads)


@helper
def _sort_by(keys: np.ndarray, nodes: np.ndarray, start: int, count: int) -> None:
    """Shell's sort of a stretch of `nodes`, which needs no memory."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 3 else 1
        for i in range(start + gap, start + count):
            node, place = nodes[i], i
            while place >= start + gap and keys[nodes[place - gap]] > keys[node]:
                nodes[place] = nodes[place - gap]
                place -= gap
            nodes[place] = node


@helper
def _last_above(falling: np.ndarray, level: float, low: int, high: int) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if falling[middle] > level else (low, middle)
    return low


@kernel
def _substitute(
    values: np.ndarray,
    pivots: np.ndarray,
    starts: np.ndarray,
    later: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Solve ``L diag(pivots) L' x = values`` in place, where ``L`` has -shares below its ones."""
    size, width = values.shape
    for node in range(size):
        for entry in range(starts[node], starts[node + 1]):
            other, share = later[entry], shares[entry]
            for k in range(width):
                values[other, k] += share * values[node, k]
    for node in range(size - 1, -1, -1):
        inverse = 1 / pivots[node] if pivots[node] > 0 else 0.0
        for k in range(width):
            values[node, k] *= inverse
        for entry in range(starts[node], starts[node + 1]):
            other, share = later[entry], shares[entry]
            for k in range(width):
                values[node, k] += share * values[other, k]
