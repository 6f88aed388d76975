"""Bayesian variable selection and model averaging for regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesvs.exceptions import ConvergenceWarning, DataError, DataWarning, FormulaError

if TYPE_CHECKING:
    from bayesvs import datasets, priors, simulation, theory
    from bayesvs.model import BayesVarSel, load
    from bayesvs.results.journal import summary_col
    from bayesvs.results.results import BayesVarSelResults

__version__ = "0.2.0"
__all__ = [
    "BayesVarSel",
    "BayesVarSelResults",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "FormulaError",
    "datasets",
    "load",
    "priors",
    "simulation",
    "summary_col",
    "theory",
]


def __getattr__(name: str) -> Any:
    """Import pandas, Numba and the rest only when something needs them."""
    if name in ("datasets", "priors", "simulation", "sklearn", "theory"):
        return import_module(f"bayesvs.{name}")
    if name in __all__:
        module = "results.journal" if name == "summary_col" else "model"
        return getattr(import_module(f"bayesvs.{module}"), name)
    raise AttributeError(f"module 'bayesvs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
