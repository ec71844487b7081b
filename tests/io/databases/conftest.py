import sqlite3
from contextlib import closing

import postgres
import pytest

from secondguess.io.databases import reading, writing


class SQLite:
    def __init__(self, folder):
        self.address = str(folder / "my #1 shop?.db")

    def connect(self):
        return closing(sqlite3.connect(self.address, isolation_level=None))

    def run(self, *statements):
        """By the driver alone. It gives the last one's rows."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def tables(self):
        return [x for (x,) in self.run("SELECT name FROM sqlite_master WHERE type = 'table'")]


class PostgreSQL(SQLite):
    def __init__(self, folder):
        self.address = postgres.address()
        self.run("DROP SCHEMA IF EXISTS public, sales CASCADE", "CREATE SCHEMA public")

    def connect(self):
        return postgres.connect()

    def tables(self):
        return [
            x for (x,) in self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        ]


@pytest.fixture(params=[SQLite, pytest.param(PostgreSQL, marks=postgres.needs_postgres)])
def db(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture
def lite(tmp_path):
    return SQLite(tmp_path)


@pytest.fixture
def server(tmp_path):
    return PostgreSQL(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    """Of two rows, for up to four columns."""
    monkeypatch.setattr(reading, "CELLS_AT_ONCE", 8)
    monkeypatch.setattr(writing, "CELLS_AT_ONCE", 8)


@pytest.fixture
def shop(db):
    """Forty customers, of whom those who spend more stay."""
    rows = ", ".join(
        f"({i}, {i * 7 % 40}.5, '{'yes' if i * 7 % 40 > 17 else 'no'}')" for i in range(40)
    )
    db.run(
        "CREATE TABLE customers (id integer, spent real, stays text)",
        f"INSERT INTO customers VALUES {rows}",
    )
    return db
