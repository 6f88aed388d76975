"""Sets of models, for engines that weigh them in batches."""

import numpy as np

from bayesvs.linear.enumeration.model_by_model import batches
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace


def indicators(models: np.ndarray, n_terms: int) -> np.ndarray:
    """A boolean row for each model."""
    words = np.ascontiguousarray(models, dtype="<i8").view(np.uint8)
    return np.unpackbits(words, axis=1, count=n_terms, bitorder="little").view(bool)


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


def single_terms(n_terms: int) -> np.ndarray:
    """The models of one term. An exclusive or with one of them flips that term."""
    terms, models = np.arange(n_terms), np.zeros((n_terms, bits.n_words(n_terms)), dtype=np.int64)
    models[terms, terms >> 6] = np.int64(1) << (terms & 63)
    return models


def neighbours(models: np.ndarray, n_terms: int) -> np.ndarray:
    """Each model with each term flipped, whether that is allowed or not."""
    return (models[:, None] ^ single_terms(n_terms)).reshape(-1, models.shape[1])


def log_prior(space: ModelSpace, models: np.ndarray) -> np.ndarray:
    """Of any models: -inf for those that break a rule."""
    structure = space.structure
    is_barred = np.zeros(len(models), dtype=bool)
    if space.is_limited:
        is_barred |= bits.totals(models, np.ones(space.n_terms)) > space.max_terms
        is_barred |= bits.totals(models, structure.widths) > space.max_columns
    if space.linked.any():
        held = indicators(models, space.n_terms)
        for term, parents in enumerate(structure.parents):
            if parents:
                is_barred |= held[:, term] & ~held[:, list(parents)].all(axis=1)
        for conflict in structure.conflicts:
            is_barred |= held[:, list(conflict)].all(axis=1)
    if (space.fixed < 0).any():
        is_barred |= bits.totals(models, space.fixed < 0) > 0
    return np.where(is_barred, -np.inf, space.log_prior(models))
