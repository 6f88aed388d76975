"""What a function of the formula language may know of the call in which it stands."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesvs.data.evaluation.learned import Learned
from bayesvs.data.evaluation.values import columns_in, is_missing
from bayesvs.data.table import Table


@dataclass(frozen=True)
class Context:
    """One call in a formula, at the fit or on new data.

    Attributes
    ----------
    text : str
        The call as typed.
    in_use : ndarray of bool
        The rows to learn from. The others are computed too, but may not cause an error.
    column : callable
        Reads a column or an index level by name.
    """

    text: str
    table: Table
    in_use: np.ndarray
    learned: Learned
    is_fit: bool
    column: Callable[[str], Any]

    def remember(self, learn: Callable[[], Any]) -> Any:
        """What `learn` returned at the fit."""
        if self.is_fit:
            self.learned.states[self.text] = copy.deepcopy(learn())
            self.learned.depends_on_rows_in_use = True
        return self.learned.states[self.text]

    def complete(self, *arguments: Any) -> np.ndarray:
        """The rows in which no argument has a gap."""
        gaps = map(is_missing, columns_in(arguments))
        return ~np.logical_or.reduce([np.zeros(len(self.table), bool), *gaps])


class Contextual(NamedTuple):
    """A function whose first argument is the `Context`."""

    function: Callable[..., Any]
