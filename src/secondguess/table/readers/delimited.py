"""Cutting CSV and its relatives into cells.

Arrow cuts a regular file, one with a row on each line. Python's reader takes the rest, as it is
more forgiving and knows on which line a row went wrong.
"""

import csv
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from secondguess.arrays import Indices
from secondguess.errors import DataError, counted
from secondguess.table.readers.cells import shown
from secondguess.table.readers.layout import HEAD_LENGTH, Grid, Row, find_start, span, transpose
from secondguess.table.readers.limits import MAX_CELL_LENGTH, long_cell
from secondguess.table.readers.separators import find_separator
from secondguess.table.readers.settings import Precedent, ReadSettings
from secondguess.table.readers.sources import File

_LINE = re.compile(r".*\n")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_ROWS_AT_ONCE = 2**15


def read_delimited(file: File, settings: ReadSettings, like: Precedent | None) -> Grid:
    text, separator = file.text(), settings.separator
    if declared := _SEPARATOR_LINE.match(text):  # as written for Excel
        text, separator = text[declared.end() :], separator or declared[1]
    # Ctrl-Z ends files from old Windows programs.
    text = text if re.fullmatch(r"[^\s\x1a]\n", text[-2:]) else text.rstrip(" \n\x1a") + "\n"
    separator = separator or find_separator(text, like)
    where = f"{file.name}, line"
    head = list(islice((row for row in _rows(text, 1, separator, where) if row[1]), HEAD_LENGTH))
    if not head:
        raise DataError(f"{file.name} is empty. Give a file with a table in it.")
    (line, first), has_header = find_start(head, settings.header, like, where)
    least = span(first) if has_header else len(first)
    if has_header:
        line += 1 + sum(cell.count("\n") for cell in first)
    elif like and len(head[0][1]) == len(first):
        line = head[0][0]  # Rows of gaps at the top are rows too.
    start = next((match.start() for match in islice(_LINE.finditer(text), line - 1, None)), None)
    body = "" if start is None else text[start:]
    del text
    width = len(first)
    columns, lines = _cut_regular(body, line, separator, width) or _cut_any(
        _rows(body, line, separator, where), range(least, width + 1), like is not None, where
    )
    return Grid(first if has_header else None, columns, lines, where, separator)


def _cut_regular(
    text: str, line: int, separator: str, width: int
) -> tuple[list[pa.Array], Indices] | None:
    if width == 1 or separator == " " or not separator.isascii() or text.startswith("\ufeff"):
        return None
    quoted = '"' in text
    if quoted and (f'{separator} "' in text or '  "' in text):  # Arrow would keep these quotes.
        return None
    data, names = text.encode(), [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=2**22),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    lengths = np.diff(ends, prepend=-1) - 1
    lines = line + np.flatnonzero(lengths)
    # A quote left open swallows lines, or the last line's end.
    if len(lines) != len(table) or not len(lines) or table[-1][-1].as_py().endswith("\n"):
        return None
    if lengths.max() > MAX_CELL_LENGTH:
        return None
    return [column.combine_chunks() for column in table.columns], lines


def _cut_any(
    rows: Iterator[Row], lengths: range, keep_gaps: bool, where: str
) -> tuple[list[pa.Array], Indices]:
    """Cut rows of the allowed lengths, give or take empty cells at their ends."""
    width, pieces = lengths[-1], []
    # In one column, a blank line is how a gap is written.
    rows = (row for row in rows if row[1] or (width == 1 and keep_gaps))
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        for line, cells in batch:
            if len(cells) != width:
                if (filled := span(cells)) > width or (filled and len(cells) < lengths[0]):
                    raise _ragged(cells, lengths[0], f"{where} {line}")
                cells[:] = (cells + [""] * width)[:width]
        pieces.append(transpose(batch, width))
    columns, lines = zip(*pieces or [transpose([], width)], strict=True)
    return [pa.concat_arrays(parts) for parts in zip(*columns, strict=True)], np.concatenate(lines)


def _ragged(cells: list[str], width: int, place: str) -> DataError:
    remedy = (
        "Quote cells that hold the separator" if len(cells) > width else "Complete or remove it"
    )
    return DataError(
        f"{place}: the row that starts with {shown(cells[0])} has {counted(len(cells), 'cell')}, "
        f"but the table has {counted(width, 'column')}. {remedy}, or give the right --separator."
    )


def _rows(text: str, first_line: int, separator: str, where: str) -> Iterator[Row]:
    """Each row and the line on which it starts. A blank line has no cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for match in _LINE.finditer(text):
            taken.append(match[0])
            yield match[0]

    line = first_line
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1 or (cells and cells[-1].endswith("\n")):
                _check_quotes(taken, separator, f"{where} {line}")
            yield line, cells if len(cells) > 1 or taken[0].strip() else []
            line += len(taken)
            taken.clear()
    except csv.Error:
        raise long_cell(f"{where} {line}") from None


def _check_quotes(lines: list[str], separator: str, place: str) -> None:
    """A row may run over several lines only if its quotes pair up properly."""
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|$)')
    tight = [padding.sub("", line) for line in lines]
    try:
        list(csv.reader(tight, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise DataError(
            f"{place}: a quote opens a cell and never closes it. "
            'Close it, and write a quote inside a cell as "".'
        ) from None
