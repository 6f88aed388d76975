import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import norm

from bayesvs.theory import plot_threshold, selection_threshold

matplotlib.use("Agg")


@pytest.mark.parametrize(("n", "sigma2"), [(None, 1.0), (50, 1.0), (251, 15.9)])
def test_at_the_threshold_a_variable_is_as_likely_in_as_out(n, sigma2):
    gamma, w = np.array([0.01, 1, 10, 1e6]), np.array([[0.01], [0.3], [0.5]])
    z = np.sqrt(selection_threshold(gamma, w, n, sigma2))
    slab_sd = np.sqrt(1 + (gamma if n is None else n * gamma / sigma2))
    np.testing.assert_allclose(w * norm.pdf(z, scale=slab_sd), (1 - w) * norm.pdf(z))


def test_limits():
    assert type(selection_threshold(10, 0.5)) is float
    assert selection_threshold(1e-14, 0.5) == pytest.approx(1)
    assert selection_threshold(1, [0, 1]).tolist() == [np.inf, -np.inf]
    # The sign changes at gamma = (w/(1 - w))^2 - 1.
    assert selection_threshold(14.9, 0.8) < 0 < selection_threshold(15.1, 0.8)


@pytest.mark.parametrize(
    "bad",
    [
        {"gamma": 0},
        {"gamma": [1, np.inf]},
        {"gamma": "n"},
        {"gamma": None},
        {"w": 1.5},
        {"w": np.nan},
        {"n": -5},
        {"sigma2": 0},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must be"):
        selection_threshold(**{"gamma": 1, "w": 0.5} | bad)


def test_shapes_that_do_not_broadcast():
    with pytest.raises(ValueError, match=r"gamma \(3,\), w \(2,\)"):
        selection_threshold([1, 2, 3], [0.1, 0.2])


@pytest.mark.parametrize("n", [None, 50])
def test_contour_labels_give_the_threshold_where_they_stand(n):
    figure, ax = plt.subplots()
    assert plot_threshold(n, ax=ax) is figure
    assert len(ax.texts) > 8
    for label in ax.texts:
        expected = selection_threshold(*label.get_position(), n)
        assert float(label.get_text()) == pytest.approx(expected, abs=0.1, rel=0.02)
    (half,) = ax.lines
    assert list(half.get_ydata()) == [0.5, 0.5]
    plt.close(figure)


@pytest.mark.parametrize("bad", [{"gamma": 10}, {"w": [0, 0.5]}, {"n": [50, 100]}, {"n": 0}])
def test_bad_grids_are_named(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        plot_threshold(**bad)
