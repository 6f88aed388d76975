"""Leave-one-out checks, cross-validation, jointness and comparisons, worked out the long way."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesvs import BayesVarSel, datasets, priors

HALD = datasets.load_hald()
MODEL = BayesVarSel.from_formula("y ~ .", HALD)
WEIGHTS = np.linspace(0.5, 2, len(HALD))


def left_out(kind, row, w):
    """Each model's log weight and prediction for the row, fitted without it.

    The prior stays that of all rows: their scaling, and their X'X or error variance.
    """
    y, x, n = HALD.y.to_numpy(), HALD.drop(columns="y").to_numpy(float), len(HALD)
    x = x - np.average(x, axis=0, weights=w)
    x = np.column_stack([np.ones(n), x / np.sqrt(w @ x**2 / n)])
    rest, fits = np.arange(n) != row, []
    for held in product([False, True], repeat=4):
        z, k = x[:, [True, *held]], sum(held)
        precision = np.zeros((k + 1, k + 1))  # in units of 1 / sigma^2
        if kind == "g":
            precision[1:, 1:] = (z.T * w @ z)[1:, 1:] / 10
        if kind == "spike":
            precision[1:, 1:] = np.eye(k) * 6 / 10
        gram, along = z[rest].T * w[rest] @ z[rest] + precision, z[rest].T @ (w * y)[rest]
        beta = np.linalg.solve(gram, along)
        rss, log_weight = w[rest] @ y[rest] ** 2 - beta @ along, -np.linalg.slogdet(gram)[1] / 2
        dof = n - 2 - k * (kind == "flat")
        if kind == "flat":
            log_weight += k * np.log(np.sqrt(np.pi) / 10) + special.gammaln(dof / 2)
        else:
            log_weight += np.linalg.slogdet(precision[1:, 1:])[1] / 2
        log_weight -= rss / 12 if kind == "spike" else dof / 2 * np.log(rss)
        variance, dof = (6, 1e9) if kind == "spike" else (rss / dof, dof)
        spread = variance * (1 / w[row] + z[row] @ np.linalg.solve(gram, z[row]))
        fits.append((log_weight, y[row] - z[row] @ beta, np.sqrt(spread), dof))
    return np.transpose(fits)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("flat", (priors.MitchellBeauchamp(10),)),
        ("spike", (priors.SpikeSlab(10, rescaled=False, sigma2=6.0),)),
        ("g", (priors.GPrior(10), priors.Uniform())),
    ],
)
def test_loo_equals_leaving_each_row_out(kind, given, weights):
    checks = BayesVarSel.from_formula("y ~ .", HALD, weights=weights).fit(*given).loo()
    for row in range(len(HALD)):
        logs, errors, scales, dof = left_out(kind, row, np.ones(13) if weights is None else weights)
        law = stats.t(dof, scale=scales)
        parts = [law.pdf(errors), errors, errors**2 + law.var(), law.cdf(errors)]
        found = checks.loc[row, ["cpo", "residual", "mse", "pit"]]
        assert_allclose(found, parts @ special.softmax(logs), rtol=1e-5)


def test_a_row_that_alone_decides_a_coefficient_has_no_check():
    model = BayesVarSel.from_formula("y ~ .", HALD.assign(d=np.eye(13)[4]), always="d")
    assert model.fit().loo().cpo.isna().tolist() == [row == 4 for row in range(13)]


def test_prior_path_on_hald():
    path = MODEL.prior_path(priors.MitchellBeauchamp, [1, 10, 100, 1000])
    assert path.entropy.index.name == "gamma"
    assert_allclose(path.entropy, [0.5857, 1.7093, 1.2535, 0.6874], atol=1e-4)
    assert_allclose(path.expected_size, [3.8559, 3.1356, 2.2374, 2.0264], atol=1e-4)
    assert_allclose(path.cv_error, [4.8075, 4.6267, 4.5424, 4.6176], atol=1e-4)
    assert_allclose(1 - path.inclusion_probs.loc[10], [0.0423, 0.1275, 0.4459, 0.2487], atol=1e-4)


def test_either_prior_can_vary_while_the_other_is_held():
    expected = MODEL.fit(priors.GPrior(5), priors.Bernoulli(0.2)).inclusion_probs
    paths = [
        MODEL.prior_path(priors.Bernoulli, [0.2], prior=priors.GPrior(5)),
        MODEL.prior_path(priors.GPrior, [5], model_prior=priors.Bernoulli(0.2)),
        MODEL.prior_path(lambda g: (priors.GPrior(g), priors.Bernoulli(0.2)), [5]),
    ]
    for path in paths:
        assert_allclose(path.inclusion_probs.iloc[0], expected)


def test_a_comparison_prints_table_1():
    table = pd.read_csv(Path(__file__).parents[1] / "reference/table1.csv", index_col="term")
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    comparison = model.compare_priors({g: priors.SpikeSlab(g, False) for g in (1, 10, "n")})
    lines = [line.split() for line in comparison.summary().as_text().splitlines()]
    for term, row in table.iterrows():
        cells = [f"{'*' * row[f'hpm_{g}']}{row[f'printed_p_{g}']:.3f}" for g in (1, 10, "n")]
        assert [term, *cells] in lines


def test_the_standard_comparison_is_one_table():
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    comparison = model.compare_priors()
    lines = comparison.summary().as_text().splitlines()
    assert max(map(len, lines)) <= 80
    assert sum(line.startswith("abdomen") for line in lines) == 1
    assert_allclose(comparison.inclusion_probs["Robust"], model.fit().inclusion_probs)


def test_cross_validation_selects_afresh_in_each_fold():
    data = HALD.assign(w=WEIGHTS)
    scores = BayesVarSel.from_formula("y ~ .", data, weights="w").cross_validate(folds=13, rng=0)
    rows = {name: [] for name in scores.index}
    for row in data.index:
        train, test = data.drop(row), data.loc[[row]]
        results, y = BayesVarSel.from_formula("y ~ .", train, weights="w").fit(), test.y.item()
        for name in "bma", "hpm", "median":
            prediction = results.get_prediction(test, "w", name)
            low, high = prediction.conf_int(obs=True).iloc[0]
            error = y - prediction.predicted_mean.item()
            rows[name].append((error, low < y < high, results.log_score(test, "w", name)))
        ols = smf.wls("y ~ x1 + x2 + x3 + x4", train, weights=train.w).fit()
        full = ols.get_prediction(test, weights=test.w.to_numpy())
        law = stats.t(ols.df_resid, full.predicted_mean[0], full.se_obs[0])
        rows["full"].append((y - law.mean(), abs(law.cdf(y) - 0.5) < 0.475, law.logpdf(y)))
    for name, values in rows.items():
        errors, covered, logs = np.transpose(values)
        rmse = np.sqrt(np.average(errors**2, weights=WEIGHTS))
        assert_allclose(scores.loc[name], [rmse, covered.mean(), logs.mean()], rtol=1e-6)


@pytest.mark.parametrize(("method", "tolerance"), [("enumerate", 1e-7), ("mcmc", 0.02)])
def test_jointness_from_the_table_of_all_models(method, tolerance):
    models = MODEL.fit().top_models(16)
    pairs = MODEL.fit(method=method, rng=0).jointness()
    assert pairs.doppelhofer_weeks.dropna().is_monotonic_decreasing
    pairs = pairs.set_index(["term1", "term2"])
    for pair in combinations(MODEL.terms, 2):
        held = [np.array([term in terms for terms in models.terms]) for term in pair]
        neither, second, first, both = models.prob.groupby(held).sum()
        assert_allclose(pairs.joint_prob[pair], both, atol=tolerance)
        if method == "enumerate":
            odds_ratio = both * neither / (first * second)
            assert_allclose(pairs.doppelhofer_weeks[pair], np.log(odds_ratio), atol=1e-5)
            assert_allclose(pairs.ley_steel[pair], both / (first + second))


def test_sampled_jointness_gives_no_figure_for_a_term_that_is_all_but_certain():
    model = BayesVarSel.from_formula("y ~ .", datasets.load_diabetes())
    results = model.fit(priors.GPrior(), method="mcmc", rng=0)
    exact, sampled = (
        fit.jointness().set_index(["term1", "term2"]).doppelhofer_weeks
        for fit in (model.fit(priors.GPrior()), results)
    )
    assert sampled["bp"].isna().all()
    assert sampled.count() >= 15
    assert (sampled - exact).abs().max() < 0.7
