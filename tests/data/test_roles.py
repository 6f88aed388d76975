import pickle

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesvs import DataError, FormulaError
from bayesvs.data.groups import singletons
from bayesvs.families import Family
from tests.reading import read_arrays, read_formula

LOGIT, POISSON = Family("logit"), Family("poisson")


@pytest.fixture
def panel():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=["y", "x", "d", "z"])
    return frame.assign(firm=[f"f{i // 5}" for i in range(60)], year=2000 + np.arange(60) % 5)


def same_groups(grouping, labels):
    return np.array_equal(pd.factorize(grouping.codes)[0], pd.factorize(np.asarray(labels))[0])


def names(terms):
    return [term.name for term in terms]


@pytest.mark.parametrize(
    "read",
    [
        lambda d: read_formula("y ~ . | firm + year", d),
        lambda d: read_formula("y ~ 0 + . | firm", d, absorb="year", always="firm"),
        lambda d: read_formula("y ~ .", d, absorb=["firm", "C(year)"]),
        lambda d: read_formula("y ~ .", d, absorb=d[["firm", "year"]].astype("category")),
        lambda d: read_formula("y ~ .", d.set_index(["firm", "year"]), absorb="firm + year"),
        lambda d: read_formula(
            "y ~ . | firm + year", d.assign(year=pd.to_datetime(d["year"].astype(str), format="%Y"))
        ),
        lambda d: read_formula("y ~ . | firm + year", d.assign(year=d["year"] + 2**60)),
        lambda d: read_arrays(d["y"], d.drop(columns="y"), absorb="firm + year"),
        lambda d: read_arrays(d["y"], d[["x", "d", "z"]], absorb=d[["firm", "year"]][::-1]),
        lambda d: read_arrays(d["y"], d[["x", "d", "z"]], absorb=d[["firm", "year"]].to_numpy()),
        lambda d: read_arrays(d["y"], d[["x", "d", "z"]], absorb=[list(d["firm"]), d["year"]]),
    ],
)
def test_every_way_to_absorb_gives_the_same_groups(panel, read):
    variables = read(panel)
    assert variables.column_names == ("Intercept", "x", "d", "z")
    firms, years = variables.absorbed
    assert (firms.n_levels, years.n_levels) == (12, 5)
    assert same_groups(firms, panel["firm"]) and same_groups(years, panel["year"])


def test_singletons_go_repeatedly_and_teach_no_transform(panel):
    chain = pd.DataFrame({"firm": ["new", "new", "f0"], "year": [1990, 1991, 1991]})
    data = pd.concat([panel, chain.assign(y=1.0, x=50.0)], ignore_index=True)
    variables = read_formula("y ~ center(x) | firm + year", data)
    assert (variables.n_singletons, variables.n_dropped, len(variables.endog)) == (3, 0, 60)
    assert variables.exog[:, 1] == pytest.approx(panel["x"] - panel["x"].mean())
    coded = variables.encoder.rows(data)
    assert np.isnan(coded.exog[:, 1]).tolist() == [False] * 60 + [True] * 3
    for codes, grouping in zip(coded.levels, variables.absorbed, strict=True):
        assert np.array_equal(codes[:60], grouping.codes)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=25))
def test_singletons_equal_dropping_round_by_round(rows):
    left = frame = pd.DataFrame(rows)
    for _ in rows:
        left = left[np.all([left[c].duplicated(keep=False) for c in left], axis=0)]
    assert sorted(singletons(list(frame.to_numpy().T))) == sorted({*frame.index} - {*left.index})


def test_absorbed_cells_are_found_in_new_data_after_pickling(panel):
    data = panel.assign(late=panel["year"] > 2002)
    data = data[(data["firm"] != "f0") | ~data["late"]]
    variables = read_formula("y ~ x | firm:late", data)
    encoder = pickle.loads(pickle.dumps(variables.encoder))
    assert np.array_equal(encoder.rows(data[::-1]).levels[0], variables.absorbed[0].codes[::-1])
    with pytest.raises(DataError, match="firm = 'f0' with late = True"):
        encoder.rows({"x": 0, "firm": "f0", "late": True})
    with pytest.raises(DataError, match="unknown level 'f99'"):
        encoder.rows({"x": 0, "firm": "f99", "late": True})


def test_effects_given_as_arrays_are_asked_for_again(panel):
    variables = read_arrays(panel["y"], panel[["x"]].to_numpy(), absorb=panel["firm"].to_numpy())
    with pytest.raises(DataError, match="absorb="):
        variables.encoder.rows([[0.0]])
    [codes] = variables.encoder.rows([[0.0]], absorb=["f3"]).levels
    assert codes[0] == variables.absorbed[0].codes[15]


