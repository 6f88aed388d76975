from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

from bayesvs.report import plots
from bayesvs.report.plots.axes import BLUE, GREY, ORANGE

# Not valid mathtext, and hidden from a legend unless care is taken.
AWKWARD = r"_price in $\US_^$ at constant exchange rates"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def arguments(k):
    """Made-up arguments for each plot, with `k` terms."""
    rng = np.random.default_rng(0)
    terms = [AWKWARD, *(f"term{i}" for i in range(1, k))]
    probs = pd.Series(np.r_[1, rng.beta(0.5, 1, k - 1)], terms)
    signs = pd.Series(rng.choice([1, -1, 0], k, p=[0.5, 0.4, 0.1]), terms)
    models = pd.DataFrame(np.where(rng.random((80, k)) < probs.values, signs, np.nan), None, terms)
    x = np.linspace(-0.2, 0.6, 200)
    density = pd.Series(2.8 * np.exp(-50 * (x - 0.2) ** 2), x)
    posterior = pd.Series(np.exp(-0.1 * (np.arange(k + 1) - 9) ** 2))
    measure = rng.normal(size=(k, k))
    measure[0, -1] = np.inf
    np.fill_diagonal(measure, np.nan)
    values = pd.Index(np.geomspace(1, 1e4, 9), name="gamma")
    noisy = (probs.values + rng.normal(0, 0.1, (9, k)) / np.arange(1, 10)[:, None]).clip(0, 1)
    path, curve = pd.DataFrame(noisy, values, terms), pd.Series(np.log(values), values)
    trace = path.set_axis(2000 * np.arange(1, 10))
    estimates = pd.DataFrame({"mean": signs, "ci_lower": signs - 1, "ci_upper": signs + 1})
    return {
        "inclusion": (probs, probs * 0 + 0.5, signs),
        "model_map": (models, pd.Series(0.1 / np.arange(1, 81)), probs),
        "coefficient": (AWKWARD, density, 0.3, 0.14, (0.0, 0.38)),
        "size": (posterior * 0 + 1 / (k + 1), posterior / posterior.sum()),
        "jointness": (pd.DataFrame(measure + measure.T, terms, terms), "Jointness"),
        "convergence": (trace, pd.Series(0.3 / np.sqrt(trace.index), trace.index), 0.0025),
        "comparison": (path.head(3).T.set_axis(["Robust()", "BIC()", AWKWARD], axis=1),),
        "intervals": (estimates.assign(inclusion_prob=probs), "Coefficient"),
        "prior_path": (path, curve, curve, curve),
    }


def texts(figure):
    return "\n".join(text.get_text() for text in figure.findobj(Text))


def tick_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("name", arguments(2))
def test_labels_are_neither_clipped_nor_overlapping(name):
    settings = dict(plt.rcParams)
    figure = getattr(plots, name)(*arguments(41)[name])
    figure.draw_without_rendering()
    drawn, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert page.contains(*drawn.min)
    assert page.contains(*drawn.max)
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert name == "size" or AWKWARD in texts(figure)
    assert dict(plt.rcParams) | {"backend": ""} == settings | {"backend": ""}


@pytest.mark.parametrize("name", arguments(2))
def test_plots_use_the_given_axes(name):
    figure = plt.figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    assert getattr(plots, name)(*arguments(1)[name], ax=ax) is figure
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1


def test_of_many_terms_only_the_most_probable_are_drawn():
    many = arguments(1000)
    for name in many.keys() - {"coefficient", "size"}:
        assert "50 most probable of 1,000" in texts(getattr(plots, name)(*many[name])).replace(
            "\n", " "
        )
    ax = plots.size(*many["size"]).axes[0]
    assert len(ax.patches) < 50
    assert "Prior (mean 500.0)" in texts(ax)


def test_inclusion_bars_are_sorted_and_coloured_by_sign():
    probs = pd.Series({"a": 0.2, "b": 0.9, "c": 0.5})
    ax = plots.inclusion(probs, probs / 2, pd.Series({"c": 0, "b": -1, "a": 1})).axes[0]
    assert tick_names(ax) == ["b", "c", "a"]
    assert [bar.get_width() for bar in ax.patches] == [0.9, 0.5, 0.2]
    assert [to_hex(bar.get_facecolor()).upper() for bar in ax.patches] == [ORANGE, GREY, BLUE]


