"""The linear model's search for single models, by branch and bound within a budget."""

from functools import cached_property

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import are_singular
from bayesvs.linear.subsets.best_subsets import (
    QUICK,
    THOROUGH,
    Criterion,
    Subsets,
    best_by,
    best_subsets,
)
from bayesvs.linear.subsets.stepwise import stepwise_models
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
        self.ranking = posterior.ranking

    def most_probable(self) -> tuple[np.ndarray, bool]:
        return self._most_probable

    def lowest(self, penalty: float) -> tuple[np.ndarray, bool]:
        if self._contenders.exact:
            return self._contenders.best(self._criterion(penalty)), True
        known, proven = self._by_information
        return known.best(self._criterion(penalty)), penalty in proven

    def best_of_each_size(self) -> tuple[np.ndarray, bool]:
        found = self._thorough
        if not found.exact:
            found = found.joined(self._by_information[0])
        order = np.lexsort((found.shares, found.sizes))
        firsts = order[np.unique(found.sizes[order], return_index=True)[1]]
        return found.models[firsts[1:]], found.exact

    @cached_property
    def _most_probable(self) -> tuple[np.ndarray, bool]:
        problem, posterior, evidence = self.problem, self.posterior, self.evidence
        if posterior.is_exact or evidence is None:
            return posterior.top_models, posterior.is_exact
        design = evidence.design
        known = self._contenders if design is problem.design else self._search(design)
        found, exact = known.models, False
        if criterion := _log_weight(evidence, problem.space):
            known = known.joined(Subsets.of(design, posterior.top_models[:1]))
            best, exact = best_by(design, problem.allowed, known, criterion, self.ranking)
            found = np.vstack([found, best])
        models = np.vstack([posterior.top_models, found])
        models = models[np.sort(bits.distinct(models)[0])]
        log_weights = np.full(len(models), np.nan)
        log_weights[: len(posterior.top_models)] = posterior.top_log_probs + posterior.log_evidence
        new = models[is_new := np.isnan(log_weights)]
        log_weights[is_new] = evidence.log_evidence(new) + problem.space.log_prior(new)
        return models[bits.best_first(log_weights)], exact

    @cached_property
    def _by_information(self) -> tuple[Subsets, list[float]]:
        """Every model that AIC or BIC could choose, and the penalties whose choice is proven.

        Both choose among the same models, so neither can be beaten by the other's.
        """
        design, space, allowed = self.problem.design, self.problem.space, self.problem.allowed
        likely = [term for term in self.ranking if self.posterior.inclusion[term] >= 0.5]
        median = bits.pack_terms([space.grow([*space.smallest, *likely])], space.n_terms)
        listed = np.vstack([self.most_probable()[0], median[~are_singular(design, median)]])
        known = self._contenders.joined(Subsets.of(design, listed))

        penalties, proven = (2.0, float(np.log(design.n_rows))), []
        starts = [known.best(self._criterion(penalty)) for penalty in penalties]
        ends = stepwise_models(design, allowed, [p / design.n_rows for p in penalties], starts)
        known = known.joined(Subsets.of(design, bits.unique(ends)))
        for penalty in penalties:
            best, exact = best_by(design, allowed, known, self._criterion(penalty), self.ranking)
            known = known.joined(Subsets.of(design, best[None]))
            proven += [penalty] * exact
        return known, proven

    def _criterion(self, penalty: float) -> Criterion:
        return lambda sizes, ks, q: -self.problem.design.n_rows * np.log(q) - penalty * ks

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
