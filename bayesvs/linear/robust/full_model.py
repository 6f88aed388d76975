"""The robust covariance of the full model's fit, which is by least squares or 2SLS."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayesvs.data.groups import Grouping
from bayesvs.design.absorbing import rank_of
from bayesvs.design.design import Design
from bayesvs.design.errors import Errors, small_effects, treated_as_absorbed
from bayesvs.design.fixed_effects import absorbing_always
from bayesvs.design.sandwich import (
    Meat,
    Scores,
    corrected,
    meat,
    pooled_for_wide_terms,
    term_directions,
)
from bayesvs.linear.robust.full_fit import FullFit, least_squares, two_stage


@dataclass(frozen=True, eq=False)
class RobustEstimate:
    """All that the rows tell the engines under robust errors.

    Attributes
    ----------
    fit : FullFit
    cov : ndarray
        The covariance of ``fit.coordinates``, on `dof` degrees of freedom.
    nobs, n_flat : int
        The priors' n and flat columns, with all fixed effects counted as one intercept.
    effective_clusters : dict
        By term, how many equal clusters would tell as much about it.
    """

    fit: FullFit
    cov: np.ndarray
    dof: float
    variance: float
    nobs: int
    n_flat: int
    directions: dict[str, np.ndarray]
    effective_clusters: dict[str, float]


class FullModel:
    """A design's model with every candidate, which fits under several priors can share.

    The passes over the rows that robust errors need are made on first use, and kept.
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        self._by_effects: dict[tuple, _GivenEffects] = {}

    def estimate(self, errors: Errors) -> RobustEstimate:
        fixed, small = self._effects(errors)
        estimate = self._given(fixed + small).estimate(errors)
        if not small:
            return estimate
        return _with_small_effects(estimate, self._given(fixed, small).estimate(errors))

    def traces_by(self, factors: tuple[Grouping, ...], terms: Collection[str]) -> np.ndarray:
        """The raw covariance's trace along some terms, when clustered by each factor in turn."""
        fixed, small = self._effects(Errors("cluster", factors))
        given = self._given(fixed + small)
        own = [basis for name, basis in given.directions.items() if name in terms]
        basis = np.linalg.qr(np.hstack(own or [*given.directions.values()]))[0]
        meats = (given.meat(Errors("cluster", (factor,))).matrix for factor in factors)
        return np.array([np.trace(basis.T @ meat @ basis) for meat in meats])

    def _effects(self, errors: Errors) -> tuple[tuple[str, ...], tuple[str, ...]]:
        fixed = treated_as_absorbed(self.design.variables, errors)
        return fixed, small_effects(self.design.variables, fixed)

    def _given(self, fixed: tuple[str, ...], first: tuple[str, ...] = ()) -> "_GivenEffects":
        if (key := (frozenset(fixed), first)) not in self._by_effects:
            self._by_effects[key] = _GivenEffects(self.design, fixed, first)
        return self._by_effects[key]


def _with_small_effects(absorbed: RobustEstimate, whole: RobustEstimate) -> RobustEstimate:
    """The estimate with small factors `absorbed`, and their own errors from one that holds them.

    They come first in the basis of the `whole`. The rest of its covariance is stretched to be that
    of the other, which keeps their variances and leaves the matrix positive definite.
    """
    rest = slice(len(whole.cov) - len(absorbed.cov), None)
    rotation = np.linalg.solve(absorbed.fit.factor.T, whole.fit.factor[rest, rest].T).T
    wanted = rotation @ absorbed.cov @ rotation.T
    stretch = np.eye(len(whole.cov))
    stretch[rest, rest] = _power(wanted, 0.5) @ _power(whole.cov[rest, rest], -0.5)
    cov = stretch @ whole.cov @ stretch.T
    return replace(absorbed, fit=whole.fit, cov=cov, directions=whole.directions)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T


