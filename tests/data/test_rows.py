"""Containers, dtypes, missing values, weights and the index."""

import io
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read_formula

from bayesvs import DataError, DataWarning
from tests.reading import read_arrays


def assert_same(first, second):
    assert first.column_names == second.column_names
    assert_allclose(first.exog, second.exog, rtol=1e-12)
    assert_array_equal(first.endog, second.endog)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "Int8", "Float32", "int16[pyarrow]", object, Decimal, "Sparse[int]"]
)
def test_numeric_dtypes_are_float64(data, dtype):
    k = data.k * 30
    stored = k.map(Decimal) if dtype is Decimal else k.astype(dtype)
    formula = "y ~ k + I(k^2) + I(k * k - 200) + k:a"
    variables = read_formula(formula, data.assign(k=stored))
    assert_same(variables, read_formula(formula, data.assign(k=k.astype(float))))


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans_are_coded_as_patsy_does_under_their_own_name(data, dtype):
    plain = data.assign(t=data.b > 0)
    stored = plain.astype({"t": dtype})
    for formula in "y ~ t * a + I(!t)", "y ~ 0 + t + g":
        assert_same(read_formula(formula, stored), read_formula(formula, plain.astype({"t": int})))
    for right_side in "t:a", "0 + t + a", "g + t + t:g:x":
        variables = read_formula(f"y ~ {right_side}", stored)
        expected = patsy.dmatrix(right_side, plain, return_type="dataframe")
        expected = expected.rename(columns={"t[T.True]": "t"})[list(variables.column_names)]
        np.testing.assert_array_equal(variables.exog, expected)
        np.testing.assert_array_equal(variables.encoder.rows(stored).exog, expected)


def test_terms_that_look_at_other_rows_see_those_left_out(data):
    is_used = data.index % 4 == 3
    for options in {"subset": is_used}, {"weights": 1.0 * is_used}:
        exog = read_formula("y ~ a.shift(1) + center(x)", data, **options).exog
        np.testing.assert_array_equal(exog[:, 1], data.a.shift(1)[is_used])
        np.testing.assert_allclose(exog[:, 2], data.x[is_used] - data.x[is_used].mean())


def test_saved_row_labels_are_no_candidate(data):
    saved = pd.read_csv(io.StringIO(data[["y", "a"]].to_csv()))
    with pytest.warns(DataWarning, match="'Unnamed: 0' is left out"):
        assert read_formula("y ~ .", saved).column_names == ("Intercept", "a")
    with pytest.warns(DataWarning, match="'Unnamed: 0' is left out"):
        assert read_arrays(saved.y, saved.drop(columns="y")).column_names == ("Intercept", "a")
    with warnings.catch_warnings(action="error"):
        assert len(read_formula("y ~ . + `Unnamed: 0`", saved).terms) == 2
        assert len(read_formula("y ~ I(a * 0.5)", saved).terms) == 1


def test_a_categorical_of_many_numbers_is_ambiguous(data):
    many, few = (data.assign(z=pd.Categorical(data.index % n)) for n in (21, 20))
    with pytest.raises(DataError, match=r"convert_categoricals=False.*C\(z\)"):
        read_formula("y ~ z", many)
    assert read_formula("y ~ z", few).exog.shape[1] == 20
    assert read_formula("y ~ C(z)", many).exog.shape[1] == 21
    assert read_formula("y ~ a", many, always="z").exog.shape[1] == 22


@pytest.mark.parametrize("top", ["3+", "3 or more", ">2", "3-5"])
def test_counts_with_a_top_bin_are_a_factor(data, top):
    assert read_formula("y ~ z", data.assign(z=["0", "1", "2", top] * 15)).exog.shape[1] == 4


def test_a_suggested_spelling_parses(data):
    data = data.assign(**{"price (usd)": ["1,5", "2,5"] * 30})
    with pytest.raises(DataError, match=r"C\(`price \(usd\)`\)"):
        read_formula("y ~ .", data)


@pytest.mark.parametrize(
    "dtype", [object, "string", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]
)
def test_text_dtypes_are_plain_categories(data, dtype):
    stored = data.assign(g=data.g.astype(dtype).mask(data.index == 3))
    formula = "y ~ g + I(g == 'lo'):a"
    assert_same(read_formula(formula, stored), read_formula(formula, data.drop(index=3)))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_containers(data, convert):
    data = data.assign(a=data.a.mask(data.index == 2), g=data.g.mask(data.index == 5))
    variables = read_formula("y ~ . + C(k)", convert(data))
    assert_same(variables, read_formula("y ~ . + C(k)", data.drop(index=[2, 5])))
    assert variables.n_dropped == 2


def test_declared_orders_are_kept_and_unused_levels_dropped(data, tmp_path):
    order = ["none", "lo", "mid", "hi"]
    frame = data.assign(g=pd.Categorical(data.g, order, ordered=True))
    frame.to_stata(tmp_path / "data.dta")
    for source in (
        frame,
        pd.read_stata(tmp_path / "data.dta"),
        pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Enum(order))),
        pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
    ):
        assert read_formula("y ~ g", source).column_names[1:] == ("g[T.mid]", "g[T.hi]")


