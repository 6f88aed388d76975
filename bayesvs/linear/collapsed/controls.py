"""Take some of the noise out of the inclusion probabilities, with control variates.

A term's *drift* is its probability given the rest, less its indicator. It has mean zero, so any
multiple may be added to an average. Where it has averaged d, chance has held the term back by about
``d / E[drift^2]`` in log odds, and a change in one term's log odds moves each other's probability
by their covariance. Undoing that is exact for independent terms, and otherwise to first order.
"""

import numpy as np
from scipy import sparse

from bayesvs.linear.collapsed.sweep_kernel import DRIFT, PROBABILITY, SQUARED_DRIFT

# A drift's mean is near zero only once the term has had many chances to flip.
_MIN_SQUARED_DRIFT = 100.0
_MAX_TERMS, _MAX_DRAWS = 256, 4096


def controlled(means: np.ndarray, models: np.ndarray, length: int) -> np.ndarray:
    """Better probabilities by chain and batch, from a `Record`'s means over `length` sweeps."""
    chains, batches = means.shape[:2]
    means = means.reshape(chains * batches, 3, -1)
    probs, squares = means[:, PROBABILITY].copy(), means[:, SQUARED_DRIFT].mean(axis=0)
    terms = np.argsort(-squares, kind="stable")[:_MAX_TERMS]
    terms = terms[squares[terms] * len(means) * length > _MIN_SQUARED_DRIFT]

    held = models[:: 1 + len(models) // _MAX_DRAWS, terms >> 6] >> (terms & 63) & 1
    # A dense product would wake BLAS's threads, which then spin beside the chains.
    pairs = (sparse.csr_array(held.T) @ held) / len(held)
    cov, drifts = pairs - np.outer(pairs.diagonal(), pairs.diagonal()), means[:, DRIFT, terms]
    # The probabilities hold each term's own drift once already.
    corrections = drifts / squares[terms] @ cov - drifts
    # Swaps and jumps do mixing that drifts know nothing of, so take only the share that helps.
    spread = corrections - corrections.mean(axis=0)
    shares = -np.sum(spread * probs[:, terms], axis=0) / (np.sum(spread**2, axis=0) + 1e-300)
    probs[:, terms] += np.clip(shares, 0.0, 1.0) * corrections
    return probs.reshape(chains, batches, -1)
