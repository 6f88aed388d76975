"""The samplers: accuracy, honesty of the reported error, and speed beside BMS and spikeslab."""

from functools import partial

import numpy as np
import pandas as pd

from bayesvs import BayesVarSel, datasets, priors, simulation
from benchmarks.measure import exact_large, in_fresh_python, in_r, report, simulated, timed

SEEDS = range(30)
BMS = """
for (seed in 1:10) {{
  set.seed(seed)
  time <- system.time(fit <- bms(d, g={g}, mprior="uniform", burn=10000, iter=100000,
                                 nmodel=0, user.int=FALSE))[1]
  cat(time, coef(fit, order.by.pip=FALSE)[, "PIP"], "")
}}
"""
SPIKESLAB = """
time <- function(n) system.time(spikeslab(y ~ ., d, n.iter1=500, n.iter2=n, screen=FALSE))[3]
cat((time(20500) - time(500)) / 20000)
"""
WIDE = """
import time
from bayesvs import BayesVarSel
from benchmarks.measure import simulated
data = simulated(500, {width}, signals=10)
start = time.perf_counter()
results = BayesVarSel.from_formula("y ~ .", data).fit(rng=0)
print(time.perf_counter() - start, int(results.converged))
"""


def run(data_folder):
    growth = datasets.load_fls()
    model = BayesVarSel.from_formula("y ~ .", growth)
    model.fit(mcse=0.1)
    for name, case in exact_large().items():
        if name.startswith("fls"):
            accuracy(model, growth, case)
    report("fls, default prior", timed(partial(model.fit, rng=0))[0], "s", at_most=2)
    ishwaran_rao(model, growth)
    if data_folder:
        sdm = BayesVarSel.from_formula("y ~ .", pd.read_csv(data_folder / "sdm.csv"))
        elapsed, results = timed(partial(sdm.fit, rng=0))
        report(f"sdm, K = 67, converged: {results.converged}", elapsed, "s", at_most=10)
    for width, limit in (2000, 5), (10_000, 60):
        _, peak, (elapsed, converged) = in_fresh_python(WIDE.format(width=width))
        label = f"n = 500, K = {width:,}, 10 signals of 0.5, converged: {converged == '1'}"
        report(label, float(elapsed), "s", at_most=limit)
        report("  peak memory", peak, "MB", at_most=2000)
    weak = BayesVarSel.from_formula("y ~ .", simulated(500, 2000, signals=10, strength=0.3))
    elapsed, results = timed(partial(weak.fit, rng=0))
    report(f"n = 500, K = 2,000, 10 signals of 0.3, converged: {results.converged}", elapsed, "s")
    report("Table 2, on threads", timed(partial(simulation.breiman, rng=0))[0], "s", at_most=60)


def accuracy(model, growth, case):
    exact = np.array(list(case["pip"].values()))
    fit = partial(model.fit, priors.GPrior(case["g"]), priors.Uniform())
    times, fits = zip(*(timed(partial(fit, rng=seed)) for seed in SEEDS), strict=True)
    errors = np.array([results.inclusion_probs for results in fits]) - exact
    reported = np.array([results.inclusion_mcse for results in fits])
    ratio = np.sqrt(np.mean(reported**2) / np.mean(errors**2))
    report(f"fls, g = {case['g']}, slowest of {len(SEEDS)} seeds", max(times), "s", at_most=2)
    report("  largest error", np.abs(errors).max(), at_most=0.01)
    report("  factor between reported and true error", max(ratio, 1 / ratio), "x", at_most=1.5)

    # The error falls as the root of the time, so time x mean squared error is a constant.
    one_thread = np.mean([timed(partial(fit, rng=seed, n_jobs=1))[0] for seed in SEEDS[:10]])
    ours = one_thread * np.mean(errors**2) / 0.005**2
    report("  time to an error of 0.005, one thread", ours, "s")
    if (peer := in_r("BMS", BMS.format(g=case["g"]), growth)) is not None:
        peer = peer.reshape(10, -1)
        theirs = peer[:, 0].mean() * np.mean((peer[:, 1:] - exact) ** 2) / 0.005**2
        report("  the same for BMS", theirs, "s")
        report("  BMS's time over ours", theirs / ours, "x", at_least=300)


def ishwaran_rao(model, growth):
    fit = partial(model.fit, priors.ContinuousSpikeSlab(), rng=0, n_jobs=1)
    fit(mcse=0.1)
    elapsed, results = timed(fit)
    report("Ishwaran-Rao sampler, fls, one thread, a sweep", elapsed / results.sweeps * 1e6, "us")
    if (peer := in_r("spikeslab", SPIKESLAB, growth)) is not None:
        ratio = peer[0] / (elapsed / results.sweeps)
        report("  sweeps a second over spikeslab's", ratio, "x", at_least=10)
