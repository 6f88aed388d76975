"""Arguments at the edge of floating point, and in NumPy's small types."""

import numpy as np
import pytest

from bayesvs import BayesVarSel
from bayesvs.priors import SSVS, ContinuousSpikeSlab, SpikeSlab


@pytest.fixture(scope="module")
def model(regression_frame):
    return BayesVarSel.from_formula("y ~ .", regression_frame(30, 3))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (SSVS, "tau", 1e-200),
        (SSVS, "se_ratio", 1e200),
        (SSVS, "se_ratio", 1e-320),
        (SSVS, "mean", -1e200),
        (SSVS, "nu", 1e30),
        (SSVS, "lam", 1e308),
        (SpikeSlab, "gamma", 1e-320),
        (SpikeSlab, "gamma", {"x0": 1, "x1": 1, "x2": 1e308}),
        (SpikeSlab, "sigma2", 1e308),
        (ContinuousSpikeSlab, "a1", 1e308),
        (ContinuousSpikeSlab, "a2", 1e-320),
        (ContinuousSpikeSlab, "v0", 1e-320),
    ],
)
def test_what_would_overflow_is_refused_by_name(model, kind, name, value):
    with pytest.raises(ValueError, match=name):
        model.fit(kind(**{name: value}))


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (SSVS, ["se_ratio", "c", "tau", "mean", "nu", "lam"]),
        (SpikeSlab, ["gamma", "sigma2"]),
        (ContinuousSpikeSlab, ["a1", "a2", "sigma2"]),
    ],
)
def test_small_integers_become_plain_ones(kind, names):
    prior = kind(**dict.fromkeys(names, np.int8(127)))
    assert [type(getattr(prior, name)) for name in names] == [int] * len(names)
