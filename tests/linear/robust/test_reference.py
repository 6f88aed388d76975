"""Robust errors and instruments, against cases worked out with dummies and Wald tests."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors

FOLDER = Path(__file__).parents[2] / "reference" / "panel"


def fit(case, spelling):
    data = pd.read_csv(FOLDER / case["data"])
    roles = {name: case.get(name) for name in ("always", "cluster", "weights", "absorb")}
    if "instruments" in case:
        roles |= {
            "always": None,
            "treatment": case["always"][0],
            "instruments": case["instruments"],
        }
    if spelling == "always":
        roles |= {"absorb": None, "always": case["always"] + [f"C({f})" for f in case["absorb"]]}
    model = BayesVarSel.from_formula(
        f"{case['response']} ~ {'+'.join(case['candidates'])}", data, **roles
    )
    both = (
        getattr(priors, name)(**options) for name, options in (case["prior"], case["model_prior"])
    )
    keywords = {"maxlags": case["maxlags"]} if "maxlags" in case else None
    return model.fit(*both, cov_type=case["cov_type"], cov_kwds=keywords)


def cases():
    for path in sorted(FOLDER.glob("*.json")):
        case = json.loads(path.read_text())
        yield pytest.param(case, "absorb", id=path.stem)
        if "absorb" in case and case["cov_type"] != "nonrobust":
            yield pytest.param(case, "always", id=f"{path.stem} with dummies")


@pytest.mark.parametrize(("case", "spelling"), list(cases()))
def test_case(case, spelling):
    results = fit(case, spelling)
    assert results.inclusion_probs.to_dict() == pytest.approx(case["inclusion_probs"], abs=1e-6)
    sds = pd.Series(case["bse"])
    assert_allclose(results.bse[sds.index], sds, rtol=1e-6)
    assert np.abs((results.params - pd.Series(case["params"])) / sds).max() < 1e-6
    if spelling == "absorb":
        assert results.nobs == case["nobs"]
        assert ("Intercept" in results.params) == ("absorb" not in case)

    full, expected = results._solution.full_model, pd.Series(case["full_model_bse"])
    errors = pd.Series(full.mean_and_sd[1] * np.sqrt(1 - 2 / case["dof"]), full.names)
    assert_allclose(errors[expected.index], expected, rtol=1e-6)
