"""The numbers that a formula or a pair of arrays stands for, in the data's own units."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from bayesvs.families import Family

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


class Grouping(NamedTuple):
    """A factor that groups the rows. Its codes run from 0, and every level has a row."""

    name: str
    codes: np.ndarray
    n_levels: int

    def take(self, rows: np.ndarray) -> "Grouping":
        levels, codes = np.unique(self.codes[rows], return_inverse=True)
        return Grouping(self.name, codes, len(levels))


class CodedRows(NamedTuple):
    """Rows at which to predict, coded as the fitted ones were. An incomplete one is NaN in `exog`.

    `levels` has each absorbed factor's codes.
    """

    exog: np.ndarray
    index: pd.Index
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    levels: tuple[np.ndarray, ...] = ()


class Encoder(Protocol):
    """Turns new data into the columns that the model was fitted on."""

    def rows(self, new: Any) -> CodedRows:
        """All columns, in order, under the caller's index."""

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
    offset : ndarray or None
        Added to the linear predictor; the log of any exposure is part of it. `endog` is as
        observed, with no offset taken out.
    trials : ndarray or None
        For a grouped binomial response, of which `endog` is the share of successes.
    absorbed : tuple of Grouping
        The fixed effects that have no columns. With any, there is an intercept.
    always_factors : tuple of Grouping
        The terms of `always` that hold factors alone, under their names in `flat_terms`.
    instruments : ndarray or None
        The excluded instruments' columns.
    n_singletons : int
        Rows dropped for being alone in a level of an absorbed factor.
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
    family: Family | None = None
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    absorbed: tuple[Grouping, ...] = ()
    always_factors: tuple[Grouping, ...] = ()
    clusters: tuple[Grouping, ...] = ()
    instruments: np.ndarray | None = None
    instrument_names: tuple[str, ...] = ()
    n_singletons: int = 0

    @property
    def coded_rows(self) -> CodedRows:
        """The rows in use."""
        levels = tuple(factor.codes for factor in self.absorbed)
        return CodedRows(self.exog, self.index, self.offset, self.trials, levels)

    def take(self, kept: np.ndarray) -> "Variables":
        """Some of the rows in use. Levels that are left without a row lose their codes."""
        changes: dict[str, Any] = {}
        for name in "endog", "exog", "weights", "index", "rows", "offset", "trials", "instruments":
            changes[name] = None if (values := getattr(self, name)) is None else values[kept]
        for name in "absorbed", "always_factors", "clusters":
            changes[name] = tuple(factor.take(kept) for factor in getattr(self, name))
        return replace(self, **changes)

    @property
    def has_intercept(self) -> bool:
        return bool(self.flat_terms) and self.flat_terms[0].name == INTERCEPT

    @property
    def n_flat(self) -> int:
        """The number of columns that every model holds."""
        return self.flat_terms[-1].columns.stop if self.flat_terms else 0
