"""Mend the two figures that lose their digits when the fit is all but perfect."""

from dataclasses import replace

import numpy as np

from bayesvs.linear.evidence import LinearEvidence
from bayesvs.search import bits
from bayesvs.search.posterior import SAMPLE_SIZE, Posterior, Sample
from bayesvs.search.space import ModelSpace

_LARGE_LOG_EVIDENCE = 1e4
_ROUNDING = 1e-15
# The relative rounding error in a variance that is put up with, when the other way is to go
# through every model again, and when it is to go through only a sample of them.
_ALL_MODELS_ERROR, _SAMPLE_ERROR = 1e-8, 1e-3


def with_anchored_evidence(
    posterior: Posterior, evidence: LinearEvidence, space: ModelSpace
) -> Posterior:
    """Take the total evidence from the best model's own.

    A model's probability is its evidence over the total. Huge logs that were reached in
    different ways differ by their rounding errors, which would go into every probability.
    """
    if abs(posterior.log_evidence) < _LARGE_LOG_EVIDENCE:
        return posterior
    best = posterior.top_models[:1]
    log_weight = evidence.log_evidence(best)[0] + space.log_prior(best)[0]
    return replace(posterior, log_evidence=float(log_weight - posterior.top_log_probs[0]))


def with_centred_cov(posterior: Posterior, evidence: LinearEvidence, n_models: int) -> Posterior:
    """Sum the covariance again around the mean, if ``E[b^2] - E[b]^2`` left too few digits."""
    moments, design = posterior.moments, evidence.design
    assert moments is not None
    top_share = np.exp(posterior.top_log_probs).sum()
    is_complete = n_models < 2 * SAMPLE_SIZE or top_share > 1 - _ALL_MODELS_ERROR
    allowed = _ALL_MODELS_ERROR if is_complete else _SAMPLE_ERROR
    variances = np.append(moments.cov.diagonal(), moments.sigma2)
    subtracted = np.append(moments.mean**2, design.null_rss / design.dof)
    if np.all(_ROUNDING * subtracted <= allowed * variances):
        return posterior
    sample = posterior.sample if n_models < 2 * SAMPLE_SIZE else _top_and_rest(posterior)
    centred = evidence.matched_normals(sample).moments
    # A term too rare to be in the sample keeps its variance, which dwarfs its squared mean.
    cov = moments.cov.copy()
    cov[np.ix_(centred.support, centred.support)] = centred.cov
    return replace(posterior, moments=moments._replace(cov=cov, sigma2=centred.sigma2))


def _top_and_rest(posterior: Posterior) -> Sample:
    """The top models at their exact weights, and the sample's others for the weight left."""
    top, probs = posterior.top_models, np.exp(posterior.top_log_probs)
    sample = posterior.sample.thinned(SAMPLE_SIZE)
    models = np.vstack([top, sample.models])
    firsts = bits.distinct(models)[0]
    others = firsts[firsts >= len(top)]
    weights = sample.weights[others - len(top)]
    weights *= max(1 - probs.sum(), 0.0) / max(weights.sum(), 1e-300)
    return Sample.of(np.vstack([top, models[others]]), np.append(probs, weights))
