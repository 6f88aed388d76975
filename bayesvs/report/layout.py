"""Fit a grid of cells to a line of text."""

from collections.abc import Sequence

from bayesvs.report.cells import Spanning, Wrapping, display_width, least_width

Grid = Sequence[Sequence[str]]

USUAL_WIDTH = 78  # as in statsmodels
MOST_WIDTH = 80
_ROOMY_COLUMN = 11


class Layout:
    """The widths of a grid's columns, each counting the gap to its left.

    `aligns` has an "l" or "r" for each column. Spare room goes to the `stretching` columns.
    """

    def __init__(self, grid: Grid, aligns: str, stretching: Sequence[int] = (0,)) -> None:
        self.grid, self.aligns, self.stretching = grid, aligns, stretching
        # Text needs a wider gap than numbers do to read as a new column.
        self.gaps = [0] + [2 if align == "l" else 1 for align in aligns[1:]]
        self.least, self.unwrapped = [], []
        for gap, column in zip(self.gaps, zip(*grid, strict=True), strict=True):
            cells = [cell for cell in column if not isinstance(cell, Spanning)]
            self.least.append(gap + max(map(least_width, cells), default=0))
            self.unwrapped.append(gap + max(map(display_width, cells), default=0))

    @property
    def least_width(self) -> int:
        spans = (
            sum(self.least[:j]) + self.gaps[j] + least_width(cell)
            for row in self.grid
            for j, cell in enumerate(row)
            if isinstance(cell, Spanning)
        )
        return max([sum(self.least), *spans])

    def _column_widths(self, total: int) -> list[int]:
        widths = list(self.least)
        numeric = [j for j, align in enumerate(self.aligns) if align == "r"]

        def grow(limits: dict[int, int]) -> None:
            while sum(widths) < total and (short := [j for j in limits if widths[j] < limits[j]]):
                widths[min(short, key=widths.__getitem__)] += 1

        grow({j: self.least[j] + 1 for j in numeric})
        grow({j: width + (j in numeric) for j, width in enumerate(self.unwrapped)})
        grow(dict.fromkeys(numeric, _ROOMY_COLUMN))
        grow(dict.fromkeys(self.stretching, total))
        return widths

    def broken(self, total: int) -> tuple[list[int], list[list[list[str]]]]:
        """The columns' widths, and each row as lines of cells. A spanning cell ends its line."""
        widths = self._column_widths(total)
        rows = []
        for row in self.grid:
            cells = []
            for j, cell in enumerate(row):
                if isinstance(cell, Spanning):
                    cells.append(cell.lines(sum(widths[j:]) - self.gaps[j]))
                    break
                room = widths[j] - (2 if j else 0)
                cells.append(cell.lines(room) if isinstance(cell, Wrapping) else [cell])
            height = max(map(len, cells))
            rows.append([[c[i] if i < len(c) else "" for c in cells] for i in range(height)])
        return widths, rows

    def text_rows(self, total: int) -> list[str]:
        widths, rows = self.broken(total)

        def text(cells: list[str]) -> str:
            line = ""
            for j, cell in enumerate(cells):
                padding = widths[j] - display_width(cell)
                spans = j == len(cells) - 1 < len(widths) - 1
                before = self.gaps[j] if self.aligns[j] == "l" or spans else padding
                line += " " * before + cell + " " * (padding - before)
            return line.rstrip()

        return ["\n".join(map(text, lines)) for lines in rows]
