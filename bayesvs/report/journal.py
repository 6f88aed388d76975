"""Several models side by side, as journals print them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import pandas as pd

from bayesvs.report import latex
from bayesvs.report.cells import printable, words
from bayesvs.report.tables import Document, TextTable, csv_lines

_BRACKETS = {"mean": "{}", "sd": "({})", "PIP": "[{}]"}
_LATEX_KEY = re.compile(r"[^\\{}%#~$^&\x00-\x1f]+")


class Estimate(NamedTuple):
    """One coefficient. NaN prints as a blank."""

    name: str
    mean: float
    sd: float
    inclusion_prob: float = math.nan


class JournalTable(Document):
    """What `bayesvs.summary_col` returns: print it, or call ``as_latex()`` and so on.

    Attributes
    ----------
    frame : DataFrame
        The cells as text, without brackets. It has a column for each model, and is indexed by the
        row's label and its statistic: "mean", "sd", "PIP", or "" for a fact about the model.
    """

    def __init__(
        self,
        names: Sequence[str],
        responses: Sequence[str],
        estimates: Sequence[Sequence[Estimate]],
        order: Sequence[str],
        facts: dict[str, list[str]],
        note: str,
        digits: int,
    ) -> None:
        figures = _figures(estimates, order, digits)
        rows = [("Dependent variable", "", responses), *figures]
        rows += [(label, "", cells) for label, cells in facts.items()]
        index = pd.MultiIndex.from_tuples([row[:2] for row in rows], names=["name", "statistic"])
        self.frame = pd.DataFrame([list(row[2]) for row in rows], index, list(names))
        body = [
            [
                label if statistic in ("", "mean") else "",
                *(words(cell and _BRACKETS.get(statistic, "{}").format(cell)) for cell in cells),
            ]
            for label, statistic, cells in rows
        ]
        aligns, rules = "l" + "c" * len(names), [1, 1 + len(figures)]
        table = TextTable(["", *names], body, aligns, rules=rules)
        super().__init__([table], [])
        self.add_extra_txt([printable(f"Notes: {note}")])

    def as_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """The table as LaTeX, for a document that loads booktabs.

        Parameters
        ----------
        caption : str, optional
            Plain text. With a caption or a label the table is a float, continued in another if
            it is longer than a page.
        label : str, optional
            The key for ``\\ref``.

        Examples
        --------
        >>> from bayesvs import BayesVarSel, datasets, summary_col
        >>> results = BayesVarSel.from_formula("y ~ .", datasets.load_hald()).fit()
        >>> summary_col(results).as_latex("Heat & cement", "tab:heat").splitlines()[2]
        '\\\\caption{Heat \\\\& cement}\\\\label{tab:heat}'
        """
        table = self.tables[0]
        size = latex.SMALL if len(table.tabulars()) == 1 else latex.SMALLER
        pages = [
            [size + latex.NARROW_GAPS, each, r"\par\smallskip"] for each in table.tabulars(size)
        ]
        pages[-1] += latex.paragraphs(self.notes, size)
        if caption is None and label is None:
            return "\n".join([r"\begin{center}", *chain(*pages), r"\end{center}"])
        if label is not None and not _LATEX_KEY.fullmatch(str(label)):
            raise ValueError(f"label must be a LaTeX key such as 'tab:wages', not {label!r}.")
        text = latex.escape(printable(str(caption or "")))
        heading = rf"\caption{{{text}}}" + (rf"\label{{{label}}}" if label else "")
        lines = []
        for page in pages:
            lines += [r"\begin{table}[htbp]", r"\centering", heading, r"\smallskip", *page]
            lines.append(r"\end{table}")
            heading = r"\tablename~\thetable{} (continued)\par"
        return "\n".join(lines)

    def as_csv(self) -> str:
        """`frame` as comma-separated values. A spreadsheet would read (0.5) as minus one half."""
        flat = self.frame.reset_index(allow_duplicates=True)
        return csv_lines(map(printable, row) for row in [list(flat), *flat.to_numpy().tolist()])


def _figures(
    estimates: Sequence[Sequence[Estimate]], order: Sequence[str], digits: int
) -> list[tuple[str, str, Sequence[str]]]:
    """A row for each statistic of each name. Across models, equal names share their rows."""
    cells: dict[tuple[str, int], list[Sequence[str]]] = {}
    for place, column in enumerate(estimates):
        seen: Counter[str] = Counter()
        for estimate in column:
            seen[estimate.name] += 1
            row = cells.setdefault(
                (estimate.name, seen[estimate.name]), [[""] * 3] * len(estimates)
            )
            row[place] = _texts(estimate, digits)
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(order))}
    return [
        (name, statistic, texts)
        for name, count in sorted(cells, key=lambda key: ranks[key[0]])
        for statistic, texts in zip(_BRACKETS, zip(*cells[name, count], strict=True), strict=True)
        if any(texts) or statistic == "mean"
    ]


def _texts(estimate: Estimate, digits: int) -> list[str]:
    """To `digits` decimals, unless they would hide both the mean and the sd, or run very long."""
    _, mean, sd, prob = estimate
    size = max(abs(mean), sd)
    is_extreme = 0 < size < 0.5 * 10**-digits or 1e7 <= size < math.inf
    style = ".2e" if is_extreme else f"z.{digits}f"
    pairs = (mean, style), (sd, style), (prob, f".{max(digits, 2)}f")
    return ["" if math.isnan(value) else format(value, spec) for value, spec in pairs]
