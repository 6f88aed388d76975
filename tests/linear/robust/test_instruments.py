"""An endogenous treatment."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataError, DataWarning, FormulaError, priors
from bayesvs.design.first_step import terms_across_rows

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(400, 7)), columns=["a", "b", "c", "z1", "z2", "z3", "u"])
DATA = DATA.assign(z1=DATA.z1 + DATA.b, w=rng.uniform(0.5, 2, 400), firm=np.arange(400) // 8)
DATA["t"] = DATA.z1 + 0.5 * DATA.z2 + DATA.a + DATA.u + rng.normal(size=400)
DATA["y"] = 2 + DATA.t + 0.3 * DATA.a + DATA.u + rng.normal(size=400)
DATA["arm"] = np.select([DATA.z1 + DATA.u > 1, DATA.z2 > 0], ["p", "q"], "r")


def model(right="a + b + c", treatment="t", instruments="z1 + z2", **roles):
    return BayesVarSel.from_formula(
        f"y ~ {right}", DATA, treatment=treatment, instruments=instruments, **roles
    )


@pytest.mark.parametrize("treatment", ["t", "arm"])
@pytest.mark.parametrize("absorb", [None, "firm"])
def test_the_full_model_is_two_stage_least_squares(treatment, absorb):
    iv = pytest.importorskip("linearmodels.iv")
    controls = patsy.dmatrix(
        "a + b + c" + " + C(firm)" * bool(absorb), DATA, return_type="dataframe"
    )
    treated = patsy.dmatrix(treatment, DATA, return_type="dataframe").iloc[:, 1:]
    expected = iv.IV2SLS(DATA.y, controls, treated, DATA[["z1", "z2", "z3"]], weights=DATA.w)
    expected = expected.fit(cov_type="unadjusted", debiased=True)
    fitted = model(treatment=treatment, instruments="z1 + z2 + z3", weights="w", absorb=absorb)
    results = fitted.fit(priors.BIC(), priors.Bernoulli(1), cov_type="nonrobust")
    names = results.params.index
    assert_allclose(results.params, expected.params[names], rtol=1e-8)
    assert_allclose(results.conf_int(), expected.conf_int().loc[names], rtol=1e-4)
    assert_allclose(results.resid, expected.resids, atol=1e-8)


def test_the_first_stage_f_is_that_of_the_instruments_given_every_control():
    first = smf.ols("t ~ a + b + c + z1 + z2", DATA).fit()
    results = model().fit()
    assert results.first_stage_f == pytest.approx(first.f_test("z1 = 0, z2 = 0").fvalue)
    assert model(cluster="firm").fit().first_stage_f < results.first_stage_f
    lines = results.summary().as_text().splitlines()
    (ols,) = [line for line in lines if "(OLS)" in line]
    assert float(ols.split()[-4]) == pytest.approx(
        smf.ols("y ~ a + b + c + t", DATA).fit().params.t, abs=1e-3
    )
    assert any("(2SLS)" in line for line in lines)


def test_controls_that_predict_the_treatment_or_an_instrument_are_kept():
    steps = [("t", "z1 + z2"), ("z1", None), ("z2", None)]
    probs = [
        BayesVarSel.from_formula(f"{y} ~ a + b + c", DATA, always=z).fit().inclusion_probs
        for y, z in steps
    ]
    assert_allclose(model().fit().treatment_probs, np.max(probs, axis=0), atol=1e-9)


def test_weak_instruments_are_warned_of():
    with pytest.warns(DataWarning, match="instruments are weak"):
        model(instruments="z3").fit()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"instruments": "z1 + I(a + 2 * b)"}, r"I\(a \+ 2 \* b\)' is a linear function"),
        ({"instruments": "I(firm^2)", "absorb": "firm"}, "is a linear function"),
        ({"treatment": "arm", "instruments": "z1"}, "instrument"),
        ({"right": "a + t:a"}, "t:a.*endogenous"),
        ({"always": "I(t^2)"}, "endogenous"),
    ],
)
def test_what_instruments_cannot_identify(options, words):
    with pytest.raises((DataError, FormulaError), match=words):
        model(**options).fit()


def courts():
    """Three judges in each of 12 courts, whose strictness drives the treatment."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(720, 3)), columns=["x", "e", "noise"])
    data["judge"], data["time"] = np.divmod(np.arange(720), 20)
    data["court"], data["z"] = data.judge // 3, 2 * rng.normal(size=36)[data.judge]
    data["d"] = data.z + data.e + data.noise
    return data.assign(y=data.d + data.x + data.e)


@pytest.mark.parametrize("role", [{"absorb": "court"}, {"always": "C(court)"}])
def test_the_spanned_levels_of_an_instrument_are_dropped(role):
    data = courts()
    judges = pd.get_dummies(data.judge, dtype=float).drop(columns=range(0, 36, 3))
    controls = pd.get_dummies(data.court, dtype=float).add_prefix("c").join(data.x)
    iv = pytest.importorskip("linearmodels.iv")
    expected = iv.IV2SLS(data.y, controls, data.d, judges.add_prefix("j")).fit()
    model = BayesVarSel.from_formula("y ~ x", data, treatment="d", instruments="C(judge)", **role)
    assert len(model.design.variables.instrument_names) == 24
    full = model.fit(cov_type="nonrobust")._solution.full_model
    assert full.mean_and_sd[0, full.names.get_loc("d")] == pytest.approx(expected.params["d"])


def test_a_column_of_ones_is_no_instrument():
    data = courts().assign(const=1.0)
    with_ones, without = (
        BayesVarSel(data.y, data[["x", "d"]], treatment="d", instruments=data[names]).fit()
        for names in (["const", "z"], ["z"])
    )
    pd.testing.assert_series_equal(with_ones.bse, without.bse)


@pytest.mark.parametrize(
    ("control", "is_endogenous"),
    [
        ("diff(d, by=judge, time=time)", True),
        ("I(d - ave(d, judge))", True),
        ("rank(d):x", True),
        ("d.cumsum()", True),
        ("lag(d, 0:1, judge, time)", True),
        ("lag(ave(d, judge), 1, judge, time)", True),
        ("lag(diff(d, 1, judge, time), 1, judge, time)", False),
        ("lead(d, k=2, by=judge, time=time)", False),
        ("d.groupby(judge).shift(1)", False),
    ],
)
def test_only_a_lag_of_the_treatment_may_be_a_control(control, is_endogenous):
    refusal = pytest.raises(DataError, match="made from the treatment")
    with refusal if is_endogenous else nullcontext():
        BayesVarSel.from_formula(f"y ~ x + {control}", courts(), treatment="d", instruments="z")


def test_terms_that_hold_the_treatment_through_other_rows():
    held = ["diff(d, 1, judge, time)", "rank(d)", "lag(d, 1, judge, time):x"]
    right = " + ".join([*held, "lag(d, 2, judge, time)", "diff(x, 1, judge, time)"])
    model = BayesVarSel.from_formula(f"y ~ {right}", courts(), treatment="d")
    assert terms_across_rows(model.design.variables) == set(held)
    assert (model.fit().treatment_probs[held] == 0).all()
