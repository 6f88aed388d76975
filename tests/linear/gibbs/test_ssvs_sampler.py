"""SSVS against its exact posterior, which needs only an integral over sigma^2."""

import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bayesvs import BayesVarSel, DataError, DataWarning, datasets, priors
from bayesvs.priors import SSVS

HALD = pd.read_csv(Path(__file__).parents[2] / "reference" / "hald_ssvs.csv", dtype={"model": str})


def example(n=30):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, 4)) + 0.7 * rng.normal(size=(n, 1))) * [1, 2, 0.5, 1] + 3
    data = pd.DataFrame(X, columns=list("abcz"))
    data["g"], data["w"] = rng.choice(list("uvw"), n), rng.uniform(0.3, 3, n)
    return data.assign(y=X @ [0.6, 0.2, 0, 1] + 0.8 * (data.g == "v") + rng.normal(size=n))


class Exact:
    """The posterior from the normal density of the data, on a grid in log sigma^2."""

    def __init__(self, data, terms, tau, c, *, always=(), weighted=False, **prior):
        blocks = [pd.get_dummies(data[[t]], drop_first=True, dtype=float) for t in terms]
        widths = [block.shape[1] for block in blocks]
        root = np.sqrt(data[["w"]].to_numpy()) if weighted else np.ones((len(data), 1))
        flat = root * np.column_stack([np.ones(len(data)), data[list(always)]])
        contrasts = np.linalg.svd(flat)[0][:, flat.shape[1] :].T
        X, y = contrasts @ (root * np.hstack(blocks)), contrasts @ (root[:, 0] * data["y"])
        mean = np.broadcast_to(prior.get("mean", 0.0), X.shape[1])
        correlation = prior.get("correlation", np.eye(X.shape[1]))
        if isinstance(correlation, str):
            inverse = np.linalg.inv(X.T @ X)
            correlation = inverse / np.sqrt(np.outer(*[inverse.diagonal()] * 2))
        self.sigma2 = sigma2 = y.var() * np.exp(np.linspace(-16, 8, 1500))

        self.models = np.array(list(product([0, 1], repeat=len(terms))))
        log_weights, means, squares = [], [], []
        for model in self.models:
            sds = np.repeat(tau * np.where(model, c, 1.0), widths)
            cov = correlation * np.outer(sds, sds)
            values, vectors = np.linalg.eigh(X @ cov @ X.T)
            variances = np.maximum(values, 0) + sigma2[:, None]
            gaps, links = vectors.T @ (y - X @ mean), vectors.T @ X @ cov
            log_weight = -np.sum(np.log(variances) + gaps**2 / variances, axis=1) / 2
            chosen = tuple(np.array(terms)[model == 1])
            if "noise" in prior:
                nu, lam = prior["noise"](chosen)
                log_weight += stats.invgamma.logpdf(sigma2, nu / 2, scale=nu * lam / 2)
                log_weight += np.log(sigma2)
            log_weights.append(log_weight + prior.get("log_prior", lambda _: 0.0)(chosen))
            means.append(mean + gaps / variances @ links)
            squares.append(means[-1] ** 2 + cov.diagonal() - 1 / variances @ links**2)
        self.weights = special.softmax(log_weights)
        self.inclusion = self.weights.sum(axis=1) @ self.models
        self.mean = np.einsum("ms,msk->k", self.weights, means)
        self.sd = np.sqrt(np.einsum("ms,msk->k", self.weights, squares) - self.mean**2)

    def check_moments(self, results):
        params, bse = (values.iloc[-len(self.mean) :] for values in (results.params, results.bse))
        np.testing.assert_allclose((params - self.mean) / self.sd, 0, atol=0.05)
        np.testing.assert_allclose(bse, self.sd, rtol=0.06)

    def check(self, results):
        gaps = np.abs(results.inclusion_probs - self.inclusion)
        assert (gaps <= 5 * results.inclusion_mcse + 1e-3).all(), gaps
        assert results.hpm.prob == pytest.approx(self.weights.sum(axis=1).max(), abs=0.02)
        self.check_moments(results)


