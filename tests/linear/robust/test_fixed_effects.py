"""Fixed effects in every spelling: the default clusters, and the terms that they partly span."""

import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataWarning, datasets, priors

formula = BayesVarSel.from_formula


def guns(states=51):
    data = datasets.load_guns()
    data["unit"], data["t"] = pd.factorize(data.state)[0], data.year - 1977
    data["treated"], data["post"], data["era"] = data.unit % 3 == 0, data.t > 11, data.t // 6
    data["group"] = data.treated.map({False: "control", True: "treated"})
    data["phase"] = pd.Categorical.from_codes(1 * data.post, ["pre", "post"])
    data["dose"], data["d"] = 1.0 * data.treated, 1.0 * (data.law == "yes")
    return data.assign(y=np.log(data.violent) + 0.5 * data.dose * data.post)[data.unit < states]


GUNS = guns(21)


def text_of(results):
    return " ".join(results.summary().as_text().split())


def full_estimates(results):
    full = results._solution.full_model
    return pd.Series(full.mean_and_sd[0], full.names)


@pytest.mark.parametrize("states", [8, 51])
@pytest.mark.parametrize("trends", ["C(unit):t", "C(unit, Sum):t", "ready-made"])
def test_unit_trends_leave_the_clusters_with_the_units(states, trends):
    data = guns(states)
    if trends == "ready-made":
        made = pd.get_dummies(data.unit, prefix="trend", drop_first=True).mul(data.t, axis=0)
        data, trends = data.join(made), list(made)
    model = formula("y ~ prisoners + male | unit + year", data, treatment="d", always=trends)
    assert model.fit(model_prior=priors.Uniform()).n_clusters == states


@pytest.mark.parametrize(
    ("term", "role"),
    [
        ("treated:post", "treatment"),
        ("treated:post", "candidate"),
        ("group:phase", "always"),
        ("dose:I(year > 1988)", "treatment"),
        ("treated:C(era)", "treatment"),
        ("dose:C(era)", "candidate"),
    ],
)
def test_an_interaction_is_coded_against_the_effects(term, role):
    periods = [GUNS.era == era for era in (1, 2, 3)] if "era" in term else [GUNS.post]
    data = GUNS.assign(cells=0)
    for number, period in enumerate(periods, 1):
        data.loc[data.treated & period, "cells"] = number
    expected = smf.ols("y ~ C(cells) + male + C(unit) + C(year)", data).fit().params
    right, roles = (f"male + {term}", {}) if role == "candidate" else ("male", {role: term})
    found = full_estimates(formula(f"y ~ {right} | unit + year", data, **roles).fit())
    assert_allclose(found.filter(like=":"), expected.filter(like="cells"))


def test_dummies_in_always_span_an_interactions_parents_too():
    absorbed, dummies = (
        formula("y ~ male", GUNS, treatment="treated:post", **role).fit().treatment_effect
        for role in ({"absorb": "unit + year"}, {"always": "C(unit) + C(year)"})
    )
    assert list(absorbed.index) == ["treated:post"]
    pd.testing.assert_frame_equal(dummies, absorbed, rtol=1e-6)


def test_a_parent_that_no_effect_spans_keeps_its_share():
    model = formula("y ~ male | unit", GUNS, treatment="group:phase")
    names = "group[control]:phase[T.post]", "group[treated]:phase[T.post]"
    assert model.design.variables.column_names[1:3] == names


def test_a_dropped_column_is_not_shown_as_an_estimate():
    data = GUNS.assign(cell=1 * GUNS.treated + GUNS.treated * GUNS.post)
    with pytest.warns(DataWarning, match="probability 0|treatment's columns"):
        results = formula("y ~ male + dose | unit + year", data, treatment="C(cell)").fit()
    text = text_of(results)
    assert "C(cell)[T.2] (dropped as dependent)" in text
    assert "dose 0.000 0.000 (dropped as dependent)" in text
    # The units' effects hold the gap between the treated and the rest, and so both levels' effects.
    assert "Model average" not in text
    assert "is not identified" in text
    assert results.conf_int().loc["C(cell)[T.2]"].isna().all()
    assert results.treatment_effect.isna().all(axis=None)


def test_rounding_to_single_precision_is_no_variation():
    data = GUNS.assign(z=(np.log(GUNS.unit + 2) + np.log(GUNS.t + 3)).astype("float32"))
    with pytest.warns(DataWarning, match="probability 0 for 'z'"):
        formula("y ~ male + z | unit + year", data)


