"""Problems that are large, wide, sharp or otherwise at the edge of what enumeration takes."""

import math

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataError, priors
from bayesvs.linear.enumeration import engine as enumeration
from bayesvs.linear.enumeration.sums import Wanted
from bayesvs.linear.enumeration.tree_tasks import TreeTasks
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.search.counting import count_models
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

FAMILIES = [
    priors.GPrior(),
    priors.Robust(),
    priors.ZellnerSiow(),
    priors.EmpiricalBayes("global"),
    priors.BIC(),
    priors.MitchellBeauchamp(1),
    priors.SpikeSlab(sigma2=1.0),
]


def on_all(data):
    return BayesVarSel.from_formula("y ~ .", data)


@pytest.mark.parametrize("prior", FAMILIES, ids=str)
@pytest.mark.parametrize("rows", [4, 5])
def test_tiny_samples(regression_frame, rows, prior):
    oracle.assert_agrees(on_all(regression_frame(rows, 3)).fit(prior))


def test_a_million_rows_and_huge_bayes_factors(regression_frame):
    results = on_all(regression_frame(1_000_000, 2, slopes=(1.0, 0.003))).fit()
    assert results.hpm.log_bayes_factor > 1e5
    assert 0.01 < results.inclusion_probs["x1"] < 0.99
    oracle.assert_agrees(results)


@pytest.mark.parametrize(
    "prior",
    [
        priors.GPrior(1e-200),
        priors.GPrior(1e-12),
        priors.GPrior(1e200),
        priors.HyperG(2.0001),
        priors.HyperG(1e4),
        priors.HyperGN(1e3),
        priors.SpikeSlab(1e-100),
        priors.SpikeSlab(1e100),
        priors.SpikeSlab(sigma2=1e-4),
        priors.SpikeSlab(sigma2=1e9),
        priors.MitchellBeauchamp(1e-100),
        priors.MitchellBeauchamp(1e100),
    ],
    ids=str,
)
def test_extreme_priors(regression_frame, prior):
    oracle.assert_agrees(on_all(regression_frame(60, 3)).fit(prior))


@pytest.mark.parametrize("prior", [priors.Robust(), priors.BIC()], ids=str)
@pytest.mark.parametrize(("noise", "tolerance"), [(1e-4, 1e-7), (1e-6, 1e-4)])
def test_variances_keep_their_digits_near_a_perfect_fit(regression_frame, prior, noise, tolerance):
    model = on_all(regression_frame(50, 4, slopes=(1.0, 1.0), noise=noise))
    design, truth = model.design, oracle.solve(model, prior)
    space = ModelSpace.unweighted(design, design.dof - prior.spare_dof, None)
    posterior = enumeration.enumerate_models(LinearEvidence(design, prior), space, 16, Workers())
    sds = np.sqrt(posterior.moments.cov.diagonal()) * design.to_original.to_numpy().diagonal()
    assert_allclose(posterior.inclusion, truth.inclusion_probs, 0, 1e-8)
    assert_allclose(sds, truth.bse.iloc[1:], tolerance)
    assert_allclose(posterior.moments.sigma2, truth.scale, tolerance)


def test_many_models_near_a_perfect_fit(regression_frame):
    results = on_all(regression_frame(60, 14, noise=1e-9)).fit(priors.MitchellBeauchamp(1))
    assert results.hpm.terms == ("x0", "x1", "x2")
    assert_allclose(results.bse[results.hpm.bse.index], results.hpm.bse, 1e-5)
    assert (results.bse > 0).all()


@pytest.mark.parametrize("orthogonalize", [None, "symmetric"])
@pytest.mark.parametrize("noise", [1e-7, 1e-11])
def test_probabilities_add_up_when_log_evidence_is_huge(regression_frame, noise, orthogonalize):
    data = regression_frame(50, 4, noise=noise)
    model = BayesVarSel.from_formula("y ~ .", data, orthogonalize=orthogonalize)
    assert model.fit(priors.SpikeSlab()).top_models(16)["prob"].sum() == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("column", ["x0", "y"])
def test_units_work_until_their_squares_leave_floating_point(regression_frame, column):
    data = regression_frame(30, 3)
    expected = on_all(data).fit().inclusion_probs
    for unit in 1e-140, 1e140:
        results = on_all(data.assign(**{column: data[column] * unit})).fit()
        assert_allclose(results.inclusion_probs, expected, 0, 1e-10)
    for unit in 1e-170, 1e170:
        with pytest.raises(DataError, match=f"'{column}'.*power of ten"):
            on_all(data.assign(**{column: data[column] * unit}))


@pytest.mark.parametrize(
    ("levels", "prior"),
    [
        (30, priors.Robust()),
        (30, priors.SpikeSlab(10)),
        (100, priors.EmpiricalBayes()),
        (70, priors.SpikeSlab()),
    ],
    ids=str,
)
def test_factors_with_many_levels(regression_frame, levels, prior):
    data = regression_frame(2 * levels + 40, 2, slopes=(0.3,))
    codes = np.arange(len(data)) % levels
    data = data.assign(g=codes, y=data.y + 0.7 * np.sin(codes))
    oracle.assert_agrees(BayesVarSel.from_formula("y ~ x0 + C(g) + x1", data).fit(prior))


