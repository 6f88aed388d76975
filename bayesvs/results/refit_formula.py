"""Make a refit act as a formula fit: it predicts by name, and knows its terms.

statsmodels would evaluate the formula with patsy, which reads neither R's spellings nor what our
transforms learned. So the fit's own encoder makes the columns.
"""

from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.data import PandasData

from bayesvs.data.coding import nearest_rows
from bayesvs.data.columns import Level
from bayesvs.data.encoder import CodedRows
from bayesvs.data.sources import Sources
from bayesvs.data.variables import INTERCEPT
from bayesvs.design.design import Design
from bayesvs.design.within import response_of
from bayesvs.exceptions import DataError


class ModelColumns:
    """One model's columns, at any rows. `slices` says where each term's stand among `names`."""

    def __init__(self, design: Design, terms: np.ndarray) -> None:
        variables = design.variables
        self.design, self._chosen = design, design.columns_of(terms)
        self._flat = np.intersect1d(design.flat.columns, design.reported_columns)
        chosen = [design.column_names[column] for column in self._chosen]
        self.names = [variables.column_names[column] for column in self._flat] + chosen
        if not self.names:
            raise DataError("This model has no columns, not even an intercept: nothing to refit.")
        # Each orthogonalized column is made of all the original ones.
        places = pd.Index(variables.column_names).get_indexer(self.names)
        self._sources = None if design.orthogonalize else places
        widths = {t.name: np.isin(t.columns, self._flat).sum() for t in variables.flat_terms}
        widths |= {design.terms[t]: design.widths[t] for t in terms}
        ends = pairwise(np.cumsum([0, *widths.values()]).tolist())
        self.slices = {t: slice(a, b) for t, (a, b) in zip(widths, ends, strict=True) if a < b}

    def fitted(self) -> np.ndarray:
        return self.of(self.design.variables.coded_rows)

    def encode(self, new: Any, **given: Any) -> CodedRows:
        return self.design.variables.encoder.rows(new, columns=self._sources, **given)

    def variables_of(self, term: str) -> frozenset[Any]:
        if self._sources is None:
            return frozenset([term])
        own, encoder = self._sources[self.slices[term]], self.design.variables.encoder
        return frozenset().union(*map(encoder.variables_of, own))

    def contrast_of(self, term: str) -> tuple[list[Level], np.ndarray] | None:
        """The levels of a term that is one factor, and the row of its columns for each."""
        if self._sources is None:
            return None
        own, encoder = self._sources[self.slices[term]], self.design.variables.encoder
        (variable, width, contrast), *others = encoder.blocks[encoder.block_of_column[own[0]]]
        levels = encoder.recipes[variable].levels
        if others or levels is None or contrast is None or width != len(own):
            return None
        return levels, np.eye(len(levels))[:, contrast] if contrast.ndim == 1 else contrast

    def of(self, rows: CodedRows) -> np.ndarray:
        if self._sources is not None:
            return rows.exog[:, self._sources]
        slopes = self.design.locate(rows, variance=False).slopes
        return np.hstack([rows.exog[:, self._flat], slopes[:, self._chosen]])

    def are(self, exog: Any) -> bool:
        """Whether `exog` already holds these columns, as a fit without a formula takes them."""
        if INTERCEPT in self.slices and isinstance(exog, pd.DataFrame):
            return list(exog.columns) == self.names
        if not isinstance(exog, np.ndarray | list) or np.asarray(exog).dtype.kind not in "iuf":
            return False
        matrix = np.atleast_2d(exog)
        has_ones = INTERCEPT not in self.slices or bool((matrix[:, 0] == 1).all())
        return matrix.shape[1] == len(self.names) and has_ones and not self.design.absorbed_rank


def attach_formula(results: Any, columns: ModelColumns) -> None:
    model, predictor = results.model, _Predictor(results, columns)
    model.data = _FormulaData(model.data.orig_endog, model.data.orig_exog, columns)
    terms = [] if INTERCEPT in columns.slices else ["0"]
    terms += [term for term in columns.slices if term != INTERCEPT]
    model.formula = f"{columns.design.variables.response} ~ {' + '.join(terms) or '1'}"
    results.predict, results.get_prediction = predictor.predict, predictor.get_prediction


