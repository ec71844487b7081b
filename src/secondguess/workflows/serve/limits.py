"""How much a client may send, and how it and the operator are told of trouble."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from secondguess.io.cells.text_column import shown

THREAD_NAME = "secondguess-serve"
# Thirty rows take a model hardly longer than one. Beyond this many, little more is saved.
BATCH_ROWS = 1000
MAX_DEPTH = 32
MAX_HEADER_BYTES = 1_000_000
# A row's reasons take hundreds of predictions.
MAX_ROWS_WITH_REASONS = 100
HEADER_SECONDS, BODY_SECONDS = 10, 30
MAX_CONNECTIONS = 2000
# The server holds at most this many bodies of the largest size at once, or more smaller ones.
BODIES_HELD = 16
SHUTDOWN_SECONDS = 120


@dataclass(frozen=True)
class Limits:
    """Those that the user sets."""

    body_bytes: int
    rows: int


class Refusal(Exception):
    """A request that gets an error. ``row`` counts from 0, and the client is told it from 1."""

    def __init__(
        self,
        message: str,
        status: int = HTTPStatus.UNPROCESSABLE_ENTITY,
        *,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.row, self.column = status, row, column

    def content(self) -> dict[str, Any]:
        if self.row is None:
            return {"detail": str(self)}
        place = {"row": self.row + 1, "column": self.column}
        return {"detail": f"Row {self.row + 1}: {self}"} | place


def bad_cell(row: int, column: str, problem: str) -> Refusal:
    return Refusal(f"column {shown(column)} {problem}", row=row, column=column)


def tell_operator(message: str) -> None:
    """With the time, since it may happen again. Notices from threads that predict are dropped."""
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    logging.getLogger("secondguess.serve").warning(f"{now} {message}")
