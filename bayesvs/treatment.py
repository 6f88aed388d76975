"""The first step for a treatment effect: which controls predict the treatment or its instruments.

A control that drives the treatment adds little to the fit of the response, and leaving it out
biases the effect. Under instruments, a control that is left out even becomes an instrument.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from bayesvs.data.sources import Sources, treatment_key
from bayesvs.data.variables import Variables
from bayesvs.design.design import Design
from bayesvs.design.first_step import (
    on_controls,
    terms_across_rows,
    treatment_columns,
    treatment_on_controls,
)
from bayesvs.design.regression import Regression
from bayesvs.design.standardize import design_of
from bayesvs.exceptions import DataError
from bayesvs.priors import Bernoulli
from bayesvs.priors.models import identifiable_share

# Short of 1, so that a limit on the size or a dependent set can still keep a control out.
_NEARLY_CERTAIN = 1 - 1e-12


def control_probs(
    design: Design, as_read: Variables, inclusion: Callable[[Design], np.ndarray]
) -> np.ndarray:
    """Each candidate's highest inclusion probability in the regressions of the first step.

    `as_read` says what the terms are made from, which a design no longer can once its `always`
    factors have been absorbed.
    """
    # A term that contains the treatment predicts it by construction.
    left_out = _terms_with_treatment(as_read)
    probs = np.zeros(len(design.candidates))
    for name, make_design in _regressions(design, left_out):
        try:
            stage = make_design()
            if (trials := design.variables.trials) is not None:
                # The weights count trials, each of which would be a row had they not been grouped.
                stage = design_of(stage.reduction, nobs=round(float(trials.sum())))
            if stage.rank < stage.dof:
                stage.refuse_exact_fit(np.arange(len(stage.terms)))
            found = pd.Series(inclusion(stage), list(stage.terms))
        except DataError as error:
            raise DataError(
                f"{name!r} could not be regressed on the controls, which is the "
                f"first step towards the effect of the treatment {design.variables.treatment!r}. "
                f"{error}"
            ) from None
        probs = np.maximum(probs, found.reindex(list(design.candidates), fill_value=0.0).to_numpy())
    return probs


def raised_prior(design: Regression, probs: np.ndarray) -> Bernoulli:
    """The usual odds for a control that does not predict the treatment; certainty if it does."""
    usual = identifiable_share(design)
    raised = np.minimum(usual + (1 - usual) * probs, _NEARLY_CERTAIN)
    return Bernoulli(dict(zip(design.candidates, raised, strict=True)))


def _regressions(design: Design, left_out: set[str]) -> Iterator[tuple[str, Callable[[], Design]]]:
    """Each response of the first step, and what makes its design."""
    variables = design.variables
    if left_out.issuperset(design.terms):
        return
    for name in treatment_columns(design):
        yield name, partial(treatment_on_controls, design, name, left_out)
    if variables.instruments is not None:
        for name, values in zip(variables.instrument_names, variables.instruments.T, strict=True):
            yield name, partial(on_controls, design, name, values, left_out, with_instruments=False)


def _terms_with_treatment(variables: Variables) -> set[str]:
    """Its interactions; and its other functions, unless it is a cut such as ``I(score > 0)``."""
    terms = [term for term in variables.all_terms if len(term.columns)]
    held = {term.name: variables.encoder.variables_of(term.columns[-1]) for term in terms}
    own = held[str(variables.treatment)]
    found = {name for name, others in held.items() if others >= own}
    moved = variables.source_values.keys()
    found |= {t.name for t in terms if treatment_key(variables.column_names[t.columns[0]]) in moved}
    sources = [s for s in Sources(variables).described.values() if variables.treatment in s.terms]
    if sources and not any(s.has_steps and s.name != variables.treatment for s in sources):
        found |= set.intersection(*(set(source.terms) for source in sources))
        found |= terms_across_rows(variables)
    return found
