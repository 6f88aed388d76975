"""Cut the tree of models into subtrees, each a task for a worker."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayesvs.linear.conjugate_form import conjugate_form
from bayesvs.linear.enumeration.cost import log_walk_cost
from bayesvs.linear.enumeration.subtree import Tree
from bayesvs.linear.enumeration.sums import Wanted
from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.least_squares import are_singular, forward_path
from bayesvs.linear.wide_terms import Projection
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace, Terms

#: Among this few models, looking for subtrees to skip costs more than it saves.
FEW_MODELS = 2**17
# The factor entries that one task updates: some tens of milliseconds.
_TASK_COST = 2**26
_MANY_LEVELS = 25


class TreeTasks:
    """The tasks depend on the problem alone, so the sums do not depend on who adds them up.

    A model that is `margin` below the total weight, in logs, may be skipped.
    """

    def __init__(
        self,
        evidence: LinearEvidence,
        space: ModelSpace,
        n_models: int,
        margin: float,
        wanted: Wanted,
    ) -> None:
        self.evidence, self.space, self.n_models = evidence, space, n_models
        self.margin, self.wanted = margin, wanted
        ks = space.column_counts
        self.shrinkage = evidence.fixed_shrinkage(ks)
        varies = self.shrinkage is None and wanted.moments
        self.table = evidence.exact_table(ks, varies)
        self.conjugate = conjugate_form(evidence, ks, self.shrinkage)

    def under(self, projection: Projection) -> Iterator[tuple[tuple, float]]:
        """The arguments and share of the work of each task, for the models with these terms."""
        space, held, order, good = self.space, projection.held, projection.free, -np.inf
        if self.n_models > FEW_MODELS and order:
            # With strong terms first, whole subtrees that lack one are seen to be negligible.
            order = [order[place] for place in forward_path(projection.remainder, len(order))]
            good = self._best_on_path([*held, *order])
        # Forced terms, then factors and constrained terms: the top has the fewest nodes.
        widths, linked, fixed = space.structure.widths, space.linked, space.fixed
        ranked = sorted(order, key=lambda term: (-fixed[term], -widths[term], not linked[term]))
        order = [term for term in space.with_parents_first(ranked) if term not in held]
        n_forced, tree = int(np.sum(fixed[order] > 0)), self._tree(projection, good)
        root = (*held, *order[:n_forced]), tuple(order[n_forced:])
        for taken, free, share in self._split(*root, 1.0):
            yield (tree, taken[len(held) :], free), share

    def _best_on_path(self, path: list[int]) -> float:
        """The highest log weight among the allowed models that take terms in this order."""
        space, design = self.space, self.evidence.design
        path = space.grow([*space.smallest, *space.with_parents_first(path)])
        nested = bits.pack_terms((path[:size] for size in range(len(path) + 1)), space.n_terms)
        nested = nested[~are_singular(design, nested)]
        return float(np.max(self.evidence.log_evidence(nested) + space.log_prior(nested)))

    def _tree(self, projection: Projection, good: float) -> Tree:
        evidence, space, design = self.evidence, self.space, self.evidence.design
        columns, prior = projection.others, evidence.prior
        factor = projection.rest / evidence.norms[np.append(columns, -1)]
        if evidence.ridge is not None:
            penalty = evidence.unit_ridge[columns, None] * np.eye(len(columns), len(columns) + 1)
            factor = np.vstack([factor, penalty])
        log_factors = evidence.term_factors + space.log_odds
        log_pivots = np.log(projection.pivots / evidence.norms[projection.columns]).sum()
        guess = evidence.null_evidence + space.log_size[space.log_size > -np.inf].min()
        dofs = prior.posterior_dof(design, np.arange(space.column_counts[-1] + 1))
        return Tree(
            held=np.array(projection.held, dtype=np.int64),
            held_log_factor=log_factors[projection.held].sum()
            - prior.uses_determinant * log_pivots,
            columns=columns,
            factor=factor,
            rules=space.rules,
            table=self.table,
            log_factors=log_factors,
            linked=space.linked,
            min_pivots=evidence.min_pivots,
            uses_determinant=prior.uses_determinant,
            conjugate=self.conjugate,
            shrinkage=self.shrinkage or 1.0,
            variance_scale=1 / (dofs - 2),
            known_variance=(evidence.known_variance or 0.0) / design.null_rss,
            reference=good if good > -np.inf else guess,
            margin=self.margin if good > -np.inf else np.inf,
            wanted=self.wanted,
        )

    def _split(
        self, taken: Terms, free: Terms, share: float
    ) -> Iterator[tuple[Terms, Terms, float]]:
        """Subtrees that are cheap enough for one task, with their shares of the work."""
        # A task sets up a frame for each level, however few models it has. That must be repaid.
        least = _TASK_COST / 32 * max(1.0, len(free) / _MANY_LEVELS) ** 3
        log_limit = np.log(min(max(self.n_models / 2, least), _TASK_COST))
        while len(free) > 1 and self._log_cost(taken, free) > log_limit:
            without, *others = self.space.branches(taken, free)
            for within in others:
                part = share * special.expit(self._log_cost(*within) - self._log_cost(*without))
                yield from self._split(*within, part)
                share -= part
            free = without[1]
        yield taken, free if len(taken) < self.space.max_terms else (), share

    def _log_cost(self, taken: Terms, free: Terms) -> float:
        space = self.space
        return log_walk_cost(space.structure.widths[list(free)], space.max_terms - len(taken))
