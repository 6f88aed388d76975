"""Intervals, signs, draws and scores against the mixture over every model and every g."""

from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from bayesvs import BayesVarSel, datasets, priors

TOLERANCE = 0.02  # posterior sds
SIZES = priors.BetaBinomial()


def unit_information(n, k):
    return np.array([float(n)]), np.ones(1)


def robust(n, k):
    """Values of g and their weights. Under this prior, sqrt(r / (1 + g)) is uniform."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    roots = (nodes + 1) / 2
    return (n + 1) / (k + 1) / roots**4 - 1, weights * roots


class EveryModel:
    """The posterior under a g-prior and equally likely sizes, one component per model and g."""

    def __init__(self, y, x, g_law, new, depth=16):
        """Components more than `depth` below the best in log weight are left out."""
        y, x = np.asarray(y, float), np.asarray(x, float)
        (n, count), scales = x.shape, x.std(axis=0)
        z, centred = (x - x.mean(axis=0)) / scales, y - y.mean()
        gram, along, total = z.T @ z, z.T @ centred, centred @ centred
        # The intercept, each slope, and the mean at each new row.
        points = np.vstack([-x.mean(axis=0), np.eye(count), new - x.mean(axis=0)]) / scales
        level = np.r_[1.0, np.zeros(count), np.ones(len(new))]
        self.dof, parts, best = n - 1, [], -np.inf
        for k in range(count + 1):
            models = np.array(list(combinations(range(count), k)), dtype=int)
            inverse = np.linalg.inv(gram[models[:, :, None], models[:, None, :]])
            slopes = np.einsum("mij,mj->mi", inverse, along[models])
            q = 1 - np.sum(slopes * along[models], axis=1) / total
            g, g_weights = g_law(n, k)
            logs = (n - 1 - k) / 2 * np.log1p(g) - (n - 1) / 2 * np.log1p(np.outer(q, g))
            logs += np.log(g_weights / len(models))
            best = max(best, logs.max())
            model, node = np.nonzero(logs > best - depth)
            used, place = np.unique(model, return_inverse=True)
            own, s = points.T[models[used]], (g / (1 + g))[node, None]
            fit = np.einsum("mi,mip->mp", slopes[used], own)[place]
            leverage = np.sum(own * (inverse[used] @ own), axis=1)[place]
            scale = total * (1 - s * (1 - q[model, None])) / (n - 1)
            variance = scale * (level / n + s * leverage)
            parts.append((logs[model, node], level * y.mean() + s * fit, variance, scale))
        logs, centres, variances, scale = map(np.concatenate, zip(*parts, strict=True))
        kept = logs > best - depth
        self.weights = special.softmax(logs[kept])
        # New observations follow the means.
        self.centres = np.hstack([centres, centres[:, count + 1 :]])[kept].T
        self.scales = np.sqrt(np.hstack([variances, variances[:, count + 1 :] + scale]))[kept].T
        self.mean = self.centres @ self.weights
        spread = (self.centres - self.mean[:, None]) ** 2 + self.scales**2 * (n - 1) / (n - 3)
        self.sd = np.sqrt(spread @ self.weights)

    def slab_below(self, row, value):
        held = self.scales[row] > 0
        z = (value - self.centres[row, held]) / self.scales[row, held]
        return self.weights[held] @ special.stdtr(self.dof, z)

    def spike(self, row):
        return self.weights[self.scales[row] == 0].sum()

    def quantile(self, row, level):
        negative, spike, sd = self.slab_below(row, 0), self.spike(row), self.sd[row]
        if negative <= level <= negative + spike:
            return 0.0
        level -= spike * (level > negative)
        bracket = self.mean[row] - 15 * sd, self.mean[row] + 15 * sd
        return optimize.brentq(lambda x: self.slab_below(row, x) - level, *bracket, xtol=1e-4 * sd)

    def intervals(self, alpha):
        levels = alpha / 2, 1 - alpha / 2
        return np.array([[self.quantile(row, p) for p in levels] for row in range(len(self.sd))])

    def log_density(self, row, value):
        return np.log(
            self.weights @ stats.t.pdf(value, self.dof, self.centres[row], self.scales[row])
        )


def all_intervals(results, new, alpha):
    frame = results.get_prediction(new).summary_frame(alpha)
    return np.vstack(
        [results.conf_int(alpha), frame.filter(like="mean_ci"), frame.filter(like="obs_ci")]
    )


def split(data, response):
    return data[response], data.drop(columns=response)


def noise():
    values = np.random.default_rng(3).normal(size=(30, 12))
    return split(pd.DataFrame(values).add_prefix("x"), "x0")


def collinear():
    """Few rows and a correlation of 0.9: every coefficient is skewed, with heavy tails."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(30, 14)) * np.sqrt(0.1) + rng.normal(size=(30, 1)) * np.sqrt(0.9)
    y = 0.6 * x[:, :4].sum(axis=1) + rng.normal(size=30)
    return pd.Series(y, name="y"), pd.DataFrame(x).add_prefix("x")


CASES = {
    "hald": (lambda: split(datasets.load_hald(), "y"), robust),
    "bodyfat": (lambda: split(datasets.load_bodyfat(), "bodyfat"), robust),
    "diabetes": (lambda: split(datasets.load_diabetes(), "y"), robust),
    "uscrime": (lambda: split(datasets.load_uscrime(), "y"), unit_information),
    "collinear": (collinear, unit_information),
    "noise": (noise, unit_information),
}
PRIORS = {robust: priors.Robust(), unit_information: priors.GPrior("n")}


