"""Robust errors for GLMs, against statsmodels' sandwich."""

import numpy as np
import pytest
from scipy import linalg

from bayesvs import BayesVarSel, DataWarning, priors
from bayesvs.families import Family

TERMS = "a", "b", "c"


def test_weights_and_sds_follow_the_sandwich(frame, every_fit, inclusion_of):
    fits = every_fit("visits", TERMS, frame, Family("poisson", 1.0))
    full, v = fits[TERMS], len(frame) - 4
    classical, robust = full.cov_params().to_numpy(), full.model.fit(cov_type="HC0").cov_params()
    assert linalg.eigvalsh(robust, classical).min() > 1  # so that the floor does nothing

    def wald(cov, out):
        b = full.params.to_numpy()[out]
        return b @ np.linalg.solve(np.asarray(cov)[np.ix_(out, out)], b)

    scores = {}
    for held, one in fits.items():
        out = [1 + place for place, term in enumerate(TERMS) if term not in held]
        w = (one.deviance - full.deviance) * wald(robust, out) / wald(classical, out) if out else 0
        scores[held] = -(v + 3) / 2 * np.log(v + w) - len(held)
    model = BayesVarSel.from_formula("visits ~ a + b + c", frame, family="poisson", dispersion=1)
    results = model.fit(priors.AIC(), cov_type="HC0")
    assert results.inclusion_probs.to_dict() == pytest.approx(inclusion_of(scores, TERMS), abs=1e-5)
    only = model.fit(priors.AIC(), priors.Bernoulli(1), cov_type="HC0")
    assert only.bse.tolist() == pytest.approx(np.sqrt(np.diag(robust) * v / (v - 2)), rel=1e-4)


def test_fixed_effects_are_clustered_and_have_no_sds(frame):
    model = BayesVarSel.from_formula("visits ~ a + b", frame, family="poisson", always="C(site)")
    results = model.fit()
    assert (results.cov_type, results.n_clusters) == ("cluster", 20)
    assert results.bse.dropna().index.tolist() == ["a", "b"]


def test_a_separating_dummy_keeps_its_evidence(frame):
    data = frame.assign(sure=1 * (frame.c > 1))
    data["event"] |= data.sure
    model = BayesVarSel.from_formula("event ~ a + b + sure", data, family="logit", cluster="site")
    with pytest.warns(DataWarning, match="Separation"):
        assert model.fit().inclusion_probs["sure"] > 0.99


def test_intervals_cover_with_regressors_at_the_level_of_clusters():
    rng, codes, covered = np.random.default_rng(0), np.arange(600) % 40, []
    for _ in range(30):
        x = rng.normal(size=(40, 3))[codes]
        y = 1 * (rng.normal(0, 1.5, 40)[codes] + rng.logistic(size=600) > 0)
        model = BayesVarSel(y, x, family="logit", cluster=codes)
        low, high = model.fit(priors.BIC(), priors.Bernoulli(1)).conf_int().to_numpy().T
        covered.append((low < 0) & (high > 0))
    assert np.mean(covered) >= 0.9


def test_a_bayes_factor_needs_the_same_errors_and_offset(frame):
    def fit(offset=None, **options):
        model = BayesVarSel.from_formula("event ~ a + b", frame, family="logit", offset=offset)
        return model.fit(**options)

    both = fit().submodel("a + b")
    assert both.bayes_factor(fit().submodel("a + b")) == pytest.approx(1)
    for other in fit(cov_type="HC0"), fit(offset="c"):
        with pytest.raises(ValueError, match="same data, errors and prior"):
            both.bayes_factor(other.submodel("a"))
