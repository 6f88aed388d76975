"""The contract for errors and warnings: each message names the column, the cause and the mend.

Every case lists the phrases that its message must hold.
"""

import os
import subprocess
import sys
import traceback
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from bayesvs import (
    BayesVarSel,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FormulaError,
    load,
    priors,
)

from_formula, from_arrays = BayesVarSel.from_formula, BayesVarSel


def predict(model, new):
    return model.fit().predict(new)


N = 40
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "age": rng.uniform(20, 60, N),
        "x": rng.uniform(1, 2, N),
        "k": np.arange(N) % 4,
        "g": ["a", "b", "c", "b", "a"] * (N // 5),
    }
)
X = DATA[["age", "x"]]


def cycle(*values):
    return [values[row % len(values)] for row in range(N)]


def wide(n_columns):
    return pd.DataFrame(rng.normal(size=(N, n_columns))).add_prefix("v").assign(y=DATA.y)


@contextmanager
def refused(error, phrases):
    with pytest.raises(error) as caught:
        yield
    for phrase in phrases:
        assert phrase in str(caught.value)
    assert "".join(traceback.format_exception(caught.value)).count("Traceback") == 1


@pytest.mark.parametrize(
    ("formula", "phrases"),
    [
        ("y ~ x^2", ["'x^2'", "I(x^2)"]),
        ("y ~ age + log(x)**2", ["I(log(x)**2)"]),
        ("y ~ x*x", ["I(x*x)"]),
        ("y ~ (x - 1)^2", ["I((x - 1)^2)"]),
        ("y ~ (x + age)^0.5", ["whole number", "I((x + age)^0.5)"]),
        ("y ~ x/100", ["number 100", "I(x/100)"]),
        ("y ~ 1/x", ["I(1/x)"]),
        ("y ~ x + 2019", ["not a term", "`2019`"]),
        ("y ~ 'x'", ["not a term", "`x`"]),
        ("y ~ age + x > 1", ["unclear", "I()"]),
        ("y ~ I(1 < x < 2)", ["chained", "&"]),
        ("y ~ x + (1 | g)", ["random effects", "y ~ x | group"]),
        ("y ~ y + x", ["'y'", "among the predictors", "out"]),
        ("log(age) ~ x + x:age", ["'log(age)'", "among the predictors"]),
        ("y + age ~ x", ["two responses", "I(y + age)"]),
        ("poly(y, 2) ~ x", ["several columns", "one at a time"]),
        ("y ~ agee", ["no column 'agee'", "Did you mean 'age'"]),
        ("y ~ . - Age", ["no column 'Age'", "Did you mean 'age'"]),
        ("y ~ . - log(agee)", ["Did you mean 'age'"]),
        ("y ~ log(agee)", ["Did you mean 'age'"]),
        ("Y ~ x", ["no column 'Y'", "Did you mean 'y'"]),
        ("y ~ x.2", ["no column 'x.2'"]),
        ("y ~ sqr(x)", ["no function 'sqr'", "Did you mean 'sqrt'"]),
        ("y ~ c(g)", ["'c(g)'", "C()"]),
        ("y ~ log(.)", ["'.'", "Name a column"]),
        ("y ~ mean(x)", ["'mean(x)'", "each row"]),
        ("y ~ I(k == c(1, 2))", ["list", "%in%"]),
        ("y ~ poly(x, age, 2)", ["'poly(x, age, 2)'", "arguments"]),
        ("y ~ poly(x, 1000000, raw=TRUE)", ["1,000,000 columns", "20,000"]),
        ("y ~ relevel(g, ref='z')", ["'z'", "'a', 'b', 'c'"]),
        ("y ~ C(k, Treatment(7))", ["reference level 7", "0, 1, 2, 3"]),
        ("y ~ C(g, 'Sum')", ["contrast", "Helmert"]),
        ("y ~ median income", ["'income'", "backticks"]),
        ("y ~ `x", ["never closed"]),
        ("y ~ data$x", ["'$'", "column alone"]),
        ("y ~ log(x", ["')'"]),
        ("y ~ x +", ["a term should come"]),
        ("y ~ x ~ age", ["'~' is out of place"]),
        pytest.param("y ~ " + "(" * 2000, ["nests"], id="deep"),
        ("~ x", ["no response", "y ~"]),
        ("y = x", ["no response", "y ~"]),
        (None, ["formula must be text"]),
    ],
)
def test_bad_formula(formula, phrases):
    with refused(FormulaError, phrases):
        from_formula(formula, DATA)


