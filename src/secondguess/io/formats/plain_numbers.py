"""Cutting a large file's plain numbers as numbers, which halves the time that reading takes.

A column qualifies if its first cells show that spelling can change nothing: whole numbers, or
fractions with a sure decimal point. Any surprise further down gives this way up for the whole file.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.numbers import narrowed
from secondguess.io.cells.text_column import GAP_WORDS, SAMPLE_SIZE
from secondguess.io.formats.regular import Cut, cut_regular

_BLANKS = ["", " ", "?"]
_WHOLE = r"^-?(0|[1-9]\d*)$"
_PLAIN = r"^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d+)?$"
# Unlike 1.234, these cannot be thousands.
_SURE_FRACTION = r"^-?0?\.\d|\.(\d\d?|\d{4,})$"
# From here on, digits are a code.
_TOO_LONG = 1e15
_BYTES_AT_ONCE = 2**17  # Few enough to stay in the processor's cache.


class _Column(NamedTuple):
    first_cells: pa.Array
    type: pa.DataType


class PlainNumbers:
    """Collects the numbers of a file's pieces, of at most ``n_rows`` rows in all."""

    def __init__(self, start: bytes, cut: Cut, separator: str, n_rows: int) -> None:
        self.separator, self.width = separator, len(cut[0])
        self.gaps, self.columns = set(_BLANKS), dict[int, _Column]()
        has_codes = _has_padded_cell(start, separator)
        for position, column in enumerate(cut[0] if len(cut[1]) >= SAMPLE_SIZE else []):
            cells = column[:SAMPLE_SIZE].combine_chunks()
            is_gap = pc.is_in(pc.ascii_lower(cells), pa.array([*_BLANKS, *GAP_WORDS]))
            kind = _type_of(cells.filter(pc.invert(is_gap)))
            if kind == pa.float64() or (kind and not has_codes):
                self.columns[position] = _Column(cells, kind)
                self.gaps.update(pc.unique(cells.filter(is_gap)).to_pylist())
        self._numbers = {
            j: np.empty(n_rows, c.type.to_pandas_dtype()) for j, c in self.columns.items()
        }
        self._n_rows = 0

    def cut(self, data: bytes, line: int) -> Cut | None:
        """The next piece's cells, or None on a surprise."""
        types = {position: column.type for position, column in self.columns.items()}
        if pa.int64() in types.values() and _has_padded_cell(data, self.separator):
            return None
        if not (cut := cut_regular(data, line, self.separator, self.width, types, self.gaps)):
            return None
        rows = slice(self._n_rows, self._n_rows + len(cut[1]))
        for position, kind in types.items():
            column = cut[0][position]
            numbers = column.to_numpy()
            # Arrow also reads "inf" and "nan".
            limit = _TOO_LONG if kind == pa.int64() else np.inf
            n_plain = np.count_nonzero((numbers < limit) & (numbers > -limit))
            if n_plain + column.null_count < len(numbers):
                return None
            if column.null_count and self._numbers[position].dtype == np.int64:
                self._numbers[position] = self._numbers[position].astype(np.float64)
            self._numbers[position][rows] = numbers
        self._n_rows = rows.stop
        return cut

    def numbers(self) -> dict[int, np.ndarray]:
        filled = {j: numbers[: self._n_rows] for j, numbers in self._numbers.items()}
        return {j: narrowed(x) if x.dtype == np.float64 else x for j, x in filled.items()}


def _type_of(known: pa.Array) -> pa.DataType | None:
    def matches(pattern: str) -> pa.Array:
        return pc.match_substring_regex(known, pattern)

    if pc.all(matches(_WHOLE)).as_py():
        return pa.int64()
    is_plain = pc.all(matches(_PLAIN)).as_py() and pc.any(matches(_SURE_FRACTION)).as_py()
    return pa.float64() if is_plain else None


def _has_padded_cell(data: bytes, separator: str) -> bool:
    """Whether any cell may be like 007 or 0x7, which Arrow would read as 7."""
    codes = np.frombuffer(data, np.uint8)
    before, after = np.zeros((2, 256), bool)
    before[list(f'{separator}\n\t "'.encode())], after[list(b"0123456789xX")] = True, True
    for start in range(0, len(codes), _BYTES_AT_ONCE):
        part = codes[start : start + _BYTES_AT_ONCE + 2]
        # Most zeros follow a digit or a point, or else end a cell. The subtraction wraps round.
        rare = (part[1:-1] == ord("0")) & (part[:-2] - ord(".") > 11) & (part[2:] >= ord("0"))
        places = np.flatnonzero(rare)
        if (before[part[places]] & after[part[places + 2]]).any():
            return True
    return data.startswith(b"0") and bool(after[codes[1]])
