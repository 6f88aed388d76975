"""Priors written outside the package work with both engines."""

import math
from dataclasses import dataclass

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesvs import BayesVarSel, priors


@dataclass(frozen=True)
class GBySize(priors.MarginalPrior):
    """A g-prior with g = n / k, which spreads one row's information over the columns."""

    def log_marginal(self, design, k, q):
        g = design.nobs / np.maximum(k, 1)
        return (design.dof - k) / 2 * np.log1p(g) - design.dof / 2 * np.log1p(g * q)

    def shrinkage(self, design, k, q):
        return np.array([[design.nobs / (design.nobs + k)]]), np.array([[1.0]])


@dataclass(frozen=True)
class LogLogisticG(priors.GMixture):
    """The square root of g / n has the density 1 / (1 + x)^2."""

    def log_density(self, design, k, excess):
        return -np.log(2 * np.sqrt(excess * design.nobs) * (1 + np.sqrt(excess / design.nobs)) ** 2)


@dataclass(frozen=True)
class Thrifty(priors.ModelPrior):
    """Sizes have a Poisson weight, and each column costs one more unit."""

    def log_weights(self, design):
        sizes = np.arange(len(design.terms) + 1)
        return priors.ModelWeights(stats.poisson.logpmf(sizes, 5), -1.0 * design.widths)


def g_by_size(n, m, k, q):
    return oracle.fixed_g(n / k, m, k, q)


def log_logistic_g(n, m, k, q):
    def log_density(g):
        return math.log(0.5 / n * (g / n) ** -0.5) - 2 * math.log1p((g / n) ** 0.5)

    return oracle.mixed_g(0.0, log_density, m, k, q)


def thrifty(terms):
    return len(terms) * math.log(5) - math.lgamma(len(terms) + 1) - len(terms) - ("g" in terms)


@pytest.fixture
def model(mixed_frame):
    return BayesVarSel.from_formula("y ~ a * b + g + c", mixed_frame)


@pytest.mark.parametrize(
    ("prior", "by_hand"), [(GBySize(), g_by_size), (LogLogisticG(), log_logistic_g)]
)
def test_by_enumeration_and_by_sampling(model, prior, by_hand):
    truth = oracle.solve(model, by_hand, thrifty)
    exact = model.fit(prior, Thrifty())
    oracle.assert_agrees(exact, truth=truth)
    assert type(prior).__name__ in str(exact.summary())

    sampled = model.fit(prior, Thrifty(), method="mcmc", rng=0)
    assert_allclose(sampled.inclusion_probs, truth.inclusion_probs, 0, 0.01)
    assert_allclose((sampled.params - truth.params) / truth.bse, 0, 0, 0.05)


def test_a_log_marginal_that_is_not_finite_is_refused(model):
    class Broken(priors.MarginalPrior):
        def log_marginal(self, design, k, q):
            return np.where(k > 2, np.nan, -np.log(q))

    with pytest.raises(ValueError, match="finite log marginal"):
        model.fit(Broken())


@pytest.mark.parametrize(
    ("by_size", "by_term"),
    [([0.0] * 5, [0.0] * 5), ([0.0] * 6, [np.nan] * 5), ([np.inf] * 6, [0.0] * 5)],
)
def test_malformed_model_weights_are_refused(model, by_size, by_term):
    class Broken(priors.ModelPrior):
        def log_weights(self, design):
            return priors.ModelWeights(np.array(by_size), np.array(by_term))

    with pytest.raises(ValueError, match="model_prior must give 6 log weights by size"):
        model.fit(None, Broken())
