"""The containers that data come in, as named columns whose rows line up."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesvs.exceptions import DataError, did_you_mean, quoted

Column: TypeAlias = pd.Series | np.ndarray


class Table:
    """A view of the caller's data that reads a column only when asked for it.

    Parameters
    ----------
    source : DataFrame, 2-D ndarray or list of columns
    labels : sequence
        The columns' labels, which are used as text.
    index : Index or int
        The rows' labels, or their number when they have none.
    """

    def __init__(self, source: Any, labels: Sequence[Any], index: pd.Index | int) -> None:
        self.labels = list(labels)
        self.names = [str(label) for label in self.labels]
        self.has_labelled_rows = not isinstance(index, int)
        self.index = pd.RangeIndex(index) if isinstance(index, int) else index
        self._source = source
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._added: dict[str, Column] = {}
        self._fetched: dict[int, Column] = {}
        self._rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        """Whether there is a column, or else a level of the index, of this name."""
        return name in self._positions or name in self._added or name in self.index.names

    def __getitem__(self, name: str) -> Column:
        if name in self._repeated:
            raise DataError(f"Several columns are named {name!r}. Rename or drop all but one.")
        if name not in self:
            raise DataError(self.describe_absence(name))
        if name not in self._added and name not in self._positions:
            return pd.Series(self.index.get_level_values(name), self.index)
        column = self._added[name] if name in self._added else self.at(self._positions[name])
        return column if self._rows is None else column.take(self._rows, axis=0)

    def at(self, position: int) -> Column:
        """A whole column, by position."""
        if position not in self._fetched:
            self._fetched[position] = self._fetch(position)
        return self._fetched[position]

    def _fetch(self, position: int) -> Column:
        if isinstance(self._source, pd.DataFrame):
            column = self._source[self.labels[position]]
            return column if column.ndim == 1 else self._source.iloc[:, position]
        if isinstance(self._source, np.ndarray):
            return self._source[:, position]
        return _from_polars(self._source[position])

    def add(self, name: str, values: Any, argument: str) -> None:
        """Join a vector or a matrix that was given apart from the data. Call this before `take`."""
        is_matrix = isinstance(values, np.ndarray | pd.DataFrame) and values.shape[1:] > (1,)
        self._added[name] = self._matched(
            values if is_matrix else as_vector(values, argument), values, argument
        )

    def free_name(self, name: str) -> str:
        while name in self:
            name += "_"
        return name

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at some positions."""
        taken = copy.copy(self)
        taken._rows = rows if self._rows is None else self._rows[rows]
        taken.index = self.index[rows]
        return taken

    def renamed(self, names: Sequence[str]) -> "Table":
        is_frame = isinstance(self._source, pd.DataFrame)
        source = self._source.set_axis(names, axis=1) if is_frame else self._source
        return Table(source, names, self.index if self.has_labelled_rows else len(self))

    def align(self, values: Any, argument: str) -> Column:
        """One value for each row: by label when both sides have labels, else by position."""
        return self._matched(as_vector(values, argument), values, argument)

    def _matched(self, values: Column, given: Any, argument: str) -> Column:
        has_labels = self.has_labelled_rows and isinstance(given, pd.Series | pd.DataFrame)
        if has_labels and len(values) >= len(self) and not given.index.equals(self.index):
            if (positions := match_labels(given.index, self.index)) is not None:
                return values.take(positions, axis=0)
            if len(values) == len(self):
                check_positional(given.index, argument)
        if len(values) != len(self):
            raise DataError(
                f"{argument} has {len(values):,} values but the data have {len(self):,} rows. "
                "Give one value for each row."
            )
        return values

    def describe_absence(self, name: str) -> str:
        """Why `name` is not a column, and the likeliest mend."""
        absence = f"The data have no column {name!r}."
        if padded := [known for known in self.names if known.strip() == name]:
            return (
                f"{absence} The name {padded[0]!r} has stray spaces: use "
                "data.rename(columns=str.strip)."
            )
        if len(self.names) == 1 and any(mark in self.names[0] for mark in ",;\t|"):
            return f"{absence} Their only column is {self.names[0]!r}: check read_csv's sep=."
        hint = did_you_mean(name, self.names)
        return absence + (hint or f" The columns are {quoted(self.names) or 'none'}.")


def match_labels(labels: pd.Index, wanted: pd.Index) -> np.ndarray | None:
    """Where each wanted label is among some others, if all are there and none is in doubt."""
    if labels.nlevels != wanted.nlevels or not labels.is_unique or not wanted.is_unique:
        return None
    positions = labels.get_indexer(wanted)
    return positions if (positions >= 0).all() else None


def check_positional(labels: pd.Index, argument: str) -> None:
    """Labels that do not match the data's may be passed over only if they just count the rows."""
    if not labels.equals(pd.RangeIndex(len(labels))):
        raise DataError(
            f"The index of {argument} differs from the data's, and labels are repeated or "
            "absent, so rows cannot be matched. Give both the same index, or use .to_numpy() to "
            "match by position."
        )


