"""When a spike and slab prior selects a variable, after Dey, Ishwaran and Rao."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["plot_threshold", "selection_threshold"]


def selection_threshold(
    gamma: ArrayLike, w: ArrayLike, n: ArrayLike | None = None, sigma2: ArrayLike = 1.0
) -> float | np.ndarray:
    """The squared z-statistic from which a variable enters the highest posterior model.

    In an orthogonal design under a spike and slab prior, a variable's inclusion probability is
    at least one half exactly when its squared z-statistic reaches this threshold. For comparison,
    AIC's threshold is 2 and BIC's is log(n). The arguments broadcast against one another.

    Parameters
    ----------
    gamma : float or array_like
        The hypervariance: the prior variance of an included coefficient.
    w : float or array_like
        The prior inclusion probability. At 0 the threshold is infinite, and at 1 minus infinity.
    n : float or array_like, optional
        The sample size, for the nonscaled prior's threshold psi. Without it the result is the
        rescaled prior's psi*, which depends on neither `n` nor `sigma2`.
    sigma2 : float or array_like, default 1.0
        The error variance, used with `n`.

    Returns
    -------
    float or ndarray
        A float if every argument is a scalar.

    Notes
    -----
    ::

        psi*(gamma, w) = (1 + 1/gamma) (2 log(1/w - 1) + log(1 + gamma))
        psi(gamma, w, n, sigma2) = psi*(n gamma/sigma2, w)

    Examples
    --------
    >>> from bayesvs.theory import selection_threshold
    >>> round(selection_threshold(10, 0.5), 3)
    2.638
    >>> selection_threshold([1, 10], 0.5, n=50).round(3)
    array([4.01 , 6.229])
    """
    arrays = {"gamma": _positive("gamma", gamma), "w": _numbers("w", w)}
    _require("w", arrays["w"], (arrays["w"] >= 0) & (arrays["w"] <= 1), "from 0 to 1")
    variance = _positive("sigma2", sigma2)
    if n is not None:
        arrays |= {"n": _positive("n", n), "sigma2": variance}
    try:
        slab, prob, *scaling = np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"The shapes do not broadcast together: {shapes}.") from None
    if scaling:
        slab = slab * scaling[0] / scaling[1]
    with np.errstate(divide="ignore"):
        log_odds_against = np.log((1 - prob) / prob)
    threshold = (1 + 1 / slab) * (2 * log_odds_against + np.log1p(slab))
    return threshold if threshold.ndim else float(threshold)


def plot_threshold(
    n: float | None = None,
    sigma2: float = 1.0,
    *,
    gamma: ArrayLike | None = None,
    w: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw the contours of the selection threshold, with a thick line at w = 1/2.

    The defaults give Figure 1 of Dey, Ishwaran and Rao, and ``n=50`` gives their Figure 2.

    Parameters
    ----------
    n : float, optional
        The sample size, for the nonscaled prior. Without it the prior is the rescaled one.
    sigma2 : float, default 1.0
        The error variance, used with `n`.
    gamma : array_like, optional
        The grid of hypervariances; by default from 0.1 to 100.
    w : array_like, optional
        The grid of prior inclusion probabilities; by default from 0.01 to 0.99.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from bayesvs.theory import plot_threshold
    >>> figure = plot_threshold(n=50)
    >>> figure.axes[0].get_ylabel()
    'Prior inclusion probability $w$'
    """
    import pandas as pd

    from bayesvs.report import plots

    for name, value in (("n", n), ("sigma2", sigma2)):
        if value is not None and np.ndim(value):
            raise ValueError(f"{name} must be a single number, not {value!r}.")
    gammas = np.geomspace(0.1, 100, 200) if gamma is None else _grid("gamma", gamma)
    probs = np.linspace(0.01, 0.99, 197) if w is None else _grid("w", w)
    _require("w", probs, (probs > 0) & (probs < 1), "strictly between 0 and 1")
    values = selection_threshold(gammas, probs[:, None], n, sigma2)
    label = (
        r"Rescaled threshold $\psi^*(\gamma, w)$"
        if n is None
        else rf"Nonscaled threshold $\psi(\gamma, w)$, $n$ = {n:g}, $\sigma^2$ = {sigma2:g}"
    )
    return plots.threshold(pd.DataFrame(values, index=probs, columns=gammas), label, ax)


def _numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number or an array of them, not {value!r}.") from None


def _require(name: str, values: np.ndarray, is_valid: np.ndarray, wanted: str) -> None:
    if not is_valid.all():
        raise ValueError(f"{name} must be {wanted}, not {values[~is_valid][0]:g}.")


def _positive(name: str, value: ArrayLike) -> np.ndarray:
    values = _numbers(name, value)
    _require(name, values, (values > 0) & (values < math.inf), "positive and finite")
    return values


def _grid(name: str, value: ArrayLike) -> np.ndarray:
    values = np.unique(_numbers(name, value))
    if len(values) < 2:
        raise ValueError(f"{name} must hold at least two different values to draw contours over.")
    return values
