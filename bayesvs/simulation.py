"""Judge selection procedures on simulated data, as in Table 2 of Dey, Ishwaran and Rao."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.arguments import check_choice, check_count, check_number, seed_from
from bayesvs.linear.gibbs.problem import GibbsProblem
from bayesvs.linear.subsets.best_subsets import THOROUGH, best_subsets
from bayesvs.model import BayesVarSel
from bayesvs.priors import ContinuousSpikeSlab, Prior, SpikeSlab
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace
from bayesvs.search.workers import Workers

#: Draws the predictors and the true coefficients. The errors are standard normal.
Draw = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
#: Picks terms, which are named x1, x2, ..., or a selected model.
Procedure = Callable[[BayesVarSel, np.random.Generator], Any]

METRICS = ("fdr", "fnr", "total_risk", "pe")
_REPLICATIONS_PER_TASK = 10


@dataclass(frozen=True)
class Scenario:
    """Normal predictors, drawn afresh in each replication.

    Parameters
    ----------
    coefficients : sequence of float
        The true ones; 0 marks an irrelevant predictor.
    n : int
        The number of rows.
    rho : float
        Predictors j and k have correlation ``rho ** abs(j - k)``.
    rsquared : float, optional
        If given, the coefficients are scaled so that ``mean((X beta)^2) = R2 / (1 - R2)``.
    orthogonal : bool
        Whether to make the predictors centred with ``X'X = nI`` exactly.

    Examples
    --------
    >>> X, beta = Scenario([1, 0, 0.5], n=20)(np.random.default_rng(0))
    >>> X.shape, beta.tolist()
    ((20, 3), [1.0, 0.0, 0.5])
    """

    coefficients: Sequence[float]
    n: int = 50
    rho: float = 0.0
    rsquared: float | None = None
    orthogonal: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.coefficients) != 1 or not len(self.coefficients):
            raise ValueError(f"coefficients must be a list of numbers, not {self.coefficients!r}.")
        for coefficient in self.coefficients:
            check_number("Each of coefficients", coefficient, -np.inf)
        object.__setattr__(self, "coefficients", tuple(map(float, self.coefficients)))
        check_count("n", self.n, len(self.coefficients) + 1 if self.orthogonal else 4)
        check_number("rho", self.rho, -1, 1)
        if self.rsquared is not None:
            check_number("rsquared", self.rsquared, 0, 1)
            if not any(self.coefficients):
                raise ValueError("rsquared needs a coefficient that is not 0.")

    def __call__(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        beta = np.array(self.coefficients, dtype=float)
        lags = np.abs(np.subtract.outer(*[np.arange(len(beta))] * 2))
        X = rng.standard_normal((self.n, len(beta))) @ np.linalg.cholesky(self.rho**lags).T
        if self.orthogonal:
            X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(self.n)
        if self.rsquared is not None:
            beta *= np.sqrt(self.rsquared / (1 - self.rsquared) / np.mean((X @ beta) ** 2))
        return X, beta


@dataclass(frozen=True)
class Fit:
    """The procedure that fits under a prior and picks the "hpm" or the "median_model".

    Examples
    --------
    >>> Fit(SpikeSlab(10), pick="median_model").pick
    'median_model'
    """

    prior: Prior
    model_prior: Any = None
    pick: str = "hpm"

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior):
            raise TypeError(f"prior must be a prior such as priors.GPrior(), not {self.prior!r}.")
        check_choice("pick", self.pick, ("hpm", "median_model"))

    def __call__(self, model: BayesVarSel, rng: np.random.Generator) -> Any:
        options: dict[str, Any] = {"rng": rng, "n_jobs": 1, "progress": False}
        return getattr(model.fit(self.prior, self.model_prior, **options), self.pick)


@dataclass(frozen=True)
class _Hybrid:
    """`SpikeSlab("estimate")`, but with one short chain: enough when averaging over data sets."""

    rescaled: bool

    def __call__(self, model: BayesVarSel, rng: np.random.Generator) -> Any:
        design, prior = model.design, ContinuousSpikeSlab(self.rescaled)
        problem = GibbsProblem(design, prior, prior.default_model_prior().log_weights(design))
        means = problem.sampler.single_chain(200, 600, seed_from(rng)).sums
        gamma = dict(zip(design.terms, means[len(design.terms) :], strict=True))
        return Fit(SpikeSlab(gamma, self.rescaled))(model, rng)


@dataclass(frozen=True)
class _Penalized:
    """The least ``RSS / s^2 + k log n``, or ``+ 2 k``, with the paper's s^2."""

    by_log_n: bool

    def __call__(self, model: BayesVarSel, rng: np.random.Generator) -> Any:
        design = model.design
        scale = design.null_rss / SpikeSlab().variance_estimate(design)
        penalty = np.log(design.nobs) if self.by_log_n else 2.0
        space = ModelSpace.unweighted(design, design.dof - Prior.spare_dof, None)
        found = best_subsets(design, space, range(space.n_terms), THOROUGH)
        best = found.best(lambda sizes, ks, q: -scale * q - penalty * ks)
        return [design.terms[term] for term in bits.terms_in(best)]


