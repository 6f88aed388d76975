"""What the walk over the tree of models reads and writes."""

from typing import NamedTuple

import numpy as np

from bayesvs.linear.conjugate_form import ConjugateForm


class WalkPlan(NamedTuple):
    """One subtree to walk. Its first arrays have an entry for each level, which is a term."""

    terms: np.ndarray
    left: np.ndarray  # columns still to be decided
    heights: np.ndarray  # the rows from the base of a frame that starts here to the next
    log_factors: np.ndarray
    guarded: np.ndarray  # whether taking the term can break a rule
    sifted: np.ndarray  # whether to look for lanes that need not go on
    best_gain: np.ndarray  # a bound on the log factors from this level on
    n_forced: int  # the first levels take their term without branching
    min_pivots: np.ndarray  # by column
    uses_determinant: bool
    conjugate: ConjugateForm
    moments: bool  # of the coefficients
    joint: bool
    lead: int  # 1 if the moments start with a constant, as they do where the shrinkage varies
    shrinkage: float  # where the table has none; the moments are then divided by its square
    variance_scale: np.ndarray  # by k
    known_variance: float
    reference: float  # the log weight that counts as 1
    floor: float  # the log weight below which a model is negligible
    capacity: int


class WalkWorkspace(NamedTuple):
    """Scratch space, with the lane as its last axis. Children that take turns get a new frame."""

    factor: np.ndarray  # a frame's triangle starts at bases[frame]; the first rows are scratch
    moments: np.ndarray  # the same, after the weight of each later term and then the NOISE
    bases: np.ndarray
    origins: np.ndarray  # by frame: the lanes that sifting passes on
    counts: np.ndarray  # by slot: the terms taken, times 2^32, plus the columns taken
    offsets: np.ndarray  # by slot: the log factors so far, or -inf for a lane that broke a rule
    models: np.ndarray  # by slot
    keys: np.ndarray  # by slot: the counts last seen at a leaf, and their place in the table
    by_counts: np.ndarray  # by slot: what else follows from those, and the weight seen since
    starts: np.ndarray
    leaf: np.ndarray
    agenda: np.ndarray


class Tally(NamedTuple):
    """What the walk adds up. Weights are relative to ``exp(plan.reference)``."""

    sums: np.ndarray  # by quantity and lane, as are the next three
    inclusion: np.ndarray  # by level
    joint: np.ndarray  # by level and later level; empty unless wanted
    by_size: np.ndarray
    top_scores: np.ndarray  # a heap, with the worst first
    top_models: np.ndarray
    sampling: np.ndarray
    sample_weights: np.ndarray
    sample_models: np.ndarray


NOISE = -1  # in a frame of moments: the weighted sum of the shrinkage times sigma^2
SCORE, SIGMA2 = range(2)  # in Tally.sums
STEP, CARRY, SAMPLED, SEEN = range(4)  # in Tally.sampling
COLUMN_BITS = 2**32 - 1  # the part of WalkWorkspace.counts that counts columns
