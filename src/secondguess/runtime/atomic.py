"""Atomic writes, which leave the old file whole after a kill, and cleaning up on a signal."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from secondguess.runtime.errors import DataError

_SIGNALS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
_PAUSE_SECONDS = 2
_pending: list[Callable[[], object]] = []


@contextmanager
def cleaning_up(clean: Callable[[], object]) -> Iterator[None]:
    """Call ``clean`` when the block ends, even if Ctrl-C or ``kill`` is what ends it.

    Only a signal that would end the process at once is handled, and only within such blocks,
    since a Python handler has to wait for a compiled kernel to return.
    """
    _pending.append(clean)
    _replace_handlers(signal.SIG_DFL, _clean_and_end)
    try:
        yield
    finally:
        try:
            clean()
        finally:
            _pending.remove(clean)
            if not _pending:
                _replace_handlers(_clean_and_end, signal.SIG_DFL)


def _replace_handlers(old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) is old:
                signal.signal(number, new)


def _clean_and_end(number: int, frame: object) -> None:
    # First, so that a second Ctrl-C need not wait.
    _replace_handlers(_clean_and_end, signal.SIG_DFL)
    pending = _pending[::-1]

    def finish() -> None:
        for clean in pending:
            with suppress(Exception):
                clean()
        signal.raise_signal(number)

    # The interrupted code may hold a lock that cleaning needs. If so, it must go on to release it.
    thread = threading.Thread(target=finish, daemon=False)
    thread.start()
    thread.join(_PAUSE_SECONDS)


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
