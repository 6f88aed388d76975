"""Rows in groups: crossing factors, and finding the rows that are alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import is_zero_or_one
from bayesvs.exceptions import DataError

#: A factor with this many levels is a set of fixed effects, and can be clustered by.
MANY_LEVELS = 10


class Grouping(NamedTuple):
    """A factor that groups the rows. Its codes run from 0, and every level has a row."""

    name: str
    codes: np.ndarray
    n_levels: int

    @classmethod
    def crossing(cls, name: str, factors: Sequence[np.ndarray]) -> "Grouping":
        """The cells that occur among some factors' codes, in order. -1 is a level like any."""
        codes, n_levels = _renumbered(factors[0] + 1)
        for factor in factors[1:]:
            codes, n_levels = _renumbered(codes * (int(factor.max()) + 2) + factor + 1)
        return cls(name, codes, n_levels)

    @classmethod
    def of_dummies(cls, name: str, columns: np.ndarray) -> "Grouping | None":
        """The factor behind these columns, if they are 0 or 1 and no row has a 1 in two."""
        if not all(map(is_zero_or_one, columns.T)) or columns.sum(axis=1).max() > 1:
            return None
        return cls.crossing(name, [(columns @ np.arange(1.0, columns.shape[1] + 1)).astype(int)])

    def determines(self, values: np.ndarray) -> bool:
        """Whether these values are constant within each level."""
        return np.array_equal(values[self.examples()][self.codes], values)

    def makes_panel_with(self, other: "Grouping") -> bool:
        """Whether the two name each row, as units and periods do."""
        return Grouping.crossing("", [self.codes, other.codes]).n_levels == len(self.codes)

    def take(self, rows: np.ndarray) -> "Grouping":
        return Grouping(self.name, *_renumbered(self.codes[rows]))

    def examples(self) -> np.ndarray:
        """A row of each level."""
        rows = np.empty(self.n_levels, np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        return rows


def checked_clusters(clusters: Grouping) -> Grouping:
    if clusters.n_levels < 2:
        raise DataError(
            f"{clusters.name!r} puts all the rows in use in one cluster, and clustered errors "
            "need at least two. Cluster by something finer, or leave cluster out."
        )
    return clusters


def _renumbered(codes: np.ndarray) -> tuple[np.ndarray, int]:
    if codes.max(initial=0) > 4 * len(codes):
        codes, distinct = pd.factorize(codes, sort=True)
        return codes, len(distinct)
    is_used = np.bincount(codes) > 0
    return (np.cumsum(is_used) - 1)[codes], int(is_used.sum())


class Cells(NamedTuple):
    """The combinations of some variables' levels that a fit saw.

    Attributes
    ----------
    variables : tuple of int
        The variables' positions.
    seen : ndarray
        A row of level codes for each combination.
    """

    variables: tuple[int, ...]
    seen: np.ndarray

    @classmethod
    def of(
        cls, variables: Sequence[int], factors: Sequence[np.ndarray], crossing: Grouping
    ) -> "Cells":
        rows = crossing.examples()
        return cls(tuple(variables), np.column_stack([factor[rows] for factor in factors]))

    def find(self, factors: Sequence[np.ndarray]) -> np.ndarray:
        """Each row's position in `seen`, or -1."""
        joined = [np.concatenate(pair) for pair in zip(self.seen.T, factors, strict=True)]
        crossing, n_seen = Grouping.crossing("", joined), len(self.seen)
        position = np.full(crossing.n_levels, -1)
        position[crossing.codes[:n_seen]] = np.arange(n_seen)
        return position[crossing.codes[n_seen:]]


def singletons(factors: Sequence[np.ndarray]) -> np.ndarray:
    """The rows that are alone in a level, or are left alone once those are gone."""
    counts = [np.bincount(codes) for codes in factors]
    if not any((count == 1).any() for count in counts):
        return np.empty(0, np.intp)
    # The sum of a level's row numbers is its last row, so no round looks at all the rows.
    numbers = np.arange(len(factors[0]), dtype=float)
    sums = [np.bincount(codes, numbers).astype(np.int64) for codes in factors]
    alone = [total[count == 1] for total, count in zip(sums, counts, strict=True)]
    found = []
    while len(rows := np.unique(np.concatenate(alone))):
        found.append(rows)
        alone = []
        for codes, count, total in zip(factors, counts, sums, strict=True):
            levels = codes[rows]
            np.subtract.at(count, levels, 1)
            np.subtract.at(total, levels, rows)
            alone.append(total[levels[count[levels] == 1]])
    return np.concatenate(found)
