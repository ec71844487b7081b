"""Cutting CSV and its relatives into cells.

Arrow cuts regular text, whose rows are all of one length and properly quoted. Python's reader takes
the rest, as it is more forgiving and knows on which line a row went wrong.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from secondguess.io.cells.text_column import shown
from secondguess.io.formats.layout import (
    HEAD_LENGTH,
    Grid,
    Row,
    find_start,
    needs_trimming,
    span,
    transpose,
)
from secondguess.io.formats.plain_numbers import PlainNumbers
from secondguess.io.formats.regular import Cut, cut_regular
from secondguess.io.formats.runs import long_runs, split_at_row
from secondguess.io.formats.separators import find_separator
from secondguess.io.limits import MAX_CELL_LENGTH, MAX_ROW_LENGTH, long_cell, long_row
from secondguess.io.settings import ReadSettings, ReadSpec
from secondguess.io.sources import count_lines, empty_file
from secondguess.runtime.errors import DataError, counted

_LINE = re.compile(r".*\n")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_ROWS_AT_ONCE = 2**15


class _Body(NamedTuple):
    """Whole rows of data, from a line of the file on, in UTF-8."""

    data: bytes
    line: int
    is_last: bool


class DelimitedText:
    """A file's text, in pieces that may end anywhere. Take its ``grids`` or its ``whole``."""

    def __init__(
        self, texts: Iterator[str], file: str, settings: ReadSettings, like: ReadSpec | None
    ) -> None:
        self.settings, self.like, self.where = settings, like, f"{file}, line"
        runs = long_runs(texts, file)
        text, is_last = next(runs)
        separator = settings.separator
        if declared := _SEPARATOR_LINE.match(text):  # as written for Excel
            text, separator = text[declared.end() :], separator or declared[1]
        self.separator = separator or find_separator(text, like)
        text, unfinished = split_at_row(text, self.separator, is_last)
        rows = _rows(text, 1, self.separator, self.where)
        head = list(islice((row for row in rows if row[1]), HEAD_LENGTH))
        if not head:
            raise empty_file(file) if is_last else long_row(file)
        (line, first), has_header = find_start(head, settings.header, like, self.where)
        self.header, self.width = first if has_header else None, len(first)
        if has_header:
            line += 1 + sum(cell.count("\n") for cell in first)
        elif like and len(head[0][1]) == len(first):
            line = head[0][0]  # Rows of gaps at the top are rows too.
        starts = (match.start() for match in islice(_LINE.finditer(text), line - 1, None))
        body = _Body(text[next(starts, len(text)) :].encode(), line, is_last)
        self._bodies = self._from(body, unfinished, runs)

    def grids(self) -> Iterator[Grid]:
        """One for each piece, or for every few."""
        return (self._grid([self._cut(body)], body.is_last) for body in self._bodies)

    def whole(self) -> Grid:
        start, settings = next(self._bodies), self.settings
        first, rest = self._cut(start), self._bodies
        needs_text = self.like or settings.missing or settings.nominal or settings.keep
        if not start.is_last and not needs_text and settings.decimal != ",":
            bodies = [start, *rest]
            if grid := self._with_numbers(bodies, first):
                return grid
            rest = iter(bodies[1:])
        return self._grid([first, *map(self._cut, rest)])

    def _with_numbers(self, bodies: list[_Body], first: Cut) -> Grid | None:
        n_lines = bodies[-1].line + count_lines(bodies[-1].data)
        plain = PlainNumbers(bodies[0].data, first, self.separator, n_lines)
        cuts: list[Cut] = []
        for data, line, is_last in bodies:
            cut = plain.cut(data, line) if plain.columns else None
            # Among numbers, an empty row can no longer be told from a row of NAs.
            if cut is None or needs_trimming(self._grid([cut], is_last)):
                return None
            for position, column in plain.columns.items():
                cut[0][position] = pa.chunked_array(
                    [] if cuts else [column.first_cells], pa.large_string()
                )
            cuts.append(cut)
        return replace(self._grid(cuts), numbers=plain.numbers())

    def _from(
        self, body: _Body, unfinished: str, runs: Iterator[tuple[str, bool]]
    ) -> Iterator[_Body]:
        yield body
        for run, is_last in runs:
            line = body.line + count_lines(body.data)
            if len(unfinished) > MAX_ROW_LENGTH:
                raise long_row(f"{self.where} {line}")
            text, unfinished = split_at_row(unfinished + run, self.separator, is_last)
            body = _Body(text.encode(), line, is_last)
            yield body

    def _cut(self, body: _Body) -> Cut:
        if cut := cut_regular(body.data, body.line, self.separator, self.width):
            return cut
        rows = _rows(body.data.decode(), body.line, self.separator, self.where)
        lengths = range(span(self.header) if self.header else self.width, self.width + 1)
        return _cut_any(rows, lengths, self.like is not None, self.where)

    def _grid(self, cuts: list[Cut], is_last: bool = True) -> Grid:
        return Grid(self.header, *_joined(cuts), self.where, self.separator, is_last)


def _joined(cuts: list[Cut]) -> Cut:
    columns, lines = zip(*cuts, strict=True)
    chunks = (
        [chunk for part in parts for chunk in part.chunks] for parts in zip(*columns, strict=True)
    )
    return list(map(pa.chunked_array, chunks)), np.concatenate(lines)


def _cut_any(rows: Iterator[Row], lengths: range, keep_gaps: bool, where: str) -> Cut:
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
    return _joined(pieces or [transpose([], width)])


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
            # Another library may have lifted the reader's own limit, which is process-wide.
            if sum(map(len, taken)) > MAX_CELL_LENGTH and max(map(len, cells)) > MAX_CELL_LENGTH:
                raise long_cell(f"{where} {line}")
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
