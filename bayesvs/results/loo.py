"""Leave-one-out checks, from each model's residuals and leverages.

Without a row, a component's weight is its weight with the row over its density there. An outlier
defeats that: the models that matter without it are too improbable with it to be in any sample.
For such a row the problem is solved again with ordinary values in its place. The columns stay as
they are, and so does the prior, and the same reweighting then starts from the right models.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesvs.design.design import LinearFunctions
from bayesvs.design.standardize import standardize
from bayesvs.exceptions import ConvergenceWarning, quoted, warn
from bayesvs.priors.continuous import Rescalable
from bayesvs.results.prediction import row_blocks
from bayesvs.results.solution import Solution
from bayesvs.search.chains import Stopping
from bayesvs.search.mixture import Mixture
from bayesvs.search.posterior import Posterior
from bayesvs.search.problem import Problem
from bayesvs.search.quantiles import log_sum, quick_t_cdf, t_log_pdf

_WORK = 5e6  # rows times components
_COARSE, _FINE, _COMPLETE = 24, 4000, 2**14
# A row's influence is the squared shift, in sds, that it can give a coefficient.
_NOTICEABLE, _DECISIVE = 0.02, 4.0
_MAX_NOISE = 0.01  # the variance that reweighting may add, as one over a number of draws
_MAX_SOLVED_ROWS, _MAX_ENUMERATED = 20, 2**22


class _Forecasts(NamedTuple):
    """By row and component: the Student-t for the row's response, given all the other rows."""

    centres: np.ndarray
    scales: np.ndarray
    dof: np.ndarray
    leverages: np.ndarray

    @classmethod
    def of(
        cls, mixture: Mixture, points: LinearFunctions, y: np.ndarray, weights: np.ndarray
    ) -> "_Forecasts":
        (fitted, variances), dof = mixture.project(points), mixture.dof - 1
        precision, residuals = weights[:, None], y[:, None] - fitted
        left = 1 - precision * variances
        # A row that alone decides a coefficient under a flat prior cannot be predicted.
        left[left < 1e-9] = np.nan
        deleted = residuals / left
        scale2 = mixture.scale + (mixture.scale - precision * residuals * deleted) / dof
        scales = np.sqrt(np.maximum(scale2, 1e-16 * mixture.scale) / (left * precision))
        return cls(y[:, None] - deleted, scales, dof, 1 - left)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return t_log_pdf((y[:, None] - self.centres) / self.scales, self.dof) - np.log(self.scales)

    def averages(self, y: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
        """The residual, the mean squared error and the cdf at `y`."""
        errors, dof = y[:, None] - self.centres, self.dof
        inflation = np.divide(1, 1 - 2 / dof, out=np.full(len(dof), np.inf), where=dof > 2)
        squares = errors**2 + self.scales**2 * inflation
        cdf = quick_t_cdf(errors / self.scales, dof)[0]
        shares = np.maximum(shares, 1e-300)
        return [np.einsum("ij,ij->i", shares, values) for values in (errors, squares, cdf)]


def leave_one_out(solution: Solution) -> pd.DataFrame:
    problem, sample, n_rows = solution.problem, solution.posterior.sample, solution.design.n_rows
    count, n_models = int(min(_WORK / n_rows, _COMPLETE)), problem.count[0]
    if is_complete := solution.posterior.is_exact and n_models <= count:
        sample = solution.solve_again(n_top=n_models).top_sample
    mixture = problem.mixture(sample, max(count, _FINE))
    # Among many rows, most move no model, and a few components serve them.
    first = mixture if count >= _FINE else mixture.thinned(max(count // 8, _COARSE))
    checks = _reweighted(solution, first, np.arange(n_rows))
    if first is not mixture:
        rows = _most(checks[4], _NOTICEABLE, int(_WORK / _FINE))
        checks[:, rows] = _reweighted(solution, mixture, rows)
    if not (is_complete and len(mixture.weights) == n_models):
        # A sample that holds the models in question shows by its noise whether it suffices. One
        # in which a term is nearly always in, or out, may lack them and show nothing.
        may_lack = not is_complete and np.abs(solution.posterior.inclusion - 0.5).max() > 0.47
        doubt = np.fmax(checks[4] / _DECISIVE * may_lack, checks[5] / _MAX_NOISE)
        rows = _most(doubt, 1, n_rows)
        for row in rows[:_MAX_SOLVED_ROWS]:
            checks[:4, row] = _solved_again(solution, row, checks[1, row])
        _warn_of_noisy(
            solution, [r for r in rows[_MAX_SOLVED_ROWS:] if checks[5, r] > 10 * _MAX_NOISE]
        )
    columns = dict(zip(("log_cpo", "residual", "mse", "pit"), checks, strict=False))
    columns["pit"] = np.clip(columns["pit"], 0, 1)
    return pd.DataFrame({"cpo": np.exp(checks[0]), **columns}, solution.design.variables.index)


def _most(values: np.ndarray, least: float, count: int) -> np.ndarray:
    (rows,) = np.nonzero(values > least)
    return rows[np.argsort(-values[rows], kind="stable")[:count]]


def _reweighted(solution: Solution, mixture: Mixture, rows: np.ndarray) -> np.ndarray:
    """For each row: the four checks, its influence, and the variance that reweighting adds."""
    average, variables = solution.coefficients, solution.design.variables
    weights = variables.row_weights
    # A light component stands for others that were not drawn.
    is_light = mixture.weights < max(2 / len(mixture.weights), 2 / _FINE)
    checks, drift = np.empty((6, len(rows))), average.moments.mean - mixture.moments.mean
    step = max(1, mixture.points_at_once // 4)
    for block, located in row_blocks(variables.coded_rows, rows):
        at_block = average.at_rows(located)
        for start in range(0, len(located.exog), step):
            points = at_block.take(slice(start, start + step))
            places = block.start + start + np.arange(len(points.base))
            y, precision = variables.endog[rows[places]], weights[rows[places]]
            # The exact mean removes most of a thinned mixture's error.
            points = points._replace(base=points.base + points.slopes @ drift)
            forecasts = _Forecasts.of(mixture, points, y, precision)
            log_ratios = np.log(mixture.weights) - forecasts.log_pdf(y)
            log_cpo = -log_sum(log_ratios)
            shares = np.exp(log_ratios + log_cpo[:, None])
            # A column that the models lack could come in; and all of them share sigma^2.
            outside = precision * np.max(points.slopes**2, axis=1) / solution.design.nobs
            reach = forecasts.leverages / (1 - forecasts.leverages) + outside[:, None]
            squares = ((y[:, None] - forecasts.centres) / forecasts.scales) ** 2
            influence = np.einsum("ij,ij->i", shares, squares * (reach + 4 / solution.design.dof))
            noise = (shares - mixture.weights) ** 2 @ is_light
            checks[:, places] = log_cpo, *forecasts.averages(y, shares), influence, noise
    return checks


class _Variant(NamedTuple):
    """The posterior with `value` as one row's response, and what it forecasts for that row.

    `log_density` is that of `value` given the other rows, up to a constant; NaN if unknown.
    """

    value: float
    weights: np.ndarray
    forecasts: _Forecasts
    log_density: float


def _solved_again(solution: Solution, row: int, residual: float) -> list[float]:
    """A row's checks, from problems whose values for it span its forecast."""
    y = solution.design.variables.endog[row]
    variants = [_variant(solution, row, y), _variant(solution, row, y - residual)]
    if np.isnan([variant.log_density for variant in variants]).any():
        # Only where the posteriors overlap do they tell each other's scale.
        variants += [_variant(solution, row, y - residual * share) for share in (0.5, 0.8)]
    _, residual, mse, _ = _pooled(variants)
    spread = np.sqrt(mse - residual**2) if np.isfinite(mse) else abs(residual) / 2
    variants += [_variant(solution, row, y - residual + side * spread) for side in (-1, 1)]
    return _pooled(variants)


def _variant(solution: Solution, row: int, value: float) -> _Variant:
    problem, posterior, design = solution.problem, solution.posterior, solution.design
    variables, rows = design.variables, np.array([row])
    if value != variables.endog[row]:
        endog = variables.endog.copy()
        endog[row] = value
        problem, posterior = _with_response(solution, endog)
    points = problem.design.locate(variables.coded_rows.take(rows))
    offset = 0.0 if variables.offset is None else variables.offset[row]
    weights = np.ones(1) if variables.weights is None else variables.weights[rows]
    at_row = points._replace(base=points.base + offset), np.array([value]), weights
    mixture, log_density = problem.mixture(posterior.sample, _FINE), np.nan
    if np.isfinite(posterior.log_evidence) and not posterior.sample.states.size:
        # Bayes' rule for the smallest model, which has no shrinkage to integrate over.
        null = np.zeros_like(posterior.top_models[:1])
        own = _Forecasts.of(problem.conditional(null[0], 0), *at_row).log_pdf(at_row[1])[0, 0]
        log_density = own + posterior.log_evidence - problem.log_probs(posterior, null)[1][0]
    return _Variant(value, mixture.weights, _Forecasts.of(mixture, *at_row), log_density)


def _with_response(solution: Solution, endog: np.ndarray) -> tuple[Problem, Posterior]:
    problem, design, run = solution.problem, solution.design, solution.posterior.run
    prior = problem.prior
    if isinstance(prior, Rescalable):
        prior = replace(prior, sigma2=prior.variance_estimate(design))  # type: ignore[type-var]
    changed = standardize(replace(design.variables, endog=endog), design.orthogonalize)
    problem = replace(problem, design=changed, prior=prior)
    method = "mcmc" if problem.count[0] > _MAX_ENUMERATED else "auto"
    stopping = Stopping(max(0.02, run.target if run else 0), run.seed if run else 0)
    return problem, problem.solve(method, stopping, replace(solution.workers, progress=False))


def _pooled(variants: list[_Variant]) -> list[float]:
    """The checks at the first variant's value, by importance sampling from all the variants."""
    values = np.array([variant.value for variant in variants])
    parts = zip(*(variant.forecasts for variant in variants), strict=True)
    forecasts = _Forecasts(*(np.concatenate(part, axis=-1) for part in parts))
    log_weights = np.log(np.concatenate([variant.weights for variant in variants]))
    log_pdfs = forecasts.log_pdf(values)
    known = np.array([variant.log_density for variant in variants])
    log_densities = np.zeros(len(values)) if (is_unknown := np.isnan(known).any()) else known
    for _ in range(200 if is_unknown else 1):
        log_shares = log_weights - log_sum(log_pdfs.T - log_densities)
        log_shares -= log_sum(log_shares)
        before, log_densities = log_densities, log_sum(log_shares + log_pdfs)
        if not np.max(np.abs(log_densities - before)) > 1e-3:
            break
    averages = forecasts.averages(values[:1], np.exp(log_shares)[None])
    return [log_densities[0], *np.ravel(averages)]


def _warn_of_noisy(solution: Solution, rows: list[int]) -> None:
    if rows:
        warn(
            f"More than {_MAX_SOLVED_ROWS} rows each decide which models are probable, so the "
            f"checks of the rows {quoted(solution.design.variables.index[rows].tolist())} are "
            "rough. Use model.cross_validate().",
            ConvergenceWarning,
        )
