"""The numbers that a formula or a pair of arrays stands for, in the data's own units."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Term:
    """Columns that enter or leave a model together.

    Attributes
    ----------
    name : str
        The term as the user typed it.
    columns : range
        Its positions in ``Variables.exog``.
    parents : tuple of str
        The candidate terms that heredity makes it need, directly or through another parent.
    """

    name: str
    columns: range
    parents: tuple[str, ...] = ()


class Encoder(Protocol):
    """Turns new data into the columns that the model was fitted on."""

    def exog(self, new: Any) -> tuple[np.ndarray, pd.Index]:
        """All columns, in order, and the caller's index. A row with a missing value is NaN."""

    def endog(self, new: Any) -> np.ndarray:
        """The response of each row, NaN where it is missing."""

    def weights(self, new: Any, weights: Any) -> np.ndarray:
        """Each row's precision weight, from a number, an array or a column name; None is 1."""

    def to_plain(self) -> dict[str, Any]:
        """What rebuilds this encoder: dicts, lists, text, numbers and numeric arrays only."""


@dataclass(frozen=True, eq=False)
class Variables:
    """A private float64 copy of the rows in use, free of missing values and zero weights.

    Attributes
    ----------
    exog : ndarray
        The columns of `flat_terms`, then those of `terms`.
    flat_terms : tuple of Term
        What every model holds: the intercept, then the ``always`` terms, then the treatment.
    terms : tuple of Term
        The candidates.
    rows : ndarray
        Where the rows in use stand among the `n_given` rows of the data.
    n_dropped : int
        Rows lost to missing values.
    """

    response: str
    endog: np.ndarray
    exog: np.ndarray
    column_names: tuple[str, ...]
    flat_terms: tuple[Term, ...]
    terms: tuple[Term, ...]
    treatment: str | None
    weights: np.ndarray | None
    index: pd.Index
    rows: np.ndarray
    n_given: int
    n_dropped: int
    encoder: Encoder

    @property
    def has_intercept(self) -> bool:
        return bool(self.flat_terms) and self.flat_terms[0].name == INTERCEPT

    @property
    def n_flat(self) -> int:
        """The number of columns that every model holds."""
        return self.flat_terms[-1].columns.stop if self.flat_terms else 0
