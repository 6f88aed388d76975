"""Knowing the fitted rows again, when they come back to be predicted."""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import as_numbers
from bayesvs.data.table import Table

# Odd, so that multiplying by it loses nothing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(table: Table, names: Iterable[str]) -> np.ndarray:
    """A hash of each row's values in some columns."""
    hashes = np.zeros(len(table), np.uint64)
    for name in names:
        column = table[name]
        is_numeric = column.ndim > 1 or column.dtype.kind in "fiub"
        if is_numeric and (numbers := as_numbers(column)) is not None:
            parts = np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)
        else:
            # Each distinct value is spelled once.
            codes, distinct = pd.factorize(
                column.astype(str) if column.dtype == object else column, use_na_sentinel=False
            )
            parts = pd.util.hash_array(np.array([str(v) for v in distinct], object))[codes]
        for part in parts.T if parts.ndim > 1 else [parts]:
            hashes = (hashes ^ (hashes >> np.uint64(29)) ^ part) * _MIXER
    return hashes


class OutsideColumns(NamedTuple):
    """The caller's vectors and matrices that a formula used, which the fitted frame lacks.

    That frame is known again by the `digest` of its columns that the formula used, `inside`.
    """

    values: dict[str, Any]
    inside: list[str]
    digest: str

    @classmethod
    def of(cls, table: Table, names: Collection[str]) -> "OutsideColumns | None":
        own = {*table.names, *table.index.names}
        inside = [name for name in names if name in own]
        if not 0 < len(inside) < len(names):
            return None
        values = {name: _storable(table[name]) for name in names if name not in own}
        return cls(values, inside, _digest(table, inside))

    def complete(self, table: Table) -> None:
        """Add those that a table lacks, if it is the fitted one."""
        absent = [name for name in self.values if name not in table]
        has_inside = all(name in table for name in self.inside)
        if absent and has_inside and _digest(table, self.inside) == self.digest:
            for name in absent:
                table.add(name, self.values[name], name)


def _storable(column: Any) -> Any:
    if (array := np.array(column)).dtype.kind in "fiub":
        return array
    return np.where(pd.isna(array), None, pd.DataFrame(column).astype(object).squeeze(axis=1))


def _digest(table: Table, names: list[str]) -> str:
    return hashlib.sha256(fingerprints(table, names).tobytes()).hexdigest()
