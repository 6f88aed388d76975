"""The robust covariance of the full model's fit, which is by least squares or 2SLS."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesvs.data.groups import Grouping
from bayesvs.design.absorbing import rank_of
from bayesvs.design.design import Design
from bayesvs.design.errors import Errors, treated_as_absorbed
from bayesvs.design.fixed_effects import absorbing_always
from bayesvs.design.sandwich import Meat, Scores, corrected, meat, term_directions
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
        self._by_effects: dict[tuple[str, ...], _GivenEffects] = {}

    def estimate(self, errors: Errors) -> RobustEstimate:
        return self._under(errors).estimate(errors)

    def meats_by(self, factors: tuple[Grouping, ...]) -> list[np.ndarray]:
        """The raw covariance when clustered by each factor in turn, all in one basis."""
        given = self._under(Errors("cluster", factors))
        return [given.meat(Errors("cluster", (factor,))).matrix for factor in factors]

    def _under(self, errors: Errors) -> "_GivenEffects":
        fixed = treated_as_absorbed(self.design.variables, errors)
        if fixed not in self._by_effects:
            self._by_effects[fixed] = _GivenEffects(self.design, fixed)
        return self._by_effects[fixed]


class _GivenEffects:
    """The full fit and its scores, with the `always` factors in `fixed` treated as absorbed."""

    def __init__(self, design: Design, fixed: tuple[str, ...]) -> None:
        variables = design.variables
        self.design, joined = design, _beside_fixed_effects(design, fixed)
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
        n_flat = self.fit.n_joined + bool(self.factors)
        return RobustEstimate(
            fit=self.fit,
            cov=corrected(raw, [*self.directions.values()], variance),
            dof=raw.dof,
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
