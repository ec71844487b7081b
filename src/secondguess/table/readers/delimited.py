"""Cutting CSV and its relatives into cells.

Arrow cuts regular text, whose rows are all of one length and properly quoted. Python's reader takes
the rest, as it is more forgiving and knows on which line a row went wrong.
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
from secondguess.table.readers.limits import MAX_CELL_LENGTH, MAX_ROW_LENGTH, long_cell, long_row
from secondguess.table.readers.runs import has_tidy_quotes, long_runs, split_at_row
from secondguess.table.readers.separators import find_separator
from secondguess.table.readers.settings import Precedent, ReadSettings
from secondguess.table.readers.sources import empty_file

_LINE = re.compile(r".*\n")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_ROWS_AT_ONCE = 2**15


def read_delimited(
    texts: Iterator[str], file: str, settings: ReadSettings, like: Precedent | None
) -> Iterator[Grid]:
    """A Grid for every piece of a file's text, or every few. Pieces may end anywhere."""
    runs = long_runs(texts, file)
    text, is_last = next(runs)
    separator = settings.separator
    if declared := _SEPARATOR_LINE.match(text):  # as written for Excel
        text, separator = text[declared.end() :], separator or declared[1]
    separator = separator or find_separator(text, like)
    where = f"{file}, line"
    text, unfinished = split_at_row(text, separator, is_last)
    head = list(islice((row for row in _rows(text, 1, separator, where) if row[1]), HEAD_LENGTH))
    if not head:
        raise empty_file(file) if is_last else long_row(file)
    (line, first), has_header = find_start(head, settings.header, like, where)
    lengths = range(span(first) if has_header else len(first), len(first) + 1)
    if has_header:
        line += 1 + sum(cell.count("\n") for cell in first)
    elif like and len(head[0][1]) == len(first):
        line = head[0][0]  # Rows of gaps at the top are rows too.
    start = next((match.start() for match in islice(_LINE.finditer(text), line - 1, None)), None)
    text = "" if start is None else text[start:]
    while True:
        columns, lines = _cut_regular(text, line, separator, len(first)) or _cut_any(
            _rows(text, line, separator, where), lengths, like is not None, where
        )
        yield Grid(first if has_header else None, columns, lines, where, separator, is_last)
        if is_last:
            return
        line += text.count("\n")
        if len(unfinished) > MAX_ROW_LENGTH:
            raise long_row(f"{where} {line}")
        text, is_last = next(runs)
        text, unfinished = split_at_row(unfinished + text, separator, is_last)


def _cut_regular(
    text: str, line: int, separator: str, width: int
) -> tuple[list[pa.Array], Indices] | None:
    if width == 1 or separator == " " or not separator.isascii() or text.startswith("\ufeff"):
        return None
    quoted = '"' in text
    if quoted and not has_tidy_quotes(text, separator):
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
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    lines = np.arange(line, line + len(ends))
    if quoted and len(ends) > len(table):
        outside = np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0
        ends, lines = ends[outside], np.append(line, lines[outside][:-1] + 1)
    lengths = np.diff(ends, prepend=-1) - 1
    lines = lines[lengths > 0]
    if len(lines) != len(table) or not len(lines) or lengths.max() > MAX_CELL_LENGTH:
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
