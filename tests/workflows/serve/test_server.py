"""The real server, in a process of its own, on the loopback address."""

import json
import signal
import sys
import threading
import time

import psutil
import pytest
from workflows.serve.calls import (
    BODY,
    JSON,
    ROWS,
    X,
    call,
    connect,
    exchange,
    reply_of,
    request_bytes,
    serving,
    start_request,
)

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.serve import app, predictor


@pytest.fixture(scope="module")
def running(model):
    with serving(model, "--max-megabytes", 1, "--max-rows", 150, "--log", f"{model}.log") as found:
        yield found


def test_32_clients_each_get_their_own_answer_or_refusal(running, model):
    queries = {
        "": {},
        "?probabilities=true&coverage=90%25": {"probabilities": True, "coverage": 0.9},
    }
    cases = []
    for query, options in queries.items():
        answers = sg.predict(model, X, **options).to_dict("records")
        for at in range(len(ROWS) - 3):
            cases.append((ROWS[at], query, answers[at]))
            cases.append((ROWS[at : at + 3], query, answers[at : at + 3]))
            if at % 20 == 0:
                cases.append(([ROWS[at], ROWS[at] | {"size": "big"}], query, None))
    cases.sort(key=lambda case: json.dumps(case[0]))
    requests = [request_bytes(json.dumps(rows).encode(), query) for rows, query, _ in cases]
    found = sorted(exchange(running.port, requests, 32))
    for (_, status, body), (_, _, expected) in zip(found, cases, strict=True):
        answer = json.loads(body)
        if expected is None:
            assert (status, answer["row"], answer["column"]) == (422, 2, "size")
        else:
            assert (status, answer) == (200, expected)


def test_memory_is_flat_over_20_000_requests(running, model):
    """Each has a number and an ID of its own, and is logged."""

    def megabytes_after(numbers):
        form = json.dumps(ROWS[0] | {"size": "%d", "id": "%0300d"}).encode()
        requests = (request_bytes(form % (number, number)) for number in numbers)
        assert [x for _, x, _ in exchange(running.port, requests, 32)] == [200] * len(numbers)
        return psutil.Process(running.process.pid).memory_info().rss / 1e6

    before = megabytes_after(range(3000))
    # To keep so much as each request's ID would take 7 MB.
    assert megabytes_after(range(3000, 23_000)) - before < 4


