"""The walk over the binary tree of models, at constant work per model.

A node holds ``[X y]'[X y] = U'DU`` for the columns still to be decided, given those taken.
Columns are numbered from the end, with y as 0, and row i of the packed triangle holds
``U[i, :i]`` and then ``d[i]``. So taking the next column just ignores the last row, and leaving
it out is a rank-one update of the rows before it. At a leaf, ``d[0]`` is the residual share.

Moments come back up. With ``t = (-1, coefficients)``, `second` holds the weighted sum of
``E[t t']`` over a node's subtree, and `first` that of ``E[t]``.

Every number above is a row of *lanes*, one for each node, so each loop is a vector loop. While
lanes are to spare, both children go on side by side; after that they take turns.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from bayesvs.engines.jit import helper, kernel
from bayesvs.engines.primitives import (
    DEGREE,
    Rules,
    Table,
    explained_ratio,
    locate,
    log_marginal,
    may_add,
    polynomial,
    vector_exp,
    vector_log,
)


class Plan(NamedTuple):
    """One subtree to walk. Its first arrays have an entry for each level, which is a term."""

    terms: np.ndarray
    left: np.ndarray  # columns still to be decided
    log_factors: np.ndarray
    guarded: np.ndarray  # whether taking the term can break a rule
    sifted: np.ndarray  # whether to look for lanes that need not go on
    best_gain: np.ndarray  # a bound on the log factors from this level on
    n_forced: int  # the first levels take their term without branching
    min_pivots: np.ndarray  # by column
    uses_determinant: bool
    shrinkage: float  # where the table has none; the moments are then divided by its square
    variance_scale: np.ndarray  # by k
    known_variance: float
    reference: float  # the log weight that counts as 1
    floor: float  # the log weight below which a model is negligible
    capacity: int


class Work(NamedTuple):
    """Scratch space, with the lane as its last axis. Children that take turns get a new frame."""

    factor: np.ndarray  # rows from bases[frame] on, after two triangles and two rows of scratch
    second: np.ndarray
    bases: np.ndarray
    first: np.ndarray  # by frame and column
    mass: np.ndarray  # by frame: the weight, that times the noise, then that of each later term
    origins: np.ndarray  # by frame: the lanes that sifting passes on
    counts: np.ndarray  # by slot: the terms taken, times 2^32, plus the columns taken
    offsets: np.ndarray  # by slot: the log factors so far, or -inf for a lane that broke a rule
    models: np.ndarray  # by slot
    leaf: np.ndarray
    agenda: np.ndarray


class Tally(NamedTuple):
    """What the walk adds up. Weights are relative to ``exp(plan.reference)``."""

    sums: np.ndarray
    inclusion: np.ndarray  # by level
    joint: np.ndarray  # by level and later term; empty unless wanted
    by_size: np.ndarray
    top_scores: np.ndarray  # a heap, with the worst first
    top_models: np.ndarray
    sample_weights: np.ndarray
    sample_models: np.ndarray


TOTAL, SCORE, SIGMA2, STEP, CARRY, SAMPLED = range(6)
# NumPy integers, since Numba compiles a helper anew for each Python constant that it is given.
_VISIT, _BRANCH, _LEAVE_OUT, _EXTEND, _ADD_BESIDE, _ADD_ABOVE, _FULL, _OPEN, _RETURN = np.arange(9)
_COLUMNS = 2**32 - 1
_PIECE = uint64(DEGREE + 1)


@helper
def triangle(columns: int) -> int:
    """Where the row of that column starts, which is also the size of the rows before it."""
    return columns * (columns + 1) >> 1


@helper
def _push(agenda: np.ndarray, step: int, level: int, count: int, frame: int, slot: int) -> None:
    agenda[0] += 5
    for place, value in enumerate((step, level, count, frame, slot)):
        agenda[agenda[0] + place] = value


@kernel
def walk(plan: Plan, rules: Rules, table: Table, work: Work, tally: Tally) -> None:
    """Walk from the factor in lane 0 of frame 0, and leave the moments in the same place.

    The agenda is the recursion's stack: the step that is pushed last runs first.
    """
    agenda, leaves = work.agenda, len(plan.terms)
    while agenda[0] > 0:
        top = agenda[0]
        step, level, count = agenda[top], agenda[top + 1], agenda[top + 2]
        frame, slot, lanes = agenda[top + 3], agenda[top + 4], uint64(count)
        agenda[0] -= 5
        if step == _VISIT and level == leaves:
            _weigh(plan, rules, table, work, tally, frame, slot, lanes)
        elif step == _VISIT and plan.sifted[level]:
            full, still_open = _sift(plan, rules, table, work, level, frame, slot, count)
            if still_open > count - count // 8 - 1:
                _push(agenda, _BRANCH, level, count, frame, slot)
            else:
                _clear(plan, work, tally, level, frame, lanes)
                _push(agenda, _OPEN, level, still_open, frame, slot)
                _push(agenda, _FULL, level, full, frame, slot)
        elif step in (_VISIT, _BRANCH, _LEAVE_OUT):
            together = level >= plan.n_forced and 2 * count <= plan.capacity
            if together or step == _LEAVE_OUT:
                _leave_out(plan, work, level, frame, lanes, together)
                _push(agenda, _ADD_BESIDE if together else _ADD_ABOVE, level, count, frame, slot)
            elif level >= plan.n_forced:
                _push(agenda, _LEAVE_OUT, level, count, frame, slot)
            if step == _LEAVE_OUT:
                _push(agenda, _VISIT, level + 1, count, frame + 1, slot)
            else:
                _take(plan, rules, work, level, frame, slot, lanes, together)
                _push(agenda, _EXTEND, level, count, frame, slot)
                _push(agenda, _VISIT, level + 1, count << together, frame, slot + 1)
        elif step == _EXTEND:
            _extend(plan, table, work, tally, level, frame, lanes)
        elif step in (_ADD_BESIDE, _ADD_ABOVE):
            _add(plan, table, work, tally, level + 1, frame, lanes, step == _ADD_BESIDE)
        elif step == _RETURN:
            _scatter(plan, work, tally, level, frame, count, slot)
        elif count > 0:
            child, start = (leaves, plan.capacity - count) if step == _FULL else (level, 0)
            _gather(plan, work, level, child, frame, slot, count, start)
            _push(agenda, _RETURN, child, count, frame, start)
            _push(agenda, _VISIT if step == _FULL else _BRANCH, child, count, frame + 1, slot + 1)


@helper
def _leave_out(plan: Plan, work: Work, level: int, frame: int, lanes: uint64, beside: bool) -> None:
    """Write the factor without the level's term, beside the lanes or in the next frame."""
    factor, source, last = work.factor, work.bases[frame], plan.left[level + 1] + 1
    work.bases[frame + 2] = work.bases[frame + 1] + triangle(last)
    # Vector loops may not overwrite what they read, so values alternate between two places.
    row, half = plan.left[plan.n_forced] + 1, work.bases[0] // 2
    for column in range(plan.left[level], last - 1, -1):
        target = (column & 1) * half + row if column > last else work.bases[frame + 1 - beside]
        at = lanes if beside and column == last else uint64(0)
        x = source + triangle(column)
        w = x + column
        for i in range(column - 1, 0, -1):
            old, new, spare = source + triangle(i), target + triangle(i), (i & 1) * half
            for lane in range(lanes):
                pivot, pull = factor[old + i, lane], factor[w, lane] * factor[x + i, lane]
                grown = pivot + pull * factor[x + i, lane]
                inverse = 1.0 / grown
                work.leaf[0, lane], work.leaf[1, lane] = pivot * inverse, pull * inverse
                factor[spare + i, lane] = factor[w, lane] * (pivot * inverse)
                factor[new + i, at + lane] = grown
            for j in range(i):
                for lane in range(lanes):
                    u, xj = factor[old + j, lane], factor[x + j, lane]
                    factor[new + j, at + lane] = work.leaf[0, lane] * u + work.leaf[1, lane] * xj
                    factor[spare + j, lane] = xj - factor[x + i, lane] * u
            x, w = spare, spare + i
        for lane in range(lanes):
            factor[target, at + lane] = factor[source, lane] + factor[w, lane] * factor[x, lane] ** 2
        source = target


