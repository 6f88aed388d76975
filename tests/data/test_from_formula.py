"""What a formula means: its terms, their columns and their parents."""

from math import log  # noqa: F401 (a formula must not pick up this one, which takes no column)

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read_formula

from bayesvs import DataError, DataWarning, FormulaError
from bayesvs.formula.names import match_term


def read(formula, data, **options):
    return read_formula(formula, data, eval_env=patsy.EvalEnvironment.capture(1), **options)


def names(terms):
    return " + ".join(term.name for term in terms)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", "a + b + x + k + g + h"),
        ("log(y) ~ . - k - g", "a + b + x + h"),
        ("y / x ~ . - (g + h)", "a + b + k"),
        ("y ~ a:b + g + x", "a:b + g + x"),
        ("y ~ a*b*x", "a + b + a:b + x + a:x + b:x + a:b:x"),
        ("y ~ (a + b + x)^2 - x:a", "a + b + x + a:b + b:x"),
        ("y ~ (a + b)**5", "a + b + a:b"),
        ("y ~ (. - k - g - h)^2", "a + b + x + a:b + a:x + b:x"),
        ("y ~ (. - k - g - h) * x", "a + b + x + a:x + b:x"),
        ("y ~ g/x", "g + g:x"),
        ("y ~ (g + h)/x", "g + h + g:h:x"),
        ("y ~ g + x %in% g", "g + x:g"),
        ("y ~ a:b + b:a + I(x^2) + I(x ** 2) + `a`:b", "a:b + I(x^2)"),
        ("y ~ a - a + b + a", "b + a"),
        ("y ~\n  a +\n  (x > 2)", "a + x > 2"),
        ("y ~ 1", ""),
    ],
)
def test_terms_are_r_s_in_the_order_typed(data, formula, terms):
    assert names(read(formula, data).terms) == terms


@pytest.mark.parametrize(
    ("right_side", "has_intercept"),
    [("0 + a", False), ("a - 1", False), ("-1 + a", False), ("a + 0", False), ("0 + a + 1", True)],
)
def test_intercept(data, right_side, has_intercept):
    variables = read(f"y ~ {right_side}", data)
    assert variables.has_intercept is has_intercept
    assert variables.column_names == ("Intercept",) * has_intercept + ("a",)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", lambda d: d.k * d.k),
        ("I(-k^2 + 1)", lambda d: 1 - d.k * d.k),
        ("I(2^-k * 3)", lambda d: 3 / 2.0**d.k),
        ("I(x^3^2)", lambda d: d.x**9),
        ("I(k^40)", lambda d: [float(int(k) ** 40) for k in d.k]),
        ("I(3 * k %% 2)", lambda d: 3 * (d.k % 2)),
        ("I(3 * k % 2)", lambda d: (3 * d.k) % 2),
        ("I(k %/% 2L)", lambda d: d.k // 2),
        ("I(a > 0 & b < 0 | k == 1)", lambda d: ((d.a > 0) & (d.b < 0)) | (d.k == 1)),
        ("I(!a > 0)", lambda d: d.a <= 0),
        ("I(~(a > 0))", lambda d: d.a <= 0),
        ("I(1*(a > 0) + (b > 0))", lambda d: 1 * (d.a > 0) + 1 * (d.b > 0)),
        ("I((a > 0) == TRUE)", lambda d: d.a > 0),
        ("I(g %in% c('lo', 'hi'))", lambda d: d.g != "mid"),
        ("I(k %in% 2:3 * x)", lambda d: d.k.isin([2, 3]) * d.x),
        ("ifelse(g == 'lo', x, 0)", lambda d: d.x * (d.g == "lo")),
        ("np.where(a > 0, 1, b)", lambda d: np.where(d.a > 0, 1, d.b)),
        ("as.numeric(h == 'v')", lambda d: d.h == "v"),
        ("log(x)", lambda d: np.log(d.x)),
        ("log(x, base=2)", lambda d: np.log2(d.x)),
        ("I(log10(x) + log1p(x))", lambda d: np.log10(d.x) + np.log(1 + d.x)),
        ("sqrt(exp(abs(a)))", lambda d: np.exp(abs(d.a) / 2)),
        ("pmax(a, 0)", lambda d: d.a.clip(0)),
        ("x.clip(2, 3)", lambda d: np.clip(d.x, 2, 3)),
        ("g.map({'lo': 1, 'mid': 2, 'hi': 4})", lambda d: np.tile([1, 2, 4], 20)),
        ("g.str.startswith('l')", lambda d: d.g == "lo"),
        ("scale(x)", lambda d: (d.x - d.x.mean()) / d.x.std(ddof=1)),
        ("scale(x, scale=FALSE)", lambda d: d.x - d.x.mean()),
        ("standardize(x)", lambda d: (d.x - d.x.mean()) / d.x.std(ddof=0)),
        ("I((x - mean(x, na.rm=TRUE)) / sd(x))", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("poly(x, 2, raw=TRUE)", lambda d: np.c_[d.x, d.x**2]),
        ("cut(x, c(0, 2, 4, Inf))", lambda d: np.c_[d.x.between(2, 4), d.x > 4]),
        ("relevel(as.factor(k), ref='3')", lambda d: np.c_[d.k == 1, d.k == 2, d.k == 4]),
        ("factor(g, levels=c('lo', 'mid', 'hi'))", lambda d: np.c_[d.g == "mid", d.g == "hi"]),
    ],
)
def test_values_are_r_s(data, term, expected):
    variables = read(f"y ~ {term}", data)
    assert names(variables.terms) == term
    columns = np.asarray(expected(data), float).reshape(len(data), -1)
    assert_allclose(variables.exog[:, 1:], columns, rtol=1e-12)
    assert_allclose(variables.encoder.rows(data.iloc[[7]])[0], variables.exog[[7]], rtol=1e-12)


