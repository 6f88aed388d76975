"""Arrange what a summary says into tables."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from bayesvs.report import cells
from bayesvs.report.cells import (
    INDENT,
    Wrapping,
    display_width,
    fixed,
    least_width,
    name_list,
    words,
)
from bayesvs.report.content import FitContent
from bayesvs.report.tables import USUAL_WIDTH, Document, TextTable

_MOST_WIDTH = 80
_MOST_TERMS = 70
_TERMS_SHOWN_OF_MANY = 30
_MOST_COLUMNS = {"always": 4, "candidate": 30}
_MOST_TOP_MODELS = 5
_LEAST_SHARED_TERMS = 4
_LIST_WIDTH = 20  # any narrower, and a list of terms takes a line for each

_LEGEND = (
    "prior, PIP: prior and posterior inclusion probability. P(>0): probability of a positive "
    "coefficient, given that the term is included."
)
_INEXACT = "A model marked * comes from sampling or a partial search, and is not proven best."


class _Column(NamedTuple):
    name: str
    term: str
    role: str
    prior_prob: float
    inclusion_prob: float
    mean: float
    sd: float
    ci_lower: float
    ci_upper: float
    sign_prob: float


def fit_summary(content: FitContent) -> Summary:
    """The summary of a fit.

    Its tables are the header, the coefficients, the treatment effect if there is one, the
    selected models and the most probable models.
    """
    columns = [_Column(*row) for row in _rows(content.coefficients, _Column._fields[1:])]
    terms, omissions = _terms_to_show(columns)
    tables = [
        _facts_table("Bayesian Variable Selection Results", content.facts, content.long_facts),
        _coefficient_table(terms, content.alpha),
    ]
    if content.effect is not None:
        tables.append(_effect_table(content.effect, content.alpha))
    if len(content.selected):
        tables.append(_selected_table(content.selected, content.rsquared_label))
    if len(content.top):
        tables.append(_top_table(content.top))
    inexact = [] if all(content.selected["exact"].tolist()) else [_INEXACT]
    return Document(tables, [_LEGEND, *omissions, *inexact, *content.notes])


def table_summary(
    title: str, facts: dict[str, str], tables: Sequence[pd.DataFrame], notes: Sequence[str] = ()
) -> Summary:
    """A summary of labelled tables, each headed by the name of its index.

    Floats get three decimals, and a tuple of terms becomes a wrapped list. A table too wide for
    the page continues below, with its row labels repeated.

    Examples
    --------
    >>> probs = pd.DataFrame({"g = n": [0.91234, 0.2]}, index=["weight", "age"])
    >>> table_summary("Priors", {"Rows": "251"}, [probs]).tables[1].data
    [['', 'g = n'], ['weight', '0.912'], ['age', '0.200']]
    """
    parts = [part for frame in tables for part in _labelled_tables(frame)]
    if facts or not parts:
        return Document([_facts_table(title, facts, {}), *parts], notes)
    parts[0].title = cells.printable(title)
    return Document(parts, notes)


def _rows(frame: pd.DataFrame, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each row's label and values, without pandas' cost per cell."""
    columns = (frame[name].tolist() for name in names)
    return list(zip(map(str, frame.index.tolist()), *columns, strict=True))


def _facts_table(title: str, facts: dict[str, str], long_facts: dict[str, str]) -> TextTable:
    label_width = max((display_width(label) + 1 for label in facts | long_facts), default=0)
    room = USUAL_WIDTH // 2 - label_width - 2
    short = [[f"{k}:", v] for k, v in facts.items() if display_width(v) <= room]
    long = {k: v for k, v in facts.items() if display_width(v) > room} | long_facts
    half = (len(short) + 1) // 2
    rows = [left + (short[half + i :] or [["", ""]])[0] for i, left in enumerate(short[:half])]
    rows += [[f"{label}:", words(value)] for label, value in long.items()]
    return TextTable(None, rows or [[""] * 4], "lrlr", stretching=(1, 3), title=title)


def _terms_to_show(columns: list[_Column]) -> tuple[list[list[_Column]], list[str]]:
    """The columns grouped by term, and a note on whatever the table leaves out."""
    grouped = defaultdict(list)
    for column in columns:
        grouped[column.role, column.term].append(column)
    terms, left_out = list(grouped.values()), []
    candidates = [term for term in terms if term[0].role == "candidate"]
    ranked = [term for term in candidates if not math.isnan(term[0].inclusion_prob)]
    if len(ranked) > _MOST_TERMS:
        ranked.sort(key=lambda term: -term[0].inclusion_prob)
        terms = [term for term in terms if term[0].role != "candidate"]
        terms += ranked[:_TERMS_SHOWN_OF_MANY]
        left_out.append(
            f"Only the {_TERMS_SHOWN_OF_MANY} most probable of {len(ranked):,} candidate terms "
            "are shown."
        )
    if left_out or any(term[0].role == "candidate" and _is_folded(term) for term in terms):
        left_out.append("summary_frame() lists every coefficient.")
    return terms, [" ".join(left_out)] if left_out else []


def _is_folded(term: list[_Column]) -> bool:
    return len(term) > _MOST_COLUMNS.get(term[0].role, math.inf)


def _is_dropped(column: _Column) -> bool:
    """Whether other columns span it, so that its 0 is no estimate."""
    return column.mean == 0 and math.isnan(column.sd)


def _rounded(value: float, decimals: int = 3) -> str:
    """For a figure that is as good as 0 when it is tiny, and may then be rounding error."""
    return fixed(round(value, decimals) + 0.0, decimals)


