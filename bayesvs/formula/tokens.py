"""A formula's text as tokens, and what to say of one that is out of place."""

import re
from typing import NamedTuple

from bayesvs.exceptions import FormulaError

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
NAME = rf"\.?{_LETTER}(?:{_LETTER}|[0-9.])*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+(?:_[0-9]{{3}})*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<string>r?(?:{_STRING}))
    |(?P<f_string>f(?:{_STRING}))
    |(?P<name>(?:(?:base|stats|splines|plm|dplyr)::)?{NAME})
    |(?P<column>`[^`]*`)
    |(?P<symbol>%in%|%/%|%\*%|%%|\*\*|//|&&|\|\||<<|>>|\.\.\.|[<>=!]=|\S)""",
    re.VERBOSE,
)
_SYNONYMS = {"**": "^", "%*%": "@", "&&": "&", "||": "|"}
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|["'\\nt])""")
_MISPLACED = {
    **dict.fromkeys("`'\"", "the quote {0} is never closed."),
    **dict.fromkeys(("<<", ">>"), "{0!r} is not supported. Multiply or divide by a power of 2."),
    **dict.fromkeys(("if", "and", "or"), "{0!r} can be used only inside I()."),
    "#": "'#' is Stata's. Write a:b for a#b, and a*b for a##b.",
    "=": "'=' is out of place. To compare, write ==.",
}


class Token(NamedTuple):
    kind: str | None
    text: str
    start: int

    @property
    def stop(self) -> int:
        return self.start + len(self.text)

    @property
    def literal(self) -> int | float | str:
        """The value of a number or a string. Other escapes are left for regular expressions."""
        if self.kind == "number":
            digits = self.text.rstrip("L").replace("_", "")
            return int(digits) if digits.isdigit() and len(digits) < 19 else float(digits)
        if self.text.startswith("r"):
            return self.text[2:-1]
        return _ESCAPE.sub(
            lambda match: match[0].encode().decode("unicode_escape"), self.text[1:-1]
        )


class Tokens:
    """A cursor over the tokens of a text. The last token is empty."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [Token(m.lastgroup, m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.tokens.append(Token("end", "", len(text)))
        self.position = 0

    def peek(self, offset: int = 0) -> Token:
        return self.tokens[min(self.position + offset, len(self.tokens) - 1)]

    @property
    def ahead(self) -> str:
        text = self.tokens[self.position].text
        return _SYNONYMS.get(text, text)

    def accept(self, text: str) -> bool:
        found = self.ahead == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(text)

    def rest_of_brackets(self) -> list[int]:
        """The positions of the tokens in the present brackets but in no inner ones, and the end."""
        positions, depth = [], 0
        for position in range(self.position, len(self.tokens)):
            text = self.tokens[position].text
            if depth == 0 or not text:
                positions.append(position)
            depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
            if depth < 0:
                break
        return positions

    def unexpected(self, wanted: str = "") -> FormulaError:
        text = self.peek().text
        if not text:
            return self.error(f"it ends where {repr(wanted) if wanted else 'a term'} should come.")
        usual = (
            "{0!r} is out of place. Join terms with +, and put backticks around a name that has "
            "spaces or symbols, as in `median income`."
        )
        return self.error(_MISPLACED.get(text, usual).format(text))

    def error(self, cause: str) -> FormulaError:
        start, stop = max(self.peek().start - 40, 0), self.peek().start + 40
        near = "..." * (start > 0) + self.text[start:stop] + "..." * (stop < len(self.text))
        return FormulaError(f"Cannot read {near!r}: {cause}")
