"""The stored cases, each made from one statsmodels fit for each model."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesvs import BayesVarSel, DataWarning, priors

FOLDER = Path(__file__).parents[1] / "reference" / "glm"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_case(path):
    case = json.loads(path.read_text())
    roles = {name: case[name] for name in ("family", "always", "offset", "dispersion")}
    model = BayesVarSel.from_formula(case["formula"], pd.read_csv(FOLDER / case["data"]), **roles)
    both = (getattr(priors, name)(**given) for name, given in (case["prior"], case["model_prior"]))
    with (
        pytest.warns(DataWarning, match="'three_young' can") if case["separated"] else nullcontext()
    ):
        results = model.fit(*both)
    assert results.inclusion_probs.to_dict() == pytest.approx(case["inclusion_probs"], abs=2e-5)
    assert np.abs((results.params.to_numpy() - case["params"]) / case["bse"]).max() < 1e-3
    assert results.bse.to_numpy() == pytest.approx(case["bse"], rel=1e-3)
    assert (results.dispersion or 1.0) == pytest.approx(case["dispersion_used"], rel=1e-6)
    assert (results.alpha or 0) == pytest.approx(case["alpha_used"] or 0, rel=1e-5)
    best = case["top_models"][0]
    assert list(results.hpm.terms) == best["terms"]
    assert results.hpm.prob == pytest.approx(best["prob"], abs=2e-5)
