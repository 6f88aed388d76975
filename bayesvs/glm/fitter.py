"""The maximum likelihood fit of any of a design's models."""

from collections.abc import Callable, Iterator

import numpy as np

from bayesvs.design.design import Design
from bayesvs.design.triangular import triangular
from bayesvs.exceptions import quoted
from bayesvs.glm.baseline import Baseline, require_converged
from bayesvs.glm.likelihood import NewtonFit, NewtonFits, as_vectors, run_kernel
from bayesvs.glm.newton_kernel import NewtonProblem
from bayesvs.search import bits
from bayesvs.search.workers import Workers

# Newton's last step is counted without being tried, so a deviance is good to well under this.
_TOLERANCE = 2e-5
# In multiplications: some tens of milliseconds, which keeps Ctrl-C prompt.
_TASK_WORK = 3e8
_MAX_REMEMBERED = 2**19
SERIAL = Workers(n_jobs=1, progress=False)


class Fitter:
    """Fits models, and remembers their deviances. A result never depends on earlier calls."""

    def __init__(self, design: Design, baseline: Baseline) -> None:
        self.design, self.baseline = design, baseline
        null = baseline.null
        at_null = baseline.likelihood.newton_problem(null.eta, null.deviance, baseline.x[:0])
        self._problem = at_null._replace(
            x=as_vectors(baseline.x),
            n_flat=design.n_flat,
            starts=design.starts.astype(np.int64),
            expansion=as_vectors(self.expansion(baseline.reference.eta).T),
            damping=0.0,
        )
        self._known: dict[bytes, float] = {}
        self._dependent: set[bytes] = set()

    def expansion(self, eta: np.ndarray) -> np.ndarray:
        """The triangular ``[R u]`` for which the deviance near `eta` is ``|u - R b|^2`` + const."""
        x = self.baseline.x
        _, roots, residuals = self.baseline.likelihood.at(eta)
        response = roots * (eta - self.baseline.null.eta) + residuals
        return triangular(np.vstack([x * roots, response]).T)[: len(x)]

    def widths(self, models: np.ndarray) -> np.ndarray:
        """Each model's number of candidate columns."""
        return bits.unpack(models, len(self.design.terms)) @ self.design.widths

    def work(self, k: float) -> float:
        """About the multiplications in one fit with k candidate columns."""
        width = k + self.design.n_flat
        return (self.design.nobs + 100) * (120 + 8 * width + width**2 / 4)

    def deviances(
        self,
        models: np.ndarray,
        workers: Workers = SERIAL,
        report: Callable[[int], None] = lambda count: None,
    ) -> np.ndarray:
        """Over any dispersion. A model with dependent columns has that of their span."""
        keys = _keys(models)
        if len(self._known) > _MAX_REMEMBERED:
            self._known = {}
        known = self._known
        new = {key: row for row, key in enumerate(keys) if key not in known}
        if new:
            wanted, found = models[list(new.values())], []
            for fits in self._fit(wanted, workers, False):
                found += fits.deviances.tolist()
                report(len(found))
            known.update(zip(new, found, strict=True))
        return np.array([known[key] for key in keys])

    def are_dependent(self, models: np.ndarray) -> np.ndarray:
        """Of models that have been fitted: whether their columns are linearly dependent."""
        if not self._dependent:
            return np.zeros(len(models), dtype=bool)
        return np.array([key in self._dependent for key in _keys(models)], dtype=bool)

    def fits(self, models: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, NewtonFits]]:
        """Models of equal width: their rows, their candidate columns, and their whole fits."""
        ks, columns = self.widths(models), self.design.columns_of(bits.members(models)[1])
        firsts = np.cumsum(ks) - ks
        for k in np.unique(ks):
            same = np.flatnonzero(ks == k)
            parts = zip(*self._fit(models[same], SERIAL, True), strict=True)
            own = columns[firsts[same, None] + np.arange(k)]
            yield same, own, NewtonFits(*map(np.concatenate, parts))

    def mean_eta(self, models: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean of the models' fitted linear predictors."""
        k0 = self.design.n_flat
        mean = np.zeros(len(self.baseline.x))
        for rows, columns, fits in self.fits(models):
            weighted = weights[rows, None] * fits.coefficients
            mean[:k0] += weighted[:, :k0].sum(axis=0)
            np.add.at(mean, k0 + columns, weighted[:, k0:])
        return self.baseline.null.eta + mean @ self.baseline.x

    def _fit(self, models: np.ndarray, workers: Workers, in_full: bool) -> Iterator[NewtonFits]:
        k = int(self.widths(models).max())
        step = max(1, int(_TASK_WORK / self.work(k)))
        parts = [models[start : start + step] for start in range(0, len(models), step)]
        tasks = [(self._problem, part, self.design.n_flat + k, in_full) for part in parts]
        results = (workers if len(tasks) > 1 else SERIAL).map(_fit_batch, tasks)
        for part, fits in zip(parts, results, strict=True):
            for row in np.flatnonzero(~np.isfinite(fits.deviances)):
                fit = self._fit_carefully(part[row])
                fits.deviances[row] = fit.deviance
                if in_full:
                    fits.coefficients[row], fits.factors[row] = fit.coefficients, fit.factor
            yield fits

    def _fit_carefully(self, model: np.ndarray) -> NewtonFit:
        design, baseline = self.design, self.baseline
        terms = bits.terms_in(model)
        columns = design.columns_of(terms)
        sound = design.independent(columns)
        if len(sound) < len(columns):
            self._dependent.add(model.tobytes())
        x = baseline.x[np.append(np.arange(design.n_flat), design.n_flat + columns[sound])]
        fit = baseline.likelihood.fit(x, baseline.null.eta)
        return require_converged(design, fit, quoted(design.terms[term] for term in terms))


def _keys(models: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(models).view(f"V{8 * models.shape[1]}").ravel().tolist()


def _fit_batch(problem: NewtonProblem, models: np.ndarray, width: int, in_full: bool) -> NewtonFits:
    return run_kernel(problem, models, width, _TOLERANCE / 10 if in_full else _TOLERANCE, in_full)[
        0
    ]
