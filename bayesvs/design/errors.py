"""What is assumed of the errors."""

from dataclasses import dataclass

from bayesvs.data.variables import Grouping


@dataclass(frozen=True, eq=False)
class Errors:
    """A settled choice: `cov_type` is "nonrobust", "HC0" to "HC3", "cluster" or "HAC"."""

    cov_type: str = "nonrobust"
    clusters: tuple[Grouping, ...] = ()
    maxlags: int | None = None
