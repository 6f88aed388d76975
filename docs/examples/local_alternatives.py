"""With coefficients that shrink as 1 / sqrt(n), what does the highest posterior model keep?

Every variable here is relevant, and its z-statistic stays near 2 whatever n is. The nonscaled
prior ends up missing all four (Theorem 3 of Dey, Ishwaran and Rao); the rescaled one, with a
fixed hypervariance, finds the same share at every n (Theorem 5).
"""

import argparse

from bayesvs import priors, simulation

SIZES = [25, 250, 2500, 25_000]
PROCEDURES = {
    "nonscaled 10": priors.SpikeSlab(10, rescaled=False),
    "rescaled 10": priors.SpikeSlab(10),
    "rescaled n": priors.SpikeSlab("n"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    replications = parser.parse_args().replications
    scenarios = {n: simulation.Scenario([2 / n**0.5] * 4, n, orthogonal=True) for n in SIZES}
    table = simulation.breiman(scenarios, PROCEDURES, replications, rng=1, n_jobs=1)
    risk = table[table["metric"] == "total_risk"].set_index(["scenario", "procedure"])
    cells = risk["value"].map("{:.2f}".format) + risk["se"].map(" ({:.2f})".format)
    print("Relevant variables missed out of 4 (standard error), by n")
    print(cells.unstack().rename_axis(index=None, columns="n"))


if __name__ == "__main__":
    main()
