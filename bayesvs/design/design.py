"""The standardised regression of the real rows, and the way back to the data's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesvs.data.variables import CodedRows, Variables
from bayesvs.design.regression import Regression
from bayesvs.exceptions import quoted


class FlatBlock(NamedTuple):
    """The columns that every model holds, and what projecting them out took away."""

    columns: np.ndarray  # their positions in exog, less any that the others span
    centre: np.ndarray  # subtracted from [exog, endog] before all else
    factor: np.ndarray  # their own triangular factor
    loadings: np.ndarray  # the standardised [X y] on their orthonormal basis


class LinearFunctions(NamedTuple):
    """Linear functions of the coefficients: ``base + sigma flat @ N(0, I) + slopes @ beta``."""

    base: np.ndarray
    flat: np.ndarray
    slopes: np.ndarray

    @property
    def leverage(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.flat, self.flat)

    def take(self, rows: Any) -> "LinearFunctions":
        return LinearFunctions(self.base[rows], self.flat[rows], self.slopes[rows])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Regression):
    """The regression of the real rows: weighted, with the flat columns projected out, and scaled.

    Attributes
    ----------
    transform : sparse array
        Takes the coefficients of ``X`` to those of the original candidate columns.
    total_ss : float
        The sum of squares against which R-squared is measured.
    """

    variables: Variables
    column_names: tuple[str, ...]
    transform: sparse.csr_array
    flat: FlatBlock
    total_ss: float
    orthogonalize: str | None = None

    def __repr__(self) -> str:
        how = f", orthogonalized by {self.orthogonalize}" if self.orthogonalize else ""
        return (
            f"<Design: {self.nobs} rows, {self.n_columns} columns in the terms "
            f"{quoted(self.terms)}{how}; see .columns and .to_original>"
        )

    @property
    def columns(self) -> pd.DataFrame:
        """The standardised columns that are selected among, before weighting."""
        slopes = self.locate(self.variables.coded_rows).slopes
        return pd.DataFrame(slopes, index=self.variables.index, columns=list(self.column_names))

    @property
    def to_original(self) -> pd.DataFrame:
        """The matrix that takes coefficients of `columns` to those of the original candidates."""
        names = list(self.variables.column_names[self.variables.n_flat :])
        return pd.DataFrame(self.transform.toarray(), index=names, columns=list(self.column_names))

    def locate(self, rows: CodedRows) -> LinearFunctions:
        """The regression function at these rows."""
        centred = rows.exog - self.flat.centre[:-1]
        points = self._points(centred[:, self.flat.columns], centred[:, self.variables.n_flat :])
        return points._replace(base=points.base + self.flat.centre[-1])

    def coefficients(self, columns: np.ndarray) -> LinearFunctions:
        """The coefficients of the original columns at these positions."""
        picks = np.zeros((len(columns), len(self.variables.column_names)))
        picks[np.arange(len(columns)), columns] = 1.0
        # The intercept is the regression function at zero; a slope is a difference.
        is_intercept = (columns == 0) & self.variables.has_intercept
        picks[is_intercept] -= self.flat.centre[:-1]
        points = self._points(picks[:, self.flat.columns], picks[:, self.variables.n_flat :])
        return points._replace(base=points.base + is_intercept * self.flat.centre[-1])

    def _points(self, flat: np.ndarray, candidates: np.ndarray) -> LinearFunctions:
        flat = flat @ self._flat_inverse
        slopes = candidates @ self.transform
        slopes -= flat @ self.flat.loadings[:, :-1]
        return LinearFunctions(flat @ self.flat.loadings[:, -1], flat, slopes)

    @cached_property
    def _flat_inverse(self) -> np.ndarray:
        return np.linalg.inv(self.flat.factor)
