"""The standardised problem that the engines solve, and the way back to the data's units."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from bayesvs.data.variables import Variables
from bayesvs.design.dependence import independent_columns
from bayesvs.exceptions import DataError, FormulaError, quoted
from bayesvs.formula.names import match_term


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


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The candidates after weighting, projecting out the flat columns, and scaling.

    Each column has sum of squares `nobs`, and the columns of one term are orthogonal.

    Attributes
    ----------
    candidates : tuple of str
        Every candidate term.
    terms : tuple of str
        The candidates that can add something to a model. Engines number these from 0.
    starts : ndarray
        Term ``t`` has the columns from ``starts[t]`` to ``starts[t + 1]``.
    parents : tuple of tuple of int
        The terms that each term needs.
    conflicts : tuple of tuple of int
        Sets of terms that are linearly dependent when all are in a model.
    factor : ndarray
        ``F`` with ``F'F = [X y]'[X y]`` and at most one row for each column.
    tolerance : ndarray
        For each column of ``[X y]``, the residual norm that is only rounding error.
    transform : sparse array
        Takes the coefficients of ``X`` to those of the original candidate columns.
    total_ss : float
        The sum of squares against which R-squared is measured.
    """

    variables: Variables
    nobs: int
    candidates: tuple[str, ...]
    terms: tuple[str, ...]
    column_names: tuple[str, ...]
    starts: np.ndarray
    parents: tuple[tuple[int, ...], ...]
    conflicts: tuple[tuple[int, ...], ...]
    factor: np.ndarray
    tolerance: np.ndarray
    rank: int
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

    def without_rows(self) -> "Design":
        """A copy that is small enough to send to a worker. It serves the engines only."""
        by_row = "endog", "exog", "weights", "index", "rows", "encoder"
        emptied: dict[str, Any] = dict.fromkeys(by_row)
        return replace(self, variables=replace(self.variables, **emptied))

    @property
    def n_flat(self) -> int:
        return len(self.flat.columns)

    @property
    def dof(self) -> int:
        """The residual degrees of freedom of the smallest model."""
        return self.nobs - self.n_flat

    @property
    def n_columns(self) -> int:
        return self.factor.shape[1] - 1

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.terms)}

    @cached_property
    def null_rss(self) -> float:
        return float(self.factor[:, -1] @ self.factor[:, -1])

    @cached_property
    def full_rss(self) -> float:
        """The residual sum of squares with every candidate in."""
        if self.rank == self.n_columns:
            return float(np.sum(self.factor[self.rank :, -1] ** 2))
        if self.rank >= self.dof:
            return 0.0
        scaled = self.factor[:, :-1] / self.tolerance[:-1]
        basis = linalg.qr(scaled, pivoting=True)[0]
        return float(np.sum((self.factor[:, -1] @ basis[:, self.rank :]) ** 2))

    @cached_property
    def is_orthogonal(self) -> bool:
        if self.rank < self.n_columns:
            return False
        # The columns have equal norms, so a diagonal factor is the only orthogonal one.
        return bool(np.abs(np.triu(self.factor[:, :-1], 1)).max() < 1e-12 * np.sqrt(self.nobs))

    @property
    def columns(self) -> pd.DataFrame:
        """The standardised columns that are selected among, before weighting."""
        slopes = self.locate(self.variables.exog).slopes
        return pd.DataFrame(slopes, index=self.variables.index, columns=list(self.column_names))

    @property
    def to_original(self) -> pd.DataFrame:
        """The matrix that takes coefficients of `columns` to those of the original candidates."""
        names = list(self.variables.column_names[self.variables.n_flat :])
        return pd.DataFrame(self.transform.toarray(), index=names, columns=list(self.column_names))

    def columns_of(self, terms: Any) -> np.ndarray:
        """The columns of the terms at these positions, in the same order."""
        terms = np.asarray(terms, dtype=int)
        widths = self.widths[terms]
        shifts = self.starts[terms] - (np.cumsum(widths) - widths)
        return np.repeat(shifts, widths) + np.arange(widths.sum())

    def locate(self, exog: np.ndarray) -> LinearFunctions:
        """The regression function at rows of the original columns."""
        centred = exog - self.flat.centre[:-1]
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

    def by_term(self, values: Any, argument: str) -> np.ndarray:
        """A number, or a mapping by term name, as an array over `terms`."""
        if not isinstance(values, Mapping):
            return np.full(len(self.terms), float(values))
        known = dict.fromkeys(self.candidates)
        try:
            named = {match_term(str(name), known): value for name, value in values.items()}
        except FormulaError as error:
            raise FormulaError(f"In {argument}: {error}") from None
        if absent := [name for name in self.terms if name not in named]:
            raise FormulaError(
                f"{argument} has no value for {quoted(absent)}. Give one for every candidate "
                "term, as in {**dict.fromkeys(model.terms, usual), 'name': special}."
            )
        return np.array([named[name] for name in self.terms], dtype=float)

    def full_model_variance(self, mend: str, extra_dof: int = 0) -> float:
        """The full model's error variance, or an error that ends in `mend`."""
        if self.rank >= self.dof:
            raise DataError(
                f"The full model's error variance is unknown: with {self.n_columns} candidate "
                f"columns and {self.nobs} rows, it leaves no residual. {mend}"
            )
        self.refuse_exact_fit(np.arange(len(self.terms)), mend)
        return self.full_rss / (self.dof - self.rank + extra_dof)

    def refuse_exact_fit(self, terms: np.ndarray, mend: str = "") -> None:
        """Raise an error if these terms reproduce the response."""
        if self.full_rss > 1e-10 * self.null_rss:
            return
        columns = self.columns_of(terms)
        columns = columns[independent_columns(self.factor[:, columns] / self.tolerance[columns])]
        scaled, response = self.factor[:, columns] / self.tolerance[columns], self.factor[:, -1]
        shares = np.linalg.lstsq(scaled, response, rcond=1e-14)[0]
        noise = self.tolerance[-1] + np.abs(shares).sum()
        if np.linalg.norm(response - scaled @ shares) > noise:
            return
        used = columns[np.abs(shares) * np.linalg.norm(scaled, axis=0) > 1e3 * noise]
        culprits = np.unique(np.searchsorted(self.starts, used, side="right") - 1)
        raise DataError(
            f"The response {self.variables.response!r} is an exact linear function of "
            f"{quoted([self.terms[t] for t in culprits])}, so the evidence for that model is "
            f"infinite. Remove a term that is part of the response's definition. {mend}".strip()
        )
