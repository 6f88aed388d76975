"""The functions that make factors."""

import inspect
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import Factor, Level, as_factor, as_level
from bayesvs.data.evaluation.context import Context, Contextual
from bayesvs.data.evaluation.values import ROWS, as_pandas, as_text, numeric

R_CONTRASTS = {
    "treatment": patsy.Treatment(),
    "SAS": patsy.Treatment(-1),
    "sum": patsy.Sum(),
    "helmert": patsy.Helmert(),
    "poly": patsy.Poly(),
}


def _declared(data: Any) -> Factor:
    if isinstance(data, Factor):
        return replace(data, origin="declared")
    if not isinstance(data, pd.Series):
        raise TypeError("a factor is made from one column")
    factor = as_factor(data, str(data.name or "It"))
    levels = factor.levels
    if data.name is None:
        # Arithmetic is done in floats, but the levels of C(x // 10) should read 1, not 1.0.
        levels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in levels]
    return replace(factor, levels=levels, origin="declared")


def _matching(levels: Any, factor: Factor) -> list[Level]:
    """R matches levels as text, so levels=c("4", "6") fits a numeric column."""
    by_text = {str(level).removesuffix(".0"): level for level in factor.levels}
    return [by_text.get(str(level).removesuffix(".0"), as_level(level)) for level in levels]


def _with_levels(context: Context, data: Any, levels: Any, drops_others: bool) -> Factor:
    """The factor with these levels. In R's ``factor``, the fit drops the rows of the others."""
    factor, name = _declared(data), str(getattr(data, "name", None) or "It")
    if levels is None:
        return factor
    wanted = list(dict.fromkeys(_matching(np.atleast_1d(np.array(levels, object)), factor)))
    # A level that no row has is likely a misspelling of one that would be dropped.
    if not (context.is_fit and drops_others and set(wanted) <= set(factor.levels)):
        factor[context.in_use].recoded(wanted, name)
    codes = factor.recoded(list(dict.fromkeys([*wanted, *factor.levels])), name).codes
    return replace(factor, codes=np.where(codes < len(wanted), codes, -1), levels=wanted)


def with_contrast(
    context: Context,
    data: Any,
    contrast: Any = None,
    levels: Any = None,
    *,
    contr: Any = None,
    base: int | None = None,
) -> Factor:
    """``C``, with the arguments of both patsy and R."""
    factor = _with_levels(context, data, levels, drops_others=False)
    contrast = next(
        (given for given in (contrast, contr, factor.contrast) if given is not None), None
    )
    if base is not None and context.is_fit:
        if not 1 <= base <= len(factor.levels):
            raise ValueError(f"base counts the levels from 1 to {len(factor.levels)}")
        factor = replace(factor, reference=factor.levels[base - 1])
    return replace(factor, contrast=contrast)


def factor(
    context: Context, x: Any, levels: Any = None, labels: Any = None, *, ordered: bool = False
) -> Factor:
    if labels is not None and levels is None:
        levels = context.remember(lambda: _declared(x).levels)
    made = _with_levels(context, x, levels, drops_others=True)
    if labels is not None:
        if np.size(labels) != len(made.levels):
            raise ValueError(f"it needs one label for each of {len(made.levels)} levels")
        # Levels that share a label are merged.
        codes, distinct = pd.factorize(np.atleast_1d(np.array(labels, object)))
        made = Factor(np.append(codes, -1)[made.codes], list(map(as_level, distinct)), "declared")
    return replace(made, ordered=ordered or made.ordered)


def ordered(context: Context, x: Any, levels: Any = None, labels: Any = None) -> Factor:
    return factor(context, x, levels, labels, ordered=True)


def relevel(x: Any, ref: Any) -> Factor:
    made = _declared(x)
    [reference] = _matching([ref], made)
    if reference not in made.levels and type(ref) is int and 1 <= ref <= len(made.levels):
        reference = made.levels[ref - 1]
    return replace(made, reference=reference)


