"""Forward, backward and both-ways searches, which add or drop the best term at each step."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesvs.design.regression import Regression
from bayesvs.linear.evidence import MIN_Q
from bayesvs.linear.least_squares import residual_sums
from bayesvs.linear.subsets.swept_fit import SweptFit
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace

# With a smaller share left, the fit is exact but for rounding.
_EXACT_FIT = 1e-26


class _Direction(NamedTuple):
    """It lowers ``log(RSS) + cost * columns``, by adding terms, by dropping them, or by both."""

    cost: float
    adds: bool
    drops: bool


def stepwise_models(
    design: Regression, space: ModelSpace, costs: Sequence[float], starts: Sequence[np.ndarray]
) -> np.ndarray:
    """Where searches end that lower ``log(RSS) + cost * columns``, for each of the costs.

    They go forward and both ways from the smallest model, backward and both ways from the full one
    if it leaves a residual, and both ways from each cost's own model in `starts`. Where there is no
    full model, a search can take a step for every row, so a start that is beaten is passed over.
    """
    both_ways, stepper = [_Direction(cost, True, True) for cost in costs], _Stepper(design, space)
    ends = stepper.ends(np.empty(0, int), both_ways + [s._replace(drops=False) for s in both_ways])
    if has_full_model := design.rank < design.dof:
        full = regular_terms(design, np.arange(space.n_terms))
        ends += stepper.ends(full, both_ways + [s._replace(adds=False) for s in both_ways])
    for start, search in zip(starts, both_ways, strict=True):
        if has_full_model or _beats(design, start, bits.pack(np.array(ends)), search.cost):
            ends += stepper.ends(bits.terms_in(start), [search])
    return bits.pack(np.array(ends))


def _beats(design: Regression, model: np.ndarray, others: np.ndarray, cost: float) -> bool:
    models = np.vstack([bits.unique(others), model])
    shares = np.maximum(residual_sums(design, models) / design.null_rss, MIN_Q)
    scores = np.log(shares) + cost * bits.totals(models, design.widths)
    return bool(scores[-1] < scores[:-1].min())


def elimination_path(design: Regression, cost: float) -> tuple[list[int], np.ndarray]:
    """The order in which backward elimination drops all terms, and the share left before each.

    The design's columns must be independent.
    """
    stepper = _Stepper(design, ModelSpace.unweighted(design, 0, 0))
    fit, order, shares = SweptFit(design, np.arange(len(design.terms))), [], []
    while fit.is_in.any():
        changes = stepper.changes(fit) + cost * stepper.extra_columns(fit)
        order.append(int(changes.argmin()))
        shares.append(fit.share)
        fit.flip(order[-1])
    return order, np.array(shares)


def regular_terms(design: Regression, terms: np.ndarray) -> np.ndarray:
    """These terms, less each that those before it partly span, or that has lost a parent."""
    if design.rank < design.n_columns:
        columns = design.columns_of(terms)
        sound = design.independent(columns)
        terms = np.setdiff1d(terms, np.delete(np.repeat(terms, design.widths[terms]), sound))
    kept = set(terms.tolist())
    return np.array([t for t in sorted(kept) if kept.issuperset(design.parents[t])], dtype=int)


class _Stepper:
    """Takes the steps that heredity and the limits on size allow."""

    def __init__(self, design: Regression, space: ModelSpace) -> None:
        self.design, self.space = design, space
        links = [(term, parent) for term, own in enumerate(design.parents) for parent in own]
        self.children, self.parents = np.array(links, dtype=int).reshape(-1, 2).T

    def ends(self, terms: np.ndarray, searches: list[_Direction]) -> list[np.ndarray]:
        """Run searches from one model. They share their work until they choose different steps."""
        ends: list[np.ndarray] = []
        # With each fit go the terms that it spans, and the steps left, lest rounding make a cycle.
        pending = [(SweptFit(self.design, terms), searches, set[int](), 4 * self.space.n_terms)]
        while pending:
            fit, searches, spanned, steps_left = pending.pop()
            changes, extra = self.changes(fit), self.extra_columns(fit)
            changes[list(spanned)] = np.inf
            least = np.inf if min(self._room(fit)) < 0 else -1e-12
            choices = defaultdict(list)
            for search in searches:
                scores = changes + search.cost * extra
                if not (search.adds and search.drops):
                    scores[fit.is_in == search.adds] = np.inf
                if scores[term := int(scores.argmin())] < least and steps_left:
                    choices[term].append(search)
                else:
                    ends.append(fit.is_in.copy())
            fits = [fit.fork() for _ in range(len(choices) - 1)] + [fit]
            for own, (term, agreed) in zip(fits, choices.items(), strict=False):
                if not own.flip(term):
                    barred = {*spanned, term}
                else:  # Without a dropped term, what was spanned may no longer be.
                    barred = spanned if own.is_in[term] else set()
                pending.append((own, agreed, barred, steps_left - 1))
        return ends

    def changes(self, fit: SweptFit) -> np.ndarray:
        """What each term's step adds to log(RSS); infinite if the step is not allowed."""
        (terms_left, columns_left), is_in = self._room(fit), fit.is_in
        may_add = terms_left > 0 and fit.share > _EXACT_FIT
        is_barred = ~is_in & (self.design.widths > columns_left * may_add)
        is_barred[self.children[~is_in[self.parents]]] = True
        is_barred[self.parents[is_in[self.children]]] = True
        return np.where(is_barred, np.inf, np.log(fit.shares_after() / fit.share))

    def extra_columns(self, fit: SweptFit) -> np.ndarray:
        return np.where(fit.is_in, -self.design.widths, self.design.widths)

    def _room(self, fit: SweptFit) -> tuple[int, int]:
        space, widths = self.space, self.design.widths[fit.is_in]
        return space.max_terms - len(widths), space.max_columns - widths.sum()