_A = Scenario((0, *[1] * 12, 0), rsquared=0.5)
_B = Scenario((0, 1, 2**1.5, 1, *[0] * 6, 1, 2**1.5, 1, 0), rsquared=0.75)
#: Many weak signals (A) and a few strong ones (B); a prime marks correlated predictors.
SCENARIOS: dict[str, Draw] = {
    "A": _A,
    "A'": replace(_A, rho=0.9),
    "B": _B,
    "B'": replace(_B, rho=0.9),
}
#: The paper's ten: BIC, AIC, and the HPM under rescaled and nonscaled spike and slab priors.
PROCEDURES: dict[str, Procedure] = {"bic": _Penalized(True), "aic": _Penalized(False)}
for _scaling, _rescaled in ("rescaled", True), ("nonscaled", False):
    PROCEDURES |= {f"{_scaling}_{g}": Fit(SpikeSlab(g, _rescaled)) for g in (1, 10)}
    PROCEDURES[f"{_scaling}_n"] = Fit(SpikeSlab("n", _rescaled))
    PROCEDURES[f"{_scaling}_estimated"] = _Hybrid(_rescaled)


def breiman(
    scenarios: Iterable[str] | Mapping[str, Draw] = ("A", "A'", "B", "B'"),
    procedures: Iterable[str] | Mapping[str, Any] | None = None,
    replications: int = 1000,
    rng: Any = None,
    n_jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run each procedure on data drawn from each scenario.

    Parameters
    ----------
    scenarios : list of str, or dict
        Names from `SCENARIOS`; or, by label, a `Scenario` or any function of a random generator
        that returns the predictors and the true coefficients.
    procedures : list of str, or dict, optional
        Names from `PROCEDURES`, by default all; or, by label, a prior or a pair of priors (for
        the HPM), a `Fit`, or a function ``f(model, rng)`` that returns terms or a selected model.
    replications : int
    rng, n_jobs, executor, progress
        As in `BayesVarSel.fit`. All procedures see the same data sets.

    Returns
    -------
    DataFrame
        ``scenario``, ``procedure``, ``metric``, ``value`` and its standard error ``se``. The
        metrics are the false discovery rate ``fdr``, the false non-discovery rate ``fnr``, the
        count of wrong decisions ``total_risk``, and ``pe``, the prediction error of the least
        squares refit.

    Examples
    --------
    >>> breiman(["B"], ["bic", "rescaled_10"], replications=20, rng=0).shape
    (8, 5)
    """
    draws = _resolve("scenarios", scenarios, SCENARIOS)
    if isinstance(procedures, Mapping):
        procedures = {label: _as_procedure(entry) for label, entry in procedures.items()}
    rules = _resolve("procedures", PROCEDURES if procedures is None else procedures, PROCEDURES)
    check_count("replications", replications, 2)
    seed, workers = seed_from(rng), Workers(n_jobs, executor, progress)
    starts = range(0, replications, _REPLICATIONS_PER_TASK)
    tasks = [
        (draw, rules, (seed, _code(label)), range(start, min(start + starts.step, replications)))
        for label, draw in draws.items()
        for start in starts
    ]
    parts = []
    with workers.bar("Simulating") as report:
        for part in workers.map(_replicate, tasks):
            parts.append(part)
            report(len(parts) / len(tasks))
    scores = np.concatenate(parts).reshape(len(draws), replications, -1)
    labels = [list(draws), list(rules), list(METRICS)]
    index = pd.MultiIndex.from_product(labels, names=["scenario", "procedure", "metric"])
    errors = scores.std(axis=1, ddof=1) / np.sqrt(replications)
    table = {"value": scores.mean(axis=1).ravel(), "se": errors.ravel()}
    return pd.DataFrame(table, index).reset_index()


def _resolve(argument: str, given: Any, known: Mapping[str, Any]) -> dict[str, Any]:
    """A function for each label, from a list of names or from a dict."""

    def look_up(name: Any) -> Any:
        check_choice(f"Outside a dict of your own, each of {argument}", name, tuple(known))
        return known[name]

    resolved = {}
    if isinstance(given, Mapping):
        resolved = {
            label: entry if callable(entry) else look_up(entry) for label, entry in given.items()
        }
    elif isinstance(given, Iterable):
        for name in [given] if isinstance(given, str) else given:
            resolved[name] = look_up(name)
    if not resolved:
        raise ValueError(f"{argument} must be a list of names, or a dict by label.")
    return resolved


def _as_procedure(entry: Any) -> Any:
    if isinstance(entry, Prior):
        return Fit(entry)
    return Fit(*entry) if isinstance(entry, tuple | list) and len(entry) == 2 else entry


def _code(label: Any) -> int:
    """Streams follow labels, so that a result does not depend on what else is run."""
    return zlib.crc32(str(label).encode())


def _replicate(
    draw: Draw, procedures: dict[str, Procedure], key: tuple[int, int], numbers: range
) -> np.ndarray:
    scores = []
    for number in numbers:
        rng = np.random.default_rng([*key, number])
        X, beta = _drawn(draw, rng)
        model = BayesVarSel(X @ beta + rng.standard_normal(len(X)), X)
        chosen = []
        for label, procedure in procedures.items():
            picked = procedure(model, np.random.default_rng([*key, number, _code(label)]))
            chosen.append(_as_mask(picked, model.terms, label))
        scores.append(_score(model, X, beta, np.array(chosen)))
    return np.array(scores)


def _drawn(draw: Draw, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    parts = draw(rng)
    if isinstance(parts, tuple | list) and len(parts) == 2:
        X, beta = (np.asarray(part, dtype=float) for part in parts)
        if X.ndim == 2 and X.shape[1:] == beta.shape:
            if not (np.isfinite(X).all() and np.isfinite(beta).all() and np.ptp(X, axis=0).all()):
                raise ValueError(
                    "Each of scenarios must return finite numbers, and no constant column: the "
                    "intercept is added for you."
                )
            return X, beta
    raise ValueError("Each of scenarios must return X, and a coefficient for each column.")


def _as_mask(picked: Any, names: Sequence[str], label: Any) -> list[bool]:
    """Whether a procedure picked each of the terms."""
    terms = [picked] if isinstance(picked, str) else getattr(picked, "terms", picked)
    if isinstance(terms, Iterable) and (chosen := set(map(str, terms))) <= set(names):
        return [name in chosen for name in names]
    raise ValueError(f"procedures[{label!r}] must return terms such as 'x1', not {picked!r}.")


def _score(model: BayesVarSel, X: np.ndarray, beta: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    false_in, false_out = (chosen & (beta == 0)).sum(axis=1), (~chosen & (beta != 0)).sum(axis=1)
    y, truth = model.design.variables.endog, X @ beta
    # Zeroing the columns left out lets one batched projection refit every procedure.
    centred = (X - X.mean(axis=0)) * chosen[:, None, :]
    fitted = y.mean() + (centred @ (np.linalg.pinv(centred) @ y)[..., None])[..., 0]
    return np.column_stack(
        [
            false_in / np.maximum(chosen.sum(axis=1), 1),
            false_out / np.maximum((~chosen).sum(axis=1), 1),
            false_in + false_out,
            1 + np.mean((fitted - truth) ** 2, axis=1),
        ]
    )