@pytest.mark.parametrize(
    ("column", "phrases"),
    [
        (cycle("1,5", "2,25"), ["mostly numbers", "'1,5'", "decimal=", "C(z)"]),
        (cycle("12%", "7%"), ["mostly numbers", "'12%'"]),
        (cycle("$1,200.50", "(300)"), ["mostly numbers"]),
        (cycle("1", "2", "n/a"), ["mostly numbers", "'n/a'", "na_values="]),
        (cycle(1.5, 2, "."), ["mostly numbers", "'.'"]),
        (cycle(*(f"{kg} kg" for kg in range(60, 80))), ["mostly numbers", "'60 kg'"]),
        (pd.Categorical(cycle(1, 2, 3, "refused")), ["'refused'", "convert_categoricals=False"]),
        (cycle("2020-01-31", "2020-02-29"), ["dates", "year", "C(z)"]),
        (cycle("31jan2020", "Feb 29, 2020"), ["dates"]),
        (pd.date_range("2020", periods=N), ["dates"]),
        (pd.date_range("2020", periods=N).date, ["dates"]),
        (pd.period_range("2020", periods=N, freq="M"), ["dates"]),
        (pd.to_timedelta(DATA.k, unit="D"), ["dates or times"]),
        ([f"p{row}" for row in range(N)], ["40 levels in 40 rows", "- z", "C(z)"]),
        (cycle("a", "a ", "b"), ["'a' and 'a '", "strip"]),
        (cycle("caf\xe9", "cafe\u0301", "b"), ["encoding", "replace"]),
        (cycle(1, 2, 3, np.inf), ["infinite", "10 rows, first 3", "NaN"]),
        (cycle([1], [2]), ["neither", "Convert"]),
        (cycle(1j, 2), ["neither", "Convert"]),
        (np.nan, ["No rows are left", "40 in 'z'", "leave"]),
        (None, ["No rows are left"]),
    ],
)
def test_bad_column(column, phrases):
    data = DATA.assign(z=column)
    with refused(DataError, ["'z'", *phrases]):
        from_formula("y ~ .", data)
    with refused(DataError, ["'z'", *phrases]):
        from_arrays(data.y, data.drop(columns="y"))


@pytest.mark.parametrize("column", [cycle("1,5", "2"), cycle(*pd.date_range("2020", periods=3))])
def test_c_says_that_a_factor_is_meant(column):
    from_formula("y ~ C(z)", DATA.assign(z=column))


@pytest.mark.parametrize(
    ("formula", "data", "phrases"),
    [
        ("y ~ log(k)", DATA, ["'log(k)'", "infinite", "log of zero"]),
        ("y ~ center(x / k)", DATA, ["'center(x / k)'", "infinite"]),
        ("log(k) ~ x", DATA, ["'log(k)'", "infinite"]),
        ("y ~ x:age", DATA.assign(x=DATA.x * 1e200, age=1e200), ["'x:age'", "infinite"]),
        ("y ~ log(-x)", DATA, ["No rows are left", "'log(-x)'"]),
        ("y ~ log(z)", DATA.assign(z=cycle("1,5", "2")), ["'z'", "text", "to_numeric"]),
        ("y ~ np.log(z)", DATA.assign(z=cycle("1,5", "2")), ["'z'", "text", "to_numeric"]),
        ("y ~ I(z * 2)", DATA.assign(z=cycle("1", "2")), ["'z'", "text", "to_numeric"]),
        ("y ~ I(z == 1)", DATA.assign(z=cycle("1", "2")), ["'z'", "text with a number"]),
        ("y ~ as.numeric(g)", DATA.astype({"g": "category"}), ["'g'", "categories"]),
        ("y ~ poly(k, 4)", DATA, ["'poly(k, 4)'", "4 distinct values", "degree"]),
        ("y ~ C(g, levels=['a', 'b'])", DATA, ["'g'", "unknown level 'c'"]),
        ("g ~ x", DATA, ["'g'", "text", "response must be numeric"]),
        ("y ~ x", DATA.assign(y=3.0), ["'y'", "constant"]),
        ("y ~ x", DATA[:0], ["no rows"]),
        ("y ~ .", pd.concat([DATA, DATA.x], axis=1), ["Several columns", "'x'", "Rename"]),
        ("y ~ .", DATA.assign(Intercept=DATA.x), ["'Intercept'", "Rename"]),
        ("y ~ x", pd.concat({"top": DATA}, axis=1), ["2 levels", "Flatten"]),
        ("y ~ x", {"y": [1, 2, 3], "x": [1, 2]}, ["data", "same length"]),
        ("y ~ x", DATA.to_numpy(), ["data must be a DataFrame"]),
    ],
)
def test_bad_data(formula, data, phrases):
    with refused(DataError, phrases):
        from_formula(formula, data)


