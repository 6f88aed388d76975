"""A model's fit, with what adding or dropping any one term would do to it."""

from copy import copy

import numpy as np
from scipy import linalg

from bayesvs.design.regression import Regression
from bayesvs.linear.evidence import MIN_Q

# A step that cancels all but this share of a number is taken by fitting afresh.
_TRUSTED = 1e-7
_PENDING_STEPS = 64


class SweptFit:
    """The matrix S of the sweep operator, for ``[X y]`` at unit norm.

    Between columns that are out, S holds the residuals' inner products. The rows of those that
    are in hold minus their coefficients, and minus ``(X'X)^-1``. For any term t, in or out, a step
    takes ``S_yt S_tt^-1 S_ty`` from the RSS, and changes S by a matrix of low rank.

    Only y's column and the terms' own blocks are kept up to date. Other columns are made when they
    are needed, from an earlier S and the steps since.
    """

    _earlier: np.ndarray | None
    _steps: np.ndarray
    _pivots: np.ndarray
    _taken: int
    _blocks: list[np.ndarray]
    _along_y: np.ndarray
    _refitted_share: float
    _largest_cancelled: float

    def __init__(self, design: Regression, terms: np.ndarray) -> None:
        self.design = design
        self.is_in = np.isin(np.arange(len(design.terms)), terms)
        by_width = [np.flatnonzero(design.widths == width) for width in np.unique(design.widths)]
        self._groups = [(same, design.columns_of(same).reshape(len(same), -1)) for same in by_width]
        self._norms = np.sqrt(np.append(np.full(design.n_columns, design.nobs), design.null_rss))
        self._factor = design.factor / self._norms
        self._refit()

    @property
    def share(self) -> float:
        """The RSS, over that of the smallest model."""
        return max(float(self._along_y[-1]), MIN_Q)

    def shares_after(self) -> np.ndarray:
        """For each term, the share once it has come in or gone out."""
        changes = np.empty(len(self.is_in))
        for (terms, columns), blocks in zip(self._groups, self._blocks, strict=True):
            along, width = self._along_y[columns][..., None], columns.shape[1]
            blocks = blocks + 1e-13 * np.eye(width)  # What others span then gains nothing.
            solved = along / blocks if width == 1 else np.linalg.solve(blocks, along)
            changes[terms] = np.einsum("tij,tij->t", along, solved)
        return np.maximum(self.share - changes, 1e-15 * self.share)

    def flip(self, term: int) -> bool:
        """Add or drop the term. False, with nothing changed, if the model would be singular."""
        self.is_in[term] ^= True
        columns, sign = range(*self.design.starts[term : term + 2]), 1 if self.is_in[term] else -1
        is_done = len(columns) <= _PENDING_STEPS and all(self._sweep(c, sign) for c in columns)
        if is_done or self._refit() or sign < 0:
            return True
        self.is_in[term] = False
        self._refit()
        return False

    def fork(self) -> "SweptFit":
        other = copy(self)
        other.is_in, other._steps = self.is_in.copy(), self._steps.copy()
        other._pivots, other._blocks = self._pivots.copy(), [b.copy() for b in self._blocks]
        return other

    def _sweep(self, column: int, sign: int) -> bool:
        """Bring a column in or take it out, unless that would lose too many digits."""
        if self._taken == len(self._steps):
            if self._earlier is None:
                return False
            self._earlier = self._earlier - self._steps.T @ (self._steps / self._pivots[:, None])
            self._taken = 0
        steps, pivots = self._steps[: self._taken], self._pivots[: self._taken]
        step = self._earlier_column(column) - (steps[:, column] / pivots) @ steps
        group, cell = self._diagonal_cell(column)
        pivot = self._blocks[group][cell]
        # Taking out a column that others nearly span left errors that a small pivot would magnify.
        least = _TRUSTED * (self._largest_cancelled if sign > 0 else 1.0)
        if not least < sign * pivot < 1 / _TRUSTED:
            return False
        if self.share - self._along_y[column] ** 2 / pivot < _TRUSTED * self._refitted_share:
            return False
        # With this entry, the change of rank one also rescales the column's own row.
        step[column], step[-1] = pivot + sign, self._along_y[column]
        self._steps[self._taken], self._pivots[self._taken] = step, pivot
        self._taken, self._largest_cancelled = self._taken + 1, max(self._largest_cancelled, -pivot)
        self._along_y = self._along_y - step * (step[-1] / pivot)
        for (_, columns), blocks in zip(self._groups, self._blocks, strict=True):
            blocks -= step[columns, None] * (step[columns] / pivot)[:, None]
        self._blocks[group][cell] = -1 / pivot
        return True

    def _diagonal_cell(self, column: int) -> tuple[int, tuple]:
        term = self.design.term_of[column]
        widths = [columns.shape[1] for _, columns in self._groups]
        group, offset = widths.index(self.design.widths[term]), column - self.design.starts[term]
        return group, (self._groups[group][0].searchsorted(term), offset, offset)

    def _earlier_column(self, column: int) -> np.ndarray:
        if self._earlier is not None:
            return self._earlier[column]
        held, factor = self._held, self._factor
        if column in held:
            values = -self._solver[place := held.searchsorted(column)] @ factor
            values[held] = -self._inverse[place]
        else:
            values = self._residuals[:, column] @ self._residuals
            values[held] = -self._solver @ factor[:, column]
        return values

    def _refit(self) -> bool:
        """Work S out from a QR decomposition. False if the model is singular."""
        design, factor = self.design, self._factor
        self._held = held = design.columns_of(np.flatnonzero(self.is_in))
        k, pivots = len(held), np.empty(0)
        root, self._solver, residuals = np.empty((0, 0)), np.empty((0, len(factor))), factor
        if k:
            directions, upper = linalg.qr(factor[:, held], check_finite=False)
            pivots = np.abs(upper.diagonal()) * self._norms[held]
            np.fill_diagonal(upper, np.where(pivots > 0, upper.diagonal(), 1e-16))
            root = linalg.lapack.dtrtri(upper[:k])[0]
            self._solver, residuals = root @ directions.T[:k], directions.T[k:] @ factor
            residuals[:, held] = 0.0
        self._inverse, self._residuals = root @ root.T, residuals

        self._blocks = []
        for terms, columns in self._groups:
            if columns.shape[1] == 1:
                blocks = np.einsum("ij,ij->j", residuals, residuals)[columns, None]
            else:
                blocks = (outside := residuals.T[columns]) @ outside.transpose(0, 2, 1)
            places = held.searchsorted(columns[self.is_in[terms]])
            blocks[self.is_in[terms]] = -self._inverse[places[:, :, None], places[:, None]]
            self._blocks.append(blocks)
        # Wide data keep the residuals, which take less room than S.
        self._earlier = None
        self._along_y = self._earlier_column(design.n_columns)
        if design.n_columns <= 2 * len(factor):
            rows = -self._solver @ factor
            rows[:, held] = -self._inverse
            self._earlier = residuals.T @ residuals
            self._earlier[held], self._earlier[:, held] = rows, rows.T
        # Without S, each step passes over the steps and the residuals, and a refit shortens both.
        room = (
            _PENDING_STEPS if self._earlier is not None else max(_PENDING_STEPS, len(factor) // 4)
        )
        self._steps, self._pivots = np.empty((room, factor.shape[1])), np.empty(room)
        self._taken, self._refitted_share, self._largest_cancelled = 0, self.share, 1.0
        return bool(np.all(pivots >= design.tolerance[held]))
