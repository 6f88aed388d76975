"""Bayesian variable selection and model averaging for linear regression."""

from bayesvs.exceptions import ConvergenceWarning, DataError, DataWarning, FormulaError

__version__ = "0.1.0"
__all__ = ["ConvergenceWarning", "DataError", "DataWarning", "FormulaError"]
