"""Recognise a prior whose evidence is cheaper to work out than to look up."""

from typing import NamedTuple

import numpy as np

from bayesvs.linear.evidence import EXACT_ERROR, LinearEvidence

_LOG_ERROR = 1e-15  # of the kernels' logarithm
_CHECKS = 32


class ConjugateForm(NamedTuple):
    """``log_marginal(k, q) = levels[k] + slopes[k] h(1 - s + s q)``, for the fixed shrinkage s.

    h is the log, unless the error variance is known. Where no such form `holds`, levels are 0.
    """

    holds: bool
    takes_log: bool
    levels: np.ndarray
    slopes: np.ndarray


def conjugate_form(
    evidence: LinearEvidence, ks: np.ndarray, shrinkage: float | None
) -> ConjugateForm:
    """The form, if it gives the prior's own values to within `EXACT_ERROR` over the range of q."""
    takes_log, (levels, slopes) = evidence.known_variance is None, np.zeros((2, ks[-1] + 1))
    if shrinkage is None or evidence.min_q > 0.999:
        return ConjugateForm(False, takes_log, levels, slopes)
    k, q = np.meshgrid(ks, np.geomspace(1, evidence.min_q, _CHECKS), indexing="ij")
    values = evidence.prior.log_marginal(evidence.design, k.ravel(), q.ravel()).reshape(q.shape)
    h = np.log(1 - shrinkage + shrinkage * q) if takes_log else 1 - shrinkage + shrinkage * q
    with np.errstate(all="ignore"):
        slope = (values[:, -1:] - values[:, :1]) / (h[:, -1:] - h[:, :1])
        level = values[:, :1] - slope * h[:, :1]
        misfit = np.abs(level + slope * h - values) + _LOG_ERROR * np.abs(slope)
    if holds := bool(misfit.max() < EXACT_ERROR):
        levels[ks], slopes[ks] = level[:, 0], slope[:, 0]
    return ConjugateForm(holds, takes_log, levels, slopes)
