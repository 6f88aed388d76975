"""Predictions and effects where a model's normal posterior would spill over a wall."""

import numpy as np
import pandas as pd
import pytest

from bayesvs import BayesVarSel, DataWarning

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=400), "rare": 1 * (np.arange(400) < 12)})
DATA["visits"] = rng.poisson(np.exp(0.5 + 0.4 * DATA.x)) * (1 - DATA.rare)
DATA["event"] = (rng.logistic(size=400) < DATA.x) * (1 - DATA.rare)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "logit", "probit"])
def test_a_cell_of_zeros_is_predicted_near_zero(family):
    name = "event" if family.endswith("it") else "visits"
    with pytest.warns(DataWarning, match="Separation"):
        results = BayesVarSel.from_formula(f"{name} ~ x + rare", DATA, family=family).fit()
    for source in results, results.hpm:
        cell = source.get_prediction(DATA[:12]).summary_frame().sum()
        # With no event seen, the likelihood ratio's 95% bound is 1.9 events.
        assert cell["mean"] < 0.4 and 0.5 < cell["mean_ci_upper"] < 4
    assert results.sample_predictive(DATA[:12], rng=0).sum(axis=1).mean() < 0.4
    effects, others = results.get_margeff().summary_frame(), DATA[12:]
    assert effects.loc["rare", "mean"] == pytest.approx(-others[name].mean(), rel=0.06)
    assert effects.loc["rare", "ci_upper"] < 0
    without = BayesVarSel.from_formula(f"{name} ~ x", others, family=family).fit().get_margeff()
    expected = without.summary_frame().loc["x"].to_numpy()
    assert effects.loc["x"].to_numpy() == pytest.approx(expected, rel=0.1)


def test_an_outlying_row_of_zero_is_not_predicted_in_the_billions():
    data = DATA[12:].assign(income=np.random.default_rng(1).lognormal(size=388))
    data["visits"] = np.random.default_rng(2).poisson(np.exp(0.5 + 0.4 * data.x - data.income / 20))
    data.loc[12, ["income", "visits"]] = 5000, 0
    results = BayesVarSel.from_formula("visits ~ x + income", data, family="poisson").fit()
    assert results.predict()[12] < 1
    assert results.get_margeff().margeff["x"] == pytest.approx(0.4 * data.visits.mean(), rel=0.25)


def test_the_pseudo_observation_is_not_taken_for_overdispersion():
    data = DATA.assign(income=np.random.default_rng(1).lognormal(size=400))
    data["visits"] = np.random.default_rng(2).poisson(np.exp(2 - data.income)) * (1 - data.rare)
    data.loc[20, ["income", "visits"]] = 30, 0
    with pytest.warns(DataWarning, match="Separation"):
        results = BayesVarSel.from_formula("visits ~ income + rare", data, family="poisson").fit()
    assert results.dispersion < 1.3
    assert results.inclusion_probs.min() > 0.99
