"""The log's file: private, of whole lines, and found by its name however it is rotated."""

import gzip
import os
import stat
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from secondguess.io.formats.json_lines import LOG_START, SERVED_AT, is_cut_short
from secondguess.runtime.errors import OptionError
from secondguess.workflows.serve.limits import Refusal, tell_operator

_BLOCK = 2**16
# So much of the latest lines is kept, in case they came between a copy and a truncation.
_RECENT_BYTES = 2_000_000
_COPY_SECONDS = 30
_GZIP_SIZES = 2**32  # It records a size modulo this.


class LogFile:
    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._closed = path, threading.Lock(), threading.Event()
        self._n_failed_bytes = 0
        self._recent: deque[tuple[int, bytes]] = deque()  # Each with its offset.
        self._open()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def has_failed(self) -> bool:
        return self._n_failed_bytes > 0

    def append(self, lines: bytes) -> None:
        if not lines:
            return
        with self._writing(len(lines)):
            self._append(lines)
            # Whatever moved the file just now may have read it already, to compress it.
            while self._has_moved() and self._take_back(len(lines)):
                self._follow()
                self._append(lines)

    def check(self) -> None:
        """Refuse as ``append`` would, unless there is now room for what failed."""
        with self._writing(n_bytes := self._n_failed_bytes):
            self._write(b" " * n_bytes)
            self._take_back(n_bytes)

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self._file.close()

    @contextmanager
    def _writing(self, n_bytes: int) -> Iterator[None]:
        with self._lock:
            try:
                self._follow()
                yield
            except (OSError, OptionError) as error:
                cause = getattr(error, "strerror", "another file has taken its place")
                if not self.has_failed:
                    tell_operator(f"Cannot write {self._path} ({cause}), so requests get 503.")
                self._n_failed_bytes = max(n_bytes, 1)
                raise Refusal(
                    f"The server cannot write its log ({cause}), so it gives no predictions.",
                    HTTPStatus.SERVICE_UNAVAILABLE,
                ) from None
            if self.has_failed:
                tell_operator(f"{self._path} can be written again.")
            self._n_failed_bytes = 0

    def _watch(self) -> None:
        """A rotation may come after the last request."""
        is_closed = False
        while not is_closed:
            is_closed = self._closed.wait(0.1)
            with self._lock, suppress(OSError, OptionError):  # The next request is told.
                self._follow()

    def _open(self) -> None:
        if self._path.is_file():
            _prepare_to_append(self._path)
        self._file = open(self._path, "ab", 0, opener=_open_privately)  # noqa: SIM115
        self._status = os.fstat(self._file.fileno())
        self._is_regular = stat.S_ISREG(self._status.st_mode)  # And no pipe or terminal.
        self._forget(self._status.st_size)
        if self._is_regular and self._status.st_mode & stat.S_IRWXO and os.name == "posix":
            with suppress(PermissionError):  # Then its owner decides.
                self._path.chmod(0o600)
                if self._end:
                    tell_operator(f"Anyone could read {self._path}. Now only its owner can.")

    def _forget(self, end: int) -> None:
        self._recent.clear()
        self._end, self._head = end, _head(self._path) if self._is_regular and end else b""

    def _has_moved(self) -> bool:
        try:
            return self._is_regular and not os.path.samestat(self._path.stat(), self._status)
        except FileNotFoundError:
            return True

    def _follow(self) -> None:
        if self._has_moved():
            old = self._file
            self._open()
            old.close()
        elif self._is_regular and (size := os.fstat(self._file.fileno()).st_size) < self._end:
            self._append(self._not_copied(size))

    def _append(self, lines: bytes) -> None:
        while lines:
            self._write(lines)
            if not self._is_regular:
                return
            start = self._file.tell() - len(lines)
            missed = self._not_copied(start) if start < self._end else b""
            self._end, self._head = start + len(lines), self._head or lines[:_BLOCK]
            self._recent.append((start, lines))
            while self._recent[0][0] + len(self._recent[0][1]) < start - _RECENT_BYTES:
                self._recent.popleft()
            lines = missed

    def _write(self, data: bytes) -> None:
        """All of it or none."""
        n_written = 0
        try:
            while n_written < len(data):
                n_written += self._file.write(data[n_written:])
        except OSError:
            if n_written:
                self._take_back(n_written)
            raise

    def _take_back(self, n_bytes: int) -> bool:
        """Unless another server has added to the file since."""
        if not self._is_regular or self._file.tell() != os.fstat(self._file.fileno()).st_size:
            return False
        self._file.truncate(self._file.tell() - n_bytes)
        return True

    def _not_copied(self, size: int) -> bytes:
        """After a truncation to ``size``, the lines that came too late for the copy beside it."""
        copied = max(self._sizes_of_copies(), default=None)
        kept_from = self._recent[0][0] if self._recent else self._end
        if copied is None or copied < kept_from:
            tell_operator(
                f"{self._path} was emptied, and no copy beside it has all its rows. To lose none, "
                "rotate it by renaming."
            )
        missed = [
            lines[lines.rfind(b"\n", 0, max(copied - start, 0)) + 1 :]
            for start, lines in self._recent
            if copied is not None
        ]
        self._forget(size)
        return b"".join(missed)

    def _sizes_of_copies(self) -> Iterator[int]:
        """Of new files that are named like the log, and start with the bytes that it did."""
        log = self._path
        names = {x.name.removesuffix(".gz") for x in log.parent.iterdir() if x.is_file()}
        for name in (x for x in names if x.startswith(log.stem) and x != log.name):
            with suppress(OSError, EOFError, zlib.error):
                head, size, changed = _read_copy(log.with_name(name))
                is_alike = head.startswith(self._head) or self._head.startswith(head)
                is_new = time.time() - changed < _COPY_SECONDS
                if is_alike and is_new and (head or name.startswith(log.name)):
                    yield size + max(round((self._end - size) / _GZIP_SIZES), 0) * _GZIP_SIZES


def _read_copy(path: Path) -> tuple[bytes, int, float]:
    """Its first bytes, size and time. Once the plain file is gone, a compressed one is whole."""
    try:
        status = path.stat()
        return _head(path), status.st_size, status.st_mtime
    except FileNotFoundError:
        with (packed := Path(f"{path}.gz")).open("rb") as file:
            head = gzip.GzipFile(fileobj=file).read(_BLOCK)
            file.seek(-4, os.SEEK_END)
            return head, int.from_bytes(file.read(), "little"), packed.stat().st_mtime


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_BLOCK)


def _prepare_to_append(path: Path) -> None:
    """Refuse a file of another kind, and cut off a line that a crash left unfinished."""
    with path.open("r+b") as file:
        start = file.read(_BLOCK).decode("latin-1")
        if not (LOG_START.match(start) or f'{{"{SERVED_AT}"'.startswith(start)):
            raise OptionError(f"--log names {path}, which is no log of serve's. Choose another.")
        end = size = file.seek(0, os.SEEK_END)
        while end:
            first = file.seek(max(end - _BLOCK, 0))
            after_line = file.read(end - first).rfind(b"\n") + 1
            end = first + after_line
            if after_line:
                break
        if end == size:
            return
        file.seek(end)
        if is_cut_short(file.read().decode("latin-1")):
            file.truncate(end)
            tell_operator(f"Removed the last line of {path}, which had been cut short.")
        else:
            file.write(b"\n")
