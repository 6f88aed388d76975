"""Models as rows of 64-bit words, with a bit for each term."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np


def n_words(n_terms: int) -> int:
    return (n_terms + 63) // 64


def pack(included: np.ndarray) -> np.ndarray:
    """From a boolean row for each model."""
    padded = np.zeros((len(included), 64 * n_words(included.shape[1])), dtype=bool)
    padded[:, : included.shape[1]] = included
    return np.packbits(padded, axis=1, bitorder="little").view("<i8")


def pack_terms(models: Iterable[Iterable[int]], n_terms: int) -> np.ndarray:
    """From the terms of each model."""
    models = list(models)
    included = np.zeros((len(models), n_terms), dtype=bool)
    for row, terms in zip(included, models, strict=True):
        row[list(terms)] = True
    return pack(included)


def unpack(models: np.ndarray, n_terms: int) -> np.ndarray:
    """To a boolean row for each model."""
    words = np.ascontiguousarray(models, dtype="<i8").view(np.uint8)
    return np.unpackbits(words, axis=1, count=n_terms, bitorder="little").view(bool)


def single_terms(n_terms: int) -> np.ndarray:
    """The models of one term. An exclusive or with one of them flips that term."""
    terms, models = np.arange(n_terms), np.zeros((n_terms, n_words(n_terms)), dtype=np.int64)
    models[terms, terms >> 6] = np.int64(1) << (terms & 63)
    return models


def neighbours(models: np.ndarray, n_terms: int) -> np.ndarray:
    """Each model with each term flipped, whether that is allowed or not."""
    return (models[:, None] ^ single_terms(n_terms)).reshape(-1, models.shape[1])


def members(models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the term of every set bit, in order. The cost follows the words in use."""
    rows, words = np.nonzero(models)
    bits = np.unpackbits(models[rows, words].astype("<i8").view(np.uint8), bitorder="little")
    positions = np.flatnonzero(bits.view(bool))
    return rows[positions >> 6], (words[positions >> 6] << 6) + (positions & 63)


def terms_in(model: np.ndarray) -> np.ndarray:
    return members(model[None])[1]


def terms_of(models: np.ndarray) -> list[np.ndarray]:
    rows, terms = members(models)
    ends = np.searchsorted(rows, np.arange(len(models) + 1))
    return [terms[start:stop] for start, stop in pairwise(ends)]


def sizes(models: np.ndarray) -> np.ndarray:
    """Each model's number of terms."""
    return np.bincount(members(models)[0], minlength=len(models))


def totals(models: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each model, the sum of `values` over its terms."""
    rows, terms = members(models)
    return np.bincount(rows, values[terms], minlength=len(models))


def distinct(models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct model first stands, and which of them each row is."""
    keys = np.ascontiguousarray(models).view(f"V{8 * models.shape[1]}")
    keys = models if models.shape[1] == 1 else keys
    return np.unique(keys.ravel(), return_index=True, return_inverse=True)[1:]


def unique(models: np.ndarray) -> np.ndarray:
    return models[distinct(models)[0]]


def find(models: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each model first stands among some others, or -1."""
    firsts, which = distinct(np.vstack([among, models]))
    places = firsts[which[len(among) :]]
    return np.where(places < len(among), places, -1)


def best_first(log_weights: np.ndarray) -> np.ndarray:
    """The positions of the models that have any weight, heaviest first. Ties keep their order."""
    return np.argsort(-log_weights, kind="stable")[: np.sum(log_weights > -np.inf)]


def ranked(
    models: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct models that have any weight, best first, and the log weights from `weigh`."""
    models = unique(models)
    order = best_first(log_weights := weigh(models))
    return models[order], log_weights[order]