@pytest.mark.parametrize("years", [2, 7])
@pytest.mark.parametrize("instruments", [None, "z"])
def test_few_periods_in_always_count_as_absorbed_and_keep_their_sds(years, instruments):
    data = GUNS[GUNS.t.isin(range(0, 3 * years, 3))].assign(
        z=lambda d: d.male + np.sin(d.index) / 9
    )
    roles = {"treatment": "male", "instruments": instruments, "weights": "population"}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The effect of|The instruments are weak")
        absorbed, dummies, mixed = (
            formula("y ~ income + afam", data, cluster="unit", **roles, **effects).fit()
            for effects in (
                {"absorb": "unit + year"},
                {"always": "C(year) + C(unit)"},
                {"absorb": "unit", "always": "C(year)"},
            )
        )
    assert_allclose(dummies.inclusion_probs, absorbed.inclusion_probs, rtol=1e-6)
    assert_allclose(dummies.bse[absorbed.bse.index], absorbed.bse, rtol=1e-6)
    assert_allclose(dummies.bse.filter(like="year"), mixed.bse.filter(like="year"), rtol=0.5)


def test_a_dummy_regressor_is_no_fixed_effect():
    absorbed, dummies = (
        formula("y ~ male + income", GUNS, **roles).fit()
        for roles in ({"absorb": "unit", "always": "law"}, {"always": "law + C(unit)"})
    )
    assert_allclose(dummies.bse[absorbed.bse.index], absorbed.bse, rtol=1e-6)


@pytest.mark.parametrize("dtype", [bool, float])
def test_ready_made_dummies_are_fixed_effects(dtype):
    made = [pd.get_dummies(GUNS[n], n, drop_first=True, dtype=dtype) for n in ("unit", "year")]
    exog, roles = GUNS[["d", "male", "income"]], {"treatment": "d", "cluster": GUNS.unit}
    absorbed = BayesVarSel(GUNS.y, exog, absorb=GUNS[["unit", "year"]], **roles).fit()
    dummies = BayesVarSel(GUNS.y, exog.join(made), always=[*made[0], *made[1]], **roles).fit()
    assert_allclose(dummies.inclusion_probs, absorbed.inclusion_probs, rtol=1e-6)
    assert_allclose(dummies.bse[absorbed.bse.index], absorbed.bse, rtol=1e-6)


@pytest.mark.parametrize("is_real", [True, False])
def test_a_factor_with_more_levels_than_clusters_is_found_if_it_is_real(is_real):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "k": rng.integers(40, size=3000)})
    data["f"] = rng.integers(12, size=3000)
    # Shocks to a level within a cluster are no effect of the level, though least squares says so.
    effects = (
        rng.normal(size=40)[data.k] if is_real else 3 * rng.normal(size=(40, 12))[data.k, data.f]
    )
    model = formula("y ~ x + C(k) | f", data.assign(y=data.x + effects + rng.normal(size=3000)))
    with nullcontext() if is_real else pytest.warns(DataWarning, match="cannot be trusted"):
        assert model.fit().inclusion_probs["C(k)"] == pytest.approx(float(is_real), abs=0.01)
    assert model.fit(cov_type="nonrobust").inclusion_probs["C(k)"] > 0.99


def test_a_term_too_wide_for_the_clusters_is_named():
    with pytest.warns(DataWarning, match=r"'C\(year\)' cannot be trusted.*absorb or always"):
        results = formula("y ~ male + C(year) | unit", guns(12)).fit()
    assert "'C(year)' cannot be trusted" in text_of(results)
    assert formula("y ~ male + C(year) | unit", guns()).fit().inclusion_probs["C(year)"] > 0.99


@pytest.mark.parametrize(
    ("right", "states", "mend"),
    [("male | unit + year", 4, "cluster="), ("male + C(unit) | year", 8, "absorb")],
)
def test_units_that_the_default_cannot_cluster_by_are_named(right, states, mend):
    with pytest.warns(DataWarning, match=f"by 'year'.*within '.*unit.*{mend}"):
        formula(f"y ~ {right}", guns(states)).fit()
    formula(f"y ~ {right}", guns(states), cluster="year").fit()


def test_independent_errors_beside_many_levels_point_to_absorb_first():
    text = text_of(formula("y ~ male + C(unit)", GUNS).fit())
    assert text.index("put it in absorb") < text.index("Durbin-Watson finds")
    assert "absorb" not in text_of(formula("y ~ male + C(era)", GUNS).fit())


def test_hac_warns_of_an_index_of_times_out_of_order():
    series = guns(1).set_index("year")
    formula("y ~ male", series).fit(cov_type="HAC", cov_kwds={"maxlags": 1})
    with pytest.warns(DataWarning, match="sort_index"):
        formula("y ~ male", series.sample(frac=1, random_state=0)).fit(cov_type="HAC")
