"""Gather what a journal's table says of fits, selected models and classical results."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesvs.arguments import check_count
from bayesvs.data.groups import MANY_LEVELS
from bayesvs.data.variables import INTERCEPT, Variables
from bayesvs.formula.names import match_terms
from bayesvs.report.journal import Estimate, JournalTable
from bayesvs.results.margins import MarginalEffects
from bayesvs.results.pointers import refuse_habits
from bayesvs.results.results import BayesVarSelResults
from bayesvs.results.selected import SelectedModel
from bayesvs.results.summary_facts import describe_prior, rsquared_label
from bayesvs.search.problem import Problem

_LEVEL = re.compile(r"\[T\.(.*?)\](?=:|$)")
_ANY_LEVEL = re.compile(r"\[.*?\](?=:|$)")  # in any coding
_AS_FACTOR = re.compile(r"\b(?:C|(?:as\.)?factor)\(([^(),]+)(?:,[^:]*)?\)")
_ERRORS = {"nonrobust": "Independent", "unadjusted": "Independent", "robust": "Robust"}
_FACTS = (
    *("Model", "Estimator", "At", "Observations", "Instruments", "Errors", "Clusters"),
    *("Dispersion", "Alpha"),
    *("Prior", "Model prior", "R-squared", "Within R-squared", "Pseudo R-squared"),
)
_AVERAGED = (
    "Posterior means, with posterior standard deviations in parentheses and inclusion "
    "probabilities in brackets. A coefficient without one is in every model."
)
_SELECTED = "A selected model's posterior means and standard deviations take that model as given."
_MARGINS = "Marginal effects are posterior means, with standard deviations in parentheses."
_CLASSICAL = "Classical estimates have standard errors in parentheses."
_REFITTED = "Those of a refit ignore the selection."
_UNCONVERGED = "A fit did not converge."


class _Column(NamedTuple):
    """One model. Its `clusters` and `effects` are the names of variables.

    `factors` says of every factor that it has, absorbed or as dummies, whether it is surely in.
    """

    response: str
    estimates: list[Estimate]
    facts: dict[str, str]
    notes: list[str]
    clusters: Sequence[str] = ()
    effects: Sequence[str] = ()
    variables: Variables | None = None
    factors: Mapping[frozenset[str], str] = {}


def summary_col(
    results: Any,
    model_names: Iterable[object] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    *,
    keep: Iterable[str] | str | None = None,
    **habits: object,
) -> JournalTable:
    """Set several models side by side, as journals print them.

    Each coefficient has its mean, its sd and its inclusion probability. The treatment comes first
    and the intercept last. A factor of ten or more levels that is always in is listed among the
    fixed effects.

    Parameters
    ----------
    results : list or dict
        Fits, their marginal effects, selected models, and results of statsmodels or linearmodels.
        A dict's keys name the columns.
    model_names : list of str, optional
        The columns' headings; by default (1), (2) and so on.
    labels : dict, optional
        Plain text to show in place of the name of a coefficient or a variable. A variable's label
        also serves in its levels and interactions. Names that the table lacks are ignored.
    digits : int
        The number of decimals.
    keep : list of str, optional
        The terms or coefficients to show, in this order; by default all.
    **habits
        Arguments that only statsmodels has. The error says what to use instead.

    Returns
    -------
    JournalTable
        Print it, or use ``as_latex(caption, label)``, ``as_html()``, ``as_csv()`` or ``frame``.

    Examples
    --------
    >>> from bayesvs import BayesVarSel, datasets
    >>> fit = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
    >>> table = summary_col([fit, fit.hpm.refit()], ["BMA", "OLS"], {"x1": "Aluminate"}, digits=1)
    >>> table.frame.loc["Aluminate"].T.to_dict("split")["data"]
    [['1.4', '0.3', '0.98'], ['1.5', '0.1', '']]
    """
    refuse_habits("summary_col", habits)
    if isinstance(results, Mapping):
        results, model_names = results.values(), results if model_names is None else model_names
    columns = [_column(r) for r in (results if isinstance(results, Iterable) else [results])]
    if not columns:
        raise ValueError("results must hold at least one fit.")
    names = _headings(model_names, len(columns))
    if not isinstance(labels, Mapping | pd.Series | None):
        raise TypeError(f"labels must be a dict such as {{'educ': 'Schooling'}}, not {labels!r}.")
    known = {} if labels is None else {str(name): str(label) for name, label in labels.items()}
    shown = {name: _label(name, known) for name in _order(columns, keep)}
    notes = dict.fromkeys(note for column in columns for note in column.notes)
    ranked = (_AVERAGED, _SELECTED, _MARGINS, _CLASSICAL, _REFITTED, _UNCONVERGED)
    return JournalTable(
        names,
        [_label(column.response, known) for column in columns],
        [[e._replace(name=shown[e.name]) for e in c.estimates if e.name in shown] for c in columns],
        list(shown.values()),
        _fact_rows(columns, known),
        " ".join(note for note in ranked if note in notes),
        check_count("digits", digits, 0),
    )


def _headings(model_names: Any, count: int) -> list[str]:
    if model_names is None:
        return [f"({number})" for number in range(1, count + 1)]
    names = list(map(str, model_names if pd.api.types.is_list_like(model_names) else [model_names]))
    if len(names) != count:
        raise ValueError(f"model_names has {len(names)} names for {count} results.")
    return names


def _order(columns: list[_Column], keep: Any) -> list[str]:
    """The coefficients to show."""
    terms = {e.name: _LEVEL.sub("", e.name) for column in columns for e in column.estimates}
    ours = [column.variables for column in columns if column.variables]
    for variables in ours:
        for term in variables.all_terms:
            own = (variables.column_names[column] for column in term.columns)
            terms |= {name: term.name for name in own if name in terms}
    if keep is None:
        treatments = {variables.treatment for variables in ours}
        return sorted(terms, key=lambda name: (name == INTERCEPT) - (terms[name] in treatments))
    wanted = match_terms(keep, dict.fromkeys([*terms, *terms.values()]), "keep")
    return [name for each in wanted for name, term in terms.items() if each in (name, term)]


def _label(name: str, labels: Mapping[str, str]) -> str:
    """A name's own label, or one made of the labels of the variables in it."""
    if name in labels:
        return labels[name]
    if len(parts := re.split(r":(?![^\[(]*[\])])", name)) > 1:
        labelled = [_label(part, labels) for part in parts]
        return name if labelled == parts else " \N{MULTIPLICATION SIGN} ".join(labelled)
    variable, bracket, level = name.rpartition("[")
    label = labels.get(variable, labels.get(_AS_FACTOR.sub(r"\1", variable)))
    return f"{label}: {level[:-1].removeprefix('T.')}" if bracket and label else name


