"""From variables to columns: the contrasts that patsy would pick, applied with NumPy."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from bayesvs.arguments import MAX_COLUMNS
from bayesvs.data.columns import Factor, Level, Values
from bayesvs.exceptions import DataError, FormulaError, quoted


class Part(NamedTuple):
    """One variable's share in a block of columns.

    Attributes
    ----------
    variable : int
        Its position among the variables.
    contrast : ndarray or None
        None for numbers. For a factor, a matrix with a row for each level; or, as dummies need
        no matrix, a vector of the levels that get one. A boolean is held as numbers, and has
        a matrix only where both its levels get a column.
    """

    variable: int
    width: int
    contrast: np.ndarray | None


# All products of one column from each part, the first part varying fastest. No parts: ones.
Block = list[Part]

_ALL_ROWS = slice(None)


def check_column_count(count: int, widest: str | None = None) -> None:
    if count > MAX_COLUMNS:
        cause = f" The widest term is {widest!r}." if widest else ""
        raise DataError(
            f"The model would have at least {count:,} columns, and the limit is {MAX_COLUMNS:,}."
            f"{cause} Use fewer variables or interactions, or merge rare levels."
        )


def code_terms(
    terms: Sequence[tuple[int, ...]],
    values: Sequence[Values],
    labels: Sequence[str],
    booleans: Collection[int],
    absorbed: Sequence[set[int]],
    determined: Sequence[set[int]],
    distances: Sequence[list[int] | None],
) -> list[tuple[list[Block], list[str]]]:
    """The blocks and column names of each term, given as the positions of its variables.

    Each set of `absorbed` factors counts as a term that is in the model already. So does the part
    of an interaction that lies in a set of variables `determined` by one fixed effect: beside
    state effects, ``treated:post`` is coded as it is beside ``treated``. A matrix's columns are
    numbered from 0, or by their `distances` if they are lags.
    """
    terms = [() if any(set(term) <= effect for effect in absorbed) else term for term in terms]
    is_factor = [isinstance(value, Factor) or v in booleans for v, value in enumerate(values)]
    sizes = [
        len(value.levels) if isinstance(value, Factor) else math.prod(value.shape[1:]) + is_pair
        for value, is_pair in zip(values, is_factor, strict=True)
    ]

    def check(widths: list[int], count: int) -> None:
        if count > MAX_COLUMNS:
            widest = terms[widths.index(max(widths))]
            # The intercept is not counted.
            check_column_count(count - (() in terms), ":".join(labels[v] for v in widest))

    # Two lower bounds come first, because picking contrasts is exponential in a term's factors.
    cells = [math.prod(max(sizes[v], 1 + is_factor[v]) for v in term) for term in terms]
    check(cells, max(cells, default=0))
    fewest = [math.prod(sizes[v] - is_factor[v] for v in term) for term in terms]
    check(fewest, sum(fewest))

    # As in patsy, terms with the same numeric variables share out the factors' contrasts.
    has_factors = any(is_factor)
    spanned: dict[frozenset[int], set[object]] = defaultdict(set)
    choices: list[list[dict[int, bool]]] = [[{}]] * len(terms)
    for effect in absorbed:
        pick_contrasts_for_term(patsy.Term(sorted(effect)), set(), spanned[frozenset()])
    # A boolean goes after its peers, so that it is one column under its own name where it can be.
    turns = [(len(term), any(v in booleans for v in term)) for term in terms]
    for position in sorted(range(len(terms)), key=turns.__getitem__):
        term = terms[position]
        numeric = frozenset(v for v in term if not is_factor[v])
        for constant in determined:
            if (part := constant.intersection(term)) and numeric <= part < set(term):
                pick_contrasts_for_term(patsy.Term(sorted(part)), numeric, spanned[numeric])
        # The intercept comes first, and keeps its column beside any absorbed effects.
        if has_factors and (term or position or not absorbed):
            choices[position] = pick_contrasts_for_term(patsy.Term(term), numeric, spanned[numeric])
    layouts = [
        [[(v, full.get(v, True)) for v in term if v in full or not is_factor[v]] for full in choice]
        for term, choice in zip(terms, choices, strict=True)
    ]
    widths = [
        sum(math.prod(sizes[v] - (not full) for v, full in block) for block in layout)
        for layout in layouts
    ]
    check(widths, sum(widths))

    parts: dict[tuple[int, bool], tuple[Part, list[str]]] = {}
    coded = []
    for layout in layouts:
        names: list[str] = []
        for block in layout:
            for v, full in block:
                if v in booleans and full:
                    both = [f"{labels[v]}[{level}]" for level in (False, True)]
                    parts[v, full] = Part(v, 2, np.eye(2)), both
                elif not isinstance(value := values[v], Factor):
                    numbers = distances[v] or range(value.shape[-1])
                    own = [f"{labels[v]}[{i}]" for i in numbers] if value.ndim > 1 else [labels[v]]
                    parts[v, full] = Part(v, len(own), None), own
                elif (v, full) not in parts:
                    parts[v, full] = _code_factor(v, value, labels[v], full)
            combinations = itertools.product(*(parts[key][1] for key in reversed(block)))
            names.extend(":".join(reversed(combination)) for combination in combinations)
        coded.append(([[parts[key][0] for key in block] for block in layout], names))
    return coded


def _code_factor(variable: int, factor: Factor, label: str, full: bool) -> tuple[Part, list[str]]:
    levels, contrast = factor.levels, factor.contrast
    is_treatment = contrast is None or contrast is patsy.Treatment
    if is_treatment or isinstance(contrast, patsy.Treatment) or len(levels) == 1:
        base = _base_level(levels, getattr(contrast, "reference", None), label)
        kept = [position for position in range(len(levels)) if full or position != base]
        names = [f"{label}[{'' if full else 'T.'}{levels[position]}]" for position in kept]
        return Part(variable, len(kept), np.array(kept, np.int64)), names
    try:
        if isinstance(contrast, str):
            raise ValueError("a contrast is not named in quotes")
        coded = code_contrast_matrix(full, levels, contrast)
        matrix = np.array(coded.matrix, float)
        if len(matrix) != len(levels) or not np.isfinite(matrix).all():
            raise ValueError(f"it needs a finite row for each of {len(levels)} levels")
    except Exception as error:
        raise FormulaError(
            f"The contrast in {label!r} cannot be used: {error}. Use Treatment, Sum, Helmert, "
            "Diff, Poly or a matrix; to order the levels, pass levels=."
        ) from None
    names = [label + suffix for suffix in coded.column_suffixes]
    return Part(variable, len(names), matrix), names


def _base_level(levels: list[Level], reference: object, label: str) -> int:
    if reference is None:
        return 0
    if isinstance(reference, Level | np.generic) and reference in levels:
        return levels.index(reference)  # type: ignore[arg-type]
    # As in patsy, a whole number that is no level is a position.
    if isinstance(reference, int) and -len(levels) <= reference < len(levels):
        return reference % len(levels)
    raise unknown_reference(reference, levels, label)


def unknown_reference(reference: object, levels: list[Level], label: str) -> FormulaError:
    return FormulaError(
        f"The reference level {reference!r} of {label!r} is in none of the rows in use. Choose "
        f"one of {quoted(levels)}."
    )


def nearest_rows(columns: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """A factor's codes, back from the columns that a contrast matrix made of it."""
    return np.asarray((columns @ contrast.T - (contrast**2).sum(axis=1) / 2).argmax(axis=1))


