"""The functions and constants that every formula knows."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesvs.data.columns import Factor, as_numbers
from bayesvs.data.evaluation import factors, lags, operators, transforms
from bayesvs.data.evaluation.context import Context, Contextual
from bayesvs.data.evaluation.values import (
    ROWS,
    RVector,
    as_pandas,
    as_rows,
    as_text,
    columns_in,
    elementwise,
    is_missing,
    logical,
    numeric,
)
from bayesvs.exceptions import DataError

_NO_CODES = (
    "R would number the levels, which is seldom meant. Give each its number, as in "
    "g.map({'low': 1, 'high': 2}), or write as.numeric(as.character(g)) if they are numbers"
)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    if not isinstance(test, ROWS):
        return yes if test else no
    if any(isinstance(part, pd.DataFrame) for part in (test, yes, no)):
        return elementwise(
            lambda t, a, b: np.where(np.isnan(t), t, np.where(t, a, b)), test, yes, no
        )
    test = logical(test)
    options = [np.asarray(as_pandas(option)) for option in (yes, no)]
    if any(option.dtype.kind not in "fiub" for option in options):
        options = [option.astype(object) for option in options]
    chosen = pd.Series(np.where(test.to_numpy(bool, na_value=False), *options))
    return chosen.mask(is_missing(test))


def _as_numeric(x: Any) -> Any:
    if isinstance(x, pd.Series) and x.dtype.kind == "O" and x.dtype != "category":
        parsed = pd.to_numeric(x, errors="coerce")
        if as_numbers(parsed) is not None and parsed.count() == x.count():
            x = parsed
        elif not parsed.count():
            raise DataError(f"{x.name!r} holds text. {_NO_CODES}")
    elif isinstance(x, Factor) or getattr(x, "dtype", None) == "category":
        subject = repr(x.name) if getattr(x, "name", None) else "its argument"
        raise DataError(f"{subject} holds categories. {_NO_CODES}")
    return elementwise(np.positive, x)


def _log(x: Any, base: float = math.e) -> Any:
    return elementwise(lambda values: np.log(values) / math.log(base), x)


def _unary(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda x: elementwise(function, x)


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        from scipy import special

        return elementwise(getattr(special, name), x)

    return function


def _extreme(with_gaps: np.ufunc, without: np.ufunc) -> Callable[..., Any]:
    def extreme(*operands: Any, na_rm: bool = False) -> Any:
        pair = without if na_rm else with_gaps
        return elementwise(lambda *arrays: functools.reduce(pair, arrays), *operands)

    return extreme


def _combine(*items: Any) -> RVector:
    if any(isinstance(item, ROWS) for item in items):
        raise ValueError("c() makes a list of constants. For a factor, write C()")
    return RVector(value for item in items for value in (item if np.ndim(item) else [item]))


def _seq(
    first: float = 1, to: Any = None, by: Any = None, length_out: Any = None, **named: float
) -> RVector:
    first = named.pop("from", first)
    length_out = named.pop("length", length_out)
    if named or (to is None and None in (by, length_out)):
        raise TypeError("seq takes from, to, and by or length.out")
    if length_out is not None:
        by = (to - first) / (length_out - 1) if by is None else by
        to = first + by * (length_out - 1) if to is None else to
    return operators.sequence(first, to, (1 if first <= to else -1) if by is None else by)


def _bind_columns(*columns: Any, **named: Any) -> Any:
    given = (*columns, *named.values())
    parts = [numeric(column) for column in given]
    n_rows = max(len(part) if part.ndim else 1 for part in parts)
    matrix = np.column_stack([part if part.ndim else np.full(n_rows, part) for part in parts])
    return as_rows(matrix) if columns_in(given) else matrix


def _across(with_gaps: Callable[..., Any], without: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, na_rm=False: as_rows((without if na_rm else with_gaps)(numeric(x), axis=1))


def _text(method: Callable[..., Any]) -> Callable[..., Any]:
    def function(x: Any, *arguments: Any) -> Any:
        result = method(as_text(x).astype("string").str, *arguments)
        return result.astype(object) if result.dtype == "string" else result

    return function


def _summary(function: Callable[..., Any]) -> Contextual:
    """A constant that describes the rows in use."""

    def summary(context: Context, x: Any, *more: Any, na_rm: bool = True, **options: Any) -> Any:
        given = [x, *more, *options.values()]
        if isinstance(x, ROWS):
            context.learned.depends_on_rows_in_use = True
            rows = context.in_use & context.complete(given)
            given = [as_pandas(part)[rows] if isinstance(part, ROWS) else part for part in given]
        x, *others = given
        if function in (np.min, np.max) and getattr(x, "dtype", np.dtype(float)).kind == "M":
            return function(x)
        values = np.zeros(len(x)) if function is np.size and np.ndim(x) else numeric(x).ravel()
        named = dict(zip(options, others[len(more) :], strict=True))
        return function(values[~np.isnan(values)], *others[: len(more)], **named)

    return Contextual(summary)


def _reduction(function: Callable[..., Any], by_row: str) -> Contextual:
    """``min``, ``max`` and ``sum``, which both R and Python also take with several arguments."""
    summary = _summary(function).function

    def reduction(context: Context, *items: Any, na_rm: bool = True) -> Any:
        if len(items) == 1 and (isinstance(items[0], ROWS) or not columns_in(items)):
            return summary(context, *items)
        if function is np.sum and len(items) == 1:
            return functools.reduce(functools.partial(operators.apply, "+"), items[0])
        if columns_in(items):
            raise ValueError(f"it takes one column. For each row's own value, write {by_row}")
        return function(_combine(*items))

    return Contextual(reduction)


def _range(context: Context, *arguments: Any, na_rm: bool = True) -> Any:
    """R's for a column, and Python's for numbers."""
    if not columns_in(arguments):
        return range(*arguments)
    return _summary(lambda x: RVector([x.min(), x.max()])).function(context, *arguments)


def _quantile(x: np.ndarray, probs: Any = (0, 0.25, 0.5, 0.75, 1), names: bool = True) -> Any:
    quantiles = np.quantile(x, probs)
    return RVector(quantiles) if quantiles.ndim else quantiles


def _over_rows(method: str) -> Contextual:
    def function(context: Context, x: Any) -> Any:
        if not isinstance(x, ROWS):
            return RVector(getattr(pd.Series(x), method)())
        context.learned.is_recomputed = True
        return getattr(as_rows(numeric(x)), method)()

    return Contextual(function)


def _group_summary(context: Context, x: Any, *groups: Any, FUN: Any = "mean") -> Any:
    """R's ``ave``."""
    context.learned.is_recomputed = True
    keys = [as_pandas(group) for group in groups] or [np.zeros(len(x))]
    method = {"sd": "std", "length": "count"}.get(FUN, FUN)
    return as_rows(numeric(x)).groupby(keys, observed=True).transform(method)


