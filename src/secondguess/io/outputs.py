"""The names of output files and columns, checked before the work begins."""

import os
import tempfile
from collections.abc import Container
from pathlib import Path
from typing import Any, TypeAlias

from secondguess.io.databases.addresses import find_database
from secondguess.runtime.errors import OptionError

FilePath: TypeAlias = str | os.PathLike[str]
_TABLES = (
    *(".arff", ".csv", ".tsv", ".tab", ".parquet", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson"),
    *(".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"),
)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def is_named_as_table(path: FilePath) -> bool:
    return uncompressed(Path(path)).suffix.lower() in _TABLES


def check_output(flag: str, path: FilePath, *inputs: Any) -> None:
    """Refuse a file that could not be written, or that is one of the inputs."""
    output, database = Path(path).expanduser(), find_database(path)
    if database and (database.path != output or (output.exists() and output.stat().st_size)):
        raise OptionError(f"{flag} is for a file, and {database.name} is a database. Name a file.")
    check_writable(flag, path)
    files = (x for x in inputs if isinstance(x, str | os.PathLike) and not find_database(x))
    sources = [Path(x).expanduser() for x in files]
    if output.exists() and any(source.exists() and output.samefile(source) for source in sources):
        raise OptionError(f"{flag} would overwrite {path}, which is an input. Choose another name.")


def check_writable(flag: str, path: FilePath) -> None:
    output = Path(path).expanduser()
    if path == "-" or output.is_dir() or not output.parent.is_dir():
        raise OptionError(f"{flag} must name a file in a folder that exists, not {str(path)!r}.")
    if output.is_file() or not output.exists():  # A pipe or a device is written in place.
        try:
            tempfile.TemporaryFile(dir=output.resolve().parent).close()
        except OSError as error:
            raise OptionError(
                f"{flag} names a folder in which nothing can be written ({error.strerror}): "
                f"{path}. Choose another path."
            ) from None


def unused_name(name: str, taken: Container[str]) -> str:
    """For a column of ours beside the user's."""
    while name in taken:
        name = f"new {name}"
    return name
