"""Exact enumeration, beside R's BMS."""

from functools import partial

import numpy as np

from bayesvs import BayesVarSel, datasets, priors
from benchmarks.everyday import analyse, ols
from benchmarks.measure import exact_large, in_fresh_python, in_r, report, seconds, simulated, timed

BMS = """
cat(system.time(bms(d, g="UIP", mprior="uniform", mcmc="enumerate", user.int=FALSE))[3])
"""
MEMORY = """
from bayesvs import BayesVarSel, datasets
data = datasets.load_fls().iloc[:, :31]
BayesVarSel.from_formula("y ~ .", data).fit(method="enumerate").summary()
"""
OZONE = """
import pandas as pd
from bayesvs import BayesVarSel, priors
model = BayesVarSel.from_formula("y ~ .", pd.read_csv({path!r}))
results = model.fit(priors.GPrior("n"), priors.Uniform(), method="enumerate", n_jobs=-1)
print(*results.inclusion_probs)
"""


def run(data_folder):
    beside_bms()
    wide_factors()
    large(data_folder)


def beside_bms():
    # Too little of this posterior is negligible for skipping subtrees to help much.
    growth = datasets.load_fls()
    model = BayesVarSel.from_formula("y ~ .", growth.iloc[:, :28])
    # BMS takes the same time for each model at any K, and 2^27 would take it an hour.
    peer = in_r("BMS", BMS, growth.iloc[:, :19])
    if peer is not None:
        report("BMS, K = 18, for each model", peer[0] / 2**18 * 1e9, "ns")
    for prior, model_prior, target in [
        (priors.GPrior(), priors.BetaBinomial(), 8000),
        (priors.SpikeSlab(), priors.Uniform(), 8000),
        (priors.Robust(), priors.BetaBinomial(), 4000),
    ]:
        name, fit = type(prior).__name__, partial(model.fit, prior, model_prior)
        one, two = seconds(partial(fit, n_jobs=1)), timed(partial(fit, n_jobs=2))[0]
        report(f"{name}, K = 27, one thread, for each model", one / 2**27 * 1e9, "ns")
        if peer is not None:
            report("  models a second over BMS's", peer[0] / 2**18 / (one / 2**27), "x", target)
        report("  two threads over one", one / two, "x", at_least=1.7)


def wide_factors():
    analyse(simulated(200, 3))
    for levels in [700], [2000], [700, 700]:
        data = simulated(10_000, 10, levels)
        data["y"] += 2 * np.sin(data["f0"].cat.codes.astype(float))
        ours, theirs = (timed(partial(function, data))[0] for function in (analyse, ols))
        label = f"10 numbers and factors of {levels} levels, over OLS"
        report(label, ours / theirs, "x", at_most=1.5)


def large(data_folder):
    report("K = 30, peak memory", in_fresh_python(MEMORY)[1], "MB", at_most=400)

    if data_folder:
        elapsed, peak, probs = in_fresh_python(OZONE.format(path=str(data_folder / "ozone35.csv")))
        exact = list(exact_large()["ozone35_uniform"]["pip"].values())
        report("ozone35, 2^35 models, all cores", elapsed, "s", at_most=120)
        report("  peak memory", peak, "MB", at_most=400)
        report("  largest error", np.abs(np.array(probs, float) - exact).max(), at_most=1e-8)
