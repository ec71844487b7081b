"""The model in use: whether it still works, and how it follows its file."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from secondguess.core.model import TableModel
from secondguess.runtime.errors import DataError, OptionError, without_python_hint
from secondguess.table.schema import loose_spelling
from secondguess.workflows.serve.bodies import Options, Row
from secondguess.workflows.serve.limits import THREAD_NAME, Refusal, tell_operator
from secondguess.workflows.serve.predictor import PredictedRow, Predictor

POLL_SECONDS = 0.25
# What was wrong may have passed: a lack of memory, or clients that did not yet send a new column.
RETRY_SECONDS = 30
_RECENT_ROWS = 16


class WatchedPredictor:
    """Tells a model that has stopped working from a bad request, by a row that worked before."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.has_failed, self._has_crashed = predictor, False, False
        self.version = predictor.version
        self._good_row: Row | None = None
        # Some of what clients send, which a model must be able to predict to take its place.
        self.recent: deque[tuple[Row, Options]] = deque(maxlen=_RECENT_ROWS)

    def warm_up(self) -> None:
        self.predictor.warm_up()
        with suppress(Exception):  # Another library's model may refuse missing values.
            self.predictor.predict([row := dict.fromkeys(self.predictor.names)], Options())
            self._good_row = row

    def predict(self, rows: list[Row], options: Options) -> list[PredictedRow]:
        try:
            predicted = self.predictor.predict(rows, options)
        except Exception as error:
            self.has_failed = True
            self._has_crashed |= not isinstance(error, Refusal | DataError | OptionError)
            raise
        if rows:
            self._good_row, self.has_failed, self._has_crashed = rows[0], False, False
            self.recent.append((rows[0], options))
        return predicted

    def check(self) -> None:
        works = not self._has_crashed
        if self._good_row is not None:
            works = False
            with suppress(Exception):
                works = bool(self.predictor.predict([self._good_row], Options()))
                self.has_failed = self._has_crashed = False
        if not works:
            raise Refusal("The model fails to predict.", HTTPStatus.SERVICE_UNAVAILABLE)


class LiveModel:
    """``current`` is replaced in one step, so whoever reads it once has one model throughout.

    ``role`` is "model" or "shadow". ``is_refusing`` says that the file holds something else.
    """

    def __init__(self, role: str, source: Any, prepare: Callable[[Any], Predictor]) -> None:
        self.role, self._prepare, self._closed = role, prepare, threading.Event()
        self.is_refusing, self.n_replaced, self.n_refused = False, 0, 0
        is_path = isinstance(source, str | os.PathLike)
        # Not resolved, since a link may come to point elsewhere.
        self._path = Path(source).expanduser().absolute() if is_path else None
        self._tried, self._tried_at = self._stamp(), time.monotonic()
        self.current = WatchedPredictor(prepare(source))

    def start(self) -> None:
        """Warm the first model up, and then watch its file."""
        self.current.warm_up()
        if self._path is not None:
            threading.Thread(target=self._watch, name=f"{THREAD_NAME}-file", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _stamp(self) -> tuple[int, ...] | None:
        """Any difference counts, as an older file may be copied back with its own date."""
        if self._path is None:
            return None
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _watch(self) -> None:
        before = self._tried
        while not self._closed.wait(POLL_SECONDS):
            stamp = self._stamp()
            is_due = self.is_refusing and time.monotonic() - self._tried_at > RETRY_SECONDS
            # A file that has just changed may still be being copied.
            if stamp == before and (stamp != self._tried or is_due):
                self._try(stamp)
            before = stamp

    def _try(self, stamp: tuple[int, ...] | None) -> None:
        old = self.current
        try:
            self.current = self._successor(old)
        except Exception as error:
            if self._stamp() != stamp:  # It changed while it was read.
                return
            if stamp != self._tried:
                self.n_refused += 1
                is_ours = isinstance(error, DataError | OptionError)
                cause = without_python_hint(str(error)) if is_ours else f"{error!r:.300}"
                tell_operator(f"The {self.role} stays at {old.version}. {cause}")
            self.is_refusing = True
        else:
            self.is_refusing = False
            if self.current.version != old.version:
                self.n_replaced += 1
                tell_operator(
                    f"The {self.role} is now {self.current.version}, after {old.version}."
                )
        self._tried, self._tried_at = stamp, time.monotonic()

    def _successor(self, old: WatchedPredictor) -> WatchedPredictor:
        predictor = self._prepare(self._path)
        check_same_target(predictor.model, old.predictor.model, str(self._path))
        (new := WatchedPredictor(predictor)).warm_up()
        for row, options in old.recent.copy():
            try:
                predictor.predict([row], options)
            except (Refusal, DataError, OptionError):
                # The error's own words would put a client's cell in the output.
                raise DataError(
                    f"{self._path} would refuse requests that clients now send"
                    f"{_lacking(predictor, row)}. Have them send what it needs first, or restart "
                    "the server."
                ) from None
        new.recent = old.recent
        return new


def _lacking(predictor: Predictor, row: dict[str, Any]) -> str:
    sent = set(map(loose_spelling, row))
    lacking = [name for name in predictor.names if loose_spelling(name) not in sent]
    return f", which lack {lacking[0]!r}" if lacking else ""


def check_same_target(new: TableModel, old: TableModel, name: str) -> None:
    """A correction may have its labels under another name, so kin need not agree on that."""
    ours, theirs = old.target_, new.target_
    are_kin = new.parent_ in (old.version_, old.parent_ or "") or old.parent_ == new.version_
    is_alike = new._is_numeric == old._is_numeric and (
        old._is_numeric or bool((ours.codes_of(theirs.values) >= 0).any())
    )
    if not (is_alike and (are_kin or loose_spelling(ours.name) == loose_spelling(theirs.name))):
        other = f"{theirs.name!r}, and not" if theirs.name != ours.name else "other values of"
        raise DataError(f"{name} predicts {other} {ours.name!r}. Serve it on its own.")
