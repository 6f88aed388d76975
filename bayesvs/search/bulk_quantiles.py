"""A mixture's quantiles at very many points, from about one compiled pass over its components.

`TMixtures` holds a number for each point and component, and visits them all at every step. Here
the components stream past a block of points, and nothing is kept of them but a few sums.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesvs.compiled.jit import inlined, kernel
from bayesvs.compiled.simd import WIDTH, aligned, load, store
from bayesvs.design.design import LinearFunctions
from bayesvs.search.mixture import Mixture
from bayesvs.search.quantiles import t_cdf

#: Single precision resolves no smaller tail.
SMALLEST_TAIL = 1e-3
_BLOCK = 8 * WIDTH
# With u = z / sqrt(z^2 + _BEND), any Student-t's cdf is 1/2 + an odd polynomial in u, to 2e-5.
_BEND, _POWERS = 14.0, 8
_PILOT_COMPONENTS, _MAX_PASSES = 128, 5
_TOLERANCE = 1e-3  # in sds


class _Forms(NamedTuple):
    """Sparse linear forms: for each component its mean, then the columns of its root."""

    of_component: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    constants: np.ndarray  # by component: weight, scale and inflation
    series: np.ndarray  # by component: the cdf's coefficients, then its derivative's


class BulkQuantiles:
    """Newton's method on the normal scores of the cdf, which are nearly linear in the value."""

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture

    @cached_property
    def _forms(self) -> _Forms:
        return _forms_of(self._mixture)

    @cached_property
    def _pilot(self) -> _Forms:
        return _forms_of(self._mixture.thinned(_PILOT_COMPONENTS))

    @np.errstate(all="ignore")
    def ends(
        self,
        points: LinearFunctions,
        noise: np.ndarray,
        mean: np.ndarray,
        sd: np.ndarray,
        tail: float,
    ) -> np.ndarray:
        """Both ends in sds from the mean, a row for each; NaN where the steps did not settle."""
        scaled = np.column_stack([points.slopes, points.base - mean]) / sd[:, None]
        inputs = np.vstack([scaled.T, (points.leverage + noise) / sd**2])
        scores = special.ndtri([[tail], [1 - tail]])
        ends = _step(self._pilot, inputs, np.tile(scores, len(sd)), scores)[0]
        ends, rows = np.where(np.isfinite(ends), ends, scores), np.arange(len(sd))
        for _ in range(_MAX_PASSES):
            ends[:, rows], error = _step(self._forms, inputs[:, rows], ends[:, rows], scores)
            if not len(rows := rows[~(error < _TOLERANCE).all(axis=0)]):
                break
        ends[:, rows] = np.nan
        return ends


