"""What the fit of one variable leaves for new data, and how a saved file holds it."""

from dataclasses import dataclass, field
from typing import Any

from bayesvs.data.storable import from_saved, to_saved

LANGUAGE = 2

# The name in a saved file of each attribute that it holds. Format 1 has the first five.
_SAVED_NAMES = {
    "constants": "constants",
    "functions": "functions",
    "states": "states",
    "categories": "categories",
    "is_recomputed": "spans_rows",
    "has_lags": "has_lags",
    "adopted": "adopted",
    "distances": "distances",
    "language": "language",
}


@dataclass
class Learned:
    """All that a variable's value needs beyond its own row, by the text that it belongs to.

    Attributes
    ----------
    constants : dict
        What was looked up in the caller's scope, and summaries of the rows in use.
    functions : dict
        The caller's functions.
    states : dict
        What functions such as ``poly`` and ``cut`` learned.
    categories : dict
        The levels of categorical columns, and whether they are ordered.
    adopted : dict
        The column, or list of columns, that stands for each of the caller's vectors and frames.
    distances : dict
        The ``k`` of each column of a call such as ``lag(x, 1:3)``.
    is_recomputed : bool
        Whether it looks at other rows in a way that cannot be remembered, as ``rank(x)`` does.
    has_lags : bool
        Whether it holds a ``lag`` or a ``diff``.
    language : int
        The edition of the formula language. A saved formula keeps the meaning that it had.
    depends_on_rows_in_use : bool
        Whether it must be learned again when more rows are dropped. Not saved.
    columns : list of str
        The table's columns that it read. Not saved.
    """

    constants: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)
    states: dict[str, Any] = field(default_factory=dict)
    categories: dict[str, Any] = field(default_factory=dict)
    adopted: dict[str, Any] = field(default_factory=dict)
    distances: dict[str, list[int]] = field(default_factory=dict)
    is_recomputed: bool = False
    has_lags: bool = False
    language: int = LANGUAGE
    depends_on_rows_in_use: bool = False
    columns: list[str] = field(default_factory=list)

    @property
    def spans_rows(self) -> bool:
        """Whether a row's value depends on the rows that come with it."""
        return self.is_recomputed or self.has_lags

    def to_saved(self) -> dict[str, Any]:
        return {name: to_saved(getattr(self, ours)) for ours, name in _SAVED_NAMES.items()}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Learned":
        held = {ours: saved[name] for ours, name in _SAVED_NAMES.items() if name in saved}
        return cls(**{ours: from_saved(value) for ours, value in ({"language": 1} | held).items()})
