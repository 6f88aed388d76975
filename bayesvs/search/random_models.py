"""Allowed models made to order, from which a chain or a search can start."""

import numpy as np

from bayesvs.search import bits
from bayesvs.search.space import NO_MODEL, ModelSpace


def random_model(space: ModelSpace, size: int, rng: np.random.Generator) -> np.ndarray:
    """An allowed model, as near to `size` terms as the rules and the prior let it be."""
    order = rng.permutation(space.n_terms)
    # Where rows are few, only the narrowest terms may fit.
    for terms in order, order[np.argsort(space.structure.widths[order], kind="stable")]:
        if (model := filled_model(space, terms.tolist(), size)) is not None:
            return model
    raise ValueError(NO_MODEL)


def filled_model(space: ModelSpace, order: list[int], size: int) -> np.ndarray | None:
    """The terms that fit, up to the first possible size from `size` on. None if too few do."""
    possible = space.possible_sizes
    place = int(np.searchsorted(possible, max(size, len(space.smallest))))
    most = possible[min(place, len(possible) - 1)]
    order = space.with_parents_first(order) if any(space.structure.parents) else order
    terms = space.grow([*space.smallest, *order], most)
    reached = possible[(possible <= len(terms)) & (possible >= len(space.smallest))]
    return bits.pack_terms([terms[: reached[-1]]], space.n_terms)[0] if len(reached) else None
