"""Make the columns of each candidate term orthogonal and equally long."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesvs.data.variables import Term, Variables
from bayesvs.design.dependence import independent_columns
from bayesvs.design.triangular import triangular, triangular_inverse


class Whitening(NamedTuple):
    """The terms that add something, the columns of `exog` that each keeps, and the map from all."""

    terms: list[Term]
    columns: list[np.ndarray]
    transform: sparse.csr_array


def whiten(variables: Variables, factor: np.ndarray, noise: np.ndarray, length: float) -> Whitening:
    """From the factor of the columns after the flat ones, with those projected out."""
    first, norms = variables.n_flat, np.linalg.norm(factor, axis=0)
    own = {t.name: np.arange(t.columns.start, t.columns.stop) - first for t in variables.terms}
    terms, columns = [], []
    rows, targets, values = [np.empty(0, dtype=int)], [np.empty(0, dtype=int)], [np.empty(0)]
    done = 0
    for term in variables.terms:
        kept = own[term.name]
        if len(kept) == 1 and not term.parents:
            kept = kept[: int(norms[kept[0]] > noise[kept[0]])]
        else:
            # An empty cell makes some of an interaction's columns repeat its parents'.
            family = np.concatenate([*(own[parent] for parent in term.parents), kept])
            sound = family[independent_columns(factor[:, family] / noise[family])]
            kept = sound[np.isin(sound, kept)]
        width = len(kept)
        if width == 1:
            rows.append(kept)
            targets.append(np.array([done]))
            values.append(length / norms[kept])
        elif width:
            upper = np.triu_indices(width)
            rows.append(kept[upper[0]])
            targets.append(done + upper[1])
            values.append(length * triangular_inverse(triangular(factor[:, kept]))[upper])
        else:
            continue
        terms.append(term)
        columns.append(kept + first)
        done += width
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(targets))
    return Whitening(terms, columns, sparse.csr_array(entries, shape=(len(norms), done)))


def for_products(transform: sparse.csr_array) -> sparse.csr_array | np.ndarray:
    """The form that multiplies faster: dense, where the terms are few or one is wide."""
    rows, columns = transform.shape
    return transform.toarray() if 40 * transform.nnz > rows * columns else transform
