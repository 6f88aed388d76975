"""How a patsy matrix changes with its treatment, through every term that uses it.

What patsy knows cannot be saved, so this is worked out once and kept among the source values.
"""

import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy

from bayesvs.data.coding import nearest_rows
from bayesvs.data.sources import slope_steps, treatment_key
from bayesvs.data.variables import Variables

_AS_FACTOR = re.compile(r"C\(([^,]+?)(,.*)?\)")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?![\w(.=\[])")  # but no function, keyword or frame
_QUOTED = re.compile(r"""Q\(["'](.*)["']\)""")
#: Each patsy factor's columns of numbers, or the codes of its levels.
_Values = dict[Any, np.ndarray]


def moved_columns(variables: Variables, info: patsy.DesignInfo) -> dict[str, np.ndarray]:
    """Each column that moves with the treatment, under its `treatment_key`; none if it is alone.

    Each row has the column's value without the treatment, and then its rise for a unit of each of
    the treatment's own columns. They are NaN if the matrix lacks what that needs.
    """
    terms = {term.name(): term for term in info.terms}
    if (own := terms.get(variables.treatment)) is None:
        return {}
    matrix = {term.name: variables.exog[:, term.span] for term in variables.all_terms}
    rebuilder = _Rebuilder(info, own, matrix)
    names = [name for term in rebuilder.terms for name in info.column_names[info.slice(term)]]
    width = matrix[own.name()].shape[1]
    is_basis = width > 1 and any(
        (info.factor_infos[f].num_columns or 1) > 1 and f.name().endswith(")") for f in own.factors
    )
    if len(rebuilder.terms) == 1 and not is_basis:
        return {}
    try:
        with np.errstate(all="ignore"):
            changes = np.stack(rebuilder.changes(), axis=2)
    except (LookupError, ValueError, NotImplementedError, patsy.PatsyError):
        changes = np.full((len(variables.endog), len(names), 1 + width), np.nan)
    return {treatment_key(name): changes[:, place] for place, name in enumerate(names)}


def _variable(factor: Any) -> str:
    """The name of the data's column that a factor is; or, for a transform, its code."""
    code = factor.name()
    for wrapper in _AS_FACTOR, _QUOTED:
        code = found[1] if (found := wrapper.fullmatch(code)) else code
    return code


def _mentions(factor: Any, code: str) -> bool:
    return bool(re.search(rf"(?<![\w.]){re.escape(code)}(?![\w(])", factor.name()))


class _Rebuilder:
    """Codes the terms that use the treatment again, from the factors that have a main effect."""

    def __init__(self, info: patsy.DesignInfo, own: Any, matrix: Mapping[str, np.ndarray]) -> None:
        self._info, self._own, self._matrix = info, own, matrix
        # A product keeps its own units, so only the terms that hold it whole move with it.
        self._code = _variable(own.factors[0]) if len(own.factors) == 1 else ""
        others = (factor for factor in info.factor_infos if factor not in own.factors)
        read = [self._code] if self._code else []
        if read and not _QUOTED.search(own.name()) and len(np.unique(matrix[own.name()])) > 2:
            # A smooth transform cannot move without what it is made from. A step can.
            read += _NAME.findall(self._code)
        self._transforms = [f for f in others if any(_mentions(f, code) for code in read)]
        self.terms = [
            term
            for term in info.terms
            if term.name() in matrix
            and ({*term.factors} >= {*own.factors} or {*term.factors} & {*self._transforms})
        ]

    def changes(self) -> list[np.ndarray]:
        """The terms' columns without the treatment, and their rise with each of its columns."""
        own, seen = self._matrix[self._own.name()], self._seen()
        first, *rest = factors = self._own.factors
        if not any(map(self._is_categorical, factors)):
            if own.shape[1] > 1:
                raise ValueError("Several columns of numbers have no one variable behind them.")
            seen |= {first: own} | dict.fromkeys(rest, np.ones_like(own))
        elif own.shape[1] > 1 and not all(map(self._is_categorical, factors)):
            raise ValueError("A slope for each level is no set of levels to compare.")
        if self._transforms and not self._is_categorical(first) and len(np.unique(own)) > 2:
            return [self._columns(seen, {}), self._slopes(seen, own)]
        if own.shape[1] == 1:
            rows = np.array([own.argmin(), own.argmax()])
        else:
            rows = np.unique(own, axis=0, return_index=True)[1]
        cells = np.array(
            [
                self._columns(seen, {f: seen[f][np.full(len(own), row)] for f in factors})
                for row in rows
            ]
        )
        # Regressing these cells on the treatment's coding gives their start and each rise.
        coding = np.column_stack([np.ones(len(rows)), own[rows]])
        if len(rows) < coding.shape[1]:
            raise ValueError("The treatment has no base level.")
        start, *rises = np.tensordot(np.linalg.pinv(coding), cells - cells[0], 1)
        return [start + cells[0], *rises]

    def _slopes(self, seen: _Values, own: np.ndarray) -> np.ndarray:
        factor = self._own.factors[0]
        # Steps, such as I(x > 0), are level almost everywhere, and stay as they were seen.
        steps = {f: seen[f] for f in self._transforms if self._is_categorical(f)}

        def slopes(step: np.ndarray) -> np.ndarray:
            low, high = (np.clip(own + side * step, own.min(), own.max()) for side in (-1, 1))
            ends = [self._columns(seen, {factor: end} | steps) for end in (low, high)]
            return (ends[1] - ends[0]) / (high - low)

        narrow, wide = (slopes(times * slope_steps(own, own.std())) for times in (1, 4))
        if not (np.abs(narrow - wide) <= 0.2 * np.abs(narrow).max(axis=0)).all():
            raise ValueError("A transform jumps.")
        return narrow

    def _is_categorical(self, factor: Any) -> bool:
        return self._info.factor_infos[factor].type == "categorical"

    def _seen(self) -> _Values:
        """The factors in the rows in use: read from their main effects, or else computed."""
        values = {}
        for term, parts in self._info.term_codings.items():
            if len(term.factors) == 1 and term.name() in self._matrix:
                [factor], columns = term.factors, self._matrix[term.name()]
                contrast = parts[0].contrast_matrices.get(factor)
                values[factor] = nearest_rows(columns, contrast.matrix) if contrast else columns
        data = self._data(values)
        for factor in {f for term in self.terms for f in term.factors} - values.keys():
            if factor not in self._own.factors or self._is_categorical(factor):
                values[factor] = self._computed(factor, data)
        for factor in self._transforms:
            # One that looks at other rows, or at an array from outside, differs on some rows.
            some = self._computed(factor, data.iloc[::-2].reset_index(drop=True))
            if not np.allclose(some, values[factor][::-2], rtol=1e-9, atol=0):
                raise ValueError("A transform cannot be computed row by row.")
        return values

    def _data(self, values: _Values) -> pd.DataFrame:
        data = {}
        for factor, value in values.items():
            if self._is_categorical(factor):
                levels = pd.Series(self._info.factor_infos[factor].categories)
                data[_variable(factor)] = levels.to_numpy()[value]
            elif value.shape[1] == 1:
                data[_variable(factor)] = value[:, 0]
        return pd.DataFrame(data)

    def _computed(self, factor: Any, data: pd.DataFrame) -> np.ndarray:
        known = self._info.factor_infos[factor]
        if not any(_mentions(factor, name) for name in data):
            raise LookupError(f"The matrix does not hold what {factor.name()} is made from.")
        value = factor.eval(known.state, data)
        if self._is_categorical(factor):
            codes = patsy.categorical.categorical_to_int(value, known.categories, patsy.NAAction())
            return np.asarray(codes)
        return np.asarray(value, float).reshape(len(data), known.num_columns)

    def _columns(self, seen: _Values, changed: Mapping[Any, np.ndarray]) -> np.ndarray:
        values = {**seen, **changed}
        if changed and self._transforms:
            data = self._data({f: v for f, v in values.items() if f not in self._transforms})
            if not (self._code.isidentifier() or _QUOTED.search(self._own.name())):
                raise LookupError("A transform of the treatment is computed from other variables.")
            values |= {f: self._computed(f, data) for f in self._transforms if f not in changed}
        blocks = []
        for term in self.terms:
            for part in self._info.term_codings[term]:
                contrasts = part.contrast_matrices
                coded = (
                    contrasts[f].matrix[values[f]] if f in contrasts else values[f]
                    for f in part.factors
                )
                blocks.append(reduce(_products, coded))
        return np.hstack(blocks)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each pair of columns' product, in patsy's order: the left ones change fastest."""
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), -1)
