"""Checks of arguments, with errors that name the argument."""

import math
import sys
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

#: The most columns that a model may have, once its formula is expanded.
MAX_COLUMNS = 20_000


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, closed: bool = False
) -> float:
    """Require a finite number between the bounds, which count only if `closed`.

    Returns it as a float, or as an int that a float holds exactly: NumPy's small types overflow.
    """
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = (
        float(value)
        if is_number and (isinstance(value, np.generic) or abs(value) <= sys.float_info.max)
        else math.nan
    )
    if math.isfinite(number) and (low <= number <= high if closed else low < number < high):
        return int(number) if isinstance(value, Integral) and abs(number) < 2**53 else number
    if math.isfinite(high):
        wanted = f"a number {'from' if closed else 'between'} {low:g} {'to' if closed else 'and'}"
        wanted += f" {high:g}"
    elif math.isfinite(low):
        wanted = f"a finite number {'of at least' if closed else 'above'} {low:g}"
    else:
        wanted = "a finite number"
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def check_alpha(alpha: Any) -> None:
    """Require a level whose tails can still be told from 0 and 1."""
    check_number("alpha", alpha, 0, 1)
    check_number("alpha", alpha, 1e-12, 1, closed=True)


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if not (value is None or isinstance(value, str | bool | np.bool_)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def checked_by_name(name: str, value: Any, *bounds: float, closed: bool = False) -> Any:
    """A checked number, or a private copy of a mapping (or Series) of them."""
    if not hasattr(value, "items"):
        return check_number(name, value, *bounds, closed=closed)
    mapping: Mapping[str, float] = dict(value.items())
    for key, number in mapping.items():
        check_number(f"{name}[{key!r}]", number, *bounds, closed=closed)
    return {str(key): float(number) for key, number in mapping.items()}


def seed_from(rng: Any) -> int:
    """The seed that `rng` is, or one drawn from it. Passing it back repeats the run."""
    if isinstance(rng, Integral):
        check_count("rng", rng, 0)
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**32))
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a seed or a NumPy Generator, not {rng!r}.") from None
