"""How many models there are, and what the prior says of them, without listing them.

Terms that no rule touches are exchangeable, and binomial coefficients count them. The others are
decided one at a time, and partial models that leave the same choices open become one state.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesvs.priors.models import log_choose
from bayesvs.search.space import ModelSpace

# Of states times sizes. All two-way interactions of about 14 variables reach it.
_MAX_CELLS = 30_000_000
_MAX_STATES = 250_000
# A model at the size limit has no choices left, as if every term had lost a parent.
_FULL = (-1, 0, 0)


class PriorSummary(NamedTuple):
    """The prior's inclusion and size probabilities, which are NaN if too costly to find."""

    inclusion: np.ndarray
    size_probs: np.ndarray


class _Step(NamedTuple):
    """From each state, the next one if the term is left out or taken; -1 if that is barred."""

    term: int
    without: np.ndarray
    within: np.ndarray


class _Lattice(NamedTuple):
    steps: list[_Step]
    columns: np.ndarray  # used by each last state, where the limit on columns can bind


def count_models(space: ModelSpace) -> tuple[int, bool]:
    """The number of allowed models, and whether that is exact rather than an upper bound."""
    exchangeable = _exchangeable_terms(space, np.zeros(space.n_terms))
    allowed = space.log_size > -np.inf
    lattice = _lattice(space, ~exchangeable)
    if lattice is None or exchangeable.all():
        count, total, ways = space.n_terms, 0, 1
        for size in range(space.max_terms + 1):
            total, ways = total + ways * bool(allowed[size]), ways * (count - size) // (size + 1)
        return total, lattice is not None
    ends = _endings(space, lattice, np.where(allowed, 0.0, -np.inf), int(exchangeable.sum()), 0.0)
    values = _backward(lattice, special.logsumexp(ends, axis=2), np.zeros(space.n_terms))
    return round(Decimal(values[0][0, 0]).exp()), True


def describe_count(count: int) -> str:
    """A number of models, which may be far too large for a float."""
    return f"{count:,}" if count < 10**13 else f"{Decimal(count):.2e}"


def summarize_prior(space: ModelSpace) -> PriorSummary:
    if space.is_independent:
        log_odds = space.log_odds + space.log_size[1] - space.log_size[0]
        inclusion = np.where(space.fixed == 0, special.expit(log_odds), space.fixed > 0)
        return PriorSummary(inclusion, size_distribution(inclusion))
    odds, counts = np.unique(space.log_odds, return_counts=True)
    usual = odds[counts.argmax()]
    exchangeable = _exchangeable_terms(space, space.log_odds - usual)
    lattice = _lattice(space, ~exchangeable)
    if lattice is None:
        return PriorSummary(np.full(space.n_terms, np.nan), np.full(space.n_terms + 1, np.nan))
    ends = _endings(space, lattice, space.log_size, int(exchangeable.sum()), usual)
    values = _backward(lattice, special.logsumexp(ends, axis=2), space.log_odds)

    # `reach` is the log weight of the ways into each state and size, over the total weight.
    inclusion = np.zeros(space.n_terms)
    reach = np.full(values[0].shape, -np.inf)
    reach[0, 0] = -values[0][0, 0]
    for step, later in zip(lattice.steps, values[1:], strict=True):
        taken, left = np.full((2, len(later) + 1, later.shape[1]), -np.inf)
        np.logaddexp.at(taken[:, 1:], step.within, reach[:, :-1] + space.log_odds[step.term])
        np.logaddexp.at(left, step.without, reach)
        inclusion[step.term] = np.exp(taken[:-1] + later).sum()
        reach = np.logaddexp(taken[:-1], left[:-1])
    joint = np.exp(reach[:, :, None] + ends).sum(axis=0)
    decided, extra = np.indices(joint.shape)
    inclusion[exchangeable] = np.sum(joint * extra) / max(exchangeable.sum(), 1)
    sizes = np.bincount((decided + extra).ravel(), joint.ravel(), minlength=space.n_terms + 1)
    return PriorSummary(np.minimum(inclusion, 1.0), sizes[: space.n_terms + 1])


def size_distribution(inclusion: np.ndarray) -> np.ndarray:
    """Of the number of terms, when they are in or out independently."""
    probs = np.ones(1)
    for prob in inclusion:
        probs = np.convolve(probs, [1 - prob, prob])
    return probs


