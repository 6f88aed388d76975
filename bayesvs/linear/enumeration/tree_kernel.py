"""The walk over the binary tree of models, at constant work per model.

A node holds ``[X y]'[X y] = U'DU`` for the columns still to be decided, given those taken.
Columns are numbered from the end, with y as 0, and row i of the packed triangle holds
``U[i, :i]`` and then ``d[i]``. So taking the next column just ignores the last row, and leaving
it out is a rank-one update of the rows before it. At a leaf, ``d[0]`` is the residual share.

Moments come back up. With ``t = (1, -s, coefficients)`` for the shrinkage s, a second triangle
holds the weighted sum of ``E[t t']`` over a node's subtree, so its first cell is the subtree's
weight. Where s is one number, it is divided out and the leading 1 is dropped.

Every number above is a row of *lanes*, one for each node, so each loop is a vector loop. While
lanes are to spare, both children go on side by side; after that they take turns.
"""

from typing import Any

import numpy as np

from bayesvs.compiled.jit import inlined, kernel
from bayesvs.compiled.references import by_reference
from bayesvs.compiled.simd import WIDTH, load, store
from bayesvs.compiled.vector_math import log
from bayesvs.linear.enumeration.leaves import weigh
from bayesvs.linear.enumeration.tree_state import COLUMN_BITS, NOISE, Tally, WalkPlan, WalkWorkspace
from bayesvs.linear.evidence_lookup import EvidenceTable, log_marginal
from bayesvs.search.rules import Rules, may_add

# NumPy integers, since Numba compiles a helper anew for each Python constant that it is given.
_VISIT, _BRANCH, _LEAVE_OUT, _MERGE_BESIDE, _MERGE_ABOVE, _FULL, _OPEN, _RETURN = np.arange(8)


@inlined
def triangle(columns: int) -> int:
    """Where the row of that column starts, which is also the size of the rows before it."""
    return columns * (columns + 1) >> 1


@inlined
def _push(agenda: np.ndarray, step: Any, level: int, count: int, frame: int, slot: int) -> None:
    top = agenda[0] = agenda[0] + 5
    agenda[top], agenda[top + 1], agenda[top + 2] = step, level, count
    agenda[top + 3], agenda[top + 4] = frame, slot


@kernel
def walk(
    plan: WalkPlan, rules: Rules, table: EvidenceTable, work: WalkWorkspace, tally: Tally
) -> None:
    """Walk from the factor in lane 0 of frame 0, and leave the moments in the same place.

    The agenda is the recursion's stack: the step that is pushed last runs first.
    """
    # With every helper inlined, the compiled code is the same as without references.
    plan, rules, table = by_reference(plan), by_reference(rules), by_reference(table)
    work, tally = by_reference(work), by_reference(tally)
    agenda, leaves = work.agenda, len(plan.terms)
    while agenda[0] > 0:
        top = agenda[0]
        step, level, count = agenda[top], agenda[top + 1], agenda[top + 2]
        frame, slot = agenda[top + 3], agenda[top + 4]
        agenda[0] -= 5
        if step == _VISIT and level == leaves:
            weigh(plan, rules, table, work, tally, frame, slot, count)
        elif step == _VISIT and plan.sifted[level]:
            full, still_open = _sift(plan, rules, table, work, level, frame, slot, count)
            if still_open > count - count // 8 - 1:
                _push(agenda, _BRANCH, level, count, frame, slot)
            else:
                _clear(plan, work, level, frame, count)
                _push(agenda, _OPEN, level, still_open, frame, slot)
                _push(agenda, _FULL, level, full, frame, slot)
        elif step <= _LEAVE_OUT:
            together = level >= plan.n_forced and 2 * count <= plan.capacity
            if together or step == _LEAVE_OUT:
                _leave_out(plan, work, level, frame, count, together)
            if step == _LEAVE_OUT:
                _push(agenda, _VISIT, level + 1, count, frame + 1, slot)
                continue
            _take(plan, rules, work, level, frame, slot, count, together)
            _push(agenda, _MERGE_BESIDE if together else _MERGE_ABOVE, level, count, frame, slot)
            if level >= plan.n_forced and not together:
                _push(agenda, _LEAVE_OUT, level, count, frame, slot)
            _push(agenda, _VISIT, level + 1, count << together, frame, slot + 1)
        elif step <= _MERGE_ABOVE:
            _merge(plan, work, tally, level, frame, count, step == _MERGE_BESIDE)
        elif step == _RETURN:
            _scatter(plan, work, level, frame, count, slot)
        elif count > 0:
            child, start = (leaves, plan.capacity - count) if step == _FULL else (level, 0)
            _gather(plan, work, level, child, frame, slot, count, start)
            _push(agenda, _RETURN, child, count, frame, start)
            _push(agenda, _VISIT if step == _FULL else _BRANCH, child, count, frame + 1, slot + 1)


