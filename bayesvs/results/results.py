"""The results of a fit, with their summary and their plots."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice
from bayesvs.data.groups import MANY_LEVELS
from bayesvs.data.variables import INTERCEPT
from bayesvs.exceptions import quoted
from bayesvs.formula.names import match_term
from bayesvs.linear.least_squares import fit_models
from bayesvs.results import jointness, saving
from bayesvs.results.averaging import ModelAverage
from bayesvs.results.pointers import refuse_habits
from bayesvs.results.summary_facts import coefficient_table, fit_content
from bayesvs.search import bits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary

_ENDS = ["ci_lower", "ci_upper"]


class BayesVarSelResults(ModelAverage):
    """The posterior over models and coefficients, as `BayesVarSel.fit` returns it.

    Every figure comes from the whole posterior. Whatever is costly is computed on first use.

    Attributes
    ----------
    model : BayesVarSel
    prior : Prior
    model_prior : ModelPrior or None
        None under a prior that brings its own.

    Examples
    --------
    >>> from bayesvs import BayesVarSel, datasets
    >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
    >>> results.inclusion_probs.round(2).to_dict()
    {'x1': 0.98, 'x2': 0.75, 'x3': 0.18, 'x4': 0.36}
    """

    def __repr__(self) -> str:
        response = self._design.variables.response
        return f"<BayesVarSelResults for {response!r} by {self.method}; print(results.summary())>"

    def summary(self, alpha: float = 0.05, **habits: object) -> "Summary":
        """The report, as a statsmodels ``Summary``: print it, or call ``as_latex()`` and so on.

        Parameters
        ----------
        alpha : float
            The intervals cover ``1 - alpha``.
        **habits
            Arguments that only statsmodels has. The error says what to use instead.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.summary().tables[1].data[0]
        ['', 'prior', 'PIP', 'mean', 'sd', '[0.025', '0.975]', 'P(>0)']
        """
        from bayesvs.report.summary import fit_summary

        refuse_habits("summary", habits)
        return fit_summary(fit_content(self._solution, alpha))

    def summary_frame(self, alpha: float = 0.05, standardized: bool = False) -> pd.DataFrame:
        """The summary's main table, with a row for every coefficient.

        Parameters
        ----------
        alpha : float
            The intervals cover ``1 - alpha``.
        standardized : bool
            Whether to give each coefficient in sds of the response for one sd of its column. A
            family's are on the scale of its link.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.summary_frame(standardized=True)["mean"].round(1).tolist()
        [0.0, 0.6, 0.5, -0.0, -0.2]
        """
        check_choice("standardized", standardized, (True, False))
        table = coefficient_table(self._solution, alpha).drop(columns="role")
        if standardized:
            names, estimates = self._design.variables.column_names, ["mean", "sd", *_ENDS]
            scales = pd.Series(self._solution.standardizing, names).reindex(table.index)
            table[estimates] = table[estimates].mul(scales, axis=0) + 0.0
            table["sign_prob"] = table["sign_prob"].where(scales > 0)
        return table

    def save(self, path: str | PathLike) -> None:
        """Write the results, with the rows in use, to a file that `bayesvs.load` opens.

        Parameters
        ----------
        path : str or path
            A failed save leaves a file that is already there as it was.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     results.save(f"{folder}/hald.npz")
        """
        saving.save(self._solution, self.model.formula, path)

    def plot_inclusion(self, ax: "Axes | None" = None) -> "Figure":
        """Sorted inclusion probabilities, coloured by the coefficient's sign.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_inclusion()
        """
        from bayesvs.report import plots

        design = self._design
        means = self._solution.coefficients.moments.mean
        signs = np.sign(means[design.starts[:-1]]) * (design.widths == 1)
        probs = self.inclusion_probs
        return plots.inclusion(probs, self.prior_inclusion_probs, self._by_term(signs, "sign"), ax)

    def plot_models(self, n: int = 100, ax: "Axes | None" = None) -> "Figure":
        """The terms of the `n` most probable models, each model as wide as it is probable.

        Parameters
        ----------
        n : int
            The number of models.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_models()
        """
        from bayesvs.report import plots

        design, models = self._design, self._solution.top(n)
        probs = np.exp(self._problem.log_probs(self._posterior, models)[0])
        if np.isnan(probs).any():
            raise ValueError("The posterior is too diffuse for a map of single models.")
        by_column = np.sign(self._estimates_in(models))
        signs, held = np.full((len(models), len(design.terms)), np.nan), bits.members(models)
        signs[held] = (by_column[:, design.starts[:-1]] * (design.widths == 1))[held]
        table = pd.DataFrame(signs, columns=list(design.terms))
        return plots.model_map(table, pd.Series(probs), self.inclusion_probs[table.columns], ax)

    def plot_coefficient(self, name: str, ax: "Axes | None" = None) -> "Figure":
        """A coefficient's posterior density, with its spike at zero.

        Parameters
        ----------
        name : str
            The coefficient, or a term of one column.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_coefficient("x4")
        """
        from bayesvs.report import plots

        coefficients, name = self._solution.coefficients, self._column_name(name)
        column = coefficients.names.get_loc(name)
        mean, sd = coefficients.mean_and_sd[:, column]
        if np.isnan(sd) or column not in self._design.reported_columns:
            raise ValueError(
                f"{name!r} has no posterior here: it is absorbed, or a fixed effect to which "
                "robust errors give no sd. Choose another coefficient."
            )
        spike, density = 1.0, pd.Series([0.0, 0.0], [-1.0, 1.0])
        if sd > 0:
            prob, slab = coefficients.density(column)
            spike, density = 1 - prob, prob * slab
        lower, upper = self._solution.intervals()[:2, column]
        return plots.coefficient(name, density, spike, mean, (lower, upper), ax)

    def plot_coefficients(
        self, ax: "Axes | None" = None, *, alpha: float = 0.05, standardized: bool = False
    ) -> "Figure":
        """Every coefficient's mean and interval, but for the intercept and fixed effects.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.
        alpha : float
            The intervals cover ``1 - alpha``.
        standardized : bool
            Whether to give each coefficient in sds of the response for one sd of its column. A
            family's are on the scale of its link.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_coefficients(standardized=True)
        """
        from bayesvs.report import plots

        variables, table = self._design.variables, self.summary_frame(alpha, standardized)
        effects = [f.name for f in variables.always_factors if f.n_levels >= MANY_LEVELS]
        table = table[table["sd"].notna() & ~table["term"].isin([INTERCEPT, *effects])]
        label = "Standardized coefficient" if standardized else "Coefficient"
        return plots.intervals(table, f"{label}, with its {100 * (1 - alpha):g}% interval", ax)

    def plot_effect(
        self, variable: str, by: str | None = None, ax: "Axes | None" = None, *, alpha: float = 0.05
    ) -> "Figure":
        """The averaged mean response as one variable moves, with its credible band.

        Each point sets the variable to one value in every row, and averages over the rows.

        Parameters
        ----------
        variable : str
            A variable of the data. It acts through every term that uses it.
        by : str, optional
            Another, for a curve at each of its levels, or at a number's quartiles.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.
        alpha : float
            The intervals cover ``1 - alpha``.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_effect("x1", by="x2")
        """
        from bayesvs.report import plots

        table = self._effect_curve(variable, by, alpha)
        about, response = table.attrs, self._design.variables.response
        values = table["value"].astype(object if about["is_factor"] else float)
        table = table.set_index(pd.Index(values, values.dtype, name=about["variable"]))
        curves = {"": table}
        if by is not None:
            groups = table.groupby("by", sort=False, observed=True)
            curves = {f"{about['by']} = {_short(value)}": curve for value, curve in groups}
        family = self._problem.family
        kind = "Probability of" if family and family.is_binomial else "Mean of"
        return plots.effect(curves, f"{kind} {response}, with {100 * (1 - alpha):g}% interval", ax)

    def plot_residuals(self, ax: "Axes | None" = None) -> "Figure":
        """Residuals against fitted values; for a binary response, observed against predicted.

        Residuals are multiplied by the root of any weights, and those of counts are Pearson's.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_residuals()
        """
        from bayesvs.report import plots

        variables, family = self._design.variables, self._problem.family
        fitted, observed = self.fittedvalues.to_numpy(), variables.endog
        weights = np.ones(len(fitted)) if variables.weights is None else variables.weights
        if family.is_binomial if family else np.isin(observed, (0, 1)).all():
            trials = 1.0 if variables.trials is None else variables.trials
            return plots.calibration(fitted, observed, trials * weights / weights.mean(), ax)
        label = "Residual" if variables.weights is None else "Weighted residual"
        if family:
            label = "Pearson residual"
            weights = weights / weights.mean() / family.variance(family.link(fitted))
        return plots.residuals(fitted, (observed - fitted) * np.sqrt(weights), label, ax)

    def plot_size(self, ax: "Axes | None" = None) -> "Figure":
        """The prior and the posterior probability of each model size.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_size()
        """
        from bayesvs.report import plots

        return plots.size(self.prior_size_probs, self.size_probs, ax)

    def plot_jointness(
        self, measure: str = "doppelhofer_weeks", ax: "Axes | None" = None
    ) -> "Figure":
        """A heat map of "doppelhofer_weeks", or of the log of "ley_steel", for pairs of terms.

        Parameters
        ----------
        measure : "doppelhofer_weeks" or "ley_steel"
            As in `jointness`.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> figure = results.plot_jointness()
        """
        from bayesvs.report import plots

        check_choice("measure", measure, jointness.MEASURES)
        order = self._solution.selection.ranking
        values, label = self._solution.jointness[measure][np.ix_(order, order)], "Doppelhofer-Weeks"
        if measure == "ley_steel":
            with np.errstate(divide="ignore"):
                values, label = np.log(values), "Log Ley-Steel"
        terms = [self._design.terms[t] for t in order]
        return plots.jointness(pd.DataFrame(values, terms, terms), f"{label} jointness", ax)

    def plot_convergence(self, ax: "Axes | None" = None) -> "Figure":
        """How a sampler's inclusion probabilities settled, and how their error fell.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit(method="mcmc")
        >>> figure = results.plot_convergence()
        """
        from bayesvs.report import plots

        run = self._posterior.run
        if run is None:
            kind = "exact" if self._posterior.is_exact else "screened"
            raise ValueError(f"This fit is {kind}, so no chain had to converge. Use method='mcmc'.")
        trace = pd.DataFrame(run.inclusion_trace, run.sweeps_trace, list(self._design.terms))
        return plots.convergence(trace, pd.Series(run.mcse_trace, trace.index), run.target, ax)

    def _estimates_in(self, models: np.ndarray) -> np.ndarray:
        """Each model's own estimates of the standardised coefficients."""
        design = self._design
        if design.variables.family is not None or design.variables.instruments is not None:
            means = (self._problem.conditional(model, 0).moments.mean for model in models)
            return np.array([mean[: design.n_columns] for mean in means])
        estimates = np.zeros((len(models), design.n_columns))
        for fits in fit_models(design, models):
            estimates[fits.rows[:, None], fits.columns] = fits.coefficients
        return estimates

    def _column_name(self, name: str) -> str:
        variables = self._design.variables
        terms = {term.name: term for term in variables.all_terms}
        name = match_term(name, dict.fromkeys((*variables.column_names, *terms)))
        if name in variables.column_names:
            return name
        columns = [variables.column_names[column] for column in terms[name].columns]
        if len(columns) != 1:
            raise ValueError(f"name must be one of the term's columns: {quoted(columns)}.")
        return columns[0]


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e3 else str(value)
