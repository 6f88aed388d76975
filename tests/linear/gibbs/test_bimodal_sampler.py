"""The sampler for the continuous bimodal prior, against exact values and plain Monte Carlo."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

from bayesvs import BayesVarSel, ConvergenceWarning, DataWarning, datasets, priors
from bayesvs.priors import ContinuousSpikeSlab


class KnownNoise(ContinuousSpikeSlab):
    noise_prior = (1e12, 1e12)


def orthogonal_model(xi, n=40):
    """X'X = nI, and X'y / sqrt(n) is xi."""
    random = np.random.default_rng(0).normal(size=(n, len(xi) + 1))
    basis = np.linalg.qr(random - random.mean(axis=0))[0]
    return BayesVarSel(basis @ np.append(xi, np.sqrt(n)), np.sqrt(n) * basis[:, :-1])


def example(n=40):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, 4)) + 0.7 * rng.normal(size=(n, 1))) * [1, 20, 0.05, 1] + 3
    data = pd.DataFrame(X, columns=list("abcz"))
    data["g"], data["w"] = rng.choice(list("uvw"), n), rng.uniform(0.3, 3, n)
    return data.assign(y=X @ [0.5, 0.01, 0, 1] + 0.7 * (data.g == "v") + rng.normal(size=n))


def importance_sampled(data, terms, rescaled, max_size, draws=150_000):
    """Inclusion probabilities and the first slope's mean and sd, with z always in and weights.

    It draws the hypervariances from their prior and weights them by the normal density of y.
    """
    n, root = len(data), np.sqrt(data[["w"]].to_numpy())
    flat = root * np.column_stack([np.ones(n), data.z])

    def projected(frame):
        values = root * pd.get_dummies(frame, drop_first=True, dtype=float).to_numpy()
        return values - flat @ np.linalg.lstsq(flat, values, rcond=None)[0]

    raw, y = [projected(data[[term]]) for term in terms], projected(data[["y"]])[:, 0]
    X = np.hstack([np.linalg.svd(block, full_matrices=False)[0] for block in raw]) * np.sqrt(n)
    rss = np.sum((y - X @ np.linalg.lstsq(X, y, rcond=None)[0]) ** 2)
    s2 = rss / (n - 1 - np.linalg.matrix_rank(X))
    segment, lam = (np.sqrt(n / s2), n) if rescaled else (1.0, 1.0)
    z = segment * y

    rng = np.random.default_rng(1)
    in_slab = rng.random((draws, len(terms))) < rng.random((draws, 1))
    gamma = np.where(in_slab, 1, 0.005) / rng.gamma(5, 1 / 50, in_slab.shape)
    gamma = np.repeat(gamma, [block.shape[1] for block in raw], axis=1)
    shift = rng.normal(0, 0.4, draws)
    sigma2 = s2 * segment**2 / lam * np.exp(shift)
    precision = X.T @ X / (lam * sigma2)[:, None, None] + np.eye(X.shape[1]) / gamma[:, None]
    cov, along = np.linalg.inv(precision), X.T @ z / (lam * sigma2)[:, None]
    means = np.einsum("djk,dk->dj", cov, along)
    deviance = np.log(gamma).sum(axis=1) + np.linalg.slogdet(precision)[1]
    deviance += (n - 1) * np.log(sigma2) + z @ z / (lam * sigma2) - np.sum(means * along, axis=1)
    log_weights = (shift / 0.4) ** 2 / 2 - deviance / 2 - 1e-4 * (np.log(sigma2) + 1 / sigma2)
    weights = special.softmax(np.where(in_slab.sum(axis=1) <= max_size, log_weights, -np.inf))
    unit = n / (X[:, 0] @ raw[0][:, 0]) / segment
    mean, square = weights @ means[:, 0], weights @ (means[:, 0] ** 2 + cov[:, 0, 0])
    return weights @ in_slab, unit * mean, abs(unit) * np.sqrt(square - mean**2)


def test_the_exact_table():
    model = orthogonal_model([0, 0.5, 1, 1.5, 2, 2.5, 3, 5])
    results = model.fit(KnownNoise(sigma2=1), mcse=0.001, rng=0)
    slab = [0.424, 0.444, 0.505, 0.607, 0.738, 0.863, 0.947, 1.000]
    gamma = [4.792, 5.025, 5.742, 6.958, 8.556, 10.178, 11.408, 13.556]
    beta = [0, 0.217, 0.485, 0.858, 1.367, 1.978, 2.593, 4.590]
    np.testing.assert_allclose(results.inclusion_probs, slab, atol=0.005)
    np.testing.assert_allclose(results.hypervariances, gamma, atol=0.06)
    np.testing.assert_allclose(np.sqrt(40) * results.params.iloc[1:], beta, atol=0.012)


def test_a_spike_too_narrow_to_wander_into_acts_as_a_point_mass():
    xi, gamma = np.array([0.0, 2.0]), 1 / np.random.default_rng(0).gamma(5, 1 / 50, (50_000, 1))
    one, two = np.mean(np.exp(xi**2 / 2 * gamma / (1 + gamma)) / np.sqrt(1 + gamma), axis=0)
    both, total = 2 * one * two, 2 + one + two + 2 * one * two
    results = orthogonal_model(xi).fit(KnownNoise(v0=1e-30, sigma2=1), rng=0)
    np.testing.assert_allclose(results.inclusion_probs, np.add([one, two], both) / total, atol=0.01)


@pytest.mark.parametrize(("rescaled", "max_size"), [(True, 4), (False, 4), (True, 1)])
def test_free_noise_with_a_factor_always_and_weights(rescaled, max_size):
    data = example().assign(y=lambda frame: frame.y * (1 if rescaled else 5))
    model = BayesVarSel.from_formula("y ~ a + b + c + g", data, always=["z"], weights="w")
    results = model.fit(ContinuousSpikeSlab(rescaled), max_size=max_size, rng=0)
    inclusion, mean, sd = importance_sampled(data, list("abcg"), rescaled, max_size)
    np.testing.assert_allclose(results.inclusion_probs[list("abcg")], inclusion, atol=0.015)
    assert results.params["a"] == pytest.approx(mean, abs=0.04 * sd)
    assert results.bse["a"] == pytest.approx(sd, rel=0.03)


def assert_same_posterior(one, other):
    errors = np.hypot(one.inclusion_mcse, other.inclusion_mcse)
    assert ((one.inclusion_probs - other.inclusion_probs).abs() < 5 * errors + 1e-3).all()


def test_units_and_base_levels_change_nothing():
    data = example()
    odd = data.assign(a=1e-9 * data.a, b=1e9 * data.b, y=1e12 * data.y + 1e15)
    odd["g"] = odd.g.replace({"u": "x"})
    models = [BayesVarSel.from_formula("y ~ a + b + g", frame) for frame in (data, odd)]
    assert_same_posterior(*(model.fit(ContinuousSpikeSlab(), rng=0) for model in models))


def test_equally_strong_rivals_share_one_place():
    results = orthogonal_model([9, 0, -9, 9]).fit(KnownNoise(sigma2=1), max_size=1, rng=0)
    np.testing.assert_allclose(results.inclusion_probs, [1 / 3, 0, 1 / 3, 1 / 3], atol=0.012)


@pytest.mark.parametrize("noise", [1.0, 1e-5])
def test_duplicate_columns_share_their_evidence(noise):
    data = example().assign(d=lambda frame: frame.a)
    data["y"] = 3 * data.a + noise * np.random.default_rng(1).normal(size=len(data))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        model = BayesVarSel.from_formula("y ~ a + d + b", data)
    results = model.fit(ContinuousSpikeSlab(), rng=0, mcse=0.005 if noise == 1 else 0.02)
    assert results.inclusion_probs["a"] == pytest.approx(0.5, abs=5 * results.inclusion_mcse["a"])
    assert results.params[["a", "d"]].sum() == pytest.approx(3, abs=noise)


def test_coefficients_far_beyond_the_slab_are_found_or_warned_of():
    """The peak that calls the signal noise holds nothing here, but it traps a chain."""
    data = example(400).assign(y=lambda frame: 1e5 * (frame.y + 5 * frame.a))
    model = BayesVarSel.from_formula("y ~ a + z", data)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        results = model.fit(ContinuousSpikeSlab(rescaled=False), rng=0, max_sweeps=200_000)
    assert not results.converged or results.inclusion_probs["a"] > 0.99


def test_the_entropy_is_given_only_where_the_draws_cover_the_posterior():
    # With v0 near 1 the data say nothing, and the posterior is the prior: uniform on sizes.
    prior, sizes = ContinuousSpikeSlab(v0=1 - 1e-9), np.arange(7)
    exact = np.log(7) + np.log(special.comb(6, sizes)).mean()
    assert orthogonal_model([1] * 6).fit(prior, rng=0).entropy == pytest.approx(exact, abs=0.06)
    diffuse = orthogonal_model([1] * 30).fit(prior, rng=0, mcse=0.05)
    assert np.isnan(diffuse.entropy)
    assert "x30" in str(diffuse.summary())


def test_a_selected_model_has_its_own_posterior():
    results = orthogonal_model([2.0, 2.0]).fit(KnownNoise(sigma2=1), rng=0)
    gamma = 1 / np.random.default_rng(0).gamma(5, 1 / 50, 200_000)
    weights = np.exp(-2 / (1 + gamma)) / np.sqrt(1 + gamma)
    expected = 2 * np.average(gamma / (1 + gamma), weights=weights)
    assert np.sqrt(40) * results.submodel(["x1"]).params["x1"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("rescaled", [True, False])
def test_estimated_hypervariances_are_the_samplers_means(rescaled):
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    hybrid = model.fit(priors.SpikeSlab("estimate", rescaled), rng=3)
    means = model.fit(ContinuousSpikeSlab(rescaled), rng=3).hypervariances
    pd.testing.assert_series_equal(hybrid.hypervariances, means)
    plugged_in = model.fit(priors.SpikeSlab(means.to_dict(), rescaled))
    pd.testing.assert_series_equal(hybrid.inclusion_probs, plugged_in.inclusion_probs)
