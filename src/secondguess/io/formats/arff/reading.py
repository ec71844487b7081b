"""ARFF rows of every form, read a block at a time, and as delimited text where that serves.

Arrow splits the rows at every separator, knowing nothing of ARFF's quotes. The result is used
only if each cell turns out to be a number or exactly one token.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from secondguess.io.cells.date_columns import DateColumns
from secondguess.io.cells.dates import into_century, read_dates
from secondguess.io.cells.text_column import shown, text_column
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.formats.arff.header import BARE, Attribute, Line, lines_of, read_header, unquote
from secondguess.io.limits import MAX_CELL_LENGTH, check_expansion
from secondguess.io.sources import File
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, counted, listing, suggestion

_DECIMAL = re.compile(r"([+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?|Infinity))[dDfF]?", re.A)
_HEXADECIMAL = re.compile(r"([+-]?0x[\da-f]*+\.?[\da-f]*+p[+-]?\d++)[df]?", re.A | re.I)


def java_number(text: str) -> float | None:
    """The number that Java reads in a text, or None."""
    if decimal := _DECIMAL.fullmatch(text):
        return float(decimal[1])
    if hexadecimal := _HEXADECIMAL.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return float.fromhex(hexadecimal[1])
    return np.nan if text.lower() in ("nan", "+nan", "-nan") else None


def convert(attribute: Attribute, cells: pa.Array, place: Callable[[int], str]) -> np.ndarray:
    """Numbers, codes (-1 if missing), strings or datetimes. ``place`` names a row for messages."""
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        if np.isinf(values).any():
            raise DataError(f"{place(int(np.isinf(values).argmax()))}: a number is infinite.")
        return values
    encoded = cells.dictionary_encode()
    tokens = encoded.dictionary.to_pylist()
    codes = encoded.indices.fill_null(len(tokens)).to_numpy()
    texts = [None if token == "?" else unquote(token) for token in tokens]
    meanings, failed = _CONVERTERS[attribute.kind](attribute, texts)
    if any(failed):
        first = list(failed).index(True)
        raise DataError(
            f"{place(int((codes == first).argmax()))}: column {shown(attribute.name)} holds "
            f"{shown(str(texts[first]))}, which {_error_text(attribute, str(texts[first]))}"
        )
    return meanings[codes]


# Each gives a meaning for every text and then one for zero, and says which texts have none.
_Converted = tuple[np.ndarray, list[bool]]


def _numbers(attribute: Attribute, texts: list[str | None]) -> _Converted:
    numbers = [np.nan if text is None else java_number(text.strip()) for text in texts]
    failed = [number in (None, np.inf, -np.inf) for number in numbers]
    return np.array([*numbers, 0], np.float64), failed


def _codes(attribute: Attribute, texts: list[str | None]) -> _Converted:
    codes = [-1 if text is None else attribute.codes.get(text, -2) for text in texts]
    zero = 0 if attribute.values else -1
    return np.array([*codes, zero], np.int32), [code == -2 for code in codes]


def _strings(attribute: Attribute, texts: list[str | None]) -> _Converted:
    return np.array([*texts, ""], object), []


def _dates(attribute: Attribute, texts: list[str | None]) -> _Converted:
    if "%z" in attribute.date_format:
        return _zoned_dates(attribute, texts)
    # pandas would take these words for the present moment, whatever the format.
    spelled = np.array([None if text in ("now", "today") else text for text in texts], object)
    moments = np.full(len(texts), np.datetime64("NaT", "us"))
    for exact in (True, False):  # Text after a date is ignored.
        left = np.isnat(moments)
        with suppress(ValueError):
            parsed = pd.to_datetime(
                spelled[left], format=attribute.date_format, exact=exact, utc=True, errors="coerce"
            )
            moments[left] = parsed.tz_localize(None).to_numpy("datetime64[us]")
    for position in np.flatnonzero(np.isnat(moments) & pd.notna(spelled)):
        try:  # pandas 2 parses no date outside 1677 to 2262.
            moment = datetime.strptime(spelled[position], attribute.date_format)
        except (ValueError, re.error):
            break
        moments[position] = np.datetime64(moment, "us")
    failed = np.isnat(moments) & pd.notna(np.array(texts, object))
    return np.append(moments, np.datetime64(0, "us")), failed.tolist()


def _zoned_dates(attribute: Attribute, texts: list[str | None]) -> _Converted:
    """As ISO text, whose zones are then read as those of any other file are."""

    def spell(text: str) -> str | None:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, attribute.date_format).isoformat()
        return None

    spelled = [text and spell(text) for text in texts]
    failed = [text is not None and not iso for text, iso in zip(texts, spelled, strict=True)]
    return np.array([*spelled, "1970-01-01T00:00Z"], object), failed


_CONVERTERS = {"numeric": _numbers, "nominal": _codes, "string": _strings, "date": _dates}


def _error_text(attribute: Attribute, text: str) -> str:
    if attribute.kind == "nominal":
        return (
            f"is not among its declared values ({listing(attribute.values)})."
            f"{suggestion(text[:100], attribute.values[:1000])} "
            "Correct it, or add it to the @attribute line."
        )
    if attribute.kind == "date":
        return f"is not a date of the form {attribute.date_pattern}. Correct it, or write ?."
    problem = "is not a number" if java_number(text.strip()) is None else "is infinite"
    return f"{problem}. Write a finite number, or ? for a missing value."


class Rows(NamedTuple):
    columns: list[pa.Array]  # tokens, null where a sparse row leaves one out
    weights: list[float]
    lines: list[int]


def split_rows(lines: Iterable[Line], width: int, file: str) -> Rows:
    cells: list[str] = []
    columns: list[int] = []
    counts, weights, numbers = [], [], []
    for number, tokens, _ in lines:
        place = f"{file}, line {number}"
        weights.append(_pop_weight(tokens, place))
        if tokens[0] == "{":
            columns += _sparse_indices(tokens, width, place)
            tokens = tokens[2:-1:2]
        elif len(tokens) == width:
            columns += range(width)
        else:
            raise DataError(
                f"{place} has {counted(len(tokens), 'value')}, but the header declares "
                f"{counted(width, 'attribute')}. Write ? for a missing value, "
                "and quote values with spaces."
            )
        if "{" in tokens or "}" in tokens:
            raise DataError(f"{place} has a brace in place of a value. Quote it, or remove it.")
        cells += tokens
        counts.append(len(tokens))
        numbers.append(number)
    sources = np.full((width, len(counts)), -1, np.int32)
    rows = np.repeat(np.arange(len(counts)), counts)
    sources[np.array(columns, np.intp), rows] = np.arange(len(cells))
    pool = pa.array(cells, pa.string())
    return Rows([pool.take(pa.array(row, mask=row < 0)) for row in sources], weights, numbers)


def _pop_weight(tokens: list[str], place: str) -> float:
    if len(tokens) < 4 or tokens[-1] != "}" or tokens[-3] != "{":
        return 1.0
    weight = java_number(tokens[-2])
    if weight is None or not math.isfinite(weight):
        raise DataError(f"{place} has the weight {shown(tokens[-2])}. Give a number, as in {{2}}.")
    del tokens[-3:]
    return weight


def _sparse_indices(tokens: list[str], width: int, place: str) -> list[int]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise DataError(f"{place} is not a whole sparse row. Write {{index value, index value}}.")
    indices = [-1]
    for token in tokens[1:-1:2]:
        index = int(token) if token.isdecimal() and len(token) < 10 else -1
        if not indices[-1] < index < width:
            raise DataError(
                f"{place} has the index {shown(token)}. "
                f"A sparse row's indices must increase, from 0 to at most {width - 1}."
            )
        indices.append(index)
    return indices[1:]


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
