"""Leave-one-out checks where a row decides the models, against the sum over every model."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesvs import BayesVarSel, priors


def every_model(y, x, row):
    """The log density, residual and mean squared error, with g = n and equally likely models."""
    (n, count), x, y = x.shape, x - x.mean(axis=0), y - y.mean()
    gram, along, s, parts = x.T @ x, x.T @ y, n / (n + 1), []
    for k in range(count + 1):
        models = np.array(list(combinations(range(count), k)), dtype=int)
        sides = np.stack([along[models], x[row][models]], axis=-1)
        forms = sides.transpose(0, 2, 1) @ np.linalg.solve(
            gram[models[:, :, None], models[:, None]], sides
        )
        left, error = 1 - 1 / n - s * forms[:, 1, 1], y[row] - s * forms[:, 0, 1]
        rss = y @ y - s * forms[:, 0, 0] - error**2 / left
        logs = -k / 2 * np.log1p(n) - np.log(left) / 2 - (n - 2) / 2 * np.log(rss)
        parts.append([logs, error / left, np.sqrt(rss / (n - 2) / left)])
    logs, errors, scales = np.hstack(parts)
    logs, forecast = special.log_softmax(logs), stats.t(n - 2, scale=scales)
    moments = np.array([errors, errors**2 + forecast.var()]) @ np.exp(logs)
    return special.logsumexp(logs + forecast.logpdf(errors)), *moments


@pytest.mark.parametrize(
    ("rows", "count", "method", "outlier"),
    [(40, 15, "enumerate", (9, 25)), (40, 12, "mcmc", (9, 25)), (3000, 12, "enumerate", (60, 200))],
)
def test_an_outlier_that_brings_in_a_term(rows, count, method, outlier):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, count))
    y = x[:, 0] + rng.normal(size=rows)
    x[0, 1], y[0] = outlier
    results = BayesVarSel(y, x).fit(priors.GPrior(), priors.Uniform(), method=method, rng=0)
    checks = results.loo()[["log_cpo", "residual", "mse"]]
    for row in 0, 1:
        assert_allclose(checks.iloc[row], every_model(y, x, row), rtol=0.01, atol=0.005)


def test_an_outlier_under_a_continuous_spike():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(60, 3))
    y = x[:, 0] + rng.normal(size=60)
    x[0, 1], y[0], prior = 9, 25, priors.SSVS(tau=0.02, c=50)
    found = BayesVarSel(y, x).fit(prior, rng=0, mcse=0.02).loo().residual[0]
    rest = BayesVarSel(y[1:], x[1:]).fit(prior, rng=0, mcse=0.02)
    assert_allclose(found, y[0] - rest.predict(x[:1]).item(), rtol=0.01)


def test_an_offset_is_taken_from_the_response(regression_frame):
    data = regression_frame(30, 4)
    with_offset = BayesVarSel.from_formula("y ~ x0 + x1 + x2", data, offset="x3").fit()
    by_hand = BayesVarSel.from_formula("I(y - x3) ~ x0 + x1 + x2", data).fit()
    assert_allclose(with_offset.loo(), by_hand.loo(), rtol=1e-6)


def test_absorbed_effects_give_the_checks_of_dummies(mixed_frame):
    absorbed, dummies = (
        BayesVarSel.from_formula("y ~ a + b + c", mixed_frame, **{role: "site + h"})
        .fit(priors.GPrior(20), priors.Uniform(), cov_type="nonrobust")
        .loo()
        for role in ("absorb", "always")
    )
    assert_allclose(absorbed, dummies, rtol=1e-6)
