"""The polynomial table that stands in for a prior, against the prior itself."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors
from bayesvs.linear.evidence_lookup import log_marginal
from bayesvs.linear.evidence_table import tabulate


@njit
def look_up(table, k, q):
    return log_marginal(table, k, q)


@pytest.mark.parametrize(
    "prior",
    [
        priors.GPrior(),
        priors.Robust(),
        priors.ZellnerSiow(),
        priors.HyperG(),
        priors.HyperGN(),
        priors.Intrinsic(),
        priors.EmpiricalBayes(),
        priors.BIC(),
        priors.MitchellBeauchamp(1),
        priors.SpikeSlab(sigma2=1.0),
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [8, 100, 20_000])
def test_the_table_is_as_accurate_as_asked(regression_frame, prior, rows):
    design = BayesVarSel.from_formula("y ~ .", regression_frame(rows, 3)).design
    ks = np.array([k for k in (0, 1, 2, 4, 30, 95, 300) if k <= design.dof - 3])
    table = tabulate(prior, design, ks, 1e-6, 5e-10, shrinkage=True)

    rng = np.random.default_rng(0)
    k = rng.choice(ks[1:], 400)
    near_no_signal = 1 / (1 + rng.exponential(2, 200) * k[200:] / (design.dof - k[200:]))
    q = np.append(10 ** rng.uniform(-6, 0, 200), near_no_signal)
    for row, expected in enumerate(prior.evaluate(design, k, q)):
        part = table._replace(evidence=table.shrinkage[row - 1]) if row else table
        found = [look_up(part, *point) for point in zip(k, q, strict=True)]
        assert_allclose(found, expected, 1e-13, 1e-8 if row else 1e-9)
    assert look_up(table, 3, 0.5) == -np.inf
