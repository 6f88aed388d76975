"""From the data's own units to a `Design`."""

import numpy as np

from bayesvs.data.variables import Variables
from bayesvs.design.dependence import dependent_sets, has_full_rank, independent_columns
from bayesvs.design.design import Design, FlatBlock
from bayesvs.design.instruments import without_spanned_instruments
from bayesvs.design.orthogonalize import orthogonalized
from bayesvs.design.reduction import Reduction
from bayesvs.design.triangular import triangular
from bayesvs.design.whitening import for_products, whiten
from bayesvs.design.within import Within
from bayesvs.exceptions import DataError, DataWarning, FormulaError, quoted, warn


def standardize(variables: Variables, orthogonalize: str | None = None) -> Design:
    """Absorb the effects, weight the rows, and reduce them to a design."""
    if not variables.terms:
        raise FormulaError("There are no candidate terms. Add one that is not in `always`.")
    return design_of(Reduction.of(Within.of(variables)), orthogonalize)


def design_of(
    reduction: Reduction, orthogonalize: str | None = None, nobs: int | None = None
) -> Design:
    """Project out the flat columns, whiten each candidate term, and find the dependent ones.

    Where the weights count repeated rows, `nobs` is their total.
    """
    within, factor, noise = reduction = without_spanned_instruments(reduction)
    variables, first = within.variables, within.variables.n_flat
    n = nobs or len(variables.endog) - (within.absorber.rank - 1 if within.absorber else 0)
    flat = np.array([column for term in variables.flat_terms for column in term.columns], int)
    flat = flat[independent_columns(factor[:, flat] / noise[flat])]
    if len(flat) < first:
        factor = triangular(np.hstack([factor[:, flat], factor[:, first:]]))
    k0, noise = len(flat), noise[first:]
    _refuse_too_few_rows(variables, n, k0)
    _refuse_spanned(variables, flat, np.linalg.norm(factor[k0:, -1]) <= noise[-1])

    terms, columns, transform = whiten(variables, factor[k0:, k0:-1], noise[:-1], np.sqrt(n))
    if not terms:
        raise DataError(
            f"No candidate can add anything to a model: {quoted(t.name for t in variables.terms)} "
            f"are constant or spanned by {_always_in(variables)}. Add a candidate that varies."
        )
    positions = {term.name: position for position, term in enumerate(terms)}
    widths = [len(kept) for kept in columns]
    standard = np.column_stack([factor[:, k0:-1] @ for_products(transform), factor[:, -1]])
    tolerance = np.append(noise[:-1] @ abs(transform), noise[-1])
    reduced = standard[k0:]
    if transform.shape[0] > transform.shape[1]:
        reduced = triangular(reduced)
    if len(reduced) > n - k0:
        reduced = _in_dimensions(reduced, tolerance, n - k0)
    scaled, term_of = reduced[:, :-1] / tolerance[:-1], np.repeat(np.arange(len(terms)), widths)
    rank, conflicts = (
        (len(term_of), ()) if has_full_rank(scaled) else dependent_sets(scaled, term_of, n - k0 - 2)
    )
    centre, loadings = within.centre.copy(), standard[:k0].copy()
    if variables.family is not None:
        # Behind a link, least squares on the response is no part of any coefficient.
        centre[-1] = loadings[:, -1] = 0.0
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
        flat=FlatBlock(flat, centre, factor[:k0, :k0].copy(), loadings),
        reduction=reduction,
    )
    return orthogonalized(design, orthogonalize) if orthogonalize else design


def warn_of_redundancy(design: Design) -> None:
    """Tell the user of columns that were set aside and of models that were ruled out."""
    variables = design.variables
    effects = f"the absorbed effects of {_absorbed_names(variables)}"
    earlier = f"earlier ones and {effects}" if variables.absorbed else "earlier ones"
    spanned = sorted(set(range(variables.n_flat)) - set(design.flat.columns))
    treated = variables.flat_terms[-1].columns if variables.treatment else ()
    if always := [variables.column_names[c] for c in spanned if c not in treated]:
        warn(
            f"The `always` columns {quoted(always)} are linear combinations of {earlier}, so their "
            "coefficients are set to 0. The results are as without them; remove them to silence "
            "this warning.",
            DataWarning,
        )
    if lost := [variables.column_names[c] for c in spanned if c in treated]:
        warn(
            f"The treatment's columns {quoted(lost)} are linear combinations of {earlier}, so they "
            "are dropped. Its other effects are measured as if those were 0; merge levels to "
            "choose another base.",
            DataWarning,
        )
    if idle := [name for name in design.candidates if name not in design.positions]:
        warn(
            f"Inclusion probability 0 for {quoted(idle)}: constant, or spanned by "
            f"{f'{effects} and any ' if variables.absorbed else ''}terms that must be in the model "
            "with it. The other results are as without; remove it to silence this warning.",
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


def _in_dimensions(factor: np.ndarray, tolerance: np.ndarray, count: int) -> np.ndarray:
    """The factor in the `count` dimensions that absorbed effects leave to many columns."""
    basis = np.linalg.svd(factor / tolerance, full_matrices=False)[0][:, :count]
    return triangular(basis.T @ factor)


def _refuse_too_few_rows(variables: Variables, n: int, n_flat: int) -> None:
    rows = len(variables.endog)
    if n - n_flat >= 3:
        return
    if variables.absorbed:
        raise DataError(
            f"The absorbed effects of {_absorbed_names(variables)} use up the rows: they and the "
            f"columns in every model have {rows - n + n_flat} coefficients for {rows} rows, and 3 "
            "rows must be left. Absorb fewer or coarser factors."
        )
    raise DataError(
        f"{n} usable rows are too few: with {n_flat} columns in every model, at least "
        f"{n_flat + 3} are needed. Add rows, or take terms out of `always`."
    )


def _refuse_spanned(variables: Variables, flat: np.ndarray, spans_response: bool) -> None:
    """Raise an error if what every model holds reproduces the response or the treatment."""
    argument = "`absorb` or `always`" if variables.absorbed else "`always`"
    if spans_response and variables.family is None:
        held = quoted(term.name for term in variables.flat_terms[bool(variables.absorbed) :])
        if variables.absorbed:
            held = f"the absorbed effects of {_absorbed_names(variables)}{held and ' and '}{held}"
        raise DataError(
            f"The response {variables.response!r} is an exact linear function of {held}, which "
            "every model holds, so nothing is left to explain. Take the term that defines it out "
            f"of {argument}."
        )
    if variables.treatment and not np.isin(variables.flat_terms[-1].columns, flat).any():
        raise DataError(
            f"The treatment {variables.treatment!r} is constant or a linear function of "
            f"{_always_in(variables)}, so its effect cannot be told from theirs. Take them out of "
            f"{argument}."
        )


def _always_in(variables: Variables) -> str:
    if not variables.absorbed:
        return "the `always` terms"
    return f"the absorbed effects of {_absorbed_names(variables)} and any `always` terms"


def _absorbed_names(variables: Variables) -> str:
    return quoted(factor.name for factor in variables.absorbed)