@pytest.mark.parametrize(
    ("data", "phrases"),
    [
        (DATA.rename(columns={"x": " x"}), ["' x'", "stray spaces", "strip"]),
        (pd.DataFrame({"y;x": ["1;2", "3;5"]}), ["'y;x'", "sep="]),
    ],
)
def test_why_a_column_is_absent(data, phrases):
    with refused(FormulaError, phrases):
        from_formula("y ~ x", data)


@pytest.mark.parametrize(
    ("options", "error", "phrases"),
    [
        ({"missing": "x"}, DataError, ["missing", "'drop' or 'raise'"]),
        ({"missing": "raise", "weights": cycle(1, None)}, DataError, ["'weights'", "'drop'"]),
        ({"weights": [1, 2]}, DataError, ["weights has 2 values", "40 rows"]),
        ({"weights": 2}, DataError, ["weights", "each row"]),
        ({"weights": cycle(1, -1)}, DataError, ["'weights'", "negative", "positive"]),
        ({"weights": cycle(1, np.inf)}, DataError, ["'weights'", "infinite"]),
        ({"weights": cycle("a")}, DataError, ["'weights'", "numeric"]),
        ({"weights": np.zeros(N)}, DataError, ["weights are zero"]),
        ({"weights": "agee"}, DataError, ["weights", "Did you mean 'age'"]),
        ({"weights": DATA.x.set_axis(range(1, N + 1))}, DataError, ["weights", "to_numpy"]),
        ({"weights": DATA.x.set_axis([0] * N)}, DataError, ["weights", "repeated"]),
        ({"always": ["agee"]}, FormulaError, ["'agee'", "Did you mean 'age'"]),
        ({"always": [1.5]}, FormulaError, ["always", "1.5"]),
        ({"treatment": "agee"}, FormulaError, ["Did you mean 'age'"]),
        ({"treatment": "x + age"}, FormulaError, ["treatment must be one term", "always"]),
    ],
)
def test_bad_argument(options, error, phrases):
    with refused(error, phrases):
        from_formula("y ~ x + age", DATA, **options)
    with refused(error, phrases):
        from_arrays(DATA.y, X, **options)


@pytest.mark.parametrize(
    ("options", "error", "phrases"),
    [
        ({"subset": [True, False]}, DataError, ["subset has 2 values", "40 rows"]),
        ({"subset": [3, 99]}, DataError, ["subset", "99"]),
        ({"subset": cycle(0, 1)}, DataError, ["subset == 1"]),
        ({"subset": "age > 30"}, DataError, ["subset", "boolean mask"]),
        ({"subset": DATA.x < 0}, DataError, ["subset selects no rows"]),
        ({"always": "0 + g"}, FormulaError, ["always", "intercept"]),
        ({"always": "."}, FormulaError, ["'.'", "Name the terms"]),
        ({"always": "y"}, FormulaError, ["'y'", "among the predictors"]),
        ({"always": "log(k - 0.5)", "missing": "raise"}, DataError, ["'log(k - 0.5)'", "missing"]),
    ],
)
def test_bad_formula_argument(options, error, phrases):
    with refused(error, phrases):
        from_formula("y ~ x", DATA, **options)


