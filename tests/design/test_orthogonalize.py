import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, DataError, priors

METHODS = pytest.mark.parametrize("method", ["gram-schmidt", "symmetric", "pca"])


def columns_by(method, data):
    design = BayesVarSel.from_formula("y ~ a + b + c + d", data, orthogonalize=method).design
    return design.columns.to_numpy()


@METHODS
def test_the_fit_is_that_of_the_new_columns_mapped_back(mixed_frame, method):
    options = {"always": ["e"], "weights": "w"}
    model = BayesVarSel.from_formula("y ~ a * b + g", mixed_frame, **options, orthogonalize=method)
    columns, back = model.design.columns, model.design.to_original
    assert_allclose(columns.T * mixed_frame.w @ columns, len(columns) * np.eye(5), 0, 1e-10)

    plain = BayesVarSel(
        mixed_frame.y, columns.join(mixed_frame.e), always=["e"], weights=mixed_frame.w
    )
    results, truth = (
        model.fit(priors.GPrior(), priors.Uniform()),
        oracle.solve(plain, priors.GPrior()),
    )
    new, old = back.columns, back.index
    assert_allclose(results.inclusion_probs, truth.inclusion_probs, 0, 1e-8)
    assert_allclose(results.params[old], back @ truth.params[new], 0, 1e-8)
    expected = back @ truth.cov_params.loc[new, new] @ back.T
    assert_allclose(results.cov_params().loc[old, old], expected, 0, 1e-8)
    assert_allclose(results.fittedvalues, plain.design.variables.exog @ truth.params, 0, 1e-8)


@METHODS
def test_the_full_model_is_least_squares_in_the_original_columns(mixed_frame, method):
    models = (
        BayesVarSel.from_formula("y ~ a * b + g", mixed_frame, orthogonalize=how)
        for how in (method, None)
    )
    turned, plain = (model.fit(priors.BIC(), priors.Bernoulli(1)) for model in models)
    assert_allclose(turned.params, plain.hpm.refit().params, 0, 1e-10)
    assert_allclose(turned.cov_params(), plain.cov_params(), 0, 1e-10)


def test_each_method_gives_the_columns_of_its_definition(mixed_frame):
    x = mixed_frame[[*"abcd"]].to_numpy()
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    correlation = x.T @ x / len(x)
    values, vectors = np.linalg.eigh(correlation)

    expected = x @ np.linalg.inv(np.linalg.cholesky(correlation).T)
    assert_allclose(columns_by("gram-schmidt", mixed_frame), expected, 0, 1e-10)
    components = x @ vectors / np.sqrt(values)
    assert_allclose(columns_by("symmetric", mixed_frame), components @ vectors.T, 0, 1e-10)
    assert_allclose(abs(columns_by("pca", mixed_frame)), abs(components[:, ::-1]), 0, 1e-10)


@pytest.mark.filterwarnings("ignore::bayesvs.DataWarning")
@pytest.mark.parametrize("method", ["gram-schmidt", "pca"])
@pytest.mark.parametrize(("rows", "rank"), [(48, 5), (5, 4)])
def test_dependent_columns_give_as_many_new_ones_as_their_rank(mixed_frame, method, rows, rank):
    data = mixed_frame.head(rows)
    model = BayesVarSel.from_formula("y ~ a + b + ab + c + d + e", data, orthogonalize=method)
    columns = model.design.columns
    assert_allclose(columns.T @ columns, rows * np.eye(rank), 0, 1e-9)
    results, plain = model.fit(), BayesVarSel(data.y, columns).fit()
    assert_allclose(results.inclusion_probs[columns.columns], plain.inclusion_probs, 0, 1e-8)
    assert_allclose(results.fittedvalues, plain.fittedvalues, 0, 1e-8)


def test_the_symmetric_method_needs_independent_columns(mixed_frame):
    with pytest.raises(DataError, match=r"'a'.*'twin'"):
        BayesVarSel.from_formula("y ~ a + b + twin", mixed_frame, orthogonalize="symmetric")
