"""The errors and warnings of bayesvs."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from types import FrameType


class DataError(ValueError):
    """The data cannot be analysed as they are."""


class ExactFitError(DataError):
    """Some candidates reproduce the response, so their evidence is infinite."""


class FormulaError(ValueError):
    """A formula, or the name of a term, cannot be read."""


class DataWarning(UserWarning):
    """The data were analysed, but something in them deserves a look."""


class ConvergenceWarning(UserWarning):
    """A sampler or another iteration stopped before it reached the requested accuracy."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's line, however deep the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("bayesvs", "functools"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests the nearest known name; or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    typed = str(name).lower()
    # A weak likeness misleads, unless it comes from swapped letters or a shortened name.
    nearest = [
        candidate
        for candidate in difflib.get_close_matches(typed, by_lower_case, n=10, cutoff=0.4)
        if difflib.SequenceMatcher(None, candidate, typed).ratio() >= 0.75
        or sorted(candidate) == sorted(typed)
        or (len(typed) > 2 and candidate.startswith(typed))
    ]
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Quoted names for a message, cut short when there are many."""
    texts = [repr(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
