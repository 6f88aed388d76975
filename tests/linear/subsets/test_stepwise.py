"""Stepwise searches against ones that refit every neighbour, and what AIC and BIC then promise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesvs import BayesVarSel, DataWarning, priors
from bayesvs.linear.least_squares import are_singular, residual_sums
from bayesvs.linear.subsets.stepwise import stepwise_models
from bayesvs.linear.subsets.swept_fit import SweptFit
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace


def scores(design, held, cost):
    models = bits.pack(np.atleast_2d(held))
    return np.log(residual_sums(design, models)) + cost * bits.totals(models, design.widths)


def plain_search(design, held, cost, adds, drops):
    links = [(term, parent) for term, own in enumerate(design.parents) for parent in own]
    while True:
        steps = [
            step
            for step, was_in in zip(held ^ np.eye(len(held), dtype=bool), held, strict=True)
            if (drops if was_in else adds)
            and all(step[parent] or not step[term] for term, parent in links)
            and design.widths[step].sum() <= design.dof - 2
        ]
        values = scores(design, [held, *steps], cost)
        if not values.argmin():
            return held
        held = steps[values.argmin() - 1]


def plain_searches(design, cost):
    none = np.zeros(len(design.terms), dtype=bool)
    plans = [(none, True, False), (none, True, True), (~none, False, True), (~none, True, True)]
    plans = plans[: 4 if design.rank < design.dof else 2]
    return [plain_search(design, held, cost, adds, drops) for held, adds, drops in plans]


@pytest.mark.parametrize(
    ("rows", "columns", "formula"),
    [(40, 22, "y ~ . - g"), (60, 8, "y ~ . + g * x0 + (x1 + x2 + x3)^3"), (14, 40, "y ~ . - g")],
)
@pytest.mark.parametrize("seed", range(2))
def test_every_search_ends_where_a_plain_one_does(regression_frame, rows, columns, formula, seed):
    data = regression_frame(rows, columns, seed=seed).assign(
        g=[*"abcd"] * (rows // 4) + ["a"] * (rows % 4)
    )
    design = BayesVarSel.from_formula(formula, data).design
    space, costs = ModelSpace.unweighted(design, design.dof - 2, None), [1 / rows, 4 / rows]
    ends = stepwise_models(design, space, costs, bits.pack_terms([[], []], space.n_terms))
    expected = bits.pack(np.vstack([plain_searches(design, cost) for cost in costs]))
    assert set(map(tuple, ends)) == set(map(tuple, expected))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([12, 60]), st.sampled_from([1.0, 1e-3, 1e-6]))
def test_a_swept_fit_stays_true_over_any_flips(seed, rows, distance):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 26))).add_prefix("x")
    data = data.assign(x1=data.x0 + distance * data.x1, g=[*"abc"] * (rows // 3), y=data.x25)
    design = BayesVarSel.from_formula("y ~ . - x25", data).design
    fit, few = SweptFit(design, np.array([0])), [0, 1, 2, 3, 4, 25]
    for term in rng.choice(few, 150):
        assert fit.flip(term)
    steps = bits.pack(fit.is_in ^ np.eye(26, dtype=bool))
    expected = residual_sums(design, steps) / design.null_rss
    np.testing.assert_allclose(fit.shares_after(), expected, rtol=1e-6 / distance ** (5 / 6))


def test_searches_keep_to_regular_models_and_the_size_limit(mixed_frame):
    with pytest.warns(DataWarning):
        design = BayesVarSel.from_formula("y ~ a*b + c + twin + ab + g + g1", mixed_frame).design
    for max_size in None, 2:
        space = ModelSpace.unweighted(design, design.dof - 2, max_size)
        ends = stepwise_models(design, space, [-0.1], bits.pack_terms([[]], space.n_terms))
        assert not are_singular(design, ends).any()
        assert all(len(space.grow(terms)) == len(terms) > 1 for terms in bits.terms_of(ends))


@pytest.mark.parametrize(("rows", "signals"), [(500, 65), (20, 3)])
def test_aic_and_bic_models_beat_all_that_is_known_among_many_terms(rows, signals):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(rows, 280))
    model = BayesVarSel(x[:, :signals].sum(axis=1) + rng.normal(size=rows), x)
    results = model.fit(priors.GPrior(), rng=0, mcse=0.1, n_jobs=1)
    rivals = [results.hpm, results.median_model, results.aic_model, results.bic_model]
    rivals += [results.submodel(model.terms)] if rows > 280 else []
    for name, penalty in ("aic", 2), ("bic", np.log(rows)):
        chosen = getattr(results, f"{name}_model")
        assert not chosen.exact
        assert getattr(chosen, name) <= min(getattr(rival, name) for rival in rivals) + 1e-8
        if rows < 280:
            ends, held = (
                plain_searches(model.design, penalty / rows),
                np.isin(model.terms, chosen.terms),
            )
            assert scores(model.design, [held, *ends], penalty / rows).argmin() == 0
