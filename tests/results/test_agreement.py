"""Every result works for every prior, method and kind of design, and agrees with the others."""

import warnings

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataWarning, priors

matplotlib.use("Agg")

N = 45
rng = np.random.default_rng(1)
DATA = pd.DataFrame(rng.normal(size=(N, 4)), [f"row{i}" for i in range(N)], list("abct"))
DATA = DATA.assign(g=rng.choice(list("uvw"), N), w=rng.uniform(0.5, 3, N), one=1.0, twin=DATA.a)
DATA["y"] = 2 + DATA.a + 0.3 * DATA.b + 0.5 * DATA.t + 0.7 * (DATA.g == "v") + rng.normal(size=N)
WIDE = pd.DataFrame(rng.normal(size=(9, 11))).add_prefix("x")
WIDE["y"] = 3 * WIDE.x0 + rng.normal(size=9)

DESIGNS = {
    "factors": ("y ~ a * g + b", {}),
    "always, weights": ("y ~ a + b + c", {"always": "g", "weights": "w"}),
    "no intercept": ("y ~ 0 + a + b + c", {}),
    "one term": ("y ~ b", {}),
    "gram-schmidt": ("y ~ a + b + g + one", {"orthogonalize": "gram-schmidt"}),
    "pca": ("y ~ a + b + c", {"orthogonalize": "pca", "treatment": "t"}),
    "constant": ("y ~ a + one + b + c", {}),
    "twins": ("y ~ a + twin + b", {}),
    "treatment": ("y ~ a + b + c", {"treatment": "g", "weights": "w"}),
    "wide": ("y ~ .", {}),
}
FITS = {
    "robust": (priors.Robust(), "auto"),
    "robust, sampled": (priors.Robust(), "mcmc"),
    "g": (priors.GPrior(), "auto"),
    "bic": (priors.BIC(), "auto"),
    "local": (priors.EmpiricalBayes("local"), "auto"),
    "global": (priors.EmpiricalBayes("global"), "auto"),
    "spike": (priors.SpikeSlab(10, sigma2=1.0), "auto"),
    "uniform slab": (priors.MitchellBeauchamp(3), "auto"),
    "ssvs": (priors.SSVS(tau=0.05, c=20, nu=2), "auto"),
    "continuous": (priors.ContinuousSpikeSlab(sigma2=1.0), "auto"),
}


def fitted(design, fit):
    (formula, options), (prior, method) = DESIGNS[design], FITS[fit]
    data = WIDE if design == "wide" else DATA
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        model = BayesVarSel.from_formula(formula, data, **options)
    return model.fit(prior, method=method, mcse=0.02, rng=0, n_jobs=1), data


def check_probabilities(results):
    probs, joint = results.inclusion_probs, results.joint_inclusion_probs
    assert tuple(probs.index) == results.model.terms
    assert probs.between(0, 1).all()
    assert results.prior_inclusion_probs.index.equals(probs.index)
    assert results.converged
    assert results.method == "mcmc" or not results.inclusion_mcse.any()
    assert_allclose(results.size_probs.sum(), 1)
    assert_allclose(
        results.expected_size, probs.sum(), atol=0.02 if results.method == "mcmc" else 1e-9
    )
    assert_allclose(np.diag(joint), probs, atol=1e-9)
    assert_allclose(joint, joint.T, atol=1e-12)
    assert len(results.jointness()) == len(probs) * (len(probs) - 1) // 2
    assert 0 <= results.entropy <= np.log(results.n_models) + 0.1


def check_models(results):
    top, hpm = results.top_models(results.n_models), results.hpm
    assert top.prob.is_monotonic_decreasing
    assert top.terms[0] == hpm.terms
    assert_allclose(top.prob[0], hpm.prob)
    if results.method != "mcmc":
        held = [top.prob[[t in terms for terms in top.terms]].sum() for t in results.model.terms]
        assert_allclose(held, results.inclusion_probs, atol=1e-8)
        assert_allclose(results.aic_model.aic, top.aic.min())
        assert_allclose(results.bic_model.bic, top.bic.min())
        best = results.best_subsets().set_index("size").rsquared
        assert_allclose(best, top.groupby("size").rsquared.max()[best.index])
    assert results.submodel(hpm.terms).prob == hpm.prob
    assert results.median_model.size <= (results.inclusion_probs >= 0.5).sum()
    if hpm.terms:
        refit = hpm.refit()
        assert_allclose([hpm.aic, hpm.bic, hpm.rsquared], [refit.aic, refit.bic, refit.rsquared])
    assert hpm.conf_int().index.equals(hpm.params.index)
    assert (hpm.conf_int()[0] <= hpm.params).all()
    assert 0 < hpm.sigma2_conf_int()[0] <= hpm.sigma2_conf_int()[1]
    rival = results.submodel(top.terms.iloc[min(1, len(top) - 1)])
    space = results._problem.space
    log_prior_odds = -np.diff(space.log_prior(np.array([hpm.packed, rival.packed]))).item()
    assert_allclose(hpm.bayes_factor(rival) * np.exp(log_prior_odds), hpm.prob / rival.prob)


