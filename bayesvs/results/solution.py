"""A solved problem, and what is worked out from it on first use. The results put labels on it."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesvs.arguments import check_alpha, check_choice, check_count
from bayesvs.design.design import Design
from bayesvs.priors import MarginalPrior, ModelPrior, Prior
from bayesvs.results import jointness
from bayesvs.results.best_predictive import best_predictive
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.selected import SelectedModel
from bayesvs.results.selection_rules import Selection
from bayesvs.search import bits
from bayesvs.search.chains import Stopping
from bayesvs.search.counting import PriorSummary, summarize_prior
from bayesvs.search.mixture import Mixture, thin
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem
from bayesvs.search.workers import Workers

_MAX_LISTED = 2**20
_JOINTNESS_MODELS, _JOINTNESS_SOLVES = 2**29, 200
# Components of the mixture that gives intervals their shape. With 600, an end was up to 0.08
# posterior sds off. A few models can afford every value of g.
_COMPONENTS, _COMPONENTS_OF_FEW, _FEW_MODELS = 3000, 30_000, 64
_FINER_COMPONENTS, _MANY_MODELS = 8000, 2**13
_COMPONENTS_OF_SHARP, _MANY_ROWS, _THINNING_VARIANCE = 1000, 90, 1e-6
_WHOLE_SAMPLE = 100_000


@dataclass(frozen=True, eq=False)
class Solution:
    """The priors as the user gave them, the problem that they made, and its posterior.

    `treatment_probs` holds each candidate's inclusion probability for the treatment itself.
    """

    prior: Prior
    model_prior: ModelPrior | None
    problem: Problem
    posterior: Posterior
    workers: Workers
    treatment_probs: np.ndarray | None = None

    def __reduce__(self) -> tuple:
        """Leave out what was computed on first use."""
        rest = self.problem, self.posterior, self.workers, self.treatment_probs
        return Solution, (self.plain_prior, self.model_prior, *rest)

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def plain_prior(self) -> Prior:
        """The user's prior; or, if that holds a function, the table that was made of it."""
        return self.problem.prior if any(map(callable, vars(self.prior).values())) else self.prior

    @cached_property
    def selection(self) -> Selection:
        return Selection(self.problem, self.posterior)

    @cached_property
    def prior_summary(self) -> PriorSummary:
        summary = summarize_prior(self.problem.space)
        if self.prior.has_prior_probs:
            return summary
        return PriorSummary(*(probs * np.nan for probs in summary))

    @cached_property
    def predictor(self) -> Coefficients:
        """The model average, with a mixture small enough to be solved at many rows."""
        moments = self.posterior.moments or self.whole_mixture().moments
        is_tiny = self.posterior.is_exact and self.problem.count[0] <= _FEW_MODELS
        count = _COMPONENTS_OF_FEW if is_tiny else _COMPONENTS
        count = _COMPONENTS_OF_SHARP if self._is_sharp else count
        mixture = partial(self.problem.mixture, self.posterior.sample, count)
        return Coefficients(self.problem, moments, mixture)

    @cached_property
    def coefficients(self) -> Coefficients:
        """The same, made finer if a term is so seldom in that few sampled models hold it."""
        probs = self.posterior.inclusion
        is_rare = ((probs > 0.02) & (probs < 0.3)).any()
        if self.problem.count[0] <= _MANY_MODELS or self._is_sharp or not is_rare:
            return self.predictor
        finer = partial(self.problem.mixture, self.posterior.sample, _FINER_COMPONENTS)
        return Coefficients(self.problem, self.predictor.moments, finer)

    @cached_property
    def _is_sharp(self) -> bool:
        """Whether few components hold all but a trace of the models, and rows pin down g."""
        weights = self.posterior.sample.weights
        rows, kept = thin(weights, _COMPONENTS_OF_SHARP)
        return self.design.dof >= _MANY_ROWS and kept @ (kept - weights[rows]) < _THINNING_VARIANCE

    def whole_mixture(self) -> Mixture:
        """Too large to keep."""
        return self.problem.mixture(self.posterior.sample, _WHOLE_SAMPLE)

    @property
    def has_classical_errors(self) -> bool:
        """Whether the rows are independent and normal given the columns, with one variance."""
        return self.problem.departure is None

    @cached_property
    def best_predictive(self) -> SelectedModel:
        return best_predictive(self.selection, self.predictor, self.solve_again)

    def estimator(self, name: str) -> Coefficients:
        check_choice("estimator", name, ("bma", "hpm", "median", "best"))
        if name == "bma":
            return self.predictor
        if name == "best":
            return self.best_predictive.own_posterior
        return (self.selection.highest if name == "hpm" else self.selection.median).own_posterior

    @cached_property
    def standardizing(self) -> np.ndarray:
        """Each column's sd over the response's; with a family, over 1. Weights count."""
        variables = self.design.variables
        weights = variables.row_weights

        def sd(values: np.ndarray) -> float:
            centred = values - np.average(values, weights=weights)
            return np.sqrt(np.average(centred**2, weights=weights)) * (np.ptp(values) > 0)

        unit = 1.0 if self.problem.family else sd(variables.endog)
        return np.array([sd(column) for column in variables.exog.T]) / unit

    @cached_property
    def given_inclusion(self) -> np.ndarray:
        """Each coefficient's mean and sd given that its term is in the model."""
        values, design = self.coefficients.given_nonzero(), self.design
        sample = self.posterior.sample
        if isinstance(self.prior, MarginalPrior) or design.orthogonalize:
            return values
        # A continuous spike leaves no coefficient at zero, so the draws in the slab are picked.
        rows, terms = bits.members(sample.models)
        for term in design.variables.terms:
            values[:, term.columns] = np.nan
            if len(held := rows[terms == design.positions.get(term.name, -1)]):
                mixture = self.problem.mixture(sample.take(held), _COMPONENTS)
                own = Coefficients.of(self.problem, mixture)
                values[:, term.columns] = own.mean_and_sd[:, term.columns]
        return values

    @cached_property
    def full_model(self) -> Coefficients | None:
        """The classical fit with every candidate; None if rows are too few."""
        mixture = self.problem.full_model()
        return None if mixture is None else Coefficients.of(self.problem, mixture)

    def intervals(self, alpha: float = 0.05) -> np.ndarray:
        """For each coefficient, both ends of its interval and its sign probability."""
        check_alpha(alpha)
        if alpha == 0.05:
            return self._usual_intervals
        return self.coefficients.intervals_and_signs(alpha)

    @cached_property
    def _usual_intervals(self) -> np.ndarray:
        return self.coefficients.intervals_and_signs(0.05)

    @cached_property
    def joint(self) -> np.ndarray:
        """The probability that both of two terms are in the model."""
        if len(self.design.terms) > jointness.MAX_JOINT_TERMS:
            raise ValueError(
                f"Joint probabilities take at most {jointness.MAX_JOINT_TERMS:,} terms, not "
                f"{len(self.design.terms):,}. Fit again with the most probable terms."
            )
        joint = None if self.posterior.run else self.solve_again(joint=True).joint
        return jointness.sampled_joint(self.posterior) if joint is None else joint

    @cached_property
    def jointness(self) -> dict[str, np.ndarray]:
        """Each measure of jointness, for every pair of terms."""
        if not self.posterior.is_exact:
            return jointness.estimated_measures(self.joint, self.problem.space, self.posterior)
        solves = 0
        if self.posterior.method == "enumerate" and not self.problem.family:
            solves = min(max(_JOINTNESS_MODELS // self.problem.count[0], 4), _JOINTNESS_SOLVES)
        return jointness.exact_measures(self.joint, self.problem.space, self._without, solves)

    def _without(self, terms: list[int]) -> tuple[float, np.ndarray]:
        """The log probability that these terms are out, and the inclusion probabilities then."""
        weights = self.problem.model_weights
        by_term = np.array(weights.by_term, dtype=float)
        by_term[terms] = -np.inf
        problem = self.problem.reweighted(weights._replace(by_term=by_term))
        if not problem.count[0]:
            return np.nan, np.full(len(by_term), np.nan)
        posterior = problem.exact_probabilities(self.workers)
        return posterior.log_evidence - self.posterior.log_evidence, posterior.inclusion

    def top(self, n: int) -> np.ndarray:
        """The `n` most probable models, or as many as a sampler met."""
        check_count("n", n)
        known, n = self.selection.top[0], min(n, self.problem.count[0])
        if n <= len(known) or self.posterior.run:
            return known[:n]
        if n > _MAX_LISTED:
            raise ValueError(f"n must be at most {_MAX_LISTED:,}, not {n:,}.")
        return self.solve_again(n_top=n).top_models[:n]

    def solve_again(self, **wanted: Any) -> Posterior:
        """Repeat an exact fit, to collect something that the first pass did not keep."""
        method = "enumerate" if self.posterior.method == "enumerate" else "auto"
        return self.problem.solve(method, Stopping(), self.workers, **wanted)
