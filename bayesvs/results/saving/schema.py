"""What a file holds, key by key. The keys belong to the format, whatever the code calls its fields.

A file has the rows in use, the priors by name, the errors and the posterior; the rest is worked out
again. A change to the keys needs a new `FORMAT` and a step in `migrated`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesvs.data.encoder import restored_encoder
from bayesvs.data.groups import Grouping
from bayesvs.data.variables import Term, Variables
from bayesvs.design.errors import Errors
from bayesvs.families import Family
from bayesvs.priors import ModelWeights
from bayesvs.results.saving.row_labels import restored_index, stored_index
from bayesvs.search.mixture import Moments
from bayesvs.search.posterior import Posterior, Run, Sample

FORMAT = 2


class Codec(NamedTuple):
    """From a value to JSON with arrays in it, and back."""

    store: Callable[[Any], Any]
    restore: Callable[[Any], Any]


def record(kind: type, *keys: str, **coded: Codec | tuple[str, Codec]) -> Codec:
    """An object, or None, as a dict. A field that is not named as its key is ``(field, codec)``."""
    entries = {key: (key, _AS_IS) for key in keys}
    entries |= {key: (key, c) if isinstance(c, Codec) else c for key, c in coded.items()}

    def store(value: Any) -> Any:
        return {key: codec.store(getattr(value, name)) for key, (name, codec) in entries.items()}

    def restore(stored: Any) -> Any:
        return kind(**{name: codec.restore(stored[key]) for key, (name, codec) in entries.items()})

    return Codec(lambda v: None if v is None else store(v), lambda s: s and restore(s))


def each(codec: Codec) -> Codec:
    return Codec(lambda v: list(map(codec.store, v)), lambda s: tuple(map(codec.restore, s)))


_AS_IS = Codec(lambda value: value, lambda stored: stored)
_NAMES = each(_AS_IS)
_TERMS = each(
    Codec(
        lambda term: [term.name, term.columns.start, term.columns.stop, term.parents],
        lambda stored: Term(stored[0], range(stored[1], stored[2]), tuple(stored[3])),
    )
)
_GROUPINGS = each(record(Grouping, "name", "codes", "n_levels"))

VARIABLES = record(
    Variables,
    *("response", "endog", "exog", "treatment", "weights", "offset", "trials", "instruments"),
    *("rows", "n_given", "n_dropped", "n_singletons"),
    column_names=_NAMES,
    instrument_names=_NAMES,
    flat_terms=_TERMS,
    terms=_TERMS,
    index=Codec(stored_index, restored_index),
    encoder=Codec(lambda encoder: encoder.to_saved(), restored_encoder),
    family=record(Family, "name", "dispersion", "alpha"),
    absorbed=_GROUPINGS,
    always_factors=_GROUPINGS,
    clusters=_GROUPINGS,
    # As pairs, since the names are the user's, and could be taken for the archive's own.
    source_values=Codec(lambda values: list(values.items()), dict),
)
ERRORS = record(Errors, "cov_type", "maxlags", clusters=_GROUPINGS)
MODEL_WEIGHTS = record(ModelWeights, "by_size", "by_term")
POSTERIOR = record(
    Posterior,
    *("method", "inclusion", "size_probs", "entropy", "log_evidence", "joint"),
    *("top_models", "top_log_probs", "hypervariances", "screening_error", "screening_target"),
    sample=record(Sample, "models", "weights", "states"),
    moments=record(Moments, "mean", "support", "cov", "sigma2", "nonzero"),
    run=record(
        Run, "seed", "chains", "target", "mcse", "sweeps_trace", "inclusion_trace", "mcse_trace"
    ),
)


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a file of any earlier format, as today's would have it."""
    if content["format"] == 1:
        # A linear fit with independent errors.
        posterior = content["posterior"]
        content["variables"] |= dict.fromkeys(("family", "offset", "trials", "instruments"))
        content["variables"] |= dict.fromkeys(("absorbed", "always_factors", "clusters"), ())
        content["variables"] |= {"instrument_names": (), "source_values": (), "n_singletons": 0}
        content["errors"] = {"cov_type": "nonrobust", "maxlags": None, "clusters": ()}
        content["top_log_weights"] = np.add(posterior["top_log_probs"], posterior["log_evidence"])
        content.setdefault("tuning_seed", None)
        posterior |= dict.fromkeys(("screening_error", "screening_target"))
    return content
