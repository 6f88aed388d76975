"""Enumeration and the best-subset search against the oracle, for every kind of design and prior."""

import oracle
import pytest

from bayesvs import BayesVarSel, priors
from bayesvs.linear import wide_terms
from bayesvs.linear.enumeration import engine, lowest, subtree, tree_tasks

pytestmark = pytest.mark.filterwarnings("ignore::bayesvs.DataWarning")

TERMS = ("a", "b", "g", "c", "a:b")
FORMULA = f"y ~ {' + '.join(TERMS)}"


def by_term(*values):
    return dict(zip(TERMS, values, strict=True))


PRIORS = [
    *(priors.GPrior(g) for g in ("n", "ric", "bric", 4.5)),
    priors.Robust(),
    priors.ZellnerSiow(),
    priors.HyperG(),
    priors.HyperGN(4),
    priors.Intrinsic(),
    priors.EmpiricalBayes("local"),
    priors.EmpiricalBayes("global"),
    priors.BIC(),
    priors.AIC(),
    priors.MitchellBeauchamp(2),
    priors.MitchellBeauchamp(by_term(1, 30, 2, 0.5, 4)),
    priors.SpikeSlab(),
    priors.SpikeSlab(0.5, rescaled=False, sigma2=1.3),
    priors.SpikeSlab(by_term(1, 100, 10, 1e-3, 1e6)),
]
# One for each way through the kernel: fixed shrinkage, varying shrinkage, ridge, determinant.
KINDS = [
    priors.GPrior(),
    priors.EmpiricalBayes(),
    priors.SpikeSlab(10, sigma2=1.0),
    priors.MitchellBeauchamp(3),
]
DESIGNS = {
    "plain": ("y ~ a + b + c + d + e", {}),
    "one term": ("y ~ a", {}),
    "factors": ("y ~ a + g + h + site", {}),
    "interactions": ("y ~ a * b * h + g", {}),
    "powers": ("y ~ a + I(a^2) + I(a^3) + g * b", {}),
    "no heredity": ("y ~ a * b + g * h", {"heredity": False}),
    "always": ("y ~ a * b + c + h", {"always": ["a", "g"]}),
    "weights": ("y ~ a + b + g + c", {"weights": "w", "always": ["d"]}),
    "no intercept": ("y ~ 0 + a + b + g + c", {}),
    "duplicate": ("y ~ a + b + twin + c", {}),
    "dummy trap": ("y ~ g0 + a + g1 + g2", {}),
    "overlapping sets": ("y ~ a + b + c + ab + bc + twin", {}),
    "nested factors": ("y ~ site + a + region", {}),
    "factor and its dummy": ("y ~ g + g1 + a", {}),
    "empty cell": ("y ~ g * sparse + a", {}),
    "empty cell, no heredity": ("y ~ g * sparse + a", {"heredity": False}),
    "constant": ("y ~ a + one + b + twin + c", {"always": ["a"]}),
    "few rows": ("y ~ a + b + c + d + e + g + w", {"subset": range(8)}),
    "few rows, dependent": ("y ~ d + a + e + b + w + g + c + ab + bc", {"subset": range(8)}),
    "four rows": ("y ~ a + b + c + d", {"subset": range(4)}),
}


# The settings that send a small problem each of the ways that a large one goes.
ROUTES = {
    "one task": [],
    "many tasks": [
        (engine, "FEW_MODELS", 0),
        (tree_tasks, "FEW_MODELS", 0),
        (tree_tasks, "_TASK_COST", 3000),
        (subtree, "LANES", 4),
        (subtree, "_SIFT_COLUMNS", 1),
        (subtree, "_PRUNE_COLUMNS", 1),
    ],
    "listed": [(subtree, "_WORK_FLOATS", 1)],
    "projected": [(wide_terms, "_WIDE_COLUMNS", 2)],
}


