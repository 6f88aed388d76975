"""At the leaves of the tree: weigh the models, and keep the best and a sample of the rest."""

import numpy as np

from bayesvs.compiled.jit import inlined
from bayesvs.compiled.simd import (
    WIDTH,
    any_above,
    gather_rows,
    lane_sum,
    larger,
    load,
    polynomial,
    smaller,
    store,
)
from bayesvs.compiled.vector_math import exp, log
from bayesvs.linear.enumeration.tree_state import (
    CARRY,
    COLUMN_BITS,
    NOISE,
    SAMPLED,
    SCORE,
    SEEN,
    SIGMA2,
    STEP,
    Tally,
    WalkPlan,
    WalkWorkspace,
)
from bayesvs.linear.evidence_lookup import EvidenceTable, locate
from bayesvs.search.rules import Rules

_POSITION, _SCORE, _MEAN, _SQUARE = range(4)  # in WalkWorkspace.leaf
_SCALE, _LEVEL, _VARIANCE_SCALE, WEIGHT = range(4)  # in WalkWorkspace.by_counts
COUNTS, _FIRST = range(2)  # in WalkWorkspace.keys


@inlined
def weigh(
    plan: WalkPlan,
    rules: Rules,
    table: EvidenceTable,
    work: WalkWorkspace,
    tally: Tally,
    frame: int,
    slot: int,
    count: int,
) -> None:
    """Turn leaves into weights and moments, and add them to the tally."""
    base, leaf, sums, keys = work.bases[frame], work.leaf, tally.sums, work.keys[slot]
    moments, by_counts = work.moments, work.by_counts[slot]
    form, s = plan.conjugate, plan.shrinkage
    # The lanes that fill up the last vector must count for nothing.
    store(work.offsets, slot, count, -np.inf)
    store(work.counts, slot, count, 0)
    store(work.factor, base, count, 1.0)
    for lane in range(0, count, WIDTH):
        # Leaf after leaf, a slot's lanes mostly have the same sizes, so what follows is kept.
        if any_above(load(work.counts, slot, lane) ^ load(keys, COUNTS, lane), 0):
            for one in range(lane, lane + WIDTH):
                tally.by_size[keys[COUNTS, one] >> 32] += by_counts[WEIGHT, one]
                counts = keys[COUNTS, one] = work.counts[slot, one]
                k = counts & COLUMN_BITS
                keys[_FIRST, one] = table.first[k]
                by_counts[_SCALE, one] = form.slopes[k] if form.holds else table.scale[k]
                level = form.levels[k] + rules.log_size[counts >> 32]
                by_counts[_LEVEL, one] = level - plan.reference
                by_counts[_VARIANCE_SCALE, one] = plan.variance_scale[k]
                by_counts[WEIGHT, one] = 0.0
        q = larger(load(work.factor, base, lane), table.min_q)
        scale = load(by_counts, _SCALE, lane)
        if form.holds:
            left = s * q + (1.0 - s)
            store(leaf, _SCORE, lane, scale * (log(left) if form.takes_log else left))
        else:
            start, position = locate(table, scale, load(keys, _FIRST, lane), smaller(q, 1.0))
            store(work.starts, 0, lane, start)
            store(leaf, _POSITION, lane, position)

    for row in range(0 if form.holds else 1 + 2 * plan.lead):
        pieces = table.shrinkage[row - 1] if row else table.evidence
        for lane in range(0, count, WIDTH):
            value = polynomial(gather_rows(pieces, work.starts, lane), load(leaf, _POSITION, lane))
            store(leaf, _SCORE + row, lane, value)

    # The loops are short, so that their values fit in the processor's registers.
    for lane in range(0, count, WIDTH):
        score = load(leaf, _SCORE, lane) + load(work.offsets, slot, lane)
        score = larger(score + load(by_counts, _LEVEL, lane), -1e300)
        store(leaf, _SCORE, lane, score)
        store(moments, base, lane, exp(score))

    total_score = load(sums, SCORE, 0)
    total = total_score * 0.0
    best = total - np.inf
    for lane in range(0, count, WIDTH):
        score, weight = load(leaf, _SCORE, lane), load(moments, base, lane)
        store(by_counts, WEIGHT, lane, load(by_counts, WEIGHT, lane) + weight)
        total, best = total + weight, larger(score, best)
        total_score = total_score + weight * score
    store(sums, SCORE, 0, total_score)

    # A fixed shrinkage is left out here, and put in when the walk is done.
    for lane in range(0, count, WIDTH):
        weight, r2 = load(moments, base, lane), 1.0 - load(work.factor, base, lane)
        scale = load(by_counts, _VARIANCE_SCALE, lane)
        if plan.lead:
            mean, square = weight * load(leaf, _MEAN, lane), weight * load(leaf, _SQUARE, lane)
            store(moments, base + 1, lane, 0.0 - mean)
            store(moments, base + 2, lane, square)
            noise = weight * plan.known_variance + scale * (mean - r2 * square)
            sigma2 = weight * plan.known_variance + scale * (weight - r2 * mean)
            store(sums, SIGMA2, 0, load(sums, SIGMA2, 0) + sigma2)
        else:
            noise = weight * (plan.known_variance / s + scale * (1.0 / s - r2))
        store(moments, base + NOISE, lane, noise)

    latest, contends, state = lane_sum(total), any_above(best, tally.top_scores[0]), tally.sampling
    for lane in range(count * contends):
        if leaf[_SCORE, lane] > tally.top_scores[0]:
            _enter_top(tally, leaf[_SCORE, lane], work.models[slot], lane)
    state[SEEN] += latest
    if state[CARRY] + latest < state[STEP]:
        state[CARRY] += latest
        return
    for start in range(0, count, WIDTH):
        passed = state[CARRY] + lane_sum(load(moments, base, start))
        if passed < state[STEP]:
            state[CARRY] = passed
            continue
        for lane in range(start, min(start + WIDTH, count)):
            _offer(tally, moments[base, lane], work.models[slot], lane)
            while state[SAMPLED] == len(tally.sample_weights):
                # Out of room: offer the sample to itself at a larger step.
                state[STEP] = max(2 * state[STEP], state[SEEN] / state[SAMPLED] / 16)
                state[SAMPLED] = 0.0
                for kept in range(len(tally.sample_weights)):
                    _offer(tally, tally.sample_weights[kept], tally.sample_models, kept)


@inlined
def _offer(tally: Tally, weight: float, models: np.ndarray, place: int) -> None:
    """Systematic sampling: keep a heavy model as it is, and a light one each `STEP` of weight."""
    state, words = tally.sampling, len(tally.sample_models) // len(tally.sample_weights)
    if weight <= state[STEP]:
        state[CARRY] += weight
        if state[CARRY] <= state[STEP]:
            return
        state[CARRY] -= state[STEP]
    kept = int(state[SAMPLED])
    state[SAMPLED] += 1
    tally.sample_weights[kept] = max(weight, state[STEP])
    for word in range(words):
        tally.sample_models[kept * words + word] = models[place * words + word]


@inlined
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
