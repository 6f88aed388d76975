"""Keep users' names plain text in LaTeX, and within the page. It needs no package but booktabs."""

import math
import re
import unicodedata
from collections.abc import Sequence

from bayesvs.report.cells import INDENT, NUMBER, words, wrap

SMALL, SMALLER = r"\footnotesize", r"\scriptsize"
NARROW_GAPS = r"\setlength{\tabcolsep}{3pt}"
# The rows of a table that leave room on an article's page for a caption and notes.
PAGE_ROWS = {SMALL: 43, SMALLER: 55}
# Widths are in digits of small type. An article's line holds this many at 10, 11 and 12 points.
LINE_WIDTH, _SHORT_WORD = 77, 9
# Each alignment's column type after the first column, and the gap to its left.
COLUMN_TYPES = {"l": (r"@{\quad}l", 2.1), "c": ("c", 1.5), "r": ("r", 1.5)}
_WIDTHS = {
    **dict.fromkeys("0123456789acegosz/*", 1.0),
    **dict.fromkeys("bdhknpquvxy_", 1.12),
    **dict.fromkeys("ftrI()", 0.8),
    **dict.fromkeys("ijl.,:;[]!' ", 0.62),
    **dict.fromkeys("mMW%\u2190\u2192\u2194\u21d2\u221e\u2030", 2.0),
}
_FRAGMENT = re.compile(r"[^ (:_\[]{1,16}[ (:_\[]?|.")

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)


def _greek_letter(name: str) -> str:
    case = "SMALL" if name.islower() else "CAPITAL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")


# Signs by their Unicode names. LaTeX itself has all of these, in mathematics or in text.
_MATH_SIGNS = {
    "GREATER-THAN OR EQUAL TO": r"\geq",
    "LESS-THAN OR EQUAL TO": r"\leq",
    "GREATER-THAN OR SLANTED EQUAL TO": r"\geq",
    "LESS-THAN OR SLANTED EQUAL TO": r"\leq",
    "NOT EQUAL TO": r"\neq",
    "ALMOST EQUAL TO": r"\approx",
    "IDENTICAL TO": r"\equiv",
    "TILDE OPERATOR": r"\sim",
    "PLUS-MINUS SIGN": r"\pm",
    "MINUS SIGN": "-",
    "MULTIPLICATION SIGN": r"\times",
    "DIVISION SIGN": r"\div",
    "FRACTION SLASH": "/",
    "MIDDLE DOT": r"\cdot",
    "DOT OPERATOR": r"\cdot",
    "BULLET": r"\bullet",
    "DEGREE SIGN": r"^\circ",
    "PRIME": "'",
    "INFINITY": r"\infty",
    "INCREMENT": r"\Delta",
    "PARTIAL DIFFERENTIAL": r"\partial",
    "N-ARY SUMMATION": r"\Sigma",
    "SQUARE ROOT": r"\surd",
    "ELEMENT OF": r"\in",
    "NOT SIGN": r"\neg",
    "RIGHTWARDS ARROW": r"\rightarrow",
    "LEFTWARDS ARROW": r"\leftarrow",
    "UPWARDS ARROW": r"\uparrow",
    "DOWNWARDS ARROW": r"\downarrow",
    "LEFT RIGHT ARROW": r"\leftrightarrow",
    "RIGHTWARDS DOUBLE ARROW": r"\Rightarrow",
    "LEFT-POINTING DOUBLE ANGLE QUOTATION MARK": r"\ll",
    "RIGHT-POINTING DOUBLE ANGLE QUOTATION MARK": r"\gg",
    "GREEK SMALL LETTER FINAL SIGMA": r"\varsigma",
}
_TEXT_SIGNS = {
    "HYPHEN": "-",
    "EN DASH": "--",
    "EM DASH": "---",
    "LEFT SINGLE QUOTATION MARK": "{}`",
    "RIGHT SINGLE QUOTATION MARK": "'{}",
    "LEFT DOUBLE QUOTATION MARK": "{}``",
    "RIGHT DOUBLE QUOTATION MARK": "''{}",
    "DOUBLE LOW-9 QUOTATION MARK": ",{},",
    "INVERTED QUESTION MARK": "?`",
    "INVERTED EXCLAMATION MARK": "!`",
    "PER MILLE SIGN": r"\textperthousand{}",
    "CENT SIGN": r"\textcent{}",
    "YEN SIGN": r"\textyen{}",
    "WON SIGN": r"\textwon{}",
    "DAGGER": r"\dag{}",
    "DOUBLE DAGGER": r"\ddag{}",
    "PILCROW SIGN": r"\P{}",
    "COPYRIGHT SIGN": r"\copyright{}",
    "REGISTERED SIGN": r"\textregistered{}",
}
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}
_LATEX = {
    **{unicodedata.lookup(name): f"${code}$" for name, code in _MATH_SIGNS.items()},
    **{unicodedata.lookup(name): code for name, code in _TEXT_SIGNS.items()},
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
}
# What pdflatex can set with no font package: most Latin letters, and a few signs.
_NEEDS_FONT_PACKAGE = "ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų"
_NATIVE = {*map(chr, [*range(0x20, 0x7F), *range(0xC0, 0x17F)]), *"£€§"} - {*_NEEDS_FONT_PACKAGE}


