"""Taking a user's table apart into labelled columns, whatever holds its rows."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like
from scipy import sparse

from secondguess.runtime.dask_cluster import computed
from secondguess.runtime.errors import DataError, listing
from secondguess.table.temporal import in_zone

MAX_CELLS_FROM_SPARSE = 2**28
# The label of a named tuple's field that stands in for a name which Python does not allow.
NAMELESS = object()
_SHORT_COLUMN, _MANY_COLUMNS = 10_000, 30


def split_columns(X: Any) -> tuple[list[Hashable], list[Any]]:
    """The input's column labels, if it has any, and one array a column."""
    is_tuples = isinstance(X, list | tuple) and all(isinstance(row, tuple) for row in X)
    X = _as_frame(X)
    if isinstance(X, pd.DataFrame):
        labels, arrays = X.columns.tolist(), _frame_arrays(X)
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        labels, arrays = frame.columns, [series_array(series) for series in frame.iter_columns()]
    elif _fields_of(X) and X.ndim == 1:
        labels, arrays = list(X.dtype.names), [X[name] for name in X.dtype.names]
    else:
        labels, arrays = [], list(_as_matrix(X).T)
    if not arrays:
        raise DataError(
            f"The table has 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required. "
            "It needs a column besides the target."
        )
    if len(set(map(str, labels))) < len(labels) and not any(isinstance(x, str) for x in labels):
        return [], arrays  # As joining frames without names leaves them: 0, 1, 0.
    if is_tuples:
        labels = [NAMELESS if label == f"_{at}" else label for at, label in enumerate(labels)]
    counts = Counter(str(label) for label in labels if label is not NAMELESS)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"More than one column is named {listing(repeated)}. Rename them apart.")
    return labels, arrays


def _frame_arrays(frame: pd.DataFrame) -> list[Any]:
    """A short column is copied sooner than a series is made of it."""
    n_rows, n_columns = frame.shape
    if n_rows <= _SHORT_COLUMN and n_columns >= _MANY_COLUMNS:
        dtype, *others = set(frame.dtypes)
        if not others and isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            return list(frame.to_numpy().T)
    return [series_array(series) for _, series in frame.items()]


def is_frame(X: Any) -> bool:
    """Whether the table's columns have labels, and each its own type."""
    is_records = isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)
    return is_records or is_one_row(X) or nw.dependencies.is_into_dataframe(X)


def series_array(series: Any) -> Any:
    """A pandas, Polars or Arrow series as a NumPy or pandas array."""
    if isinstance(series, pd.Series | pd.Index):
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        if not pa.types.is_temporal(getattr(series.dtype, "pyarrow_dtype", pa.null())):
            return series.array
        series = pa.chunked_array(series.array.__arrow_array__())
    series = nw.from_native(series, series_only=True)
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), categories=list(series.dtype.categories))
    if series.dtype == nw.Time:  # Python's times have no nanoseconds.
        return series.to_arrow().cast(pa.time64("us"), safe=False).to_numpy(zero_copy_only=False)
    if series.dtype.is_numeric() or series.dtype.is_temporal():
        return in_zone(series.to_numpy(), getattr(series.dtype, "time_zone", None))
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def is_one_row(X: Any) -> bool:
    """Whether this is a dict of cells, and not one of whole columns."""
    return _is_dict(X) and not all(map(is_list_like, X.values()))


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # One sparse format is a dict too.


def _as_frame(X: Any) -> Any:
    """Whatever has names but is no frame, as one. NumPy would drop the names."""
    if isinstance(X, pa.RecordBatch | pa.RecordBatchReader):
        return pa.table(X)
    if nw.dependencies.is_dask_dataframe(X):
        return computed(X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise DataError("A LazyFrame has no rows until it is run. Pass its .collect().")
    if is_one_row(X):
        X = [X]
    elif _is_dict(X):
        raise DataError(
            "A dict is one row, with a single value for each column. For several rows, give a "
            "list of such dicts, or a frame."
        )
    if isinstance(X, list | tuple) and X and _as_record(X[0]) is not None:
        records = [_as_record(row) for row in X]
        if None in records:
            raise DataError("Some rows name their cells, and some do not. Give all in one form.")
        return pd.DataFrame(records)
    return X


def _as_record(row: Any) -> dict[Hashable, Any] | None:
    """A row's cells by name, if it names them."""
    if isinstance(row, Mapping | pd.Series):
        return dict(row.items())
    if hasattr(row, "keys"):  # A database's row.
        return dict(zip(row.keys(), row, strict=True))
    if is_dataclass(row):
        return {field.name: getattr(row, field.name) for field in fields(row)}
    names = getattr(row, "_fields", None) or _fields_of(row)
    return dict(zip(names, row, strict=True)) if names else None


def _fields_of(array: Any) -> tuple[str, ...] | None:
    return array.dtype.names if isinstance(array, np.ndarray | np.void) else None


def _as_matrix(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        if np.prod(X.shape, dtype=float) > MAX_CELLS_FROM_SPARSE:
            raise DataError(
                f"A sparse matrix of shape {X.shape} has over {MAX_CELLS_FROM_SPARSE:,} cells. "
                "Pass the columns as they were before one-hot coding."
            )
        X = X.toarray()
    is_list = isinstance(X, list | tuple)
    # As objects, so that one word does not turn a list's numbers into text.
    matrix = np.array(X, dtype=object) if is_list else np.asarray(X)
    if matrix.ndim == 2:
        return matrix
    if is_list and matrix.size and np.ndim(X[0]) == 1:
        lengths = sorted({np.size(row) for row in X})
        raise DataError(f"The rows differ in length ({listing(lengths)}). Pad them with None.")
    raise DataError(
        f"A table has rows and columns, but this {type(X).__name__} has shape {matrix.shape}. "
        "Reshape your data, with [row] for one row; or read a file with read_table."
    )
