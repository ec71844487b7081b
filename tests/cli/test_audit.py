"""``audit`` and ``explain``, from files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.cli.main import run

pytestmark = pytest.mark.usefixtures("quick_retraining")


def rows(seed, n_rows=600):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-1, 1, (n_rows, 2)).round(2), columns=["a", "b"])
    table.insert(0, "id", [f"secret-{seed}-{i}" for i in table.index])
    return table.assign(pay=np.where((table["a"] > 0) ^ (table["b"] > 0.7), ">50K", "<=50K"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    for seed, name in enumerate(["old", "new", "next"]):
        rows(seed).to_csv(folder / f"{name}.csv", index=False)
    said = np.where(rows(1)["a"] > 0, ">50K", "<=50K")
    scored = rows(1).assign(score=0.8 * (said == "<=50K"), said=said)
    scored.to_csv(folder / "scored.csv", index=False)
    sg.train(folder / "old.csv", model="logistic", output=folder / "m.sg")
    return folder


@pytest.fixture
def cli(files, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path, dirs_exist_ok=True))
    return lambda line: (run(line.split()), *capsys.readouterr())


def test_a_model_is_corrected_and_saved_without_identifiers(cli):
    status, out, err = cli("audit m.sg new.csv --save fixed.sg")
    assert status == 0 and "b > 0.7" in out and "Warning" not in err
    fixed = sg.load("fixed.sg")
    assert fixed.score(rows(2), rows(2)["pay"]) > 0.95 and "secret" not in repr(fixed.schema_)
    number = rows(2).query("a > 0.6 and b > 0.8").index[0] + 1
    found = json.loads(cli(f"explain fixed.sg next.csv --row {number} --format json")[1])
    (stage,) = found["stages"]
    assert found["answer"] == found["truth"] and "b > 0.7" in stage["rule"]
    assert stage["verdict"] == "overruled '>50K' with '<=50K'"


def test_segments_are_saved_and_measured_again(cli):
    cli("audit m.sg new.csv --save fixed.sg --save-segments spots.json --costs 2,1 --in-order")
    out = cli("audit fixed.sg next.csv --segments spots.json --format json")[1]
    first = json.loads(out)["remeasured"][0]
    assert (first["segment"], first["status"]) == ("b > 0.7", "mended")
    assert first["rows"] == (rows(2)["b"] > 0.7).sum()


@pytest.mark.parametrize("flag", ["--predicted said", "--probabilities <=50K=score"])
def test_a_file_of_predictions(cli, flag):
    out = cli(f"audit scored.csv --target pay {flag} --format json --save fixed.sg")[1]
    (segment,) = json.loads(out)["results"]
    assert (segment["segment"], segment["rows"]) == ("b > 0.7", (rows(1)["b"] > 0.7).sum())
    fixed = sg.load("fixed.sg")
    assert fixed.score(pd.read_csv("scored.csv").drop(columns="id"), rows(1)["pay"]) > 0.98
    assert cli("predict fixed.sg scored.csv")[0] == 0


def test_suspect_rows_are_numbered_from_one(cli):
    table = rows(1)
    row = table.query("a > 0.8 and b < 0").index[0]
    table.loc[row, "pay"] = "<=50K"
    table.to_csv("new.csv", index=False)
    cli("audit m.sg new.csv --mislabelled suspects.csv")
    assert pd.read_csv("suspects.csv").loc[0, ["row", "id"]].tolist() == [row + 1, table["id"][row]]


@pytest.mark.parametrize("command", ["audit", "explain"])
def test_training_rows_get_a_warning(cli, command):
    assert "Warning: The model was trained on about 100%" in cli(f"{command} m.sg old.csv")[2]


def test_explain_with_no_file_a_file_and_a_row(cli):
    assert "Dropped 'id'" in cli("explain m.sg")[1]
    assert cli("explain m.sg new.csv")[1].startswith("The model relies most on a: ")
    pd.DataFrame({"id": ["x"], "a": [0.9], "b": [0]}).to_csv("one.csv", index=False)
    finding = cli("explain m.sg one.csv --row 1")[1].splitlines()[0]
    assert "the prediction is '>50K'" in finding and "because a = 0.9" in finding


@pytest.mark.parametrize(
    "line, words",
    [
        ("audit new.csv", "Give a model and a file"),
        ("audit m.sg scored.csv --predicted said", "Give a model and a file"),
        ("audit scored.csv --predicted said", "--target"),
        ("audit scored.csv --target pay --probabilities score", ">50K=score"),
        ("audit m.sg new.csv --save new.csv", "would overwrite"),
        ("audit m.sg new.csv --save absent/m.sg", "folder that exists"),
        ("audit m.sg new.csv --save-segments new.csv", "would overwrite"),
        ("audit m.sg new.csv --segments old.csv", "not a file of segments"),
        ("audit m.sg new.csv --group absent", "no column 'absent'"),
        ("audit m.sg new.csv --report new.csv", ".html"),
        ("explain m.sg --row 1", "Name one"),
        ("explain m.sg new.csv --row 601", "has 600 rows"),
    ],
)
def test_bad_input(cli, line, words):
    status, out, err = cli(line)
    assert (status, out) == (2, "") and words in err