def fit(formula, data, *both_priors, max_size=None, mcse=0.0025, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        model = BayesVarSel.from_formula(formula, data, **options)
    return model.fit(*both_priors, max_size=max_size, mcse=mcse, rng=0, n_jobs=1)


@pytest.mark.parametrize("settings", HALD.groupby(["correlation", "se_ratio", "c"]).groups, ids=str)
def test_the_hald_data(settings):
    correlation, se_ratio, c = settings
    table = HALD.groupby(["correlation", "se_ratio", "c"]).get_group(settings)
    results = fit("y ~ .", datasets.load_hald(), SSVS(se_ratio, c, correlation=correlation))
    exact = [table.prob[table.model.str.contains(digit)].sum() for digit in "1234"]
    np.testing.assert_allclose(results.inclusion_probs, exact, atol=0.01)
    probs = [results.submodel([f"x{d}" for d in m if d.isdigit()]).prob for m in table.model]
    np.testing.assert_allclose(probs, table.prob, atol=0.02)


def test_explicit_tau_with_a_correlation_matrix_and_values_by_term():
    tau, c, w = np.array([[0.05, 0.02, 0.1], [10, 50, 5], [0.2, 0.5, 0.9]])
    matrix = np.array([[1, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1]])
    by_term = [dict(zip("abc", values, strict=True)) for values in (tau, c, w)]
    prior = SSVS(tau=by_term[0], c=by_term[1], correlation=matrix, mean=[0.1, -0.05, 0.3])
    results = fit("y ~ a + b + c", example(), prior, priors.Bernoulli(by_term[2]))
    options = {
        "correlation": matrix,
        "mean": [0.1, -0.05, 0.3],
        "log_prior": lambda terms: sum(special.logit(by_term[2][t]) for t in terms),
    }
    Exact(example(), list("abc"), tau, c, **options).check(results)


@pytest.mark.parametrize("correlation", ["identity", "design"])
def test_factors_always_and_weights(correlation):
    data = example().assign(g=list("uuuuvvvvvw") * 3)
    prior = SSVS(tau=0.05, c=20, correlation=correlation)
    results = fit("y ~ g + a + b", data, prior, always=["z"], weights="w")
    options = {"correlation": correlation} if correlation == "design" else {}
    Exact(data, list("gab"), 0.05, 20, always="z", weighted=True, **options).check(results)


def test_the_single_normal_prior():
    results = fit("y ~ a + b", example(), SSVS(tau=0.2, c=1, mean={"a": 0.5}, nu=4, lam=2))
    np.testing.assert_allclose(results.inclusion_probs, 0.5)
    exact = Exact(example(), list("ab"), 0.2, 1, mean=[0.5, 0], noise=lambda _: (4, 2))
    exact.check_moments(results)


@pytest.mark.parametrize("max_size", [None, 1])
@pytest.mark.parametrize("lam", [lambda terms: 1 + 3 * ("b" in terms), [3, 2, 1.5, 1], 2])
def test_a_noise_prior_that_depends_on_the_model(lam, max_size):
    nu = [3, 5, 8, 12]

    def noise(terms):
        return nu[len(terms)], lam(terms) if callable(lam) else np.resize(lam, 4)[len(terms)]

    prior = SSVS(tau=0.05, c=20, nu=nu, lam=lam)
    results = fit("y ~ a + b + c", example(), prior, max_size=max_size)
    limit = {"log_prior": lambda terms: -np.inf if len(terms) > (max_size or 3) else 0.0}
    Exact(example(), list("abc"), 0.05, 20, noise=noise, **limit).check(results)


@pytest.mark.parametrize("sizes", [(0, 1), (1,), (2,), (2, 3)], ids=str)
def test_strong_rivals_for_few_places(sizes):
    data = example(60)
    data["b"] = data.a + 0.005 * data.b
    data["y"] += 8 * data.a
    by_size = [special.comb(4, size) * (size in sizes) for size in range(5)]
    results = fit("y ~ g + c + b + a", data, SSVS(tau=0.01, c=500), priors.BySize(by_size))
    limit = {"log_prior": lambda terms: 0.0 if len(terms) in sizes else -np.inf}
    Exact(data, list("gcba"), 0.01, 500, **limit).check(results)


@pytest.mark.parametrize("c", [30, 75, 90])
def test_a_slab_too_narrow_for_the_signal(c):
    """One peak calls the signal noise and one reaches out for it. The wider slabs favour that."""
    data = example(60).assign(y=lambda frame: frame.y + 12 * frame.a)
    results = fit("y ~ a + z", data, SSVS(tau=0.01, c=c), mcse=0.001)
    Exact(data, list("az"), 0.01, c).check(results)


def test_heredity():
    data = example().assign(ab=lambda frame: frame.a * frame.b)
    results = fit("y ~ a * b", data, SSVS(tau=0.02, c=20))
    heredity = {"log_prior": lambda terms: -np.inf if "ab" in terms and len(terms) < 3 else 0.0}
    Exact(data, ["a", "b", "ab"], 0.02, 20, **heredity).check(results)


def test_duplicate_columns():
    data = example().assign(d=lambda frame: frame.z)
    results = fit("y ~ a + z + d", data, SSVS(tau=0.01, c=100))
    rank = {"log_prior": lambda terms: -np.inf if {"z", "d"} <= set(terms) else 0.0}
    Exact(data, list("azd"), 0.01, 100, **rank).check(results)
    with pytest.raises(DataError, match="linearly dependent"):
        fit("y ~ a + z + d", data, SSVS())


def test_as_many_columns_as_rows_need_a_proper_noise_prior():
    data = example().head(5)
    results = fit("y ~ a + b + c + z", data, SSVS(tau=0.05, c=20, nu=6, lam=1))
    room = {"log_prior": lambda terms: -np.inf if len(terms) > 2 else 0.0}
    Exact(data, list("abcz"), 0.05, 20, noise=lambda _: (6, 1), **room).check(results)
    with pytest.raises(DataError, match="nu above 0"):
        fit("y ~ a + b + c + z", data, SSVS(tau=0.05))


def test_a_selected_model_has_its_own_posterior():
    results = fit("y ~ a + b + c", example(), SSVS(tau=0.05, c=20), priors.BySize([0, 0, 1, 1]))
    only = {"log_prior": lambda terms: 0.0 if terms == ("a",) else -np.inf}
    exact, selected = Exact(example(), list("abc"), 0.05, 20, **only), results.submodel(["a"])
    assert selected.params["a"] == pytest.approx(exact.mean[0], abs=0.03 * exact.sd[0])
    assert selected.bse["a"] == pytest.approx(exact.sd[0], rel=0.03)
    cumulative = np.cumsum(exact.weights.sum(axis=0)) - exact.weights.sum(axis=0) / 2
    ends = np.interp([0.025, 0.975], cumulative, exact.sigma2)
    np.testing.assert_allclose(selected.sigma2_conf_int(), ends, rtol=0.05)


@pytest.mark.parametrize("correlation", ["identity", "design"])
def test_units_and_base_levels_change_nothing(correlation):
    data, prior = example(), SSVS(correlation=correlation)
    odd = data.assign(a=1e-9 * data.a, b=1e9 * data.b, y=1e12 * data.y + 1e15)
    odd["g"] = odd.g.replace({"u": "x"})
    usual, other = (fit("y ~ a + b + g", frame, prior) for frame in (data, odd))
    errors = np.hypot(usual.inclusion_mcse, other.inclusion_mcse)
    assert ((usual.inclusion_probs - other.inclusion_probs).abs() < 5 * errors + 1e-3).all()
    assert other.params["a"] / 1e21 == pytest.approx(usual.params["a"], abs=0.05 * usual.bse["a"])


def test_an_ill_conditioned_design():
    """With the design's correlation and c = 1, the prior shrinks least squares by one factor."""
    rng = np.random.default_rng(0)
    year = np.arange(1950.0, 2010.0)
    data = pd.DataFrame({f"p{power}": year**power for power in range(1, 5)})
    data["y"] = np.sin(year / 9) + 0.3 * rng.normal(size=60)
    results = fit("y ~ .", data, SSVS(se_ratio=1e-3, c=1, correlation="design"))
    least_squares = fit("y ~ .", data, priors.BIC()).submodel(["p1", "p2", "p3", "p4"])
    np.testing.assert_allclose(results.params, least_squares.params, rtol=1e-4)
    np.testing.assert_allclose(results.bse, least_squares.bse, rtol=0.01)


@pytest.mark.parametrize(
    ("both_priors", "message"),
    [
        ((SSVS(), priors.BySize([1, 0, 1])), "skips a model size"),
        ((SSVS(nu=[1, 2]),), "nu needs a value for each size"),
        ((SSVS(nu=[0, 1, 2]),), "0 for every model or for none"),
        ((SSVS(mean=[1, 2, 3]),), "mean needs a value for each"),
        ((SSVS(correlation=np.eye(3)),), "a row for each of the 2"),
        ((SSVS(nu=lambda terms: -1),), "nu must be"),
    ],
)
def test_settings_that_do_not_suit_the_design(both_priors, message):
    with pytest.raises(ValueError, match=message):
        fit("y ~ a + b", example(), *both_priors)
