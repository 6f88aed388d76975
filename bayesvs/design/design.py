"""The standardised regression of the real rows, and the way back to the data's units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesvs.data.encoder import CodedRows
from bayesvs.data.variables import Variables
from bayesvs.design.reduction import Reduction
from bayesvs.design.regression import Regression
from bayesvs.design.triangular import merged_factor, triangular_inverse
from bayesvs.design.whitening import for_products
from bayesvs.design.within import Within
from bayesvs.exceptions import DataError, quoted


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

    Absorbed effects of rank ``a`` count as one intercept, so that `nobs` is ``n_rows - a + 1``.

    Attributes
    ----------
    transform : sparse array
        Takes the coefficients of ``X`` to those of the original candidate columns.
    reduction : Reduction
        The original columns' rows and factor, from which other designs can be derived.
    """

    dof: int
    variables: Variables
    column_names: tuple[str, ...]
    transform: sparse.csr_array
    flat: FlatBlock
    reduction: Reduction
    orthogonalize: str | None = None

    def __repr__(self) -> str:
        how = f", orthogonalized by {self.orthogonalize}" if self.orthogonalize else ""
        return (
            f"<Design: {self.n_rows} rows, {self.n_columns} columns in the terms "
            f"{quoted(self.terms)}{how}; see .columns and .to_original>"
        )

    @property
    def columns(self) -> pd.DataFrame:
        """The standardised columns that are selected among, before weighting."""
        slopes = self.locate(self.variables.coded_rows, variance=False).slopes
        return pd.DataFrame(slopes, index=self.variables.index, columns=list(self.column_names))

    @property
    def to_original(self) -> pd.DataFrame:
        """The matrix that takes coefficients of `columns` to those of the original candidates."""
        names = list(self.variables.column_names[self.variables.n_flat :])
        return pd.DataFrame(self.transform.toarray(), index=names, columns=list(self.column_names))

    @property
    def within(self) -> Within:
        """The weighted rows, less their means or absorbed effects."""
        return self.reduction.within

    @property
    def total_ss(self) -> float:
        """The response's sum of squares, beyond any intercept or absorbed effects."""
        return float(np.sum(self.reduction.factor[self.variables.has_intercept :, -1] ** 2))

    @property
    def n_rows(self) -> int:
        """The number of rows in use."""
        return len(self.variables.endog)

    @property
    def leaves_residuals(self) -> bool:
        """Whether the full model leaves enough of them to learn about the errors from."""
        is_exact = self.variables.family is None and self.full_rss <= 1e-20 * self.null_rss
        return self.dof - self.rank >= 3 and not is_exact

    @property
    def absorbed_rank(self) -> int:
        """The number of free absorbed effects; 0 without any."""
        return 0 if self.within.absorber is None else self.within.absorber.rank

    @property
    def reported_columns(self) -> np.ndarray:
        """The positions in `exog` that have a coefficient: absorbed effects leave no intercept."""
        return np.arange(bool(self.variables.absorbed), len(self.variables.column_names))

    @cached_property
    def dependent_columns(self) -> np.ndarray:
        """The positions in `exog` that were dropped, as others span them."""
        used = np.append(self.flat.columns, self.variables.n_flat + self.transform.nonzero()[0])
        return np.setdiff1d(self.reported_columns, used)

    @cached_property
    def to_standard(self) -> np.ndarray:
        """Takes rows of `within` to ``[orthonormal flat columns, X, y]``, as `factor` has them."""
        k0, first = self.n_flat, self.variables.n_flat
        matrix = np.zeros((len(self.flat.centre), k0 + self.n_columns + 1))
        matrix[self.flat.columns, :k0] = self._flat_inverse
        matrix[self.flat.columns, k0:] = -self._flat_inverse @ self.flat.loadings
        matrix[first:-1, k0:-1], matrix[-1, -1] = self.transform.toarray(), 1.0
        return matrix

    @cached_property
    def of_constant(self) -> Regression:
        """The regression of a column of ones, which a model without an intercept may still fit."""
        within = Within.of(replace(self.variables, endog=np.ones(self.n_rows), offset=None))
        to_standard = self.to_standard.copy()
        to_standard[:-1, -1] = 0.0
        factor = merged_factor(block @ to_standard for _, block in within.blocks())
        return replace(self.regression, factor=factor[self.n_flat :, self.n_flat :])

    def locate(self, rows: CodedRows, variance: bool = True) -> LinearFunctions:
        """The regression function at these rows, without any offset.

        The error of the absorbed effects takes the place of the intercept's, in ``flat[:, 0]``.
        That is right for each row, and for differences within the same levels. Means do not need
        it, and ``variance=False`` saves the work. Rows without `levels` are taken to be within
        their levels already, and get no effects.
        """
        if self.variables.absorbed and not rows.levels:
            return self.combinations(rows.exog * (np.arange(rows.exog.shape[1]) > 0))
        absorber, effects, centre = self.within.absorber, self.within.effects, self.flat.centre
        centred = np.empty((len(rows.exog), len(centre)), order="F")
        np.subtract(rows.exog, centre[:-1], out=centred[:, :-1])
        centred[:, -1] = -centre[-1]
        if effects is not None:
            self._require_estimable(rows)
            effects.remove(centred[:, 1:], rows.levels)
        slopes = centred[:, self.variables.n_flat : -1] @ self._transform
        points = self._points(centred[:, self.flat.columns], slopes)
        if absorber is not None and variance:
            points.flat[:, 0] = np.sqrt(absorber.variance(rows.levels)) * centred[:, 0]
        return points._replace(base=points.base - centred[:, -1])

    def coefficients(self, columns: np.ndarray) -> LinearFunctions:
        """The coefficients of the original columns at these positions."""
        picks = np.zeros((len(columns), len(self.variables.column_names)))
        picks[np.arange(len(columns)), columns] = 1.0
        return self.combinations(picks)

    def combinations(self, weights: np.ndarray) -> LinearFunctions:
        """A linear combination of the original columns' coefficients for each row of `weights`."""
        # The intercept is the regression function at zero; a slope is a difference.
        intercepts = weights[:, 0] * self.variables.has_intercept
        centred = weights - np.outer(intercepts, self.flat.centre[:-1])
        candidates = centred[:, self.variables.n_flat :]
        (used,) = np.nonzero(candidates.any(axis=0))
        slopes = candidates[:, used] @ self._transform[used]
        points = self._points(centred[:, self.flat.columns], slopes)
        return points._replace(base=points.base + intercepts * self.flat.centre[-1])

    def _require_estimable(self, rows: CodedRows) -> None:
        assert self.within.absorber is not None
        (unknown,) = np.nonzero(~self.within.absorber.is_estimable(rows.levels))
        unknown = unknown[~np.isnan(rows.exog[unknown]).any(axis=1)]
        if len(unknown):
            raise DataError(
                f"Row {rows.index[unknown[:1]].tolist()[0]!r} cannot be predicted: it combines "
                f"levels of {quoted(factor.name for factor in self.variables.absorbed)} that the "
                "fitted rows do not connect, so the sum of their effects is unknown. Leave out "
                "such rows."
            )

    def _points(self, flat: np.ndarray, slopes: np.ndarray) -> LinearFunctions:
        """From the centred flat columns, and the whitened candidates before their projection."""
        flat = flat @ self._flat_inverse
        slopes -= flat @ self.flat.loadings[:, :-1]
        return LinearFunctions(flat @ self.flat.loadings[:, -1], flat, slopes)

    @cached_property
    def _transform(self) -> sparse.csr_array | np.ndarray:
        return for_products(self.transform)

    @cached_property
    def _flat_inverse(self) -> np.ndarray:
        return triangular_inverse(self.flat.factor)
