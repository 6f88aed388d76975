"""The functions and constants that every formula knows."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import Factor, as_factor, as_level, as_numbers
from bayesvs.data.evaluation.operators import (
    ROWS,
    as_pandas,
    elementwise,
    is_missing,
    logical,
    numeric,
)
from bayesvs.exceptions import DataError


class Stateful(NamedTuple):
    """A transform that new data must go through as the fitted rows did.

    ``learn(*arguments)`` sees the rows in use and returns plain data, the state.
    ``apply(state, *arguments)`` transforms any complete rows.
    """

    learn: Callable[..., Any]
    apply: Callable[..., np.ndarray]


def from_patsy(function: Any) -> Stateful:
    """Wrap a patsy transform. Its own state is private, so ours is what it learns from."""

    def learn(*arguments: Any, **options: Any) -> Any:
        sizes = [size for size in (*arguments[1:2], options.get("df")) if isinstance(size, int)]
        _check_width(max(sizes, default=0))
        return [arguments, options]

    def apply(state: Any, *arguments: Any, **options: Any) -> np.ndarray:
        transform = function.__patsy_stateful_transform__()
        transform.memorize_chunk(*state[0], **state[1])
        transform.memorize_finish()
        try:
            return np.asarray(transform.transform(*arguments, **options))
        except NotImplementedError:
            raise DataError(
                "some values lie outside the spline's range. Fit it with a wider lower_bound= "
                "and upper_bound=, or use ns(), which extends as a straight line"
            ) from None

    return Stateful(learn, apply)


def _check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


def _learn_scale(x: np.ndarray, center: Any = True, scale: Any = True, ddof: int = 1) -> list[Any]:
    location = x.mean(axis=0) if center is True else center
    if scale is not True:
        return [location, scale or 1.0]
    # As in R, the spread is taken about the location, even when that is not the mean.
    spread = np.sqrt(((x - location) ** 2).sum(axis=0) / max(len(x) - ddof, 1))
    return [location, np.where(spread > 0, spread, 1.0)]


def _learn_standardize(
    x: np.ndarray, center: bool = True, rescale: bool = True, ddof: int = 0
) -> list[Any]:
    location, spread = _learn_scale(x, True, bool(rescale), ddof)
    return [location if center else 0.0, spread]


def _apply_scale(state: list[Any], x: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
    return (x - state[0]) / state[1]


def _learn_poly(x: np.ndarray, degree: int = 1, *, raw: bool = False) -> Any:
    """The three-term recurrence of the polynomials that are orthonormal on x, as R's are."""
    if x.ndim != 1 or np.ndim(degree) or degree < 1 or degree % 1:
        raise ValueError("poly takes one variable and a whole degree, as in poly(x, 2)")
    _check_width(degree)
    if raw:
        return None
    if degree >= (distinct := len(pd.unique(x))):
        raise DataError(f"its variable has {distinct} distinct values. Use a degree below that")
    mean = x.mean()
    centred = x - mean
    shifts, norms = [], [math.sqrt(len(x))]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(int(degree)):
        shifts.append(centred @ current**2)
        following = (centred - shifts[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(following)))
        previous, current = current, following / norms[-1]
    return [mean, shifts, norms]


def _apply_poly(state: Any, x: np.ndarray, degree: int = 1, *, raw: bool = False) -> np.ndarray:
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)
    mean, shifts, norms = state
    basis = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for shift, norm, next_norm in zip(shifts, norms, norms[1:], strict=False):
        basis.append(((x - mean - shift) * basis[-1] - norm * basis[-2]) / next_norm)
    return np.array(basis[2:]).T


def _learn_natural_spline(x: np.ndarray, df: int = 1, knots: Any = None) -> list[Any]:
    _check_width(df)
    inner = np.quantile(x, np.arange(1, df) / df) if knots is None else np.atleast_1d(knots)
    return [inner, x.min(), x.max()]


def _apply_natural_spline(state: list[Any], x: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
    # The basis sums to one, so its first column is left to the intercept.
    return patsy.cr(x, knots=state[0], lower_bound=state[1], upper_bound=state[2])[:, 1:]


def declare_factor(data: Any, contrast: Any = None, levels: Any = None) -> Factor:
    """patsy's ``C``."""
    if not isinstance(data, pd.Series | Factor):
        raise TypeError("a factor is made from one column")
    factor = data if isinstance(data, Factor) else as_factor(data, str(data.name or "It"))
    if isinstance(data, pd.Series) and data.name is None:
        # Arithmetic is done in floats, but the levels of C(x // 10) should read 1, not 1.0.
        whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in factor.levels]
        factor = replace(factor, levels=whole)
    if levels is not None:
        # R matches levels as text, so levels=c("4", "6") fits a numeric column.
        by_text = {_level_text(level): level for level in factor.levels}
        wanted = [by_text.get(_level_text(level), as_level(level)) for level in levels]
        factor = factor.recoded(list(dict.fromkeys(wanted)), str(as_pandas(data).name or "It"))
    contrast = factor.contrast if contrast is None else contrast
    return replace(factor, origin="declared", contrast=contrast)


def _level_text(level: Any) -> str:
    return str(level).removesuffix(".0")


