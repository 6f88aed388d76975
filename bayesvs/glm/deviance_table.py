"""A prior's log Bayes factor as a function of a model's columns k and its fall in deviance z."""

from typing import Protocol, runtime_checkable

import numpy as np

from bayesvs.design.regression import Regression

# Pieces for each doubling of 1 + z/k. A knot falls on z = k, where a prior may have a kink.
_PIECES = 24


@runtime_checkable
class DeviancePrior(Protocol):
    """What a `MarginalPrior` must add to serve for GLMs."""

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        """As `evaluate`, for models of k columns that lower the deviance by z."""


class DevianceTable:
    """Cubic pieces, good to about 1e-8 a column. It grows to cover whatever is looked up.

    The slope in z is half the mean shrinkage, so each knot gives a value and a derivative.
    """

    def __init__(self, prior: DeviancePrior, design: Regression) -> None:
        self.prior, self.design = prior, design
        self._knots = np.empty((2, 0, 0))

    def __call__(self, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        position = _PIECES * np.log2(1 + z / np.maximum(k, 1))
        piece = position.astype(int)
        values, slopes = self._covering(k.max(initial=0) + 1, piece.max(initial=0) + 2)
        t, start = position - piece, values[k, piece]
        rise, first, last = values[k, piece + 1] - start, slopes[k, piece], slopes[k, piece + 1]
        return z / 2 + start + t * (rise + (1 - t) * ((1 - t) * (first - rise) + t * (rise - last)))

    def _covering(self, n_columns: int, n_knots: int) -> np.ndarray:
        """The log Bayes factor less z/2 and its slope, by k and knot."""
        rows, knots = self._knots.shape[1:]
        if n_columns <= rows and n_knots <= knots:
            return self._knots
        rows = max(rows, min(n_columns + n_columns // 2, self.design.n_columns + 1))
        knots = max(knots, n_knots + _PIECES)
        k, knot = np.divmod(np.arange(rows * knots), knots)
        scale = np.maximum(k, 1)
        z = scale * (2 ** (knot / _PIECES) - 1)
        log_factors, shrinkage, _ = self.prior.evaluate_deviance(self.design, k, z)
        # Without columns only z = 0 can occur, and a prior need not be smooth beyond.
        log_factors[:knots], shrinkage[:knots] = z[:knots] / 2, 1.0
        if not np.isfinite(log_factors).all():
            raise ValueError(f"prior must give every model finite evidence: {self.prior!r}.")
        slopes = (shrinkage - 1) / 2 * (z + scale) * np.log(2) / _PIECES
        self._knots = np.reshape([log_factors - z / 2, slopes], (2, rows, knots))
        return self._knots
