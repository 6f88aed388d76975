import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesvs import BayesVarSel, priors


@pytest.fixture
def model(regression_frame):
    return BayesVarSel.from_formula("y ~ .", regression_frame(30, 6))


@pytest.mark.parametrize(
    ("model_prior", "expected"),
    [
        (priors.Uniform(), stats.binom.pmf(range(7), 6, 0.5)),
        (priors.Bernoulli(0.1), stats.binom.pmf(range(7), 6, 0.1)),
        (priors.BetaBinomial(), np.full(7, 1 / 7)),
        (priors.BetaBinomial(0.3, 4), stats.betabinom.pmf(range(7), 6, 0.3, 4)),
        (priors.BetaBinomial(1e14, 3e14), stats.binom.pmf(range(7), 6, 0.25)),
        (priors.BetaBinomial(1e-20, 1e-20), [0.5, 0, 0, 0, 0, 0, 0.5]),
        (priors.BySize([2, 0, 1, 0, 0, 5, 0]), [0.25, 0, 0.125, 0, 0, 0.625, 0]),
    ],
    ids=lambda value: str(value) if isinstance(value, priors.ModelPrior) else "",
)
def test_prior_sizes(model, model_prior, expected):
    assert_allclose(model.fit(None, model_prior).prior_size_probs, expected, 0, 1e-12)


def test_the_mean_size_is_as_asked(model):
    results = model.fit(None, priors.BetaBinomial.with_mean_size(1.7))
    assert results.prior_inclusion_probs.sum() == pytest.approx(1.7)


@pytest.mark.parametrize(("rows", "count"), [(100, 1), (100, 7), (14, 9)])
def test_parsimonious_caps_the_odds_for_one_more_term(rows, count):
    values = np.random.default_rng(0).normal(size=(rows, count + 1))
    sizes = BayesVarSel(values[:, 0], values[:, 1:]).fit().prior_size_probs.to_numpy()
    each, j = sizes / special.comb(count, np.arange(count + 1)), np.arange(count)
    w = min(0.5, (rows - 1) / (count * np.log(count))) if count > 1 else 0.5
    assert_allclose(each[1:] / each[:-1], np.minimum((j + 1) / (count - j), w / (1 - w)))


def test_noise_beside_real_terms_stays_out_by_default():
    admitted = 0
    for rng in map(np.random.default_rng, range(50)):
        x = rng.normal(size=(200, 9))
        admitted += (
            BayesVarSel(x[:, 1:].sum(1) + rng.normal(size=200), x).fit().inclusion_probs["x1"] > 0.5
        )
    assert admitted <= 4
