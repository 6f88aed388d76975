"""Which effects the fixed effects leave unknown.

Schooling is constant within a worker, so the workers' effects can hold any multiple of it. A fit
takes that multiple as zero, which is harmless to predictions and no estimate of an effect.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from bayesvs.data.sources import Source
from bayesvs.design.absorbing import Absorber
from bayesvs.design.dependence import independent_columns
from bayesvs.design.design import Design
from bayesvs.exceptions import DataError, quoted
from bayesvs.results.counterfactual import Change, Counterfactual, average

# A smaller share of a vector's length is rounding, or the error of a numerical slope.
_TRACE = 1e-6


class Identification:
    """Tests effects against the absorbed factors, and against those in `always`."""

    def __init__(self, design: Design, counterfactual: Counterfactual) -> None:
        self._design, self._counterfactual = design, counterfactual
        self._factors = design.variables.fixed_effects

    def reason(self, name: str) -> str:
        return (
            f"The effect of {name!r} is not identified: it cannot be told from the fixed effects "
            f"of {quoted(factor.name for factor in self._factors)}, which take up its variation. "
            "Only how it alters other effects can be estimated: see contrast() and at=."
        )

    def known_changes(self, source: Source) -> list[Change]:
        """The variable's effects, less those that are not identified."""
        if self._is_absorbed(source):
            return []
        return [change for change in self._counterfactual.changes(source) if self.knows(change)]

    def require(self, source: Source, values: list) -> None:
        """Refuse a variable unless the differences among these values of it are identified."""
        if not self._factors:
            return
        name, columns = source.name, source.columns
        first, *others = (self._counterfactual.encode({name: v}, columns) for v in values)
        changes = (Change(name, "difference", columns, other - first) for other in others)
        if self._is_absorbed(source) or not all(map(self.knows, changes)):
            raise DataError(self.reason(name))

    def knows(self, change: Change) -> bool:
        """Whether the average change stays put as coefficients trade with the fixed effects."""
        if not self._factors:
            return True
        design, noise = self._design, self._design.reduction.noise[:-1]
        if design.rank < design.dof:
            trades = self._all_trades
        else:
            # With more columns than rows, the other candidates would span anything.
            trades = self._trades(np.union1d(design.flat.columns, change.columns))
        weights = np.zeros(len(noise))
        weights[change.columns] = average(self._counterfactual.shares, change.by)
        weights /= noise
        return bool(np.linalg.norm(weights @ trades) <= _TRACE * np.linalg.norm(weights))

    @cached_property
    def _all_trades(self) -> np.ndarray:
        return self._trades(np.arange(len(self._design.variables.column_names)))

    def _trades(self, columns: np.ndarray) -> np.ndarray:
        """A basis of the combinations of these columns that add up to a fixed effect.

        Each column is in units of its rounding error.
        """
        design, variables = self._design, self._design.variables
        _, factor, noise = design.reduction
        scaled = factor[:, columns] / noise[columns]
        kept = independent_columns(scaled)
        lost = np.setdiff1d(np.arange(len(columns)), kept)
        trades = np.zeros((len(noise) - 1, len(lost)))
        if not len(lost):
            return trades
        trades[columns[lost]] = np.eye(len(lost))
        trades[columns[kept]] = -np.linalg.lstsq(scaled[:, kept], scaled[:, lost], rcond=1e-14)[0]
        names = {factor.name for factor in variables.always_factors}
        dummies = [c for term in variables.flat_terms if term.name in names for c in term.columns]
        trades[np.intersect1d(dummies, design.flat.columns).astype(int)] = 0.0
        trades = np.linalg.qr(trades)[0]
        # One that adds up to a constant, as all dummies of a factor do, is no work of the effects.
        sums, weights = variables.exog @ (trades / noise[:-1, None]), variables.weights
        sums = (sums - sums.mean(axis=0)) * np.sqrt(np.mean(1.0 if weights is None else weights))
        _, sizes, directions = np.linalg.svd(sums, full_matrices=False)
        return trades @ directions[sizes > 10].T

    def _is_absorbed(self, source: Source) -> bool:
        """Whether the effects hold the main effect of a variable that has no such column."""
        design, counterfactual = self._design, self._counterfactual
        factors = [factor for factor in self._factors if factor.name not in source.terms]
        if not factors or source.name in design.variables.column_names:
            return False
        values = counterfactual.sources.frame[source.name]
        if source.kind == "factor":
            if not counterfactual.is_shared[source.columns].all():
                return False
            values = pd.get_dummies(pd.factorize(values)[0], drop_first=True)
        matrix = values.to_numpy(float).reshape(len(values), -1)
        absorber = design.within.absorber
        if absorber is None or len(factors) > len(absorber.factors):
            absorber = Absorber(factors)
        roots = np.sqrt(np.ones(len(matrix)) if absorber.weights is None else absorber.weights)
        sizes = np.linalg.norm((matrix - matrix.mean(axis=0)) * roots[:, None], axis=0)
        if not (sizes.size and sizes.all()):
            return False
        return bool(np.linalg.norm(absorber.residuals(matrix) / sizes, -2) < _TRACE)
