import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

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
