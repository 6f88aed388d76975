"""The model class: it checks the arguments and hands the problem to the engines."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
import patsy

from bayesvs.arguments import check_choice, check_count, check_number, seed_from
from bayesvs.design.orthogonalize import METHODS
from bayesvs.design.reading.from_arrays import read_arrays
from bayesvs.design.reading.from_formula import read_formula
from bayesvs.design.standardize import standardize, warn_of_redundancy
from bayesvs.design.variables import Variables
from bayesvs.engines import bits
from bayesvs.engines.chains import Stopping
from bayesvs.engines.problem import Problem
from bayesvs.engines.workers import Workers
from bayesvs.priors import Bernoulli, ModelPrior, Prior, Robust
from bayesvs.results import saving
from bayesvs.results.comparison import STANDARD_PRIORS, PriorComparison, PriorPath
from bayesvs.results.cross_validation import cross_validate
from bayesvs.results.results import BayesVarSelResults
from bayesvs.treatment import treatment_regressions

Orthogonalize = Literal["gram-schmidt", "symmetric", "pca"] | None
Priors = Prior | tuple[Prior, ModelPrior]


class BayesVarSel:
    """Bayesian variable selection and model averaging for linear regression.

    `from_formula` is the usual way in. It describes the arguments that both share.

    Parameters
    ----------
    endog : array_like
        The response.
    exog : array_like
        The predictors. A column of ones is the intercept. `always` and `treatment` pick columns
        by name or by position.
    intercept : bool
        Whether to add an intercept if `exog` has none.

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

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        always: Any = None,
        treatment: Any = None,
        weights: Any = None,
        missing: Literal["drop", "raise"] = "drop",
        intercept: bool = True,
        orthogonalize: Orthogonalize = None,
    ) -> None:
        check_choice("orthogonalize", orthogonalize, (None, *METHODS))
        check_choice("intercept", intercept, (True, False))
        roles = {"always": always, "treatment": treatment, "weights": weights}
        variables = read_arrays(endog, exog, **roles, missing=missing, intercept=intercept)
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
        subset: Any = None,
        missing: Literal["drop", "raise"] = "drop",
        heredity: bool = True,
        orthogonalize: Orthogonalize = None,
        eval_env: int | patsy.EvalEnvironment = 0,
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

        Examples
        --------
        >>> from bayesvs import datasets
        >>> formula = "bodyfat ~ age + weight + abdomen"
        >>> BayesVarSel.from_formula(formula, datasets.load_bodyfat(), always=["height"]).terms
        ('age', 'weight', 'abdomen')
        """
        check_choice("orthogonalize", orthogonalize, (None, *METHODS))
        check_choice("heredity", heredity, (True, False))
        if not isinstance(eval_env, patsy.EvalEnvironment):
            check_count("eval_env", eval_env, 0)
        variables = read_formula(
            formula,
            data,
            always=always,
            treatment=treatment,
            weights=weights,
            subset=subset,
            missing=missing,
            heredity=heredity,
            eval_env=patsy.EvalEnvironment.capture(eval_env, reference=1),
        )
        model = cls._of(variables, orthogonalize, formula)
        warn_of_redundancy(model.design)
        return model

    @classmethod
    def _of(
        cls, variables: Variables, orthogonalize: str | None, formula: str | None = None
    ) -> "BayesVarSel":
        model = cls.__new__(cls)
        model.design, model.formula = standardize(variables, orthogonalize), formula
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
        method: Literal["auto", "enumerate", "mcmc"] = "auto",
        max_size: int | None = None,
        mcse: float = 0.0025,
        max_sweeps: int | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> BayesVarSelResults:
        """Find the posterior over models and coefficients.

        Parameters
        ----------
        prior : Prior, optional
            The prior on the coefficients; by default ``priors.Robust()``.
        model_prior : ModelPrior, optional
            The prior on the models; by default the one that goes with `prior`.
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

        Examples
        --------
        >>> from bayesvs import datasets, priors
        >>> model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
        >>> model.fit(priors.SpikeSlab("n", rescaled=False)).hpm.terms
        ('weight', 'abdomen')
        """
        prior = Robust() if prior is None else prior
        _check_priors(prior, model_prior)
        check_choice("method", method, ("auto", "enumerate", "mcmc"))
        check_number("mcse", mcse, 0, 1)
        for name, count, least in ("max_size", max_size, 0), ("max_sweeps", max_sweeps, 64):
            if count is not None:
                check_count(name, count, least)
        design, workers = self.design, Workers(n_jobs, executor, progress)
        stopping = Stopping(float(mcse), seed_from(rng), max_sweeps)
        if prior.unbounded and design.rank < design.dof:
            design.refuse_exact_fit(np.arange(len(design.terms)))

        weights, first_stage = (
            (model_prior or prior.default_model_prior()).log_weights(design),
            None,
        )
        if model_prior is None and design.variables.treatment is not None:
            options = {
                "method": method,
                "mcse": mcse,
                "max_sweeps": max_sweeps,
                "rng": stopping.seed,
            }
            first_stage = self._first_stage(prior, max_size=max_size, **options, **vars(workers))
            model_prior = Bernoulli(np.clip((1 + first_stage) / 2, 0, 1).to_dict())
            raised = model_prior.log_weights(design)
            weights = weights._replace(by_term=raised.by_term) if prior.owns_model_prior else raised
        elif model_prior is None and not prior.owns_model_prior:
            model_prior = prior.default_model_prior()

        problem = Problem(design, prior, weights, max_size).tuned(method, stopping, workers)
        posterior = problem.solve(method, stopping, workers)
        if prior.unbounded and design.rank >= design.dof:
            design.refuse_exact_fit(bits.members(posterior.top_models[:1])[1])
        return BayesVarSelResults(
            self, prior, model_prior, problem, posterior, workers, first_stage
        )

    def _first_stage(self, prior: Prior, **options: Any) -> pd.Series:
        """Each control's probability of predicting the treatment, or any of its columns."""
        prior = prior if prior.is_unit_free else Robust()
        probs = [
            self._of(variables, self.design.orthogonalize).fit(prior, **options).inclusion_probs
            for variables in treatment_regressions(self.design)
        ]
        return pd.concat(probs, axis=1).max(axis=1).reindex(list(self.terms), fill_value=0.0)

    def compare_priors(
        self, priors: Mapping[Any, Priors] | Iterable[Priors] | None = None, **fit_options: Any
    ) -> PriorComparison:
        """Fit under several priors, to see which conclusions depend on the choice.

        Parameters
        ----------
        priors : dict, optional
            A label for each prior, or for each pair ``(prior, model_prior)``. By default, eight
            that are in common use.
        **fit_options
            For `fit`.

        Examples
        --------
        >>> from bayesvs import datasets
        >>> comparison = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).compare_priors()
        >>> comparison.inclusion_probs.shape
        (4, 8)
        """
        given = STANDARD_PRIORS if priors is None else priors
        if isinstance(given, Iterable) and not isinstance(given, Mapping):
            given = {str(entry): entry for entry in given}
        if not isinstance(given, Mapping) or not given:
            raise ValueError("priors must be a dict such as {'g = n': priors.GPrior('n')}.")
        pairs = {label: _as_pair(entry) for label, entry in given.items()}
        fit_options["rng"] = seed_from(fit_options.get("rng"))
        return PriorComparison({k: self.fit(*pair, **fit_options) for k, pair in pairs.items()})

    def prior_path(
        self, make_prior: Callable[[Any], Priors], values: Iterable[Any], **fit_options: Any
    ) -> PriorPath:
        """Fit along the values of a prior's tuning parameter.

        Parameters
        ----------
        make_prior : callable
            Makes a prior, or a pair ``(prior, model_prior)``, from one value.
        values : iterable
        **fit_options
            For `fit`.

        Examples
        --------
        >>> from bayesvs import datasets, priors
        >>> model = BayesVarSel.from_formula("y ~ .", datasets.load_hald())
        >>> model.prior_path(priors.MitchellBeauchamp, [1, 100]).cv_error.round(2).tolist()
        [4.81, 4.54]
        """
        if not callable(make_prior):
            raise TypeError("make_prior must be a function of one value, such as priors.GPrior.")
        values = list(values) if isinstance(values, Iterable) else []
        if not values:
            raise ValueError("values must be a list of at least one value.")
        pairs = [_as_pair(make_prior(value)) for value in values]
        name = next(iter(inspect.signature(make_prior).parameters))
        fit_options["rng"] = seed_from(fit_options.get("rng"))
        fits = (self.fit(*pair, **fit_options) for pair in pairs)
        return PriorPath(pd.Index(values, name=name), fits)

    def cross_validate(
        self,
        prior: Prior | None = None,
        model_prior: ModelPrior | None = None,
        folds: int = 10,
        rng: Any = None,
        **fit_options: Any,
    ) -> pd.DataFrame:
        """Compare the model average, the HPM, the median model and full OLS out of sample.

        The selection is done afresh in each fold.

        Returns
        -------
        DataFrame
            For "bma", "hpm", "median" and "full": the ``rmse``, the ``coverage`` of 95%
            prediction intervals, and the mean ``log_score``. "full" is NaN if rows are too few.

        Examples
        --------
        >>> from bayesvs import datasets
        >>> model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
        >>> list(model.cross_validate(folds=5, rng=0))
        ['rmse', 'coverage', 'log_score']
        """
        check_count("folds", folds, 2)
        check_number("folds", folds, 2, self.design.nobs, closed=True)
        seed, workers = seed_from(rng), Workers(progress=fit_options.pop("progress", None))

        def fit(variables: Variables) -> BayesVarSelResults:
            model = self._of(variables, self.design.orthogonalize)
            return model.fit(prior, model_prior, rng=seed, progress=False, **fit_options)

        return cross_validate(self.design.variables, fit, folds, seed, workers)


