"""The driver: when it stops, what it says of its error, and how a run is repeated."""

import re

import numpy as np
import pytest

from bayesvs import BayesVarSel, ConvergenceWarning, datasets, priors
from bayesvs.search import chains
from bayesvs.search.chains import CHAINS, Segment, Stopping, run_chains
from bayesvs.search.workers import Workers

SAMPLED = [priors.Robust(), priors.ContinuousSpikeSlab(), priors.SSVS()]


@pytest.fixture(scope="module")
def model():
    return BayesVarSel.from_formula("y ~ .", datasets.load_hald())


class Stuck:
    """Chains that never leave their start, of which one differs from the rest."""

    first_batch = 64

    def __init__(self, work_per_sweep=1.0):
        self.space, self.n_terms = self, 1
        self.work_per_sweep, self.sweeps, self.longest_call = work_per_sweep, 0, 0

    def start(self, chain, rng):
        return float(chain == 0)

    def advance(self, tasks, workers):
        segments = []
        for state, sweeps, every, _ in tasks:
            self.sweeps, self.longest_call = self.sweeps + sweeps, max(self.longest_call, sweeps)
            draws = np.zeros((sweeps // every, 1), dtype=np.int64)
            sums, work = np.array([state * sweeps]), sweeps * self.work_per_sweep
            segments.append(Segment(state, sums, draws, draws, work))
        return segments


def test_chains_that_disagree_end_at_the_cap_with_few_draws_kept():
    sampler = Stuck()
    draws = run_chains(sampler, Stopping(), Workers())
    assert draws.run.mcse == pytest.approx(1 / CHAINS)
    assert not draws.run.converged
    assert sampler.sweeps == chains.MAX_SWEEPS
    assert len(draws.models) < 40_000


def test_costly_sweeps_end_sooner_and_in_short_calls():
    sampler = Stuck(work_per_sweep=1e8)
    run_chains(sampler, Stopping(), Workers())
    assert sampler.sweeps < 10_000
    assert sampler.longest_call <= 10


@pytest.mark.parametrize("max_sweeps", [64, 100, 1000, 8200, 9000, 123_456])
def test_max_sweeps_is_nearly_reached_and_never_passed(max_sweeps):
    sampler = Stuck()
    run_chains(sampler, Stopping(max_sweeps=max_sweeps), Workers())
    assert 0.85 * max_sweeps <= sampler.sweeps <= max_sweeps


@pytest.mark.parametrize("prior", SAMPLED, ids=lambda prior: type(prior).__name__)
class TestEverySampler:
    def test_stops_soon_after_the_error_is_small_enough(self, model, prior):
        results = model.fit(prior, method="mcmc", mcse=0.001, rng=0, n_jobs=1)
        assert results.converged
        assert 0.0006 < results.inclusion_mcse.max() < 0.001

    @pytest.mark.parametrize("max_sweeps", [64, 5000])
    def test_warns_at_the_cap_and_still_gives_results(self, model, prior, max_sweeps):
        with pytest.warns(ConvergenceWarning, match="Raise max_sweeps or mcse"):
            results = model.fit(prior, method="mcmc", mcse=1e-300, max_sweeps=max_sweeps, rng=0)
        assert not results.converged
        assert np.isfinite(results.conf_int()).all(axis=None)
        assert "x4" in str(results.summary())

    def test_the_seed_in_the_summary_repeats_the_fit(self, model, prior):
        first = model.fit(prior, method="mcmc", mcse=0.02)
        seed = int(re.search(r"(?:[Ss]eed|rng)\D*(\d+)", str(first.summary()))[1])
        again, other = (model.fit(prior, method="mcmc", mcse=0.02, rng=s) for s in (seed, seed + 1))
        assert again.summary_frame().equals(first.summary_frame())
        assert not other.inclusion_probs.equals(first.inclusion_probs)


def test_the_reported_error_is_the_true_one():
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    exact = model.fit(priors.GPrior()).inclusion_probs
    runs = [model.fit(priors.GPrior(), method="mcmc", rng=seed, n_jobs=1) for seed in range(20)]
    true = np.mean([(run.inclusion_probs - exact) ** 2 for run in runs], axis=0)
    reported = np.mean([run.inclusion_mcse**2 for run in runs], axis=0)
    assert 1 / 1.5 < np.sqrt(true.sum() / reported.sum()) < 1.5


def test_a_tighter_target_keeps_more_draws():
    """So that means and sds, which rest on the draws, improve with it."""
    usual, tight = (run_chains(Stuck(), Stopping(mcse), Workers()) for mcse in (0.0025, 0.001))
    assert len(tight.models) == 4 * len(usual.models)
