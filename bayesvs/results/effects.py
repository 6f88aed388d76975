"""The posterior of effects on the mean response: the averages of a counterfactual's changes."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesvs.arguments import check_alpha
from bayesvs.design.design import LinearFunctions
from bayesvs.families import Family
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.counterfactual import Change, Counterfactual, average
from bayesvs.results.identification import Identification
from bayesvs.results.prediction import row_blocks
from bayesvs.search.mixture import thin

ESTIMATE_COLUMNS = ("mean", "sd", "ci_lower", "ci_upper")
_DRAWS, _MAX_FLOATS = 2**14, 2**22
_FEWEST_ROWS, _MOST_ROWS, _ROWS_PER_SD = 24, 192, 2400


class Effects:
    """Average effects, each from a linear combination of the coefficients.

    In the linear model that is the effect itself. With a link it is the effect's tangent, and
    posterior draws with a fixed seed add how far the two differ.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(
        self,
        coefficients: Coefficients,
        counterfactual: Counterfactual,
        changes: Iterable[Change],
        draws: int = _DRAWS,
    ) -> None:
        coefficients = coefficients.for_responses
        self._coefficients, self.names = coefficients, []
        family, variables = coefficients.problem.family, counterfactual.variables
        link = _ThroughLink(family, coefficients, counterfactual, draws) if family else None
        combinations, self._draws, is_level, self._shares = [], [], [], []
        self._obstacles = {}
        for change in changes:
            if change.obstacle:
                self._obstacles[change.name] = change.obstacle
            self.names.append(change.name)
            self._shares.append(change.share or np.nan)
            is_level.append(change.kind == "level" and link is None)
            if link is None:
                weights = np.zeros(len(variables.column_names))
                weights[change.columns] = average(counterfactual.shares, change.by)
            else:
                weights, values = link.effect(change)
                self._draws.append(values)
            combinations.append(weights)
        matrix = np.reshape(combinations, (len(self.names), len(variables.column_names)))
        self._points = coefficients.at_combinations(matrix)
        if any(is_level):
            parts = zip(
                self._points, _average_row(coefficients, counterfactual.shares), strict=True
            )
            self._points = LinearFunctions(*(own + mean for own, mean in parts))
        # An effect that is a fixed effect's own has no error under clustering.
        fixed = matrix[:, coefficients.problem.columns_without_errors]
        self._lacks_error = fixed.any(axis=1) & (link is None)

    @np.errstate(over="ignore", invalid="ignore")
    def frame(self, alpha: float) -> pd.DataFrame:
        check_alpha(alpha)
        values = self._coefficients.summarize(self._points, alpha)[:4]
        for row, (tangent, effect) in enumerate(self._draws):
            values[0, row] += np.mean(effect - tangent)
            values[1, row] *= effect.std() / tangent.std() if tangent.std() > 0 else 1.0
            values[2:, row] = _interval(values[2:, row], tangent, effect, alpha)
        values[1:, self._lacks_error] = np.nan
        values[:, [name in self._obstacles for name in self.names]] = np.nan
        frame = pd.DataFrame((values / self._shares).T, self.names, list(ESTIMATE_COLUMNS))
        shares = zip(self.names, np.nan_to_num(self._shares).tolist(), strict=True)
        frame.attrs["shares"] = {name: share for name, share in shares if share < 1}
        frame.attrs["obstacles"] = dict(self._obstacles)
        return frame


def _interval(
    exact: np.ndarray, tangent: np.ndarray, effect: np.ndarray, alpha: float
) -> np.ndarray:
    """The `exact` ends of the tangent, moved by as much as those of the effect's draws differ."""
    drawn, rough = np.quantile([effect, tangent], [alpha / 2, 1 - alpha / 2], axis=1).T
    ends = np.clip(exact + drawn - rough, effect.min(), effect.max()) * (exact != 0)
    # A tangent that is far from the effect adds more error than it takes away.
    is_far = 0 < np.ptp(drawn) < np.abs(ends - drawn).max()
    return ends if ends[0] <= ends[1] and not is_far else drawn


def treatment_effect(coefficients: Coefficients, alpha: float = 0.05) -> pd.DataFrame:
    """The treatment's average effect under the model average, or under any one model.

    ``attrs["shares"]`` names each effect that only a share of the rows can show, with that share.
    ``attrs["obstacles"]`` says of each effect that is NaN why it cannot be estimated.
    """
    counterfactual = Counterfactual(coefficients.design.variables)
    identification = Identification(coefficients.design, counterfactual)
    changes = (
        c if identification.knows(c) else c.blocked(identification.reason(c.name))
        for c in counterfactual.treatment_changes()
    )
    frame = Effects(coefficients, counterfactual, changes).frame(alpha)
    frame.loc[frame["sd"] == 0] = np.nan  # A column that was dropped as dependent has no effect.
    return frame


def _average_row(coefficients: Coefficients, shares: np.ndarray) -> LinearFunctions:
    """The mean over the rows in use of the regression function."""
    sums = [
        [shares[block] @ part for part in coefficients.at_rows(rows, variance=False)]
        for block, rows in row_blocks(coefficients.design.variables.coded_rows)
    ]
    return LinearFunctions(*(np.sum(part, axis=0)[None] for part in zip(*sums, strict=True)))


