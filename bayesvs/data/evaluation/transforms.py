"""Transforms that learn from the fitted rows: centring, scaling, polynomials and splines."""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import check_finite
from bayesvs.data.evaluation.context import Context, Contextual
from bayesvs.data.evaluation.values import ROWS, as_rows, numeric, spread
from bayesvs.exceptions import DataError
from bayesvs.formula.syntax import unquote


class NoRowsError(Exception):
    """A transform has no complete row to work on, so its result is all gaps."""


class _Sample:
    """A transform's columns, in the rows where all of them are finite."""

    def __init__(self, context: Context, *columns: Any) -> None:
        if not columns or not all(isinstance(column, ROWS) for column in columns):
            raise TypeError("its first argument must be a column")
        arrays = [numeric(column) for column in columns]
        self.rows = context.complete(*columns)
        used = self.rows & context.in_use
        if not used.any():
            raise NoRowsError
        for array in arrays:
            if (infinite := np.isinf(array)).any():
                check_finite(array[used], unquote(context.text), context.table.index[used])
                self.rows &= ~infinite.reshape(len(array), -1).any(axis=1)
        self.all = [array[self.rows] for array in arrays]
        self.in_use = [array[used] for array in arrays]

    def result(self, values: Any) -> Any:
        return spread(as_rows(np.asarray(values)), self.rows)


def _check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


def from_patsy(function: Any) -> Contextual:
    """Wrap a patsy transform. Its own state is private, so ours is what it learns from."""

    def transform(context: Context, *arguments: Any, **options: Any) -> Any:
        sizes = [size for size in (*arguments[1:2], options.get("df")) if isinstance(size, int)]
        _check_width(max(sizes, default=0))
        sample = _Sample(context, *(value for value in arguments if isinstance(value, ROWS)))

        def filled(arrays: list[np.ndarray]) -> tuple[Any, ...]:
            columns = iter(arrays)
            return tuple(next(columns) if isinstance(v, ROWS) else v for v in arguments)

        seen, settings = context.remember(lambda: [filled(sample.in_use), options])
        learner = function.__patsy_stateful_transform__()
        learner.memorize_chunk(*seen, **settings)
        learner.memorize_finish()
        return sample.result(learner.transform(*filled(sample.all), **options))

    return Contextual(transform)


def _location_and_spread(x: np.ndarray, center: Any, scale: Any, ddof: int) -> list[Any]:
    location = x.mean(axis=0) if center is True else center
    if scale is not True:
        return [location, 1.0 if scale is False or scale is None else scale]
    # As in R, the spread is taken about the location, even when that is not the mean.
    deviation = np.sqrt(((x - location) ** 2).sum(axis=0) / max(len(x) - ddof, 1))
    return [location, np.where(deviation > 0, deviation, 1.0)]


def scale(context: Context, x: Any, center: Any = True, scale: Any = True, ddof: int = 1) -> Any:
    sample = _Sample(context, x)
    state = context.remember(lambda: _location_and_spread(sample.in_use[0], center, scale, ddof))
    return sample.result((sample.all[0] - state[0]) / state[1])


def center(context: Context, x: Any) -> Any:
    return scale(context, x, scale=False)