@pytest.mark.parametrize(
    ("endog", "exog", "options", "error", "phrases"),
    [
        (DATA.y[1:], X, {}, DataError, ["endog has 39 values", "40 rows"]),
        (DATA.y, X[1:], {}, DataError, ["endog has 40 values", "39 rows"]),
        (DATA.y.set_axis(range(1, N + 1)), X, {}, DataError, ["index of endog", "to_numpy"]),
        (DATA.y, DATA, {}, DataError, ["'y'", "also a column", "drop"]),
        (X, DATA.y, {}, DataError, ["endog", "(40, 2)"]),
        (DATA.g, X, {}, DataError, ["'g'", "numeric"]),
        (np.ones(N), X, {}, DataError, ["'y'", "constant"]),
        ("y ~ x", DATA, {}, DataError, ["from_formula"]),
        (DATA.y, None, {}, DataError, ["exog must be a table"]),
        ([1, 2], [[1, 2], [3]], {}, DataError, ["exog", "differ in length"]),
        (DATA.y, X[["x", "x"]], {}, DataError, ["Several columns", "'x'"]),
        (DATA.y, X, {"always": 2}, FormulaError, ["always", "position 2", "2 columns"]),
        (DATA.y, X, {"always": [True, False]}, FormulaError, ["always", "names or positions"]),
        (DATA.y, np.zeros((N, 30_000)), {}, DataError, ["30,000", "20,000", "fewer"]),
    ],
)
def test_bad_arrays(endog, exog, options, error, phrases):
    with refused(error, phrases):
        from_arrays(endog, exog, **options)


@pytest.mark.parametrize(
    ("formula", "data", "error", "phrases"),
    [
        ("y ~ .^5", wide(30), FormulaError, ["'.^5'", "174,436 terms", "lower order"]),
        ("y ~ .:.", wide(300), FormulaError, ["terms", "fewer"]),
        ("y ~ " + "*".join(wide(30).columns[:-1]), wide(30), FormulaError, ["terms", "fewer"]),
        ("y ~ C(v0):C(v1):C(v2)", wide(3), DataError, ["63,999", "'C(v0):C(v1):C(v2)'", "merge"]),
    ],
)
def test_too_many_columns(formula, data, error, phrases):
    with refused(error, ["20,000", *phrases]):
        from_formula(formula, data)


@pytest.mark.parametrize(
    ("new", "phrases"),
    [
        (DATA.assign(g="z"), ["'g'", "unknown level 'z'", "'a', 'b', 'c'"]),
        (DATA.assign(k=7), ["'C(k)'", "unknown level 7"]),
        (DATA.rename(columns={"age": "Age"}), ["no column 'age'", "Did you mean 'Age'"]),
        (DATA.drop(columns="x"), ["no column 'x'"]),
        (DATA.assign(age="1,5"), ["'age'", "text", "to_numeric"]),
        (DATA.assign(age=np.inf), ["'age'", "infinite"]),
        (DATA.assign(x=5), ["'bs(x, df=3)'", "outside", "upper_bound"]),
        (pd.concat([DATA, DATA.age], axis=1), ["Several columns", "'age'"]),
        (DATA.to_numpy(), ["new data must be a DataFrame"]),
    ],
)
def test_bad_new_data(new, phrases):
    model = from_formula("y ~ age + g + C(k) + bs(x, df=3)", DATA)
    with refused(DataError, phrases):
        predict(model, new)


@pytest.mark.parametrize("new", [np.zeros((4, 3)), np.zeros((2, 4)), [1.0], np.zeros((2, 2, 2))])
def test_new_array_of_the_wrong_shape(new):
    with refused(DataError, ["shape", "2 columns", "'age', 'x'"]):
        predict(from_arrays(DATA.y, X), new)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (cycle("Male", "male", "female"), "'z' has the levels 'Male' and 'male'.*lower"),
        (
            cycle(1, None, None, 2, None, 3, None, None, 5, None),
            "Only 16 of 40 rows are complete.*24 in 'z'",
        ),
    ],
)
def test_doubtful_column(column, message):
    with pytest.warns(DataWarning, match=message):
        from_formula("y ~ .", DATA.assign(z=column))


