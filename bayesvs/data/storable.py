"""The values that a formula remembers, as plain data that any later version can read.

Text, whole numbers, finite floats, None, lists and numeric arrays stand for themselves. Anything
else is a dict of one entry, whose key says what it is.
"""

import datetime
import importlib
import math
import sys
from collections.abc import KeysView, ValuesView
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.exceptions import FormulaError

_LIBRARIES = ("numpy", "pandas", "patsy", "scipy.special", "scipy.stats", "scipy", "math")
_COLLECTIONS = {"tuple": tuple, "set": set}


@dataclass(frozen=True)
class LibraryName:
    """A function or module in a saved formula; with no `module`, one that could not be saved."""

    module: str | None = None
    attribute: str | None = None

    def resolve(self, name: str) -> Any:
        if self.module not in _LIBRARIES or self.module is None:
            raise FormulaError(
                f"The formula uses your own {name!r}, which cannot be saved or pickled, so new "
                "data cannot be transformed. Fit the model again in this session, or compute "
                "that term as a column before fitting."
            )
        module = importlib.import_module(self.module)
        return getattr(module, self.attribute) if self.attribute else module


def simplified(value: Any) -> Any:
    """A constant in a built-in type, where it has one: ``g.unique()`` is as good as a list."""
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return value.tolist()
    if isinstance(value, KeysView | ValuesView):
        return list(value)
    return float(value) if isinstance(value, Decimal | Fraction) else value


def is_data(value: Any) -> bool:
    """Whether a value is made of numbers, text and dates only."""
    if isinstance(value, dict):
        return is_data(list(value.items()))
    if isinstance(value, pd.Series):
        return is_data(value.index.tolist()) and is_data(value.tolist())
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fiub" or is_data(value.tolist())
    if isinstance(value, list | tuple | set):
        return all(map(is_data, value))
    scalars = (str, int, float, np.integer, np.floating, np.bool_, range)
    return value is None or isinstance(value, (*scalars, datetime.date, datetime.timedelta))


def to_saved(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        is_numeric = value.dtype.kind in "fiub" and value.ndim > 0
        return value if is_numeric else to_saved(value.tolist())
    if isinstance(value, np.integer | np.floating | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [to_saved(item) for item in value]
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, dict):
        return {"dict": [[to_saved(key), to_saved(item)] for key, item in value.items()]}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"duration": pd.Timedelta(value).value}
    if isinstance(value, pd.Series):
        return {"series": to_saved([value.index.tolist(), value.tolist()])}
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {tag: [to_saved(item) for item in value]}  # type: ignore[attr-defined]
    reference = value if isinstance(value, LibraryName) else _find(value)
    return {"reference": [reference.module, reference.attribute]}


def from_saved(saved: Any) -> Any:
    """The inverse of `to_saved`, except that a function or module stays a `LibraryName`."""
    if isinstance(saved, list):
        return [from_saved(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    [(tag, content)] = saved.items()
    readers: dict[str, Any] = {
        **_COLLECTIONS,
        "float": float,
        "dict": dict,
        "date": pd.Timestamp,
        "duration": pd.Timedelta,
        "series": lambda pair: pd.Series(pair[1], pd.Index(pair[0])),
        "range": lambda bounds: range(*bounds),
        "reference": lambda path: LibraryName(*path),
    }
    return readers[tag](from_saved(content))


def _find(value: Any) -> LibraryName:
    name = getattr(value, "__name__", None)
    if isinstance(value, ModuleType) and name in _LIBRARIES:
        return LibraryName(name)
    for library in filter(sys.modules.__contains__, _LIBRARIES):
        names = [key for key, item in vars(sys.modules[library]).items() if item is value]
        if names:
            return LibraryName(library, name if name in names else names[0])
    return LibraryName()
