"""Rows around a table that are not data: notes under it, and a second header row."""

import re
from collections.abc import Sequence

import numpy as np

from secondguess.io.cells.text_column import TextColumn, shown
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.formats.layout import NUMBER, TextGrid, span
from secondguess.io.settings import ReadSettings, ReadSpec
from secondguess.runtime.errors import DataError, counted, notice

SKIP_NOTES = "Notes are left out by --skip-rows above the table, and --skip-footer under it."
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE = re.compile(r"[^\W\d]{2}\S* +\S")
_NOTE_LABEL = re.compile(r"\s*(sources?|notes?) ?:", re.IGNORECASE)
_ROWS_CHECKED = 20


def find_notes(
    lines: Sequence[str], settings: ReadSettings, like: ReadSpec | None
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
