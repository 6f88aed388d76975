"""Which errors a fit uses, and what follows from them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import bayesvs
from bayesvs import BayesVarSel, DataError, DataWarning, priors
from bayesvs.design.errors import Errors
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.linear.robust.problem import RobustProblem
from bayesvs.search.chains import Stopping
from bayesvs.search.workers import Workers

formula = BayesVarSel.from_formula


def panel(firms=30, years=12, seed=0):
    """Everything is a random walk within its firm."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(firms, years, 6)).cumsum(axis=1).reshape(-1, 6)
    data = pd.DataFrame(walks, columns=[*"abcdte"])
    data["firm"], data["year"] = np.divmod(np.arange(len(data)), years)
    data["g"], data["w"] = rng.choice([*"pqr"], len(data)), rng.uniform(0.5, 2, len(data))
    data["z"] = data.t + data.d
    return data.assign(y=0.5 * data.a + 0.2 * data.b + 0.3 * data.t + data.pop("e"))


DATA = panel()


def text_of(results):
    return " ".join(results.summary().as_text().split())


@pytest.mark.parametrize("years", [12, 40])
@pytest.mark.parametrize("firms", [8, 30])
def test_fixed_effects_are_clustered_by_the_unit_in_any_spelling(firms, years):
    data = panel(firms, years)
    expected = formula("y ~ a + b + g | firm + year", data, treatment="t", cluster="firm").fit()
    for roles in [
        {"absorb": "year + firm"},
        {"always": "C(firm) + C(year)"},
        {"always": "C(year) + C(firm)"},
        {"always": "C(firm)", "absorb": "year"},
    ]:
        results = formula("y ~ a + b + g", data, treatment="t", **roles).fit()
        assert (results.cov_type, results.n_clusters) == ("cluster", firms)
        assert_allclose(results.inclusion_probs, expected.inclusion_probs, atol=1e-8)
        assert_allclose(
            results.conf_int().loc[expected.params.index], expected.conf_int(), atol=1e-6
        )
        assert_allclose(results.predict(data), expected.predict(data), atol=1e-8)
        dummies = results.params.index.difference(expected.params.index)
        assert results.bse[dummies].isna().all()
        assert results.params.notna().all()
    assert f"clustered by firm ({firms} clusters)" in text_of(expected)


def test_singletons_count_in_neither_spelling():
    data = DATA[(DATA.firm > 2) | (DATA.year == 0)]
    absorbed, dummies = (
        formula("y ~ a + b", data, **role).fit()
        for role in ({"absorb": "firm"}, {"always": "C(firm)"})
    )
    assert_allclose(dummies.bse[["a", "b"]], absorbed.bse, rtol=1e-8)


def test_a_few_levels_leave_the_errors_independent():
    results = formula("y ~ a + b | g", DATA).fit()
    assert (results.cov_type, results.n_clusters) == ("nonrobust", None)
    assert "Errors: independent" in text_of(results)


@pytest.mark.parametrize(
    "prior",
    [
        priors.Robust(),
        priors.EmpiricalBayes(),
        priors.SpikeSlab(2),
        priors.MitchellBeauchamp(3),
    ],
    ids=repr,
)
def test_the_classical_covariance_gives_the_usual_posterior(prior):
    model = formula("y ~ a * b + c + g", DATA[:60], always="t", weights="w")
    usual, estimate = model.fit(prior), FullModel(model.design).estimate(Errors())
    problem = RobustProblem(model.design, prior, usual._problem.model_weights, estimate=estimate)
    posterior = problem.solve("auto", Stopping(), Workers())
    assert_allclose(posterior.inclusion, usual.inclusion_probs, atol=1e-8)
    moments, expected = posterior.moments, usual._posterior.moments
    # A plugged-in variance still gets the tails of an estimated one.
    tails = 1 / (1 - 2 / estimate.dof) if isinstance(prior, priors.SpikeSlab) else 1.0
    assert_allclose(moments.mean[:-2], expected.mean, atol=1e-8)
    assert_allclose(
        moments.cov[:-2, :-2], expected.cov, rtol=tails - 1 + 1e-7, atol=1e-8 + (tails > 1) * 1e-3
    )
    assert moments.sigma2 == pytest.approx(expected.sigma2, rel=1e-7)


