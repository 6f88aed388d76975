"""One chain's model: what flipping a term would do to its weight, and how to flip it."""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, inlined
from bayesvs.compiled.linear_algebra import cholesky
from bayesvs.compiled.simd import WIDTH, aligned, load, store
from bayesvs.linear.collapsed.basis import (
    TRUSTED,
    WORK,
    Y_LOADINGS,
    Basis,
    Columns,
    K,
    clear,
    dot,
    new_basis,
    pop,
    project,
    push,
    remove,
)
from bayesvs.linear.collapsed.tableau import pivot_on
from bayesvs.linear.evidence_lookup import EvidenceTable, log_marginal
from bayesvs.search.rules import Rules, holds, may_add, may_drop, toggle

# What a look-up, an exponential and a random number cost, in multiplications.
_ODDS_WORK = 200


class Weights(NamedTuple):
    """All that decides a model's posterior weight."""

    columns: Columns
    first_tableau: np.ndarray  # if not empty, chains keep a tableau, and of a basis only k and RSS
    rules: Rules
    table: EvidenceTable
    log_factors: np.ndarray  # by term, from both priors
    min_pivots: np.ndarray
    determinant_power: float
    min_q: float  # a residual share below this is off the table


class Chain(NamedTuple):
    model: np.ndarray
    basis: Basis
    tableau: np.ndarray
    counts: np.ndarray
    scores: np.ndarray
    clocks: np.ndarray  # by term: the uniform number that decides its next flip
    # Scratch space.
    block: np.ndarray
    odds: np.ndarray
    before: np.ndarray
    proposal: np.ndarray


SIZE, OVERFLOW = range(2)  # in Chain.counts
TOO_LARGE, TOO_GOOD = 1, 2  # the ways in which a model can be off the table
MARGINAL, REST = range(2)  # in Chain.scores: log_marginal, and the rest of the log weight


def new_chain(weights: Weights, model: np.ndarray) -> Chain:
    """A chain at this model, once `rebuild` has fitted it."""
    widest = np.diff(weights.rules.starts).max()
    return Chain(
        model=model.copy(),
        basis=new_basis(weights.columns, len(weights.table.scale)),
        tableau=aligned(*weights.first_tableau.shape),
        counts=np.zeros(2, dtype=np.int64),
        scores=np.zeros(2),
        clocks=np.empty(len(weights.log_factors)),
        block=np.empty((widest + 1, widest)),
        odds=np.empty(len(weights.log_factors)),
        before=np.empty_like(model),
        proposal=np.empty_like(model),
    )


@inlined
def log_weight(weights: Weights, chain: Chain) -> float:
    return chain.scores[MARGINAL] + chain.scores[REST] + weights.rules.log_size[chain.counts[SIZE]]


@helper
def log_change(weights: Weights, chain: Chain, term: int) -> float:
    """What the term's flip adds to the log weight, but for the prior on sizes; -inf if barred."""
    rules, basis, tableau = weights.rules, chain.basis, chain.tableau
    k, first, is_in = basis.tallies[K], rules.starts[term], holds(chain.model, 0, term)
    width, sign = rules.starts[term + 1] - first, -1 if is_in else 1
    if is_in:
        if not may_drop(rules, chain.model, term):
            return -np.inf
    elif not may_add(rules, chain.model, 0, term, chain.counts[SIZE], k):
        return -np.inf
    if k + sign * width >= len(weights.table.scale):
        chain.counts[OVERFLOW] |= TOO_LARGE
        return -np.inf

    if len(tableau) and width == 1 and not weights.determinant_power:
        along_y = tableau[len(tableau) - 2, first]
        q, log_det = basis.rss[0] - along_y**2 / tableau[first, first], 0.0
    else:
        q, log_det = _after_flip(weights, chain, first, width, sign)
        if log_det == -np.inf:
            return -np.inf
    if q < weights.min_q:
        chain.counts[OVERFLOW] |= TOO_GOOD
    basis.tallies[WORK] += _ODDS_WORK
    change = log_marginal(weights.table, k + sign * width, q) - chain.scores[MARGINAL]
    return change + sign * weights.log_factors[term] - weights.determinant_power * log_det


