"""One task of an enumeration: set up a subtree's walk, and read off its sums."""

from dataclasses import dataclass, replace

import numpy as np

from bayesvs.compiled.simd import WIDTH, aligned
from bayesvs.design.triangular import triangular
from bayesvs.linear.conjugate_form import ConjugateForm
from bayesvs.linear.enumeration.leaves import COUNTS, WEIGHT
from bayesvs.linear.enumeration.sums import PosteriorSums, Wanted
from bayesvs.linear.enumeration.tree_kernel import triangle, walk
from bayesvs.linear.enumeration.tree_state import (
    CARRY,
    COLUMN_BITS,
    NOISE,
    SAMPLED,
    SCORE,
    SIGMA2,
    STEP,
    Tally,
    WalkPlan,
    WalkWorkspace,
)
from bayesvs.linear.evidence_lookup import EvidenceTable
from bayesvs.search import bits
from bayesvs.search.rules import Rules

# One more walk sets the reference right, unless the logs are so huge that rounding moves it.
_MAX_WALKS = 4
LANES = 128
_WORK_FLOATS = 8_000_000
# With fewer columns left, finishing a lane costs less than seeing if it is dead, or negligible.
_SIFT_COLUMNS, _PRUNE_COLUMNS = 5, 9


@dataclass(frozen=True)
class Tree:
    """All that travels to a worker.

    Every model has the `held` terms, which are projected out. `factor` is what is left of the
    other terms' `columns` and the response, each of unit norm at first, over any ridge rows.
    """

    held: np.ndarray
    held_log_factor: float
    columns: np.ndarray
    factor: np.ndarray
    rules: Rules
    table: EvidenceTable
    log_factors: np.ndarray
    linked: np.ndarray
    min_pivots: np.ndarray
    uses_determinant: bool
    conjugate: ConjugateForm
    shrinkage: float
    variance_scale: np.ndarray
    known_variance: float
    reference: float
    margin: float  # a model this far below the total weight, in logs, is negligible
    wanted: Wanted


def sum_subtree(
    tree: Tree, forced: tuple[int, ...], free: tuple[int, ...], log_known: float
) -> PosteriorSums:
    """Sum over the allowed models that hold every forced term and any of the free ones.

    All models together weigh at least ``exp(log_known)``. That tells which are negligible, and how
    sparsely to sample the light ones.
    """
    for _ in range(_MAX_WALKS):
        sums = _walk_once(tree, forced, free, log_known)
        best = sums.top_scores.max(initial=-np.inf)
        # Weights overflow if the reference is far too low. Without a margin it is only a guess,
        # and may also be too high, so that weights which matter underflow.
        too_high = tree.margin == np.inf and -np.inf < best < tree.reference - 1
        if best <= tree.reference + 200 and not too_high:
            break
        tree = replace(tree, reference=best)
    return sums


def lanes_that_fit(widths: np.ndarray, n_forced: int = 0) -> int:
    """How many lanes the scratch space has room for, with terms of these widths; 0 if none."""
    left = np.append(np.cumsum(widths[::-1])[::-1], 0)
    room = _WORK_FLOATS // _rows(_heights(left, joint=False), n_forced)
    wanted = min(LANES, 2 ** min(len(widths) - n_forced, 16), max(room - WIDTH, WIDTH))
    return wanted if 3 * room >= wanted + WIDTH else 0


def _heights(left: np.ndarray, joint: bool) -> np.ndarray:
    """By level: the rows of a frame's larger triangle, and those before the next frame's base."""
    return triangle(left + 2) - NOISE + joint * np.arange(len(left))[::-1]


def _rows(heights: np.ndarray, n_forced: int) -> int:
    """Scratch, the root's frame, and at most two more frames for each free level."""
    return int(2 * heights[0] + 2 * heights[n_forced:].sum())


