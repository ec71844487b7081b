"""From an ARFF file to a DataFrame, a block of rows at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.cells.date_columns import DateColumns
from secondguess.io.cells.dates import into_century
from secondguess.io.formats.arff.fast_rows import split_fast
from secondguess.io.formats.arff.grammar import split_rows
from secondguess.io.formats.arff.header import Attribute, read_header
from secondguess.io.formats.arff.tokens import lines_of
from secondguess.io.formats.arff.values import convert
from secondguess.io.limits import check_expansion
from secondguess.io.sources import File
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError

BLOCK_LENGTH = 2**22
_SURE_LINE_END = re.compile(r"\n(?<!\\\n)")

_Block = tuple[list[np.ndarray], Floats]


def read_arff(file: File, dates: DateColumns) -> tuple[pd.DataFrame, Floats]:
    """The table and its rows' weights."""
    # Bytes that do not decode are refused later, unless they are in a comment.
    text = "".join(file.texts("surrogateescape", to_hold=True))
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
    for attribute in attributes:
        if "%y" in attribute.date_format:
            columns[attribute.name] = into_century(columns[attribute.name], dates.century_start)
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
