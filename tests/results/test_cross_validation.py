"""Cross-validation of panels and families, with any folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataError


def make_panel(firms, years):
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(firms * years), years)
    effects = 5 * rng.normal(size=firms)[firm] + year
    data = pd.DataFrame(rng.normal(size=(len(firm), 2)) + effects[:, None] / 5, columns=[*"ab"])
    data = data.assign(firm=firm, year=year, w=rng.uniform(0.5, 2, len(firm)))
    return data.assign(y=data.a + effects + rng.normal(size=len(firm)) / np.sqrt(data.w))


def by_hand(formula, data, splits, options, fit_options):
    """Every tested row, with its prediction and the log score of its fold."""
    parts = []
    for train, test in splits:
        fit = BayesVarSel.from_formula(formula, data.iloc[train], **options).fit(**fit_options)
        new = data.iloc[test]
        parts.append(new.assign(predicted=fit.predict(new), log_score=fit.log_score(new)))
    return pd.concat(parts)


@pytest.mark.parametrize("effects", ["", "| firm + year"])
def test_a_row_counts_as_often_as_it_is_tested(effects):
    data, rows = make_panel(12, 8), np.arange(96)
    splits = [(np.delete(rows, test), test) for test in (rows[::7], rows[:70:5])]
    formula, options = f"y ~ a + offset(b) {effects}", {"cov_type": "nonrobust"}
    scores = BayesVarSel.from_formula(formula, data).cross_validate(folds=splits, **options)
    tested = by_hand(formula, data, splits, {}, options)
    rmse = np.sqrt(np.mean((tested.y - tested.predicted) ** 2))
    assert_allclose(scores.loc["bma", ["rmse", "log_score"]], [rmse, tested.log_score.mean()], 1e-6)


def test_whole_clusters_are_scored_within_their_levels_in_either_spelling():
    data = make_panel(100, 3)
    absorbed = BayesVarSel.from_formula("y ~ a + b | firm + year", data, weights="w")
    explicit = BayesVarSel.from_formula(
        "y ~ a + b", data, always=["C(firm)"], absorb="year", weights="w"
    )
    scores = absorbed.cross_validate(folds=3, rng=0)
    assert_allclose(explicit.cross_validate(folds=3, rng=0), scores, 1e-6)
    # The errors have variance 1 at weight 1, and the effects are several times larger.
    assert_allclose(scores.rmse * np.sqrt(data.w.mean()), 1, atol=0.1)
    assert_allclose(scores.coverage, 0.95, atol=0.03)


def test_each_cluster_can_be_a_fold_beside_year_effects():
    model = BayesVarSel.from_formula("y ~ a + b | firm + year", make_panel(10, 20), weights="w")
    assert_allclose(model.cross_validate(folds=10, rng=0).coverage, 0.95, atol=0.04)


def test_a_fold_may_make_singletons():
    data, rows = make_panel(15, 3), np.arange(45)
    model = BayesVarSel.from_formula("y ~ a + b | firm", data)
    scores = model.cross_validate(folds=[(rows[2:], rows[:2])], cov_type="HC1")
    assert_allclose(scores, model.cross_validate(folds=[(rows[3:], rows[:2])], cov_type="HC1"))
    with pytest.raises(DataError, match="folds held out: Every row is alone in a level of 'firm'"):
        model.cross_validate(folds=[(rows[::3], rows[1::3])])


@pytest.mark.parametrize(("family", "loss"), [("logit", "brier"), ("poisson", "rmse")])
def test_a_family_has_its_own_scores(family, loss):
    data, rows = make_panel(12, 12), np.arange(144)
    data["y"] = (data.a + np.random.default_rng(1).logistic(size=144) > 1).astype(int)
    splits = [(rows[:100], rows[100:])]
    model = BayesVarSel.from_formula("y ~ a + b", data, family=family)
    tested = by_hand("y ~ a + b", data, splits, {"family": family}, {})
    squares = np.mean((tested.y - tested.predicted) ** 2)
    expected = {loss: squares if loss == "brier" else np.sqrt(squares)}
    expected["log_score"] = tested.log_score.mean()
    assert model.cross_validate(folds=splits).loc["bma"].to_dict() == pytest.approx(expected, 1e-4)


def test_a_family_cannot_predict_the_effects_of_held_out_levels():
    data = make_panel(12, 12).assign(y=np.arange(144) % 5)
    model = BayesVarSel.from_formula("y ~ a", data, always="C(firm)", family="poisson")
    with pytest.raises(DataError, match=r"holds out whole levels of 'C\(firm\)'"):
        model.cross_validate(folds=3)


def test_a_fold_with_an_empty_side_is_skipped_or_explained():
    model, rows = BayesVarSel.from_formula("y ~ a + b", make_panel(10, 4)), np.arange(40)
    sound, untested = (rows[:30], rows[30:]), (rows, rows[:0])
    pd.testing.assert_frame_equal(
        model.cross_validate(folds=[sound, untested]), model.cross_validate(folds=[sound])
    )
    with pytest.raises(DataError, match="Fold 2 must train"):
        model.cross_validate(folds=[sound, untested[::-1]])
    with pytest.raises(DataError, match="No fold tests"):
        model.cross_validate(folds=[untested])


class Recorded:
    """Trains on the groups before 2002."""

    def split(self, X, y, groups):
        self.groups = groups
        yield np.flatnonzero(groups < 2002), np.flatnonzero(groups >= 2002)


def test_any_splitter_gets_the_values_of_the_groups():
    data, splitter = make_panel(10, 4).eval("year = year + 2000"), Recorded()
    data.loc[0, "a"] = np.nan
    model = BayesVarSel.from_formula("y ~ a + b | year", data, cluster="firm")
    for groups in data.year, data.year.to_numpy(), "year":
        model.cross_validate(folds=splitter, groups=groups)
        assert splitter.groups.tolist() == data.year[1:].tolist()


def test_a_splitter_keeps_clusters_whole_unless_it_is_ordered_or_fixed():
    splitters = pytest.importorskip("sklearn.model_selection")
    data = make_panel(12, 6).sort_values("year", kind="stable")
    model, firms = BayesVarSel.from_formula("y ~ a + b", data, cluster="firm"), data.firm.to_numpy()

    def assert_as(splitter, splits):
        assert_allclose(model.cross_validate(folds=splitter), model.cross_validate(folds=[*splits]))

    shuffled = splitters.KFold(3, shuffle=True, random_state=0)
    sides = shuffled.split(range(12))
    assert_as(shuffled, ([np.flatnonzero(np.isin(firms, s)) for s in pair] for pair in sides))
    for splitter in splitters.TimeSeriesSplit(2), splitters.PredefinedSplit(data.year % 2):
        assert_as(splitter, splitter.split(data))
    with pytest.raises(ValueError, match="KFold cannot split the 12 groups"):
        model.cross_validate(folds=splitters.KFold(20, shuffle=True))
    with pytest.raises(ValueError, match="StratifiedKFold cannot split the 72 rows"):
        model.cross_validate(folds=splitters.StratifiedKFold(2))
    with pytest.raises(ValueError, match="PredefinedSplit"):
        model.cross_validate(folds=np.arange(72) % 3)
