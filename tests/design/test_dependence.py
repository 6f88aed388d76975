"""The search for sets of linearly dependent terms."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from bayesvs import BayesVarSel, DataWarning
from bayesvs.design.dependence import dependent_sets


def by_trying_every_set(matrix, longest):
    found = []
    for size in range(2, longest + 1):
        for columns in combinations(range(matrix.shape[1]), size):
            is_new = not any(set(known) <= set(columns) for known in found)
            if is_new and np.linalg.matrix_rank(matrix[:, columns], tol=1) < size:
                found.append(columns)
    return tuple(sorted(found))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rows", [6, 8, 20])
def test_overlapping_sets_are_all_found(rows, seed):
    rng = np.random.default_rng(seed)
    columns = list(rng.normal(size=(7, rows)))
    for size in rng.integers(1, 4, 4):
        columns.append(rng.normal(size=size) @ rng.choice(columns, size, replace=False))
    matrix = rng.permutation(columns).T
    matrix *= 1e12 / np.linalg.norm(matrix, axis=0)
    rank, found = dependent_sets(matrix, np.arange(11), rows - 2)
    assert rank == min(rows, 7)
    every_set = by_trying_every_set(matrix, 8)
    assert {terms for terms in every_set if len(terms) <= rows - 2} <= set(found) <= set(every_set)


@pytest.mark.parametrize("columns", [200, 1500])
def test_a_dummy_trap_and_a_duplicate_among_more_columns_than_rows(regression_frame, columns):
    data = regression_frame(40, columns)
    data[["x100", "x101", "x102"]] = np.eye(3)[np.arange(40) % 3]
    data["x190"] = 3 * data.x7
    with pytest.warns(DataWarning, match="Linearly dependent"):
        design = BayesVarSel.from_formula("y ~ .", data).design
    assert design.conflicts == ((7, 190), (100, 101, 102))


def test_a_wide_factor_conflicts_with_each_term_that_it_spans():
    rng = np.random.default_rng(0)
    firm = np.arange(600) % 150
    traits = {f"x{j}": rng.normal(size=150)[firm] * 10.0**j for j in range(8)}
    data = pd.DataFrame(traits).assign(total=traits["x0"] + traits["x1"], z=rng.normal(size=600))
    data = data.assign(sector=pd.Categorical(firm // 10), firm=[f"f{i}" for i in firm])
    with pytest.warns(DataWarning, match="Linearly dependent"):
        design = BayesVarSel(rng.normal(size=600), data).design
    assert design.rank == 150
    assert set(design.conflicts) == {(0, 1, 8), *((term, 11) for term in (*range(9), 10))}
