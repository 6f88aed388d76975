"""Every public call on small, tall, wide, panel and binary data, and on ten times as much."""

import io
import tempfile
import warnings
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
import pandas as pd
import statsmodels.api as sm

import bayesvs
from bayesvs import BayesVarSel, priors
from benchmarks.measure import in_fresh_python, simulated, timed


class Input(NamedTuple):
    rows: int
    numeric: int
    factors: tuple = ()
    firms: int = 0
    family: str | None = None

    def made(self):
        """The data, and the roles that go with them."""
        data = simulated(self.rows, self.numeric, self.factors, seed=2)
        if self.family:
            return data.assign(y=1.0 * (data["y"] > 0.5)), {"family": self.family}
        if not self.firms:
            return data, {}
        year, firm = np.divmod(np.arange(self.rows), self.firms)
        data = data.assign(y=data["y"] + np.sin(firm) + year / 10, firm=firm, year=year)
        return data, {"absorb": "firm + year"}


# Each input is followed by its tenfold, which is fitted under the default prior only.
INPUTS = {
    "small": Input(60, 8),
    "small x10": Input(600, 8),
    "tall": Input(20_000, 14),
    "tall x10": Input(200_000, 14),
    "wide": Input(300, 60),
    "wide x10": Input(300, 600),
    "factors": Input(1000, 4, (3, 4, 5, 8, 12, 30)),
    "factors x10": Input(10_000, 4, (30, 40, 50, 80, 120, 300)),
    "panel": Input(10_000, 12, firms=1000),
    "panel x10": Input(100_000, 12, firms=10_000),
    "binary": Input(1500, 12, family="logit"),
    "binary x10": Input(15_000, 12, family="logit"),
}
QUICK = "small", "wide", "panel", "binary"
PRIORS = [
    priors.GPrior(),
    priors.ZellnerSiow(),
    priors.HyperG(),
    priors.HyperGN(),
    priors.Intrinsic(),
    priors.EmpiricalBayes("local"),
    priors.EmpiricalBayes("global"),
    priors.BIC(),
    priors.AIC(),
]
# These are for independent errors. They have no sparse model prior, or factor every column in
# every sweep.
NARROW_PRIORS = [
    priors.MitchellBeauchamp(10),
    priors.ContinuousSpikeSlab(),
    priors.SpikeSlab("estimate"),
    priors.SSVS(),
]
PLOTS = "inclusion", "models", "size", "jointness", "coefficients", "residuals"


def fits(data, roles, quick):
    """Each way to build and fit a model: its label and the call."""
    model_with = partial(BayesVarSel.from_formula, "y ~ .", data, **roles)
    yield "from_formula", model_with
    if "absorb" not in roles:
        yield "from arrays", partial(BayesVarSel, data["y"], data.drop(columns="y"), **roles)
    model = model_with()
    fit = partial(model.fit, rng=0)
    yield "fit", fit
    yield "fit, treatment", lambda: model_with(treatment="x0").fit(rng=0).treatment_effect
    if model.design.n_columns < len(data) / 2:
        yield "fit, HC3", partial(fit, cov_type="HC3")
        clusters = np.arange(len(data)) % 40
        yield "fit, clustered", lambda: model_with(cluster=clusters).fit(rng=0)
    yield "cross_validate, 3", partial(model.cross_validate, folds=3, rng=0)
    two = {"g": priors.GPrior(), "hyper-g": priors.HyperG()}
    yield "compare_priors, 2", lambda: str(model.compare_priors(two, rng=0).summary())
    yield "prior_path, 2", partial(model.prior_path, priors.GPrior, [100, 1000], rng=0)
    if quick:
        return
    yield "fit, mcmc", partial(fit, method="mcmc")
    yield "plot_convergence", partial(draw, fit(method="mcmc", mcse=0.02).plot_convergence)
    sparse, is_narrow = priors.Parsimonious(), model.design.n_columns < 100
    for prior in PRIORS:
        yield f"{type(prior).__name__} {getattr(prior, 'scope', '')}", partial(fit, prior, sparse)
    if roles:
        return
    yield "SpikeSlab", partial(fit, priors.SpikeSlab(sigma2=1), sparse)
    for prior in NARROW_PRIORS * is_narrow:
        yield f"{type(prior).__name__} {getattr(prior, 'gamma', '')}", partial(fit, prior)
    yield "orthogonalize", partial(model_with, orthogonalize="pca")
    if is_narrow:
        instrumented = data.assign(z=data["x0"] + np.sin(np.arange(len(data))))
        model = BayesVarSel.from_formula("y ~ .", instrumented, treatment="x0", instruments="z")
        yield "fit, instruments", partial(model.fit, rng=0)


