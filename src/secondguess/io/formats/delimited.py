"""Reading CSV and other delimited text into columns of strings, a block of rows at a time."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise

import numpy as np

from secondguess.io.cells.text_column import shown
from secondguess.io.formats.dialect import Dialect, find_separator
from secondguess.io.formats.layout import (
    HEAD_LENGTH,
    NUMBER,
    SKIP_NOTES,
    Row,
    TextGrid,
    find_notes,
    find_start,
    span,
)
from secondguess.io.limits import MAX_ROW_LENGTH, long_row
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import empty_file
from secondguess.runtime.errors import DataError, counted, notice

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_FILLED = re.compile(r'[^\s,;|"\x1a]')


def read_delimited(
    texts: Iterator[str], file: str, settings: ReadSettings, like: Signature | None
) -> Iterator[TextGrid]:
    """The table in blocks of rows, from pieces of text that may end anywhere."""
    blocks = _blocks(_blanked(texts, settings.skip_rows), file, settings.skip_rows)
    text, is_last = next(blocks)
    text, notes = _without_notes(text, settings, like) if is_last else (text, ())
    separator = settings.separator
    if declared := _SEPARATOR_LINE.match(text):  # as written for Excel
        text, separator = text[declared.end() :], separator or declared[1]
    separator, quotes = separator or find_separator(text, like), settings.quotes
    if quotes is None and like and like.conventions.separator == separator:
        quotes = like.conventions.quotes
    dialect = Dialect(separator, file, quotes)
    text, unfinished = dialect.whole_rows(text, 1, is_last)
    filled = (row for row in dialect.rows(text, 1) if not dialect.is_blank(row[1]))
    top = dict(islice(filled, HEAD_LENGTH))
    if not top:
        raise empty_file(file) if is_last else long_row(file)
    head = dialect.cells(top)
    if settings.header and (not like or like.conventions.header):
        head = _with_row_names(head, top, dialect)
    (line, first), has_header = find_start(head, settings.header, like, dialect.where)
    header, width = first if has_header else None, len(first)
    if has_header:
        line += top[line].count("\n") + 1
    elif like and len(head[0][1]) == width:
        line = head[0][0]  # Rows of missing values at the top are rows too.

    def grid(text: str, line: int, end: int, is_last: bool) -> TextGrid:
        table, lines = dialect.parse(text, width), np.arange(line, end)
        if len(table) != len(lines) or width == 1:
            rows = list(dialect.rows(text, line))
            if width > 1 or not like:  # In a model's one column, a blank line is a missing value.
                rows = [row for row in rows if not dialect.is_blank(row[1])]
            least = span(first) if has_header else width
            even = "\n".join(_resized(*row, least, width, dialect) for row in rows)
            table, lines = dialect.parse(even, width), np.array([n for n, _ in rows], np.intp)
        dialect.check_lengths(table, lines)
        return TextGrid(
            header, table.columns, lines, dialect.where, dialect.separator, is_last, notes
        )

    text = text.split("\n", line - 1)[-1]
    end = line + text.count("\n")
    yield grid(text, line, end, is_last)
    for block, is_last in blocks:
        if len(unfinished) > MAX_ROW_LENGTH:
            raise long_row(f"{dialect.where} {end}")
        if is_last:
            block, notes = _without_notes(block, settings, like)
        text, unfinished = dialect.whole_rows(unfinished + block, end, is_last)
        line, end = end, end + text.count("\n")
        yield grid(text, line, end, is_last)


def _blanked(texts: Iterator[str], n_lines: int) -> Iterator[str]:
    """With the first lines made blank, so that the others keep their numbers."""
    for text in texts:
        if n_lines:
            *skipped, rest = text.split("\n", n_lines)
            n_lines -= len(skipped)
            text = "\n" * len(skipped) + ("" if n_lines else rest)
        yield text


def _without_notes(
    text: str, settings: ReadSettings, like: Signature | None
) -> tuple[str, tuple[str, ...]]:
    """The file's last block without the notes under the table, and those notes."""
    if not (settings.skip_footer or (like and like.conventions.notes)):
        return text, ()
    lines = text.split("\n")
    filled = [position for position, line in enumerate(lines) if _FILLED.search(line)]
    notes = find_notes([lines[position] for position in filled], settings, like)
    return "\n".join(lines[: filled[-len(notes)]]).rstrip("\n") + "\n" if notes else text, notes


def _with_row_names(head: list[Row], top: dict[int, str], dialect: Dialect) -> list[Row]:
    """R's ``write.table`` gives the column of row names no cell in the header."""
    width = len(head[-1][1])
    start = max(next(i for i, (_, cells) in enumerate(head) if len(cells) == width) - 1, 0)
    (line, names), rows = head[start], [cells for _, cells in head[start + 1 :]]
    if not rows or len(names) != width - 1 or span(names) < len(names):
        return head
    if len({cells[0] for cells in rows}) < len(rows) or all(span(cells) < width for cells in rows):
        return head
    is_quoted = all(f'"{name}"' in top[line] for name in names)
    # Else the short row may be a title, above the true header.
    is_data = any(map(NUMBER.fullmatch, rows[0]))
    if not ((is_quoted and (is_data or width > 2)) or (is_data and dialect.separator in "\t ")):
        return head
    notice(
        f"{dialect.where} {line}: the header is one cell short, as R writes it, so the first "
        "column is read as row names, in 'column1'."
    )
    return [(line, ["", *names]), *head[start + 1 :]]


def _resized(line: int, row: str, least: int, width: int, dialect: Dialect) -> str:
    """A row with ``width`` cells, by adding or removing empty ones at its end."""
    dialect.check_is_one_row(line, row, width)
    separator, n_cells = dialect.separator, dialect.count_cells(row)
    kept, *surplus = row.rsplit(separator, max(n_cells - width, 0))
    must_be_empty = row.split(separator) if n_cells < least else surplus
    if any(cell.replace('""', "", 1).strip() not in ("", '" "') for cell in must_be_empty):
        start = dialect.parse(row, n_cells)[0][0].as_py()
        remedy = "Quote cells that hold the separator" if surplus else "Complete or remove it"
        raise DataError(
            f"{dialect.where} {line}: the row that starts with {shown(start)} has "
            f"{counted(n_cells, 'cell')}, but the table has {counted(least, 'column')}. "
            f"{remedy}, or give the right --separator. {SKIP_NOTES}"
        )
    return kept + separator * (width - n_cells) or '""'


def _blocks(texts: Iterator[str], file: str, n_skipped: int) -> Iterator[tuple[str, bool]]:
    """The pieces, joined where they are short, and whether each is the last.

    The first block holds all lines that are searched for the header. The last holds all empty rows
    that end the file, and the rows before them, of which one may be a row of totals.
    """
    block, n_lines, n_head = next(texts, ""), 0, n_skipped + HEAD_LENGTH
    for text, following in pairwise(chain(texts, [None])):
        assert text is not None
        n_lines = n_lines if n_lines > n_head else block.count("\n")
        is_blank = not _FILLED.search(text)
        is_ending = following is None or is_blank or not _FILLED.search(following)
        is_long = len(block) > MAX_ROW_LENGTH
        if is_long and (is_blank or not n_lines):
            raise long_row(file)
        if is_ending or (n_lines <= n_head and not is_long):
            block += text
        else:
            yield block, False
            block = text
    yield block.rstrip(" \n\x1a") + "\n", True  # Ctrl-Z ends files from old Windows programs.