def _step(
    forms: _Forms, inputs: np.ndarray, ends: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Better ends, in the mixture's own sds from its own mean, and how far off they may be."""
    count = ends.shape[1]
    blocks = aligned(-(-count // _BLOCK), len(inputs), _BLOCK)
    sums = np.zeros((len(blocks), 10, _BLOCK), np.float32)
    blocks[:], sums[:, :2] = _in_blocks(inputs), _in_blocks(ends)
    _add_components(*forms, blocks, aligned(2, _BLOCK), sums.reshape(len(blocks), -1))
    sums = sums.transpose(1, 0, 2).reshape(10, -1)[2:8, :count].astype(float)

    found, mean, sd = special.ndtri(0.5 + sums[:2]), sums[4], np.sqrt(sums[5] - sums[4] ** 2)
    slope = sums[2:4] * np.sqrt(2 * np.pi) * np.exp(found**2 / 2)
    step = np.where(slope > 0, (scores - found) / slope, np.nan)
    # A tangent unlike the secant from the mean shows that the scores bend.
    bend = 0.1 + np.abs(slope * (ends - mean) / found - 1)
    error = np.maximum(step**2, (scores - found) ** 2) * bend
    return (ends + np.clip(step, -1, 1) - mean) / sd, error


def _in_blocks(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % _BLOCK)], constant_values=1)
    return padded.reshape(len(values), -1, _BLOCK).transpose(1, 0, 2)


def _forms_of(mixture: Mixture) -> _Forms:
    counts, lengths, columns, values = [], [], [], []
    for batch in mixture.batches:
        forms = np.concatenate([batch.means[:, None], batch.roots.transpose(0, 2, 1)], axis=1)
        used = forms != 0
        counts.append(np.full(len(forms), forms.shape[1]))
        lengths.append(used.sum(axis=2).ravel())
        columns.append(np.broadcast_to(batch.columns[:, None], forms.shape)[used])
        values.append(forms[used])
    return _Forms(
        np.cumsum(np.concatenate([[0], *counts])).astype(np.uint64),
        np.cumsum(np.concatenate([[0], *lengths])).astype(np.uint64),
        np.concatenate(columns).astype(np.uint32),
        np.concatenate(values),
        np.column_stack([mixture.weights, mixture.scale, mixture.inflation]),
        np.ascontiguousarray(_series(mixture.dof) * mixture.weights[:, None], np.float32),
    )


def _series(dof: np.ndarray) -> np.ndarray:
    """By least squares at Chebyshev's nodes."""
    dofs, which = np.unique(dof, return_inverse=True)
    u, powers = np.cos((np.arange(48) + 0.5) * np.pi / 96)[:, None], 2 * np.arange(_POWERS) + 1
    cdfs = t_cdf(u * np.sqrt(_BEND / (1 - u**2)), dofs) - 0.5
    series = np.linalg.lstsq(u**powers, cdfs, rcond=None)[0].T
    return np.hstack([series, series * powers])[which]


@kernel
def _add_components(
    of_component: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    constants: np.ndarray,
    series: np.ndarray,
    blocks: np.ndarray,
    work: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum the cdf less one half and the density at both ends, and the first two moments.

    A block's rows are its points' slopes, then their base and their leverage. Its `sums` start
    with the two ends, and end with two rows of scratch.
    Columns may be nearly collinear, so the projection keeps double precision.
    """
    base = blocks.shape[1] - 2
    for number in range(len(blocks)):
        block, total = blocks[number], sums[number]
        for j in range(len(constants)):
            for form in range(of_component[j], of_component[j + 1]):
                is_mean = form == of_component[j]
                for lane in range(0, _BLOCK, 2 * WIDTH):
                    left, right = load(block, base, lane), load(block, base, lane + WIDTH)
                    if not is_mean:
                        left = right = left * 0.0
                    for entry in range(starts[form], starts[form + 1]):
                        left = left + values[entry] * load(block, columns[entry], lane)
                        right = right + values[entry] * load(block, columns[entry], lane + WIDTH)
                    if is_mean:
                        store(work, 0, lane, left)
                        store(work, 0, lane + WIDTH, right)
                        left, right = (
                            load(block, base + 1, lane),
                            load(block, base + 1, lane + WIDTH),
                        )
                    else:
                        left = left * left + load(work, 1, lane)
                        right = right * right + load(work, 1, lane + WIDTH)
                    store(work, 1, lane, left)
                    store(work, 1, lane + WIDTH, right)
            weight, inflation = np.float32(constants[j, 0]), np.float32(constants[j, 2])
            scale, terms = constants[j, 1], series[j]
            # With no doubles in it, the next loop gets twice the lanes.
            for i in range(_BLOCK):
                total[i + 8 * _BLOCK], total[i + 9 * _BLOCK] = work[0, i], work[1, i] * scale
            # Places at fixed distances let the compiler see that the sums do not overlap.
            for i in range(_BLOCK):
                centre, square = total[i + 8 * _BLOCK], total[i + 9 * _BLOCK]
                low, low_pdf = _cdf_and_pdf(total[i] - centre, square, terms)
                high, high_pdf = _cdf_and_pdf(total[i + _BLOCK] - centre, square, terms)
                total[i + 2 * _BLOCK] += low
                total[i + 3 * _BLOCK] += high
                total[i + 4 * _BLOCK] += low_pdf
                total[i + 5 * _BLOCK] += high_pdf
                total[i + 6 * _BLOCK] += weight * centre
                total[i + 7 * _BLOCK] += weight * (centre * centre + square * inflation)


@inlined
def _cdf_and_pdf(gap: np.float32, square: np.float32, terms: np.ndarray) -> tuple:
    bent = np.float32(_BEND) * square
    inverse = np.float32(1) / np.sqrt(gap * gap + bent)
    u = gap * inverse
    cdf, slope = terms[_POWERS - 1], terms[2 * _POWERS - 1]
    for power in range(_POWERS - 2, -1, -1):
        cdf, slope = cdf * (u * u) + terms[power], slope * (u * u) + terms[_POWERS + power]
    return cdf * u, slope * bent * inverse * inverse * inverse