def block_width(block: Block) -> int:
    return math.prod(part.width for part in block)


def fill_columns(
    blocks: Sequence[Block],
    values: Sequence[Values] | Mapping[int, Values],
    n_rows: int,
    rows: np.ndarray | slice = _ALL_ROWS,
) -> np.ndarray:
    """The blocks' columns side by side, in Fortran order, so that each is written in one sweep."""
    widths = [block_width(block) for block in blocks]
    exog = np.zeros((n_rows, sum(widths)), order="F")
    stop = 0
    for block, width in zip(blocks, widths, strict=True):
        start, stop = stop, stop + width
        if width:
            _fill_block(exog[:, start:stop], block, [values[part.variable][rows] for part in block])
    return exog


def _fill_block(out: np.ndarray, block: Block, values: Sequence[Values]) -> None:
    # Dummies are zero but for one column in each row, so they only say where the rest goes.
    offsets, is_lit = None, np.True_
    dense: list[list[tuple[int, np.ndarray]]] = []
    stride = 1
    for (_, width, contrast), value in zip(block, values, strict=True):
        if isinstance(value, Factor) and contrast is not None and contrast.ndim == 1:
            column_of_level = np.full(len(value.levels) + 1, -1)
            column_of_level[contrast] = np.arange(width)
            columns = column_of_level[value.codes]
            offsets = stride * columns + (0 if offsets is None else offsets)
            is_lit = is_lit & (columns >= 0)
        else:
            if isinstance(value, Factor):
                matrix = np.asarray(contrast)[value.codes]
            else:
                matrix = value if contrast is None else np.column_stack([1 - value, value])
            matrix = matrix[:, None] if matrix.ndim == 1 else matrix
            dense.append([(stride * j, matrix[:, j]) for j in range(width)])
        stride *= width
    rows = slice(None) if offsets is None else np.flatnonzero(is_lit)
    first = 0 if offsets is None else offsets[rows]
    for combination in itertools.product(*dense):
        product = combination[0][1] if combination else None
        for _, column in combination[1:]:
            with np.errstate(over="ignore", invalid="ignore"):
                product = product * column
        shift = sum(offset for offset, _ in combination)
        out[rows, first + shift] = 1.0 if product is None else product[rows]
