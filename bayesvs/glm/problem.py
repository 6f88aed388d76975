"""A logit, probit or count model, and the choice of its engine."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from bayesvs.data.columns import is_zero_or_one
from bayesvs.design.design import Design
from bayesvs.design.errors import Errors, treated_as_absorbed
from bayesvs.design.regression import Regression
from bayesvs.exceptions import ConvergenceWarning, DataWarning, quoted, warn
from bayesvs.families import Family
from bayesvs.glm.baseline import count_trials, settle
from bayesvs.glm.confinement import Confinement
from bayesvs.glm.deviance_table import DeviancePrior
from bayesvs.glm.diagnostics import overdispersion, overshoot
from bayesvs.glm.evidence import GLMEvidence
from bayesvs.glm.fitter import SERIAL, Fitter
from bayesvs.glm.model_search import DevianceSearch
from bayesvs.glm.robust import RobustEvidence, Sandwich, estimate_sandwich
from bayesvs.glm.sampler import sample_by_pools
from bayesvs.glm.screening import fit_every_model, screen
from bayesvs.glm.surrogate import Target
from bayesvs.linear.enumeration.cost import MAX_ENUMERATED_COLUMNS, model_by_model_cost, tree_cost
from bayesvs.linear.enumeration.engine import N_TOP
from bayesvs.search.chains import Stopping
from bayesvs.search.counting import describe_count
from bayesvs.search.marginal_problem import MarginalProblem
from bayesvs.search.mixture import Mixture, affordable_components
from bayesvs.search.posterior import Posterior, Sample
from bayesvs.search.problem import ModelSearch, warn_if_unconverged
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

MAX_FITTED = 2**24
# Screening fits about this many models at the least, and this much work takes about as long.
_FEW_MODELS, _LITTLE_WORK = 512, 4e8
# Of one walk over the surrogate's models: 2^26 of one-column terms cost a little less.
_SCREENING_COST = 8 * 2**26
# A model's cost in a full tree, and how many times slower than its cost a sparse tree can be.
_FULL_TREE_COST, _SPARSE_SLOWDOWN = 7, 16
# All of screening's walks take as long as this many multiplications for each unit of cost.
_WORK_PER_COST = 16
_SMOOTHED = "One pseudo-observation, spread over the rows, keeps the estimates finite"


class SharedFits:
    """What no prior changes, made on first use: the fits, and their robust covariance."""

    def __init__(self, design: Design, errors: Errors) -> None:
        self.design, self.errors = design, errors

    def __reduce__(self) -> tuple:
        return SharedFits, (self.design, self.errors)

    @cached_property
    def fitter(self) -> Fitter:
        return Fitter(self.design, settle(self.design))

    @cached_property
    def sandwich(self) -> Sandwich:
        return estimate_sandwich(self.fitter, self.errors)


@dataclass(frozen=True, eq=False, kw_only=True)
class GLMProblem(MarginalProblem):
    """Each model needs its own fit, so a linear surrogate says which models to fit."""

    shared: SharedFits
    # Moments and intervals mostly ask for the same models, and each costs a fit with its Hessian.
    _last_mixture: dict[bytes, Mixture] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        variables = self.design.variables
        assert variables.family is not None
        if not isinstance(self.prior, DeviancePrior):
            raise ValueError(
                f"{type(self.prior).__name__} is a prior for the linear model only. With "
                f"family={variables.family.name!r}, use one of the g family, BIC or AIC."
            )

    def __getstate__(self) -> dict:
        """Leave out what was computed on first use."""
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"_last_mixture": {}}

    @property
    def fitter(self) -> Fitter:
        return self.shared.fitter

    @cached_property
    def regression(self) -> Regression:
        """A row for each trial. Under robust errors, fixed effects count as one intercept."""
        design, n, k0 = self.design, count_trials(self.design), self.design.n_flat
        if not self.errors.is_robust:
            return replace(design.regression, nobs=n, dof=n - k0, likelihood_nobs=n)
        spare = max(np.isin(design.flat.columns, self.columns_without_errors).sum() - 1, 0)
        v = self.shared.sandwich.dof
        dof = v + design.rank
        seen = replace(
            design.regression, nobs=n - spare, n_flat=k0 - spare, dof=dof, likelihood_nobs=dof
        )
        if self.prior.posterior_dof(seen, np.array(design.rank)) <= 2:
            raise self.errors.too_few_dof(v, design.n_rows)
        return seen

    @cached_property
    def evidence(self) -> GLMEvidence:
        if self.errors.is_robust:
            return RobustEvidence(self.fitter, self.prior, self.regression, self.shared.sandwich)
        return GLMEvidence(self.fitter, self.prior, self.regression)

    @cached_property
    def allowed(self) -> ModelSpace:
        """Grouped rows may be fitted exactly, since their trials leave residuals."""
        design = self.design
        most = min(design.dof, count_trials(design) - design.n_flat - self.prior.spare_dof)
        # A size that the user sets, or that the model prior forces, overrules the usual limit.
        forced = design.widths @ (self.model_weights.by_term == np.inf)
        if self.max_size is None and self.model_weights.by_size[0] > -np.inf:
            most = min(most, self.fitter.baseline.max_columns + forced)
        return ModelSpace.unweighted(design, int(most), self.max_size)

    @property
    def family(self) -> Family:
        return self.fitter.baseline.likelihood.family

    @property
    def joined_flat(self) -> np.ndarray:
        return np.eye(self.design.n_flat)

    @property
    def columns_without_errors(self) -> np.ndarray:
        variables = self.design.variables
        fixed = treated_as_absorbed(variables, self.errors)
        dummies = [c for term in variables.flat_terms if term.name in fixed for c in term.columns]
        return np.array([0] * (variables.has_intercept and bool(fixed)) + dummies, dtype=int)

    @property
    def effective_clusters(self) -> float | None:
        if not self.errors.is_robust:
            return None
        return self.shared.sandwich.effective_clusters.get(self.design.variables.treatment or "")

    def tuned(self, method: str, stopping: Stopping, workers: Workers) -> Self:
        if names := self.fitter.baseline.separating:
            warn(
                f"Separation: {quoted(names)} can predict some of {self.design.response!r} "
                f"perfectly, so maximum likelihood has no finite answer. {_SMOOTHED}; the size of "
                "those terms' coefficients depends on it, and their evidence is understated.",
                DataWarning,
            )
        return super().tuned(method, stopping, workers)

    def log_evidence(self, models: np.ndarray) -> np.ndarray:
        return self.evidence.log_evidence(models)

    def columns_and_shares(self, models: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.fitter.widths(models), self.evidence.residual_shares(models)

    @property
    def linear_twin(self) -> Regression:
        return self.evidence.linear_twin

    def solve(
        self,
        method: str,
        stopping: Stopping,
        workers: Workers,
        n_top: int | None = None,
        joint: bool = False,
    ) -> Posterior:
        target = Target(self.evidence, self.space, workers)
        method = self._quickest_method() if method == "auto" else method
        if method == "enumerate":
            self._require_enumerable()
            posterior = fit_every_model(target, n_top or N_TOP, joint)
        elif method == "screened":
            posterior = screen(target, self.count[0], n_top or N_TOP, joint)
            posterior = replace(posterior, screening_target=stopping.mcse)
        else:
            posterior = sample_by_pools(target, stopping)
            warn_if_unconverged(posterior, self.design)
        if n_top is None and not joint:  # Otherwise this repeats a fit that has warned.
            for message in self._misfits(posterior):
                warn(message, DataWarning)
            for message in self._roughness(posterior):
                warn(message, ConvergenceWarning)
        return posterior

    def _quickest_method(self) -> str:
        count = self.count[0]
        if count > _SCREENING_COST:
            return "mcmc"
        cost = count * self._walk_cost()
        screening_work = _WORK_PER_COST * cost if cost <= _SCREENING_COST else 0.0
        work = count * self.fitter.work(self.space.column_counts[-1] / 2)
        is_little = count <= _FEW_MODELS or work <= max(_LITTLE_WORK, screening_work)
        if is_little and self.design.n_columns <= MAX_ENUMERATED_COLUMNS:
            return "enumerate"
        return "screened" if cost <= _SCREENING_COST else "mcmc"

    def _walk_cost(self) -> float:
        """For each of the surrogate's models, by the engine that would enumerate them."""
        space = self.space
        tree, one_by_one = tree_cost(space), model_by_model_cost(self.design, space)
        if tree > one_by_one or space.max_terms >= space.n_terms:
            return min(tree, one_by_one)
        # A tight limit on the size leaves most lanes of the walk's vectors empty.
        return tree * float(np.clip(tree / _FULL_TREE_COST, 1, _SPARSE_SLOWDOWN))

    def _require_enumerable(self) -> None:
        count, is_exact = self.count
        if count > MAX_FITTED:
            raise ValueError(
                f"With a family, method='enumerate' fits every model, and takes at most 2^24. "
                f"There are {'' if is_exact else 'up to '}{describe_count(count)}. Use "
                "method='auto', or set max_size."
            )

    def _roughness(self, posterior: Posterior) -> Iterator[str]:
        if posterior.run is None and not posterior.converged:
            yield (
                f"Screening left the inclusion probability of "
                f"{self.design.terms[posterior.mcse.argmax()]!r} with an error of "
                f"{posterior.mcse.max():.2g}, above mcse={posterior.screening_target:g}. Use "
                "method='enumerate' or 'mcmc'."
            )

    def _misfits(self, posterior: Posterior) -> Iterator[str]:
        design, baseline = self.design, self.fitter.baseline
        if not self.errors.is_robust and (found := overdispersion(design, baseline)):
            yield found
        if self.family.alpha:
            usual = self.fitter.mean_eta(*posterior.sample.thinned(16)[:2])
            # The average of the counts feels even an improbable model, such as the full one.
            for eta in usual, baseline.reference.eta:
                if found := overshoot(design, baseline, eta):
                    yield found
                    break

    def mixture(self, sample: Sample, components: int) -> Mixture:
        k = sample.weights @ self.fitter.widths(sample.models)
        count = affordable_components(components, k + self.design.n_flat, self.design.nobs // 8)
        sample = sample.thinned(max(count, min(components, 256)))
        key = sample.models.tobytes() + sample.weights.tobytes()
        if key not in self._last_mixture:
            self._last_mixture.clear()
            batches = [batch for _, batch in self.evidence.matched_normals(sample)]
            self._last_mixture[key] = Mixture(batches, self.design.n_columns + self.design.n_flat)
        return self._last_mixture[key]

    def conditional(self, model: np.ndarray, seed: int) -> Mixture:
        ((_, only),) = self.evidence.matched_normals(Sample.of(model[None], np.ones(1)))
        return Mixture([only], self.design.n_columns + self.design.n_flat)

    def confined(self, mixture: Mixture) -> Mixture:
        return self._confinement(mixture)

    @cached_property
    def _confinement(self) -> Confinement:
        return Confinement(self.fitter.baseline)

    def model_means(self, models: np.ndarray) -> np.ndarray:
        means = np.zeros((len(models), self.design.n_columns + self.design.n_flat))
        for rows, batch in self.evidence.matched_normals(Sample.of(models, np.ones(len(models)))):
            means[rows[:, None], batch.columns] = batch.means
        return means

    def full_model(self) -> Mixture | None:
        return self.evidence.full_model()

    def goodness(self, models: np.ndarray) -> dict[str, np.ndarray]:
        """As statsmodels' GLM has them, given ``scale=dispersion``; McFadden's R-squared.

        The R-squared and the BIC's n are those of single trials, however the rows group them.
        """
        scale, (saturated, constant, smoothing) = self.family.dispersion or 1.0, self._yardsticks
        deviances = self.fitter.deviances(models) + smoothing
        loglikes = saturated - deviances / 2
        parameters = self.fitter.widths(models) + self.design.n_flat
        if self.design.variables.trials is not None:
            y, weights = self.design.variables.endog, self.fitter.baseline.likelihood.weights
            saturated = -weights @ (special.entr(y) + special.entr(1 - y))
        explained = 1 - (saturated - deviances / 2) / (saturated - (constant + smoothing) / 2)
        return {
            "deviance": np.maximum(scale * deviances, 0.0),
            "rsquared": np.where(np.abs(explained) > 1e-9, explained, 0.0),
            "aic": 2 * parameters - 2 * loglikes,
            "bic": np.log(count_trials(self.design)) * parameters - 2 * loglikes,
        }

    @cached_property
    def _yardsticks(self) -> tuple[float, float, float]:
        """The saturated log likelihood, a constant's deviance, and what smoothing takes off one."""
        variables, likelihood = self.design.variables, self.fitter.baseline.likelihood
        plain, trials = replace(self.family, dispersion=None), variables.trials
        weights = likelihood.weights / (1 if trials is None else trials)
        weights = weights / (self.family.dispersion or 1.0)

        y, highest = variables.endog, 1 - 1e-16 if plain.is_binomial else np.inf
        saturated = weights @ plain.log_pmf(y, plain.link(np.clip(y, 1e-300, highest)), trials)

        observed = replace(likelihood, y=y)
        null = self.fitter.baseline.null
        smoothing = observed.at(null.eta).deviance - null.deviance
        return float(saturated), likelihood.fit_constant().deviance, smoothing

    def search(self, posterior: Posterior) -> ModelSearch:
        return DevianceSearch(Target(self.evidence, self.space, SERIAL), self.allowed, posterior)

    def facts(self) -> dict[str, str]:
        family, asked = self.family, self.design.variables.family
        assert asked is not None
        facts = {"Family": family.title}
        if self.design.variables.trials is not None:
            facts["Trials"] = f"{count_trials(self.design):,}"
        if family.dispersion is not None:
            facts["Dispersion"] = f"{family.dispersion:.4g}{' (fixed)' * bool(asked.dispersion)}"
        if family.alpha is not None:
            facts["Alpha"] = f"{family.alpha:.4g}{' (fixed)' * bool(asked.alpha)}"
        return facts

    def notes(self, posterior: Posterior) -> list[str]:
        baseline, notes = self.fitter.baseline, []
        if baseline.separating:
            notes.append(f"Separation by {quoted(baseline.separating)}. {_SMOOTHED}.")
        elif baseline.separating is not None:
            notes.append(f"Large models can predict the response perfectly. {_SMOOTHED}.")
        if baseline.reference is not baseline.full and self.family != self.design.variables.family:
            notes.append("Rows are few, so the overdispersion is that of a stepwise model.")
        variables = self.design.variables
        is_share = variables.trials is None and not is_zero_or_one(variables.endog)
        if self.family.is_binomial and is_share:
            notes.append(
                "Each share counts as one trial, the most that it could vary, so the sds are "
                "cautious and new responses are 0 or 1. Use cbind(successes, failures) if you can."
            )
        notes += [*self._misfits(posterior), *self._roughness(posterior)]
        return notes + super().notes(posterior)
