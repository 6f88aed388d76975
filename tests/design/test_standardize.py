"""Designs with absorbed effects and offsets, and designs that are derived from others."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataError, DataWarning, priors
from bayesvs.design import absorbing
from bayesvs.design.first_step import on_controls, treatment_on_controls
from bayesvs.design.held_out import training_designs
from bayesvs.design.standardize import standardize

INDEPENDENT = {"cov_type": "nonrobust"}


@pytest.fixture
def panel():
    """Twenty firms in four sectors over six years, with gaps."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(rng.permutation(120)[:105], 6)
    data = pd.DataFrame(rng.normal(size=(105, 6)) + np.sin(firm)[:, None], columns=[*"yabcdt"])
    data["y"] += data.a + 0.3 * data.b + 0.5 * year
    kinds = rng.choice([*"pqr"], 105)
    return data.assign(firm=firm, year=year, sector=firm // 5, g=kinds, w=rng.lognormal(size=105))


@pytest.mark.parametrize("effects", ["firm", "year + firm", "firm + year + sector:year"])
def test_under_a_fixed_g_absorbing_equals_dummies(panel, effects):
    panel = panel.groupby(["sector", "year"]).filter(lambda cell: len(cell) > 1)
    cells = panel.assign(firm=panel.firm.astype(str) + "f", year=panel.year.astype(str) + "y")
    cells["cell"] = cells.year + cells.sector.astype(str)
    dummies = pd.get_dummies(cells[effects.replace("sector:year", "cell").split(" + ")])
    absorbed = BayesVarSel.from_formula(f"y ~ a + b + g | {effects}", panel, weights="w")
    with pytest.warns(DataWarning, match="linear combinations"):
        explicit = BayesVarSel.from_formula(
            "y ~ a + b + g + .",
            panel[[*"yabgw"]].join(dummies.astype(float)),
            always=list(dummies),
            weights="w",
        )
    own, other = (
        model.fit(priors.GPrior(30.0), priors.Uniform(), **INDEPENDENT)
        for model in (absorbed, explicit)
    )
    assert own.nobs == len(panel)
    names = np.take(absorbed.design.variables.column_names, absorbed.design.reported_columns)
    assert names.tolist() == ["a", "b", "g[T.q]", "g[T.r]"]
    assert_allclose(own.inclusion_probs, other.inclusion_probs, 1e-9)
    assert_allclose(own.bse[names], other.bse[names], 1e-9)
    assert_allclose([own.hpm.aic, own.hpm.bic], [other.hpm.aic, other.hpm.bic])
    new = panel.join(dummies.astype(float)).head(9).assign(a=2.0)
    frames = (fit.get_prediction(new, "w").summary_frame() for fit in (own, other))
    assert_allclose(*frames, 1e-6)


def test_the_full_model_is_that_of_linearmodels(panel):
    linearmodels = pytest.importorskip("linearmodels")
    indexed = panel.set_index(["firm", "year"])
    formula = "y ~ a + b + c + EntityEffects + TimeEffects"
    theirs = linearmodels.PanelOLS.from_formula(formula, indexed, weights=indexed.w).fit()
    model = BayesVarSel.from_formula("y ~ a + b + c | firm + year", panel, weights="w")
    own = model.fit(priors.BIC(), priors.Bernoulli(1), **INDEPENDENT)
    assert_allclose(own.params[[*"abc"]], theirs.params)
    assert_allclose(own.hpm.rsquared, theirs.rsquared)
    assert model.design.dof - 3 == theirs.df_resid


@pytest.mark.parametrize("direct_levels", [0, 1000])
def test_what_the_effects_span_is_found_in_any_units(panel, monkeypatch, direct_levels):
    monkeypatch.setattr(absorbing, "MAX_DIRECT_LEVELS", direct_levels)
    age = 1e9 + panel.year - np.cos(panel.firm)
    data = panel.assign(age=age, twin=panel.a + 1e3 * panel.year, slight=1e4 * panel.firm + panel.b)
    with pytest.warns(DataWarning) as caught:
        model = BayesVarSel.from_formula("y ~ a + age + twin + slight | firm + year", data)
    assert "0 for 'age': constant, or spanned by the absorbed effects" in str(caught[0].message)
    assert model.design.terms == ("a", "twin", "slight")
    assert model.design.conflicts == ((0, 1),)


def test_more_columns_than_the_effects_leave_rows_are_not_called_dependent(panel):
    data = panel[panel.firm < 4]
    wide = np.random.default_rng(0).normal(size=(len(data), 30))
    design = BayesVarSel(data.y, wide, absorb=data[["firm", "year"]]).design
    assert design.rank == design.dof == len(design.factor) == len(data) - 9
    assert design.conflicts == ()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a | firm", {"treatment": "sector"}, "'sector' is .* absorbed effects of 'firm'"),
        ("sector ~ a | firm", {}, "exact linear function of the absorbed effects of 'firm',"),
        ("y ~ sector | firm", {}, "No candidate .* absorbed effects of 'firm'"),
        ("y ~ a | left + right", {}, "effects of 'left', 'right' use up the rows"),
    ],
)
def test_effects_that_leave_nothing_are_named(panel, formula, options, message):
    ring = np.arange(104)
    data = panel.head(104).assign(left=ring // 2, right=(ring + 1) % 104 // 2)
    with pytest.raises(DataError, match=message):
        BayesVarSel.from_formula(formula, data, **options)


def test_levels_of_unconnected_components_cannot_be_predicted_together(panel):
    data = panel.assign(year=panel.year + 10 * (panel.firm >= 10))
    results = BayesVarSel.from_formula("y ~ a | firm + year", data).fit(**INDEPENDENT)
    new = pd.DataFrame({"a": [0.0, np.nan, 0.0], "firm": [1, 1, 1], "year": [2, 12, 12]})
    assert results.predict(new[:2]).isna().tolist() == [False, True]
    with pytest.raises(DataError, match="Row 2 cannot be predicted"):
        results.predict(new)


def test_an_offset_comes_off_the_response_and_back_in_predictions(panel):
    own, other = (
        BayesVarSel.from_formula(formula, panel).fit(**INDEPENDENT)
        for formula in ("y ~ a + b + offset(c) | firm", "I(y - c) ~ a + b | firm")
    )
    assert_allclose(own.params, other.params)
    assert_allclose(own.predict(panel), other.predict(panel) + panel.c)


@pytest.mark.parametrize(("always", "terms"), [([], "a"), ([], "g + a"), (["g"], "g + a")])
def test_rsquared_is_centred_where_a_model_can_fit_a_constant(panel, always, terms):
    model = BayesVarSel.from_formula(f"y ~ 0 + {terms}", panel, always=always, weights="w")
    own = model.fit(priors.BIC(), priors.Bernoulli(1)).hpm.rsquared
    assert_allclose(own, smf.wls(f"y ~ 0 + {terms}", panel, weights=panel.w).fit().rsquared)


def assert_same_designs(own, other):
    assert (own.terms, own.nobs, own.dof) == (other.terms, other.nobs, other.dof)
    assert_allclose(own.factor, other.factor, 0, 1e-9)
    assert_allclose(own.total_ss, other.total_ss)
    points = (design.locate(design.variables.coded_rows) for design in (own, other))
    for left, right in zip(*points, strict=True):
        assert_allclose(left, right, 0, 1e-9)


@pytest.mark.parametrize("effects", ["", "| firm + year"])
def test_a_first_step_from_the_factor_is_the_one_from_the_rows(panel, effects):
    formula, roles = f"y ~ a + b + g + offset(c) {effects}", {"always": ["d", "c"], "weights": "w"}
    design = BayesVarSel.from_formula(formula, panel, treatment="t", **roles).design
    own = treatment_on_controls(design, "t", {"b", "d"})
    assert own.variables.exog is design.variables.exog
    assert_same_designs(own, on_controls(design, "t", panel.t.to_numpy(), {"b", "d"}))


def test_folds_from_shared_factors_are_those_from_their_rows(panel):
    data = pd.concat([panel] * 3, ignore_index=True).sort_values("g")
    design = BayesVarSel.from_formula("y ~ a + g", data, always="d", weights="w").design
    rows = np.arange(len(data))
    # The last set lacks a level of g.
    trainings = [rows[rows % 2 == 0], rows[rows % 2 == 1], np.flatnonzero(data.g != "r")]
    for own, training in zip(training_designs(design, trainings), trainings, strict=True):
        assert own.within.centre is design.within.centre
        assert_same_designs(own, standardize(design.variables.take(training)))
