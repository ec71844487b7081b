"""A query's rows as frames, whole or in batches, with one type for each column."""

import json
import pickle
import re
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib.util import find_spec
from itertools import count
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import pandas as pd
import pyarrow as pa

from secondguess.io.databases.addresses import Database
from secondguess.io.databases.connection import JSON, Connection, statement
from secondguess.io.databases.sqlite import open_sqlite
from secondguess.io.formats.arrow import to_frame
from secondguess.runtime.errors import DataError, OptionError

CELLS_AT_ONCE = 2**18
_BYTES_IN_MEMORY = 2**26
TEXT = pa.large_string()
_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: TEXT,
    date: pa.date32(),
    timedelta: pa.duration("us"),
}
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


def connect(database: Database, *, to_write: bool = False) -> AbstractContextManager[Connection]:
    if database.path:
        return open_sqlite(database, to_write=to_write)
    if not find_spec("sqlalchemy"):
        driver = " 'psycopg[binary]'" * database.url.startswith("postgresql:")
        raise OptionError(
            f"A database server needs SQLAlchemy: pip install 'secondguess[databases]'{driver}."
        )
    from secondguess.io.databases.server import open_server

    return open_server(database, to_write=to_write)


class Query:
    """``untyped`` names the latest frame's columns of text that is to be read as a CSV file's."""

    def __init__(self, database: Database, query: Any) -> None:
        self._database, self._query = database, query
        self.untyped: set[str] = set()
        self._declared: list[pa.DataType | None] = []

    def frames(self, whole: bool) -> Iterator[pd.DataFrame]:
        tables = self._tables()
        if whole and (parts := list(tables)):
            schema = common_schema(part.schema for part in parts)
            tables = iter([pa.concat_tables(cast(part, schema) for part in parts)])
            del parts
        for table in tables:
            self.untyped.clear()
            for name, cells, declared in zip(
                table.column_names, table.columns, self._declared, strict=True
            ):
                # SQLite takes text in a column of any type, and has none for dates.
                is_loose = (
                    self._database.path and cells.type == TEXT and declared not in (TEXT, JSON)
                )
                if is_loose or cells.null_count == len(cells):
                    self.untyped.add(name)
            yield to_frame(cast(table, without_nulls(table.schema)), (), self._database.name)

    def shapes(self) -> Iterator[tuple[int, int]]:
        return (table.shape for table in self._tables())

    def _tables(self) -> Iterator[pa.Table]:
        with connect(self._database) as connection:
            sql = statement(connection, self._database, self._query)
            names, self._declared, cursor = connection.rows(sql)
            types = [pa.null()] * len(names)
            try:
                while rows := cursor.fetchmany(max(CELLS_AT_ONCE // max(len(names), 4), 1)):
                    columns = map(_typed, zip(*rows, strict=True), self._declared)
                    arrays = [
                        _widened(*x) for x in zip(columns, types, self._declared, strict=True)
                    ]
                    types = [array.type for array in arrays]
                    yield pa.table(arrays, names)
            finally:
                cursor.close()


class RecordedQuery(Query):
    """It is run once, however often it is read. Its rows wait in a temporary file."""

    def __init__(self, database: Database, query: Any) -> None:
        super().__init__(database, query)
        self._live, self._starts = super()._tables(), [0]
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def _tables(self) -> Iterator[pa.Table]:
        for at in count():
            self._file.seek(self._starts[at])
            if at + 1 < len(self._starts):
                yield pickle.load(self._file)
            elif (table := next(self._live, None)) is not None:
                self._record(table)
                yield table
            else:
                return

    def _record(self, table: pa.Table) -> None:
        try:
            pickle.dump(table, self._file)
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"The query's rows cannot wait in {gettempdir()}: {error.strerror}. Make room, "
                "name another folder in TMPDIR, or ask for fewer rows."
            ) from None
        self._starts.append(self._file.tell())


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """One that holds the cells of them all."""
    common, *others = schemas
    for schema in others:
        pairs = zip(common, schema, strict=True)
        common = pa.schema(a.with_type(_common_type(a.type, b.type)) for a, b in pairs)
    return common


def without_nulls(schema: pa.Schema) -> pa.Schema:
    """A column that has shown no type is text, which can hold whatever comes."""
    return pa.schema(x.with_type(TEXT) if pa.types.is_null(x.type) else x for x in schema)


def cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.table(list(map(_as_type, table.columns, schema.types)), schema.names)


def _common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    if a == b or pa.types.is_null(a) or pa.types.is_null(b):
        return b if pa.types.is_null(a) else a
    numbers = (pa.bool_(), pa.int64(), pa.float64())
    return max(a, b, key=numbers.index) if a in numbers and b in numbers else TEXT


def _as_type(cells: Any, kind: pa.DataType) -> Any:
    return cells.cast(kind, safe=False)  # Past 2**53, a whole number among fractions is rounded.


def _widened(cells: pa.Array, before: pa.DataType, declared: pa.DataType | None) -> pa.Array:
    """A batch's cells, in a type that also holds those of the batches before."""
    if pa.types.is_null(cells.type) and pa.types.is_null(before):
        return cells.cast(TEXT if declared == JSON else declared or pa.null())
    return _as_type(cells, _common_type(before, cells.type))


def _typed(cells: Sequence[Any], declared: pa.DataType | None) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds:
        return pa.nulls(len(cells))
    if declared == JSON:
        return pa.array([None if x is None else _json_text(x) for x in cells], TEXT)
    with suppress(pa.ArrowException, OverflowError):  # Such as a whole number past 64 bits.
        if kinds == {Decimal}:
            return _decimals(cells, declared)
        if kinds == {int} and declared == pa.bool_() and set(cells) <= {0, 1, None}:
            return pa.array(cells, pa.int8()).cast(declared)
        if kinds <= {int, float} and (float in kinds or declared == pa.float64()):
            return pa.array(cells, pa.float64())
        if kinds in ({datetime}, {time}):
            zoned = {x.tzinfo is not None for x in cells if x is not None}
            if kinds == {datetime} and len(zoned) == 1:
                # In UTC, since the zone that they come in is the connection's and not their own.
                return pa.array(cells, pa.timestamp("us", "UTC" if True in zoned else None))
            if zoned == {False}:
                return pa.array(cells, pa.time64("us"))
        elif len(kinds) == 1 and (kind := _TYPES.get(next(iter(kinds)))):
            return pa.array(cells, kind)
    has_commas = float in kinds and any(type(x) is str and "," in x for x in cells)
    return pa.array([None if x is None else _text(x, has_commas) for x in cells], TEXT)


def _decimals(cells: Sequence[Decimal | None], declared: pa.DataType | None) -> pa.Array:
    """Exact where the column has a scale, so that an amount is copied as it was."""
    texts = pa.array([None if x is None or x.is_nan() else f"{x:f}" for x in cells], TEXT)
    if declared:
        return texts.cast(declared)
    if any(x is not None and not x.is_nan() and x.as_tuple().exponent for x in cells):
        return texts.cast(pa.float64())
    return texts.cast(pa.int64())


def _text(cell: Any, has_commas: bool) -> str:
    if isinstance(cell, bytes | memoryview):
        return bytes(cell).decode(errors="backslashreplace")
    if isinstance(cell, dict | list):
        return _json_text(cell)
    # Beside text with decimal commas, the point of 1.234 would be taken to mark thousands.
    is_ambiguous = has_commas and type(cell) is float and _LIKE_THOUSANDS.fullmatch(str(cell))
    return f"{cell}0" if is_ambiguous else str(cell)


def _json_text(cell: Any) -> str:
    """One spelling, whichever way a database orders the keys."""
    if isinstance(cell, str):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            return cell
    if isinstance(cell, str):
        return cell
    return json.dumps(cell, ensure_ascii=False, sort_keys=True, default=str)
