"""The one definition of the allowed models, and their prior."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesvs.design.terms import TermStructure
from bayesvs.exceptions import quoted
from bayesvs.priors.models import ModelWeights
from bayesvs.search import bits
from bayesvs.search.rules import Rules, may_add, toggle

Terms = tuple[int, ...]
NO_MODEL = "model_prior gives probability 0 to every model that is allowed."


@dataclass(frozen=True, eq=False)
class ModelSpace:
    """The models that heredity, rank, the size limits and the model prior allow.

    A model's log prior is ``log_size[size] + sum(log_odds[its terms])``, up to a constant.
    `fixed` is 1 for a term that every model holds and -1 for one that none does.
    """

    structure: TermStructure
    max_terms: int
    max_columns: int
    fixed: np.ndarray
    log_size: np.ndarray
    log_odds: np.ndarray

    @classmethod
    def unweighted(
        cls, structure: TermStructure, max_columns: float, max_size: int | None
    ) -> "ModelSpace":
        """What the terms and the limits allow, with every model equally likely."""
        count, max_columns = len(structure.terms), int(min(max_columns, structure.n_columns))
        fitting = int(np.searchsorted(np.cumsum(np.sort(structure.widths)), max_columns, "right"))
        max_terms = fitting if max_size is None else min(fitting, int(max_size))
        zeros = np.zeros(count + 1)
        return cls(
            structure.structure, max_terms, max_columns, np.zeros(count, np.int64), zeros, zeros[1:]
        )

    def weighted(self, weights: ModelWeights) -> "ModelSpace":
        """The same space under a model prior, less the models that the prior rules out."""
        weights = self._checked(weights)
        fixed = np.where(np.isinf(weights.by_term), np.sign(weights.by_term), 0).astype(np.int64)
        required = np.flatnonzero(fixed > 0).tolist()
        for term in required:
            fixed[[p for p in self.structure.parents[term] if fixed[p] == 0]] = 1
        if (fixed < 0).any():
            for term, parents in enumerate(self.structure.parents):
                if parents and fixed[list(parents)].min() < 0 and term not in required:
                    fixed[term] = -1
        sizes = replace(self, log_size=weights.by_size).possible_sizes
        if not len(sizes):
            raise ValueError(
                f"model_prior gives probability only to models above {self.max_terms} terms, "
                "the most that max_size and the number of rows allow."
            )
        space = replace(
            self,
            max_terms=int(sizes[-1]),
            fixed=fixed,
            log_size=weights.by_size,
            log_odds=np.where(fixed == 0, weights.by_term, 0.0),
        )
        if len(space.smallest) < np.sum(fixed > 0):
            raise ValueError(
                f"model_prior forces {quoted(self.structure.terms[t] for t in required)} into "
                "every model, but heredity, rank or max_size allows no such model."
            )
        return space

    def _checked(self, weights: ModelWeights) -> ModelWeights:
        """Users can write model priors, and the kernels index these arrays unchecked."""
        by_size, by_term = (np.array(values, dtype=float) for values in weights)
        fits = by_size.shape == (self.n_terms + 1,) and by_term.shape == (self.n_terms,)
        if not (fits and np.all(by_size < np.inf)) or np.isnan(by_term).any():
            raise ValueError(
                f"model_prior must give {self.n_terms + 1} log weights by size, none of them +inf, "
                f"and {self.n_terms} by term, with no NaN in either."
            )
        return ModelWeights(by_size, by_term)

    def only(self, terms: np.ndarray) -> "ModelSpace":
        """The space that holds this one model."""
        fixed = np.full(self.n_terms, -1, dtype=np.int64)
        fixed[terms] = 1
        return replace(self, fixed=fixed, max_terms=len(terms))

    @property
    def n_terms(self) -> int:
        return len(self.fixed)

    @cached_property
    def smallest(self) -> list[int]:
        """The terms that every model holds."""
        return self.grow(np.flatnonzero(self.fixed > 0))

    @cached_property
    def possible_sizes(self) -> np.ndarray:
        """The numbers of terms that the limit and the model prior's weights by size allow."""
        return np.flatnonzero(self.log_size[: self.max_terms + 1] > -np.inf)

    @cached_property
    def is_limited(self) -> bool:
        """Whether the limit on terms or on columns rules out any model."""
        return self.max_terms < self.n_terms or self.max_columns < self.structure.n_columns

    @cached_property
    def linked(self) -> np.ndarray:
        """Whether each term has a parent, a child, or a place in a dependent set."""
        return self.rules.bounds[:, 3] > self.rules.bounds[:, 0]

    @cached_property
    def is_independent(self) -> bool:
        """Whether the terms are in or out independently of one another."""
        steps = np.diff(self.log_size) if np.isfinite(self.log_size).all() else np.arange(2)
        return not (self.is_limited or self.linked.any() or np.ptp(steps) > 1e-12)

    @cached_property
    def column_counts(self) -> np.ndarray:
        """Every number of columns that a model can have, and perhaps a few more."""
        widths = self.structure.widths[self.fixed >= 0]
        most = min(self.max_columns, int(np.sort(widths)[::-1][: self.max_terms].sum()))
        reachable = 1
        for width in widths.tolist():
            reachable |= (reachable << width) & ((2 << most) - 1)
        return np.array([k for k in range(most + 1) if reachable >> k & 1])

    @cached_property
    def rules(self) -> Rules:
        runs: list[list[list[int]]] = [[list(p), [], []] for p in self.structure.parents]
        for term, parents in enumerate(self.structure.parents):
            for parent in parents:
                runs[parent][1].append(term)
        for conflict in self.structure.conflicts:
            for term in conflict:
                runs[term][2] += [other for other in conflict if other != term] + [-1]
        ends = np.cumsum([0] + [len(run) for term_runs in runs for run in term_runs])
        return Rules(
            starts=self.structure.starts.astype(np.int64),
            bounds=np.column_stack([ends[:-1].reshape(-1, 3), ends[3::3]]).astype(np.int64),
            links=np.array([t for term_runs in runs for run in term_runs for t in run], np.int64),
            fixed=self.fixed,
            max_terms=self.max_terms,
            max_columns=self.max_columns,
            log_size=self.log_size,
            log_odds=self.log_odds,
        )

    def grow(self, wanted: Iterable[int], most: float = np.inf) -> list[int]:
        """Take up to `most` terms in order, skipping those that would make the model disallowed.

        A term that comes before its parents gets another turn after them.
        """
        model = np.zeros(bits.n_words(self.n_terms), dtype=np.int64)
        taken: list[int] = []
        pending, k = list(dict.fromkeys(map(int, wanted))), 0
        while pending:
            skipped = []
            for term in pending:
                if len(taken) >= most:
                    return taken
                if may_add(self.rules, model, 0, term, len(taken), k):
                    toggle(model, 0, term)
                    taken.append(term)
                    k += self.structure.widths[term]
                else:
                    skipped.append(term)
            pending = skipped if len(skipped) < len(pending) else []
        return taken

    def branches(self, taken: Terms, free: Terms) -> list[tuple[Terms, Terms]]:
        """Decide the first free term: leave it out with its children, and take it if allowed."""
        term, rest, parents = free[0], free[1:], self.structure.parents
        without = taken, tuple(other for other in rest if term not in parents[other])
        is_allowed = len(self.grow((*taken, term))) > len(taken)
        return [without, ((*taken, term), rest)] if is_allowed else [without]

    def with_parents_first(self, order: Iterable[int]) -> list[int]:
        """The same order, except that a term's parents are moved ahead of it."""
        parents = self.structure.parents
        families = ((*sorted(parents[t], key=lambda p: len(parents[p])), t) for t in order)
        return list(dict.fromkeys(int(term) for family in families for term in family))

    def log_prior(self, models: np.ndarray) -> np.ndarray:
        """Of models that obey heredity, rank and the limits; up to a constant."""
        rows, terms = bits.members(models)
        sizes, fixed, log_odds = (
            np.bincount(rows, values, minlength=len(models))
            for values in (None, self.fixed[terms], self.log_odds[terms])
        )
        return np.where(fixed == len(self.smallest), self.log_size[sizes] + log_odds, -np.inf)

    def log_prior_of_any(self, models: np.ndarray) -> np.ndarray:
        """The same for models that may break those rules: -inf if they do."""
        is_barred = np.zeros(len(models), dtype=bool)
        if self.is_limited:
            is_barred |= bits.sizes(models) > self.max_terms
            is_barred |= bits.totals(models, self.structure.widths) > self.max_columns
        if self.linked.any():
            held = bits.unpack(models, self.n_terms)
            for term, parents in enumerate(self.structure.parents):
                if parents:
                    is_barred |= held[:, term] & ~held[:, list(parents)].all(axis=1)
            for conflict in self.structure.conflicts:
                is_barred |= held[:, list(conflict)].all(axis=1)
        return np.where(is_barred, -np.inf, self.log_prior(models))