def cut(
    context: Context,
    x: Any,
    breaks: Any,
    labels: Any = None,
    right: bool = True,
    include_lowest: bool = False,
    *,
    dig_lab: int = 3,
    ordered_result: bool = True,
) -> Any:
    if not isinstance(x, pd.Series) or isinstance(breaks, ROWS) or np.ndim(breaks) > 1:
        raise ValueError("cut needs a column and break points, as in cut(x, c(0, 10, 20))")
    if np.ndim(breaks) == 0:
        breaks = context.remember(lambda: _equal_bins(numeric(x)[context.in_use], breaks))
    breaks = sorted(breaks)
    is_first_edition = context.learned.language == 1
    gives_numbers = labels is False and not is_first_edition
    names = None if gives_numbers else labels
    made = _declared(pd.cut(x, breaks, right, names, False, dig_lab, include_lowest))
    if include_lowest and not right and not is_first_edition:
        # R closes whichever end is open, and pandas only the lowest.
        top = made.levels[-1] if names is not None else f"{str(made.levels[-1])[:-1]}]"
        codes = np.where(x == breaks[-1], len(breaks) - 2, made.codes)
        made = replace(made, codes=codes, levels=[*made.levels[:-1], top])
    return pd.Series(np.where(made.codes < 0, np.nan, made.codes + 1)) if gives_numbers else made


def _equal_bins(x: np.ndarray, count: Any) -> np.ndarray:
    if count % 1 or not 2 <= count <= MAX_COLUMNS:
        raise ValueError(f"cut needs break points, or a number of bins from 2 to {MAX_COLUMNS:,}")
    breaks = np.linspace(np.nanmin(x), np.nanmax(x), int(count) + 1)
    # As in R, the ends move out by a thousandth of the range.
    breaks[[0, -1]] += np.array([-1, 1]) * (breaks[-1] - breaks[0]) / 1000
    return breaks


def pandas_cut(function: Any) -> Contextual:
    """``pd.cut`` or ``pd.qcut``, with the bins of the fit."""

    def binned(context: Context, x: Any, *arguments: Any, **options: Any) -> Any:
        def learn() -> list[Any]:
            made, breaks = function(x[context.in_use], *arguments, **options, retbins=True)
            if made.dtype != "category":
                return [breaks, False]
            return [breaks, [as_level(label) for label in made.cat.categories]]

        given = inspect.signature(function).bind(x, *arguments, **options).arguments
        if function is pd.cut and np.ndim(given["bins"]):
            return function(x, *arguments, **options)
        breaks, labels = context.remember(learn)
        closes_lowest = function is pd.qcut
        return pd.cut(x, breaks, given.get("right", True), labels, include_lowest=closes_lowest)

    return Contextual(binned)


def interaction(*columns: Any, sep: str = ".", drop: bool = True) -> Factor:
    """A level for each combination that occurs, the first variable varying fastest."""
    parts = [_declared(column) for column in columns]
    sizes = [len(part.levels) for part in parts]
    is_complete = np.logical_and.reduce([part.codes >= 0 for part in parts])
    codes = np.full(len(is_complete), -1)
    if not math.prod(sizes):
        return Factor(codes, [], "declared")
    cells = np.ravel_multi_index([part.codes[is_complete] for part in parts], sizes, order="F")
    codes[is_complete], occurring = pd.factorize(cells, sort=True)
    positions = zip(*np.unravel_index(occurring, sizes, order="F"), strict=True)
    levels: list[Level] = [
        sep.join(as_text(part.levels[i]) for part, i in zip(parts, cell, strict=True))
        for cell in positions
    ]
    if len(set(levels)) < len(levels):
        raise ValueError(f"two combinations get the same name. Pass another sep= than {sep!r}")
    return Factor(codes, levels, "declared")


def paste(*parts: Any, sep: str = " ") -> Any:
    text = as_text(as_pandas(parts[0]))
    for part in parts[1:]:
        text = text + sep + as_text(part)
    return _declared(text) if isinstance(text, pd.Series) else text
