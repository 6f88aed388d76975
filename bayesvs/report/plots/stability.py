"""How the inclusion probabilities move: as a sampler runs, and from prior to prior."""

from collections.abc import Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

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

_LINE_STYLES = [(colour, dashes) for dashes in ("-", "--") for colour in PALETTE]


def _probability_lines(ax: Axes, x: np.ndarray, probs: pd.DataFrame, ranks: pd.Series) -> Entries:
    """Draw a line for each of the most probable terms, and name as many as can be told apart."""
    terms, remark = axes.most_probable(ranks)
    marker = "o" if len(x) == 1 else ""
    entries: Entries = []
    for term, (colour, dashes) in zip(terms, _LINE_STYLES, strict=False):
        (line,) = ax.plot(x, probs[term].to_numpy(), color=colour, ls=dashes, marker=marker, lw=1.3)
        entries.append((line, term))
    if len(rest := terms[len(entries) :]):
        lines = ax.plot(x, probs[rest].to_numpy(), c=LIGHT_GREY, marker=marker, lw=0.7, zorder=1)
        entries.append((lines[0], f"{len(rest)} more" + remark.replace(" of ", "\nof ")))
    ax.set(ylim=(-0.02, 1.02), ylabel=INCLUSION)
    axes.open_frame(ax)
    return entries


def _legend_inches(ranks: pd.Series) -> float:
    terms, remark = axes.most_probable(ranks)
    return 0.7 + max(axes.text_inches(terms[: len(_LINE_STYLES)]), 1.7 if remark else 0.5)


def convergence(
    trace: pd.DataFrame, mcse: pd.Series, target: float, ax: Axes | None = None
) -> Figure:
    """Running inclusion probabilities, above the largest Monte Carlo error and its target."""
    final = trace.iloc[-1]
    ax = axes.axes_or_new(ax, 5.6 + _legend_inches(final), 5.6)
    sweeps = trace.index.to_numpy(float)
    axes.legend(ax, _probability_lines(ax, sweeps, trace, final))
    # The errors take the foot of the same axes, so that one `ax` is enough.
    errors = ax.inset_axes((0, 0, 1, 0.27), sharex=ax)
    ax.set(ylim=(-0.55, 1.02), yticks=np.linspace(0, 1, 6), xlabel="Sweeps per chain")
    ax.set_ylabel("Running inclusion probability", y=0.67)
    ax.spines["left"].set_bounds(0, 1)
    (error,) = errors.plot(sweeps, mcse.where(mcse > 0).to_numpy(), "o-", c="black", lw=1, ms=3)
    goal = errors.axhline(target, color=VERMILION, linestyle=":")
    errors.set_ylim(0, 1.15 * np.max(mcse[np.isfinite(mcse)].to_numpy(), initial=target))
    errors.set_ylabel("Error")
    errors.tick_params(bottom=False, labelbottom=False)
    errors.legend(
        [error, goal],
        ["Largest Monte Carlo error", f"Target ({target:g})"],
        loc="best",
        frameon=False,
        fontsize=axes.FONT_SIZE,
    )
    axes.open_frame(errors)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return axes.figure_of(ax)


def comparison(probs: pd.DataFrame, ax: Axes | None = None) -> Figure:
    """Each term's inclusion probability under each of several priors, one to a column."""
    terms, remark = axes.most_probable(probs.mean(axis=1))
    shown = probs.loc[terms].to_numpy(float)
    is_new = ax is None
    ax = axes.axes_for_terms(ax, terms, row_inches=0.23)
    if is_new:
        figure = axes.figure_of(ax)
        figure.set_figwidth(figure.get_figwidth() + axes.text_inches(probs.columns))
        figure.set_figheight(max(figure.get_figheight(), 1 + 0.21 * probs.shape[1]))
    rows = np.arange(len(terms))
    ax.hlines(rows, 0, 1, color=LIGHT_GREY, linewidth=0.4)
    ax.hlines(rows, shown.min(axis=1), shown.max(axis=1), color=LIGHT_GREY, linewidth=2.5)
    ax.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
    entries: Entries = []
    styles = zip(probs.columns, shown.T, cycle(PALETTE), cycle("os^Dv<>P"), strict=False)
    for label, column, colour, marker in styles:
        # Hollow markers stay visible where priors agree.
        (points,) = ax.plot(column, rows, marker, color=colour, mfc="none", mew=1.2, ms=6)
        entries.append((points, label))
    ax.set(xlim=(-0.02, 1.02), xlabel=INCLUSION + remark)
    axes.open_frame(ax)
    axes.legend(ax, entries)
    return axes.figure_of(ax)


def _path_panels(ax: Axes | Sequence[Axes] | np.ndarray | None, legend_inches: float) -> list[Axes]:
    if ax is None:
        figure = plt.figure(figsize=(7.5 + legend_inches, 6.6), layout="constrained")
        grid = figure.add_gridspec(2, 1, height_ratios=(3, 2))
        upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        return [upper.subplots(), *lower.subplots(1, 3)]
    panels = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(panels) not in (1, 4) or not all(isinstance(panel, Axes) for panel in panels):
        raise ValueError("ax must be None, one matplotlib Axes, or a sequence of four.")
    return panels


def prior_path(
    inclusion_probs: pd.DataFrame,
    entropy: pd.Series,
    expected_size: pd.Series,
    cv_error: pd.Series,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> Figure:
    """Four panels against a prior's parameter; one `ax` gets only the inclusion probabilities."""
    ranks, values = inclusion_probs.mean(), inclusion_probs.index
    panels = _path_panels(ax, _legend_inches(ranks))
    is_numeric = pd.api.types.is_any_real_numeric_dtype(values)
    x = values.to_numpy(float) if is_numeric else np.arange(len(values))
    order = np.argsort(x)
    entries = _probability_lines(panels[0], x[order], inclusion_probs.iloc[order], ranks)
    axes.legend(panels[0], entries)
    curves = {"Entropy": entropy, "Expected size": expected_size, "Cross-validated error": cv_error}
    for panel, (label, curve) in zip(panels[1:], curves.items(), strict=False):
        panel.plot(x[order], curve.to_numpy(float)[order], "o-", color=BLUE, markersize=3.5)
        panel.set_ylabel(label)
        if curve.isna().all():
            panel.set_yticks([])
            panel.text(
                0.5, 0.5, "Not defined\nfor this fit", ha="center", transform=panel.transAxes
            )
            panel.sharex(panels[1])
        axes.open_frame(panel)
    for panel in panels:
        panel.set_xlabel(str(values.name or "Prior parameter"), **VERBATIM)
        if not is_numeric:
            panel.set_xticks(x, [str(value) for value in values], **VERBATIM)
        elif axes.suits_log_scale(x):
            panel.set_xscale("log")
    return axes.figure_of(panels[0])
