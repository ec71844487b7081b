"""The syntax of delimited text: its separator, its quotes, and Arrow's parser for them."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from secondguess.io.formats.layout import Row
from secondguess.io.limits import MAX_CELL_LENGTH, check_width, long_cell
from secondguess.io.settings import ReadSpec
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError
from secondguess.table.labels import LabelIndex

USUAL = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
_SAMPLE_LINES = 30
_SAMPLE_LENGTH = 2**16
_QUOTED = re.compile(r'"[^"]*+"')
_NUMBER_WITH_COMMA = re.compile(r"\s*([-+]?[\d.]*\d(,\d+)?|[^,\d]*)\s*")


class Dialect:
    """Splits one file's text. Arrow finds the cells, and patterns find the rows.

    Arrow alone gives no line numbers, and lets a quote that is never closed swallow later rows.
    """

    def __init__(self, separator: str, file: str) -> None:
        self.separator, self.file, self.where = separator, file, f"{file}, line"
        mark = re.escape(separator)
        # A quote opens a cell only at its start: in 5" it stands for inches.
        start, opened = rf"(?<![^{mark}\n])", r'"(?:[^"]++|"")*+'
        # Quotes may span lines only if the cell ends where they do.
        quoted = rf'{start}(?:"(?:[^"\n]++|"")*+"|{opened}"(?= *[{mark}\n]|\Z))'
        row = rf'(?:[^"\n]++|{quoted}|(?<=[^{mark}\n])")*+'
        self._quoted, self._row = re.compile(quoted), re.compile(rf"({row})\n")
        self._rows = re.compile(rf"(?:{row}\n)*+")
        self._unfinished = re.compile(rf"{row}(?:{opened})?")
        self._indent = re.compile(rf'{start}(?: *+({opened}"?)| ++)')

    def whole_rows(self, text: str, line: int, is_last: bool) -> tuple[str, str]:
        """The whole rows, and the start of a row that the next block will finish."""
        end = text.rfind("\n") + 1
        text, tail = text[:end], text[end:]
        if self.separator == " " or ('"' in text and ' "' in text):
            text = self._indent.sub(r"\1", text)  # Arrow takes a quote after a space as text.
        end = rows.end() if '"' in text and (rows := self._rows.match(text)) else len(text)
        if end < len(text) and (is_last or not self._unfinished.fullmatch(text, end)):
            line += text.count("\n", 0, end)
            raise DataError(
                f"{self.where} {line}: a quote opens a cell and never closes it. "
                'Close it, and write a quote inside a cell as "".'
            )
        return text[:end], text[end:] + tail

    def rows(self, text: str, line: int) -> Iterator[tuple[int, str]]:
        """The line on which each row starts, and its text."""
        for match in self._row.finditer(text):
            yield line, match[1]
            line += match[0].count("\n")

    def is_blank(self, row: str) -> bool:
        """A row of tabs is not blank if they separate cells."""
        return not row.strip() and self.separator not in row

    def count_cells(self, row: str) -> int:
        return (self._quoted.sub("", row) if '"' in row else row).count(self.separator) + 1

    def cells(self, rows: dict[int, str]) -> list[Row]:
        """The cells of a few rows, by line. They may differ in length."""
        widths = {line: self.count_cells(row) for line, row in rows.items()}
        check_width(max(widths.values()), self.file)
        found: list[Row] = []
        for width in set(widths.values()):
            lines = [line for line in rows if widths[line] == width]
            table = self.parse("\n".join(rows[line] for line in lines), width)
            self.check_lengths(table, np.array(lines))
            cells = map(list, zip(*table.to_pydict().values(), strict=True))
            found += zip(lines, cells, strict=True)
        return sorted(found)

    def parse(self, text: str, width: int) -> pa.Table:
        """Columns of strings, without blank lines. Empty if any row has another width."""
        mark = self.separator if self.separator.isascii() else NO_SEPARATOR  # Arrow takes a byte.
        # The line feed keeps Arrow from taking the first character for a byte-order mark.
        data = f"\n{text}\n".replace(self.separator, mark).encode()
        schema = pa.schema((str(position), pa.large_string()) for position in range(width))
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=schema.names, block_size=len(data), use_threads=False),
                csv.ParseOptions(delimiter=mark, newlines_in_values=True),
                csv.ConvertOptions(column_types=schema, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return schema.empty_table()
        if mark == self.separator:
            return table
        return pa.table(
            [pc.replace_substring(x, mark, self.separator) for x in table], schema=schema
        )

    def check_lengths(self, table: pa.Table, lines: Indices) -> None:
        for column in table.columns:
            if column.nbytes > MAX_CELL_LENGTH + 8 * len(column):  # An offset takes 8 bytes.
                too_long = pc.utf8_length(column).to_numpy() > MAX_CELL_LENGTH
                if too_long.any():
                    raise long_cell(f"{self.where} {lines[too_long.argmax()]}")


def find_separator(text: str, like: ReadSpec | None) -> str:
    lines = [line for line in text[:_SAMPLE_LENGTH].split("\n") if line.strip()][:_SAMPLE_LINES]
    sample = "\n".join(lines)
    bare = _QUOTED.sub("x", sample)
    present = [mark for mark in USUAL if mark in bare]
    if not lines or _is_one_column(bare.split("\n"), present, like):
        return NO_SEPARATOR
    if not present:
        widths = {len(line.split()) for line in bare.split("\n")}
        aligned = len(widths) == 1 and min(widths) > 2 and len(lines) > 1
        return " " if aligned or (like and like.conventions.separator == " ") else NO_SEPARATOR
    if len(present) == 1:
        return present[0]
    import clevercsv  # Slow to import, and most files leave no doubt.

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=bare.count)


def _is_one_column(lines: list[str], present: list[str], like: ReadSpec | None) -> bool:
    """Whether one name heads cells that hold marks of their own, such as decimal commas."""
    if any(mark in lines[0] for mark in present):
        return False
    if like and len(like.schema) == 1 and LabelIndex(like.schema.names).find(lines[0]) == 0:
        return True
    return present == [","] and all(map(_NUMBER_WITH_COMMA.fullmatch, lines[1:]))
