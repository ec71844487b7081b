"""SQLite files, by Python's own module, so that they need no extra."""

import re
import sqlite3
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.databases.addresses import Database
from secondguess.io.databases.connection import JSON, WAIT_SECONDS, ExistingTable, Rows, TableName
from secondguess.io.sources import missing_file
from secondguess.runtime.errors import DataError

# In the order of SQLite's own rules for a column's affinity.
_DECLARED = {
    "BOOL": pa.bool_(),
    "JSON": JSON,
    "INT": pa.int64(),
    "CHAR|CLOB|TEXT": pa.large_string(),
    r"REAL|FLOA|DOUB|, *[1-9]": pa.float64(),  # The last is as in DECIMAL(10, 2).
}
_WRITTEN = {
    pa.types.is_boolean: "BOOLEAN",
    pa.types.is_integer: "INTEGER",
    pa.types.is_floating: "REAL",
    pa.types.is_decimal: "NUMERIC",
    pa.types.is_timestamp: "TIMESTAMP",
}


@contextmanager
def open_sqlite(database: Database, *, to_write: bool) -> Iterator["SQLiteConnection"]:
    assert database.path is not None
    path = database.path.absolute()
    if not (to_write or path.exists()):
        raise missing_file(database.path)
    # "ro" could not undo a write that was killed, and would leave a log beside a file with none.
    mode = "rwc" if to_write else "ro" if Path(f"{path}-wal").exists() else "rw"
    options: dict[str, Any] = {"uri": True, "isolation_level": None, "check_same_thread": False}
    try:
        with closing(
            sqlite3.connect(f"{path.as_uri()}?mode={mode}", timeout=WAIT_SECONDS, **options)
        ) as db:
            db.execute("BEGIN IMMEDIATE" if to_write else "PRAGMA query_only = ON")
            yield SQLiteConnection(db, path)
            db.commit()
    except sqlite3.Error as error:
        if to_write:
            raise DataError(f"{database.name} was not written: {error}.") from None
        is_write = getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY"
        cause = "a query only reads, and this one would write" if is_write else error
        raise DataError(f"{database.name} cannot be read: {cause}.") from None


class SQLiteConnection:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self._file = db, (path.stat().st_dev, path.stat().st_ino)

    def tables(self, schema: str | None = None) -> list[str]:
        found = self._db.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        return sorted(name for (name,) in found if not name.startswith("sqlite_"))

    def schemas(self) -> list[str]:
        return []

    def select_all(self, table: TableName) -> str:
        return f"SELECT * FROM {quoted(table.name)}"

    def rows(self, sql: str) -> Rows:
        declared = self._declared_types(sql)
        cursor = self._db.execute(sql)
        names = [column[0] for column in cursor.description]
        # The shell's .import declares every column as text, which then says nothing of its cells.
        if not declared or set(declared) == {pa.large_string()}:
            declared = [None] * len(names)
        return Rows(names, declared, cursor)

    def _declared_types(self, sql: str) -> list[pa.DataType | None]:
        """Python's module does not give a query's, but a view has them. This one is in memory."""
        self._db.executescript("PRAGMA temp_store = MEMORY; PRAGMA query_only = OFF")
        try:
            self._db.execute(f"CREATE TEMP VIEW secondguess_query AS {sql}")
            columns = self._db.execute("PRAGMA temp.table_info(secondguess_query)").fetchall()
        except sqlite3.OperationalError:  # Running the query will say what is wrong with it.
            return []
        finally:
            # Sorting a large table needs the disk again.
            self._db.executescript("PRAGMA temp_store = DEFAULT; PRAGMA query_only = ON")
        return [
            next(
                (kind for words, kind in _DECLARED.items() if re.search(words, x[2].upper())), None
            )
            for x in columns
        ]

    def tables_read(self, sql: str) -> set[Hashable]:
        read: set[Hashable] = set()

        def note(action: int, table: str | None, *_: Any) -> int:
            if action == sqlite3.SQLITE_READ:
                read.add((self._file, str(table).lower()))
            return sqlite3.SQLITE_OK

        self._db.set_authorizer(note)
        self._db.execute(f"EXPLAIN {sql}").close()
        self._db.set_authorizer(None)
        return read

    def describe(self, table: TableName) -> ExistingTable:
        columns = self._db.execute("SELECT name FROM pragma_table_info(?)", [table.name])
        identity = self._file, table.name.lower()
        return ExistingTable(identity, [name for (name,) in columns], self._comment(table))

    def replace(
        self, table: TableName, schema: pa.Schema, parts: Iterable[pa.Table], comment: str
    ) -> None:
        name = quoted(table.name)
        if self._comment(table) == comment:
            self._db.execute(f"DELETE FROM {name}")
        else:
            columns = ", ".join(f"{quoted(x.name)} {_type_name(x.type)}" for x in schema)
            self._db.execute(f"DROP TABLE IF EXISTS {name}")
            self._db.execute(f"CREATE TABLE {name} ({columns}\n-- {comment}\n)")
        insert = f"INSERT INTO {name} VALUES ({', '.join('?' * len(schema))})"
        for part in parts:
            self._db.executemany(insert, zip(*map(_stored, part.columns), strict=True))

    def _comment(self, table: TableName) -> str:
        """SQLite has no comments on tables, but keeps those in the text that created them."""
        query = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
        (sql,) = self._db.execute(query, [table.name]).fetchone() or [""]
        return "".join(re.findall(r"\n-- (.*)\n", sql)[-1:])


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _type_name(kind: pa.DataType) -> str:
    return next((name for is_kind, name in _WRITTEN.items() if is_kind(kind)), "TEXT")


def _stored(cells: pa.ChunkedArray) -> list[Any]:
    """Times are text that SQLite's date functions read."""
    if pa.types.is_timestamp(cells.type):
        zone = "+00:00" if cells.type.tz else ""
        texts = cells.cast(pa.timestamp("us")).cast(pa.string())
        cells = pc.replace_substring_regex(texts, r"\.000000$|(\.\d{6})$", rf"\1{zone}")
    elif pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    return cells.to_pylist()
