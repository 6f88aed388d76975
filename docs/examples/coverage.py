"""Do 95% intervals cover, and does noise stay out, when errors are not independent?

Each design is fitted twice: with the errors that suit it, which are the default where there are
fixed effects or clusters, and with independent errors.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bayesvs import BayesVarSel, DataWarning, datasets

GUNS = datasets.load_guns()
NOISE = [f"noise{j}" for j in range(6)]
REAL = ["x0", "x1", "x2"]


def persistent(rng, shape, rho):
    """Autoregressive series of unit variance, along the last axis."""
    shocks = rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def with_response(data, errors, slope):
    """The treatment t has no effect."""
    return data.assign(y=slope * data[REAL].sum(axis=1) + errors)


def placebo_law(rng, states=51, treated=None):
    """Real crime rates as the errors, and a law that never was."""
    chosen = rng.choice(GUNS["state"].unique(), states, replace=False)
    guns = GUNS[GUNS["state"].isin(chosen)].sort_values(["state", "year"])
    data = pd.DataFrame(
        persistent(rng, (9, states, 23), 0.9).reshape(9, -1).T, guns.index, REAL + NOISE
    )
    passed = pd.Series(
        rng.integers(1982, 1995, treated or states // 2), chosen[: treated or states // 2]
    )
    data = data.join(guns[["state", "year"]]).assign(
        t=1.0 * (guns["year"] >= guns["state"].map(passed))
    )
    return with_response(data, np.log(guns["violent"]), 0.05), {"absorb": "state + year"}, None


def cluster_level(rng):
    group = np.repeat(np.arange(40), 15)
    data = pd.DataFrame(rng.standard_normal((40, 10))[group], columns=["t", *REAL, *NOISE])
    errors = 0.5 * rng.standard_normal(40)[group] + rng.standard_normal(600)
    return with_response(data.assign(group=group), errors, 0.3), {"cluster": "group"}, None


def heteroskedastic(rng):
    data = pd.DataFrame(rng.standard_normal((400, 10)), columns=["t", *REAL, *NOISE])
    errors = np.hypot(data["t"], data["noise0"]) * rng.standard_normal(400)
    return with_response(data, errors, 0.3), {}, "HC3"


def time_series(rng):
    data = pd.DataFrame(persistent(rng, (10, 200), 0.7).T, columns=["t", *REAL, *NOISE])
    return with_response(data, persistent(rng, 200, 0.7), 0.4), {}, "HAC"


def instrumented(rng, first_stage_f):
    """One control is tied to the instrument, so that dropping it would spoil the instrument."""
    data = pd.DataFrame(rng.standard_normal((500, 9)), columns=REAL + NOISE)
    own, confounder, rest = rng.standard_normal((3, 500))
    data["z"] = own + data["x0"]
    data["t"] = np.sqrt((first_stage_f - 1) / 500) * data["z"] + 0.6 * confounder + 0.8 * rest
    return with_response(data, confounder, 0.15), {"instruments": "z"}, None


DESIGNS = {
    "Placebo laws, 51 states": placebo_law,
    "The same, 8 states": partial(placebo_law, states=8),
    "The same, 5 of 51 treated": partial(placebo_law, treated=5),
    "Regressors by cluster": cluster_level,
    "Heteroskedastic (HC3)": heteroskedastic,
    "Time series (HAC)": time_series,
    "Instrument, F = 25": partial(instrumented, first_stage_f=25),
    "Instrument, F = 100": partial(instrumented, first_stage_f=100),
}


def scores(results):
    lower, upper = results.conf_int().loc["t"]
    probs = results.inclusion_probs
    return lower < 0 < upper, (probs[NOISE] > 0.95).mean(), (probs[REAL] > 0.5).mean()


def replicate(design, rng):
    data, roles, cov_type = design(rng)
    model = BayesVarSel.from_formula("y ~ " + "+".join(REAL + NOISE), data, treatment="t", **roles)
    return *scores(model.fit(cov_type=cov_type)), *scores(model.fit(cov_type="nonrobust"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    replications = parser.parse_args().replications
    warnings.simplefilter("ignore", DataWarning)
    rows = {}
    for label, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        rows[label] = np.mean([replicate(design, rng) for _ in range(replications)], axis=0)
    columns = pd.MultiIndex.from_product([["Suited", "Independent"], ["cover", "noise", "real"]])
    print(pd.DataFrame(rows, columns).T.round(3).to_string())


if __name__ == "__main__":
    main()
