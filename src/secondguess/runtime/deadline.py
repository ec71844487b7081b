"""The clock, and time limits. Whatever can stop between steps reads ``current_deadline``."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from numba.core import event


class _Stopwatch(event.Listener):
    """Stands still while any thread compiles a kernel, or a first run would get no model."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compilers = 0
        self._stopped_at = 0.0
        self._lost = 0.0

    def __call__(self) -> float:
        with self._lock:
            return (self._stopped_at if self._compilers else time.perf_counter()) - self._lost

    def on_start(self, event: event.Event) -> None:
        with self._lock:
            if not self._compilers:
                self._stopped_at = time.perf_counter()
            self._compilers += 1

    def on_end(self, event: event.Event) -> None:
        with self._lock:
            if self._compilers == 1:
                self._lost += time.perf_counter() - self._stopped_at
            # Another thread may have begun compiling before this listener was there.
            self._compilers = max(self._compilers - 1, 0)


now = _Stopwatch()
event.register("numba:compiler_lock", now)


class Deadline:
    """Counts down from a number of seconds, which may be infinite."""

    def __init__(self, seconds: float) -> None:
        self.is_limited = math.isfinite(seconds)
        self._seconds, self._start = seconds, now()

    @property
    def spent(self) -> float:
        return now() - self._start

    @property
    def left(self) -> float:
        return max(self._seconds - self.spent, 0.0)

    def batches(self, total: int, at_once: int) -> Iterator[int]:
        """Cut equal steps into batches, and end early where the next would overrun.

        Under a limit they start from one step, which is always taken, to learn the pace.
        """
        size = 1 if self.is_limited else at_once
        while (size := min(size, total)) > 0:
            before = self.spent
            yield size
            total -= size
            affordable = self.left * size / max(self.spent - before, 1e-9)
            size = int(min(4 * size, at_once, affordable))


_current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def current_deadline() -> Deadline:
    return _current.get() or Deadline(math.inf)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[Deadline]:
    """Set the deadline for this thread. One that is already set is never put off."""
    deadline = Deadline(min(math.inf if seconds is None else seconds, current_deadline().left))
    token = _current.set(deadline)
    try:
        yield deadline
    finally:
        _current.reset(token)


def time_share(share: float) -> AbstractContextManager[Deadline]:
    """A limit of this share of the time that is left."""
    return time_limit(share * current_deadline().left)
