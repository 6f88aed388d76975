"""How often a sweep tries each move, from what is known of the posterior so far."""

import numpy as np

from bayesvs.linear.collapsed.basis import Columns
from bayesvs.linear.collapsed.sweep_kernel import Moves
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace

# A term is offered this many flips for each that it is expected to take.
_OFFERS = 16
# However hopeless the terms look, a sweep offers flips to about this many columns.
_LEAST_OFFERED = 128
# Flips move a term freely if they see this share of its variance, or if it has next to none.
_FREE_SHARE, _NO_VARIANCE = 0.2, 0.005
_LONG_PERIOD = 8
_SWAP_RATE = 0.0625
_MAX_POOLS, _TERMS_PER_SWAP = 128, 1000
_POOL_CORRELATION = 0.7
# The flips that jumps propose in an average sweep.
_JUMP_FLIPS = 0.5


def plain_moves(space: ModelSpace) -> Moves:
    """Every flip in every sweep, and swaps among all terms."""
    steps, everything = np.diff(space.possible_sizes), np.arange(space.n_terms, dtype=np.int64)
    return Moves(
        offer_rates=np.ones(space.n_terms),
        pools=everything,
        pool_starts=np.array([0, space.n_terms], dtype=np.int64),
        swap_rates=np.array([_SWAP_RATE]),
        summit=np.empty(0, dtype=np.int64),
        jumps=np.empty((0, bits.n_words(space.n_terms)), dtype=np.int64),
        jump_rates=np.empty(0),
        gaps=np.unique(steps[steps > 1]).astype(np.int64),
        order=np.array(space.with_parents_first(range(space.n_terms)), dtype=np.int64),
    )


def with_jumps(moves: Moves, peaks: np.ndarray, heights: np.ndarray) -> Moves:
    """Add jumps between the first peak, which is the highest, and each of the others."""
    jumps = peaks[1:] ^ peaks[0]
    # A low peak may be broad, so it keeps a share of the jumps.
    shares = np.maximum(np.exp((heights[1:] - heights[0]) / 4), 0.1)
    rates = _JUMP_FLIPS * shares / max(shares.sum(), 1) / bits.sizes(jumps)
    return moves._replace(summit=peaks[0].copy(), jumps=jumps, jump_rates=rates)


def with_rates(moves: Moves, space: ModelSpace, columns: Columns, probs: np.ndarray) -> Moves:
    """Offer flips by these rough inclusion probabilities, and swaps among close substitutes."""
    least = min(_LEAST_OFFERED / space.structure.n_columns, 1.0)
    everything = np.arange(space.n_terms), _SWAP_RATE
    pools, rates = zip(everything, *_substitutes(space, columns, probs), strict=True)
    return moves._replace(
        offer_rates=np.clip(_OFFERS * probs, least, 1.0),
        pools=np.concatenate(pools).astype(np.int64),
        pool_starts=np.cumsum([0, *map(len, pools)], dtype=np.int64),
        swap_rates=np.array(rates),
    )


def with_period(moves: Moves, probs: np.ndarray, squared_drifts: np.ndarray) -> Moves:
    """Try the dearer moves seldom, if flips move every term freely.

    A term's mean squared drift is its variance given the rest. Where substitutes or rival peaks
    hold it fast, that is a small share of its whole variance. Very close substitutes can also hide
    regions that the chains have not seen yet, so they keep their swaps.
    """
    is_free = squared_drifts >= _FREE_SHARE * (probs * (1 - probs) - _NO_VARIANCE)
    can_wait = is_free.all() and moves.swap_rates.max() < 0.5
    return moves._replace(period=_LONG_PERIOD if can_wait else 1)


def _substitutes(
    space: ModelSpace, columns: Columns, probs: np.ndarray
) -> list[tuple[np.ndarray, float]]:
    """Pools and their rates: each likely term, with those that are highly correlated with it."""
    structure, pools = space.structure, []
    leaders = np.argsort(-probs, kind="stable")[: min(np.sum(probs > 0.01), 4 * _MAX_POOLS)]
    # The squared correlations of two terms' columns add up to their width if they span the same.
    squares = (columns.data[structure.columns_of(leaders)] @ columns.data[:-1].T) ** 2
    squares = np.add.reduceat(squares, structure.starts[:-1], axis=1)
    ends, is_pooled = np.cumsum(structure.widths[leaders]), np.zeros(space.n_terms, dtype=bool)
    for leader, rows in zip(leaders, np.split(squares, ends)[:-1], strict=True):
        shared = rows.sum(axis=0) / np.maximum(structure.widths, len(rows))
        shared[leader] = 0.0
        pool = np.append(leader, np.flatnonzero(shared > _POOL_CORRELATION**2))
        if len(pool) > 1 and not is_pooled[leader]:
            # The closer the substitutes, the less flips can do; and a long sweep can afford more.
            affordable = space.n_terms / _TERMS_PER_SWAP
            pools.append((pool, affordable / max(1 - shared.max(), affordable)))
            is_pooled[pool] = True
    return pools[:_MAX_POOLS]
