"""Plots of plain labelled tables. Each draws on `ax` or a new figure, and returns the figure."""

from bayesvs.report.plots.diagnostics import calibration, residuals
from bayesvs.report.plots.estimates import coefficient, effect, intervals
from bayesvs.report.plots.selection import inclusion, jointness, model_map, size
from bayesvs.report.plots.stability import comparison, convergence, prior_path
from bayesvs.report.plots.thresholds import threshold

__all__ = [
    "calibration",
    "coefficient",
    "comparison",
    "convergence",
    "effect",
    "inclusion",
    "intervals",
    "jointness",
    "model_map",
    "prior_path",
    "residuals",
    "size",
    "threshold",
]
