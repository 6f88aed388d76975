"""The exact engines against the answers kept in reference/."""

import json
import runpy
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataWarning, datasets, priors

REFERENCE = Path(__file__).with_name("reference")


def files(pattern):
    return pytest.mark.parametrize("path", sorted(REFERENCE.glob(pattern)), ids=lambda p: p.stem)


def read_case(path):
    case = json.loads(path.read_text())
    data = pd.read_csv(REFERENCE / "data" / case["data"])
    model = BayesVarSel.from_formula(
        f"{case['response']} ~ {' + '.join(case['candidates'])}",
        data,
        always=case.get("always"),
        weights=case.get("weights"),
    )
    return case, data, model


def priors_of(case):
    return [getattr(priors, name)(**given) for name, given in (case["prior"], case["model_prior"])]


def assert_moments(found, case):
    params, bse = pd.Series(case["params"]), pd.Series(case["bse"])
    assert_allclose((found.params - params) / bse, 0, 0, 1e-7)
    assert_allclose(found.bse / bse, 1, 1e-7)


def test_no_reference_file_is_missing():
    patterns = "cases/*.json", "hard/*.json", "best_subsets_*.json"
    assert [len(list(REFERENCE.glob(pattern))) for pattern in patterns] == [73, 7, 3]


@files("cases/*.json")
def test_full_enumeration(path):
    case, data, model = read_case(path)
    results = model.fit(*priors_of(case))

    assert_allclose(results.inclusion_probs - pd.Series(case["inclusion_probs"]), 0, 0, 1e-8)
    assert_allclose(results.size_probs, case["size_probs"], 0, 1e-8)
    assert_moments(results, case)

    if joint := case.get("joint_inclusion_probs"):
        found = results.joint_inclusion_probs.loc[joint["order"], joint["order"]]
        assert_allclose(found, joint["values"], 0, 1e-8)

    expected = pd.DataFrame(case["top_models"])
    top = results.top_models(len(expected))
    assert list(map(set, top["terms"])) == list(map(set, expected["terms"]))
    assert_allclose(top["prob"], expected["prob"], 0, 1e-8)
    assert_allclose(top["log_bayes_factor"], expected["log_bayes_factor"], 0, 1e-7)

    expected = pd.DataFrame(case["predict"]).set_index("row")
    frame = results.get_prediction(data.iloc[expected.index]).summary_frame()
    assert_allclose((frame["mean"] - expected["mean"]) / expected["mean_se"], 0, 0, 1e-7)
    assert_allclose(frame[["mean_se", "obs_se"]], expected[["mean_se", "obs_se"]], 1e-7)


@pytest.mark.parametrize(
    "name",
    ["cases/hald_zs_bb11_always", "panel/hprice1_hc3", "panel/macro_hac", "glm/quine_negbin"],
)
def test_the_script_recomputes_the_references(name):
    gaps = runpy.run_path(REFERENCE / "recompute.py")["gaps"]
    assert max(gaps(REFERENCE / f"{name}.json")) < 1e-6


@files("cases/hald_*.json")
def test_the_oracle_itself(path):
    case, _, model = read_case(path)
    truth = oracle.solve(model, *priors_of(case))
    assert_allclose(truth.inclusion_probs - pd.Series(case["inclusion_probs"]), 0, 0, 1e-8)
    assert_moments(truth, case)


@files("best_subsets_*.json")
def test_best_subsets(path):
    case, _, model = read_case(path)
    found, expected = model.fit().best_subsets(), pd.DataFrame(case["best_subsets"])
    assert list(map(set, found["terms"])) == list(map(set, expected["terms"]))
    assert_allclose(found["rss"], expected["rss"], 1e-10)


@files("hard/*.json")
def test_ill_conditioned_and_degenerate_data(path):
    data = pd.read_csv(path.with_suffix(".csv"))
    if path.stem == "duplicate":
        with pytest.warns(DataWarning, match="'x1'.*'x1copy'"):
            model = BayesVarSel.from_formula("y ~ .", data)
    else:
        model = BayesVarSel.from_formula("y ~ .", data)
    for case in json.loads(path.read_text()):
        errors = model.fit(*priors_of(case)).inclusion_probs - pd.Series(case["inclusion_probs"])
        assert_allclose(errors, 0, 0, case["tolerance"], err_msg=str(case["prior"]))


@pytest.mark.parametrize("gamma", [1, 10, "n"])
def test_table_1_of_dey_ishwaran_and_rao(gamma):
    table = pd.read_csv(REFERENCE / "table1.csv").set_index("term")
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    results = model.fit(priors.SpikeSlab(gamma, rescaled=False))

    assert results.scale == pytest.approx(15.901377, abs=5e-7)
    assert_allclose(results.inclusion_probs - table[f"printed_p_{gamma}"], 0, 0, 0.0005)
    selected = {
        f"hpm_{gamma}": results.hpm,
        f"median_{gamma}": results.median_model,
        "aic": results.aic_model,
        "bic": results.bic_model,
    }
    for column, chosen in selected.items():
        assert set(chosen.terms) == set(table.index[table[column] == 1]), column


@pytest.mark.parametrize(
    ("gamma", "exclusion_probs", "entropy", "size", "cv_error", "log_cpo"),
    [
        (1, [0.0113, 0.0246, 0.0759, 0.0324], 0.5857, 3.8559, 4.8075, -34.1285),
        (10, [0.0423, 0.1275, 0.4459, 0.2487], 1.7093, 3.1356, 4.6267, -33.7219),
        (100, [0.0200, 0.2083, 0.8850, 0.6493], 1.2535, 2.2374, 4.5424, -33.6380),
        (1000, [0.0054, 0.2198, 0.9845, 0.7639], 0.6874, 2.0264, 4.6176, -33.6794),
    ],
)
def test_mitchell_beauchamp_on_hald(gamma, exclusion_probs, entropy, size, cv_error, log_cpo):
    model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
    results = model.fit(priors.MitchellBeauchamp(gamma))
    loo = results.loo()
    assert_allclose(1 - results.inclusion_probs, exclusion_probs, 0, 5e-5)
    found = results.entropy, results.expected_size, np.sqrt(loo["mse"].mean()), loo["log_cpo"].sum()
    assert_allclose(found, (entropy, size, cv_error, log_cpo), 0, 5e-5)