@pytest.mark.parametrize("case", CASES)
def test_against_every_model(case):
    (y, x), g_law = CASES[case][0](), CASES[case][1]
    # Ordinary rows, and one far from the data, where the models disagree most.
    new = pd.concat([x[:2], x.max().to_frame().T], ignore_index=True)
    results = BayesVarSel(y, x).fit(PRIORS[g_law], SIZES)
    truth, count = EveryModel(y, x, g_law, new.to_numpy(float)), x.shape[1] + 1

    found = all_intervals(results, new, 0.05)
    assert np.max(abs(found - truth.intervals(0.05)) / truth.sd[:, None]) < TOLERANCE
    assert_array_equal(found, all_intervals(BayesVarSel(y, x).fit(PRIORS[g_law], SIZES), new, 0.05))

    positive = [1 - truth.slab_below(row, 0) / (1 - truth.spike(row)) for row in range(count)]
    assert_allclose(results.sign_probs, positive, atol=0.01)
    scores = [truth.log_density(count + len(new) + row, y[row]) for row in range(2)]
    assert_allclose(results.log_score(x[:2].assign(**{y.name: y[:2]})), np.mean(scores), atol=0.005)

    draws = results.sample(20_000, rng=0)
    assert_allclose((draws != 0).mean()[1:], results.inclusion_probs, atol=0.015)
    assert np.max(abs(draws.mean() - truth.mean[:count]) / truth.sd[:count]) < 0.035
    assert_allclose(draws.corr(), results.cov_params() / np.outer(*[results.bse] * 2), atol=0.06)


def test_rare_terms_among_many_models_get_a_finer_mixture():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(30, 15)) * np.sqrt(0.2) + rng.normal(size=(30, 1)) * np.sqrt(0.8)
    y = 0.5 * x[:, :5].sum(axis=1) + rng.normal(size=30)
    results = BayesVarSel(y, x).fit(priors.GPrior("n"), SIZES)
    truth = EveryModel(y, x, unit_information, x[:0], depth=40)
    for row in np.argsort(results.inclusion_probs.to_numpy())[:5] + 1:
        ends = [truth.quantile(row, level) for level in (0.025, 0.975)]
        # The mixture that serves predictions is twice this far off.
        assert_allclose(results.conf_int().iloc[row], ends, rtol=0, atol=0.003 * truth.sd[row])


@pytest.mark.parametrize("alpha", [0.5, 0.1, 0.01])
def test_other_levels(alpha):
    y, x = split(datasets.load_hald(), "y")
    truth = EveryModel(y, x, robust, x[:2].to_numpy(float))
    found = all_intervals(BayesVarSel(y, x).fit(model_prior=SIZES), x[:2], alpha)
    assert np.max(abs(found - truth.intervals(alpha)) / truth.sd[:, None]) < TOLERANCE


def test_closed_form_intervals_are_those_of_a_spike_and_a_normal():
    rng = np.random.default_rng(0)
    n, count, gamma = 64, 40, 10
    x = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, count))]))[0][:, 1:] * 8
    y = x @ np.linspace(-0.4, 0.4, count) + rng.normal(size=n)
    results = BayesVarSel(y, x).fit(priors.SpikeSlab(gamma, sigma2=1.0))
    assert results.method == "closed-form"
    shrink, probs = gamma / (1 + gamma), results.inclusion_probs.to_numpy()
    slab = stats.norm(shrink * (y @ x) / n, np.sqrt(shrink / n))
    for end, level in enumerate([0.025, 0.975]):
        below, above = slab.ppf(level / probs), slab.isf((1 - level) / probs)
        expected = np.where(below < 0, below, np.where(above > 0, above, 0))
        assert_allclose(results.conf_int()[end][1:], expected, atol=1e-4)


def solve_exactly(matrix, right):
    rows = np.hstack([matrix, right])
    for pivot in range(len(rows)):
        rows[pivot] /= rows[pivot, pivot]
        for other in set(range(len(rows))) - {pivot}:
            rows[other] -= rows[other, pivot] * rows[pivot]
    return rows[:, len(rows) :]


def test_predictions_on_a_quartic_in_calendar_year():
    data = pd.read_csv(Path(__file__).parents[1] / "reference/hard/year_quartic.csv")
    n, s = len(data), len(data) / (len(data) + 1)
    exact = np.vectorize(Fraction, otypes=[object])(data.to_numpy())
    exact -= exact.sum(axis=0) / n
    y, total, logs, means, variances = exact[:, :1], exact[:, 0] @ exact[:, 0], [], [], []
    for k in range(5):
        for model in combinations(range(1, 5), k):
            x = exact[:, list(model)]
            hat = solve_exactly(x.T @ x, x.T)
            fit, leverage = (x @ (hat @ y))[:, 0], np.sum(x * hat.T, axis=1).astype(float)
            explained = float(fit @ y[:, 0] / total)
            logs.append(-k / 2 * np.log1p(n) - (n - 1) / 2 * np.log(1 - s * explained))
            means.append(s * fit.astype(float))
            variances.append(float(total) * (1 - s * explained) / (n - 3) * (1 / n + s * leverage))
    probs, means = special.softmax(logs), np.array(means)
    sd = np.sqrt(probs @ (variances + (means - probs @ means) ** 2))

    results = BayesVarSel.from_formula("y ~ .", data).fit(priors.GPrior(), priors.Uniform())
    frame = results.get_prediction(data).summary_frame()
    assert_allclose(frame["mean"], data.y.mean() + probs @ means, atol=1e-5 * sd.min())
    assert_allclose(frame.mean_se, sd, rtol=1e-5)
    assert_allclose(frame.mean_ci_upper - frame.mean_ci_lower, 4 * sd, rtol=0.05)
