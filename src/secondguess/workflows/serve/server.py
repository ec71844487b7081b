"""The socket, and Uvicorn on it."""

import errno
import os
import signal
import socket
from types import FrameType

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from secondguess.runtime.errors import OptionError, notice
from secondguess.workflows.serve.limits import MAX_HEADER_BYTES, SHUTDOWN_SECONDS


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise OptionError(
                f"Port {port} is taken by another program. Stop that, or choose another --port."
            ) from None
        cause = os.strerror(code) if (code := error.errno or 0) > 0 else "the name is not known"
        raise OptionError(
            f"Cannot listen on {host!r}, port {port} ({cause}). Check --host and --port."
        ) from None
    # Connections inherit it. Without, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_until_stopped(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    _Server(config).run([listener])


class _Protocol(HttpToolsProtocol):
    """Uvicorn's quick parser would hold headers of any length."""

    _header_bytes: int | None = 0  # None within a body

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if (self._header_bytes or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


class _Server(uvicorn.Server):
    should_exit: bool

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or []:
            host, port = listener.getsockname()[:2]
            address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
            notice(f"Ready at http://{address}/predict. Ctrl-C stops it.")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's own would raise the signal again afterwards, and ``serve`` never return."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True
