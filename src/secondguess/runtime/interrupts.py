"""Cleaning up when a signal ends the process, which runs no ``finally`` block."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
_PAUSE_SECONDS = 2
_pending: list[Callable[[], object]] = []


@contextmanager
def cleaning_up(clean: Callable[[], object]) -> Iterator[None]:
    """Call ``clean`` when the block ends, even if Ctrl-C or ``kill`` is what ends it.

    Only a signal that would end the process at once is handled, and only within such blocks,
    since a Python handler has to wait for a compiled kernel to return.
    """
    _pending.append(clean)
    _replace_handlers(signal.SIG_DFL, _clean_and_end)
    try:
        yield
    finally:
        try:
            clean()
        finally:
            _pending.remove(clean)
            if not _pending:
                _replace_handlers(_clean_and_end, signal.SIG_DFL)


def _replace_handlers(old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) is old:
                signal.signal(number, new)


def _clean_and_end(number: int, frame: object) -> None:
    # First, so that a second Ctrl-C need not wait.
    _replace_handlers(_clean_and_end, signal.SIG_DFL)
    pending = _pending[::-1]

    def finish() -> None:
        for clean in pending:
            with suppress(Exception):
                clean()
        signal.raise_signal(number)

    # The interrupted code may hold a lock that cleaning needs. If so, it must go on to release it.
    thread = threading.Thread(target=finish, daemon=False)
    thread.start()
    thread.join(_PAUSE_SECONDS)
