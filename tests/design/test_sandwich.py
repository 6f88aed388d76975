"""The jackknife's ways through the rows, against a refit without each cluster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayesvs.data.groups import Grouping
from bayesvs.design.errors import Errors
from bayesvs.design.sandwich import Scores, meat


@pytest.mark.parametrize(("rows", "count"), [(40_000, 5), (60, 5), (60, 30), (2000, 500)])
def test_clusters_of_any_size_give_the_jackknife(rows, count):
    rng = np.random.default_rng(0)
    codes = np.unique(rng.integers(count, size=rows), return_inverse=True)[1]
    count, columns, y = codes.max() + 1, rng.normal(size=(rows, 4)), rng.normal(size=rows)
    columns[:, 0] *= codes % 5 > 1  # Some clusters tell nothing about this column.
    basis = np.linalg.qr(columns)[0]
    residuals = y - basis @ (basis.T @ y)
    others = (codes != cluster for cluster in range(count))
    moves = np.array([np.linalg.lstsq(basis[o], residuals[o], rcond=None)[0] for o in others])
    shares = np.bincount(codes, basis[:, 0] ** 2)

    scores = Scores(lambda rows: (basis[rows], residuals[rows]), rows, 4)
    found = meat(scores, Errors("cluster", (Grouping("g", codes, count),)), [np.eye(4, 1)])
    assert_allclose(found.matrix, moves.T @ moves * (count - 1) / count, 0, 1e-8)
    assert_allclose(found.effective_clusters, 1 / (shares @ shares))
