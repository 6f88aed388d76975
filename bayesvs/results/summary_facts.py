"""Gather what a fit's summary says."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import is_zero_or_one
from bayesvs.data.groups import MANY_LEVELS
from bayesvs.data.variables import Variables
from bayesvs.design.design import Design
from bayesvs.design.errors import is_too_wide
from bayesvs.exceptions import quoted
from bayesvs.linear.least_squares import residual_sums
from bayesvs.linear.robust.diagnostics import diagnose
from bayesvs.linear.robust.full_model import FullModel
from bayesvs.problems import make_problem
from bayesvs.report.content import FitContent
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.effects import treatment_effect
from bayesvs.results.selected import model_table
from bayesvs.results.solution import Solution
from bayesvs.search.counting import describe_count

_METHODS = {
    "enumerate": "exact, enumeration",
    "closed-form": "exact, closed form",
    "mcmc": "MCMC",
    "screened": "screened",
}
_TOP_MODELS = 5
# A residual share this small is what rounding to a data file's digits leaves.
_SUSPICIOUS = 1e-9


def coefficient_table(fit: Solution, alpha: float) -> pd.DataFrame:
    """A row for each column, and for each principal component that is selected among."""
    design, variables = fit.design, fit.design.variables
    rows = [
        (variables.column_names[column], term.name, _role(design, term.name, column))
        for term in variables.all_terms
        for column in term.columns
    ]
    estimates = np.vstack([fit.coefficients.mean_and_sd, fit.intervals(alpha)])
    if design.orthogonalize:
        rows = [(name, name if role == "candidate" else term, role) for name, term, role in rows]
    shown = {term for _, term, role in rows if role == "candidate"}
    rows += [(name, name, "candidate") for name in design.candidates if name not in shown]
    estimates = np.pad(
        estimates, [(0, 0), (0, len(rows) - estimates.shape[1])], constant_values=np.nan
    )

    names, terms, roles = zip(*rows, strict=True)
    # Past the terms in use stand those that were set aside, then rows that are no candidates.
    places = dict.fromkeys(design.candidates, -2) | design.positions
    where = [places.get(term, -1) if role == "candidate" else -1 for _, term, role in rows]
    columns: dict[str, Any] = {"term": terms, "role": roles}
    for name, probs in [
        ("prior_prob", fit.prior_summary.inclusion),
        ("inclusion_prob", fit.posterior.inclusion),
    ]:
        columns[name] = np.append(probs, [0.0, np.nan])[where]
    columns |= zip(("mean", "sd", "ci_lower", "ci_upper", "sign_prob"), estimates, strict=True)
    return pd.DataFrame(columns, list(names))[design.reported_columns[0] :]


def _role(design: Design, term: str, column: int) -> str:
    variables = design.variables
    if column >= variables.n_flat:
        return "candidate"
    if column == 0 and variables.has_intercept:
        return "intercept"
    return "treatment" if term == variables.treatment else "always"


def fit_content(fit: Solution, alpha: float) -> FitContent:
    chosen = {
        "HPM": fit.selection.highest,
        "Median": fit.selection.median,
        "AIC": fit.selection.lowest_aic,
        "BIC": fit.selection.lowest_bic,
    }
    if fit.prior.is_rescaled and fit.has_classical_errors:
        chosen["Zcut"] = fit.selection.zcut(fit.coefficients.moments.mean, 0.10)
    # One batch of fits serves both tables.
    top = fit.selection.top[0][:_TOP_MODELS]
    models = np.vstack([*(model.packed for model in chosen.values()), top])
    table = model_table(fit.problem, fit.posterior, models)
    selected = {name: values[: len(chosen)] for name, values in table.items()}
    selected["exact"] = [model.exact for model in chosen.values()]
    skips = [
        f"The {label} model leaves out {quoted(model.skipped)}, which qualified but would break "
        "heredity, rank or the size limit."
        for label, model in chosen.items()
        if model.skipped
    ]
    checks, objections = _diagnostics(fit)
    effect, gaps = _effect(fit, alpha)
    return FitContent(
        rsquared_label=rsquared_label(fit.design.variables),
        facts=_facts(fit) | checks,
        long_facts={
            **_assumptions(fit),
            "Prior": describe_prior(fit.prior),
            "Model prior": describe_model_prior(fit),
        },
        coefficients=_with_dropped_marked(coefficient_table(fit, alpha), fit.design),
        alpha=alpha,
        effect=effect,
        selected=pd.DataFrame(selected, list(chosen)),
        top=pd.DataFrame({name: values[len(chosen) :] for name, values in table.items()}),
        notes=(
            *skips,
            *_ignored_groups(fit),
            *objections,
            *gaps,
            *weak_evidence(fit),
            *_notes(fit),
        ),
    )


def _with_dropped_marked(table: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A column that others span has a coefficient of 0, which must not be read as an estimate."""
    names = [design.variables.column_names[column] for column in design.dependent_columns]
    table.loc[names, "sd"] = np.nan
    return table


