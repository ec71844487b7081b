"""A challenger that predicts the same rows after the responses have gone, for the log alone."""

import secrets
import threading
import time
from collections import deque
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from secondguess.workflows.serve.bodies import Options, Row
from secondguess.workflows.serve.limits import BATCH_ROWS, THREAD_NAME, Refusal, tell_operator
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.metrics import Metrics
from secondguess.workflows.serve.reloading import LiveModel, WatchedPredictor

# Past either, rows go without a shadow.
MOST_WAITING_ROWS, MOST_WAITING_BYTES = 20_000, 50_000_000
# It shares the interpreter with the model in use, so it rests this many times as long as it works.
_REST = 9
_PAUSE_SECONDS, _CLOSING_SECONDS = 0.2, 10


class _Job(NamedTuple):
    """A request's rows, the ``keys`` of their logged lines, and what the client was ``told``."""

    rows: list[Row]
    keys: list[str]
    told: list[object]
    n_bytes: int


class Shadow:
    def __init__(self, model: LiveModel, log: Log, metrics: Metrics) -> None:
        self._model, self._log, self._metrics = model, log, metrics
        self._jobs, self._lock, self._n_rows, self._n_bytes = deque[_Job](), threading.Lock(), 0, 0
        # Other servers may write to the same log.
        self._prefix, self._numbers = secrets.token_hex(4), count()
        self._closed, self._told_of = threading.Event(), ""
        self._thread = threading.Thread(
            target=self._work, name=f"{THREAD_NAME}-shadow", daemon=True
        )
        self._thread.start()

    def keys_for(self, n_rows: int) -> list[str] | None:
        """None if the shadow is too far behind to take these rows."""
        if self._n_rows >= MOST_WAITING_ROWS or self._n_bytes >= MOST_WAITING_BYTES:
            self._metrics.count_shadow("skipped", n_rows)
            return None
        return [f"{self._prefix}{next(self._numbers):x}" for _ in range(n_rows)]

    def add(self, rows: list[Row], keys: list[str], told: list[object], n_bytes: int) -> None:
        """Once the rows' own lines are in the log."""
        with self._lock:
            self._jobs.append(_Job(rows, keys, told, n_bytes))
            self._n_rows, self._n_bytes = self._n_rows + len(rows), self._n_bytes + n_bytes

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_CLOSING_SECONDS)

    def _work(self) -> None:
        rest = _PAUSE_SECONDS
        while not self._closed.wait(rest) or self._jobs:
            start = time.thread_time()
            if jobs := self._next_batch():
                # The model in use tells the operator of a log that cannot be written.
                with suppress(Refusal, ValueError):
                    self._predict(self._model.current, jobs)
            rest = max(_REST * (time.thread_time() - start), 0 if self._jobs else _PAUSE_SECONDS)

    def _next_batch(self) -> list[_Job]:
        jobs, n_rows = [], 0
        with self._lock:
            while self._jobs and n_rows < BATCH_ROWS:
                jobs.append(job := self._jobs.popleft())
                n_rows, self._n_bytes = n_rows + len(job.rows), self._n_bytes - job.n_bytes
            self._n_rows -= n_rows
        return jobs

    def _predict(self, shadow: WatchedPredictor, jobs: list[_Job]) -> None:
        """If the batch fails, each request is tried alone."""
        rows, keys = [x for job in jobs for x in job.rows], [x for job in jobs for x in job.keys]
        told = [x for job in jobs for x in job.told]
        try:
            outputs = [row.logged for row in shadow.predict(rows, Options())]
        except Exception as error:
            if len(jobs) > 1:
                for job in jobs:
                    self._predict(shadow, [job])
                return
            self._tell_once(shadow, error)
            self._metrics.count_shadow("failed", len(rows))
            outputs = [{}] * len(rows)
        else:
            n_same = sum(x["prediction"] == y for x, y in zip(outputs, told, strict=True))
            self._metrics.count_shadow("same", n_same)
            self._metrics.count_shadow("different", len(rows) - n_same)
        self._log.write_shadows(shadow.predictor, keys, outputs)

    def _tell_once(self, shadow: WatchedPredictor, error: Exception) -> None:
        if self._told_of != shadow.version:
            self._told_of = shadow.version
            column = getattr(error, "column", None)
            cause = f"at the column {column!r}" if column else f"with {type(error).__name__}"
            tell_operator(
                f"The shadow {shadow.version} failed on a request, {cause}. Clients are not "
                "affected, and /metrics counts any further failures."
            )