@pytest.mark.parametrize(("columns", "max_size"), [(66, 2), (130, 1), (300, 1)])
def test_more_terms_than_one_word_holds(regression_frame, columns, max_size):
    data = regression_frame(30, columns, noise=3.0).iloc[:, ::-1]
    results = on_all(data).fit(priors.GPrior(), max_size=max_size)
    assert results.method == "enumerate"
    oracle.assert_agrees(results, max_size)


def test_listing_follows_heredity_rather_than_trying_every_set(regression_frame):
    model = BayesVarSel.from_formula("y ~ .^2", regression_frame(300, 20))
    results = model.fit(priors.GPrior(), max_size=3)
    expected = sum(math.comb(20, size) for size in range(4)) + math.comb(20, 2)
    assert (results.method, results.n_models) == ("enumerate", expected)
    top = results.top_models(2 * expected)
    assert top["terms"].nunique() == len(top) == expected
    assert top["prob"].sum() == pytest.approx(1, abs=1e-9)


def test_sizes_that_the_prior_rules_out_cost_nothing(regression_frame):
    results = on_all(regression_frame(100, 40)).fit(None, priors.BySize([0] * 39 + [1, 1]))
    assert (results.method, results.n_models) == ("enumerate", 41)
    assert results.top_models(41)["prob"].sum() == pytest.approx(1, abs=1e-9)


def test_models_under_heredity_are_counted_without_listing_them(regression_frame):
    design = BayesVarSel.from_formula("y ~ .^2", regression_frame(80, 9)).design
    expected = sum(math.comb(9, mains) * 2 ** math.comb(mains, 2) for mains in range(10))
    assert count_models(ModelSpace.unweighted(design, design.dof - 2, None)) == (expected, True)


@pytest.mark.parametrize("prior", [priors.Robust(), priors.SpikeSlab()], ids=str)
@pytest.mark.parametrize("n_signals", [5, 18])
def test_skipping_negligible_models_changes_nothing(
    regression_frame, monkeypatch, prior, n_signals
):
    model = on_all(regression_frame(2000, 18, slopes=np.ones(n_signals)))
    pruned = model.fit(prior, priors.Uniform())
    found = pruned.top_models(100), pruned.joint_inclusion_probs
    monkeypatch.setattr(enumeration, "FEW_MODELS", np.inf)
    whole = model.fit(prior, priors.Uniform())
    assert found[0]["terms"].tolist() == whole.top_models(100)["terms"].tolist()
    assert_allclose(found[1], whole.joint_inclusion_probs, 0, 1e-11)
    assert_allclose(pruned.size_probs, whole.size_probs, 0, 1e-11)
    assert_allclose(pruned.bse, whole.bse, 1e-9)
    assert pruned.entropy == pytest.approx(whole.entropy, abs=1e-9)


@pytest.mark.parametrize(
    ("prior", "holds"),
    [
        (priors.GPrior(), True),
        (priors.BIC(), True),
        (priors.MitchellBeauchamp(1), True),
        (priors.SpikeSlab(), True),
        (priors.Robust(), False),
    ],
    ids=str,
)
def test_conjugate_priors_are_recognised_and_need_no_moments(regression_frame, prior, holds):
    design = on_all(regression_frame(50, 8)).design
    evidence, space = LinearEvidence(design, prior), ModelSpace.unweighted(design, 8, None)
    tasks = TreeTasks(evidence, space, 256, np.inf, Wanted(1, False, True, 1))
    assert tasks.conjugate.holds == holds
    whole, lean = (
        enumeration.enumerate_models(evidence, space, 256, Workers(), moments=moments)
        for moments in (True, False)
    )
    assert lean.moments is None
    assert_allclose(lean.inclusion, whole.inclusion, 0, 1e-12)


def test_the_sums_do_not_depend_on_the_threads(regression_frame):
    model = on_all(regression_frame(60, 21))
    one, two = (model.fit(n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.inclusion_probs.equals(two.inclusion_probs)
    assert one.cov_params().equals(two.cov_params())
    assert one.conf_int().equals(two.conf_int())


def test_every_model_of_many_can_be_listed(regression_frame):
    results = on_all(regression_frame(40, 14)).fit(priors.GPrior())
    top = results.top_models(2**14)
    assert top["terms"].nunique() == 2**14
    assert np.diff(np.log(top["prob"])).max() < 1e-8
    assert_allclose(top.groupby("size")["prob"].sum(), results.size_probs, 0, 1e-9)


def test_global_empirical_bayes_finds_no_signal_in_noise(regression_frame):
    data = regression_frame(40, 4, slopes=())
    x = data.drop(columns="y").assign(one=1.0).to_numpy()
    data["y"] -= 0.9 * x @ np.linalg.lstsq(x, data.y, rcond=None)[0]
    results = on_all(data).fit(priors.EmpiricalBayes("global"))
    assert_allclose(results.inclusion_probs, results.prior_inclusion_probs, 0, 1e-8)
