"""The log: a line of JSON for each row that was predicted, which ``monitor`` reads as a table."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from secondguess.io.formats.json_lines import SERVED_AT
from secondguess.io.limits import MAX_CELL_LENGTH
from secondguess.io.outputs import FilePath, unused_name
from secondguess.table.schema import loose_spelling
from secondguess.workflows.serve.bodies import as_json
from secondguess.workflows.serve.log_fields import OTHER_KEYS
from secondguess.workflows.serve.log_file import LogFile
from secondguess.workflows.serve.predictor import PredictedRow, Predictor


class Log(LogFile):
    """Cells are kept as they were read, so that every client's spelling makes one column.

    Keys that the training table lacked share one cell, so that no client can widen the table.
    """

    def __init__(self, path: FilePath, predictor: Predictor) -> None:
        super().__init__(Path(path).expanduser().absolute())
        self._unused = set(predictor.unused)
        names = [*predictor.names, *predictor.unused, predictor.model.target_.name]
        self._taken, self._names = _LooseSet(map(loose_spelling, names)), dict[str, str]()

    def write(self, rows: list[PredictedRow]) -> None:
        """Before the predictions are sent, and unbuffered: not even a killed server loses one."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.append("".join(f"{as_json(self._line(row, now))}\n" for row in rows).encode())

    def _line(self, row: PredictedRow, now: str) -> dict[str, Any]:
        line, others = {self._name(SERVED_AT): now} | row.cells, {}
        for key, value in row.sent.items():
            if key in self._unused and not isinstance(value, list | dict):
                line[key] = value
            elif key not in row.cells:
                others[key] = value
        if others:
            line[self._name(OTHER_KEYS)] = as_json(others)[:MAX_CELL_LENGTH]
        return line | {self._name(name): value for name, value in row.output.items()}

    def _name(self, ours: str) -> str:
        if ours not in self._names:
            self._names[ours] = unused_name(ours, self._taken)
        return self._names[ours]


class _LooseSet(set[str]):
    """A reader matches names in any letter case."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(loose_spelling(str(name)))
