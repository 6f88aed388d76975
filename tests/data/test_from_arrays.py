import pickle

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from reading import read_arrays, read_formula

from bayesvs import DataError


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, np.ma.masked_invalid])
@pytest.mark.parametrize("ones", [None, 0, 1, 2])
def test_default_names_skip_the_ones(data, convert, ones):
    x = data[["a", "b"]].to_numpy()
    exog = x if ones is None else np.insert(x, ones, 1, axis=1)
    variables = read_arrays(convert(data.y.to_numpy()), convert(exog))
    assert (variables.response, *variables.column_names) == ("y", "Intercept", "x1", "x2")
    assert_array_equal(variables.exog, np.c_[np.ones(60), x])
    for new in (exog[:3], x[:3], x[:3].tolist(), {"x2": x[:3, 1], "x1": x[:3, 0]}):
        assert_array_equal(variables.encoder.rows(new)[0], variables.exog[:3])
    for row in (exog[0], x[0], np.insert(x[0], ones or 0, 1)):
        assert_array_equal(variables.encoder.rows(row)[0], variables.exog[:1])


def test_a_column_of_ones_is_the_intercept_either_way(data):
    assert read_arrays(data.y, data[["a"]], intercept=False).column_names == ("a",)
    with_ones = read_arrays(data.y, data[["a"]].assign(const=1), intercept=False, always="const")
    assert with_ones.column_names == ("Intercept", "a")


def test_one_predictor_as_a_vector(data):
    variables = read_arrays(data.y, data.a)
    assert variables.column_names == ("Intercept", "a")
    assert_array_equal(variables.encoder.rows([1, 5, 7])[0][:, 1], [1, 5, 7])
    assert variables.encoder.rows(data.a[5:8])[1].tolist() == [5, 6, 7]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_frame_is_read_as_a_formula_would(data, convert):
    data.loc[3, "a"] = np.nan
    frame, exog = convert(data), convert(data.drop(columns="y"))
    variables = read_arrays(frame["y"], exog, always=["g", 0], treatment=1, weights="x")
    expected = read_formula("y ~ .", data, always="g + a", treatment="b", weights="x")
    for field in ("column_names", "flat_terms", "terms", "treatment", "n_dropped"):
        assert getattr(variables, field) == getattr(expected, field)
    assert_array_equal(variables.exog, expected.exog)
    assert_array_equal(variables.weights, expected.weights)
    assert_array_equal(variables.encoder.endog(frame), data.y)


def test_masked_values_are_missing(data):
    exog = np.ma.masked_greater(data[["a", "b"]].to_numpy(), 1.5)
    assert read_arrays(data.y, exog).n_dropped == exog.mask.any(axis=1).sum() > 0


def test_pandas_objects_are_matched_by_label(data):
    shuffled = data.sample(frac=1, random_state=0)
    variables = read_arrays(shuffled.y, data[["a"]], weights=data.x[::-1])
    assert_array_equal(np.c_[variables.endog, variables.weights], data[["y", "x"]])
    variables = read_arrays(shuffled.y, shuffled[["a"]].to_numpy(), weights=data.x)
    assert variables.index.equals(shuffled.index)
    assert_array_equal(variables.weights, shuffled.x)


def test_a_label_wins_over_a_position(data):
    exog = data[["a", "b", "x"]].set_axis([1, 2, 3], axis=1)
    assert read_arrays(data.y, exog, always=1).column_names == ("Intercept", "1", "2", "3")


def test_a_predictor_named_y_is_not_the_response(data):
    variables = read_arrays(data.a.to_numpy(), data[["x", "y"]])
    assert_array_equal(np.c_[variables.endog, variables.exog[:, 1:]], data[["a", "x", "y"]])


def test_twenty_thousand_columns():
    exog = np.random.default_rng(0).normal(size=(5, 20_000))
    assert_array_equal(read_arrays(np.arange(5), exog).exog[:, 1:], exog)


@pytest.mark.parametrize("return_type", ["matrix", "dataframe"])
def test_a_patsy_matrix_keeps_its_terms(data, return_type):
    right_side = "C(k) + h + g + a + I(a ** 2) + g:a + bs(x, df=4)"
    exog = patsy.dmatrix(right_side, data, return_type=return_type)
    variables = read_arrays(data.y, exog, always="C(k)", treatment="h")
    expected = read_formula(f"y ~ {right_side}", data, always="C(k)", treatment="h")
    assert {(t.name, t.parents) for t in variables.terms} == {
        (t.name, t.parents) for t in expected.terms
    }
    order = [expected.column_names.index(name) for name in variables.column_names]
    np.testing.assert_allclose(variables.exog, expected.exog[:, order])
    assert [(f.name, f.n_levels) for f in variables.always_factors] == [("C(k)", 4)]

    for new in exog, np.asarray(exog), data:
        np.testing.assert_allclose(variables.encoder.rows(new).exog, variables.exog)
    gapped = variables.encoder.rows(data.assign(a=data.a.mask(data.index == 1)))
    assert np.flatnonzero(np.isnan(gapped.exog[:, 0])).tolist() == [1]
    reopened = pickle.loads(pickle.dumps(variables.encoder))
    np.testing.assert_allclose(reopened.rows(exog).exog, variables.exog)
    with pytest.raises(DataError, match="build_design_matrices"):
        reopened.rows(data)
