"""From an ARFF file to a DataFrame, a block of rows at a time, as delimited text where that serves.

Arrow splits the rows at every separator, knowing nothing of ARFF's quotes. The result is used
only if each cell turns out to be a number or exactly one token.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from secondguess.io.cells.date_columns import DateColumns
from secondguess.io.cells.dates import into_century, read_dates
from secondguess.io.cells.text_column import text_column
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.formats.arff.grammar import convert, split_rows
from secondguess.io.formats.arff.header import Attribute, read_header
from secondguess.io.formats.arff.tokens import BARE, lines_of
from secondguess.io.limits import MAX_CELL_LENGTH, check_expansion
from secondguess.io.sources import File
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError

_ONE_TOKEN = rf"""^(?:{BARE}|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")$"""
_COMMENT = re.compile(r"""%(?:(?<![^\n]%).*|[^'"%\n]*+$)""", re.MULTILINE)
_HIDDEN_SEPARATOR = "\x01"
_WORDS = pa.dictionary(pa.int32(), pa.string())


def split_fast(text: str, attributes: list[Attribute]) -> list[pa.Array] | None:
    """Each attribute's numbers or tokens, or None if these rows need the full grammar."""
    if _HIDDEN_SEPARATOR in text or text.startswith("\ufeff"):
        return None
    text = _COMMENT.sub("", text) if "%" in text else text
    separator = next((mark for mark in ",\t " if mark in text), ",")
    types = {
        str(position): pa.float64() if attribute.kind == "numeric" else _WORDS
        for position, attribute in enumerate(attributes)
    }
    try:
        data = text.encode()
        if any(_may_hold(attribute, separator) for attribute in attributes):
            data = _hide_quoted(data, separator)
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=list(types), block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(delimiter=separator, quote_char=False),
            csv.ConvertOptions(column_types=types, null_values=["?", " ?", "? ", " ? "]),
        )
    except (pa.ArrowInvalid, UnicodeEncodeError):
        return None
    columns = [column.combine_chunks() for column in table.columns]
    for position, column in enumerate(columns):
        if column.type == _WORDS:
            tokens = pc.utf8_trim(column.dictionary, " \t")
            tokens = pc.replace_substring(tokens, _HIDDEN_SEPARATOR, separator)
            whole = pc.all(pc.match_substring_regex(tokens, _ONE_TOKEN)).as_py()
            if not whole or pc.max(pc.binary_length(tokens)).as_py() > MAX_CELL_LENGTH:
                return None
            columns[position] = pa.DictionaryArray.from_arrays(column.indices, tokens)
    return columns


def _may_hold(attribute: Attribute, separator: str) -> bool:
    return attribute.kind in ("string", "date") or separator in "".join(attribute.values)


def _hide_quoted(data: bytes, separator: str) -> bytes:
    """Hide the separators that follow an odd number of quotes."""
    cells = np.frombuffer(data, np.uint8).copy()
    quotes = cells == ord(max(b"'", b'"', key=data.count))
    quotes[1:] &= cells[:-1] != ord("\\")
    cells[np.logical_xor.accumulate(quotes) & (cells == ord(separator))] = ord(_HIDDEN_SEPARATOR)
    return cells.tobytes()


BLOCK_LENGTH = 2**22
_SURE_LINE_END = re.compile(r"\n(?<!\\\n)")

_Block = tuple[list[np.ndarray], Floats]


def read_arff(file: File, dates: DateColumns) -> tuple[pd.DataFrame, Floats]:
    """The table and its rows' weights."""
    # Bytes that do not decode are refused later, unless they are in a comment.
    text = "".join(file.texts(to_hold=True))
    attributes, start = read_header(text, file.name)
    if text.find("{", start) >= 0:
        n_cells = text.count("\n", start) * len(attributes)
        check_expansion(n_cells, len(text), file.name, "Leave out columns, or split the rows.")
    blocks = [
        _read_block(block, line, attributes, file.name) for block, line in _blocks(text, start)
    ]
    columns = {
        attribute.name: _column(attribute, np.concatenate([arrays[j] for arrays, _ in blocks]))
        for j, attribute in enumerate(attributes)
    }
    for name, pattern in ((each.name, each.date_format) for each in attributes):
        if "%z" in pattern:
            texts = pa.array(columns[name], pa.string()).fill_null("")
            cells = text_column(name, texts, lambda row: f"{file.name}, row {row + 1}")
            columns[name] = dates.read(read_dates(cells, dates.century_start), ColumnSpec(name))
        elif "%y" in pattern:
            columns[name] = into_century(columns[name], dates.century_start)
            dates.has_short_years = True
    return pd.DataFrame(columns, copy=False), np.concatenate([weights for _, weights in blocks])


def _blocks(text: str, start: int) -> Iterator[tuple[str, int]]:
    """At least one run of whole lines, each with its first line's number."""
    line = 1 + text.count("\n", 0, start)
    while cut := _SURE_LINE_END.search(text, start + BLOCK_LENGTH):
        yield text[start : cut.end()], line
        line += text.count("\n", start, cut.end())
        start = cut.end()
    yield text[start:], line


def _read_block(text: str, line: int, attributes: list[Attribute], file: str) -> _Block:
    if columns := split_fast(text, attributes):
        # The full grammar finds a bad value again, and knows its line.
        with suppress(DataError):
            arrays = [convert(*pair, str) for pair in zip(attributes, columns, strict=True)]
            return arrays, np.ones(len(arrays[0]))
    rows = split_rows(lines_of(text, file, line), len(attributes), file)
    arrays = [
        convert(attribute, cells, lambda row: f"{file}, line {rows.lines[row]}")
        for attribute, cells in zip(attributes, rows.columns, strict=True)
    ]
    return arrays, np.array(rows.weights)


def _column(attribute: Attribute, values: np.ndarray) -> Any:
    if attribute.kind == "nominal":
        return pd.Categorical.from_codes(values, list(attribute.values), validate=False)
    return values
