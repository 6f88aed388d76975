"""What is settled once for all models: separation, the dispersion, and the null and full fits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from bayesvs.design.design import Design
from bayesvs.exceptions import DataError, quoted
from bayesvs.glm.likelihood import Likelihood, NewtonFit

# A fit is separated if going from one tolerance to the other moves a linear predictor this far.
_LOOSE, _STRICT, _DRIFT = 1e-6, 1e-9, 0.5
# Below the first, a negative binomial is Poisson to seven digits.
_LOG_ALPHAS = -16.0, 12.0
_MAX_ALTERNATIONS = 100
_FEW_TERMS = 26


@dataclass(frozen=True, eq=False)
class Baseline:
    """The likelihood that every model maximises, and the fits that the others start from.

    Attributes
    ----------
    x : ndarray
        A row for each orthonormal flat coordinate, then for each of the design's columns.
    null : NewtonFit
        The flat columns alone. The other fits' coefficients are counted from its own.
    full : NewtonFit or None
        The rows of `x` in `full_columns`, which span the rest. None if the data are too few.
    reference : NewtonFit
        The fit that gave the dispersion: the full one, or a stepwise one if that overfits.
    separating : tuple of str or None
        None without separation. Empty if no terms can be named, as with too few rows.
    max_columns : int
        The most candidate columns for which deviances can be trusted as evidence.
    """

    likelihood: Likelihood
    x: np.ndarray
    null: NewtonFit
    full: NewtonFit | None
    full_columns: np.ndarray
    reference: NewtonFit
    separating: tuple[str, ...] | None
    max_columns: int


def count_trials(design: Design) -> int:
    """The n of the priors, which grouping the rows must not change."""
    trials = design.variables.trials
    return design.nobs if trials is None else round(float(trials.sum()))


def settle(design: Design) -> Baseline:
    k0, points = design.n_flat, design.locate(design.variables.coded_rows)
    x, likelihood = np.vstack([points.flat.T, points.slopes.T]), _as_observed(design)
    has_full = design.rank + 3 <= count_trials(design) - k0
    spanning = np.arange(design.n_columns * has_full)
    if has_full and design.rank < design.n_columns:
        spanning = design.independent()
    columns = np.append(np.arange(k0), k0 + spanning)

    null, full = _fit_null(design, likelihood, x[:k0]), None
    separating: tuple[str, ...] | None = None
    if has_full:
        full, drift = _fit_to_the_limit(likelihood, x[columns], null.eta)
        separating = None if drift is None else _terms_moved(design, columns, drift)
    elif likelihood.y.min() == 0 or (likelihood.family.is_binomial and likelihood.y.max() == 1):
        separating = ()
    is_fitted_exactly = full is None or (separating is not None and not full.deviance > 1e-3)
    if separating is not None:
        likelihood = _with_pseudo_observation(likelihood, x[:k0], null, count_trials(design))
        null = _fit_null(design, likelihood, x[:k0])
        full = likelihood.fit(x[columns], null.eta) if has_full else None

    # A full model that uses up most of the rows fits the noise that the dispersion measures.
    chosen, reference = columns, full
    is_swamped = is_fitted_exactly and len(design.terms) > _FEW_TERMS
    if full is None or is_swamped or design.rank > min(max(10, design.dof / 2), design.dof - 3):
        chosen, reference = _stepwise(design, likelihood, x, null)
    assert reference is not None
    settled = _with_dispersion(design, likelihood, x[chosen], require_converged(design, reference))
    if settled is not likelihood:
        null = _fit_null(design, settled, x[:k0])
        reference = settled.fit(x[chosen], null.eta)
        if full is not None:
            full = reference if chosen is columns else settled.fit(x[columns], null.eta)
    for fit in null, full or reference, reference:
        require_converged(design, fit)
    most = design.n_columns
    if is_swamped:
        # Near a perfect fit, deviances overstate the evidence, and noise would crowd in. The best
        # of J noise terms lowers the deviance by 2 log J: together they may take half of it.
        share = null.deviance / (4 * np.log(len(design.terms)))
        most = max(int(share), len(chosen) - k0 + 3, int(design.widths.max()))
    return Baseline(settled, x, null, full, columns, reference, separating, most)


def require_converged(design: Design, fit: NewtonFit, model: str = "") -> NewtonFit:
    if not fit.converged:
        raise DataError(
            f"The {design.variables.family} fit of {design.response!r} on "
            f"{model or quoted(design.terms)} did not converge. Look for extreme values in these "
            "columns and in any offset, and transform or remove them."
        )
    return fit


def _as_observed(design: Design) -> Likelihood:
    variables, ones = design.variables, np.ones(design.nobs)
    family, y = variables.family, variables.endog
    assert family is not None
    if y.max() == 0 or (family.is_binomial and y.min() == 1):
        # The data were checked when read, but a part of them can still come to this.
        raise DataError(
            f"The response {design.response!r} is constant: it is {y[0]:g} in every row that is "
            "left. Use folds that spread the events, such as scikit-learn's StratifiedKFold."
        )
    weights = trials = ones if variables.trials is None else variables.trials
    if variables.weights is not None:
        weights = trials * variables.weights / np.average(variables.weights, weights=trials)
    if family.name == "poisson" and family.dispersion is None and not _is_count(y):
        # Any scale will do until it is estimated, but the fits' tolerances need one near it.
        family = replace(family, dispersion=float(y.mean()))
    return Likelihood(
        family, y, weights, 0 * ones if variables.offset is None else variables.offset
    )


def _is_count(y: np.ndarray) -> bool:
    return bool(np.all(np.abs(y - np.rint(y)) <= 1e-9 * y))


def _fit_null(design: Design, likelihood: Likelihood, flat: np.ndarray) -> NewtonFit:
    weights = design.variables.weights
    start = likelihood.level() * (flat.sum(axis=1) if weights is None else flat @ weights)
    fit = likelihood.fit(flat, start @ flat, _LOOSE)
    return fit._replace(coefficients=start + fit.coefficients)


def _fit_to_the_limit(
    likelihood: Likelihood, x: np.ndarray, eta: np.ndarray
) -> tuple[NewtonFit, np.ndarray | None]:
    """The fit; and if it is separated, how its coefficients drift with nothing left to gain."""
    loose = likelihood.fit(x, eta, _LOOSE)
    strict = likelihood.fit(x, loose.eta, _STRICT)
    drift = np.abs(strict.eta - loose.eta).max()
    if strict.converged and drift <= _DRIFT:
        return strict._replace(coefficients=loose.coefficients + strict.coefficients), None
    return strict, strict.coefficients / max(drift, _DRIFT)


def _terms_moved(design: Design, columns: np.ndarray, drift: np.ndarray) -> tuple[str, ...]:
    variables, moves = design.variables, np.zeros(design.n_flat + design.n_columns)
    moves[columns] = drift
    points = design.coefficients(np.arange(len(variables.column_names)))
    reach = np.abs(np.hstack([points.flat, points.slopes]) @ moves) * np.ptp(variables.exog, axis=0)
    terms = variables.all_terms
    return tuple(term.name for term in terms if reach[term.columns].max() > 0.02)


def _with_pseudo_observation(
    likelihood: Likelihood, flat: np.ndarray, null: NewtonFit, n: int
) -> Likelihood:
    """One more observation, spread over the rows, that follows the null fit."""
    if _fit_to_the_limit(likelihood, flat, null.eta)[1] is not None:
        null = likelihood.fit_constant()
    mean = likelihood.family.mean(null.eta + likelihood.offset)
    return replace(likelihood, y=(n * likelihood.y + mean) / (n + 1))


def _stepwise(
    design: Design, likelihood: Likelihood, x: np.ndarray, null: NewtonFit
) -> tuple[np.ndarray, NewtonFit]:
    """Add the term with the best score test, for as long as noise would hardly gain as much."""
    k0, fit = design.n_flat, null
    columns = np.arange(k0)
    while True:
        _, roots, residuals = likelihood.at(fit.eta)
        weighted = x[k0:] * roots
        squares = np.sum(weighted**2, axis=1)
        left = squares - np.sum((weighted @ np.linalg.qr((x[columns] * roots).T)[0]) ** 2, axis=1)
        scores = (weighted @ residuals) ** 2 / np.where(left > 1e-8 * squares, left, np.inf)
        term = (np.add.reduceat(scores, design.starts[:-1]) / design.widths).argmax()
        more = np.append(columns, k0 + design.columns_of([term]))
        if len(more) - k0 > design.dof / 2 or not scores.any():
            return columns, fit
        better = likelihood.fit(x[more], null.eta)
        scale = 1.0 if likelihood.family.is_binomial else max(pearson(likelihood, fit), 1.0)
        chance = special.chdtri(design.widths[term], 0.1 / len(design.terms))
        if not fit.deviance - better.deviance > scale * chance:
            return columns, fit
        columns, fit = more, better


def pearson(likelihood: Likelihood, fit: NewtonFit) -> float:
    """Pearson's chi-square over its degrees of freedom."""
    residuals = likelihood.at(fit.eta).residuals
    return float(residuals @ residuals / (len(residuals) - len(fit.coefficients)))


