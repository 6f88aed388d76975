"""Changes to the data that must not change what is selected."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors

TERMS = ["a", "b", "c", "g", "site", "a:b"]
UNIT_FREE = [
    priors.Robust(),
    priors.GPrior(),
    priors.ZellnerSiow(),
    priors.HyperGN(),
    priors.Intrinsic(),
    priors.EmpiricalBayes(),
    priors.BIC(),
    priors.SpikeSlab(10),
]
IN_UNITS_OF_Y = [priors.SpikeSlab(1, rescaled=False), priors.MitchellBeauchamp(3)]

quick = settings(derandomize=True, database=None, deadline=None, max_examples=20)
unit_free, any_prior = st.sampled_from(UNIT_FREE), st.sampled_from(UNIT_FREE + IN_UNITS_OF_Y)
scales = st.floats(-12, 12).map(lambda power: 10**power)
shifts = st.floats(-1e4, 1e4)


def fit(data, prior, terms=TERMS, **options):
    formula = f"y ~ {' + '.join(terms)}"
    return BayesVarSel.from_formula(formula, data, always=["d", "h"], weights="w").fit(
        prior, **options
    )


def assert_same(results, other):
    assert_allclose(results.inclusion_probs - other.inclusion_probs, 0, 0, 1e-8)


@quick
@given(prior=any_prior, terms=st.permutations(TERMS), seed=st.integers(0, 99))
def test_the_order_of_columns_and_rows(mixed_frame, prior, terms, seed):
    shuffled = mixed_frame.sample(frac=1, random_state=seed)
    assert_same(fit(shuffled, prior, terms), fit(mixed_frame, prior))


@quick
@given(prior=any_prior, levels=st.permutations([f"site{level}" for level in range(6)]))
def test_the_base_level_of_a_factor(mixed_frame, prior, levels):
    recoded = mixed_frame.assign(site=pd.Categorical(mixed_frame.site, levels))
    assert_same(fit(recoded, prior), fit(mixed_frame, prior))


@quick
@given(prior=any_prior, name=st.sampled_from("cd"), scale=scales, shift=shifts)
def test_the_units_and_origin_of_a_predictor(mixed_frame, prior, name, scale, shift):
    moved = mixed_frame.assign(**{name: -scale * (mixed_frame[name] + shift)})
    assert_same(fit(moved, prior), fit(mixed_frame, prior))


@quick
@given(prior=st.sampled_from(UNIT_FREE[:-1]), scale=scales, shift=shifts)
def test_the_origin_of_a_parent_where_only_the_span_counts(mixed_frame, prior, scale, shift):
    moved = mixed_frame.assign(a=scale * (mixed_frame.a + shift))
    assert_same(fit(moved, prior), fit(mixed_frame, prior))


@quick
@given(prior=unit_free, name=st.sampled_from("wy"), scale=scales)
def test_the_scale_of_the_weights_and_of_the_response(mixed_frame, prior, name, scale):
    scaled = mixed_frame.assign(**{name: scale * mixed_frame[name]})
    assert_same(fit(scaled, prior), fit(mixed_frame, prior))


@quick
@given(prior=any_prior, multiples=st.tuples(shifts, shifts, shifts))
def test_adding_always_columns_to_the_response(mixed_frame, prior, multiples):
    flat = np.column_stack([np.ones(len(mixed_frame)), mixed_frame.d, mixed_frame.h == "h1"])
    moved = mixed_frame.assign(y=mixed_frame.y + flat @ multiples)
    assert_same(fit(moved, prior), fit(mixed_frame, prior))


@quick
@given(prior=any_prior, max_size=st.integers(0, 6), signal=st.floats(0, 100))
def test_probabilities_add_up(mixed_frame, prior, max_size, signal):
    data = mixed_frame.assign(y=mixed_frame.y + signal * mixed_frame.c)
    results = fit(data, prior, max_size=max_size)
    totals = results.size_probs.sum(), results.top_models(results.n_models)["prob"].sum()
    assert_allclose(totals, 1, 0, 1e-8)
    assert_allclose(results.inclusion_probs.sum(), results.expected_size, 0, 1e-10)
    assert results.inclusion_probs.between(0, 1).all()
