"""From a design and its priors to a `Solution`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesvs.arguments import check_choice, check_count, check_number, seed_from
from bayesvs.design.design import Design
from bayesvs.design.errors import Errors
from bayesvs.linear.gibbs.problem import SAMPLERS
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.priors import MarginalPrior, ModelPrior, Prior, Robust, Uniform
from bayesvs.problems import make_problem
from bayesvs.results.pointers import refuse_habits
from bayesvs.results.solution import Solution
from bayesvs.search.chains import Stopping
from bayesvs.search.workers import Workers
from bayesvs.treatment import control_probs, raised_prior


class Settings(NamedTuple):
    """How to fit, whatever the data and the priors."""

    cov_type: Any
    cov_kwds: Any
    method: str
    max_size: int | None
    stopping: Stopping
    workers: Workers

    @classmethod
    def checked(
        cls,
        cov_type: Any = None,
        cov_kwds: Any = None,
        method: str = "auto",
        max_size: int | None = None,
        mcse: float = 0.0025,
        max_sweeps: int | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        executor: Any = None,
        progress: bool | None = None,
        **habits: object,
    ) -> "Settings":
        """From the keyword arguments of `BayesVarSel.fit`."""
        refuse_habits("fit", habits)
        check_choice("method", method, ("auto", "enumerate", "mcmc"))
        check_number("mcse", mcse, 0, 1)
        if max_size is not None:
            check_count("max_size", max_size, 0)
        if max_sweeps is not None:
            check_count("max_sweeps", max_sweeps, 64)
        stopping = Stopping(float(mcse), seed_from(rng), max_sweeps)
        return cls(
            cov_type, cov_kwds, method, max_size, stopping, Workers(n_jobs, executor, progress)
        )


def checked_priors(prior: Any, model_prior: Any) -> tuple[Prior, ModelPrior | None]:
    """Both priors, with the default in place of a missing prior on the coefficients."""
    prior = Robust() if prior is None else prior
    if not isinstance(prior, Prior):
        hint = " Pass it as model_prior." if isinstance(prior, ModelPrior) else ""
        hint = " Add the parentheses." if isinstance(prior, type) else hint
        raise TypeError(f"prior must be a prior such as priors.GPrior(), not {prior!r}.{hint}")
    if not isinstance(prior, (MarginalPrior, *SAMPLERS)):
        raise TypeError(
            f"{type(prior).__name__} must subclass priors.MarginalPrior or priors.GMixture: "
            "priors.Prior alone does not say how to weigh a model."
        )
    if model_prior is not None and not isinstance(model_prior, ModelPrior):
        raise TypeError(f"model_prior must be one such as priors.Uniform(), not {model_prior!r}.")
    if model_prior is not None and prior.owns_model_prior:
        raise ValueError(
            f"{type(prior).__name__} has its own prior on models. Leave model_prior out."
        )
    return prior, model_prior


def fit_design(
    full: FullModel,
    prior: Prior,
    model_prior: ModelPrior | None,
    errors: Errors,
    settings: Settings,
    whole: Design | None = None,
) -> Solution:
    """Settle the model prior, let the prior tune itself, and run the engine.

    For a fold of a cross-validation, `whole` is the model's own design.
    """
    design = full.design
    method, stopping, workers = settings.method, settings.stopping, settings.workers
    # Even odds at first: the real weights depend on what the problem counts as its rows.
    even = Uniform().log_weights(design)
    problem = make_problem(full, prior, even, errors, settings.max_size)
    weighed, treatment_probs = problem.regression, None
    weights = (model_prior or prior.default_model_prior()).log_weights(weighed)
    if model_prior is None and design.variables.treatment is not None:
        # A prior that is stated in the response's units says nothing about the treatment.
        own = prior if prior.is_unit_free else Robust()

        def inclusion(stage: Design) -> np.ndarray:
            return fit_design(FullModel(stage), own, None, errors, settings).posterior.inclusion

        treatment_probs = control_probs(design, (whole or design).variables, inclusion)
        model_prior = raised_prior(weighed, treatment_probs)
        raised = model_prior.log_weights(weighed)
        weights = weights._replace(by_term=raised.by_term) if prior.owns_model_prior else raised
    elif model_prior is None and not prior.owns_model_prior:
        model_prior = prior.default_model_prior()

    problem = replace(problem, model_weights=weights).tuned(method, stopping, workers)
    posterior = problem.solve(method, stopping, workers)
    # An executor may be closed by the time that something is computed on first use.
    later = replace(workers, executor=None)
    return Solution(prior, model_prior, problem, posterior, later, treatment_probs)