@helper
def _after_flip(
    weights: Weights, chain: Chain, first: int, width: int, sign: int
) -> tuple[float, float]:
    """The RSS once these columns have come or gone, and the change in ``log|X'X|``.

    With b the coefficients of those that go, and V their block of ``(X'X)^-1``, the RSS grows by
    ``b'V^-1 b``. The change is -inf if the model would be singular.
    """
    basis, tableau, block = chain.basis, chain.tableau, chain.block
    k, rss, root = basis.tallies[K], basis.rss[0], basis.root
    if len(tableau):
        for i in range(width):
            block[width, i] = tableau[len(tableau) - 2, first + i]
            for j in range(i + 1):
                block[i, j] = sign * tableau[first + i, first + j]
    elif sign < 0:
        for i in range(width):
            row = basis.place[first + i]
            block[width, i] = dot(root, row, basis.vectors, Y_LOADINGS, k)
            for j in range(i + 1):
                block[i, j] = dot(root, row, root, basis.place[first + j], k)
    else:
        pivot, along_y = project(weights.columns, basis, first)
        q = rss - along_y**2 / pivot
        if width == 1 and pivot > 0 and pivot * q > 10 * TRUSTED * rss:
            return q, np.log(pivot) if weights.determinant_power else 0.0
        return _try_columns(weights.columns, basis, weights.min_pivots, first, width)

    basis.tallies[WORK] += width * width * (k + width)
    cholesky(block, width, width + 1, 1e-100)
    log_det = 0.0
    for i in range(width):
        rss -= sign * block[width, i] ** 2
        log_det += 2.0 * np.log(block[i, i]) if weights.determinant_power else 0.0
    return rss, log_det


@helper
def _try_columns(
    columns: Columns, basis: Basis, min_pivots: np.ndarray, first: int, width: int
) -> tuple[float, float]:
    """The RSS with these columns added, and the sum of their log pivots: -inf if singular."""
    k, rss, log_det = basis.tallies[K], basis.rss[0], 0.0
    for column in range(first, first + width):
        pivot = push(columns, basis, column)
        if not pivot > min_pivots[column]:
            log_det = -np.inf
            break
        log_det += np.log(pivot)
    q = basis.rss[0]
    while basis.tallies[K] > k:
        pop(basis)
    basis.rss[0] = rss
    return q, log_det


@helper
def flip(weights: Weights, chain: Chain, term: int) -> None:
    toggle(chain.model, 0, term)
    smallest = _update(weights, chain, term)
    # Removing a column that others nearly span cancels most digits of their rows.
    if smallest < TRUSTED**1.5 and not holds(chain.model, 0, term):
        rebuild(weights, chain)


@helper
def rebuild(weights: Weights, chain: Chain) -> None:
    """Fit the model afresh, so that rounding errors do not pile up."""
    clear(chain.basis)
    for i in range(len(chain.tableau)):
        for j in range(0, chain.tableau.shape[1], WIDTH):
            store(chain.tableau, i, j, load(weights.first_tableau, i, j))
    chain.counts[SIZE] = 0
    chain.scores[MARGINAL] = log_marginal(weights.table, chain.counts[SIZE], 1.0)
    chain.scores[REST] = 0.0
    for term in range(len(chain.odds)):
        if holds(chain.model, 0, term):
            _update(weights, chain, term)


@helper
def _update(weights: Weights, chain: Chain, term: int) -> float:
    """Bring the fit in line with a term that has just come or gone. Returns its smallest pivot."""
    basis, starts, smallest = chain.basis, weights.rules.starts, 1.0
    sign = 1 if holds(chain.model, 0, term) else -1
    for column in range(starts[term], starts[term + 1]):
        if len(chain.tableau):
            pivot, y = pivot_on(chain.tableau, column, sign), len(chain.tableau) - 2
            basis.rss[0] = chain.tableau[y, y]
            basis.tallies[K] += sign
            basis.tallies[WORK] += y * (y + WIDTH)
        else:
            pivot = push(weights.columns, basis, column) if sign > 0 else remove(basis, column)
        smallest = min(smallest, pivot)
        if weights.determinant_power:
            chain.scores[REST] -= sign * weights.determinant_power * np.log(max(pivot, 1e-100))
    chain.counts[SIZE] += sign
    chain.scores[REST] += sign * weights.log_factors[term]
    chain.scores[MARGINAL] = log_marginal(weights.table, basis.tallies[K], basis.rss[0])
    return smallest
