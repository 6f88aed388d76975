"""Grouped rows, and data that do not suit their family."""

import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import bayesvs
from bayesvs import BayesVarSel, ConvergenceWarning, DataError, DataWarning, datasets

from_formula = BayesVarSel.from_formula


@pytest.mark.parametrize("cluster", [None, "site"])
def test_grouping_rows_changes_nothing(cluster):
    mroz, keys = datasets.load_mroz(), ["educ", "kidslt6", "city", "kidsge6"]
    grouped = mroz.groupby(keys).inlf.agg(s="sum", n="size").reset_index()
    figures = []
    for response, data in ("inlf", mroz), ("cbind(s, n - s)", grouped):
        formula, data = f"{response} ~ kidslt6 + city + kidsge6", data.assign(site=data.educ)
        results = from_formula(
            formula, data, family="probit", treatment="educ", cluster=cluster
        ).fit()
        margins = results.get_margeff("median").margeff
        figures.append([*results.treatment_probs, *margins, results.hpm.rsquared])
        figures[-1] += [results.bic_model.size, np.ptp(results.top_models().bic)]
    assert_allclose(*figures, rtol=1e-4)


def test_overdispersed_trials_are_named_unless_the_errors_allow_for_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(80, 3)), columns=["x", "z", "unseen"])

    def model(eta):
        counts = data.assign(s=rng.binomial(50, special.expit(eta)))
        return from_formula("cbind(s, 50 - s) ~ x + z", counts, family="logit")

    spread = model(data.x + data.unseen)
    with pytest.warns(DataWarning, match="overdispersed.*HC1"):
        assert "overdispersed" in str(spread.fit().summary())
    with warnings.catch_warnings(action="error"):
        spread.fit(cov_type="HC1"), model(data.x).fit()


def test_an_outlying_row_is_named_and_breaks_nothing():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["x", "z", "noise"])
    data["y"] = rng.poisson(np.exp(data.x + data.z / 4) * rng.gamma(0.25, 4, 3000))
    data.loc[7, ["x", "y"]] = 300, 2
    model = from_formula("y ~ x + z + noise", data, family="negative_binomial")
    with pytest.warns(DataWarning, match="row 7 has 2 .* through 'x'"):
        results = model.fit()
    with warnings.catch_warnings(action="error"):
        margins, refit = results.get_margeff().summary_frame(), results.hpm.refit()
        assert results.get_prediction(data[:9]).se_mean.notna().all()
    assert (margins.ci_lower <= margins.ci_upper).all()
    assert refit.converged
    assert_allclose(refit.params["x"], results.hpm.params["x"], 0.01)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        results.submodel("z").refit(start_params=[3.0, 3.0], maxiter=1, method="IRLS")


@pytest.mark.parametrize("always", [None, "C(id, Sum)"])
def test_a_logit_refuses_a_factor_with_few_rows_to_a_level(frame, always):
    data, terms = frame.assign(id=np.arange(240) // 3), "a + C(id, Sum)"
    with pytest.raises(DataError, match=r"3\.0 rows to a level"):
        from_formula(f"event ~ {terms}", data, family="logit", always=always)
    with pytest.raises(DataError, match=r"3\.0 rows to a level"):
        BayesVarSel(data.event, patsy.dmatrix(terms, data), family="logit", always=always)
    from_formula("event ~ bs(a, df=30)", data, family="logit")


def test_a_table_has_the_familys_scale_and_statsmodels_margins(frame):
    results = from_formula("visits ~ a + b", frame, family="negative_binomial").fit()
    theirs = smf.poisson("visits ~ a + b", frame).fit(disp=False).get_margeff()
    table = bayesvs.summary_col([results.get_margeff(), theirs]).frame
    assert table.loc["Alpha", ""].tolist() == [f"{results.alpha:.4g}", ""]
    assert table.loc["a", "sd"].iloc[1] == f"{theirs.margeff_se[0]:.3f}"
