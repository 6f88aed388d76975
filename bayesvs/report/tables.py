"""Tables of text as statsmodels' own types, in plain text, HTML, LaTeX and CSV.

The layout is ours because no table library both wraps between names and spans columns, and none
keeps a name from being read as a spreadsheet formula or from stopping pdflatex.
"""

import csv
import html
import io
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import zip_longest
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from bayesvs.report import latex
from bayesvs.report.cells import INDENT, NUMBER, display_width, least_width, printable, words, wrap

USUAL_WIDTH = 78  # as in statsmodels
_ROOMY_COLUMN, _ROOMY_LABELS = 11, 24
_SIDES = {"l": "left", "c": "center", "r": "right"}


class TextTable(SimpleTable):
    """A table whose first column labels the rows. Each format escapes the cells on the way out.

    `aligns` has an "l", "c" or "r" for each column, and spare room goes to the `stretching` ones.
    The last cell of a short row spans the rest. A rule is drawn above the `rows` in `rules`.
    Given any of statsmodels' formatting keywords, a method leaves the layout to statsmodels.
    """

    def __init__(
        self,
        header: Sequence[str] | None,
        rows: Sequence[Sequence[str]],
        aligns: str | None = None,
        stretching: Sequence[int] = (0,),
        title: str = "",
        rules: Collection[int] = (),
    ) -> None:
        grid = [header, *rows] if header else rows
        super().__init__([list(map(printable, row)) for row in grid], title=printable(title))
        self.has_header, self.stretching = bool(header), stretching
        self.aligns = aligns or "l" + "r" * (len(grid[0]) - 1)
        self.rules = {1, *(row + 1 for row in rules)} if header else set(rules)
        # Text needs a wider gap than numbers do to read as a new column.
        self.gaps = [0] + [1 if align == "r" else 2 for align in self.aligns[1:]]
        # A narrow table of models would look lost at statsmodels' width.
        usual = min(self._unwrapped_width(), USUAL_WIDTH) if "c" in self.aligns else USUAL_WIDTH
        self.width = max(usual, self._least_width())

    def _grid(self) -> list[list[str]]:
        return [[c if isinstance(c, str) else str(c) for c in row] for row in self.data]

    def _widest(self, measure: Callable[[str], float], gaps: Sequence[float]) -> list[float]:
        """Each column's width with the gap to its left, leaving out the cells that span."""
        rows = (row if len(row) == len(gaps) else row[:-1] for row in self._grid())
        columns = zip_longest(*rows, [""] * len(gaps), fillvalue="")
        return [gap + max(map(measure, cells)) for gap, cells in zip(gaps, columns, strict=True)]

    def _placed(self, row: list[str], widths: list[float]) -> Iterable[tuple[str, float, str]]:
        """Each cell with its width and its alignment."""
        last = len(row) - 1
        aligns = self.aligns if len(row) == len(widths) else self.aligns[:last] + "l"
        return zip(row, [*widths[:last], sum(widths[last:])], aligns, strict=True)

    def _least_width(self) -> int:
        least = self._widest(least_width, self.gaps)
        spans = (
            sum(least[: len(row) - 1]) + self.gaps[len(row) - 1] + least_width(row[-1])
            for row in self._grid()
            if len(row) < len(least)
        )
        return int(max([sum(least), *spans]))

    def _unwrapped_width(self) -> int:
        return int(sum(self._widest(display_width, self.gaps))) + len(self.gaps) - 1

    def _simple(self, escape: Callable[[str], str]) -> SimpleTable:
        grid = [list(map(escape, row)) for row in self._full_rows()]
        header = grid.pop(0) if self.has_header else None
        return SimpleTable(grid, header, title=escape(self.title), ltx_fmt={"replacements": {}})

    def _full_rows(self) -> list[list[str]]:
        return [row + [""] * (len(self.aligns) - len(row)) for row in self._grid()]

    def as_text(self, **formatting: Any) -> str:
        if formatting:
            return self._simple(str).as_text(**formatting)
        total, least = self.width, self._widest(least_width, self.gaps)
        numeric = [align != "l" for align in self.aligns]
        widths = _grown(
            least,
            total,
            map(sum, zip(least, numeric, strict=True)),
            map(sum, zip(self._widest(display_width, self.gaps), numeric, strict=True)),
            (_ROOMY_COLUMN * is_numeric for is_numeric in numeric),
            (total * (j in self.stretching) for j in range(len(least))),
        )
        title = wrap(words(self.title), total) if self.title else []
        lines = [*(line.center(total) for line in title), "=" * total]
        for i, row in enumerate(self._grid()):
            lines += ["-" * total] * (i in self.rules)
            cells = [
                (wrap(cell, width - 2 * bool(gap)), int(width), gap, align)
                for (cell, width, align), gap in zip(
                    self._placed(row, widths), self.gaps, strict=False
                )
            ]
            for k in range(max(len(cell[0]) for cell in cells)):
                lines.append("".join(_padded("".join(c[0][k : k + 1]), *c[1:]) for c in cells))
        return "\n".join(map(str.rstrip, [*lines, "=" * total]))

    def as_csv(self, **formatting: Any) -> str:
        if formatting:
            return self._simple(lambda cell: cell and csv_lines([[cell]])).as_csv(**formatting)
        return csv_lines([[self.title]] * bool(self.title) + self._full_rows())

    def as_html(self, **formatting: Any) -> str:
        if formatting:
            return self._simple(html.escape).as_html(**formatting)
        lines = [f"<caption>{html.escape(self.title)}</caption>"] * bool(self.title)
        for i, row in enumerate(self._grid()):
            cells = []
            for j, (cell, span, align) in enumerate(self._placed(row, [1] * len(self.aligns))):
                tag = "th" if j == 0 or (i == 0 and self.has_header) else "td"
                style = f"text-align:{_SIDES[align]}" + ";padding-left:2em" * (cell[:2] == INDENT)
                style += ";border-top:1px solid" * (i in self.rules)
                opening = tag + f' colspan="{span}"' * (span > 1)
                cells.append(f'<{opening} style="{style}">{html.escape(cell.strip())}</{tag}>')
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return "\n".join(['<table class="simpletable">', *lines, "</table>"])

    def tabulars(self, size: str = latex.SMALL) -> list[str]:
        """A tabular cannot break, so there is one for each page. Each fits an article's line."""
        types, gaps = zip(
            ("l", 0.0), *(latex.COLUMN_TYPES[a] for a in self.aligns[1:]), strict=True
        )
        grid = self._grid()
        unwrapped = self._widest(latex.width, gaps)
        widths = _grown(
            self._widest(latex.least_width, gaps),
            latex.LINE_WIDTH,
            [min(unwrapped[0], _ROOMY_LABELS)],
            unwrapped,
            (latex.LINE_WIDTH * (j in self.stretching) for j in range(len(gaps))),
        )
        pages: list[list[str]] = [[]]
        used = 0
        for i, row in enumerate(grid):
            if used > latex.PAGE_ROWS[size] and row[0]:
                pages.append([*pages[0][:1], r"\midrule"] if self.has_header else [])
                used = 0
            elif i in self.rules:
                pages[-1].append(r"\midrule")
            placed = zip(self._placed(row, widths), gaps, strict=False)
            rooms = [(cell, width - gap + 0.01, align) for (cell, width, align), gap in placed]
            cells, heights = [latex.cell(*r) for r in rooms], [latex.height(*r[:2]) for r in rooms]
            # A long label runs on beside the rows below it that have none.
            labels_below = [below[0] for below in grid[i + 1 : i + heights[0]]]
            if labels_below and labels_below == [""] * (heights[0] - 1):
                cells[0], heights[0] = rf"\smash{{{cells[0]}}}", 1
            if (span := len(widths) - len(row) + 1) > 1:
                cells[-1] = rf"\multicolumn{{{span}}}{{l@{{}}}}{{{cells[-1]}}}"
            pages[-1].append(" & ".join(cells) + r" \\")
            used += max(heights)
        opening = rf"\begin{{tabular}}{{@{{}}{''.join(types)}@{{}}}}"
        return [
            "\n".join([opening, r"\toprule", *page, r"\bottomrule", r"\end{tabular}"])
            for page in pages
        ]

    def as_latex_tabular(self, center: bool = True, **formatting: Any) -> str:
        if formatting:
            return self._simple(latex.escape).as_latex_tabular(center, **formatting)
        parts = [rf"\textbf{{{latex.escape(self.title)}}}\\*[3pt]"] * bool(self.title)
        parts.append("\n\\par\n".join(self.tabulars()))
        if center:
            parts = [r"\begin{center}", latex.SMALL + latex.NARROW_GAPS, *parts, r"\end{center}"]
        return "\n".join(parts)


