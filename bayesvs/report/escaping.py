"""Keep users' names plain text in LaTeX and CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)


def _greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


_LATEX = {
    **{char: "\\" + char for char in "#$%&_{}"},
    **{_greek_letter(name): f"$\\{name}$" for name in _GREEK.split()},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{}`",
    "²": "$^2$",
    "³": "$^3$",
    "°": r"$^\circ$",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
}
# What pdflatex can set with no font package: most Latin letters, and a few signs.
_NEEDS_FONT_PACKAGE = "ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų"
_NATIVE = {*map(chr, [*range(0x20, 0x7F), *range(0xC0, 0x17F)]), *"£€§"} - {*_NEEDS_FONT_PACKAGE}


def _latex_character(char: str) -> str:
    if char in _LATEX:
        return _LATEX[char]
    if char in _NATIVE:
        return char
    # XeLaTeX and LuaLaTeX get the character. It would stop pdflatex, which gets a stand-in.
    base = unicodedata.normalize("NFD", char)[0]
    stand_in = base if base.isascii() and base.isalpha() else f"(U+{ord(char):04X})"
    return rf"\ifdefined\Umathcode {char}\else {stand_in}\fi{{}}"


def latex(text: str) -> str:
    if _NUMBER.fullmatch(text):
        return "$-$" + text[1:] if text[0] == "-" else text
    characters = map(_latex_character, unicodedata.normalize("NFC", text))
    # Braces stop two hyphens from joining into a dash.
    escaped = "".join("-{}" if char == "-" and "--" in text else char for char in characters)
    # After a line break, a bracket or a star would be read as its argument.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def spreadsheet(text: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    text = text.strip()
    is_formula = text.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return "'" + text if is_formula else text


def csv_lines(rows: Iterable[Sequence[str]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(spreadsheet, row) for row in rows)
    return out.getvalue().removesuffix("\n")
