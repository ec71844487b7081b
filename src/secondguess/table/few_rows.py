"""Reading a few new rows cell by cell. For them, making an array of each column costs the most."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import FEW_ROWS
from secondguess.table.frames import is_one_row, series_array
from secondguess.table.schema import Column

_NUMBERS = frozenset([float, int, np.float64, np.int64])
_LABELS = _NUMBERS | {str, bool}
# Floats hold every whole number up to this.
_EXACT = 2**53


class FewRows(NamedTuple):
    """``cells`` has a sequence for each column. ``array`` gives one as ``split_columns`` would."""

    labels: list[Any]
    cells: Sequence[Sequence[Any]]
    array: Callable[[int], Any]


def few_rows(X: Any) -> FewRows | None:
    """From a short pandas frame or list of dicts, or one dict, whose names are distinct strings."""
    if isinstance(X, pd.DataFrame):
        return _of_frame(X) if 0 < len(X) <= FEW_ROWS else None
    rows = [X] if is_one_row(X) else X
    return _of_dicts(rows) if isinstance(rows, list) and 0 < len(rows) <= FEW_ROWS else None


def plain_cells(column: Column, cells: Sequence[Any]) -> list[float] | None:
    """As ``encode_column``, if each cell is missing, a finite number or exactly a known value."""
    if column.time_zone is not None or column.kind == "date":
        return None
    codes, encoded = column.exact_codes if column.is_nominal else None, []
    for cell in cells:
        if cell is None or cell is pd.NA or (type(cell) is float and cell != cell):
            encoded.append(nan)
        elif codes is not None and type(cell) in _LABELS and cell in codes:
            encoded.append(codes[cell])
        elif codes is None and type(cell) in _NUMBERS and -_EXACT < cell < _EXACT:
            encoded.append(cell)
        else:
            return None
    return encoded


def _of_frame(frame: pd.DataFrame) -> FewRows | None:
    if not _are_names(labels := frame.columns.tolist()):
        return None
    try:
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