def follow_ups(data, roles, path):
    """Each call on the results. Its time includes what is computed on first use."""
    results = BayesVarSel.from_formula("y ~ .", data, **roles).fit(rng=0)
    yield "summary", lambda: str(results.summary())
    yield "summary as LaTeX", lambda: results.summary().as_latex()
    yield "summary_frame", partial(results.summary_frame, standardized=True)
    yield "summary_col", lambda: bayesvs.summary_col([results, results.hpm]).as_latex()
    yield "conf_int", partial(results.conf_int, 0.1)
    for name in "cov_params", "top_models", "best_subsets", "jointness", "predict", "sample":
        yield name, getattr(results, name)
    for name in "inclusion_bayes_factors", "conditional_params", "best_predictive_model":
        yield name, partial(attrgetter(name), results)
    if not roles:
        yield "loo", results.loo
    yield "contrast", partial(results.contrast, "x0 - x1")
    yield "get_margeff", lambda: str(results.get_margeff().summary())
    yield "intervals, all rows", lambda: results.get_prediction(data).summary_frame()
    yield "log_score, all rows", partial(results.log_score, data)
    yield "sample_predictive, 50", partial(results.sample_predictive, data[:50])
    yield "hpm.predict", results.hpm.predict
    yield "refit", results.hpm.refit
    yield "save", partial(results.save, path)
    yield "load", partial(bayesvs.load, path)
    for name in PLOTS:
        yield f"plot_{name}", partial(draw, getattr(results, f"plot_{name}"))
    for name in "plot_coefficient", "plot_effect":
        yield name, partial(draw, partial(getattr(results, name), "x0"))


def draw(plot):
    from matplotlib import pyplot

    figure = plot()
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def one_regression(data, family):
    """The yardstick: statsmodels on the same candidates, with no fixed effects."""
    exog = pd.get_dummies(data.filter(regex=r"^[xf]\d"), drop_first=True, dtype=float)
    model = (sm.Logit if family else sm.OLS)(data["y"], sm.add_constant(exog))
    return model.fit(disp=False).bse


def milliseconds(shape, quick):
    data, roles = shape.made()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        times = {"(one regression)": timed(partial(one_regression, data, shape.family))[0]}
        for calls in fits(data, roles, quick), follow_ups(data, roles, Path(folder) / "results"):
            times |= {name: timed(call)[0] for name, call in calls}
    return pd.Series(times) * 1e3


def run(data_folder, quick=False):
    matplotlib.use("Agg")
    # A first pass only compiles and imports.
    for shape in Input(60, 8), Input(100, 4, firms=20), Input(100, 12, family="logit"):
        milliseconds(shape, quick)
    labels = QUICK if quick else INPUTS
    table = pd.concat(
        {label: milliseconds(INPUTS[label], quick or "x10" in label) for label in labels}, axis=1
    )
    print("Milliseconds:")
    print(table.to_string(float_format="{:,.0f}".format, na_rep="-"))
    if quick:
        return
    # Calls of a few milliseconds are too noisy for a ratio.
    growth = table.iloc[:, 1::2] / table.iloc[:, ::2].clip(lower=20).to_numpy()
    print("The steepest growth at ten times the size:")
    print(growth.unstack().nlargest(8).to_string(float_format="{:.0f} x".format))
    for statement in "import bayesvs", "from bayesvs import BayesVarSel":
        print(f"{statement}: {in_fresh_python(statement)[0] * 1e3:,.0f} ms, with Python's start")


def run_quick(data_folder):
    """The smaller inputs under the default prior."""
    run(data_folder, quick=True)
