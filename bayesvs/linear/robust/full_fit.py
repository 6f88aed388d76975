"""The model with every candidate, in an orthonormal basis Z of its (fitted) columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from bayesvs.design.design import Design
from bayesvs.design.instruments import within_instruments
from bayesvs.design.sandwich import term_directions
from bayesvs.exceptions import DataError, quoted


@dataclass(frozen=True, eq=False)
class FullFit:
    """The regressors are the flat coordinates along `joined_flat`, and then the candidates.

    Attributes
    ----------
    columns : ndarray
        The candidate columns that the others do not span.
    loadings : ndarray
        Every regressor in the basis Z; under instruments, its first-stage fit.
    coordinates : ndarray
        The response in that basis, less its least squares fit on the flat columns.
    to_basis, to_residual : ndarray
        Take the design's within rows to Z, and to the residuals.
    shift : pair of ndarray, or None
        Under instruments, a matrix with a row for each row, and one that takes it to a change in Z.
    """

    joined_flat: np.ndarray
    columns: np.ndarray
    loadings: np.ndarray
    coordinates: np.ndarray
    rss: float
    to_basis: np.ndarray
    to_residual: np.ndarray
    shift: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def n_joined(self) -> int:
        return self.joined_flat.shape[1]

    @property
    def factor(self) -> np.ndarray:
        """The triangular factor of the regressors that the full model holds."""
        return self.loadings[:, np.append(np.arange(self.n_joined), self.n_joined + self.columns)]

    def read(self, design: Design, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        """These rows of Z, and their residuals."""
        block = design.within.rows(rows)
        basis = block @ self.to_basis
        if self.shift is not None:
            basis += self.shift[0][rows] @ self.shift[1]
        return basis, block @ self.to_residual


def least_squares(design: Design, joined_flat: np.ndarray) -> FullFit:
    factor, k0, n_joined = design.factor, design.n_flat, joined_flat.shape[1]
    columns, upper = np.arange(design.rank), factor[: design.rank]
    if design.rank < design.n_columns:
        columns = design.independent()
        upper = np.linalg.qr(factor[:, columns])[0].T @ factor
    to_standard = design.to_standard
    to_columns = to_standard[:, k0 + columns]
    to_basis = linalg.solve_triangular(upper[:, columns], to_columns.T, trans="T").T
    return FullFit(
        joined_flat=joined_flat,
        columns=columns,
        loadings=linalg.block_diag(np.eye(n_joined), upper[:, :-1]),
        coordinates=np.append(np.zeros(n_joined), upper[:, -1]),
        rss=design.full_rss,
        to_basis=np.hstack([to_standard[:, :k0] @ joined_flat, to_basis]),
        to_residual=to_standard[:, -1] - to_basis @ upper[:, -1],
    )


def two_stage(design: Design, ols: FullFit) -> FullFit:
    """In Z, the direction that the treatment adds gives way to the instruments' fit of it."""
    variables = design.variables
    directions = term_directions(design, ols.joined_flat, ols.columns, ols.factor)
    own = directions[str(variables.treatment)]
    basis, residuals = ols.read(design, slice(None))
    treated = basis @ own
    instruments = _beyond_controls(design, ols, basis, treated)
    fitted, strength = np.linalg.qr(instruments.T @ treated)
    if len(strength) < own.shape[1] or np.linalg.svd(strength, compute_uv=False).min() < 1e-9:
        raise DataError(
            f"The instruments {quoted(variables.instrument_names)} do not predict every column of "
            f"the treatment {variables.treatment!r} once the controls are in. Add an instrument."
        )
    if np.linalg.norm(strength, 2) > 1 - 1e-12:
        raise DataError(
            f"The instruments {quoted(variables.instrument_names)} and the controls determine the "
            f"treatment {variables.treatment!r} exactly, so 2SLS would be least squares. If "
            "everyone complied, leave `instruments` out."
        )
    fitted = instruments @ fitted
    loadings = ols.loadings + own @ (strength - np.eye(len(strength))) @ own.T @ ols.loadings
    rotation, factor = np.linalg.qr(replace(ols, loadings=loadings).factor)
    response = basis @ ols.coordinates + residuals
    coordinates = (ols.coordinates + own @ ((fitted - treated).T @ response)) @ rotation
    # How far the structural fit is from the least squares one, in the old basis.
    gap = ols.coordinates - ols.factor @ linalg.solve_triangular(factor, coordinates)
    return replace(
        ols,
        loadings=rotation.T @ loadings,
        coordinates=coordinates,
        rss=ols.rss + gap @ gap,
        to_basis=ols.to_basis @ rotation,
        to_residual=ols.to_residual + ols.to_basis @ gap,
        shift=(fitted - treated, own.T @ rotation),
    )


def _beyond_controls(
    design: Design, ols: FullFit, basis: np.ndarray, treated: np.ndarray
) -> np.ndarray:
    """An orthonormal basis of what the instruments add to all regressors but the treatment."""
    variables = design.variables
    left, noise = within_instruments(design.within)
    flat = design.within.rows(slice(None)) @ design.to_standard[:, : design.n_flat]
    regressors = np.hstack([flat, basis[:, ols.n_joined :]])
    for _ in range(2):  # The second pass removes the rounding errors of the first.
        left = left - regressors @ (regressors.T @ left) + treated @ (treated.T @ left)
    found, upper = np.linalg.qr(left)
    is_spanned = np.abs(upper.diagonal()) <= noise
    if is_spanned.any():
        raise DataError(
            f"The instrument {variables.instrument_names[is_spanned.argmax()]!r} is a linear "
            "function of the controls, the fixed effects or the instruments before it. An "
            "instrument must be excluded from the regression: remove it from one of the two."
        )
    return found