def test_hc2_is_that_of_statsmodels_where_the_floor_does_not_bind():
    data = DATA.assign(y=DATA.y * DATA.a)
    design = formula("y ~ 0 + a", data).design
    expected = smf.ols("y ~ 0 + a", data).fit(cov_type="HC2").bse["a"] ** 2 * (data.a @ data.a)
    assert FullModel(design).estimate(Errors("HC2")).cov[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("size", [2, 30])
def test_the_jackknife_is_that_of_refitting_without_each_cluster(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 3))
    y, groups = x[:, 0] * rng.normal(size=6000), rng.permutation(6000) // size
    model = BayesVarSel(y, x, cluster=groups, intercept=False)
    errors = Errors("cluster", model.design.variables.clusters)
    meat = FullModel(model.design)._given(()).meat(errors).matrix
    gram, along = x.T @ x, x.T @ y
    moves = [
        np.linalg.solve(gram - own.T @ own, along - own.T @ y[groups == g])
        - np.linalg.solve(gram, along)
        for g in range(6000 // size)
        for own in [x[groups == g]]
    ]
    moves = moves @ np.linalg.cholesky(gram)
    assert_allclose(meat, moves.T @ moves * (1 - size / 6000), rtol=1e-6, atol=1e-8)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.permutations([*"abcg"]), st.floats(-6, 6), st.sampled_from(["HC3", "HAC", "cluster"]))
def test_order_units_and_base_levels_change_nothing(order, log_unit, cov_type):
    expected = formula("y ~ a + b + c + g", DATA, treatment="t", cluster="firm").fit(
        cov_type=cov_type
    )
    changed = DATA.assign(a=DATA.a * 10**log_unit, y=DATA.y * 3, g=DATA.g.replace("p", "z"))
    results = formula("y ~ " + "+".join(order), changed, treatment="t", cluster="firm").fit(
        cov_type=cov_type
    )
    assert_allclose(results.inclusion_probs[[*"abcg"]], expected.inclusion_probs, atol=1e-7)
    assert_allclose(results.bse["t"], 3 * expected.bse["t"], rtol=1e-6)


def test_sampling_and_many_models_agree_with_the_exact_sum(monkeypatch):
    model = formula("y ~ (a + b + c + d)^2 + g | firm", DATA, always="t")
    exact, sampled = model.fit(), model.fit(method="mcmc", rng=0, mcse=0.005)
    monkeypatch.setattr("bayesvs.linear.robust.problem.MAX_EXACT_MODELS", 100)
    assert_allclose(sampled.inclusion_probs, exact.inclusion_probs, atol=0.02)
    for results in sampled, model.fit():
        assert np.abs((results.params - exact.params) / exact.bse).max() < 0.05
        assert_allclose(results.bse, exact.bse, rtol=0.3)
        assert_allclose(results.bse[["t", "a"]], exact.bse[["t", "a"]], rtol=0.01)


def test_dependent_candidates_share_their_evidence():
    with pytest.warns(DataWarning, match="dependent"):
        results = formula("y ~ a + twin + b | firm", DATA.assign(twin=2 * DATA.a)).fit()
    assert results.inclusion_probs["a"] == pytest.approx(results.inclusion_probs["twin"], abs=0.01)


