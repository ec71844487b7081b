import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_support import assert_exports_alike, feed, metadata, with_odd_cells
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier
from storage.specimens import messy_table
from storage.write_fixtures import FIXTURES
from support import mixed_table, needs, priced_table

import secondguess as sg
from secondguess.cli.main import run
from secondguess.storage.onnx import dispatch, graph

JAVASCRIPT = Path(__file__).resolve().parents[3] / "examples" / "javascript"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return sg.LogisticClassifier().fit(*mixed_table(80))


@pytest.mark.parametrize(
    "options",
    [
        {"positive": "large", "threshold": 0.1},
        {"positive": "small", "costs": (9, 1)},
        {"costs": {"medium": {"small": 20, "large": 20}}},
    ],
)
def test_the_prediction_follows_the_threshold_or_the_costs(options):
    X, y = mixed_table(150)
    model = sg.train(X, y, model="logistic(C=0.1)", **options).model
    session = assert_exports_alike(model, X)
    answers, probabilities = session.run(None, feed(session, X))
    assert (answers != model.classes_[probabilities.argmax(axis=1)]).any()
    facts = metadata(session)
    assert (facts["threshold"], facts["positive"]) == (
        model.objective_.threshold,
        options.get("positive"),
    )
    assert (facts["costs"] is not None) == ("costs" in options)


def test_the_result_says_how_to_call_the_file():
    X, y = priced_table(80)
    table = X.assign(id=[f"row {x}" for x in range(80)], rate=[f"{x}%" for x in range(80)], price=y)
    table.to_csv("rows.csv", index=False)
    model = sg.train("rows.csv", "price", model="linear").model
    result = sg.export(model, "model.onnx", check="rows.csv")
    assert result.size == Path("model.onnx").stat().st_size and 0 <= result.difference < 1e-9
    assert result.to_frame()["input"].tolist() == [*X, "id", "rate"]
    checks = json.loads(result.to_json())["checks"]
    assert [x["n_rows"] for x in checks.values()] == [80, 500, 80]
    assert "does not use it" in str(result) and "0.12 for 12%" in str(result)


def test_the_same_model_gives_the_same_bytes(model):
    first, second = (sg.export(model, name).path.read_bytes() for name in ("a.onnx", "b.onnx"))
    assert first == second


def test_the_remedy_for_free_text_works(capsys):
    X, y = messy_table()
    X.assign(**{"notes, more": X["note"][::-1].to_numpy(), "y": y}).to_csv("t.csv", index=False)
    train = ["train", "t.csv", "--target", "y", "--model", "logistic", "-o", "model.sg"]
    assert run(train) == 0 and run(["export", "model.sg"]) == 2
    flag = re.search(r"add (--drop .*) \(in Python", " ".join(capsys.readouterr().err.split()))[1]
    assert not Path("model.onnx").exists()
    assert run([*train, *shlex.split(flag)]) == 0 and run(["export", "model.sg"]) == 0
    assert Path("model.onnx").exists()


def test_another_librarys_model_is_refused():
    model = sg.train(*mixed_table(60), model=DecisionTreeClassifier()).model
    with pytest.raises(sg.DataError, match="DecisionTreeClassifier is not one of secondguess's"):
        sg.export(model, "model.onnx")


@pytest.mark.parametrize("is_numeric", [False, True])
@pytest.mark.parametrize("error", [0.01, np.nan])
def test_a_file_that_differs_does_not_replace_the_old_one(is_numeric, error):
    kind, table = (
        (sg.LinearRegressor, priced_table) if is_numeric else (sg.LogisticClassifier, mixed_table)
    )

    class Altered(kind):
        def _outputs(self, table):  # Only where no training row has a missing value.
            return super()._outputs(table) * np.where(np.isnan(table.cells[:, 4:]), 1 + error, 1)

    Path("model.onnx").write_text("old")
    with pytest.raises(sg.DataError, match="on made-up rows"):
        sg.export(Altered().fit(*table(60)), "model.onnx")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_the_check_notices_a_wrong_class(model, monkeypatch):
    monkeypatch.setattr(dispatch, "predictions", lambda _, probabilities: probabilities.argmin(1))
    with pytest.raises(sg.DataError, match="another class"):
        sg.export(model, "model.onnx")


def test_a_model_that_is_too_large_is_refused(model, monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    with pytest.raises(sg.DataError, match="2 GB"):
        sg.export(model, "model.onnx")


@pytest.mark.parametrize("output", ["rows.csv", "model.sg", "absent/model.onnx", None])
def test_the_output_must_be_a_place_for_the_file(model, output):
    with pytest.raises(sg.OptionError, match="--output must name"):
        sg.export(model, output)


def test_a_missing_extra_gives_its_install_command(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "secondguess.storage.onnx.checking", raising=False)
    with pytest.raises(sg.OptionError, match=r"pip install .*\[export\]"):
        sg.export(model, "model.onnx")


@needs(
    shutil.which("node") and (JAVASCRIPT / "node_modules").is_dir(),
    "needs Node.js, and npm install in examples/javascript",
)
def test_javascript_gives_the_same_answers():
    X, y = mixed_table(150)
    names = ["auto", "tabular-network", "forest", "laplace", "aode", "c45"]
    members = [sg.load(FIXTURES / "format-1" / f"{name}.sg") for name in names]
    vote = sg.VotingClassifier([FrozenEstimator(member) for member in members])
    model = sg.train(X, y, model=vote, positive="large", threshold=0.2).model
    sg.export(model, "model.onnx")
    rows = with_odd_cells(X[:40].round(6))
    rows.to_json("rows.json", orient="records")
    command = ["node", JAVASCRIPT / "predict.js", "model.onnx", "rows.json"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    found = [json.loads(line) for line in lines]
    assert [x["prediction"] for x in found] == model.predict(rows).tolist()
    np.testing.assert_allclose(
        [x["probabilities"] for x in found], model.predict_proba(rows), atol=1e-5
    )
