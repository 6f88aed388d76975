"""The prior of stochastic search variable selection."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayesvs.arguments import check_choice, check_number, checked_by_name
from bayesvs.design.design import Design
from bayesvs.design.regression import Regression
from bayesvs.exceptions import DataError, quoted
from bayesvs.formula.names import match_term
from bayesvs.priors.base import Prior
from bayesvs.priors.continuous import check_squarable, checked_scale

ByModel = float | Sequence[float] | Callable[[tuple[str, ...]], float]
_MAX_TABULATED_TERMS = 16
# The prior's log density grows with nu, and beyond this its rounding error drowns the evidence.
_MAX_NU = 1e10


@dataclass(frozen=True)
class SSVS(Prior):
    """A narrow and a wide normal for each coefficient (George and McCulloch, 1993).

    Parameters
    ----------
    se_ratio : float or mapping
        Without `tau`, the spike's sd is the full model's standard error over this ratio.
    c : float or mapping
        The slab's sd over the spike's, at least 1. With 1 the prior is a single normal.
    tau : float or mapping, optional
        The spike's sd, in the units of the coefficient. For a factor, that is of each of its
        columns, so the base level then matters.
    correlation : "identity", "design" or matrix
        The coefficients' prior correlation. "design" is that of the least squares estimates. A
        matrix has a row for each candidate column.
    mean : float, mapping or sequence
        The prior mean, in the units of the coefficient: for all, by term or column name, or in
        the order of the candidate columns.
    nu, lam : float, sequence or callable
        The error variance is inverse gamma (nu / 2, nu lam / 2). To let them depend on the
        model, give a value for each size from 0 up, or a function of the tuple of terms in the
        slab (for up to 16 candidates). `nu` must be above 0 if the full model fits exactly, and
        at most 1e10.

    Examples
    --------
    >>> SSVS(se_ratio=1, c=5).c
    5
    """

    se_ratio: float | Mapping[str, float] = 10
    c: float | Mapping[str, float] = 100
    tau: float | Mapping[str, float] | None = None
    correlation: Literal["identity", "design"] | Sequence[Sequence[float]] = "identity"
    mean: float | Mapping[str, float] | Sequence[float] = 0
    nu: ByModel = 0
    lam: ByModel = 1

    def __post_init__(self) -> None:
        checked = {
            "se_ratio": checked_scale("se_ratio", self.se_ratio),
            "c": checked_by_name("c", self.c, 1, closed=True),
            "tau": None if self.tau is None else checked_scale("tau", self.tau),
            "correlation": _checked_correlation(self.correlation),
            "mean": _checked_numbers("mean", self.mean, -np.inf),
            "nu": _checked_numbers("nu", self.nu, 0, closed=True),
            "lam": _checked_numbers("lam", self.lam, 0),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def is_unit_free(self) -> bool:
        return self.tau is None and self.mean == 0 and self.nu == 0

    def tabulated(self, design: Regression) -> Prior:
        return replace(
            self, nu=_tabulated("nu", self.nu, design), lam=_tabulated("lam", self.lam, design)
        )

    def noise_prior(self, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A code for each term, and nu and lam indexed by the sum of a model's codes."""
        count = len(design.terms)
        nu, lam = (np.atleast_1d(np.array(value, dtype=float)) for value in (self.nu, self.lam))
        for name, values in ("nu", nu), ("lam", lam):
            if len(values) not in (1, count + 1, 2**count):
                raise ValueError(f"{name} needs a value for each size from 0 to {count}.")
        if 0 < np.count_nonzero(nu) < len(nu):
            raise ValueError("nu must be 0 for every model or for none: 0 is an improper prior.")
        for extreme in (nu.min(), nu.max()) if nu.any() else ():
            check_number("nu, unless it is 0,", float(extreme), 1e-250, _MAX_NU, closed=True)
        check_squarable("lam", np.sqrt(lam) * np.sqrt(_MAX_NU))
        if not nu.any():
            # If the full model can leave no residual, that prior piles up at sigma^2 = 0.
            design.full_model_variance("Give SSVS a tau, a nu above 0, and a lam near sigma^2.")

        if max(len(nu), len(lam)) > count + 1:
            codes, sizes = 2 ** np.arange(count), [model.bit_count() for model in range(2**count)]
        else:
            codes, sizes = np.ones(count, dtype=int), list(range(count + 1))
        nu, lam = (v[sizes] if len(v) == count + 1 else np.resize(v, len(sizes)) for v in (nu, lam))
        return codes, nu, lam

    @np.errstate(over="ignore", divide="ignore")
    def spike_root(self, design: Design) -> np.ndarray:
        """``A`` with ``A beta ~ N(0, I)`` in the spike, for the standardised coefficients."""
        whitening = self._whitening(design)
        if self.tau is None:
            errors = np.sqrt(_full_variance(design)) * np.linalg.inv(design.factor[:-1, :-1])
            scales = _term_norms(errors, design) / _by_column(self.se_ratio, "se_ratio", design)
            to_unit = np.diag(1 / scales)
        else:
            to_unit = whitening / _by_column(self.tau, "tau", design)[:, None]
        check_squarable("se_ratio" if self.tau is None else "tau", to_unit)
        if self.correlation == "identity":
            return to_unit
        if self.correlation == "design":
            _full_variance(design)
            root = design.factor[:-1, :-1]
            if self.tau is None:
                return root * _term_norms(np.linalg.inv(root), design) @ to_unit
            root = root @ np.linalg.inv(whitening)
            return root * np.linalg.norm(np.linalg.inv(root), axis=1) @ to_unit
        if len(self.correlation) != design.n_columns:
            raise ValueError(
                f"correlation needs a row for each of the {design.n_columns} candidate columns, "
                f"not {len(self.correlation)}."
            )
        return np.linalg.solve(np.linalg.cholesky(np.array(self.correlation)), to_unit)

    def prior_mean(self, design: Design) -> np.ndarray:
        """The prior mean of the standardised coefficients."""
        if isinstance(self.mean, Sequence):
            if len(self.mean) != design.n_columns:
                raise ValueError(f"mean needs a value for each of {quoted(design.column_names)}.")
            means = np.array(self.mean)
        elif isinstance(self.mean, Mapping):
            known = dict.fromkeys((*design.candidates, *design.column_names))
            named = {match_term(name, known): value for name, value in self.mean.items()}
            terms = np.repeat(design.terms, design.widths)
            pairs = zip(design.column_names, terms, strict=True)
            means = np.array([named.get(column, named.get(term, 0.0)) for column, term in pairs])
        else:
            means = np.full(design.n_columns, self.mean)
        standard = np.linalg.solve(self._whitening(design), check_squarable("mean", means))
        return check_squarable("mean", standard)

    def slab_ratios(self, design: Design) -> np.ndarray:
        return _by_column(self.c, "c", design)

    @staticmethod
    def _whitening(design: Design) -> np.ndarray:
        """The map from standardised coefficients to those that `tau` and `mean` speak of."""
        if design.orthogonalize:
            return np.eye(design.n_columns)
        transform = design.transform.toarray()
        return transform[transform.any(axis=1)]


