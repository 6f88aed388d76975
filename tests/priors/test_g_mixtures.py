"""The fixed quadrature over g, against adaptive quadrature."""

from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from bayesvs import priors

MIXTURES = [
    priors.Robust(),
    priors.ZellnerSiow(),
    priors.Intrinsic(),
    *(priors.HyperG(a) for a in (2.001, 3, 500)),
    *(priors.HyperGN(a) for a in (2.001, 3, 500)),
]


@pytest.mark.parametrize("prior", MIXTURES, ids=str)
@pytest.mark.parametrize(
    ("n", "k0", "k"),
    [(4, 1, 1), (30, 0, 2), (30, 3, 25), (1000, 1, 300), (10**6, 1, 1), (10**6, 500, 40)],
)
def test_against_adaptive_quadrature(prior, n, k0, k):
    m = n - k0
    design = SimpleNamespace(nobs=n, n_flat=k0, dof=m)
    for q in 1.0, 1 / (1 + 3 * k / (m - k)), 0.4, 1e-4, 1e-14:
        evidence, s, _, product = oracle.mixed_g(*oracle.g_density(prior, n, k, k0), m, k, q)
        found = prior.evaluate(design, np.array([k]), np.array([q]))[:, 0]
        assert_allclose(found, [evidence, s, s - product], 1e-13, 1e-9 + 1e-14 * n, err_msg=str(q))


def test_extreme_and_small_typed_numbers():
    assert type(priors.GPrior(np.int8(127)).g) is type(priors.HyperG(np.int8(127)).a) is int
    assert priors.GPrior(10**30).g == 1e30
    with pytest.raises(ValueError, match="a must be a number between 2 and"):
        priors.HyperG(1e12)