@helper
def _take(
    plan: Plan, rules: Rules, work: Work, level: int, frame: int, slot: int, lanes: uint64, both: bool
) -> None:
    """Fill the next slot for the lanes with the level's term and, if `both`, those without."""
    term, words = plan.terms[level], work.models.shape[1] // work.counts.shape[1]
    counts, offsets, models = work.counts, work.offsets, work.models
    added, log_factor = 2**32 + plan.left[level] - plan.left[level + 1], plan.log_factors[level]
    for side in range(1 + both):
        at, taken = lanes * uint64(side), 1 - side
        for lane in range(lanes):
            counts[slot + 1, at + lane] = counts[slot, lane] + added * taken
            offsets[slot + 1, at + lane] = offsets[slot, lane] + log_factor * taken
        bit = (taken << (term & 63)) * (words == 1)
        for word in range(lanes * uint64(words)):
            models[slot + 1, at * uint64(words) + word] = models[slot, word] | bit
    for lane in range(np.int64(lanes) * (words > 1)):
        models[slot + 1, lane * words + (term >> 6)] |= 1 << (term & 63)

    for column in range(plan.left[level], plan.left[level + 1], -1):
        pivot = work.bases[frame] + triangle(column) + column
        if plan.uses_determinant:
            for lane in range(lanes):
                offsets[slot + 1, lane] -= 0.5 * vector_log(work.factor[pivot, lane])
        for lane in range(np.int64(lanes) * plan.guarded[level]):
            size, k = counts[slot, lane] >> 32, counts[slot, lane] & _COLUMNS
            singular = work.factor[pivot, lane] < plan.min_pivots[column]
            if singular or not may_add(rules, models[slot], lane * words, term, size, k):
                counts[slot + 1, lane], offsets[slot + 1, lane] = counts[slot, lane], -np.inf


