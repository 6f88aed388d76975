"""Predicted probabilities and counts against draws, and short cuts against the whole mixture."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesvs import BayesVarSel, DataError, datasets

N = 120
rng = np.random.default_rng(4)
DATA = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("abc"))
DATA = DATA.assign(time=rng.uniform(1, 3, N), trials=rng.integers(2, 9, N), firm=np.arange(N) % 8)
ETA = 0.7 * DATA.a + 0.25 * DATA.b
DATA["event"] = 1 * (rng.uniform(size=N) < special.expit(2 * ETA))
DATA["wins"] = rng.binomial(DATA.trials, special.ndtr(ETA))
DATA["losses"], DATA["y"] = DATA.trials - DATA.wins, ETA + rng.normal(size=N)
DATA["visits"] = rng.poisson(40 * DATA.time * np.exp(ETA / 8))
DATA["spread"] = rng.poisson(rng.gamma(2, np.exp(ETA)))
NEW = DATA[:4].assign(c=[0, 1, -2, 4.0])
FAMILIES = {
    "logit": ("event", {}),
    "probit": ("cbind(wins, losses)", {}),
    "poisson": ("visits", {"exposure": "time", "dispersion": 1}),
    "negative_binomial": ("spread", {}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_s_predictions_agree_with_draws(family):
    response, roles = FAMILIES[family]
    results = BayesVarSel.from_formula(
        f"{response} ~ a + b + c", DATA, family=family, **roles
    ).fit()
    draws, trials = results.sample(100_000, rng=0), NEW.trials.to_numpy()
    eta = draws.to_numpy() @ NEW[["a", "b", "c"]].assign(Intercept=1)[draws.columns].T.to_numpy()
    eta += np.log(NEW.time.to_numpy()) * (family == "poisson")
    mean = {"logit": special.expit, "probit": special.ndtr}.get(family, np.exp)(eta)
    size = 1 / (results.alpha or 1)
    outcomes, counts = {
        "logit": (stats.bernoulli(mean), NEW.event),
        "probit": (stats.binom(trials, mean), NEW.wins),
        "poisson": (stats.poisson(mean), NEW.visits),
        "negative_binomial": (stats.nbinom(size, size / (size + mean)), NEW.spread),
    }[family]
    unit, counts = trials if family == "probit" else 1, counts.to_numpy()

    for which, values in ("linear", eta), ("mean", mean):
        frame, sd = results.get_prediction(NEW, which=which).summary_frame(), values.std(axis=0)
        assert_allclose((frame["mean"] - values.mean(axis=0)) / sd, 0, atol=0.012)
        assert_allclose(frame.mean_se, sd, rtol=0.02)
        for end, level in (frame.mean_ci_lower, 0.025), (frame.mean_ci_upper, 0.975):
            assert_allclose((values < end.to_numpy()).mean(axis=0), level, atol=0.002)
    scores = results.get_prediction(NEW).score(counts / unit)
    assert_allclose(scores.log_density, np.log(outcomes.pmf(counts).mean(axis=0)), atol=0.02)
    assert_allclose(results.log_score(NEW), scores.log_density.mean())
    drawn = results.sample_predictive(NEW, 40_000, rng=1)
    assert_allclose(frame.obs_se, drawn.std(), rtol=0.04)
    assert_allclose(
        scores.pit,
        ((drawn < counts / unit).mean() + (drawn <= counts / unit).mean()) / 2,
        atol=0.012,
    )
    for end, level in (frame.obs_ci_lower, 0.025), (frame.obs_ci_upper, 0.975):
        assert ((drawn < end).mean() < level + 0.005).all()
        assert ((drawn <= end).mean() > level - 0.005).all()
    assert_allclose(results.fittedvalues + results.resid, results.model.design.variables.endog)


def test_exposure_and_gaps_in_new_rows():
    results = BayesVarSel.from_formula(
        "visits ~ a + b", DATA, family="poisson", exposure="time"
    ).fit()
    assert_allclose(results.predict(exog=NEW, exposure=2 * NEW.time), 2 * results.predict(NEW))
    assert_allclose(results.hpm.predict(NEW), results.predict(NEW, "hpm"))
    gappy = NEW.assign(a=[np.nan, 1, 1, 1], time=[1, np.nan, 1, 1])
    for table in (
        results.get_prediction(gappy).summary_frame(),
        results.sample_predictive(gappy, 2).T,
    ):
        assert table.isna().sum(axis=1).tolist() == [table.shape[1]] * 2 + [0, 0]
    with pytest.raises(TypeError, match="only one"):
        results.predict(NEW, exog=NEW)
    with pytest.raises(DataError, match="belong to new rows"):
        results.predict(exposure=1)
    with pytest.raises(ValueError, match="never observed"):
        results.get_prediction(NEW, which="linear").conf_int(obs=True)


@pytest.mark.parametrize("roles", [{"offset": "time"}, {"absorb": "firm"}])
def test_drawn_responses_have_the_predicted_moments(roles):
    results = BayesVarSel.from_formula("y ~ a + b + c", DATA, **roles).fit()
    frame = results.get_prediction(NEW, 1e3).summary_frame()
    drawn = results.sample_predictive(NEW, 20_000, rng=0, weights=1e3)
    assert_allclose((drawn.mean() - frame["mean"]) / frame.obs_se, 0, atol=0.03)
    assert_allclose(drawn.std(), frame.obs_se, rtol=0.03)
    assert abs(results.resid.mean()) < 1e-10


@pytest.mark.parametrize("alpha", [0.5, 0.05, 0.002])
def test_short_cuts_give_the_intervals_of_the_whole_mixture(alpha):
    data = datasets.load_bodyfat()
    results = BayesVarSel.from_formula("bodyfat ~ .", data).fit()
    # Far along one doubtful column, the posterior is a narrow peak beside a wide slab.
    far = [data[:1].assign(**{name: 5 * data[name].max()}) for name in data.columns[1:]]
    prediction = results.get_prediction(pd.concat([data[30:45], *far]))
    average = results._solution.predictor
    points = average.at_rows(prediction._rows)
    for obs, sd in (False, prediction.se_mean), (True, prediction.se_obs):
        found, noise = prediction.conf_int(obs, alpha).to_numpy(), np.full(len(sd), float(obs))
        for rows, shapes in average.distributions(points, noise, average.mixture):
            for end, level in enumerate((alpha / 2, 1 - alpha / 2)):
                gaps = found[rows, end] - shapes.quantile(np.full(len(rows), level))
                assert np.max(abs(gaps) / sd.to_numpy()[rows]) < (0.02 if alpha < 0.05 else 0.008)


def test_predicting_many_rows_takes_little_memory(regression_frame):
    data = regression_frame(200_000, 15)
    results = BayesVarSel.from_formula("y ~ .", data[:200]).fit()
    tracemalloc.start()
    predicted = results.predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.memory_usage().sum()
    assert_allclose(predicted, results.params.iloc[0] + data.drop(columns="y") @ results.params[1:])
