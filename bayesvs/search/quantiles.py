"""Distribution functions and quantiles of many Student-t mixtures at once."""

from functools import lru_cache

import numpy as np
from scipy import special

_CELLS = 2048


class TMixtures:
    """One mixture in each row. `weights` has rows that sum to one, and `dof` is by column."""

    def __init__(
        self, weights: np.ndarray, centres: np.ndarray, scales: np.ndarray, dof: np.ndarray
    ) -> None:
        self.weights, self.centres, self.scales, self.dof = weights, centres, scales, dof

    def take(self, rows: np.ndarray) -> "TMixtures":
        return TMixtures(self.weights[rows], self.centres[rows], self.scales[rows], self.dof)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = np.einsum("ij,ij->i", self.weights, self.centres)
        spread = (self.centres - mean[:, None]) ** 2 + self.scales**2 / (1 - 2 / self.dof)
        return mean, np.einsum("ij,ij->i", self.weights, spread)

    def matched(self, mean: np.ndarray, variance: np.ndarray) -> "TMixtures":
        """Shifted and stretched to these moments, which removes most of a sample's error."""
        own_mean, own_variance = self.moments()
        stretch = np.sqrt(variance / own_variance)[:, None]
        centres = mean[:, None] + stretch * (self.centres - own_mean[:, None])
        return TMixtures(self.weights, centres, stretch * self.scales, self.dof)

    @np.errstate(divide="ignore")
    def log_pdf(self, x: np.ndarray) -> np.ndarray:
        log_pdfs = t_log_pdf((x[:, None] - self.centres) / self.scales, self.dof)
        return log_sum(log_pdfs + np.log(self.weights / self.scales))

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return self._cdf_and_pdf(x, slice(None))[0]

    def quantile(self, probs: np.ndarray) -> np.ndarray:
        """By Newton's method, bisecting whenever a step leaves the bracket."""
        mean, variance = self.moments()
        sd = np.sqrt(variance)
        if self.weights.shape[1] == 1:
            levels, which = np.unique(probs, return_inverse=True)
            return mean + self.scales[:, 0] * t_quantile(levels, self.dof)[which]
        # Cantelli's inequality brackets a quantile of any distribution.
        odds = np.sqrt(probs / (1 - probs))
        low, high, x = mean - sd / odds, mean + sd * odds, mean + sd * special.ndtri(probs)
        rows = np.arange(len(x))
        for _ in range(80):
            if not len(rows):
                break
            cdf, pdf = self._cdf_and_pdf(x[rows], rows if len(rows) < len(x) else slice(None))
            below = cdf < probs[rows]
            low[rows[below]], high[rows[~below]] = x[rows[below]], x[rows[~below]]
            stepped = x[rows] - (cdf - probs[rows]) / np.maximum(pdf * sd[rows], 1e-30) * sd[rows]
            inside = (low[rows] <= stepped) & (stepped <= high[rows])
            x[rows] = np.where(inside, stepped, (low[rows] + high[rows]) / 2)
            # Newton's error is about the square of the last one.
            close = np.abs(cdf - probs[rows]) < 2e-3 * np.minimum(probs, 1 - probs)[rows]
            rows = rows[~(inside & close) & (high[rows] - low[rows] > 1e-9 * sd[rows])]
        return x

    def _cdf_and_pdf(
        self, x: np.ndarray, rows: np.ndarray | slice
    ) -> tuple[np.ndarray, np.ndarray]:
        scales, weights = self.scales[rows], self.weights[rows]
        cdf, pdf = quick_t_cdf((x[:, None] - self.centres[rows]) / scales, self.dof)
        return np.einsum("ij,ij->i", weights, cdf), np.einsum("ij,ij->i", weights, pdf / scales)


def quick_t_cdf(z: np.ndarray, dof: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cdf, to 1e-7, and the density, with `dof` by column.

    Interpolating in ``z / (2 + |z|)`` is far faster than the exact function.
    """
    dofs, which = np.unique(dof, return_inverse=True)
    values, slopes, bends = np.hstack([_cdf_table(dof) for dof in dofs])
    squeeze = 1 / (2 + np.abs(z))
    position = z * squeeze * (_CELLS / 2) + (_CELLS / 2 + (_CELLS + 1) * which)
    with np.errstate(invalid="ignore"):
        cell = position.astype(np.intp)
    position -= cell
    slope = slopes.take(cell, mode="clip") + bends.take(cell, mode="clip") * (position - 1)
    return values.take(cell, mode="clip") + slope * position, _CELLS * slope * squeeze**2


def log_sum(logs: np.ndarray) -> np.ndarray:
    """``log(sum(exp(logs)))`` along the last axis, several times faster than SciPy's."""
    peak = np.maximum(logs.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        return peak + np.log(np.exp(logs - peak[..., None]).sum(axis=-1))


@lru_cache(maxsize=256)
def _cdf_table(dof: float) -> np.ndarray:
    """For each cell: the cdf at its start, its rise, and half its second difference."""
    squeezed = np.linspace(-1, 0, _CELLS // 2 + 1)[1:]
    lower = np.append(0.0, t_cdf(2 * squeezed / (1 + squeezed), dof))
    values = np.append(lower, 1 - lower[-2::-1])
    slopes = np.diff(values, append=1.0)
    return np.array([values, slopes, np.clip(np.gradient(slopes) / 2, -slopes, slopes)])


def t_cdf(z: np.ndarray, dof: np.ndarray | float) -> np.ndarray:
    return special.ndtr(z) if np.isinf(dof).all() else special.stdtr(dof, z)


def t_quantile(probs: np.ndarray, dof: np.ndarray | float) -> np.ndarray:
    return special.ndtri(probs) if np.isinf(dof).all() else special.stdtrit(dof, probs)


@np.errstate(over="ignore")
def t_log_pdf(z: np.ndarray, dof: np.ndarray) -> np.ndarray:
    if np.isinf(dof).all():
        return -(z**2 + np.log(2 * np.pi)) / 2
    return -special.betaln(dof / 2, 0.5) - np.log(dof) / 2 - (dof + 1) / 2 * np.log1p(z**2 / dof)