@helper
def _extend(
    plan: Plan, table: Table, work: Work, tally: Tally, level: int, frame: int, lanes: uint64
) -> None:
    """Add the taken term's rows to the moments: its coefficient is ``-U t`` plus noise."""
    factor, second, first, mass = work.factor, work.second, work.first[frame], work.mass[frame]
    base = work.bases[frame]
    for column in range(plan.left[level + 1] + 1, plan.left[level] + 1):
        row = base + triangle(column)
        for j in range(column + 1):
            if j < column:
                for lane in range(lanes):
                    second[row + j, lane] = -factor[row, lane] * second[base + triangle(j), lane]
            else:
                for lane in range(lanes):
                    noise = mass[1, lane] / factor[row + j, lane]
                    second[row + j, lane] = noise - factor[row, lane] * second[row, lane]
            for i in range(1, column):
                cell = base + triangle(max(i, j)) + min(i, j)
                for lane in range(lanes):
                    second[row + j, lane] -= factor[row + i, lane] * second[cell, lane]
        if len(table.shrinkage):
            for lane in range(lanes):
                first[column, lane] = -factor[row, lane] * first[0, lane]
            for i in range(1, column):
                for lane in range(lanes):
                    first[column, lane] -= factor[row + i, lane] * first[i, lane]

    later = len(plan.terms) - 1 - level
    for other in range(-1, later * (len(tally.joint) > 0)):
        total = 0.0
        for lane in range(lanes):
            total += mass[0 if other < 0 else 2 + other, lane]
        if other < 0:
            tally.inclusion[level] += total
        else:
            tally.joint[level, len(plan.terms) - 1 - other] += total
    for lane in range(np.int64(lanes) * (len(tally.joint) > 0)):
        mass[2 + later, lane] = mass[0, lane]


