"""From `cov_type`, `cov_kwds` and the model's fixed effects to the errors in use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice, check_count
from bayesvs.data.evaluation.clocks import is_time_name
from bayesvs.data.groups import MANY_LEVELS, Grouping, checked_clusters
from bayesvs.data.variables import Variables
from bayesvs.design.design import Design
from bayesvs.design.errors import COV_TYPES, Errors, respelled
from bayesvs.exceptions import DataError, DataWarning, quoted, warn
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.priors import MarginalPrior, Prior

_KEYWORDS = {"cluster": {"groups"}, "HAC": {"maxlags"}}
_FEWEST_CLUSTERS = 5


def chosen_errors(full: FullModel, prior: Prior, cov_type: Any, cov_kwds: Any) -> Errors:
    """What was asked for; or else clustered errors with fixed effects, and independent without."""
    design = full.design
    variables, (cov_type, keywords) = design.variables, _checked(cov_type, cov_kwds)
    is_explicit = cov_type is not None or bool(variables.clusters)
    factors = variables.fixed_effects
    has_effects = any(factor.n_levels >= MANY_LEVELS for factor in factors)
    cov_type = cov_type or ("cluster" if variables.clusters or has_effects else "nonrobust")
    needs_estimate = cov_type != "nonrobust" or variables.instruments is not None
    if needs_estimate and (obstacle := _obstacle(design, prior)):
        if variables.instruments is not None:
            raise DataError(f"instruments cannot be used: {obstacle}")
        if is_explicit:
            raise DataError(f"cov_type={cov_type!r} cannot be used: {obstacle}")
        warn(
            f"With fixed effects the errors would be clustered, but {obstacle} They are taken as "
            "independent, which can overstate the evidence a great deal. Pass "
            "cov_type='nonrobust' to accept that.",
            DataWarning,
        )
        return Errors()
    if cov_type == "HAC" and has_effects:
        _warn_of_panel(factors)
    if cov_type == "HAC":
        _warn_of_disorder(variables.index)
    if cov_type == "HAC" and keywords.get("maxlags") is not None:
        return Errors("HAC", maxlags=_checked_lags(keywords["maxlags"], design.n_rows))
    if cov_type != "cluster":
        return Errors(cov_type)
    if "groups" in keywords:
        return Errors("cluster", _given_clusters(variables, keywords["groups"]))
    if not (variables.clusters or has_effects):
        raise ValueError(
            "cov_type='cluster' needs cov_kwds={'groups': a column of the data}, or a model that "
            "was made with cluster=."
        )
    if variables.clusters:
        return Errors("cluster", variables.clusters)
    clusters = _default_clusters(full)
    _warn_of_rivals(full, clusters)
    return Errors("cluster", (clusters,))


def fold_errors(errors: Errors, fold: Design, rows: np.ndarray, prior: Prior) -> Errors:
    """The same errors for a fold that trains on these rows, if it can still estimate them."""
    needs_estimate = errors.is_robust or fold.variables.instruments is not None
    if needs_estimate and (obstacle := _obstacle(fold, prior)):
        raise DataError(f"the errors cannot be estimated: {obstacle} Use more folds.")
    errors = errors.take(rows)
    for clusters in errors.clusters:
        if clusters.n_levels < 2:
            raise DataError(f"one cluster of {clusters.name!r} is left, and errors need two.")
    return errors


def _checked(cov_type: Any, cov_kwds: Any) -> tuple[str | None, Mapping[str, Any]]:
    cov_type = respelled(cov_type) if isinstance(cov_type, str) else cov_type
    check_choice("cov_type", cov_type, (None, *COV_TYPES))
    if not isinstance(cov_kwds, Mapping | None):
        raise TypeError(f"cov_kwds must be a dict, not {type(cov_kwds).__name__}.")
    if unknown := [key for key in cov_kwds or {} if key not in _KEYWORDS.get(cov_type, ())]:
        raise ValueError(
            f"cov_kwds cannot hold {quoted(unknown)} with cov_type={cov_type!r}. 'cluster' takes "
            "'groups', and 'HAC' takes 'maxlags'; small-sample corrections are always made."
        )
    return cov_type, cov_kwds or {}


def _checked_lags(maxlags: Any, n_rows: int) -> int:
    if (lags := check_count("cov_kwds['maxlags']", maxlags, 0)) >= n_rows:
        raise ValueError(f"cov_kwds['maxlags'] must be below the {n_rows:,} rows, not {lags:,}.")
    return lags


def _warn_of_panel(factors: tuple[Grouping, ...]) -> None:
    """The data cannot tell a panel's units, in the order of time, from the seasons of a series."""
    scattered = [
        factor.name
        for factor in factors
        if _FEWEST_CLUSTERS <= factor.n_levels <= np.count_nonzero(np.diff(factor.codes))
    ]
    if scattered:
        warn(
            "cov_type='HAC' takes the rows, in their order, as one time series, and the rows of a "
            f"level of {quoted(scattered)} are not neighbours. That suits seasons. In a panel it "
            "can miss the dependence within units: leave cov_type out, to cluster by them.",
            DataWarning,
        )


