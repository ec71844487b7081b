"""Threads and seeds, arranged so that the number of threads changes no result."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeAlias, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Seed: TypeAlias = int | np.random.RandomState | None


def spawn_seeds(random_state: Seed, count: int) -> list[int]:
    """Independent 32-bit seeds. Asking for more leaves the first ones as they were."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    children = np.random.SeedSequence(random_state).spawn(count)
    return [int(child.generate_state(1)[0]) for child in children]


def random_generator(random_state: Seed) -> np.random.Generator:
    return np.random.default_rng(spawn_seeds(random_state, 1)[0])


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> Iterator[Result]:
    """Map over threads, giving results in the items' order as they become ready."""
    n_threads = effective_n_jobs(n_jobs)
    if n_threads == 1:
        yield from map(work, items)
        return
    # Not joblib.Parallel, whose polling adds 10 ms to every call.
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _BlasLimit:
    """Holds BLAS to one thread for as long as any of ours needs it; the limit is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_blas().limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


# BLAS sums in another order on more threads, and its threads would compete with ours.
single_threaded_blas = _BlasLimit()
