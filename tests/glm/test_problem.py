"""GLMs from a formula to their figures, against statsmodels."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize

from bayesvs import BayesVarSel, DataError, DataWarning, priors
from bayesvs.families import Family
from bayesvs.glm import newton_kernel

TERMS = "a", "b", "g", "a:b"
FULL = priors.BIC(), priors.Bernoulli(1)


def fit(formula, data, *both, family="logit", cov_type=None, **roles):
    model = BayesVarSel.from_formula(formula, data, family=family, **roles)
    return model.fit(*both, cov_type=cov_type, n_jobs=1)


@pytest.mark.parametrize(
    "name, response",
    [
        ("logit", "event"),
        ("probit", "event"),
        ("poisson", "visits"),
        ("negative_binomial", "visits"),
    ],
)
def test_factors_heredity_weights_and_offsets(frame, every_fit, inclusion_of, name, response):
    data = frame.assign(o=np.log(frame.t))
    both = priors.AIC(), priors.Uniform()
    results = fit(f"{response} ~ a * b + g", data, *both, family=name, offset="o", weights="w")
    family = Family(name, results.dispersion, results.alpha)
    weights = data.w / data.w.mean()
    fits = every_fit(response, TERMS, data, family, offset=data.o, var_weights=weights)
    scale = results.dispersion or 1.0
    scores = {held: -one.deviance / scale / 2 - one.df_model for held, one in fits.items()}
    assert results.inclusion_probs.to_dict() == pytest.approx(inclusion_of(scores, TERMS), abs=1e-5)
    assert set(results.aic_model.terms) == set(max(scores, key=scores.get))
    assert results.top_models(10).deviance.min() == pytest.approx(fits[TERMS].deviance)


@pytest.mark.parametrize("name, response", [("probit", "event"), ("poisson", "visits")])
def test_goodness_is_statsmodels(frame, name, response):
    results = fit(f"{response} ~ a + b + g", frame, family=name)
    model = smf.glm(f"{response} ~ a + g", frame, family=Family(name).to_statsmodels())
    ours, theirs = results.submodel(["a", "g"]), model.fit(scale=results.dispersion)
    expected = theirs.aic, theirs.bic_llf, theirs.pseudo_rsquared("mcf")
    assert (ours.aic, ours.bic, ours.rsquared) == pytest.approx(expected, rel=1e-6)


def test_the_full_model_without_an_intercept(frame):
    results = fit("event ~ 0 + a + b", frame, *FULL, family="probit")
    theirs = smf.probit("event ~ 0 + a + b", frame).fit(disp=0)
    assert results.params.to_dict() == pytest.approx(theirs.params.to_dict(), abs=1e-6)
    assert results.bse.to_dict() == pytest.approx(theirs.bse.to_dict(), rel=1e-4)


class Exponential(priors.GMixture):
    tail_power = 6.0

    def log_density(self, design, k, excess):
        return -np.log(design.nobs) - excess / design.nobs


def test_a_users_mixture_and_a_global_g(frame, every_fit, inclusion_of):
    fits = every_fit("event", TERMS, frame, Family("logit"))
    pairs = {held: (one.df_model, one.null_deviance - one.deviance) for held, one in fits.items()}

    def factor(g, k, z):
        return np.exp(z / 2 * g / (1 + g)) / (1 + g) ** (k / 2)

    def mixed(k, z):
        return integrate.quad(lambda g: factor(g, k, z) * np.exp(-g / 240) / 240, 0, np.inf)[0]

    g = optimize.minimize_scalar(
        lambda g: -np.log(sum(factor(g, *pair) for pair in pairs.values())), bounds=(0, 500)
    ).x
    cases = (Exponential(), mixed), (priors.EmpiricalBayes("global"), lambda k, z: factor(g, k, z))
    for prior, evidence in cases:
        expected = inclusion_of({held: np.log(evidence(*p)) for held, p in pairs.items()}, TERMS)
        results = fit("event ~ a * b + g", frame, prior, priors.Uniform())
        assert results.inclusion_probs.to_dict() == pytest.approx(expected, abs=1e-5)


def test_grouping_rows_changes_nothing(frame):
    rows = frame.assign(p=1 * (frame.a > 0), q=1 * (frame.b > 0), r=1 * (frame.c > 0))
    groups = rows.groupby([*"pqr"]).event.agg(["sum", "size"]).reset_index()
    groups = groups.rename(columns={"sum": "events", "size": "n"})
    grouped = fit("cbind(events, n - events) ~ p * q * r", groups)
    pd.testing.assert_frame_equal(
        grouped.summary_frame(), fit("event ~ p * q * r", rows).summary_frame(), atol=1e-4
    )


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(-8, 12), st.integers(0, 99))
def test_units_and_order_change_nothing(frame, power, seed):
    data = frame.assign(y=frame.visits * frame.w)
    moved = data.assign(y=data.y * np.pi**power, a=data.a * 10.0**power, b=data.b + 1e6)
    moved = moved.sample(frac=1, random_state=seed)
    first, second = (fit("y ~ a + b + g", d, family="poisson") for d in (data, moved))
    assert second.inclusion_probs.tolist() == pytest.approx(first.inclusion_probs, abs=1e-5)
    assert second.params["b"] == pytest.approx(first.params["b"], abs=1e-5)


def test_nearly_and_exactly_dependent_columns(frame):
    data = frame.assign(u=frame.a / 2, year=2000 + frame.a / 2, twin=2 * frame.b)
    near, plain = (
        fit(f"event ~ b + {x} + I({x}^2) + I({x}^3)", data, *FULL) for x in ("year", "u")
    )
    assert near.params.iloc[-1] == pytest.approx(plain.params.iloc[-1], rel=1e-4)
    assert near.bse.iloc[-1] == pytest.approx(plain.bse.iloc[-1], rel=1e-4)
    with pytest.warns(DataWarning, match="dependent"):
        twins = fit("event ~ a + b + twin", data)
    assert twins.inclusion_probs["b"] == pytest.approx(twins.inclusion_probs["twin"])
    assert twins.size_probs[3] == 0


def test_counts_without_overdispersion(frame):
    data = frame.assign(y=frame.event + 2)
    poisson, mixed = (fit("y ~ a + b", data, family=f) for f in ("poisson", "negative_binomial"))
    assert (poisson.dispersion, mixed.alpha) == (1, 0)
    assert mixed.params.tolist() == pytest.approx(poisson.params)


def test_overdispersed_counts_admit_little_noise():
    rng, probs = np.random.default_rng(0), []
    for _ in range(12):
        x = rng.normal(size=(300, 6))
        y = rng.poisson(np.exp(1 + 0.5 * x[:, 0]) * rng.gamma(0.5, 2, 300))
        probs.append(BayesVarSel(y, x, family="poisson").fit(n_jobs=1).inclusion_probs[1:])
    assert np.mean(np.array(probs) > 0.5) <= 0.1


@pytest.mark.parametrize(
    "formula, family, always, named",
    [
        ("I(1 * (a + b > 0)) ~ a + b", "probit", None, "'a', 'b' can"),
        ("I(event * (g != 'u')) ~ a + g", "logit", None, ": 'g' can"),
        ("I(visits * (g != 'w')) ~ a + b", "poisson", "g", ": 'g' can"),
        ("I(visits * (g != 'w')) ~ a + g", "negative_binomial", None, ": 'g' can"),
    ],
)
def test_separation_is_named_and_finite(frame, formula, family, always, named):
    with pytest.warns(DataWarning, match=named):
        results = fit(formula, frame, family=family, always=always)
    assert results.params.abs().max() < 30
    assert results.bse.max() < 30
    assert results.inclusion_probs.iloc[-1 if always is None else 0] > 0.95
    assert "Separation by" in str(results.summary())


def test_a_treatment_and_a_pickle(frame):
    results = fit("event ~ b + c + g", frame, treatment="a")
    theirs = smf.logit("event ~ a + b + c + g", frame).fit(disp=0)
    assert abs(results.params["a"] - theirs.params["a"]) < 0.5 * theirs.bse["a"]
    assert str(pickle.loads(pickle.dumps(results)).summary()) == str(results.summary())


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("visits ~ a", {}, "from 0 to 1"),
        ("a ~ b", {"family": "poisson"}, "cannot be negative"),
        ("I(0 * event) ~ a", {}, "constant"),
        ("visits ~ a", {"family": "poisson", "exposure": "b"}, "exposure"),
        ("event ~ a | site", {}, "always"),
        ("event ~ a", {"treatment": "b", "instruments": "c"}, "instruments"),
        ("event ~ a", {"always": "C(pair)"}, "linear probability"),
    ],
)
def test_bad_data(frame, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, frame.assign(pair=np.arange(240) // 2), **options)


@pytest.mark.parametrize("prior", [priors.SpikeSlab(), priors.SSVS(), priors.MitchellBeauchamp(5)])
def test_priors_for_the_linear_model_are_refused(frame, prior):
    with pytest.raises(ValueError, match="linear model only"):
        fit("event ~ a + b", frame, prior)


def test_too_many_models_to_fit_them_all():
    rng = np.random.default_rng(0)
    model = BayesVarSel(rng.integers(2, size=500), rng.normal(size=(500, 25)), family="logit")
    with pytest.raises(ValueError, match=r"at most 2\^24"):
        model.fit(method="enumerate")


def test_a_fit_that_does_not_settle_is_an_error(frame, monkeypatch):
    monkeypatch.setattr(
        newton_kernel, "maximize_likelihoods", lambda *arguments: arguments[4].fill(np.nan)
    )
    with pytest.raises(DataError, match="did not converge"):
        fit("event ~ a + b", frame)


def test_linear_scripts_import_none_of_it():
    code = "import sys, bayesvs.model; sys.exit(any('bayesvs.glm' in m for m in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_huge_counts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = np.round(np.exp(25 + 2 * x[:, 0]) * rng.gamma(2, 0.5, 300))
    results = BayesVarSel(y, x, family="negative_binomial").fit(*FULL)
    # In the limit it is a gamma regression, whose score is that of y over its mean.
    ratios = y / np.exp(results.params.iloc[0] + x @ results.params.iloc[1:]) - 1
    assert np.append(ratios.sum(), ratios @ x) == pytest.approx(0, abs=1e-3)
    assert results.alpha == pytest.approx(0.5, rel=0.2)


def test_a_fold_without_events_says_so(frame):
    model = BayesVarSel.from_formula("I(1 * (site == 3)) ~ a", frame, family="logit")
    fold = np.flatnonzero(frame.site > 9), np.flatnonzero(frame.site <= 9)
    with pytest.raises(DataError, match="0 in every row"):
        model.cross_validate(folds=[fold, fold])
