"""Python in a formula: it means what it means to patsy, and new rows are treated as the old."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read_formula
from scipy.stats import norm

from bayesvs import DataError, DataWarning, FormulaError


def read(formula, data, scope=(), **options):
    return read_formula(formula, data, eval_env=patsy.EvalEnvironment([dict(scope)]), **options)


def scope_for(data):
    return {
        "df": data,
        "X": data[["a", "b"]],
        "M": data[["a", "b", "x"]].to_numpy(),
        "means": data.groupby("g").x.mean(),
        "squares": np.arange(5.0) ** 2,
        "options": {"df": 4},
        "column": "x",
        "flag": None,
        "math": math,
        "norm": norm,
        "np": np,
        "pd": pd,
    }


def by_patsy(term, data, scope):
    # patsy finds columns from inside a lambda only when they are in the scope as well.
    environment = patsy.EvalEnvironment([{**scope, **data}])
    return np.asarray(patsy.dmatrix(term, data, eval_env=environment))


ROW_BY_ROW = [
    *("M", "M[:, 0]", "M[..., 1:]", "M[:, [0, 2]]:h", "I(M @ [1, 2, 3])", "M.std(axis=1)"),
    *("I(M - M.mean(axis=0))", "M.T[0]", "X", "df['x']", "np.log(df.x)", "C(df.k)"),
    *("df[['a', 'x']].mean(axis=1)", "df.iloc[:, 1:3]", "I(df.x - df.x.mean())", "Q(column)"),
    *("norm.cdf(a)", "np.c_[a, b]", "np.column_stack([a, b])", "sum([a, b])", "x.values[:, None]"),
    *("np.select([a < -1, a > 1], [1, b], 0)", "np.select([t], [a])", "x.where(t, 0)"),
    *("I(x if flag is None and 'df' in options else a)", "bs(x, **options)", "k.isin({1, 2})"),
    *("bs(x, knots=[2] + [3])", "bs(x, knots=x.quantile([0.3, 0.6]))", "k.astype(str)"),
    *("g.map(means)", "g.map(x.groupby(g).mean())", "I(squares[k])", "g.str[0]", "x.map(abs)"),
    *(r"g.str.contains(r'\w{3}')", "I(x / x.iloc[-1])", "I(x - x[t].std())", "I(x / len(x))"),
    *("pd.qcut(x, 4)", "pd.cut(x, 3, labels=False)", "C(g, levels=sorted(set(g), reverse=True))"),
]
PYTHONS_OWN = {
    "x.apply(lambda v, cap=3: min(v, cap))": lambda d: d.x.clip(upper=3),
    "a.map(lambda v: math.exp(v) - x.mean())": lambda d: np.exp(d.a) - d.x.mean(),
    "k.apply(lambda i: squares[i])": lambda d: d.k**2,
    "I([a * b for a, b in zip(a, `b`)])": lambda d: d.a * d.b,
    "C([f'{v > 0}' for v in a])": lambda d: d.a > 0,
    "(lambda v: v**2)(x)": lambda d: d.x**2,
    "I(df$x + df[, 'a'] + M[, 2])": lambda d: d.x + d.a + d.b,
}


@pytest.mark.filterwarnings("ignore:'M.T")
@pytest.mark.parametrize("term", [*ROW_BY_ROW, *PYTHONS_OWN])
def test_values_at_the_fit_and_in_new_rows_after_saving(data, term):
    data = data.assign(t=data.b > 0).sample(frac=1, random_state=0)
    scope = scope_for(data)
    variables = read(f"y ~ {term}", data, scope)
    if term in PYTHONS_OWN:
        assert_allclose(variables.exog[:, 1], PYTHONS_OWN[term](data), atol=1e-12)
    else:
        assert_allclose(variables.exog, by_patsy(term, data, scope), atol=1e-12)
    encoder = pickle.loads(pickle.dumps(variables.encoder))
    for rows in (slice(4, 5), slice(10, 13)):
        new = {**data.iloc[rows], "M": scope["M"][rows]}
        assert_allclose(encoder.rows(new)[0], variables.exog[rows], atol=1e-12)


INDEXES = {
    "shuffled": np.random.default_rng(0).permutation(60),
    "reversed": pd.RangeIndex(59, -1, -1),
    "dates": pd.to_datetime(np.arange(60) * 7 % 60, unit="D"),
    "panel": pd.MultiIndex.from_product([range(20), range(3)]),
}


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (
            "x.groupby(level=0).cumsum()",
            lambda d: d.x.groupby(np.array(d.index.get_level_values(0))).cumsum(),
        ),
        ("x.sort_index().cumsum()", lambda d: d.x.sort_index().cumsum()[d.index]),
        ("x.groupby(g).rolling(99, 1).sum()", lambda d: d.x.groupby(d.g).cumsum()),
        ("pd.Series(np.cumsum(x.values).tolist())", lambda d: d.x.cumsum()),
        ("x[::-1]", lambda d: d.x[::-1]),
        ("np.r_[0, np.diff(x)]", lambda d: d.x.diff().fillna(0)),
        ("np.arange(len(x))", lambda d: np.arange(60)),
    ],
)
def test_other_rows_are_seen_under_the_frames_index_and_before_the_subset(
    data, index, term, expected
):
    data, kept = data.set_axis(INDEXES[index]), np.arange(60) % 4 > 0
    variables = read(f"y ~ {term}", data, subset=kept)
    assert_allclose(variables.exog[:, 1], np.asarray(expected(data))[kept])


def test_the_index_itself(data):
    data = data.set_axis(pd.date_range("2020", periods=60, name="day"))
    variables = read("y ~ x.index.month + day.dt.day", data)
    assert_array_equal(variables.exog[:, 1:], np.c_[data.index.month, data.index.day])
    assert_array_equal(variables.encoder.rows(data[40:42])[0], variables.exog[40:42])


def test_reordered_rows_with_repeated_labels_are_refused(data):
    with pytest.raises(FormulaError, match="cannot be put back"):
        read("y ~ x.sort_values().cumsum()", data.set_axis(np.arange(60) // 2))


def test_a_lambda_that_reads_a_column_warns_on_new_data(data):
    encoder = read("y ~ a.map(lambda v: (b < v).mean())", data).encoder
    with pytest.warns(DataWarning, match="depends on other rows"):
        encoder.rows(data)


@pytest.mark.parametrize(
    "term",
    [
        *("np.select([a > 0], [1])", "I([v > 0 for v in a])", "a.astype(int)", "(a > 0).values"),
        *("a.round().astype(str)", "(a.shift(-1) > 0).shift(1).iloc[:]", "paste(h, a > 0)"),
    ],
)
def test_a_gap_stays_a_gap(data, term):
    data.loc[5, "a"] = np.nan
    assert read(f"y ~ {term}", data[1:]).index.union([1]).equals(data.index.drop([0, 5]))


def test_another_frames_column_is_matched_by_label_and_kept_apart(data):
    scope = {"df": data, "other": (2 * data[["x"]])[::-1]}
    variables = read("df['y'] ~ x + other.x + log(df.x)", data[10:], scope)
    assert_allclose(variables.exog[:, 1:], np.c_[data.x, 2 * data.x, np.log(data.x)][10:])
    with pytest.raises(DataError, match=r"no column 'other\.x'"):
        read("y ~ x + other.x", data, scope).encoder.rows(data[1:])
    assert [term.name for term in read("df.y ~ .", data, scope).terms] == list("abxkgh")


def test_a_lookup_table_as_long_as_the_data_is_no_column(data):
    table = pd.Series(np.arange(60.0) ** 2)
    variables = read("y ~ code.map(table)", data.assign(code=data.index[::-1]), {"table": table})
    assert_array_equal(variables.exog[:, 1], table[::-1])


def test_columns_may_be_named_like_pythons_words(data):
    frame = data.rename(columns={"a": "lambda", "b": "in", "x": "for", "k": "max"})
    variables = read("y ~ (lambda + in):for + np.exp(max) + I(lambda * for)", frame)
    expected = np.c_[data.a * data.x, data.b * data.x, np.exp(data.k), data.a * data.x]
    assert_allclose(variables.exog[:, 1:], expected)


@pytest.mark.parametrize(
    "term",
    [
        *("I(x > settings['cut'])", "I(x > settings.get('cut'))", "I(x > holder.cut)"),
        *("I(x > table.loc['cut', 'value'])", "I(x > table['value']['cut'])"),
        *("I(x > pairs[0][1])", "x.map(lambda v: v > settings['cut'])"),
        *("I(tools['f'](x) > 3)", "I(holder.f(x) > 3)", "I(wide['x'] > 3)"),
    ],
)
def test_only_what_was_looked_up_is_kept(data, term):
    settings = {"cut": 3.0, "other": "private"}
    scope = {
        "settings": settings,
        "pairs": list(settings.items()),
        "table": pd.DataFrame({"value": settings}),
        "tools": {**settings, "f": np.fabs},
        "holder": SimpleNamespace(**settings, f=np.fabs),
        "wide": data.assign(other="private"),
    }
    saved = pickle.dumps(read(f"y ~ {term}", data, scope).encoder)
    assert b"private" not in saved
    assert_array_equal(pickle.loads(saved).rows(data)[0][:, 1], data.x > 3)