class Document(Summary):
    """Tables of one width, then numbered notes. Its LaTeX needs the booktabs package."""

    def __init__(self, tables: Sequence[TextTable], notes: Sequence[str]) -> None:
        super().__init__()
        self.tables = list(tables)
        self.width = max(table.width for table in tables)
        for table in tables:
            table.width = self.width
        if notes:
            numbered = (f"[{i}] {printable(note)}" for i, note in enumerate(notes, 1))
            self.add_extra_txt(["Notes:", *numbered])

    def __repr__(self) -> str:
        return self.as_text()

    @property
    def notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        """The summary as plain text."""
        rule = "=" * self.width + "\n"
        tables = "\n".join(table.as_text() for table in self.tables).replace(rule * 2, rule)
        notes = (map(str.rstrip, wrap(words(note), self.width - 4)) for note in self.notes)
        return "\n".join([tables, "", *map("\n    ".join, notes)]).rstrip()

    def as_html(self) -> str:
        """The summary as HTML."""
        parts = [table.as_html() for table in self.tables]
        parts += [f"<p>{'<br/>'.join(map(html.escape, self.notes))}</p>"] * bool(self.notes)
        # The classes stop a notebook from reading text between two dollar signs as mathematics.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        """The summary as LaTeX, for a document that loads booktabs."""
        tables = (table.as_latex_tabular() for table in self.tables)
        return "\n".join([*tables, *latex.paragraphs(self.notes)])

    def as_csv(self) -> str:
        """The summary as comma-separated values, with an empty line between tables."""
        tables = (table.as_csv() for table in self.tables)
        return "\n\n".join([*tables, csv_lines([note] for note in self.notes)]).rstrip()


def csv_lines(rows: Iterable[Iterable[str]]) -> str:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""

    def guarded(text: str) -> str:
        return "'" * (text.startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(text)) + text

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows((guarded(c.strip()) for c in r) for r in rows)
    return out.getvalue().removesuffix("\n")


def _grown(least: list[float], total: float, *stages: Iterable[float]) -> list[float]:
    """Widths that share out `total`: each stage widens the narrowest first, up to its limits."""
    widths, spare = list(least), total - sum(least)
    for limits in map(list, stages):
        while spare > 0 and (short := [j for j, limit in enumerate(limits) if widths[j] < limit]):
            j = min(short, key=widths.__getitem__)
            step = min(spare, limits[j] - widths[j], 1 if len(short) > 1 else spare)
            widths[j], spare = min(widths[j] + step, limits[j]), spare - step
    return widths


def _padded(text: str, width: int, gap: int, align: str) -> str:
    spare = width - gap - display_width(text)
    before = {"l": 0, "c": spare // 2, "r": spare}[align]
    return " " * (gap + before) + text + " " * (spare - before)
