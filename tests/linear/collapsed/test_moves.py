"""Whatever the schedule, the moves leave the posterior as it is."""

import numpy as np
import pytest

from bayesvs import BayesVarSel, priors
from bayesvs.linear.collapsed import sampler as sampler_module
from bayesvs.linear.collapsed.controls import controlled
from bayesvs.linear.collapsed.sampler import CollapsedSampler
from bayesvs.linear.problem import LinearProblem
from bayesvs.search import bits
from bayesvs.search.workers import Workers

SWEEPS = 2**15


@pytest.fixture
def sampler(regression_frame, monkeypatch):
    """Four terms, with uneven rates, a pool of two, and no inner products kept."""
    design = BayesVarSel.from_formula("y ~ .", regression_frame(20, 4, (0.4, 0.3, 0.2))).design
    problem = LinearProblem(design, priors.GPrior(4), priors.Uniform().log_weights(design))
    columns = sampler_module._columns(problem.evidence)._replace(gram=np.empty((0, 0)))
    monkeypatch.setattr(sampler_module, "_columns", lambda evidence: columns)
    sampler = CollapsedSampler(problem.evidence, problem.space)
    sampler.moves = sampler.moves._replace(
        offer_rates=np.array([0.2, 1.0, 0.5, 0.1]),
        period=2,
        pools=np.array([0, 1, 2, 3, 0, 3]),
        pool_starts=np.array([0, 4, 6]),
        swap_rates=np.array([0.2, 0.5]),
    )
    return sampler


@pytest.mark.parametrize("reversible", [False, True])
def test_draws_and_averages_are_those_of_the_posterior(sampler, reversible):
    models = np.arange(16)[:, None]
    probs = np.exp(sampler.evidence.log_evidence(models))
    probs /= probs.sum()
    segment = sampler.advance([(models[0], 4 * SWEEPS, 1, 0)], Workers(1), reversible)[0]
    np.testing.assert_allclose(np.bincount(segment.models[:, 0]) / 4 / SWEEPS, probs, atol=0.005)
    np.testing.assert_allclose(
        segment.sums[:4] / 4 / SWEEPS, probs @ (models >> range(4) & 1), atol=0.008
    )
    np.testing.assert_allclose(
        segment.states[:50, 0], sampler.evidence.log_evidence(segment.models[:50]), atol=1e-5
    )


@pytest.mark.parametrize("offers_all", [False, True])
def test_control_variates_keep_the_mean_and_lower_the_variance(sampler, offers_all):
    """They cannot remove the noise of rationed offers."""
    if offers_all:
        sampler.moves = sampler.moves._replace(offer_rates=np.ones(4))
    models = np.arange(16)[:, None]
    probs = np.exp(sampler.evidence.log_evidence(models))
    exact = probs / probs.sum() @ (models >> range(4) & 1)
    segments = sampler.advance([(models[3], 2048, 16, seed) for seed in range(64)], Workers(1))
    means = np.array([[segment.sums for segment in segments]]) / 2048
    better = controlled(means, np.vstack([segment.models for segment in segments]), 2048)[0]
    assert (np.abs(better.mean(axis=0) - exact) < 4 * better.std(axis=0) / 8).all()
    assert better.var(axis=0).sum() < (0.8 if offers_all else 1) * means[0, :, :4].var(axis=0).sum()


def test_only_reversible_sweeps_obey_detailed_balance(sampler):
    def imbalance(reversible):
        start = bits.pack_terms([[]], 4)[0]
        codes = sampler.advance([(start, SWEEPS, 1, 0)], Workers(1), reversible)[0].models[:, 0]
        flows = np.bincount(16 * codes[:-1] + codes[1:], minlength=256).reshape(16, 16)
        return np.max(np.abs(flows - flows.T) / np.sqrt(flows + flows.T + 1))

    assert imbalance(True) < 4 < imbalance(False)


def test_blocks_of_close_substitutes_converge_with_an_honest_error():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(100, 15)), 10, axis=1) + 0.23 * rng.normal(size=(100, 150))
    model = BayesVarSel(x[:, 0] + x[:, 10] + rng.normal(size=100), x)
    options = {"prior": priors.GPrior(), "max_size": 2, "n_jobs": 1}
    exact = model.fit(method="enumerate", **options)
    sampled = model.fit(method="mcmc", mcse=0.02, rng=0, **options)
    assert sampled.converged
    gaps = (sampled.inclusion_probs - exact.inclusion_probs).abs()
    assert (gaps < 4 * sampled.inclusion_mcse + 5e-4).all()
