"""Which kind of problem a fit is. A new kind is registered here."""

from typing import Any

from bayesvs.design.errors import Errors
from bayesvs.linear.gibbs.problem import GibbsProblem
from bayesvs.linear.problem import LinearProblem
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.linear.robust.problem import RobustProblem
from bayesvs.priors import MarginalPrior, ModelWeights, Prior
from bayesvs.search.problem import Problem


def make_problem(
    full: FullModel,
    prior: Prior,
    weights: ModelWeights,
    errors: Errors,
    max_size: int | None = None,
    tuning_seed: int | None = None,
) -> Problem:
    """The kind of problem that suits the family, the errors and the prior."""
    design = full.design
    fields: tuple[Any, ...] = design, prior, weights, errors, max_size, tuning_seed
    if design.variables.family is not None:
        from bayesvs.glm.problem import GLMProblem, SharedFits  # Linear fits need none of it.

        return GLMProblem(*fields, shared=SharedFits(design, errors))
    if not isinstance(prior, MarginalPrior):
        return GibbsProblem(*fields)
    if errors.is_robust or design.variables.instruments is not None:
        return RobustProblem(*fields, estimate=full.estimate(errors))
    return LinearProblem(*fields)
