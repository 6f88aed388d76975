"""Signs that a family does not suit the data, each as a sentence for a warning and the summary."""

import numpy as np
from scipy import special

from bayesvs.design.design import Design
from bayesvs.glm.baseline import Baseline, pearson

# Overdispersion is clear if it is this large, and chance gives as much this seldom.
_DISPERSION, _CHANCE = 1.5, 1e-3
# A smaller table cannot tell that from a missing interaction, nor support robust errors.
_FEWEST_DOF = 10
# Fitted counts are far off if their mean is this many times the observed one.
_OVERSHOOT = 2.0


def overdispersion(design: Design, baseline: Baseline) -> str | None:
    """For grouped binomial rows, whose trials the likelihood takes to be independent."""
    trials, fit = design.variables.trials, baseline.reference
    dof = design.n_rows - len(fit.coefficients)
    if trials is None or trials.max() <= 1 or dof < _FEWEST_DOF:
        return None
    # Rare events inflate Pearson's statistic, and small groups the deviance.
    ratio = pearson(baseline.likelihood, fit)
    least = min(ratio, fit.deviance / dof)
    if least < _DISPERSION or special.chdtrc(dof, least * dof) > _CHANCE:
        return None
    return (
        f"The response is overdispersed: it varies {ratio:.3g} times as much as independent trials "
        "would, so noise terms look certain and intervals are too narrow. Use "
        'fit(cov_type="HC1"), or cluster=. Intervals for new rows stay binomial.'
    )


def overshoot(design: Design, baseline: Baseline, eta: np.ndarray) -> str | None:
    """For a negative binomial, which pays little for fitting an outlying row far too high."""
    variables, likelihood = design.variables, baseline.likelihood
    log_means, weights = eta + likelihood.offset, likelihood.weights
    if special.logsumexp(log_means, b=weights) < np.log(_OVERSHOOT * weights @ likelihood.y):
        return None
    row, centred = log_means.argmax(), variables.exog - np.median(variables.exog, axis=0)
    slopes = np.linalg.lstsq(centred - centred.mean(axis=0), eta - eta.mean(), rcond=None)[0]
    column = variables.column_names[(slopes * centred[row]).argmax()]
    return (
        f"The fitted counts are far above the observed ones: row {variables.index.tolist()[row]!r} "
        f"has {variables.endog[row]:g} and is fitted as {np.exp(min(log_means[row], 700)):.2g}, "
        f"mostly through {column!r}. Predictions and marginal effects rest on such rows. Take the "
        "log of that column, or use family='poisson'."
    )
