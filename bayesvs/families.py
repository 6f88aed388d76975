"""The distributions of binary and count responses, each with its link."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesvs.arguments import check_number
from bayesvs.exceptions import DataError

_Curve = Callable[[np.ndarray], np.ndarray]


class _Link(NamedTuple):
    function: _Curve
    inverse: _Curve
    slope: _Curve
    curvature: _Curve
    log_inverse: _Curve


def _logistic_density(eta: np.ndarray) -> np.ndarray:
    tail = np.exp(-np.abs(eta))
    return tail / (1 + tail) ** 2


def _normal_density(eta: np.ndarray) -> np.ndarray:
    return np.exp(-np.square(eta) / 2) / np.sqrt(2 * np.pi)


_LINKS = {
    "Logit": _Link(
        special.logit,
        special.expit,
        _logistic_density,
        lambda eta: -np.tanh(eta / 2) * _logistic_density(eta),
        special.log_expit,
    ),
    "Probit": _Link(
        special.ndtri,
        special.ndtr,
        _normal_density,
        lambda eta: -eta * _normal_density(eta),
        special.log_ndtr,
    ),
    "Log": _Link(np.log, np.exp, np.exp, np.exp, np.asarray),
}
# Each family's distribution and link, by their names in statsmodels.
_FAMILIES = {
    "logit": ("Binomial", "Logit"),
    "probit": ("Binomial", "Probit"),
    "poisson": ("Poisson", "Log"),
    "negative_binomial": ("NegativeBinomial", "Log"),
}
NAMES = tuple(_FAMILIES)
_HABITS = {"binomial": "logit", "logistic": "logit", "quasipoisson": "poisson"}
_MODEL_CLASSES = {name.title().replace("_", ""): name for name in NAMES}


@dataclass(frozen=True)
class Family:
    """A family as asked for; once fitted, with its `dispersion` or `alpha` filled in.

    A binomial response is the share of its trials that succeeded, and `trials` of None means one
    each. A count with mean m has the variance ``dispersion m`` or ``m + alpha m^2``. Poisson has
    no room for a dispersion above 1, so new responses then follow the negative binomial that has
    this variance. The arguments of every method broadcast; `eta` includes any offset.

    Examples
    --------
    >>> Family("negative_binomial", alpha=0.5).variance(np.log([2.0]))
    array([4.])
    """

    name: str
    dispersion: float | None = None
    alpha: float | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def is_binomial(self) -> bool:
        return _FAMILIES[self.name][0] == "Binomial"

    @property
    def _link(self) -> _Link:
        return _LINKS[_FAMILIES[self.name][1]]

    def link(self, mean: np.ndarray) -> np.ndarray:
        return self._link.function(mean)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The inverse of the link."""
        return self._link.inverse(eta)

    def mean_slope(self, eta: np.ndarray) -> np.ndarray:
        """The first derivative of `mean`."""
        return self._link.slope(eta)

    def mean_curvature(self, eta: np.ndarray) -> np.ndarray:
        """The second derivative of `mean`."""
        return self._link.curvature(eta)

    def variance(self, eta: np.ndarray, trials: Any = None) -> np.ndarray:
        """The variance of a response."""
        mean = self.mean(eta)
        if self.is_binomial:
            return mean * self.mean(-eta) / _or_one(trials)
        return mean * (_or_one(self.dispersion) + (self.alpha or 0.0) * mean)

    def log_pmf(self, y: np.ndarray, eta: np.ndarray, trials: Any = None) -> np.ndarray:
        """The log probability of the response `y`."""
        if self.is_binomial:
            n, log_mean = _or_one(trials), self._link.log_inverse
            ways = -np.log1p(n) - special.betaln(n * y + 1, n * (1 - y) + 1)
            return ways + n * (y * log_mean(eta) + (1 - y) * log_mean(-eta))
        mean = np.exp(eta)
        if (size := self._size(mean)) is None:
            return y * eta - mean - special.gammaln(y + 1)
        ways = -np.log(y + size) - special.betaln(size, y + 1)
        return ways + y * (eta - np.log(size)) - (y + size) * np.log1p(mean / size)

    def cdf(self, y: np.ndarray, eta: np.ndarray, trials: Any = None) -> np.ndarray:
        """The probability of a response of at most `y`."""
        # A share times its trials can fall a rounding error short of a whole number.
        n, mean = _or_one(trials), self.mean(eta)
        count = np.floor(y * n + 1e-9)
        if self.is_binomial:
            below = np.where(count < n, special.betainc(n - count, count + 1, self.mean(-eta)), 1.0)
        elif (size := self._size(mean)) is None:
            below = special.gammaincc(count + 1, mean)
        else:
            below = special.betainc(size, count + 1, size / (size + mean))
        return np.where(count < 0, 0.0, below)

    def draw(self, eta: np.ndarray, rng: np.random.Generator, trials: Any = None) -> np.ndarray:
        """A random response for each `eta`."""
        mean = self.mean(eta)
        if self.is_binomial:
            n = np.rint(_or_one(trials)).astype(np.int64)
            return rng.binomial(n, mean) / n
        if (size := self._size(mean)) is not None:
            mean = rng.gamma(size, mean / size)
        # NumPy's counts are 64-bit integers. At that size, chance adds nothing to the mean.
        return np.where(mean < 1e18, rng.poisson(np.minimum(mean, 1e18)), mean)

    def _size(self, mean: np.ndarray) -> Any:
        """The shape of the gamma that mixes a count's Poisson rate; None if it is not mixed."""
        if self.alpha:
            return 1 / self.alpha
        excess = _or_one(self.dispersion) - 1
        return np.maximum(mean, 1e-300) / excess if excess > 0 else None

    def check_response(self, name: str, y: np.ndarray) -> None:
        """Raise an error if a value is outside the family's range. NaN passes."""
        outside = (y < 0) | (self.is_binomial & (y > 1))
        if not outside.any():
            return
        wanted = "cannot be negative. For such a response, leave family out"
        if self.is_binomial:
            wanted = (
                f"must lie from 0 to 1. Say which value is the event, as in I({name} == "
                f"{np.nanmax(y):g}), give counts as cbind(successes, failures), or divide a "
                "percentage by 100"
            )
        raise DataError(
            f"The response {name!r} has the value {y[outside][0]:g}, but with "
            f"family={self.name!r} it {wanted}."
        )

    def to_statsmodels(self) -> Any:
        """The matching family of statsmodels' GLM."""
        from statsmodels.genmod import families

        distribution, link = _FAMILIES[self.name]
        # statsmodels' negative binomial has no limit at an alpha of 0.
        distribution = "Poisson" if self.alpha == 0 else distribution
        options = {"alpha": self.alpha} if self.alpha else {}
        return getattr(families, distribution)(getattr(families.links, link)(), **options)


