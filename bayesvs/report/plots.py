"""Plots of plain labelled tables. Each draws on `ax` or a new figure, and returns the figure."""

from collections.abc import Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from bayesvs.report import axes
from bayesvs.report.axes import BLUE, GREY, LIGHT_GREY, ORANGE, PALETTE, VERBATIM, VERMILION
from bayesvs.report.cells import percent

_SIGNS = {1: (BLUE, "Positive"), -1: (ORANGE, "Negative"), 0: (GREY, "Several columns")}
_LINE_STYLES = [(colour, dashes) for dashes in ("-", "--") for colour in PALETTE]
_INCLUSION = "Posterior inclusion probability"

Entries = list[tuple[Artist, object]]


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
    ax.set(xlim=(0, 1), xlabel=_INCLUSION + remark)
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
    ax.set(ylim=(-0.02, 1.02), ylabel=_INCLUSION)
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
    ax.set(xlim=(-0.02, 1.02), xlabel=_INCLUSION + remark)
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
        axes.open_frame(panel)
    for panel in panels:
        panel.set_xlabel(str(values.name or "Prior parameter"), **VERBATIM)
        if not is_numeric:
            panel.set_xticks(x, [str(value) for value in values], **VERBATIM)
        elif axes.suits_log_scale(x):
            panel.set_xscale("log")
    return axes.figure_of(panels[0])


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