def describe_prior(prior: object) -> str:
    """A prior's repr, with long numbers, mappings and matrices cut short."""
    text = re.sub(r"\d+\.\d{7,}(e[+-]\d+)?", lambda number: f"{float(number[0]):.4g}", str(prior))
    return text if len(text) <= 120 else text[:100].rsplit(",", 1)[0] + ", ...)"


def describe_model_prior(fit: Solution) -> str:
    if fit.treatment_probs is not None:
        return "raised for controls that predict the treatment"
    return describe_prior(fit.model_prior or "the prior's own")


def rsquared_label(variables: Variables | None) -> str:
    """None stands for a fit that is not ours."""
    if variables and variables.family:
        return "Pseudo R-squared"
    return "Within R-squared" if variables and variables.absorbed else "R-squared"


def _facts(fit: Solution) -> dict[str, str]:
    design, problem, run = fit.design, fit.problem, fit.posterior.run
    count, is_exact = problem.count
    facts = {
        "Dep. Variable": design.variables.response,
        "No. Observations": f"{design.n_rows:,}",
        "Rows dropped": f"{design.variables.n_dropped:,}",
    }
    if design.variables.absorbed:
        facts["Singletons"] = f"{design.variables.n_singletons:,}"
    facts["Candidate terms"] = f"{len(design.terms):,}"
    unit = ""
    if design.variables.weights is not None:
        facts["Weights"], unit = "precision", " (w=1)"
    facts |= {
        "Method": _METHODS[fit.posterior.method],
        "No. Models": ("" if is_exact else "< ") + describe_count(count),
        "Expected size": f"{fit.posterior.expected_size:.2f}",
    }
    if problem.family is None:
        facts[f"Residual sd{unit}"] = f"{np.sqrt(fit.coefficients.moments.sigma2):.4g}"
    facts |= problem.facts()
    if problem.first_stage_f is not None:
        facts["First-stage F"] = f"{problem.first_stage_f:.2f}"
    if problem.effective_clusters is not None:
        facts["Eff. clusters"] = f"{problem.effective_clusters:.1f}"
    if fit.posterior.screening_error is not None:
        facts["Max. error"] = f"{fit.posterior.mcse.max():.1e}"
    if run is not None:
        facts |= {
            "Sweeps": f"{run.chains} x {run.sweeps_trace[-1]:,}",
            "Max. MC error": f"{run.mcse.max():.4f}",
            "Converged": "yes" if run.converged else "NO",
            "Seed": str(run.seed),
        }
    elif fit.problem.tuning_seed is not None:
        facts["Seed"] = str(fit.problem.tuning_seed)
    return facts


def _assumptions(fit: Solution) -> dict[str, str]:
    variables, errors = fit.design.variables, fit.problem.errors
    facts = {}
    if variables.absorbed:
        levels = (f"{factor.name} ({factor.n_levels:,} levels)" for factor in variables.absorbed)
        facts["Fixed effects"] = ", ".join(levels)
    if variables.instruments is not None:
        facts["Instruments"] = f"{', '.join(variables.instrument_names)} for {variables.treatment}"
    return facts | {"Errors": errors.describe(fit.design.n_rows)}


def _ignored_groups(fit: Solution) -> Iterator[str]:
    """Under independent errors, factors whose levels may well be clusters."""
    variables = fit.design.variables
    if fit.problem.errors.is_robust:
        return
    factors = *variables.always_factors, *variables.candidate_factors
    if many := [factor.name for factor in factors if factor.n_levels >= MANY_LEVELS]:
        absorb = "" if variables.family else "put it in absorb, which clusters by default, or "
        yield (
            f"The errors are taken as independent within the many levels of {quoted(many)}. If "
            f"one of these groups the rows, as a panel's units do, {absorb}pass it as cluster=."
        )


def _diagnostics(fit: Solution) -> tuple[dict[str, str], list[str]]:
    """Under independent errors: the full model's tests of that, and a note if they object."""
    design, problem = fit.design, fit.problem
    if problem.family or problem.errors.is_robust or (found := diagnose(design)) is None:
        return {}, []
    facts = {
        "Breusch-Pagan": f"{found.breusch_pagan:.2f} (p={found.breusch_pagan_pvalue:.3f})",
        "Durbin-Watson": f"{found.durbin_watson:.3f}",
    }
    notes = []
    if found.is_heteroskedastic:
        notes.append(
            "Breusch-Pagan finds heteroskedasticity in the full model, so the probabilities and "
            'intervals may mislead. Use fit(cov_type="HC3").'
        )
    if found.is_serial:
        notes.append(
            "Durbin-Watson finds that neighbouring rows have correlated errors. Unless they are "
            "merely sorted by the response, use cluster= if they come in groups, or "
            'fit(cov_type="HAC") for a time series.'
        )
    return facts, notes


