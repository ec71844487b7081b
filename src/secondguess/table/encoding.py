"""From arrays, lists and frames to a Table, or to pandas."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from operator import is_
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.runtime.errors import DataError, listing
from secondguess.table.columns import encode_column, infer_column
from secondguess.table.few_rows import FewRows, encode_plain
from secondguess.table.frames import NAMELESS, is_one_row, series_array, split_columns
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.table import Table

# Reads each column's cells, an array or a list, before they are encoded as that column.
Reader: TypeAlias = Callable[[list[Column], list[Any]], list[Any]]


def encode(X: Any, *, verbatim: bool = False) -> Table:
    """Infer the input's Schema and encode it. ``verbatim`` keeps each text exactly as it is."""
    labels, arrays = split_columns(X)
    if not len(arrays[0]):
        raise DataError("The table has no rows. At least one is needed.")
    labels = [] if NAMELESS in labels else labels
    names = [str(label) for label in labels] or [f"x{at}" for at in range(len(arrays))]
    cells = np.empty((len(arrays[0]), len(arrays)))
    columns = []
    for position, raw in enumerate(arrays):
        column, cells[:, position] = infer_column(names[position], raw, verbatim)
        columns.append(column)
    named = any(isinstance(label, str) for label in labels)
    return Table(Schema(tuple(columns), named, labelled=bool(labels) and not named), cells)


def encode_like(
    X: Any,
    schema: Schema,
    user: str = "the model",
    used: Sequence[int] | None = None,
    *,
    read: Reader | None = None,
    verbatim: bool = False,
) -> Table:
    """Encode new rows against a Schema: columns by name, values by label.

    Unseen values are kept, after the known ones, until ``Table.conform`` makes them missing.
    Columns at other positions than the ``used`` ones are not read, and may be absent. ``FewRows``
    give the same table sooner, but do not tell of a categorical's values that no row has.
    """
    few = X if isinstance(X, FewRows) else None
    labels, arrays = (few.labels, few.cells) if few else split_columns(X)
    used = range(len(schema)) if used is None else used
    sources = _find_sources(labels, len(arrays), schema, user, used)
    cells = np.empty((len(arrays[0]), len(schema)))
    if len(used) < len(schema):
        cells.fill(np.nan)
    columns = list(schema)
    given = [arrays[source] for source in sources]
    given = read([columns[position] for position in used], given) if read else given
    for position, source, raw in zip(used, sources, given, strict=True):
        column = columns[position]
        is_exact = verbatim and column.holds_text
        encoded = encode_plain(column, raw) if few and not is_exact else None
        if few and not encoded:
            raw = few.array(source) if raw is arrays[source] else np.fromiter(raw, object)
        columns[position], cells[:, position] = encoded or encode_column(column, raw, is_exact)
    unchanged = all(map(is_, columns, schema))
    return Table(schema if unchanged else replace(schema, columns=tuple(columns)), cells)


def _find_sources(
    labels: list[Hashable], n_columns: int, schema: Schema, user: str, used: Sequence[int]
) -> list[int]:
    """Where the input has each of the used columns."""
    names = schema.names
    if NAMELESS in labels:
        pairs = zip(labels, [*names, *map(str, labels)], strict=False)
        labels = [name if label is NAMELESS else label for label, name in pairs]
    if schema.matches_by_name(labels):
        return find_columns([names[at] for at in used], list(map(str, labels)))
    _check_positions(labels, n_columns, schema, user)
    return list(used)


def _check_positions(labels: list[Hashable], n_columns: int, schema: Schema, user: str) -> None:
    if n_columns != len(schema):
        raise DataError(
            f"X has {n_columns} features, but {user} is expecting {len(schema)} features as input."
        )
    in_order = list(range(n_columns))
    if set(labels) == set(in_order) and labels != in_order:
        raise DataError(
            f"The columns are numbered out of order ({listing(labels)}), and {user} was not "
            "trained on such numbers. Sort the columns, or pass .to_numpy() if the order is right."
        )


def as_pandas(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if is_one_row(X) or (isinstance(X, list | tuple) and all(isinstance(x, Mapping) for x in X)):
        return pd.DataFrame([X] if is_one_row(X) else list(X))
    if nw.dependencies.is_into_dataframe(X):
        columns = nw.from_native(X, eager_only=True).iter_columns()
        return pd.DataFrame({column.name: _exact_array(column) for column in columns}, copy=False)
    return encode(X, verbatim=True).to_frame()


def _exact_array(column: Any) -> Any:
    """A missing value would make floats of whole numbers, and change a long identifier."""
    if column.dtype.is_integer() and column.null_count():
        return (
            pd.Series(column.fill_null(0).to_numpy())
            .convert_dtypes()
            .mask(column.is_null().to_numpy())
            .array
        )
    return series_array(column)
