"""Times: counting them in periods, and finding them in the data where a lag names none."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.data.columns import as_numbers
from bayesvs.data.table import Table
from bayesvs.exceptions import DataError, DataWarning, warn
from bayesvs.formula.syntax import as_typed, unquote

# Columns that date the rows whatever they hold, and those that may divide a year.
_CLOCKS, _YEARS = ("date", "period", "wave"), ("year", "yr")
_SEASONS_IN_A_YEAR = {"month": 12, "quarter": 4, "qtr": 4, "half": 2}
_SEASONS = {*_SEASONS_IN_A_YEAR, "week", "day"}
_TIME_NAME = re.compile(
    r"(.*[\W_])?(t|time|\w{0,6}(year|yr|date|period|wave|month|quarter|qtr|week))([\W_].*)?",
    re.IGNORECASE,
)
_MONDAY = np.datetime64("1970-01-05")
_SHORTEST_MONTH = np.timedelta64(25, "D")  # between the last trading days of two months


def is_time_name(name: object) -> bool:
    """Whether a name is like ``t``, ``fyear`` or ``C(year)``."""
    return _TIME_NAME.fullmatch(str(name)) is not None


def calendar_unit(times: pd.Index) -> str:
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


def ticks_of(times: pd.Index, unit: str) -> np.ndarray:
    """The times as numbers of that unit."""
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
    if _decoded(numbers) is not None or _are_written_days(numbers):
        raise DataError(
            f"its times, such as {numbers[0]:.8g}, look like dates written as numbers, which jump "
            "at each new year. Convert them with pd.to_datetime or pd.PeriodIndex"
        )
    return numbers


def period_length(ticks: np.ndarray) -> float:
    """The length of a period: the longest that divides every gap."""
    gaps = np.diff(np.sort(ticks))
    if not len(gaps):
        return 1
    if not (gaps % 1).any():
        return int(np.gcd.reduce(gaps.astype(np.int64)))
    # Months as fractions of a year are rounded, so the step is taken from the whole span.
    return float(gaps.sum() / np.round(gaps / gaps.min()).sum())


def _decoded(numbers: np.ndarray) -> np.ndarray | None:
    """The periods that codes such as 202012, 9012, 904 or 2000.4 stand for, if they are such."""
    for base, lengths in (10, (2, 4)), (100, (2, 4, 12, 52, 53)):
        codes = numbers * base if (numbers % 1).any() else numbers
        year, part = np.divmod(np.round(codes), base)
        if (abs(codes - np.round(codes)) > 0.02).any() or year.min() < 0 or part.min() < 1:
            continue
        length = next((length for length in lengths if length >= part.max()), None)
        if length is None:
            continue
        # Short years are believed only where one is seen to end and the next to begin.
        turns = np.isin(year[part == length] + 1, year[part == 1]).any()
        are_years = year.min() >= 1800 and year.min() < year.max() <= 2200
        if (are_years and (turns or codes is numbers)) or (
            turns and length > 2 and year.max() < 100
        ):
            return year * length + part
    return None


def _are_written_days(numbers: np.ndarray) -> bool:
    """Such as 20201231."""
    year, part = np.divmod(numbers, 10_000)
    are_years = year.min() >= 1800 and year.min() < year.max() <= 2200
    return bool(are_years and part.min() >= 1 and part.max() <= 1231)


def check_rows_are_periods(
    table: Table, rows: np.ndarray, unit: np.ndarray, has_units: bool
) -> None:
    """Without time= a lag is the unit's row before, which the data may show to be wrong."""
    levels = {str(name).lower() for name in table.index.names}
    if table.index.nlevels > 1 and not has_units and not levels & _SEASONS:
        raise DataError(
            "the data's index has several levels, like a panel's. Name the unit and the time, as "
            "in lag(x, by=firm, time=year), or write x.shift(1) for the row before"
        )
    if (clock := next(_clocks(table, rows, unit, has_units), None)) is None:
        return
    steps = _steps(clock.times, unit)
    name, units = unquote(clock.typed), "" if has_units else ", and by= if the data are a panel"
    shift = "x.groupby(firm).shift(1)" if has_units else "x.shift(1)"
    mend = f"Pass time={clock.typed}{units}; or write {shift} for the row before"
    if (steps < 0).any() or ((steps == 0).any() and not clock.may_repeat):
        raise DataError(
            f"{name!r} does not rise from row to row, so the row before is not the period before. "
            f"{mend}"
        )
    # The row before may well be meant, as it is over a holiday.
    if gaps := int((steps > 1.5).sum()):
        warn(f"A lag without time= reaches over {gaps:,} gaps in {name!r}. {mend}.", DataWarning)


