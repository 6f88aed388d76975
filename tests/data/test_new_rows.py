"""Which new rows get NaN, and which an error."""

import pickle

import numpy as np
import patsy
import pytest

from bayesvs import DataError
from tests.reading import read_formula

FORMULA = "y ~ g * h + log(x) + bs(a, df=4) + b"
ODDITIES = [{"g": "rare"}, {"x": 0.0}, {"a": 99.0}, {"b": "n/a"}, {"b": np.inf}]


def with_odd_row(data, oddity):
    [(name, value)] = oddity.items()
    return data.assign(**{name: [value, *data[name][1:]]})


@pytest.mark.parametrize("oddity", ODDITIES, ids=str)
@pytest.mark.parametrize("cause", ["subset", "weight", "gap"])
def test_the_fitted_frame_can_be_predicted(data, cause, oddity):
    is_used = data.index > 1
    data = with_odd_row(data, oddity)
    options = {"subset": {"subset": is_used}, "weight": {"weights": 1.0 * is_used}}.get(cause, {})
    if cause == "gap":
        data = data.assign(y=data.y.where(is_used), b=data.b.replace("n/a", np.nan))
    variables = read_formula(FORMULA, data, **options)
    exog = pickle.loads(pickle.dumps(variables.encoder)).rows(data).exog
    assert np.isnan(exog[0]).all() and np.isfinite(exog[1]).all()
    np.testing.assert_allclose(exog[2:], variables.exog)


@pytest.mark.parametrize("oddity", ODDITIES, ids=str)
def test_the_same_value_in_another_row_is_an_error(data, oddity):
    data = with_odd_row(data, oddity)
    encoder = read_formula(FORMULA, data, subset=data.index > 0).encoder
    with pytest.raises(DataError):
        encoder.rows(data.assign(h=data.h[::-1].to_numpy()))
    with pytest.raises(DataError):
        encoder.rows(data[:1])


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ g * h"},
        {"formula": "y ~ a", "always": "g / h"},
        {"formula": "y ~ a:g:h"},
        {"formula": "y ~ g * is_v"},
        {"formula": "y ~ g * I(h == 'v')"},
    ],
    ids=str,
)
def test_an_unseen_cell_is_an_error(data, options):
    data = data.assign(is_v=data.h == "v")
    is_seen = (data.g != "lo") | (data.h == "u")
    variables = read_formula(data=data[is_seen], **options)
    np.testing.assert_array_equal(variables.encoder.rows(data[is_seen]).exog, variables.exog)
    with pytest.raises(DataError, match="no row of g = 'lo' with"):
        variables.encoder.rows(data)
    exog = read_formula(data=data, subset=is_seen, **options).encoder.rows(data).exog
    assert np.array_equal(np.isnan(exog[:, 0]), ~is_seen)


def test_some_columns_need_only_their_own_variables(data):
    variables = read_formula("y ~ a + g + log(x)", data)
    exog = variables.encoder.rows(data[["x"]].assign(g="new"), columns=[0, 4]).exog
    np.testing.assert_array_equal(exog, variables.exog * [1, 0, 0, 0, 1])


def test_the_fitted_frame_is_predicted_with_the_callers_own_vectors(data):
    data.loc[2, "y"] = np.nan
    names = {"M": data[["a", "b"]].to_numpy(), "label": data.g.mask(data.index == 5)}
    variables = read_formula("y ~ x + M + label", data, eval_env=patsy.EvalEnvironment([names]))
    names["M"] = None
    for encoder in variables.encoder, pickle.loads(pickle.dumps(variables.encoder)):
        exog = encoder.rows(data).exog
        np.testing.assert_array_equal(exog[variables.rows], variables.exog)
        assert np.isnan(exog[:, 0]).nonzero()[0].tolist() == [5]
        for other in data[::-1], data.assign(x=data.x + 1), data[:5]:
            with pytest.raises(DataError, match="no column 'M'"):
                encoder.rows(other)
