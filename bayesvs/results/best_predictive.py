"""The single model whose fitted values are nearest the average's.

That is the predictively optimal model of Barbieri and Berger (Dey, Ishwaran and Rao, section 3.3).
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from bayesvs.design.triangular import triangular
from bayesvs.linear.least_squares import are_singular
from bayesvs.priors import MarginalPrior
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.prediction import Prediction, row_blocks
from bayesvs.results.selected import SelectedModel
from bayesvs.results.selection_rules import Selection
from bayesvs.search import bits
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem

_MAX_LISTED, _MAX_ROWS_FITTED = 2**15, 2e7
_STARTS, _MOVABLE, _MAX_MOVES, _SHORTLIST = 500, 30, 20, 8


def best_predictive(
    selection: Selection, average: Coefficients, solve_again: Callable[..., Posterior]
) -> SelectedModel:
    """From all models where they are few; else by local search from the probable ones."""
    problem, posterior, count = selection.problem, selection.posterior, selection.problem.count[0]
    median = selection.median.packed[None]
    if posterior.method == "closed-form":
        # With orthogonal columns and independent terms, each term is best rounded on its own.
        return SelectedModel(problem, posterior, median[0])
    models, exact = np.vstack([median, selection.top[0][: _SHORTLIST - 1]]), False
    # Under a continuous spike, each model's mean takes a sampler's run.
    if has_means := isinstance(problem.prior, MarginalPrior):
        distance = _distance(problem, average)
        fitted_rows = count * problem.design.n_rows if problem.family else 0
        if count <= _MAX_LISTED and fitted_rows <= _MAX_ROWS_FITTED:
            models = solve_again(n_top=count).top_models
            exact, distances = posterior.is_exact and len(models) == count, distance(models)
        else:
            starts = np.vstack([models, posterior.sample.thinned(_STARTS).models])
            models, distances = _descended(problem, posterior, starts, distance)
        models = models[np.argsort(distances, kind="stable")[:_SHORTLIST]]
    chosen = [SelectedModel(problem, posterior, model, exact) for model in models]
    if has_means and not problem.family:
        return chosen[0]
    target, weights = _fitted(average), problem.design.variables.row_weights
    return min(chosen, key=lambda model: weights @ (_fitted(model.own_posterior) - target) ** 2)


def _distance(problem: Problem, average: Coefficients) -> Callable[[np.ndarray], np.ndarray]:
    """Models' squared distances from the average; with a family, to first order in the link."""
    design, centre = problem.design, average.moments.mean
    root = design.factor[:, :-1]
    if family := problem.family:
        root, weights = np.empty((0, len(centre))), np.sqrt(problem.design.variables.row_weights)
        for block, rows in row_blocks(design.variables.coded_rows):
            points = average.at_rows(rows)
            slopes = weights[block] * family.mean_slope(average.mean(points))
            root = triangular(np.vstack([root, slopes[:, None] * points.slopes]))

    def distance(models: np.ndarray) -> np.ndarray:
        gaps = problem.model_means(models) - centre
        # Flat coordinates are orthonormal, and orthogonal to the candidate columns.
        inside, flat = gaps[:, : root.shape[1]], gaps[:, root.shape[1] :]
        return np.sum((inside @ root.T) ** 2, axis=1) + np.sum(flat**2, axis=1)

    return distance


def _descended(
    problem: Problem,
    posterior: Posterior,
    starts: np.ndarray,
    distance: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The models met, and their distances, on steepest ways down from the three best starts."""
    models = bits.unique(starts)
    distances, ranking = distance(models), np.argsort(np.abs(posterior.inclusion - 0.5))
    explored: set[int] = set()
    for _ in range(_MAX_MOVES):
        best = [m for m in np.argsort(distances, kind="stable")[:3].tolist() if m not in explored]
        if not best:
            break
        explored.add(best[0])
        met = np.vstack([models, _neighbours(problem, models[best[0]], ranking[:_MOVABLE])])
        firsts = bits.distinct(met)[0]
        if len(new := met[firsts[firsts >= len(models)]]):
            models, distances = np.vstack([models, new]), np.append(distances, distance(new))
    return models, distances


def _neighbours(problem: Problem, model: np.ndarray, movable: np.ndarray) -> np.ndarray:
    """The allowed models that change one or two of the movable terms."""
    space, held = problem.space, set(bits.terms_in(model).tolist())
    changes = {frozenset(pair) for pair in product(movable.tolist(), repeat=2)}
    sets = [sorted(held ^ change) for change in changes]
    if space.is_limited or space.linked.any() or space.fixed.any():
        sets = [terms for terms in sets if len(space.grow(terms)) == len(terms)]
    models = bits.pack_terms(sets, space.n_terms)
    return models[(space.log_prior(models) > -np.inf) & ~are_singular(problem.design, models)]


def _fitted(coefficients: Coefficients) -> np.ndarray:
    rows = coefficients.design.variables.coded_rows
    return Prediction(coefficients, rows, np.ones(len(rows.exog))).predicted_mean.to_numpy()
