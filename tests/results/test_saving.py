"""Saved and pickled results come back whole, in a fresh process and in later versions."""

import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesvs
from bayesvs import BayesVarSel, DataError, FormulaError, priors

SAVED = Path(__file__).parents[1] / "saved"
N = 30
rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.uniform(1, 3, (N, 4)), columns=list("abtw")).assign(g=list("uvw") * 10)
DATA["y"] = DATA.a + DATA.t + (DATA.g == "v") + 0.5 * rng.normal(size=N)

REPORT = """
def report(results, data):
    tables = [
        results.summary_frame(), results.cov_params(), results.top_models(), results.jointness(),
        results.get_prediction(data[:4]).summary_frame(), results.loo(), results.sample(3, rng=0),
        results.hpm.conf_int(), results.hpm.refit().params, results.inclusion_mcse,
    ]
    facts = results.prior, results.model_prior, results.hypervariances, results.model.formula
    # The last digits depend on how many threads BLAS has, which Dask changes for child processes.
    texts = [table.to_csv(float_format="%.7f") for table in tables]
    return [results.summary().as_text(), repr(facts), *texts]
"""
REOPEN = """
import json, pathlib, pickle, sys, bayesvs
folder = pathlib.Path(sys.argv[1])
data = pickle.loads((folder / "data").read_bytes())
reports = {path.name: report(bayesvs.load(path), data) for path in folder.glob("*.saved")}
for path in folder.glob("*.pickle"):
    reports[path.name] = report(pickle.loads(path.read_bytes()), data)
print(json.dumps(reports))
"""


def fits():
    plain = BayesVarSel.from_formula("y ~ a + b + g", DATA)
    cutoff = 2.0
    formula = f"log(y + 3) ~ bs(a, df=3) + poly(b, 2) + center(t) * C(g, Sum) + I(w > {cutoff})"
    yield BayesVarSel.from_formula(formula, DATA, weights="w").fit()
    yield BayesVarSel.from_formula("y ~ a + b", DATA, treatment="t", always="g").fit()
    yield BayesVarSel.from_formula("y ~ .", DATA, orthogonalize="pca").fit(priors.SpikeSlab())
    yield BayesVarSel(DATA.y, DATA[["a", "b"]]).fit(priors.BIC(), priors.BySize([1, 2, 0]))
    yield plain.fit(priors.HyperG(4), priors.BetaBinomial.with_mean_size(1), max_size=2)
    yield plain.fit(priors.GPrior(), priors.Bernoulli({"a": 1, "b": 0, "g": 0.3}))
    yield plain.fit(method="mcmc", mcse=0.02, rng=0)
    for prior in [
        priors.EmpiricalBayes("global"),
        priors.MitchellBeauchamp({"a": 1, "b": 2, "g": 3}),
        priors.SpikeSlab("estimate"),
        priors.ContinuousSpikeSlab(),
        priors.SSVS(correlation=np.eye(4), nu=[1, 2, 3, 4]),
    ]:
        yield plain.fit(prior, mcse=0.03, rng=0)


def test_everything_survives_in_a_fresh_process(tmp_path):
    scope, expected = {}, {}
    exec(REPORT, scope)
    (tmp_path / "data").write_bytes(pickle.dumps(DATA))
    for number, results in enumerate(fits()):
        report = scope["report"](results, DATA)
        results.save(tmp_path / f"{number}.saved")
        (tmp_path / f"{number}.pickle").write_bytes(pickle.dumps(results))
        expected |= {f"{number}.saved": report, f"{number}.pickle": report}
    command = [sys.executable, "-c", REPORT + REOPEN, tmp_path]
    assert json.loads(subprocess.check_output(command)) == expected


@pytest.fixture(params=["save", "pickle"])
def reopened(request, tmp_path):
    def reopen(results):
        if request.param == "pickle":
            return pickle.loads(pickle.dumps(results))
        results.save(tmp_path / "fit")
        return bayesvs.load(tmp_path / "fit")

    return reopen


def test_only_transforming_new_data_needs_the_users_function(reopened):
    def halve(x):
        return x / 2

    results = BayesVarSel.from_formula("y ~ halve(a) + b", DATA).fit()
    again = reopened(results)
    assert again.summary().as_text() == results.summary().as_text()
    assert_allclose(again.fittedvalues, results.predict(DATA))
    with pytest.raises(FormulaError, match="'halve'"):
        again.predict(DATA)


def test_a_function_in_a_prior_comes_back_as_its_table(reopened):
    prior = priors.SSVS(nu=lambda terms: 1 + len(terms))
    results = BayesVarSel.from_formula("y ~ a + b", DATA).fit(prior, mcse=0.03)
    assert reopened(results).prior.nu == (1, 2, 2, 3)