def test_the_dot_skips_every_role_and_their_gaps_drop_rows(panel):
    data = panel.assign(o=1.5, p=np.arange(60.0))
    for row, name in enumerate(["firm", "z", "o", "p"]):
        data.loc[row, name] = None
    variables = read_formula(
        "y ~ . + offset(2 * p)", data, treatment="d", instruments="z", cluster="firm", offset="o"
    )
    assert names(variables.terms) == ["x", "year"] and variables.n_dropped == 4
    assert variables.offset == pytest.approx(1.5 + 2 * data["p"][4:])
    assert variables.instruments[:, 0] == pytest.approx(data["z"][4:])
    assert same_groups(variables.clusters[0], data["firm"][4:])


def test_a_factor_instrument_takes_the_contrasts_that_are_left(panel):
    variables = read_formula("y ~ x", panel, treatment="d", instruments="C(year)")
    assert variables.instrument_names == tuple(f"C(year)[T.{y}]" for y in range(2001, 2005))
    assert np.array_equal(variables.instruments, pd.get_dummies(panel["year"]).iloc[:, 1:])
    given = read_arrays(panel["y"], panel[["x", "d"]], treatment="d", instruments=panel[["z"]])
    assert given.instrument_names == ("z",) and names(given.terms) == ["x"]


def test_offset_and_exposure_in_new_data(panel):
    data = panel.assign(y=np.arange(60) % 3, t=np.arange(1.0, 61))
    for exposure in "t", data["t"]:
        variables = read_formula("y ~ x", data, family=POISSON, exposure=exposure, offset="z")
        assert variables.offset == pytest.approx(np.log(data["t"]) + data["z"])
        assert variables.encoder.rows(data).offset == pytest.approx(variables.offset)
    assert variables.encoder.rows(data, exposure=1).offset == pytest.approx(data["z"])
    with pytest.raises(DataError, match="not positive"):
        variables.encoder.rows(data.assign(t=0))

    # The log keeps the column's name, but is not that column.
    encoder = read_formula("y ~ x", data, family=POISSON, offset=np.log(data["t"])).encoder
    with pytest.raises(DataError, match="pass offset="):
        encoder.rows(data)
    assert encoder.rows(data[:2], offset=[3, 4]).offset.tolist() == [3, 4]
    assert encoder.rows(data, with_offset=False).offset is None


def test_a_grouped_response_is_a_share_of_its_trials():
    data = pd.DataFrame({"s": [1, 0, 0, 4], "n": [4, 0, 2, 5], "x": [1.0, 2, 3, 4]})
    for variables in (
        read_arrays(np.column_stack([data.s, data.n - data.s]), data[["x"]], family=LOGIT),
        read_formula("cbind(s, n - s) ~ .", data, family=LOGIT),
    ):
        assert variables.endog.tolist() == [0.25, 0, 0.8] and variables.trials.tolist() == [4, 2, 5]
        assert names(variables.terms) == ["x"]
    assert variables.encoder.endog(data) == pytest.approx([0.25, np.nan, 0, 0.8], nan_ok=True)
    assert variables.encoder.rows(data).trials.tolist() == [4, 0, 2, 5]
    assert variables.encoder.rows(data[["x"]]).trials is None


def test_always_factors_are_the_terms_of_factors_alone(panel):
    variables = read_formula("y ~ x", panel, always="firm + z + C(year) + firm:d")
    assert [(f.name, f.n_levels) for f in variables.always_factors] == [
        ("firm", 12),
        ("C(year)", 5),
    ]


