"""What the plots and tables of real fits show, for each kind of model."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesvs import BayesVarSel, priors

N = 240
rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(N, 5)), columns=list("abcuz"))
DATA = DATA.assign(g=rng.choice(list("pq"), N), firm=np.arange(N) // 12, d=DATA.z + DATA.u)
DATA["y"] = DATA.a - DATA.b + DATA.u + DATA.firm / 9
DATA["event"] = (DATA.a - DATA.b + DATA.u > 0).astype(int)
DATA["count"] = rng.poisson(np.exp((DATA.a - DATA.b) / 2))
KINDS = {
    "panel": ("y ~ a + b + c + g | firm", {}),
    "dummies": ("y ~ a + b + c + g", {"always": "C(firm)"}),
    "instruments": ("y ~ a + b + c + g", {"treatment": "d", "instruments": "z"}),
    "probit": ("event ~ a + b + c + g", {"family": "probit", "cluster": "firm"}),
    "poisson": ("count ~ a + b + c + g", {"family": "poisson"}),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=KINDS)
def results(request):
    formula, options = KINDS[request.param]
    return BayesVarSel.from_formula(formula, DATA, **options).fit()


def test_the_map_of_models_has_their_own_signs(results):
    ax = results.plot_models(3).axes[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    signs = pd.DataFrame(ax.collections[0].get_array().reshape(4, 3), names)
    assert signs.loc[["a", "b"], 0].tolist() == [1, -1]
    assert set(signs[0].dropna().index) == set(results.hpm.terms)


def test_the_coefficient_plot_shows_the_intervals(results):
    ax = results.plot_coefficients(alpha=0.2).axes[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert set(names) - {"d"} == {"a", "b", "c", "g[T.q]"}
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(ends, results.conf_int(0.2).loc[names])


def test_the_effect_plot_averages_predictions(results):
    ax = results.plot_effect("a", by="g").axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["g = p", "g = q"]
    value, mean = ax.lines[1].get_xydata()[5]
    assert_allclose(mean, results.predict(DATA.assign(a=value, g="q")).mean(), atol=0.01)


def test_the_residual_plot_suits_the_response(results):
    ax = results.plot_residuals().axes[0]
    fitted, drawn = ax.lines[0].get_xydata().T
    if results.family == "probit":
        assert ax.get_ylabel() == "Observed share"
        assert_allclose(drawn.mean(), DATA.event.mean(), atol=0.01)
    else:
        sd = np.sqrt(results.dispersion * fitted) if results.family else 1
        assert_allclose(drawn * sd, results.resid)


def test_priors_compare_where_leaving_out_a_row_has_no_meaning(results):
    path = results.model.prior_path(priors.GPrior, [10, 100])
    assert path.cv_error.isna().all()
    assert "Not defined" in path.plot().axes[-1].texts[0].get_text()
    text = str(results.model.compare_priors([priors.BIC()]).summary())
    assert ("clustered by" in text) == (results.cov_type == "cluster")


def test_a_fixed_effect_without_an_sd_has_no_density():
    results = BayesVarSel.from_formula("y ~ a + b", DATA, always="C(firm)").fit()
    with pytest.raises(ValueError, match="no posterior"):
        results.plot_coefficient("C(firm)[T.3]")


def test_standardized_coefficients_are_those_of_standardized_data():
    data = DATA[["y", "a", "b", "c"]] * [3, 10, 0.1, 1] + 5
    frame = BayesVarSel.from_formula("y ~ .", data).fit().summary_frame(standardized=True)
    scaled = BayesVarSel.from_formula("y ~ .", (data - data.mean()) / data.std()).fit()
    pd.testing.assert_frame_equal(frame[1:], scaled.summary_frame()[1:], atol=1e-6)