def _factor(x: Any, levels: Any = None, *, ordered: bool = False) -> Factor:
    factor = declare_factor(x, levels=levels)
    return replace(factor, ordered=ordered or factor.ordered)


def _relevel(x: Any, ref: Any) -> Factor:
    factor = declare_factor(x)
    by_text = {_level_text(level): level for level in factor.levels}
    return replace(factor, reference=by_text.get(_level_text(ref), as_level(ref)))


def _cut(
    x: pd.Series, breaks: Any, labels: Any = None, right: bool = True, include_lowest: bool = False
) -> Factor:
    if isinstance(breaks, ROWS) or np.ndim(breaks) != 1:
        raise ValueError("cut needs its break points, as in cut(x, c(0, 10, 20))")
    bins = pd.cut(x, sorted(breaks), right, labels, include_lowest=include_lowest)
    return declare_factor(bins)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    if not isinstance(test, ROWS):
        return yes if test else no
    test = logical(test)
    options = [np.asarray(as_pandas(option)) for option in (yes, no)]
    if any(option.dtype.kind not in "fiub" for option in options):
        options = [option.astype(object) for option in options]
    chosen = pd.Series(np.where(test.to_numpy(bool, na_value=False), *options))
    return chosen.mask(is_missing(test))


def _as_numeric(x: Any) -> Any:
    if isinstance(x, pd.Series) and x.dtype == object:
        parsed = pd.to_numeric(x, errors="coerce")
        if as_numbers(parsed) is not None and parsed.count() == x.count():
            x = parsed
    return elementwise(np.positive, x)


def _log(x: Any, base: float = math.e) -> Any:
    return elementwise(lambda values: np.log(values) / math.log(base), x)


def _combine(*items: Any) -> list[Any]:
    if any(isinstance(item, ROWS) for item in items):
        raise ValueError("c() makes a list of constants. For a factor, write C()")
    return [value for item in items for value in (item if np.ndim(item) else [item])]


def _bind_columns(*columns: Any, **named: Any) -> pd.DataFrame:
    parts = [numeric(column) for column in (*columns, *named.values())]
    n_rows = max(len(part) if part.ndim else 0 for part in parts)
    return pd.DataFrame(np.column_stack([p if p.ndim else np.full(n_rows, p) for p in parts]))


def _summary(function: Callable[..., Any]) -> Callable[..., Any]:
    def summary(x: Any, *, na_rm: bool = True) -> Any:
        return function(numeric(x))

    return summary


def _named(functions: dict[str, Any]) -> dict[str, Any]:
    """Name each function as the user knows it, which Python's complaints about arguments quote."""
    for name, function in functions.items():
        inner = function.learn if isinstance(function, Stateful) else function
        if getattr(inner, "__module__", None) == __name__:
            inner.__qualname__ = name
    return functions


def _unary(function: np.ufunc) -> Callable[[Any], Any]:
    return lambda x: elementwise(function, x)


_SAME_IN_NUMPY = "exp expm1 log2 log10 log1p sqrt abs sign floor ceil trunc sin cos tan tanh"
_RENAMED = {"ceiling": np.ceil, "asin": np.arcsin, "atan": np.arctan, "asinh": np.arcsinh}

# These take a column as it is stored, so that its levels keep their type.
FACTOR_MAKERS = ("C", "factor", "as.factor", "relevel")

FUNCTIONS: dict[str, Any] = _named(
    {
        **{name: _unary(getattr(np, name)) for name in _SAME_IN_NUMPY.split()},
        **{name: _unary(function) for name, function in _RENAMED.items()},
        **{name: from_patsy(getattr(patsy, name)) for name in ("bs", "cr", "cc", "te")},
        **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max", "sum")},
        "sd": _summary(functools.partial(np.std, ddof=1)),
        "quantile": lambda x, probs, na_rm=True: np.quantile(numeric(x), probs),
        "I": lambda x: x,
        "C": declare_factor,
        "as.factor": _factor,
        "factor": _factor,
        "relevel": _relevel,
        "cut": _cut,
        "c": _combine,
        "cbind": _bind_columns,
        "log": _log,
        "round": lambda x, digits=0: elementwise(lambda values: np.round(values, digits), x),
        "pow": lambda x, power: elementwise(np.power, x, power),
        "pmin": lambda x, y: elementwise(np.minimum, x, y),
        "pmax": lambda x, y: elementwise(np.maximum, x, y),
        "ifelse": _ifelse,
        "is.na": lambda x: pd.Series(is_missing(x)),
        "as.numeric": _as_numeric,
        "as.integer": lambda x: elementwise(np.trunc, _as_numeric(x)),
        "center": Stateful(lambda x: [x.mean(axis=0), 1.0], _apply_scale),
        "scale": Stateful(_learn_scale, _apply_scale),
        "standardize": Stateful(_learn_standardize, _apply_scale),
        "poly": Stateful(_learn_poly, _apply_poly),
        "ns": Stateful(_learn_natural_spline, _apply_natural_spline),
    }
)

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("NULL", "None")),
    **{name: getattr(patsy, name) for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    **{kind.__name__: kind for kind in (int, float, str, bool, list, range, len)},
    "NA": math.nan,
    "Inf": math.inf,
    "pi": math.pi,
    "np": np,
    "pd": pd,
}