def _quoted_column(context: Context, name: Any) -> Any:
    if not isinstance(name, str):
        raise TypeError("Q() takes a column's name in quotes, as in Q('median income')")
    return context.column(name)


_SAME_IN_NUMPY = (
    "exp expm1 log2 log10 log1p sqrt abs sign floor ceil trunc sin cos tan sinh cosh tanh"
)
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_IN_SCIPY = {
    "qlogis": "logit",
    "plogis": "expit",
    "qnorm": "ndtri",
    "pnorm": "ndtr",
    "lgamma": "gammaln",
}

# These take a column as it is stored, so that its levels keep their type.
FACTOR_MAKERS = ("C", "factor", "as.factor", "ordered", "as.ordered", "relevel")
# What ave() can be given by name.
GROUP_SUMMARIES = ("mean", "median", "sd", "var", "min", "max", "sum", "length", "rank", "cumsum")

FUNCTIONS: dict[str, Any] = {
    "I": lambda x: x,
    "Q": Contextual(_quoted_column),
    # Row by row
    **{name: _unary(getattr(np, name)) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": _unary(getattr(np, f"arc{name}")) for name in _INVERSES},
    **{name: _special(in_scipy) for name, in_scipy in _IN_SCIPY.items()},
    "ceiling": _unary(np.ceil),
    "log": _log,
    "round": lambda x, digits=0: elementwise(lambda values: np.round(values, digits), x),
    "pow": lambda x, power: elementwise(np.power, x, power),
    "pmin": _extreme(np.minimum, np.fmin),
    "pmax": _extreme(np.maximum, np.fmax),
    "ifelse": _ifelse,
    "xor": lambda x, y: logical(x) != logical(y),
    "is.na": lambda x: pd.Series(is_missing(x)),
    "is.finite": lambda x: pd.Series(np.isfinite(numeric(x))),
    "as.numeric": _as_numeric,
    "as.double": _as_numeric,
    "as.integer": lambda x: elementwise(np.trunc, _as_numeric(x)),
    "as.logical": logical,
    "as.character": as_text,
    "as.Date": lambda x: pd.to_datetime(x),
    "as.matrix": _bind_columns,
    "cbind": _bind_columns,
    "rowSums": _across(np.sum, np.nansum),
    "rowMeans": _across(np.mean, np.nanmean),
    "nchar": _text(lambda text: text.len()),
    "tolower": _text(lambda text: text.lower()),
    "toupper": _text(lambda text: text.upper()),
    "substr": _text(lambda text, start, stop: text.slice(max(start - 1, 0), stop)),
    "startsWith": _text(lambda text, prefix: text.startswith(prefix)),
    "grepl": lambda pattern, x: _text(lambda text: text.contains(pattern))(x),
    # Constants and summaries
    "c": _combine,
    "seq": _seq,
    "range": Contextual(_range),
    "min": _reduction(np.min, "pmin(a, b)"),
    "max": _reduction(np.max, "pmax(a, b)"),
    "sum": _reduction(np.sum, "I(a + b)"),
    "length": _summary(np.size),
    "mean": _summary(lambda x: x.mean()),
    "median": _summary(lambda x: np.median(x)),
    "sd": _summary(lambda x: x.std(ddof=1)),
    "var": _summary(lambda x: x.var(ddof=1)),
    "IQR": _summary(lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))),
    "quantile": _summary(_quantile),
    "weighted.mean": _summary(lambda x, w: np.average(x, weights=w)),
    # Factors
    "C": Contextual(factors.with_contrast),
    **dict.fromkeys(("factor", "as.factor"), Contextual(factors.factor)),
    **dict.fromkeys(("ordered", "as.ordered"), Contextual(factors.ordered)),
    "relevel": factors.relevel,
    "droplevels": lambda x: x,
    "cut": Contextual(factors.cut),
    "interaction": factors.interaction,
    "paste": factors.paste,
    "paste0": functools.partial(factors.paste, sep=""),
    # Transforms that learn
    "center": Contextual(transforms.center),
    "scale": Contextual(transforms.scale),
    "standardize": Contextual(transforms.standardize),
    **dict.fromkeys(("poly", "polym"), Contextual(transforms.poly)),
    "ns": Contextual(transforms.natural_spline),
    "bs": Contextual(transforms.b_spline),
    **{name: transforms.from_patsy(getattr(patsy, name)) for name in ("cr", "cc", "te")},
    # Other rows
    **{name: Contextual(getattr(lags, name)) for name in ("lag", "lead", "diff")},
    **{name: _over_rows(name) for name in ("rank", "cumsum", "cumprod", "cummin", "cummax")},
    "ave": Contextual(_group_summary),
}

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True", "T"), True),
    **dict.fromkeys(("FALSE", "False", "F"), False),
    **dict.fromkeys(("NULL", "None")),
    **{name: getattr(patsy, name) for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    "ContrastMatrix": patsy.ContrastMatrix,
    "NA": math.nan,
    "Inf": math.inf,
    "pi": math.pi,
    "np": np,
    "pd": pd,
}

_BUILT_INS = """abs all any bool chr dict divmod enumerate filter float format frozenset int
isinstance len list map max min object ord pow range repr reversed round set slice sorted str sum
tuple zip"""
PYTHON_FUNCTIONS: dict[str, Any] = {name: getattr(builtins, name) for name in _BUILT_INS.split()}


def as_ours(function: Any, name: str, n_positional: int, language: int) -> Any:
    """The function if it is ours, or ours for one that would lose gaps or forget the fit."""
    if function is FUNCTIONS.get(name):
        return function
    if function is np.where and n_positional == 3:
        return _ifelse
    if function is patsy.bs:
        return FUNCTIONS["bs"]
    if hasattr(function, "__patsy_stateful_transform__"):
        return transforms.from_patsy(function)
    if language > 1 and (function is pd.cut or function is pd.qcut):
        return factors.pandas_cut(function)
    return None