def test_groups_may_come_with_the_fit():
    data = DATA.assign(a=DATA.a.mask(DATA.index == 5))
    expected = formula("y ~ a + b", data, cluster=["firm", "year"]).fit()
    groups = {"groups": data[["firm", "year"]].sample(frac=1, random_state=0)}
    results = formula("y ~ a + b", data).fit(cov_type="cluster", cov_kwds=groups)
    assert_allclose(results.bse, expected.bse)


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"cov_type": "robust"}, ValueError, "cov_type must be"),
        ({"cov_type": "cluster"}, ValueError, "needs cov_kwds"),
        ({"cov_kwds": {"groups": DATA.firm}}, ValueError, "cannot hold 'groups'"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": 360}}, ValueError, "below the 360 rows"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm * 0}}, DataError, "cluster"),
        (
            {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm % 2}, "prior": priors.BIC()},
            DataError,
            "more clusters",
        ),
        ({"cov_type": "cluster", "cov_kwds": {"groups": [1, 2, 3]}}, DataError, "groups"),
        ({"cov_type": "HC1", "prior": priors.SSVS()}, DataError, "SSVS has a form for independent"),
    ],
)
def test_bad_requests(options, kind, words):
    with pytest.raises(kind, match=words):
        formula("y ~ a + b", DATA).fit(**options)


def test_the_default_never_falls_back_in_silence():
    with pytest.warns(DataWarning, match="would be clustered, but SSVS"):
        assert (
            formula("y ~ a + b | firm", DATA).fit(priors.SSVS(), mcse=0.05).cov_type == "nonrobust"
        )
    wide = BayesVarSel(
        DATA.y[:24], np.random.default_rng(0).normal(size=(24, 14)), absorb=DATA.year[:24]
    )
    with pytest.warns(DataWarning, match="leaves no residuals"):
        wide.fit(max_size=1)


def test_a_treatment_in_one_cluster_is_warned_of():
    data = DATA.assign(t=1.0 * (DATA.firm == 0) * (DATA.year > 5))
    with pytest.warns(DataWarning, match="rests on about 1.1 clusters"):
        results = formula("y ~ a + b | firm + year", data, treatment="t").fit()
    assert "Eff. clusters: 1.1" in text_of(results)


def test_independent_errors_are_checked_as_statsmodels_would():
    text, ols = text_of(formula("y ~ a + g", DATA).fit()), smf.ols("y ~ a + g", DATA).fit()
    statistic, pvalue, *_ = het_breuschpagan(ols.resid, ols.model.exog)
    assert f"Breusch-Pagan: {statistic:.2f} (p={pvalue:.3f})" in text
    assert f"Durbin-Watson: {durbin_watson(ols.resid):.3f}" in text
    assert "Durbin-Watson finds" in text
    noise = np.random.default_rng(0).normal(size=len(DATA))
    assert "finds" not in text_of(formula("y ~ a + g", DATA.assign(y=noise)).fit())
    assert 'cov_type="HC3"' in text_of(formula("y ~ w + g", DATA.assign(y=noise * DATA.w**2)).fit())
    assert "Breusch" not in text_of(formula("y ~ a + g", DATA).fit(cov_type="HC3"))


@pytest.mark.parametrize(
    ("roles", "options"),
    [
        ({"absorb": "firm + year", "weights": "w", "treatment": "t"}, {}),
        ({"always": "C(firm)", "cluster": "firm + year"}, {}),
        (
            {"treatment": "t", "instruments": "z", "offset": "c"},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}},
        ),
    ],
)
def test_it_all_comes_back_from_a_file(roles, options, tmp_path):
    results = formula("y ~ a + b + g", DATA, **roles).fit(**options)
    results.save(tmp_path / "fit")
    loaded = bayesvs.load(tmp_path / "fit")
    assert text_of(loaded) == text_of(results)
    assert_allclose(
        loaded.get_prediction(DATA[:5]).summary_frame(),
        results.get_prediction(DATA[:5]).summary_frame(),
    )


def test_hac_warns_where_a_panels_units_are_scattered():
    formula("y ~ a | firm", DATA).fit(cov_type="HAC")
    by_year = formula("y ~ a | firm", DATA.sort_values("year"))
    with pytest.warns(DataWarning, match=r"one time series.*'firm'"):
        by_year.fit(cov_type="HAC")