class _Clock(NamedTuple):
    """The rows' times, and how a formula would spell them."""

    typed: str
    times: pd.Series
    may_repeat: bool = False


def _clocks(table: Table, rows: np.ndarray, unit: np.ndarray, has_units: bool) -> Iterator[_Clock]:
    """What may date these rows, the surest first."""
    index = table.index
    known = {str(name).lower(): name for name in (*index.names, *table.names) if name is not None}

    def read(name: Any) -> _Clock:
        column = table[name] if name in table else index.get_level_values(name)
        column = pd.Series(column if column.ndim == 1 else np.full(len(table), np.nan))
        return _Clock(as_typed(str(name)), _as_times(column.iloc[rows]))

    def present(names: Iterable[str]) -> dict[str, _Clock]:
        clocks = {name: read(known[name]) for name in names if name in known}
        return {name: clock for name, clock in clocks.items() if clock.times.notna().any()}

    years = list(present(_YEARS).values())
    yield from (year for year in years if _names_rows(year.times, unit))
    yield from present(_CLOCKS).values()
    for year in years:
        for name, season in present(_SEASONS_IN_A_YEAR).items():
            if year.times.dtype == season.times.dtype == float:
                count = _SEASONS_IN_A_YEAR[name]
                if _names_rows(periods := count * year.times + season.times, unit):
                    yield _Clock(f"{count}*{year.typed}+{season.typed}", periods)
        # The quarters or months of one series repeat its year.
        repeats = int((_steps(year.times, unit) == 0).sum())
        has_seasons = bool(_SEASONS & known.keys()) or repeats <= 11 * (len(rows) - repeats)
        yield year._replace(may_repeat=has_seasons)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        typed = as_typed(str(index.name)) if index.name else "x.index"
        yield _Clock(typed, index.to_series().iloc[rows])
    # Any other name may as well be a duration or a treatment, so its values must bear it out.
    for name in known.values():
        is_level = name in index.names and index.nlevels > 1
        if is_time_name(name) or is_level or (name in table and table[name].dtype.kind == "M"):
            clock = read(name)
            if _names_rows(clock.times, unit) and _are_like_times(clock.times, has_units):
                yield clock


def _are_like_times(times: pd.Series, has_units: bool) -> bool:
    """Dates are. So are numbers that a panel's units share, or that fill most of their span."""
    if times.dtype != float:
        return True
    if has_units:
        return bool(times.nunique() < 0.75 * len(times))
    return bool(np.nanmax(_counted(times)) < 2 * len(times))


def _steps(times: pd.Series, unit: np.ndarray) -> pd.Series:
    """The periods from each unit's row before."""
    return pd.Series(_counted(times)).groupby(unit, sort=False).diff()


def _names_rows(times: pd.Series, unit: np.ndarray) -> bool:
    cells = pd.DataFrame({"unit": unit, "time": times.array}).dropna()
    return len(cells) > 0 and not cells.duplicated().any()


def _as_times(column: pd.Series) -> pd.Series:
    """Floats, dates or periods, also from text such as 2020Q4. Anything else is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        is_ranked = column.cat.ordered and column.cat.categories.inferred_type == "string"
        column = column.cat.codes.mask(column.isna()) if is_ranked else column.astype(object)
    column = column.infer_objects().reset_index(drop=True)
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    if column.dtype.kind in "fiu":
        return column.astype(float)
    quarters = column.astype(str).str.extract(r"^(\d{4})[- ]?[Qq]([1-4])$").astype(float)
    if quarters[0].notna().any():
        return 4 * quarters[0] + quarters[1]
    return pd.to_datetime(column.astype(str), format="ISO8601", errors="coerce", utc=True)


def _counted(times: pd.Series) -> np.ndarray:
    """Each time in periods since the first, and NaN where it is missing."""
    rank, distinct = pd.factorize(times.replace([np.inf, -np.inf], np.nan), sort=True)
    if not len(distinct):
        return np.full(len(times), np.nan)
    if distinct.dtype.kind == "f" and _are_written_days(distinct.to_numpy()):
        days = pd.to_datetime(distinct.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        distinct = pd.Index(np.arange(len(days), dtype=float)) if days.hasnans else days
    if distinct.dtype.kind != "f":
        ticks = ticks_of(distinct, calendar_unit(distinct))
    else:
        ticks = distinct.to_numpy() if (found := _decoded(distinct.to_numpy())) is None else found
    return np.append((ticks - ticks.min()) / period_length(np.unique(ticks)), np.nan)[rank]
