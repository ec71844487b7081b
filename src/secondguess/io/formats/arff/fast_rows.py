"""The quick way to split ARFF rows: as delimited text, where that gives the same tokens.

Arrow splits the rows at every separator, knowing nothing of ARFF's quotes. The result is used
only if each cell turns out to be a number or exactly one token.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from secondguess.io.formats.arff.header import Attribute
from secondguess.io.formats.arff.tokens import BARE
from secondguess.io.limits import MAX_CELL_LENGTH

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
