"""Which rows train and which test, in each fold of a cross-validation."""

from numbers import Real
from typing import Any

import numpy as np

from bayesvs.arguments import check_count, check_number
from bayesvs.data.groups import Grouping
from bayesvs.data.variables import Variables
from bayesvs.exceptions import DataError

#: The training rows and the test rows, as positions among the rows in use.
Split = tuple[np.ndarray, np.ndarray]


def make_splits(
    variables: Variables, folds: Any, groups: Grouping | None, seed: int
) -> list[Split]:
    """From a number of folds, a scikit-learn splitter, or pairs of positions in the data."""
    n = len(variables.endog)
    if isinstance(folds, Real | str | None):
        count = n if groups is None else groups.n_levels
        folds = check_count("folds", min(10, count) if folds is None else folds, 2)
        name = "folds" if groups is None else f"With {count:,} clusters, folds"
        check_number(name, folds, 2, count, closed=True)
        fold_of = np.random.default_rng(seed).permutation(count) % folds
        fold_of = fold_of if groups is None else fold_of[groups.codes]
        return [(np.flatnonzero(fold_of != f), np.flatnonzero(fold_of == f)) for f in range(folds)]
    is_splitter = hasattr(folds, "split")
    if is_splitter:
        by_group = groups is not None and "Group" in type(folds).__name__
        folds = folds.split(
            variables.exog, variables.endog, groups.codes if by_group and groups else None
        )
    splits = _checked_pairs(folds, variables.n_given)
    # A splitter sees the rows in use, unless it was set up for all rows of the data.
    if not is_splitter or max(rows.max(initial=0) for split in splits for rows in split) >= n:
        splits = [
            tuple(np.flatnonzero(np.isin(variables.rows, rows)) for rows in s) for s in splits
        ]
    for number, (train, test) in enumerate(splits, 1):
        if not len(train) or np.isin(test, train).any():
            raise DataError(f"Fold {number} must train on some complete rows, and test on others.")
    if not any(len(test) for _, test in splits):
        raise DataError("No fold tests on a complete row. Give folds that do.")
    return [(np.sort(train), np.sort(test)) for train, test in splits if len(test)]


def _checked_pairs(folds: Any, n_given: int) -> list[tuple[np.ndarray, ...]]:
    splits = [tuple(map(np.asarray, split)) for split in folds] if np.iterable(folds) else []
    is_valid = all(
        len(split) == 2
        and rows.ndim == 1
        and rows.dtype.kind in "iu"
        and np.all((rows >= 0) & (rows < n_given))
        for split in splits
        for rows in split
    )
    if not splits or not is_valid:
        raise ValueError(
            "folds must be a number, a scikit-learn splitter, or a list of (train, test) pairs of "
            f"positions from 0 to {n_given - 1:,}."
        )
    return splits