def assert_every_route_agrees(model, prior, model_prior=None, max_size=None, **options):
    truth = None
    for route, settings in ROUTES.items():
        if route == "projected" and model.design.widths.max() == 1:
            continue
        with pytest.MonkeyPatch.context() as patch:
            for setting in settings:
                patch.setattr(*setting)
            results = model.fit(prior, model_prior, max_size=max_size, **options)
            truth = truth or oracle.solve(model, prior, results.model_prior, max_size)
            oracle.assert_agrees(results, truth=truth)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_priors(mixed_frame, prior):
    model = BayesVarSel.from_formula(FORMULA, mixed_frame, always=["d"], weights="w")
    oracle.assert_agrees(model.fit(prior))


@pytest.mark.parametrize("name", DESIGNS)
def test_designs(mixed_frame, name):
    formula, options = DESIGNS[name]
    model = BayesVarSel.from_formula(formula, mixed_frame, **options)
    for prior in KINDS:
        assert_every_route_agrees(model, prior, method="enumerate")


@pytest.mark.parametrize("max_size", [None, 0, 2])
@pytest.mark.parametrize("name", DESIGNS)
def test_best_subsets(mixed_frame, monkeypatch, name, max_size):
    formula, options = DESIGNS[name]
    model = BayesVarSel.from_formula(formula, mixed_frame, **options)
    oracle.assert_best_subsets(model.fit(max_size=max_size), max_size)
    if max_size != 0:  # Again by branch and bound alone, with any factors projected out.
        monkeypatch.setattr(lowest, "MAX_TERMS", 0)
        monkeypatch.setattr(wide_terms, "_WIDE_COLUMNS", 2)
        oracle.assert_best_subsets(model.fit(max_size=max_size), max_size)


@pytest.mark.parametrize(
    ("model_prior", "max_size"),
    [
        (priors.Uniform(), 0),
        (priors.Uniform(), 1),
        (priors.Uniform(), 99),
        (priors.Bernoulli(0), None),
        (priors.Bernoulli(1), None),
        (priors.Bernoulli(0.2), 3),
        (priors.Bernoulli(by_term(0.9, 0.1, 0.5, 0.5, 0.7)), None),
        (priors.Bernoulli(by_term(0.5, 0, 1, 0.3, 0.5)), None),
        (priors.Bernoulli(by_term(0.5, 0.2, 0.4, 0.3, 1)), 4),
        (priors.BetaBinomial(2, 7), 3),
        (priors.BetaBinomial.with_mean_size(1.5), None),
        (priors.BySize([0, 2, 0, 1, 3, 0]), None),
        (priors.BySize([0, 0, 0, 0, 0, 1]), None),
    ],
    ids=str,
)
def test_model_priors_and_size_limits(mixed_frame, model_prior, max_size):
    model = BayesVarSel.from_formula(FORMULA, mixed_frame)
    for prior in priors.EmpiricalBayes(), priors.SpikeSlab():
        assert_every_route_agrees(model, prior, model_prior, max_size)


@pytest.mark.parametrize(
    ("model_prior", "max_size"),
    [
        (priors.Uniform(), 0),
        (priors.Bernoulli(1), None),
        (priors.Bernoulli(by_term(0.5, 0.2, 0.4, 0.3, 1)), 4),
        (priors.BySize([0, 2, 0, 1, 3, 0]), None),
    ],
    ids=str,
)
def test_a_global_g_heeds_the_model_prior_and_the_size_limit(mixed_frame, model_prior, max_size):
    model, prior = BayesVarSel.from_formula(FORMULA, mixed_frame), priors.EmpiricalBayes("global")
    oracle.assert_agrees(model.fit(prior, model_prior, max_size=max_size), max_size)


@pytest.mark.parametrize(
    ("model_prior", "max_size"),
    [
        (priors.Bernoulli(1), None),
        (priors.BySize([0, 0, 0, 1]), None),
        (priors.BySize([0, 0, 1, 0]), 1),
    ],
    ids=str,
)
def test_a_model_prior_that_leaves_no_model_is_refused(mixed_frame, model_prior, max_size):
    model = BayesVarSel.from_formula("y ~ a + b + twin", mixed_frame)
    with pytest.raises(ValueError, match="model_prior"):
        model.fit(None, model_prior, max_size=max_size)
