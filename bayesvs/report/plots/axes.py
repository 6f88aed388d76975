"""What the plots share: colours, new figures, and users' names as labels."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", "#56B4E9", "#000000")
GREY, LIGHT_GREY = "#666666", "#C8C8C8"

MOST_TERMS = 50
FONT_SIZE = 9
ROW_INCHES = 0.19
# Names are text, even with dollar signs in them.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
INCLUSION = "Posterior inclusion probability"

Entries = list[tuple[Artist, object]]


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    if ax is None:
        return plt.subplots(figsize=(width, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a matplotlib Axes or None, not {type(ax).__name__}.")
    return ax


def figure_of(ax: Axes) -> Figure:
    """The whole figure, also for axes in a subfigure."""
    return cast(Figure, ax.figure.figure)


def text_inches(names: Iterable[object]) -> float:
    """The width of the widest name."""
    font = FontProperties(size=FONT_SIZE)
    lines = (line for name in names for line in str(name).splitlines())
    widths = (text_to_path.get_text_width_height_descent(s, font, False)[0] for s in lines)
    return max(widths, default=0.0) / 72


def axes_for_terms(ax: Axes | None, terms: pd.Index, row_inches: float = ROW_INCHES) -> Axes:
    """Axes with a labelled row for each term, the first at the top."""
    ax = axes_or_new(ax, 5.6 + text_inches(terms), max(2.6, 1.4 + row_inches * len(terms)))
    label_terms(ax, "y", terms)
    ax.set_ylim(max(len(terms), 1) - 0.5, -0.5)
    return ax


def label_terms(ax: Axes, which: str, terms: pd.Index) -> None:
    """Name the rows or columns, in type small enough for the axes that the caller gave."""
    axis, pixels = (ax.xaxis, ax.bbox.width) if which == "x" else (ax.yaxis, ax.bbox.height)
    points_per_term = 72 * pixels / ax.figure.dpi / max(len(terms), 1)
    axis.set_ticks(
        range(len(terms)),
        [str(term) for term in terms],
        fontsize=min(FONT_SIZE, 0.85 * points_per_term),
        rotation=90 if which == "x" else 0,
        **VERBATIM,
    )
    axis.set_tick_params(length=0)


def most_probable(probs: pd.Series, kind: str = "terms") -> tuple[pd.Index, str]:
    """The terms to draw, most probable first, and a line for a label if some are left out."""
    terms = probs.sort_values(ascending=False, kind="stable").index[:MOST_TERMS]
    remark = f"\nThe {len(terms)} most probable of {len(probs):,} {kind} are shown"
    return terms, remark if len(terms) < len(probs) else ""


def legend(ax: Axes, entries: Sequence[tuple[Artist, object]], columns: int | None = None) -> None:
    """A legend clear of the data: above the axes in `columns` columns, or else to their right."""
    place: dict[str, Any] = (
        {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
        if columns
        else {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}
    )
    if not entries:
        return
    # Labels are set afterwards, as matplotlib drops those that start with an underscore.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["label"] * len(entries),
        frameon=False,
        fontsize=FONT_SIZE,
        borderaxespad=0.2,
        columnspacing=1.2,
        handletextpad=0.5,
        **place,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=str(label), **VERBATIM)


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)


def suits_log_scale(values: np.ndarray) -> bool:
    """Whether values are positive, span a factor of 20, and are more evenly spread in logs."""
    if values.min() <= 0 or values.max() < 20 * values.min():
        return False
    middle = np.median(values)
    return len(values) < 3 or bool(middle - values.min() < 0.4 * np.ptp(values))
