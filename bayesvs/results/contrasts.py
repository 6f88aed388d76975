"""Linear combinations of the coefficients, in the notation of statsmodels' ``t_test``."""

import re
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesvs.exceptions import FormulaError, did_you_mean
from bayesvs.results.coefficients import Coefficients
from bayesvs.results.effects import ESTIMATE_COLUMNS


def contrast_table(coefficients: Coefficients, hypotheses: Any, alpha: float) -> pd.DataFrame:
    reported = coefficients.design.reported_columns
    names = coefficients.names[reported].tolist()
    matrix, constants, labels = _read(hypotheses, names)
    weights = np.zeros((len(matrix), len(coefficients.names)))
    weights[:, reported] = matrix
    points = coefficients.at_combinations(weights)
    values = coefficients.summarize(points, alpha)
    above, nonzero = values[4:]
    if (moved := (constants != 0) & (nonzero > 0)).any():
        above[moved] = coefficients.slab_above(points.take(moved), constants[moved])
    values[[0, 2, 3]] -= constants
    values[4:] = above * nonzero + (1 - nonzero) * (constants < 0), (1 - nonzero) * (constants == 0)
    values[1:, weights[:, coefficients.problem.columns_without_errors].any(axis=1)] = np.nan
    return pd.DataFrame(values.T, labels, [*ESTIMATE_COLUMNS, "prob_positive", "prob_zero"])


def _read(hypotheses: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The weights and the constant to subtract for each combination, and their labels."""
    if isinstance(hypotheses, pd.Series | pd.DataFrame):
        table = hypotheses.to_frame().T if isinstance(hypotheses, pd.Series) else hypotheses
        for unknown in table.columns.difference(names):
            raise FormulaError(
                f"There is no coefficient {unknown!r}.{did_you_mean(unknown, names)}"
            )
        hypotheses = table.reindex(columns=names, fill_value=0.0).to_numpy()
    elif isinstance(hypotheses, str):
        hypotheses = _respelled(hypotheses, names)
    elif isinstance(hypotheses, list) and all(isinstance(text, str) for text in hypotheses):
        hypotheses = [_respelled(text, names) for text in hypotheses]
    try:
        constraint = patsy.DesignInfo(names).linear_constraint(hypotheses)
    except (patsy.PatsyError, ValueError, TypeError) as error:
        raise FormulaError(_complaint(hypotheses, names, error)) from None
    matrix, constants = constraint.coefs, constraint.constants[:, 0]
    if not (np.isfinite(matrix).all() and np.isfinite(constants).all()):
        raise FormulaError("A contrast's weights must be finite numbers.")
    labels = [_label(row, constant, names) for row, constant in zip(matrix, constants, strict=True)]
    return matrix, constants, labels


def _respelled(text: str, names: list[str]) -> str:
    """With each call spaced as in `names`, so that patsy's ``I(x ** 2)`` finds ``I(x^2)``."""
    if not text.strip():
        raise FormulaError(f"A contrast is empty. Write one such as {names[-1]!r}.")
    for name in (name for name in names if "(" in name and name not in text):
        tokens = re.findall(r"\*\*|\w+|\S", name)
        parts = (r"(?:\^|\*\*)" if token in ("^", "**") else re.escape(token) for token in tokens)
        for found in re.findall(r"(?<![\w.])" + r"\s*".join(parts), text):
            text = text if found in names else text.replace(found, name)
    return text


def _complaint(hypotheses: Any, names: list[str], error: Exception) -> str:
    origin, cause = getattr(error, "origin", None), getattr(error, "message", str(error))
    if origin is not None:
        # patsy knows only the right names, and stops somewhere inside a wrong one.
        for word in re.finditer(r"[^\W\d][\w.]*(\(.*?\))?(\[.*?\])?", origin.code):
            if word.start() <= origin.start < word.end() and word[0] not in names:
                return f"There is no coefficient {word[0]!r}.{did_you_mean(word[0], names)}"
    return (
        f"The contrast {hypotheses!r} cannot be read: {cause}. Write sums of the names in params, "
        f"as in {f'2*{names[-1]} - {names[0]}'!r}, or give a weight for each of the {len(names)}."
    )


def _label(weights: np.ndarray, constant: float, names: list[str]) -> str:
    """As in ``a - 2*b - 1``, with what is added first."""
    parts = [
        (weights[j], names[j] if abs(weights[j]) == 1 else f"{abs(weights[j]):g}*{names[j]}")
        for j in sorted(np.flatnonzero(weights), key=lambda j: weights[j] < 0)
    ]
    parts += [(-constant, f"{abs(constant):g}")] * bool(constant)
    text = " ".join(f"{'-' if sign < 0 else '+'} {part}" for sign, part in parts)
    return f"-{text[2:]}" if text.startswith("-") else text[2:] or "0"
