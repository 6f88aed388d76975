"""Models from which to start a chain, or a climb to one of the posterior's peaks."""

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.least_squares import is_singular
from bayesvs.linear.subsets.best_subsets import best_subsets
from bayesvs.search import bits
from bayesvs.search.random_models import filled_model, random_model
from bayesvs.search.space import ModelSpace

_SCOUTING_WORK = 10**7
_LARGEST_RANDOM, _LARGEST_FULL = 60, 200
_HINTS = 4
# Screening all pairs costs the square of this, once.
_MAX_PAIRED_COLUMNS = 3000


def random_regular_model(
    design: Regression, space: ModelSpace, rng: np.random.Generator
) -> np.ndarray:
    """A random model whose columns are linearly independent."""
    most = min(space.max_terms, int(design.dof) // 2, _LARGEST_RANDOM)
    for attempt in range(50):
        model = random_model(space, int(rng.integers((most >> attempt) + 1)), rng)
        if _is_regular(design, model):
            return model
    raise ValueError("model_prior allows only models whose columns are linearly dependent.")


def largest_models(
    design: Regression, space: ModelSpace, rng: np.random.Generator
) -> list[np.ndarray]:
    """One of the largest models, where that is cheap and leaves a residual.

    A dense signal gives a peak there, which no small model leads to.
    """
    if design.n_columns > min(design.dof - 2, _LARGEST_FULL):
        return []
    model = random_model(space, space.max_terms, rng)
    return [model] if _is_regular(design, model) else []


def scouted_models(design: Regression, space: ModelSpace) -> np.ndarray:
    """The best fit of each size that a short search finds, whatever the model prior says."""
    found = best_subsets(design, space, range(space.n_terms), _SCOUTING_WORK)
    return found.models[found.ks <= max(int(design.dof) // 2, 1)]


def hinted_models(design: Regression, space: ModelSpace, base: np.ndarray) -> list[np.ndarray]:
    """The base model, with terms added that help only together, so that single flips miss them.

    Those are suppressor pairs, and interactions whose parents do nothing by themselves.
    """
    terms = bits.members(base[None])[1].tolist()
    columns, response = _residuals(design, terms)
    along = response @ columns
    gains = np.add.reduceat(along**2, design.starts[:-1]) / design.widths
    children = [term for term in np.argsort(-gains).tolist() if design.parents[term]]
    hints = [[child] for child in children[:_HINTS]]
    if design.n_columns <= _MAX_PAIRED_COLUMNS:
        term_of = np.repeat(np.arange(space.n_terms), design.widths)
        hints += term_of[_suppressor_pairs(columns, along)].tolist()
    models = []
    for hint in hints:
        wanted = space.with_parents_first([*space.smallest, *hint, *terms])
        model = filled_model(space, [*wanted, *range(space.n_terms)], len(wanted))
        if model is not None and _is_regular(design, model):
            models.append(model)
    return models


def _residuals(design: Regression, terms: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """What the terms leave of each column, at unit norm unless it is nothing; and of y."""
    basis = np.linalg.qr(design.factor[:, design.columns_of(terms)])[0]
    left = design.factor - basis @ (basis.T @ design.factor)
    norms = np.linalg.norm(left[:, :-1], axis=0)
    left[:, :-1] /= np.where(norms > design.tolerance[:-1], norms, np.inf)
    return left[:, :-1], left[:, -1]


def _suppressor_pairs(columns: np.ndarray, along: np.ndarray) -> np.ndarray:
    """The pairs of unit columns that explain the most beyond what the two explain singly."""
    partners, excesses = [], []
    for rows in np.array_split(np.arange(len(along)), 1 + len(along) // 256):
        r, own = columns[:, rows].T @ columns, along[rows, None]
        excess = (along - r * own) ** 2 / np.maximum(1 - r**2, 1e-12) - along**2
        excess[rows[:, None] <= np.arange(len(along))] = 0.0
        partners.append(excess.argmax(axis=1))
        excesses.append(excess.max(axis=1))
    best = np.argsort(-np.concatenate(excesses), kind="stable")[:_HINTS]
    return np.column_stack([best, np.concatenate(partners)[best]])


def _is_regular(design: Regression, model: np.ndarray) -> bool:
    return not is_singular(design, bits.members(model[None])[1])