def _with_dispersion(
    design: Design, likelihood: Likelihood, x: np.ndarray, fit: NewtonFit
) -> Likelihood:
    asked = design.variables.family
    assert asked is not None
    if asked.name == "poisson" and asked.dispersion is None:
        # Where a fitted mean is next to nothing, a pseudo-observation would pass for a wild count.
        observed = replace(likelihood, y=design.variables.endog)
        dispersion = min(pearson(likelihood, fit), pearson(observed, fit))
        dispersion *= likelihood.family.dispersion or 1.0
        # A response that is no count has units, so no variance is natural for it.
        least = 1.0 if _is_count(design.variables.endog) else 1e-8 * likelihood.y.mean()
        return replace(likelihood, family=replace(asked, dispersion=float(max(dispersion, least))))
    if asked.name != "negative_binomial" or asked.alpha is not None:
        return likelihood
    # alpha and the coefficients are orthogonal, so taking turns soon finds the maximum.
    before = np.inf
    for _ in range(_MAX_ALTERNATIONS):
        alpha = _best_alpha(likelihood, fit.eta)
        likelihood = replace(likelihood, family=replace(asked, alpha=alpha))
        fit = require_converged(design, likelihood.fit(x, fit.eta))
        if abs(alpha - before) <= 1e-7 * (alpha + 1 / likelihood.y.mean()):
            return likelihood
        before = alpha
    raise DataError(
        f"The negative binomial's alpha did not converge for {design.response!r}. Use "
        "family='poisson', which allows for overdispersion too."
    )


def _best_alpha(likelihood: Likelihood, eta: np.ndarray) -> float:
    """The negative binomial's maximum likelihood alpha, given the means."""
    y, weights, mean = likelihood.y, likelihood.weights, np.exp(eta + likelihood.offset)
    if weights @ ((y - mean) ** 2 - y) <= 0:
        return 0.0
    values, which = np.unique(y, return_inverse=True)
    counts = np.bincount(which, weights)

    def score(log_alpha: float) -> float:
        size = np.exp(-log_alpha)
        gammas = counts @ (special.digamma(values + size) - special.digamma(size))
        return gammas + weights @ ((mean - y) / (mean + size) - np.log1p(mean / size))

    # The score is lost in rounding as alpha nears 0, so the bracket grows from above.
    high = _LOG_ALPHAS[1]
    if score(high) <= 0:
        return float(np.exp(high))
    for low in np.arange(0.0, _LOG_ALPHAS[0] - 1, -2.0):
        if score(low) < 0:
            return float(np.exp(optimize.brentq(score, low, high, xtol=1e-9)))
        high = low
    return 0.0
