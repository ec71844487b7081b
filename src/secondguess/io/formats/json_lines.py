"""JSON Lines: an object a row. Values are spelled out, and then read like any other text."""

import json
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.text_column import shown
from secondguess.io.formats.layout import Grid
from secondguess.io.formats.notes import SKIP_NOTES, find_notes
from secondguess.io.limits import (
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    MAX_PREFIX_LENGTH,
    MAX_ROW_LENGTH,
    check_expansion,
    check_width,
    long_cell,
    long_row,
)
from secondguess.io.settings import ReadSettings, ReadSpec
from secondguess.io.sources import File, empty_file
from secondguess.runtime.errors import DataError, notice

_BYTES_A_CELL = 8
_BYTES_A_LINE = 128
_CELLS_AT_ONCE = 2**20
_REMEDY = "Write one object a line (JSON Lines), or save the table as CSV."

# The first key of each line in a server's log.
SERVED_AT = "served at"
LOG_START = re.compile(rf'{{"(new )*{SERVED_AT}": ')

Line = tuple[int, str]


def read_json_lines(file: File, settings: ReadSettings, like: ReadSpec | None) -> Grid:
    """A key that a row lacks is a missing value. An inner object gives columns such as "a.b"."""
    where, whole = f"{file.name}, line", set(like.schema.names if like else ())
    lines = [line for line in _lines(file) if line[0] > settings.skip_rows]
    if len(lines) > 1 and LOG_START.match(lines[0][1]) and is_cut_short(lines[-1][1]):
        # The server was writing it, or was stopped in the middle. Its answer was not sent.
        notice(f"{where} {lines.pop()[0]} is cut short, and is left out.")
    notes = find_notes([text for _, text in lines], settings, None)
    lines = lines[: len(lines) - len(notes)]
    size = max(file.size, 0 if file.is_compressed else sum(len(text) for _, text in lines))
    chunks: dict[str, list[pa.Array]] = {}
    objects: set[str] = set()
    fullest: dict[str, Any] = {}
    start = 0
    while start < len(lines):
        rows = []
        for number, text in lines[start : start + _CELLS_AT_ONCE // max(len(chunks), 64)]:
            rows.append(_row(text, whole, objects, f"{where} {number}", is_alone=len(lines) == 1))
            if not rows[-1].keys() <= chunks.keys():
                chunks |= {name: [] for name in rows[-1] if name not in chunks}
                check_width(len(chunks), file.name)
                remedy = "Give every row the same keys, or split the file."
                check_expansion(len(chunks) * len(lines) * _BYTES_A_CELL, size, file.name, remedy)
        for name, column in chunks.items():
            above = [] if column else [""] * start
            column.append(_array(above + [row.get(name, "") for row in rows], file.name))
        start, fullest = start + len(rows), max(fullest, *rows, key=len)
    # In the fullest row's order, so that a key which the first row lacks does not come last.
    columns = {name: pa.chunked_array(chunks[name]) for name in fullest | chunks}
    # A null in place of an inner object makes no column beside that object's own.
    for name in objects.intersection(columns):
        if pc.all(pc.equal(columns[name], "")).as_py():
            del columns[name]
    if not columns:
        raise empty_file(file.name)
    _notify_of_similar_keys(columns, file.name)
    header = _array(list(columns), file.name).to_pylist()
    return Grid(header, list(columns.values()), np.array([number for number, _ in lines]), where)


def is_cut_short(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return line.startswith("{")
    return False


def _notify_of_similar_keys(names: Iterable[str], file: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(name.strip().casefold(), name)) != name:
            notice(
                f"{file}: the keys {shown(first)} and {shown(name)} make two columns. "
                "Spell them alike if they are one."
            )
            return


def _lines(file: File) -> Iterator[Line]:
    """The filled lines. Each Python string has a cost of its own, which counts as expansion."""
    number, length, rest = 0, 0, ""
    for text in file.texts(to_hold=True):
        *lines, rest = (rest + text).split("\n")
        if len(rest) > MAX_ROW_LENGTH:
            raise long_row(f"{file.name}, line {number + len(lines) + 1}")
        length += len(text) + len(lines) * _BYTES_A_LINE
        if file.is_compressed:
            check_expansion(length, file.size, file.name, "Unpack it first.")
        yield from (line for line in enumerate(lines, number + 1) if line[1].strip())
        number += len(lines)
    if rest.strip(" \t\x1a"):
        yield number + 1, rest


def _row(
    text: str, whole: Container[str], objects: set[str], place: str, is_alone: bool
) -> dict[str, str]:
    """A line's cells by name. The names of its inner objects are added to ``objects``."""
    try:
        record = _DECODER.decode(text)
        if not isinstance(record, dict):
            raise DataError(f"{place} holds JSON that is not an object. {_REMEDY}")
        if is_alone and _is_whole_table(record):
            raise DataError(f"{place} holds JSON with a whole table in one object. {_REMEDY}")
        row = _unique(list(islice(_cells(record, "", whole, objects), MAX_COLUMNS + 1)))
    except KeyError as error:
        raise DataError(
            f"{place}: the key {shown(error.args[0])} occurs twice. Rename one."
        ) from None
    except DataError:
        raise
    except (ValueError, RecursionError) as error:
        problem = getattr(error, "msg", "a key or value is too long, or too deeply nested")
        raise DataError(
            f"{place} is not a JSON object ({problem}). {_REMEDY} {SKIP_NOTES}"
        ) from None
    if len(text) > MAX_CELL_LENGTH and any(len(cell) > MAX_CELL_LENGTH for cell in row.values()):
        raise long_cell(place)
    return row


def _cells(
    record: dict[str, Any], prefix: str, whole: Container[str], objects: set[str]
) -> Iterator[tuple[str, str]]:
    if len(prefix) > MAX_PREFIX_LENGTH:  # It would be repeated in the name of each column.
        raise ValueError
    for key, value in record.items():
        if type(value) is dict and prefix + key not in whole:
            objects.add(prefix + key)
            yield from _cells(value, f"{prefix}{key}.", whole, objects)
        else:
            yield prefix + key, "" if value is None else str(value)


def _is_whole_table(record: dict[str, Any]) -> bool:
    """Whether an object holds columns, or a list of rows."""
    inner = [value for value in record.values() if isinstance(value, list | dict)]
    lists = (value for value in inner if isinstance(value, list) and value)
    return len(inner) == len(record) or any(isinstance(x[0], list | dict) for x in lists)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _array(texts: list[str], file: str) -> pa.Array:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeError as error:
        raise DataError(f"{file} has half of a character's escape ({error}). Correct it.") from None