def _walk_once(
    tree: Tree, forced: tuple[int, ...], free: tuple[int, ...], log_known: float
) -> PosteriorSums:
    terms, starts = np.array(forced + free, dtype=np.int64), tree.rules.starts
    columns = np.array([c for t in terms for c in range(starts[t], starts[t + 1])] + [-1])
    places = np.append(np.searchsorted(tree.columns, columns[:-1]), -1)
    upper = _unit_triangle(tree.factor[:, places])
    plan = _plan(tree, terms, len(forced), columns, upper.diagonal(), log_known)
    work, tally = _allocate(tree, plan)
    # The kernel numbers the columns from the end, and packs the triangle row after row.
    root = slice(work.bases[0], work.bases[0] + triangle(len(columns)))
    work.factor[root, 0] = upper[::-1, ::-1][np.tri(len(columns), dtype=bool)]
    tally.sampling[STEP] = np.exp(min(log_known - tree.reference, 700)) / len(tally.sample_weights)
    tally.sampling[CARRY] = tally.sampling[STEP] / 2
    walk(plan, tree.rules, tree.table, work, tally)
    return _read_sums(tree, plan, places[::-1], work, tally)


def _unit_triangle(matrix: np.ndarray) -> np.ndarray:
    """U of ``matrix' matrix = U'DU``, with D in place of its diagonal of ones."""
    upper = np.zeros((matrix.shape[1],) * 2)
    reduced = triangular(matrix)
    upper[: len(reduced)] = reduced
    roots = np.maximum(upper.diagonal(), 1e-30)
    upper /= roots[:, None]
    np.fill_diagonal(upper, roots**2)
    return upper


def _read_sums(
    tree: Tree, plan: WalkPlan, from_end: np.ndarray, work: WalkWorkspace, tally: Tally
) -> PosteriorSums:
    """The finished walk's sums, put back in the design's order of terms and columns."""
    # Lanes hand their weight to `by_size` only when their size changes, so some is still there.
    sizes = work.keys[:, COUNTS].ravel() >> 32
    np.add.at(tally.by_size, sizes, work.by_counts[:, WEIGHT].ravel())

    terms, n_terms, base = plan.terms, len(tree.linked), work.bases[0]
    total, noise = work.moments[[base, base + NOISE], 0] * [1.0, tree.shrinkage**2]
    first, second = np.zeros(len(tree.columns) + 1), np.zeros((len(tree.columns) + 1,) * 2)
    if plan.moments:
        lower = np.tri(plan.lead + len(from_end), dtype=bool)
        own = np.zeros(lower.shape)
        own[lower] = work.moments[base : base + triangle(len(own)), 0]
        own = np.where(lower, own, own.T)[:, plan.lead :]
        first[from_end] = own[0] if plan.lead else -own[0] * tree.shrinkage
        second[np.ix_(from_end, from_end)] = own[plan.lead :] * tree.shrinkage**2
    joint = np.zeros((n_terms, n_terms))
    if tree.wanted.joint:
        pairs = tally.joint.sum(axis=1).reshape(len(terms), len(terms))
        joint[np.ix_(terms, terms)] = pairs + pairs.T
    joint[terms, terms] = tally.inclusion.sum(axis=1)
    score, sigma2 = tally.sums[[SCORE, SIGMA2]].sum(axis=1)
    joint[tree.held, tree.held] = total
    joint[tree.held] = joint.T[tree.held] = joint.diagonal().copy()

    found = np.argsort(-tally.top_scores, kind="stable")[: np.sum(tally.top_scores > -1e300)]
    sampled, words = int(tally.sampling[SAMPLED]), bits.n_words(n_terms)
    top = tally.top_models.reshape(-1, words)[found]
    weights, models = (
        tally.sample_weights[:sampled],
        tally.sample_models.reshape(-1, words)[:sampled],
    )
    if not sampled:  # The subtree is lighter than one step, and its best model stands for it.
        weights, models = np.ones(len(top[:1])), top[:1]
    return PosteriorSums(
        reference=tree.reference,
        total=total,
        score=score,
        sigma2=sigma2 if plan.lead else noise / tree.shrinkage,
        noise=noise,
        by_size=tally.by_size,
        joint=joint,
        first=first,
        second=second,
        top_scores=tally.top_scores[found] + tree.reference,
        top_models=top,
        sample_weights=weights * (total / weights.sum() if len(weights) else 0.0),
        sample_models=models,
    )


