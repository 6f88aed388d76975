"""From the data's own units to a `Design`, by one QR decomposition."""

import numpy as np
from scipy import sparse

from bayesvs.data.variables import Term, Variables
from bayesvs.design.dependence import dependent_sets, independent_columns, triangular
from bayesvs.design.design import Design, FlatBlock
from bayesvs.design.orthogonalize import orthogonalized
from bayesvs.design.within import Within
from bayesvs.exceptions import DataError, DataWarning, FormulaError, quoted, warn

# Of a column's uncentred norm. Sound polynomial designs come down to 6e-10.
_ROUNDING = 1e-13
# Beyond this, or its inverse, sums of squares leave the range of floating point.
_LARGEST = 1e150


def standardize(variables: Variables, orthogonalize: str | None = None) -> Design:
    """Weight the rows, project out the flat columns, and whiten each candidate term."""
    if not variables.terms:
        raise FormulaError("There are no candidate terms. Add one that is not in `always`.")
    within, first = Within.of(variables), variables.n_flat
    n = len(variables.endog) - (within.absorber.rank - 1 if within.absorber else 0)
    centre, (factor, noise) = within.centre, _reduce(within)
    total_ss = float(factor[:, -1] @ factor[:, -1])

    flat = independent_columns(factor[:, :first] / noise[:first])
    if len(flat) < first:
        factor = triangular(np.hstack([factor[:, flat], factor[:, first:]]))
    k0 = len(flat)
    rest, noise = factor[k0:, k0:], noise[first:]
    _refuse_hopeless(variables, n, flat, np.linalg.norm(rest[:, -1]) / noise[-1])

    terms, columns, transform = _whiten(variables, n, rest[:, :-1], noise[:-1])
    positions = {term.name: position for position, term in enumerate(terms)}
    widths = [len(kept) for kept in columns]
    standard = np.column_stack([factor[:, k0:-1] @ transform, factor[:, -1]])
    tolerance = np.append(noise[:-1] @ abs(transform), noise[-1])
    rank, conflicts = dependent_sets(
        standard[k0:, :-1] / tolerance[:-1], np.repeat(np.arange(len(terms)), widths), n - k0 - 2
    )
    reduced = standard[k0:]
    if transform.shape[0] > transform.shape[1]:
        reduced = triangular(reduced)
    design = Design(
        variables=variables,
        response=variables.response,
        nobs=n,
        n_flat=k0,
        dof=n - k0,
        likelihood_nobs=n,
        candidates=tuple(term.name for term in variables.terms),
        terms=tuple(positions),
        column_names=tuple(variables.column_names[c] for kept in columns for c in kept),
        starts=np.cumsum([0, *widths]),
        parents=tuple(tuple(positions[p] for p in t.parents if p in positions) for t in terms),
        conflicts=conflicts,
        factor=reduced,
        tolerance=tolerance,
        rank=rank,
        transform=transform,
        flat=FlatBlock(flat, centre, factor[:k0, :k0].copy(), standard[:k0]),
        total_ss=total_ss,
        within=within,
    )
    return orthogonalized(design, orthogonalize) if orthogonalize else design


def warn_of_redundancy(design: Design) -> None:
    """Tell the user of columns that were set aside and of models that were ruled out."""
    variables = design.variables
    if spanned := sorted(set(range(variables.n_flat)) - set(design.flat.columns)):
        warn(
            f"The `always` columns {quoted(variables.column_names[c] for c in spanned)} are "
            "linear combinations of earlier ones, so their coefficients are set to 0. The "
            "results are as without them; remove them to silence this warning.",
            DataWarning,
        )
    if idle := [name for name in design.candidates if name not in design.positions]:
        warn(
            f"Inclusion probability 0 for {quoted(idle)}: constant, or spanned by terms that "
            "must be in the model with it. The other results are as without; remove it to "
            "silence this warning.",
            DataWarning,
        )
    if design.conflicts:
        sets = [f"({quoted(design.terms[t] for t in terms)})" for terms in design.conflicts[:4]]
        more = len(design.conflicts) - len(sets)
        warn(
            f"Linearly dependent terms: {'; '.join(sets)}{f'; and {more} more' if more else ''}. "
            "A model with a whole such set gets prior probability 0, so its members share their "
            "evidence. Remove one term of each set to avoid that.",
            DataWarning,
        )


