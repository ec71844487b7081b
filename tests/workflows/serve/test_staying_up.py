"""Clients that are silent or gone, a model that breaks, and a notebook's event loop."""

import asyncio
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from workflows.serve.calls import (
    BODY,
    JSON,
    ROWS,
    call,
    connect,
    idle_connections,
    limit_of_files,
    reply_of,
    request_bytes,
    serving,
    wait_until,
)

import secondguess as sg
from secondguess.workflows.serve import batching, server
from secondguess.workflows.serve import server as connection
from secondguess.workflows.serve.predictor import Predictor

STARTS = [b"", b"GET /hea", request_bytes(BODY)[:-1], request_bytes(BODY)]


def is_closed(client):
    client.setblocking(False)
    try:
        while client.recv(2**16):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def test_idle_connections_make_way_under_a_low_limit_of_files(model, tmp_path):
    with serving(model, "--log", log := tmp_path / "log", **limit_of_files(64)) as (process, port):
        for start in STARTS:
            with idle_connections(port, 1000, start):
                assert call(port, "/health")[1]["status"] == "ok"
                log.unlink()  # There is a file to spare for the new one.
                assert call(port, "/predict", BODY)[0] == 200
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_room_is_made_before_any_connection_has_timed_out(start, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 20)
    monkeypatch.setattr(connection, "HEADER_SECONDS", 1000)
    with idle_connections(port := start(), 100) as clients:
        assert call(port, "/health")[0] == 200
        assert all(map(is_closed, clients[:60]))


@pytest.mark.parametrize("begun", [b"", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_headers_that_never_come_or_trickle_are_given_up(in_thread, begun, monkeypatch):
    monkeypatch.setattr(connection, "HEADER_SECONDS", 0.2)

    def trickles_no_more():
        with suppress(ConnectionError):
            trickling.send(b"a")
        return is_closed(trickling)

    with idle_connections(in_thread, 2, begun) as (silent, trickling):
        trickling.send(b"GET /")
        wait_until(trickles_no_more)
        wait_until(lambda: is_closed(silent))


@pytest.fixture
def held(monkeypatch):
    """The IDs that reach the model. The ID "hold" keeps it busy until the event is set."""
    seen, may_end, predict = [], threading.Event(), Predictor.predict

    def held_up(self, rows, options):
        seen.extend(row["id"] for row in rows if "id" in row)
        if seen[-1:] == ["hold"]:
            may_end.wait(60)
        return predict(self, rows, options)

    monkeypatch.setattr(Predictor, "predict", held_up)
    yield seen, may_end
    may_end.set()


def with_id(name):
    return json.dumps(ROWS[0] | {"id": name}).encode()


def test_a_slow_prediction_is_not_taken_for_an_idle_client(start, held, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    monkeypatch.setattr(connection, "HEADER_SECONDS", 0.5)
    monkeypatch.setattr(connection, "BODY_SECONDS", 0.25)
    with connect(port := start()) as slow:
        slow.request("POST", "/predict", with_id("hold"), JSON)
        wait_until(lambda: held[0])
        with idle_connections(port, 30) as clients:
            wait_until(lambda: all(map(is_closed, clients)))
        held[1].set()
        assert reply_of(slow)[0] == 200


@pytest.mark.parametrize("query", ["", "?reasons=1"])
def test_abandoned_requests_are_neither_predicted_nor_logged(
    start, held, query, monkeypatch, tmp_path
):
    queued, left, reply = [], [], batching.Lane.reply

    async def counted(self, request):
        queued.append(request)
        try:
            return await reply(self, request)
        finally:
            left.append(request)

    monkeypatch.setattr(batching.Lane, "reply", counted)
    with connect(port := start(log=tmp_path / "log")) as first:
        first.request("POST", f"/predict{query}", with_id("hold"), JSON)
        wait_until(lambda: held[0])
        with idle_connections(port, 20, request_bytes(with_id("gone"), query)):
            wait_until(lambda: len(queued) == 21)
        wait_until(lambda: len(left) == 20)
        held[1].set()
        assert reply_of(first)[0] == call(port, f"/predict{query}", with_id("last"))[0] == 200
    assert held[0] == ["hold", "last"]
    assert (tmp_path / "log").read_text().count("\n") == 2


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, 500), (sg.DataError, 422)])
def test_health_follows_the_model_with_no_further_request(
    in_thread, error, status, monkeypatch, caplog
):
    def broken(*_):
        raise error("the licence has lapsed")

    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "_columns", broken)
        assert [call(in_thread, "/predict", BODY)[0] for _ in range(5)] == [status] * 5
        found, reply = call(in_thread, "/health")
        assert (found, reply["status"]) == (503, "failing")
    assert call(in_thread, "/health")[0] == 200
    assert caplog.text.count("Traceback") == (status == 500)


def test_no_request_can_make_a_working_server_seem_sick(in_thread, monkeypatch):
    predict = Predictor.predict
    monkeypatch.setattr(
        Predictor, "predict", lambda x, rows, y: 1 / 0 if "id" in rows[0] else predict(x, rows, y)
    )
    for body, status in [(with_id(1), 500), (b'{"size": "big"}', 422)]:
        assert call(in_thread, "/predict", body)[0] == status
        assert call(in_thread, "/health")[0] == 200


def test_it_serves_where_a_loop_is_running_until_it_is_interrupted(model, started):
    def client():
        wait_until(lambda: started)
        try:
            return call(started[0][1], "/predict", BODY)[0]
        finally:
            signal.raise_signal(signal.SIGINT)

    async def cell():
        sg.serve(model, port=0)

    handlers = [signal.getsignal(x) for x in (signal.SIGINT, signal.SIGHUP)]
    with ThreadPoolExecutor(1) as thread:
        status = thread.submit(client)
        asyncio.run(cell())
    assert status.result() == 200
    assert handlers == [signal.getsignal(x) for x in (signal.SIGINT, signal.SIGHUP)]
