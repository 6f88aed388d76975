"""The text of table cells: numbers, and lists of names that may wrap."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Self

NUMBER_WIDTH = 10  # of -1.234e-09
MOST_NAMES = 60
INDENT = "  "
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Wrapping(str):
    """Text that may break over lines, but only between its pieces."""

    pieces: list[str]

    @classmethod
    def of(cls, pieces: Iterable[str]) -> Self:
        pieces = [printable(piece) for piece in pieces]
        text = cls(" ".join(pieces))
        text.pieces = pieces
        return text


def wrap(cell: str, width: float, measure: Callable[[str], float] | None = None) -> list[str]:
    if not isinstance(cell, Wrapping):
        return [cell]
    lines = cell.pieces[:1]
    for piece in cell.pieces[1:]:
        longer = f"{lines[-1]} {piece}"
        fits = (measure or display_width)(longer) <= width
        lines[-1:] = [longer] if fits else [lines[-1], piece]
    return lines


def printable(text: str) -> str:
    """Spell out line breaks and other control characters, which would tear a table apart."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def display_width(text: str) -> int:
    """Columns taken on a terminal, where accents take none and Chinese characters two."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) != "Mn")
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in spacing)


def least_width(cell: str) -> int:
    """The width of a cell that wraps wherever it can."""
    return (
        max(map(display_width, cell.pieces)) if isinstance(cell, Wrapping) else display_width(cell)
    )


def words(text: object) -> Wrapping:
    return Wrapping.of(str(text).split(" "))


def name_list(names: Sequence[object], empty: str = "(none)") -> Wrapping:
    """Names with commas between, which never breaks inside a name."""
    shown = [str(name) for name in names[:MOST_NAMES]] or [empty]
    if len(names) > MOST_NAMES:
        shown.append(f"and {len(names) - MOST_NAMES:,} more")
    return Wrapping.of([f"{name}," for name in shown[:-1]] + shown[-1:])


def fixed(value: float, decimals: int = 3) -> str:
    """A number to fixed decimals, unless that would hide it or run very long."""
    if math.isnan(value):
        return ""
    if 0 < abs(value) < 0.5 * 10**-decimals:
        return f"{value:.0e}"
    return f"{value + 0.0:.{decimals}f}" if abs(value) < 1e7 else f"{value:.3e}"


def model_probability(value: float) -> str:
    return f"{value:.2e}" if 0 < value < 0.001 else fixed(value, 4)


def percent(share: float) -> str:
    """A share, which reads as all or nothing only if it is."""
    if 0.9995 <= share < 1 - 1e-9:
        return "over 99.9%"
    return f"{100 * share:.2g}%" if share < 0.001 else f"{share:.1%}"


def estimate(value: float, sd: float, width: int = NUMBER_WIDTH) -> str:
    """A number in the data's units, with the digits to resolve `sd` where `width` allows."""
    if value == 0:
        return "0"
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    exponent = math.floor(math.log10(abs(value)))
    sd_exponent = math.floor(math.log10(sd)) if 0 < sd < math.inf else exponent
    whole_width = max(exponent, 0) + 1 + (value < 0)
    if exponent >= -4 and whole_width <= width and min(exponent, sd_exponent) < 7:
        wanted = max(min(4, 4 - sd_exponent), 2 - sd_exponent, 1 - exponent, 0)
        decimals = min(wanted, max(width - whole_width - 1, 0))
        return f"{value:.{decimals}f}"
    decimals = max(2, exponent - sd_exponent + 2)
    room = width - len(f"-0.e{exponent:+03}")
    return f"{value:.{min(decimals, room)}e}"