def check_coefficients(results):
    params, sds, ends = results.params, results.bse, results.conf_int()
    table = results.summary_frame().loc[params.index]
    assert_allclose(table[["mean", "sd"]], np.transpose([params, sds]))
    assert_allclose(table[["ci_lower", "ci_upper"]], ends)
    assert_allclose(table.sign_prob, results.sign_probs)
    assert_allclose(np.diag(results.cov_params()), sds**2)
    draws, count = results.sample(4000, rng=0), 4000
    assert (abs(draws.mean() - params) <= 5 * sds / np.sqrt(count) + 1e-12).all()
    assert ((draws < ends[0]).mean() < 0.04).all()
    assert ((draws <= ends[0]).mean() > 0.012).all()
    assert ((draws > ends[1]).mean() < 0.04).all()
    assert ((draws >= ends[1]).mean() > 0.012).all()


def check_predictions(results, data):
    frame = results.get_prediction(data[:3]).summary_frame()
    assert frame.index.equals(data.index[:3])
    assert_allclose(frame["mean"], results.fittedvalues[:3])
    assert_allclose(results.fittedvalues + results.resid, data.y)
    assert_allclose(results.fittedvalues, results.model.design.variables.exog @ results.params)
    assert (frame.obs_ci_lower < frame.mean_ci_lower).all()
    assert (frame.obs_ci_upper > frame.mean_ci_upper).all()
    for estimator in "hpm", "median":
        assert np.isfinite(results.predict(data, estimator=estimator)).all()
    assert np.isfinite(results.log_score(data[:5]))
    assert results.sample_predictive(data[:2], 3).shape == (3, 2)
    margins, slopes = results.get_margeff().margeff, results.params
    plain = [name for name in ("b", "c", "x0") if name in slopes]
    assert_allclose(margins[plain], slopes[plain])
    if data is WIDE and isinstance(results.prior, priors.ContinuousSpikeSlab):
        return  # Each of the nine rows decides its hypervariances, and would be sampled again.
    checks = results.loo()
    assert checks.index.equals(data.index)
    assert checks.pit.between(0, 1).all()


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("design", DESIGNS)
def test_tables_agree(design, fit):
    results, data = fitted(design, fit)
    check_probabilities(results)
    check_models(results)
    check_coefficients(results)
    check_predictions(results, data)
    if design != "wide" or fit in ("spike", "continuous"):
        # Every term passes a cut near zero, and a stricter cut only takes terms away.
        loose, strict = (results.zcut_model(alpha) for alpha in (1 - 1e-12, 0.10))
        assert set(strict.terms) <= set(loose.terms)
        assert loose.size + len(loose.skipped) == len(results._design.terms)
    text = results.summary().as_text()
    assert "nan" not in text.split()
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("design", "fit"),
    [
        ("factors", "robust, sampled"),
        ("one term", "ssvs"),
        ("constant", "uniform slab"),
        ("pca", "spike"),
    ],
)
def test_every_plot_draws(design, fit):
    results, _ = fitted(design, fit)
    plots = [results.plot_inclusion, results.plot_models, results.plot_size, results.plot_jointness]
    plots += [results.plot_convergence] * (results.method == "mcmc")
    plots.append(lambda ax: results.plot_coefficient(results.params.index[-2], ax=ax))
    for plot in plots:
        figure, ax = plt.subplots()
        assert plot(ax=ax) is figure
        assert ax.has_data()
        plt.close(figure)


def test_changing_a_table_changes_no_result():
    results, _ = fitted("factors", "g")
    names = [
        "params",
        "bse",
        "inclusion_probs",
        "size_probs",
        "sign_probs",
        "joint_inclusion_probs",
        "resid",
    ]
    for name in names:
        table = getattr(results, name)
        before = table.copy()
        table.iloc[:] = 7.0
        assert getattr(results, name).equals(before)


def test_plots_show_no_prior_where_there_is_none():
    results, _ = fitted("factors", "uniform slab")
    for figure in results.plot_size(), results.plot_inclusion():
        labels = [text.get_text() for text in figure.findobj(matplotlib.text.Text)]
        assert not any(label.startswith("Prior") for label in labels)
        plt.close(figure)
