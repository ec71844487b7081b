"""The log: a line of JSON for each row that was answered, which ``monitor`` reads as a table."""

import os
import threading
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from secondguess.io.formats.json_lines import LOG_START, SERVED_AT, is_cut_short
from secondguess.io.limits import MAX_CELL_LENGTH
from secondguess.io.outputs import FilePath, unused_name
from secondguess.runtime.errors import OptionError, notice
from secondguess.table.labels import loose_spelling
from secondguess.workflows.serve.bodies import as_json
from secondguess.workflows.serve.limits import Refusal
from secondguess.workflows.serve.log_fields import OTHER_KEYS
from secondguess.workflows.serve.predictor import Answered, Predictor

_BLOCK = 2**16


class Log:
    """Cells are kept as they were read, so that every client's spelling makes one column.

    Keys that the training table lacked share one cell, so that no client can widen the table.
    """

    def __init__(self, path: FilePath, predictor: Predictor) -> None:
        path = Path(path).expanduser()
        if path.is_file():
            _prepare_to_append(path)
        self._file, self._lock = path.open("ab", buffering=0), threading.Lock()
        self._unused = set(predictor.unused)
        names = [*predictor.names, *predictor.unused, predictor.model.target_.name]
        self._taken, self._names = _LooseSet(map(loose_spelling, names)), dict[str, str]()

    def write(self, rows: list[Answered]) -> None:
        """Before the answers are sent, and unbuffered: not even a killed server loses one."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        lines = memoryview("".join(f"{as_json(self._line(row, now))}\n" for row in rows).encode())
        with self._lock:
            n_written = 0
            try:
                while n_written < len(lines):
                    n_written += self._file.write(lines[n_written:])
            except OSError as error:
                if n_written and self._file.seekable():
                    self._file.truncate(self._file.tell() - n_written)
                raise Refusal(
                    f"The server cannot write its log ({error.strerror}), so it gives no answers.",
                    HTTPStatus.SERVICE_UNAVAILABLE,
                ) from None

    def close(self) -> None:
        self._file.close()

    def _line(self, row: Answered, now: str) -> dict[str, Any]:
        line, others = {self._name(SERVED_AT): now} | row.cells, {}
        for key, value in row.sent.items():
            if key in self._unused and not isinstance(value, list | dict):
                line[key] = value
            elif key not in row.cells:
                others[key] = value
        if others:
            line[self._name(OTHER_KEYS)] = as_json(others)[:MAX_CELL_LENGTH]
        return line | {self._name(name): value for name, value in row.answer.items()}

    def _name(self, ours: str) -> str:
        if ours not in self._names:
            self._names[ours] = unused_name(ours, self._taken)
        return self._names[ours]


class _LooseSet(set[str]):
    """A reader matches names in any letter case."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(loose_spelling(str(name)))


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
            notice(f"Removed the last line of {path}, which had been cut short.")
        else:
            file.write(b"\n")