def _character(char: str) -> str:
    if char in _LATEX:
        return _LATEX[char]
    if char in _NATIVE:
        return char
    # Scripts, fractions, ligatures, an ellipsis and odd spaces are made of plainer characters.
    if (plain := unicodedata.normalize("NFKC", char)) != char:
        text, form = "".join(map(_character, plain)), unicodedata.decomposition(char).split(" ")[0]
        return f"{_SCRIPTS[form]}{{{text}}}" if form in _SCRIPTS else text
    # XeLaTeX and LuaLaTeX get the character. It would stop pdflatex, which gets a stand-in.
    base = unicodedata.normalize("NFD", char)[0]
    stand_in = base if base.isascii() and base.isalpha() else f"(U+{ord(char):04X})"
    return rf"\ifdefined\Umathcode {char}\else {stand_in}\fi{{}}"


def escape(text: str) -> str:
    if NUMBER.fullmatch(text):
        return "$-$" + text[1:] if text[0] == "-" else text
    escaped = "".join(map(_character, unicodedata.normalize("NFC", text)))
    # Braces stop two hyphens from joining into a dash.
    escaped = escaped.replace("-", "-{}") if "--" in text else escaped
    # After a line break, a bracket or a star would be read as its argument.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def width(text: str) -> float:
    """A little more than the text takes in Computer Modern."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text)
    return sum(_WIDTHS.get(c, 1.56 if c in _NATIVE or c in _LATEX else 9) for c in plain)


def least_width(text: str) -> float:
    """Short words stay whole. A long name may break after its punctuation."""
    whole = min(max(map(width, text.split(" "))), _SHORT_WORD)
    return max([whole, *map(width, _FRAGMENT.findall(text))])


def cell(text: str, room: float, align: str) -> str:
    """A cell, which becomes a paragraph if it is wider than `room`."""
    indent, bare = r"\enspace " * text.startswith(INDENT), text.strip()
    if width(text) <= room:
        return indent + escape(bare)
    broken = (
        r"\allowbreak{}".join(map(escape, _FRAGMENT.findall(word)))
        if width(INDENT * bool(indent) + word) > room
        else escape(word)
        for word in bare.split(" ")
    )
    shape = {"l": "raggedright", "c": "centering", "r": "raggedleft"}[align]
    box = rf"\parbox[t]{{{room / LINE_WIDTH:.3f}\linewidth}}"
    return rf"{box}{{\{shape} {indent}{' '.join(broken)}\strut}}"


def height(text: str, room: float) -> int:
    """About how many lines a cell takes."""
    if width(text) <= room:
        return 1
    return sum(math.ceil(width(line) / room) for line in wrap(words(text), room, width))


def paragraphs(lines: Sequence[str], size: str = SMALL) -> list[str]:
    return [rf"{{{size}\raggedright", *(rf"{escape(line)}\par" for line in lines), "}"]
