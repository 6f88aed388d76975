"""Margins, contrasts and curves, against arithmetic on the coefficients and on their draws."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

import bayesvs
from bayesvs import BayesVarSel, DataError, FormulaError, priors

N = 400
rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(N, 3)), columns=["x", "z", "noise"]).assign(
    p=rng.lognormal(size=N),
    d=rng.integers(2, size=N),
    g=rng.choice(list("abc"), N),
    k=rng.integers(1, 4, N),
    firm=np.arange(N) % 20,
)
ETA = DATA.eval("0.6 * x + 0.15 * x**2 + 0.3 * log(p) + 0.5 * d + 0.15 * d * z") - 0.5
DATA["y"] = ETA + 0.3 * (DATA.g == "b") + rng.normal(size=N)
DATA["event"] = 1 * (rng.uniform(size=N) < special.expit(1.5 * ETA))
DATA["visits"] = rng.poisson(np.exp(ETA / 2))
TERMS = "x + I(x^2) + log(p) + d * z + g + noise"
COLUMNS = ["mean", "sd", "ci_lower", "ci_upper"]


def fit(formula, *given, data=DATA, **roles):
    return BayesVarSel.from_formula(formula, data, **roles).fit(*given, n_jobs=1)


@pytest.fixture(scope="module")
def linear():
    return fit(f"y ~ {TERMS}")


@pytest.mark.parametrize(
    ("at", "x", "inverse_p", "z"),
    [
        ("overall", DATA.x.mean(), (1 / DATA.p).mean(), DATA.z.mean()),
        ("mean", DATA.x.mean(), 1 / DATA.p.mean(), DATA.z.mean()),
        ("median", DATA.x.median(), 1 / DATA.p.median(), DATA.z.median()),
        ({"x": 7, "z": -1, "g": "c"}, 7, (1 / DATA.p).mean(), -1),
    ],
)
def test_linear_margins_are_contrasts(linear, at, x, inverse_p, z):
    by_hand = {
        "x": f"x + {2 * x} * I(x^2)",
        "p": f"{inverse_p} * log(p)",
        "d": f"d + {z} * d:z",
        "z": f"z + {DATA.d.mean()} * d:z",
        "g[T.b]": "g[T.b]",
        "g[T.c]": "g[T.c]",
        "noise": "noise",
    }
    frame, expected = linear.get_margeff(at).summary_frame(), linear.contrast([*by_hand.values()])
    assert set(frame.index) == set(by_hand)
    assert_allclose(frame.loc[list(by_hand)], expected[COLUMNS], rtol=1e-6, atol=1e-9)


def test_contrasts_agree_with_draws(linear):
    draws = linear.sample(100_000, rng=0)
    values = {
        "x - 2*d": draws.x - 2 * draws.d,
        "z + noise": draws.z + draws.noise,
        "g[T.b] - g[T.c]": draws["g[T.b]"] - draws["g[T.c]"],
        "z + 0.05": draws.z + 0.05,
        "Intercept + x - 0.1": draws.Intercept + draws.x - 0.1,
    }
    table = linear.contrast("x - 2*d, z + noise, g[T.b] = g[T.c], z = -0.05, Intercept + x = .1")
    assert table.index.tolist() == list(values)
    for name, drawn in values.items():
        expected = [drawn.mean(), drawn.std(), *drawn.quantile([0.025, 0.975])]
        assert_allclose(table.loc[name, COLUMNS], expected, atol=0.06 * drawn.std())
        assert_allclose(table.loc[name][4:], [(drawn > 0).mean(), (drawn == 0).mean()], atol=0.005)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(weights=st.lists(st.integers(-3, 3), min_size=10, max_size=10).filter(any))
def test_a_contrast_follows_the_covariance_and_mirrors_its_negative(linear, weights):
    plus, minus = linear.contrast(np.array([weights, np.negative(weights)])).to_numpy()
    assert_allclose(plus[0], linear.params @ weights, atol=1e-12)
    assert_allclose(plus[1] ** 2, weights @ linear.cov_params() @ weights)
    assert_allclose(plus[2:4], -minus[3:1:-1], atol=1e-3 * plus[1])
    assert_allclose(plus[4] + minus[4] + plus[5], 1, atol=1e-6)


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize(
    ("family", "response"), [("logit", "event"), ("probit", "event"), ("poisson", "visits")]
)
def test_margins_of_one_model_are_statsmodels(family, response, at):
    formula, fixed = f"{response} ~ d + x + z + p", {"dispersion": 1} if family == "poisson" else {}
    results = fit(formula, priors.BIC(), priors.Bernoulli(1), family=family, **fixed)
    theirs = getattr(smf, family)(formula, DATA).fit(disp=False).get_margeff(at, dummy=True)
    ours = results.get_margeff(at)
    assert np.max(abs(ours.margeff - theirs.margeff) / theirs.margeff_se) < 0.1
    assert_allclose(ours.margeff_se, theirs.margeff_se, rtol=0.03)


@pytest.mark.parametrize(("family", "response"), [("logit", "event"), ("poisson", "visits")])
def test_averaged_margins_and_curves_agree_with_draws(family, response):
    results = fit(f"{response} ~ x + I(x^2) + d * z", data=DATA[:150], family=family)
    b, link = results.sample(30_000, rng=1), results._problem.family
    x, d, z = (DATA[name].to_numpy(float)[:150, None] for name in "xdz")
    b = {name: column.to_numpy() for name, column in b.items()}

    def eta(x, d):
        return (
            b["Intercept"]
            + b["x"] * x
            + b["I(x^2)"] * x**2
            + (b["d"] + b["d:z"] * z) * d
            + b["z"] * z
        )

    slopes = link.mean_slope(eta(x, d))
    frame, curve = results.get_margeff().summary_frame(), results._effect_curve("x", "d").iloc[-9]
    for found, values in [
        (frame.loc["x"], slopes * (b["x"] + 2 * b["I(x^2)"] * x)),
        (frame.loc["z"], slopes * (b["z"] + b["d:z"] * d)),
        (frame.loc["d"], link.mean(eta(x, 1)) - link.mean(eta(x, 0))),
        (curve.drop(["value", "by"]), link.mean(eta(curve.value, curve.by))),
    ]:
        drawn = values.mean(axis=0)
        assert abs(found["mean"] - drawn.mean()) < 0.04 * drawn.std()
        assert abs(found.get("sd", drawn.std()) / drawn.std() - 1) < 0.04
        for end, level in (found.ci_lower, 0.025), (found.ci_upper, 0.975):
            assert (drawn < end).mean() - 0.005 < level < (drawn <= end).mean() + 0.005


@pytest.mark.parametrize("absorb", [None, "firm"])
def test_slopes_and_curves_follow_the_predictions(absorb):
    results = fit("y ~ bs(x, df=4) + poly(z, 2) + sqrt(p):d + C(k)", absorb=absorb)
    frame, inner = (
        results.get_margeff().summary_frame(),
        DATA.x.clip(*DATA.x.quantile([1e-6, 1 - 1e-6])),
    )
    for name, values in ("x", inner), ("z", DATA.z), ("p", DATA.p):
        low, high = (results.predict(DATA.assign(**{name: values + h})) for h in (-1e-6, 1e-6))
        assert_allclose(frame["mean"][name], (high - low).mean() / 2e-6, rtol=1e-5)
    low, high = (results.predict(DATA.assign(k=k)).mean() for k in (1, 3))
    assert_allclose(frame["mean"]["k[T.3]"], high - low)
    assert_allclose(results._effect_curve("k")["mean"].iloc[[0, 2]], [low, high])
    assert ("Intercept" in results.params) == (absorb is None)


@pytest.mark.parametrize(
    ("formula", "treatment", "label", "by_hand"),
    [
        ("y ~ x + z", "d", "d", "d"),
        ("y ~ x + d * p", "d", "d", f"d + {DATA.p.mean()} * d:p"),
        ("y ~ z + I(x^2)", "x", "x", f"x + {2 * DATA.x.mean()} * I(x^2)"),
        ("y ~ x + z", "C(k)", "k[T.2]", "C(k)[T.2]"),
        ("y ~ x + k * log(p)", "log(p)", "log(p)", f"log(p) + {DATA.k.mean()} * k:log(p)"),
        ("y ~ d + z + d:z:p", "d:z", "d:z", f"d:z + {DATA.p.mean()} * d:z:p"),
    ],
)
def test_the_treatment_effect_counts_every_term_that_holds_it(formula, treatment, label, by_hand):
    results = fit(formula, treatment=treatment)
    expected = results.contrast(by_hand)[COLUMNS].iloc[0]
    assert_allclose(results.treatment_effect.loc[label], expected, rtol=1e-6)


def test_a_treatment_effect_through_a_link_is_its_margin():
    results = fit("event ~ x + z", treatment="d", family="probit")
    assert_frame_equal(results.treatment_effect, results.get_margeff(variables="d").summary_frame())


def test_grouping_trials_changes_no_margin():
    cells = (
        DATA.groupby(["d", "k"])
        .event.agg(["sum", "size"])
        .reset_index()
        .eval("rest = size - `sum`")
    )
    grouped = fit("cbind(sum, rest) ~ d + k", data=cells, family="logit").get_margeff()
    single = fit("event ~ d + k", family="logit").get_margeff()
    assert np.max(abs(grouped.margeff - single.margeff) / single.margeff_se) < 0.02


def test_effects_from_a_file_and_in_print(linear, tmp_path):
    linear.save(tmp_path / "fit.npz")
    effects = bayesvs.load(tmp_path / "fit.npz").get_margeff({"z": 1.5})
    assert_frame_equal(effects.summary_frame(), linear.get_margeff({"z": 1.5}).summary_frame())
    assert "z = 1.5" in str(effects.summary())
    awkward = fit("y ~ x + `<b>&_`", data=DATA.rename(columns={"z": "<b>&_"})).get_margeff()
    assert "<b>&" not in awkward.summary().as_html() + awkward.summary().as_latex()


@pytest.mark.parametrize(
    ("terms", "arguments", "error", "message"),
    [
        ("x + z", {"variables": "Z"}, FormulaError, "no variable 'Z'. Did you mean 'z'"),
        ("x + z", {"at": {"y": 1}}, FormulaError, "no variable 'y'"),
        ("x + z", {"dummy": True, "method": "eyex"}, TypeError, "take logs"),
        ("x + z", {"at": "all"}, ValueError, "at must be"),
        ("x + z", {"at": {"x": [1, 2]}}, ValueError, "one finite number for 'x'"),
        ("x + g", {"at": {"g": "q"}}, DataError, "no level 'q'"),
        ("bs(x, df=4) + z", {"at": {"x": 50}, "variables": "z"}, ValueError, "bs"),
        ("log(p) + z", {"at": {"p": -1}}, ValueError, "log"),
        ("I(x > 0) + z", {}, FormulaError, "cannot be differentiated with respect to 'x'"),
        ("x + floor(x)", {}, FormulaError, "cannot be differentiated"),
        ("floor(k) + z", {}, FormulaError, "cannot be differentiated"),
        ("sqrt(k - 1) + z", {}, FormulaError, "infinitely steep"),
    ],
)
def test_margins_that_cannot_be_given(terms, arguments, error, message):
    with pytest.raises(error, match=message):
        fit(f"y ~ {terms}").get_margeff(**arguments)


@pytest.mark.parametrize(
    ("hypotheses", "message"),
    [
        ("x - noize", "no coefficient 'noize'. Did you mean 'noise'"),
        ("xx - z", "no coefficient 'xx'"),
        ("x * z", "cannot be read"),
        ([1, 2], "a weight for each of the 10"),
        ([np.nan] * 10, "finite"),
    ],
)
def test_contrasts_that_cannot_be_read(linear, hypotheses, message):
    with pytest.raises(FormulaError, match=message):
        linear.contrast(hypotheses)


def test_a_contrast_takes_patsys_spelling(linear):
    assert_frame_equal(linear.contrast("x + 2*I(x ** 2)"), linear.contrast(["x + 2*I( x^2 )"]))
    assert linear.contrast("I(x**2)")["mean"].item() == pytest.approx(linear.params["I(x^2)"])
    with pytest.raises(FormulaError, match="empty"):
        linear.contrast("")


def test_habits_of_prediction_work_or_point(linear):
    assert linear.predict(DATA[:2], transform=True).equals(linear.predict(DATA[:2]))
    with pytest.raises(TypeError, match="which='linear'"):
        linear.hpm.predict(DATA[:2], linear=True)
    with pytest.raises(AttributeError, match="predicted_mean"):
        _ = linear.get_prediction(DATA[:2]).predicted


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x + I(x > 0)*h", None), ("event ~ x + g*h", "logit")]
)
@pytest.mark.filterwarnings("ignore:Inclusion probability 0")
def test_a_treatment_is_averaged_over_the_levels_that_show_it(formula, family):
    can_be_treated = DATA.g != "c" if family else DATA.x > 0
    data = DATA.assign(h=np.where((DATA.d == 1) & can_be_treated, "v", "u"))
    results = fit(formula, data=data, treatment="h", family=family)
    shown = data[can_be_treated]
    by_hand = (results.predict(shown.assign(h="v")) - results.predict(shown.assign(h="u"))).mean()
    effect = results.treatment_effect
    assert effect["mean"].item() == pytest.approx(by_hand, abs=0.02 * effect["sd"].item())
    assert effect.attrs["shares"] == {"h[T.v]": pytest.approx(len(shown) / N)}
    assert "h[T.v]: Model average" in str(results.summary())


def test_a_row_without_trials_has_a_mean_and_no_observation():
    data = DATA.assign(failures=DATA.k - 1)
    results, is_empty = (
        fit("cbind(event, failures) ~ x", data=data, family="logit"),
        (DATA.event + DATA.k == 1),
    )
    table = results.get_prediction(data).summary_frame()
    assert table["mean"].notna().all() and table["obs_se"].isna().equals(is_empty)
    assert results.sample_predictive(data, 2).isna().all().equals(is_empty)
    assert results.log_score(data) == pytest.approx(results.log_score(data[~is_empty]))


def test_slopes_that_cancel_agree_with_many_draws():
    results = fit("visits ~ abs(x) + p", family="poisson")
    draws = results.sample(8000, rng=0).to_numpy()
    rates = np.exp(draws @ np.array([np.ones(N), DATA.x.abs(), DATA.p]))
    slopes = draws[:, 1] * (rates @ np.sign(DATA.x.to_numpy())) / N
    expected = slopes.mean(), slopes.std(), *np.quantile(slopes, [0.025, 0.975])
    found = results.get_margeff().summary_frame().loc["x"]
    assert_allclose(found, expected, atol=0.2 * slopes.std())


PANEL = DATA.assign(
    year=np.arange(N) // 100,
    size=1.0 + DATA.firm % 7,
    age=DATA.firm % 3 + np.arange(N) // 100,
    kind=np.where(DATA.firm < 5, "w", np.where(DATA.d == 1, "v", "u")),
)


@pytest.mark.parametrize(
    ("terms", "always", "lost", "rows"),
    [
        ("x + size | firm", None, "size", ["x"]),
        ("x + log(size) | firm", None, "size", ["x"]),
        ("x + size:x | firm", None, "size", ["x"]),
        ("x + size:x", "C(firm)", "size", ["x"]),
        ("x + size", "C(firm)", "size", ["x"]),
        ("x | firm + year", "size:C(year)", "year", ["x"]),
        ("x + I(age^2) | firm + year", None, "age", ["x"]),
        ("x + age + C(year) | firm", None, "age", ["x"]),
        ("x + size + kind | firm", None, "size", ["x", "kind[T.v]"]),
        ("x + I(2 * x) + size | firm", None, "size", ["x"]),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesvs.DataWarning")
def test_what_the_fixed_effects_take_up_has_no_effect(terms, always, lost, rows):
    results = fit(f"y ~ {terms}", data=PANEL, always=always)
    assert list(results.get_margeff().margeff.index) == rows
    with pytest.raises(DataError, match=f"'{lost}' is not identified.*firm"):
        results.get_margeff(variables=["x", lost])
    with pytest.raises(DataError, match="not identified"):
        results.plot_effect(lost)


@pytest.mark.filterwarnings("ignore::bayesvs.DataWarning")
def test_a_level_of_the_treatment_that_the_effects_take_up_is_nan():
    results = fit("y ~ x | firm", data=PANEL, treatment="kind")
    assert results.treatment_effect["mean"].isna().tolist() == [False, True]
    assert "not identified" in str(results.summary())


@pytest.mark.parametrize(
    ("formula", "treatment", "family"),
    [
        ("y ~ d * z + x", "d", None),
        ("event ~ d * g * z", "d", "logit"),
        ("event ~ C(k) * x + z", "C(k)", "probit"),
        ("y ~ x + I(x ** 2) + g + g:x + z", "x", None),
        ("y ~ p + np.log(p) + z + I(p * z) + center(p):g + g", "p", None),
        ("y ~ np.log(p) * g + x", "np.log(p)", None),
        ("y ~ d:z + d:z:x + x", "d:z", None),
    ],
)
def test_a_patsy_matrix_has_the_formulas_treatment_effect(formula, treatment, family, tmp_path):
    endog, exog = patsy.dmatrices(formula, DATA, return_type="dataframe")
    BayesVarSel(endog, exog, treatment=treatment, family=family).fit().save(tmp_path / "fit")
    results, expected = (
        bayesvs.load(tmp_path / "fit"),
        fit(formula, treatment=treatment, family=family),
    )
    # With a link the draws differ, since the columns come in another order.
    assert_allclose(results.treatment_effect, expected.treatment_effect, 0.02 if family else 1e-4)


@pytest.mark.parametrize(
    ("terms", "treatment"),
    [
        ("d + d:z", "d"),
        ("x + I(x * z)", "x"),
        ("x + I((x - x.mean()) ** 2)", "x"),
        ("center(x) + I(x ** 2)", "center(x)"),
        ("bs(x, df=4)", "bs(x, df=4)"),
        ("np.log(p) + I(np.log(p) ** 2)", "np.log(p)"),
    ],
)
def test_a_patsy_matrix_that_lacks_a_variable_has_no_treatment_effect(terms, treatment):
    exog = patsy.dmatrix(f"{terms} + noise", DATA)
    results = BayesVarSel(DATA.y, exog, treatment=treatment).fit()
    assert results.treatment_effect.isna().all(axis=None)
    assert "from_formula" in str(results.summary())


def test_an_elasticity_is_averaged_over_its_square():
    results = fit(
        "y ~ log(p) + I(log(p)^2) + x", priors.BIC(), priors.Bernoulli(1), treatment="log(p)"
    )
    by_hand = results.contrast(f"log(p) + {2 * np.log(DATA.p).mean()} * I(log(p)^2)")
    assert_allclose(results.treatment_effect, by_hand[COLUMNS], 1e-6)


def test_a_rescaled_treatment_is_its_variable_in_other_units():
    results = fit("y ~ I(x / 10) + I(x^2) + z", treatment="I(x / 10)")
    expected = 10 * results.get_margeff(variables="x").summary_frame()
    assert_allclose(results.treatment_effect, expected, 1e-6)
