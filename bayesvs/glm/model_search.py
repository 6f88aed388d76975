"""A GLM's search for single models, by branch and bound on true deviances, within a budget."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesvs.glm.models import all_models, extreme_models
from bayesvs.glm.surrogate import Target, climbed
from bayesvs.search import bits
from bayesvs.search.counting import count_models
from bayesvs.search.posterior import Posterior
from bayesvs.search.space import ModelSpace

# In multiplications: a few tenths of a second, and several seconds.
_QUICK, _THOROUGH = 2e9, 6e10
_FEW_MODELS = 64
_MAX_BOUNDED_TERMS = 64

# From the deviances of nodes, and the fewest terms and columns below each: which to go into.
_Promising = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class DevianceSearch:
    """A `ModelSearch`. A model never fits better than one that holds it, which is the bound."""

    def __init__(self, target: Target, allowed: ModelSpace, posterior: Posterior) -> None:
        self.target, self.allowed, self.posterior = target, allowed, posterior
        self.fitter, self.n_terms = target.evidence.fitter, allowed.n_terms

    def most_probable(self) -> tuple[np.ndarray, bool]:
        posterior = self.posterior
        if posterior.run is None:
            # Screening has proved its best model if all that it did not fit weigh less together.
            seen = np.exp(self.target.ranked(posterior.sample.models)[1] - posterior.log_evidence)
            return posterior.top_models, posterior.is_exact or bool(1 - seen.sum() < seen[0])
        best = climbed(self.target.log_weights, posterior.top_models[0], self.n_terms)
        return self.target.ranked(np.vstack([best, posterior.top_models]))[0], False

    def lowest(self, penalty: float) -> tuple[np.ndarray, bool]:
        def scores(models: np.ndarray) -> np.ndarray:
            return -self._deviances(models) - penalty * self.fitter.widths(models)

        def best_of(models: np.ndarray) -> np.ndarray:
            return models[scores(models).argmax()]

        if self._listed is not None:
            return best_of(self._listed), True
        best = climbed(scores, best_of(self._known), self.n_terms)
        bar = -scores(best[None])[0]
        met, is_proven = self._descend(lambda low, _, k: low + penalty * k < bar, _QUICK)
        ends = [best, *met[scores(met) > -bar]]
        if not is_proven:
            ends += [climbed(scores, start, self.n_terms) for start in self._extremes]
            ends.append(climbed(scores, best_of(np.array(ends)), self.n_terms))
        return best_of(np.array(ends)), is_proven

    def best_of_each_size(self) -> tuple[np.ndarray, bool]:
        models, is_proven = self._listed, True
        if models is None:
            models = np.vstack([self._known, self._forward_path()])
            bars = np.full(self.n_terms + 1, np.inf)
            np.minimum.at(bars, bits.sizes(models), self._deviances(models))
            # A node's models have at least its fewest terms, and the bars fall with the size.
            bars[self.allowed.max_terms + 1 :] = -np.inf
            bars = np.maximum.accumulate(bars[::-1])[::-1]
            met, is_proven = self._descend(lambda low, size, _: low < bars[size], _THOROUGH)
            models = np.vstack([models, met])
        deviances, sizes = self._deviances(models), bits.sizes(models)
        order = np.lexsort((deviances, sizes))
        order = order[(deviances[order] < np.inf) & (sizes[order] > 0)]
        return models[order[np.unique(sizes[order], return_index=True)[1]]], is_proven

    def _deviances(self, models: np.ndarray) -> np.ndarray:
        """Infinite for a model that is not allowed."""
        allowed = np.flatnonzero(self.allowed.log_prior_of_any(models) > -np.inf)
        deviances = np.full(len(models), np.inf)
        deviances[allowed] = self.fitter.deviances(models[allowed])
        deviances[allowed[self.fitter.are_dependent(models[allowed])]] = np.inf
        return deviances

    @cached_property
    def _listed(self) -> np.ndarray | None:
        """All the models, where they are few or the bound would have no use."""
        count, is_limited = count_models(self.allowed)[0], self.allowed.is_limited
        affordable = count * self.fitter.work(self.allowed.column_counts[-1]) < _QUICK
        were_fitted = self.posterior.is_exact and count == count_models(self.target.space)[0]
        if count <= _FEW_MODELS or (is_limited and (affordable or were_fitted)):
            return all_models(self.allowed)
        return None

    @cached_property
    def _known(self) -> np.ndarray:
        posterior = self.posterior
        return bits.unique(
            np.vstack([posterior.top_models, posterior.sample.models, self._extremes[:1]])
        )

    @cached_property
    def _extremes(self) -> np.ndarray:
        return extreme_models(self.allowed, self.fitter.baseline.full is not None)

    def _forward_path(self) -> np.ndarray:
        path, flips = [self._extremes[0]], bits.single_terms(self.n_terms)
        while len(choices := path[-1] | flips[~(path[-1] & flips).any(axis=1)]):
            deviances = self._deviances(choices)
            if deviances.min() == np.inf:
                break
            path.append(choices[deviances.argmin()])
        return np.array(path)

    def _descend(self, is_promising: _Promising, budget: float) -> tuple[np.ndarray, bool]:
        """The models met on dropping terms from the full one, and whether no others are promising.

        A node may drop only the terms after the last that it dropped. Those that matter most come
        first, so that the largest subtrees have the worst bounds.
        """
        fitter, n_terms, flips = self.fitter, self.n_terms, bits.single_terms(self.n_terms)
        if fitter.baseline.full is None or n_terms > _MAX_BOUNDED_TERMS:
            return flips[:0], False
        nodes = np.bitwise_or.reduce(flips, keepdims=True)
        singles = fitter.deviances(nodes ^ flips)
        order = np.argsort(-singles, kind="stable")
        flips, singles, widths = flips[order], singles[order], fitter.design.widths[order]
        droppable = np.cumsum(widths[::-1])[::-1] - widths
        met, firsts = [nodes], np.zeros(1, dtype=int)
        left = max(budget / fitter.work(fitter.design.n_columns), 2 * _FEW_MODELS)
        lows = fitter.deviances(nodes)
        for size in range(n_terms - 1, -1, -1):
            parents, places = np.nonzero(np.arange(n_terms) >= firsts[:, None])
            nodes, lows = nodes[parents] ^ flips[places], np.maximum(lows[parents], singles[places])
            fewest = size - (n_terms - 1 - places), fitter.widths(nodes) - droppable[places]
            wanted = is_promising(lows, *fewest)
            if (left := left - wanted.sum()) < 0 or not wanted.any():
                break
            nodes, firsts = nodes[wanted], places[wanted] + 1
            lows = fitter.deviances(nodes)
            met.append(nodes)
        return np.vstack(met), bool(left >= 0)