def interval_labels(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _estimates(mean: float, sd: float, lower: float, upper: float, width: int) -> list[str]:
    centre, *ends = (cells.estimate(value, sd, width) for value in (mean, lower, upper))
    return [centre, cells.estimate(sd, sd), *ends]


def _coefficient_table(terms: list[list[_Column]], alpha: float) -> TextTable:
    # Short names leave room for more digits. The sd and the probabilities take 29 characters.
    longest = max((display_width(c.name) + 2 for term in terms for c in term), default=0)
    width = max(cells.NUMBER_WIDTH, (_MOST_WIDTH - longest - 29) // 3 - 1)

    def estimates(c: _Column) -> list[str]:
        if _is_dropped(c):
            return ["(dropped as dependent)"]
        return [*_estimates(c.mean, c.sd, c.ci_lower, c.ci_upper, width), _rounded(c.sign_prob)]

    rows = []
    for term in terms:
        first = term[0]
        probs = [fixed(first.prior_prob), fixed(first.inclusion_prob)]
        if _is_folded(term):
            always = "in every model, " if first.role == "always" else ""
            rows.append([str(first.term), *probs, f"({always}{len(term):,} columns)"])
        elif len(term) > 1 and first.role == "candidate":
            rows.append([str(first.term), *probs, *[""] * 5])
            rows += [[INDENT + column.name, "", "", *estimates(column)] for column in term]
        else:
            rows += [[column.name, *probs, *estimates(column)] for column in term]
    return TextTable(["", "prior", "PIP", "mean", "sd", *interval_labels(alpha), "P(>0)"], rows)


def _effect_table(effect: pd.DataFrame, alpha: float) -> TextTable:
    rows = [
        [words(label), *_estimates(mean, sd, lower, upper, cells.NUMBER_WIDTH + 3)]
        for label, mean, sd, lower, upper in _rows(effect, ["mean", "sd", "ci_lower", "ci_upper"])
    ]
    return TextTable(["Treatment effect", "mean", "sd", *interval_labels(alpha)], rows)


def _selected_table(selected: pd.DataFrame, rsquared_label: str) -> TextTable:
    models = _rows(selected, ["exact", "terms"])
    header = ["Selected models", *(label + ("" if exact else "*") for label, exact, _ in models)]
    # Terms that the same models hold share a row, which keeps the table short.
    members = [set(terms) for *_, terms in models]
    by_membership = defaultdict(list)
    for term in dict.fromkeys(term for *_, terms in models for term in terms):
        by_membership[tuple(term in model for model in members)].append(term)
    rows = [
        [name_list(by_membership[held]), *("x" if is_held else "." for is_held in held)]
        for held in sorted(by_membership, key=lambda held: (sum(held), held), reverse=True)
    ]
    rows += [
        ["No. terms:", *(f"{size:.0f}" for size in selected["size"].tolist())],
        ["Posterior prob.:", *map(cells.model_probability, selected["prob"].tolist())],
        [f"{rsquared_label}:", *map(_rounded, selected["rsquared"].tolist())],
    ]
    for name, label in ("deviance", "Deviance:"), ("aic", "AIC:"), ("bic", "BIC:"):
        if name in selected:
            rows.append([label, *(fixed(value, 1) for value in selected[name].tolist())])
    return TextTable(header, rows)


def _top_table(top: pd.DataFrame) -> TextTable:
    models = _rows(top, ["terms", "size", "prob", "log_bayes_factor", "rsquared"])
    models = models[:_MOST_TOP_MODELS]
    share = sum(model[3] for model in models)
    heading = f"Top {len(models)} models" if len(models) > 1 else "Top model"
    if not math.isnan(share):
        heading += f": {cells.percent(share)} of the posterior"
    shared = [term for term in models[0][1] if all(term in model[1] for model in models)]
    rows: list[list[str]] = []
    if len(models) > 1 and len(shared) >= _LEAST_SHARED_TERMS:
        rows.append(["", Wrapping.of(["Each has", *name_list(shared).pieces, "and:"])])
    else:
        shared = []
    for rank, (_, terms, size, prob, log_bayes_factor, rsquared) in enumerate(models, 1):
        own = name_list([t for t in terms if t not in shared], "(no more)" if shared else "(none)")
        numbers = [cells.model_probability(prob), _rounded(log_bayes_factor, 2), _rounded(rsquared)]
        rows.append([str(rank), own, f"{size:.0f}", *numbers])
    header = ["", words(heading), "size", "prob", "log BF", "R-sq."]
    return TextTable(header, rows, "llrrrr", stretching=(1,))


def _cell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return name_list(value)
    if isinstance(value, float | np.floating):
        return fixed(float(value))
    return "" if value is None or value is pd.NA else words(value)


def _labelled_tables(frame: pd.DataFrame) -> list[TextTable]:
    stubs = ["" if frame.index.name is None else str(frame.index.name), *map(str, frame.index)]
    room = _MOST_WIDTH - max(map(display_width, stubs))
    groups: list[list[tuple[list[str], str]]] = [[]]
    used = 0
    for label, series in frame.items():
        values = series.tolist()
        column = [words(label), *map(_cell, values)]
        width = max(map(least_width, column)) + 1
        if has_lists := any(isinstance(value, tuple | list) for value in values):
            width = max(width, min(_LIST_WIDTH, max(map(display_width, column)) + 2))
        if groups[-1] and used + width > room:
            groups.append([])
            used = 0
        groups[-1].append((column, "l" if has_lists else "r"))
        used += width
    tables = []
    for group in groups:
        header, *rows = zip(stubs, *(column for column, _ in group), strict=True)
        tables.append(TextTable(header, rows, "l" + "".join(align for _, align in group)))
    return tables