@pytest.mark.parametrize("term", ["x.rank()", "np.cumsum(x)", "x.groupby(g).transform('mean')"])
def test_predicting_with_a_term_that_spans_rows(term):
    model = from_formula(f"y ~ {term}", DATA)
    with pytest.warns(DataWarning, match="depends on other rows"):
        predict(model, DATA[:5])


MODEL = from_formula("y ~ age + x * g", DATA)
SUM = DATA.assign(total=DATA.age + DATA.x)


@pytest.fixture(scope="module")
def results():
    return MODEL.fit()


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"orthogonalize": True}, ["orthogonalize", "'pca'"]),
        ({"heredity": "strong"}, ["heredity", "True, False"]),
        ({"eval_env": -1}, ["eval_env"]),
        ({"eval_env": 9999}, ["eval_env"]),
        ({"always": "x"}, ["no candidate terms", "always"]),
    ],
)
def test_bad_model_argument(options, phrases):
    with refused(ValueError, phrases):
        from_formula("y ~ x", DATA, **options)


@pytest.mark.parametrize(
    ("options", "error", "phrases"),
    [
        ({"prior": "bic"}, TypeError, ["prior must be", "'bic'"]),
        ({"prior": priors.GPrior}, TypeError, ["prior must be", "parentheses"]),
        ({"prior": priors.Uniform()}, TypeError, ["Pass it as model_prior"]),
        ({"model_prior": priors.BIC()}, TypeError, ["model_prior must be"]),
        (
            {"prior": priors.MitchellBeauchamp(1), "model_prior": priors.Uniform()},
            ValueError,
            ["MitchellBeauchamp", "Leave model_prior out"],
        ),
        ({"method": "gibbs"}, ValueError, ["method", "'mcmc'"]),
        ({"prior": priors.SSVS(), "method": "enumerate"}, ValueError, ["method", "SSVS"]),
        ({"max_size": -1}, ValueError, ["max_size"]),
        ({"max_size": 1.5}, ValueError, ["max_size"]),
        ({"mcse": 0}, ValueError, ["mcse"]),
        ({"max_sweeps": 1}, ValueError, ["max_sweeps"]),
        ({"rng": "a"}, ValueError, ["rng"]),
        ({"rng": -1}, ValueError, ["rng"]),
        ({"n_jobs": 0}, ValueError, ["n_jobs"]),
        ({"executor": 4}, TypeError, ["executor"]),
        ({"progress": "yes"}, ValueError, ["progress"]),
        ({"prior": priors.SpikeSlab({"agee": 1})}, FormulaError, ["gamma", "Did you mean 'age'"]),
        ({"model_prior": priors.Bernoulli({"age": 1})}, FormulaError, ["w", "no value for 'x'"]),
        ({"model_prior": priors.BySize([1, 1])}, ValueError, ["probs", "5 numbers"]),
        ({"model_prior": priors.BetaBinomial.with_mean_size(9)}, ValueError, ["mean size", "4"]),
        ({"model_prior": priors.Bernoulli(1), "max_size": 2}, ValueError, ["forces", "max_size"]),
    ],
)
def test_bad_fit_argument(options, error, phrases):
    with refused(error, phrases):
        MODEL.fit(**options)
    with refused(error, phrases):
        MODEL.cross_validate(**options)


@pytest.mark.parametrize(
    ("kind", "argument", "value"),
    [
        (priors.GPrior, "g", 0),
        (priors.GPrior, "g", "N"),
        (priors.HyperG, "a", 2),
        (priors.EmpiricalBayes, "scope", "both"),
        (priors.SpikeSlab, "gamma", np.nan),
        (priors.SpikeSlab, "gamma", {"x": -1}),
        (priors.SpikeSlab, "rescaled", "no"),
        (priors.SpikeSlab, "sigma2", 0),
        (priors.MitchellBeauchamp, "gamma", None),
        (priors.ContinuousSpikeSlab, "v0", 1),
        (priors.SSVS, "c", 0.5),
        (priors.SSVS, "correlation", [[1, 2], [2, 1]]),
        (priors.Bernoulli, "w", 1.5),
        (priors.BetaBinomial, "b", np.inf),
        (priors.BySize, "probs", [0, 0]),
    ],
)
def test_bad_prior(kind, argument, value):
    with pytest.raises(ValueError, match=rf"^{argument}\b"):
        kind(**{argument: value})