def _plan(
    tree: Tree,
    terms: np.ndarray,
    n_forced: int,
    columns: np.ndarray,
    pivots: np.ndarray,
    log_known: float,
) -> WalkPlan:
    rules = tree.rules
    widths = np.diff(rules.starts)[terms]
    ends = np.cumsum(widths)
    left = np.append(ends[-1:] - ends + widths, 0)
    min_pivots = np.append(tree.min_pivots[columns[:-1]], 0.0)

    def by_term(values: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, np.cumsum(values))[np.append(0, ends)])

    sizes, ks = (
        len(tree.held) + np.arange(len(terms)),
        np.diff(rules.starts)[tree.held].sum() + ends,
    )
    over_limit = (sizes >= rules.max_terms) | (ks > rules.max_columns)
    # No model's pivot is below the full model's, which bounds determinants and rules out rank loss.
    guarded = tree.linked[terms] | over_limit | (np.cumsum(by_term(pivots < 4 * min_pivots)) > 0)
    gains = tree.log_factors[terms] - tree.uses_determinant * by_term(np.log(pivots)) / 2
    least = _SIFT_COLUMNS if guarded.any() else _PRUNE_COLUMNS
    worthwhile = (left[:-1] >= least) & (np.arange(len(terms)) >= n_forced)
    return WalkPlan(
        terms=terms,
        left=left,
        heights=_heights(left, tree.wanted.joint),
        log_factors=tree.log_factors[terms],
        guarded=guarded,
        sifted=worthwhile & (guarded.any() or tree.margin < np.inf),
        best_gain=np.cumsum(np.maximum(gains, 0)[::-1])[::-1].copy(),
        n_forced=n_forced,
        min_pivots=min_pivots[::-1].copy(),
        uses_determinant=tree.uses_determinant,
        conjugate=tree.conjugate,
        moments=tree.wanted.moments,
        joint=tree.wanted.joint,
        lead=min(len(tree.table.shrinkage), 1),
        shrinkage=tree.shrinkage,
        variance_scale=tree.variance_scale,
        known_variance=tree.known_variance,
        reference=float(tree.reference),
        floor=float(max(tree.reference, log_known) - tree.margin),
        capacity=max(1, lanes_that_fit(widths, n_forced)),
    )


def _allocate(tree: Tree, plan: WalkPlan) -> tuple[WalkWorkspace, Tally]:
    levels, words = len(plan.terms), bits.n_words(len(tree.linked))
    frames, slots = 2 * (levels - plan.n_forced) + 2, 2 * levels + 2
    lanes = (plan.capacity + WIDTH + 7) // 8 * 8 + 8  # Vectors may run past the last lane.
    rows = _rows(plan.heights, plan.n_forced)
    bases = np.zeros(frames + 2, dtype=np.int64)
    bases[:2] = plan.left[0] + 1, plan.left[0] + 1 + plan.heights[0]
    agenda = np.zeros(5 * (5 * levels + 4), dtype=np.int64)
    # Steps take five numbers, and entry 0 says where the top one starts. The first step visits
    # one lane at the root, so all but its count are 0.
    agenda[0], agenda[5 + 2] = 5, 1
    work = WalkWorkspace(
        factor=aligned(rows, lanes),
        moments=aligned(rows, lanes),
        bases=bases,
        origins=np.empty((frames, lanes), dtype=np.int64),
        counts=aligned(slots, lanes).view(np.int64),
        offsets=aligned(slots, lanes),
        models=aligned(slots, lanes * words).view(np.int64),
        keys=aligned(slots, 2, lanes).view(np.int64),
        by_counts=aligned(slots, 4, lanes),
        starts=aligned(1, lanes).view(np.int64),
        leaf=aligned(4, lanes),
        agenda=agenda,
    )
    work.counts[0] = (len(tree.held) << 32) + np.diff(tree.rules.starts)[tree.held].sum()
    work.offsets[0], work.models[0] = tree.held_log_factor, 0
    work.models[0, :words] = bits.pack_terms([tree.held], len(tree.linked))[0]
    work.keys[:, COUNTS], work.by_counts[:, WEIGHT] = COLUMN_BITS, 0.0
    tally = Tally(
        sums=np.zeros((2, WIDTH)),
        inclusion=np.zeros((levels, WIDTH)),
        joint=np.zeros((levels**2 * tree.wanted.joint, WIDTH)),
        by_size=np.zeros(len(tree.linked) + 1),
        top_scores=np.full(tree.wanted.n_top, -1e300),
        top_models=np.zeros(tree.wanted.n_top * words, dtype=np.int64),
        sampling=np.zeros(4),
        sample_weights=np.empty(2 * tree.wanted.sample_size),
        sample_models=np.empty(2 * tree.wanted.sample_size * words, dtype=np.int64),
    )
    return work, tally