def _warn_of_disorder(index: pd.Index) -> None:
    is_dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) or is_time_name(index.name)
    if is_dated and not (index.is_monotonic_increasing or index.is_monotonic_decreasing):
        warn(
            "cov_type='HAC' takes the rows in their order, and the times of the data's index are "
            "not in order. Call sort_index() on the data first.",
            DataWarning,
        )


def _obstacle(design: Design, prior: Prior) -> str | None:
    """Why the full model's covariance cannot stand in for the data, if it cannot."""
    if not isinstance(prior, MarginalPrior):
        return (
            f"{type(prior).__name__} has a form for independent errors only, unlike the g family, "
            "BIC, AIC and SpikeSlab."
        )
    if not design.leaves_residuals:
        return (
            f"the full model, with {design.n_columns:,} candidate columns on {design.n_rows:,} "
            "rows, leaves no residuals to estimate them from."
        )
    return None


def _given_clusters(variables: Variables, groups: Any) -> tuple[Grouping, ...]:
    clusters = variables.groupings(groups, "cov_kwds['groups']")
    if len(clusters) > 2:
        raise DataError(f"cov_kwds['groups'] takes one or two groupings, not {len(clusters)}.")
    return tuple(map(checked_clusters, clusters))


def _default_clusters(full: FullModel) -> Grouping:
    """The fixed effect with the most levels, unless another shows twice as much dependence."""
    effects = full.design.variables.fixed_effects
    factors = tuple(factor for factor in effects if factor.n_levels >= _FEWEST_CLUSTERS)
    if len(factors) == 1:
        return factors[0]
    traces = _traces(full, factors)
    usual = max(range(len(factors)), key=lambda place: (factors[place].n_levels, traces[place]))
    return factors[traces.argmax() if traces.max() > 2 * traces[usual] else usual]


def _traces(full: FullModel, factors: tuple[Grouping, ...]) -> np.ndarray:
    """How much dependence each factor shows, in the terms that all of them can speak for."""
    variables = full.design.variables
    terms = [
        term.name
        for term in variables.all_terms
        if term.name == variables.treatment
        or not any(_is_by_level(variables.exog[:, term.span], factor) for factor in factors)
    ]
    return full.traces_by(factors, terms)


def _is_by_level(columns: np.ndarray, factor: Grouping) -> bool:
    """Whether a term may fit levels one by one, as unit trends do, and leave them no scores."""
    if columns.shape[1] >= max(factor.n_levels - 1, _FEWEST_CLUSTERS - 1):
        return True
    # A sample of the rows nearly always settles it.
    return all(
        len(np.unique(factor.codes[rows][column[rows] != 0])) <= 1
        for rows in (slice(None, None, 101), slice(None))
        for column in columns.T
    )


def _warn_of_rivals(full: FullModel, clusters: Grouping) -> None:
    """Name a panel's units, where they are too few for the default or are a candidate."""
    variables = full.design.variables
    rivals = [
        (factor, f"With {factor.n_levels} levels, pass it as cluster=, and expect wide intervals.")
        for factor in variables.fixed_effects
        if factor.n_levels < _FEWEST_CLUSTERS
    ]
    rivals += [(factor, "Put it in absorb.") for factor in variables.candidate_factors]
    for rival, mend in rivals:
        if is_time_name(rival.name) or not rival.makes_panel_with(clusters):
            continue
        own, other = _traces(full, (clusters, rival))
        # Few levels give a rough trace, so the name counts too.
        if other > 2 * own or is_time_name(clusters.name):
            warn(
                f"The errors are clustered by {clusters.name!r}, but are likely to be correlated "
                f"within {rival.name!r}, which can overstate the evidence a great deal. {mend} To "
                "keep these clusters, name them in cluster=.",
                DataWarning,
            )
