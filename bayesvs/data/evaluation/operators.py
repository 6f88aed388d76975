"""Operators inside a term, with R's meaning: no overflow, and a missing value stays missing."""

import datetime
import operator
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import Factor, is_zero_or_one
from bayesvs.data.evaluation.values import (
    ROWS,
    NotNumericError,
    RVector,
    any_rows,
    as_pandas,
    as_rows,
    as_text,
    elementwise,
    is_missing,
    logical,
    numeric,
)

_ARITHMETIC: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": np.power,
    **dict.fromkeys(("%", "%%"), operator.mod),
    **dict.fromkeys(("//", "%/%"), operator.floordiv),
}
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64, pd.Period)
_LOGIC = {"&": operator.and_, "and": operator.and_, "|": operator.or_, "or": operator.or_}


class AmbiguousError(ValueError):
    """A spelling that R and patsy both take, with different results."""


def apply(symbol: str, *operands: Any) -> Any:
    """The result of a unary or a binary operator."""
    if len(operands) == 2:
        return _binary(symbol, *operands)
    [operand] = operands
    if symbol in ("+", "-"):
        return elementwise(np.negative if symbol == "-" else np.positive, operand)
    return ~logical(operand) if isinstance(operand, ROWS) else not logical(operand)


def check_one_meaning(symbol: str, *operands: Any) -> None:
    """Refuse an operator that means one thing to R and another to patsy for these operands."""
    columns = [operand for operand in operands if isinstance(operand, pd.Series)]
    are_tests = len(columns) == len(operands) and all(c.dtype.kind == "b" for c in columns)
    if are_tests and (symbol, len(operands)) == ("+", 2):
        raise AmbiguousError(
            "'+' between two conditions is their count in R, and 'or' in patsy. Write "
            "1*(a > 0) + (b > 0) for the count, or (a > 0) | (b > 0)"
        )
    if are_tests and (symbol, len(operands)) == ("-", 1):
        raise AmbiguousError(
            "'-' before a condition gives -1 and 0 in R, and is 'not' in patsy. Write "
            "-1*(a > 0) for the numbers, or !(a > 0)"
        )
    if symbol == "^" and len(columns) == 2 and all(is_zero_or_one(numeric(c)) for c in columns):
        raise AmbiguousError(
            "'^' between two conditions is a power in R, and 'exclusive or' in patsy. Write "
            "(a > 0) != (b > 0) for the latter, or pow(a > 0, b > 0)"
        )
    if symbol in ("&", "|", "~") and any(
        not is_zero_or_one(each) and not (each % 1 > 0).any() for each in map(numeric, columns)
    ):
        raise AmbiguousError(
            f"{symbol!r} on whole numbers asks whether they are zero in R, and works on their bits "
            "in patsy. Write a condition such as (k != 0), or k % 2 for the last bit"
        )


def joins_lists(symbol: str, left: Any, right: Any) -> bool:
    """Whether this is Python's ``[0] + knots`` or ``[0] * 3``."""
    kinds = {type(left), type(right)}
    return (symbol, kinds) in (("+", {list}), ("+", {tuple}), ("*", {list, int}))


def _binary(symbol: str, left: Any, right: Any) -> Any:
    if symbol in _ARITHMETIC:
        if symbol == "+" and _is_text(left) and _is_text(right):
            return _as_objects(left) + _as_objects(right)
        if _is_time(left) or _is_time(right):
            return _ARITHMETIC[symbol](left, right)
        return elementwise(_ARITHMETIC[symbol], left, right)
    if symbol in _COMPARISONS:
        return _compare(symbol, *_comparable(symbol, left, right))
    if symbol in ("%in%", "in", "not in"):
        found = _is_among(left, right)
        return apply("!", found) if symbol == "not in" else found
    if symbol in ("is", "is not"):
        return (left is right) == (symbol == "is")
    if symbol == "@":
        product = numeric(left) @ numeric(right)
        return as_rows(product) if isinstance(left, pd.DataFrame) else product
    if symbol == ":":
        return sequence(left, right, 1 if left <= right else -1)
    if symbol in ("and", "or") and not any_rows((left, right)):
        return (left and right) if symbol == "and" else (left or right)
    return _LOGIC[symbol](logical(left), logical(right))


