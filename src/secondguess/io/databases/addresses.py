"""Where a database's table is: an address or an SQLite file's path, and what follows its "#".

Quick to import, for ``--help``.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from secondguess.runtime.errors import HIDDEN, SECRET_OPTION, OptionError, without_passwords

_SQLITE_START = b"SQLite format 3\0"
_SQLITE_SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3")
_ADDRESS = re.compile(r"(?!(?:https?|s?ftp|file|s3a?|gs|az|abfss?|hdfs):)([\w+]{2,})://(.*)", re.S)
_OPTIONS = re.compile(rf"/[^/@?#]*\?\w+=|[?&]\w*{SECRET_OPTION.pattern}", re.IGNORECASE)
_HOST = re.compile(r"(\[[^\]]*\]|[^:/?]*)(:\d*)?([/?]|$)")


@dataclass(frozen=True)
class Database:
    """An SQLite file at ``path``, or else a server at ``url``. Only ``name`` may be shown."""

    name: str
    table: str | None = field(default=None, repr=False)  # Anything that ``query`` can be.
    path: Path | None = None
    url: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def is_same(self, other: "Database") -> bool:
        if self.path and other.path:
            return self.path.resolve() == other.path.resolve()
        return self.url == other.url and self.path == other.path

    def without_secrets(self, text: str) -> str:
        """For a driver's message."""
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text


def find_database(source: Any) -> Database | None:
    """None unless the source is a database's address, or an SQLite file that need not exist."""
    if not isinstance(source, str | os.PathLike):
        return None
    text = os.fspath(source)
    if not (address := _ADDRESS.fullmatch(text)):
        return _sqlite_file(text)
    scheme, rest = address.groups()
    if scheme not in ("sqlite", "sqlite+pysqlite"):
        return _server(scheme, rest)
    location, _, table = rest.partition("#")
    path = location.partition("?")[0].removeprefix("/").removeprefix("file:")
    if not location.startswith("/") or path in ("", ":memory:"):
        raise OptionError("An SQLite address needs three slashes and a file: sqlite:///shop.db.")
    return Database(text, table or None, Path(path).expanduser())


def shown_name(path: Any) -> str:
    """A path as it was given, or an address without its password."""
    with suppress(OptionError):
        if database := find_database(path):
            return database.name
    return without_passwords(str(path))


def _sqlite_file(text: str) -> Database | None:
    """A "#" may also be part of a file's name, so the longest name that exists is the file."""
    ends = [len(text), *(at for at in reversed(range(len(text))) if text[at] == "#")]
    splits = [(Path(os.path.expanduser(text[:at])), text[at + 1 :] or None) for at in ends]  # noqa: PTH111
    for path, table in splits:
        if os.path.exists(path):  # noqa: PTH110 (Path.exists fails on a name that is too long.)
            return Database(text, table, path) if _is_sqlite(path) else None
    named = (x for x in reversed(splits) if x[0].suffix.lower() in _SQLITE_SUFFIXES)
    return next((Database(text, table, path) for path, table in named), None)


def _is_sqlite(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):  # Reading a pipe would use it up.
        return False
    with path.open("rb") as file:
        start = file.read(len(_SQLITE_START))
    return start == _SQLITE_START or (not start and path.suffix.lower() in _SQLITE_SUFFIXES)


def _server(scheme: str, rest: str) -> Database:
    """SQLAlchemy ends a password at its first "@", and its errors would then show the rest."""
    options = _OPTIONS.search(rest)
    at = rest.rfind("@", 0, options.start() if options else None)
    login, place = rest[: max(at, 0)], rest[at + 1 :]
    location, _, table = place.partition("#")
    if re.search("/.*#", login) or not _HOST.match(location):
        raise OptionError(
            f"The address cannot be read. Write it as {scheme}://user:password@host:port/database, "
            "with %40 for @, %2F for / and %23 for # in a password. "
            "A table with @ in its name goes in --query."
        )
    user, colon, password = login.partition(":")
    secrets = [password, unquote(password)]
    if secret := SECRET_OPTION.search(place):
        # All the rest is hidden, as a password may have an "&" or a "#" in it.
        pieces = re.split("[&#=;]", unquote_plus(place[secret.end() :]))
        secrets += [piece for piece in pieces if piece != table]
        place = place[: secret.end()] + HIDDEN
    sign = "@" if login else ""
    name = f"{scheme}://{user}{colon and colon + HIDDEN}{sign}{place}"
    user, password = (quote(unquote(part), safe="") for part in (user, password))
    scheme = re.sub(r"^postgres\b", "postgresql", scheme)  # As hosting services spell it.
    url = f"{scheme}://{user}{colon}{password}{sign}{location.replace('@', '%40')}"
    return Database(name, table or None, url=url, secrets=tuple(secrets))
