"""Orthogonal designs under the spike and slab prior."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors, theory


@pytest.fixture
def factorial():
    """A balanced experiment, whose terms are orthogonal."""
    levels = {"a": [-1, 1], "b": [0, 5], "c": [1, 2, 3], "g": ["p", "q", "r", "s"]}
    data = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    noise = np.random.default_rng(0).normal(size=len(data))
    data["y"] = 0.4 * data.a + 0.05 * data.b + (data.g == "q") + noise
    return BayesVarSel.from_formula("y ~ .", data)


@pytest.mark.parametrize(
    "model_prior",
    [
        priors.Uniform(),
        priors.Bernoulli(0.2),
        priors.Bernoulli({"a": 0, "b": 1, "c": 0.3, "g": 0.8}),
        priors.BySize([1, 8, 24, 32, 16]),  # Bernoulli(2/3) by another name
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "prior",
    [priors.SpikeSlab(), priors.SpikeSlab({"a": 1, "b": 9, "c": 0.1, "g": 2}, False, 0.8)],
    ids=str,
)
def test_against_the_oracle(factorial, prior, model_prior):
    results = factorial.fit(prior, model_prior)
    assert results.method == "closed-form"
    oracle.assert_agrees(results, tolerance=1e-11)


def test_terms_that_the_prior_ties_together_are_enumerated(factorial):
    assert factorial.fit(priors.SpikeSlab(), priors.BetaBinomial()).method == "enumerate"
    assert factorial.fit(priors.SpikeSlab(), max_size=2).method == "enumerate"


def test_against_enumeration(regression_frame):
    model = BayesVarSel.from_formula("y ~ .", regression_frame(60, 16), orthogonalize="pca")
    closed, walked = (model.fit(priors.SpikeSlab(10), method=m) for m in ("auto", "enumerate"))
    assert (closed.method, walked.method) == ("closed-form", "enumerate")
    for name in "inclusion_probs", "joint_inclusion_probs", "size_probs", "entropy", "params":
        assert_allclose(getattr(closed, name), getattr(walked, name), 0, 1e-9, err_msg=name)
    assert_allclose(closed.cov_params(), walked.cov_params(), 0, 1e-10)
    pd.testing.assert_frame_equal(closed.top_models(300), walked.top_models(300), rtol=1e-8)


@pytest.mark.parametrize("columns", [8, 150])
@pytest.mark.parametrize(("gamma", "w"), [(1, 0.5), (10, 0.3), (400, 0.7)])
def test_the_highest_model_is_the_median_model(regression_frame, columns, gamma, w):
    data = regression_frame(200, columns)
    model = BayesVarSel.from_formula("y ~ .", data, orthogonalize="gram-schmidt")
    results = model.fit(priors.SpikeSlab(gamma), priors.Bernoulli(w))
    xi = model.design.columns.T @ data.y / np.sqrt(results.scale * len(data))
    passing = tuple(xi.index[xi**2 >= theory.selection_threshold(gamma, w)])
    assert results.hpm.terms == results.median_model.terms == passing
    assert results.n_models == 2**columns
