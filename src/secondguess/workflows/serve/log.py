"""The log: a line of JSON for each row that was predicted, which ``monitor`` reads as a table."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any

from secondguess.io.formats.json_lines import SERVED_AT
from secondguess.io.formats.shadow_lines import SHADOW_KEY, SHADOW_OF
from secondguess.io.limits import MAX_CELL_LENGTH
from secondguess.io.outputs import FilePath, unused_name
from secondguess.io.served import OTHER_KEYS, VERSION, is_id
from secondguess.table.schema import loose_spelling
from secondguess.workflows.serve.bodies import Row, as_json
from secondguess.workflows.serve.log_file import LogFile
from secondguess.workflows.serve.predictor import PredictedRow, Predictor

MOST_IDS = 8


class Log(LogFile):
    """Cells are kept as they were read, so that every client's spelling makes one column.

    Keys that the training table lacked share one cell, so that no client can widen the table.
    The first few that are named as identifiers get a column too, for labels to be joined by.
    """

    def __init__(self, path: FilePath) -> None:
        super().__init__(Path(path).expanduser().absolute())
        self._ids: dict[str, str] = {}  # By its loose spelling, each as it was first sent.
        self._names_for = lru_cache(2)(_Names)

    def write(
        self, predictor: Predictor, rows: list[PredictedRow], shadow_keys: list[str] | None = None
    ) -> int:
        """Before the predictions are sent, and unbuffered: not even a killed server loses one.

        Gives the number of bytes.
        """
        names, now = self._names_for(predictor), _now()
        return self._write_lines(
            self._line(row, now, names) | ({names[SHADOW_KEY]: key} if key else {})
            for row, key in zip(rows, shadow_keys or repeat(""), strict=False)
        )

    def write_shadows(self, shadow: Predictor, keys: list[str], outputs: list[Row]) -> None:
        """A row on which it failed has no outputs, but a line, so that no reader waits for one."""
        names, now = self._names_for(shadow), _now()
        self._write_lines(
            {names[SERVED_AT]: now, names[SHADOW_OF]: key}
            | {names[f"shadow {k}"]: x for k, x in ({VERSION: shadow.version} | output).items()}
            for key, output in zip(keys, outputs, strict=True)
        )

    def _write_lines(self, lines: Iterable[Row]) -> int:
        self.append(text := "".join(f"{as_json(line)}\n" for line in lines).encode())
        return len(text)

    def _line(self, row: PredictedRow, now: str, names: "_Names") -> dict[str, Any]:
        line, others = {names[SERVED_AT]: now} | row.cells, {}
        for key, value in row.sent.items():
            is_single = not isinstance(value, list | dict)
            if key in names.unused and is_single:
                line[key] = value
            elif key not in row.cells:
                others[key] = value
                if is_single and is_id(key) and (name := self._id_column(key, names)):
                    line.setdefault(name, value)
        if others:
            line[names[OTHER_KEYS]] = as_json(others)[:MAX_CELL_LENGTH]
        line |= {names[name]: value for name, value in row.logged.items()}
        return line | {names[VERSION]: names.version}

    def _id_column(self, key: str, names: "_Names") -> str | None:
        if key in names.taken:
            return None
        if len(self._ids) < MOST_IDS:
            self._ids.setdefault(loose_spelling(key), key)
        return self._ids.get(loose_spelling(key))


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class _Names(dict[str, str]):
    """The name of each of the log's own fields, which gives way to a column of the model's."""

    def __init__(self, predictor: Predictor) -> None:
        self.unused, self.version = set(predictor.unused), predictor.version
        names = [*predictor.names, *predictor.unused, predictor.model.target_.name]
        self.taken = _LooseSet(map(loose_spelling, names))

    def __missing__(self, ours: str) -> str:
        return self.setdefault(ours, unused_name(ours, self.taken))


class _LooseSet(set[str]):
    """A reader matches names in any letter case."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(loose_spelling(str(name)))
