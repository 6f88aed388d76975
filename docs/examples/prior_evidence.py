"""How many selection errors does the median model make under each of eight priors?"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from bayesvs import priors, simulation
from bayesvs.simulation import Fit, Scenario

TWO_SIGNALS = [1, 1, *[0] * 12]
FIVE_SIGNALS = [1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0]
SCENARIOS = simulation.SCENARIOS | {
    "noise": Scenario([0] * 14),
    "sparse": Scenario(TWO_SIGNALS, n=100, rho=0.5, rsquared=0.3),
    "tall": Scenario(FIVE_SIGNALS, n=2000, rho=0.5, rsquared=0.1),
    "sharp": Scenario(FIVE_SIGNALS, rho=0.5, rsquared=0.999),
}
PRIORS = {
    "Robust (default)": (priors.Robust(),),
    "Robust, beta-binomial": (priors.Robust(), priors.BetaBinomial()),
    "Zellner-Siow": (priors.ZellnerSiow(),),
    "Hyper-g": (priors.HyperG(),),
    "g = n": (priors.GPrior("n"),),
    "BIC": (priors.BIC(),),
    "AIC": (priors.AIC(),),
    "SpikeSlab(10)": (priors.SpikeSlab(10),),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    replications = parser.parse_args().replications
    procedures = {label: Fit(*both, pick="median_model") for label, both in PRIORS.items()}
    with ProcessPoolExecutor() as pool:
        table = simulation.breiman(SCENARIOS, procedures, replications, rng=1, executor=pool)
    risk = table[table["metric"] == "total_risk"].pivot(index="procedure", columns="scenario")
    means, errors = risk["value"][list(SCENARIOS)], risk["se"]
    # The scenarios are independent, so their variances add.
    totals = pd.DataFrame({"sum": means.sum(axis=1), "se": (errors**2).sum(axis=1) ** 0.5})
    print(means.join(totals).sort_values("sum").rename_axis(None).round(2).to_string())
    print(f"\nLargest standard error of a single cell: {errors.max(axis=None):.2f}")


if __name__ == "__main__":
    main()
