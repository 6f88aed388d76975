"""What is assumed of the errors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesvs.data.groups import MANY_LEVELS, Grouping
from bayesvs.data.variables import Variables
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
        for clusters in self.clusters:
            cluster_of = np.empty(factor.n_levels, dtype=clusters.codes.dtype)
            cluster_of[factor.codes] = clusters.codes
            if np.array_equal(cluster_of[factor.codes], clusters.codes):
                return True
        return False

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
    """The factors in `always` that these errors take as fixed effects, and give no sds for."""
    return tuple(
        factor.name
        for factor in variables.always_factors
        if errors.is_robust and (factor.n_levels >= MANY_LEVELS or errors.nests(factor))
    )
