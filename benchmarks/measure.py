"""Clocks, peers in R, made-up data, and the line that reports a figure."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"


def exact_large():
    return json.loads((REFERENCE / "exact_large.json").read_text())


def timed(function):
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def seconds(function, repeats=3):
    """The median time of a call that has been made before, so that nothing is compiled."""
    function()
    return float(np.median([timed(function)[0] for _ in range(repeats)]))


def report(label, value, unit="", at_least=None, at_most=None):
    verdict = ""
    if at_least is not None or at_most is not None:
        met = value >= at_least if at_most is None else value <= at_most
        bound = f">= {at_least:,g}" if at_most is None else f"<= {at_most:,g}"
        verdict = f"target {bound}: {'met' if met else 'MISSED'}"
    shown = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    print(f"{label:<66}{shown:>9} {unit:<5}{verdict}", flush=True)


def in_r(package, code, data):
    """The numbers that R code prints, with `data` as d; None if R lacks the package.

    RSCRIPT may list several Rscript programs, parted as in PATH.
    """
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder) / "d.csv", index=False)
        script = f'suppressMessages(library({package})); d <- read.csv("d.csv"); {code}'
        for program in os.environ.get("RSCRIPT", "Rscript").split(os.pathsep):
            try:
                output = subprocess.check_output(
                    [program, "-e", script], cwd=folder, text=True, stderr=subprocess.DEVNULL
                )
            except (OSError, subprocess.CalledProcessError):
                continue
            return np.array(output.split(), dtype=float)
    print(f"(not compared: R's {package} did not run)")
    return None


def in_fresh_python(code, **environment):
    """The seconds, the peak megabytes and the printed words of a script."""
    # The kernel's own high-water mark: ru_maxrss would count the parent's memory too.
    peak = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [sys.executable, "-c", code + peak]
    elapsed, output = timed(
        lambda: subprocess.check_output(command, text=True, env=os.environ | environment)
    )
    *words, kilobytes = output.split()
    return elapsed, int(kilobytes) / 1024, words


def simulated(n, numeric, factors=(), signals=5, strength=0.5, seed=0):
    """Normal predictors x0, x1, ..., factors f0, f1, ... with these numbers of levels, and y."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, numeric))
    columns = {"y": strength * values[:, :signals].sum(axis=1) + rng.standard_normal(n)}
    columns |= {f"x{j}": values[:, j] for j in range(numeric)}
    for j, levels in enumerate(factors):
        columns[f"f{j}"] = pd.Categorical.from_codes(
            rng.integers(levels, size=n), [f"level{i}" for i in range(levels)]
        )
    return pd.DataFrame(columns)
