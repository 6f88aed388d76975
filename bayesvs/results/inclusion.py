"""How a fit was made, and what it says about which terms matter."""

from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice
from bayesvs.priors import Prior
from bayesvs.results import jointness
from bayesvs.results.pointers import RESULTS, Pointing
from bayesvs.results.solution import Solution

# The least probability of exclusion that an exact fit, and a screened one, tell from zero.
_EXACT_RESOLUTION, _SCREENED_RESOLUTION = 1e-10, 1e-6
_NO_ODDS = "\nNaN: the prior gives the term no probability, or all but settles whether it is in."


class _BoundedSeries(pd.Series):
    """Prints each infinite value as the lower bound that ``attrs["bounds"]`` has for it."""

    def __repr__(self) -> str:
        bounds = self.attrs.get("bounds", {})
        texts = [
            f"> {bounds[term]:.1g}" if value == np.inf and term in bounds else f"{value:.4g}"
            for term, value in self.items()
        ]
        table = pd.Series(texts, self.index, name=self.name).to_string(name=True, max_rows=60)
        return table + _NO_ODDS * bool(self.isna().any())


class TermProbabilities(Pointing):
    """Puts labels on a `Solution`'s posterior over models."""

    _POINTERS = RESULTS

    def __init__(self, model: Any, solution: Solution) -> None:
        self.model, self.prior, self.model_prior = model, solution.prior, solution.model_prior
        self._solution = solution
        self._problem, self._posterior = solution.problem, solution.posterior
        self._design = solution.design

    def __reduce__(self) -> tuple:
        return type(self), (self.model, self._solution)

    # How it was fitted

    @property
    def nobs(self) -> int:
        """The number of rows in use."""
        return self._design.n_rows

    @property
    def cov_type(self) -> str:
        """The errors in use: "nonrobust", "HC0" to "HC3", "cluster" or "HAC"."""
        return self._problem.errors.cov_type

    @property
    def n_clusters(self) -> int | tuple[int, ...] | None:
        """The number of clusters; a pair for two-way clustering; None without clustering."""
        counts = tuple(int(grouping.n_levels) for grouping in self._problem.errors.clusters)
        return counts[0] if len(counts) == 1 else counts or None

    @property
    def first_stage_f(self) -> float | None:
        """The instruments' F statistic, under the errors in use; None without instruments."""
        return self._problem.first_stage_f

    @property
    def family(self) -> str | None:
        """One of "logit", "probit", "poisson" and "negative_binomial"; None for a linear fit."""
        return family.name if (family := self._problem.family) else None

    @property
    def dispersion(self) -> float | None:
        """The variance of a Poisson response over its mean, as estimated or given."""
        return family.dispersion if (family := self._problem.family) else None

    @property
    def alpha(self) -> float | None:
        """The negative binomial's alpha, in the variance ``mu + alpha mu^2``."""
        return family.alpha if (family := self._problem.family) else None

    @property
    def method(self) -> str:
        """The engine: "enumerate", "closed-form", "mcmc" or, with a family, "screened"."""
        return self._posterior.method

    @property
    def converged(self) -> bool:
        """Whether the fit is exact, or its sampling or screening reached `mcse`."""
        return self._posterior.converged

    @property
    def seed(self) -> int | None:
        """The `rng` that repeats a fit in which anything was sampled."""
        return self._posterior.run.seed if self._posterior.run else self._problem.tuning_seed

    @property
    def sweeps(self) -> int:
        """The sampler's sweeps over all chains, burn-in included; 0 for an exact fit."""
        return self._posterior.run.sweeps if self._posterior.run else 0

    @property
    def n_models(self) -> int:
        """The number of allowed models."""
        return self._problem.count[0]

    @property
    def fitted_prior(self) -> Prior:
        """The prior, with whatever it estimates from the data filled in."""
        return self._problem.prior

    @property
    def hypervariances(self) -> pd.Series | None:
        """By term: as used by `SpikeSlab`, or their posterior means under `ContinuousSpikeSlab`."""
        values = self._posterior.hypervariances
        if values is None:
            values = self.fitted_prior.hypervariances(self._problem.regression)
        return None if values is None else self._by_term(values, "hypervariance", np.nan)

    @property
    def treatment_probs(self) -> pd.Series | None:
        """With ``treatment=``, each control's inclusion probability for the treatment itself."""
        if (probs := self._solution.treatment_probs) is None:
            return None
        return pd.Series(probs.copy(), list(self._design.candidates), name="treatment_prob")

    # Which terms

    @property
    def inclusion_probs(self) -> pd.Series:
        """The posterior probability that each candidate term is in the model."""
        return self._by_term(self._posterior.inclusion, "inclusion_prob")

    @property
    def prior_inclusion_probs(self) -> pd.Series:
        """The same under the model prior, renormalised over the allowed models."""
        return self._by_term(self._solution.prior_summary.inclusion, "prior_prob")

    @property
    def inclusion_mcse(self) -> pd.Series:
        """The Monte Carlo standard errors of `inclusion_probs`; 0 for an exact fit."""
        return self._by_term(self._posterior.mcse, "mcse")

    @property
    def inclusion_bayes_factors(self) -> pd.Series:
        """Each term's posterior odds of inclusion over its prior odds.

        It is infinite past what the fit resolves, and then prints as a lower bound. It is NaN for
        a term that the prior forces in or out, or gives no probability.
        """
        run, probs = self._posterior.run, self.inclusion_probs
        least = _EXACT_RESOLUTION if self._posterior.is_exact else _SCREENED_RESOLUTION
        least = np.maximum(1 / self.sweeps if run else least, 2 * self.inclusion_mcse)
        prior = self.prior_inclusion_probs.where(lambda p: (p > 0) & (p < 1 - 1e-14))
        prior_odds = prior / (1 - prior)
        bounds, odds = (1 - least) / least / prior_odds, probs / np.maximum(1 - probs, least)
        is_unresolved = 1 - probs < least
        # Where the prior was as sure, the fit has not even a bound.
        odds[is_unresolved] = np.where(bounds[is_unresolved] > 1, np.inf, np.nan)
        factors = _BoundedSeries(odds / prior_odds, name="bayes_factor")
        factors.attrs["bounds"] = bounds[np.isinf(odds)].to_dict()
        return factors

    @property
    def size_probs(self) -> pd.Series:
        """The posterior probability of each number of candidate terms."""
        return self._by_size(self._posterior.size_probs)

    @property
    def prior_size_probs(self) -> pd.Series:
        """The prior probability of each number of candidate terms."""
        return self._by_size(self._solution.prior_summary.size_probs)

    @property
    def expected_size(self) -> float:
        """The posterior mean of the number of candidate terms."""
        return self._posterior.expected_size

    @property
    def entropy(self) -> float:
        """Of the posterior over models, in nats: the log of an effective number of models."""
        return self._posterior.entropy

    @property
    def joint_inclusion_probs(self) -> pd.DataFrame:
        """The posterior probability that both of two terms are in the model."""
        return self._by_pair(self._solution.joint, 0.0)

    def jointness(self, by: str = "doppelhofer_weeks") -> pd.DataFrame:
        """Every pair of terms, from complements down to substitutes.

        Parameters
        ----------
        by : "doppelhofer_weeks" or "ley_steel"
            The measure to rank by. The first is the log odds ratio of the two inclusions, which
            is 0 under independence. The second is P(both) / P(exactly one). Each is NaN where
            it cannot be estimated, and where the rules alone bar a combination of the two terms:
            heredity, a linear dependence or the size limit.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> results.jointness().iloc[-1, :2].tolist()
        ['x2', 'x4']
        """
        check_choice("by", by, jointness.MEASURES)
        measures = {name: self._by_pair(m, np.nan) for name, m in self._solution.jointness.items()}
        return jointness.ranked_pairs(self.joint_inclusion_probs, measures, by)

    def _by_pair(self, values: np.ndarray, idle: float) -> pd.DataFrame:
        terms, candidates = list(self._design.terms), list(self._design.candidates)
        table = pd.DataFrame(values, terms, terms)
        return table.reindex(index=candidates, columns=candidates, fill_value=idle).copy()

    def _by_term(self, values: np.ndarray, name: str, idle: float = 0.0) -> pd.Series:
        design = self._design
        series = pd.Series(values.copy(), list(design.terms), name=name)
        if len(design.terms) == len(design.candidates):
            return series
        return series.reindex(list(design.candidates), fill_value=idle)

    def _by_size(self, probs: np.ndarray) -> pd.Series:
        return pd.Series(probs.copy(), pd.RangeIndex(len(probs), name="size"), name="prob")
