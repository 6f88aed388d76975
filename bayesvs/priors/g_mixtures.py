"""Mixtures of g-priors, integrated over g by quadrature."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesvs.arguments import check_number
from bayesvs.design.regression import Regression
from bayesvs.priors.g_prior import GFamily

# The nodes' values of g, and for each model the log of each node's mass.
_Integrand = tuple[np.ndarray, np.ndarray]
_MODELS_AT_ONCE = 1024
# The nodes grow in number with the root of this power.
_MAX_TAIL_POWER = 50_000


class GMixture(GFamily):
    """A g-prior with a prior on g. Subclass it and give `log_density` to add one."""

    @abstractmethod
    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        """The log prior density of g at ``lower_bound + excess``, for a model of k columns."""

    def lower_bound(self, design: Regression, k: int) -> float:
        return 0.0

    @property
    def tail_power(self) -> float:
        """The density falls as g to minus this power. It sets the quadrature's step and reach."""
        return 1.5

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return self.evaluate(design, k.ravel(), q.ravel())[0].reshape(q.shape)

    def shrinkage(self, design: Regression, k: int, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if k == 0:
            return super().shrinkage(design, k, q)
        g, log_masses = self._linear_integrand(design, k, q)
        masses = _exponentiated(log_masses)[0]
        return (g / (1 + g))[None, :], masses / masses.sum(axis=1, keepdims=True)

    def evaluate(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return _integrals(self._linear_integrand, design, k, q)

    def evaluate_deviance(self, design: Regression, k: np.ndarray, z: np.ndarray) -> np.ndarray:
        values = _integrals(self._deviance_integrand, design, k, z)
        values[0] += z / 2
        return values

    def _linear_integrand(self, design: Regression, k: int, q: np.ndarray) -> _Integrand:
        m = design.dof
        g, log_weights = self._nodes(design, k, m / q.min() / k)
        # In place, since this is most of the time that an everyday fit takes.
        log_masses = np.multiply.outer(q, g)
        np.log1p(log_masses, out=log_masses)
        log_masses *= -m / 2
        log_masses += log_weights + (m - k) / 2 * np.log1p(g)
        return g, log_masses

    def _deviance_integrand(self, design: Regression, k: int, z: np.ndarray) -> _Integrand:
        g, log_weights = self._nodes(design, k, z.max() / k)
        log_masses = np.multiply.outer(z, -0.5 / (1 + g))
        log_masses += log_weights - k / 2 * np.log1p(g)
        return g, log_masses

    def _nodes(self, design: Regression, k: int, last_peak: float) -> tuple[np.ndarray, np.ndarray]:
        """Values of g, and their log prior masses, for likelihoods that peak by `last_peak`.

        The trapezoid rule in log g is accurate to about 1e-11 at this step. The map
        ``u - exp(-u)`` closes in fast on the lower bound, where a density may be infinite.
        """
        lower = self.lower_bound(design, k)
        power = check_number("tail_power", self.tail_power, 0.5, _MAX_TAIL_POWER)
        decay = k / 2 + power - 1  # of the integrand's tail, by unit of log g
        # The map bends near `unit`, which must lie below any bend in the density, as at g = n/2.
        unit = (1 + lower) / (2 * decay + 2) * min(design.nobs / 40, 1)
        step = 2 * np.pi / np.sqrt(50 * decay + 450)
        u = np.arange(-4.2, np.log(max(last_peak, design.nobs) / unit) + 2 + 27 / decay, step)
        excess = unit * np.exp(u - np.exp(-u))
        log_widths = np.log(step * excess * (1 + np.exp(-u)))
        return lower + excess, log_widths + self.log_density(design, k, excess)


def _integrals(
    integrand: Callable[[Regression, int, np.ndarray], _Integrand],
    design: Regression,
    k: np.ndarray,
    fit: np.ndarray,
) -> np.ndarray:
    """Each model's log integral over g, and the first two moments of ``g / (1 + g)``."""
    values = np.zeros((3, len(fit)))
    for size in np.unique(k[k > 0]):
        same = np.flatnonzero(k == size)
        for start in range(0, len(same), _MODELS_AT_ONCE):
            rows = same[start : start + _MODELS_AT_ONCE]
            g, log_masses = integrand(design, int(size), fit[rows])
            masses, log_scale = _exponentiated(log_masses)
            total, first, second = np.vander(g / (1 + g), 3, increasing=True).T @ masses.T
            values[:, rows] = log_scale + np.log(total), first / total, second / total
    return values


def _exponentiated(log_masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In place, each row's masses over their largest; and the log of that."""
    log_scale = log_masses.max(axis=1)
    log_masses -= log_scale[:, None]
    return np.exp(np.maximum(log_masses, -300, out=log_masses), out=log_masses), log_scale


@dataclass(frozen=True)
class Robust(GMixture):
    """The robust prior of Bayarri, Berger, Forte and Garcia-Donato (2012). The default.

    It needs no tuning, ignores units, and works with more candidates than rows.

    Examples
    --------
    >>> Robust().default_model_prior()
    Parsimonious()
    """

    def lower_bound(self, design: Regression, k: int) -> float:
        return (design.nobs + 1) / (k + design.n_flat) - 1

    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        r = self.lower_bound(design, k) + 1
        return np.log(np.sqrt(r) / 2) - 1.5 * np.log(r + excess)


@dataclass(frozen=True)
class ZellnerSiow(GMixture):
    """The Cauchy prior of Zellner and Siow (1980): g is inverse gamma (1/2, n/2).

    Examples
    --------
    >>> ZellnerSiow()
    ZellnerSiow()
    """

    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        n = design.nobs
        return np.log(n / (2 * np.pi)) / 2 - 1.5 * np.log(excess) - n / (2 * excess)


@dataclass(frozen=True)
class HyperG(GMixture):
    """The hyper-g prior of Liang and others (2008): a density in ``(1 + g)^(-a/2)``.

    Parameters
    ----------
    a : float
        Between 2 and 100,000; usually 3 or 4. Larger values shrink more.

    Examples
    --------
    >>> HyperG(4)
    HyperG(a=4)
    """

    a: float = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "a", check_number("a", self.a, 2, 2 * _MAX_TAIL_POWER))

    @property
    def tail_power(self) -> float:
        return self.a / 2

    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        return np.log((self.a - 2) / 2) - self.a / 2 * np.log1p(excess)


@dataclass(frozen=True)
class HyperGN(HyperG):
    """The hyper-g/n prior: the hyper-g density for g/n, which makes it consistent.

    Parameters
    ----------
    a : float
        As for `HyperG`.

    Examples
    --------
    >>> HyperGN()
    HyperGN(a=3)
    """

    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        return super().log_density(design, k, excess / design.nobs) - np.log(design.nobs)


@dataclass(frozen=True)
class Intrinsic(GMixture):
    """The intrinsic prior: ``g = n / ((k + 2) sin(u)^2)`` with u uniform on (0, pi/2).

    Examples
    --------
    >>> Intrinsic()
    Intrinsic()
    """

    def lower_bound(self, design: Regression, k: int) -> float:
        return design.nobs / (k + 2)

    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        lower = self.lower_bound(design, k)
        return np.log(lower / excess) / 2 - np.log(np.pi * (lower + excess))
