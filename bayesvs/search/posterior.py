"""What every engine returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesvs.search.mixture import Moments, thin

#: Of an enumeration's sample. With a quarter of this, interval ends were up to 0.06 sds off.
SAMPLE_SIZE = 8192


class Sample(NamedTuple):
    """Weighted models that stand for the whole posterior.

    `states` holds, for each, whatever else a Gibbs sampler's coefficients depend on.
    """

    models: np.ndarray
    weights: np.ndarray
    states: np.ndarray

    @classmethod
    def of(cls, models: np.ndarray, weights: np.ndarray) -> "Sample":
        return cls(models, weights / weights.sum(), np.empty((len(models), 0)))

    def take(self, rows: np.ndarray | slice) -> "Sample":
        """Some of the models, with their weights as they are."""
        return Sample(*(values[rows] for values in self))

    def thinned(self, count: int) -> "Sample":
        rows, weights = thin(self.weights, count)
        return Sample(self.models[rows], weights, self.states[rows])


class Run(NamedTuple):
    """How a sampler fared. The traces have a row for each look at the error."""

    seed: int
    chains: int
    target: float
    mcse: np.ndarray
    sweeps_trace: np.ndarray
    inclusion_trace: np.ndarray
    mcse_trace: np.ndarray

    @property
    def sweeps(self) -> int:
        """Over all chains, burn-in included."""
        return int(self.chains * self.sweeps_trace[-1])

    @property
    def converged(self) -> bool:
        return bool(self.mcse.max() < self.target)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior over models, in arrays whose size does not grow with their number.

    Attributes
    ----------
    log_evidence : float
        The log of the sum over models of prior times marginal likelihood, both unnormalised.
    top_models, top_log_probs : ndarray
        The most probable models known, best first.
    moments : Moments or None
        The exact moments. Without them, those of `sample` serve.
    hypervariances : ndarray
        Their posterior means, under the continuous bimodal prior.
    screening_error : ndarray
        The standard errors of `inclusion`, where only some models were fitted.
    screening_target : float
        What those were asked to stay below.
    """

    method: str
    inclusion: np.ndarray
    size_probs: np.ndarray
    entropy: float
    log_evidence: float
    top_models: np.ndarray
    top_log_probs: np.ndarray
    sample: Sample
    moments: Moments | None = None
    joint: np.ndarray | None = None
    run: Run | None = None
    hypervariances: np.ndarray | None = None
    screening_error: np.ndarray | None = None
    screening_target: float | None = None

    @property
    def converged(self) -> bool:
        if self.run is not None:
            return self.run.converged
        return self.screening_target is None or bool(self.mcse.max() <= self.screening_target)

    @property
    def is_exact(self) -> bool:
        return self.run is None and self.screening_error is None

    @property
    def mcse(self) -> np.ndarray:
        """The standard error of each inclusion probability."""
        if self.run is not None:
            return self.run.mcse
        return (
            np.zeros(len(self.inclusion)) if self.screening_error is None else self.screening_error
        )

    @property
    def expected_size(self) -> float:
        return float(self.size_probs @ np.arange(len(self.size_probs)))

    @property
    def ranking(self) -> list[int]:
        """The terms, from the most probable."""
        return np.argsort(-self.inclusion, kind="stable").tolist()

    @property
    def top_sample(self) -> Sample:
        """The top models, to stand for the posterior where they are all the models."""
        # Far below any weight that could matter, and above 0.
        return Sample.of(self.top_models, np.exp(np.maximum(self.top_log_probs, -600)))


def bounded_joint(joint: np.ndarray, inclusion: np.ndarray) -> np.ndarray:
    """Estimated joint probabilities, moved within the bounds that `inclusion` sets."""
    least = np.maximum(np.add.outer(inclusion, inclusion) - 1, 0.0)
    joint = np.clip(joint, least, np.minimum.outer(inclusion, inclusion))
    np.fill_diagonal(joint, inclusion)
    return joint
