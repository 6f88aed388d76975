"""New data, and encoders that were saved."""

import copy
import json
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read_arrays, read_formula

from bayesvs import FormulaError
from bayesvs.data.encoder import restored_encoder


def read(formula, data, **options):
    return read_formula(formula, data, eval_env=patsy.EvalEnvironment.capture(1), **options)


def through_json(encoder):
    def write_array(array):
        assert type(array) is np.ndarray
        assert array.dtype.kind in "fiub"
        return {"array": array.tolist(), "dtype": array.dtype.str}

    def read_array(entry):
        return np.array(entry["array"], entry["dtype"]) if "array" in entry else entry

    text = json.dumps(encoder.to_saved(), default=write_array, allow_nan=False)
    return restored_encoder(json.loads(text, object_hook=read_array))


def test_columns_match_by_name_and_gaps_keep_their_place(data):
    variables = read("y ~ g*a + bs(x, df=4)", data)
    new = data.iloc[:5, :0:-1].set_axis([3, 3, 1, 0, 3])
    new = new.assign(x=new.x.mask(np.arange(5) == 1), g=new.g.mask(np.arange(5) == 2))
    exog, index = variables.encoder.rows(new)[:2]
    assert index.equals(new.index)
    assert np.isnan(exog[1:3]).all()
    assert_allclose(exog[[0, 3, 4]], variables.exog[[0, 3, 4]])


def test_one_row_in_any_form_and_no_rows(data):
    variables = read("log(y) ~ g + C(k) + poly(x, 2) + h.str.upper()", data)
    row = data.iloc[4]
    for new in (data.iloc[[4]], row, row.to_dict(), [row.to_dict()], {**row, "k": 1.0}):
        assert_allclose(variables.encoder.rows(new)[0], variables.exog[[4]])
        assert_allclose(variables.encoder.endog(new), [np.log(row.y)])
    for name in ("g", "k", "x", "h"):
        assert np.isnan(variables.encoder.rows({**row, name: None})[0]).all()
    assert variables.encoder.rows(data[:0])[0].shape == (0, variables.exog.shape[1])


def test_weights_of_new_rows(data):
    weights = read("y ~ a", data).encoder.weights
    assert_array_equal(weights(data, None), np.ones(60))
    assert_array_equal(weights(data, 2), np.full(60, 2))
    for given in ("x", data.x[::-1], data.x.tolist()):
        assert_array_equal(weights(data, given), data.x)


def test_an_ordered_comparison_keeps_its_order_on_plain_text(data):
    ordered = data.assign(g=pd.Categorical(data.g, ["lo", "mid", "hi"], ordered=True))
    encoder = through_json(read("y ~ I(g > 'lo')", ordered).encoder)
    assert_array_equal(encoder.rows(data)[0][:, 1], data.g != "lo")


def test_saved_encoders_work_in_a_fresh_process(data, tmp_path):
    from numpy import log as ln  # noqa: F401

    scale, degree, knots = 3.0, np.int64(2), [2.0, 3.0]
    settings = SimpleNamespace(cap=np.inf)
    levels, start = data.g.unique(), pd.Timestamp("1969-12-25")  # noqa: F841
    codes = {1: 5.0, 2: 3.0, 3: 0.0, 4: 1.0}
    data = data.assign(t=data.a > 0, band=pd.cut(data.x, 3), day=pd.to_datetime(data.k, unit="D"))
    variables = read(
        "log(y) ~ I(x / scale) + poly(x, degree) + bs(x, knots=knots) + center(a):g + ln(x)"
        " + pmin(b, settings.cap) + k.map(codes) + C(k, Sum) + C(t) + band + C(day) + ns(b, 2)"
        " + I(x - x.mean()) + te(cr(a, df=3), cc(b, df=3)) + relevel(g, 'mid') + np.sin(pi * x)"
        " + day.dt.day + C(h, Treatment('v')) + C(g, levels=levels) + (day - start).dt.days",
        data,
    )
    scale, degree, knots[0], codes[1], settings.cap = 9.0, 3, 2.5, 0.0, 0  # noqa: F841
    new = data.iloc[10:12].assign(scale=100.0)
    encoders = [variables.encoder, through_json(variables.encoder)]
    assert_allclose(variables.encoder.rows(new)[0], variables.exog[10:12], atol=1e-12)
    (tmp_path / "saved").write_bytes(pickle.dumps((encoders, new, variables.exog[10:12])))
    script = (
        "import pickle, sys, numpy as np\n"
        "encoders, new, expected = pickle.load(open('saved', 'rb'))\n"
        "assert not {'statsmodels', 'scipy.stats'} & set(sys.modules)\n"
        "for encoder in encoders:\n"
        "    np.testing.assert_allclose(encoder.rows(new)[0], expected, atol=1e-12)\n"
        "    np.testing.assert_allclose(encoder.endog(new), np.log(new.y))\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_an_array_encoder_is_saved(data):
    exog = np.c_[data.a, np.ones(60), data.b]
    variables = read_arrays(data.y, exog, always=2)
    assert_array_equal(through_json(variables.encoder).rows(exog)[0], exog[:, [1, 2, 0]])


def test_the_users_function_is_all_that_saving_loses(data):
    def log(values):
        return values + 1

    encoder = read("y ~ log(x)", data).encoder
    assert_array_equal(copy.deepcopy(encoder).rows(data)[0][:, 1], data.x + 1)
    for saved in (pickle.loads(pickle.dumps(encoder)), through_json(through_json(encoder))):
        assert_array_equal(saved.endog(data), data.y)
        with pytest.raises(FormulaError, match="your own 'log'"):
            saved.rows(data)


def test_loading_evaluates_nothing(data):
    plain = read("y ~ log(x)", data).encoder.to_saved()
    plain["recipes"][0]["source"] = "not a formula ("
    encoder = restored_encoder(plain)
    with pytest.raises(FormulaError, match="Cannot read"):
        encoder.rows(data)
