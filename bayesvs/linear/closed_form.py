"""Orthogonal columns, a known error variance and an independence prior: each term on its own."""

import heapq

import numpy as np
from scipy import special

from bayesvs.linear.evidence import LinearEvidence
from bayesvs.linear.rounding import with_anchored_evidence
from bayesvs.search import bits
from bayesvs.search.counting import size_distribution
from bayesvs.search.mixture import Moments
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.space import ModelSpace

_SAMPLE_SIZE = 2048


def applies(evidence: LinearEvidence, space: ModelSpace) -> bool:
    is_normal = evidence.ridge is not None and evidence.known_variance is not None
    return is_normal and space.is_independent and evidence.design.is_orthogonal


def closed_form(evidence: LinearEvidence, space: ModelSpace, n_top: int, joint: bool) -> Posterior:
    design, variance = evidence.design, evidence.known_variance or np.nan
    diagonal = evidence.norms[:-1] ** 2
    slab_means = design.factor[:, -1] @ design.factor[:, :-1] / diagonal
    log_factors = np.add.reduceat(slab_means**2 * diagonal / (2 * variance), design.starts[:-1])
    log_factors += evidence.term_factors + space.log_odds + space.log_size[1] - space.log_size[0]
    log_odds = np.where(space.fixed == 0, log_factors, np.copysign(np.inf, space.fixed))
    inclusion = special.expit(log_odds)

    nonzero, term_of = inclusion[design.term_of], design.term_of
    cov = np.outer(slab_means * nonzero * (1 - nonzero), slab_means) * (term_of[:, None] == term_of)
    cov[np.diag_indices_from(cov)] += nonzero * variance / diagonal
    moments = Moments(nonzero * slab_means, np.arange(design.n_columns), cov, variance, nonzero)

    top, losses = _most_probable(log_odds, max(n_top, _SAMPLE_SIZE * (space.n_terms <= 20)))
    log_probs = special.log_expit(np.abs(log_odds)).sum() - losses
    if np.exp(log_probs).sum() > 1 - 1e-6:
        sample = Sample.of(top, np.exp(log_probs))
    else:
        # A Latin hypercube with a fixed seed, so that an exact fit is the same on every run.
        levels = np.tile((np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE, (space.n_terms, 1))
        included = np.random.default_rng(0).permuted(levels < inclusion[:, None], axis=1)
        sample = Sample.of(bits.pack(included.T), np.ones(_SAMPLE_SIZE))

    best = log_factors[log_odds >= 0].sum() + evidence.null_evidence + space.log_size[0]
    pairs = np.outer(inclusion, inclusion) + np.diag(inclusion * (1 - inclusion)) if joint else None
    posterior = Posterior(
        method="closed-form",
        inclusion=inclusion,
        size_probs=size_distribution(inclusion),
        entropy=float(np.sum(special.entr(inclusion) + special.entr(special.expit(-log_odds)))),
        log_evidence=float(best - log_probs[0]),
        top_models=top[:n_top],
        top_log_probs=log_probs[:n_top],
        sample=sample,
        moments=moments,
        joint=pairs,
    )
    return with_anchored_evidence(posterior, evidence, space)


def _most_probable(log_odds: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best models, as the cheapest sets of changes to the median model, and their costs."""
    order = np.argsort(np.abs(log_odds), kind="stable")[: np.isfinite(log_odds).sum()]
    costs = np.abs(log_odds[order]).tolist()
    heap: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    found: list[tuple[float, tuple[int, ...]]] = []
    while heap and len(found) < count:
        found.append(heapq.heappop(heap))
        loss, changes = found[-1]
        following = changes[-1] + 1 if changes else 0
        if following < len(costs):
            heapq.heappush(heap, (loss + costs[following], (*changes, following)))
            if changes:
                moved = loss + costs[following] - costs[following - 1]
                heapq.heappush(heap, (moved, (*changes[:-1], following)))
    changed = bits.pack_terms((order[list(changes)] for _, changes in found), len(log_odds))
    return changed ^ bits.pack(log_odds[None] >= 0), np.array([loss for loss, _ in found])
