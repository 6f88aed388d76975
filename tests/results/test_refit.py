"""Refits against formula fits of statsmodels, with dummies where there are effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayesvs
from bayesvs import BayesVarSel, DataError, priors

N = 144
rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(N, 5)), columns=list("abcuz")).assign(
    g=rng.choice(list("pqr"), N),
    firm=np.arange(N) // 12,
    year=rng.integers(0, 6, N),
    w=rng.uniform(0.5, 3, N),
)
DATA["d"] = DATA.z + DATA.u + DATA.a + rng.normal(size=N)
DATA["y"] = DATA.a + DATA.d + DATA.u * DATA.w + (DATA.g == "q") + DATA.firm / 4
DATA["count"] = rng.negative_binomial(2, 2 / (2 + DATA.w * np.exp(0.5 * DATA.a)))
DATA["hits"] = rng.binomial(5, 1 / (1 + np.exp(-DATA.a)))
NEW = DATA[:7].assign(a=DATA.a[:7] / 2).iloc[::-1, ::-1]


def submodel(formula, terms, data=DATA, fit=None, **options):
    model = BayesVarSel.from_formula(formula, data, **options)
    return model.fit(priors.BIC(), **fit or {}).submodel(terms)


def assert_same(refit, expected, rtol=1e-7):
    assert_allclose(refit.params, expected.params[refit.params.index], rtol)
    assert_allclose(refit.bse, expected.bse[refit.params.index], rtol)


@pytest.fixture(scope="module")
def pair():
    """A refit that leaves out c, and the same model from statsmodels' formulas."""
    terms = "g + a + I(b^2) + g:a + bs(u, df=4)"
    refit = submodel(f"y ~ c + {terms}", terms).refit()
    return refit, smf.ols("y ~ g + a + I(b**2) + g:a + bs(u, df=4)", DATA).fit()


def test_it_predicts_by_name(pair):
    refit, ols = pair
    new = NEW.drop(columns=["c", "y"])
    for results in refit, pickle.loads(pickle.dumps(refit)), refit.model.fit():
        assert_allclose(results.predict(new), ols.predict(new))
    frame = refit.get_prediction(new).summary_frame()
    assert_allclose(frame, ols.get_prediction(new).summary_frame())
    assert frame.index.equals(new.index)
    for rows in refit.model.exog, refit.model.data.frame:
        assert_allclose(refit.predict(rows), refit.fittedvalues)


def test_a_row_with_a_gap_gets_no_prediction_whatever_its_label(pair):
    refit, ols = pair
    new = NEW[:3].assign(b=[np.nan, 1, 2], c=np.nan)
    assert_allclose(refit.predict(new.set_axis([0, 0, 1])), ols.predict(new))


@pytest.mark.parametrize("typ", [2, 3])
def test_anova_knows_the_terms(pair, typ):
    ours, theirs = (sm.stats.anova_lm(results, typ=typ) for results in pair)
    assert_frame_equal(ours.rename({"I(b^2)": "I(b ** 2)"}), theirs, check_like=True)


def test_sequential_and_nested_anova_and_wald_tests():
    small, large = (submodel("y ~ g + a + b", terms).refit() for terms in ("a", "g + a"))
    ols = [smf.ols(f"y ~ {terms}", DATA).fit() for terms in ("a", "g + a")]
    assert_frame_equal(sm.stats.anova_lm(large), sm.stats.anova_lm(ols[1]))
    assert_frame_equal(sm.stats.anova_lm(small, large), sm.stats.anova_lm(*ols))
    assert_frame_equal(*(r.wald_test_terms(scalar=True).table for r in (large, ols[1])))
    assert_allclose(*(r.t_test("a - g[T.q] = 1").pvalue for r in (large, ols[1])))


