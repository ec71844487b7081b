"""A clock that stands still while Numba compiles or loads a kernel, on any thread."""

import threading
import time

from numba.core import event


class _Stopwatch(event.Listener):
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


working_seconds = _Stopwatch()
event.register("numba:compiler_lock", working_seconds)
