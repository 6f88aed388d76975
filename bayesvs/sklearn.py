"""Model averaging as scikit-learn estimators, which are also feature selectors."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bayesvs import priors
from bayesvs.arguments import check_choice, check_number
from bayesvs.exceptions import ExactFitError
from bayesvs.model import BayesVarSel

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'bayesvs.sklearn needs scikit-learn 1.6 or later: pip install "scikit-learn>=1.6".'
    ) from error

__all__ = ["BMAClassifier", "BMARegressor"]

# Data without noise have infinite evidence under the default prior. This one is bounded, shrinks
# nothing, and picks the smallest model that fits them.
_NOISELESS = priors.GPrior(1e12)


class _Averaging(SelectorMixin, BaseEstimator):
    """What both estimators share."""

    def __init__(
        self,
        prior: priors.Prior | None = None,
        model_prior: priors.ModelPrior | None = None,
        *,
        family: str | None = None,
        always: Any = None,
        threshold: float = 0.5,
        fit_intercept: bool = True,
        method: Any = "auto",
        max_size: int | None = None,
        mcse: float = 0.0025,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.prior, self.model_prior, self.family, self.always = prior, model_prior, family, always
        self.threshold, self.fit_intercept, self.method = threshold, fit_intercept, method
        self.max_size, self.mcse = max_size, mcse
        self.random_state, self.n_jobs = random_state, n_jobs

    def _fit(self, X: np.ndarray, y: np.ndarray, family: str | None) -> tuple[np.ndarray, float]:
        """Fit, and return the coefficients and the intercept."""
        check_number("threshold", self.threshold, 0, 1, closed=True)
        frame = self._frame(X)
        model = BayesVarSel(
            y, frame, family=family, always=self.always, intercept=self.fit_intercept
        )
        options: dict[str, Any] = {
            "method": self.method,
            "max_size": self.max_size,
            "mcse": self.mcse,
            "rng": int(check_random_state(self.random_state).randint(2**31 - 1)),
            "n_jobs": None if self.n_jobs == -1 else self.n_jobs or 1,
            "progress": False,
        }
        try:
            self.results_ = model.fit(self.prior, self.model_prior, **options)
        except ExactFitError:
            if self.prior is not None:
                raise
            self.results_ = model.fit(_NOISELESS, self.model_prior, **options)
        params, probs = self.results_.params, self.results_.inclusion_probs
        intercept = params.pop("Intercept") if model.design.variables.has_intercept else 0.0
        # What is neither a candidate nor always in is a column of ones, which the intercept took.
        probs = probs.reindex(params.index, fill_value=1.0).reindex(frame.columns, fill_value=0.0)
        self.inclusion_probs_ = probs.to_numpy()
        return params.reindex(frame.columns, fill_value=0.0).to_numpy(), float(intercept)

    def _frame(self, X: np.ndarray) -> pd.DataFrame:
        numbered = [f"x{column}" for column in range(X.shape[1])]
        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", numbered), copy=False)

    def _predict(self, X: Any) -> Any:
        check_is_fitted(self)
        rows = self._frame(validate_data(self, X, dtype=np.float64, reset=False))
        return self.results_.get_prediction(rows)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.inclusion_probs_ >= self.threshold

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class BMARegressor(RegressorMixin, _Averaging):
    """Predicts from the average over all subsets of the features, and selects the probable ones.

    ``fit`` takes no ``sample_weight``: scikit-learn's weights repeat rows, and ours are precisions.

    Parameters
    ----------
    prior : Prior, optional
    model_prior : ModelPrior, optional
        As in `BayesVarSel.fit`.
    family : None, "poisson" or "negative_binomial"
        None is the linear model.
    always : list of str or int, optional
        Features that every model holds, by name or by position.
    threshold : float
        The inclusion probability from which ``get_support`` and ``transform`` keep a feature.
    fit_intercept : bool
    method, max_size, mcse
        As in `BayesVarSel.fit`.
    random_state : int or RandomState, optional
        Seeds the sampler, where the models are too many to enumerate.
    n_jobs : int, optional
        The number of threads: by default one, and -1 for one on each core.

    Attributes
    ----------
    results_ : BayesVarSelResults
    inclusion_probs_, coef_ : ndarray
        Each feature's inclusion probability, and its coefficient's posterior mean.
    intercept_ : float

    Examples
    --------
    >>> from bayesvs import datasets
    >>> data = datasets.load_hald()
    >>> BMARegressor().fit(data.drop(columns="y"), data["y"]).get_feature_names_out().tolist()
    ['x1', 'x2']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        y : array_like of shape (n_samples,)
        """
        check_choice("family", self.family, (None, "poisson", "negative_binomial"))
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=4)
        self.coef_, self.intercept_ = self._fit(X, y, self.family)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The model-averaged mean response.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        return_std : bool
            Whether to return the predictive sd of a new observation as well.
        """
        prediction = self._predict(X)
        mean = np.array(prediction.predicted_mean)
        return (mean, np.array(prediction.se_obs)) if return_std else mean


class BMAClassifier(ClassifierMixin, _Averaging):
    """A model-averaged logit or probit for two classes, which also selects the probable features.

    Parameters
    ----------
    prior, model_prior, always, threshold, fit_intercept, method, max_size, mcse
    random_state, n_jobs
        As in `BMARegressor`.
    family : None, "logit" or "probit"
        None is "logit".

    Attributes
    ----------
    results_ : BayesVarSelResults
    classes_ : ndarray
        The second is the event.
    inclusion_probs_ : ndarray
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)

    Examples
    --------
    >>> from bayesvs import datasets
    >>> data = datasets.load_mroz()
    >>> BMAClassifier().fit(data[["educ", "exper", "city"]], data["inlf"]).get_support().tolist()
    [True, True, False]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Find the posterior.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        y : array_like of shape (n_samples,)
            Labels of two classes.
        """
        check_choice("family", self.family, (None, "logit", "probit"))
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=4)
        check_classification_targets(y)
        self.classes_, events = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            raise ValueError(
                f"Only binary classification is supported. y has {count} class{'es' * (count > 1)}."
                + " For more, wrap this in OneVsRestClassifier." * (count > 2)
            )
        coefficients, intercept = self._fit(X, events, self.family or "logit")
        self.coef_, self.intercept_ = coefficients[None], np.array([intercept])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The model-averaged probability of each class.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        """
        probs = self._predict(X).predicted_mean.to_numpy()
        return np.column_stack([1 - probs, probs])

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
        """
        more_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[more_probable]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
