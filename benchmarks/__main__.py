"""Time bayesvs beside statsmodels and the R packages, and print each figure with its target."""

import argparse
import os
from pathlib import Path

from benchmarks import calls, enumeration, everyday, glm, panel, prediction, sampling, subsets

SUITES = {
    "enumeration": enumeration.run,
    "sampling": sampling.run,
    "subsets": subsets.run,
    "everyday": everyday.run,
    "panel": panel.run,
    "glm": glm.run,
    "prediction": prediction.run,
    "calls": calls.run,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; by default all")
    parser.add_argument(
        "--data", type=Path, help="a folder with ozone35.csv and sdm.csv from R's BayesVarSel"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores")
    for name in options.suites or SUITES:
        print(f"\n== {name}")
        SUITES[name](options.data)


main()
