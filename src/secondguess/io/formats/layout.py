"""Finding the table among a sheet's rows: its header, its names, and rows that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.text_column import MISSING_MARKERS, normalize, shown, to_mask
from secondguess.io.formulas import unescape
from secondguess.io.limits import check_width
from secondguess.io.settings import ReadSpec
from secondguess.runtime.arrays import Indices, Mask
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.labels import LabelIndex

HEAD_LENGTH = 100  # rows among which the header is looked for
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True)
class Grid:
    """A table's cells as text. ``where`` and a line's number make a place: "a.csv, line 7"."""

    header: list[str] | None
    columns: list[pa.ChunkedArray]
    lines: Indices
    where: str
    separator: str | None = None
    is_last: bool = True  # False if more of the file's rows follow in another Grid
    notes: tuple[str, ...] = ()  # the lines that were left out under the table

    def place(self, row: int) -> str:
        return f"{self.where} {self.lines[row]}"


def span(cells: Sequence[str]) -> int:
    """The number of cells, up to the last that is filled."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def find_start(
    head: list[Row], header: bool, like: ReadSpec | None, where: str
) -> tuple[Row, bool]:
    """The table's first row, and whether it is a header. A title above it is skipped."""
    filled = [row for row in head if span(row[1])]
    if not filled:
        return head[0], False
    named = _find_model_header(filled, like) if like and header else None
    header = header and (like is None or like.conventions.header or named is not None)
    start = named or _first_full_row(filled, header)
    check_width(len(start[1]), where.rpartition(",")[0])
    if start[0] != filled[0][0]:
        title = next(cell for cell in filled[0][1] if cell.strip())
        notice(f"{where} {start[0]}: the table starts here, below the title {shown(title)}.")
    return start, header


def _find_model_header(rows: list[Row], like: ReadSpec) -> Row | None:
    """The first row that names most of a model's columns."""
    index = LabelIndex(like.schema.names)
    counts = [len({index.find(normalize(cell)) for cell in cells} - {-1}) for _, cells in rows[:30]]
    best = counts.index(max(counts))
    # A model trained by mistake on a file with no header has values for names, found in many rows.
    is_value = sum(0 < count < counts[best] for count in counts) > len(counts) / 2 > 2
    return rows[best] if counts[best] > len(like.schema) / 2 and not is_value else None


def _first_full_row(rows: list[Row], header: bool) -> Row:
    lengths = Counter(len(cells) for _, cells in rows)
    length = max(lengths, key=lambda length: (lengths[length], length))
    width = max(span(cells) for _, cells in rows if len(cells) == length)
    for position, (line, cells) in enumerate(rows[:-1]):
        n_filled = sum(bool(cell.strip()) for cell in cells)
        remark = cells[0].startswith("#") and len(cells) != length
        # With no header, a sparse first row may be data: only its length can tell.
        if n_filled >= width or (not header and len(cells) == length):
            if not remark and not (header and _is_title_above_blank(rows[position : position + 3])):
                return rows[position]
        elif not (remark or n_filled == 1 == span(cells) or _is_caption(rows, position, width)):
            return line, cells
    return rows[-1] if len(rows) == 1 or header else rows[0]


def _is_title_above_blank(rows: list[Row]) -> bool:
    """Whether a blank line parts the first row from a row of names, above a row with numbers."""
    if len(rows) < 3 or not rows[0][0] + 1 < rows[1][0] == rows[2][0] - 1:
        return False
    names, cells = rows[1][1], rows[2][1]
    is_name = (
        re.search(r"[^\W\d]", name) and name.strip().lower() not in MISSING_MARKERS
        for name in names
    )
    return (
        all(is_name) and not any(map(NUMBER.fullmatch, names)) and any(map(NUMBER.fullmatch, cells))
    )


def _is_caption(rows: list[Row], position: int, width: int) -> bool:
    """Whether a row is too sparse to be the header, and a row of names follows further down."""
    (line, cells), later = rows[position], rows[position + 1 :]
    sparse = sum(bool(cell.strip()) for cell in cells) <= width / 2
    if not (sparse or (span(cells) < width and later[-1][0] - line > len(later))):
        return False
    full = next(
        (
            row
            for _, row in later
            if sum(bool(c.strip()) for c in row) >= width - 1 and span(row) == width
        ),
        None,
    )
    return full is not None and not any(map(NUMBER.fullmatch, full))


def concatenate(grids: Iterable[Grid]) -> Grid:
    blocks = list(grids)
    parts = zip(*(block.columns for block in blocks), strict=True)
    columns = [pa.chunked_array([c for x in xs for c in x.chunks], xs[0].type) for xs in parts]
    return replace(blocks[-1], columns=columns, lines=np.concatenate([x.lines for x in blocks]))


def used_columns(grid: Grid, like: ReadSpec | None) -> list[int]:
    """The positions of all columns but those with neither name nor cells."""
    columns = grid.columns
    if grid.header is not None:
        named = enumerate(grid.header)
        return [j for j, name in named if name.strip() or not _blank(columns[j]).all()]
    width, least = len(columns), len(like.conventions.names or like.schema.names) if like else 1
    while width > least and _blank(columns[width - 1]).all():
        width -= 1
    return list(range(width))


def trim(grid: Grid, used: list[int], like: ReadSpec | None) -> Grid:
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


def _empty_rows(grid: Grid) -> Mask:
    empty = _blank(grid.columns[0])
    for column in grid.columns[1:]:
        if not empty.any():
            break
        empty[empty] = _blank(column.filter(empty))
    return empty


def _padding(grid: Grid, like: ReadSpec | None) -> Mask:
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


def column_names(grid: Grid, used: list[int], like: ReadSpec | None, file: str) -> list[str]:
    if grid.header is None and like:
        return _names_by_position(len(used), like, file)
    names = [normalize(grid.header[j]) if grid.header else "" for j in used]
    names = unescape(pa.array(names, pa.string())).to_pylist()
    names = [name or f"column{position + 1}" for position, name in enumerate(names)]
    if like:
        names = _rename_unused_duplicates(names, like)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"{file}: more than one column is named {shown(repeated[0])}. Give each its own name "
            "in a single header row, or give --no-header if the first row is data."
        )
    return names


def _rename_unused_duplicates(names: list[str], like: ReadSpec) -> list[str]:
    """Columns that the model does not take may share a name, as those of a join do."""
    needed = LabelIndex([*like.schema.names, *([like.target.name] if like.target else [])])
    counts = Counter(names)
    return [
        f"{name} (column{position})" if counts[name] > 1 and needed.find(name) < 0 else name
        for position, name in enumerate(names, 1)
    ]


def _names_by_position(width: int, like: ReadSpec, file: str) -> list[str]:
    target = [like.target.name] if like.target else []
    trained = list(like.conventions.names) or like.schema.names + target
    for names in (trained, [name for name in trained if name not in target], like.schema.names):
        if len(names) == width:
            return names
    raise DataError(
        f"{file} has {counted(width, 'column')} and no header, but the training file had "
        f"{len(trained)}. Give the same columns in the same order, with or without the target."
    )
