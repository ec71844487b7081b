"""SQLite files of our own. Each kind has its mark, and a schema that is upgraded step by step."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from secondguess.runtime.errors import DataError

# How long to wait for another process to finish writing.
_PATIENCE_SECONDS = 120

Step = Callable[[sqlite3.Connection], object]


def statements(*texts: str) -> Step:
    """One by one, since ``executescript`` would end the transaction."""
    return lambda connection: [connection.execute(text) for text in texts]


@dataclass(frozen=True)
class FileKind:
    """The first of the ``steps`` makes schema 1. A released step is never changed."""

    noun: str
    application_id: int
    steps: Sequence[Step]

    @contextmanager
    def open(self, path: str | os.PathLike[str]) -> Iterator[sqlite3.Connection]:
        """Makes the file if there is none. Any other file is left as it is."""
        try:
            # An absolute path, since SQLite takes "" and ":memory:" for files that vanish.
            file = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
            if os.path.isfile(file) and file.stat().st_size == 1:  # noqa: PTH113
                raise sqlite3.DatabaseError("file is not a database")  # SQLite takes it for empty.
            with closing(sqlite3.connect(file, timeout=_PATIENCE_SECONDS)) as connection:
                with locked(connection):
                    self._upgrade(connection, path)
                yield connection
        # SQLite quotes a damaged schema in its message, which Python then fails to decode.
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise DataError(
                f"The {self.noun} {path} cannot be used: {error}. Name a new file, or one that an "
                "earlier run made, in a folder that can be written."
            ) from None

    def _upgrade(self, connection: sqlite3.Connection, path: object) -> None:
        """In one transaction, so that a kill leaves the schema that was there."""
        n_tables, owner, version = connection.execute(
            "SELECT (SELECT count(*) FROM sqlite_master), * "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (n_tables or owner or version):
            connection.execute(f"PRAGMA application_id = {self.application_id}")
        elif owner != self.application_id:
            raise DataError(
                f"{path} is another program's database, or holds no {self.noun}. "
                f"Name a new file for the {self.noun}."
            )
        elif version > len(self.steps):
            raise DataError(
                f"The {self.noun} {path} has schema {version}, and this version reads up to "
                f"{len(self.steps)}. Upgrade secondguess, or name a new file."
            )
        for number, step in enumerate(self.steps[version:], version + 1):
            step(connection)
            connection.execute(f"PRAGMA user_version = {number}")


@contextmanager
def locked(connection: sqlite3.Connection) -> Iterator[None]:
    """A transaction in which no other process can write, even between its reads."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