@pytest.mark.parametrize(
    ("call", "error", "phrases"),
    [
        (lambda r: r.summary(alpha=95), ValueError, ["alpha", "95"]),
        (lambda r: r.conf_int(np.array([0.1, 0.2])), ValueError, ["alpha"]),
        (lambda r: r.conf_int(1e-20), ValueError, ["alpha", "1e-12"]),
        (lambda r: r.zcut_model(0), ValueError, ["alpha"]),
        (lambda r: r.hpm.sigma2_conf_int(1), ValueError, ["alpha"]),
        (lambda r: r.top_models(0), ValueError, ["n must"]),
        (lambda r: r.sample(-1), ValueError, ["size"]),
        (lambda r: r.jointness("yule"), ValueError, ["by must", "'ley_steel'"]),
        (lambda r: r.submodel(None), TypeError, ["terms must be a list"]),
        (lambda r: r.submodel("x + agee"), FormulaError, ["Did you mean 'age'"]),
        (lambda r: r.submodel(["x:g"]), ValueError, ["terms", "'x:g'", "parent"]),
        (lambda r: r.hpm.bayes_factor(["x"]), ValueError, ["other", "submodel"]),
        (lambda r: r.hpm.bayes_factor(MODEL.fit(priors.BIC()).hpm), ValueError, ["same data"]),
        (lambda r: r.hpm.refit(cov_type="cluster"), ValueError, ["cov_kwds", "'groups'"]),
        (
            lambda r: r.hpm.refit(cov_type="cluster", cov_kwds={"groups": "g"}),
            DataError,
            ["'groups'", "40 rows", "column of the data"],
        ),
        (lambda r: r.predict(estimator="mode"), ValueError, ["estimator", "'hpm'"]),
        (lambda r: r.get_prediction(DATA, weights=-1), DataError, ["weights", "negative"]),
        (lambda r: r.get_prediction(weights="k"), DataError, ["weights", "Pass new"]),
        (lambda r: r.get_prediction().score([1, 2]), ValueError, ["observed", "40 rows"]),
        (lambda r: r.log_score(DATA.drop(columns="y")), DataError, ["response", "'y'"]),
        (lambda r: r.log_score(DATA.assign(y=np.nan)), DataError, ["No row", "complete"]),
        (lambda r: r.plot_coefficient("g"), ValueError, ["name", "'g[T.b]'"]),
        (lambda r: r.plot_convergence(), ValueError, ["exact", "method='mcmc'"]),
        (lambda r: r.plot_size(ax=1), TypeError, ["ax must"]),
        (lambda r: r.save(None), TypeError, ["path"]),
        (lambda r: load(__file__), DataError, ["test_errors.py", "results.save()"]),
        (lambda r: MODEL.compare_priors("bic"), ValueError, ["priors must be a dict"]),
        (lambda r: MODEL.compare_priors({"a": 1}), TypeError, ["prior must be"]),
        (lambda r: MODEL.prior_path(priors.GPrior(), [1]), TypeError, ["make_prior"]),
        (lambda r: MODEL.prior_path(priors.GPrior, 5), ValueError, ["values"]),
        (lambda r: MODEL.cross_validate(folds=41), ValueError, ["folds", "40"]),
    ],
)
def test_bad_call_on_results(results, call, error, phrases):
    with refused(error, phrases):
        call(results)


def test_absurd_new_rows_overflow_quietly(results):
    assert not np.isfinite(results.get_prediction(DATA.assign(x=1e200)).se_obs).any()
    assert results.log_score(DATA.assign(y=1e300)) < -1e3


def test_a_file_from_a_later_version(tmp_path):
    np.savez(tmp_path / "later.npz", content=np.frombuffer(b'{"format": 999}', dtype=np.uint8))
    with refused(DataError, ["later.npz", "later version", "Upgrade"]):
        load(tmp_path / "later.npz")


