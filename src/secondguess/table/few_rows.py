"""Reading a few new rows cell by cell. For them, making an array of each column costs the most."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import FEW_ROWS
from secondguess.table.columns import with_labels
from secondguess.table.frames import is_one_row, series_array
from secondguess.table.schema import Column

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
