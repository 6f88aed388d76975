import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest

import bayesvs
from bayesvs.data.sources import Sources
from tests.reading import read_arrays, read_formula


@pytest.mark.parametrize(
    ("right_side", "change"),
    [
        ("x * g + I(x^2)", {"x": 2.5}),
        ("x * g + I(x^2)", {"g": "hi"}),
        ("log(x):a + C(g, Sum) + C(k, Poly)", {"x": 3.0}),
        ("relevel(g, ref='mid') + x:C(k)", {"k": 2}),
        ("0 + h + t:a + I(x * t)", {"t": 1.0}),
        ("cbind(a, x) + I(g == 'lo'):b", {"g": "lo"}),
        ("poly(x, 2) + center(a):h", {"a": 0.0}),
    ],
)
def test_changing_a_variable_equals_predicting_from_changed_data(data, right_side, change):
    data = data.assign(t=data.b > 0, y=data.y.mask(data.index == 4))
    variables = read_formula(f"y ~ {right_side}", data)
    sources = Sources(variables)
    np.testing.assert_allclose(sources.encode(sources.frame), variables.exog)

    [columns] = [sources.described[name].columns for name in change]
    changed = variables.exog.copy()
    changed[:, columns] = sources.encode(sources.frame.assign(**change), columns)
    np.testing.assert_allclose(changed, variables.encoder.rows(data.dropna().assign(**change)).exog)


def test_kinds_and_terms(data):
    data = data.assign(d=1 * (data.b > 0))
    formula = "y ~ a * d + C(k, Treatment(3)) + g + I(x > 2)"
    described = Sources(read_formula(formula, data)).described
    assert {name: (s.kind, s.levels, s.has_steps) for name, s in described.items()} == {
        "a": ("number", [], False),
        "d": ("binary", [0, 1], False),
        "k": ("factor", [3, 1, 2, 4], False),
        "g": ("factor", ["hi", "lo", "mid"], False),
        "x": ("number", [], True),
    }
    assert described["a"].terms == ("a", "a:d")


def test_what_exog_holds_is_not_kept_twice(data):
    variables = read_formula("y ~ a * g + I(a^2) + I(g == 'lo'):b + log(x)", data)
    assert sorted(variables.source_values) == ["b", "x"]
    assert not read_arrays(data.y, data[["a", "g"]]).source_values
    some = Sources(variables.take(np.arange(5))).frame
    pd.testing.assert_frame_equal(some[["a", "x"]], data[["a", "x"]][:5])


def test_a_lag_or_a_date_is_a_variable_of_its_own(data):
    data = data.assign(day=pd.date_range("2020", periods=60, freq="MS"))
    sources = Sources(read_formula("y ~ x + x.shift(1):g + day.dt.year", data))
    assert list(sources.described) == ["x", "x.shift(1)", "g", "day.dt.year"]
    assert sources.described["x"].terms == ("x",)
    assert not any(source.obstacle for source in sources.described.values())

    formula = "y ~ a.shift(1) + I(a.shift(1)^2) + x + I(x * day.dt.year)"
    described = Sources(read_formula(formula, data)).described
    assert "I(a.shift(1)^2)" in described["a.shift(1)"].obstacle
    assert "I(x * day.dt.year)" in described["x"].obstacle


def test_an_empty_cell_can_be_asked_about(data):
    sources = Sources(read_formula("y ~ g * h", data[(data.g != "lo") | (data.h == "u")]))
    sources.check_cells(sources.frame.assign(h="u"))
    with pytest.raises(bayesvs.DataError, match="g = 'lo' with h = 'v'"):
        sources.check_cells(sources.frame.assign(h="v"))


def test_a_format_1_file_gives_what_its_columns_hold():
    results = bayesvs.load(Path(__file__).parents[1] / "saved" / "format1_formula.npz")
    variables = results.model.design.variables
    sources = Sources(variables)
    assert {"t", "np.sqrt(w)", "C(g, Sum)"} < set(sources.described)
    np.testing.assert_allclose(sources.encode(sources.frame), variables.exog)


@pytest.mark.parametrize("function", ["lag", "lead", "diff"])
def test_each_of_several_lags_is_a_variable_named_by_its_distance(data, function):
    term = f"{function}(a, c(1, 3))"
    results = bayesvs.BayesVarSel.from_formula(f"y ~ {term} + x", data).fit()
    assert list(results.params.index) == ["Intercept", f"{term}[1]", f"{term}[3]", "x"]
    alone = read_formula(f"y ~ {function}(a, 3)", data).exog[:, 1]
    np.testing.assert_array_equal(results.model.design.variables.exog[:, 2], alone)
    margins = results.get_margeff().summary_frame()["mean"]
    pd.testing.assert_series_equal(margins, results.params[1:], check_names=False)


def test_a_variable_in_arithmetic_with_a_lag_is_not_varied_without_it(data):
    described = Sources(read_formula("y ~ x + a + I(x * lag(a))", data)).described
    assert "I(x * lag(a))" in described["x"].obstacle
    assert described["a"].obstacle is None


def test_a_variable_whose_partner_a_format_1_file_lacks_is_not_varied(data):
    variables = dataclasses.replace(read_formula("y ~ g / x", data), source_values={})
    assert "0.1.0" in Sources(variables).described["g"].obstacle


def test_a_patsy_matrix_has_effects_only_for_terms_that_stand_alone(data):
    exog = patsy.dmatrix("a * h + C(g, Sum) + C(k, Sum) + np.log(x) + bs(b, df=3)", data)
    results = bayesvs.BayesVarSel(data.y, exog, treatment="h").fit()
    copy = pickle.loads(pickle.dumps(results.model.design.variables))
    free = {source.terms for source in Sources(copy).described.values() if not source.obstacle}
    assert free == {("C(g, Sum)",), ("C(k, Sum)",), ("np.log(x)",)}
    with pytest.raises(bayesvs.FormulaError, match="from_formula"):
        results.get_margeff(variables="a")
    assert "h[T.v]" in str(results.summary())
