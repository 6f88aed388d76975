"""The AIC and BIC models of a small problem, by the walk that its fit has already compiled."""

from dataclasses import dataclass

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.enumeration.engine import enumerate_models
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.subsets.model_search import SubsetSearch
from bayesvs.priors.base import MarginalPrior
from bayesvs.search.counting import count_models
from bayesvs.search.workers import Workers

#: Beyond this, branch and bound saves more than the seconds that it takes to compile, once.
MAX_TERMS = 16


@dataclass(frozen=True)
class _Criterion(MarginalPrior):
    penalty: float

    def log_marginal(self, design: Regression, k: np.ndarray, q: np.ndarray) -> np.ndarray:
        return -(design.nobs * np.log(q) + self.penalty * k) / 2


class EnumeratedSearch(SubsetSearch):
    """The model of the lowest criterion is the most probable, with the criterion as evidence."""

    def lowest(self, penalty: float) -> tuple[np.ndarray, bool]:
        space, workers = self.problem.allowed, Workers(1, progress=False)
        evidence = LinearEvidence(self.problem.design, _Criterion(penalty))
        count = count_models(space)[0]
        found = enumerate_models(evidence, space, count, workers, 1, moments=False, sample_size=8)
        return found.top_models[0], True
