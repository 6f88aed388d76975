"""List the allowed models, for the engines that fit each one."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from bayesvs.search import bits
from bayesvs.search.rules import may_add
from bayesvs.search.space import ModelSpace

_MODELS_PER_TASK, _FLOATS_PER_TASK = 20_000, 4_000_000


def batches(space: ModelSpace) -> Iterator[np.ndarray]:
    """The allowed models, a batch of one size at a time."""
    forced = space.smallest
    order = space.with_parents_first(np.flatnonzero(space.fixed == 0))
    free = [term for term in order if space.fixed[term] == 0]
    has_rules = space.linked.any() or space.structure.n_columns > space.n_terms
    widest = np.cumsum(np.append(0, np.sort(space.structure.widths)[::-1]))
    for size in space.possible_sizes[space.possible_sizes >= len(forced)].tolist():
        count = int(np.clip(_FLOATS_PER_TASK // (widest[size] + 1) ** 2, 1, _MODELS_PER_TASK))
        models = (
            _completions(space, forced, free, size)
            if has_rules
            else ([*forced, *more] for more in combinations(free, size - len(forced)))
        )
        while batch := list(islice(models, count)):
            included = np.zeros((len(batch), space.n_terms), dtype=bool)
            np.put_along_axis(included, np.array(batch, dtype=int), True, axis=1)
            yield bits.pack(included)


def _completions(
    space: ModelSpace, taken: list[int], free: list[int], size: int
) -> Iterator[list[int]]:
    """The allowed models of that size that add free terms, whose parents come first, to `taken`."""
    if len(taken) == size:
        yield taken
        return
    held, parents = set(taken), space.structure.parents
    model, k = bits.pack_terms([taken], space.n_terms)[0], space.structure.widths[taken].sum()
    for place, term in enumerate(free[: max(len(free) - (size - len(taken)) + 1, 0)]):
        # Most terms lack a parent, which a set tells far sooner than the rules do.
        if held.issuperset(parents[term]) and may_add(space.rules, model, 0, term, len(taken), k):
            yield from _completions(space, [*taken, term], free[place + 1 :], size)
