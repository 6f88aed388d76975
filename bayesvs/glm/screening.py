"""The posterior from true fits: of every model, or of those that the surrogate says matter.

Screening fits model M with a known chance p. With w its true weight and s the surrogate's, a sum
over all models is the surrogate's exact sum, plus the fitted models' sum of ``(w - s) / p``.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesvs.glm.models import all_models
from bayesvs.glm.surrogate import Surrogate, Target, calibrated_surrogate
from bayesvs.linear.enumeration.engine import enumerate_models
from bayesvs.search import bits
from bayesvs.search.mixture import thin
from bayesvs.search.posterior import Posterior, Sample, bounded_joint
from bayesvs.search.space import NO_MODEL

#: The standard error of an inclusion probability at which screening stops.
TARGET_ERROR = 3e-5
# Chances follow this power of s, which keeps a model that s underrates from swamping the sum.
_POWER = 0.75
_PILOT, _FIRST_FITS = 128, 512
_FRAMES = 2**13, 2**16
# In multiplications: a hundredth of a second, and about a minute.
_FIRST_WORK, _MAX_WORK = 1e8, 6e11
_GUARDED = 16
_KEPT = 2**14
# Lighter models than this stand for one another in the sample.
_LIGHT = 2e-5


def fit_every_model(target: Target, n_top: int, joint: bool) -> Posterior:
    models, space = all_models(target.space), target.space
    log_weights = np.empty(len(models))
    step = 2**16
    with target.workers.bar("Fitting") as report:
        for start in range(0, len(models), step):
            part = models[start : start + step]
            target.evidence.fitter.deviances(
                part,
                target.workers,
                lambda count, start=start: report((start + count) / len(models)),  # type: ignore[misc]
            )
            log_weights[start : start + step] = target.log_weights(part)
    log_total = special.logsumexp(log_weights) if len(models) else -np.inf
    if log_total == -np.inf:
        raise ValueError(NO_MODEL)
    probs = np.exp(log_weights - log_total)
    order = bits.best_first(log_weights)[:n_top]
    rows, shares = thin(probs * (probs > 1e-15), _KEPT)
    inclusion, size_probs, pairs = _sums(models, probs, space.n_terms, joint)
    return Posterior(
        method="enumerate",
        inclusion=np.minimum(inclusion, 1.0),
        size_probs=size_probs,
        entropy=float(special.entr(probs).sum()),
        log_evidence=float(log_total),
        top_models=models[order],
        top_log_probs=np.minimum(log_weights[order] - log_total, 0.0),
        sample=Sample.of(models[rows], shares),
        joint=np.minimum(pairs, 1.0) if joint else None,
    )


def _sums(
    models: np.ndarray, weights: np.ndarray, n_terms: int, joint: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weight by term, by size, and if asked by pair of terms."""
    by_term, by_size = np.zeros(n_terms), np.zeros(n_terms + 1)
    by_pair, step = np.zeros((n_terms * joint,) * 2), max(1, 2**21 // n_terms)
    for start in range(0, len(models), step):
        held = bits.unpack(models[start : start + step], n_terms)
        part = weights[start : start + step]
        by_term += part @ held
        by_size += np.bincount(held.sum(axis=1), part, minlength=n_terms + 1)
        if joint:
            by_pair += held.T * part @ held
    return by_term, by_size, by_pair


class _Fitted(NamedTuple):
    """The models that were fitted, best first, and the estimate that they give.

    Weights are shares of the estimated total, of which the whole surrogate has `scale`.
    """

    models: np.ndarray
    log_probs: np.ndarray
    log_rough: np.ndarray  # under the surrogate alone
    chances: np.ndarray
    scale: float
    log_total: float
    inclusion: np.ndarray
    errors: np.ndarray


def screen(target: Target, count: int, n_top: int, joint: bool) -> Posterior:
    """Fit more and more models, until every inclusion probability is known to `TARGET_ERROR`."""
    workers, fitter = target.workers, target.evidence.fitter

    def walk(surrogate: Surrogate, size: int, joint: bool = False) -> Posterior:
        return enumerate_models(
            *surrogate, count, workers, joint=joint, moments=False, sample_size=size
        )

    def draw(surrogate: Surrogate) -> Sample:
        return walk(surrogate.tempered(_POWER), 2 * _PILOT).sample.thinned(_PILOT)

    surrogate, peaks = calibrated_surrogate(target, draw)
    rough = walk(surrogate, _PILOT, joint)
    work = fitter.work(rough.inclusion @ fitter.design.widths)
    screening = _Screening(target, surrogate, rough, peaks)
    size, power = max(_FIRST_FITS, int(_FIRST_WORK / work), n_top), _POWER
    with workers.bar("Screening") as report:
        for frame_size in _FRAMES:
            frame = walk(surrogate.tempered(power), frame_size)
            # A sharp surrogate is flattened, until enough of what it rules out has a fair chance.
            while len(frame.sample.weights) < min(2 * _FIRST_FITS, count / 4) and power > 0.05:
                frame = walk(surrogate.tempered(power := power / 2), frame_size)
            while True:
                fitted = screening.guarded(frame, power, size)
                excess = fitted.errors.max() / TARGET_ERROR
                if excess < 1 or size * work >= _MAX_WORK:
                    return screening.posterior(fitted, n_top, joint)
                if size >= len(frame.sample.weights):
                    break
                report(1 / excess)
                size = int(size * np.clip(excess**0.3, 1.3, 2))
    return screening.posterior(fitted, n_top, joint)


class _Screening:
    """`rough` is the surrogate's exact posterior, and the `certain` models are always fitted."""

    def __init__(
        self, target: Target, surrogate: Surrogate, rough: Posterior, peaks: np.ndarray
    ) -> None:
        self.target, self.surrogate, self.rough = target, surrogate, rough
        best = np.vstack([peaks, rough.top_models[:_GUARDED]])
        self.certain = bits.unique(np.vstack([best, bits.neighbours(best, target.space.n_terms)]))
        self._known, self._values = self.certain[:0], np.empty((2, 0))

    def guarded(self, frame: Posterior, power: float, size: int) -> _Fitted:
        """Fit `size` of the models that a tempered surrogate sampled, and some for safety.

        The error cannot see a region that the surrogate all but rules out. So the neighbours of
        the best models are fitted too, and those of any that it underrates a hundredfold.
        """
        models, weights, _ = frame.sample
        # Priority sampling, from a fixed seed so that a fit is the same on every run.
        priorities = weights / (1 - np.random.default_rng(0).random(len(weights)))
        step = np.partition(priorities, -size - 1)[-size - 1] if size < len(weights) else 0.0
        models, weights = models[priorities > step], np.maximum(weights, step)[priorities > step]
        while True:
            fitted = self._estimate(models, np.log(weights) + frame.log_evidence, power)
            is_underrated = fitted.log_probs > np.maximum(fitted.log_rough + np.log(100), -16)
            is_underrated[:_GUARDED] = True
            near = bits.neighbours(fitted.models[is_underrated], self.target.space.n_terms)
            certain = bits.unique(np.vstack([self.certain, near]))
            if len(certain) == len(self.certain) or len(certain) > 2 * _FRAMES[-1]:
                return fitted
            self.certain = certain

    def _log_weights(self, models: np.ndarray) -> np.ndarray:
        """Each model's true log weight, and under it the surrogate's."""
        if len(new := models[bits.find(models, self._known) < 0]):
            values = np.tile(self.target.log_weights(new), (2, 1))
            allowed = values[0] > -np.inf
            values[1, allowed] = self.surrogate.log_weights(new[allowed])
            self._known = np.vstack([self._known, new])
            self._values = np.hstack([self._values, values])
        return self._values[:, bits.find(models, self._known)]

    def _estimate(self, sampled: np.ndarray, log_stands_for: np.ndarray, power: float) -> _Fitted:
        """`log_stands_for` is each sampled model's tempered weight over its chance."""
        rough, models = self.rough, np.vstack([self.certain, sampled])
        firsts = bits.distinct(models)[0]
        log_weights, log_rough = self._log_weights(models[firsts])
        order = bits.best_first(log_weights)
        rows, log_weights, log_rough = firsts[order], log_weights[order], log_rough[order]
        models, peak = models[rows], log_weights[0]
        log_stands_for = np.append(np.full(len(self.certain), -np.inf), log_stands_for)
        log_chances = power * log_rough - log_stands_for[rows]
        # Thinning blurs the weights of the heaviest models a little, though it keeps them all.
        chances = np.exp(np.where(log_chances < -0.01, log_chances, 0.0))
        log_rough = log_rough - rough.log_evidence
        w, s = np.exp(log_weights - peak), np.exp(log_rough)

        # The multiple of s that leaves the least variance, short of magnifying rounding errors.
        leverage = s * (1 + 1e-9 - chances) / chances**2
        scale = min(leverage @ w / max(leverage @ s, 1e-300), 100 * w.sum())
        gaps = (w - scale * s) / chances
        total = max(scale + gaps.sum(), w.sum())
        held = bits.unpack(models, len(rough.inclusion))
        inclusion = (scale * rough.inclusion + gaps @ held) / (scale + gaps.sum())
        inclusion = np.clip(inclusion, w @ held / total, 1 - w @ ~held / total)
        errors = np.sqrt((1 - chances) * gaps**2 @ (held - inclusion) ** 2) / total
        log_total = peak + np.log(total)
        return _Fitted(
            models,
            log_weights - log_total,
            log_rough,
            chances,
            scale / total,
            log_total,
            inclusion,
            errors,
        )

    def posterior(self, fitted: _Fitted, n_top: int, joint: bool) -> Posterior:
        rough, scale, chances = self.rough, fitted.scale, fitted.chances
        w, s = np.exp(fitted.log_probs), scale * np.exp(fitted.log_rough)
        inclusion = np.clip(fitted.inclusion, 0.0, 1.0)
        _, by_size, by_pair = _sums(fitted.models, (w - s) / chances, len(inclusion), joint)
        size_probs = np.maximum(scale * rough.size_probs + by_size, 0.0)
        entropy = scale * rough.entropy + special.entr(scale)
        entropy += np.sum((special.entr(w) - special.entr(s)) / chances)
        pairs = None
        if rough.joint is not None:
            pairs = bounded_joint(scale * rough.joint + by_pair, inclusion)
        return Posterior(
            method="screened",
            inclusion=inclusion,
            size_probs=size_probs / size_probs.sum(),
            entropy=float(max(entropy, 0.0)),
            log_evidence=float(fitted.log_total),
            top_models=fitted.models[:n_top],
            top_log_probs=fitted.log_probs[:n_top],
            sample=_matching(fitted.models, w, chances, inclusion),
            joint=pairs,
            screening_error=fitted.errors,
        )


def _matching(
    models: np.ndarray, probs: np.ndarray, chances: np.ndarray, inclusion: np.ndarray
) -> Sample:
    """Each model stands for itself and for unfitted ones, so that all together meet `inclusion`."""
    # Each model that is kept costs a fit with its Hessian, and the lightest matter little.
    count = np.minimum(probs / chances / _LIGHT, 1).sum()
    rows, weights = thin(probs / chances, max(int(count), _FIRST_FITS))
    models, probs = models[rows], probs[rows]
    held = np.column_stack([np.ones(len(models)), bits.unpack(models, len(inclusion))])
    others = np.maximum(weights - probs, 0.0)
    missing = np.append(1.0, inclusion) - (probs + others) @ held
    factors = np.linalg.lstsq(held.T * others @ held, missing, rcond=1e-6)[0]
    weights = probs + others * np.clip(1 + held @ factors, 0.0, 4.0)
    return Sample.of(models[weights > 1e-12], weights[weights > 1e-12])