def _fact_rows(columns: list[_Column], labels: Mapping[str, str]) -> dict[str, list[str]]:
    facts = [dict(column.facts) for column in columns]
    for column, own in zip(columns, facts, strict=True):
        if column.clusters:
            own["Errors"] += f" by {' and '.join(_label(c, labels) for c in column.clusters)}"
        if column.variables and column.variables.instruments is not None:
            own["Instruments"] = ", ".join(
                _label(name, labels) for name in column.variables.instrument_names
            )
    effects = {_crossed(name): name for column in columns for name in column.effects}
    rows = {
        f"Fixed effects: {_label(name, labels)}": [c.factors.get(key, "No") for c in columns]
        for key, name in effects.items()
    }
    rows |= {label: [own.get(label, "") for own in facts] for label in _FACTS}
    if set(rows["Model"]) <= {"Linear", ""}:
        del rows["Model"]
    return {label: cells for label, cells in rows.items() if any(cells)}


def _column(result: Any) -> _Column:
    if isinstance(result, BayesVarSelResults):
        column = _averaged(result)
    elif isinstance(result, SelectedModel):
        column = _selected(result)
    elif isinstance(result, MarginalEffects):
        column = _marginal(result)
    elif hasattr(result, "margeff_options"):
        column = _classical_margins(result)
    elif np.ndim(getattr(result, "params", 0)) == 1 and hasattr(result, "model"):
        column = _linearmodels(result) if hasattr(result, "std_errors") else _statsmodels(result)
    else:
        hint = " Did you call fit()?" if hasattr(result, "fit") else ""
        raise TypeError(
            "results must be fits, marginal effects, selected models, or results of statsmodels or "
            f"linearmodels with one equation, not {type(result).__name__}.{hint}"
        )
    if column.variables is None:
        # What statsmodels' add_constant makes is the same intercept.
        named = [e._replace(name=INTERCEPT) if e.name == "const" else e for e in column.estimates]
        column = column._replace(estimates=named)
    return _with_fixed_effects(column)


