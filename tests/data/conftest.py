import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    n = 60
    return pd.DataFrame(
        {
            "y": rng.normal(10, 1, n),
            "a": rng.normal(size=n),
            "b": rng.normal(size=n),
            "x": rng.uniform(1, 5, n),
            "k": np.arange(n) % 4 + 1,
            "g": np.array(["lo", "mid", "hi"])[np.arange(n) % 3],
            "h": np.array(["u", "v"])[np.arange(n) // 30],
        }
    )
