"""Mapping a function over items on a Dask cluster. This module needs the ``dask`` extra.

The items go out together, as a worker plugin, and a task is only a position among them. So a table
that many items share travels to each worker once, and to any that joins later; and, unlike
scattered data, it is not lost with the worker that held it.
"""

import pickle
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import cloudpickle
from dask.delayed import delayed
from distributed import Client, Future, WorkerPlugin, as_completed, get_worker

from secondguess.runtime.atomic import cleaning_up
from secondguess.runtime.code_version import code_version
from secondguess.runtime.errors import OptionError

_BATCHES_A_THREAD = 2


class _SharedWork(WorkerPlugin):
    def __init__(self, work: Callable[..., Any], items: Sequence[Any]) -> None:
        self.version = code_version()
        self._packed = cloudpickle.dumps((work, items))

    def setup(self, worker: Any) -> None:
        self.differences = [
            f"{name} is {theirs} there and {self.version.get(name)} here"
            for name, theirs in code_version().items()
            if theirs != self.version.get(name)
        ]

    @cached_property
    def contents(self) -> tuple[Callable[..., Any], Sequence[Any]]:
        """Unpacked by the first task: imports in ``setup`` would stall the worker's heartbeat."""
        return pickle.loads(self._packed)


class _VersionMismatch(OptionError):
    """A worker could give other scores, so the whole run stops."""


def run_on(
    client: Client, work: Callable[..., Any], items: Sequence[Any], partitions: Sequence[Any] = ()
) -> Generator[tuple[int, Any], None, None]:
    """Each item's position, with its result or its exception, as soon as there is one.

    With delayed ``partitions``, the work also gets each item's, on the worker that has it.
    """
    arrivals = as_completed(loop=client.loop)
    with _sharing(client, work, items, lambda: arrivals.futures) as name:
        if partitions:
            tasks = [delayed(_run_item)(at, name, rows) for at, rows in enumerate(partitions)]
            futures = client.compute(tasks)
        else:
            futures = client.map(_run_item, range(len(items)), plugin_name=name, key=name)
        positions = {future.key: position for position, future in enumerate(futures)}
        arrivals.update(futures)
        del futures  # So that the cluster can forget each result once it has been taken.
        for future in arrivals:
            yield positions[future.key], _result_or_error(future)


def deal_out(
    client: Client, work: Callable[[Any], Any], batches: Iterable[Any]
) -> Generator[Any, None, None]:
    """Each batch's result or exception, in order. Only a few batches are out at a time."""
    out: deque[Future] = deque()
    with _sharing(
        client, lambda _, packed: work(pickle.loads(packed)), [None], lambda: out
    ) as name:
        for batch in batches:
            with warnings.catch_warnings():
                # As part of its task, a batch outlives any worker.
                warnings.filterwarnings("ignore", "Sending large graph")
                out.append(client.submit(_run_item, 0, name, pickle.dumps(batch), pure=False))
            while len(out) > _BATCHES_A_THREAD * max(sum(client.nthreads().values()), 1):
                yield _result_or_error(out.popleft())
        while out:
            yield _result_or_error(out.popleft())


@contextmanager
def _sharing(
    client: Client,
    work: Callable[..., Any],
    items: Sequence[Any],
    unfinished: Callable[[], Iterable[Future]],
) -> Iterator[str]:
    """Gives the plugin's name."""
    name = f"secondguess-{uuid.uuid4().hex}"

    def take_back() -> None:
        if client.status == "running":
            # The scheduler may just have been lost, or may not have got the plugin yet.
            with suppress(OSError, RuntimeError, ValueError):
                client.cancel(list(unfinished()))
                client.unregister_worker_plugin(name)

    with cleaning_up(take_back):
        try:
            client.register_plugin(_SharedWork(work, items), name=name)
        except ImportError as error:
            raise OptionError(f"A worker cannot run this: {error}. Install it there.") from None
        yield name


def _result_or_error(future: Future) -> Any:
    try:
        return future.result()
    except _VersionMismatch:
        raise
    except Exception as error:
        if future.status == "error":
            return error
        raise ConnectionError(
            "The Dask scheduler was lost, or cancelled the work. Start it, and run this again."
        ) from error


def _run_item(position: int, plugin_name: str, *partition: Any) -> Any:
    worker = get_worker()
    shared: Any = worker.plugins[plugin_name]
    if shared.differences:
        raise _VersionMismatch(
            f"The worker at {worker.address} has other code: {'; '.join(shared.differences)}. "
            "Install the same versions on every machine, and start the workers again."
        )
    work, items = shared.contents
    return work(items[position], *partition)
