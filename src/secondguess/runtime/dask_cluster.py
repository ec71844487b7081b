"""Choosing a Dask cluster as the place where models are fitted."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from secondguess.runtime.errors import OptionError, notice

CONNECT_SECONDS = 5

# Other threads and the workers do not inherit it, so work is handed out only at the top level.
current_client: ContextVar[Any] = ContextVar("Dask client", default=None)


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Within this block, fit folds, settings and ensemble members on a Dask cluster.

    The results are those of a local run. Workers run whatever they are sent, so a cluster belongs
    on a trusted network.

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
