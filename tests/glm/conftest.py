"""Data with each kind of response, and the posterior by one statsmodels fit for each model."""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special


@pytest.fixture(scope="session")
def frame():
    rng, rows = np.random.default_rng(3), 240
    data = pd.DataFrame(rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1)), columns=[*"abcd"])
    data["g"], data["site"] = rng.choice([*"uvw"], rows), np.arange(rows) % 20
    data["w"], data["t"] = rng.uniform(0.5, 2, rows), rng.uniform(1, 3, rows)
    eta = 0.5 * data.a - 0.3 * data.b + 0.15 * data.a * data.b + 0.6 * (data.g == "v") - 0.4
    counts = rng.poisson(data.t * np.exp(eta / 2) * rng.gamma(2, 0.5, rows))
    return data.assign(event=1 * (eta + rng.logistic(size=rows) > 0), visits=counts)


@pytest.fixture(scope="session")
def every_fit():
    """statsmodels' GLM for each set of terms in which an interaction has its parents."""

    def fit(response, terms, data, family, **options):
        fits = {}
        for picks in product([False, True], repeat=len(terms)):
            held = tuple(term for term, pick in zip(terms, picks, strict=True) if pick)
            if all(set(term.split(":")) <= set(held) for term in held):
                formula = f"{response} ~ {' + '.join(['1', *held])}"
                model = smf.glm(formula, data, family=family.to_statsmodels(), **options)
                fits[held] = model.fit(scale=family.dispersion)
        return fits

    return fit


@pytest.fixture(scope="session")
def inclusion_of():
    """From each set of terms' log weight."""

    def inclusion(log_weights, terms):
        held = np.array([[term in model for term in terms] for model in log_weights])
        return dict(zip(terms, special.softmax([*log_weights.values()]) @ held, strict=True))

    return inclusion


@pytest.fixture(scope="session")
def awkward():
    script = Path(__file__).parents[2] / "docs" / "examples" / "glm_accuracy.py"
    return runpy.run_path(str(script))["awkward"]