@pytest.mark.parametrize(
    ("query", "body", "status", "problem"),
    [
        ("", b"", 400, "not JSON"),
        ("", BODY[:-1], 400, "not JSON"),
        ("", b'{"colour": "\xe9"}', 400, "not UTF-8"),
        ("", b"[" * 900_000, 400, "nested more than 32"),
        ("", b'{"a":' * 100 + b"1" + b"}" * 100, 422, "nested more than 32"),
        ("", b"7", 422, "single value"),
        ("", b"[[1, 2]]", 422, "not an object"),
        ("", rb'{"\ud800": 1}', 422, "surrogate"),
        ("", b'{"rows": [], "rows": []}', 422, "twice"),
        ("", b'{"rows": [], "keep": [1]}', 422, "keep must be"),
        ("", b'{"rows": [], "reasons": "2"}', 422, "reasons must be"),
        ("", b'{"rows": [], "coverage": [1]}', 422, "coverage must be"),
        ("", json.dumps(ROWS).encode(), 413, "the limit is 150"),
        ("", b" " * 3_000_000, 413, "over 1,000,000 bytes"),
        ("?reasons=1", json.dumps(ROWS[:101]).encode(), 413, "100 with reasons"),
        ("?probabilites=1", BODY, 422, "Did you mean 'probabilities'"),
        ("?keep=id", BODY, 422, "'id' is absent"),
        ("?abstain=nan", BODY, 422, "abstain must be"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_with_its_cause(running, query, body, status, problem):
    found, answer = call(running.port, f"/predict{query}", body)
    assert found == status and problem in answer["detail"]


def test_only_json_is_taken(running):
    for headers in [{"Content-Type": "text/csv"}, JSON | {"Content-Encoding": "gzip"}]:
        assert call(running.port, "/predict", BODY, headers)[0] == 415
    for headers in [{}, {"Content-Type": "application/json; charset=UTF-8"}]:
        assert call(running.port, "/predict", b"\xef\xbb\xbf" + BODY, headers)[0] == 200


def test_a_large_body_is_refused_before_it_has_come(running):
    chunks = (b"10000\r\n" + b" " * 2**16 + b"\r\n") * 16
    starts = [({"Content-Length": 10**12}, b""), ({"Transfer-Encoding": "chunked"}, chunks)]
    for headers, part in starts:
        with connect(running.port) as connection:
            start_request(connection, headers, part)
            assert reply_of(connection)[0] == 413


@pytest.mark.parametrize("protocol", [b"h2c", b"websocket", b"TLS/1.2"])
@pytest.mark.parametrize("piece", [7, 10**6])
def test_an_offer_of_another_protocol_is_declined_however_it_arrives(running, protocol, piece):
    offer = b"Connection: Upgrade\r\nUpgrade: %b\r\nHost" % protocol
    last = request_bytes(BODY).replace(b"Host", b"Connection: close\r\nHost")
    sent = request_bytes(BODY).replace(b"Host", offer) * 2 + last
    with connect(running.port) as connection:
        for start in range(0, len(sent), piece):
            connection.send(sent[start : start + piece])
            time.sleep(0.001)
        with connection.sock.makefile("rb") as file:
            replies = file.read()
    assert replies.count(b"HTTP/1.1 200") == replies.count(b'{"prediction"') == 3


def test_headers_without_end_are_refused(running):
    with connect(running.port) as connection:
        connection.send(b"GET /health HTTP/1.1\r\nNote: ".ljust(1_000_001, b"a"))
        assert connection.sock.recv(12) == b"HTTP/1.1 400"


def test_the_other_routes(running):
    assert call(running.port, "/health")[1]["status"] == "ok"
    _, schema = call(running.port, "/openapi.json")
    assert schema["components"]["schemas"]["Row"]["required"] == list(X)
    for path, status in [("/", 404), ("/docs", 404), ("/predict", 405)]:
        found, answer = call(running.port, path)
        assert found == status and "POST /predict" in answer["detail"]


def test_a_port_that_is_taken_is_named(running, model, capsys):
    assert run(["serve", str(model), "--port", str(running.port)]) == 2
    assert f"Port {running.port} is taken" in capsys.readouterr().err


def test_the_missing_extra_is_named(model, monkeypatch):
    monkeypatch.delitem(sys.modules, app.__name__)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(sg.OptionError, match=r"pip install .*\[serve\]"):
        sg.serve(model)


def test_sigterm_finishes_the_requests_in_hand_and_the_log_has_each(model, tmp_path, capsys):
    log, body = tmp_path / "log.jsonl", json.dumps(ROWS).encode()
    with serving(model, "--log", log) as (process, port), connect(port) as slow:
        start_request(slow, {"Content-Length": len(body)}, body[:100])
        requests = (
            request_bytes(json.dumps(ROWS[n % 200] | {"id": n}).encode()) for n in range(10**6)
        )
        answered = set()
        with pytest.raises(ConnectionError):
            for number, status, _ in exchange(port, requests, 32):
                assert status == 200
                answered.add(number)
                if len(answered) == 600:
                    process.send_signal(signal.SIGTERM)
        slow.send(body[100:])
        assert reply_of(slow) == (200, sg.predict(model, X).to_dict("records"))
        assert process.wait(60) == 0
        assert process.stderr.read() == ""
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    logged = [json.loads(line["other keys"])["id"] for line in lines if "other keys" in line]
    assert answered <= set(logged) and len(logged) == len(set(logged)) == len(lines) - len(ROWS)
    assert run(["monitor", str(model), str(log), "--fail-on-alarm"]) == 0
    assert f"{len(lines):,}" in capsys.readouterr().out


def test_reasons_hold_up_neither_health_nor_a_plain_row(in_thread, monkeypatch):
    began, may_end = threading.Event(), threading.Event()
    columns = predictor.ReasonColumns.columns

    def held_up(*arguments):
        began.set()
        may_end.wait(60)
        return columns(*arguments)

    monkeypatch.setattr(predictor.ReasonColumns, "columns", held_up)
    with connect(in_thread) as slow:
        slow.request("POST", "/predict?reasons=1", BODY, JSON)
        assert began.wait(60)
        assert call(in_thread, "/health")[0] == call(in_thread, "/predict", BODY)[0] == 200
        may_end.set()
        assert "reason 1" in reply_of(slow)[1]


def test_unfinished_bodies_are_limited_in_size_and_in_time(in_thread, monkeypatch):
    monkeypatch.setattr(app, "BODIES_HELD", 1)
    monkeypatch.setattr(app, "BODY_SECONDS", 1)
    with connect(in_thread) as first, connect(in_thread) as second:
        for connection in (first, second):
            start_request(connection, {"Content-Length": 1000}, b" " * 990)
        assert sorted(reply_of(x)[0] for x in (first, second)) == [408, 429]
    assert call(in_thread, "/predict", BODY)[0] == 200
