"""Everyday fits, beside statsmodels' OLS."""

import tempfile
from contextlib import suppress
from functools import partial

import numpy as np
import statsmodels.formula.api as smf

from bayesvs import BayesVarSel, datasets
from benchmarks.measure import in_fresh_python, report, seconds, simulated

SCRIPT = """
from bayesvs import BayesVarSel, datasets
str(BayesVarSel.from_formula({formula!r}, datasets.load_bodyfat()).fit().summary())
"""
OLS_SCRIPT = """
import statsmodels.formula.api as smf
from bayesvs import datasets
str(smf.ols({formula!r}, datasets.load_bodyfat()).fit().summary())
"""


def formula_of(data):
    return f"{data.columns[0]} ~ {' + '.join(data.columns[1:])}"


def analyse(data, **options):
    return str(BayesVarSel.from_formula(formula_of(data), data, **options).fit().summary())


def ols(data):
    return str(smf.ols(formula_of(data), data).fit().summary())


def run(data_folder):
    for label, data, repeats, limit in [
        ("Body fat, K = 13", datasets.load_bodyfat(), 25, 2),
        ("100 rows, K = 5", simulated(100, 5), 25, 2),
        ("A million rows, K = 18", simulated(10**6, 18, strength=0.01), 3, 1),
    ]:
        ours, theirs = (seconds(partial(f, data), repeats) for f in (analyse, ols))
        report(f"{label}: formula, fit and summary", ours * 1e3, "ms")
        report("  over OLS with its summary", ours / theirs, "x", at_most=limit)
    scripts()
    scaling()
    prediction()
    refusals()


def scripts():
    formula = formula_of(datasets.load_bodyfat())
    ours, theirs = SCRIPT.format(formula=formula), OLS_SCRIPT.format(formula=formula)
    with tempfile.TemporaryDirectory() as cache:
        script = partial(in_fresh_python, NUMBA_CACHE_DIR=cache)
        report("The very first script, with compilation", script(ours)[0], "s", at_most=10)
        times = np.median([[script(ours)[0], script(theirs)[0]] for _ in range(5)], axis=0)
    report("A later script", times[0], "s")
    report("  over the same script with OLS", times[0] / times[1], "x", at_most=1.5)


def scaling():
    numeric, factor = (
        seconds(partial(analyse, data)) for data in (simulated(2000, 23), simulated(2000, 22, [30]))
    )
    report("K = 23 with a 30-level factor, over 23 numeric terms", factor / numeric, "x")
    times = []
    for n in 10_000, 100_000:
        data = simulated(n, 15, [500])
        times.append(seconds(partial(analyse, data, always=["f0"]), 1))
        report(f"500 fixed effects, {n:,} rows, K = 15", times[-1], "s")
        report("  over OLS with its summary", times[-1] / seconds(partial(ols, data), 1), "x")
    report("  ten times the rows", times[1] / times[0], "x", at_most=12)


def prediction():
    for width in 13, 41:
        data, new = simulated(500, width), simulated(100_000, width, seed=1)
        results = BayesVarSel.from_formula("y ~ .", data).fit(rng=0)
        benchmark = smf.ols(formula_of(data), data).fit()

        def means_and_sds(fit, new=new):
            predicted = fit.get_prediction(new)
            return predicted.predicted_mean, predicted.se_mean, predicted.se_obs

        ours, theirs = (seconds(partial(means_and_sds, fit), 5) for fit in (results, benchmark))
        report(f"K = {width}: 100,000 means and sds, over OLS's", ours / theirs, "x", at_most=5)


def refusals():
    data = simulated(30_000, 60)
    model = BayesVarSel.from_formula("y ~ .", data)

    def refused(call):
        with suppress(ValueError):
            call()
            raise AssertionError("This should be over a limit.")

    calls = [
        partial(BayesVarSel.from_formula, "y ~ .^5", data),
        partial(BayesVarSel.from_formula, "y ~ C(x0):C(x1)", data),
        partial(BayesVarSel, data["y"], np.broadcast_to(0.0, (30_000, 10**6))),
        partial(model.fit, method="enumerate"),
    ]
    slowest = max(seconds(partial(refused, call)) for call in calls)
    report("The slowest refusal of input over a limit", slowest, "s", at_most=1)
