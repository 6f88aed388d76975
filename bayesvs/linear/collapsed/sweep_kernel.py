"""Sweeps of the collapsed sampler, which moves between models with the coefficients integrated out.

The chain holds an orthonormal basis of its model's columns. Row i of `basis` is
``[w | q | a]``: the basis vector q, its inner products w with every column and with y, and the
combination a of columns that makes it. From these, any one term's odds cost O(1), and an accepted
move costs one pass over the data. Nothing is K x K, and no cross-product matrix is formed.

Flips and swaps cannot cross a deep valley. A jump can: it flips, all at once, the terms in which
two known peaks differ. Doing so twice leads back, which makes it a Metropolis-Hastings move.
"""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, inlined, kernel
from bayesvs.compiled.linear_algebra import cholesky, rotate
from bayesvs.compiled.simd import WIDTH, lane_sum, load, store
from bayesvs.linear.evidence_lookup import EvidenceTable, log_marginal
from bayesvs.search.rules import Rules, holds, may_add, may_drop, toggle

# Below this share, a difference of squares has lost too many digits and is computed afresh.
_TRUSTED = 1e-6
# Always accepting the better of two equal models would make the chain periodic.
_EAGERNESS = 0.95
_SWAP_EVERY, _REBUILD_EVERY = 4, 128


class CollapsedTarget(NamedTuple):
    """The posterior to sample. The columns, with their ridge, have unit norm.

    Whatever runs along the columns is a row, padded with zeros to whole vectors.
    """

    panels: np.ndarray  # the factor, cut into strips of one vector's width and stacked
    n_rows: int
    y: int  # the response's column
    q_start: int  # where the parts of a basis row start
    a_start: int
    ridge: np.ndarray  # squared; empty if there is none
    along_y: np.ndarray
    log_factors: np.ndarray
    min_pivots: np.ndarray
    determinant_power: float
    min_q: float  # a residual share below this is off the table
    order: np.ndarray  # the terms, with parents before their children
    summit: np.ndarray  # the highest peak known
    jumps: np.ndarray  # as models: the terms in which it differs from each other peak
    jump_rates: np.ndarray  # the probability of trying each jump in a sweep
    gaps: np.ndarray  # the steps above 1 between sizes that the prior allows


class Chain(NamedTuple):
    model: np.ndarray
    basis: np.ndarray
    active: np.ndarray  # the model's columns, in the order of the basis
    residuals: np.ndarray  # each column's residual, squared and times the response's
    counts: np.ndarray
    scores: np.ndarray
    # Scratch space.
    along: np.ndarray
    block: np.ndarray
    odds: np.ndarray
    before: np.ndarray
    proposal: np.ndarray


SIZE, K, WORK, OVERFLOW = range(4)  # in Chain.counts
TOO_LARGE, TOO_GOOD = 1, 2  # the ways in which a model can be off the table
SQUARED, ALONG_Y = range(2)  # in Chain.residuals
CURRENT, REST = range(2)  # in Chain.scores: log_marginal, and the rest of the log weight


