"""At the leaves of the tree: weigh the models, and keep the best and a sample of the rest."""

import numpy as np
from numpy import uint64

from bayesvs.engines.jit import helper
from bayesvs.engines.primitives import DEGREE, Rules, Table, locate, polynomial
from bayesvs.engines.simd import WIDTH, larger, load, smaller, store
from bayesvs.engines.tree_state import (
    BEST,
    CARRY,
    COLUMNS,
    LATEST,
    SAMPLED,
    SCORE,
    SEEN,
    SIGMA2,
    STEP,
    TOTAL,
    Plan,
    Tally,
    Work,
)
from bayesvs.engines.vector_math import exp

_PIECE = uint64(DEGREE + 1)
_RATIO, _SCORE, _SCALE, _MEAN, _SQUARE = range(5)  # in Work.leaf


@helper
def weigh(
    plan: Plan,
    rules: Rules,
    table: Table,
    work: Work,
    tally: Tally,
    frame: int,
    slot: int,
    count: int,
) -> None:
    """Turn leaves into weights and moments, and add them to the tally."""
    base, leaf, sums = work.bases[frame], work.leaf, tally.sums
    counts, mass, first = work.counts[slot], work.mass[frame], work.first[frame]
    varies = len(table.shrinkage) > 0
    for lane in range(0, count, WIDTH):
        q = smaller(larger(load(work.factor, base, lane), table.min_q), 1.0)
        store(leaf, _RATIO, lane, 1.0 / q - 1.0)
    # The lanes that fill up the last vector must count for nothing.
    store(work.offsets, slot, count, -np.inf)
    store(work.factor, base, count, 1.0)
    for one in range(uint64(count)):
        k = uint64(counts[one] & COLUMNS)
        piece, position = locate(table, k, leaf[_RATIO, one])
        log_prior = rules.log_size[uint64(counts[one] >> 32)]
        leaf[_SCORE, one] = polynomial(table.evidence, piece * _PIECE, position) + log_prior
        leaf[_SCALE, one] = plan.variance_scale[k]
        if varies:
            start = (piece + piece) * _PIECE
            leaf[_MEAN, one] = polynomial(table.shrinkage, start, position)
            leaf[_SQUARE, one] = polynomial(table.shrinkage, start + _PIECE, position)

    known, unit, reference = plan.known_variance, 1.0 / plan.shrinkage**2, plan.reference
    total_score, sigma2 = load(sums, SCORE, 0), load(sums, SIGMA2, 0)
    total = sigma2 * 0.0
    best = total - np.inf
    for lane in range(0, count, WIDTH):
        score = load(leaf, _SCORE, lane) + load(work.offsets, slot, lane) - reference
        weight, r2 = exp(score), 1.0 - load(work.factor, base, lane)
        mean, square = load(leaf, _MEAN, lane), load(leaf, _SQUARE, lane)
        scale = load(leaf, _SCALE, lane)
        store(leaf, _SCORE, lane, larger(score, -1e300))
        store(mass, 0, lane, weight)
        store(mass, 1, lane, weight * unit * (known + scale * (mean - r2 * square)))
        store(first, 0, lane, 0.0 - weight * mean)
        store(work.second, base, lane, weight * unit * square)
        total, best = total + weight, larger(score, best)
        total_score = total_score + weight * larger(score, -1e3)
        sigma2 = sigma2 + weight * (known + scale * (1.0 - mean * r2))
    store(sums, TOTAL, 0, load(sums, TOTAL, 0) + total)
    store(sums, SCORE, 0, total_score)
    store(sums, SIGMA2, 0, sigma2)
    store(sums, LATEST, 0, total)
    store(sums, BEST, 0, best)
    for one in range(uint64(count)):
        tally.by_size[uint64(counts[one] >> 32), one & uint64(WIDTH - 1)] += mass[0, one]

    latest, contends, state = 0.0, False, tally.sampling
    for lane in range(WIDTH):
        latest += sums[LATEST, lane]
        contends |= sums[BEST, lane] > tally.top_scores[0]
    for lane in range(count * contends):
        if leaf[_SCORE, lane] > tally.top_scores[0]:
            _enter_top(tally, leaf[_SCORE, lane], work.models[slot], lane)
    state[SEEN] += latest
    if state[CARRY] + latest < state[STEP]:
        state[CARRY] += latest
        return
    for lane in range(count):
        _offer(tally, mass[0, lane], work.models[slot], lane)
        if state[SAMPLED] == len(tally.sample_weights):
            # Out of room: offer the sample to itself at a step that halves it.
            state[STEP], state[SAMPLED] = 2 * state[SEEN] / state[SAMPLED], 0.0
            for kept in range(len(tally.sample_weights)):
                _offer(tally, tally.sample_weights[kept], tally.sample_models, kept)


@helper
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