@inlined
def _leave_out(
    plan: WalkPlan, work: WalkWorkspace, level: int, frame: int, count: int, beside: bool
) -> None:
    """Write the factor without the level's term, beside the lanes or in the next frame.

    With ``w = d[p]`` and ``x = U[p]`` for the column p that goes, each row i in turn gets
    ``d' = d + w x[i]^2`` and ``U' = (d U + w x[i] x) / d'``; then ``w *= d / d'``, ``x -= x[i] U``.
    """
    factor, last = work.factor, plan.left[level + 1] + 1
    work.bases[frame + 2] = work.bases[frame + 1] + plan.heights[level + 1]
    source, target, at = work.bases[frame], work.bases[frame + 1 - beside], count * beside
    for column in range(plan.left[level], last - 1, -1):
        # A term's first column is read from the parent; its others from the child, in place.
        was = 0 if column == plan.left[level] else at
        x, x_at = source + triangle(column), was
        for i in range(column - 1, 0, -1):
            old, new = source + triangle(i), target + triangle(i)
            for lane in range(0, count, WIDTH):
                w, xi = load(factor, x + i + 1, x_at + lane), load(factor, x + i, x_at + lane)
                pivot = load(factor, old + i, was + lane)
                grown = pivot + w * xi * xi
                inverse = 1.0 / grown
                kept, pulled = pivot * inverse, w * xi * inverse
                store(factor, new + i, at + lane, grown)
                store(factor, i, lane, w * kept)
                for j in range(i):
                    u, xj = load(factor, old + j, was + lane), load(factor, x + j, x_at + lane)
                    store(factor, new + j, at + lane, kept * u + pulled * xj)
                    store(factor, j, lane, xj - xi * u)
            x = x_at = 0
        for lane in range(0, count, WIDTH):
            w, xy = load(factor, x + 1, x_at + lane), load(factor, x, x_at + lane)
            store(factor, target, at + lane, load(factor, source, was + lane) + w * xy * xy)
        source = target


@inlined
def _take(
    plan: WalkPlan,
    rules: Rules,
    work: WalkWorkspace,
    level: int,
    frame: int,
    slot: int,
    count: int,
    both: bool,
) -> None:
    """Fill the next slot for the lanes with the level's term and, if `both`, those without."""
    term, words = plan.terms[level], work.models.shape[1] // work.counts.shape[1]
    counts, offsets, models = work.counts, work.offsets, work.models
    added, log_factor = 2**32 + plan.left[level] - plan.left[level + 1], plan.log_factors[level]
    bit = (words == 1) << (term & 63)
    for lane in range(0, count, WIDTH):
        store(counts, slot + 1, lane, load(counts, slot, lane) + added)
        store(offsets, slot + 1, lane, load(offsets, slot, lane) + log_factor)
    for word in range(0, count * words, WIDTH):
        store(models, slot + 1, word, load(models, slot, word) | bit)
    for lane in range(count * (words > 1)):
        models[slot + 1, lane * words + (term >> 6)] |= 1 << (term & 63)

    for column in range(plan.left[level], plan.left[level + 1], -1):
        pivot = work.bases[frame] + triangle(column) + column
        for lane in range(0, count * plan.uses_determinant, WIDTH):
            half_log = 0.5 * log(load(work.factor, pivot, lane))
            store(offsets, slot + 1, lane, load(offsets, slot + 1, lane) - half_log)
        for lane in range(count * plan.guarded[level]):
            size, k = counts[slot, lane] >> 32, counts[slot, lane] & COLUMN_BITS
            singular = work.factor[pivot, lane] < plan.min_pivots[column]
            if singular or not may_add(rules, models[slot], lane * words, term, size, k):
                counts[slot + 1, lane], offsets[slot + 1, lane] = counts[slot, lane], -np.inf

    for lane in range(0, count * both, WIDTH):
        store(counts, slot + 1, count + lane, load(counts, slot, lane))
        store(offsets, slot + 1, count + lane, load(offsets, slot, lane))
    for word in range(0, count * words * both, WIDTH):
        store(models, slot + 1, count * words + word, load(models, slot, word))


@inlined
def _merge(
    plan: WalkPlan,
    work: WalkWorkspace,
    tally: Tally,
    level: int,
    frame: int,
    count: int,
    beside: bool,
) -> None:
    """From the moments of the children, with the level's term and without, to their parent's."""
    moments, base, levels = work.moments, work.bases[frame], len(plan.terms)
    by_level = base + NOISE - levels  # The rows before the noise: the weight with each later term.
    _add_lanes(moments, base, count, tally.inclusion, level)
    for later in range(level + 1, levels * plan.joint):
        _add_lanes(moments, by_level + later, count, tally.joint, level * levels + later)
    for lane in range(0, count * plan.joint, WIDTH):
        store(moments, by_level + level, lane, load(moments, base, lane))

    for column in range(plan.left[level + 1] + 1, (plan.left[level] + 1) * plan.moments):
        _extend(work, base, column, plan.lead, count)

    other, at = work.bases[frame + 1 - beside], count * beside
    for row in range(*_span(plan, level + 1) if level >= plan.n_forced else (0, 0)):
        for lane in range(0, count, WIDTH):
            both = load(moments, base + row, lane) + load(moments, other + row, at + lane)
            store(moments, base + row, lane, both)


