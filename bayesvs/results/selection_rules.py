"""The rules that pick one model."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import special

from bayesvs.arguments import check_alpha
from bayesvs.exceptions import quoted
from bayesvs.formula.names import match_terms
from bayesvs.linear.least_squares import are_singular
from bayesvs.results.selected import SelectedModel
from bayesvs.search import bits
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem


class Selection:
    def __init__(self, problem: Problem, posterior: Posterior) -> None:
        self.problem, self.posterior, self.design = problem, posterior, problem.design
        self.ranking = posterior.ranking
        self.search = problem.search(posterior)

    @cached_property
    def top(self) -> tuple[np.ndarray, bool]:
        """The most probable models known, and whether the first is proven to be the best."""
        return self.search.most_probable()

    @cached_property
    def highest(self) -> SelectedModel:
        return SelectedModel(self.problem, self.posterior, self.top[0][0], self.top[1])

    @cached_property
    def lowest_aic(self) -> SelectedModel:
        return self._by_information(2.0)

    @cached_property
    def lowest_bic(self) -> SelectedModel:
        trials = self.design.variables.trials
        n = self.design.n_rows if trials is None else trials.sum()
        return self._by_information(float(np.log(n)))

    def _by_information(self, penalty: float) -> SelectedModel:
        model, exact = self.search.lowest(penalty)
        return SelectedModel(self.problem, self.posterior, model, exact)

    @cached_property
    def median(self) -> SelectedModel:
        probs, mcse, run = self.posterior.inclusion, self.posterior.mcse, self.posterior.run
        # A sampled probability within its error of one half could fall on either side.
        exact = bool((np.abs(probs - 0.5) >= 3 * mcse).all()) and (run is None or run.converged)
        return self._from_strongest([t for t in self.ranking if probs[t] >= 0.5], exact)

    def zcut(self, means: np.ndarray, alpha: float) -> SelectedModel:
        """The terms whose rescaled posterior mean passes a normal, or chi-squared, cut."""
        check_alpha(alpha)
        self.problem.require_classical_errors("The Zcut rule", "median_model")
        design = self.design
        variance = self.problem.prior.variance_estimate(design)
        squares = means[: design.n_columns] ** 2 * design.nobs / variance
        cuts = special.chdtri(design.widths, alpha)
        strength = np.add.reduceat(squares, design.starts[:-1]) / cuts
        order = np.argsort(-strength, kind="stable")[: np.sum(strength >= 1)]
        return self._from_strongest(order.tolist(), self.posterior.is_exact)

    def _from_strongest(self, wanted: list[int], exact: bool) -> SelectedModel:
        space = self.problem.space
        taken = space.grow([*space.smallest, *wanted])
        skipped = tuple(self.design.terms[t] for t in sorted(set(wanted) - set(taken)))
        model = bits.pack_terms([taken], space.n_terms)[0]
        return SelectedModel(self.problem, self.posterior, model, exact, skipped)

    def named(self, names: Iterable[str] | str) -> SelectedModel:
        design, allowed = self.design, self.problem.allowed
        flat = {term.name for term in design.variables.flat_terms}
        known = dict.fromkeys((*design.candidates, *flat))
        matched = match_terms(names, known, "terms")
        wanted = [name for name in dict.fromkeys(matched) if name not in flat]
        taken = allowed.grow(design.positions[n] for n in wanted if n in design.positions)
        refused = [name for name in wanted if design.positions.get(name) not in taken]
        model = bits.pack_terms([taken], allowed.n_terms)[0]
        if refused or are_singular(design, model[None])[0]:
            raise ValueError(
                f"terms do not make an allowed model: {quoted(refused or wanted)} would lack a "
                "parent, depend linearly on other terms, or pass the limit of "
                f"{allowed.max_terms} terms and {allowed.max_columns} columns."
            )
        return SelectedModel(self.problem, self.posterior, model)
