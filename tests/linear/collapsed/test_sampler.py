"""The collapsed sampler against enumeration, and against exact values where that is too slow."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesvs import BayesVarSel, DataWarning, datasets, priors
from bayesvs.linear.collapsed import tableau

REFERENCE = Path(__file__).parents[2] / "reference"
PRIORS = [
    priors.Robust(),
    priors.GPrior("n"),
    priors.ZellnerSiow(),
    priors.HyperG(),
    priors.HyperGN(),
    priors.Intrinsic(),
    priors.EmpiricalBayes("local"),
    priors.EmpiricalBayes("global"),
    priors.BIC(),
    priors.AIC(),
    priors.SpikeSlab(10),
    priors.SpikeSlab(1, rescaled=False),
    priors.MitchellBeauchamp(3),
]
# One for each path through the kernel: plain, with a ridge, and with a determinant.
KINDS = [priors.Robust(), priors.SpikeSlab("n"), priors.MitchellBeauchamp(3)]


def predictors(n, count, seed=0, rho=0.0):
    """Normal predictors x0, x1, ..., and a standard normal error."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - rho) * rng.normal(size=(n, count)) + np.sqrt(rho) * rng.normal(size=(n, 1))
    return pd.DataFrame(X).add_prefix("x"), rng.normal(size=n)


