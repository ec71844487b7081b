"""The recipe of docs/mlflow.md, with the cells that a signature usually refuses."""

import http.client
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from storage.test_private_files import OLD_FILES, leaks, planted
from support import mixed_table, priced_table
from xgboost import XGBClassifier

import secondguess as sg
from secondguess.storage.files import needed_trust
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
    versions = loaded.metadata.metadata["secondguess version"], loaded.get_raw_model().version_
    assert versions == (model.version_,) * 2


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


def test_a_logged_model_holds_nothing_of_a_row_even_if_its_old_file_did(mlflow):
    info = sg.log_to_mlflow(OLD_FILES / "trained.sg")
    folder = Path(mlflow.artifacts.download_artifacts(info.model_uri))
    assert not leaks(folder / "data/model.sg", planted(520))
    assert "secret" not in (folder / "MLmodel").read_text().lower()


def invoke(loaded, body):
    """As MLflow's server does. Text is sent as CSV."""
    from mlflow.pyfunc.scoring_server import invocations

    body, kind = (
        (body, "text/csv") if isinstance(body, str) else (json.dumps(body), "application/json")
    )
    reply = invocations(body, kind, loaded, loaded.metadata.get_input_schema())
    return json.loads(reply.response)["predictions"]


def reloaded(mlflow, model, **options):
    return mlflow.pyfunc.load_model(sg.log_to_mlflow(model, **options).model_uri)


def test_csv_json_and_a_file_get_the_same_predictions(mlflow):
    random = np.random.default_rng(0)
    spellings = {
        "code": ["007", "7", "345.10", "345.1", "1E5"],
        "region": ["NA", "EU", "None", ""],
        "price": ["1.200,5", "2,5", "1300", "-9"],
        "day": ["01/02/2024", "25/03/2024", "02/01/2024"],
    }
    table = pd.DataFrame({name: random.choice(x, 200) for name, x in spellings.items()})
    file = table.assign(y=random.choice(["a", "b"], 200)).to_csv(index=False).encode()
    model = sg.train(io.BytesIO(file), "y", model="logistic", nominal="code", missing="-9").model
    loaded, expected = reloaded(mlflow, model), records(sg.predict(model, io.BytesIO(file)))
    for rows in [slice(None), *(slice(at, at + 1) for at in range(12))]:
        part = table[rows]
        bodies = [
            part.to_csv(index=False),
            {"dataframe_records": part.to_dict("records")},
            {"dataframe_split": part.to_dict("split")},
            {"inputs": part.to_dict("list")},
            {"instances": part.to_dict("records")},
        ]
        assert [invoke(loaded, body) for body in bodies] == [expected[rows]] * len(bodies)


@pytest.mark.parametrize("named", [True, False])
def test_rows_of_the_wrong_shape_are_refused(mlflow, named, tmp_path):
    rows = pd.DataFrame({"a": np.arange(40.0), "b": list("xy") * 20})
    rows = rows if named else np.column_stack([rows["a"], rows.index % 2])
    loaded = reloaded(mlflow, sg.LogisticClassifier().fit(rows, np.arange(40) > 20))
    (file := tmp_path / "private.csv").write_text("a,b\n1,0\n")
    assert invoke(loaded, "a,b\n1,0\n39,1\n")[1]["prediction"] is True
    for body in [
        "a,b\n1,0,5\n2,1,5\n",
        "a,b\n1,0\n2\n",
        "a\n1\n",
        "",
        {"dataframe_split": {"columns": ["a", "b"], "data": [[1, 0], [2]]}},
        {"dataframe_records": [{"a": 1, "b": ["x", "y"]}]},
        {"dataframe_records": [{"a": 1, "b": {"c": "x"}}]},
        {"inputs": {"a": ["1", "2"], "b": ["x"]}},
        {"inputs": [[1, 0, 5]]},
        {"inputs": [[1, 0], [2]]},
        {"inputs": [1, 0]},
        {"inputs": str(file)},
    ]:
        with pytest.raises(mlflow.exceptions.MlflowException):
            invoke(loaded, body)
            pytest.fail(f"It predicted {body}.")


def test_a_model_with_other_libraries_types_loads_and_requires_their_packages(mlflow, tmp_path):
    rows = X[["noise", "rooms"]]
    members = [DecisionTreeClassifier(max_depth=2), XGBClassifier(n_estimators=2, n_jobs=1)]
    model = sg.VotingClassifier(members).fit(rows, Y)
    sg.save(model, path := tmp_path / "model.sg")
    with pytest.raises(sg.DataError, match="trusted="):
        sg.log_to_mlflow(path)
    for info in [sg.log_to_mlflow(model), sg.log_to_mlflow(path, trusted=needed_trust(path))]:
        loaded = mlflow.pyfunc.load_model(info.model_uri)
        pd.testing.assert_frame_equal(loaded.predict(rows), sg.predict(model, rows))
    assert "xgboost" in Path(mlflow.pyfunc.get_model_dependencies(info.model_uri)).read_text()
    with pytest.raises(sg.DataError, match=r"sklearn\.tree\._tree\.Tree"):
        mlflow.pyfunc.load_model(info.model_uri, model_config={"trusted": []})


def test_a_type_that_no_other_process_could_import_is_refused(mlflow, monkeypatch):
    own = type("Own", (GaussianNB,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "Own", own, raising=False)
    model = sg.BaggingClassifier(own(), n_estimators=2).fit(X[["noise"]], Y)
    with pytest.raises(sg.OptionError, match=r"__main__\.Own.*code_paths"):
        sg.log_to_mlflow(model)


@pytest.mark.parametrize("is_file", [False, True])
def test_a_conda_environment_gains_only_what_it_lacks(mlflow, logged, is_file, tmp_path):
    given = {"name": "mine", "dependencies": ["python=3.12", "numpy>=2", {"pip": ["Numba>=0.6"]}]}
    (file := tmp_path / "conda.yaml").write_text(json.dumps(given))
    info = sg.log_to_mlflow(logged[0], conda_env=file if is_file else given)
    found = yaml.safe_load(
        Path(mlflow.pyfunc.get_model_dependencies(info.model_uri, "conda")).read_text()
    )
    *of_conda, of_pip = found["dependencies"]
    assert (found["name"], of_conda) == ("mine", ["python=3.12", "numpy>=2", "pip"])
    names = {line.partition("==")[0] for line in of_pip["pip"]}
    assert names > {"Numba>=0.6", "pandas"} and not names & {"numba", "numpy", "mlflow"}


def test_mlflow_serves_it(logged, tmp_path):
    model, info = logged
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"mlflow models serve -m {info.model_uri} --env-manager local --port {port}"
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    process = subprocess.Popen(command.split(), env=os.environ | path, start_new_session=True)

    def post(rows, **params):
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            body, kind = (
                json.dumps({"dataframe_records": rows, "params": params}),
                "application/json",
            )
            if isinstance(rows, str):
                body, kind = rows, "text/csv"
            connection.request("POST", "/invocations", body, {"Content-Type": kind})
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
        assert post(X.to_csv(index=False)) == found
        assert post(X[:1].to_csv(index=False).replace("\n", ",x\n").replace(",x", "", 1))[0] == 400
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
