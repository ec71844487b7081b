"""Writing a file so that a full disk or a kill leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from secondguess.runtime.errors import DataError
from secondguess.runtime.interrupts import cleaning_up


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the path's place once the block ends without an error.

    A link is followed and the old file's permissions are kept. A failure to write is a DataError.
    """
    given = Path(path).expanduser()
    try:
        if given.exists() and not given.is_file():  # A pipe or a device must not be renamed over.
            with given.open("wb") as stream:
                yield stream
        else:
            with _draft_of(given.resolve()) as draft:
                yield draft
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "Choose another path" if given.parent.is_dir() else "Create its folder first"
        raise DataError(f"{path} cannot be written: {error.strerror or error}. {remedy}.") from None


@contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.part")
    with cleaning_up(lambda: draft.unlink(missing_ok=True)):
        with draft.open("xb") as file:
            with suppress(OSError):  # There is no old file, or its disk has no permissions.
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