def _with_fixed_effects(column: _Column) -> _Column:
    """Name the absorbed factors, and with them the dummies that are too many to print."""
    variables = column.variables
    candidates = set(variables.column_names[variables.n_flat :]) if variables else set()
    candidates |= {_AS_FACTOR.sub(r"\1", name) for name in candidates}  # as margins name them
    dummies = (e.name for e in column.estimates if _LEVEL.search(e.name))
    terms = {name: _LEVEL.sub("", name) for name in dummies if name not in candidates}
    many = [term for term, count in Counter(terms.values()).items() if count + 1 >= MANY_LEVELS]
    absorbed = [factor.name for factor in variables.absorbed] if variables else []
    # Beside dummies that are not shown, the intercept is only the effect of their base level.
    hidden = {name for name, term in terms.items() if term in many}
    if many:
        hidden.add(INTERCEPT)
    effects = [_AS_FACTOR.sub(r"\1", name) for name in (*column.effects, *absorbed, *many)]
    return column._replace(
        estimates=[e for e in column.estimates if e.name not in hidden],
        effects=effects,
        factors=_dummy_factors(column) | dict.fromkeys(map(_crossed, effects), "Yes"),
        clusters=[_AS_FACTOR.sub(r"\1", name) for name in column.clusters],
    )


def _dummy_factors(column: _Column) -> dict[frozenset[str], str]:
    """The factors that a model has as dummies, however few."""
    variables, names = column.variables, [e.name for e in column.estimates]
    candidates: Sequence[str] = ()
    if variables and {_AVERAGED, _MARGINS} & {*column.notes}:
        names = list(variables.column_names)
        candidates = names[variables.n_flat :]
    return {
        _crossed(_ANY_LEVEL.sub("", name)): "Candidate" if name in candidates else "Yes"
        for name in names
        if _ANY_LEVEL.search(name)
    }


def _crossed(term: str) -> frozenset[str]:
    """The variables of a term, so that ``C(year):state`` is the same as ``state:year``."""
    return frozenset(_AS_FACTOR.sub(r"\1", part) for part in term.split(":"))


def _averaged(fit: BayesVarSelResults) -> _Column:
    solution, probs = fit._solution, fit.inclusion_probs
    variables = solution.design.variables
    by_column = probs.to_dict()  # Each orthogonalized column is a term of its own.
    if not solution.design.orthogonalize:
        names = variables.column_names
        by_column = {names[c]: probs[term.name] for term in variables.terms for c in term.columns}
    facts = {"Estimator": "Model average", "Prior": describe_prior(fit.prior)}
    if solution.treatment_probs is not None:
        facts["Model prior"] = "Raised for confounders"
    elif fit.model_prior is not None:
        facts["Model prior"] = describe_prior(fit.model_prior)
    estimates = _estimates(fit.params.index, fit.params, fit.bse, by_column)
    notes = [_AVERAGED] + [_UNCONVERGED] * (not fit.converged)
    return _bayesian(solution.problem, estimates, facts, notes)


def _selected(model: SelectedModel) -> _Column:
    problem = model._problem
    facts = {"Estimator": "Selected model", "Prior": describe_prior(problem.prior)}
    facts[rsquared_label(problem.design.variables)] = f"{model.rsquared:.3f}"
    estimates = _estimates(model.params.index, model.params, model.bse)
    return _bayesian(problem, estimates, facts, [_SELECTED])


def _marginal(effects: MarginalEffects) -> _Column:
    problem, table = effects._problem, effects.summary_frame()
    at = effects._at
    if not isinstance(at, str):
        at = ", ".join(f"{name} = {value}" for name, value in at.items()) or "overall"
    facts = {"Estimator": "Marginal effects", "At": at, "Prior": describe_prior(problem.prior)}
    estimates = list(map(Estimate, table.index, table["mean"], table["sd"]))
    return _bayesian(problem, estimates, facts, [_MARGINS])


