"""The server's log as a table: its rotated files, and the fields that are not the user's."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from secondguess.io.formats.json_lines import LOG_START, SERVED_AT, is_cut_short
from secondguess.io.sources import File, Source, open_source, source_name
from secondguess.runtime.errors import DataError, notice
from secondguess.table.encoding import as_pandas
from secondguess.table.frames import is_frame
from secondguess.table.schema import LabelIndex

OTHER_KEYS = "other keys"
VERSION = "version"
_OF_PREDICTION = (
    rf"(?:shadow )?(?:prediction|confidence|p\(.*\)|{VERSION})"
    r"|set|set size|low|high|abstain|reason \d+"
)
_OF_REQUEST = (SERVED_AT, OTHER_KEYS)
# A field gains "new " until its name is none of the user's.
FIELD = re.compile(rf"(?:new )*({'|'.join(_OF_REQUEST)}|{_OF_PREDICTION})", re.DOTALL)


@dataclass(frozen=True)
class LogFields:
    """``columns`` maps each field that the server added to the table's name for it."""

    columns: dict[str, str]

    @classmethod
    def among(cls, names: Iterable[Any]) -> "LogFields":
        """None of them, unless the table was made from a log."""
        matches = [x for x in map(FIELD.fullmatch, map(str, names)) if x]
        found = {x[1]: x for x in sorted(matches, key=lambda x: len(x[0]))}
        if not {SERVED_AT, "prediction"} <= found.keys():
            return cls({})
        # A column such as "low" is the user's if it stands among the cells, before the prediction.
        outputs = matches[matches.index(found["prediction"]) :]
        return cls({key: x[0] for key, x in found.items() if key in _OF_REQUEST or x in outputs})

    @property
    def names(self) -> list[str]:
        return list(self.columns.values())

    @property
    def versions(self) -> list[str]:
        return [name for key, name in self.columns.items() if key.endswith(VERSION)]

    @property
    def probabilities(self) -> dict[str, str]:
        """Each class's column."""
        return {key[2:-1]: name for key, name in self.columns.items() if key.startswith("p(")}


def sent_apart(frame: pd.DataFrame, name: str) -> pd.Series | None:
    """A log's values of a key that the training table lacked, which share one cell."""
    column = LogFields.among(frame).columns.get(OTHER_KEYS)
    if column is None:
        return None

    def value(text: Any) -> Any:
        with suppress(TypeError, ValueError, RecursionError, AttributeError):
            sent = json.loads(text)
            key = name if name in sent else [*sent, None][LabelIndex(list(sent)).find(name)]
            return None if isinstance(found := sent.get(key), list | dict) else found
        return None

    values = pd.Series([value(text) for text in frame[column]], frame.index, object, name)
    return values if values.notna().any() else None


def is_log(X: Any) -> bool:
    """Of a path or a frame. A pipe is not looked into, since it can be read only once."""
    if is_frame(X):
        return bool(LogFields.among(as_pandas(X)).columns)
    if not isinstance(X, str | os.PathLike):
        return False
    return bool(_rotated(X) or (os.path.isfile(Path(X).expanduser()) and _first_line(X)))  # noqa: PTH113


@contextmanager
def open_source_or_logs(source: Source, encoding: str) -> Iterator[File]:
    """As ``open_source``. A folder of logs, or a pattern such as served.jsonl*, is one file."""
    paths = _rotated(source)
    with open_source(paths[0] if paths else source, encoding) as file:
        if paths:
            pieces, size = _whole_lines(paths), sum(path.stat().st_size for path in paths)
            file = File(source_name(source), "utf-8", file.stream, size, True, next(pieces), pieces)
        yield file


def _rotated(source: Any) -> list[Path]:
    """The logs that a folder or a pattern stands for, from the earliest."""
    if not isinstance(source, str | os.PathLike):
        return []
    path = Path(source).expanduser()
    if os.path.isdir(path):  # noqa: PTH112
        paths = [x for x in path.glob("*") if re.search(r"\.(jsonl|ndjson|log)\b", x.name)]
    elif not os.path.exists(path) and re.search(r"[*?[]", path.name):  # noqa: PTH110
        paths = [Path(x) for x in glob.glob(str(path))]  # noqa: PTH207
    else:
        return []
    # Just after a rotation the newest is empty, and another may be there both plain and compressed.
    paths = sorted((x for x in paths if x.is_file() and x.stat().st_size), key=os.path.getsize)
    lines = {path: _first_line(path) for path in paths}
    if not any(lines.values()):
        return []
    if others := [path for path, line in lines.items() if not line]:
        raise DataError(
            f"{source} holds logs, but {others[0]} is none. Give a pattern for the logs alone, "
            "such as 'served.jsonl*'."
        )
    by_start = {line.partition(": ")[2]: path for path, line in lines.items()}
    return [by_start[start] for start in sorted(by_start)]


def _first_line(path: Any) -> str:
    """Which starts with its time. Empty unless the file is a log."""
    with suppress(DataError), open_source(path, "utf-8") as file:
        line = file.head.partition(b"\n")[0].decode("latin-1")
        return line if LOG_START.match(line) else ""
    return ""


def _whole_lines(paths: list[Path]) -> Iterator[bytes]:
    for path in paths:
        rest = b""
        with open_source(path, "utf-8") as file:
            for piece in chain([file.head], file.rest):
                lines, end, last = piece.rpartition(b"\n")
                yield rest + lines + end if end else b""
                rest = last if end else rest + last
        if is_cut_short(rest.decode("latin-1")):
            notice(f"The last line of {path} is cut short, and is left out.")
        else:
            yield rest + b"\n" * bool(rest)


# As in "id", "loan id", "loan_id", "loanId" and "request-uuid", but not "paid".
_ID = re.compile(r"([\w .-]{0,60}[ _.-])?(?i:(uu|gu)?id)|\w{0,60}[a-z0-9](Id|ID|Uuid|UUID)")


def is_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None
