"""The simulation study: Table 2 of Dey, Ishwaran and Rao, and studies of the user's own."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesvs import priors
from bayesvs.simulation import Fit, Scenario, breiman

KEYS = ["scenario", "procedure", "metric"]


def test_a_small_run_of_table_2():
    reference = pd.read_csv(Path(__file__).parent / "reference" / "table2.csv")
    table = breiman(replications=60, rng=0, n_jobs=1).merge(reference, on=KEYS)
    assert len(table) == 160
    # The reference's spread, from 4,000 replications, is surer than that of so few.
    gaps = (table.value - table.recomputed) / (table.recomputed_se * np.sqrt(4000 / 60 + 1))
    assert gaps.abs().max() < 4
    assert (table.se / table.recomputed_se).median() == pytest.approx(np.sqrt(4000 / 60), rel=0.1)


def test_the_metrics_of_fixed_choices():
    procedures = {
        "mixed": lambda model, rng: ["x1", "x3", "x4"],
        "none": lambda model, rng: (),
        "all": lambda model, rng: model.terms,
        "one": lambda model, rng: "x2",
    }
    scenario = Scenario([1, 2, 0, 0, 0], n=20, orthogonal=True)
    table = breiman({"mine": scenario}, procedures, replications=200, rng=0).set_index(KEYS)
    values = table.value["mine"].unstack().loc[list(procedures)]
    np.testing.assert_allclose(values.fdr, [2 / 3, 0, 3 / 5, 0])
    np.testing.assert_allclose(values.fnr, [1 / 2, 2 / 5, 0, 1 / 4])
    np.testing.assert_allclose(values.total_risk, [3, 2, 3, 1])
    # The noise, the squared coefficients left out, and 1/n for each one estimated.
    expected = 1 + np.array([4, 5, 0, 1]) + np.array([4, 1, 6, 2]) / 20
    np.testing.assert_allclose(values.pe, expected, atol=0.05)


def test_the_ways_to_name_a_procedure_agree():
    prior = priors.SpikeSlab(10)
    procedures = {
        "name": "rescaled_10",
        "prior": prior,
        "pair": (prior, priors.Uniform()),
        "fit": Fit(prior),
        "function": lambda model, rng: model.fit(prior).hpm,
    }
    table = breiman("B", procedures, replications=4, rng=1)
    assert (table.groupby("metric").value.agg(np.ptp) < 1e-12).all()


def test_a_cell_does_not_depend_on_what_else_is_run():
    alone = breiman(["B"], ["rescaled_estimated"], replications=3, rng=2)
    among = breiman(["A", "B"], ["aic", "rescaled_estimated"], replications=3, rng=2)
    np.testing.assert_allclose(among.tail(4).value, alone.value)


def test_a_scenario_of_the_users_own_may_be_wide():
    def wide(rng):
        return rng.normal(size=(30, 40)), 5 * np.eye(40)[0]

    procedures = {"median": Fit(priors.Robust(), priors.Bernoulli(1e-5), pick="median_model")}
    table = breiman({"wide": wide}, procedures, replications=2, rng=0).set_index("metric")
    assert table.value["total_risk"] == 0


def test_a_scenario_has_the_correlation_and_fit_that_it_states():
    X, beta = Scenario([1, 0, 2], n=20_000, rho=-0.6, rsquared=0.75)(np.random.default_rng(0))
    np.testing.assert_allclose(np.corrcoef(X.T)[0], [1, -0.6, 0.36], atol=0.03)
    assert np.mean((X @ beta) ** 2) == pytest.approx(3)
    assert beta[2] / beta[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scenarios": ["C"]}, "scenarios must be one of"),
        ({"scenarios": []}, "scenarios must be a list"),
        ({"scenarios": Scenario([1])}, "scenarios must be a list"),
        ({"scenarios": [Scenario([1])]}, "a dict of your own"),
        ({"scenarios": [["A"]]}, "a dict of your own"),
        ({"scenarios": {"s": lambda rng: np.ones((9, 2))}}, "a coefficient for each column"),
        ({"scenarios": {"s": lambda rng: (np.eye(9), [1])}}, "a coefficient for each column"),
        ({"scenarios": {"s": lambda rng: (np.ones((9, 1)), [1])}}, "no constant column"),
        ({"procedures": ["lasso"]}, "procedures must be one of"),
        ({"procedures": [priors.BIC()]}, "a dict of your own"),
        ({"procedures": {"p": lambda model, rng: [0, 1]}}, "must return terms"),
        ({"procedures": {"p": lambda model, rng: None}}, "must return terms"),
        ({"replications": 1}, "replications must be"),
        ({"rng": "seed"}, "rng must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        breiman(**{"scenarios": ["A"], "procedures": ["bic"], "replications": 2} | arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"coefficients": []},
        {"coefficients": 3},
        {"coefficients": [1, np.nan]},
        {"rsquared": 0.5, "coefficients": [0, 0]},
        {"rho": 1},
        {"n": 2},
    ],
)
def test_bad_scenarios(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        Scenario(**{"coefficients": [1, 0]} | arguments)
