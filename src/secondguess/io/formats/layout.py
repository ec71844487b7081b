"""A table's cells as text: where it starts, its columns' names, and what around it is not data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.categories import unescape
from secondguess.io.cells.text_column import TextColumn, shown, to_mask
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.limits import check_width
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Indices, Mask
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.columns import MISSING_MARKERS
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


def column_names(grid: TextGrid, used: list[int], like: Signature | None, file: str) -> list[str]:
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


def _rename_unused_duplicates(names: list[str], like: Signature) -> list[str]:
    """Columns that the model does not take may share a name, as those of a join do."""
    needed = LabelIndex([*like.schema.names, *([like.target.name] if like.target else [])])
    counts = Counter(names)
    return [
        f"{name} (column{position})" if counts[name] > 1 and needed.find(name) < 0 else name
        for position, name in enumerate(names, 1)
    ]


def _names_by_position(width: int, like: Signature, file: str) -> list[str]:
    target = [like.target.name] if like.target else []
    trained = list(like.conventions.names) or like.schema.names + target
    for names in (trained, [name for name in trained if name not in target], like.schema.names):
        if len(names) == width:
            return names
    raise DataError(
        f"{file} has {counted(width, 'column')} and no header, but the training file had "
        f"{len(trained)}. Give the same columns in the same order, with or without the target."
    )


SKIP_NOTES = "Notes are left out by --skip-rows above the table, and --skip-footer under it."
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE = re.compile(r"[^\W\d]{2}\S* +\S")
_NOTE_LABEL = re.compile(r"\s*(sources?|notes?) ?:", re.IGNORECASE)
_ROWS_CHECKED = 20


def find_notes(
    lines: Sequence[str], settings: ReadSettings, like: Signature | None
) -> tuple[str, ...]:
    """The last of a file's filled lines that are notes, as the user says or as in training.

    A count from training could cost a later file its rows, so only the same words are left out.
    """
    if settings.skip_footer:
        return tuple(lines[-settings.skip_footer :])
    known = [_WORD.findall(note.casefold()) for note in like.conventions.notes] if like else []
    # The words of a row of data may recur, and those of a note do not.
    words = [_WORD.findall(line.casefold()) for line in lines[-len(known) - _ROWS_CHECKED :]]
    notes: list[str] = []
    for line, its_words in zip(reversed(lines), reversed(words), strict=False):
        n_cells = len(re.findall(r"[^,;|\t]+", line))
        is_short = like is not None and n_cells < len(like.schema)
        if not (its_words and its_words in known and words.count(its_words) == 1 and is_short):
            break
        notes.insert(0, line)
    if notes:
        notice(f"Left out {counted(len(notes), 'line')} of notes under the table, as in training.")
    return tuple(notes)


def notify_of_notes(grid: TextGrid) -> None:
    """Point out a last row that has only words in its first cell, or starts as "Source:" does."""
    if not grid.is_last or len(grid.lines) < 3 or len(grid.columns) < 2:
        return
    last, first = ([column[row].as_py() for column in grid.columns] for row in (-1, 0))
    is_alone = span(last) == 1 < span(first) and _SENTENCE.search(last[0])
    if is_alone or (_NOTE_LABEL.match(last[0]) and not _NOTE_LABEL.match(first[0])):
        notice(
            f"{grid.place(len(grid.lines) - 1)}: {shown(last[0])} looks like a note, "
            "but is read as a row. To leave out the last rows, give --skip-footer and their number."
        )


def check_one_header(columns: Sequence[TextColumn], expected: Sequence[ColumnSpec]) -> None:
    """Refuse a first row that has no number, but text above several columns of numbers."""
    if len(columns[0].codes) < 4 or any(NUMBER.fullmatch(_top(x, 1)[0]) for x in columns):
        return
    named = []
    for cells, known in zip(columns, expected, strict=True):
        if known.kind in (None, "numeric") and not cells.is_missing_number[cells.codes[0]]:
            below = _top(cells, _ROWS_CHECKED)[1:]
            absent = cells.is_missing_number[cells.codes[1:_ROWS_CHECKED]]
            filled = np.array(below, object)[~absent]
            is_alone = cells.counts[cells.codes[0]] == 1
            if is_alone and len(filled) > 2 and all(map(NUMBER.fullmatch, filled)):
                named.append(cells)
    if len(named) > 1 and not any(re.match(r"\W*\d", _top(cells, 1)[0]) for cells in named):
        raise DataError(
            f"{named[0].place(0)} looks like a second header row: it has text such as "
            f"{shown(_top(named[0], 1)[0])} above numbers. Delete it, or skip the upper row with "
            "--skip-rows. If it is data, list that text in --missing."
        )


def _top(cells: TextColumn, n_rows: int) -> list[str]:
    return cells.texts.take(cells.codes[:n_rows]).to_pylist()


_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def used_columns(grid: TextGrid, like: Signature | None) -> list[int]:
    """The positions of all columns but those with neither name nor cells."""
    columns = grid.columns
    if grid.header is not None:
        named = enumerate(grid.header)
        return [j for j, name in named if name.strip() or not _blank(columns[j]).all()]
    width, least = len(columns), len(like.conventions.names or like.schema.names) if like else 1
    while width > least and _blank(columns[width - 1]).all():
        width -= 1
    return list(range(width))


def trim(grid: TextGrid, used: list[int], like: Signature | None) -> TextGrid:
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


def _padding(grid: TextGrid, like: Signature | None) -> Mask:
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
