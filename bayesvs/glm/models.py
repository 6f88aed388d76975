"""The sets of allowed models that a GLM's engines fit, or start from."""

import numpy as np

from bayesvs.search import bits
from bayesvs.search.batches import batches
from bayesvs.search.space import ModelSpace


def all_models(space: ModelSpace) -> np.ndarray:
    return np.vstack([np.empty((0, bits.n_words(space.n_terms)), dtype=np.int64), *batches(space)])


def extreme_models(space: ModelSpace, with_largest: bool) -> np.ndarray:
    """Where stepwise searches start: the smallest model, and if asked one of the largest."""
    largest = [space.grow([*space.smallest, *range(space.n_terms)])] if with_largest else []
    return bits.pack_terms([space.smallest, *largest], space.n_terms)
