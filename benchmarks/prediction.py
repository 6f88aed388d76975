"""What follows a fit: intervals and checks beside 0.1.0, margins beside statsmodels, and memory.

BAYESVS_RELEASED names a folder with version 0.1.0, as ``git worktree add FOLDER cdf4aec`` makes.
"""

import os
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf

from bayesvs import BayesVarSel
from benchmarks.measure import in_fresh_python, report, seconds, simulated

# Both versions run this, under the model prior that was the default of the first.
SCRIPT = """
import sys, time
sys.path.insert(0, {folder!r})
from bayesvs import BayesVarSel, datasets, priors
from benchmarks.measure import simulated

def fit(data):
    return BayesVarSel(data.iloc[:, 0], data.iloc[:, 1:]).fit(None, priors.BetaBinomial(), rng=0)

def clock(call):
    start = time.process_time()
    call()
    print(time.process_time() - start)

for data in datasets.load_bodyfat(), simulated(500, 41):
    results, new = fit(data), data.sample({rows}, replace=True, random_state=0)
    results.get_prediction(new[:5]).summary_frame()
    clock(results.get_prediction(new).summary_frame)
data = simulated({tall}, 14)
results = fit(data)
clock(results.loo)
clock(lambda: results.model.cross_validate(None, priors.BetaBinomial(), rng=0))
"""
MEMORY_SCRIPT = """
import tracemalloc
from bayesvs import BayesVarSel
from benchmarks.measure import simulated

data = simulated({rows}, 15)
results = BayesVarSel.from_formula("y ~ .", data[:5000]).fit()
tracemalloc.start()
results.predict(data)
print(tracemalloc.get_traced_memory()[1] / data.memory_usage().sum())
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run(data_folder):
    against_released()
    margins()
    memory()


def against_released(rows=5000, tall=200_000):
    if "BAYESVS_RELEASED" not in os.environ:
        print("(not compared with 0.1.0: set BAYESVS_RELEASED)")
        return
    folders = str(Path(__file__).parents[1]), os.environ["BAYESVS_RELEASED"]
    scripts = (SCRIPT.format(folder=folder, rows=rows, tall=tall) for folder in folders)
    ours, theirs = (np.array(in_fresh_python(s, **ONE_THREAD)[2], float) for s in scripts)
    labels = [
        f"Body fat: intervals for {rows:,} predictions",
        f"500 rows, K = 41: intervals for {rows:,} predictions",
        f"loo() on {tall:,} rows, K = 14",
        f"cross_validate() on {tall:,} rows, K = 14",
    ]
    for label, own, old, target in zip(labels, ours, theirs, (20, 20, 5, 5), strict=True):
        report(label, own, "s")
        report("  0.1.0 over that", old / own, "x", at_least=target)


def margins(rows=100_000):
    data = simulated(rows, 20, seed=3)
    data["y"] = (data["y"] > 0.4).astype(float)
    formula = "y ~ " + " + ".join(data.columns[1:])
    results = BayesVarSel.from_formula(formula, data, family="logit").fit(rng=0)
    logit = smf.logit(formula, data).fit(disp=False)
    ours = seconds(lambda: results.get_margeff().summary_frame())
    theirs = seconds(lambda: logit.get_margeff().summary_frame())
    report(f"Logit margins for 20 variables on {rows:,} rows", ours, "s")
    report("  over statsmodels' for one logit", ours / theirs, "x", at_most=1)


def memory(rows=10**7):
    peak = float(in_fresh_python(MEMORY_SCRIPT.format(rows=rows))[2][0])
    report(f"predict() on {rows:,} rows: peak memory over the data's", peak, "x", at_most=3)
