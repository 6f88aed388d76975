"""What a summary says, as plain labelled tables."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class FitContent:
    """The content of a fit's summary.

    Attributes
    ----------
    facts : dict
        Short labelled facts for the header, which sets them in two columns.
    long_facts : dict
        Facts that take a header line each, such as the priors, fixed effects and errors.
    coefficients : DataFrame
        A row for each column of the design: ``term``, ``role`` ("intercept", "always",
        "treatment" or "candidate"), ``prior_prob``, ``inclusion_prob``, ``mean``, ``sd``,
        ``ci_lower``, ``ci_upper`` and ``sign_prob``. NaN prints as a blank.
    alpha : float
        The intervals cover ``1 - alpha``.
    effect : DataFrame or None
        The treatment effect by each estimator: ``mean``, ``sd``, ``ci_lower``, ``ci_upper``.
    selected : DataFrame
        A row for each selected model, indexed by its label: ``terms``, ``size``, ``prob``,
        ``rsquared``, ``aic``, ``bic`` and ``exact``; and ``deviance``, if that is to be printed.
    top : DataFrame
        The most probable models: ``terms``, ``size``, ``prob``, ``log_bayes_factor``,
        ``rsquared``.
    notes : tuple of str
        Sentences to print under the tables.
    rsquared_label : str
        What ``rsquared`` is, such as "Within R-squared" or "Pseudo R-squared".
    """

    facts: dict[str, str]
    long_facts: dict[str, str]
    coefficients: pd.DataFrame
    alpha: float
    effect: pd.DataFrame | None
    selected: pd.DataFrame
    top: pd.DataFrame
    notes: tuple[str, ...]
    rsquared_label: str = "R-squared"
