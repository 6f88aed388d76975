"""Terms of many columns, such as a factor of 2,000 levels, are projected out once for all models.

Such terms are few, so many models hold the same ones. What is left of those models is a small
regression on the narrow terms, and the wide terms' coefficients follow from its solution.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesvs.design.regression import Regression
from bayesvs.design.terms import TermStructure
from bayesvs.design.triangular import triangular, triangular_inverse
from bayesvs.search import bits
from bayesvs.search.space import ModelSpace, Terms

_WIDE_COLUMNS = 64
_LAPACK_BLOCK = 32


def wide_terms(structure: TermStructure) -> np.ndarray:
    return np.flatnonzero(structure.widths >= _WIDE_COLUMNS)


class Projection:
    """Some terms' columns W, projected out of other terms' columns X and of the response.

    The factor of ``[W X y]`` is ``[[upper, loadings], [0, rest]]``, with the `ridge` on W alone.
    With ``t = (X's coefficients, -shrinkage)``, W's are ``-slopes @ t`` plus independent noise.
    """

    def __init__(
        self,
        design: Regression,
        held: Sequence[int],
        free: Sequence[int],
        ridge: np.ndarray | None = None,
    ) -> None:
        self.design, self.held, self.free = design, sorted(held), sorted(free)
        self.columns, self.others = design.columns_of(self.held), design.columns_of(self.free)
        width, others = len(self.columns), design.factor[:, np.append(self.others, -1)]
        self.upper, self.loadings = np.zeros((width, width)), np.zeros((width, others.shape[1]))
        self.rest = others
        if not width:
            return
        # W's own rows of the factor are triangular already. Only the rows between are folded in.
        own, end = self.columns[self.columns < len(others)], min(self.columns[-1], len(others))
        between = np.setdiff1d(np.arange(end), own)
        self.upper[: len(own)] = design.factor[np.ix_(own, self.columns)]
        self.loadings[: len(own)] = others[own]
        left, right = design.factor[np.ix_(between, self.columns)], others[between]
        if ridge is not None:
            left = np.vstack([left, np.diag(np.sqrt(ridge[self.columns]))])
            right = np.pad(right, [(0, width), (0, 0)])
        if len(left):
            diagonal, block = len(left) - len(between), min(width, _LAPACK_BLOCK)
            self.upper, *mirrors, _ = linalg.lapack.dtpqrt(diagonal, block, self.upper, left)
            self.loadings, right, _ = linalg.lapack.dtpmqrt(
                diagonal, *mirrors, self.loadings, right, trans="T"
            )
        self.rest = triangular(np.vstack([right, others[end + 1 :], np.zeros_like(others[:1])]))

    @property
    def all_columns(self) -> np.ndarray:
        return np.append(self.columns, self.others)

    @property
    def pivots(self) -> np.ndarray:
        return np.abs(self.upper.diagonal())

    @property
    def is_singular(self) -> bool:
        return bool(np.any(self.pivots < self.design.tolerance[self.columns]))

    @cached_property
    def slopes(self) -> np.ndarray:
        if not len(self.columns):
            return self.loadings
        return linalg.solve_triangular(self.upper, self.loadings, check_finite=False)

    @cached_property
    def noise_root(self) -> np.ndarray:
        """Of the noise's covariance.

        SciPy's threads and NumPy's get in each other's way, so solving for each block of rows
        would take several times as long as multiplying by this.
        """
        return triangular_inverse(self.upper)

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Where these columns of the design stand in t."""
        return np.searchsorted(self.others, columns)

    def extended(
        self, first: np.ndarray, second: np.ndarray, noise: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """From moments of t, central or not, to those of the coefficients of `all_columns`.

        `noise` is the mean of the shrinkage times the error variance.
        """
        if not len(self.columns):
            return first[:-1], second[:-1, :-1]
        cross, inverse = -self.slopes @ second, linalg.lapack.dpotri(self.upper)[0]
        own = noise * (inverse + np.triu(inverse, 1).T) - cross @ self.slopes.T
        squares = np.block([[own, cross[:, :-1]], [cross[:, :-1].T, second[:-1, :-1]]])
        return np.append(-self.slopes @ first, first[:-1]), squares

    @cached_property
    def remainder(self) -> Regression:
        """The regression on the free terms alone, numbered from 0, in models with the held ones."""
        design, places = self.design, {term: place for place, term in enumerate(self.free)}
        known = {*self.held, *self.free}

        def renumbered(terms: Sequence[int]) -> tuple[int, ...]:
            return tuple(places[term] for term in terms if term in places)

        return replace(
            design.regression,
            terms=tuple(design.terms[term] for term in self.free),
            starts=np.cumsum([0, *design.widths[self.free]]),
            parents=tuple(renumbered(design.parents[term]) for term in self.free),
            conflicts=tuple(renumbered(c) for c in design.conflicts if known.issuperset(c)),
            factor=triangular(self.rest),
            tolerance=design.tolerance[np.append(self.others, -1)],
            rank=max(len(self.others) - (design.n_columns - design.rank), 0),
        )


def wide_choices(space: ModelSpace) -> Iterator[tuple[Terms, Terms]]:
    """Each allowed way to decide the wide terms and their parents: the terms held, and those free.

    Without wide terms there is one way, which holds none.
    """
    wide, fixed = wide_terms(space.structure), space.fixed
    decided = space.with_parents_first(wide[fixed[wide] >= 0])
    forced = space.smallest if decided else []
    order = [t for t in dict.fromkeys([*decided, *range(space.n_terms)]) if fixed[t] >= 0]
    pending = [(tuple(forced), tuple(term for term in order if term not in forced))]
    while pending:
        held, free = pending.pop()
        if free and free[0] in decided:
            pending += space.branches(held, free)
        else:
            yield held, free


def by_wide_terms(
    design: Regression, models: np.ndarray, ridge: np.ndarray | None
) -> Iterator[tuple[np.ndarray, Projection | None, np.ndarray]]:
    """Groups of models with the same wide terms: their rows, the projection, and their rest."""
    if not len(wide := wide_terms(design)):
        yield np.arange(len(models)), None, models
        return
    mask = bits.pack_terms([wide], len(design.terms))
    firsts, groups = bits.distinct(models & mask)
    for group, held in enumerate(bits.terms_of(models[firsts] & mask)):
        narrow = models[rows := np.flatnonzero(groups == group)] & ~mask
        free = np.unique(bits.members(narrow)[1])
        yield rows, Projection(design, held.tolist(), free.tolist(), ridge), narrow
