"""JSON Lines: an object a row. Values are spelled out, and then read like any other text."""

import json
import pickle
import re
from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from secondguess.io.cells.text_column import shown, spelled
from secondguess.io.formats.layout import SKIP_NOTES, TextGrid, concatenate
from secondguess.io.formats.shadow_lines import with_shadows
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
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import PIECE_SIZE, File, empty_file
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, notice

_BYTES_A_CELL = 8
_BYTES_A_LINE = 128
_CELLS_AT_ONCE = 2**20
_REMEDY = "Write one object a line (JSON Lines), or save the table as CSV."

# The first key of each line in a server's log.
SERVED_AT = "served at"
LOG_START = re.compile(rf'{{"(new )*{SERVED_AT}": ')

Line = tuple[int, str]


class _Block(NamedTuple):
    """Consecutive rows: their lines' numbers, and a column for each key that any of them has."""

    lines: Indices
    columns: dict[str, pa.Array]

    def grid(self, names: list[str], where: str) -> TextGrid:
        blank = pa.repeat(pa.scalar("", pa.large_string()), len(self.lines))
        columns = [pa.chunked_array([self.columns.get(name, blank)]) for name in names]
        return TextGrid(names, columns, self.lines, where, is_last=False)


def read_json_lines(
    file: File, settings: ReadSettings, like: Signature | None, whole: bool
) -> Iterator[TextGrid]:
    """A key that a row lacks is a missing value. An inner object gives columns such as "a.b".

    The last line may bring a new key. So unless the rows are wanted ``whole``, they wait in a
    temporary file until all have been parsed, and then come in blocks of the same columns.
    """
    parser, n_blocks = _Parser(file, set(like.schema.names if like else ())), 0
    with SpooledTemporaryFile(max_size=0 if whole else PIECE_SIZE) as parsed:
        for block in parser.blocks(_row_lines(file, settings)):
            pickle.dump(block, parsed)
            n_blocks += 1
        names = parser.column_names()
        parsed.seek(0)
        grids = (pickle.load(parsed).grid(names, parser.where) for _ in range(n_blocks))
        # The last block may be too short to tell empty rows or totals at the end from data.
        yield from islice(grids, 0 if whole else max(n_blocks - 2, 0))
        yield replace(concatenate(grids), is_last=True)


class _Parser:
    """Parses one file's lines, and gathers their keys. ``unsplit`` objects stay in one cell."""

    def __init__(self, file: File, unsplit: Container[str]) -> None:
        self._file, self._unsplit, self.where = file, unsplit, f"{file.name}, line"
        self._keys: dict[str, None] = {}
        self._fullest_row: dict[str, str] = {}
        self._objects: set[str] = set()
        self._filled: set[str] = set()
        self._n_rows = self._n_characters = 0

    def blocks(self, lines: Iterator[Line]) -> Iterator[_Block]:
        first = list(islice(lines, 2))
        rows: dict[int, dict[str, str]] = {}
        end = PIECE_SIZE
        for number, text in chain(first, lines):
            place = f"{self.where} {number}"
            row = rows[number] = _row(text, self._unsplit, self._objects, place, len(first) == 1)
            self._n_rows, self._n_characters = self._n_rows + 1, self._n_characters + len(text)
            if not row.keys() <= self._keys.keys():
                self._keys |= dict.fromkeys(row)
                self._check_size()
            if self._n_characters > end or len(rows) * max(len(self._keys), 64) >= _CELLS_AT_ONCE:
                yield self._block(rows)
                rows, end = {}, self._n_characters + PIECE_SIZE
        if rows:
            yield self._block(rows)

    def column_names(self) -> list[str]:
        """In the fullest row's order, so that a key which the first lacks does not come last."""
        # A null in place of an inner object makes no column beside that object's own.
        unused = self._objects - self._filled
        if not (names := [name for name in self._fullest_row | self._keys if name not in unused]):
            raise empty_file(self._file.name)
        _notify_of_similar_keys(names, self._file.name)
        return _array(names, self._file.name).to_pylist()

    def _block(self, rows: dict[int, dict[str, str]]) -> _Block:
        self._check_size()
        self._fullest_row = max(self._fullest_row, *rows.values(), key=len)
        columns = {}
        for name in set().union(*rows.values()):
            cells = [row.get(name, "") for row in rows.values()]
            columns[name] = _array(cells, self._file.name)
            if any(cells):
                self._filled.add(name)
        return _Block(np.array(list(rows)), columns)

    def _check_size(self) -> None:
        file = self._file
        check_width(len(self._keys), file.name)
        size = max(file.size, 0 if file.is_compressed else self._n_characters)
        remedy = "Give every row the same keys, or split the file."
        check_expansion(len(self._keys) * self._n_rows * _BYTES_A_CELL, size, file.name, remedy)


def _row_lines(file: File, settings: ReadSettings) -> Iterator[Line]:
    lines = _data_lines(file, settings)
    first = list(islice(lines, 1))
    lines = chain(first, lines)
    return with_shadows(lines) if first and LOG_START.match(first[0][1]) else lines


def _data_lines(file: File, settings: ReadSettings) -> Iterator[Line]:
    """Without those that the user skips, or a last one that a server did not finish."""
    lines = (line for line in _lines(file) if line[0] > settings.skip_rows)
    last = deque(islice(lines, 2))
    is_log = len(last) > 1 and LOG_START.match(last[0][1])
    for line in lines:
        last.append(line)
        if len(last) > settings.skip_footer + 2:
            yield last.popleft()
    if is_log and is_cut_short(last[-1][1]):
        # The server was writing it, or was stopped in the middle. Its answer was not sent.
        notice(f"{file.name}, line {last.pop()[0]} is cut short, and is left out.")
    yield from islice(last, max(len(last) - settings.skip_footer, 0))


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
    text: str, unsplit: Container[str], objects: set[str], place: str, is_alone: bool
) -> dict[str, str]:
    """A line's cells by name. The names of its inner objects are added to ``objects``."""
    try:
        record = _DECODER.decode(text)
        if not isinstance(record, dict):
            raise DataError(f"{place} holds JSON that is not an object. {_REMEDY}")
        if is_alone and _is_whole_table(record):
            raise DataError(f"{place} holds JSON with a whole table in one object. {_REMEDY}")
        row = _unique(list(islice(_cells(record, "", unsplit, objects), MAX_COLUMNS + 1)))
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
    record: dict[str, Any], prefix: str, unsplit: Container[str], objects: set[str]
) -> Iterator[tuple[str, str]]:
    if len(prefix) > MAX_PREFIX_LENGTH:  # It would be repeated in the name of each column.
        raise ValueError
    for key, value in record.items():
        if type(value) is dict and prefix + key not in unsplit:
            objects.add(prefix + key)
            yield from _cells(value, f"{prefix}{key}.", unsplit, objects)
        else:
            yield prefix + key, "" if value is None else spelled(value)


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