def test_a_loaded_fit_refits_alike(tmp_path):
    BayesVarSel.from_formula("y ~ log(w) + scale(a) + g", DATA).fit().save(tmp_path / "fit")
    refit = bayesvs.load(tmp_path / "fit").submodel("scale(a) + g").refit()
    assert_allclose(refit.predict(NEW[["g", "a"]]), smf.ols("y ~ a + g", DATA).fit().predict(NEW))


def test_arrays_and_orthogonalized_columns_predict():
    x = DATA[["a", "b", "d"]].to_numpy()
    for how in None, "gram-schmidt":
        refit = BayesVarSel(DATA.y, x, orthogonalize=how).fit().submodel("x1 + x3").refit()
        assert_allclose(refit.predict(x), refit.fittedvalues)


def test_groups_line_up_on_a_multiindex():
    data = DATA.set_index(["firm", "year"])
    options = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm}}
    refit = submodel("y ~ a + b", "a", data).refit(**options)
    assert_same(refit, smf.ols("y ~ a", DATA).fit(**options))


def test_one_cluster_is_refused():
    with pytest.raises(DataError, match="cluster"):
        submodel("y ~ a + b", "a").refit(cov_type="Cluster", cov_kwds={"groups": np.ones(N)})


@pytest.mark.filterwarnings("ignore:cov_type='HAC' takes the rows")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3", "HAC"])
def test_absorbed_effects_equal_dummies(cov_type, weights):
    options = {"cov_type": cov_type, "cov_kwds": {"maxlags": 3} if cov_type == "HAC" else None}
    chosen = submodel("y ~ a + b + g | firm + year", "a + g", fit=options, weights=weights)
    refit = chosen.refit()
    dummies = smf.wls("y ~ a + g + C(firm) + C(year)", DATA, weights=DATA.w if weights else 1.0)
    dummies = dummies.fit(**options)
    assert refit.model.exog.shape == (N, 3)
    assert_same(refit, dummies)
    assert_allclose([refit.df_resid, refit.aic], [dummies.df_resid, dummies.aic])
    assert_allclose([refit.rsquared, refit.bic], [chosen.rsquared, chosen.bic])
    assert_allclose(refit.predict(NEW), dummies.predict(NEW))
    assert_allclose(refit.predict(), dummies.fittedvalues)


def test_absorbed_effects_refuse_what_they_cannot_give():
    refit = submodel("y ~ a + b | firm", "a").refit()
    with pytest.raises(DataError, match="prediction intervals"):
        refit.get_prediction(NEW)
    with pytest.raises(DataError, match="firm"):
        refit.predict(NEW.assign(firm=99))
    assert "'firm' are absorbed" in str(refit.summary())


def test_nested_effects_cost_clustered_errors_nothing():
    """They count as one constant, beside the slope and the five free year effects."""
    keywords = {"groups": DATA.firm, "use_correction": False}
    raw = smf.ols("y ~ a + C(firm) + C(year)", DATA).fit(cov_type="cluster", cov_kwds=keywords)
    expected = raw.bse["a"] * np.sqrt(12 / 11 * (N - 1) / (N - 7))
    absorbed = submodel("y ~ a + b | firm + year", "a", cluster="firm").refit()
    always = submodel("y ~ a + b", "a", always="C(firm) + C(year)", cluster="firm").refit()
    assert_allclose([absorbed.bse["a"], always.bse["a"]], expected)
    assert (absorbed.use_t, absorbed.df_resid_inference) == (True, 11)


def test_clustered_errors_equal_linearmodels():
    panel = pytest.importorskip("linearmodels").PanelOLS.from_formula
    data = DATA.set_index(["firm", np.arange(N) % 12])
    expected = panel("y ~ 1 + a + d + EntityEffects", data).fit(
        cov_type="clustered", cluster_entity=True, group_debias=True
    )
    refit = submodel("y ~ a + b + d | firm", "a + d").refit()
    assert_allclose(refit.bse, expected.std_errors[["a", "d"]])