def test_a_factor_left_with_one_level_has_no_columns(data):
    variables = read_formula("y ~ h + a + h:a + C(h, Sum)", data, subset=data.h == "u")
    assert [len(term.columns) for term in variables.terms] == [0, 1, 0, 0]


def test_large_integer_codes_stay_apart(data):
    assert read_formula("y ~ C(k)", data.assign(k=data.k + 2**60)).exog.shape[1] == 4


def test_bands_are_not_taken_for_numbers(data):
    bands = data.g.map({"lo": "18-24", "mid": "25-64", "hi": "65+"})
    assert read_formula("y ~ g", data.assign(g=bands)).exog.shape[1] == 3


def test_rows_are_dropped_before_transforms_learn(data):
    data.loc[0, "y"], data.loc[1, "b"], data.loc[2, "g"], data.loc[3, "k"] = np.nan, np.nan, " ", -1
    data.loc[:3, "x"] = 1e6
    formula = "y ~ center(x) + bs(x, df=4) + poly(x, 2) + I(x / x.max()) + log(k) + I(b > 0) + g"
    variables = read_formula(formula, data)
    assert_same(variables, read_formula(formula, data.iloc[4:]))
    assert variables.n_dropped == 4
    assert variables.index.equals(data.index[4:])


@pytest.mark.parametrize(
    "term",
    ["I(a > 0)", "ifelse(a > 0, 1, 0)", "a.between(0, 1)", "I(a %in% c(1))", "I(a > np.median(a))"],
)
def test_a_missing_value_never_becomes_false(data, term):
    data.loc[5, "a"] = np.nan
    assert read_formula(f"y ~ {term}", data).index.equals(data.index.drop(5))


@pytest.mark.parametrize(
    "term", ["a.fillna(0)", "ifelse(is.na(a), 0, a)", "np.where(np.isnan(a), 0, a)"]
)
def test_a_formula_can_fill_gaps(data, term):
    data.loc[5, "a"] = np.nan
    assert_array_equal(read_formula(f"y ~ {term}", data).exog[:, 1], data.a.fillna(0))


def test_a_lag_is_taken_before_rows_are_dropped(data):
    data.loc[5, "a"] = np.nan
    variables = read_formula("y ~ a + y.shift(1)", data)
    assert_array_equal(variables.exog[:, 2], data.y.shift(1).drop([0, 5]))


def test_a_removed_column_is_not_read(data):
    messy = data.assign(id=[f"p{i}" for i in data.index], empty=np.nan, big=np.inf)
    assert_same(read_formula("y ~ . - id - empty - big", messy), read_formula("y ~ .", data))


def test_zero_weights_are_absent_rows(data):
    weights = np.where(data.g == "hi", 0, data.x)
    data.loc[2, "a"], data.loc[5, "a"] = np.inf, np.nan
    variables = read_formula("y ~ center(a) + g", data, weights=weights, missing="raise")
    assert_same(variables, read_formula("y ~ center(a) + g", data[weights > 0]))
    assert_array_equal(variables.weights, weights[weights > 0])
    assert variables.n_dropped == 0


def test_weights_and_masks_follow_their_labels(data):
    shuffled = data.sample(frac=1, random_state=1)
    weights = data.x.mask(data.index == 1)
    variables = read_formula("y ~ a", shuffled, weights=weights, subset=data.k > 1)
    expected = shuffled[shuffled.k > 1].drop(index=1)
    assert variables.index.equals(expected.index)
    assert_array_equal(np.c_[variables.endog, variables.weights], expected[["y", "x"]])


@pytest.mark.parametrize(
    "index", [[7] * 60, pd.MultiIndex.from_product([range(20), list("abc")]), np.arange(60)[::-1]]
)
def test_any_index_keeps_rows_together(data, index):
    data.loc[4, "a"] = np.nan
    frame = data.set_axis(index)
    variables = read_formula("y ~ log(x) + a + g", frame, weights=frame.k)
    assert_same(variables, read_formula("y ~ log(x) + a + g", data.dropna()))
    assert variables.index.equals(frame.dropna().index)
    assert_array_equal(variables.weights, data.dropna().k)


def test_subset_by_label(data):
    for index in (
        [f"r{i}" for i in range(60)],
        pd.MultiIndex.from_product([range(20), list("abc")]),
    ):
        frame = data.set_axis(index)
        variables = read_formula("y ~ a", frame, subset=frame.index[[9, 2, 5]])
        assert_array_equal(variables.endog, data.y[[9, 2, 5]])


def test_nothing_is_shared_with_the_caller():
    values = np.random.default_rng(0).uniform(1, 2, (9, 3))
    frame = pd.DataFrame(values, columns=["y", "x", "w"], copy=False)
    variables = read_formula("y ~ 0 + x", frame, weights="w")
    for array in (variables.endog, variables.exog, variables.weights):
        assert not np.shares_memory(array, values)