@helper
def _heights(plan: Plan, tally: Tally, level: int) -> tuple[int, int, int]:
    """The rows of `second`, `first` and `mass` that a node at this level has."""
    columns = plan.left[level] + 1
    return triangle(columns), columns, 2 + (len(plan.terms) - level) * (len(tally.joint) > 0)


@helper
def _add(
    plan: Plan, table: Table, work: Work, tally: Tally, level: int, frame: int, lanes: uint64, beside: bool
) -> None:
    """Add the moments of the children that left the term out."""
    other, at = frame + 1 - beside, lanes if beside else uint64(0)
    seconds, firsts, masses = _heights(plan, tally, level)
    target, source = work.bases[frame], work.bases[other]
    for row in range(seconds):
        for lane in range(lanes):
            work.second[target + row, lane] += work.second[source + row, at + lane]
    for row in range(firsts * (len(table.shrinkage) > 0)):
        for lane in range(lanes):
            work.first[frame, row, lane] += work.first[other, row, at + lane]
    for row in range(masses):
        for lane in range(lanes):
            work.mass[frame, row, lane] += work.mass[other, row, at + lane]


@helper
def _sift(
    plan: Plan, rules: Rules, table: Table, work: Work, level: int, frame: int, slot: int, count: int
) -> tuple[int, int]:
    """Count and list the lanes that can take no more terms, and those that can.

    Lanes that broke a rule are in neither list, nor are those whose whole subtree is negligible:
    no model in it fits better than its largest.
    """
    full = still_open = 0
    for lane in range(count):
        size, k = work.counts[slot, lane] >> 32, work.counts[slot, lane] & _COLUMNS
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


@helper
def _clear(plan: Plan, work: Work, tally: Tally, level: int, frame: int, lanes: uint64) -> None:
    seconds, firsts, masses = _heights(plan, tally, level)
    for row in range(max(seconds, masses)):
        for lane in range(lanes):
            work.second[work.bases[frame] + min(row, seconds - 1), lane] = 0.0
            work.first[frame, min(row, firsts - 1), lane] = 0.0
            work.mass[frame, min(row, masses - 1), lane] = 0.0


@helper
def _gather(
    plan: Plan, work: Work, level: int, child: int, frame: int, slot: int, count: int, start: int
) -> None:
    """Copy listed lanes to the next frame, leaving out every term before the level `child`."""
    factor, source, target = work.factor, work.bases[frame], work.bases[frame + 1]
    words, rows = work.models.shape[1] // work.counts.shape[1], triangle(plan.left[child] + 1)
    work.bases[frame + 2] = target + rows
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


@helper
def _scatter(
    plan: Plan, work: Work, tally: Tally, level: int, frame: int, count: int, start: int
) -> None:
    """Copy the gathered lanes' moments back."""
    seconds, firsts, masses = _heights(plan, tally, level)
    target, source = work.bases[frame], work.bases[frame + 1]
    for lane in range(count):
        origin = work.origins[frame, start + lane]
        for row in range(seconds):
            work.second[target + row, origin] = work.second[source + row, lane]
        for row in range(firsts):
            work.first[frame, row, origin] = work.first[frame + 1, row, lane]
        for row in range(masses):
            work.mass[frame, row, origin] = work.mass[frame + 1, row, lane]


