"""Factors of many levels, whose columns are projected out once for all models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors
from bayesvs.design.design import LinearFunctions
from bayesvs.linear import wide_terms
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.search import bits
from bayesvs.search.posterior import Sample


@pytest.mark.parametrize("prior", [priors.Robust(), priors.SpikeSlab(10)], ids=str)
def test_shared_roots_give_the_same_posterior_as_roots_of_their_own(
    mixed_frame, monkeypatch, prior
):
    design = BayesVarSel.from_formula("y ~ a + site + b + g + c", mixed_frame).design
    evidence, rng = LinearEvidence(design, prior), np.random.default_rng(0)
    models = bits.pack(np.arange(32)[:, None] >> np.arange(5) & 1 == 1)
    sample = Sample.of(models, rng.uniform(1, 2, 32))
    slopes = rng.normal(size=(3, design.n_columns))
    points = LinearFunctions(np.ones(3), np.full((3, 1), 0.1), slopes)

    def figures():
        mixture, matched = evidence.mixture(sample, 10**7), evidence.matched_normals(sample)
        means, variances = mixture.project(points)
        shapes = (means**3 + np.sqrt(variances * mixture.scale)) @ mixture.weights
        # The heavier components are kept, since the two kinds order theirs differently.
        is_kept = mixture.weights > np.median(mixture.weights) * 1.0001
        part = mixture.reweighted(mixture.weights * is_kept).with_dof(7.0)
        shapes = np.append(shapes, sum(part.project(points)) @ (part.weights * part.inflation))
        by_model = evidence.log_evidence(models), evidence.means(models)
        return mixture, [shapes, *by_model, *mixture.moments, *matched.moments]

    plain, expected = figures()
    monkeypatch.setattr(wide_terms, "_WIDE_COLUMNS", 2)
    shared, found = figures()
    assert type(shared) is not type(plain)
    for values, wanted in zip(found, expected, strict=True):
        assert_allclose(values, wanted, 1e-9, 1e-12)

    draws, sds = shared.draw(40_000, rng)[0], np.sqrt(plain.moments.cov.diagonal())
    assert_allclose((draws.mean(axis=0) - plain.moments.mean) / sds, 0, 0, 0.03)
    assert_allclose((np.cov(draws.T) - plain.moments.cov) / np.outer(sds, sds), 0, 0, 0.05)


def test_a_factor_of_700_levels_is_enumerated_with_all_that_follows(regression_frame):
    data = regression_frame(2100, 8, slopes=(1.0, 0.06))
    codes = np.arange(len(data)) % 700
    data = data.assign(k=[f"k{code}" for code in codes], y=data.y + 3 * np.sin(codes))
    results = BayesVarSel.from_formula("y ~ .", data).fit()
    assert (results.method, results.n_models) == ("enumerate", 512)
    assert results.bic_model.exact
    assert results.hpm.terms[0] == "x0"
    assert results.inclusion_probs["k"] > 0.999
    # Draws come from many models, not from the one whose dense root would be affordable.
    draws = results.sample(1000, rng=0)[list(data.columns[:8])]
    assert_allclose((draws != 0).mean(), results.inclusion_probs[draws.columns], 0, 0.05)
