"""Compare the model average with single models on rows that the fit has not seen."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesvs.data.variables import Variables
from bayesvs.exceptions import DataError
from bayesvs.results.prediction import Prediction
from bayesvs.results.solution import Solution
from bayesvs.search.workers import Workers

ESTIMATORS = ("bma", "hpm", "median", "full")


def cross_validate(
    variables: Variables,
    fit_to: Callable[[Variables], Solution],
    folds: int,
    seed: int,
    workers: Workers,
) -> pd.DataFrame:
    n = len(variables.endog)
    weights = np.ones(n) if variables.weights is None else variables.weights
    fold_of = np.random.default_rng(seed).permutation(n) % folds
    errors, log_densities, places = np.full((3, len(ESTIMATORS), n), np.nan)
    with workers.bar("Cross-validating") as report:
        for fold in range(folds):
            test = fold_of == fold
            try:
                fit = fit_to(variables.take(~test))
            except DataError as error:
                raise DataError(f"With one of the {folds} folds held out: {error}") from None
            for row, name in enumerate(ESTIMATORS):
                fitted = fit.full_model if name == "full" else fit.estimator(name)
                if fitted is None:
                    continue
                rows = variables.take(test).coded_rows, weights[test]
                prediction, observed = Prediction(fitted, *rows), variables.endog[test]
                errors[row, test] = observed - prediction.predicted_mean.to_numpy()
                log_densities[row, test], places[row, test] = (
                    prediction.score(observed).to_numpy().T
                )
            report((fold + 1) / folds)
    covered = np.where(np.isnan(places), np.nan, np.abs(places - 0.5) <= 0.475)
    scores = {
        "rmse": np.sqrt(errors**2 @ weights / weights.sum()),
        "coverage": covered.mean(axis=1),
        "log_score": log_densities.mean(axis=1),
    }
    return pd.DataFrame(scores, pd.Index(ESTIMATORS, name="estimator"))