def _by_column(values: Any, name: str, design: Design) -> np.ndarray:
    return np.repeat(design.by_term(values, name), design.widths)


def _term_norms(matrix: np.ndarray, design: Design) -> np.ndarray:
    """Row norms, pooled within each term so that a factor's base level changes nothing."""
    pooled = np.add.reduceat(np.sum(matrix**2, axis=1), design.starts[:-1]) / design.widths
    return np.repeat(np.sqrt(pooled), design.widths)


def _full_variance(design: Design) -> float:
    mend = "Give SSVS a tau, with a correlation other than 'design'."
    variance = design.full_model_variance(mend)
    if design.rank < design.n_columns:
        culprits = quoted(design.terms[t] for t in design.conflicts[0])
        raise DataError(
            f"The full model has no standard errors, since {culprits} are linearly dependent. "
            f"Remove one of them. Or: {mend}"
        )
    return variance


def _tabulated(name: str, value: ByModel, design: Regression) -> ByModel:
    if not callable(value):
        return value
    if len(design.terms) > _MAX_TABULATED_TERMS:
        raise ValueError(
            f"{name} can be a function for at most {_MAX_TABULATED_TERMS} candidate terms. "
            "Give a value for each model size."
        )
    return [
        value(tuple(term for bit, term in enumerate(design.terms) if code >> bit & 1))
        for code in range(2 ** len(design.terms))
    ]


def _checked_numbers(name: str, value: Any, low: float, closed: bool = False) -> Any:
    if name != "mean" and callable(value):
        return value
    if name == "mean" and hasattr(value, "items"):
        return checked_by_name(name, value, low)
    if np.ndim(value):
        return tuple(float(check_number(name, number, low, closed=closed)) for number in value)
    return check_number(name, value, low, closed=closed)


def _checked_correlation(value: Any) -> Any:
    if isinstance(value, str):
        check_choice("correlation, if not a matrix,", value, ("identity", "design"))
        return value
    matrix = np.asarray(value, dtype=float)
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    if not (
        is_square
        and np.allclose(matrix, matrix.T)
        and np.allclose(matrix.diagonal(), 1)
        and np.linalg.eigvalsh(matrix)[0] > 0
    ):
        raise ValueError("correlation must be symmetric and positive definite, with diagonal 1.")
    return tuple(map(tuple, matrix.tolist()))
