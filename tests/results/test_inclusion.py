"""Jointness, Bayes factors, means given inclusion and the best predictive model, the long way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayesvs import BayesVarSel, DataWarning, datasets, priors
from bayesvs.results import best_predictive

HALD = BayesVarSel.from_formula("y ~ .", datasets.load_hald())


def all_models(results):
    return [results.submodel(terms) for terms in results.top_models(results.n_models).terms]


def pairs(results):
    return results.jointness().set_index(["term1", "term2"])


def test_jointness_of_sure_terms_keeps_its_digits(regression_frame):
    data = regression_frame(500, 5, slopes=(2, 1, 0.4))
    results = BayesVarSel.from_formula("y ~ .", data).fit(priors.GPrior(), priors.Uniform())
    models = results.top_models(32)
    assert (results.inclusion_probs[:2] == 1).all()
    for pair, found in pairs(results).iterrows():
        held = [np.array([term in terms for terms in models.terms]) for term in pair]
        neither, second, first, both = models.log_bayes_factor.groupby(held).agg(special.logsumexp)
        assert_allclose(found.doppelhofer_weeks, both + neither - first - second, atol=1e-3)
        assert_allclose(np.log(found.ley_steel), both - np.logaddexp(first, second), atol=1e-3)


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_jointness_is_silent_where_the_rules_decide(mixed_frame, method):
    with pytest.warns(DataWarning, match="dependent"):
        model = BayesVarSel.from_formula("y ~ d * e + a + twin", mixed_frame)
    options = {"model_prior": priors.Uniform(), "method": method, "rng": 0, "mcse": 0.005}
    table = pairs(model.fit(**options)).drop(columns="joint_prob")
    barred = {frozenset(pair) for pair in table.index[table.isna().any(axis=1)]}
    assert barred == {frozenset(pair) for pair in [("d", "d:e"), ("e", "d:e"), ("a", "twin")]}
    assert not np.isinf(table).any(axis=None)
    assert pairs(HALD.fit(max_size=1, **options)).doppelhofer_weeks.isna().all()


@pytest.mark.parametrize("method", ["auto", "enumerate"])
def test_independent_terms_have_no_sign(regression_frame, method):
    model = BayesVarSel.from_formula("y ~ .", regression_frame(40, 5), orthogonalize="pca")
    values = pairs(model.fit(priors.SpikeSlab(), method=method)).doppelhofer_weeks
    assert values.count() >= 6
    assert (values.dropna() == 0).all()


def test_bayes_factors_and_moments_given_inclusion():
    results = HALD.fit(model_prior=priors.Bernoulli(0.2))
    models = all_models(results)
    for term in results.model.terms:
        holding = [model for model in models if term in model.terms]
        probs, means, sds = np.transpose([(m.prob, m.params[term], m.bse[term]) for m in holding])
        mean = np.average(means, weights=probs)
        sd = np.sqrt(np.average(sds**2 + (means - mean) ** 2, weights=probs))
        assert_allclose(
            [results.conditional_params[term], results.conditional_bse[term]], [mean, sd]
        )
        assert_allclose(results.inclusion_bayes_factors[term], 4 * probs.sum() / (1 - probs.sum()))
    assert results.conditional_params["Intercept"] == results.params["Intercept"]


def test_the_slab_s_mean_under_a_continuous_spike(regression_frame):
    model = BayesVarSel.from_formula("y ~ x0", regression_frame(50, 1, slopes=(0.25,)))
    results = model.fit(priors.SSVS(), rng=0, mcse=0.01)
    assert 0.1 < results.inclusion_probs["x0"] < 0.9
    assert_allclose(
        results.conditional_params["x0"], results.submodel("x0").params["x0"], rtol=0.02
    )


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_bayes_factor_past_the_resolution_prints_as_a_bound(regression_frame, method):
    model = BayesVarSel.from_formula("y ~ .", regression_frame(200, 3, slopes=(3.0,)))
    given = priors.Bernoulli({"x0": 0.5, "x1": 0.5, "x2": 1})
    factors = model.fit(model_prior=given, method=method, rng=0).inclusion_bayes_factors
    assert factors["x0"] == np.inf
    assert 0 < factors["x1"] < 1
    assert np.isnan(factors["x2"])
    assert repr(factors).split()[:2] == ["x0", ">"]


@pytest.mark.parametrize(
    ("formula", "roles", "options"),
    [
        ("y ~ a * b + c + g", {}, {}),
        ("y ~ a + b + c + d", {"weights": "w"}, {"prior": priors.SpikeSlab(2)}),
        ("y ~ a + b + c + d", {"always": "e"}, {"cov_type": "HC3"}),
        ("I(y > 5) ~ a + b + c + d", {"family": "logit"}, {}),
    ],
)
def test_the_best_predictive_model_is_nearest(mixed_frame, formula, roles, options, monkeypatch):
    model = BayesVarSel.from_formula(formula, mixed_frame, **roles)
    results, weights = model.fit(**options), mixed_frame.w if "weights" in roles else 1
    fitted = results.fittedvalues
    nearest = min(all_models(results), key=lambda m: np.sum(weights * (m.predict() - fitted) ** 2))
    assert (results.best_predictive_model.terms, results.best_predictive_model.exact) == (
        nearest.terms,
        True,
    )
    assert_allclose(results.predict(estimator="best"), nearest.fittedvalues)
    monkeypatch.setattr(best_predictive, "_MAX_LISTED", 0)
    monkeypatch.setattr(best_predictive, "_STARTS", 1)
    searched = model.fit(**options).best_predictive_model
    assert (searched.terms, searched.exact) == (nearest.terms, False)


@pytest.mark.parametrize("method", ["auto", "enumerate"])
def test_on_orthogonal_columns_the_best_is_the_median_model(regression_frame, method):
    model = BayesVarSel.from_formula("y ~ .", regression_frame(40, 8), orthogonalize="pca")
    results = model.fit(priors.SpikeSlab(3), method=method)
    assert results.best_predictive_model.terms == results.median_model.terms


@pytest.mark.parametrize(
    ("response", "roles", "cause"),
    [("y", {"cluster": "site"}, "cov_type='cluster'"), ("I(y > 5)", {"family": "logit"}, "logit")],
)
def test_what_needs_independent_errors_says_so(mixed_frame, response, roles, cause):
    results = BayesVarSel.from_formula(f"{response} ~ a + b", mixed_frame, **roles).fit()
    for call in (
        results.loo,
        results.zcut_model,
        results.hpm.sigma2_conf_int,
        lambda: results.sample(sigma2=True),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
    assert "cp" not in results.best_subsets()


def test_habits_are_answered_with_a_pointer():
    results = HALD.fit()
    for owner, name, pointer in [
        (results, "pvalues", "inclusion_probs"),
        (results, "t_test", "contrast"),
        (results, "rsquared", "hpm.rsquared"),
        (results.hpm, "tvalues", r"refit\(\).tvalues"),
        (results, "nonsense", "no attribute 'nonsense'"),
    ]:
        with pytest.raises(AttributeError, match=pointer):
            getattr(owner, name)
    assert isinstance(results.hpm.refit().tvalues, pd.Series)
