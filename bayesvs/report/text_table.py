"""A statsmodels table that wraps long cells and escapes names."""

import html
from collections.abc import Callable, Sequence
from typing import Any

from statsmodels.iolib.table import SimpleTable

from bayesvs.report import escaping
from bayesvs.report.cells import Spanning, Wrapping, printable, words
from bayesvs.report.layout import USUAL_WIDTH, Grid, Layout

INDENT = "  "
_LATEX_LINES_PER_PAGE = 50
_LATEX_COMPACT = r"\footnotesize\setlength{\tabcolsep}{4pt}"  # 80 columns fit an article's page


class TextTable(SimpleTable):
    """A table of text whose first column labels the rows.

    The cells hold names as they are; each format escapes them on the way out. Given
    statsmodels' formatting options, a method leaves the layout to statsmodels.
    """

    def __init__(
        self,
        header: Sequence[str] | None,
        rows: Grid,
        aligns: str | None = None,
        stretching: Sequence[int] = (0,),
        title: str = "",
    ) -> None:
        grid = [header, *rows] if header else rows
        n_columns = len(aligns or grid[0])
        super().__init__(
            [
                [cell if isinstance(cell, Wrapping) else printable(cell) for cell in row]
                + [""] * (n_columns - len(row))
                for row in grid
            ],
            title=printable(title),
        )
        self.has_header = bool(header)
        self.aligns = aligns or "l" + "r" * (n_columns - 1)
        self.stretching = stretching
        self.width = USUAL_WIDTH

    def _grid(self) -> list[list[str]]:
        return [[c if isinstance(c, str) else str(c) for c in row] for row in self.data]

    def layout(self) -> Layout:
        return Layout(self._grid(), self.aligns, self.stretching)

    def _plain(self, escape: Callable[[str], str]) -> SimpleTable:
        grid = [[escape(cell) for cell in row] for row in self._grid()]
        header = grid.pop(0) if self.has_header else None
        return SimpleTable(grid, header, title=escape(self.title), ltx_fmt={"replacements": {}})

    def as_text(self, **fmt_dict: Any) -> str:
        if fmt_dict:
            return self._plain(str).as_text(**fmt_dict)
        layout = self.layout()
        width = max(self.width, layout.least_width)
        lines = layout.text_rows(width)
        if self.has_header:
            lines.insert(1, "-" * width)
        title = words(self.title).lines(width) if self.title else []
        centred = [line.center(width).rstrip() for line in title]
        return "\n".join([*centred, "=" * width, *lines, "=" * width])

    def as_csv(self, **fmt_dict: Any) -> str:
        if fmt_dict:
            quoted = self._plain(lambda cell: cell and escaping.csv_lines([[cell]]))
            return quoted.as_csv(**fmt_dict)
        return escaping.csv_lines(([[self.title]] if self.title else []) + self._grid())

    def as_html(self, **fmt_dict: Any) -> str:
        if fmt_dict:
            return self._plain(html.escape).as_html(**fmt_dict)
        lines = ['<table class="simpletable">']
        if self.title:
            lines.append(f"<caption>{html.escape(self.title)}</caption>")
        for i, row in enumerate(self._grid()):
            cells = []
            for j, cell in enumerate(row):
                tag = "th" if j == 0 or (i == 0 and self.has_header) else "td"
                spans = isinstance(cell, Spanning)
                style = "text-align:" + ("left" if spans or self.aligns[j] == "l" else "right")
                if cell.startswith(INDENT):
                    style += ";padding-left:2em"
                colspan = f' colspan="{len(row) - j}"' if spans else ""
                cells.append(f'<{tag}{colspan} style="{style}">{html.escape(cell.strip())}</{tag}>')
                if spans:
                    break
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return "\n".join([*lines, "</table>"])

    def _latex_line(self, cells: Sequence[str], bold: bool) -> str:
        escaped = []
        for cell in cells:
            text = (r"\quad " if cell.startswith(INDENT) else "") + escaping.latex(cell.strip())
            escaped.append(rf"\textbf{{{text}}}" if bold and text else text)
        if (spanned := len(self.aligns) - len(cells) + 1) > 1:
            escaped[-1] = rf"\multicolumn{{{spanned}}}{{l}}{{{escaped[-1]}}}"
        return " & ".join(escaped) + r" \\"

    def as_latex_tabular(self, center: bool = True, **fmt_dict: Any) -> str:
        if fmt_dict:
            return self._plain(escaping.latex).as_latex_tabular(center, **fmt_dict)
        _, rows = self.layout().broken(self.width)
        opening = [rf"\begin{{tabular}}{{{self.aligns}}}", r"\toprule"]
        if self.has_header:
            opening += [self._latex_line(line, bold=True) for line in rows.pop(0)] + [r"\midrule"]
        body = [self._latex_line(line, bold=False) for row in rows for line in row]
        parts = [rf"\textbf{{{escaping.latex(self.title)}}}\\*[3pt]"] if self.title else []
        # A tabular cannot break, so a long one would run off the foot of the page.
        for start in range(0, len(body) or 1, _LATEX_LINES_PER_PAGE):
            page = body[start : start + _LATEX_LINES_PER_PAGE]
            parts += [r"\par"] * (start > 0) + [*opening, *page, r"\bottomrule", r"\end{tabular}"]
        if center:
            parts = [r"\begin{center}", _LATEX_COMPACT, *parts, r"\end{center}"]
        return "\n".join(parts)
