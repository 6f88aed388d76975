"""Finding a term from the user's spelling of it."""

import functools
import re
from collections.abc import Collection, Iterable

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.exceptions import FormulaError, did_you_mean, quoted
from bayesvs.formula.syntax import parse, unquote

_PIECE = re.compile(r"""\bQ\(\s*(["'])(?P<column>.*?)\1\s*\)|(["'])(?P<string>.*?)\3|\*\*|\S""")


def match_term(name: object, names: Collection[str]) -> str:
    """Resolve a spelling of a term to one of `names`.

    Spacing, backticks, the kind of quotes, the order within an interaction and ``^`` against
    ``**`` make no difference.

    Parameters
    ----------
    name : str
        The user's spelling.
    names : collection of str
        The terms' names. With a dict or a set, an exact match takes constant time.

    Returns
    -------
    str

    Raises
    ------
    FormulaError
        If no name matches, or several do.

    Examples
    --------
    >>> match_term("I(x ** 2) : g", ["g", "g:I(x^2)"])
    'g:I(x^2)'
    """
    text = str(name)
    for spelling in (text, unquote(text)):
        if spelling in names:
            return spelling
    wanted = _normal_form(text)
    matches = [known for known in names if _normal_form(known) == wanted]
    if len(matches) > 1:
        raise FormulaError(f"{text!r} could be any of {quoted(matches)}. Spell it exactly.")
    if not matches:
        hint = did_you_mean(text, names) or f" The choices are {quoted(names) or 'none'}."
        raise FormulaError(f"There is no term {text!r} to choose here.{hint}")
    return matches[0]


def match_terms(given: object, names: Collection[str], argument: str) -> list[str]:
    """Resolve a list of terms, or text that joins them with ``+``.

    Examples
    --------
    >>> match_terms("b + I(a+b)", ["a", "b", "I(a + b)"], "terms")
    ['b', 'I(a + b)']
    """
    if isinstance(given, str) and "+" in given and given not in names:
        node = parse(given)
        is_list = node.kind == "sum" and "-" not in node.value
        given = [part.text for part in node.children] if is_list else given
    if not isinstance(given, Iterable):
        raise TypeError(f"{argument} must be a list of terms such as ['a', 'b'], not {given!r}.")
    return [match_term(name, names) for name in ([given] if isinstance(given, str) else given)]


@functools.lru_cache(maxsize=2 * MAX_COLUMNS)
def _normal_form(name: str) -> tuple[str, ...]:
    variables, depth = [""], 0
    for piece in _PIECE.finditer(unquote(name)):
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        if piece[0] == ":" and depth == 0:
            variables.append("")
        elif piece["column"] is not None:
            variables[-1] += "".join(piece["column"].split())
        elif piece["string"] is not None:
            variables[-1] += repr(piece["string"])
        else:
            variables[-1] += "^" if piece[0] == "**" else piece[0]
    return tuple(sorted(re.sub(r"^\((.*)\)$", r"\1", variable) for variable in variables))