class _Rows(NamedTuple):
    """A counterfactual's rows, their weights, and their linear predictors at the posterior mean."""

    exog: np.ndarray
    weights: np.ndarray
    eta: np.ndarray


class _ThroughLink:
    """Effects on a probability or a rate, for each posterior draw of the coefficients.

    Draws times rows would be slow. The first order is summed over all rows, and only what is left,
    which shrinks as the data grow, comes from a sample of them.
    """

    def __init__(
        self, family: Family, coefficients: Coefficients, counterfactual: Counterfactual, draws: int
    ) -> None:
        self._family, self._coefficients, self._counterfactual = (
            family,
            coefficients,
            counterfactual,
        )
        self._mean, shares, exog = (
            coefficients.mean_and_sd[0],
            counterfactual.shares,
            counterfactual.exog,
        )
        offset = counterfactual.variables.offset
        eta = exog @ self._mean + (0.0 if offset is None else offset)
        self._all = _Rows(exog, shares, eta)
        if counterfactual.is_one_row:
            self._all = _Rows((shares @ exog)[None], np.ones(1), np.array([shares @ eta]))
        size = int(np.clip(_MAX_FLOATS // len(self._mean), 2048, draws))
        self._betas = coefficients.draw(size, np.random.default_rng(0))[0]
        self._gaps = self._betas - self._mean

    def effect(self, change: Change) -> tuple[np.ndarray, np.ndarray]:
        """The tangent's weights on the coefficients, and draws of the tangent and the effect."""
        kind, columns, by, start = change[1:5]
        if self._counterfactual.is_one_row:
            by = average(self._counterfactual.shares, by)[None]
            start = None if start is None else average(self._counterfactual.shares, start)[None]
        shift = np.zeros((1, len(columns))) if start is None else start - self._all.exog[:, columns]
        picked, some, _ = self._sample
        some_by, some_shift = (part if len(part) == 1 else part[picked] for part in (by, shift))
        value, gradient, direct = self._expansion(kind, self._all, columns, by, shift)
        rough, rough_gradient, _ = self._expansion(kind, some, columns, some_by, some_shift)
        effect = self._drawn(kind, self._betas[:, columns], some_by, some_shift)
        effect += value - rough + self._gaps @ (gradient - rough_gradient)
        if kind != "level":
            is_zero = ~self._betas[:, columns[by.any(axis=0)]].any(axis=1)
            effect[is_zero] = 0.0
            # A tangent in the variable's own coefficients alone keeps the spike at zero.
            gradient = direct if is_zero.mean() > 0.002 else gradient
        return gradient, np.array([self._betas @ gradient, effect])

    def _expansion(
        self, kind: str, rows: _Rows, columns: np.ndarray, by: np.ndarray, shift: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The effect at the posterior mean, its gradient, and the part of that through `by`."""
        family, own = self._family, self._mean[columns]
        eta, step = rows.eta + shift @ own, by @ own
        if kind == "slope":
            by_step = family.mean_slope(eta)
            values, by_eta = by_step * step, family.mean_curvature(eta) * step
        else:
            values, by_step = family.mean(eta + step), family.mean_slope(eta + step)
            by_eta = by_step
            if kind == "difference":
                values, by_eta = values - family.mean(eta), by_step - family.mean_slope(eta)
        gradient, direct = (rows.weights * by_eta) @ rows.exog, np.zeros(len(self._mean))
        gradient[columns] += average(rows.weights * by_eta, shift)
        direct[columns] = average(rows.weights * by_step, by)
        return rows.weights @ values, gradient + direct, direct

    def _drawn(self, kind: str, own: np.ndarray, by: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The effect in the sample of rows, for each draw of its `own` coefficients."""
        _, some, eta = self._sample
        if kind == "slope":
            slopes = self._drawn_slopes @ np.broadcast_to(by, (len(some.weights), own.shape[1]))
            return np.einsum("ij,ij->i", slopes, own)
        mean, start = self._family.mean, eta + own @ shift.T
        level = mean(start + own @ by.T) @ some.weights
        return level if kind == "level" else level - mean(start) @ some.weights

    @cached_property
    def _drawn_slopes(self) -> np.ndarray:
        _, some, eta = self._sample
        return self._family.mean_slope(eta) * some.weights

    @cached_property
    def _sample(self) -> tuple[np.ndarray, _Rows, np.ndarray]:
        """The rows where the link bends most over the posterior, and their drawn predictors."""
        exog, shares, eta = self._all
        cov = np.atleast_2d(np.cov(self._gaps[:2048], rowvar=False))
        variances = np.abs(np.einsum("ij,ij->i", exog @ cov, exog))
        slopes, typical = self._family.mean_slope(eta), shares @ variances
        sizes = (slopes + shares @ slopes) * (variances + typical) + 1e-300
        count = int(np.clip(_ROWS_PER_SD * np.sqrt(typical), _FEWEST_ROWS, _MOST_ROWS))
        order = np.argsort(eta)
        places, masses = thin((shares * sizes)[order], count)
        picked = order[places]
        some = _Rows(exog[picked], masses * (shares @ sizes) / sizes[picked], eta[picked])
        return picked, some, some.eta + self._gaps @ some.exog.T
