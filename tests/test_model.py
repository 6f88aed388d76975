"""The model as a whole: calibration, treatment effects, and what the two ways in share."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, datasets, priors


def test_calibration_under_a_proper_prior():
    rng, runs, (n, count), g, w = np.random.default_rng(0), 500, (20, 5), 8, 0.4
    x = rng.normal(size=(n + 1, count)) + rng.normal(size=(n + 1, 1))
    x -= x[:n].mean(axis=0)
    probs, truths, misses, covered = [], [], [], []
    for _ in range(runs):
        held, beta = rng.random(count) < w, np.zeros(count)
        root = np.linalg.cholesky(g * np.linalg.inv(x[:n, held].T @ x[:n, held]))
        beta[held] = root @ rng.normal(size=held.sum())
        y = 3 + x @ beta + rng.normal(size=n + 1)
        results = BayesVarSel(y[:n], x[:n]).fit(priors.GPrior(g), priors.Bernoulli(w))
        probs.append(results.inclusion_probs.to_numpy())
        truths.append(held)
        low, high = results.conf_int().to_numpy()[1:].T
        # An end on the spike leaves less than 2.5% outside, so only the other ends count.
        misses.append([((beta < low) & (low != 0)).sum() + ((beta > high) & (high != 0)).sum()])
        misses[-1].append(0.025 * ((low != 0).sum() + (high != 0).sum()))
        low, high = results.get_prediction(x[n:]).conf_int(obs=True).iloc[0]
        covered.append(low < y[n] < high)

    probs, truths = np.ravel(probs), np.ravel(truths)
    bins = np.digitize(probs, [0.2, 0.3, 0.5, 0.9])
    errors = np.bincount(bins, truths - probs) / np.sqrt(np.bincount(bins, probs * (1 - probs)))
    assert abs(errors).max() < 3.5
    missed, expected = np.sum(misses, axis=0)
    assert abs(missed - expected) < 3.5 * np.sqrt(expected)
    assert abs(np.mean(covered) - 0.95) < 3.5 * np.sqrt(0.05 * 0.95 / runs)


def confounded(rng, on_treatment=1.0, on_response=0.15, n=100):
    data = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    common = data.x0 + data.x1 + data.x2
    data["t"] = on_treatment * common + 0.5 * rng.normal(size=n)
    return data.assign(y=0.5 * data.t + on_response * common + rng.normal(size=n))


def coverage(runs, strengths, prior, **role):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(runs):
        results = BayesVarSel.from_formula("y ~ .", confounded(rng, *strengths), **role).fit(prior)
        low, high = results.conf_int().loc["t"]
        hits += low < 0.5 < high
    return hits / runs


@pytest.mark.parametrize("strengths", [(1, 0.15), (1, 0.4), (0.3, 0.15)])
def test_treatment_intervals_cover(strengths):
    assert coverage(120, strengths, priors.GPrior(), treatment="t") >= 0.9


def test_forcing_the_treatment_in_is_not_enough():
    assert coverage(40, (1, 0.15), priors.GPrior(), always="t") < 0.7


def test_treatment_raises_the_prior_of_its_predictors():
    data = confounded(np.random.default_rng(1), 0.15)
    model = BayesVarSel.from_formula("y ~ .", data, treatment="t", always="x7")
    results = model.fit()
    first = BayesVarSel.from_formula("t ~ . - y", data, always="x7").fit().inclusion_probs
    assert_allclose(results.treatment_probs, first)
    assert_allclose(results.prior_inclusion_probs, first + (1 - first) / 2)
    assert_allclose(model.fit(model_prior=priors.Uniform()).prior_inclusion_probs, 0.5)

    ols = sm.OLS(data.y, sm.add_constant(data.drop(columns="y"))).fit()
    (line,) = [line for line in results.summary().as_text().splitlines() if "Full model" in line]
    expected = [ols.params.t, ols.bse.t, *ols.conf_int().loc["t"]]
    assert_allclose(np.array(line.split()[-4:], dtype=float), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["gram-schmidt", "symmetric", "pca"])
def test_both_steps_for_a_treatment_select_among_the_same_columns(method):
    data = confounded(np.random.default_rng(1), 0.1)
    model = BayesVarSel.from_formula("y ~ .", data, treatment="t", orthogonalize=method)
    columns = data.filter(like="x") @ model.design.to_original
    expected = BayesVarSel(data.t, columns).fit().inclusion_probs
    assert_allclose(model.fit().treatment_probs, expected, atol=1e-8)


@pytest.mark.parametrize("term", ["t:x3", "I(t * x3)", "I(t^2)"])
def test_terms_that_contain_the_treatment_stay_out_of_the_first_step(term):
    data = confounded(np.random.default_rng(1)).assign(x3=lambda d: d.x3 + 10, t=lambda d: d.t + 9)
    plain = BayesVarSel.from_formula("y ~ x0 + x3", data, treatment="t").fit().treatment_probs
    probs = (
        BayesVarSel.from_formula(f"y ~ x0 + x3 + {term}", data, treatment="t").fit().treatment_probs
    )
    assert probs.to_dict() == pytest.approx({**plain, term: 0.0})
    forced = BayesVarSel.from_formula("y ~ x0 + x3", data, treatment="t", always=term).fit()
    assert_allclose(forced.treatment_probs, plain)


def test_the_running_variable_of_a_cut_is_a_control_like_any_other():
    data = confounded(np.random.default_rng(1))
    results = BayesVarSel.from_formula("y ~ x0 * I(x0 > 0)", data, treatment="I(x0 > 0)").fit()
    assert results.treatment_probs.round(3).tolist() == [1, 0]


def test_many_controls_start_from_what_the_rows_can_identify():
    x = np.random.default_rng(0).normal(size=(30, 22))
    results = BayesVarSel(x[:, 0], x[:, 1:], treatment=0).fit()
    w, q = 28 / (20 * np.log(20)), results.treatment_probs
    assert_allclose(results.prior_inclusion_probs, w + (1 - w) * q)


def test_certain_controls_yield_to_a_size_limit():
    data = confounded(np.random.default_rng(1), n=600)
    data["arm"] = np.where(data.x0 > 0.7, "a", np.where(data.x1 > 0, "b", "c"))
    data["arm"] = pd.Categorical(data.arm, ["c", "a", "b"])
    results = BayesVarSel.from_formula("y ~ x0 + x1 + x5", data, treatment="arm").fit(max_size=1)
    assert results.treatment_probs.round().tolist() == [1, 1, 0]
    assert results.hpm.size == 1


def test_arrays_and_formulas_agree():
    data = datasets.load_hald()
    expected = BayesVarSel.from_formula("y ~ .", data, always="x3").fit()
    exog = sm.add_constant(data.drop(columns="y"))
    results = BayesVarSel(data.y, exog, always=["x3"]).fit()
    pd.testing.assert_frame_equal(results.summary_frame(), expected.summary_frame())
    pd.testing.assert_series_equal(results.predict(exog), expected.predict(data))


def test_the_summary_points_out_a_response_in_disguise():
    data = datasets.load_hald()
    data["joules"] = (4.184 * data.y).astype("float32")
    text = " ".join(BayesVarSel.from_formula("y ~ .", data).fit().summary().as_text().split())
    assert "all but an exact function of 'joules'" in text


def test_importing_loads_nothing_heavy():
    code = "import sys, bayesvs; assert not {'pandas', 'numba', 'statsmodels'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_seed_of_estimated_hypervariances_repeats_the_fit():
    model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
    first = model.fit(priors.SpikeSlab("estimate"))
    again = model.fit(priors.SpikeSlab("estimate"), rng=first.seed)
    assert first.inclusion_probs.equals(again.inclusion_probs)
    assert str(first.seed) in str(first.summary())
    assert (first.sweeps, model.fit().seed) == (0, None)


def test_listed_models_travel_without_the_rows():
    class Measuring(ThreadPoolExecutor):
        def submit(self, function, *task):
            sizes.append(len(pickle.dumps(task)))
            return super().submit(function, *task)

    sizes, values = [], np.random.default_rng(0).standard_normal((5000, 151))
    with Measuring(1) as executor:
        results = BayesVarSel(values[:, 0], values[:, 1:]).fit(max_size=1, executor=executor)
    assert results.n_models == 151
    assert 0 < max(sizes) < values.nbytes / 10


def test_habits_from_statsmodels_get_a_pointer():
    data = datasets.load_hald()
    model = BayesVarSel.from_formula("y ~ .", data)
    assert model.fit(disp=0).hpm.terms == ("x1", "x2")
    with pytest.raises(AttributeError, match="Use endog_name"):
        _ = model.endog_names
    for call in model.fit, model.compare_priors, model.cross_validate:
        with pytest.raises(TypeError, match="max_sweeps"):
            call(maxiter=100)
    with pytest.raises(TypeError, match="Use weights="):
        BayesVarSel.from_formula("y ~ .", data, var_weights=data.x1)


def test_the_summary_notes_an_effect_that_only_some_rows_can_show():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": [*"ppqqr"] * 20, "h": [*"ababa"] * 20, "y": rng.normal(size=100)})
    summary = BayesVarSel.from_formula("y ~ g * h", data, treatment="h").fit().summary()
    assert "over the 80% of rows" in " ".join(str(summary).split())