@dataclass(eq=False)
class _Predictor:
    """Stands in for two methods, which would drop offsets and mix up rows that share a label."""

    results: Any
    columns: ModelColumns

    def predict(self, exog: Any = None, transform: bool = True, *more: Any, **options: Any) -> Any:
        """As statsmodels' ``predict``. Absorbed effects and the fit's offset are included."""
        results, columns, design = self.results, self.columns, self.columns.design
        if exog is None and design.variables.family is None:
            return np.array(results.fittedvalues)
        if exog is None or not transform or columns.are(exog):
            return type(results).predict(results, exog, False, *more, **options)
        # By position, statsmodels' GLM takes the exposure and then the offset.
        rows, options = self._rows(exog, *more, **options)
        predicted = results.model.predict(results.params, columns.of(rows), **options)
        if design.variables.family is None and rows.offset is not None:
            predicted += rows.offset
        if (absorber := design.within.absorber) is not None:
            design.locate(rows, variance=False)  # refuses levels that no fitted rows connect
            left = response_of(design.variables) - columns.fitted() @ results.params
            predicted += absorber.effects([left]).at(rows.levels)[:, 0]
        return pd.Series(predicted, rows.index)

    def get_prediction(self, exog: Any = None, transform: bool = True, **options: Any) -> Any:
        """As statsmodels' ``get_prediction``. The fit's offset is included."""
        results, columns, variables = self.results, self.columns, self.columns.design.variables
        own = partial(type(results).get_prediction, results, transform=False)
        if variables.absorbed:
            raise DataError(
                "A refit has no standard errors for absorbed effects, so it cannot give prediction "
                "intervals. Use its predict(), or the Bayesian results' get_prediction()."
            )
        if exog is None and variables.family is None:
            rows, options = variables.coded_rows, {"weights": variables.weights} | options
        elif exog is None or not transform or columns.are(exog):
            return own(exog, **options)
        else:
            rows, options = self._rows(exog, **options)
        prediction = own(columns.of(rows), **{"row_labels": rows.index} | options)
        if variables.family is None and rows.offset is not None:
            prediction.predicted += rows.offset
        return prediction

    def _rows(
        self, new: Any, exposure: Any = None, offset: Any = None, absorb: Any = None, **options: Any
    ) -> tuple[CodedRows, dict[str, Any]]:
        """The coded rows, and the options that are left for statsmodels."""
        rows = self.columns.encode(new, offset=offset, exposure=exposure, absorb=absorb)
        is_linear = self.columns.design.variables.family is None
        return rows, options if is_linear else options | {"offset": rows.offset}


class _FormulaData(PandasData):
    """A model's data, with its terms in patsy's form. They are made anew, as they do not pickle."""

    def __init__(self, endog: Any, exog: pd.DataFrame, columns: ModelColumns) -> None:
        super().__init__(endog, exog)
        self._columns, self.variables = columns, columns.design.variables

    @property
    def frame(self) -> pd.DataFrame:
        """The data's own variables, at the rows in use."""
        return Sources(self.variables).frame.assign(
            **{self.variables.response: self.variables.endog}
        )

    @property
    def design_info(self) -> patsy.DesignInfo:
        columns, infos, codings = self._columns, {}, OrderedDict()
        factors = {name: _Factor(columns, name) for name in columns.slices if name != INTERCEPT}
        if INTERCEPT in columns.slices:
            codings[patsy.INTERCEPT] = [patsy.SubtermInfo([], {}, 1)]
        variables = {name: columns.variables_of(name) for name in factors}
        for name, factor in factors.items():
            own, contrasts = columns.names[columns.slices[name]], {}
            if coded := columns.contrast_of(name):
                infos[factor] = patsy.FactorInfo(factor, "categorical", {}, categories=coded[0])
                contrasts[factor] = patsy.ContrastMatrix(coded[1], own)
            else:
                infos[factor] = patsy.FactorInfo(factor, "numerical", {}, num_columns=len(own))
            inside = [factors[other] for other in factors if variables[other] < variables[name]]
            codings[_Term([factor, *inside])] = [patsy.SubtermInfo([factor], contrasts, len(own))]
        return patsy.DesignInfo(columns.names, infos, codings)

    model_spec = design_info  # its name from statsmodels 0.15


class _Term(patsy.Term):
    """Its first factor makes all its columns. The rest tell type II tests which terms it holds."""

    def name(self) -> str:
        return self.factors[0].name()


@dataclass(eq=False)
class _Factor:
    """One term's columns, for results that statsmodels derives from the refit."""

    columns: ModelColumns
    term: str
    origin = None

    def name(self) -> str:
        return self.term

    def eval(self, state: Any, data: Any) -> np.ndarray:
        variables = self.columns.design.variables
        if variables.absorbed or (variables.offset is not None and variables.family is None):
            raise DataError("Only the refit itself can add absorbed effects or a linear offset.")
        rows = self.columns.encode(data, with_offset=False)
        values = self.columns.of(rows)[:, self.columns.slices[self.term]]
        if (coded := self.columns.contrast_of(self.term)) is None:
            return values
        codes = np.where(np.isnan(values[:, 0]), -1, nearest_rows(values, coded[1]))
        return np.array([*coded[0], None], object)[codes]