def test_the_summary_says_that_an_own_model_prior_leaves_instruments_unprotected():
    model = formula("y ~ a + b", DATA, treatment="t", instruments="z")
    assert "uses it as an instrument" in text_of(model.fit(model_prior=priors.Uniform()))
    assert "uses it as an instrument" not in text_of(model.fit())


@pytest.mark.parametrize("terms", ["a + b", "a * t + b", "I(t^2) + a + g"])
def test_a_treatment_cross_validates_alike_in_both_spellings(terms):
    absorbed, dummies = (
        formula(f"y ~ {terms}", DATA, treatment="t", **role).cross_validate(folds=2, rng=0)
        for role in ({"absorb": "firm"}, {"always": "C(firm)"})
    )
    assert_allclose(dummies, absorbed, rtol=1e-6)


@pytest.mark.parametrize(
    "prior",
    [priors.SpikeSlab(3.0), priors.SpikeSlab(3.0, rescaled=False), priors.MitchellBeauchamp(10)],
    ids=str,
)
def test_both_spellings_shrink_alike_in_a_two_period_panel(prior):
    absorbed, dummies = (
        formula("y ~ a + b + g", DATA[DATA.year < 2], **role).fit(prior).summary_frame()
        for role in ({"absorb": "firm"}, {"always": "C(firm)"})
    )
    figures = ["inclusion_prob", "mean", "sd"]
    assert_allclose(dummies.loc[absorbed.index, figures], absorbed[figures], rtol=1e-6)


def test_three_clusterings_are_refused():
    with pytest.raises(DataError, match="one or two groupings, not 3"):
        formula("y ~ a", DATA).fit(
            cov_type="cluster", cov_kwds={"groups": DATA[["firm", "year", "g"]]}
        )


def test_a_fold_that_cannot_estimate_the_errors_says_why():
    with pytest.raises(DataError, match=r"folds held out.*leaves no residuals"):
        formula("y ~ a + b + c + d", DATA[:10]).cross_validate(folds=2, rng=0, cov_type="HC1")
    with pytest.raises(DataError, match=r"folds held out.*one cluster of 'firm'"):
        formula("y ~ a + b", DATA[DATA.firm < 2], cluster="firm").cross_validate(folds=2)


def test_few_clusters_are_held_out_one_by_one_by_default():
    model = formula("y ~ a + b", DATA[DATA.firm < 5], cluster="firm")
    assert_allclose(model.cross_validate(rng=0), model.cross_validate(folds=5, rng=0))


def test_an_instrument_far_from_zero_is_no_constant():
    near, far = (
        formula("y ~ a + b", data, treatment="t", instruments="z").fit()
        for data in (DATA, DATA.assign(z=DATA.z + 1e9))
    )
    assert_allclose(far.params, near.params, atol=1e-6)


def test_instruments_that_determine_the_treatment_are_named():
    model = formula("y ~ a + b", DATA.assign(z=2 * DATA.t), treatment="t", instruments="z")
    with pytest.raises(DataError, match="determine the treatment 't' exactly"):
        model.fit()


def test_the_summary_repeats_that_instruments_are_weak():
    noise = np.random.default_rng(0).normal(size=len(DATA))
    with pytest.warns(DataWarning, match="instruments are weak"):
        results = formula("y ~ a", DATA.assign(z=noise), treatment="t", instruments="z").fit()
    assert "instruments are weak" in text_of(results)


@pytest.mark.parametrize("role", [{"absorb": "firm + year"}, {"always": "C(firm) + c"}])
def test_the_first_step_is_the_treatments_own_regression_under_the_same_errors(role):
    both_steps = formula("y ~ a + b + g", DATA, treatment="t", weights="w", **role).fit()
    first = formula("t ~ a + b + g", DATA, weights="w", **role).fit()
    assert_allclose(both_steps.treatment_probs, first.inclusion_probs, rtol=1e-6)
