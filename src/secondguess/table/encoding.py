"""From arrays, lists and frames to a Table."""

from collections import Counter
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from secondguess.runtime.errors import DataError, listing
from secondguess.table.columns import encode_column, infer_column
from secondguess.table.schema import Schema, find_columns
from secondguess.table.table import Table

MAX_CELLS_FROM_SPARSE = 2**28


def encode(X: Any) -> Table:
    """Infer the input's Schema and encode it."""
    names, arrays = _split_columns(X)
    if not len(arrays[0]):
        raise DataError("The table has no rows. At least one is needed.")
    cells = np.empty((len(arrays[0]), len(arrays)))
    columns = []
    for position, raw in enumerate(arrays):
        column, cells[:, position] = infer_column(names[position] if names else f"x{position}", raw)
        columns.append(column)
    return Table(Schema(tuple(columns), named=bool(names)), cells)


def encode_like(X: Any, schema: Schema, user: str = "the model") -> Table:
    """Encode new rows against a Schema: columns by name, values by label.

    Unseen values are kept, after the known ones, until ``Table.conform`` makes them missing.
    """
    names, arrays = _split_columns(X)
    if names and schema.named:
        arrays = [arrays[position] for position in find_columns(schema.names, names)]
    elif len(arrays) != len(schema):
        raise DataError(
            f"X has {len(arrays)} features, but {user} is expecting {len(schema)} features "
            "as input."
        )
    cells = np.empty((len(arrays[0]), len(arrays)))
    columns = list(schema)
    for position, raw in enumerate(arrays):
        columns[position], cells[:, position] = encode_column(schema[position], raw)
    unchanged = all(new is old for new, old in zip(columns, schema, strict=True))
    return Table(schema if unchanged else replace(schema, columns=tuple(columns)), cells)


def series_array(series: Any) -> Any:
    """A pandas, Polars or Arrow series as a NumPy or pandas array."""
    if isinstance(series, pd.Series | pd.Index):
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array
    series = nw.from_native(series, series_only=True)
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), categories=list(series.dtype.categories))
    if series.dtype.is_numeric() or series.dtype.is_temporal():
        return series.to_numpy()
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def _split_columns(X: Any) -> tuple[list[str] | None, list[Any]]:
    """The input's column names, if it has any, and one array a column."""
    if isinstance(X, pd.DataFrame):
        names, arrays = X.columns.tolist(), [series_array(series) for _, series in X.items()]
    elif nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        names, arrays = frame.columns, [series_array(series) for series in frame.iter_columns()]
    elif nw.dependencies.is_polars_lazyframe(X):
        raise DataError("A LazyFrame has no rows until it is run. Pass its .collect().")
    elif isinstance(X, list) and X and isinstance(X[0], dict):
        return _split_columns(pd.DataFrame(X))
    else:
        names, arrays = [], list(_as_matrix(X).T)
    if not arrays:
        raise DataError(
            f"The table has 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required. "
            "It needs a column besides the target."
        )
    if not any(isinstance(name, str) for name in names):
        return None, arrays
    names = [str(name) for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"More than one column is named {listing(repeated)}. Rename them apart.")
    return names, arrays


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