def _effect(fit: Solution, alpha: float) -> tuple[pd.DataFrame | None, list[str]]:
    """The treatment's average effect beside the full model's, and notes on rows that it omits."""
    if fit.design.variables.treatment is None:
        return None, []
    frames = {"Model average": treatment_effect(fit.coefficients, alpha)}
    for label, full in _full_models(fit).items():
        if full is not None:
            frame = frames[f"Full model ({label})"] = treatment_effect(full, alpha)
            # The classical standard error is the Student-t's scale, not its sd.
            frame["sd"] /= np.sqrt(full.mixture.inflation[0])
    average = frames["Model average"]
    # A column that was dropped as dependent has no effect to show.
    shown = average.index[average["mean"].notna() & (average["sd"] != 0)]
    rows = {
        f"{name}: {label}": frame.loc[name] for name in shown for label, frame in frames.items()
    }
    return pd.DataFrame(rows).T if rows else None, [
        f"Some cells of its interactions are empty, so the effect of {name!r} is averaged over "
        f"the {share:.0%} of rows that can show it."
        for name, share in average.attrs["shares"].items()
    ] + list(average.attrs["obstacles"].values())[:1]


def _full_models(fit: Solution) -> dict[str, Coefficients | None]:
    """The classical estimates with every candidate, under the errors in use."""
    problem, design = fit.problem, fit.design
    if design.variables.instruments is None:
        return {"ML" if problem.family else "OLS": fit.full_model}
    exogenous = replace(design, variables=replace(design.variables, instruments=None))
    ols = make_problem(FullModel(exogenous), problem.prior, problem.model_weights, problem.errors)
    mixture = ols.full_model()
    return {
        "2SLS": fit.full_model,
        "OLS": None if mixture is None else Coefficients.of(ols, mixture),
    }


def weak_evidence(fit: Solution) -> Iterator[str]:
    """Where an interval or a probability rests on too little: for a warning and the summary."""
    problem, treatment = fit.problem, fit.design.variables.treatment
    if wide := _unjudged_terms(fit):
        yield (
            f"The probability of {quoted(wide)} cannot be trusted: errors that are "
            f"{problem.errors.describe(fit.design.n_rows)} tell too little about "
            f"{max(wide.values()):,} columns at once. It can be near 0 though the effects are "
            "real, and distort the other probabilities. Put such a term in absorb or always."
        )
    if (f := problem.first_stage_f) is not None and f < 10:
        yield (
            f"The instruments are weak: the first-stage F is {f:.3g}, below 10. The estimate for "
            f"{treatment!r} is then biased towards least squares, and its interval unreliable."
        )
    if (count := problem.effective_clusters) is not None and count < 4:
        yield (
            f"The effect of {treatment!r} rests on about {count:.1f} clusters, too few to estimate "
            "its error well. Its interval has been widened for that."
        )


def _unjudged_terms(fit: Solution) -> dict[str, int]:
    """The widths of the candidates that the clusters, or a long-run covariance, cannot judge."""
    design, errors = fit.design, fit.problem.errors
    if errors.cov_type not in ("cluster", "HAC"):
        return {}
    in_use = fit.problem.regression.dof - design.rank
    unpooled = min((way.n_levels - 1 for way in errors.clusters), default=in_use)
    # The evidence fades before a term is too wide, and pooling does not bring it all back.
    limits = np.where(fit.posterior.inclusion > 0.95, in_use, 0.75 * unpooled)
    terms = zip(design.terms, design.widths.tolist(), limits, strict=True)
    return {term: width for term, width, limit in terms if is_too_wide(width, limit)}


def _notes(fit: Solution) -> list[str]:
    design, problem, notes = fit.design, fit.problem, []
    if design.orthogonalize:
        notes.append(
            f"The candidates were orthogonalized ({design.orthogonalize}). Probabilities and "
            "models are those of the new columns; coefficients are those of the original ones."
        )
    if problem.allowed.max_columns < design.n_columns:
        notes.append(
            f"With {design.n_rows} rows, a model may hold at most {problem.allowed.max_columns} of "
            f"the {design.n_columns:,} candidate columns."
        )
    if problem.max_size is not None and problem.max_size < len(design.terms):
        notes.append(f"max_size limits the models to {problem.max_size} terms.")
    if design.conflicts:
        notes.append("Some candidates are linearly dependent; no model holds all of such a set.")
    if problem.family is None and is_zero_or_one(design.variables.endog):
        notes.append(
            "The response is 0 or 1, so this is a linear probability model. For a logit or a "
            'probit, pass family="logit" or family="probit".'
        )
    if design.variables.instruments is not None and fit.treatment_probs is None:
        notes.append(
            "A model that leaves a control out uses it as an instrument, which can bias the effect "
            "badly. Leave model_prior out, and the controls that could do so are protected."
        )
    if len(problem.columns_without_errors):
        notes.append(
            "Under these errors the fixed effects, and the intercept with them, have no sd."
        )
    best, least = fit.selection.highest, _SUSPICIOUS * design.null_rss
    if problem.family is None and residual_sums(design, best.packed[None])[0] < least:
        notes.append(
            f"The response is all but an exact function of {quoted(best.terms)}. If one of "
            "them is part of its definition, or the same in other units, remove that term."
        )
    if problem.prior is not fit.prior and problem.prior != fit.prior:
        notes.append(f"Fitted as {describe_prior(problem.prior)}.")
    notes += problem.notes(fit.posterior)
    if fit.prior.has_prior_probs and np.isnan(fit.prior_summary.inclusion).any():
        notes.append("The heredity rules are too many to work out the prior probabilities.")
    return notes
