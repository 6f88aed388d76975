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

from bayesvs.design.reading.encoder import encoder_from_plain
from bayesvs.design.variables import Term, Variables
from bayesvs.engines.mixture import Moments
from bayesvs.engines.posterior import Posterior, Run, Sample
from bayesvs.exceptions import DataError
from bayesvs.priors import ModelPrior, Prior
from bayesvs.priors.models import ModelWeights
from bayesvs.results.averaging import ModelAverage

FORMAT = 1
_PARTS = {"sample": Sample, "moments": Moments, "run": Run}


def save(results: ModelAverage, path: str | PathLike) -> None:
    variables, problem, first_stage = (
        results._design.variables,
        results._problem,
        results.treatment_probs,
    )
    prior = problem.prior if any(map(callable, vars(results.prior).values())) else results.prior
    posterior = dict(vars(results._posterior))
    posterior |= {name: posterior[name] and posterior[name]._asdict() for name in _PARTS}
    content = {
        "format": FORMAT,
        "variables": vars(variables)
        | {
            "flat_terms": list(map(_plain_term, variables.flat_terms)),
            "terms": list(map(_plain_term, variables.terms)),
            "index": _plain_index(variables.index),
            "encoder": variables.encoder.to_plain(),
        },
        "formula": results.model.formula,
        "orthogonalize": results._design.orthogonalize,
        "prior": _plain_prior(prior),
        "fitted_prior": _plain_prior(problem.prior),
        "model_prior": results.model_prior and _plain_prior(results.model_prior),
        "model_weights": problem.weights._asdict(),
        "max_size": problem.max_size,
        "treatment_probs": None if first_stage is None else first_stage.to_numpy(),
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


def read(path: str | PathLike) -> dict[str, Any]:
    """What `save` wrote, with its parts as objects again."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            content = json.loads(
                archive["content"].tobytes(),
                object_hook=lambda item: (
                    archive[item["__array__"]] if [*item] == ["__array__"] else item
                ),
            )
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise DataError(f"{str(path)!r} is not a whole file written by results.save().") from None
    if content["format"] > FORMAT:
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
    return content | {
        "variables": Variables(**saved),
        "prior": _prior(content["prior"], Prior),
        "fitted_prior": _prior(content["fitted_prior"], Prior),
        "model_prior": content["model_prior"] and _prior(content["model_prior"], ModelPrior),
        "model_weights": ModelWeights(**content["model_weights"]),
        "posterior": Posterior(**posterior),
    }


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
    levels = []
    for position, name in enumerate(index.names):
        level = index.get_level_values(position)
        is_time = level.dtype.kind in "mM" or isinstance(level, pd.PeriodIndex)
        if isinstance(level.dtype, np.dtype) and level.dtype.kind in "biuf":
            values: Any = level.to_numpy()
        else:
            values = [v if isinstance(v, int | float | str) else str(v) for v in level.tolist()]
        label = name if name is None or isinstance(name, int) else str(name)
        levels.append(
            {"name": label, "values": values, "dtype": str(level.dtype) if is_time else None}
        )
    return levels


def _index(levels: list[dict[str, Any]]) -> pd.Index:
    parts = [pd.Index(level["values"], level["dtype"], name=level["name"]) for level in levels]
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
