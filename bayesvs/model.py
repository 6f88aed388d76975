"""The model class: it checks the arguments and hands the problem to the engines."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
import patsy

from bayesvs.arguments import check_choice, check_count
from bayesvs.data.from_arrays import read_arrays
from bayesvs.data.from_formula import read_formula
from bayesvs.data.roles import Roles
from bayesvs.design.design import Design
from bayesvs.design.orthogonalize import METHODS
from bayesvs.design.standardize import standardize, warn_of_redundancy
from bayesvs.error_choice import chosen_errors, fold_errors
from bayesvs.exceptions import DataWarning, warn
from bayesvs.families import as_family
from bayesvs.fitting import Settings, checked_priors, fit_design
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.priors import ModelPrior, Prior
from bayesvs.results import saving
from bayesvs.results.comparison import STANDARD_PRIORS, PriorComparison, PriorPath
from bayesvs.results.cross_validation import cross_validate
from bayesvs.results.folds import make_splits
from bayesvs.results.pointers import MODEL, Pointing, refuse_habits
from bayesvs.results.results import BayesVarSelResults
from bayesvs.results.solution import Solution
from bayesvs.results.summary_facts import weak_evidence

Orthogonalize = Literal["gram-schmidt", "symmetric", "pca"] | None
Priors = Prior | ModelPrior | tuple[Prior, ModelPrior]


class BayesVarSel(Pointing):
    """Bayesian variable selection and model averaging for regression.

    `from_formula` is the usual way in.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors. A column of ones is the intercept. `always` and `treatment` pick columns
        by name or by position.
    intercept : bool
        Whether to add an intercept if `exog` has none.
    always, treatment, weights, absorb, cluster, instruments, family, offset, exposure, dispersion
        As in `from_formula`, with arrays or frames where that takes the names of other columns.
    missing, orthogonalize
        As in `from_formula`.
    **habits
        Arguments that only statsmodels has. The error says what to use instead.

    Attributes
    ----------
    design : Design
        ``design.columns`` are the columns that are selected among, and ``design.to_original``
        maps their coefficients back.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> data = datasets.load_hald()
    >>> BayesVarSel(data["y"], data[["x1", "x2", "x3", "x4"]]).fit().hpm.terms
    ('x1', 'x2')
    """

    _POINTERS = MODEL

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        always: Any = None,
        treatment: Any = None,
        weights: Any = None,
        absorb: Any = None,
        cluster: Any = None,
        instruments: Any = None,
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        dispersion: float | None = None,
        missing: Literal["drop", "raise"] = "drop",
        intercept: bool = True,
        orthogonalize: Orthogonalize = None,
        **habits: object,
    ) -> None:
        refuse_habits("BayesVarSel", habits)
        check_choice("orthogonalize", orthogonalize, (None, *METHODS))
        check_choice("intercept", intercept, (True, False))
        roles = Roles(
            always=always,
            treatment=treatment,
            weights=weights,
            absorb=absorb,
            cluster=cluster,
            instruments=instruments,
            offset=offset,
            exposure=exposure,
            family=as_family(family, dispersion),
            missing=missing,
        )
        variables = read_arrays(endog, exog, roles, intercept=intercept)
        self.design = standardize(variables, orthogonalize)
        self.formula: str | None = None
        warn_of_redundancy(self.design)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        always: str | Iterable[str] | None = None,
        treatment: str | None = None,
        weights: Any = None,
        absorb: Any = None,
        cluster: Any = None,
        instruments: Any = None,
        family: Any = None,
        offset: Any = None,
        exposure: Any = None,
        dispersion: float | None = None,
        subset: Any = None,
        missing: Literal["drop", "raise"] = "drop",
        heredity: bool = True,
        orthogonalize: Orthogonalize = None,
        eval_env: int | patsy.EvalEnvironment = 0,
        **habits: object,
    ) -> "BayesVarSel":
        """Make a model from a formula. Each term enters or leaves whole.

        Parameters
        ----------
        formula : str
            As in R or patsy: ``"y ~ ."``, ``"log(y) ~ a * g + I(x^2)"``.
        data : DataFrame or dict
        always : list of str or str, optional
            Terms that every model holds, under a flat prior. They need not be in `formula`.
        treatment : str, optional
            A term whose effect is the question. It is always in, and controls that predict it
            get a higher prior probability.
        weights : str or array_like, optional
            Precision weights, as in statsmodels' WLS.
        absorb : str or list of str, optional
            Fixed effects, which get no columns: ``"firm + year"`` or ``"state:year"``. The
            formula ``"y ~ x | firm + year"`` says the same.
        cluster : str, list of str or array_like, optional
            One or two columns within which the errors may be correlated.
        instruments : str or list of str, optional
            Excluded instruments for `treatment`, which is then endogenous.
        family : str or statsmodels family, optional
            "logit", "probit", "poisson" or "negative_binomial". By default the model is linear.
        offset, exposure : str or array_like, optional
            Added to the linear predictor; an exposure after taking its log.
        dispersion : float, optional
            For Poisson, the variance over the mean. By default it is estimated.
        subset : array_like, optional
            The rows to use: a boolean mask, or index labels.
        missing : "drop" or "raise"
            What to do with rows that have missing values.
        heredity : bool
            Whether an interaction needs its parents, and a power its lower powers.
        orthogonalize : None, "gram-schmidt", "symmetric" or "pca"
            Select among orthogonal columns. Coefficients stay those of the original ones.
        eval_env : int
            How many calls up the stack to look for the functions and constants in `formula`.
        **habits
            Arguments that only statsmodels has. The error says what to use instead.

        Examples
        --------
        >>> from bayesvs import datasets
        >>> formula = "bodyfat ~ age + weight + abdomen"
        >>> BayesVarSel.from_formula(formula, datasets.load_bodyfat(), always=["height"]).terms
        ('age', 'weight', 'abdomen')
        """
        refuse_habits("from_formula", habits)
        check_choice("orthogonalize", orthogonalize, (None, *METHODS))
        check_choice("heredity", heredity, (True, False))
        if not isinstance(eval_env, patsy.EvalEnvironment):
            check_count("eval_env", eval_env, 0)
        try:
            environment = patsy.EvalEnvironment.capture(eval_env, reference=1)
        except ValueError:
            raise ValueError(f"eval_env={eval_env} is more calls up than there are.") from None
        roles = Roles(
            always=always,
            treatment=treatment,
            weights=weights,
            absorb=absorb,
            cluster=cluster,
            instruments=instruments,
            offset=offset,
            exposure=exposure,
            family=as_family(family, dispersion),
            missing=missing,
        )
        variables = read_formula(
            formula, data, roles, subset=subset, heredity=heredity, eval_env=environment
        )
        model = cls._of(standardize(variables, orthogonalize), formula)
        warn_of_redundancy(model.design)
        return model

    @classmethod
    def _of(cls, design: Design, formula: str | None) -> "BayesVarSel":
        model = cls.__new__(cls)
        model.design, model.formula = design, formula
        return model

    def __repr__(self) -> str:
        return (
            f"<BayesVarSel: {self.endog_name!r} on {len(self.terms)} candidate terms; call fit()>"
        )

    @property
    def terms(self) -> tuple[str, ...]:
        """The candidate terms."""
        return self.design.candidates

    @property
    def endog_name(self) -> str:
        """The response's name."""
        return self.design.variables.response

    @property
    def weights(self) -> np.ndarray | None:
        """The precision weights of the rows in use."""
        return self.design.variables.weights

    def fit(
        self,
        prior: Prior | None = None,
        model_prior: ModelPrior | None = None,
        *,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        method: Literal["auto", "enumerate", "mcmc"] = "auto",
        max_size: int | None = None,
        mcse: float = 0.0025,
        max_sweeps: int | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        **habits: object,
    ) -> BayesVarSelResults:
        """Find the posterior over models and coefficients.

        Parameters
        ----------
        prior : Prior, optional
            The prior on the coefficients; by default ``priors.Robust()``.
        model_prior : ModelPrior, optional
            The prior on the models; by default the one that goes with `prior`.
        cov_type : str, optional
            The errors: "nonrobust", "HC0" to "HC3", "cluster" or "HAC". They decide the inclusion
            probabilities as well as the intervals. By default they are clustered if the model has
            `cluster` or fixed effects, and otherwise independent.
        cov_kwds : dict, optional
            ``{"groups": one or two columns}`` for "cluster", or ``{"maxlags": lags}`` for "HAC".
        method : "auto", "enumerate" or "mcmc"
            "auto" is exact where that takes a few seconds, and samples beyond.
        max_size : int, optional
            The most candidate terms that a model may hold.
        mcse : float
            Sampling stops when every inclusion probability's Monte Carlo error is below this.
        max_sweeps : int, optional
            The cap on sampling, over all chains; by default about a minute's work.
        rng : int or Generator, optional
            The same seed gives the same numbers for any `n_jobs` or `executor`.
        n_jobs : int, optional
            The number of threads; by default one for each core.
        executor : concurrent.futures.Executor, optional
            Runs the work in place of threads: a process pool, or Dask's ``client.get_executor()``.
        progress : bool, optional
            By default a bar appears after two seconds, in a terminal or a notebook.
        **habits
            Arguments that only statsmodels has. The error says what to use instead.

        Examples
        --------
        >>> from bayesvs import datasets, priors
        >>> model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
        >>> model.fit(priors.SpikeSlab("n", rescaled=False)).hpm.terms
        ('weight', 'abdomen')
        """
        refuse_habits("fit", habits)
        settings = Settings.checked(
            cov_type, cov_kwds, method, max_size, mcse, max_sweeps, rng, n_jobs, executor, progress
        )
        return self._fit(FullModel(self.design), *checked_priors(prior, model_prior), settings)

    def _fit(
        self,
        full: FullModel,
        prior: Prior,
        model_prior: ModelPrior | None,
        settings: Settings,
    ) -> BayesVarSelResults:
        errors = chosen_errors(full, prior, settings.cov_type, settings.cov_kwds)
        solution = fit_design(full, prior, model_prior, errors, settings)
        for message in weak_evidence(solution):
            warn(message, DataWarning)
        return BayesVarSelResults(self, solution)

    def _fit_each(
        self,
        entries: Iterable[Priors],
        prior: Prior | None = None,
        model_prior: ModelPrior | None = None,
        **fit_options: Any,
    ) -> Iterator[BayesVarSelResults]:
        """Fits that share one seed, made as they are asked for once every prior is checked."""
        pairs = [_as_pair(entry, prior, model_prior) for entry in entries]
        full, settings = FullModel(self.design), Settings.checked(**fit_options)
        for pair in pairs:
            yield self._fit(full, *pair, settings)

    def compare_priors(
        self, priors: Mapping[Any, Priors] | Iterable[Priors] | None = None, **fit_options: Any
    ) -> PriorComparison:
        """Fit under several priors, to see which conclusions depend on the choice.

        Parameters
        ----------
        priors : dict, optional
            A label for each prior, model prior or pair ``(prior, model_prior)``. By default,
            eight that are in common use.
        **fit_options
            For `fit`. A ``prior`` or a ``model_prior`` serves wherever none is given.

        Examples
        --------
        >>> from bayesvs import datasets
        >>> comparison = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).compare_priors()
        >>> comparison.inclusion_probs.shape
        (4, 8)
        """
        given = STANDARD_PRIORS if priors is None else priors
        if isinstance(given, Iterable) and not isinstance(given, Mapping | str):
            given = {str(entry): entry for entry in given}
        if not isinstance(given, Mapping) or not given:
            raise ValueError("priors must be a dict such as {'g = n': priors.GPrior('n')}.")
        fits = self._fit_each(given.values(), **fit_options)
        return PriorComparison(dict(zip(given, fits, strict=True)))

    def prior_path(
        self, make_prior: Callable[[Any], Priors], values: Iterable[Any], **fit_options: Any
    ) -> PriorPath:
        """Fit along the values of a prior's tuning parameter.

        Parameters
        ----------
        make_prior : callable
            Makes a prior, a model prior or a pair ``(prior, model_prior)``, from one value.
        values : iterable
        **fit_options
            For `fit`. A ``prior`` or a ``model_prior`` serves wherever none is given.

        Examples
        --------
        >>> from bayesvs import datasets, priors
        >>> model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
        >>> model.prior_path(priors.MitchellBeauchamp, [1, 100]).cv_error.round(2).tolist()
        [4.81, 4.54]
        """
        if not callable(make_prior):
            raise TypeError("make_prior must be a function of one value, such as priors.GPrior.")
        values = list(values) if pd.api.types.is_list_like(values) else []
        if not values:
            raise ValueError("values must be a list of at least one value.")
        fits = self._fit_each([make_prior(value) for value in values], **fit_options)
        name = next(iter(inspect.signature(make_prior).parameters))
        return PriorPath(pd.Index(values, name=name, tupleize_cols=False), fits)

    def cross_validate(
        self,
        prior: Prior | None = None,
        model_prior: ModelPrior | None = None,
        folds: Any = None,
        rng: Any = None,
        *,
        groups: Any = None,
        **fit_options: Any,
    ) -> pd.DataFrame:
        """Compare the model average, the HPM, the median model and the full model out of sample.

        The selection is done afresh in each fold.

        Parameters
        ----------
        prior, model_prior, rng
            As in `fit`.
        folds : int, splitter or list, optional
            A number of random folds; a scikit-learn splitter; or pairs ``(train, test)`` of
            positions in the data. By default ten folds, or one for each cluster if there are
            fewer. Clusters stay whole, except under your own positions or an ordered splitter
            such as ``TimeSeriesSplit()``.
        groups : array_like, optional
            Groups to keep whole, in place of the clusters. A splitter is given their values.
        **fit_options
            For `fit`.

        Returns
        -------
        DataFrame
            For "bma", "hpm", "median" and "full": the mean ``log_score``. For the linear model it
            follows the ``rmse`` and the ``coverage`` of 95% prediction intervals; for a binary
            response, the ``brier`` score; and for counts, the ``rmse``. "full" is NaN if rows
            are too few.

        Examples
        --------
        >>> from bayesvs import datasets
        >>> model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
        >>> list(model.cross_validate(folds=5, rng=0))
        ['rmse', 'coverage', 'log_score']
        """
        priors = checked_priors(prior, model_prior)
        refuse_habits("cross_validate", {k: v for k, v in fit_options.items() if k == "cv"})
        settings = Settings.checked(rng=rng, **fit_options)
        quiet = settings._replace(workers=replace(settings.workers, progress=False))

        errors = chosen_errors(
            FullModel(self.design), priors[0], settings.cov_type, settings.cov_kwds
        )

        def fit_to(design: Design, rows: np.ndarray) -> Solution:
            own = fold_errors(errors, design, rows, priors[0])
            return fit_design(FullModel(design), *priors, own, quiet, self.design)

        variables = self.design.variables
        whole = errors.clusters if groups is None else variables.groupings(groups, "groups")
        seed = settings.stopping.seed
        splits = make_splits(variables, folds, next(iter(whole), None), seed, groups)
        return cross_validate(self.design, fit_to, splits, settings.workers)


def load(path: str | PathLike) -> BayesVarSelResults:
    """Open results that `BayesVarSelResults.save` wrote, in this version or an earlier one.

    Predicting from new data evaluates the saved formula, so open only files that you trust.

    Parameters
    ----------
    path : str or path-like

    Examples
    --------
    >>> import tempfile
    >>> from bayesvs import datasets
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit().save(f"{folder}/fit")
    ...     load(f"{folder}/fit").hpm.terms
    ('x1', 'x2')
    """
    fit, formula = saving.read(path)
    return BayesVarSelResults(BayesVarSel._of(fit.design, formula), fit)


def _as_pair(entry: Any, prior: Any, model_prior: Any) -> tuple[Prior, ModelPrior | None]:
    """Both priors, from an entry that gives either or both."""
    if isinstance(entry, tuple | list) and len(entry) == 2:
        return checked_priors(*entry)
    if isinstance(entry, ModelPrior):
        return checked_priors(prior, entry)
    return checked_priors(entry, model_prior)
