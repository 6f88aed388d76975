"""Branch and bound where it is hard: ill conditioning, many terms and small budgets."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors
from bayesvs.linear.least_squares import residual_sums
from bayesvs.linear.subsets.best_subsets import best_by, best_subsets
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace


def space_of(data, formula="y ~ .", max_size=None):
    design = BayesVarSel.from_formula(formula, data).design
    return design, ModelSpace.unweighted(design, design.dof - 2, max_size)


def assert_honest(found, design):
    """Each model has the size and the fit that is claimed for it."""
    assert [len(terms) for terms in bits.terms_of(found.models)] == found.sizes.tolist()
    assert_allclose(residual_sums(design, found.models) / design.null_rss, found.shares, 1e-9)


def test_against_every_model(regression_frame):
    model = BayesVarSel.from_formula("y ~ .", regression_frame(30, 15, noise=3.0))
    results = model.fit(priors.BIC())
    best = results.top_models(2**15).groupby("size").first().iloc[1:]
    assert results.best_subsets()["terms"].tolist() == best["terms"].tolist()
    assert results.bic_model.terms == results.hpm.terms


def test_powers_that_are_nearly_dependent():
    t = np.linspace(1, 3, 50)
    data = pd.DataFrame({f"t{power}": t**power for power in range(1, 9)})
    data["y"] = np.sin(3 * t) + 0.05 * np.random.default_rng(0).normal(size=len(t))
    oracle.assert_best_subsets(BayesVarSel.from_formula("y ~ .", data).fit(), tolerance=1e-7)


def test_more_terms_than_rows_and_than_one_word_holds(regression_frame):
    model = BayesVarSel.from_formula("y ~ .", regression_frame(20, 66).iloc[:, ::-1])
    oracle.assert_best_subsets(model.fit(priors.GPrior(), max_size=2), 2)


def test_a_search_that_runs_out_of_budget_says_so(regression_frame):
    design, space = space_of(regression_frame(60, 24))
    whole, cut = (best_subsets(design, space, range(24), budget) for budget in (1e10, 1e4))
    assert whole.exact
    assert not cut.exact
    assert_honest(cut, design)
    assert np.all(cut.shares >= whole.shares * (1 - 1e-12))


@pytest.mark.parametrize("penalty", [2.0, 5.0])
@pytest.mark.parametrize("seed", range(4))
def test_one_criterion_is_proven_after_a_search_that_was_cut(regression_frame, penalty, seed):
    data = regression_frame(60, 14, noise=2.0, seed=seed).assign(g=np.arange(60) % 4)
    design, space = space_of(data, "y ~ . - g + C(g) * x0 + x1:x2")

    def criterion(sizes, ks, q):
        return -60 * np.log(q) - penalty * ks

    whole, cut = (best_subsets(design, space, [], budget) for budget in (1e10, 1))
    best, is_proven = best_by(design, space, cut, criterion, [])
    assert is_proven
    assert not cut.exact
    assert np.array_equal(best, whole.best(criterion))


def test_too_many_terms_to_search_are_screened(regression_frame):
    design, space = space_of(regression_frame(80, 400, slopes=(2, 2, 2)).iloc[:, ::-1], max_size=5)
    found = best_subsets(design, space, range(400), 1e7)
    assert not found.exact
    assert_honest(found, design)
    assert {design.terms[t] for t in bits.terms_of(found.models)[3]} == {"x0", "x1", "x2"}
