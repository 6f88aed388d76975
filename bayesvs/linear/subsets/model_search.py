"""The linear model's search for single models, by branch and bound within a budget."""

from functools import cached_property

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.subsets.best_subsets import (
    QUICK,
    THOROUGH,
    Criterion,
    Subsets,
    best_by,
    best_subsets,
)
from bayesvs.search import bits
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem
from bayesvs.search.space import ModelSpace


class SubsetSearch:
    """A `ModelSearch`. Without `evidence`, the most probable models are those that were drawn."""

    def __init__(
        self, problem: Problem, posterior: Posterior, evidence: LinearEvidence | None = None
    ) -> None:
        self.problem, self.posterior, self.evidence = problem, posterior, evidence
        self.ranking = np.argsort(-posterior.inclusion, kind="stable").tolist()

    def most_probable(self) -> tuple[np.ndarray, bool]:
        problem, posterior, evidence = self.problem, self.posterior, self.evidence
        if posterior.is_exact or evidence is None:
            return posterior.top_models, posterior.is_exact
        design = evidence.design
        known = self._contenders if design is problem.design else self._search(design)
        found, exact = known.models, False
        if criterion := _log_weight(evidence, problem.space):
            best, exact = best_by(design, problem.allowed, known, criterion, self.ranking)
            found = np.vstack([found, best])
        models = np.vstack([posterior.top_models, found])
        models = models[bits.distinct(models)[0]]
        log_weights = evidence.log_evidence(models) + problem.space.log_prior(models)
        order = np.argsort(-log_weights, kind="stable")[: np.sum(log_weights > -np.inf)]
        return models[order], exact

    def lowest(self, penalty: float) -> tuple[np.ndarray, bool]:
        design = self.problem.design

        def criterion(sizes: np.ndarray, ks: np.ndarray, q: np.ndarray) -> np.ndarray:
            return -design.nobs * np.log(q) - penalty * ks

        return best_by(design, self.problem.allowed, self._contenders, criterion, self.ranking)

    def best_of_each_size(self) -> tuple[np.ndarray, bool]:
        found = self._thorough
        order = np.lexsort((found.shares, found.sizes))
        firsts = order[np.unique(found.sizes[order], return_index=True)[1]]
        return found.models[firsts[1:]], found.exact

    @cached_property
    def _contenders(self) -> Subsets:
        return self._search(self.problem.design)

    @cached_property
    def _thorough(self) -> Subsets:
        return best_subsets(self.problem.design, self.problem.allowed, self.ranking, THOROUGH)

    def _search(self, design: Regression) -> Subsets:
        # Where enumeration was affordable, so is a proof.
        count = self.problem.count[0] if self.posterior.method == "enumerate" else 0
        budget = max(QUICK, min(100 * count, THOROUGH))
        return best_subsets(design, self.problem.allowed, self.ranking, budget)


def _log_weight(evidence: LinearEvidence, space: ModelSpace) -> Criterion | None:
    """A model's log weight, if its size and its fit alone decide that."""
    if evidence.prior.uses_determinant or evidence.ridge is not None:
        return None
    if evidence.term_factors.any() or space.fixed.any() or np.ptp(space.log_odds) > 0:
        return None
    return lambda sizes, ks, q: (
        evidence.prior.log_marginal(evidence.design, ks, q)
        + space.log_size[sizes]
        + sizes * space.log_odds[0]
    )