def _reduce(within: Within) -> tuple[np.ndarray, np.ndarray]:
    """The triangular factor of the rows, and each column's rounding error."""
    variables, n = within.variables, len(within.variables.endog)
    factor = np.empty((0, len(within.centre)))
    for _, block in within.blocks():
        factor = triangular(np.vstack([factor, block]))
    root_weight = np.sqrt(n if variables.weights is None else variables.weights.sum())
    taken_out, absorbed = np.abs(within.centre) * root_weight, np.zeros(len(within.centre))
    accuracy = 0.0
    if within.absorber and within.effects:
        factor[0, 1:], accuracy = 0.0, within.absorber.accuracy
        absorbed[1:] = sum(np.abs(e).max(axis=1) for e in within.effects.by_factor) * root_weight
    _refuse_extreme_units(variables, np.maximum(np.abs(factor).max(axis=0), taken_out))
    norms = np.hypot(np.linalg.norm(factor, axis=0), taken_out) + absorbed
    rounding = _ROUNDING * max(1.0, np.sqrt(n) / 30) * np.where(norms > 0, norms, 1.0)
    return factor, rounding + accuracy * absorbed


def _refuse_extreme_units(variables: Variables, sizes: np.ndarray) -> None:
    usable = (sizes == 0) | ((sizes > 1 / _LARGEST) & (sizes < _LARGEST))
    if not usable.all():
        name = (*variables.column_names, variables.response)[usable.argmin()]
        raise DataError(
            f"The values of {name!r} are too large or too small to be squared in floating point. "
            "Multiply the column by a power of ten that brings it nearer to 1."
        )


def _refuse_hopeless(variables: Variables, n: int, flat: np.ndarray, response_left: float) -> None:
    if n - len(flat) < 3:
        raise DataError(
            f"{n} usable rows are too few: with {len(flat)} columns in every model, at least "
            f"{len(flat) + 3} are needed. Add rows, or take terms out of `always`."
        )
    if response_left <= 1 and variables.family is None:
        raise DataError(
            f"The response {variables.response!r} is an exact linear function of "
            f"{quoted(term.name for term in variables.flat_terms)}, which every model holds, so "
            "nothing is left to explain. Take the term that defines it out of `always`."
        )
    if variables.treatment and not np.isin(variables.flat_terms[-1].columns, flat).any():
        raise DataError(
            f"The treatment {variables.treatment!r} is constant or a linear function of the "
            "`always` terms, so its effect cannot be told from theirs. Take them out of `always`."
        )


def _whiten(
    variables: Variables, n: int, factor: np.ndarray, noise: np.ndarray
) -> tuple[list[Term], list[np.ndarray], sparse.csr_array]:
    """The terms that add something, the columns that each keeps, and the map from them."""
    first, root_n = variables.n_flat, np.sqrt(n)
    norms = np.linalg.norm(factor, axis=0)
    own = {t.name: np.arange(t.columns.start, t.columns.stop) - first for t in variables.terms}
    terms, columns, rows, targets, values = [], [], [], [], []
    done = 0
    for term in variables.terms:
        kept = own[term.name]
        if len(kept) == 1 and not term.parents:
            kept = kept[: int(norms[kept[0]] > noise[kept[0]])]
        else:
            # An empty cell makes some of an interaction's columns repeat its parents'.
            family = np.concatenate([*(own[parent] for parent in term.parents), kept])
            sound = family[independent_columns(factor[:, family] / noise[family])]
            kept = sound[np.isin(sound, kept)]
        width = len(kept)
        if width == 1:
            rows.append(kept)
            targets.append([done])
            values.append(root_n / norms[kept])
        elif width:
            upper = np.triu_indices(width)
            rows.append(kept[upper[0]])
            targets.append((done + upper[1]).tolist())
            values.append(root_n * np.linalg.inv(triangular(factor[:, kept]))[upper])
        else:
            continue
        terms.append(term)
        columns.append(kept + first)
        done += width
    if not terms:
        raise DataError(
            f"No candidate can add anything to a model: {quoted(own)} are constant or spanned "
            "by the `always` terms. Add a candidate that varies."
        )
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(targets))
    return terms, columns, sparse.csr_array(entries, shape=(len(norms), done))