@pytest.mark.parametrize("effects", ["", "+ C(year)"])
@pytest.mark.parametrize(("ours", "theirs"), [("nonrobust", "unadjusted"), ("HC1", "robust")])
def test_instruments_give_two_stage_least_squares(ours, theirs, effects):
    iv = pytest.importorskip("linearmodels").IV2SLS.from_formula
    expected = iv(f"y ~ 1 + a {effects} + [d ~ z + c]", DATA, weights=DATA.w)
    expected = expected.fit(cov_type=theirs, debiased=True)
    roles = {"treatment": "d", "instruments": "z + c", "absorb": "year" if effects else None}
    refit = submodel("y ~ a + b", "a", fit={"cov_type": ours}, weights="w", **roles).refit()
    assert_allclose(refit.params, expected.params[refit.params.index])
    assert_allclose(refit.bse, expected.std_errors[refit.params.index])
    assert_allclose(refit.resid, expected.resids)
    assert_allclose(refit.predict(DATA), refit.fittedvalues)
    assert effects or np.isclose(refit.rsquared, expected.rsquared)
    assert "2SLS Regression Results" in str(refit.summary())


def test_a_linear_offset_is_in_the_predictions():
    refit = submodel("y ~ a + b + offset(d)", "a").refit()
    ols = smf.ols("I(y - d) ~ a", DATA).fit()
    assert_same(refit, ols)
    assert_allclose(refit.predict(NEW), ols.predict(NEW) + NEW.d)
    assert_allclose(refit.get_prediction(NEW).predicted_mean, refit.predict(NEW))


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_counts_keep_their_exposure_and_their_dispersion(family):
    model = BayesVarSel.from_formula("count ~ a + b + g", DATA, family=family, exposure="w")
    results = model.fit()
    refit = results.submodel("a + g").refit()
    twin = sm.families.NegativeBinomial(alpha=results.alpha) if results.alpha else None
    glm = smf.glm("count ~ a + g", DATA, family=twin or sm.families.Poisson(), exposure=DATA.w)
    glm = glm.fit(scale=results.dispersion)
    assert type(refit.model) is sm.GLM
    assert_same(refit, glm)
    assert_allclose(refit.predict(NEW), glm.predict(NEW, exposure=NEW.w))
    assert_allclose(refit.predict(NEW[["a", "g"]], exposure=2), glm.predict(NEW, exposure=2))
    expected = glm.get_prediction(NEW, exposure=NEW.w.to_numpy()).summary_frame()
    assert_allclose(refit.get_prediction(NEW).summary_frame(), expected)


def test_a_grouped_probit_keeps_its_trials_and_its_clusters():
    refit = submodel("cbind(hits, 5 - hits) ~ a + b", "a", family="probit", cluster="firm").refit()
    family = sm.families.Binomial(sm.families.links.Probit())
    glm = smf.glm("hits + I(5 - hits) ~ a", DATA, family=family)
    glm = glm.fit(cov_type="cluster", cov_kwds={"groups": DATA.firm})
    assert_same(refit, glm)
    assert_allclose(refit.llf, glm.llf)


@pytest.mark.parametrize("terms", ["g + a", "a", "g"])
def test_without_an_intercept_rsquared_is_that_of_the_refit(terms):
    chosen = submodel("y ~ 0 + g + a", terms)
    assert_allclose(chosen.rsquared, smf.ols(f"y ~ 0 + {terms}", DATA).fit().rsquared)
    assert_allclose(chosen.rsquared, chosen.refit().rsquared)


@pytest.mark.parametrize("factor", ["g", "C(g, Sum)"])
def test_it_compares_the_levels_of_a_factor(factor):
    refit = submodel(f"y ~ {factor} + a", f"{factor} + a").refit()
    ols = smf.ols(f"y ~ {factor} + a", DATA).fit()
    assert_frame_equal(*(fit.t_test_pairwise(factor).result_frame for fit in (refit, ols)))
    new = NEW.assign(g=[None, *NEW.g[1:]])
    assert_allclose(refit.model.fit().predict(new), ols.predict(new))
