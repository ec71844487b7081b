"""A server whose model file changes under it, its shadow, and its metrics."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from workflows.serve.calls import BODY, JSON, ROWS, X, Y, call, connect, scraped, wait_until

import secondguess as sg
from secondguess.workflows.serve import log as logging
from secondguess.workflows.serve import metrics, reloading, shadow
from secondguess.workflows.serve.predictor import Predictor


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    sg.train(X, Y, model="logistic", output=folder / "first.sg")
    sg.train(X[:120], Y[:120], model="logistic", output=folder / "second.sg")
    sg.train(
        X.assign(extra=range(len(X))), Y, model="nb", as_is="extra", output=folder / "wider.sg"
    )
    sg.train(X, Y.rename("another"), model="nb", output=folder / "another.sg")
    return {path.stem: path for path in folder.iterdir()}


@pytest.fixture
def model(files, tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(shadow, "_PAUSE_SECONDS", 0.01)
    return shutil.copy(files["first"], tmp_path / "live.sg")


def version(path):
    return sg.load(path).version_


def health(port):
    status, reply = call(port, "/health")
    assert (status, reply.pop("status")) == (200, "ok")
    return reply


def test_under_32_clients_no_request_is_lost_and_each_line_is_of_its_version(
    start, model, files, tmp_path
):
    port, done = start(log=tmp_path / "log", shadow=files["second"]), threading.Event()

    def client(number):
        replies = {}
        with connect(port) as connection:
            while not done.is_set():
                row = ROWS[len(replies) % len(ROWS)] | {"id": f"c{number}-{len(replies)}"}
                connection.request("POST", "/predict", json.dumps(row), JSON)
                response = connection.getresponse()
                assert response.status == 200
                confidence = json.load(response)["confidence"]
                replies[row["id"]] = response.headers["Model-Version"], confidence
        return replies

    def link(source, path):
        (tmp_path / "link").symlink_to(source)
        (tmp_path / "link").replace(path)

    with ThreadPoolExecutor(32) as threads:
        clients = [threads.submit(client, number) for number in range(32)]
        try:
            # copy2 brings the older date back too.
            for put, name in [(shutil.copy, "second"), (shutil.copy2, "first"), (link, "second")]:
                n_before = scraped(port)["rows_total",]
                wait_until(lambda n=n_before: scraped(port)["rows_total",] > n + 64)
                put(files[name], model)
                wait_until(lambda v=version(files[name]): health(port)["version"] == v)  # noqa: B008
            link(files["first"], model)
            wait_until(lambda: scraped(port)["replacements_total", "loaded", "model"] == 4)
        finally:
            done.set()
    replies = {key: reply for each in clients for key, reply in each.result().items()}
    wait_until(lambda: (tmp_path / "log").read_text().count("\n") == 2 * len(replies))
    logged = sg.read_table(tmp_path / "log")
    assert len(logged) == len(replies)
    assert {x.id: (x.version, x.confidence) for x in logged.itertuples()} == replies
    for name in ["first", "second"]:
        rows = logged[logged["version"] == version(files[name])]
        expected = sg.predict(files[name], rows[list(X)], probabilities=True)
        assert len(rows) and rows["prediction"].tolist() == expected["prediction"].tolist()
        for column in list(expected)[1:]:
            assert rows[column].tolist() == pytest.approx(expected[column].tolist(), abs=2e-6)
    expected = sg.predict(files["second"], logged[list(X)])["confidence"].tolist()
    assert logged["shadow confidence"].tolist() == pytest.approx(expected, abs=2e-6)
    assert set(logged["shadow version"]) == {version(files["second"])}


def test_a_bad_file_leaves_the_old_model_until_a_good_one_comes(start, model, files, caplog):
    port, good = start(), files["second"].read_bytes()
    expected = call(port, "/predict", BODY)
    faults = {
        "cut short": lambda: model.write_bytes(good[: len(good) // 2]),
        "not a secondguess model": lambda: model.write_text("a,b\n1,2\n"),
        "No such file": model.unlink,
        "predicts 'another'": lambda: shutil.copy(files["another"], model),
        "which lack 'extra'": lambda: shutil.copy(files["wider"], model),
    }
    for cause, make in faults.items():
        make()
        wait_until(lambda cause=cause: cause in caplog.text and "replacement" in health(port))
        assert health(port) == {"version": version(files["first"]), "replacement": "refused"}
        assert call(port, "/predict", BODY) == expected
    found = scraped(port)
    assert (
        found["file_refused", "model"] == 1 and found["replacements_total", "refused", "model"] >= 5
    )
    with model.open("wb", 0) as slow_copy:
        slow_copy.write(good[:1000])
        wait_until(lambda: caplog.text.count("cut short") > 1)
        slow_copy.write(good[1000:])
    wait_until(lambda: health(port) == {"version": version(files["second"])})
    found = scraped(port)
    assert found["file_refused", "model"] == 0
    assert [x[2] for x in found if x[0] == "model_info"] == [version(files["second"])]


def test_a_model_with_a_new_column_is_taken_up_once_clients_send_it(
    start, model, files, monkeypatch
):
    monkeypatch.setattr(reloading, "RETRY_SECONDS", 0.05)
    call(port := start(), "/predict", BODY)
    shutil.copy(files["wider"], model)
    wait_until(lambda: "replacement" in health(port))
    body, wanted = json.dumps(ROWS[0] | {"extra": 1}), {"version": version(files["wider"])}
    wait_until(lambda: call(port, "/predict", body)[0] == 200 and health(port) == wanted)
    row = call(port, "/openapi.json")[1]["components"]["schemas"]["Row"]
    assert "extra" in row["required"]


def test_a_shadow_that_hangs_or_fails_holds_up_no_reply(start, files, tmp_path, monkeypatch):
    monkeypatch.setattr(shadow, "MOST_WAITING_ROWS", 3)
    port = start(log=tmp_path / "log", shadow=files["wider"])
    predict, is_held, may_end = Predictor.predict, threading.Event(), threading.Event()

    def held(self, rows, options):
        if "extra" in self.names:
            is_held.set()
            may_end.wait(60)
        return predict(self, rows, options)

    monkeypatch.setattr(Predictor, "predict", held)
    assert call(port, "/predict", BODY)[0] == 200 and is_held.wait(60)
    bodies = [json.dumps(ROWS[0] | more) for more in [{}, {"extra": 1}, {}, {}, {}]]
    assert [call(port, "/predict", body)[0] for body in bodies] == [200] * 5
    assert len(sg.read_table(tmp_path / "log")) == 6
    may_end.set()
    wait_until(lambda: (tmp_path / "log").read_text().count("\n") == 10)
    logged, found = sg.read_table(tmp_path / "log"), scraped(port)
    assert logged["shadow prediction"].notna().tolist() == [False, False, True, False, False, False]
    assert [found["shadow_rows_total", x] for x in ["failed", "skipped"]] == [3, 2]
    assert health(port)["shadow version"] == version(files["wider"])
    # After a rotation, a shadow's line may come without its row's.
    (tmp_path / "rest").write_text("".join((tmp_path / "log").read_text().splitlines(True)[3:]))
    assert len(sg.read_table(tmp_path / "rest")) == 3


def test_a_shadow_needs_a_log_and_the_same_target(model, files, tmp_path):
    with pytest.raises(sg.OptionError, match="needs --log"):
        sg.serve(model, port=0, shadow=files["second"])
    with pytest.raises(sg.DataError, match="The shadow predicts 'another'"):
        sg.serve(model, port=0, shadow=files["another"], log=tmp_path / "log")


def test_metrics_count_requests_need_the_token_and_have_bounded_labels(start, model, monkeypatch):
    monkeypatch.setenv("SECONDGUESS_TOKEN", "secret")
    monkeypatch.setattr(metrics, "MOST_CLASSES", 1)
    port, allowed = start(), JSON | {"Authorization": "Bearer secret"}
    assert call(port, "/metrics")[0] == call(port, "/predict", BODY)[0] == 401
    for path, body in [("/predict", json.dumps(ROWS)), ("/predict", "{}"), ("/nowhere", "{}")]:
        call(port, path, body, allowed)
    found, counts = scraped(port, allowed), sg.predict(model, ROWS)["prediction"]
    statuses = {x[1]: n for x, n in found.items() if x[0] == "requests_total"}
    assert statuses == {"200": 1, "401": 1, "422": 1} and found["request_seconds_count",] == 3
    n_first = (counts == counts[0]).sum()
    classes = {x[1]: n for x, n in found.items() if x[0] == "predictions_total"}
    assert classes == {counts[0]: n_first, "(other)": len(ROWS) - n_first}


def test_identifiers_get_columns_of_the_log_but_only_a_few(start, tmp_path):
    many = {f"k{n}_id": n for n in range(20)}
    rows = [ROWS[0] | {"loan id": 7, "paid": 1}, ROWS[1] | {"Loan ID": 8} | many]
    call(start(log=tmp_path / "log"), "/predict", json.dumps(rows))
    logged = sg.read_table(tmp_path / "log")
    assert logged["loan id"].tolist() == [7, 8] and "paid" not in logged
    assert len(set(many) & set(logged)) == logging.MOST_IDS - 1
