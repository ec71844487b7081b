"""The syntax of delimited text: its separator, its quotes, and Arrow's parser for them."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from secondguess.io.formats.layout import NUMBER, Row
from secondguess.io.limits import MAX_CELL_LENGTH, check_width, long_cell
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, notice
from secondguess.table.schema import LabelIndex

USUAL = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
_SAMPLE_LINES = 30
_SAMPLE_LENGTH = 2**16
_QUOTED = re.compile(r'"[^"]*+"')
_NUMBER_WITH_COMMA = re.compile(r"\s*([-+]?[\d.]*\d(,\d+)?|[^,\d]*)\s*")


def find_separator(text: str, like: Signature | None) -> str:
    start = text[:_SAMPLE_LENGTH].replace("\0", "")  # CleverCSV refuses a NUL.
    lines = [line for line in start.split("\n") if line.strip()][:_SAMPLE_LINES]
    sample = "\n".join(lines)
    bare = _QUOTED.sub("x", sample)
    present = [mark for mark in USUAL if mark in bare]
    if not lines:
        return NO_SEPARATOR
    if like and _is_split_as_in_training(lines, like):
        return str(like.conventions.separator)
    if _are_aligned(bare.split("\n"), present, has_quotes=lines[-1].startswith('"')):
        return " "
    if _is_one_column(bare.split("\n"), present, like):
        return NO_SEPARATOR
    if not present:
        return " " if like and like.conventions.separator == " " else NO_SEPARATOR
    if len(present) == 1:
        return present[0]
    import clevercsv  # Slow to import, and most files leave no doubt.

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=bare.count)


def _is_split_as_in_training(lines: list[str], like: Signature) -> bool:
    """Whether a separator that the user had to name then gives the same columns again."""
    mark, trained = like.conventions.separator, like.conventions
    if mark is None or mark in (*USUAL, " ", NO_SEPARATOR):
        return False
    if not trained.header:
        return lines[-1].count(mark) + 1 in (len(trained.names), len(like.schema))
    index = LabelIndex(trained.names)
    return any(sum(index.find(x.strip('"')) >= 0 for x in line.split(mark)) > 1 for line in lines)


def _are_aligned(lines: list[str], present: list[str], has_quotes: bool) -> bool:
    """Whether spaces separate the cells, perhaps under a title or a header from R."""
    rows = [line.split() for line in lines]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    full = [position for position, row in enumerate(rows) if len(row) == width]
    if len(full) < 2 or width < 2:
        return False
    first, *others = (sum(bool(NUMBER.fullmatch(cell)) for cell in rows[i]) for i in full)
    is_named, is_even = first == 0 < min(others), len(full) == len(rows)
    if "\t" in present:  # One may stand before a column of text, after aligned numbers.
        n_cells = max(line.count("\t") for line in lines) + 1
        return is_even and min(others) > n_cells and "  " in "".join(lines)
    is_under_short_row = (
        0 < full[0] == len(rows) - len(full) and len(rows[full[0] - 1]) == width - 1
    )
    has_row_names = is_under_short_row and width > 2 and (has_quotes or min(first, *others) > 1)
    if present:  # Only decimal commas, or those of a title.
        cells = (cell for position in full for cell in rows[position])
        are_decimal = all(NUMBER.fullmatch(x) for x in cells if set(x) & set(present))
        return are_decimal and (is_named or has_row_names)
    return (is_even and width > 2) or has_row_names or (is_named and (is_even or width > 2))


def _is_one_column(lines: list[str], present: list[str], like: Signature | None) -> bool:
    """Whether one name heads cells that hold marks of their own, such as decimal commas."""
    if any(mark in lines[0] for mark in present):
        return False
    if like and len(like.schema) == 1 and LabelIndex(like.schema.names).find(lines[0]) == 0:
        return True
    return present == [","] and all(map(_NUMBER_WITH_COMMA.fullmatch, lines[1:]))


class Dialect:
    """Splits one file's text. Arrow finds the cells, and patterns find the rows.

    Arrow alone gives no line numbers, and lets a quote that is never closed swallow later rows.
    """

    def __init__(self, separator: str, file: str, quotes: bool | None = None) -> None:
        self.separator, self.file, self.where = separator, file, f"{file}, line"
        self.quotes, self._has_notified = quotes, False
        self._is_spaced: bool | None = None  # Whether a space follows each separator.
        mark = re.escape(separator)
        # A quote opens a cell only at its start: in 5" it stands for inches.
        start, opened, end = rf"(?<![^{mark}\n])", r'"(?:[^"]++|"")*+', rf"(?= *[{mark}\n]|\Z)"
        quoted = rf'{start}{opened}"{end}'
        row = rf'(?:[^"\n]++|{quoted}|(?<=[^{mark}\n])")*+'
        self._quoted, self._row = re.compile(quoted), re.compile(rf"({row})\n")
        self._rows = re.compile(rf"(?:{row}\n)*+")
        self._unfinished = re.compile(rf"{row}(?:{opened})?")
        self._indent = re.compile(rf'{start}(?: *+({opened}"?)| ++)')
        self._tab = re.compile(rf'(?<!\S)({opened}"?)|\t')
        self._starts_with_quote = re.compile(rf'{start}"[^{mark}\n]*+')
        self._misquoted = re.compile(
            rf'{quoted}|{start}(?:"(?P<escaped>(?:[^"\\\n]++|\\.)*+)"{end}'
            rf'|(?P<text>"(?:[^"\n]++|"")*+"[^{mark}\n]*+))'
        )

    def whole_rows(self, text: str, line: int, is_last: bool) -> tuple[str, str]:
        """The whole rows in standard quoting, and the start of one that the next block finishes."""
        end = text.rfind("\n") + 1
        text, tail = text[:end], text[end:]
        if self._is_spaced is None:
            self._is_spaced = f"{self.separator} " in text.lstrip().partition("\n")[0]
        if self.separator == " " and "\t" in text:  # Tabs align columns too.
            text = self._tab.sub(lambda match: match[1] or " ", text)
        if self.quotes is False:
            text = self._starts_with_quote.sub(lambda match: _in_quotes(match[0]), text)
        if self.separator == " " or ('"' in text and ' "' in text):
            text = self._indent.sub(r"\1", text)  # Arrow takes a quote after a space as text.
        if (end := self._end_of_rows(text, 0)) < len(text):
            text = text[:end] + self._misquoted.sub(_requoted, text[end:])
            end = self._end_of_rows(text, end)
        if end < len(text) and (is_last or not self._unfinished.fullmatch(text, end)):
            line += text.count("\n", 0, end)
            raise DataError(
                f"{self.where} {line}: a quote opens a cell and never closes it. Close it, and "
                'write a quote inside a cell as "". If quotes are plain text, give --no-quotes.'
            )
        return text[:end], text[end:] + tail

    def _end_of_rows(self, text: str, start: int) -> int:
        return rows.end() if '"' in text and (rows := self._rows.match(text, start)) else len(text)

    def check_is_one_row(self, line: int, row: str, width: int) -> None:
        """Refuse what may be several rows between two stray quotes, unless it may be prose."""
        if self.quotes or "\n" not in row:
            return
        lines = row.split("\n")
        if {text.count(self.separator) for text in lines if text.strip()} != {width - 1}:
            return
        quoted = "".join(self._quoted.findall(row))
        is_punctuation = not re.search(f"{re.escape(self.separator)}[^ \xa0]", quoted)
        if self.separator in ",;" and is_punctuation and not self._is_spaced:
            return
        message = (
            f"{self.where} {line}: quotes make one row of {len(lines):,} lines, each of which "
            "looks like a row. If quotes are plain text, give --no-quotes. If a cell does "
            "span those lines, give --quotes."
        )
        is_prose = self.separator in ",; " and f"{self.separator} ".lstrip() in row
        if width > 1 and not is_prose:
            raise DataError(message)
        if not self._has_notified:
            self._has_notified = True
            notice(message)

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


def _in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _requoted(match: re.Match[str]) -> str:
    r"""A cell with \" for a quote, as R and Spark write it, or one that only starts with quotes."""
    if match["escaped"] is not None:
        return _in_quotes(re.sub(r'\\(["\\])', r"\1", match["escaped"]))
    return _in_quotes(match["text"]) if match["text"] else match[0]
