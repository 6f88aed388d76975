"""With fixed coefficients, does the highest posterior model become the true one as n grows?

Theorem 2 of Dey, Ishwaran and Rao says yes for the nonscaled prior. Under the rescaled prior of
their Theorem 5, a fixed hypervariance keeps admitting irrelevant variables at a constant rate.
"""

import argparse

from bayesvs import priors, simulation

COEFFICIENTS = [0.5, 0.5, 0.25, 0.25, 0, 0, 0, 0]
SIZES = [25, 100, 400, 1600, 6400]
PROCEDURES = {
    "nonscaled 10": priors.SpikeSlab(10, rescaled=False),
    "rescaled 10": priors.SpikeSlab(10),
    "rescaled n": priors.SpikeSlab("n"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    replications = parser.parse_args().replications
    scenarios = {n: simulation.Scenario(COEFFICIENTS, n, orthogonal=True) for n in SIZES}
    table = simulation.breiman(scenarios, PROCEDURES, replications, rng=1, n_jobs=1)
    risk = table[table["metric"] == "total_risk"].set_index(["scenario", "procedure"])
    cells = risk["value"].map("{:.2f}".format) + risk["se"].map(" ({:.2f})".format)
    print("Wrong decisions out of 8 (standard error), by n")
    print(cells.unstack().rename_axis(index=None, columns="n"))


if __name__ == "__main__":
    main()
