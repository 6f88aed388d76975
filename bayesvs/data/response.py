"""The response as its family needs it, and the checks of weights and exposure."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesvs.data.columns import (
    Factor,
    Values,
    check_finite,
    describe_rows,
    is_number_text,
    require_numbers,
)
from bayesvs.data.groups import MANY_LEVELS
from bayesvs.exceptions import DataError, FormulaError
from bayesvs.families import Family
from bayesvs.formula.syntax import as_typed

_ROWS_PER_LEVEL = 10


def read_response(
    parts: Sequence[Values], name: str, family: Family | None, index: pd.Index
) -> tuple[np.ndarray, np.ndarray | None]:
    """A private copy of the response, and the trials of which it is a share."""
    matrix = np.column_stack([_as_numbers(part, name) for part in parts])
    is_binomial = family is not None and family.is_binomial
    if matrix.shape[1] > 1 + is_binomial:
        raise FormulaError(
            f"The response {name!r} has several columns. Fit one at a time; or, if they are "
            "successes and failures, give those two with family='logit' or 'probit'."
        )
    endog, trials = split_trials(matrix, name, index)
    if family:
        family.check_response(name, endog)
    if endog.min() == endog.max():
        rows = f"all {len(endog):,} rows" if len(endog) > 1 else "the only row"
        raise DataError(
            f"The response {name!r} is constant: {endog[0]:g} in {rows} in use, so there is "
            "nothing to explain. Check the column, the subset and the rows that were dropped."
        )
    return endog, trials


def split_trials(
    matrix: np.ndarray, name: str, index: pd.Index
) -> tuple[np.ndarray, np.ndarray | None]:
    """One column as it is; successes and failures as the share of successes, and their sum."""
    if matrix.shape[1] == 1:
        return matrix[:, 0], None
    if (negative := (matrix < 0).any(axis=1)).any():
        raise DataError(
            f"The response {name!r} has a negative count in {describe_rows(index[negative])}. "
            "Its columns are the successes and the failures, as in cbind(wins, games - wins)."
        )
    trials = matrix.sum(axis=1)
    return matrix[:, 0] / np.where(trials > 0, trials, np.nan), trials


def _as_numbers(values: Values, name: str) -> np.ndarray:
    if not isinstance(values, Factor) or all(isinstance(level, bool) for level in values.levels):
        return require_numbers(values, name, "the response")
    levels = values.used_levels()
    is_text = values.origin == "text"
    if values.origin == "dates" or (is_text and any(map(is_number_text, levels))):
        return require_numbers(values, name, "the response")
    inner = found[1] if (found := re.fullmatch(r"C\((\w+)\)", name)) else name
    event = f"I({inner if inner.endswith(')') else as_typed(inner)} == {levels[-1]!r})"
    if len(levels) == 2:
        raise DataError(
            f"The response {name!r} has the two levels {levels[0]!r} and {levels[1]!r}. Say which "
            f'is the event, as in "{event} ~ ..." or, with arrays, endog == {levels[-1]!r}. For a '
            "binary model, pass family='logit' or 'probit'."
        )
    if is_text:
        raise DataError(
            f"{name!r} holds text, such as {levels[0]!r}, but the response must be numeric. For "
            f'the chance of one level, write "{event} ~ ...".'
        )
    return require_numbers(values, name, "the response")


def check_rows_per_level(
    terms: Mapping[str, np.ndarray], known_levels: Mapping[str, int], n_trials: float
) -> None:
    """Refuse a binary response's fixed effects if they would bias it, given each term's columns."""
    for name, columns in terms.items():
        levels, most = known_levels.get(name, 0), columns.shape[1] + 1
        if not levels and most >= MANY_LEVELS and n_trials < _ROWS_PER_LEVEL * most:
            # However it is coded, a factor has at most one more kind of row than it has columns.
            distinct = pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).nunique()
            levels = distinct if distinct <= most < len(columns) else 0
        if levels >= MANY_LEVELS and (each := n_trials / levels) < _ROWS_PER_LEVEL:
            raise DataError(
                f"The fixed effects {name!r} have {each:.1f} rows to a level. With under "
                "ten, they bias the coefficients of a logit or probit away from zero. Fit a "
                "linear probability model: leave family out, and pass them as absorb=."
            )


def check_exposure(exposure: np.ndarray, name: str, index: pd.Index) -> None:
    if (wrong := exposure <= 0).any():
        raise DataError(
            f"The exposure {name!r} is not positive in {describe_rows(index[wrong])}. It is the "
            "time or size at risk, before any log. Leave those rows out, or pass a log as offset=."
        )


def check_weights(weights: np.ndarray, name: str, index: pd.Index) -> None:
    check_finite(weights, name, index)
    if (negative := weights < 0).any():
        raise DataError(
            f"{name!r} is negative in {describe_rows(index[negative])}. Weights are precisions: "
            "make each positive, or zero to leave its row out."
        )
