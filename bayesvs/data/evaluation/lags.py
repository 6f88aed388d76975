"""``lag``, ``lead`` and ``diff``: another period's value, within a unit and minding the gaps."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor
from bayesvs.data.evaluation import operators
from bayesvs.data.evaluation.clocks import (
    calendar_unit,
    check_rows_are_periods,
    period_length,
    ticks_of,
)
from bayesvs.data.evaluation.context import Context
from bayesvs.data.evaluation.values import ROWS, as_pandas, as_text, numeric
from bayesvs.exceptions import DataError, DataWarning, FormulaError, warn
from bayesvs.formula.syntax import Node, unquote

_ENOUGH_TO_TELL = 20  # pairs of rows, of how far apart they usually are


def lag(context: Context, x: Any, k: Any = 1, by: Any = None, time: Any = None) -> Any:
    """The value `k` periods earlier in the same unit; with several `k`, a column for each."""
    return _shifted(context, x, k, by, time, direction=1)


def lead(context: Context, x: Any, k: Any = 1, by: Any = None, time: Any = None) -> Any:
    return _shifted(context, x, k, by, time, direction=-1)


def diff(context: Context, x: Any, k: Any = 1, by: Any = None, time: Any = None) -> Any:
    """The change over `k` periods."""
    if not isinstance(x, ROWS):
        return np.diff(x).squeeze()[()]
    return operators.apply("-", x, lag(context, x, k, by, time))


def _shifted(context: Context, x: Any, k: Any, by: Any, time: Any, direction: int) -> Any:
    if not isinstance(x, ROWS):
        raise TypeError("its first argument must be a column")
    if isinstance(k, (*ROWS, str)) or not np.size(k) or (numeric(k) % 1 != 0).any():
        raise ValueError("k is a whole number of periods, as in lag(x, 1, by=firm, time=year)")
    context.learned.has_lags = True
    distances = [direction * int(distance) for distance in np.ravel(k)]
    units = [_key(context, key) for key in (by if isinstance(by, list | tuple) else [by])]
    sources = _earlier_rows(context, distances, [] if by is None else units, _key(context, time))
    if not context.is_fit and len(x) and all((rows < 0).all() for rows in sources):
        warn(
            f"{unquote(context.text)!r} is missing in every new row. Pass the periods that it "
            "looks at along with the rows to predict.",
            DataWarning,
        )
    lagged = [_take(x, rows) for rows in sources]
    if len(lagged) == 1:
        return lagged[0]
    if isinstance(x, pd.Series):
        context.learned.distances[context.text] = [direction * each for each in distances]
    return pd.DataFrame(np.column_stack([numeric(column) for column in lagged]))


def check_lags_have_units(nodes: Iterable[Node]) -> None:
    """Refuse a lag with neither by= nor time=, for a model whose effects or clusters show units."""
    for node in nodes:
        check_lags_have_units(node.children)
        is_lag = node.calls("lag", "lead", "diff") and not node.children[1].calls("range")
        if is_lag and node.value.count(None) < 3 and not {"by", "time", "**"} & set(node.value):
            raise FormulaError(
                f"{node.label!r} would run across the groups that are absorbed or clustered. Name "
                "the unit and the time, as in lag(x, by=firm, time=year); for one series, pass "
                "time= or write x.shift(1)."
            )


def _key(context: Context, key: Any) -> Any:
    if isinstance(key, str):
        key = context.column(key)
    if key is not None and not isinstance(key, pd.Series | Factor):
        raise TypeError("by= and time= take columns, as in lag(x, by=firm, time=year)")
    return as_pandas(key)


def _take(x: Any, rows: np.ndarray) -> Any:
    if isinstance(x, Factor):
        return replace(x, codes=np.append(x.codes, -1)[rows])
    if isinstance(x, pd.DataFrame):
        return pd.DataFrame(np.where(rows[:, None] < 0, np.nan, numeric(x)[rows]))
    values = x.astype("boolean").array if x.dtype == bool else x.array
    return pd.Series(values.take(rows, allow_fill=True), name=x.name)


def _earlier_rows(
    context: Context, distances: list[int], units: list[pd.Series], time: pd.Series | None
) -> list[np.ndarray]:
    """For each distance, the position of each row's source, or -1."""
    n_rows = len(context.table)
    keys = units if time is None else [*units, time]
    placed = np.flatnonzero(context.complete(*keys))
    sources = [np.full(n_rows, -1) for _ in distances]
    if not len(placed):
        return sources
    unit = np.zeros(len(placed), np.int64)
    for column in units:
        codes, distinct = pd.factorize(column.iloc[placed])
        unit = pd.factorize(unit * len(distinct) + codes)[0] if unit.any() else codes
    if time is None:
        check_rows_are_periods(context.table, placed, unit, has_units=bool(units))
        rank = pd.Series(unit).groupby(unit, sort=False).cumcount().to_numpy()
        periods = np.arange(rank.max() + 1)
    else:
        rank, periods = _periods(context, time.iloc[placed], distances)
    cells = pd.Index(unit * len(periods) + rank)
    if not cells.is_unique:
        raise _repeated(keys, placed[cells.duplicated()], has_units=bool(units))
    for source, distance in zip(sources, distances, strict=True):
        wanted = pd.Index(periods).get_indexer(periods - distance)[rank]
        found = cells.get_indexer(np.where(wanted < 0, -1, unit * len(periods) + wanted))
        source[placed] = np.where(found < 0, -1, placed[found])
    if time is not None and context.is_fit:
        _check_period_suits(unit, periods[rank], sources)
    return sources


