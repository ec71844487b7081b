"""Writing a database's table all or nothing, and never over one that is not ours."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa

from secondguess.io.databases.addresses import Database, find_database
from secondguess.io.databases.connection import (
    Connection,
    ExistingTable,
    TableName,
    find_table,
    statement,
)
from secondguess.io.databases.reading import (
    CELLS_AT_ONCE,
    TEXT,
    cast,
    common_schema,
    connect,
    without_nulls,
)
from secondguess.io.outputs import check_writable
from secondguess.runtime.errors import DataError, OptionError

_MARK = "Written by secondguess, which may replace it."


def check_database_output(flag: str, database: Database, inputs: Iterable[Any], query: Any) -> None:
    """Refuse before the work begins. ``query`` is that of the inputs that name no table."""
    _table_name(database)
    if database.path:
        check_writable(flag, database.path)
        if not database.path.exists():
            return
    with connect(database, to_write=True) as connection:
        _, existing = _replaceable(connection, database)
    for source in filter(None, map(find_database, inputs) if existing else ()):
        with connect(source) as connection:
            sql = statement(connection, source, None if source.table else query)
            if existing and existing.identity in connection.tables_read(sql):
                raise OptionError(
                    f"{flag} would overwrite {database.name}, which is an input. "
                    "Choose another name."
                )


def write_to_database(parts: Iterable[pa.Table], database: Database) -> None:
    """All rows first go to a temporary file, so the database is locked only for a short while.

    By then every column's type is known, and any reading of the same database has ended.
    """
    _table_name(database)
    is_new_file = database.path is not None and not database.path.exists()
    with tempfile.TemporaryFile() as spool:
        schemas = [_spooled(part, spool, database) for part in parts]
        spool.seek(0)
        schema = without_nulls(common_schema(schemas))
        try:
            with connect(database, to_write=True) as connection:
                table, _ = _replaceable(connection, database)
                types = _digest(list(map(str, schema.types)))
                comment = f"{_comment_start(table, schema.names)} {types}"
                connection.replace(table, schema, _unspooled(spool, len(schemas), schema), comment)
        finally:
            with suppress(OSError):
                if is_new_file and database.path and not database.path.stat().st_size:
                    database.path.unlink()


def _table_name(database: Database) -> str:
    if database.table is None:
        raise OptionError(f"Name the table to write, as in {database.name}#scores.")
    return database.table


def _replaceable(
    connection: Connection, database: Database
) -> tuple[TableName, ExistingTable | None]:
    """A table of ours that has since been renamed, or given other columns, is the user's."""
    table, exists = find_table(connection, _table_name(database))
    existing = connection.describe(table) if exists else None
    if existing and not existing.comment.startswith(_comment_start(table, existing.columns)):
        why = (
            "its name or its columns have changed since secondguess wrote it"
            if existing.comment.startswith(_MARK)
            else "secondguess did not write it"
        )
        raise OptionError(
            f"{database.name} exists, and {why}. Choose another name, or drop that table first."
        )
    return table, existing


def _comment_start(table: TableName, columns: Sequence[str]) -> str:
    return f"{_MARK} {_digest([table.name, *columns])}"


def _digest(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


def _spooled(part: pa.Table, spool: IO[bytes], database: Database) -> pa.Schema:
    part = pa.table(list(map(_plain, part.columns)), part.column_names)
    try:
        with pa.ipc.new_stream(spool, part.schema) as stream:
            stream.write_table(part, max(CELLS_AT_ONCE // part.num_columns, 1))
    except OSError as error:
        raise DataError(
            f"{database.name} was not written: {error.strerror or error} in "
            f"{tempfile.gettempdir()}, where the rows are gathered first."
        ) from None
    return part.schema


def _unspooled(spool: IO[bytes], n_parts: int, schema: pa.Schema) -> Iterator[pa.Table]:
    for _ in range(n_parts):
        for batch in pa.ipc.open_stream(spool):
            yield cast(pa.table(batch), schema)


def _plain(cells: pa.ChunkedArray) -> Any:
    """In one of the few types that are written."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _plain(cells.cast(kind.value_type))
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return cells
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zone = "UTC" if getattr(kind, "tz", None) else None
        return cells.cast(pa.timestamp("us", zone), safe=False)
    if pa.types.is_floating(kind):
        return cells.cast(pa.float64())
    if pa.types.is_integer(kind):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
    if cells.null_count == len(cells):  # Other batches may show its type.
        return pa.nulls(len(cells))
    if kind in (pa.string(), TEXT):
        return cells.cast(TEXT)
    return pa.array([None if x is None else str(x) for x in cells.to_pylist()], TEXT)
