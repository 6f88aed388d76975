"""What becomes of the draws when they leave out a model that a search knows."""

from types import SimpleNamespace

import numpy as np
import pytest

from bayesvs import ConvergenceWarning
from bayesvs.search.chains import CHAINS, Draws
from bayesvs.search.posterior import Run
from bayesvs.search.problem import warn_if_unconverged
from bayesvs.search.sampled import sampled_posterior


def posterior_of(weights, peak):
    """Chains that go back and forth between models 0 and 1, and report no error."""
    log_weights, models = np.log(weights), np.tile([[0], [1]], (50 * CHAINS, 1))

    def ranked(models):
        codes = np.unique(models)
        codes = codes[np.argsort(-log_weights[codes])]
        return codes[:, None], log_weights[codes]

    run = Run(0, CHAINS, 0.0025, np.zeros(2), np.ones(1), np.ones((1, 2)), np.zeros(1))
    draws = Draws(np.array([0.5, 0.0]), models, log_weights[models], run)
    return sampled_posterior(draws, 2, ranked, np.array([[peak]]))


def test_a_probable_peak_that_was_never_drawn_counts_in_the_total_and_the_error():
    posterior = posterior_of([1, 1, 8], peak=2)
    assert np.exp(posterior.top_log_probs) == pytest.approx([0.8, 0.1, 0.1])
    # The true probabilities are 0.1 and 0.8.
    assert posterior.mcse == pytest.approx([0.4, 0.8])
    assert not posterior.run.converged
    with pytest.warns(ConvergenceWarning, match="never drew a probable model.*'b' has"):
        warn_if_unconverged(posterior, SimpleNamespace(terms="ab", n_columns=2, dof=9))


@pytest.mark.parametrize("peak", [1, 2])
def test_a_peak_that_was_drawn_or_is_improbable_raises_no_doubt(peak):
    assert posterior_of([1, 1, 1e-4], peak).run.converged
