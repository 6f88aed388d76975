"""The same data under several priors."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesvs import priors
from bayesvs.results.results import BayesVarSelResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary

STANDARD_PRIORS = {
    "Robust": priors.Robust(),
    "Robust, uniform": (priors.Robust(), priors.Uniform()),
    "g = n": priors.GPrior("n"),
    "g = n, uniform": (priors.GPrior("n"), priors.Uniform()),
    "BRIC": priors.GPrior("bric"),
    "Hyper-g": priors.HyperG(),
    "Zellner-Siow": priors.ZellnerSiow(),
    "BIC": priors.BIC(),
}
_MOST_ROWS = 70


class PriorComparison:
    """What `BayesVarSel.compare_priors` returns.

    Attributes
    ----------
    results : dict
        The fit under each label.
    inclusion_probs : DataFrame
        A row for each term and a column for each label.
    """

    def __init__(self, results: Mapping[Any, BayesVarSelResults]) -> None:
        self.results = dict(results)
        self.inclusion_probs = pd.DataFrame({k: fit.inclusion_probs for k, fit in results.items()})

    def __repr__(self) -> str:
        return f"<PriorComparison of {len(self.results)} priors; print(comparison.summary())>"

    def summary(self) -> "Summary":
        """The inclusion probabilities and the selected models, side by side."""
        from bayesvs.report.summary import table_summary

        fits, first = self.results, next(iter(self.results.values()))
        order = self.inclusion_probs.mean(axis=1).sort_values(ascending=False, kind="stable").index
        terms = order[:_MOST_ROWS]
        chosen = [("Lowest BIC", first.bic_model), ("Lowest AIC", first.aic_model)]
        chosen += [(label, fit.hpm) for label, fit in fits.items()]
        members = pd.DataFrame(
            np.transpose([np.where(terms.isin(model.terms), "x", "") for _, model in chosen]),
            terms.rename("In the HPM"),
            [f"{label}{'' if model.exact else ' *'}" for label, model in chosen],
        )
        overview = pd.DataFrame(
            {
                "Expected size": [fit.expected_size for fit in fits.values()],
                "Median model size": [fit.median_model.size for fit in fits.values()],
                "HPM size": [fit.hpm.size for fit in fits.values()],
                "HPM probability": [fit.hpm.prob for fit in fits.values()],
                "Max. MC error": [fit.inclusion_mcse.max() for fit in fits.values()],
            },
            pd.Index(list(map(str, fits)), name="Prior", tupleize_cols=False),
        )
        notes = [f"{k}: {fit.prior}, {fit.model_prior or 'its own'}." for k, fit in fits.items()]
        if not all(model.exact for _, model in chosen):
            notes.append("A model marked * is the best that was found, and is not proven best.")
        if len(order) > _MOST_ROWS:
            notes.append(f"Only the {_MOST_ROWS} most probable of {len(order):,} terms are shown.")
        if seeds := {fit.seed for fit in fits.values()} - {None}:
            notes.append(f"Seed: {seeds.pop()}.")
        else:
            overview = overview.drop(columns="Max. MC error")
        probs = self.inclusion_probs.loc[terms].rename_axis("Inclusion probability")
        facts = {"Dep. Variable": first.model.endog_name, "No. Observations": f"{first.nobs:,}"}
        return table_summary("Sensitivity to the Prior", facts, [probs, members, overview], notes)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each term's inclusion probability under each prior."""
        from bayesvs.report import plots

        return plots.comparison(self.inclusion_probs, ax)


class PriorPath:
    """What `BayesVarSel.prior_path` returns. Everything is indexed by the tuning value.

    Attributes
    ----------
    inclusion_probs : DataFrame
        A column for each term.
    entropy, expected_size : Series
    cv_error : Series
        The root of the mean leave-one-out squared error, ``results.loo()["mse"]``.
    """

    def __init__(self, values: pd.Index, fits: Iterable[BayesVarSelResults]) -> None:
        rows = [(f.inclusion_probs, f.entropy, f.expected_size, _cv_error(f)) for f in fits]
        probs, *series = zip(*rows, strict=True)
        self.inclusion_probs = pd.DataFrame(probs).set_axis(values)
        self.entropy, self.expected_size, self.cv_error = (
            pd.Series(column, values, name=name)
            for column, name in zip(series, ("entropy", "expected_size", "cv_error"), strict=True)
        )

    def __repr__(self) -> str:
        return f"<PriorPath over {len(self.entropy)} values; see .inclusion_probs and .plot()>"

    def plot(self, ax: Any = None) -> "Figure":
        """The four quantities against the value. Give four axes, or one for the first alone."""
        from bayesvs.report import plots

        return plots.prior_path(
            self.inclusion_probs, self.entropy, self.expected_size, self.cv_error, ax
        )


def _cv_error(fit: BayesVarSelResults) -> float:
    errors = np.ma.masked_invalid(fit.loo()["mse"].to_numpy())
    return float(np.sqrt(np.ma.filled(np.ma.average(errors, weights=fit.model.weights), np.inf)))
