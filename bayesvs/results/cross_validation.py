"""Compare the model average with single models on rows that the fit has not seen."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesvs.design.design import Design
from bayesvs.design.standardize import standardize
from bayesvs.exceptions import DataError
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
    variables = design.variables
    n = len(variables.endog)
    weights = np.ones(n) if variables.weights is None else variables.weights
    errors, log_densities, places = np.full((3, len(ESTIMATORS), n), np.nan)
    with workers.bar("Cross-validating") as report:
        for fold, (train, test) in enumerate(splits):
            try:
                fit = fit_to(standardize(variables.take(train), design.orthogonalize), train)
            except DataError as error:
                raise DataError(f"With one of the {len(splits)} folds held out: {error}") from None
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
            report((fold + 1) / len(splits))
    covered = np.where(np.isnan(places), np.nan, np.abs(places - 0.5) <= 0.475)
    scores = {
        "rmse": np.sqrt(errors**2 @ weights / weights.sum()),
        "coverage": covered.mean(axis=1),
        "log_score": log_densities.mean(axis=1),
    }
    return pd.DataFrame(scores, pd.Index(ESTIMATORS, name="estimator"))
