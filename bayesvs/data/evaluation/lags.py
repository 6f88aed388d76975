"""``lag``, ``lead`` and ``diff``: another period's value, within a unit and minding the gaps."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import Factor, as_numbers
from bayesvs.data.evaluation import operators
from bayesvs.data.evaluation.context import Context
from bayesvs.data.evaluation.values import ROWS, as_pandas, as_text, is_missing, numeric
from bayesvs.data.table import Table
from bayesvs.exceptions import DataError, DataWarning, FormulaError, warn
from bayesvs.formula.syntax import Node, as_typed, unquote

# Columns that date the rows, the finest first, and those that may divide a year.
_CLOCKS = ("date", "period", "wave", "year", "yr")
_SEASONS = {"half", "quarter", "qtr", "month", "week", "day"}
_MONDAY = np.datetime64("1970-01-05")
_SHORTEST_MONTH = np.timedelta64(25, "D")  # between the last trading days of two months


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
        _check_rows_are_in_order(context.table, placed, unit, has_units=bool(units))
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
    return sources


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
        unit = _calendar_unit(distinct)
        return [unit, _step(_ticks(distinct, unit))]

    unit, step = context.remember(learn)
    ticks = _ticks(distinct, unit)
    counts = (ticks - ticks.min()) / step
    periods = np.round(counts).astype(np.int64)
    if (abs(counts - periods) > 0.1).any() or not pd.Index(periods).is_unique:
        raise DataError(
            "its times are not whole periods apart. Number the periods, or leave time= out to "
            "take the previous row"
        )
    if unit == "number" and step > 1 and (unclear := [k for k in distances if k and not k % step]):
        raise DataError(
            f"its times are {step:g} apart, so {unclear[0]} could count periods or units of time. "
            f"To count periods, divide time= by {step:g}"
        )
    return rank, periods


def _calendar_unit(times: pd.Index) -> str:
    """The unit in which times are counted: 31 January to 28 February is one month."""
    if isinstance(times, pd.PeriodIndex):
        return f"period {times.freqstr}"
    if not isinstance(times, pd.DatetimeIndex):
        return "ns" if times.dtype.kind == "m" else "number"
    local = times.tz_localize(None).sort_values()
    gaps = np.diff(local.to_numpy())
    if local.to_period("M").is_unique and (gaps >= _SHORTEST_MONTH).all():
        return "M"
    if not local.normalize().is_unique:
        return "ns"
    skips_weekends = (local.day_of_week < 5).all() and (gaps == np.timedelta64(1, "D")).any()
    return "weekday" if skips_weekends else "D"


def _ticks(times: pd.Index, unit: str) -> np.ndarray:
    if isinstance(times, pd.PeriodIndex) and unit == f"period {times.freqstr}":
        return times.asi8
    if times.dtype.kind in "mM" and unit == "ns":
        return times.as_unit("ns").asi8
    if isinstance(times, pd.DatetimeIndex) and unit in ("M", "D", "weekday"):
        days = times.tz_localize(None).to_numpy().astype("datetime64[D]")
        if unit == "weekday":
            return np.busday_count(_MONDAY, days)
        return days.astype(f"datetime64[{unit}]").astype(np.int64)
    numbers = as_numbers(times.to_series())
    if numbers is None or unit != "number" or not np.isfinite(numbers).all():
        kinds = "numbers, dates or periods" if unit == "number" else "what it held in the fit"
        raise DataError(
            f"time= must hold {kinds}, not values such as {times[0]!r}. Convert it, as with "
            "pd.to_datetime or pd.PeriodIndex"
        )
    _check_not_coded_dates(numbers)
    return numbers


def _check_not_coded_dates(numbers: np.ndarray) -> None:
    """Refuse 202012 and 202101, which are neighbours but 89 apart."""
    for base, most in ((10, 4), (100, 53), (10_000, 1231)):
        year, part = np.divmod(numbers, base)
        are_years = year.min() >= 1800 and year.min() < year.max() <= 2200
        if are_years and part.min() >= 1 and part.max() <= most:
            raise DataError(
                f"its times, such as {numbers[0]:.0f}, look like dates written as numbers, which "
                "jump at each new year. Convert them with pd.to_datetime or pd.PeriodIndex"
            )


def _step(ticks: np.ndarray) -> float:
    """The length of a period: the longest that divides every gap."""
    gaps = np.diff(np.sort(ticks))
    if not len(gaps):
        return 1
    if not (gaps % 1).any():
        return int(np.gcd.reduce(gaps.astype(np.int64)))
    # Months as fractions of a year are rounded, so the step is taken from the whole span.
    return float(gaps.sum() / np.round(gaps / gaps.min()).sum())


def _check_rows_are_in_order(
    table: Table, rows: np.ndarray, unit: np.ndarray, has_units: bool
) -> None:
    """Without time= a lag is the row before, so refuse data that show this to be wrong."""
    index = table.index
    if index.nlevels > 1 and not has_units and not _SEASONS & {str(n).lower() for n in index.names}:
        raise DataError(
            "the data's index has several levels, like a panel's. Name the unit and the time, as "
            "in lag(x, by=firm, time=year), or write x.shift(1) for the row before"
        )
    known: dict[str, Any] = {str(name).lower(): name for name in (*index.names, *table.names)}
    if name := next((known[clock] for clock in _CLOCKS if clock in known), None):
        times = pd.Series(table[name] if name in table else index.get_level_values(name))
    elif isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        name, times = str(index.name or "x.index"), index.to_series()
    else:
        return
    if times.dtype.kind not in "fiuM" and not isinstance(times.dtype, pd.PeriodDtype):
        return
    is_dated = ~is_missing(times)[rows]
    rank, unit = pd.factorize(times.iloc[rows[is_dated]], sort=True)[0], unit[is_dated]
    steps = pd.Series(rank).groupby(unit, sort=False).diff()
    # The quarters or months of one series repeat its year.
    is_year = name.lower() in ("year", "yr")
    has_seasons = is_year and (
        _SEASONS & set(known) or (steps == 0).sum() <= 11 * (steps != 0).sum()
    )
    if (steps < 0).any() or ((steps == 0).any() and not has_seasons):
        units = "" if has_units else ", and by= if the data are a panel"
        raise DataError(
            f"{name!r} does not rise from row to row, so the row before is not the period before. "
            f"Pass time={as_typed(name)}{units}; or write x.shift(1) for the row before"
        )
