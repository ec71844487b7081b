"""Real clients at their defaults, each of which prints a reply and then its status."""

import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from support import needs
from workflows.serve.calls import JSON, ROWS, X, serving

import secondguess as sg

FETCH = """
const words = process.argv.slice(1);
while (words.length) {
  const [address, Authorization, file] = words.splice(0, 3);
  const headers = {"Content-Type": "application/json", Authorization};
  const body = (await import("node:fs")).readFileSync(file);
  const reply = await fetch(address, {method: "POST", headers, body});
  console.log(`${await reply.text()}\\n${reply.status}`);
}
"""


def lines_of(*command):
    environment = os.environ | {"no_proxy": "*"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def java(calls):
    return lines_of("java", Path(__file__).with_name("Client.java"), *sum(calls, ()))


def node(calls):
    return lines_of("node", "--input-type=module", "-e", FETCH, *sum(calls, ()))


def curl(calls, *flags):
    for address, token, file in calls:
        options = ["-H", "Content-Type: application/json", "-H", f"Authorization: {token}", *flags]
        yield from lines_of("curl", "-sSw", "\n%{http_code}", *options, "-d", f"@{file}", address)


def curl_offering_http2(calls):
    return curl(calls, "--http2")


def curl_in_chunks(calls):
    return curl(calls, "-H", "Transfer-Encoding: chunked")


def python(calls):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for address, token, file in calls:
        headers = JSON | {"Authorization": token}
        try:
            reply = opener.open(urllib.request.Request(address, file.read_bytes(), headers))
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            yield from (reply.read(), reply.status)


def using(program, *clients):
    return [
        pytest.param(x, marks=needs(shutil.which(program), f"needs {program}")) for x in clients
    ]


@pytest.fixture(scope="module")
def port(model):
    environment = os.environ | {"SECONDGUESS_TOKEN": "right"}
    with serving(model, "--max-megabytes", 1, env=environment) as (process, port):
        yield port
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.parametrize(
    "client",
    [
        *using("javac", java),
        *using("node", node),
        *using("curl", curl, curl_offering_http2, curl_in_chunks),
        python,
    ],
)
def test_a_client_gets_its_predictions_and_sees_each_refusal(client, port, model, tmp_path):
    row, large = json.dumps(ROWS[0] | {"id": "Zoë"}, ensure_ascii=False), " " * 20_000_000
    expected = sg.predict(model, X).to_dict("records")
    cases = [
        ("predict?keep=id", "right", row, 200, {"id": "Zoë"} | expected[0]),
        ("predict", "right", json.dumps(ROWS * 10), 200, expected * 10),
        ("predict", "right", large, 413, "over 1,000,000 bytes"),
        ("predict", "wrong", large, 401, "token"),
        ("predicts", "right", large, 404, "POST /predict"),
        ("predict", "right", json.dumps(ROWS[0] | {"size": "big"}), 422, "'size'"),
        ("predict", "right", row, 200, expected[0]),
    ]
    calls = []
    for at, (path, token, body, *_) in enumerate(cases):
        (file := tmp_path / f"{at}.json").write_text(body, "utf-8")
        calls.append((f"http://127.0.0.1:{port}/{path}", f"Bearer {token}", file))
    lines = list(client(calls))
    for (*_, status, content), reply, found in zip(cases, lines[::2], lines[1::2], strict=True):
        reply = json.loads(reply)
        assert int(found) == status
        assert reply == content if status == 200 else content in reply["detail"]
