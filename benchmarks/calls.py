"""Every public call on small, tall, wide and factor-heavy data, and on ten times as much."""

import io
import tempfile
import warnings
from functools import partial
from pathlib import Path

import matplotlib
import pandas as pd

import bayesvs
from bayesvs import BayesVarSel, priors
from benchmarks.measure import in_fresh_python, simulated, timed

INPUTS = {
    "small": (60, 8),
    "x10": (600, 8),
    "tall": (20_000, 14),
    "tall x10": (200_000, 14),
    "wide": (300, 60),
    "wide x10": (300, 600),
    "factors": (1000, 4, [3, 4, 5, 8, 12, 30]),
    "fact. x10": (10_000, 4, [30, 40, 50, 80, 120, 300]),
}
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
    priors.SpikeSlab(sigma2=1),
]
# These have no sparse model prior, or factor every column in every sweep.
NARROW_PRIORS = [
    priors.MitchellBeauchamp(10),
    priors.ContinuousSpikeSlab(),
    priors.SpikeSlab("estimate"),
    priors.SSVS(),
]


def calls(data, folder):
    """Each call's label and the call. Those on results include what is computed on first use."""
    sparse, is_narrow = priors.BetaBinomial(), pd.get_dummies(data).shape[1] < 100
    yield "from_formula", partial(BayesVarSel.from_formula, "y ~ .", data)
    yield "from arrays", partial(BayesVarSel, data["y"], data.drop(columns="y"))
    yield "orthogonalize", partial(BayesVarSel.from_formula, "y ~ .", data, orthogonalize="pca")
    model = BayesVarSel.from_formula("y ~ .", data)
    fit = partial(model.fit, rng=0)
    yield "fit", fit
    yield "fit, mcmc", partial(fit, method="mcmc")
    yield (
        "fit, treatment",
        partial(BayesVarSel.from_formula("y ~ .", data, treatment="x0").fit, rng=0),
    )
    for prior in PRIORS:
        yield f"{type(prior).__name__} {getattr(prior, 'scope', '')}", partial(fit, prior, sparse)
    for prior in NARROW_PRIORS * is_narrow:
        yield f"{type(prior).__name__} {getattr(prior, 'gamma', '')}", partial(fit, prior)

    results, path = fit(), Path(folder) / "results"
    yield "summary", lambda: str(results.summary())
    yield "summary as LaTeX", lambda: results.summary().as_latex()
    yield "conf_int", partial(results.conf_int, 0.1)
    for name in "cov_params", "top_models", "best_subsets", "jointness", "predict", "loo", "sample":
        yield name, getattr(results, name)
    yield "intervals, 50 rows", lambda: results.get_prediction(data[:50]).summary_frame()
    yield "log_score, 50 rows", partial(results.log_score, data[:50])
    yield "refit", results.hpm.refit
    yield "save", partial(results.save, path)
    yield "load", partial(bayesvs.load, path)
    two = {"g": priors.GPrior(), "hyper-g": priors.HyperG()}
    yield "compare_priors, 2", lambda: str(model.compare_priors(two, rng=0).summary())
    yield "prior_path, 2", partial(model.prior_path, priors.GPrior, [100, 1000], rng=0)
    yield "cross_validate, 3", partial(model.cross_validate, folds=3, rng=0)
    for name in "plot_inclusion", "plot_models", "plot_size", "plot_jointness":
        yield name, partial(draw, getattr(results, name))
    yield "plot_coefficient", partial(draw, partial(results.plot_coefficient, "x0"))
    yield "plot_convergence", partial(draw, fit(method="mcmc", mcse=0.02).plot_convergence)


def draw(plot):
    from matplotlib import pyplot

    figure = plot()
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def run(data_folder):
    matplotlib.use("Agg")
    columns = {}
    # The first pass only compiles and imports.
    for label, shape in [("small", INPUTS["small"]), *INPUTS.items()]:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="default"):
            data = simulated(*shape, seed=2)
            columns[label] = {name: timed(call)[0] * 1e3 for name, call in calls(data, folder)}
    print("Milliseconds:")
    print(pd.DataFrame(columns).to_string(float_format="{:,.0f}".format, na_rep="-"))
    for statement in "import bayesvs", "from bayesvs import BayesVarSel":
        print(f"{statement}: {in_fresh_python(statement)[0] * 1e3:,.0f} ms, with Python's start")
