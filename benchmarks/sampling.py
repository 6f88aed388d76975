"""The samplers: accuracy, honesty of the reported error, and speed beside BMS and spikeslab."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesvs import BayesVarSel, datasets, priors, simulation
from benchmarks.measure import exact_large, in_fresh_python, in_r, report, simulated, timed

# A few runs make most of the squared error, so its estimate needs many. BMS's cost too much.
SEEDS, BMS_SEEDS = range(48), 24
# BMS's burn-in is not charged to it.
BMS_BURN, BMS_DRAWS = 3000, 40_000
BMS = """
# bms() would seed itself again, from the time of day.
environment(bms) <- list2env(list(set.seed=function(...) NULL), parent=environment(bms))
for (seed in 1:{seeds}) {{
  set.seed(seed)
  time <- system.time(fit <- bms(d, g={g}, mprior="{mprior}", burn={burn}, iter={draws},
                                 nmodel=0, user.int=FALSE))[1]
  cat(time, coef(fit, order.by.pip=FALSE)[, "PIP"], "")
}}
"""
MODEL_PRIORS = {"uniform": priors.Uniform(), "random": priors.BetaBinomial(1, 1)}
VERY_WIDE = """
import sys, time, warnings
sys.path.insert(0, {folder!r})
import numpy as np
from bayesvs import BayesVarSel
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
x = rng.standard_normal((400, 8000))
y = 0.5 * x[:, :10].sum(axis=1) + rng.standard_normal(400)
BayesVarSel(y, x[:, :30]).fit(mcse=0.1, n_jobs=1)
start = time.process_time()
results = BayesVarSel(y, x).fit(rng=0, n_jobs=1, max_sweeps={max_sweeps})
print(time.process_time() - start, results.inclusion_mcse.max())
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
    for g in 1681, 72:
        for mprior in MODEL_PRIORS:
            accuracy(g, mprior)
    very_wide()
    correlated_blocks()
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


def accuracy(g, mprior):
    """On the growth data, under the model prior that BMS calls `mprior`."""
    growth = datasets.load_fls()
    model = BayesVarSel.from_formula("y ~ .", growth)
    fit = partial(model.fit, priors.GPrior(g), MODEL_PRIORS[mprior], n_jobs=1)
    fit(mcse=0.1)
    # By the clock, since processor time would count BLAS's idle threads, which spin.
    elapsed, fits = timed(lambda: [fit(rng=seed) for seed in SEEDS])
    each = elapsed / len(SEEDS)
    probs = np.array([results.inclusion_probs for results in fits])
    report(f"fls, g = {g}, {MODEL_PRIORS[mprior]}, a fit on one thread", each, "s")
    if mprior == "uniform":
        case = exact_large()["fls_uip_uniform" if g == 72 else "fls_bric_uniform"]
        truth = np.array(list(case["pip"].values()))
        squared_error = np.mean((probs - truth) ** 2)
        report("  largest error", np.abs(probs - truth).max(), at_most=0.01)
    else:
        # No exact values are stored. The mean of all seeds errs far less than any one run.
        truth, squared_error = probs.mean(axis=0), probs.var(axis=0, ddof=1).mean()
    ratio = np.sqrt(np.mean([results.inclusion_mcse**2 for results in fits]) / squared_error)
    report("  factor between reported and true error", max(ratio, 1 / ratio), "x", at_most=1.5)

    # The error falls as the root of the time, so time x mean squared error is a constant.
    ours = each * squared_error / 0.005**2
    report("  time to an error of 0.005", ours, "s")
    code = BMS.format(seeds=BMS_SEEDS, g=g, mprior=mprior, burn=BMS_BURN, draws=BMS_DRAWS)
    if (peer := in_r("BMS", code, growth)) is not None:
        peer = peer.reshape(BMS_SEEDS, -1)
        drawing = peer[:, 0].mean() * BMS_DRAWS / (BMS_BURN + BMS_DRAWS)
        theirs = drawing * np.mean((peer[:, 1:] - truth) ** 2) / 0.005**2
        report("  the same for BMS", theirs, "s")
        report("  BMS's time over ours", theirs / ours, "x", at_least=1000)


def very_wide():
    """BAYESVS_RELEASED names a folder with version 0.1.0, which is stopped long before its end."""

    def fitted(folder, max_sweeps):
        script = VERY_WIDE.format(folder=str(folder), max_sweeps=max_sweeps)
        return map(float, in_fresh_python(script, OPENBLAS_NUM_THREADS="1")[2])

    ours, error = fitted(Path(__file__).parents[1], None)
    report(f"n = 400, K = 8,000, one thread, to an error of {error:.4f}", ours, "s")
    if "BAYESVS_RELEASED" not in os.environ:
        print("(not compared with 0.1.0: set BAYESVS_RELEASED)")
        return
    theirs, their_error = fitted(os.environ["BAYESVS_RELEASED"], 1024)
    report(f"  0.1.0, 1,024 sweeps, to an error of {their_error:.4f}", theirs, "s")
    ratio = theirs * their_error**2 / (ours * error**2)
    report("  0.1.0's time to the same error, over ours", ratio, "x", at_least=5)


def correlated_blocks():
    rng = np.random.default_rng(0)
    for size in 20, 100:
        shared = np.repeat(rng.standard_normal((400, 2000 // size)), size, axis=1)
        x = np.sqrt(0.95) * shared + np.sqrt(0.05) * rng.standard_normal((400, 2000))
        y = 0.5 * x[:, : 10 * size : size].sum(axis=1) + rng.standard_normal(400)
        elapsed, results = timed(partial(BayesVarSel(y, x).fit, rng=0))
        report(f"n = 400, K = 2,000 in blocks of {size} correlated at 0.95", elapsed, "s")
        report("  largest reported error", results.inclusion_mcse.max(), at_most=0.0025)


def ishwaran_rao(model, growth):
    fit = partial(model.fit, priors.ContinuousSpikeSlab(), rng=0, n_jobs=1)
    fit(mcse=0.1)
    elapsed, results = timed(fit)
    report("Ishwaran-Rao sampler, fls, one thread, a sweep", elapsed / results.sweeps * 1e6, "us")
    if (peer := in_r("spikeslab", SPIKESLAB, growth)) is not None:
        ratio = peer[0] / (elapsed / results.sweeps)
        report("  sweeps a second over spikeslab's", ratio, "x", at_least=10)