def load(path: str | PathLike) -> BayesVarSelResults:
    """Open results that `BayesVarSelResults.save` wrote, in this version or an earlier one.

    Predicting from new data evaluates the saved formula, so open only files that you trust.

    Examples
    --------
    >>> import tempfile
    >>> from bayesvs import datasets
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit().save(f"{folder}/fit")
    ...     load(f"{folder}/fit").hpm.terms
    ('x1', 'x2')
    """
    saved = saving.read(path)
    model = BayesVarSel._of(saved["variables"], saved["orthogonalize"], saved["formula"])
    problem = Problem(
        model.design, saved["fitted_prior"], saved["model_weights"], saved["max_size"]
    )
    probs = saved["treatment_probs"]
    first_stage = None if probs is None else pd.Series(probs, list(model.terms))
    priors = saved["prior"], saved["model_prior"]
    return BayesVarSelResults(model, *priors, problem, saved["posterior"], Workers(), first_stage)


def _as_pair(entry: Any) -> tuple[Prior, ModelPrior | None]:
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    prior, model_prior = entry if is_pair else (entry, None)
    _check_priors(prior, model_prior)
    return prior, model_prior


def _check_priors(prior: Any, model_prior: Any) -> None:
    if not isinstance(prior, Prior):
        hint = " Pass it as model_prior." if isinstance(prior, ModelPrior) else ""
        raise TypeError(f"prior must be a prior such as priors.GPrior(), not {prior!r}.{hint}")
    if model_prior is None:
        return
    if not isinstance(model_prior, ModelPrior):
        raise TypeError(f"model_prior must be one such as priors.Uniform(), not {model_prior!r}.")
    if prior.owns_model_prior:
        raise ValueError(
            f"{type(prior).__name__} has its own prior on models. Leave model_prior out."
        )
