"""A time limit for a fit."""

import math
import time


class Deadline:
    """Counts down from a number of seconds. With None, time never runs out."""

    def __init__(self, seconds: float | None) -> None:
        self.is_limited = seconds is not None
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0.0)
