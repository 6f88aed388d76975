"""Any pandas index, as data that a file can hold."""

from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.storable import from_saved, is_data, to_saved


def stored_index(index: pd.Index) -> list[dict[str, Any]]:
    return [_stored_level(index.get_level_values(level)) for level in range(index.nlevels)]


def _stored_level(level: pd.Index) -> dict[str, Any]:
    """Labels of a kind that no file can hold become text."""
    stored = {"name": to_saved(level.name if is_data(level.name) else str(level.name))}
    if isinstance(level, pd.CategoricalIndex):
        categories = _stored_level(level.categories)
        return stored | {"codes": level.codes, "categories": categories, "ordered": level.ordered}
    if isinstance(level, pd.IntervalIndex):
        ends = [_stored_level(level.left), _stored_level(level.right)]
        return stored | {"ends": ends, "closed": level.closed}
    if isinstance(level, pd.PeriodIndex):
        return stored | {"ordinals": level.asi8, "dtype": str(level.dtype)}
    if isinstance(level, pd.DatetimeIndex) and level.tz is not None:
        return stored | {"utc": level.tz_convert(None).to_numpy(), "zone": str(level.tz)}
    if isinstance(level.dtype, np.dtype) and level.dtype.kind in "biufmM":
        return stored | {"values": level.to_numpy()}
    if level.inferred_type == "date":
        return stored | {"days": pd.DatetimeIndex(level).to_numpy()}
    labels = [None if label is pd.NA or label is pd.NaT else label for label in level.tolist()]
    return stored | {"values": to_saved([v if is_data(v) else str(v) for v in labels])}


def restored_index(levels: list[dict[str, Any]]) -> pd.Index:
    parts = list(map(_restored_level, levels))
    return parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)


def _restored_level(stored: dict[str, Any]) -> pd.Index:
    if "codes" in stored:
        values = pd.Categorical.from_codes(
            stored["codes"], _restored_level(stored["categories"]), stored["ordered"]
        )
    elif "ends" in stored:
        values = pd.IntervalIndex.from_arrays(
            *map(_restored_level, stored["ends"]), stored["closed"]
        )
    elif "ordinals" in stored:
        values = pd.arrays.PeriodArray(stored["ordinals"], dtype=stored["dtype"])
    elif "days" in stored:
        values = pd.DatetimeIndex(stored["days"]).date
    elif "utc" in stored:
        values = pd.DatetimeIndex(stored["utc"], tz="UTC").tz_convert(stored["zone"])
    else:
        values = from_saved(stored["values"])
    return pd.Index(values, name=from_saved(stored["name"]), tupleize_cols=False)
