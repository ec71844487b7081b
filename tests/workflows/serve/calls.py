"""A table, and calls to a server on the loopback address."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families
from support import mixed_table

import secondguess as sg
from benchmarks.serving_client import (  # noqa: F401
    exchange,
    idle_connections,
    limit_of_files,
    request_bytes,
    serving,
)
from secondguess.workflows.serve import server

X, Y = mixed_table(200)
X = X.round(3)
ROWS = json.loads(X.to_json(orient="records"))
JSON = {"Content-Type": "application/json"}
BODY = json.dumps(ROWS[0]).encode()


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60))


def call(port, path, body=None, headers=JSON):
    with connect(port) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        return reply_of(connection)


def reply_of(connection):
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def scraped(port, headers=JSON):
    with connect(port) as connection:
        connection.request("GET", "/metrics", headers=headers)
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {
        (x.name.removeprefix("secondguess_"), *(v for _, v in sorted(x.labels.items()))): x.value
        for family in families
        for x in family.samples
    }


def start_request(connection, headers, part=b""):
    connection.putrequest("POST", "/predict")
    for name, value in (JSON | headers).items():
        connection.putheader(name, value)
    connection.endheaders(part)


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


@contextmanager
def noting_starts():
    """Gives each server that becomes ready in this process, and its port."""
    found, startup = [], server._Server.startup

    async def note(self, sockets):
        await startup(self, sockets)
        found.append((self, sockets[0].getsockname()[1]))

    with patch.object(server._Server, "startup", note):
        yield found


@contextmanager
def serving_in_thread(model, **options):
    """Gives the port of ``sg.serve`` in this process, where its parts can be held up."""
    options["port"] = 0
    thread = threading.Thread(target=sg.serve, args=[model], kwargs=options, daemon=True)
    with noting_starts() as started:
        thread.start()
        wait_until(lambda: started or not thread.is_alive())
    running, port = started.pop()
    try:
        yield port
    finally:
        running.should_exit = True
        thread.join()
