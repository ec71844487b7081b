"""A table's cells as text, and finding where it starts among a sheet's rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from secondguess.io.cells.text_column import MISSING_MARKERS, shown
from secondguess.io.limits import check_width
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import notice
from secondguess.table.schema import LabelIndex, normalize

HEAD_LENGTH = 100  # rows among which the header is looked for
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True)
class TextGrid:
    """A table's cells as text. ``where`` and a line's number make a place: "a.csv, line 7"."""

    header: list[str] | None
    columns: list[pa.ChunkedArray]
    lines: Indices
    where: str
    separator: str | None = None
    is_last: bool = True  # False if more of the file's rows follow in another TextGrid
    notes: tuple[str, ...] = ()  # the lines that were left out under the table

    def place(self, row: int) -> str:
        return f"{self.where} {self.lines[row]}"


def span(cells: Sequence[str]) -> int:
    """The number of cells, up to the last that is filled."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def find_start(
    head: list[Row], header: bool, like: Signature | None, where: str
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


def _find_model_header(rows: list[Row], like: Signature) -> Row | None:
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


def concatenate(grids: Iterable[TextGrid]) -> TextGrid:
    blocks = list(grids)
    parts = zip(*(block.columns for block in blocks), strict=True)
    columns = [pa.chunked_array([c for x in xs for c in x.chunks], xs[0].type) for xs in parts]
    return replace(blocks[-1], columns=columns, lines=np.concatenate([x.lines for x in blocks]))