def test_poly_is_the_orthonormal_basis_even_far_from_zero(data):
    q, r = np.linalg.qr(np.vander(data.x - data.x.mean(), 5, increasing=True))
    variables = read("y ~ poly(x, 4)", data.assign(x=data.x + 2000))
    assert_allclose(variables.exog[:, 1:], (q * np.sign(np.diag(r)))[:, 1:], atol=1e-10)


def test_ns_spans_the_natural_splines_with_knots_at_quantiles(data):
    x = data.x.to_numpy()
    knots = np.quantile(x, [0, 1 / 3, 2 / 3, 1])
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    basis = np.c_[np.ones(len(x)), x, slopes[:, :-1] - slopes[:, -1:]]
    exog = read("y ~ ns(x, df=3)", data).exog
    assert exog.shape == basis.shape
    assert_allclose(exog @ np.linalg.lstsq(exog, basis, rcond=None)[0], basis, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["M.F", "class", "año", "C", "I", "Q", "T", "np", "log", "µg", "आय", "x.mean"]
)
def test_odd_names_need_no_quotes(data, name):
    frame = data.assign(**{name: data.x + 1})
    variables = read(f"y ~ {name} + I({name}^2) + np.log({name}) + C(h)", frame)
    assert variables.column_names[1:3] == (name, f"I({name}^2)")
    x = frame[name]
    assert_allclose(variables.exog[:, 1:4], np.c_[x, x**2, np.log(x)])
    assert_allclose(variables.encoder.rows(frame)[0], variables.exog)


@pytest.mark.parametrize("name", ["median income", "a+b", "2019", "x ~ (%)", " padded", "it's"])
def test_backticks_quote_any_name(data, name):
    frame = data.rename(columns={"x": name})
    variables = read(f"y ~ `{name}` + log(`{name}`)", frame)
    assert variables.column_names == ("Intercept", name, f"log({name})")
    assert_allclose(variables.encoder.rows(frame)[0][:, 2], np.log(data.x))
    assert read("y ~ .", frame, always=[name]).flat_terms[1].name == name


def test_labels_that_are_not_text_are_read_as_text(data):
    frame = data[["y", "a", "b"]].set_axis(["y", 0, 2019], axis=1)
    assert names(read("y ~ . - `0`", frame).terms) == "2019"


def test_the_callers_functions_constants_and_vectors(data):
    def shrink(values):
        values /= 2
        return values

    z = data.a.sample(frac=1, random_state=0)  # noqa: F841
    before = data.copy()
    for scale in (2, 5):
        variables = read("y ~ shrink(x) + I(x / scale) + z", data)
        assert_allclose(variables.exog[:, 1:], np.c_[data.x / 2, data.x / scale, data.a])
    pd.testing.assert_frame_equal(data, before)


def test_always_and_treatment_come_first_and_leave_the_candidates(data):
    variables = read("y ~ a*b + I(x^2) + g", data, always=["b : a", "I(x**2)", "h"], treatment="k")
    assert names(variables.flat_terms) == "Intercept + a:b + I(x^2) + h + k"
    assert names(variables.terms) == "a + b + g"
    assert (variables.treatment, variables.n_flat) == ("k", 5)
    assert_array_equal(variables.exog[:, 4], data.k)


def test_dot_skips_what_is_spoken_for(data):
    variables = read("y ~ .", data, always="~ C(k) + g", treatment="a", weights="x")
    assert names(variables.terms) == "b + h"
    for weights in (data.x, "1 / x"):
        assert names(read("y ~ .", data, weights=weights).terms) == "a + b + k + g + h"


