"""Least squares on factors' dummies, against the dummies themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayesvs import DataError
from bayesvs.data.groups import Grouping
from bayesvs.design import absorbing, level_iteration
from bayesvs.design.absorbing import Absorber, rank_of


def factors_of(*labels):
    codes = [np.unique(values, return_inverse=True)[1] for values in labels]
    return [Grouping(f"f{i}", own, own.max() + 1) for i, own in enumerate(codes)]


def dummies(factors, levels):
    return np.hstack([np.eye(f.n_levels)[codes] for f, codes in zip(factors, levels, strict=True)])


def chain(rng, firms):
    """Ten workers in each firm for four years; one of them moves to the next firm in the line."""
    worker = np.arange(40 * firms) // 4
    year = np.arange(len(worker)) % 4
    firm = np.minimum(worker // 10 + (worker % 10 == 0) * (year > 1), firms - 1)
    return factors_of(worker, rng.permutation(firms)[firm], year)


@pytest.fixture
def iterating(monkeypatch):
    monkeypatch.setattr(absorbing, "MAX_DIRECT_LEVELS", 0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 25), min_size=1, max_size=4), st.booleans(), st.integers(0, 999))
def test_any_factors_give_what_their_dummies_do(sizes, is_weighted, seed):
    rng = np.random.default_rng(seed)
    factors = factors_of(*(rng.integers(size, size=40) for size in sizes))
    weights = rng.lognormal(0, 2, 40) if is_weighted else None
    roots = np.sqrt(weights)[:, None] if is_weighted else 1.0
    weighted = roots * dummies(factors, [factor.codes for factor in factors])
    inverse, values = np.linalg.pinv(weighted, 1e-10), rng.normal(5, 1, (40, 3))
    residuals = roots * values - weighted @ inverse @ (roots * values)

    absorber = Absorber(factors, weights)
    assert absorber.rank == np.linalg.matrix_rank(weighted)
    assert_allclose(absorber.residuals(values), residuals, 0, 1e-9)
    levels = [rng.integers(factor.n_levels, size=30) for factor in factors]
    rows = dummies(factors, levels)
    known = np.abs(rows - rows @ inverse @ weighted).max(axis=1) < 1e-8
    assert np.array_equal(absorber.is_estimable(levels), known)
    assert_allclose(absorber.variance(levels)[known], np.sum((rows @ inverse) ** 2, 1)[known], 1e-7)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(absorbing, "MAX_DIRECT_LEVELS", 0)
        iterative = Absorber(factors, weights)
    assert_allclose(iterative.residuals(values), residuals, 0, 1e-7)
    assert np.array_equal(iterative.is_estimable(levels), known)
    assert iterative.rank == absorber.rank if len(sizes) < 3 else iterative.rank >= absorber.rank


def test_the_rank_counts_components_and_nested_factors():
    firm, year = np.divmod(np.arange(60), 5)
    assert rank_of([]) == 0
    assert rank_of(factors_of(firm, year)) == 12 + 5 - 1
    assert rank_of(factors_of(firm, firm // 3)) == 12
    assert rank_of(factors_of(year, firm // 4 * 5 + year, firm)) == 12 + 15 - 3


@pytest.mark.parametrize("count", [2, 3])
def test_a_long_chain_of_firms_takes_few_steps_to_reach_the_stated_error(monkeypatch, count):
    monkeypatch.setattr(level_iteration, "_MAX_STEPS", 25)
    rng = np.random.default_rng(0)
    factors = chain(rng, 1500)[:count]
    # A slope along the chain is what alternating projection is slowest to find.
    along = np.bincount(factors[1].codes, factors[0].codes) / np.bincount(factors[1].codes)
    spanned = along[factors[1].codes] / 1e3 + rng.normal(size=15_000)[factors[0].codes]
    absorber = Absorber(factors, rng.lognormal(size=len(spanned)))
    error = np.linalg.norm(absorber.residuals(spanned))
    assert error < absorber.accuracy / 10 * np.linalg.norm(spanned - spanned.mean())


def test_an_iteration_that_does_not_end_is_an_error(monkeypatch, iterating):
    monkeypatch.setattr(level_iteration, "_MAX_STEPS", 2)
    rng = np.random.default_rng(0)
    with pytest.raises(DataError, match="'f0', 'f1' could not be told apart"):
        Absorber(factors_of(*rng.integers(50, size=(2, 300)))).residuals(rng.normal(size=300))


def test_simulated_variances_are_unbiased_with_the_stated_spread(monkeypatch):
    rng = np.random.default_rng(1)
    factors = factors_of(rng.integers(400, size=1500), rng.integers(300, size=1500))
    weights, levels = rng.lognormal(size=1500), [factor.codes for factor in factors]
    exact = Absorber(factors, weights).variance(levels)
    monkeypatch.setattr(absorbing, "MAX_DIRECT_LEVELS", 0)
    ratios = np.sqrt(Absorber(factors, weights).variance(levels) / exact)
    assert abs(ratios.mean() - 1) < 0.005
    assert ratios.std() < 0.045