def _columns_bind(space: ModelSpace) -> bool:
    return bool(np.sort(space.structure.widths)[::-1][: space.max_terms].sum() > space.max_columns)


def _exchangeable_terms(space: ModelSpace, unusual_odds: np.ndarray) -> np.ndarray:
    exchangeable = ~space.linked & (space.fixed == 0) & (unusual_odds == 0)
    return exchangeable & (space.structure.widths == 1) if _columns_bind(space) else exchangeable


def _order(space: ModelSpace, terms: np.ndarray) -> list[int]:
    """Related terms close together, each child soon after its last parent: few states."""
    parents = space.structure.parents
    nearby = dict.fromkeys(term for conflict in space.structure.conflicts for term in conflict)
    order = space.with_parents_first([*nearby, *(t for t in terms if parents[t]), *terms])
    place = {term: position for position, term in enumerate(order)}

    def key(term: int) -> tuple[int, int]:
        roots = [place[parent] for parent in parents[term] if not parents[parent]]
        return max(roots, default=place[term]), len(parents[term])

    return sorted(order, key=key)


def _lattice(space: ModelSpace, tracked: np.ndarray) -> _Lattice | None:
    """A state is (terms that lost a parent, dependent sets still whole, columns used)."""
    structure, terms = space.structure, np.flatnonzero(tracked)
    children, sets_of = dict.fromkeys(terms.tolist(), 0), dict.fromkeys(terms.tolist(), 0)
    order = _order(space, terms)
    closes = dict.fromkeys(order, 0)
    place = {term: position for position, term in enumerate(order)}
    for term in order:
        for parent in structure.parents[term]:
            children[parent] |= 1 << term
    for number, conflict in enumerate(structure.conflicts):
        closes[max(conflict, key=place.__getitem__)] |= 1 << number
        for term in conflict:
            sets_of[term] |= 1 << number

    widths = structure.widths * _columns_bind(space)
    states = {(0, (1 << len(structure.conflicts)) - 1, 0): (0, 0)}  # to its number and least size
    steps, room = [], min(_MAX_STATES, _MAX_CELLS // (min(len(order), space.max_terms) + 1))
    for term in order:
        following: dict[tuple[int, int, int], tuple[int, int]] = {}
        moves = np.full((2, len(states)), -1)
        bit, width, fixed = 1 << term, int(widths[term]), int(space.fixed[term])
        for (orphans, whole, columns), (number, size) in states.items():
            options = []
            if fixed <= 0:
                state = (orphans & ~bit | children[term], whole & ~sets_of[term], columns)
                options.append((0, state))
            fits = size < space.max_terms and columns + width <= space.max_columns
            if fixed >= 0 and fits and not (orphans & bit or whole & closes[term]):
                options.append((1, (orphans, whole, columns + width)))
            for taken, state in options:
                if size + taken == space.max_terms:
                    state = _FULL
                target, least = following.get(state, (len(following), size + taken))
                following[state], moves[taken, number] = (target, min(least, size + taken)), target
        steps.append(_Step(term, *moves))
        states = following
        if (room := room - len(states)) < 0:
            return None
    return _Lattice(steps, np.array([columns for _, _, columns in states]))


def _endings(
    space: ModelSpace, lattice: _Lattice, log_size: np.ndarray, n_exchangeable: int, log_odds: float
) -> np.ndarray:
    """The log weight of adding j exchangeable terms, by last state, size so far and j."""
    extra = np.arange(min(n_exchangeable, space.max_terms) + 1)
    sizes = np.arange(min(len(lattice.steps), space.max_terms) + 1)[:, None] + extra
    weights = log_size[np.minimum(sizes, space.max_terms)] + log_choose(n_exchangeable, extra)
    fits = (sizes <= space.max_terms) & (
        lattice.columns[:, None, None] + extra <= space.max_columns
    )
    return np.where(fits, weights + extra * log_odds, -np.inf)


def _backward(lattice: _Lattice, last: np.ndarray, log_odds: np.ndarray) -> list[np.ndarray]:
    """Before each step and after the last: the log weight of all completions, by state and size."""
    values = [last]
    for step in reversed(lattice.steps):
        later = np.pad(values[-1], (0, 1), constant_values=-np.inf)
        taken = later[step.within, 1:] + log_odds[step.term]
        values.append(np.logaddexp(later[step.without, :-1], taken))
    return values[::-1]
