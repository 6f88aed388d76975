"""``lag``, ``lead`` and ``diff``, against looking each row's predecessor up."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from reading import read_formula

from bayesvs import DataError, DataWarning, FormulaError
from bayesvs.data.evaluation.expression import evaluate
from bayesvs.data.evaluation.lags import check_lags_have_units
from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.table import as_table
from bayesvs.formula.syntax import parse


def values(term, frame):
    return evaluate(parse(term), as_table(frame, "data"), Learned(), {})


def looked_up(frame, k=1):
    cells = list(zip(frame["firm"], frame["t"], strict=True))
    known = dict(zip(cells, frame["x"], strict=True))
    return np.array([known.get((firm, t - k), np.nan) for firm, t in cells])


@pytest.fixture
def panel():
    """Unbalanced, with gaps, and shuffled."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"firm": np.repeat(list("abcd"), 15), "t": np.tile(np.arange(15), 4)})
    frame = frame.assign(x=rng.normal(size=60), y=rng.normal(size=60))
    return frame.sample(48, random_state=0)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-4, 4)), unique=True), st.integers(-3, 3))
def test_any_cells_in_any_order(cells, k):
    frame = pd.DataFrame([*cells, (9, 0), (9, 1)], columns=["firm", "t"])
    frame["x"] = np.arange(len(frame)) ** 2.0
    assert_array_equal(values(f"lag(x, {k}, by=firm, time=t)", frame), looked_up(frame, k))
    assert_array_equal(values(f"lead(x, {k}, firm, t)", frame), looked_up(frame, -k))
    assert_array_equal(values(f"diff(x, {k}, firm, t)", frame), frame.x - looked_up(frame, k))


