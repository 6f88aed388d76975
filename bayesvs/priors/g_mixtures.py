"""Mixtures of g-priors, integrated over g by quadrature."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bayesvs.arguments import check_number
from bayesvs.design.regression import Regression
from bayesvs.priors.g_prior import GFamily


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
        factors, masses, _ = self._integrand(design, k, q)
        return factors[None, :], masses / masses.sum(axis=1, keepdims=True)

    def evaluate(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        values = np.zeros((3, len(q)))
        for size in np.unique(k[k > 0]):
            rows = k == size
            factors, masses, log_scale = self._integrand(design, int(size), q[rows])
            total, first, second = np.vander(factors, 3, increasing=True).T @ masses.T
            values[:, rows] = log_scale + np.log(total), first / total, second / total
        return values

    def _integrand(
        self, design: Regression, k: int, q: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """g/(1 + g) at the nodes, each node's mass for each q, and the log of the masses' unit.

        The trapezoid rule in log g is accurate to about 1e-11 at this step. The map
        ``u - exp(-u)`` closes in fast on the lower bound, where a density may be infinite.
        """
        m, lower = design.dof, self.lower_bound(design, k)
        decay = k / 2 + self.tail_power - 1  # of the integrand's tail, by unit of log g
        # The map bends near `unit`, which must lie below any bend in the density, as at g = n/2.
        unit = (1 + lower) / (2 * decay + 2) * min(design.nobs / 40, 1)
        step = 2 * np.pi / np.sqrt(50 * decay + 450)
        last_peak = max(m / q.min() / k, design.nobs)
        u = np.arange(-4.2, np.log(last_peak / unit) + 2 + 27 / decay, step)
        excess = unit * np.exp(u - np.exp(-u))
        g = lower + excess
        log_weights = np.log(step * excess * (1 + np.exp(-u))) + self.log_density(design, k, excess)

        # In place, since this is most of the time that an everyday fit takes.
        masses = np.multiply.outer(q, g)
        np.log1p(masses, out=masses)
        masses *= -m / 2
        masses += log_weights + (m - k) / 2 * np.log1p(g)
        log_scale = masses.max(axis=1)
        masses -= log_scale[:, None]
        return g / (1 + g), np.exp(np.maximum(masses, -300, out=masses), out=masses), log_scale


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
    """The hyper-g prior of Liang and others (2008): a density in ``(1 + g)^(-a/2)``, a > 2.

    Examples
    --------
    >>> HyperG(4)
    HyperG(a=4)
    """

    a: float = 3

    def __post_init__(self) -> None:
        check_number("a", self.a, 2)

    @property
    def tail_power(self) -> float:
        return self.a / 2

    def log_density(self, design: Regression, k: int, excess: np.ndarray) -> np.ndarray:
        return np.log((self.a - 2) / 2) - self.a / 2 * np.log1p(excess)


@dataclass(frozen=True)
class HyperGN(HyperG):
    """The hyper-g/n prior: the hyper-g density for g/n, which makes it consistent.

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
