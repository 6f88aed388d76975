"""The same data under several priors."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesvs import priors
from bayesvs.results.results import BayesVarSelResults
from bayesvs.results.selected import SelectedModel
from bayesvs.results.summary_facts import describe_model_prior, describe_prior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary

STANDARD_PRIORS: dict[str, Any] = {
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
_LEGEND = (
    "* marks the terms of the highest posterior model (HPM). The median model takes the terms "
    "from 0.5 up."
)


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
        """The inclusion probabilities and the selected models, side by side.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets, priors
        >>> model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
        >>> model.compare_priors({"BIC": priors.BIC()}).summary().tables[1].data[0]
        ['', 'BIC']
        """
        from bayesvs.report.summary import table_summary

        fits, first = self.results, next(iter(self.results.values()))
        order = self.inclusion_probs.mean(axis=1).sort_values(ascending=False, kind="stable").index
        terms = order[:_MOST_ROWS]
        columns = [_prior_column(fit, terms) for fit in fits.values()]
        rows = [*terms, "Mean size:", "Median size:", "HPM size:", "HPM prob.:"]
        probs = pd.DataFrame(np.transpose(columns), rows, list(map(str, fits)))
        lowest = first.aic_model, first.bic_model
        criteria = pd.DataFrame(
            {"size": list(map(_size, lowest)), "terms": [model.terms for model in lowest]},
            ["Lowest AIC", "Lowest BIC"],
        )
        facts = {"Dep. Variable": first.model.endog_name, "No. Observations": f"{first.nobs:,}"}
        if (family := first._problem.family) is not None:
            facts["Family"] = family.title
        facts["Errors"] = first._problem.errors.describe(first.nobs)
        notes = [_LEGEND, *self._notes()]
        if len(order) > _MOST_ROWS:
            notes.append(f"Only the {_MOST_ROWS} most probable of {len(order):,} terms are shown.")
        return table_summary("Inclusion Probabilities by Prior", facts, [probs, criteria], notes)

    def _notes(self) -> list[str]:
        fits, notes = self.results.values(), []
        first = next(iter(fits))
        for label, fit in self.results.items():
            both = [describe_prior(fit.prior)]
            both += [describe_model_prior(fit._solution)] * (fit.model_prior is not None)
            errors = fit._problem.errors.describe(fit.nobs)
            # A prior with no robust form can fall back to other errors than the header names.
            remark = f"; errors {errors}" * (fit.cov_type != first.cov_type)
            notes.append(f"{label}: {', '.join(both)}{remark}.")
        if not all(m.exact for m in (first.aic_model, first.bic_model, *(f.hpm for f in fits))):
            notes.append("A size marked ? is that of the best model found, not proven best.")
        if seeds := {fit.seed for fit in fits} - {None}:
            error = max(fit.inclusion_mcse.max() for fit in fits)
            notes.append(f"Sampled with seed {seeds.pop()}; Monte Carlo errors up to {error:.4f}.")
        return notes

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Each term's inclusion probability under each prior.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets, priors
        >>> model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
        >>> figure = model.compare_priors([priors.BIC(), priors.AIC()]).plot()
        """
        from bayesvs.report import plots

        return plots.comparison(self.inclusion_probs, ax)


def _prior_column(fit: BayesVarSelResults, terms: pd.Index) -> list[str]:
    best, probs = fit.hpm, fit.inclusion_probs[terms]
    cells = [f"{'*' * (term in best.terms)}{prob:.3f}" for term, prob in probs.items()]
    sizes = f"{fit.expected_size:.2f}", str(fit.median_model.size), _size(best)
    return [*cells, *sizes, "" if np.isnan(best.prob) else f"{best.prob:.3g}"]


def _size(model: SelectedModel) -> str:
    return f"{model.size}{'' if model.exact else '?'}"


class PriorPath:
    """What `BayesVarSel.prior_path` returns. Everything is indexed by the tuning value.

    Attributes
    ----------
    inclusion_probs : DataFrame
        A column for each term.
    entropy, expected_size : Series
    cv_error : Series
        The root of the mean leave-one-out squared error, ``results.loo()["mse"]``. That is for
        the linear model with independent errors and no instruments; otherwise it is NaN.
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
        lack = "; cv_error needs a linear model with independent errors and no instruments"
        return (
            f"<PriorPath over {len(self.entropy)} values; see .inclusion_probs and .plot()"
            f"{lack if self.cv_error.isna().all() else ''}>"
        )

    def plot(self, ax: Any = None) -> "Figure":
        """The four quantities against the value.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or sequence of four, optional
            Where to draw; by default on a new figure. One gets the inclusion probabilities alone.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets, priors
        >>> model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
        >>> figure = model.prior_path(priors.GPrior, [1, 10, 100]).plot()
        """
        from bayesvs.report import plots

        return plots.prior_path(
            self.inclusion_probs, self.entropy, self.expected_size, self.cv_error, ax
        )


def _cv_error(fit: BayesVarSelResults) -> float:
    if not fit._solution.has_classical_errors:
        return np.nan
    errors = np.ma.masked_invalid(fit.loo()["mse"].to_numpy())
    return float(np.sqrt(np.ma.filled(np.ma.average(errors, weights=fit.model.weights), np.inf)))
