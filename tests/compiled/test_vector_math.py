"""The series for exp and log, against NumPy's."""

import numpy as np
from numpy.testing import assert_allclose

from bayesvs.compiled.jit import kernel
from bayesvs.compiled.simd import WIDTH, load, store
from bayesvs.compiled.vector_math import exp, log


@kernel
def apply(rows):
    for lane in range(0, rows.shape[1], WIDTH):
        store(rows, 0, lane, exp(load(rows, 0, lane)))
        store(rows, 1, lane, log(load(rows, 1, lane)))


def test_exp_and_log_have_the_digits_that_the_walk_counts_on():
    x, y = np.linspace(-299, 600, 4096), np.geomspace(1e-3, 1e3, 4096)
    x[:3], y[:3] = [0, -301, -np.inf], [1, 1e-300, 1e300]
    apply(rows := np.array([x, y]))
    assert rows[0, :3].tolist() == [1, 0, 0]
    assert_allclose(rows[0, 3:], np.exp(x[3:]), 3e-12)
    assert_allclose(rows[1], np.log(y), 3e-16, 1e-15)
