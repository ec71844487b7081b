"""From arrays, lists and frames to a Table, or to pandas. A few rows are read cell by cell."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from math import nan
from operator import is_
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd

from secondguess.runtime.arrays import FEW_ROWS
from secondguess.runtime.errors import DataError, listing
from secondguess.table.columns import encode_column, infer_column, with_labels
from secondguess.table.frames import NAMELESS, is_one_row, series_array, split_columns
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.table import Table

_NUMBERS = frozenset([float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQfd")])
# Floats hold every whole number up to this.
_EXACT = 2.0**53


class FewRows(NamedTuple):
    """``cells`` has a sequence for each column. ``array`` gives one as ``split_columns`` would."""

    labels: list[Any]
    cells: list[list[Any]]
    array: Callable[[int], Any]


def few_rows(X: Any) -> FewRows | None:
    """From a short pandas frame or list of dicts, or one dict, whose names are distinct strings."""
    if isinstance(X, pd.DataFrame):
        return _of_frame(X) if 0 < len(X) <= FEW_ROWS else None
    rows = [X] if is_one_row(X) else X
    return _of_dicts(rows) if isinstance(rows, list) and 0 < len(rows) <= FEW_ROWS else None


def encode_plain(column: Column, cells: Sequence[Any]) -> tuple[Column, list[float]] | None:
    """As ``encode_column``, or None if a cell has to be parsed or checked."""
    if column.time_zone is not None or column.kind == "date":
        return None
    codes, encoded = column.exact_codes if column.is_nominal else None, []
    for cell in cells:
        if type(cell) in _NUMBERS and cell == cell:
            code = cell if codes is None else codes.get(cell)
            if code is None or not -_EXACT < cell < _EXACT:
                return None
        elif codes is not None and type(cell) is str:
            if (code := codes.get(cell)) is None:
                return _with_new_text(column, cells)
        elif _is_missing(cell):
            code = nan
        else:
            return None
        encoded.append(code)
    return column, encoded


def _with_new_text(column: Column, cells: Sequence[Any]) -> tuple[Column, list[float]] | None:
    if not all(type(cell) is str or _is_missing(cell) for cell in cells):
        return None
    labels = list(dict.fromkeys(cell for cell in cells if type(cell) is str))
    column, positions = with_labels(column, labels)
    codes = dict(zip(labels, positions.tolist(), strict=True))
    return column, [codes.get(cell, nan) for cell in cells]


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (type(cell) in _NUMBERS and cell != cell)


def _of_frame(frame: pd.DataFrame) -> FewRows | None:
    if not _are_names(labels := frame.columns.tolist()):
        return None
    try:
        # Taking a row is the quicker, but unless it holds objects it gives its cells one type.
        if len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":
            cells = [[cell] for cell in row.tolist()]
        else:
            cells = frame.to_numpy(object).T.tolist()
    except (ValueError, OverflowError, NotImplementedError):  # Times that Python cannot hold.
        return None
    return FewRows(labels, cells, lambda position: series_array(frame[labels[position]]))


def _of_dicts(rows: list[Any]) -> FewRows | None:
    if not all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
        return None
    if not _are_names(labels := list(rows[0])):
        return None
    cells = [[row[label] for row in rows] for label in labels]
    return FewRows(labels, cells, lambda position: series_array(pd.Series(cells[position])))


def _are_names(labels: list[Any]) -> bool:
    return set(map(type, labels)) == {str} and len(set(labels)) == len(labels)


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
