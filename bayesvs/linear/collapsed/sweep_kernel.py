"""Sweeps of the collapsed sampler, which moves between models with the coefficients integrated out.

A *flip* offers one term the chance to come or go. Among thousands of candidates most have no hope,
so a term that is out is offered its flip only at some rate s. Given that it was offered, its odds
are its posterior odds over s. It thus comes in as often as if it were asked every time, and the
probability that goes with those odds, counted as 0 when there is no offer, still averages to its
inclusion probability.

A *swap* takes out one term of a pool, and draws the one to take its place from the same pool.

Neither can cross a deep valley. A *jump* can: it flips, all at once, the terms in which two known
peaks differ. Doing so twice leads back, which makes it a Metropolis-Hastings move.
"""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper, inlined, kernel
from bayesvs.compiled.references import by_reference
from bayesvs.linear.collapsed.basis import WORK
from bayesvs.linear.collapsed.chain import (
    OVERFLOW,
    SIZE,
    Chain,
    Weights,
    flip,
    log_change,
    log_weight,
    rebuild,
)
from bayesvs.search.rules import Rules, holds, may_drop, toggle

# Always accepting the better of two equal models would make the chain periodic.
_EAGERNESS = 0.98
# Log odds are cut to this, to keep the odds finite.
_SURE = 600.0
_REBUILD_EVERY = 128
_SWAPS_WHEN_FULL = 4
# What it costs to pass over a term, in multiplications.
_SKIP_WORK = 30


class Moves(NamedTuple):
    """What a sweep tries, and how often. Any choice leaves the posterior as it is."""

    offer_rates: np.ndarray  # by term
    pools: np.ndarray  # their terms, end to end; the first pool holds every term
    pool_starts: np.ndarray
    swap_rates: np.ndarray  # by pool
    summit: np.ndarray  # the highest peak known
    jumps: np.ndarray  # as models: the terms in which it differs from each other peak
    jump_rates: np.ndarray
    gaps: np.ndarray  # the steps above 1 between sizes that the prior allows
    order: np.ndarray  # the terms, with parents before their children
    period: int = 1  # a power of two: only one sweep in so many tries more than flips
    greedy: bool = False  # go only uphill, and stop at the top
    reversible: bool = False  # between two draws, go through the moves in either direction


class Record(NamedTuple):
    """Sums over the sweeps, by term, and evenly spaced draws."""

    sums: np.ndarray
    models: np.ndarray
    log_weights: np.ndarray


# In Record.sums: a term's probability given the rest, that less its indicator, and the square.
PROBABILITY, DRIFT, SQUARED_DRIFT = range(3)


