"""The first step for a treatment effect: which controls predict the treatment itself."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesvs.data.variables import Term, Variables
from bayesvs.design.design import Design
from bayesvs.design.standardize import standardize
from bayesvs.exceptions import DataError
from bayesvs.priors import Bernoulli

# Short of 1, so that a limit on the size or a dependent set can still keep a control out.
_NEARLY_CERTAIN = 1 - 1e-12


def control_probs(design: Design, inclusion: Callable[[Design], np.ndarray]) -> np.ndarray:
    """Each candidate's probability of predicting the treatment, or any of its columns."""
    probs = np.zeros(len(design.candidates))
    for variables in _regressions(design):
        try:
            stage = standardize(variables)
            if stage.rank < stage.dof:
                stage.refuse_exact_fit(np.arange(len(stage.terms)))
            found = pd.Series(inclusion(stage), list(stage.terms))
        except DataError as error:
            raise DataError(
                f"The treatment {design.variables.treatment!r} could not be regressed on the "
                f"controls, which is the first step towards its effect. {error}"
            ) from None
        probs = np.maximum(probs, found.reindex(list(design.candidates), fill_value=0.0).to_numpy())
    return probs


def raised_prior(design: Design, probs: np.ndarray) -> Bernoulli:
    """Even odds for a control that does not predict the treatment; certainty if it does."""
    raised = np.minimum((1 + probs) / 2, _NEARLY_CERTAIN)
    return Bernoulli(dict(zip(design.candidates, raised, strict=True)))


def _regressions(design: Design) -> Iterator[Variables]:
    """The data once for each column of the treatment, with that column as the response."""
    variables = design.variables
    treated, first = variables.flat_terms[-1].columns, variables.n_flat
    controls, names = variables.exog[:, first:], variables.column_names[first:]
    shift = len(treated)
    terms = [
        replace(term, columns=range(term.columns.start - shift, term.columns.stop - shift))
        for term in variables.terms
    ]
    if design.orthogonalize:
        # Orthogonalizing afresh, without the treatment, would give other columns the same names.
        controls, names = (controls - design.flat.centre[first:-1]) @ design.transform, design.terms
        terms = [Term(name, range(c, c + 1)) for c, name in enumerate(names, treated.start)]
    for column in np.intersect1d(treated, design.flat.columns):
        yield replace(
            variables,
            response=variables.column_names[column],
            endog=variables.exog[:, column],
            exog=np.hstack([variables.exog[:, : treated.start], controls]),
            column_names=variables.column_names[: treated.start] + names,
            flat_terms=variables.flat_terms[:-1],
            terms=tuple(terms),
            treatment=None,
        )
