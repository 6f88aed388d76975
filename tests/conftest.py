import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def regression_frame():
    """Makes a frame of correlated columns x0, x1, ... and a y that the first few of them drive."""

    def make(rows, columns, slopes=(1.0, 0.5, 0.3), noise=1.0, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, columns)) + 0.7 * rng.normal(size=(rows, 1))
        y = 3 + x[:, : len(slopes)] @ slopes + noise * rng.normal(size=rows)
        return pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)]).assign(y=y)

    return make


@pytest.fixture(scope="session")
def mixed_frame():
    """Numbers a to e, factors g, h and site, weights w, and columns that depend on others."""
    rng, rows = np.random.default_rng(1), 48
    data = pd.DataFrame(rng.normal(size=(rows, 5)) + rng.normal(size=(rows, 1)), columns=[*"abcde"])
    for name, levels in ("g", 3), ("h", 2), ("site", 6):
        data[name] = [f"{name}{level}" for level in rng.permutation(rows) % levels]
    dummies = pd.get_dummies(data["g"], dtype=float)
    return data.join(dummies).assign(
        y=5 + 0.6 * data.a + 0.2 * data.a * data.b + 0.8 * dummies.g1 + rng.normal(size=rows),
        w=rng.uniform(0.3, 3, rows),
        twin=2 * data.a + 1,
        ab=data.a + data.b,
        bc=data.b - data.c,
        one=7.0,
        region=data.site.map(lambda site: f"r{int(site[-1]) // 2}"),
        sparse=data.h.where(data.g != "g2", "h0"),
    )
