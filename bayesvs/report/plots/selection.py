"""Which terms and models the posterior favours."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesvs.report.cells import percent
from bayesvs.report.plots import axes
from bayesvs.report.plots.axes import (
    BLUE,
    GREY,
    INCLUSION,
    LIGHT_GREY,
    ORANGE,
    VERBATIM,
    VERMILION,
    Entries,
)

_SIGNS = {1: (BLUE, "Positive"), -1: (ORANGE, "Negative"), 0: (GREY, "Several columns")}


def _sign_entries(signs: np.ndarray) -> Entries:
    present = (style for sign, style in _SIGNS.items() if (signs == sign).any())
    return [(Patch(color=colour), label) for colour, label in present]


def inclusion(
    probs: pd.Series, prior_probs: pd.Series, signs: pd.Series, ax: Axes | None = None
) -> Figure:
    """Sorted inclusion probabilities, coloured by sign: 1, -1, or 0 for several columns."""
    terms, remark = axes.most_probable(probs)
    ax = axes.axes_for_terms(ax, terms)
    rows = np.arange(len(terms))
    shown_signs = np.sign(signs.loc[terms].fillna(0).to_numpy(float))
    ax.barh(rows, probs.loc[terms], height=0.72, color=[_SIGNS[s][0] for s in shown_signs])
    (prior,) = ax.plot(
        prior_probs.loc[terms].to_numpy(), rows, "D", ms=4, mfc="white", mec="black", clip_on=False
    )
    ax.set(xlim=(0, 1), xlabel=INCLUSION + remark)
    ax.grid(axis="x", color=LIGHT_GREY, linewidth=0.5)
    axes.open_frame(ax)
    entries = _sign_entries(shown_signs)
    if prior_probs.loc[terms].notna().any():
        entries.append((prior, "Prior probability"))
    axes.legend(ax, entries, columns=4)
    return axes.figure_of(ax)


def model_map(
    signs: pd.DataFrame, probs: pd.Series, inclusion_probs: pd.Series, ax: Axes | None = None
) -> Figure:
    """Which terms the best models hold, each model as wide as it is probable.

    `signs` has a row for each model in `probs`: 1, -1, 0 for several columns, NaN if excluded.
    """
    terms, remark = axes.most_probable(inclusion_probs)
    ax = axes.axes_for_terms(ax, terms)
    order = np.argsort(-probs.to_numpy(), kind="stable")
    grid = signs[terms].to_numpy(float)[order].T
    edges = np.concatenate([[0], probs.to_numpy()[order].cumsum()])
    colours = ListedColormap([_SIGNS[sign][0] for sign in (-1, 0, 1)])
    row_edges = np.arange(len(terms) + 1) - 0.5
    if grid.size:
        ax.pcolormesh(edges, row_edges, np.ma.masked_invalid(grid), cmap=colours, vmin=-1, vmax=1)
    ax.hlines(row_edges[1:-1], 0, edges[-1], color="white", linewidth=1)
    # Lines between the slivers would paint them out.
    wide = np.diff(edges) > 0.006 * edges[-1]
    ax.vlines(edges[1:][wide], row_edges[0], row_edges[-1], color=LIGHT_GREY, linewidth=0.5)
    models = f"The best {len(probs):,} models hold" if len(probs) > 1 else "The best model holds"
    ax.set_xlim(0, edges[-1] or 1)
    ax.set_xlabel(
        f"Cumulative model probability\n{models} {percent(edges[-1])} of the posterior{remark}"
    )
    excluded = Patch(facecolor="white", edgecolor=GREY)
    axes.legend(ax, [*_sign_entries(grid), (excluded, "Excluded")], columns=4)
    return axes.figure_of(ax)


def size(prior: pd.Series, posterior: pd.Series, ax: Axes | None = None) -> Figure:
    """The prior and posterior probability of each model size."""
    ax = axes.axes_or_new(ax)
    both = pd.DataFrame({"prior": prior, "posterior": posterior}).fillna(0).sort_index()
    shown, remark, has_prior = both, "", bool(prior.notna().any())
    if len(both) > axes.MOST_TERMS + 1:
        visible = both > 1e-3 * both.max()
        sizes = both.index[visible.any(axis=1)]
        # A flat prior over thousands of sizes would squeeze the posterior into a line.
        held = both.index[visible["posterior"]]
        margin = max(len(held), 20)
        shown = both.loc[max(sizes[0], held[0] - margin) : min(sizes[-1], held[-1] + margin)]
        if len(shown) < len(both):
            remark = f"\nSizes {shown.index[0]:,} to {shown.index[-1]:,} are shown"
            remark += f", which hold {percent(shown['prior'].sum())} of the prior" * has_prior
    bars = ax.bar(shown.index, shown["posterior"], color=BLUE)
    means = both.T @ both.index.to_numpy(float)
    ax.set(xlabel="Number of candidate terms in the model" + remark, ylabel="Probability")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.open_frame(ax)
    entries: Entries = [(bars[0], f"Posterior (mean {means['posterior']:.1f})")]
    if has_prior:
        (line,) = ax.plot(shown["prior"], "o--", color=VERMILION, linewidth=1, markersize=3.5)
        entries.append((line, f"Prior (mean {means['prior']:.1f})"))
    axes.legend(ax, entries, columns=2)
    return axes.figure_of(ax)


def jointness(measure: pd.DataFrame, label: str, ax: Axes | None = None) -> Figure:
    """A heat map of a jointness measure. Put the most probable terms first: 50 are drawn."""
    terms = measure.index[: axes.MOST_TERMS]
    values = measure.loc[terms, terms].to_numpy(float)
    side = max(3.0, axes.ROW_INCHES * len(terms)) + axes.text_inches(terms)
    ax = axes.axes_or_new(ax, side + 1.5, side + 0.5)
    limit = np.abs(values[np.isfinite(values)]).max(initial=0) or 1.0
    image = ax.imshow(
        # Infinities take the strongest colours; left as they are they would count as missing.
        np.clip(values, -2 * limit, 2 * limit),
        cmap=plt.get_cmap("RdBu").with_extremes(bad=LIGHT_GREY),
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    axes.label_terms(ax, "x", terms)
    axes.label_terms(ax, "y", terms)
    if len(terms) < len(measure):
        ax.set_xlabel(f"The {len(terms)} most probable of {len(measure):,} terms are shown")
    extend = "both" if np.isinf(values).any() else "neither"
    bar = ax.figure.colorbar(image, ax=ax, extend=extend, aspect=30, pad=0.03)
    bar.set_label(f"{label}\n(substitutes < 0 < complements)", **VERBATIM)
    return axes.figure_of(ax)