def sequence(first: float, last: float, step: float) -> RVector:
    steps = (last - first) / step
    if not 0 <= steps <= MAX_COLUMNS:
        raise ValueError(f"a range must have from 1 to {MAX_COLUMNS:,} values")
    # The allowance lets seq(0, 0.3, 0.1) reach its end.
    values = (first + count * step for count in range(int(steps + 1e-10) + 1))
    return RVector(min(value, last) if step > 0 else max(value, last) for value in values)


def _as_objects(value: Any) -> Any:
    return value.astype(object) if isinstance(value, pd.Series) else value


def _is_time(value: Any) -> bool:
    if isinstance(value, pd.Series):
        return value.dtype.kind in "mM"
    return isinstance(value, _TIMES)


def _is_text(value: Any) -> bool:
    if isinstance(value, pd.Series):
        values = value.cat.categories if value.dtype == "category" else value
        return pd.api.types.infer_dtype(values) == "string"
    return isinstance(value, str)


def _comparable(symbol: str, left: Any, right: Any) -> tuple[Any, Any]:
    if isinstance(left, Factor) and isinstance(right, str) and symbol in ("==", "!="):
        # R's levels are text, so factor(k) == "3" holds.
        left = as_text(left)
    left, right = as_pandas(left), as_pandas(right)
    for text, other in ((left, right), (right, left)):
        is_number = np.asarray(other).dtype.kind in "fiub"
        if is_number and _is_text(text) and not is_missing(other).all():
            if isinstance(text, str) and isinstance(other, ROWS):
                raise AmbiguousError(
                    "it compares text with a number, which R does as text and patsy takes as "
                    f"never equal. Write {text} without quotes"
                )
            if isinstance(text, pd.Series):
                raise NotNumericError("it compares text with a number", text.name)
    return left, right


def _is_among(left: Any, right: Any) -> Any:
    choices = list(as_pandas(right)) if isinstance(right, Factor) else right
    if not isinstance(left, ROWS):
        return left in choices
    choices = list(choices) if pd.api.types.is_list_like(choices) else [choices]
    if isinstance(left, Factor):
        left, choices = as_text(left), [as_text(choice) for choice in choices]
    for choice in choices[:1]:
        _comparable("==", left, choice)
    return left.isin(choices).astype("boolean").mask(is_missing(left))


def _compare(symbol: str, left: Any, right: Any) -> Any:
    if not any_rows((left, right)):
        return _COMPARISONS[symbol](left, right)
    if isinstance(left, pd.DataFrame) or isinstance(right, pd.DataFrame):
        return elementwise(
            lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[symbol](a, b)),
            left,
            right,
        )
    missing = is_missing(left) | is_missing(right)
    sides = []
    for side in (left, right):
        if isinstance(side, pd.Series):
            side = side[~missing]
            if side.dtype == "category" and symbol in ("==", "!="):
                side = side.astype(object)
        sides.append(side)
    result = np.zeros(len(missing), bool)
    if not missing.all():
        result[~missing] = _COMPARISONS[symbol](*sides)
    return pd.Series(pd.arrays.BooleanArray(result, missing))


def check_subscript(owner: Any, key: Any) -> None:
    """Refuse ``x[1]`` and ``x[1:5]`` on a column or on R's vector, where both languages take it."""
    ends = [key.start, key.stop] if isinstance(key, slice) and key.step is None else [key]
    are_positions = all(type(end) is int and end > 0 for end in ends)
    if are_positions and isinstance(owner, pd.Series | RVector):
        raise AmbiguousError(
            "a subscript counts from 1 in R, and from 0 in patsy. To count from 0, write "
            "x.iloc[...] for a column and list(v)[...] for a vector"
        )


def pick_columns(matrix: Any, key: Any) -> Any:
    """R's ``M[, key]``: names, positions that count from 1, or negative ones to leave out."""
    frame, keys = pd.DataFrame(matrix), np.atleast_1d(key)
    if keys.dtype.kind in "fi":
        positions = np.arange(1, frame.shape[1] + 1)
        if not np.isin(abs(keys), positions).all():
            raise ValueError(f"[, j] counts from 1 to {len(positions)}, as in R; [:, j] from 0")
        chosen = np.setdiff1d(positions, -keys) if (keys < 0).all() else keys.astype(int)
        keys = frame.columns[chosen - 1]
    return frame[keys[0]] if len(keys) == 1 else frame[list(keys)]