class _GivenEffects:
    """The full fit and its scores, with the `always` factors in `fixed` treated as absorbed.

    What the factors `first` add to those comes first in its basis.
    """

    def __init__(self, design: Design, fixed: tuple[str, ...], first: tuple[str, ...]) -> None:
        variables = design.variables
        self.design, joined = design, _beside_fixed_effects(design, fixed)
        if first and (rest := _beside_fixed_effects(design, fixed + first)).size:
            joined = np.hstack([joined @ linalg.null_space(rest.T @ joined), rest])
        self.fit = least_squares(design, joined)
        if variables.instruments is not None:
            self.fit = two_stage(design, self.fit)
        self.directions = term_directions(design, joined, self.fit.columns, self.fit.factor)
        # Rows that are alone in a level tell nothing, and must not count as rows or clusters.
        absorbed = absorbing_always(variables, fixed) if fixed else variables
        self.factors, self.n_rows = absorbed.absorbed, len(absorbed.endog)
        self.kept = np.flatnonzero(np.isin(variables.rows, absorbed.rows)) if fixed else None
        self.residual_dof = design.dof - design.rank
        self._meats: dict[tuple, Meat] = {}

    def meat(self, errors: Errors) -> Meat:
        """The raw estimate, which is kept: choosing the clusters has often made it already."""
        key = errors.cov_type, errors.maxlags, *(grouping.name for grouping in errors.clusters)
        if key not in self._meats:
            width = len(self.fit.factor)
            scores = Scores(self._read, self.n_rows, width)
            effects = max(self.n_rows - width - self.residual_dof, 0)
            self._meats[key] = meat(
                scores, self._on_kept(errors), [*self.directions.values()], effects
            )
        return self._meats[key]

    def estimate(self, errors: Errors) -> RobustEstimate:
        width, variance = len(self.fit.factor), self.fit.rss / self.residual_dof
        raw = Meat(variance * np.eye(width), self.residual_dof)
        if errors.is_robust:
            # Effects use up rows, unless the jackknife drops them along with their cluster.
            nested = list(filter(self._on_kept(errors).nests, self.factors))
            repeats = max(self.design.nobs - self.design.n_rows, 0)  # of grouped trials
            rows = self.n_rows + repeats - width
            raw = self.meat(errors)
            raw = raw._replace(matrix=raw.matrix * rows / (self.residual_dof + rank_of(nested)))
        cov, dof = corrected(raw, [*self.directions.values()], variance), raw.dof
        if errors.cov_type == "cluster":
            own = (self.directions[term] for term in self.design.terms if term in self.directions)
            cov, dof = pooled_for_wide_terms(raw, cov, own)
        n_flat = self.fit.n_joined + bool(self.factors)
        return RobustEstimate(
            fit=self.fit,
            cov=cov,
            dof=dof,
            variance=variance,
            nobs=int(self.design.dof) + n_flat,
            n_flat=n_flat,
            directions=self.directions,
            effective_clusters=raw.clusters_by_term(self.directions),
        )

    def _on_kept(self, errors: Errors) -> Errors:
        return errors if self.kept is None else errors.take(self.kept)

    def _read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.fit.read(self.design, rows if self.kept is None else self.kept[rows])


def _beside_fixed_effects(design: Design, fixed: tuple[str, ...]) -> np.ndarray:
    """An orthonormal basis of the flat coordinates that the fixed effects do not span."""
    variables, k0 = design.variables, design.n_flat
    if not fixed:
        return np.eye(k0)[:, bool(variables.absorbed) :]
    dummies = [c for term in variables.flat_terms if term.name in fixed for c in term.columns]
    dummies += [0] * variables.has_intercept
    to_flat = design.to_standard[: variables.n_flat, :k0]
    blocks = (block[:, : variables.n_flat] for _, block in design.within.blocks())
    spanned = to_flat.T @ sum(block.T @ block[:, dummies] for block in blocks)
    return linalg.null_space(spanned.T, rcond=1e-8)
