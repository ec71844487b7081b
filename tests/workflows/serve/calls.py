"""A table, and calls to a server on the loopback address."""

import http.client
import json
import sys
import time
from contextlib import closing
from pathlib import Path

from support import mixed_table

sys.path.append(str(Path(__file__).parents[3]))
from benchmarks.serving_client import (  # noqa: F401
    exchange,
    idle_connections,
    limit_of_files,
    request_bytes,
    serving,
)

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
