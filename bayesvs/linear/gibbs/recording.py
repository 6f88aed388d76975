"""Where a Gibbs kernel keeps its draws."""

import numpy as np

from bayesvs.compiled.jit import helper


@helper
def keep_draw(
    model: np.ndarray, state: np.ndarray, models: np.ndarray, states: np.ndarray, row: int
) -> None:
    for word in range(len(model)):
        models[row, word] = model[word]
    for place in range(len(state)):
        states[row, place] = state[place]