def _check_period_suits(unit: np.ndarray, period: np.ndarray, sources: list[np.ndarray]) -> None:
    """Dates that differ between units, such as fiscal year ends, make the period too short."""
    n_later = len(unit) - (unit.max() + 1)
    if n_later < _ENOUGH_TO_TELL or any((rows >= 0).sum() > n_later / 10 for rows in sources):
        return
    order = np.lexsort((period, unit))
    gaps = np.diff(period[order])[np.diff(unit[order]) == 0]
    if (usual := np.median(gaps)) > 1:
        raise DataError(
            f"a period is the longest step that fits all its times, and a unit's rows are usually "
            f"{usual:.0f} of those apart, so hardly any row has a lag. Give time= the periods that "
            "you mean, such as date.dt.year or the number of the wave"
        )


def _repeated(keys: list[pd.Series], rows: np.ndarray, has_units: bool) -> DataError:
    cells = pd.DataFrame({i: as_text(key.iloc[rows]) for i, key in enumerate(keys)})
    cells = cells.drop_duplicates()
    named = [f"{c[-1]} in {', '.join(c[:-1])}" if has_units else c[0] for c in cells[:3].to_numpy()]
    listing = "; ".join(named) + (f" and {len(cells) - 3:,} more" if len(cells) > 3 else "")
    if has_units:
        return DataError(
            f"times are repeated within a unit ({listing}). Drop the duplicates, or name all that "
            "makes a unit, as in by=[firm, plant]"
        )
    return DataError(f"times are repeated ({listing}). For a panel, name the unit with by=")


def _periods(
    context: Context, time: pd.Series, distances: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct times, and the number of the period that each is."""
    rank, distinct = pd.factorize(time, sort=True)
    if isinstance(distinct, pd.CategoricalIndex):
        if distinct.ordered and pd.api.types.infer_dtype(distinct.categories) == "string":
            return rank, distinct.codes.astype(np.int64)
        distinct = pd.Index(distinct.to_list())
    if pd.api.types.infer_dtype(distinct) in ("date", "datetime", "datetime64"):
        distinct = pd.DatetimeIndex(distinct)

    def learn() -> list[Any]:
        unit = calendar_unit(distinct)
        return [unit, period_length(ticks_of(distinct, unit))]

    unit, step = context.remember(learn)
    ticks = ticks_of(distinct, unit)
    counts = (ticks - ticks.min()) / step
    periods = np.round(counts).astype(np.int64)
    if (abs(counts - periods) > 0.1).any() or not pd.Index(periods).is_unique:
        raise DataError(
            "its times are not whole periods apart. Number the periods, as with time=year.rank("
            "method='dense') for the one before whatever the gap"
        )
    if unit == "number" and step > 1 and (unclear := [k for k in distances if k and not k % step]):
        raise DataError(
            f"its times are {step:g} apart, so {unclear[0]} could count periods or units of time. "
            f"To count periods, divide time= by {step:g}"
        )
    return rank, periods
