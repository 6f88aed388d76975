"""Where a Gibbs kernel keeps its draws."""

from typing import NamedTuple

import numpy as np

from bayesvs.compiled.jit import helper
from bayesvs.search.chains import Segment


class ChainRecord(NamedTuple):
    """A chain's state, which a kernel advances, and the arrays that it fills on the way."""

    model: np.ndarray
    variances: np.ndarray
    sums: np.ndarray
    models: np.ndarray
    states: np.ndarray

    @classmethod
    def blank(cls, state: tuple[np.ndarray, np.ndarray], n_sums: int, kept: int) -> "ChainRecord":
        model, variances = state[0].copy(), state[1].copy()
        models = np.empty((kept, len(model)), dtype=np.int64)
        return cls(model, variances, np.zeros(n_sums), models, np.empty((kept, len(variances))))

    def segment(self, work: float) -> Segment:
        return Segment((self.model, self.variances), self.sums, self.models, self.states, work)


@helper
def keep_draw(record: ChainRecord, row: int) -> None:
    for word in range(len(record.model)):
        record.models[row, word] = record.model[word]
    for place in range(len(record.variances)):
        record.states[row, place] = record.variances[place]
