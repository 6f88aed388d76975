"""Which rows train and which test, in each fold of a cross-validation."""

import warnings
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
    variables: Variables, folds: Any, groups: Grouping | None, seed: int, given_groups: Any = None
) -> list[Split]:
    """From a number of folds, a scikit-learn splitter, or pairs of positions in the data.

    `groups` are kept whole. `given_groups` is what the user passed for them, if anything.
    """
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
        labels = None if groups is None else groups.codes
        if given_groups is not None:
            labels = variables.labels_of(given_groups, "groups")
        splitter, folds = folds, _ask(folds, variables, labels, slice(None))
    splits = _checked_pairs(folds, variables.n_given)
    # A splitter sees the rows in use, unless it was set up for all rows of the data.
    if not is_splitter or max(rows.max(initial=0) for split in splits for rows in split) >= n:
        splits = [
            tuple(np.flatnonzero(np.isin(variables.rows, rows)) for rows in s) for s in splits
        ]
    if is_splitter and groups and any(_mixes(groups, *split) for split in splits):
        splits = _of_whole_groups(splitter, variables, groups, labels) or splits
    for number, (train, test) in enumerate(splits, 1):
        if not len(train) or np.isin(test, train).any():
            raise DataError(f"Fold {number} must train on some complete rows, and test on others.")
    if not any(len(test) for _, test in splits):
        raise DataError("No fold tests on a complete row. Give folds that do.")
    return [(np.sort(train), np.sort(test)) for train, test in splits if len(test)]


def _ask(splitter: Any, variables: Variables, labels: Any, rows: slice | np.ndarray) -> list[Any]:
    """What a splitter makes of some rows."""
    exog, endog = variables.exog[rows], variables.endog[rows]
    try:
        with warnings.catch_warnings():
            # scikit-learn says so where a splitter knows no groups, but they are seen to here.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            return list(splitter.split(exog, endog, None if labels is None else labels[rows]))
    except ValueError as error:
        what = "rows" if isinstance(rows, slice) else "groups, which are kept whole"
        raise ValueError(
            f"{type(splitter).__name__} cannot split the {len(endog):,} {what}: {error} Give folds "
            "a number, or your own positions, as in list(splitter.split(data, strata))."
        ) from None


def _mixes(groups: Grouping, train: np.ndarray, test: np.ndarray) -> bool:
    """Whether a group is on both sides, other than to predict its later rows from earlier ones."""
    last_trained = np.full(groups.n_levels, -1)
    np.maximum.at(last_trained, groups.codes[train], train)
    return bool((test < last_trained[groups.codes[test]]).any())


def _of_whole_groups(
    splitter: Any, variables: Variables, groups: Grouping, labels: Any
) -> list[tuple[np.ndarray, ...]]:
    """The splitter applied to one row of each group. None come of one with fixed positions."""
    splits = _checked_pairs(_ask(splitter, variables, labels, groups.examples()), variables.n_given)
    if max(side.max(initial=0) for split in splits for side in split) >= groups.n_levels:
        return []
    return [tuple(np.flatnonzero(np.isin(groups.codes, side)) for side in s) for s in splits]


def _checked_pairs(folds: Any, n_given: int) -> list[tuple[np.ndarray, ...]]:
    given = folds if np.iterable(folds) else ()
    splits = [tuple(map(np.asarray, split if np.iterable(split) else [split])) for split in given]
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
            f"positions from 0 to {n_given - 1:,}. For fold labels, use PredefinedSplit(labels)."
        )
    return splits