CALENDARS = {
    "every fifth year": np.arange(1950, 2025, 5),
    "months as rounded fractions": np.round(2000 + np.arange(15) / 12, 3),
    "quarters as periods": pd.period_range("1999Q3", periods=15, freq="Q"),
    "years as dates": pd.date_range("1999", periods=15, freq="YS"),
    "month ends": pd.date_range("1999-11-30", periods=15, freq=pd.offsets.MonthEnd()),
    "last trading days": pd.date_range("1999-11", periods=15, freq=pd.offsets.BMonthEnd()),
    "quarters as dates": pd.date_range("1999", periods=15, freq="QS").date,
    "weeks": pd.date_range("1999-12", periods=15, freq="W"),
    "weekdays": pd.bdate_range("1999-12-22", periods=15),
    "days over a clock change": pd.date_range("2020-03-22", periods=15, tz="Europe/Paris"),
    "hours over a clock change": pd.date_range(
        "2020-10-24 20:00", periods=15, freq="h", tz="Europe/Paris"
    ),
    "durations": pd.to_timedelta(np.arange(15), unit="min"),
    "categories of years": pd.Categorical(np.arange(1990, 2005)),
    "ordered labels": pd.Categorical(list("onmlkjihgfedcba"), list("onmlkjihgfedcba"), True),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_period_that_no_unit_has_is_a_gap_in_any_calendar(panel, calendar):
    frame = panel[panel.t != 6]
    frame = frame.assign(when=CALENDARS[calendar][frame.t.to_numpy()])
    assert_array_equal(values("lag(x, by=firm, time=when)", frame), looked_up(frame))


@pytest.mark.parametrize(
    "keys", ["by=firm, time=t", "by='firm', time='t'", "by=[firm, one], time=t", "1, C(firm), t"]
)
def test_keys_may_be_named_quoted_or_in_the_index(panel, keys):
    for frame in (panel.assign(one=1), panel.assign(one=1).set_index(["firm", "t"])):
        assert_array_equal(values(f"lag(x, {keys})", frame), looked_up(panel))


def test_without_time_it_is_the_units_row_before(panel):
    frame = panel.assign(year=panel.groupby("firm").cumcount())
    assert_array_equal(values("lag(x, 2, by=firm)", frame), frame.groupby("firm").x.shift(2))
    monthly = panel.assign(year=2000 + np.arange(48) // 12)
    assert_array_equal(values("diff(x)", monthly), monthly.x.diff())


def test_several_lags_nested_lags_and_factors(panel):
    both = np.c_[looked_up(panel), looked_up(panel, 2)]
    assert_array_equal(values("lag(x, 1:2, firm, t)", panel), both)
    change = panel.assign(x=panel.x - both[:, 0])
    assert_array_equal(values("lag(diff(x, 1, firm, t), 1, firm, t)", panel), looked_up(change))
    for term in ("lag(x > 0, 1, firm, t)", "lag(C(x > 0), 1, firm, t)"):
        codes = np.where(np.isnan(both[:, 0]), -1, both[:, 0] > 0)
        assert_array_equal(values(term, panel).codes, codes)


def test_a_row_without_a_unit_or_a_time_has_no_lag_and_gives_none(panel):
    frame = panel.assign(firm=panel.firm.mask(panel.t == 3), t=panel.t.mask(panel.t == 8))
    expected = pd.Series(looked_up(frame.dropna()), frame.dropna().index).reindex(frame.index)
    assert_array_equal(values("lag(x, by=firm, time=t)", frame), expected)


def test_lags_reach_outside_the_subset_and_centring_does_not(panel):
    variables = read_formula("y ~ lag(center(x), 1, firm, t)", panel, subset=panel.t % 2 == 0)
    expected = pd.Series(looked_up(panel), panel.index)[panel.t % 2 == 0].dropna()
    np.testing.assert_allclose(variables.exog[:, 1], expected - panel.x[expected.index].mean())


def test_new_rows_keep_the_fits_period(panel):
    variables = read_formula("x ~ lag(x, by=firm, time=t)", panel)
    encoder = pickle.loads(pickle.dumps(variables.encoder))
    assert_array_equal(encoder.rows(panel)[0][:, 1], looked_up(panel))
    with pytest.warns(DataWarning, match="missing in every new row"):
        assert np.isnan(encoder.rows(panel[panel.t % 2 == 0])[0]).all()


@pytest.mark.parametrize(
    ("term", "change", "message"),
    [
        ("lag(x, 1, firm, t)", lambda d: d.assign(t=d.t.replace(1, 0)), r"a unit \(0 in [a-d]"),
        ("lag(x, time=t)", lambda d: d, "repeated.*name the unit with by="),
        ("lag(x)", lambda d: d.set_index(["firm", "t"]), "like a panel's"),
        ("lag(x)", lambda d: d.sort_values(["firm", "t"]).assign(Year=d.t), "time=Year, and by="),
        ("lag(x)", lambda d: d.assign(year=np.arange(48) // 24), "'year' does not rise"),
        ("diff(x, by=firm)", lambda d: d.assign(year=d.t), "time=year;"),
        ("lag(x)", lambda d: d.set_axis(pd.date_range("2020", periods=48)[::-1]), "time=x.index"),
        ("lag(x, 1, firm, t)", lambda d: d.assign(t="Q" + d.t.astype(str)), "pd.PeriodIndex"),
        ("lag(x, 1, firm, t)", lambda d: d.assign(t=200001 + d.t // 12 * 88 + d.t), "new year"),
        ("lag(x, 1, firm, t)", lambda d: d.assign(t=np.sqrt(d.t)), "not whole periods apart"),
        ("lag(x, 2, firm, t)", lambda d: d.assign(t=2 * d.t), "periods or units of time"),
    ],
)
def test_times_that_cannot_be_trusted(panel, term, change, message):
    with pytest.raises(DataError, match=message):
        values(term, change(panel))


@pytest.mark.parametrize("term", ["lag(x, firm)", "lag(x, 0.5)", "lead(x, 'firm')", "lag(x, by=1)"])
def test_bad_arguments_show_a_good_call(panel, term):
    with pytest.raises(FormulaError, match="by=firm, time=year"):
        values(term, panel)


def test_a_model_with_groups_needs_its_lags_placed():
    check_lags_have_units([parse("lag(x, by=g) + diff(x, 1, g) + lag(x, time=t)")])
    with pytest.raises(FormulaError, match=r"'lag\(x, 2\)' would run across"):
        check_lags_have_units([parse("log(lag(x, 2))")])


def untimed(panel, name, times):
    frame = panel.drop(columns="t")
    if name == "level":
        return frame.assign(when=times).set_index(["firm", "when"])
    return frame.assign(**{name: times})


@pytest.mark.parametrize("name", ["year", "time", "fyear", "t", "survey_wave", "date", "level"])
@pytest.mark.parametrize("calendar", ["every fifth year", "month ends", "quarters as periods"])
def test_without_time_no_gap_or_disorder_is_passed_over(panel, name, calendar):
    frame = untimed(panel, name, CALENDARS[calendar][panel.t.to_numpy()])
    with pytest.raises(DataError, match=r"does not rise.*time="):
        values("lag(x, by=firm)", frame)
    ordered = frame.iloc[np.argsort(panel.t.to_numpy())]
    with pytest.warns(DataWarning, match=r"reaches over \d+ gaps.*time="):
        assert_array_equal(values("lag(x, by=firm)", ordered), ordered.groupby("firm").x.shift())
    whole = untimed(panel, name, CALENDARS[calendar][panel.groupby("firm").cumcount().to_numpy()])
    assert_array_equal(values("lag(x, by=firm)", whole), panel.groupby("firm").x.shift())


def test_years_and_their_months_show_a_gap_together():
    frame = pd.DataFrame({"year": np.arange(30) // 12, "month": np.arange(30) % 12, "x": 1.0})
    values("lag(x)", frame)
    with pytest.warns(DataWarning, match=r"gaps.*time=12\*year\+month"):
        values("lag(x)", frame.drop(7))


def test_a_measurement_named_like_a_time_is_no_clock(panel):
    frame = panel.assign(t=panel.y, time=panel.y.abs())
    assert_array_equal(values("lag(x, by=firm)", frame), frame.groupby("firm").x.shift())


STEPS = np.arange(15)
CODES = {
    "2000.4": 2000 + STEPS // 4 + (STEPS % 4 + 1) / 10,
    "2000.12": np.float32(2000 + STEPS // 12 + (STEPS % 12 + 1) / 100),
    "9012": 9001 + STEPS // 12 * 88 + STEPS,
    "904": 901 + STEPS // 4 * 6 + STEPS,
}


@pytest.mark.parametrize("code", CODES)
def test_coded_periods_are_refused_as_times_and_show_no_false_gap(panel, code):
    with pytest.raises(DataError, match="jump at each new year"):
        values("lag(x, 1, firm, t)", panel.assign(t=CODES[code][panel.t]))
    values("lag(x)", pd.DataFrame({"date": CODES[code], "x": 1.0}))


def test_dates_that_differ_between_units_are_named_as_the_cause(panel):
    ends = (2000 + panel.t).astype(str) + np.where(panel.firm < "c", "-06-30", "-12-31")
    with pytest.raises(DataError, match=r"usually 2 of those apart.*date\.dt\.year"):
        values("lag(x, by=firm, time=end)", panel.assign(end=pd.to_datetime(ends)))
