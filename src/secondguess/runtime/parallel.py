"""Threads and seeds, arranged so that the number of threads changes no result."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import cache
from typing import Self, TypeAlias, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from joblib import effective_n_jobs
from threadpoolctl import LibController, ThreadpoolController

from secondguess.runtime.arrays import FEW_ROWS
from secondguess.runtime.dask_cluster import current_client

Item = TypeVar("Item")
Result = TypeVar("Result")
Seed: TypeAlias = int | np.random.RandomState | None


def spawn_seeds(random_state: Seed, count: int) -> list[int]:
    """Independent 32-bit seeds. Drawing more leaves the first ones as they were."""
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


def threads_for(n_rows: int, n_jobs: int | None) -> int | None:
    """For predicting. A few rows are done before a thread could start."""
    return n_jobs if n_rows > FEW_ROWS else 1


def spread(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """As ``in_threads``, or on the user's cluster. So ``work`` may change nothing outside it."""
    if current_client.get() is None:
        return list(in_threads(work, items, n_jobs))
    results = {}
    with closing(as_finished(work, list(items), n_jobs)) as finished:
        for position, result in finished:
            if isinstance(result, Exception):
                raise result
            results[position] = result
    return [results[position] for position in range(len(results))]


def as_finished(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> Generator[tuple[int, Result | Exception], None, None]:
    """As ``spread``, but each position comes as soon as it has a result or an exception."""

    def attempt(position: int) -> tuple[int, Result | Exception]:
        try:
            return position, work(items[position])
        except Exception as error:
            return position, error

    if items and (client := current_client.get()) is not None:
        from secondguess.runtime.dask_tasks import run_on

        yield from run_on(client, work, items)
    elif effective_n_jobs(n_jobs) == 1:
        yield from map(attempt, range(len(items)))
    else:
        pool = ThreadPoolExecutor(effective_n_jobs(n_jobs))
        try:
            for future in as_completed(pool.submit(attempt, i) for i in range(len(items))):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class _BlasLimit:
    """Holds BLAS to one thread for as long as any of ours needs it; the limit is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._lowered: list[tuple[LibController, int]] = []

    def __call__(self) -> Self:
        return self

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                # The controller's own ``limit`` describes every library first, which is slow.
                threads = [(library, library.num_threads) for library in _blas().lib_controllers]
                self._lowered = [pair for pair in threads if pair[1] != 1]
                for library, _ in self._lowered:
                    library.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for library, n_threads in self._lowered:
                    library.set_num_threads(n_threads)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


# BLAS sums in another order on more threads, and its threads would compete with ours.
single_threaded_blas = _BlasLimit()