@kernel
def sweep(
    target: CollapsedTarget,
    rules: Rules,
    table: EvidenceTable,
    chain: Chain,
    rng: np.random.Generator,
    sweeps: int,
    every: int,
    greedy: bool,
    sums: np.ndarray,
    models: np.ndarray,
    log_weights: np.ndarray,
) -> None:
    """Offer each term a flip, and now and then try a swap or a jump.

    If `greedy`, flips and swaps go only uphill. It stops early if a model is off the table.
    """
    model, counts, n_terms = chain.model, chain.counts, len(sums)
    for done in range(sweeps):
        if done % _REBUILD_EVERY == 0:
            _rebuild(target, rules, table, chain)
        for term in range(n_terms):
            is_in = holds(model, 0, term)
            log_odds = _log_odds(target, rules, table, chain, term)
            against = np.exp(-log_odds)
            sums[term] += 1.0 / (1.0 + against)
            ratio = against if is_in else 1.0 / against
            if ratio > 1.0 if greedy else rng.random() < _EAGERNESS * min(ratio, 1.0):
                _flip(target, rules, table, chain, term)

        # Where nothing can be added, swaps have to do all the mixing.
        is_full = counts[SIZE] == rules.max_terms or rules.log_size[counts[SIZE] + 1] == -np.inf
        for _ in range(min(counts[SIZE], 4 if is_full else int(done % _SWAP_EVERY == 0))):
            _swap(target, rules, table, chain, rng.random(), rng.random(), greedy)

        for jump in range(len(target.jumps)):
            rate = _jump_rate(target, model, jump)
            if rng.random() < rate:
                for word in range(len(model)):
                    chain.proposal[word] = model[word] ^ target.jumps[jump, word]
                hastings = _jump_rate(target, chain.proposal, jump) / rate
                _move(target, rules, table, chain, np.log(rng.random() / hastings))
        for gap in target.gaps:
            log_hastings = _propose_resize(rules, chain, gap if rng.random() < 0.5 else -gap, rng)
            if log_hastings > -np.inf:
                _move(target, rules, table, chain, np.log(rng.random()) - log_hastings)

        counts[WORK] += 60 * n_terms
        if counts[OVERFLOW]:
            return
        if (done + 1) % every == 0:
            log_weights[done // every] = _log_weight(rules, chain)
            for word in range(len(model)):
                models[done // every, word] = model[word]


@inlined
def _log_weight(rules: Rules, chain: Chain) -> float:
    return chain.scores[CURRENT] + chain.scores[REST] + rules.log_size[chain.counts[SIZE]]


@inlined
def _jump_rate(target: CollapsedTarget, model: np.ndarray, jump: int) -> float:
    """A chain at the lower peak always tries to leave, so that its visits are short and many."""
    for word in range(len(model)):
        if ~(model[word] ^ target.summit[word]) & target.jumps[jump, word]:
            return target.jump_rates[jump]
    return 1.0


@helper
def _move(
    target: CollapsedTarget, rules: Rules, table: EvidenceTable, chain: Chain, least_gain: float
) -> None:
    """Go to `chain.proposal`, if it is allowed and its log weight is higher by `least_gain`."""
    model, order, start = chain.model, target.order, _log_weight(rules, chain)
    for word in range(len(model)):
        chain.before[word] = model[word]
    # Children leave first and parents enter first, so each step to an allowed model is allowed.
    allowed = True
    for place in range(len(order) - 1, -1, -1):
        term = order[place]
        if allowed and holds(model, 0, term) and not holds(chain.proposal, 0, term):
            allowed = may_drop(rules, model, term)
            if allowed:
                _flip(target, rules, table, chain, term)
    for term in order:
        if allowed and holds(chain.proposal, 0, term) and not holds(model, 0, term):
            allowed = _log_gain(target, rules, table, chain, term) > -np.inf
            if allowed:
                _flip(target, rules, table, chain, term)
    if allowed and _log_weight(rules, chain) - start > least_gain:
        return
    for was_in in False, True:
        for term in order:
            if holds(chain.before, 0, term) == was_in and holds(model, 0, term) != was_in:
                _flip(target, rules, table, chain, term)


@helper
def _propose_resize(rules: Rules, chain: Chain, step: int, rng: np.random.Generator) -> float:
    """Propose `step` more terms, or fewer, at random. Returns the log of the Hastings ratio."""
    n_terms, size, shrinking = len(chain.odds), chain.counts[SIZE], step < 0
    if not 0 <= size + step <= rules.max_terms or rules.log_size[size + step] == -np.inf:
        return -np.inf
    for word in range(len(chain.model)):
        chain.proposal[word] = chain.model[word]
    log_ratio, choices = 0.0, size if shrinking else n_terms - size
    for _ in range(abs(step)):
        place = int(rng.random() * choices)
        toggle(chain.proposal, 0, _nth_term(chain.proposal, place, shrinking))
        log_ratio += np.log(choices / (n_terms - choices + 1))
        choices -= 1
    return log_ratio


@helper
def _nth_term(model: np.ndarray, place: int, is_in: bool) -> int:
    """Counting from 0, among the terms that are in the model, or among those that are out."""
    term = -1
    while place >= 0:
        term += 1
        place -= holds(model, 0, term) == is_in
    return term


@helper
def _swap(
    target: CollapsedTarget,
    rules: Rules,
    table: EvidenceTable,
    chain: Chain,
    pick: float,
    u: float,
    greedy: bool,
) -> None:
    """Take out a random term, and put in one drawn from all that could take its place."""
    n_terms, gone = len(chain.odds), _nth_term(chain.model, int(pick * chain.counts[SIZE]), True)
    if not may_drop(rules, chain.model, gone):
        return
    _flip(target, rules, table, chain, gone)
    best = -1e300  # Finite, so that the term comes back if rounding bars even that.
    for term in range(n_terms):
        chain.odds[term] = -np.inf
        if not holds(chain.model, 0, term):
            chain.odds[term] = _log_gain(target, rules, table, chain, term)
            best = max(best, chain.odds[term])
    total, chosen = 0.0, gone
    for term in range(n_terms):
        total += 1.0 * (chain.odds[term] == best) if greedy else np.exp(chain.odds[term] - best)
        chain.odds[term] = total
    for term in range(n_terms):
        if chain.odds[term] > u * total:
            chosen = term
            break
    _flip(target, rules, table, chain, chosen)


@inlined
def _log_odds(
    target: CollapsedTarget, rules: Rules, table: EvidenceTable, chain: Chain, term: int
) -> float:
    """The posterior log odds of the term being in, given the rest of the model."""
    size = chain.counts[SIZE]
    if not holds(chain.model, 0, term):
        gain = _log_gain(target, rules, table, chain, term)
        return gain + rules.log_size[size + 1] - rules.log_size[size] if gain > -np.inf else gain
    if not may_drop(rules, chain.model, term):
        return np.inf

    # With b and V the term's coefficients and their block of (X'X)^-1, RSS grows by b'V^-1 b.
    basis, block, k = chain.basis, chain.block, chain.counts[K]
    y, width = target.y, rules.starts[term + 1] - rules.starts[term]
    first = target.a_start + rules.starts[term]
    for i in range(width + 1):
        other = first + i if i < width else y
        for j in range(min(i + 1, width)):
            product = 0.0
            for row in range(k):
                product += basis[row, other] * basis[row, first + j]
            block[i, j] = product
    change, log_det, _ = _solve(block, width, target.determinant_power)
    smaller = log_marginal(table, k - width, min(chain.residuals[SQUARED, y] + change, 1.0))
    gain = chain.scores[CURRENT] - smaller + target.log_factors[term] + log_det
    return gain + rules.log_size[size] - rules.log_size[size - 1]


@inlined
def _log_gain(
    target: CollapsedTarget, rules: Rules, table: EvidenceTable, chain: Chain, term: int
) -> float:
    """The log odds for adding the term, less the prior on sizes; -inf if it is not allowed."""
    basis, block, k = chain.basis, chain.block, chain.counts[K]
    if not may_add(rules, chain.model, 0, term, chain.counts[SIZE], k):
        return -np.inf
    first, y = rules.starts[term], target.y
    width, rss = rules.starts[term + 1] - first, chain.residuals[SQUARED, y]
    if k + width >= len(table.scale):
        chain.counts[OVERFLOW] |= TOO_LARGE
        return -np.inf
    for i in range(width):
        block[i, i], block[width, i] = (
            chain.residuals[SQUARED, first + i],
            chain.residuals[ALONG_Y, first + i],
        )
        for j in range(i):
            product = 0.0
            for row in range(k):
                product += basis[row, first + i] * basis[row, first + j]
            block[i, j] = -product
    change, log_det, smallest = _solve(block, width, target.determinant_power)
    q = rss - change
    if not (smallest > _TRUSTED and q > _TRUSTED * rss):
        log_det = 0.0
        for i in range(width):
            pivot = _orthogonalize(target, chain, first + i, k + i)
            if pivot <= target.min_pivots[first + i]:
                return -np.inf
            log_det += target.determinant_power * np.log(pivot)
        q = _orthogonalize(target, chain, y, k + width)
    if q < target.min_q:
        chain.counts[OVERFLOW] |= TOO_GOOD
    gain = log_marginal(table, k + width, q) - chain.scores[CURRENT]
    return gain + target.log_factors[term] - log_det


@inlined
def _solve(block: np.ndarray, width: int, power: float) -> tuple[float, float, float]:
    """For S with the row c under it: ``c'S^-1 c``, ``power log|S|`` and the smallest pivot."""
    if width == 1 and power == 0.0:
        return block[1, 0] ** 2 / block[0, 0], 0.0, block[0, 0]
    smallest, change, log_det = cholesky(block, width, width + 1, 1e-100), 0.0, 0.0
    for i in range(width):
        change += block[width, i] ** 2
        log_det += 2.0 * power * np.log(block[i, i]) if power else 0.0
    return change, log_det, smallest


@helper
def _orthogonalize(target: CollapsedTarget, chain: Chain, column: int, row: int) -> float:
    """Make a basis row's q and a from the column's residual. Returns its squared norm."""
    basis, q, a = chain.basis, target.q_start, target.a_start
    for j in range(q, basis.shape[1], WIDTH):
        store(basis, row, j, 0.0)
    for i in range(target.n_rows):
        basis[row, q + i] = target.panels[column // WIDTH * target.n_rows + i, column % WIDTH]
    basis[row, a + column] = column < target.y
    norm, known = 1.0, chain.counts[K]
    for _ in range(3):
        before = norm
        for i in range(row):
            chain.along[i] = basis[i, column] if i < known else _inner(target, basis, i, row)
        for j in range(q, basis.shape[1], WIDTH):
            rest = load(basis, row, j)
            for i in range(row):
                rest = rest - chain.along[i] * load(basis, i, j)
            store(basis, row, j, rest)
        norm, known = _inner(target, basis, row, row), 0
        if norm > 0.3 * before:  # Little cancelled, so the result is orthogonal enough.
            break
    scale = 1.0 / np.sqrt(max(norm, 1e-200))
    for j in range(q, basis.shape[1], WIDTH):
        store(basis, row, j, load(basis, row, j) * scale)
    chain.counts[WORK] += 2 * row * basis.shape[1]
    return norm


@inlined
def _inner(target: CollapsedTarget, basis: np.ndarray, one: int, other: int) -> float:
    q, a = target.q_start, target.a_start
    total = load(basis, one, q) * load(basis, other, q)
    for j in range(q + WIDTH, a, WIDTH):
        total = total + load(basis, one, j) * load(basis, other, j)
    for j in range(0, target.ridge.size, WIDTH):
        total = total + load(target.ridge, 0, j) * load(basis, one, a + j) * load(
            basis, other, a + j
        )
    return lane_sum(total)


@inlined
def _flip(
    target: CollapsedTarget, rules: Rules, table: EvidenceTable, chain: Chain, term: int
) -> None:
    toggle(chain.model, 0, term)
    _update(target, rules, table, chain, term)


@helper
def _rebuild(target: CollapsedTarget, rules: Rules, table: EvidenceTable, chain: Chain) -> None:
    """Start again from the data, so that rounding errors do not pile up."""
    chain.counts[SIZE] = chain.counts[K] = 0
    chain.scores[CURRENT], chain.scores[REST] = log_marginal(table, chain.counts[K], 1.0), 0.0
    for j in range(0, target.q_start, WIDTH):
        store(chain.residuals, SQUARED, j, 1.0)
        store(chain.residuals, ALONG_Y, j, load(target.along_y, 0, j))
    for term in range(len(chain.odds)):
        if holds(chain.model, 0, term):
            _update(target, rules, table, chain, term)


@helper
def _update(
    target: CollapsedTarget, rules: Rules, table: EvidenceTable, chain: Chain, term: int
) -> None:
    """Bring the basis in line with a term that has just come into the model, or left it."""
    basis, active, counts, y = chain.basis, chain.active, chain.counts, target.y
    q, residuals = target.q_start, chain.residuals
    sign = 1 if holds(chain.model, 0, term) else -1
    for column in range(rules.starts[term], rules.starts[term + 1]):
        k = counts[K]
        if sign > 0:
            row, active[k] = k, column
            pivot = _orthogonalize(target, chain, column, k)
            for j in range(0, q, WIDTH):
                strip = j // WIDTH * target.n_rows
                total = basis[row, q] * load(target.panels, strip, 0)
                for i in range(1, min(j + WIDTH, target.n_rows)):  # The factor is triangular.
                    total = total + basis[row, q + i] * load(target.panels, strip + i, 0)
                store(basis, row, j, total)
            for earlier in range(k):
                basis[row, active[earlier]] = 0.0
            basis[row, column] = np.sqrt(pivot)
            counts[WORK] += target.panels.size
        else:
            # Rotate the column's own direction down into the last row, which then goes.
            row, found = k - 1, False
            for position in range(row):
                found |= active[position] == column
                if found:
                    active[position] = active[position + 1]
                    rotate(basis, position, active[position], 0, basis.shape[1])
                basis[position, target.a_start + column] = 0.0
            counts[WORK] += 2 * k * basis.shape[1]
        counts[K] += sign
        along_y = sign * basis[row, y]
        for j in range(0, q, WIDTH):
            w = load(basis, row, j)
            store(residuals, SQUARED, j, load(residuals, SQUARED, j) - sign * w * w)
            store(residuals, ALONG_Y, j, load(residuals, ALONG_Y, j) - along_y * w)
        if target.determinant_power:
            chain.scores[REST] -= sign * np.log(max(abs(basis[row, column]), 1e-100))
    if chain.residuals[SQUARED, y] < _TRUSTED:
        chain.residuals[SQUARED, y] = _orthogonalize(target, chain, y, counts[K])
    counts[SIZE] += sign
    chain.scores[REST] += sign * target.log_factors[term]
    chain.scores[CURRENT] = log_marginal(table, counts[K], chain.residuals[SQUARED, y])
