"""The file format: a NumPy archive of numeric arrays, and JSON text that says what they are.

It holds the rows in use, the priors by name, and the posterior. No class is pickled, and all else
is worked out again on loading. A change to the layout needs a new format number and a migration.
"""

import json
import zipfile
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.encoder import encoder_from_plain
from bayesvs.data.storable import from_plain, is_data, to_plain
from bayesvs.data.variables import Term, Variables
from bayesvs.design.standardize import standardize
from bayesvs.exceptions import DataError
from bayesvs.linear.gibbs.problem import GibbsProblem
from bayesvs.linear.problem import LinearProblem
from bayesvs.priors import MarginalPrior, ModelPrior, Prior
from bayesvs.priors.models import ModelWeights
from bayesvs.results.solution import Solution
from bayesvs.search.mixture import Moments
from bayesvs.search.posterior import Posterior, Run, Sample
from bayesvs.search.workers import Workers

FORMAT = 1
_PARTS = {"sample": Sample, "moments": Moments, "run": Run}


def save(fit: Solution, formula: str | None, path: str | PathLike) -> None:
    _check_path(path)
    variables, problem, posterior = fit.design.variables, fit.problem, dict(vars(fit.posterior))
    posterior |= {name: posterior[name] and posterior[name]._asdict() for name in _PARTS}
    content = {
        "format": FORMAT,
        "variables": {k: v for k, v in vars(variables).items() if k not in ("family",)}
        | {
            "flat_terms": list(map(_plain_term, variables.flat_terms)),
            "terms": list(map(_plain_term, variables.terms)),
            "index": _plain_index(variables.index),
            "encoder": variables.encoder.to_plain(),
        },
        "formula": formula,
        "orthogonalize": fit.design.orthogonalize,
        "prior": _plain_prior(fit.plain_prior),
        "fitted_prior": _plain_prior(problem.prior),
        "model_prior": fit.model_prior and _plain_prior(fit.model_prior),
        "model_weights": problem.model_weights._asdict(),
        "max_size": problem.max_size,
        "tuning_seed": problem.tuning_seed,
        "treatment_probs": fit.treatment_probs,
        "posterior": posterior,
    }
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"Cannot save {value!r}: a prior's fields must be plain data.")
        arrays[name := f"array_{len(arrays)}"] = value
        return {"__array__": name}

    text = json.dumps(content, default=set_aside)
    with open(path, "wb") as file:
        np.savez(file, content=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)


def read(path: str | PathLike) -> tuple[Solution, str | None]:
    """The fit and the formula that `save` wrote."""
    _check_path(path)
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            content = json.loads(
                archive["content"].tobytes(),
                object_hook=lambda item: (
                    archive[item["__array__"]] if [*item] == ["__array__"] else item
                ),
            )
            is_later = content["format"] > FORMAT
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise DataError(f"{str(path)!r} is not a whole file written by results.save().") from None
    if is_later:
        raise DataError(
            f"{str(path)!r} was saved by a later version of bayesvs. Upgrade to open it."
        )
    saved, posterior = content["variables"], content["posterior"]
    saved |= {
        "column_names": tuple(saved["column_names"]),
        "flat_terms": tuple(map(_term, saved["flat_terms"])),
        "terms": tuple(map(_term, saved["terms"])),
        "index": _index(saved["index"]),
        "encoder": encoder_from_plain(saved["encoder"]),
    }
    posterior |= {
        name: posterior[name] and kind(**posterior[name]) for name, kind in _PARTS.items()
    }
    fitted_prior = _prior(content["fitted_prior"], Prior)
    problem = (LinearProblem if isinstance(fitted_prior, MarginalPrior) else GibbsProblem)(
        standardize(Variables(**saved), content["orthogonalize"]),
        fitted_prior,
        ModelWeights(**content["model_weights"]),
        max_size=content["max_size"],
        tuning_seed=content.get("tuning_seed"),
    )
    fit = Solution(
        prior=_prior(content["prior"], Prior),
        model_prior=content["model_prior"] and _prior(content["model_prior"], ModelPrior),
        problem=problem,
        posterior=Posterior(**posterior),
        workers=Workers(),
        treatment_probs=content["treatment_probs"],
    )
    return fit, content["formula"]


def _check_path(path: Any) -> None:
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path must be a file's name, not {path!r}.")


def _plain_term(term: Term) -> list[Any]:
    return [term.name, term.columns.start, term.columns.stop, term.parents]


def _term(plain: list[Any]) -> Term:
    return Term(plain[0], range(plain[1], plain[2]), tuple(plain[3]))


def _plain_prior(prior: Any) -> list[Any]:
    return [type(prior).__name__, vars(prior)]


def _prior(plain: list[Any], base: type) -> Any:
    """Find the class by its name among those already defined; nothing is imported."""
    pending = [base]
    while pending:
        if (kind := pending.pop(0)).__name__ == plain[0]:
            return kind(**plain[1])
        pending += kind.__subclasses__()
    raise DataError(f"These results use the prior {plain[0]}. Define or import it before loading.")


def _plain_index(index: pd.Index) -> list[dict[str, Any]]:
    return [_plain_level(index.get_level_values(level)) for level in range(index.nlevels)]


def _plain_level(level: pd.Index) -> dict[str, Any]:
    """Labels of a kind that no file can hold become text."""
    plain = {"name": to_plain(level.name if is_data(level.name) else str(level.name))}
    if isinstance(level, pd.CategoricalIndex):
        categories = _plain_level(level.categories)
        return plain | {"codes": level.codes, "categories": categories, "ordered": level.ordered}
    if isinstance(level, pd.IntervalIndex):
        ends = [_plain_level(level.left), _plain_level(level.right)]
        return plain | {"ends": ends, "closed": level.closed}
    if isinstance(level, pd.PeriodIndex):
        return plain | {"ordinals": level.asi8, "dtype": str(level.dtype)}
    if isinstance(level, pd.DatetimeIndex) and level.tz is not None:
        return plain | {"utc": level.tz_convert(None).to_numpy(), "zone": str(level.tz)}
    if isinstance(level.dtype, np.dtype) and level.dtype.kind in "biufmM":
        return plain | {"values": level.to_numpy()}
    if level.inferred_type == "date":
        return plain | {"days": pd.DatetimeIndex(level).to_numpy()}
    labels = [None if label is pd.NA or label is pd.NaT else label for label in level.tolist()]
    return plain | {"values": to_plain([v if is_data(v) else str(v) for v in labels])}


def _index(levels: list[dict[str, Any]]) -> pd.Index:
    parts = list(map(_level, levels))
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def _level(plain: dict[str, Any]) -> pd.Index:
    if "codes" in plain:
        values = pd.Categorical.from_codes(
            plain["codes"], _level(plain["categories"]), plain["ordered"]
        )
    elif "ends" in plain:
        values = pd.IntervalIndex.from_arrays(*map(_level, plain["ends"]), plain["closed"])
    elif "ordinals" in plain:
        values = pd.arrays.PeriodArray(plain["ordinals"], dtype=plain["dtype"])
    elif "days" in plain:
        values = pd.DatetimeIndex(plain["days"]).date
    elif "utc" in plain:
        values = pd.DatetimeIndex(plain["utc"], tz="UTC").tz_convert(plain["zone"])
    else:
        values = from_plain(plain["values"])
    return pd.Index(values, name=from_plain(plain["name"]), tupleize_cols=False)
