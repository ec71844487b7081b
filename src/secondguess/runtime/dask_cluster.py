"""Choosing a Dask cluster as the place where models are fitted."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import psutil
from narwhals.dependencies import is_dask_dataframe

from secondguess.runtime.errors import DataError, OptionError, filtering_notices, notice

Batch = TypeVar("Batch")
Result = TypeVar("Result")
CONNECT_SECONDS = 5
_MOST_NOTICES = 10

# Other threads and the workers do not inherit it, so work is handed out only at the top level.
current_client: ContextVar[Any] = ContextVar("Dask client", default=None)


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Within this block, fit folds, settings, members and large tables on a Dask cluster.

    Dask frames and long files are predicted there too. Workers run whatever they are sent, so a
    cluster belongs on a trusted network.

    Parameters
    ----------
    scheduler : str or distributed.Client or None
        An address such as ``"tcp://10.0.0.5:8786"``, or a client, which is left open. With None,
        everything runs on local cores.
    """
    with ExitStack() as stack:
        client = None if scheduler is None else _connect(scheduler, stack)
        stack.callback(current_client.reset, current_client.set(client))
        yield


def client_for(frame: Any) -> Any:
    """The cluster that was chosen; or else, for a Dask frame, the one that Dask would use."""
    if (client := current_client.get()) is not None or not is_dask_dataframe(frame):
        return client
    with suppress(ImportError, ValueError):
        from distributed import default_client

        return default_client()
    return None


def worker_memory(client: Any) -> list[float]:
    """Each worker's limit in bytes, but no more than its share of its machine's free memory."""

    def of_worker(dask_worker: Any) -> tuple[str, float, float]:
        limit = dask_worker.memory_manager.memory_limit or math.inf
        return dask_worker.ip, limit, psutil.virtual_memory().available

    workers = list(client.run(of_worker).values())
    n_on = Counter(host for host, _, _ in workers)
    return [min(limit, free / n_on[host]) for host, limit, free in workers]


def computed(collection: Any) -> Any:
    """A Dask collection, brought to this machine."""
    return collection.compute(scheduler=current_client.get())


def over_partitions(work: Callable[[int, Any], Result], frame: Any) -> Iterator[Result]:
    """The work on each partition that has rows, with its position, where it lies. In order."""

    def of_any(at: int, rows: Any) -> tuple[Result, list[str]] | None:
        return _with_notices(work, at, rows) if len(rows) else None

    has_rows = False
    with closing(_outcomes(of_any, frame.to_delayed(), client_for(frame))) as outcomes:
        for result in _told(filter(None, outcomes)):
            has_rows = True
            yield result
    if not has_rows:
        raise DataError("The table has no rows. At least one is needed.")


def over_batches(work: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    """The work on each batch, in order. All but the first are dealt out to any chosen cluster."""
    batches = iter(batches)
    if (client := current_client.get()) is None:
        yield from map(work, batches)
        return
    from secondguess.runtime.dask_tasks import deal_out

    yield from map(work, islice(batches, 1))
    for second in islice(batches, 1):
        rest = chain([second], batches)
        with closing(deal_out(client, partial(_with_notices, work), rest)) as outcomes:
            yield from _told(map(_raised, outcomes))


def _with_notices(work: Callable[..., Result], *arguments: Any) -> tuple[Result, list[str]]:
    notices, thread = [], threading.get_ident()

    def is_of_another(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            notices.append(record.getMessage())
        return record.thread != thread

    with filtering_notices(is_of_another):
        return work(*arguments), notices


def _told(outcomes: Iterable[tuple[Result, list[str]]]) -> Iterator[Result]:
    """The results, after giving the first few distinct notices."""
    told: set[str] = set()
    for result, notices in outcomes:
        for text in notices:
            if text not in told and len(told) < _MOST_NOTICES:
                told.add(text)
                notice(text)
        yield result


def _raised(outcome: Any) -> Any:
    if not isinstance(outcome, Exception):
        return outcome
    from distributed import KilledWorker

    if isinstance(outcome, KilledWorker):
        raise ConnectionError(
            "Several workers died on the same rows. Give them more memory, or make the "
            "partitions smaller."
        ) from outcome
    raise outcome


def _outcomes(
    work: Callable[[int, Any], Any], partitions: list[Any], client: Any
) -> Generator[Any, None, None]:
    if client is None:
        from dask.base import compute
        from dask.delayed import delayed

        task = delayed(lambda at, rows: work(at, rows))
        yield from compute(*(task(*numbered) for numbered in enumerate(partitions)))
        return
    from secondguess.runtime.dask_tasks import run_on

    arrived, n_given = {}, 0
    with closing(run_on(client, work, range(len(partitions)), partitions)) as arrivals:
        for position, outcome in arrivals:
            arrived[position] = _raised(outcome)
            while n_given in arrived:
                yield arrived.pop(n_given)
                n_given += 1


def _connect(scheduler: Any, stack: ExitStack) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise OptionError("A cluster needs Dask: pip install 'secondguess[dask]'.") from None
    client = scheduler
    if not isinstance(scheduler, Client):
        if not isinstance(scheduler, str) or not scheduler.strip():
            raise OptionError(f"A scheduler is an address or a Dask Client, not {scheduler!r}.")
        _check_address(scheduler)
        # A lost scheduler is raised as one error; the client would also log each retry's traceback.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        client = stack.enter_context(Client(scheduler, set_as_default=False))
    if not client.nthreads():
        notice(f"The cluster has no workers yet. Start one: dask worker {client.scheduler.address}")
    return client


def _check_address(address: str) -> None:
    """A Client would wait for ever on a port that is open but silent, such as the dashboard's."""
    import asyncio

    from distributed import Security, rpc

    async def kind() -> str:
        async with rpc(address, connection_args=Security().get_connection_args("client")) as server:
            return (await asyncio.wait_for(server.identity(), CONNECT_SECONDS))["type"]

    # On a thread of its own, since a notebook's event loop is already running.
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(asyncio.run, kind())
    if reply.exception() or reply.result() != "Scheduler":
        raise ConnectionError(
            f"No Dask scheduler responds at {address}. Check the address, which looks like "
            "tcp://HOST:8786, and that `dask scheduler` is running there."
        ) from reply.exception()
