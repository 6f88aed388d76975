"""Screening, sampling and the search for single models, against fitting every model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bayesvs import BayesVarSel, ConvergenceWarning, datasets, load, priors
from bayesvs.glm import fitter, problem

pytestmark = pytest.mark.filterwarnings("ignore:Separation")


@pytest.fixture(autouse=True)
def screen_small_problems(monkeypatch):
    monkeypatch.setattr(problem, "_LITTLE_WORK", 0)


@pytest.fixture(scope="module")
def mroz():
    formula = "inlf ~ nwifeinc + educ * city + exper + age + C(kidslt6 > 0) + huseduc + husage"
    formula += " + hushrs + unem + cut(motheduc, 3) + I(exper^2)"
    model = BayesVarSel.from_formula(formula, datasets.load_mroz(), family="probit")
    return model, model.fit(method="enumerate", n_jobs=1)


# Seed 6 has a second peak that the surrogate underrates 100,000-fold, and 57 is wholly separated.
# In 976 a strong dummy has a duplicate, and in 746 the first mending of the surrogate goes astray.
@pytest.mark.parametrize(
    "seed, width", [(6, 13), (57, 12), (1, 11), (8, 11), (19, 11), (976, 13), (746, 13)]
)
@pytest.mark.filterwarnings("ignore:Linearly dependent")
def test_awkward_problems(awkward, seed, width):
    model, prior = awkward(seed, width), priors.HyperG()
    exact = model.fit(prior, method="enumerate", n_jobs=1).inclusion_probs
    for method, name, tolerance in ("auto", "screened", 2e-4), ("mcmc", "mcmc", 0.01):
        results = model.fit(prior, method=method, rng=0, n_jobs=1)
        error = (results.inclusion_probs - exact).abs().max()
        assert results.method == name
        assert error < min(tolerance, 5 * results.inclusion_mcse.max() + tolerance / 100)


@pytest.mark.parametrize("method, tolerance", [("auto", 2e-4), ("mcmc", 0.01)])
def test_every_figure(mroz, method, tolerance):
    results, exact = mroz[0].fit(method=method, rng=0, n_jobs=1), mroz[1]
    assert results.inclusion_probs.tolist() == pytest.approx(exact.inclusion_probs, abs=tolerance)
    assert results.size_probs.tolist() == pytest.approx(exact.size_probs, abs=3 * tolerance)
    assert results.entropy == pytest.approx(exact.entropy, abs=10 * tolerance)
    assert results.hpm.prob == pytest.approx(exact.hpm.prob, abs=2 * tolerance)
    assert ((results.params - exact.params) / exact.bse).abs().max() < 10 * tolerance
    assert results.bse.tolist() == pytest.approx(exact.bse, rel=20 * tolerance)
    gaps = results.joint_inclusion_probs - exact.joint_inclusion_probs
    assert gaps.abs().max(axis=None) < 3 * tolerance


def test_single_models(mroz):
    results, table = mroz[0].fit(n_jobs=1), mroz[1].top_models(mroz[1].n_models)
    assert (results.hpm.terms, results.hpm.exact) == (mroz[1].hpm.terms, True)
    assert (results.aic_model.aic, results.aic_model.exact) == (
        pytest.approx(table.aic.min()),
        True,
    )
    assert results.bic_model.bic == pytest.approx(table.bic.min())
    least = table.groupby("size").deviance.min().iloc[1:]
    assert results.best_subsets().deviance.tolist() == pytest.approx(least)


@pytest.mark.parametrize("options", [{"max_size": 5}, {"cov_type": "HC1"}])
def test_screening_with_a_limit_or_robust_errors(mroz, options):
    screened, exact = (mroz[0].fit(method=m, n_jobs=1, **options) for m in ("auto", "enumerate"))
    assert screened.method == "screened"
    with pytest.raises(ValueError, match="This fit is screened"):
        screened.plot_convergence()
    assert screened.inclusion_probs.tolist() == pytest.approx(exact.inclusion_probs, abs=2e-4)


def test_results_do_not_depend_on_who_fits(mroz, monkeypatch):
    alone = mroz[0].fit(method="mcmc", rng=1, mcse=0.05, n_jobs=1).inclusion_probs
    monkeypatch.setattr(fitter, "_TASK_WORK", 1e7)
    with ThreadPoolExecutor(2) as pool:
        shared = mroz[0].fit(method="mcmc", rng=1, mcse=0.05, executor=pool).inclusion_probs
    assert shared.tolist() == alone.tolist()


def test_more_candidates_than_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 100))
    y = 1 * (2 * x[:, 0] - 2 * x[:, 1] + rng.logistic(size=80) > 0)
    results = BayesVarSel(y, x, family="logit").fit(rng=0, mcse=0.02, n_jobs=1)
    assert results.inclusion_probs[:2].min() > 0.99
    assert results.inclusion_probs[2:].sum() < 3
    assert "pseudo-observation" in str(results.summary())


def test_screening_that_misses_its_target_has_not_converged(tmp_path):
    model = BayesVarSel.from_formula("inlf ~ . - wage", datasets.load_mroz(), family="logit")
    with pytest.warns(ConvergenceWarning, match="Screening left"):
        model.fit(mcse=1e-12).save(tmp_path / "fit")
    assert not load(tmp_path / "fit").converged
    assert model.fit().converged


def test_a_sparse_tree_of_many_terms_is_not_walked():
    rng = np.random.default_rng(5)
    exog = rng.normal(size=(60, 120))
    model = BayesVarSel(rng.poisson(np.exp(1 + exog[:, 0])), exog, family="poisson")
    assert model.fit(max_size=3, rng=0, mcse=0.05).method == "mcmc"
