"""Measuring one call: its time, and its memory in a process of its own."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any


def timed(
    call: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> tuple[float, Any]:
    """The seconds that the quickest of some calls took, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = call()
        seconds.append(clock() - start)
    return min(seconds), result


def cpu_timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    return timed(call, repeats, time.process_time)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that ``peak_megabytes`` there is that of this call alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
