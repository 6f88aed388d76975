"""The estimators, by scikit-learn's own checks and against the fits that they wrap."""

import importlib
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, datasets

pytest.importorskip("sklearn", "1.6")

from sklearn.datasets import make_regression
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from bayesvs.sklearn import BMAClassifier, BMARegressor


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::bayesvs.DataWarning")
@pytest.mark.parametrize("estimator", [BMARegressor(), BMAClassifier()], ids=repr)
def test_the_estimator_checks_pass(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert not {o["check_name"]: o["exception"] for o in outcomes if o["status"] == "failed"}
    assert sum(o["status"] == "passed" for o in outcomes) > 40


def test_the_regressor_is_the_model_average_and_a_selector():
    data = datasets.load_bodyfat()
    x, y = data.drop(columns="bodyfat").assign(one=1.0), data["bodyfat"]
    results = BayesVarSel.from_formula("bodyfat ~ .", data, always="hip").fit()
    pipeline = make_pipeline(BMARegressor(always=["hip"]), LinearRegression()).fit(x, y)
    bma = pipeline[0]
    assert set(bma.get_feature_names_out()) == {"hip", *results.median_model.terms}
    assert_allclose(pipeline.predict(x), results.median_model.refit().fittedvalues)
    assert_allclose(x @ bma.coef_ + bma.intercept_, results.fittedvalues)
    assert_allclose(bma.predict(x, return_std=True)[1], results.get_prediction().se_obs)


@pytest.mark.parametrize("n_features", [8, 30])
def test_data_without_noise_give_their_coefficients(n_features):
    x, y, truth = make_regression(60, n_features, n_informative=3, coef=True, random_state=0)
    bma = BMARegressor(random_state=0).fit(x, y)
    assert_allclose(bma.coef_, truth, atol=1e-6)
    assert (bma.get_support() == (truth != 0)).all()


def test_the_classifier_averages_probabilities():
    data = datasets.load_mroz()
    x, labels = data[["educ", "exper", "city"]], np.where(data["inlf"], "works", "at home")
    bma = BMAClassifier(family="probit").fit(x, labels)
    results = BayesVarSel(data["inlf"], x, family="probit").fit()
    assert_allclose(bma.predict_proba(x)[:, 1], results.predict())
    assert ((bma.predict(x) == "works") == (results.predict() > 0.5)).all()


def test_without_scikit_learn_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "bayesvs.sklearn")
    with pytest.raises(ImportError, match=r"pip install .scikit-learn"):
        importlib.import_module("bayesvs.sklearn")