def _bayesian(
    problem: Problem, estimates: list[Estimate], facts: dict[str, str], notes: list[str]
) -> _Column:
    variables, errors = problem.design.variables, problem.errors
    counts, lags = [way.n_levels for way in errors.clusters], errors.lags(problem.design.n_rows)
    facts |= _error_facts(errors.cov_type, counts, lags) | {
        "Model": problem.family.title if problem.family else "Linear",
        "Observations": f"{problem.design.n_rows:,}",
    }
    facts |= {k: v for k, v in problem.facts().items() if k in ("Dispersion", "Alpha")}
    clusters = [way.name for way in errors.clusters]
    return _Column(variables.response, estimates, facts, notes, clusters, (), variables)


def _statsmodels(result: Any) -> _Column:
    model, keywords = result.model, getattr(result, "cov_kwds", {})
    # Only a refit has these.
    variables: Variables | None = getattr(model.data, "variables", None)
    kind, family = type(model).__name__, getattr(model, "family", None)
    facts = {"Estimator": kind, "Observations": f"{len(model.endog):,}"}
    if hasattr(result, "prsquared"):
        facts["Pseudo R-squared"] = f"{result.prsquared:.3f}"
        if hasattr(result, "mle_retvals"):
            facts |= {"Model": _in_words(kind), "Estimator": "ML"}
    elif family is not None:
        named = family.link if type(family).__name__ == "Binomial" else family
        facts["Model"] = _in_words(type(named).__name__)
    elif hasattr(result, "rsquared"):
        facts |= {"Model": "Linear", rsquared_label(variables): f"{result.rsquared:.3f}"}
    if variables and variables.instruments is not None:
        facts["Estimator"] = "2SLS"
    cov_type, counts = getattr(result, "cov_type", ""), []
    if cov_type.startswith("cluster"):
        counts = pd.DataFrame(keywords["groups"]).nunique().tolist()
    return _Column(
        variables.response if variables else ", ".join(map(str, np.atleast_1d(model.endog_names))),
        _estimates(getattr(result.params, "index", model.exog_names), result.params, result.bse),
        facts | _error_facts(cov_type, counts, keywords.get("maxlags")),
        [_CLASSICAL] + [_REFITTED] * bool(variables),
        keywords.get("clustered_by", ()),
        variables=variables,
    )


def _classical_margins(margins: Any) -> _Column:
    fit, table = _statsmodels(margins.results), margins.summary_frame()
    facts = {"Estimator": "Marginal effects (ML)", "At": margins.margeff_options["at"]}
    estimates = _estimates(table.index, table.iloc[:, 0], table.iloc[:, 1])
    return fit._replace(estimates=estimates, facts=fit.facts | facts)


def _in_words(class_name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", class_name).capitalize()


def _linearmodels(result: Any) -> _Column:
    model = result.model
    facts = {"Estimator": type(model).__name__, "Observations": f"{result.nobs:,}"}
    # Its panel results name their covariance only in the summary.
    facts |= _error_facts(getattr(result, "cov_type", None) or result._cov_type, [], None)
    effects = []
    if included := getattr(result, "included_effects", []):
        entity, time = model.dependent.index.names
        effects = [{"Entity": entity, "Time": time}.get(name) or name for name in included]
    facts["Within R-squared" if effects else "R-squared"] = f"{result.rsquared:.3f}"
    estimates = _estimates(result.params.index, result.params, result.std_errors)
    response = str((getattr(model.dependent, "vars", None) or model.dependent.cols)[0])
    return _Column(response, estimates, facts | {"Model": "Linear"}, [_CLASSICAL], (), effects)


def _estimates(
    names: Any, means: Any, sds: Any, probs: Mapping[str, float] | None = None
) -> list[Estimate]:
    return [
        Estimate(str(name), mean, sd, (probs or {}).get(name, math.nan))
        for name, mean, sd in zip(names, means, sds, strict=True)
    ]


def _error_facts(cov_type: str, n_clusters: Sequence[int], lags: int | None) -> dict[str, str]:
    if cov_type.lower().startswith("cluster"):
        return {"Errors": "Clustered", "Clusters": " and ".join(f"{n:,}" for n in n_clusters)}
    if cov_type.upper() == "HAC":
        return {"Errors": f"HAC, {lags} lags"}
    return {"Errors": _ERRORS.get(cov_type.lower(), cov_type)}
