"""Bayesian variable selection and model averaging for linear regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesvs.exceptions import ConvergenceWarning, DataError, DataWarning, FormulaError

if TYPE_CHECKING:
    from bayesvs import datasets, priors, simulation, theory
    from bayesvs.model import BayesVarSel, load
    from bayesvs.results.results import BayesVarSelResults

__version__ = "0.1.0"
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
    "theory",
]


def __getattr__(name: str) -> Any:
    """Import pandas, Numba and the rest only when something needs them."""
    if name in ("datasets", "priors", "simulation", "theory"):
        return import_module(f"bayesvs.{name}")
    if name in __all__:
        return getattr(import_module("bayesvs.model"), name)
    raise AttributeError(f"module 'bayesvs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
