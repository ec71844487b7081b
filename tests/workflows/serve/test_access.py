"""Who gets in. A server beyond loopback listens on the wildcard, and is called through loopback."""

import pytest
from workflows.serve.calls import BODY, JSON, call, connect

import secondguess as sg
from secondguess.cli.main import run

TOKEN = "c0rrect-horse_battery"
RIGHT = JSON | {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("SECONDGUESS_TOKEN", raising=False)


def test_on_loopback_no_web_page_gets_in(start, tmp_path):
    port = start(log=tmp_path / "log")
    for host in ["localhost", f"LOCALHOST:{port}", "localhost.", f"[::1]:{port}", "127.0.0.1:80"]:
        assert call(port, "/predict", BODY, {"Host": host})[0] == 200
    assert call(port, "/predict", BODY, {"Origin": "http://localhost:3000"})[0] == 200
    names = ["site.test", "localhost.site.test", "127.0.0.1.site.test:80", "[::1", ""]
    others = [{"Host": x} for x in names] + [{"Origin": x} for x in ["https://site.test", "null"]]
    for headers in others:
        for path, body in [("/predict", BODY), ("/openapi.json", None), ("/health", None)]:
            status, reply = call(port, path, body, headers)
            assert status == 403 and "--behind-proxy" in reply["detail"]
    assert len((tmp_path / "log").read_text().splitlines()) == 6


@pytest.mark.parametrize("token", [None, "", " \n"])
def test_beyond_loopback_it_does_not_start_without_a_token(model, token, monkeypatch, capsys):
    if token is not None:
        monkeypatch.setenv("SECONDGUESS_TOKEN", token)
    assert run(["serve", str(model), "--host", "0.0.0.0", "--port", "0"]) == 2
    error = capsys.readouterr().err
    assert "SECONDGUESS_TOKEN" in error and "--behind-proxy" in error


def test_a_token_that_no_client_could_send_is_refused_and_not_shown(model, monkeypatch):
    monkeypatch.setenv("SECONDGUESS_TOKEN", "pässword")
    with pytest.raises(sg.OptionError, match="ASCII") as refused:
        sg.serve(model, port=0)
    assert "ssword" not in str(refused.value)


@pytest.mark.parametrize("options", [{}, {"host": "0.0.0.0"}, {"behind_proxy": True}])
def test_a_token_guards_all_but_health(start, options, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("SECONDGUESS_TOKEN", f"{TOKEN}\n")  # As read from a file.
    port, replies = start(log=tmp_path / "log", **options), []
    wrong = ["", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "é"]
    for headers in [{}, *({"Authorization": x} for x in wrong)]:
        for path, body in [("/predict", BODY), ("/openapi.json", None), ("/health/..", None)]:
            replies.append(call(port, path, body, headers))
            assert replies[-1][0] == 401
    with connect(port) as connection:
        connection.request("GET", "/")
        assert connection.getresponse().getheader("WWW-Authenticate") == "Bearer"
    assert call(port, "/health")[1]["status"] == "ok"
    named = RIGHT | {"Host": "models.test"}
    assert call(port, "/predict", BODY, named if options else RIGHT)[0] == 200
    _, schema = call(port, "/openapi.json", None, {"Authorization": f"bearer {TOKEN}"})
    assert schema["paths"]["/predict"]["post"]["security"] == [{"token": []}]
    log = (tmp_path / "log").read_text()
    assert log.count("\n") == 1 and TOKEN not in f"{log}{replies}{schema}{caplog.text}"


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_behind_a_proxy_any_host_gets_in(start, host):
    port = start(host=host, behind_proxy=True)
    assert call(port, "/predict", BODY, {"Host": "models.test"})[0] == 200
