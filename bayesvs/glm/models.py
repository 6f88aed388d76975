"""The sets of allowed models that a GLM's engines fit, or start from."""

import numpy as np

from bayesvs.search import bits
from bayesvs.search.batches import batches
from bayesvs.search.space import ModelSpace


def all_models(space: ModelSpace) -> np.ndarray:
    listed = [np.empty((0, bits.n_words(space.n_terms)), dtype=np.int64)]
    for terms in batches(space):
        included = np.zeros((len(terms), space.n_terms), dtype=bool)
        np.put_along_axis(included, terms, True, axis=1)
        listed.append(bits.pack(included))
    return np.vstack(listed)


def extreme_models(space: ModelSpace, with_largest: bool) -> np.ndarray:
    """Where stepwise searches start: the smallest model, and if asked one of the largest."""
    largest = [space.grow([*space.smallest, *range(space.n_terms)])] if with_largest else []
    return bits.pack_terms([space.smallest, *largest], space.n_terms)
