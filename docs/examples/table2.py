"""Table 2 of Dey, Ishwaran and Rao: ten selection procedures on four simulated designs."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from bayesvs import simulation

REFERENCE = Path(__file__).resolve().parents[2] / "tests" / "reference" / "table2.csv"
KEYS = ["scenario", "procedure", "metric"]


def show(cells: pd.Series) -> None:
    """Print a block for each scenario, in the paper's order."""
    for scenario in cells.index.unique("scenario"):
        block = cells[scenario].unstack().loc[list(simulation.PROCEDURES), list(simulation.METRICS)]
        print(block.rename_axis(index=None, columns=scenario).to_string(), end="\n\n")


def compare(table: pd.DataFrame) -> None:
    """Set each cell beside the printed one, and measure the gaps in combined standard errors."""
    gaps = {
        column: (table["value"] - table[column]).abs()
        / np.hypot(table["se"], table[f"{column}_se"])
        for column in ("printed", "recomputed")
    }
    marks = np.where(gaps["printed"] > 4, "*", " ")
    print("Each cell: this run (as printed). * marks a gap above 4 combined standard errors.\n")
    show(table["value"].map("{:.3f}".format) + table["printed"].map(" ({:.3f})".format) + marks)
    for label, gap in ("the printed table", gaps["printed"]), ("the reference", gaps["recomputed"]):
        print(
            f"Against {label}: {(gap <= 4).sum()} of {len(gap)} cells are within 4; "
            f"the largest gap is {gap.max():.1f}\n  at {', '.join(gap.idxmax())}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1000)
    replications = parser.parse_args().replications
    with ProcessPoolExecutor() as pool:
        table = simulation.breiman(replications=replications, rng=1, executor=pool)
    if REFERENCE.exists():
        compare(table.merge(pd.read_csv(REFERENCE), on=KEYS).set_index(KEYS))
    else:
        show(table.set_index(KEYS)["value"].round(3))


if __name__ == "__main__":
    main()
