"""Each family's curves and distribution, against SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.genmod import families as sm

from bayesvs.exceptions import DataError
from bayesvs.families import Family, as_family

ETA = np.array([-3.0, -0.4, 0.0, 0.7, 2.5])
RATE = np.exp(ETA)
LAWS = [
    (Family("logit"), None, stats.binom(1, stats.logistic.cdf(ETA))),
    (Family("probit"), 7, stats.binom(7, stats.norm.cdf(ETA))),
    (Family("poisson", dispersion=1.0), None, stats.poisson(RATE)),
    (Family("poisson", dispersion=3.0), None, stats.nbinom(RATE / 2, 1 / 3)),
    (Family("negative_binomial", alpha=0.5), None, stats.nbinom(2, 2 / (2 + RATE))),
    (Family("negative_binomial", alpha=0.0), None, stats.poisson(RATE)),
]


@pytest.mark.parametrize("family, trials, law", LAWS)
def test_the_distribution(family, trials, law):
    n = trials or 1
    counts = np.arange(n + 1 if family.is_binomial else 9)[:, None]
    assert family.log_pmf(counts / n, ETA, trials) == pytest.approx(law.logpmf(counts))
    assert family.cdf((counts - 1) / n, ETA, trials) == pytest.approx(law.cdf(counts - 1))
    assert family.cdf(counts / n, ETA, trials) == pytest.approx(law.cdf(counts))
    assert family.variance(ETA, trials) == pytest.approx(law.var() / n**2)
    draws = n * family.draw(np.tile(ETA, (20_000, 1)), np.random.default_rng(0), trials)
    assert np.all(np.abs(draws.mean(axis=0) - law.mean()) < 4 * law.std() / np.sqrt(20_000))
    assert draws.var(axis=0)[1:4] == pytest.approx(law.var()[1:4], rel=0.1)


@pytest.mark.parametrize("family", [case[0] for case in LAWS])
def test_the_link(family):
    link = family.to_statsmodels().link
    assert family.mean(ETA) == pytest.approx(link.inverse(ETA))
    assert family.link(family.mean(ETA)) == pytest.approx(ETA)
    assert family.mean_slope(ETA) == pytest.approx(link.inverse_deriv(ETA))
    rise = family.mean_slope(ETA + 1e-5) - family.mean_slope(ETA - 1e-5)
    assert family.mean_curvature(ETA) == pytest.approx(rise / 2e-5)


def test_names_and_statsmodels_families():
    assert as_family("Poisson", np.int8(2)) == Family("poisson", 2.0)
    assert as_family(sm.Binomial(), None) == Family("logit")
    assert as_family(sm.Binomial(sm.links.Probit()), None) == Family("probit")
    assert as_family(sm.NegativeBinomial(alpha=0.3), None).alpha == 0.3
    assert as_family(sm.Gaussian(), None) is as_family("gaussian", None) is None


@pytest.mark.parametrize(
    "family, dispersion, message",
    [
        ("binomial", None, "Did you mean 'logit'"),
        (sm.Binomial, None, "parentheses"),
        (sm.Binomial(sm.links.CLogLog()), None, "Binomial with the CLogLog link"),
        (sm.Gaussian(sm.links.Log()), None, "Gaussian with the Log link"),
        (sm.Tweedie(), None, "not Tweedie"),
        (3, None, "not 3"),
        ("logit", 2, "family='poisson' only"),
        (None, 2, "family='poisson' only"),
        ("poisson", 0, "dispersion must be"),
    ],
)
def test_bad_arguments(family, dispersion, message):
    with pytest.raises(ValueError, match=message):
        as_family(family, dispersion)


def test_the_range_of_a_response():
    Family("logit").check_response("y", np.array([0, 0.5, 1, np.nan]))
    with pytest.raises(DataError, match=r"value 2.*I\(y == 2\)"):
        Family("probit").check_response("y", np.array([1.0, 2.0]))
    with pytest.raises(DataError, match="cannot be negative"):
        Family("poisson").check_response("y", np.array([-1.0, 2.0]))
