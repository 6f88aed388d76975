"""The search finds what no single flip leads to."""

import numpy as np
import pandas as pd
import pytest

from bayesvs import BayesVarSel

QUICKLY = {"rng": 1, "mcse": 0.1, "max_sweeps": 512, "n_jobs": 1}


def with_groups(rows, count, sizes, seed=0):
    """Data in which each group of the last columns spans a signal that its members hardly show."""
    rng = np.random.default_rng(seed)
    x, y, end = rng.normal(size=(rows, count)), rng.normal(size=rows), count
    for size in sizes:
        signal = rng.normal(size=rows)
        x[:, end - 1] = (x[:, end - size : end - 1].sum(axis=1) + 0.03 * signal) / 2
        y, end = y + signal, end - size
    return pd.DataFrame(x).add_prefix("x").assign(y=y + x[:, 0])


def assert_found(results, data, count):
    assert results.converged
    assert results.inclusion_probs[data.columns[-1 - count : -1]].min() > 0.99


@pytest.mark.parametrize(
    ("rows", "count", "sizes"), [(900, 320, [25]), (700, 300, [5, 3, 8]), (200, 500, [5, 4, 2])]
)
def test_groups_that_help_only_together(rows, count, sizes):
    data = with_groups(rows, count, sizes)
    assert_found(BayesVarSel.from_formula("y ~ .", data).fit(**QUICKLY), data, sum(sizes))


@pytest.mark.parametrize(("size", "shared"), [(16, 0.0), (8, 1.0)])
def test_without_a_full_model_a_large_group_or_one_behind_a_common_factor(size, shared):
    rng = np.random.default_rng(0)
    x, signal = rng.normal(size=(300, 400)), rng.normal(size=300)
    x += shared * rng.normal(size=(300, 1))
    x[:, -1] = (x[:, -size:-1] @ (-1.0) ** (np.arange(size - 1) % 3) + 0.03 * signal) / 4
    data = pd.DataFrame(x).add_prefix("x").assign(y=2 * signal + rng.normal(size=300))
    assert_found(BayesVarSel.from_formula("y ~ .", data).fit(**QUICKLY), data, size)


def test_the_best_groups_that_fit_under_max_size():
    """The group of five is the best single one, but those of three and two beat it together."""
    data = with_groups(600, 290, [3, 2])
    rival = with_groups(600, 6, [5], seed=1)
    data[[f"x{j}" for j in range(1, 6)]] = rival.iloc[:, 1:6].to_numpy()
    data["y"] += 1.15 * (2 * rival.x5 - rival.iloc[:, 1:5].sum(axis=1)) / 0.03 - data.x0
    assert_found(BayesVarSel.from_formula("y ~ .", data).fit(max_size=5, **QUICKLY), data, 5)


def test_a_group_with_a_factor_and_an_interaction():
    data = with_groups(800, 290, [4]).assign(g=[*"abcde"] * 160)
    data["x289"] += 2 * (data.g == "b") + data.x1 * data.x2
    results = BayesVarSel.from_formula("y ~ . + x1:x2", data).fit(**QUICKLY)
    assert results.inclusion_probs[["g", "x1:x2", "x286", "x289"]].min() > 0.99


@pytest.mark.parametrize(("rows", "count", "signals"), [(150, 130, 85), (160, 320, 40)])
def test_a_dense_signal(rows, count, signals):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, count))
    y = x[:, :signals] @ rng.choice([-1, 1], signals) + 0.1 * rng.normal(size=rows)
    results = BayesVarSel(y, x).fit(**QUICKLY)
    assert results.inclusion_probs.iloc[:signals].min() > 0.99