def model_of(formula, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return BayesVarSel.from_formula(formula, data, **options)


def mixed_model(formula="y ~ . - w", **options):
    data, noise = predictors(60, 7, rho=0.4)
    rng = np.random.default_rng(1)
    data["g"], data["h"] = rng.choice(list("abcd"), 60), rng.choice(list("uvw"), 60)
    data["w"] = rng.uniform(0.3, 3, 60)
    data["y"] = 0.6 * data.x0 + 0.3 * data.x1 * (1 + data.x0) + 0.8 * (data.g == "b") + noise
    return model_of(formula, data, **options)


def assert_close_inclusion(sampled, exact):
    gaps = (sampled.inclusion_probs - exact).abs()
    assert sampled.converged
    assert (gaps <= 5 * sampled.inclusion_mcse + 1e-3).all(), gaps.max()


def assert_agrees(model, *both_priors, **options):
    exact = model.fit(*both_priors, method="enumerate", **options)
    sampled = model.fit(*both_priors, method="mcmc", rng=1, n_jobs=1, **options)
    assert sampled.method == "mcmc"
    assert_close_inclusion(sampled, exact.inclusion_probs)
    # The moments of a term that is seldom in or seldom out rest on few draws.
    probs = exact.inclusion_probs[list(model.design.terms)]
    is_common = probs.between(0.1, 0.9) | (probs > 1 - 1e-6)
    columns = pd.Index(model.design.column_names)[np.repeat(is_common, model.design.widths)]
    sds = exact.bse[columns]
    assert ((sampled.params - exact.params)[columns].abs() <= 0.06 * sds).all()
    np.testing.assert_allclose(sampled.bse[columns], sds, rtol=0.1)
    np.testing.assert_allclose(sampled.size_probs, exact.size_probs, atol=0.03)
    np.testing.assert_allclose(
        sampled.joint_inclusion_probs, exact.joint_inclusion_probs, atol=0.03
    )
    np.testing.assert_allclose(sampled.top_models(1).prob, exact.top_models(1).prob, rtol=0.08)
    assert sampled.entropy == pytest.approx(exact.entropy, abs=0.12)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_every_prior_with_factors_weights_and_always(prior):
    assert_agrees(mixed_model(weights="w", always=["x6"]), prior)


@pytest.mark.parametrize("how", ["gram-schmidt", "symmetric", "pca"])
def test_orthogonalized_columns(how):
    model = mixed_model(orthogonalize=how)
    assert_close_inclusion(model.fit(method="mcmc", rng=1), model.fit().inclusion_probs)


@pytest.mark.parametrize("tableau_columns", [0, 128])
@pytest.mark.parametrize(("kind", "max_size"), [(0, None), (1, None), (2, 3), (0, 1), (1, 0)])
def test_heredity_and_max_size(kind, max_size, tableau_columns, monkeypatch):
    monkeypatch.setattr(tableau, "_MAX_COLUMNS", tableau_columns)
    model = mixed_model("y ~ x0 * x1 * x2 + g * x3 + I(x0^2) + h")
    assert_agrees(model, KINDS[kind], max_size=max_size)


@pytest.mark.parametrize("sizes", [[3], [9], [0], [2, 3, 4], [1, 4, 5, 8], [0, 9]], ids=str)
def test_priors_that_allow_only_some_sizes(sizes):
    probs = [float(size in sizes) for size in range(10)]
    assert_agrees(mixed_model(), priors.GPrior(10), priors.BySize(probs))


def test_size_gaps_with_heredity():
    model = mixed_model("y ~ x0 * x1 + g + x2 + x3")
    assert_agrees(model, priors.Robust(), priors.BySize([1, 0, 1, 0, 1, 0, 1]))


def test_terms_that_the_model_prior_forces_in_or_out():
    model = mixed_model("y ~ x0 * x1 + x2 * x3 + g + x4")
    w = dict.fromkeys(model.terms, 0.3) | {"x2:x3": 1, "x1": 0, "g": 0.9}
    assert_agrees(model, priors.Robust(), priors.Bernoulli(w))
    assert_agrees(model, priors.Robust(), priors.Bernoulli(w), max_size=4)
    assert_agrees(model, priors.Robust(), priors.Bernoulli(0))
    assert_agrees(model, priors.Robust(), priors.Bernoulli(1))


@pytest.mark.parametrize(
    ("kind", "distance"), [(0, 1e-2), (0, 1e-9), (0, 0), (1, 0), (2, 1e-5), (2, 1e-9), (2, 0)]
)
def test_duplicates_and_near_duplicates(kind, distance):
    prior, (data, noise) = KINDS[kind], predictors(80, 8)
    data["x1"] = data.x0 + distance * data.x1
    assert_agrees(model_of("y ~ .", data.assign(y=2 * data.x0 + 0.3 * data.x2 + noise)), prior)


@pytest.mark.parametrize("prior", KINDS, ids=repr)
def test_a_dummy_trap(prior):
    data, noise = predictors(90, 2)
    group = np.arange(90) % 3
    data = data.assign(**{f"d{level}": 1.0 * (group == level) for level in range(3)})
    assert_agrees(model_of("y ~ .", data.assign(y=3 * group + noise)), prior)


@pytest.mark.parametrize("prior", [priors.Robust(), priors.BIC(), priors.SpikeSlab(sigma2=1)])
def test_more_columns_than_rows(prior):
    data, noise = predictors(9, 12)
    model = model_of("y ~ .", data.assign(y=2 * data.x0 + noise))
    # Rare, nearly singular models decide the sds here, so only the probabilities are compared.
    sampled, exact = model.fit(prior, method="mcmc", mcse=0.005, rng=1), model.fit(prior)
    assert_close_inclusion(sampled, exact.inclusion_probs)
    np.testing.assert_allclose(sampled.size_probs, exact.size_probs, atol=0.03)


def test_one_size_that_only_narrow_terms_can_fill():
    data, noise = predictors(12, 4)
    data = data.assign(g=list("abcdef") * 2, h=list("aabbccddeeff"), y=noise)
    model = model_of("y ~ x0 + x1 + x2 + x3 + C(g) + C(h)", data)
    assert_agrees(model, priors.GPrior(), priors.BySize([0, 0, 0, 0, 0, 1, 0]))


@pytest.mark.parametrize(
    ("prior", "sd"),
    [
        (priors.Robust(), 1e-2),
        (priors.BIC(), 1e-3),
        (priors.GPrior(), 1e-7),
        (priors.Robust(), 1e-10),
        (priors.BIC(), 1e-10),
    ],
    ids=repr,
)
def test_nearly_exact_fits(prior, sd):
    data, noise = predictors(30, 8, rho=0.5)
    assert_agrees(model_of("y ~ .", data.assign(y=data.x0 - data.x5 + sd * noise)), prior)


@pytest.mark.parametrize("path", sorted((REFERENCE / "hard").glob("*.json")), ids=lambda p: p.stem)
def test_hard_reference_cases(path):
    model = model_of("y ~ .", pd.read_csv(path.with_suffix(".csv")))
    for case in json.loads(path.read_text()):
        both = [getattr(priors, case[key][0])(**case[key][1]) for key in ("prior", "model_prior")]
        sampled = model.fit(*both, method="mcmc", rng=0, n_jobs=1)
        assert_close_inclusion(sampled, pd.Series(case["inclusion_probs"]))


def rival_groups(count, width, seed, n=150):
    """Two groups of columns that explain y about equally well, each only when it is complete."""
    data, noise = predictors(n, count, seed)
    rng = np.random.default_rng(seed + 100)
    signal = rng.normal(size=n)
    blur = rng.normal(size=n)
    for first in 0, width:
        others = data.iloc[:, first + 1 : first + width].sum(axis=1)
        data[f"x{first}"] = 0.05 * (signal + 0.01 * blur * (first > 0)) - others
    return data.assign(y=signal + 0.5 * data[f"x{count - 1}"] + noise)


@pytest.mark.parametrize(("width", "seed"), [(2, 0), (2, 1), (3, 0)])
def test_rival_groups_of_suppressors(width, seed):
    model = model_of("y ~ .", rival_groups(14, width, seed))
    assert_agrees(model, priors.GPrior(), priors.Bernoulli(0.001))


def test_rival_pairs_among_many_columns():
    model = model_of("y ~ .", rival_groups(300, 2, 1))
    both = priors.GPrior(), priors.Bernoulli(1e-5)
    sampled = model.fit(*both, rng=1, mcse=0.007, n_jobs=1)
    # With these odds the other columns hold next to nothing, so leaving them out is exact enough.
    few = model_of("y ~ x0 + x1 + x2 + x3 + x299", rival_groups(300, 2, 1)).fit(*both)
    expected = few.inclusion_probs
    np.testing.assert_allclose(sampled.inclusion_probs[expected.index], expected, atol=0.025)


@pytest.mark.parametrize("max_size", [None, 3])
def test_rival_interactions_whose_parents_do_nothing(max_size):
    data, noise = predictors(200, 6, seed=3)
    data["x2"], data["x3"] = data.x0 * data.x5.abs() ** 0.3, data.x1 / data.x5.abs() ** 0.3
    data["x3"] *= 1 + 0.02 * data.x4
    model = model_of("y ~ x0 * x1 + x2 * x3 + x4", data.assign(y=data.x0 * data.x1 + noise))
    assert_agrees(model, priors.GPrior(), priors.Bernoulli(0.001), max_size=max_size)


@pytest.mark.parametrize("w", [1e-4, 3e-3, 1e-2])
def test_a_dense_peak_far_from_the_sparse_one(w):
    data, noise = predictors(26, 16)
    model = model_of("y ~ .", data.assign(y=data.sum(axis=1) + 0.01 * noise))
    assert_agrees(model, priors.Robust(), priors.Bernoulli(w))


def test_a_lone_interaction_among_many():
    data, noise = predictors(300, 25)
    model = model_of("y ~ .^2", data.assign(y=0.6 * data.x20 * data.x23 + data.x1 + noise))
    assert model.fit(rng=0, mcse=0.05).median_model.terms == ("x1", "x20", "x23", "x20:x23")


@pytest.mark.parametrize(("case", "sd"), [("fls_bric_uniform", 0.008), ("fls_uip_uniform", 0.06)])
def test_the_growth_data_at_default_settings(case, sd):
    """`sd` is that of a model's log probability over seeds: larger where few models recur."""
    exact = json.loads((REFERENCE / "exact_large.json").read_text())[case]
    model = BayesVarSel.from_formula("y ~ .", datasets.load_fls())
    results = model.fit(priors.GPrior(exact["g"]), priors.Uniform(), rng=0)
    assert results.method == "mcmc"
    np.testing.assert_allclose(results.inclusion_probs, list(exact["pip"].values()), atol=0.01)
    log_total = exact["log_mean_bayes_factor"] + np.log(exact["models"])
    best = results.hpm
    assert np.log(best.prob) == pytest.approx(best.log_bayes_factor - log_total, abs=4 * sd)


def test_wide_data_with_a_hidden_pair():
    data, noise = predictors(200, 2000)
    data["x1999"] = data.x1500 + 0.1 * data.x1999
    y = data.iloc[:, :5].sum(axis=1) + 10 * (data.x1999 - data.x1500) + noise
    results = BayesVarSel(y, data).fit(rng=0, mcse=0.05)
    assert (results.inclusion_probs[["x0", "x1", "x2", "x3", "x4", "x1500", "x1999"]] > 0.99).all()
    assert results.inclusion_probs.median() < 0.001


def test_a_posterior_too_diffuse_for_any_model_to_recur():
    data, noise = predictors(300, 120)
    results = BayesVarSel(noise, data).fit(
        priors.GPrior(1), priors.Uniform(), rng=0, mcse=0.05, max_sweeps=512
    )
    assert results.inclusion_probs.median() == pytest.approx(0.45, abs=0.05)
    assert np.isnan(results.entropy)
    assert results.top_models().prob.isna().all()
    assert "mcmc" in str(results.summary()).lower()


def test_models_larger_and_better_than_the_first_table_covers():
    data, noise = predictors(400, 150)
    y = data.iloc[:, :100].sum(axis=1) + 1e-4 * noise
    results = BayesVarSel(y, data).fit(priors.BIC(), priors.Bernoulli(0.001), rng=0, mcse=0.05)
    assert results.median_model.terms == tuple(data.columns[:100])