def _or_one(value: Any) -> Any:
    return 1.0 if value is None else value


def as_family(family: Any, dispersion: Any) -> Family | None:
    """The family that the model's arguments name; None for the linear model."""
    if family is None or isinstance(family, str):
        name, alpha = _checked_name(family), None
    else:
        name, alpha = _name_in_statsmodels(family), getattr(family, "alpha", None)
    if dispersion is not None:
        if name != "poisson":
            raise ValueError("dispersion is for family='poisson' only. Leave it out.")
        check_number("dispersion", dispersion)
        dispersion = float(dispersion)
    if alpha is not None:
        check_number("The family's alpha", alpha)
        alpha = float(alpha)
    return None if name is None else Family(name, dispersion, alpha)


def _checked_name(family: str | None) -> str | None:
    if family is None or family.lower() == "gaussian":
        return None
    if (name := family.lower()) in NAMES:
        return name
    meant = _HABITS.get(name, "negative_binomial" if name.startswith("neg") else None)
    raise _unknown(repr(family), f" Did you mean {meant!r}?" if meant else "")


def _name_in_statsmodels(family: Any) -> str | None:
    if isinstance(family, type):
        meant = _MODEL_CLASSES.get(family.__name__) if "discrete" in family.__module__ else None
        hint = f" Did you mean family={meant!r}?" if meant else " Add the parentheses."
        raise _unknown(f"the class {family.__name__}", hint)
    if not type(family).__module__.startswith("statsmodels.genmod.families.family"):
        raise _unknown(repr(family))
    # statsmodels also has each link under a lower-case name.
    parts = type(family).__name__, type(family.link).__name__.capitalize()
    names = {pair: name for name, pair in _FAMILIES.items()} | {("Gaussian", "Identity"): None}
    if parts not in names:
        raise _unknown(f"{parts[0]} with the {type(family.link).__name__} link")
    return names[parts]


def _unknown(given: str, hint: str = "") -> ValueError:
    return ValueError(
        f"family must be None (linear), {', '.join(map(repr, NAMES))} or the matching statsmodels "
        f"family, not {given}.{hint}"
    )
