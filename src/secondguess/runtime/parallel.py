"""Threads and seeds, arranged so that the number of threads changes no result."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import TypeAlias, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

from secondguess.runtime.dask_cluster import current_client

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
