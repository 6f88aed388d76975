"""Coefficients and effects, with their uncertainty."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesvs.report.plots import axes
from bayesvs.report.plots.axes import (
    BLUE,
    GREY,
    INCLUSION,
    LIGHT_GREY,
    PALETTE,
    VERBATIM,
    VERMILION,
    Entries,
)


def coefficient(
    name: str,
    density: pd.Series,
    spike: float,
    mean: float,
    interval: tuple[float, float],
    ax: Axes | None = None,
) -> Figure:
    """A coefficient's posterior: a `density` of mass ``1 - spike``, and the spike at zero."""
    ax = axes.axes_or_new(ax, max(6.4, 2.6 + 1.15 * axes.text_inches([name])))
    entries: Entries = []
    ax.set_xlabel(f"Coefficient of {name}", **VERBATIM)
    ax.set_ylabel("Posterior density")
    band = ax.axvspan(*interval, color=LIGHT_GREY, alpha=0.4, linewidth=0)
    if spike < 1 and len(density):
        values, heights = density.index.to_numpy(float), density.to_numpy(float)
        ax.fill_between(values, heights, color=BLUE, alpha=0.2, linewidth=0)
        (curve,) = ax.plot(values, heights, color=BLUE)
        entries.append((curve, f"Included (probability {1 - spike:.3f})"))
    else:
        ax.set_yticks([])
    if spike > 0:
        # A point mass has no height as a density, so it gets a scale of its own.
        scale = ax.twinx()
        (stem,) = scale.plot(
            [0, 0], [0, spike], "o-", color=VERMILION, lw=2.5, markevery=[1], clip_on=False
        )
        scale.set_ylim(0, 1.05)
        scale.set_ylabel("Probability of zero", color=VERMILION)
        scale.spines["top"].set_visible(False)
        entries.append((stem, f"Excluded (probability {spike:.3f})"))
    line = ax.axvline(mean, color="black", linestyle="--", linewidth=1)
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=7)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
    axes.open_frame(ax)
    axes.legend(ax, [*entries, (line, "Posterior mean"), (band, "Credible interval")], columns=2)
    return axes.figure_of(ax)


def intervals(table: pd.DataFrame, label: str, ax: Axes | None = None) -> Figure:
    """Each row's ``mean`` from ``ci_lower`` to ``ci_upper``, with any ``inclusion_prob``."""
    ranked, remark = axes.most_probable(table["inclusion_prob"].fillna(2.0), "coefficients")
    table = table[table.index.isin(ranked)]
    ax = axes.axes_for_terms(ax, table.index, row_inches=0.23)
    rows, probs = np.arange(len(table)), table["inclusion_prob"].to_numpy()
    ax.axvline(0, color=GREY, linestyle=":", linewidth=1)
    bars = ax.hlines(rows, table["ci_lower"], table["ci_upper"], color=BLUE, linewidth=1.6)
    entries: Entries = []
    for shown, fill, meaning in [
        (~(probs < 0.5), BLUE, "Posterior mean"),
        (probs < 0.5, "white", "PIP below 0.5"),
    ]:
        if shown.any():
            (dots,) = ax.plot(table["mean"].to_numpy()[shown], rows[shown], "o", c=BLUE, mfc=fill)
            entries.append((dots, meaning))
    margin = ax.secondary_yaxis("right")
    texts = ["always" if np.isnan(prob) else f"{prob:.2f}" for prob in probs]
    margin.set_yticks(rows, texts, fontsize=min(t.get_fontsize() for t in ax.get_yticklabels()))
    margin.set_ylabel(INCLUSION if len(rows) > 7 else "PIP")
    margin.tick_params(length=0)
    ax.set_xlabel(label + remark, **VERBATIM)
    axes.open_frame(ax)
    axes.legend(ax, [*entries, (bars, "Interval")], columns=3)
    return axes.figure_of(ax)


def effect(curves: dict[str, pd.DataFrame], label: str, ax: Axes | None = None) -> Figure:
    """Each named curve's ``mean`` from ``ci_lower`` to ``ci_upper``, against their common index.

    An index of floats gives lines in bands; any other holds levels, and gives points with bars.
    """
    values = next(iter(curves.values())).index
    ax = axes.axes_or_new(ax, 6.4 + (axes.text_inches(curves) if len(curves) > 1 else 0))
    entries: Entries = []
    styles = zip(curves.items(), cycle(PALETTE), cycle(["-", "--", "-.", ":"]), cycle("os^Dv"))
    for i, ((name, curve), colour, dashes, marker) in enumerate(styles):
        mean, lower, upper = curve[["mean", "ci_lower", "ci_upper"]].to_numpy().T
        if values.dtype == float:
            ax.fill_between(values, lower, upper, color=colour, alpha=0.18, linewidth=0)
            (line,) = ax.plot(values, mean, color=colour, linestyle=dashes)
        else:
            places = np.arange(len(values)) + 0.5 * ((i + 0.5) / len(curves) - 0.5)
            ax.vlines(places, lower, upper, color=colour)
            (line,) = ax.plot(places, mean, marker, color=colour)
        entries.append((line, name))
    if values.dtype != float:
        axes.label_terms(ax, "x", values)
        ax.set_xlim(-0.5, len(values) - 0.5)
        if axes.text_inches(values) * len(values) < 0.8 * ax.bbox.width / ax.figure.dpi:
            ax.tick_params(axis="x", labelrotation=0)
    ax.set_xlabel(str(values.name), **VERBATIM)
    ax.set_ylabel(label, **VERBATIM)
    axes.open_frame(ax)
    axes.legend(ax, entries if len(entries) > 1 else [])
    return axes.figure_of(ax)
