"""Priors on which terms are in the model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesvs.arguments import check_number, checked_by_name
from bayesvs.design.regression import Regression


class ModelWeights(NamedTuple):
    """A model's log prior is ``by_size[size] + sum(by_term[its terms])``, up to a constant.

    An infinite entry of `by_term` forces the term in or out.
    """

    by_size: np.ndarray
    by_term: np.ndarray


def log_choose(n: int, k: np.ndarray) -> np.ndarray:
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


class ModelPrior(ABC):
    """A prior over sets of candidate terms. It is renormalised over the allowed models."""

    @abstractmethod
    def log_weights(self, design: Regression) -> ModelWeights:
        """The prior as a weight for each size and a weight for each term."""


@dataclass(frozen=True)
class Uniform(ModelPrior):
    """Every model is equally likely.

    Examples
    --------
    >>> Uniform()
    Uniform()
    """

    def log_weights(self, design: Regression) -> ModelWeights:
        return ModelWeights(np.zeros(len(design.terms) + 1), np.zeros(len(design.terms)))


@dataclass(frozen=True)
class Bernoulli(ModelPrior):
    """Each term is in the model independently of the others.

    Parameters
    ----------
    w : float or mapping
        The prior inclusion probability, of every term or by term. 0 and 1 are allowed.

    Examples
    --------
    >>> Bernoulli({"age": 0.9, "weight": 0.5})
    Bernoulli(w={'age': 0.9, 'weight': 0.5})
    """

    w: float | Mapping[str, float] = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "w", checked_by_name("w", self.w, 0, 1, closed=True))

    def log_weights(self, design: Regression) -> ModelWeights:
        log_odds = special.logit(design.by_term(self.w, "Bernoulli's w"))
        return ModelWeights(np.zeros(len(design.terms) + 1), log_odds)


@dataclass(frozen=True, repr=False)
class BetaBinomial(ModelPrior):
    """The terms share an inclusion probability that is itself Beta(a, b).

    The default makes every model size equally likely, which corrects for trying many terms.

    Examples
    --------
    >>> BetaBinomial(), BetaBinomial.with_mean_size(7)
    (BetaBinomial(a=1, b=1), BetaBinomial.with_mean_size(7))
    """

    a: float = 1
    b: float = 1
    mean_size: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name, label in ("a", "a"), ("b", "b"), ("mean_size", "The mean size m"):
            if name != "mean_size" or self.mean_size is not None:
                object.__setattr__(self, name, check_number(label, getattr(self, name)))

    def __repr__(self) -> str:
        if self.mean_size is None:
            return f"BetaBinomial(a={self.a}, b={self.b})"
        return f"BetaBinomial.with_mean_size({self.mean_size})"

    @classmethod
    def with_mean_size(cls, m: float) -> "BetaBinomial":
        """The prior with a = 1 under which a model has `m` terms on average."""
        return cls(mean_size=m)

    def log_weights(self, design: Regression) -> ModelWeights:
        count, b = len(design.terms), self.b
        if self.mean_size is not None:
            check_number(f"With {count} candidate terms, the mean size m", self.mean_size, 0, count)
            b = self.a * (count - self.mean_size) / self.mean_size
        # B(a + size, b + count - size) by its ratios, which keep their digits for any a and b.
        sizes = np.arange(count)
        steps = np.log(self.a + sizes) - np.log(b + sizes[::-1])
        return ModelWeights(np.append(0.0, np.cumsum(steps)), np.zeros(count))


@dataclass(frozen=True)
class Parsimonious(ModelPrior):
    """``BetaBinomial(1, 1)``, except that no term is favoured before the data speak.

    With j of J terms in, the prior odds for one more are ``(j + 1) / (J - j)``, capped at
    ``w / (1 - w)``. Here ``w = min(1/2, m / (J log J))``, for m residual degrees of freedom: the
    prior asks for no more terms than the rows can identify. It is the default of the g family.

    Examples
    --------
    >>> Parsimonious()
    Parsimonious()
    """

    def log_weights(self, design: Regression) -> ModelWeights:
        count, w = len(design.terms), identifiable_share(design)
        sizes = np.arange(count)
        steps = np.minimum(np.log(1.0 + sizes) - np.log(1.0 + sizes[::-1]), special.logit(w))
        return ModelWeights(np.append(0.0, np.cumsum(steps)), np.zeros(count))


def identifiable_share(design: Regression) -> float:
    """The share of the terms that the rows can identify, up to one half."""
    count = len(design.terms)
    return min(0.5, (design.nobs - design.n_flat) / (count * np.log(count))) if count > 1 else 0.5


@dataclass(frozen=True)
class BySize(ModelPrior):
    """A probability for each model size, shared equally by the models of that size.

    Parameters
    ----------
    probs : sequence of float
        For the sizes 0, 1, ... up to the number of candidate terms. They need not sum to one.

    Examples
    --------
    >>> BySize([0.1, 0.6, 0.3])
    BySize(probs=(0.1, 0.6, 0.3))
    """

    probs: Sequence[float]

    def __post_init__(self) -> None:
        if np.ndim(self.probs) != 1:
            raise ValueError(f"probs must be a list with a number for each size: {self.probs!r}.")
        for prob in self.probs:
            check_number("Each of probs", prob, closed=True)
        if not any(self.probs):
            raise ValueError("probs must give some size a probability above 0.")
        object.__setattr__(self, "probs", tuple(map(float, self.probs)))

    def log_weights(self, design: Regression) -> ModelWeights:
        count = len(design.terms)
        if len(self.probs) - 1 not in (count, len(design.candidates)):
            raise ValueError(
                f"probs needs {count + 1} numbers, one for each size from 0 to {count}, "
                f"not {len(self.probs)}."
            )
        log_probs = special.xlogy(1, self.probs[: count + 1])
        return ModelWeights(log_probs - log_choose(count, np.arange(count + 1)), np.zeros(count))
