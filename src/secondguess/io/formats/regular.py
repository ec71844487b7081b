"""The quick way to cut delimited text: with Arrow, where rows are of one length and well quoted."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from types import MappingProxyType

import numpy as np
import pyarrow as pa
from pyarrow import csv

from secondguess.io.limits import MAX_CELL_LENGTH
from secondguess.io.sources import count_lines
from secondguess.runtime.arrays import Indices

Cut = tuple[list[pa.ChunkedArray], Indices]  # the columns, and each row's line


def cut_regular(
    data: bytes,
    line: int,
    separator: str,
    width: int,
    number_types: Mapping[int, pa.DataType] = MappingProxyType({}),
    gaps: Iterable[str] = (),
) -> Cut | None:
    """Cells as text, or as numbers with such ``gaps``. None if the rows need more care."""
    if width == 1 or separator == " " or not separator.isascii() or data.startswith(BOM_UTF8):
        return None
    quoted = b'"' in data
    if quoted and not has_tidy_quotes(data, separator):
        return None
    types = {str(j): number_types.get(j, pa.large_string()) for j in range(width)}
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                column_names=list(types), block_size=2 * MAX_CELL_LENGTH, use_threads=False
            ),
            csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            csv.ConvertOptions(column_types=types, null_values=list(gaps), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) == count_lines(data) > 0 and _has_short_lines(data):
        return table.columns, np.arange(line, line + len(table))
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
    return table.columns, lines


def _has_short_lines(data: bytes) -> bool:
    """A quick test, which every line passes that is half as long as a cell may be."""
    step = MAX_CELL_LENGTH // 2
    return all(data.find(b"\n", start, start + step) >= 0 for start in range(0, len(data), step))


def has_tidy_quotes(data: bytes, separator: str) -> bool:
    """Whether every quote encloses a whole cell, or is doubled inside one."""
    codes, edges = np.frombuffer(data, np.uint8), np.zeros(256, bool)
    quotes = np.flatnonzero(codes == ord('"'))
    if len(quotes) % 2 or not separator.isascii() or not data.endswith(b"\n"):
        return False
    edges[list(f'{separator}"\n'.encode())] = True
    # Before the first byte stands the last, which ends a line.
    return bool(edges[codes[quotes[::2] - 1]].all() and edges[codes[quotes[1::2] + 1]].all())
