"""How well the fit matches the data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesvs.report.plots import axes
from bayesvs.report.plots.axes import BLUE, GREY, VERMILION

_MOST_POINTS = 5000
_MOST_BINS, _ROWS_IN_A_BIN = 10, 25


def residuals(fitted: np.ndarray, values: np.ndarray, label: str, ax: Axes | None = None) -> Figure:
    """Residuals against fitted values, with their means in bins."""
    ax = axes.axes_or_new(ax)
    # Of very many rows, an even sample shows the bulk; the extremes are what one looks for.
    shown, remark = np.arange(len(fitted)), ""
    if len(fitted) > _MOST_POINTS:
        step = -(-len(fitted) // _MOST_POINTS)
        shown = np.union1d(np.argsort(fitted)[::step], np.argsort(np.abs(values))[-100:])
        remark = f"\nOf {len(fitted):,} rows, one in {step:,} and the 100 furthest out are shown"
    opacity = float(np.clip(12 / np.sqrt(len(shown)), 0.25, 0.8))
    ax.plot(fitted[shown], values[shown], "o", color=BLUE, ms=3.5, mew=0, alpha=opacity)
    ax.axhline(0, color=GREY, linestyle=":", linewidth=1)
    centres, means, _ = _binned(fitted, values, np.ones(len(fitted)))
    if len(centres) > 2:
        (line,) = ax.plot(centres, means, "s-", color=VERMILION, markersize=4)
        axes.legend(ax, [(line, "Mean of the rows nearby")], columns=1)
    ax.set(xlabel="Fitted value" + remark, ylabel=label)
    axes.open_frame(ax)
    return axes.figure_of(ax)


def calibration(
    fitted: np.ndarray, observed: np.ndarray, trials: np.ndarray, ax: Axes | None = None
) -> Figure:
    """The share of events against the predicted probability, in bins, with Wilson's intervals."""
    ax = axes.axes_or_new(ax, 5.0, 5.0)
    centres, shares, n = _binned(fitted, observed, trials)
    z = 1.96
    middle = (n * shares + z**2 / 2) / (n + z**2)
    half = z * np.sqrt(n * shares * (1 - shares) + z**2 / 4) / (n + z**2)
    bars = ax.vlines(centres, middle - half, middle + half, color=BLUE)
    (points,) = ax.plot(centres, shares, "o", color=BLUE)
    ends = [min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])]
    (diagonal,) = ax.plot(ends, ends, color=GREY, linestyle=":", linewidth=1)
    ax.set(xlim=ends, ylim=ends, xlabel="Predicted probability", ylabel="Observed share")
    axes.open_frame(ax)
    entries = [(points, "Bin of rows"), (bars, "95% interval"), (diagonal, "Calibrated")]
    axes.legend(ax, entries, columns=3)
    return axes.figure_of(ax)


def _binned(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The means of x and y, and the weight, in bins of about equal size. Ties share a bin."""
    count = int(np.clip(weights.sum() // _ROWS_IN_A_BIN, 1, _MOST_BINS))
    edges = np.quantile(x, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * x) / totals, np.bincount(bins, weights * y) / totals, totals
