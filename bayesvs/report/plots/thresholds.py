"""The selection threshold of a spike and slab prior."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesvs.report.plots import axes
from bayesvs.report.plots.axes import BLUE, VERMILION


def _contour_levels(heights: np.ndarray) -> np.ndarray:
    """Round levels, closest together over the middle row and widely spaced in the steep corners."""
    # Beyond these, contours would hug the frame, with no room for a label.
    low, high = np.quantile(heights, [0.015, 0.985])
    middle = heights[len(heights) // 2]
    spans = [(low, high, 9), (*np.quantile(heights, [0.1, 0.9]), 12)]
    if np.ptp(middle) > (high - low) / 30:
        spans.append((middle.min(), middle.max(), 7))
    levels = np.empty(0)
    for start, stop, count in spans:
        locator = MaxNLocator(count, steps=[1, 2, 5, 10])
        ticks = np.round(locator.tick_values(start, stop), 10)
        step = ticks[1] - ticks[0]
        levels = np.union1d(
            ticks, levels[(levels <= ticks[0] - step) | (levels >= ticks[-1] + step)]
        )
    return levels[(levels > low) & (levels < high)]


def _clear_spot(ax: Axes, contour: np.ndarray) -> tuple[float, float]:
    """The point of a contour that is furthest from the frame and from the line at w = 1/2."""
    points = (ax.transScale + ax.transLimits).transform(contour)
    from_line = np.abs(contour[:, 1] - 0.5) / np.ptp(ax.get_ylim())
    clearance = np.minimum(np.minimum(points, 1 - points).min(axis=1), from_line)
    x, y = contour[clearance.argmax()]
    return x, y


def threshold(values: pd.DataFrame, label: str, ax: Axes | None = None) -> Figure:
    """Labelled contours of a threshold, with w down the rows and gamma across the columns."""
    ax = axes.axes_or_new(ax, 6.4, 5.0)
    gamma, w, heights = values.columns.to_numpy(float), values.index.to_numpy(float), values.values
    if axes.suits_log_scale(gamma):
        ax.set_xscale("log")
    levels = _contour_levels(heights)
    colours = [VERMILION if level < 0 else BLUE for level in levels]
    dashes = ["dashed" if level < 0 else "solid" for level in levels]
    contours = ax.contour(
        gamma, w, heights, levels=levels, colors=colours, linestyles=dashes, linewidths=1
    )
    spots = [_clear_spot(ax, np.asarray(p.vertices)) for p in contours.get_paths() if len(p)]
    ax.clabel(contours, fmt="%g", fontsize=axes.FONT_SIZE, manual=spots)
    if w.min() <= 0.5 <= w.max():
        half = ax.axhline(0.5, color="black", linewidth=2.5)
        ax.legend(
            [half],
            ["$w = 1/2$"],
            loc="lower right",
            bbox_to_anchor=(1, 1),
            frameon=False,
            borderaxespad=0,
            fontsize=axes.FONT_SIZE,
        )
    ax.set(xlabel=r"Hypervariance $\gamma$", ylabel="Prior inclusion probability $w$")
    ax.set_title(label, loc="left")
    return axes.figure_of(ax)