def standardize(
    context: Context, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Any:
    def learn() -> list[Any]:
        location, deviation = _location_and_spread(sample.in_use[0], True, bool(rescale), ddof)
        return [location if center else 0.0, deviation]

    sample = _Sample(context, x)
    location, deviation = context.remember(learn)
    return sample.result((sample.all[0] - location) / deviation)


def poly(context: Context, x: Any, *others: Any, degree: Any = 1, raw: bool = False) -> Any:
    """R's polynomials: of several variables, the products up to a total degree."""
    if len(others) == 1 and not isinstance(others[0], ROWS):
        degree, others = others[0], ()
    if not all(isinstance(v, ROWS) for v in others) or np.ndim(degree) or degree < 1 or degree % 1:
        raise ValueError("poly takes a whole degree, as in poly(x, 2) or poly(x, z, degree=2)")
    sample, degree = _Sample(context, x, *others), int(degree)
    variables = list(np.column_stack(sample.all).T)
    _check_width(math.comb(degree + len(variables), degree) - 1)

    def learn() -> list[Any]:
        states = [_recurrence(values, degree) for values in np.column_stack(sample.in_use).T]
        return states if len(states) > 1 else states[0]

    if raw:
        bases = [values ** np.arange(degree + 1)[:, None] for values in variables]
    else:
        states = context.remember(learn) if len(variables) > 1 else [context.remember(learn)]
        bases = [_orthonormal(v, *state) for v, state in zip(variables, states, strict=True)]
    # Each choice lists a product's variables, and R lets the first one's power vary fastest.
    choices = itertools.combinations_with_replacement(range(len(bases) + 1), degree)
    powers = sorted([choice.count(v) for v in reversed(range(len(bases)))] for choice in choices)
    products = [
        math.prod(basis[power] for basis, power in zip(bases[::-1], row, strict=True) if power)
        for row in powers[1:]
    ]
    return sample.result(np.array(products).T)


def _recurrence(x: np.ndarray, degree: int) -> list[Any]:
    """The three-term recurrence of the polynomials that are orthonormal on x."""
    if degree >= (distinct := len(pd.unique(x))):
        raise DataError(f"its variable has {distinct} distinct values. Use a degree below that")
    mean = x.mean()
    centred = x - mean
    shifts, norms = [], [math.sqrt(len(x))]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        shifts.append(centred @ current**2)
        following = (centred - shifts[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(following)))
        previous, current = current, following / norms[-1]
    return [mean, shifts, norms]


def _orthonormal(x: np.ndarray, mean: float, shifts: Any, norms: Any) -> list[np.ndarray]:
    basis = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for shift, norm, next_norm in zip(shifts, norms, norms[1:], strict=False):
        basis.append(((x - mean - shift) * basis[-1] - norm * basis[-2]) / next_norm)
    return basis[1:]


def _knots(x: np.ndarray, count: int, knots: Any, lower: Any, upper: Any) -> list[Any]:
    """The inner knots, by default at `count` quantiles, and the two ends."""
    if x.ndim > 1:
        raise ValueError("a spline takes one variable")
    lower, upper = x.min() if lower is None else lower, x.max() if upper is None else upper
    if knots is not None:
        return [np.atleast_1d(numeric(knots)), lower, upper]
    if count < 0:
        raise ValueError(f"df must be larger by at least {-count}")
    _check_width(count)
    inside = x[(lower <= x) & (x <= upper)]
    return [np.quantile(inside, np.arange(1, count + 1) / (count + 1)), lower, upper]


def natural_spline(
    context: Context,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = (None, None),
) -> Any:
    sample = _Sample(context, x)
    count = 0 if df is None else df - 1 - intercept
    inner, lower, upper = context.remember(
        lambda: _knots(sample.in_use[0], count, knots, *Boundary_knots)
    )
    basis = patsy.cr(sample.all[0], knots=inner, lower_bound=lower, upper_bound=upper)
    # The basis sums to one, so its first column is left to the intercept.
    return sample.result(basis[:, 0 if intercept else 1 :])


def b_spline(
    context: Context,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> Any:
    """``bs``, with the arguments of both patsy and R."""
    sample, intercept = _Sample(context, x), intercept or include_intercept
    [values] = sample.all
    bounds = (lower_bound, upper_bound) if Boundary_knots is None else Boundary_knots
    count = 0 if df is None else df - degree - intercept

    state = context.remember(lambda: _knots(sample.in_use[0], count, knots, *bounds))
    # The first edition kept the fitted values themselves.
    is_first_edition = context.learned.language == 1
    inner, lower, upper = _knots(state[0][0], count, knots, *bounds) if is_first_edition else state
    if sample.in_use[0].min() < lower or sample.in_use[0].max() > upper:
        raise DataError(
            f"some values lie outside the spline's range, {lower:g} to {upper:g}. Fit it with a "
            "wider lower_bound= and upper_bound=, or use ns(), which extends as a straight line"
        )
    inside = values.clip(lower, upper)
    basis = np.array(patsy.bs(inside, None, inner, degree, intercept, lower, upper))
    basis[inside != values] = np.nan
    return sample.result(basis)
