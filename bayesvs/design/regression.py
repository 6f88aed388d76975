"""The small problem that the linear engines solve, whose size does not grow with the rows."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesvs.design.dependence import independent_columns
from bayesvs.design.terms import TermStructure
from bayesvs.exceptions import DataError, ExactFitError, quoted

_ALL = slice(None)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regression(TermStructure):
    """A response and its candidate columns, once the flat columns are projected out.

    Each column has sum of squares `nobs`, and the columns of one term are orthogonal. Robust errors
    and a GLM's surrogate each state a regression of their own, for the same engines.

    Attributes
    ----------
    nobs : int
        The n of the priors.
    n_flat : int
        The number of columns that every model holds.
    dof : float
        The residual degrees of freedom of the smallest model. Robust errors make it fractional.
    likelihood_nobs : float
        The n in the maximised likelihood ``q^(-n/2)``. With independent errors it is `nobs`.
    factor : ndarray
        The triangular ``F`` with ``F'F = [X y]'[X y]``, and at most one row for each column.
    tolerance : ndarray
        For each column of ``[X y]``, the residual norm that is only rounding error.
    """

    response: str
    nobs: int
    n_flat: int
    dof: float
    likelihood_nobs: float
    factor: np.ndarray
    tolerance: np.ndarray
    rank: int

    @property
    def regression(self) -> "Regression":
        """These fields alone, which are small enough to send to a worker."""
        return Regression(**{f.name: getattr(self, f.name) for f in fields(Regression)})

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

    def independent(self, columns: np.ndarray | slice = _ALL) -> np.ndarray:
        """The places, among these columns or all, of those that earlier ones do not span."""
        return independent_columns(self.factor[:, :-1][:, columns] / self.tolerance[:-1][columns])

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
        columns = columns[self.independent(columns)]
        scaled, response = self.factor[:, columns] / self.tolerance[columns], self.factor[:, -1]
        shares = np.linalg.lstsq(scaled, response, rcond=1e-14)[0]
        noise = self.tolerance[-1] + np.abs(shares).sum()
        if np.linalg.norm(response - scaled @ shares) > noise:
            return
        used = columns[np.abs(shares) * np.linalg.norm(scaled, axis=0) > 1e3 * noise]
        culprits = np.unique(self.term_of[used])
        raise ExactFitError(
            f"The response {self.response!r} is an exact linear function of "
            f"{quoted([self.terms[t] for t in culprits])}, so the evidence for that model is "
            f"infinite. Remove a term that is part of the response's definition. {mend}".strip()
        )
