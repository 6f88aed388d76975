"""The numbers that a formula or a pair of arrays stands for, in the data's own units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesvs.data.columns import as_factor, describe_rows
from bayesvs.data.doubtful_factors import check_spelling
from bayesvs.data.encoder import CodedRows, TableEncoder
from bayesvs.data.groups import Grouping
from bayesvs.data.table import as_vector, check_positional, match_labels, named_vectors
from bayesvs.exceptions import DataError
from bayesvs.families import Family

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Term:
    """Columns that enter or leave a model together.

    Attributes
    ----------
    name : str
        The term as the user typed it.
    columns : range
        Its positions in ``Variables.exog``.
    parents : tuple of str
        The candidate terms that heredity makes it need, directly or through another parent.
    """

    name: str
    columns: range
    parents: tuple[str, ...] = ()

    @property
    def span(self) -> slice:
        """`columns`, for taking a view."""
        return slice(self.columns.start, self.columns.stop)


@dataclass(frozen=True, eq=False)
class Variables:
    """A private float64 copy of the rows in use, free of missing values and zero weights.

    Attributes
    ----------
    exog : ndarray
        The columns of `flat_terms`, then those of `terms`.
    flat_terms : tuple of Term
        What every model holds: the intercept, then the ``always`` terms, then the treatment.
    terms : tuple of Term
        The candidates.
    rows : ndarray
        Where the rows in use stand among the `n_given` rows of the data.
    n_dropped : int
        Rows lost to missing values.
    offset : ndarray or None
        Added to the linear predictor; the log of any exposure is part of it. `endog` is as
        observed, with no offset taken out.
    trials : ndarray or None
        For a grouped binomial response, of which `endog` is the share of successes.
    absorbed : tuple of Grouping
        The fixed effects that have no columns. With any, there is an intercept.
    always_factors : tuple of Grouping
        The terms of `always` that hold factors alone, under their names in `flat_terms`.
    instruments : ndarray or None
        The excluded instruments' columns.
    instrument_terms : tuple of str
        The term of each of those columns. A saved fit no longer needs them.
    n_singletons : int
        Rows dropped for being alone in a level of an absorbed factor.
    source_values : dict of ndarray
        The data's own variables that `exog` does not hold as they are. `Sources` reads them.
    """

    response: str
    endog: np.ndarray
    exog: np.ndarray
    column_names: tuple[str, ...]
    flat_terms: tuple[Term, ...]
    terms: tuple[Term, ...]
    treatment: str | None
    weights: np.ndarray | None
    index: pd.Index
    rows: np.ndarray
    n_given: int
    n_dropped: int
    encoder: TableEncoder
    family: Family | None = None
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    absorbed: tuple[Grouping, ...] = ()
    always_factors: tuple[Grouping, ...] = ()
    clusters: tuple[Grouping, ...] = ()
    instruments: np.ndarray | None = None
    instrument_names: tuple[str, ...] = ()
    instrument_terms: tuple[str, ...] = ()
    n_singletons: int = 0
    source_values: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def coded_rows(self) -> CodedRows:
        """The rows in use."""
        levels = tuple(factor.codes for factor in self.absorbed)
        return CodedRows(self.exog, self.index, self.offset, self.trials, levels)

    def take(self, kept: np.ndarray) -> "Variables":
        """Some of the rows in use. Levels that are left without a row lose their codes."""
        changes: dict[str, Any] = {}
        for name in "endog", "exog", "weights", "index", "rows", "offset", "trials", "instruments":
            changes[name] = None if (values := getattr(self, name)) is None else values[kept]
        for name in "absorbed", "always_factors", "clusters":
            changes[name] = tuple(factor.take(kept) for factor in getattr(self, name))
        changes["source_values"] = {name: v[kept] for name, v in self.source_values.items()}
        return replace(self, **changes)

    def groupings(self, labels: Any, argument: str) -> tuple[Grouping, ...]:
        """Line up labels from outside with the rows in use. Codes follow the labels' order.

        Parameters
        ----------
        labels : array_like, DataFrame, str, or a list of two
            A label for each row of the data, or for each row in use. A pandas object is matched
            by its index where that has the data's labels. Text names a level of the data's index,
            or a factor that the model absorbs, clusters by or always holds.
        argument : str
            What to call the labels in an error, and where they have no name.
        """
        if isinstance(labels, str):
            return (self._named_grouping(labels, argument),)
        if isinstance(labels, list | tuple) and 0 < len(labels) <= 2 < len(self.rows):
            return tuple(found for item in labels for found in self.groupings(item, argument))
        vectors = named_vectors(labels, argument)
        return tuple(self._grouping(name or argument, vector, argument) for name, vector in vectors)

    def labels_of(self, labels: Any, argument: str) -> np.ndarray:
        """The values behind the first of `groupings`; its codes, where the fit kept no more."""
        if isinstance(labels, list | tuple) and 0 < len(labels) <= 2 < len(self.rows):
            return self.labels_of(labels[0], argument)
        if not isinstance(labels, str):
            vector = named_vectors(labels, argument)[0][1]
            return np.asarray(as_vector(vector, argument))[self._rows_among(vector, argument)]
        if labels in self.index.names:
            return self.index.get_level_values(labels).to_numpy()
        grouping = self._named_grouping(labels, argument)
        for recipe in *self.encoder.groups, *self.encoder.recipes:
            if recipe.label == grouping.name and len(recipe.levels or ()) == grouping.n_levels:
                return pd.Series(recipe.levels).to_numpy()[grouping.codes]
        return grouping.codes

    def _named_grouping(self, name: str, argument: str) -> Grouping:
        if name in self.index.names:
            return self._grouping(name, self.index.to_frame()[name], argument)
        for grouping in (*self.clusters, *self.fixed_effects):
            if grouping.name in (name, f"C({name})"):
                return grouping
        raise DataError(
            f"{argument} names {name!r}, which is none of the model's groups. Pass that column of "
            f"the data, as in data[{name!r}], with a label for each of its {self.n_given:,} rows."
        )

    def _grouping(self, name: str, vector: Any, argument: str) -> Grouping:
        factor = as_factor(as_vector(vector, argument), name)[self._rows_among(vector, argument)]
        check_spelling(factor, name)
        codes = factor.codes
        if (gaps := codes < 0).any():
            raise DataError(
                f"{argument} is missing in {describe_rows(self.index[gaps])}. Give every row in "
                "use a label, or pass it to the model as cluster=, which drops such rows."
            )
        return Grouping.crossing(name, [codes])

    def _rows_among(self, vector: Any, argument: str) -> np.ndarray:
        """Where the rows in use stand in a vector."""
        by_length = {len(self.rows): np.arange(len(self.rows)), self.n_given: self.rows}
        by_position = by_length.get(len(vector))
        if isinstance(vector, pd.Series) and self.encoder.has_labelled_rows:
            if by_position is not None and vector.index[by_position].equals(self.index):
                return by_position
            if (by_label := match_labels(vector.index, self.index)) is not None:
                return by_label
            if by_position is not None:
                check_positional(vector.index, argument)
        if by_position is None:
            raise DataError(
                f"{argument} has {len(vector):,} values, which cannot be lined up with the rows. "
                f"Give one for each of the data's {self.n_given:,} rows, or for each of the "
                f"{len(self.rows):,} in use."
            )
        return by_position

    @property
    def all_terms(self) -> tuple[Term, ...]:
        return *self.flat_terms, *self.terms

    @property
    def fixed_effects(self) -> tuple[Grouping, ...]:
        """The factors that every model holds, absorbed or as dummies."""
        return *self.absorbed, *self.always_factors

    @property
    def candidate_factors(self) -> tuple[Grouping, ...]:
        """The candidates that are the dummies of three or more levels."""
        wide = (term for term in self.terms if len(term.columns) > 1)
        found = (Grouping.of_dummies(term.name, self.exog[:, term.span]) for term in wide)
        return tuple(factor for factor in found if factor is not None)

    @property
    def row_weights(self) -> np.ndarray:
        """How much each row counts in the fit: its weight times its trials."""
        weights = np.ones(len(self.endog)) if self.weights is None else self.weights
        return weights if self.trials is None else weights * self.trials

    @property
    def has_intercept(self) -> bool:
        return bool(self.flat_terms) and self.flat_terms[0].name == INTERCEPT

    @property
    def n_flat(self) -> int:
        """The number of columns that every model holds."""
        return self.flat_terms[-1].columns.stop if self.flat_terms else 0
