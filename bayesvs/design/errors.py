"""What is assumed of the errors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesvs.data.groups import MANY_LEVELS, Grouping
from bayesvs.data.variables import Variables
from bayesvs.design.fixed_effects import effects_in_always
from bayesvs.exceptions import DataError

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


def respelled(cov_type: str) -> str:
    """One of `COV_TYPES` in its usual case. Any other name stays as it is."""
    return {name.lower(): name for name in COV_TYPES}.get(cov_type.lower(), cov_type)


@dataclass(frozen=True, eq=False)
class Errors:
    """A settled choice: one of `COV_TYPES`, with one or two clusterings or a number of lags."""

    cov_type: str = "nonrobust"
    clusters: tuple[Grouping, ...] = ()
    maxlags: int | None = None

    @property
    def is_robust(self) -> bool:
        return self.cov_type != "nonrobust"

    def lags(self, n_rows: int) -> int:
        """The lags of the Newey-West estimate."""
        return math.floor(1.3 * math.sqrt(n_rows)) if self.maxlags is None else self.maxlags

    def nests(self, factor: Grouping) -> bool:
        """Whether each of the factor's levels lies within one cluster, either way."""
        return any(factor.determines(clusters.codes) for clusters in self.clusters)

    def take(self, rows: np.ndarray) -> "Errors":
        """The same assumption for some of the rows."""
        return replace(self, clusters=tuple(grouping.take(rows) for grouping in self.clusters))

    def too_few_dof(self, dof: float, n_rows: int) -> DataError:
        return DataError(
            f"With errors that are {self.describe(n_rows)}, the covariance has {dof:.3g} degrees "
            "of freedom: too few for the coefficients to have a variance. Use more clusters or "
            "fewer lags, or another cov_type."
        )

    def describe(self, n_rows: int) -> str:
        if self.cov_type == "cluster":
            ways = (f"{way.name} ({way.n_levels:,} clusters)" for way in self.clusters)
            return f"clustered by {' and '.join(ways)}"
        if self.cov_type == "HAC":
            return f"HAC (Newey-West, {self.lags(n_rows):,} lags)"
        if self.is_robust:
            return f"heteroskedasticity-robust ({self.cov_type})"
        return "independent (nonrobust)"


def treated_as_absorbed(variables: Variables, errors: Errors) -> tuple[str, ...]:
    """The terms of `always` that these errors take as fixed effects, and give no sds for."""
    if not errors.is_robust:
        return ()
    return tuple(
        name
        for factor, names in effects_in_always(variables)
        if factor.n_levels >= MANY_LEVELS or errors.nests(factor)
        for name in names
    )


def small_effects(variables: Variables, fixed: tuple[str, ...]) -> tuple[str, ...]:
    """The other factors of `always` that count as absorbed beside `fixed`, but keep their sds.

    Two levels are a dummy regressor, unless they are the periods of a panel.
    """
    large = [factor for factor, names in effects_in_always(variables) if names[0] in fixed]
    return tuple(
        factor.name
        for factor in variables.always_factors
        if large and factor.name not in fixed
        if factor.n_levels > 2 or any(map(factor.makes_panel_with, large))
    )


def is_too_wide(n_columns: int, dof: float) -> bool:
    """Whether a covariance on `dof` degrees of freedom is too rough to weigh a term by.

    The columns that a model leaves out then outvote those on how large the errors are, so that
    real effects pass for a larger error variance.
    """
    return n_columns >= max(dof, 4)
