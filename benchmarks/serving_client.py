"""Starting a server, and a client lean enough to leave it most of the machine."""

import re
import resource
import selectors
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

_LENGTH = re.compile(rb"content-length: (\d+)")


class Server(NamedTuple):
    process: subprocess.Popen[str]
    port: int


@contextmanager
def serving(*arguments: Any, **of_process: Any) -> Iterator[Server]:
    """``secondguess serve`` on a free port, once it is ready."""
    command = [sys.executable, "-m", "secondguess", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **of_process) as process:
        try:
            told = ""
            while not (ready := re.search(r"Ready at http://\S+:(\d+)/", told)):
                told += (line := process.stderr.readline())
                if not line:
                    raise RuntimeError(f"The server did not start:\n{told}")
            yield Server(process, int(ready[1]))
        finally:
            process.kill()


@contextmanager
def idle_connections(port: int, count: int, start: bytes = b"") -> Iterator[list[socket.socket]]:
    """Each sends the ``start`` of a request, and no more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count + 500), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        clients = []
        for _ in range(count):
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", port), 60)))
            with suppress(ConnectionError):  # The server may have made room already.
                clients[-1].sendall(start)
        yield clients


def limit_of_files(count: int) -> dict[str, Any]:
    """For ``serving``."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


def request_bytes(body: bytes, query: str = "") -> bytes:
    head = f"POST /predict{query} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def exchange(
    port: int, requests: Iterable[bytes], n_clients: int
) -> Iterator[tuple[int, int, bytes]]:
    """Each request's position, status and answer. A client sends its next once it is answered."""
    waiting = enumerate(requests)
    with selectors.DefaultSelector() as selector, ExitStack() as stack:

        def send_next(client: socket.socket) -> None:
            if sent := next(waiting, None):
                client.sendall(sent[1])
                selector.register(client, selectors.EVENT_READ, (sent[0], bytearray()))

        for _ in range(n_clients):
            send_next(stack.enter_context(socket.create_connection(("127.0.0.1", port))))
        while selector.get_map():
            if not (events := selector.select(timeout=120)):
                raise TimeoutError("The server does not answer.")
            for key, _ in events:
                client, (position, received) = key.fileobj, key.data
                if not (more := client.recv(2**16)):
                    raise ConnectionResetError("The server closed a connection.")
                received += more
                head, is_whole, body = received.partition(b"\r\n\r\n")
                if is_whole and len(body) == int(_LENGTH.search(head)[1]):
                    selector.unregister(client)
                    yield position, int(head[9:12]), bytes(body)
                    send_next(client)
