"""From the draws of a sampler that knows each model's weight, to a posterior."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayesvs.search import bits
from bayesvs.search.chains import CHAINS, Draws, calibrated, size_probabilities
from bayesvs.search.posterior import Posterior, Sample

_N_TOP = 1000


def sampled_posterior(
    draws: Draws,
    n_terms: int,
    ranked: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    peaks: np.ndarray,
) -> Posterior:
    """`draws.states` starts with the log weights, and `peaks` are the models that a search found.

    `ranked` gives the distinct allowed models among some, best first, and their log weights.
    """
    inclusion = np.clip(draws.means[:n_terms], 0.0, 1.0)
    weighted = calibrated(draws.models, draws.states, inclusion)
    firsts, which = bits.distinct(draws.models)
    sample = Sample.of(draws.models[firsts], np.bincount(which, weighted.weights))
    log_weights = draws.states[firsts, 0]
    log_total = _log_total(which, log_weights, sample.weights)

    top = sample.models[np.argsort(-log_weights, kind="stable")[:_N_TOP]]
    top, top_weights = ranked(np.vstack([top, peaks]))
    # The listed models cannot hold more than the whole posterior.
    log_total = np.maximum(log_total, special.logsumexp(top_weights))

    # A probable peak that is not among the draws shows an error that the chains cannot see.
    is_missed = (bits.find(top, peaks) >= 0) & (bits.find(top, sample.models) < 0)
    shares = np.nan_to_num(np.exp(top_weights - log_total))[is_missed]
    rows, terms = bits.members(top[is_missed])
    bias = np.bincount(terms, shares[rows], minlength=n_terms) - shares.sum() * inclusion
    return Posterior(
        method="mcmc",
        inclusion=inclusion,
        size_probs=size_probabilities(sample, n_terms),
        entropy=float(np.maximum(log_total - sample.weights @ log_weights, 0.0)),
        log_evidence=float(log_total),
        top_models=top,
        top_log_probs=top_weights - log_total,
        sample=sample,
        run=draws.run._replace(mcse=np.maximum(draws.run.mcse, np.abs(bias))),
    )


def _log_total(which: np.ndarray, log_weights: np.ndarray, shares: np.ndarray) -> float:
    """The log of the sum of all models' weights, by capture and recapture.

    It is the known weight of the models that the other chains saw, over the share of its time
    that a chain spent in them. NaN if the chains hardly met.
    """
    counts = np.bincount(which)
    per_draw = shares / counts
    known, recaptured, meetings = [], 0.0, 0
    for own in np.split(which, CHAINS):
        is_seen = counts > np.bincount(own, minlength=len(counts))
        again = own[is_seen[own]]
        known.append(special.logsumexp(log_weights[is_seen]))
        recaptured += per_draw[again].sum() / per_draw[own].sum()
        meetings += len(again)
    if meetings < 10:
        return np.nan
    return float(special.logsumexp(known) - np.log(recaptured))