@helper
def _weigh(
    plan: Plan, rules: Rules, table: Table, work: Work, tally: Tally, frame: int, slot: int, lanes: uint64
) -> None:
    """Turn leaves into weights and moments, and add them to the tally."""
    base, counts, mass = work.bases[frame], work.counts[slot], work.mass[frame]
    q, second, first = work.factor[base], work.second[base], work.first[frame, 0]
    ratios, scores, scales, s1, s2 = work.leaf[0], work.leaf[1], work.leaf[2], work.leaf[3], work.leaf[4]
    varies = len(table.shrinkage) > 0
    for lane in range(lanes):
        ratios[lane] = explained_ratio(table, q[lane])
    for lane in range(lanes):
        k = uint64(counts[lane] & _COLUMNS)
        piece, position = locate(table, k, ratios[lane])
        score = polynomial(table.evidence, piece * _PIECE, position)
        scores[lane] = score + rules.log_size[uint64(counts[lane] >> 32)]
        scales[lane] = plan.variance_scale[k]
        if varies:
            s1[lane] = polynomial(table.shrinkage, (piece + piece) * _PIECE, position)
            s2[lane] = polynomial(table.shrinkage, (piece + piece) * _PIECE + _PIECE, position)

    total = total_score = sigma2 = 0.0
    contenders, worst, s, known = 0, tally.top_scores[0], plan.shrinkage, plan.known_variance
    unit = 1.0 / (s * s)
    for lane in range(lanes):
        score = scores[lane] + work.offsets[slot, lane] - plan.reference
        scores[lane] = score
        contenders += score > worst
        weight = vector_exp(score)
        mean, square = (s1[lane], s2[lane]) if varies else (s, s * s)
        r2 = 1.0 - q[lane]
        mass[0, lane] = weight
        mass[1, lane] = weight * unit * (known + scales[lane] * (mean - r2 * square))
        first[lane], second[lane] = -weight * mean, weight * square * unit
        total += weight
        total_score += weight * max(score, -1e3)
        sigma2 += weight * (known + scales[lane] * (1.0 - mean * r2))
    sums = tally.sums
    sums[TOTAL] += total
    sums[SCORE] += total_score
    sums[SIGMA2] += sigma2
    for lane in range(lanes):
        tally.by_size[uint64(counts[lane] >> 32), lane & uint64(7)] += mass[0, lane]

    for lane in range(np.int64(lanes) * (contenders > 0)):
        if scores[lane] > tally.top_scores[0]:
            _enter_top(tally, scores[lane], work.models[slot], lane)
    if sums[CARRY] + total < sums[STEP]:
        sums[CARRY] += total
        return
    for lane in range(np.int64(lanes)):
        _offer(tally, mass[0, lane], work.models[slot], lane)
        if sums[SAMPLED] == len(tally.sample_weights):
            # Out of room: offer the sample to itself at a step that halves it.
            sums[STEP], sums[SAMPLED] = 2 * sums[TOTAL] / sums[SAMPLED], 0.0
            for kept in range(len(tally.sample_weights)):
                _offer(tally, tally.sample_weights[kept], tally.sample_models, kept)


@helper
def _offer(tally: Tally, weight: float, models: np.ndarray, place: int) -> None:
    """Systematic sampling: keep a heavy model as it is, and a light one each `STEP` of weight."""
    sums, words = tally.sums, len(tally.sample_models) // len(tally.sample_weights)
    if weight <= sums[STEP]:
        sums[CARRY] += weight
        if sums[CARRY] <= sums[STEP]:
            return
        sums[CARRY] -= sums[STEP]
    kept = int(sums[SAMPLED])
    sums[SAMPLED] += 1
    tally.sample_weights[kept] = max(weight, sums[STEP])
    for word in range(words):
        tally.sample_models[kept * words + word] = models[place * words + word]


@helper
def _enter_top(tally: Tally, score: float, models: np.ndarray, lane: int) -> None:
    """Put a model in place of the heap's worst, and let it sink to its level."""
    scores, heap = tally.top_scores, tally.top_models
    words, place = len(heap) // len(scores), 0
    while 2 * place + 1 < len(scores):
        child = 2 * place + 1
        if child + 1 < len(scores) and scores[child + 1] < scores[child]:
            child += 1
        if scores[child] >= score:
            break
        scores[place] = scores[child]
        for word in range(words):
            heap[place * words + word] = heap[child * words + word]
        place = child
    scores[place] = score
    for word in range(words):
        heap[place * words + word] = models[lane * words + word]
