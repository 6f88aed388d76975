"""Which candidate terms there are, and how they relate. It holds none of the data's numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from bayesvs.exceptions import FormulaError, quoted
from bayesvs.formula.names import match_term


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TermStructure:
    """All that decides which sets of terms make a model.

    Attributes
    ----------
    candidates : tuple of str
        Every candidate term.
    terms : tuple of str
        The candidates that can add something to a model. Engines number these from 0.
    starts : ndarray
        Term ``t`` has the columns from ``starts[t]`` to ``starts[t + 1]``.
    parents : tuple of tuple of int
        The terms that each term needs.
    conflicts : tuple of tuple of int
        Sets of terms that are linearly dependent when all are in a model.
    """

    candidates: tuple[str, ...]
    terms: tuple[str, ...]
    starts: np.ndarray
    parents: tuple[tuple[int, ...], ...]
    conflicts: tuple[tuple[int, ...], ...]

    @property
    def structure(self) -> "TermStructure":
        """These fields alone, without what a subclass adds."""
        return TermStructure(**{f.name: getattr(self, f.name) for f in fields(TermStructure)})

    @property
    def n_columns(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def term_of(self) -> np.ndarray:
        """The term that each column belongs to."""
        return np.repeat(np.arange(len(self.terms), dtype=np.int64), self.widths)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.terms)}

    def columns_of(self, terms: Any) -> np.ndarray:
        """The columns of the terms at these positions, in the same order."""
        terms = np.asarray(terms, dtype=int)
        widths = self.widths[terms]
        shifts = self.starts[terms] - (np.cumsum(widths) - widths)
        return np.repeat(shifts, widths) + np.arange(widths.sum())

    def by_term(self, values: Any, argument: str) -> np.ndarray:
        """A number, or a mapping by term name, as an array over `terms`."""
        if not isinstance(values, Mapping):
            return np.full(len(self.terms), float(values))
        known = dict.fromkeys(self.candidates)
        try:
            named = {match_term(str(name), known): value for name, value in values.items()}
        except FormulaError as error:
            raise FormulaError(f"In {argument}: {error}") from None
        if absent := [name for name in self.terms if name not in named]:
            raise FormulaError(
                f"{argument} has no value for {quoted(absent)}. Give one for every candidate "
                "term, as in {**dict.fromkeys(model.terms, usual), 'name': special}."
            )
        return np.array([named[name] for name in self.terms], dtype=float)
