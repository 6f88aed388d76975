"""A statsmodels summary that joins tables and notes in each format."""

import html
from collections.abc import Sequence

from statsmodels.iolib.summary import Summary

from bayesvs.report import escaping
from bayesvs.report.cells import printable, words
from bayesvs.report.layout import USUAL_WIDTH
from bayesvs.report.text_table import TextTable


class Document(Summary):
    """Tables of one width, then numbered notes. Its LaTeX needs the booktabs package."""

    def __init__(self, tables: Sequence[TextTable], notes: Sequence[str]) -> None:
        super().__init__()
        self.tables = list(tables)
        self.width = max([USUAL_WIDTH, *(table.layout().least_width for table in tables)])
        for table in tables:
            table.width = self.width
        if notes:
            numbered = (f"[{i}] {printable(note)}" for i, note in enumerate(notes, 1))
            self.add_extra_txt(["Notes:", *numbered])

    def __repr__(self) -> str:
        return self.as_text()

    def _notes(self) -> list[str]:
        return self.extra_txt.splitlines() if self.extra_txt else []

    def as_text(self) -> str:
        """The summary as plain text."""
        lines: list[str] = []
        for table in self.tables:
            table_lines = table.as_text().split("\n")
            shares_rule = lines[-1:] == table_lines[:1]
            lines += table_lines[shares_rule:]
        if notes := self._notes():
            lines.append("")
        for note in notes:
            lines.append("\n    ".join(map(str.rstrip, words(note).lines(self.width - 4))))
        return "\n".join(lines)

    def as_html(self) -> str:
        """The summary as HTML."""
        parts = [table.as_html() for table in self.tables]
        if notes := self._notes():
            parts.append(f"<p>{'<br/>'.join(map(html.escape, notes))}</p>")
        # The classes stop a notebook from reading text between two dollar signs as mathematics.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        """The summary as LaTeX, for a document that loads booktabs."""
        parts = [table.as_latex_tabular() for table in self.tables]
        if notes := self._notes():
            paragraphs = (rf"\noindent {escaping.latex(note)}\par" for note in notes)
            parts += [r"{\footnotesize", *paragraphs, "}"]
        return "\n".join(parts)

    def as_csv(self) -> str:
        """The summary as comma-separated values, with an empty line between tables."""
        parts = [table.as_csv() for table in self.tables]
        if notes := self._notes():
            parts.append(escaping.csv_lines([note] for note in notes))
        return "\n\n".join(parts)
