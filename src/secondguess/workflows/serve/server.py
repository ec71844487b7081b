"""The socket, its connections, and Uvicorn on them."""

import asyncio
import errno
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from operator import attrgetter
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from secondguess.runtime.errors import OptionError, notice
from secondguess.workflows.serve.connection import Connection
from secondguess.workflows.serve.limits import MAX_CONNECTIONS, SHUTDOWN_SECONDS

# How fast a full server may replace silent connections. Any slower, and a queue of a thousand would
# hold up the next for a second. Any faster, and a client would have less time to start sending.
_REPLACED_A_SECOND = 3000


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise OptionError(
                f"Port {port} is taken by another program. Stop that, or choose another --port."
            ) from None
        cause = os.strerror(code) if (code := error.errno or 0) > 0 else "the name is not known"
        raise OptionError(
            f"Cannot listen on {host!r}, port {port} ({cause}). Check --host and --port."
        ) from None
    # Connections inherit it. Without, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setblocking(False)
    return listener


@contextmanager
def surviving_hangups() -> Iterator[None]:
    """Programs that rotate logs send SIGHUP. The log follows its file without being told."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, before)


def run_until_stopped(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",  # Any client could fill the output with warnings.
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = _Server(config)
    # On a thread of its own, since this one may run an event loop already, as a notebook's does.
    with server.capture_signals(), ThreadPoolExecutor(1) as thread:
        running = thread.submit(server.run, [listener])
        try:
            while not running.done():
                wait([running], 0.2)  # A signal may not wake a thread that waits without end.
        finally:
            server.should_exit = True
        running.result()


class _Server(uvicorn.Server):
    """Accepts connections itself, since asyncio would go on until no file could be opened."""

    should_exit: bool

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        [listener] = sockets or []
        self._connections: set[Any] = self.server_state.connections
        self._opening: set[asyncio.Task[Any]] = set()
        self._accepting = asyncio.create_task(self._accept(listener, _most_connections()))
        host, port = listener.getsockname()[:2]
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        notice(f"Ready at http://{address}/predict. Ctrl-C stops it.")

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            now = time.monotonic()
            for connection in self._connections:
                if not connection.is_our_turn and now > connection.deadline_of_client:
                    connection.transport.abort()
        return await super().on_tick(counter) or self._accepting.done()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting, *self._opening])
        await super().shutdown(sockets)
        if not self._accepting.cancelled():
            self._accepting.result()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own would raise the signal again afterwards, and ``serve`` never return."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def _accept(self, listener: socket.socket, most: int) -> None:
        loop = asyncio.get_running_loop()
        while True:
            if len(self._connections) + len(self._opening) >= most:
                await self._make_room(most)
                continue
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:  # The client has left, or something else has used up the files.
                await self._make_room(len(self._connections))
                continue
            opening = loop.create_task(loop.connect_accepted_socket(self._connection, client))
            self._opening.add(opening)
            opening.add_done_callback(self._opening.discard)

    def _connection(self) -> Connection:
        return Connection(self.config, self.server_state, {})

    async def _make_room(self, most: int) -> None:
        """Of the stalest quarter, the silent close now, and the busy after their replies."""
        stale = time.monotonic() - most / _REPLACED_A_SECOND
        for connection in sorted(self._connections, key=attrgetter("since"))[: most // 4 + 1]:
            if connection.is_our_turn:
                connection.shutdown()
            elif connection.since < stale:
                connection.transport.abort()
        await asyncio.sleep(0.002)


def _most_connections() -> int:
    """Some files are left for the log, and for whatever else the process opens."""
    if sys.platform == "win32" or (files := os.sysconf("SC_OPEN_MAX")) < 0:
        return MAX_CONNECTIONS
    return min(max(files // 2, files - 100), MAX_CONNECTIONS)