def has_named_columns(data: Any) -> bool:
    """Whether `as_table` can read the data."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list):
        return bool(data) and all(isinstance(row, Mapping) for row in data)
    is_frame = hasattr(data, "to_pandas") and len(getattr(data, "shape", ())) == 2
    return is_frame or isinstance(data, pd.DataFrame | Mapping)


def as_table(data: Any, argument: str) -> Table:
    """Read a pandas, polars or Arrow frame, a dict of columns, or a list of records."""
    if not has_named_columns(data):
        raise DataError(
            f"{argument} must be a DataFrame or a dict of columns, not {type(data).__name__}."
        )
    if _is_polars(data):
        return Table(data.get_columns(), data.columns, len(data))
    has_labelled_rows = isinstance(data, pd.DataFrame)
    matrices = {}
    if isinstance(data, Mapping):
        matrices = {k: v for k, v in data.items() if len(getattr(v, "shape", ())) == 2}
        # A matrix's first column holds its place, and tells the rows.
        data = {k: _first_column(v) if k in matrices else v for k, v in data.items()}
        has_labelled_rows = any(isinstance(column, pd.Series) for column in data.values())
        is_one_row = not any(pd.api.types.is_list_like(column) for column in data.values())
        data = [dict(data)] if is_one_row else dict(data)
    elif not has_labelled_rows and hasattr(data, "to_pandas"):
        data = data.to_pandas()
    try:
        frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"The columns of {argument} do not make a table ({error}). Give each one value a row."
        ) from None
    if frame.columns.nlevels > 1:
        raise DataError(
            f"The columns of {argument} have {frame.columns.nlevels} levels of names. Flatten "
            "them, as in data.columns = ['_'.join(map(str, name)) for name in data.columns]."
        )
    table = Table(frame, frame.columns.tolist(), frame.index if has_labelled_rows else len(frame))
    for name, matrix in matrices.items():
        table.add(str(name), matrix, repr(name))
    return table


def _first_column(matrix: Any) -> Column:
    return matrix.iloc[:, 0] if isinstance(matrix, pd.DataFrame) else np.asarray(matrix)[:, 0]


def as_array(values: Any, argument: str) -> np.ndarray:
    """An array in which masked values are NaN, and numbers beside text are still numbers."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {argument} differ in length. Make them equal.") from None
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def as_vector(values: Any, argument: str) -> Column:
    """A single column, from any container of one."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values, copy=False)
    if is_polars_column(values):
        return _from_polars(values)
    array = as_array(values, argument)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        given = f"shape {array.shape}" if array.ndim else f"one {type(values).__name__}"
        raise DataError(f"{argument} must have one value for each row, not {given}.")
    return array.reshape(-1)


def named_vectors(values: Any, argument: str) -> list[tuple[str | None, Any]]:
    """The name, if any, and the values of each column of a vector, a frame or a matrix.

    Only a pandas object's columns come with an index, so the others stay matched by position.
    """
    if isinstance(values, pd.MultiIndex):
        values = values.to_frame()
    if has_named_columns(values):
        table = as_table(values, argument)
        columns = [table.at(position) for position in range(len(table.names))]
        if not table.has_labelled_rows:
            columns = [pd.Series(column).array for column in columns]
        return list(zip(map(_as_name, table.labels), columns, strict=True))
    if isinstance(values, list | tuple):
        if 0 < len(values) <= 2 and all(map(pd.api.types.is_list_like, values)):
            return [pair for vector in values for pair in named_vectors(vector, argument)]
        values = as_array(values, argument)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return [(None, column) for column in as_array(values, argument).T]
    return [(_as_name(getattr(values, "name", None)), values)]


def _as_name(label: Any) -> str | None:
    return label if isinstance(label, str) and label else None


def select_rows(table: Table, subset: Any) -> np.ndarray:
    """The positions that a boolean mask or some index labels pick."""
    if not isinstance(subset, slice):
        if not pd.api.types.is_list_like(subset):
            raise DataError(
                f"subset must be a boolean mask, such as data['age'] > 30, or index labels, "
                f"not {subset!r}."
            )
        is_vector = hasattr(subset, "shape") and not isinstance(subset, pd.MultiIndex)
        labels = pd.Series(as_vector(subset, "subset") if is_vector else list(subset))
        if pd.api.types.infer_dtype(labels) == "boolean":
            mask = pd.Series(table.align(subset, "subset")).astype("boolean")
            return np.flatnonzero(mask.to_numpy(bool, na_value=False))
        if len(labels) == len(table) > 2 and labels.isin([0, 1]).all():
            raise DataError("subset holds 0s and 1s, which would be labels. Use subset == 1.")
        subset = labels.tolist()
    try:
        return pd.Series(np.arange(len(table)), index=table.index).loc[subset].to_numpy()
    except (KeyError, TypeError, ValueError, pd.errors.IndexingError) as error:
        raise DataError(
            f"subset has labels that the data's index lacks ({error}). Pass labels from "
            "data.index, or a boolean mask."
        ) from None


def _is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars.")


def is_polars_column(values: Any) -> bool:
    return _is_polars(values) and hasattr(values, "dtype")


def _from_polars(column: Any) -> Column:
    # Not to_pandas(), which needs pyarrow.
    if type(column.dtype).__name__ == "Enum":
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories.to_list(), True))
    return column.to_numpy()
