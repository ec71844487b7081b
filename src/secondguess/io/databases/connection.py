"""What reading and writing ask of a database, and the query that a user's text stands for."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from secondguess.io.databases.addresses import Database
from secondguess.runtime.errors import DataError, OptionError, listing, suggestion

# How long to wait for a connection, or for another program's lock.
WAIT_SECONDS = 30
JSON = pa.large_binary()  # As a declared type. No cell has it.

_COMMENT = r"--[^\n]*+|/\*.*?\*/"
_START = rf"(?:[\s(]|{_COMMENT})*+"
_READS = re.compile(
    rf"{_START}(?:select\b\W|values\s*\(|with\s.+?\bas\b[\w\s]*\()", re.IGNORECASE | re.DOTALL
)
_OTHER_STATEMENT = re.compile(
    rf"{_START}(?:insert|update|delete|drop|create|alter|truncate|replace|merge|grant|copy|call"
    r"|do|set|begin|commit|attach|pragma|vacuum)\s",
    re.IGNORECASE | re.DOTALL,
)
_TOKEN = re.compile(
    rf"""{_COMMENT}|\b[eE]'(?:[^'\\]|\\.|'')*+'|'[^']*+'|"[^"]*+"|`[^`]*+`|(\$\w*\$).*?\1|\w+|\S""",
    re.DOTALL,
)


class TableName(NamedTuple):
    name: str
    schema: str | None = None

    def __str__(self) -> str:
        return ".".join(filter(None, (self.schema, self.name)))


class Rows(NamedTuple):
    """A query's result. ``declared`` has None for a column whose cells must show its type."""

    names: list[str]
    declared: list[pa.DataType | None]
    cursor: Any  # It has ``fetchmany``.


class ExistingTable(NamedTuple):
    identity: Hashable  # The same by whatever address it is reached.
    columns: list[str]
    comment: str


class Connection(Protocol):
    """One transaction. What it wrote is kept only if its block ends without an error."""

    def tables(self, schema: str | None = None) -> list[str]:
        """With the views."""

    def schemas(self) -> list[str]: ...

    def select_all(self, table: TableName) -> str: ...

    def rows(self, sql: str) -> Rows: ...

    def tables_read(self, sql: str) -> set[Hashable]:
        """Their identities, also if they are read through views. The query is not run."""

    def describe(self, table: TableName) -> ExistingTable: ...

    def replace(
        self, table: TableName, schema: pa.Schema, parts: Iterable[pa.Table], comment: str
    ) -> None:
        """A table that has this comment already is only refilled, so it keeps its indexes."""


def statement(connection: Connection, database: Database, query: Any) -> str:
    """The SQL for a table's name, a query or a .sql file; or for the only table."""
    if query is not None and database.table is not None:
        raise OptionError(f"{database.name} names its table already. Leave out --query.")
    query = database.table if query is None else query
    if query is None:
        return connection.select_all(_only_table(connection.tables(), database))
    is_sql = isinstance(query, str) and _READS.match(query)
    if isinstance(query, os.PathLike) or (not is_sql and query.lower().endswith(".sql")):
        query = _read_sql_file(Path(query).expanduser())
    if _READS.match(query):
        return _one_statement(query)
    table, exists = find_table(connection, query)
    if exists:
        return connection.select_all(table)
    if _OTHER_STATEMENT.match(query):
        raise OptionError("A query only reads, so it starts with SELECT or WITH.")
    known = connection.tables(table.schema)
    hint = suggestion(table.name, known) or (f" It has {listing(known)}." if known else "")
    raise DataError(f"{database.name}: there is no table or view {str(table)!r}.{hint}")


def find_table(connection: Connection, text: str) -> tuple[TableName, bool]:
    """The table that "name" or "schema.name" stands for, and whether it exists."""
    if name := _spelling(text, connection.tables()):
        return TableName(name), True
    before, _, after = text.partition(".")
    if after and (schema := _spelling(before, connection.schemas())):
        name = _spelling(after, connection.tables(schema))
        return TableName(name or after, schema), name is not None
    return TableName(text), False


def _spelling(name: str, known: Sequence[str]) -> str | None:
    """As in SQL, letter case matters only where two names differ by it."""
    if name in known:
        return name
    alike = [other for other in known if other.lower() == name.lower()]
    return alike[0] if len(alike) == 1 else None


def _only_table(tables: list[str], database: Database) -> TableName:
    if len(tables) == 1:
        return TableName(tables[0])
    if not tables:
        raise DataError(f"{database.name} has no tables. Check the address, or give --query.")
    raise DataError(
        f"{database.name} has the tables {listing(tables, 30)}. "
        f"Name one, as in {database.name}#{tables[0]}, or give --query."
    )


def _read_sql_file(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise DataError(f"The query's file {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise DataError(f"{path} is not text in UTF-8. Save it as that.") from None


def _one_statement(sql: str) -> str:
    """Without its semicolon. A second statement could end the transaction that only reads."""
    end = None
    for token in _TOKEN.finditer(sql):
        if token[0] == ";":
            end = token.start() if end is None else end
        elif end is not None and not token[0].startswith(("--", "/*")):
            raise OptionError("A query is one statement, and this has more after its semicolon.")
    return sql[:end]
