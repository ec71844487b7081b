"""The recipe of docs/mlflow.md, with the cells that a signature usually refuses."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.workflows.mlflow import _load_pyfunc

pytestmark = pytest.mark.filterwarnings("ignore:.*input example")
X, Y = mixed_table(120)
X = X.round(3).assign(rooms=X.index % 5, day=pd.date_range("2024-01-01", periods=120))
OPTIONS = {"probabilities": True, "reasons": 7, "coverage": 0.9}


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    import mlflow

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("mlflow"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        patch.setattr(sys, "path", list(sys.path))  # Loading a model adds its code to that.
        yield mlflow


@pytest.fixture(scope="module")
def logged(mlflow):
    model = sg.train(X, Y, model="logistic").model
    return model, sg.log_to_mlflow(model, extra_pip_requirements=["polars"])


def records(answers):
    return json.loads(answers.to_json(orient="records", date_format="iso"))


def test_a_loaded_model_answers_as_predict_does(mlflow, logged):
    model, info = logged
    loaded = mlflow.pyfunc.load_model(info.model_uri)
    gaps = X.assign(rooms=X["rooms"].astype("Int64").mask(X.index % 7 == 0), colour="mauve")
    for rows in [X, gaps, X[3:5].assign(size=[9, 12]), X[:1].assign(size=None, grade=None)]:
        pd.testing.assert_frame_equal(loaded.predict(rows), sg.predict(model, rows))
    assert records(loaded.predict(X[:9], OPTIONS)) == records(sg.predict(model, X[:9], **OPTIONS))
    assert (loaded.get_raw_model().predict(X) == model.predict(X)).all()


def test_a_regressor_without_names_gives_intervals(mlflow):
    rows, price = priced_table(100)
    rows = rows[["size", "noise"]].to_numpy()
    model = sg.train(rows, price.to_numpy(), model="linear").model
    loaded = mlflow.pyfunc.load_model(sg.log_to_mlflow(model).model_uri)
    expected = sg.predict(model, rows, coverage=0.8)
    pd.testing.assert_frame_equal(loaded.predict(rows, {"coverage": 0.8}), expected)


def test_classes_that_json_lacks_are_given_as_text(tmp_path):
    bands = pd.cut(X["rooms"], [-1, 1, 4])
    sg.save(sg.NaiveBayesClassifier().fit(X[["rooms"]], bands), path := tmp_path / "model.sg")
    answers = _load_pyfunc(str(path)).predict(X[:5])
    assert answers["prediction"].tolist() == ["(-1, 1]"] * 2 + ["(1, 4]"] * 3


def test_the_model_holds_our_code_and_no_pickle(mlflow, logged):
    folder = Path(mlflow.artifacts.download_artifacts(logged[1].model_uri))
    required = {x.partition("==")[0] for x in (folder / "requirements.txt").read_text().split()}
    assert required > {"numba", "mlflow-skinny", "polars"}
    assert not required & {"secondguess", "mlflow", "pytest"}
    assert (folder / "code/secondguess/__init__.py").exists()
    assert [x.name for x in (folder / "data").iterdir()] == ["model.sg"]


def test_mlflow_serves_it(logged, tmp_path):
    model, info = logged
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"mlflow models serve -m {info.model_uri} --env-manager local --port {port}"
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    process = subprocess.Popen(command.split(), env=os.environ | path, start_new_session=True)

    def post(rows, **params):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            body = json.dumps({"dataframe_records": rows, "params": params})
            connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    try:
        deadline = time.monotonic() + 180
        while True:
            try:
                found = post(records(X))
                break
            except ConnectionRefusedError:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
        assert found == (200, {"predictions": records(sg.predict(model, X))})
        row = records(X)[0] | {"size": 9, "rooms": None, "colour": "mauve", "grade": None}
        expected = records(sg.predict(model, [row], **OPTIONS))
        assert expected[0]["reason 7"] is None
        assert post([row], **OPTIONS) == (200, {"predictions": expected})
        status, error = post([row | {"size": "big"}])
        assert status == 400 and "'size'" in json.dumps(error)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_without_mlflow_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow.pyfunc", None)
    with pytest.raises(sg.OptionError, match="pip install mlflow"):
        sg.log_to_mlflow("model.sg")