def test_coding_is_that_of_the_full_formula(data):
    assert read("y ~ g:x", data).column_names[1:] == ("g[hi]:x", "g[lo]:x", "g[mid]:x")
    assert read("y ~ g:x", data, always="x").column_names[2:] == ("g[T.lo]:x", "g[T.mid]:x")
    assert read("y ~ 0 + g", data, always="h").column_names[:3] == ("h[u]", "h[v]", "g[T.lo]")


@pytest.mark.parametrize(
    ("right_side", "parents"),
    [
        ("a*b*x", ("a", "b", "a:b", "x", "a:x", "b:x")),
        ("a + a:b", ("a",)),
        ("x + I(x^2) + I(x**3)", ("x", "I(x^2)")),
        ("x + I(x*x) + np.power(x, 3)", ("x", "I(x*x)")),
        ("x + I(x^2 / 100)", ("x",)),
        ("x*g + I(x^2) + g:I(x^2)", ("x", "g", "x:g", "I(x^2)")),
        ("a + b + x + I(a*b)", ("a", "b")),
        ("x + log(x) + I(log(x)^2)", ("log(x)",)),
        ("x + I(x^0.5)", ()),
        ("x + I(x^300)", ("x",)),
    ],
)
def test_parents(data, right_side, parents):
    assert read(f"y ~ {right_side}", data).terms[-1].parents == parents
    assert read(f"y ~ {right_side}", data, heredity=False).terms[-1].parents == ()


def test_a_parent_in_always_is_not_needed(data):
    assert read("y ~ a*b", data, always="a").terms[-1].parents == ("b",)


def test_five_thousand_terms():
    columns = [f"v{i}" for i in range(5001)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 5001)), columns=columns)
    variables = read("v0 ~ " + " + ".join(columns[1:]), frame)
    assert_array_equal(variables.exog[:, 1:], frame.iloc[:, 1:])


TERMS = ("a", "a:b", "I(x^2)", "log(median income)", "C(g, Treatment('a b'))", "I(k %in% 1:2)")


@pytest.mark.parametrize(
    ("spelling", "position"),
    [
        (" `a` ", 0),
        ("b : a", 1),
        ("I(x ** 2)", 2),
        ("log( `median income` )", 3),
        ("log(Q('median income'))", 3),
        ('C(g,Treatment("a b"))', 4),
        ("I(k%in%1:2)", 5),
    ],
)
def test_match_term(spelling, position):
    assert match_term(spelling, set(TERMS)) == TERMS[position]


def test_match_term_suggests_and_never_guesses():
    with pytest.raises(FormulaError, match=r"Did you mean 'I\(x\^2\)'"):
        match_term("I(x^3)", TERMS)
    with pytest.raises(FormulaError, match="could be any of"):
        match_term("a  b", ["a b", "ab"])


@pytest.mark.parametrize(
    "variable",
    [
        "frame.t",
        "frame['t']",
        "I(t)",
        "t.values",
        "t.shift(1)",
        "np.where(s, t, False)",
        "I(t * 1)",
        "I(t if True else s)",
    ],
)
def test_a_boolean_that_is_passed_on_is_coded_as_patsy_does(data, variable):
    frame = data.assign(t=data.a > 0, s=data.b > 0)
    scope = patsy.EvalEnvironment([{"frame": frame, "np": np}])
    variables = read_formula(f"y ~ {variable}:x", frame, eval_env=scope)
    expected = patsy.dmatrix(f"{variable}:x", frame, eval_env=scope)
    np.testing.assert_allclose(variables.exog, expected)
    assert len(read_formula(f"y ~ {variable}", frame, eval_env=scope).column_names) == 2


def test_a_lagged_boolean_is_coded_like_its_column(data):
    data = data.assign(t=data.a > 0)
    column = read_formula("y ~ before:x", data.assign(before=data.t.astype("boolean").shift()))
    np.testing.assert_array_equal(read_formula("y ~ lag(t):x", data).exog, column.exog)


def test_polars_row_labels_and_a_polars_column_from_outside(data):
    frame = pl.read_csv(data[["y", "a", "g"]].to_csv().encode())
    with pytest.warns(DataWarning, match="to_csv"):
        assert [term.name for term in read_formula("y ~ .", frame).terms] == ["a", "g"]
    scope = patsy.EvalEnvironment([{"frame": frame}])
    variables = read_formula("y ~ frame['a'] + frame['g']", frame, eval_env=scope)
    assert_array_equal(variables.exog, read_formula("y ~ a + g", frame).exog)


def test_words_in_arithmetic_are_not_taken_for_misread_numbers(data):
    with pytest.raises(DataError, match=r"numeric\. Give each its number"):
        read_formula("y ~ log(g)", data)
