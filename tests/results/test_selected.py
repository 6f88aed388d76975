"""Selected models and their refits, against statsmodels and plain formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.iolib.summary2 import summary_col

from bayesvs import BayesVarSel, datasets, priors

N = 60
rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(N, 3)), rng.permutation(N), list("abc"))
DATA = DATA.assign(g=list("uvw") * 20, w=rng.uniform(0.2, 5, N), firm=rng.choice(list("pqrstu"), N))
DATA["y"] = 1 + DATA.a - 0.5 * DATA.b + (DATA.g == "v") + rng.normal(size=N)


def submodel(formula, terms, prior=None, data=DATA, **options):
    return BayesVarSel.from_formula(formula, data, **options).fit(prior).submodel(terms)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "always", "chosen"),
    [
        ("y ~ a + b + c + g", None, "y ~ a + b"),
        ("y ~ a + b + c", "g", "y ~ g + a + b"),
        ("y ~ 0 + a + b + c", None, "y ~ 0 + a + b"),
        ("y ~ 0 + a + b + c", "g", "y ~ 0 + g + a + b"),
    ],
)
def test_bic_gives_the_classical_analysis(formula, always, chosen, weights):
    model = submodel(formula, "a + b", priors.BIC(), always=always, weights=weights)
    ols = smf.wls(chosen, DATA, weights=DATA.w if weights else 1.0).fit()
    pd.testing.assert_series_equal(model.params, ols.params)
    pd.testing.assert_frame_equal(model.conf_int(0.1), ols.conf_int(0.1))
    assert_allclose(model.sigma2_conf_int(), ols.ssr / stats.chi2.ppf([0.975, 0.025], ols.df_resid))
    assert_allclose([model.aic, model.bic, model.rsquared], [ols.aic, ols.bic, ols.rsquared])
    pd.testing.assert_series_equal(model.refit().bse, ols.bse)


def test_g_prior_bayes_factors_and_variance():
    results, g = BayesVarSel.from_formula("y ~ a + b + g", DATA).fit(priors.GPrior(20)), 20
    logs = {}
    for terms in "a", "a + g":
        ols, model = smf.ols(f"y ~ {terms}", DATA).fit(), results.submodel(terms)
        logs[terms] = (ols.df_resid * np.log1p(g) - (N - 1) * np.log1p(g * (1 - ols.rsquared))) / 2
        assert_allclose(model.log_bayes_factor, logs[terms])
        rate = ols.centered_tss * (1 - g / (1 + g) * ols.rsquared)
        assert_allclose(model.sigma2_conf_int(), rate / stats.chi2.ppf([0.975, 0.025], N - 1))
    ratio = results.submodel("a + g").bayes_factor(results.submodel("a"))
    assert_allclose(ratio, np.exp(logs["a + g"] - logs["a"]))


def test_the_smallest_model_explains_exactly_nothing():
    results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit(max_size=0)
    assert (results.hpm.terms, results.hpm.rsquared) == ((), 0)


def test_best_subsets_has_mallows_cp():
    table = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit().best_subsets()
    assert_allclose(table.cp, [138.73, 2.68, 3.02, 5.0], atol=0.005)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.6])
def test_zcut_thresholds_the_rescaled_means(alpha):
    data = datasets.load_bodyfat()
    results = BayesVarSel.from_formula("bodyfat ~ .", data).fit(priors.SpikeSlab(10))
    x, n = data.drop(columns="bodyfat"), len(data)
    s2 = smf.ols(f"bodyfat ~ {'+'.join(x)}", data).fit().ssr / (n - x.shape[1])
    rescaled = results.params[1:] * x.std(ddof=0) * np.sqrt(n / s2)
    assert results.zcut_model(alpha).terms == tuple(
        x.columns[abs(rescaled) >= stats.norm.isf(alpha / 2)]
    )


def test_the_median_model_skips_what_is_not_allowed():
    # Any two of the three will do, so each has a probability of about two thirds.
    data = DATA.assign(d=DATA.a + DATA.b + 1e-3 * DATA.c, y=DATA.y + 3 * DATA.a - 3 * DATA.b)
    results = BayesVarSel.from_formula("y ~ a + b + d", data).fit(max_size=2)
    assert (results.inclusion_probs > 0.5).all()
    assert results.median_model.skipped == (results.inclusion_probs.idxmin(),)
    assert results.median_model.size == 2
    assert "Median model leaves out" in results.summary().as_text()


@pytest.mark.parametrize("index", [DATA.index, [0, 1] * 30], ids=["shuffled", "repeated"])
@pytest.mark.parametrize("given", ["series", "array", "in use"])
def test_clusters_follow_the_rows_in_use(index, given):
    data = DATA.assign(c=DATA.c.where(np.arange(N) % 7 > 0)).set_axis(index)
    kept = data.dropna().reset_index()
    groups = {"series": data.firm, "array": data.firm.to_numpy(), "in use": list(kept.firm)}[given]
    options = {"groups": groups}
    refit = submodel("y ~ a + b + c", ["a"], data=data).refit(cov_type="cluster", cov_kwds=options)
    codes = {"groups": pd.factorize(kept.firm)[0]}
    assert_allclose(refit.bse, smf.ols("y ~ a", kept).fit(cov_type="cluster", cov_kwds=codes).bse)
    assert options["groups"] is groups


def test_refit_keeps_the_coding_of_the_full_formula():
    model = submodel("y ~ a + g:a", ["g:a"], priors.BIC(), heredity=False)
    refit = model.refit()
    assert list(refit.params.index) == ["Intercept", "g[T.v]:a", "g[T.w]:a"]
    assert_allclose(refit.model.exog[:, 1], (DATA.g == "v") * DATA.a)
    assert_allclose(refit.params, model.params)


def test_refits_work_with_the_rest_of_statsmodels():
    refit, ols = submodel("y ~ a + b + c", ["a", "b"]).refit(), smf.ols("y ~ a + b", DATA).fit()
    assert_allclose(refit.get_influence().cooks_distance[0], ols.get_influence().cooks_distance[0])
    assert refit.predict(DATA[["a", "b"]].assign(one=1)[["one", "a", "b"]]).index.equals(DATA.index)
    assert f"{ols.params['b']:.4f}" in summary_col([refit, ols]).as_text()


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3"])
def test_refit_ignores_units(cov_type, weights):
    extreme = DATA.assign(a=DATA.a * 1e-9, b=DATA.b * 1e9)
    refit = submodel("y ~ a + b", "a + b", data=extreme, weights=weights).refit(cov_type=cov_type)
    ols = smf.wls("y ~ a + b", DATA, weights=DATA.w if weights else 1.0).fit(cov_type=cov_type)
    assert_allclose(refit.params * [1, 1e-9, 1e9], ols.params)
    assert_allclose(refit.pvalues, ols.pvalues)
    assert_allclose([refit.df_resid, refit.aic], [ols.df_resid, ols.aic])
