"""The socket, its connections, and Uvicorn on them.

Uvicorn has no option to time headers or to drop silent connections, and with httptools it loses the
body of a request that offers HTTP/2. So this extends its classes, and its version is capped. Its
other protocol, h11, lacks only the clock, but it doubles the CPU time of a request.
"""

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
from httptools import HttpRequestParser
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from secondguess.runtime.errors import OptionError, notice
from secondguess.workflows.serve.limits import (
    BODY_SECONDS,
    HEADER_SECONDS,
    MAX_CONNECTIONS,
    MAX_HEADER_BYTES,
    SHUTDOWN_SECONDS,
)


class Connection(HttpToolsProtocol):
    """Limits the headers, declines other protocols, and knows ``since`` when it has waited."""

    since: float
    _header_bytes: int | None = 0  # None within a body
    _offer: tuple[bytes, int] | None = None  # The head without it, and where the rest starts.

    @property
    def is_in_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    @property
    def is_our_turn(self) -> bool:
        return self.is_in_request and not (self.cycle.more_body or self.flow.write_paused)

    @property
    def deadline_of_client(self) -> float:
        """A body has its own deadline, with a reply. This one is for a reply that is not read."""
        has_begun = self.is_in_request or self.transport.get_write_buffer_size()
        return self.since + (2 * BODY_SECONDS if has_begun else HEADER_SECONDS)

    def connection_made(self, transport: Any) -> None:
        self.since = time.monotonic()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if self._header_bytes is not None:
                self._header_bytes += len(data)
            self._offer = None
            super().data_received(data)
            data = self._offer[0] + data[self._offer[1] :] if self._offer else b""
        if (self._header_bytes or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes.")
        if self.is_in_request:  # Headers that trickle in win no time.
            self.since = time.monotonic()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.since = time.monotonic()
        super().on_response_complete()

    def _should_upgrade(self) -> bool:
        """Uvicorn then leaves a request that offers any protocol to the next method."""
        return self.scope["method"] != "CONNECT"

    def handle_websocket_upgrade(self) -> None:
        """The parser drops the body after an offer, as Java's of HTTP/2. So start again without.

        This is called while the parser's exception, which says where the headers end, is handled.
        """
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        headers = (b"%b: %b\r\n" % pair for pair in self.headers if pair[0] != b"upgrade")
        head = b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(headers))
        self._offer = head, sys.exception().args[0]  # type: ignore[union-attr]
        self.parser = HttpRequestParser(self)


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