def test_the_parts_of_a_result_can_be_pickled():
    results = BayesVarSel.from_formula("y ~ a + b", DATA).fit()
    for part in results.get_prediction(DATA), results.hpm:
        assert_allclose(pickle.loads(pickle.dumps(part)).conf_int(), part.conf_int())


DAYS = pd.date_range("2020-03-20", periods=N, name="day")
INDEXES = {
    "dates": DAYS,
    "zoned dates": DAYS.tz_localize("Europe/Paris"),
    "offset dates": pd.DatetimeIndex(DAYS.strftime("%Y-%m-%d 12:00+05:30")),
    "date gaps": DAYS.where(DAYS.day != 25),
    "plain dates": pd.Index([date(2020, 1, day + 1) for day in range(N)]),
    "periods": pd.period_range("2020Q1", periods=N, freq="Q"),
    "durations": DAYS - DAYS[0],
    "panel": pd.MultiIndex.from_arrays([DATA.g, DAYS]),
    "repeated": pd.Index([1, 2, 2] * 10, name=0),
    "mixed": pd.Index(["a", 1, 2.5] * 10),
    "text gaps": pd.Index(["a", None, "nan"] * 10),
    "tuples": pd.Index([(row, "a") for row in range(N)], tupleize_cols=False),
    "categories": pd.CategoricalIndex(DATA.g, list("wvu"), ordered=True),
    "intervals": pd.interval_range(0, N),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_any_index_comes_back(kind, reopened):
    results = BayesVarSel.from_formula("y ~ a + b", DATA.set_axis(INDEXES[kind])).fit()
    pd.testing.assert_series_equal(reopened(results).resid, results.resid, check_freq=False)


def test_the_file_holds_plain_data(tmp_path):
    next(fits()).save(tmp_path / "fit")
    with np.load(tmp_path / "fit", allow_pickle=False) as archive:
        assert all(archive[name].dtype.kind in "biuf" for name in archive)
        text = archive["content"].tobytes().decode()
    assert json.loads(text)["format"] == 2
    assert "bayesvs" not in text


@pytest.fixture(scope="module")
def small_fit():
    return BayesVarSel.from_formula("y ~ a + b", DATA).fit()


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(small_fit, tmp_path, monkeypatch, failure):
    def half_written(file, **arrays):
        file.write(b"PK")
        raise failure

    small_fit.save(path := tmp_path / "fit")
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", half_written)
    with pytest.raises(failure):
        small_fit.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_again_keeps_a_link_and_the_permissions(small_fit, tmp_path):
    (path := tmp_path / "fit").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    small_fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert bayesvs.load(path).params.equals(small_fit.params)


def test_a_damaged_file_is_refused_or_whole(small_fit, tmp_path):
    small_fit.save(path := tmp_path / "fit")
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=150):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]
        for damaged in flipped, whole[:place]:
            path.write_bytes(damaged)
            try:
                assert bayesvs.load(path).params.equals(small_fit.params)
            except DataError:
                refused += 1
    assert refused > 250


def test_loading_takes_the_prior_class_that_gives_the_saved_evidence(tmp_path):
    def define(power):
        @dataclass(frozen=True)
        class Edited(priors.GMixture):
            def log_density(self, design, k, g):
                return np.log(power[0] - 1) - power[0] * np.log1p(g)

        return Edited

    power = [4.0]
    kinds = define([1.5]), define(power), define([9.0])
    results = BayesVarSel.from_formula("y ~ a + b", DATA).fit(kinds[1]())
    results.save(tmp_path / "fit")
    assert type(bayesvs.load(tmp_path / "fit").prior) is kinds[1]
    power[0] = 3.0
    with pytest.raises(DataError, match="Edited no longer gives the evidence"):
        bayesvs.load(tmp_path / "fit")


@pytest.mark.parametrize("name", ["formula", "orthogonal", "sampled", "gibbs"])
def test_files_from_earlier_versions_open(name):
    """These files are never written again: a new format adds files beside them."""
    results = bayesvs.load(SAVED / f"format1_{name}.npz")
    expected = json.loads((SAVED / "format1_expected.json").read_text())
    new, expected = pd.DataFrame(expected["new"]), expected[name]
    assert results.cov_type == "nonrobust"
    assert repr(results.prior) == expected["prior"]
    assert list(results.hpm.terms) == expected["hpm"]
    for attribute in "inclusion_probs", "params", "bse":
        assert getattr(results, attribute).to_dict() == pytest.approx(expected[attribute], rel=1e-3)
    assert_allclose(results.predict(new), expected["predict"], rtol=1e-4)
    assert "Bayesian" in results.summary().as_text()
