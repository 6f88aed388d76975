"""The models of least residual sum of squares, for each number of terms and of columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesvs.compiled.simd import WIDTH, padded
from bayesvs.design.regression import Regression
from bayesvs.design.triangular import triangular
from bayesvs.linear.evidence import MIN_Q
from bayesvs.linear.least_squares import forward_path, residual_sums
from bayesvs.linear.subsets.bound_kernel import DEPTH, FREE, FRESH, WORK, BoundSearch, explore
from bayesvs.linear.wide_terms import Projection, wide_choices, wide_terms
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace

#: A score that is to be high, from the numbers of terms and columns and the residual share.
Criterion = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

#: Budgets in multiplications, never in seconds, so that a result is the same on every machine.
QUICK, THOROUGH = 4 * 10**8, 2 * 10**10
_CALL_WORK = 10**8
_MAX_STACK_FLOATS = 20_000_000
_SCREENED_TERMS = 60
_MAX_WIDE_TERMS = 8


class Subsets(NamedTuple):
    """The contenders, with the null model first. `exact` if no better ones can exist."""

    models: np.ndarray
    sizes: np.ndarray
    ks: np.ndarray
    shares: np.ndarray
    exact: bool

    @classmethod
    def of(cls, design: Regression, models: np.ndarray) -> "Subsets":
        """Models that were found in some other way."""
        sizes, ks = bits.sizes(models), bits.totals(models, design.widths).astype(int)
        shares = np.clip(residual_sums(design, models) / design.null_rss, MIN_Q, 1.0)
        return cls(models, sizes, ks, shares, False)

    def joined(self, other: "Subsets") -> "Subsets":
        models, sizes, ks, shares = map(np.concatenate, zip(self[:4], other[:4], strict=True))
        return Subsets(models, sizes, ks, shares, self.exact)

    def best(self, criterion: Criterion) -> np.ndarray:
        return self.models[np.argmax(criterion(self.sizes, self.ks, self.shares))]


def best_subsets(
    design: Regression,
    space: ModelSpace,
    promising: Sequence[int],
    budget: float,
    ceilings: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Subsets:
    """Search by branch and bound, within a budget.

    If there are too many terms to search at all, those that forward selection takes and the
    first of `promising` are searched. `ceilings` gives, by size and columns, the residual share
    above which a model is of no interest.
    """
    if 0 < len(wide_terms(design)) <= _MAX_WIDE_TERMS:
        return _given_wide_terms(design, space, promising, budget)
    terms = list(range(space.n_terms))
    complete = space.n_terms * design.n_columns**2 <= _MAX_STACK_FLOATS
    if not complete or design.rank < design.n_columns:
        # A singular factor cannot be sorted by the kernel, so it needs a good order to start with.
        steps = min(space.max_terms, _SCREENED_TERMS // 2) if not complete else space.max_terms
        terms = list(dict.fromkeys([*forward_path(design, steps), *promising]))
    terms = space.with_parents_first(terms)
    if not complete:
        fits = np.arange(1, len(terms) + 1) * np.cumsum(design.widths[terms]) ** 2
        terms = terms[: max(1, min(_SCREENED_TERMS, np.sum(fits <= _MAX_STACK_FLOATS)))]

    search = _start(design, space, terms)
    sizes, extras = np.meshgrid(*map(np.arange, search.best_rss.shape), indexing="ij")
    if ceilings is not None:
        search.ceilings[:] = ceilings(sizes, sizes + extras)
    while search.status[DEPTH] >= 0 and search.status[WORK] < budget:
        explore(space.rules, search, int(min(search.status[WORK] + _CALL_WORK, budget)))
    found = np.isfinite(search.best_rss)
    return Subsets(
        models=search.best_models[found],
        sizes=sizes[found],
        ks=(sizes + extras)[found],
        shares=np.clip(search.best_rss[found], MIN_Q, 1.0),
        exact=bool(complete and search.status[DEPTH] < 0),
    )


def _given_wide_terms(
    design: Regression, space: ModelSpace, promising: Sequence[int], budget: float
) -> Subsets:
    """Search the narrow terms once for each set of wide ones, starting with the empty set."""
    choices = sorted(wide_choices(space), key=lambda choice: len(choice[0]))
    parts, none = [], np.zeros(1, dtype=np.int64)
    for held, free in choices:
        if (projection := Projection(design, held, free)).is_singular:
            continue
        rest, k, terms = projection.remainder, len(projection.columns), np.array(projection.free)
        found = Subsets(none[None], none, none, np.ones(1), True)
        if free:
            room = ModelSpace.unweighted(rest, space.max_columns - k, space.max_terms - len(held))
            ranking = np.searchsorted(terms, [term for term in promising if term in free]).tolist()
            found = best_subsets(rest, room, ranking, max(budget / len(choices), QUICK / 16))
        models = ([*held, *terms[places]] for places in bits.terms_of(found.models))
        shares = np.clip(found.shares * rest.null_rss / design.null_rss, MIN_Q, 1.0)
        packed = bits.pack_terms(models, space.n_terms)
        parts.append((packed, found.sizes + len(held), found.ks + k, shares, [found.exact]))
    packed, sizes, ks, shares, exact = map(np.concatenate, zip(*parts, strict=True))
    return Subsets(packed, sizes, ks, shares, bool(exact.all()))


def best_by(
    design: Regression,
    space: ModelSpace,
    known: Subsets,
    criterion: Criterion,
    promising: Sequence[int],
) -> tuple[np.ndarray, bool]:
    """The best model by one criterion, and whether that is proven.

    To beat one score is far less to ask than to be the best of every size, so this can succeed
    where the search that gave `known` ran out of budget.
    """
    if known.exact:
        return known.best(criterion), True
    score = np.max(criterion(known.sizes, known.ks, known.shares))

    def ceilings(sizes: np.ndarray, ks: np.ndarray) -> np.ndarray:
        possible = np.isin(ks, space.column_counts) & (ks > 0)
        low, high = np.full((2, possible.sum()), [[np.log(known.shares.min()) - 3], [0.0]])
        for _ in range(14):
            middle = (low + high) / 2
            wins = criterion(sizes[possible], ks[possible], np.exp(middle)) >= score
            low, high = np.where(wins, middle, low), np.where(wins, high, middle)
        shares = np.zeros(ks.shape)
        shares[possible] = np.exp(high)
        # The kernel looks up the fewest columns that a size can have.
        return np.maximum.accumulate(shares[:, ::-1], axis=1)[:, ::-1]

    if space.n_terms > 2 * _SCREENED_TERMS or len(space.column_counts) * space.n_terms > 10_000:
        return known.best(criterion), False
    more = best_subsets(design, space, promising, QUICK / 2, ceilings)
    is_better = np.max(criterion(more.sizes, more.ks, more.shares)) > score
    return (more if is_better else known).best(criterion), more.exact


def _start(design: Regression, space: ModelSpace, terms: list[int]) -> BoundSearch:
    columns = design.columns_of(terms)
    count, words = len(columns), bits.n_words(space.n_terms)
    scales = np.sqrt(np.append(np.full(count, design.nobs), design.null_rss))
    root = triangular(design.factor[:, np.append(columns, -1)] / scales)
    factors = np.zeros((len(terms) + 1, count + 1, count + 1 + WIDTH))
    factors[0, : len(root), : count + 1] = root
    cells = (min(space.max_terms, len(terms)) + 1, count - len(terms) + 1)
    rank_of = np.zeros(space.n_terms, dtype=np.int64)
    rank_of[terms] = np.arange(len(terms))
    search = BoundSearch(
        factors=factors,
        columns=np.tile(columns.astype(np.int64), (len(terms) + 1, 1)),
        costs=np.zeros((len(terms) + 1, count)),
        nodes=np.zeros((len(terms) + 1, 4), dtype=np.int64),
        bounds=np.full(len(terms) + 1, factors[0, count, count] ** 2),
        models=np.zeros((len(terms) + 1, words), dtype=np.int64),
        term_of=design.term_of,
        rank_of=rank_of,
        min_pivots=design.tolerance[:-1] ** 2 / design.nobs,
        inverse=np.zeros((count + 1, padded(count + 1))),
        by_term=np.zeros(space.n_terms),
        ceilings=np.full(cells, np.inf),
        best_rss=np.full(cells, np.inf),
        best_models=np.zeros((*cells, words), dtype=np.int64),
        status=np.zeros(3, dtype=np.int64),
    )
    search.nodes[0, FREE], search.status[FRESH], search.best_rss[0, 0] = count, 1, 1.0
    return search
