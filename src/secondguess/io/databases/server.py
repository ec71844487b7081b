"""Database servers, by SQLAlchemy and the user's own driver. Only PostgreSQL is written to."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from secondguess.io.databases.addresses import Database
from secondguess.io.databases.connection import JSON, WAIT_SECONDS, ExistingTable, Rows, TableName
from secondguess.runtime.errors import DataError, OptionError

# By the module that is missing.
_PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
}
# What each database is told before it is read. The transaction is always rolled back as well.
_BEFORE_READING = {
    # Without the second, a large table's rows start wherever the last scan of it stopped.
    "postgresql": ["SET TRANSACTION READ ONLY", "SET LOCAL synchronize_seqscans = off"],
    "mysql": ["SET SESSION TRANSACTION READ ONLY"],
    "mariadb": ["SET SESSION TRANSACTION READ ONLY"],
    "oracle": ["SET TRANSACTION READ ONLY"],
}
# By PostgreSQL's number for the type.
_DECLARED = {
    16: pa.bool_(),
    **dict.fromkeys([20, 21, 23], pa.int64()),
    **dict.fromkeys([700, 701], pa.float64()),
    **dict.fromkeys([114, 3802], JSON),
    1082: pa.date32(),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
    1186: pa.duration("us"),
}
_NUMERIC = 1700
_MOST_DIGITS = 38
_WRITTEN: dict[Any, Any] = {
    pa.types.is_boolean: sa.Boolean(),
    pa.types.is_integer: sa.BigInteger(),
    pa.types.is_floating: sa.Double(),
    pa.types.is_decimal: sa.Numeric(),
}
_LONGEST_NAME = 63  # In bytes. PostgreSQL would silently cut a longer one short.


@contextmanager
def open_server(database: Database, *, to_write: bool) -> Iterator["ServerConnection"]:
    engine = _engine(database)
    if to_write and engine.dialect.name != "postgresql":
        raise OptionError(
            f"{database.name} cannot be written all or nothing, as PostgreSQL and SQLite can. "
            "Write a file, and load that."
        )
    failure = "cannot be reached"
    driver_error = getattr(engine.dialect.loaded_dbapi, "Error", sa.exc.SQLAlchemyError)
    try:
        with engine.connect() as connection:
            failure = "was not written" if to_write else "cannot be read"
            before_writing = [f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'"]
            for sql in before_writing if to_write else _BEFORE_READING.get(engine.dialect.name, []):
                connection.exec_driver_sql(sql)
            yield ServerConnection(connection)
            if to_write:
                failure = "may not have been written, but is whole either way"
                connection.commit()
    except (sa.exc.SQLAlchemyError, driver_error) as error:
        # The next lines quote the statement, and advise on the driver.
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        message = f"{database.name} {failure}: {database.without_secrets(cause).rstrip('.')}."
        raise DataError(message) from None


def _engine(database: Database) -> sa.Engine:
    try:
        url, options = sa.make_url(database.url), {}
        if url.drivername == "postgresql":  # SQLAlchemy's default differs between its versions.
            is_older = find_spec("psycopg2") and not find_spec("psycopg")
            url = url.set(drivername="postgresql+psycopg2" if is_older else "postgresql+psycopg")
        if "psycopg" in url.drivername and "connect_timeout" not in url.query:
            options["connect_timeout"] = WAIT_SECONDS
        return sa.create_engine(
            url, poolclass=sa.NullPool, hide_parameters=True, connect_args=options
        )
    except ImportError as error:
        module = (error.name or url.get_driver_name()).partition(".")[0]
        problem = f"needs a driver: pip install {_PACKAGES.get(module, module)}"
    except sa.exc.NoSuchModuleError:
        problem = (
            "is of a kind of database that SQLAlchemy does not know. "
            "Check the start of the address, or install that database's SQLAlchemy dialect"
        )
    except (sa.exc.ArgumentError, ValueError):
        problem = "is not an address such as postgresql://user@host:5432/database"
    raise OptionError(f"{database.name} {problem}.")


class ServerConnection:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._inspector = connection, sa.inspect(connection)
        self._is_postgresql = connection.dialect.name == "postgresql"

    def tables(self, schema: str | None = None) -> list[str]:
        names = self._inspector.get_table_names(schema) + self._inspector.get_view_names(schema)
        for more in ("get_materialized_view_names", "get_foreign_table_names"):
            with suppress(AttributeError, NotImplementedError):
                names += getattr(self._inspector, more)(schema)
        return sorted(names)

    def schemas(self) -> list[str]:
        return self._inspector.get_schema_names()

    def select_all(self, table: TableName) -> str:
        return f"SELECT * FROM {self._quoted(table)}"

    def rows(self, sql: str) -> Rows:
        if self._connection.dialect.driver == "psycopg":
            _read_infinite_dates(self._connection.connection.driver_connection)
        result = self._run(sql, stream_results=True)
        columns = result.context.cursor.description if self._is_postgresql else None
        names = list(result.keys())
        return Rows(
            names, list(map(_declared, columns)) if columns else [None] * len(names), result
        )

    def tables_read(self, sql: str) -> set[Hashable]:
        if not self._is_postgresql:
            return set()
        self._run(f"EXPLAIN {sql}")  # Planning takes a lock on each.
        locks = self._run("SELECT database, relation FROM pg_locks WHERE pid = pg_backend_pid()")
        return set(map(tuple, locks))

    def describe(self, table: TableName) -> ExistingTable:
        query = sa.text(
            "SELECT oid, CAST(to_regclass(:name) AS oid) FROM pg_database "
            "WHERE datname = current_database()"
        )
        identity = tuple(self._connection.execute(query, {"name": self._quoted(table)}).one())
        columns = [column["name"] for column in self._inspector.get_columns(*table)]
        return ExistingTable(identity, columns, self._comment(table))

    def replace(
        self, table: TableName, schema: pa.Schema, parts: Iterable[pa.Table], comment: str
    ) -> None:
        for name in (table.name, *schema.names):
            if len(name.encode()) > _LONGEST_NAME:
                raise DataError(
                    f"PostgreSQL's names have up to {_LONGEST_NAME} bytes, and {name!r} has more. "
                    "Shorten it, or write a file."
                )
        columns = [sa.Column(x.name, _written_type(x.type), quote=True) for x in schema]
        options: dict[str, Any] = {"quote": True, "quote_schema": True, "comment": comment}
        new = sa.Table(table.name, sa.MetaData(), *columns, schema=table.schema, **options)
        # Neither cascades, so the server refuses where the user's tables or views would suffer.
        if self._comment(table) == comment:
            self._run(f"TRUNCATE {self._quoted(table)}")
        else:
            new.drop(self._connection, checkfirst=True)
            new.create(self._connection)
        for part in parts:
            # A parameter a column, where one a cell would take ten times as long.
            arrays = (
                sa.cast(sa.cast(_array_text(cells), sa.Text), postgresql.ARRAY(column.type))
                for cells, column in zip(part.columns, columns, strict=True)
            )
            rows = sa.select(*map(sa.func.unnest, arrays))
            self._connection.execute(new.insert().from_select(columns, rows))

    def _comment(self, table: TableName) -> str:
        query = sa.text("SELECT obj_description(to_regclass(:name), 'pg_class')")
        return self._connection.scalar(query, {"name": self._quoted(table)}) or ""

    def _run(self, sql: str, **options: Any) -> Any:
        """As it stands: "%" and ":" mark no parameters."""
        options["no_parameters"] = True
        return self._connection.exec_driver_sql(sql, execution_options=options)

    def _quoted(self, table: TableName) -> str:
        dialect = self._connection.dialect
        quote, parts = dialect.identifier_preparer.quote_identifier, (table.schema, table.name)
        spell = dialect.denormalize_name if dialect.requires_name_normalize else str
        text = ".".join(quote(spell(part)) for part in parts if part)
        return text.replace("%%", "%") if quote("%").count("%") == 2 else text  # See ``_run``.


def _declared(column: Any) -> pa.DataType | None:
    _, code, _, _, digits, scale, _ = column
    if code == _NUMERIC and 0 <= (scale or 0) <= (digits or -1) <= _MOST_DIGITS:
        return pa.decimal128(digits, scale or 0)
    return _DECLARED.get(code)


def _written_type(kind: pa.DataType) -> Any:
    if pa.types.is_timestamp(kind):
        return sa.DateTime(timezone=bool(kind.tz))
    return next((written for is_kind, written in _WRITTEN.items() if is_kind(kind)), sa.Text())


def _array_text(cells: pa.ChunkedArray) -> str:
    """As PostgreSQL spells an array."""
    escaped = pc.replace_substring_regex(cells.cast(pa.string()), r'["\\]', r"\\\0")
    quoted = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")
    return "{" + ",".join(quoted.to_pylist()) + "}"


def _read_infinite_dates(connection: Any) -> None:
    """As the first or last day that there is. psycopg refuses them, where psycopg2 does this."""
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    def register(code: int, first: date, last: date) -> None:
        usual = connection.adapters.get_loader(code, Format.TEXT)(code, connection).load

        class WithInfinity(Loader):
            def load(self, data: Any) -> date:
                return (
                    last if data == b"infinity" else first if data == b"-infinity" else usual(data)
                )

        connection.adapters.register_loader(code, WithInfinity)

    first, last = datetime.min, datetime.max
    register(1082, first.date(), last.date())
    register(1114, first, last)
    register(1184, first.replace(tzinfo=UTC), last.replace(tzinfo=UTC))
