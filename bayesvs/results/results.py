"""The results of a fit, with their summary and their plots."""

from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice
from bayesvs.exceptions import quoted
from bayesvs.formula.names import match_term
from bayesvs.linear.least_squares import fit_models
from bayesvs.results import jointness, saving
from bayesvs.results.averaging import ModelAverage
from bayesvs.results.summary_facts import coefficient_table, fit_content
from bayesvs.search import bits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from statsmodels.iolib.summary import Summary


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
    {'x1': 0.98, 'x2': 0.76, 'x3': 0.26, 'x4': 0.42}
    """

    def __repr__(self) -> str:
        response = self._design.variables.response
        return f"<BayesVarSelResults for {response!r} by {self.method}; print(results.summary())>"

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The report, as a statsmodels ``Summary``: print it, or call ``as_latex()`` and so on."""
        from bayesvs.report.summary import fit_summary

        return fit_summary(fit_content(self._solution, alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The summary's main table, with a row for every coefficient."""
        return coefficient_table(self._solution, alpha).drop(columns="role")

    def save(self, path: str | PathLike) -> None:
        """Write the results, with the rows in use, to a file that `bayesvs.load` opens."""
        saving.save(self._solution, self.model.formula, path)

    def plot_inclusion(self, ax: "Axes | None" = None) -> "Figure":
        """Sorted inclusion probabilities, coloured by the coefficient's sign."""
        from bayesvs.report import plots

        design = self._design
        means = self._solution.coefficients.moments.mean
        signs = np.sign(means[design.starts[:-1]]) * (design.widths == 1)
        probs = self.inclusion_probs
        return plots.inclusion(probs, self.prior_inclusion_probs, self._by_term(signs, "sign"), ax)

    def plot_models(self, n: int = 100, ax: "Axes | None" = None) -> "Figure":
        """The terms of the `n` most probable models, each model as wide as it is probable."""
        from bayesvs.report import plots

        design, models = self._design, self._solution.top(n)
        probs = np.exp(self._problem.log_probs(self._posterior, models)[0])
        if np.isnan(probs).any():
            raise ValueError("The posterior is too diffuse for a map of single models.")
        by_column = np.zeros((len(models), design.n_columns))
        for fits in fit_models(design, models):
            by_column[fits.rows[:, None], fits.columns] = np.sign(fits.solve()[0])
        signs, held = np.full((len(models), len(design.terms)), np.nan), bits.members(models)
        signs[held] = (by_column[:, design.starts[:-1]] * (design.widths == 1))[held]
        table = pd.DataFrame(signs, columns=list(design.terms))
        return plots.model_map(table, pd.Series(probs), self.inclusion_probs[table.columns], ax)

    def plot_coefficient(self, name: str, ax: "Axes | None" = None) -> "Figure":
        """A coefficient's posterior density, with its spike at zero."""
        from bayesvs.report import plots

        coefficients, name = self._solution.coefficients, self._column_name(name)
        column = coefficients.names.get_loc(name)
        mean, sd = coefficients.mean_and_sd[:, column]
        spike, density = 1.0, pd.Series([0.0, 0.0], [-1.0, 1.0])
        if sd > 0:
            prob, slab = coefficients.density(column)
            spike, density = 1 - prob, prob * slab
        lower, upper = self._solution.intervals()[:2, column]
        return plots.coefficient(name, density, spike, mean, (lower, upper), ax)

    def plot_size(self, ax: "Axes | None" = None) -> "Figure":
        """The prior and the posterior probability of each model size."""
        from bayesvs.report import plots

        return plots.size(self.prior_size_probs, self.size_probs, ax)

    def plot_jointness(
        self, measure: str = "doppelhofer_weeks", ax: "Axes | None" = None
    ) -> "Figure":
        """A heat map of "doppelhofer_weeks", or of the log of "ley_steel", for pairs of terms."""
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
        """How a sampler's inclusion probabilities settled, and how their error fell."""
        from bayesvs.report import plots

        run = self._posterior.run
        if run is None:
            raise ValueError("This fit is exact, so nothing had to converge. Use method='mcmc'.")
        trace = pd.DataFrame(run.inclusion_trace, run.sweeps_trace, list(self._design.terms))
        return plots.convergence(trace, pd.Series(run.mcse_trace, trace.index), run.target, ax)

    def _column_name(self, name: str) -> str:
        variables = self._design.variables
        terms = {term.name: term for term in (*variables.flat_terms, *variables.terms)}
        name = match_term(name, dict.fromkeys((*variables.column_names, *terms)))
        if name in variables.column_names:
            return name
        columns = [variables.column_names[column] for column in terms[name].columns]
        if len(columns) != 1:
            raise ValueError(f"name must be one of the term's columns: {quoted(columns)}.")
        return columns[0]