@pytest.mark.parametrize("index", ["plain", "shuffled", "panel", "repeated", "filtered"])
def test_outside_labels_line_up_on_any_index(panel, index):
    whole = panel.assign(x=panel["x"].mask(panel.index % 7 == 0), g=panel["firm"])
    data = {
        "plain": whole,
        "shuffled": whole.sample(frac=1, random_state=0),
        "panel": whole.set_index(["firm", "year"]),
        "repeated": whole.set_index("year"),
        "filtered": whole[whole["year"] > 2000],
    }[index]
    variables, used = read_formula("y ~ x", data), data.dropna()["g"]
    forms = [data["g"], data["g"].to_numpy(), used, list(used), data[["g"]]]
    if index != "repeated":
        forms.append(data["g"].iloc[::-1])
    forms.append(whole["g"] if index == "shuffled" else data["g"].reset_index(drop=True))
    for labels in forms:
        [grouping] = variables.groupings(labels, "groups")
        assert np.array_equal(grouping.codes, pd.factorize(used, sort=True)[0])
    assert len(variables.groupings([data["g"], data["d"] > 0], "groups")) == 2


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.arange(59), "59 values"),
        (pd.Series(np.arange(60), np.arange(60) + 5), "index of groups"),
        ([None] + [1] * 59, "missing in row 0"),
        ("firm", "none of the model's groups"),
    ],
)
def test_labels_that_do_not_line_up(panel, labels, cause):
    with pytest.raises(DataError, match=cause):
        read_formula("y ~ x", panel).groupings(labels, "groups")


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"cluster": np.ones(60)}, "one cluster"),
        ("y ~ x", {"cluster": [1, 2] * 20}, "cluster has 40 values"),
        ("y ~ x", {"cluster": ["a", "b"] * 20}, "cluster has 40 values"),
        ("y ~ x", {"cluster": "firm + year + z"}, "one or two"),
        ("y ~ x", {"cluster": "frim"}, "Did you mean 'firm'"),
        ("y ~ lag(x) | firm", {}, "across the groups"),
        ("y ~ x | firm:year", {}, "use up the rows"),
        ("y ~ x | firm:z", {}, "'z' holds measurements"),
        ("y ~ x", {"cluster": ["a", "a ", "b"] * 20}, "stray spaces"),
        ("y ~ x", {"instruments": [], "treatment": "d"}, "too few instruments"),
        ("y ~ x", {"instruments": "z"}, "need treatment="),
        ("y ~ x", {"instruments": "z", "treatment": "C(year)"}, "too few instruments"),
        ("y ~ x + z", {"instruments": "z", "treatment": "d"}, "must be excluded"),
        ("y ~ x * d", {"instruments": "z", "treatment": "d"}, "'x:d' is made from the treatment"),
        ("y ~ x", {"instruments": "exp(y)", "treatment": "d"}, "among the instruments"),
        ("I(y > 0) ~ x | firm", {"family": LOGIT}, r"always='C\(firm\)'"),
        ("I(y > 0) ~ x", {"family": LOGIT, "always": "firm"}, "5.0 rows to a level"),
        ("year ~ x", {"family": POISSON, "instruments": "z", "treatment": "d"}, "linear model"),
        ("year ~ x", {"family": POISSON, "exposure": "z"}, "'z' is not positive"),
        ("year ~ x", {"exposure": "z"}, "is for counts"),
        ("year ~ x", {"family": LOGIT}, "from 0 to 1"),
        ("y ~ x", {"family": POISSON}, "negative"),
        ("y ~ x", {"offset": "firm"}, "an offset must be numeric"),
        ("cbind(year, y) ~ x", {"family": LOGIT}, "negative count"),
        ("cbind(year, y) ~ x", {}, "family='logit'"),
        ("answer ~ x", {}, r"I\(answer == 'yes'\) ~"),
        ("C(answer) ~ x", {"family": LOGIT}, "which is the event"),
        ("y ~ x", {"always": "offset(z)"}, "offset="),
    ],
)
def test_bad_roles_are_refused_with_their_cause(panel, formula, options, cause):
    with pytest.raises((DataError, FormulaError), match=cause):
        read_formula(formula, panel.assign(answer=["yes", "no"] * 30), **options)


@pytest.mark.parametrize("n_levels", [5_000, 25_000])
def test_gigabytes_of_dummies_point_to_absorb(n_levels):
    rows = np.arange(100_000)
    data = {"y": rows % 7, "x": rows % 11, "firm": rows % n_levels}
    with pytest.raises(DataError, match="pass absorb="):
        read_formula("y ~ x", data, always="C(firm)")


@pytest.mark.parametrize(
    "strip",
    [pd.Index, pd.Categorical, lambda s: {"g": list(s)}, lambda s: pl.DataFrame({"g": list(s)})],
)
def test_labels_without_an_index_go_by_position(panel, strip):
    data = panel.sample(frac=1, random_state=0)
    variables = read_formula("y ~ x", data, cluster=strip(data["firm"]))
    assert same_groups(variables.clusters[0], data["firm"])
    assert same_groups(variables.groupings(strip(data["firm"]), "groups")[0], data["firm"])


def test_what_is_absorbed_gets_no_dummies_under_any_spelling(panel):
    formula = "y ~ C(firm) + I(d > 0) * factor(year) | firm + year"
    variables = read_formula(formula, panel, always="C(year)")
    assert [len(term.columns) for term in variables.flat_terms + variables.terms] == [1, 0, 1, 0, 4]
    options = {"treatment": "d", "instruments": "I(z > 0):C(year)"}
    assert len(read_formula("y ~ x | year", panel, **options).instrument_names) == 5


def test_an_array_offset_adds_to_the_formulas(panel):
    encoder = read_formula("y ~ x + offset(z)", panel, offset=np.ones(60)).encoder
    assert encoder.rows(panel, offset=2).offset == pytest.approx(panel["z"] + 2)


def test_patsys_two_columns_are_not_successes_and_failures(panel):
    with pytest.raises(DataError, match="column that is the event"):
        read_arrays(*patsy.dmatrices("I(y > 0) ~ x", panel), family=LOGIT)