@pytest.mark.parametrize("prior", [None, priors.BIC(), priors.SpikeSlab(), priors.SSVS()])
def test_an_exact_fit(prior):
    with refused(DataError, ["'total'", "exact linear function of 'age', 'x'", "Remove"]):
        from_formula("total ~ age + x + g", SUM).fit(prior)


@pytest.mark.filterwarnings("ignore::bayesvs.DataWarning")
@pytest.mark.parametrize(
    ("call", "phrases"),
    [
        (lambda: from_formula("total ~ g", SUM, always="age + x"), ["'total'", "exact", "always"]),
        (lambda: from_formula("y ~ x", DATA[:3]), ["3 usable rows", "at least 4"]),
        (lambda: from_formula("y ~ z", DATA.assign(z=2)), ["'z'", "constant"]),
        (lambda: from_formula("y ~ x", DATA.assign(x=DATA.x * 1e200)), ["'x'", "power of ten"]),
        (lambda: from_arrays(DATA.y * 1e200, X), ["'y'", "power of ten"]),
        (lambda: from_formula("y ~ .", wide(45)).fit(priors.SpikeSlab()), ["45", "sigma2"]),
        (lambda: from_formula("y ~ .", wide(45)).fit(priors.SSVS()), ["45", "tau"]),
        (lambda: from_formula("y ~ .", SUM, orthogonalize="symmetric"), ["'total'", "'pca'"]),
        (
            lambda: from_formula("y ~ .", SUM, treatment="total").fit(priors.GPrior()),
            ["treatment 'total'", "exact linear function of 'age', 'x'"],
        ),
        (
            lambda: from_formula("y ~ .", wide(25)).cross_validate(priors.SpikeSlab(), folds=2),
            ["2 folds", "20 rows", "sigma2"],
        ),
    ],
)
def test_data_that_cannot_answer(call, phrases):
    with refused(DataError, phrases):
        call()


@pytest.mark.parametrize(
    ("formula", "always", "message"),
    [
        ("y ~ x + one", None, "probability 0 for 'one'.*constant.*remove"),
        ("y ~ g + total", "age + x", "probability 0 for 'total'.*spanned"),
        ("y ~ age + x + total + g", None, r"dependent terms: \('age', 'x', 'total'\).*Remove"),
        ("y ~ g", "age + x + total", "`always` columns 'total'.*remove"),
    ],
)
def test_redundant_columns_warn_at_the_users_line(formula, always, message):
    with pytest.warns(DataWarning, match=message) as caught:
        from_formula(formula, SUM.assign(one=1.0), always=always)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_sampler_that_stops_short():
    with pytest.warns(ConvergenceWarning, match="cap.*Raise max_sweeps or mcse"):
        results = MODEL.fit(method="mcmc", mcse=1e-6, max_sweeps=1000, rng=0)
    assert not results.converged
    assert " NO" in results.summary().as_text()


OVER_LIMIT = """
import resource
import numpy as np, pandas as pd
from bayesvs import BayesVarSel

resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
rng = np.random.default_rng(0)
data = pd.DataFrame(rng.normal(size=(30_000, 61))).add_prefix("x").rename(columns={"x60": "y"})
model = BayesVarSel.from_formula("y ~ .", data)
for call in [
    lambda: BayesVarSel.from_formula("y ~ .^5", data),
    lambda: BayesVarSel.from_formula("y ~ C(x0)", data),
    lambda: BayesVarSel.from_formula("y ~ x1", data, always="C(x0):C(x2)"),
    lambda: BayesVarSel.from_formula("y ~ bs(x0, df=50000)", data),
    lambda: BayesVarSel(data.y, np.broadcast_to(0.0, (30_000, 10**6))),
    lambda: model.fit(method="enumerate"),
]:
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_input_over_the_limits_is_refused_before_allocating():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", OVER_LIMIT]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    lines = output.stdout.splitlines()
    assert len(lines) == 6
    assert all("20,000" in line for line in lines[:-1])
    assert all(phrase in lines[-1] for phrase in ("2^45", "1.15e+18", "method='mcmc'"))
