"""The rows as least squares sees them: less their means or absorbed effects, and weighted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesvs.data.variables import Variables
from bayesvs.design.absorbing import Absorber, LevelEffects

_BLOCK_FLOATS = 2**17


@dataclass(frozen=True, eq=False)
class Within:
    """Makes any rows of the transformed ``[exog, response]`` on demand, and stores none.

    The intercept's column stays as it is, and the others are orthogonal to it. The linear model's
    response is less its offset.
    """

    variables: Variables
    centre: np.ndarray
    absorber: Absorber | None = None
    effects: LevelEffects | None = None

    @classmethod
    def of(cls, variables: Variables) -> "Within":
        exog, weights, response = variables.exog, variables.weights, response_of(variables)
        centre = np.zeros(exog.shape[1] + 1)
        if variables.has_intercept:
            # Centring first keeps a large mean from drowning the digits that vary.
            shares = np.ones(len(exog)) if weights is None else weights
            centre[1:] = np.append(shares @ exog[:, 1:], shares @ response) / shares.sum()
        if not variables.absorbed:
            return cls(variables, centre)
        absorber = Absorber(variables.absorbed, weights)
        columns = zip([*exog.T[1:], response], centre[1:], strict=True)
        effects = absorber.effects(column - mean for column, mean in columns)
        return cls(variables, centre, absorber, effects)

    def of_columns(self, variables: Variables, order: np.ndarray) -> "Within":
        """For variables whose ``[exog, response]`` are these columns, with any intercept first."""
        effects = self.effects and self.effects.of_columns(order[1:] - 1)
        return Within(variables, self.centre[order], self.absorber, effects)

    def rows(self, rows: Any) -> np.ndarray:
        """The rows at these positions, or in this slice, as a new column-major array."""
        variables = self.variables
        response = response_of(variables, rows)
        block = np.empty((len(response), len(self.centre)), order="F")
        exog = variables.exog
        # Indexing by rows is slow on a column-major array, and `take` would copy any other.
        by_column = exog.flags.f_contiguous and not isinstance(rows, slice)
        exog = exog.T.take(rows, axis=1).T if by_column else exog[rows]
        np.subtract(exog, self.centre[:-1], out=block[:, :-1])
        np.subtract(response, self.centre[-1], out=block[:, -1])
        if self.effects is not None:
            self.effects.remove(block[:, 1:], [f.codes[rows] for f in variables.absorbed])
        if variables.weights is not None:
            block *= np.sqrt(variables.weights[rows])[:, None]
        return block

    def blocks(self, positions: np.ndarray | None = None) -> Iterator[tuple[Any, np.ndarray]]:
        """All rows, or those at `positions`, in order: where each block stands, and its rows."""
        width = len(self.centre)
        step = max(_BLOCK_FLOATS // width, 8 * width)
        count = len(self.variables.endog if positions is None else positions)
        for start in range(0, count, step):
            part = slice(start, min(start + step, count))
            rows = part if positions is None else positions[part]
            yield rows, self.rows(rows)


def response_of(variables: Variables, rows: Any = slice(None)) -> np.ndarray:
    """What the columns are regressed on. A family keeps its offset behind its link."""
    if variables.offset is None or variables.family is not None:
        return variables.endog[rows]
    return variables.endog[rows] - variables.offset[rows]
