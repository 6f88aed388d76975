"""Which kind of problem a fit is. A new kind is registered here."""

from bayesvs.design.design import Design
from bayesvs.design.errors import Errors
from bayesvs.linear.gibbs.problem import GibbsProblem
from bayesvs.linear.problem import LinearProblem
from bayesvs.priors import MarginalPrior, ModelWeights, Prior
from bayesvs.search.problem import Problem


def make_problem(
    design: Design,
    prior: Prior,
    weights: ModelWeights,
    errors: Errors,
    max_size: int | None = None,
    tuning_seed: int | None = None,
) -> Problem:
    """The kind of problem that suits the family, the errors and the prior."""
    kind = LinearProblem if isinstance(prior, MarginalPrior) else GibbsProblem
    return kind(design, prior, weights, errors, max_size, tuning_seed)
