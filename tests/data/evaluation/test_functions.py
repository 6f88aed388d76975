"""R's everyday functions, and the spellings that are refused."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read_formula

from bayesvs import DataError, DataWarning, FormulaError
from bayesvs.exceptions import did_you_mean


def dummies(values, levels):
    return np.array([np.asarray(values) == level for level in levels]).T


def thirds(x):
    return np.minimum((x - x.min()) / np.ptp(x) * 3 // 1, 2)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("cbind(a, s=b^2)", lambda d: np.c_[d.a, d.b**2]),
        ("cbind(a, b, x)[, -2]", lambda d: d[["a", "x"]]),
        ("cbind(a, b, x)[, 2:3]", lambda d: d[["b", "x"]]),
        ("I(cbind(a, b) %*% c(1, 2))", lambda d: d.a + 2 * d.b),
        ("rowMeans(cbind(a, b))", lambda d: (d.a + d.b) / 2),
        ("poly(a, b, degree=2, raw=TRUE)", lambda d: np.c_[d.a, d.a**2, d.b, d.a * d.b, d.b**2]),
        ("bs(x)", lambda d: patsy.bs(d.x, df=3)),
        ("splines::bs(x, knots=2, degree=1)", lambda d: patsy.bs(d.x, knots=[2], degree=1)),
        ("bs(x, 5, Boundary.knots=c(0, 6))", lambda d: patsy.bs(d.x, 5, None, 3, False, 0, 6)),
        ("cut(x, 3)", lambda d: dummies(thirds(d.x), [1, 2])),
        ("cut(k, c(0, 2, 3, 5), labels=FALSE)", lambda d: np.maximum(d.k - 1, 1)),
        ("cut(k, c(1, 3, 4), right=FALSE, include.lowest=TRUE)", lambda d: d.k >= 3),
        ("cut(x, seq(1, 5, by=2))", lambda d: d.x > 3),
        ("cut(x, seq(from=1, to=5, length.out=3), c('s', 'l'))", lambda d: d.x > 3),
        ("cut(x, quantile(x), FALSE, include.lowest=TRUE)", lambda d: np.ceil(d.x.rank() / 15)),
        ("relevel(factor(k * 10), ref=2)", lambda d: dummies(d.k, [1, 3, 4])),
        ("ordered(k)", lambda d: dummies(d.k, [2, 3, 4])),
        ("factor(k, labels=c('s', 's', 'm', 'l'))", lambda d: dummies(d.k, [3, 4])),
        ("as.character(k)", lambda d: dummies(d.k, [2, 3, 4])),
        ("as.logical(k - 1)", lambda d: d.k > 1),
        ("I(factor(k) == '3')", lambda d: d.k == 3),
        ("C(h, sum)", lambda d: np.where(d.h == "u", 1, -1)),
        ("C(h, contr.helmert)", lambda d: np.where(d.h == "u", -1, 1)),
        ("C(g, base=2)", lambda d: dummies(d.g, ["hi", "mid"])),
        ("interaction(h, k > 2)", lambda d: dummies((d.h == "v") + 2 * (d.k > 2), [1, 2, 3])),
        ("paste(h, k > 2)", lambda d: dummies(2 * (d.h == "v") + (d.k > 2), [1, 2, 3])),
        ("substr(g, 2, 2)", lambda d: d.g == "lo"),
        ("qlogis(x / 6)", lambda d: np.log(d.x / (6 - d.x))),
        ("atanh(x / 6)", lambda d: np.log((6 + d.x) / (6 - d.x)) / 2),
        ("pmax(a, b, 0)", lambda d: d[["a", "b"]].max(axis=1).clip(0)),
        ("pmin(ifelse(a > 0, NA, a), 0, na.rm=TRUE)", lambda d: d.a.clip(upper=0)),
        ("I(x / var(x))", lambda d: d.x / d.x.var()),
        ("I(x / diff(range(x)))", lambda d: d.x / np.ptp(d.x)),
        ("I(x - weighted.mean(x, k))", lambda d: d.x - d.x @ d.k / d.k.sum()),
        ("I(x - mean(x[g == 'lo']))", lambda d: d.x - d.x[d.g == "lo"].mean()),
    ],
)
def test_values_at_the_fit_and_in_one_new_row(data, term, expected):
    variables = read_formula(f"y ~ {term}", data)
    assert [term.name for term in variables.terms] == [term]
    columns = np.asarray(expected(data), float).reshape(len(data), -1)
    assert_allclose(variables.exog[:, 1:], columns, atol=1e-12)
    assert_allclose(variables.encoder.rows(data.iloc[[7]])[0], variables.exog[[7]], atol=1e-12)


def test_poly_of_two_variables_multiplies_their_own_polynomials(data):
    own = read_formula("y ~ 0 + poly(a, 2) + poly(b, 2)", data).exog
    both = read_formula("y ~ 0 + polym(a, b, degree=2)", data).exog
    assert_allclose(both, np.c_[own[:, :3], own[:, 0] * own[:, 2], own[:, 3]])


def test_ns_is_straight_beyond_its_boundary_knots(data):
    encoder = read_formula("y ~ ns(x, knots=3, Boundary.knots=c(2, 4))", data).encoder
    bends = np.diff(encoder.rows({"x": np.arange(1, 5.1, 0.5)})[0], 2, axis=0)
    assert_array_equal(abs(bends).max(axis=1) > 1e-12, [False, *[True] * 5, False])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("rank(k)", lambda d: 15 * d.k - 7),
        ("cumsum(x)", lambda d: np.cumsum(d.x)),
        ("ave(x, g)", lambda d: [d.x[d.g == g].mean() for g in d.g]),
        ("ave(x, h, FUN=max)", lambda d: [d.x[d.h == h].max() for h in d.h]),
    ],
)
def test_functions_of_other_rows_warn_on_new_data(data, term, expected):
    variables = read_formula(f"y ~ {term}", data)
    assert_allclose(variables.exog[:, 1], expected(data))
    with pytest.warns(DataWarning, match="depends on other rows"):
        variables.encoder.rows(data)


def test_factor_drops_the_levels_that_it_is_not_given_unless_one_looks_misspelled(data):
    variables = read_formula("y ~ factor(g, levels=c('mid', 'lo'))", data)
    assert variables.index.equals(data.index[data.g != "hi"])
    assert_array_equal(np.isnan(variables.encoder.rows(data)[0][:, 1]), data.g == "hi")
    with pytest.raises(DataError, match="unknown level 'hi'"):
        read_formula("y ~ factor(g, levels=c('mid', 'lo', 'Hi'))", data)


@pytest.mark.parametrize(
    "term", ["bs(x, df=4, upper_bound=5)", "C(g, levels=['mid', 'lo', 'hi'])", "log(b + 9)"]
)
def test_rows_outside_the_subset_may_hold_anything(data, term):
    odd = pd.DataFrame({"y": [1.0], "x": 99.0, "g": "other", "b": "n/a"}, index=[60])
    variables = read_formula(f"y ~ {term}", pd.concat([data, odd]), subset=data.index)
    assert_allclose(variables.exog, read_formula(f"y ~ {term}", data).exog)


@pytest.mark.parametrize(
    ("formula", "mend"),
    [
        ("y ~ I((a > 0) + (b > 0))", "1*(a > 0) + (b > 0)"),
        ("y ~ I((a > 0) ^ (b > 0))", "!="),
        ("y ~ I(-(a > 0))", "!(a > 0)"),
        ("y ~ I(k & 1)", "k % 2"),
        ("y ~ I(k == '3')", "without quotes"),
        ("y ~ I(x / x[1])", "x.iloc"),
        ("y ~ I(x - mean(x[1:5]))", "x.iloc"),
        ("y - a ~ x", "I(y - a)"),
        ("y**2 ~ x", "I(y**2)"),
    ],
)
def test_a_spelling_with_two_meanings_is_refused(data, formula, mend):
    with pytest.raises(FormulaError, match=r"in R.*patsy|R does.*patsy") as caught:
        read_formula(formula, data)
    assert mend in str(caught.value)


@pytest.mark.parametrize(
    ("right_side", "phrase"),
    [
        ("np.log(sum)", "no column 'sum'"),
        ("ln(x)", "is log()"),
        ("L2.x", "write lag(x, 2)"),
        ("F.x", "write lead(x)"),
        ("D2.x", "write diff(diff(x))"),
        ("i.g", "write C(g)"),
        ("a#b", "a:b"),
        ("s(x)", "ns(x"),
        ("stats::lag(x, -1)", "Write lag("),
        ("price(usd)", "write `price(usd)`"),
        ("I(x if k else a)", "ifelse"),
        ("I(k << 1)", "power of 2"),
        ("x.map(lambda v: v ^ 2)", "Write ** for a power"),
        ("cbind(a, b)[, 0]", "counts from 1 to 2"),
        ("max(x, 0)", "pmax"),
        ("scale(x, 1, 2, 3, 4)", "scale() has too many arguments"),
        ("bs(x, dof=3)", "bs() got an unexpected keyword argument 'dof'"),
        ("x + (1 | g)", "random effects"),
        ("x + (x || g)", "random effects"),
        ("x | g | a ~ b", "instruments="),
        ("x | g[a]", "slopes that vary"),
        ("x - offset(a)", "even after a minus sign"),
        ("x:offset(a)", "stands alone"),
    ],
)
def test_other_languages_habits_get_a_pointer(data, right_side, phrase):
    with pytest.raises(FormulaError) as caught:
        read_formula(f"y ~ {right_side}", data.assign(**{"price(usd)": data.x}))
    assert phrase in str(caught.value)


def test_only_a_close_name_is_suggested():
    known = ["log", "sqrt", "median", "ns", "sin", "tan", "education"]
    for typed, meant in {"lgo": "log", "SQR": "sqrt", "educ": "education"}.items():
        assert meant in did_you_mean(typed, known)
    assert not any(did_you_mean(typed, known) for typed in ("lag", "diff", "ln", "cbind", "rank"))