@inlined
def _extend(work: WalkWorkspace, base: int, column: int, lead: int, count: int) -> None:
    """Add a taken column's row to the moments: its coefficient is ``-U t`` plus noise."""
    factor, moments = work.factor, work.moments
    size = lead + column
    u, new = base + triangle(column) - lead, base + triangle(size)
    for j in range(size):
        for lane in range(0, count, WIDTH):
            cell = base + triangle(j) + lead
            product = 0.0 - load(factor, u + lead, lane) * load(moments, cell, lane)
            for i in range(lead + 1, size):
                cell += 1 if i <= j else i
                product = product - load(factor, u + i, lane) * load(moments, cell, lane)
            store(moments, new + j, lane, product)
    for lane in range(0, count, WIDTH):
        square = load(moments, base + NOISE, lane) / load(factor, u + size, lane)
        for i in range(lead, size):
            square = square - load(factor, u + i, lane) * load(moments, new + i, lane)
        store(moments, new + size, lane, square)


@inlined
def _add_lanes(source: np.ndarray, row: int, count: int, sums: np.ndarray, place: int) -> None:
    total, whole = load(sums, place, 0), count - count % WIDTH
    for lane in range(0, whole, WIDTH):
        total = total + load(source, row, lane)
    store(sums, place, 0, total)
    for lane in range(whole, count):
        sums[place, 0] += source[row, lane]


@inlined
def _span(plan: WalkPlan, level: int) -> tuple[int, int]:
    """The rows of moments that a node at this level has, counted from its frame's base."""
    later = (len(plan.terms) - level) * plan.joint
    return NOISE - later, triangle(plan.lead + plan.left[level] * plan.moments + 1)


@inlined
def _sift(
    plan: WalkPlan,
    rules: Rules,
    table: EvidenceTable,
    work: WalkWorkspace,
    level: int,
    frame: int,
    slot: int,
    count: int,
) -> tuple[int, int]:
    """Count and list the lanes that can take no more terms, and those that can.

    Lanes that broke a rule are in neither list, nor are those whose whole subtree is negligible:
    no model in it fits better than its largest.
    """
    full = still_open = 0
    for lane in range(count):
        size, k = work.counts[slot, lane] >> 32, work.counts[slot, lane] & COLUMN_BITS
        bound = work.offsets[slot, lane] + plan.best_gain[level]
        if bound == -np.inf:
            continue
        if size == rules.max_terms or k == rules.max_columns:
            full += 1
            work.origins[frame, plan.capacity - full] = lane
            continue
        by_size = -np.inf
        for final in range(size, min(size + len(plan.terms) - level, rules.max_terms) + 1):
            by_size = max(by_size, rules.log_size[final])
        q, needed = work.factor[work.bases[frame], lane], plan.floor - bound - by_size
        for final in range(k, min(k + plan.left[level] + 1, len(table.scale))):
            if log_marginal(table, final, q) >= needed:
                work.origins[frame, still_open] = lane
                still_open += 1
                break
    return full, still_open


@inlined
def _clear(plan: WalkPlan, work: WalkWorkspace, level: int, frame: int, count: int) -> None:
    for row in range(*_span(plan, level)):
        for lane in range(0, count, WIDTH):
            store(work.moments, work.bases[frame] + row, lane, 0.0)


@inlined
def _gather(
    plan: WalkPlan,
    work: WalkWorkspace,
    level: int,
    child: int,
    frame: int,
    slot: int,
    count: int,
    start: int,
) -> None:
    """Copy listed lanes to the next frame, leaving out every term before the level `child`."""
    factor, source, target = work.factor, work.bases[frame], work.bases[frame + 1]
    words, rows = work.models.shape[1] // work.counts.shape[1], triangle(plan.left[child] + 1)
    work.bases[frame + 2] = target + plan.heights[child]
    for lane in range(count):
        origin = work.origins[frame, start + lane]
        for row in range(rows):
            factor[target + row, lane] = factor[source + row, origin]
        for column in range(plan.left[child] + 1, plan.left[level] + 1):
            row = source + triangle(column)
            factor[target, lane] += factor[row + column, origin] * factor[row, origin] ** 2
        work.counts[slot + 1, lane] = work.counts[slot, origin]
        work.offsets[slot + 1, lane] = work.offsets[slot, origin]
        for word in range(words):
            work.models[slot + 1, lane * words + word] = work.models[slot, origin * words + word]


@inlined
def _scatter(
    plan: WalkPlan, work: WalkWorkspace, level: int, frame: int, count: int, start: int
) -> None:
    """Copy the gathered lanes' moments back."""
    moments, target, source = work.moments, work.bases[frame], work.bases[frame + 1]
    for row in range(*_span(plan, level)):
        for lane in range(count):
            moments[target + row, work.origins[frame, start + lane]] = moments[source + row, lane]
