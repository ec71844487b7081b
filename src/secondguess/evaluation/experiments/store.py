"""Finished folds in an SQLite file. docs/long-runs.md gives the schema."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from secondguess.evaluation.experiments.trials import Outcome
from secondguess.runtime.errors import DataError

APPLICATION_ID = int.from_bytes(b"2ndG")
SCHEMA_VERSION = 2
# How long to wait for another process to finish writing.
_PATIENCE_SECONDS = 120
_FIRST_SCHEMA = (
    """CREATE TABLE outcomes (
        key TEXT PRIMARY KEY,
        model TEXT NOT NULL,
        answers BLOB NOT NULL,
        probabilities BLOB NOT NULL,
        fit_seconds REAL NOT NULL
    )""",
    "CREATE TABLE failures (key TEXT PRIMARY KEY, model TEXT NOT NULL, message TEXT NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)


class Store:
    """Each write is a transaction of its own, so a killed process loses nothing that it wrote."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.n_damaged = 0

    def get(self, key: str) -> Outcome | None:
        """None if there is no such outcome, or it is damaged."""
        found = self._connection.execute(
            "SELECT answers, probabilities, fit_seconds, sha256 "
            "FROM outcomes LEFT JOIN checksums USING (key) WHERE key = ?",
            (key,),
        ).fetchone()
        if found is None:
            return None
        *row, checksum = found
        if checksum != _checksum(key, *row):
            self.n_damaged += 1
            return None
        answers = np.frombuffer(row[0], "<i4").astype(np.int32)
        probabilities = np.frombuffer(row[1], "<f8").astype(np.float64)
        if not len(answers):
            return Outcome(probabilities, probabilities[:, None], row[2])
        return Outcome(answers, probabilities.reshape(len(answers), -1), row[2])

    def put(self, key: str, model: str, outcome: Outcome) -> Outcome:
        """Gives what is now stored, which is another process's outcome if that came first."""
        # A numeric answer is the model's one output, and is kept only as that.
        codes = outcome.answers[:0] if outcome.answers.dtype.kind == "f" else outcome.answers
        arrays = codes.astype("<i4"), outcome.probabilities.astype("<f8")
        row = (*(array.tobytes() for array in arrays), float(outcome.fit_seconds))
        with self._connection as transaction:
            # This also takes the lock, so no other process can write between the next two steps.
            transaction.execute("DELETE FROM failures WHERE key = ?", (key,))
            if stored := self.get(key):
                return stored
            transaction.execute("REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?)", (key, model, *row))
            transaction.execute("REPLACE INTO checksums VALUES (?, ?)", (key, _checksum(key, *row)))
        return outcome

    def put_failure(self, key: str, model: str, message: str) -> None:
        with self._connection as transaction:
            transaction.execute("REPLACE INTO failures VALUES (?, ?, ?)", (key, model, message))


@contextmanager
def open_store(path: str | os.PathLike[str]) -> Iterator[Store]:
    """Makes the file if there is none. Any other program's file is left as it is."""
    try:
        # An absolute path, since SQLite takes "" and ":memory:" for files that vanish.
        file = os.path.abspath(path)  # noqa: PTH100
        with closing(sqlite3.connect(file, timeout=_PATIENCE_SECONDS)) as connection:
            connection.create_function("checksum", 4, _checksum, deterministic=True)
            _check_schema(connection, path)
            yield Store(connection)
    # SQLite quotes a damaged schema in its message, which Python then fails to decode.
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise DataError(
            f"The store {path} cannot be used: {error}. Name a new file, or one that an earlier "
            "run made, in a folder that can be written."
        ) from None


def _check_schema(connection: sqlite3.Connection, path: Any) -> None:
    with connection:
        # Locked at once, or two processes could both find the file empty.
        connection.execute("BEGIN IMMEDIATE")
        n_tables, owner, version = connection.execute(
            "SELECT (SELECT count(*) FROM sqlite_master), * "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (n_tables or owner):
            for statement in _FIRST_SCHEMA:
                connection.execute(statement)
        elif owner != APPLICATION_ID:
            raise DataError(f"{path} is another program's database. Name a new file for the store.")
        elif version > SCHEMA_VERSION:
            raise DataError(
                f"The store {path} has schema {version}, and this version reads up to "
                f"{SCHEMA_VERSION}. Upgrade secondguess, or name a new file."
            )
        if version < 2:
            _add_checksums(connection)


def _add_checksums(connection: sqlite3.Connection) -> None:
    """From schema 1 to 2. It is part of the caller's transaction, so a kill leaves schema 1."""
    connection.execute("CREATE TABLE checksums (key TEXT PRIMARY KEY, sha256 BLOB NOT NULL)")
    connection.execute(
        "INSERT INTO checksums "
        "SELECT key, checksum(key, answers, probabilities, fit_seconds) FROM outcomes"
    )
    connection.execute("PRAGMA user_version = 2")


def _checksum(*fields: object) -> bytes:
    """It covers the key, as a damaged index can lead to another key's row."""
    parts = (field if isinstance(field, bytes) else repr(field).encode() for field in fields)
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()
