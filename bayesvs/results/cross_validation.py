"""Compare the model average with single models on rows that the fit has not seen."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesvs.data.groups import Grouping
from bayesvs.design.design import Design
from bayesvs.design.fixed_effects import absorbing_always
from bayesvs.design.held_out import HeldOut, held_out, training_designs
from bayesvs.design.standardize import standardize
from bayesvs.exceptions import DataError, quoted
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.folds import Split
from bayesvs.results.prediction import Prediction
from bayesvs.results.solution import Solution
from bayesvs.search.workers import Workers

ESTIMATORS = ("bma", "hpm", "median", "full")


def cross_validate(
    design: Design,
    fit_to: Callable[[Design, np.ndarray], Solution],
    splits: list[Split],
    workers: Workers,
) -> pd.DataFrame:
    """`fit_to` takes a fold's design, and the positions of its rows among those of `design`."""
    given = _positions(design)
    design, splits = _absorbing_unseen(design, splits)
    own, folds = _positions(design), training_designs(design, [train for train, _ in splits])
    sums, counts = np.zeros((2, len(ESTIMATORS), 3))
    with workers.bar("Cross-validating") as report:
        for done, (_, test) in enumerate(splits, 1):
            try:
                fold = next(folds)
                fit = fit_to(fold, given[fold.variables.rows])
            except DataError as error:
                raise DataError(f"With one of the {len(splits)} folds held out: {error}") from None
            for part in held_out(design, fold, own[fold.variables.rows], test):
                scores = _scores_by_estimator(fit, part)
                sums, counts = sums + scores[:, 0], counts + scores[:, 1]
            report(done / len(splits))
    loss, coverage, log_score = (sums / np.where(counts > 0, counts, np.nan)).T
    family = design.variables.family
    columns = {"brier": loss} if family and family.is_binomial else {"rmse": np.sqrt(loss)}
    columns |= {} if family else {"coverage": coverage}
    return pd.DataFrame(columns | {"log_score": log_score}, pd.Index(ESTIMATORS, name="estimator"))


def _scores_by_estimator(fit: Solution, part: HeldOut) -> np.ndarray:
    average, highest = (_scores(fit.estimator(name), part) for name in ESTIMATORS[:2])
    is_same = fit.selection.median.terms == fit.selection.highest.terms
    median = highest if is_same else _scores(fit.estimator("median"), part)
    return np.array([average, highest, median, _scores(fit.full_model, part)])


@np.errstate(over="ignore")
def _scores(fitted: Coefficients | None, part: HeldOut) -> np.ndarray:
    """The sums of the squared errors, the intervals' hits and the log scores; and their counts."""
    if fitted is None:
        return np.full((2, 3), np.nan)
    rows, observed, weights = part
    prediction = Prediction(fitted, rows, weights)
    log_densities, places = prediction.score(observed).to_numpy().T
    squares = (observed - prediction.predicted_mean.to_numpy()) ** 2
    if rows.trials is not None:
        # The Brier score is over trials, and these vary about their row's share.
        squares, weights = squares + observed * (1 - observed), weights * rows.trials
    hits = np.nan if np.isnan(places).any() else np.count_nonzero(np.abs(places - 0.5) <= 0.475)
    n = len(observed)
    return np.array([[weights @ squares, hits, log_densities.sum()], [weights.sum(), n, n]])


def _absorbing_unseen(design: Design, splits: list[Split]) -> tuple[Design, list[Split]]:
    """Absorb the factors in `always` whose dummies cannot predict a level that a fold holds out."""
    variables = design.variables
    names = [factor.name for factor in variables.always_factors if _has_unseen(factor, splits)]
    if not names:
        return design, splits
    if variables.family is not None:
        raise DataError(
            f"A fold holds out whole levels of {quoted(names)}, whose effects its fit then cannot "
            "know. Give `groups` or `folds` that leave rows of every level to train on, or take "
            "the factor out of `always`."
        )
    absorbed = standardize(absorbing_always(variables, names), design.orthogonalize)
    places = _positions(absorbed)[variables.rows]
    moved = ((places[train], places[test]) for train, test in splits)
    return absorbed, [(train[train >= 0], test[test >= 0]) for train, test in moved]


def _has_unseen(factor: Grouping, splits: list[Split]) -> bool:
    return not all(np.isin(factor.codes[test], factor.codes[train]).all() for train, test in splits)


def _positions(design: Design) -> np.ndarray:
    """For each row of the data, where it stands among the design's rows; -1 if it is not one."""
    positions = np.full(design.variables.n_given, -1)
    positions[design.variables.rows] = np.arange(design.n_rows)
    return positions
