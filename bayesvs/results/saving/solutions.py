"""Save a solution, and rebuild it from its file."""

from collections.abc import Iterator
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np

from bayesvs.design.standardize import standardize
from bayesvs.exceptions import DataError, quoted
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.priors import ModelPrior, Prior
from bayesvs.problems import make_problem
from bayesvs.results.saving import schema
from bayesvs.results.saving.archive import damaged, read_archive, write_archive
from bayesvs.results.solution import Solution
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem
from bayesvs.search.workers import Workers

# The models whose evidence is kept, to check the prior on loading.
_WITNESSES = 8


def save(solution: Solution, formula: str | None, path: str | PathLike) -> None:
    problem = solution.problem
    content = {
        "format": schema.FORMAT,
        "formula": formula,
        "variables": schema.VARIABLES.store(problem.design.variables),
        "orthogonalize": problem.design.orthogonalize,
        "errors": schema.ERRORS.store(problem.errors),
        "prior": _stored_prior(solution.plain_prior),
        "fitted_prior": _stored_prior(problem.prior),
        "model_prior": solution.model_prior and _stored_prior(solution.model_prior),
        "model_weights": schema.MODEL_WEIGHTS.store(problem.model_weights),
        "max_size": problem.max_size,
        "tuning_seed": problem.tuning_seed,
        "treatment_probs": solution.treatment_probs,
        "posterior": schema.POSTERIOR.store(solution.posterior),
        "top_log_weights": _top_log_weights(problem, solution.posterior),
    }
    write_archive(content, path)


def read(path: str | PathLike) -> tuple[Solution, str | None]:
    """The solution and the formula that `save` wrote, in this version or an earlier one."""
    content = read_archive(path)
    try:
        if content["format"] > schema.FORMAT:
            raise DataError(
                f"{str(path)!r} was saved by a later version of bayesvs. Upgrade to open it."
            )
        return _solution(schema.migrated(content)), content["formula"]
    except DataError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise damaged(path) from error


def _solution(content: dict[str, Any]) -> Solution:
    design = standardize(schema.VARIABLES.restore(content["variables"]), content["orthogonalize"])
    posterior = schema.POSTERIOR.restore(content["posterior"])
    weights = schema.MODEL_WEIGHTS.restore(content["model_weights"])
    errors, saved = schema.ERRORS.restore(content["errors"]), content["top_log_weights"]
    full = FullModel(design)
    for fitted in _priors(content["fitted_prior"], Prior):
        problem = make_problem(
            full, fitted, weights, errors, content["max_size"], content["tuning_seed"]
        )
        gaps = np.abs(_top_log_weights(problem, posterior) - saved[:_WITNESSES])
        if np.all((gaps < 1e-4 + 1e-7 * np.abs(saved[:_WITNESSES])) | np.isnan(saved[0])):
            break
    else:
        raise DataError(
            f"The prior {content['fitted_prior'][0]} no longer gives the evidence that was saved. "
            "Define it as it was when these results were fitted."
        )
    is_as_given = content["prior"][0] == content["fitted_prior"][0]
    given, model_prior = content["prior"], content["model_prior"]
    return Solution(
        prior=type(fitted)(**given[1]) if is_as_given else _priors(given, Prior)[0],
        model_prior=model_prior and _priors(model_prior, ModelPrior)[0],
        problem=problem,
        posterior=posterior,
        workers=Workers(),
        treatment_probs=content["treatment_probs"],
    )


def _top_log_weights(problem: Problem, posterior: Posterior) -> np.ndarray:
    models = posterior.top_models[:_WITNESSES]
    return problem.log_probs(posterior, models)[1] + problem.space.log_prior(models)


def _stored_prior(prior: Any) -> list[Any]:
    """Its class's name, and the arguments that make it."""
    return [type(prior).__name__, vars(prior)]


def _priors(stored: list[Any], base: type) -> list[Any]:
    """One from each class of that name, as a notebook may have several. Nothing is imported."""
    name, arguments = stored
    found = []
    for kind in _subclasses(base):
        if kind.__name__ == name:
            with suppress(TypeError, ValueError):
                found.append(kind(**arguments))
    if not found:
        raise DataError(
            f"These results use the prior {name}, with the fields {quoted(arguments) or 'none'}. "
            "Define or import it before loading."
        )
    return found


def _subclasses(base: type) -> Iterator[type]:
    kinds: list[type] = base.__subclasses__()
    for kind in kinds:
        yield kind
        yield from _subclasses(kind)
