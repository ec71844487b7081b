"""Leaving out what is not data: empty rows and columns, repeated headers and totals."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.text_column import to_mask
from secondguess.io.formats.layout import TextGrid
from secondguess.io.settings import ReadSpec
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import counted, notice

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def used_columns(grid: TextGrid, like: ReadSpec | None) -> list[int]:
    """The positions of all columns but those with neither name nor cells."""
    columns = grid.columns
    if grid.header is not None:
        named = enumerate(grid.header)
        return [j for j, name in named if name.strip() or not _blank(columns[j]).all()]
    width, least = len(columns), len(like.conventions.names or like.schema.names) if like else 1
    while width > least and _blank(columns[width - 1]).all():
        width -= 1
    return list(range(width))


def trim(grid: TextGrid, used: list[int], like: ReadSpec | None) -> TextGrid:
    """The used columns, without empty rows or a last row of totals."""
    columns = [grid.columns[j] for j in used]
    header = grid.header and [grid.header[j] for j in used]
    keep = ~_padding(grid, like) if len(grid.columns) > 1 else np.ones(len(grid.lines), bool)
    if header and len(header) > 1 and (repeats := _header_repeats(header, columns)).any():
        n_repeats = counted(repeats.sum(), "repeat")
        notice(f"{grid.place(int(repeats.argmax()))}: left out {n_repeats} of the header.")
        keep &= ~repeats
    if grid.is_last and keep.sum() > 2 and _is_total(columns, last := np.flatnonzero(keep)[-1]):
        notice(f"{grid.place(last)}: left out a row of totals.")
        keep[last] = False
    if not keep.all():
        columns = [column.filter(keep) for column in columns]
    return replace(grid, header=header, columns=columns, lines=grid.lines[keep])


def _header_repeats(header: list[str], columns: list[pa.ChunkedArray]) -> Mask:
    """Rows left by joining files end to end. None, if the names also occur apart, as values do."""
    found = (_holds(column, name) for name, column in zip(header, columns, strict=True))
    repeats = next(found)
    if repeats.any() and all((x == repeats).all() for x in found):
        return repeats
    return np.zeros_like(repeats)


def _holds(column: pa.ChunkedArray, text: str) -> Mask:
    # Each of the joined files may have had a byte-order mark, which also hides a quote.
    spellings = pa.array([text, f"\ufeff{text}", f'\ufeff"{text}"'], pa.large_string())
    return to_mask(pc.is_in(column, spellings))


def _blank(column: pa.ChunkedArray) -> Mask:
    return to_mask(pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column)))


def _empty_rows(grid: TextGrid) -> Mask:
    empty = _blank(grid.columns[0])
    for column in grid.columns[1:]:
        if not empty.any():
            break
        empty[empty] = _blank(column.filter(empty))
    return empty


def _padding(grid: TextGrid, like: ReadSpec | None) -> Mask:
    if like and not grid.is_last:
        return np.zeros(len(grid.lines), bool)
    empty = _empty_rows(grid)
    if like and empty.any():
        # A row of missing values gets a prediction, unless it only pads the end of the file.
        end = 0 if empty.all() else np.flatnonzero(~empty)[-1] + 1
        empty[: end or len(empty)] = False
        if empty.any():
            notice(f"{grid.place(end)}: left out {counted(empty.sum(), 'empty row')} at the end.")
    return empty


def _is_total(columns: list[pa.ChunkedArray], row: int) -> bool:
    """Whether a row has the word "Total", found nowhere above it, and then only amounts."""
    cells = (column[row].as_py() for column in columns)
    filled = [
        (column, cell.strip()) for column, cell in zip(columns, cells, strict=True) if cell.strip()
    ]
    if len(filled) < 2 or not _TOTAL.fullmatch(filled[0][1]):
        return False
    column = filled[0][0]
    alone = pc.sum(pc.equal(column, column[row])).as_py() == 1
    return alone and not any(re.search(r"[^\W\d]{2}", cell) for _, cell in filled[1:])