def test_models_are_as_wide_as_they_are_probable():
    signs = pd.DataFrame({"a": [np.nan, 1], "b": [-1, -1]})
    ax = plots.model_map(signs, pd.Series([0.1, 0.5]), pd.Series({"a": 0.6, "b": 0.9})).axes[0]
    mesh = ax.collections[0]
    np.testing.assert_allclose(mesh.get_coordinates()[0, :, 0], [0, 0.5, 0.6])
    assert mesh.get_array().ravel().tolist() == [-1, -1, 1, None]
    assert "60.0% of the posterior" in ax.get_xlabel()


@pytest.mark.parametrize("spike", [0.0, 0.3, 1.0])
def test_the_spike_and_the_slab_are_drawn_where_they_have_mass(spike):
    density = pd.Series(1 - spike, [1.0, 2.0])
    figure = plots.coefficient("x", density, spike, 1.5 * (1 - spike), (0, 2 * (1 - spike)))
    assert ("Included" in texts(figure)) == (spike < 1)
    assert [ax.lines[0].get_ydata()[1] for ax in figure.axes[1:]] == [spike] * (spike > 0)


def test_jointness_is_centred_and_colours_infinities():
    values = [[np.nan, 2, -np.inf], [2, np.nan, -1], [-np.inf, -1, np.nan]]
    image = plots.jointness(pd.DataFrame(values), "J").axes[0].images[0]
    assert image.get_clim() == (-2, 2)
    assert (image.get_array().mask == np.eye(3)).all()


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([100, 1, 10], "log"),
        ([1, 50, 100], "linear"),
        ([0, 1, 99], "linear"),
        ([1, "n", 9], "linear"),
    ],
)
def test_a_path_fills_four_panels_on_a_suitable_scale(values, scale):
    curve = pd.Series([0.1, 0.2, 0.3], values)
    figure, panels = plt.subplots(2, 2)
    assert plots.prior_path(curve.to_frame("a"), curve, curve, curve, panels) is figure
    assert [ax.get_xscale() for ax in figure.axes] == [scale] * 4
    assert all((np.diff(ax.lines[0].get_xdata()) > 0).all() for ax in figure.axes)


def test_bad_axes_are_named():
    some = arguments(3)
    with pytest.raises(ValueError, match="ax must be"):
        plots.prior_path(*some["prior_path"], ax=plt.subplots(2)[1])
    with pytest.raises(TypeError, match="ax must be"):
        plots.size(*some["size"], ax=plt.figure())


def test_intervals_keep_their_order_and_mark_improbable_terms():
    table = pd.DataFrame(
        {"mean": [1.0, -2, 0.1], "inclusion_prob": [np.nan, 0.9, 0.2]}, ["t", "a", "b"]
    ).eval("ci_lower = mean - 1\nci_upper = mean + 2")
    ax = plots.intervals(table, "Coefficient").axes[0]
    assert tick_names(ax) == ["t", "a", "b"]
    assert [line[:, 0].tolist() for line in ax.collections[0].get_segments()[:2]] == [
        [0, 3],
        [-3, 0],
    ]
    assert [line.get_xdata().tolist() for line in ax.lines[1:]] == [[1, -2], [0.1]]
    assert tick_names(ax.child_axes[0]) == ["always", "0.90", "0.20"]


def test_calibration_weighs_rows_by_their_trials():
    fitted, shares, trials = np.array([[0.2, 0.2, 0.8, 0.8], [0, 0.5, 1, 0.5], [30, 10, 10, 30]])
    points = plots.calibration(fitted, shares, trials).axes[0].lines[0]
    np.testing.assert_allclose(points.get_xydata(), [[0.2, 0.125], [0.8, 0.625]])


def test_of_many_residuals_the_extremes_are_drawn():
    fitted, residuals = np.random.default_rng(0).normal(size=(2, 20_000))
    drawn = plots.residuals(fitted, residuals, "Residual").axes[0].lines[0].get_ydata()
    assert len(drawn) < 5200
    assert (drawn.min(), drawn.max()) == (residuals.min(), residuals.max())
