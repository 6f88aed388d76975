"""Marginal effects and curves of the data's own variables, as users ask for them."""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesvs.data.sources import Source
from bayesvs.exceptions import DataError, FormulaError
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.counterfactual import Change, Counterfactual
from bayesvs.results.effects import Effects
from bayesvs.results.identification import Identification
from bayesvs.results.pointers import MARGINS, Pointing

if TYPE_CHECKING:
    from statsmodels.iolib.summary import Summary

_GRID, _FEW_VALUES, _CURVE_DRAWS = 31, 4, 8192


class MarginalEffects(Pointing):
    """The effects of the data's own variables on the mean response, as `get_margeff` gives them.

    Examples
    --------
    >>> from bayesvs import BayesVarSel, datasets
    >>> results = BayesVarSel.from_formula("y ~ log(x1) + x2", datasets.load_hald()).fit()
    >>> results.get_margeff(at={"x1": 5}).margeff.round(1).to_dict()
    {'x1': 1.4, 'x2': 0.6}
    """

    _POINTERS = MARGINS

    def __init__(self, coefficients: Coefficients, at: Any, variables: Any) -> None:
        self._problem = coefficients.problem
        self._counterfactual = counterfactual = Counterfactual(coefficients.design.variables, at)
        if variables is None:
            # Fixed effects are no more reported here than among the coefficients.
            fixed = self._problem.columns_without_errors
            described = counterfactual.sources.described.values()
            names = [s.name for s in described if not np.isin(s.columns, fixed).all()]
        else:
            names = list(variables) if pd.api.types.is_list_like(variables) else [variables]
        sources = [counterfactual.source(name) for name in dict.fromkeys(names)]
        if not sources:
            raise FormulaError("There is no variable to give an effect for. Name one in variables.")
        if counterfactual.settings:
            counterfactual.encode({}, counterfactual.columns_of(counterfactual.settings))
        identification = Identification(coefficients.design, counterfactual)

        def changes() -> Iterator[Change]:
            for source in sources:
                known = identification.known_changes(source)
                if not known and variables is not None:
                    raise DataError(identification.reason(source.name))
                yield from known

        self._effects, self._at = Effects(coefficients, counterfactual, changes()), at
        if not self._effects.names:
            raise DataError(identification.reason(sources[0].name))

    def __repr__(self) -> str:
        return "<MarginalEffects; print(effects.summary())>"

    @property
    def margeff(self) -> pd.Series:
        """The posterior means."""
        return self.summary_frame()["mean"]

    @property
    def margeff_se(self) -> pd.Series:
        """The posterior sds."""
        return self.summary_frame()["sd"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed intervals, with the spike at zero counted.

        Parameters
        ----------
        alpha : float
            The probability outside an interval.
        """
        return self.summary_frame(alpha).iloc[:, 2:].set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each effect's ``mean``, ``sd``, ``ci_lower`` and ``ci_upper``.

        Parameters
        ----------
        alpha : float
            The probability outside an interval.
        """
        return self._effects.frame(alpha)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The table, to print or to export with ``as_latex()`` and the like.

        Parameters
        ----------
        alpha : float
            The probability outside an interval.
        """
        from bayesvs.report.cells import estimate
        from bayesvs.report.summary import interval_labels, table_summary

        problem, at = self._problem, self._at
        if not isinstance(at, str):
            settings = self._counterfactual.settings.items()
            at = ", ".join(f"{n} = {v:{'g' * isinstance(v, float)}}" for n, v in settings)
        facts = {
            "Dep. Variable": problem.design.response,
            "No. Observations": f"{problem.design.n_rows:,}",
            "Family": problem.family.title if problem.family else "Linear",
            "At": at or "overall",
            "Errors": problem.errors.describe(problem.design.n_rows),
        }
        frame = self.summary_frame(alpha)
        table = pd.DataFrame(
            [[estimate(value, row[1]) for value in row] for row in frame.to_numpy().tolist()],
            frame.index,
            ["dy/dx", "sd", *interval_labels(alpha)],
        )
        note = "For a level or a 0/1 variable, dy/dx is the difference from the base level or 0."
        return table_summary("Model-Averaged Marginal Effects", facts, [table], [note])


def effect_curve(coefficients: Coefficients, variable: Any, by: Any, alpha: float) -> pd.DataFrame:
    """The mean response, averaged over the rows, as one variable or two are set for all."""
    counterfactual = Counterfactual(coefficients.design.variables)
    sources = [counterfactual.source(name) for name in (by, variable) if name is not None]
    if len({source.name for source in sources}) < len(sources):
        raise ValueError(f"by must be another variable than {variable!r}.")
    grids = [_values(counterfactual, source, source is sources[-1]) for source in sources]
    identification = Identification(coefficients.design, counterfactual)
    for source, grid in zip(sources, grids, strict=True):
        identification.require(source, grid)
    names = [source.name for source in sources]
    columns, cells = counterfactual.columns_of(names), list(product(*grids))
    observed = counterfactual.exog[:, columns]

    def changes() -> Iterator[Change]:
        for cell in cells:
            moved = counterfactual.encode(dict(zip(names, cell, strict=True)), columns) - observed
            yield Change("", "level", columns, moved)

    table = Effects(coefficients, counterfactual, changes(), _CURVE_DRAWS).frame(alpha)
    curve = pd.DataFrame(cells, columns=["by", "value"][-len(sources) :]).iloc[:, ::-1]
    curve = curve.join(table.drop(columns="sd").reset_index(drop=True))
    curve.attrs = {
        "variable": names[-1],
        "by": None if by is None else names[0],
        "is_factor": sources[-1].kind != "number",
    }
    return curve


def _values(counterfactual: Counterfactual, source: Source, is_axis: bool) -> list[Any]:
    """A factor's levels; for a number, its range along the axis and its quartiles otherwise."""
    if source.kind != "number":
        return source.levels
    seen = counterfactual.sources.frame[source.name].to_numpy()
    if len(distinct := np.unique(seen)) <= _FEW_VALUES:
        return distinct.tolist()
    if is_axis:
        return np.linspace(distinct[0], distinct[-1], _GRID).tolist()
    return sorted({counterfactual.quantile(source.name, level) for level in (0.25, 0.5, 0.75)})