@kernel
def sweep(
    weights: Weights,
    moves: Moves,
    chain: Chain,
    rng: np.random.Generator,
    sweeps: int,
    record: Record,
) -> None:
    """Run the sweeps. It stops early if a model is off the table."""
    weights, moves, chain = by_reference(weights), by_reference(moves), by_reference(chain)
    every, backward = sweeps // len(record.models), False
    for done in range(sweeps):
        if moves.reversible and done % every == 0:
            backward = rng.random() < 0.5
        gain = _one_sweep(weights, moves, chain, rng, record.sums, done, backward)
        if chain.counts[OVERFLOW] or (moves.greedy and gain < 1e-3):
            return
        if (done + 1) % every == 0:
            record.log_weights[done // every] = log_weight(weights, chain)
            for word in range(len(chain.model)):
                record.models[done // every, word] = chain.model[word]


@helper
def _one_sweep(
    weights: Weights,
    moves: Moves,
    chain: Chain,
    rng: np.random.Generator,
    sums: np.ndarray,
    done: int,
    backward: bool,
) -> float:
    """Try each flip, swap, jump and step over a gap in the sizes. Returns the log weight's rise."""
    if done % _REBUILD_EVERY == 0:
        rebuild(weights, chain)
    if done % _REBUILD_EVERY == 0 or moves.reversible:
        for term in range(len(chain.clocks)):
            chain.clocks[term] = rng.random()
    rules, start, n_terms = weights.rules, log_weight(weights, chain), len(chain.clocks)
    pools, jumps = len(moves.swap_rates), len(moves.jumps)
    only_flips = done & (moves.period - 1) and not moves.reversible
    count = n_terms if only_flips else n_terms + pools + jumps + len(moves.gaps)
    for step in range(count):
        term = count - 1 - step if backward else step
        if term < n_terms:
            is_in, rate = holds(chain.model, 0, term), moves.offer_rates[term]
            if rate == 1.0 or is_in or rng.random() < rate:
                size, sign = chain.counts[SIZE], 1 - 2 * is_in
                change = rules.log_size[size + sign] - rules.log_size[size]
                change += log_change(weights, chain, term)
                ratio = np.exp(min(change, _SURE)) * (rate if is_in else 1.0 / rate)
                drift = sign * ratio / (1.0 + ratio)
                sums[PROBABILITY, term] += is_in + drift
                sums[DRIFT, term] += drift
                sums[SQUARED_DRIFT, term] += drift**2
                if ratio > 1.0 if moves.greedy else _is_due(chain.clocks, term, ratio):
                    flip(weights, chain, term)
            continue
        move, log_hastings = term - n_terms, -np.inf
        if move < pools:
            # Where nothing can be added, swaps have to do all the mixing.
            size = chain.counts[SIZE]
            is_full = move == 0 and (size == rules.max_terms or rules.log_size[size + 1] == -np.inf)
            for _ in range(_SWAPS_WHEN_FULL if is_full else rng.random() < moves.swap_rates[move]):
                _swap(weights, moves, chain, rng, move)
        elif move < pools + jumps:
            log_hastings = _propose_jump(moves, chain, rng, move - pools)
        else:
            log_hastings = _propose_resize(rules, moves, chain, rng, move - pools - jumps)
        if log_hastings > -np.inf:
            _move(weights, moves.order, chain, np.log(rng.random()) - log_hastings)
    chain.basis.tallies[WORK] += _SKIP_WORK * n_terms
    return log_weight(weights, chain) - start


@inlined
def _is_due(clocks: np.ndarray, term: int, ratio: float) -> bool:
    """Whether to take a flip that multiplies the model's weight by `ratio`.

    The term's clock advances by the Metropolis probability, and the flip comes when it passes 1.
    What is left over is scaled to keep the clock uniform and independent of the model. Flips are
    then as frequent as by tossing coins, but more evenly spaced, which nearly halves the variance.
    """
    time = clocks[term] + _EAGERNESS * min(ratio, 1.0)
    clocks[term] = time if time < 1.0 else (time - 1.0) / ratio
    return time >= 1.0


@helper
def _swap(
    weights: Weights, moves: Moves, chain: Chain, rng: np.random.Generator, number: int
) -> None:
    """Take out a random term of a pool, and put in one drawn from those offered its place."""
    pool = moves.pools[moves.pool_starts[number] : moves.pool_starts[number + 1]]
    gone = _random_term(chain.model, pool, True, rng)
    if gone < 0 or not may_drop(weights.rules, chain.model, gone):
        return
    flip(weights, chain, gone)
    odds, best = chain.odds, -1e300  # Finite, so that the term comes back if rounding bars it.
    for i, term in enumerate(pool):
        odds[i], rate = -np.inf, moves.offer_rates[term]
        if term == gone or (not holds(chain.model, 0, term) and (rate == 1 or rng.random() < rate)):
            odds[i] = log_change(weights, chain, term)
            best = max(best, odds[i])
    total, chosen = 0.0, gone
    for i, term in enumerate(pool):
        if odds[i] >= best - (0.0 if moves.greedy else 40.0):
            total += np.exp(odds[i] - best) / moves.offer_rates[term]
        odds[i] = total
    total *= rng.random()
    for i, term in enumerate(pool):
        if odds[i] > total:
            chosen = term
            break
    chain.basis.tallies[WORK] += 2 * _SKIP_WORK * len(pool)
    flip(weights, chain, chosen)


@helper
def _random_term(
    model: np.ndarray, terms: np.ndarray, is_in: bool, rng: np.random.Generator
) -> int:
    """One of those terms that are in the model, or of those that are out; -1 if there is none."""
    count = 0
    for term in terms:
        count += holds(model, 0, term) == is_in
    place = int(rng.random() * count)
    for term in terms:
        place -= holds(model, 0, term) == is_in
        if place < 0:
            return term
    return -1


@helper
def _propose_jump(moves: Moves, chain: Chain, rng: np.random.Generator, jump: int) -> float:
    """Returns the log of the Hastings ratio, or -inf if nothing is proposed."""
    rate = _jump_rate(moves, chain.model, jump)
    if not rng.random() < rate:
        return -np.inf
    for word in range(len(chain.model)):
        chain.proposal[word] = chain.model[word] ^ moves.jumps[jump, word]
    return np.log(_jump_rate(moves, chain.proposal, jump) / rate)


@helper
def _jump_rate(moves: Moves, model: np.ndarray, jump: int) -> float:
    """A chain at the lower peak always tries to leave, so that its visits are short and many."""
    for word in range(len(model)):
        if ~(model[word] ^ moves.summit[word]) & moves.jumps[jump, word]:
            return moves.jump_rates[jump]
    return 1.0


@helper
def _propose_resize(
    rules: Rules, moves: Moves, chain: Chain, rng: np.random.Generator, number: int
) -> float:
    """The same for a gap's worth of terms more, or fewer, at random."""
    gap = moves.gaps[number]
    n_terms, size, shrinking = len(chain.odds), chain.counts[SIZE], rng.random() < 0.5
    wanted = size - gap if shrinking else size + gap
    if not 0 <= wanted <= rules.max_terms or rules.log_size[wanted] == -np.inf:
        return -np.inf
    for word in range(len(chain.model)):
        chain.proposal[word] = chain.model[word]
    log_ratio, choices = 0.0, size if shrinking else n_terms - size
    for _ in range(gap):
        toggle(chain.proposal, 0, _random_term(chain.proposal, moves.order, shrinking, rng))
        log_ratio += np.log(choices / (n_terms - choices + 1))
        choices -= 1
    return log_ratio


@helper
def _move(weights: Weights, order: np.ndarray, chain: Chain, least_gain: float) -> None:
    """Go to `chain.proposal`, if it is allowed and its log weight is higher by `least_gain`."""
    model, start = chain.model, log_weight(weights, chain)
    for word in range(len(model)):
        chain.before[word] = model[word]
    chain.basis.tallies[WORK] += _SKIP_WORK * len(order)
    # Children leave first and parents enter first, so each step to an allowed model is allowed.
    allowed = True
    for place in range(len(order) - 1, -1, -1):
        term = order[place]
        if allowed and holds(model, 0, term) and not holds(chain.proposal, 0, term):
            allowed = may_drop(weights.rules, model, term)
            if allowed:
                flip(weights, chain, term)
    for term in order:
        if allowed and holds(chain.proposal, 0, term) and not holds(model, 0, term):
            allowed = log_change(weights, chain, term) > -np.inf
            if allowed:
                flip(weights, chain, term)
    if allowed and log_weight(weights, chain) - start > least_gain:
        return
    for was_in in False, True:
        for term in order:
            if holds(chain.before, 0, term) == was_in and holds(model, 0, term) != was_in:
                flip(weights, chain, term)
