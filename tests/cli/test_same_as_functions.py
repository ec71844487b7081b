"""Each command gives what the function of its name gives."""

import io
import json
import shutil

import pandas as pd
import polars as pl
import pytest
from support import SHARED, needs_shared, require_onnx

import secondguess as sg
from secondguess.cli.app import find_commands
from secondguess.cli.main import run

TITANIC = SHARED / "data" / "messy" / "titanic.csv"
PENGUINS = SHARED / "data" / "messy" / "penguins-raw.csv"
SUNSPOTS = SHARED / "data" / "series" / "monthly-sunspots.csv"
TARGET = ["--target", "survived"]
CASES = {
    "inspect": ([TITANIC, *TARGET], lambda: sg.inspect(TITANIC, "survived")),
    "train": (
        ["new.csv", *TARGET, "--model", "nb", "--costs", "3,1", "--drop", "ticket", "-o", "a.sg"],
        lambda: sg.train(
            "new.csv", "survived", model="nb", costs=(3, 1), drop="ticket", output="a.sg"
        ),
    ),
    "export": (
        ["plain.sg", "--check", "new.csv"],
        lambda: sg.export("plain.sg", "plain.onnx", check="new.csv"),
    ),
    "evaluate": (["model.sg", "new.csv"], lambda: sg.evaluate("model.sg", "new.csv")),
    "explain": (["model.sg", "new.csv"], lambda: sg.explain("model.sg", "new.csv")),
    "monitor": (["model.sg", "new.csv"], lambda: sg.monitor("model.sg", "new.csv")),
    "audit": (["model.sg", "new.csv"], lambda: sg.audit("model.sg", "new.csv")),
    "correct": (
        ["model.sg", "new.csv", "--costs", "3,1", "--max-changes", "10%", "--effort", "quick"],
        lambda: sg.correct(
            "model.sg",
            "new.csv",
            costs=(3, 1),
            max_changes=0.1,
            effort="quick",
            output="corrected.sg",
        ),
    ),
    "compare": (
        ["new.csv", *TARGET, "--models", "nb,logistic", "--folds", 2],
        lambda: sg.compare("nb,logistic", "new.csv", "survived", cv=2),
    ),
    "tune": (
        ["new.csv", *TARGET, "--model", "nb", "--option", "alpha=1,9", "--folds", 2, "--no-nested"],
        lambda: sg.tune("nb", "new.csv", "survived", {"alpha": [1, 9]}, cv=2, nested=False),
    ),
    "reproduce": ([".", "--models", "nb"], lambda: sg.reproduce(".", ["nb"])),
    "cluster": ([PENGUINS, "--target", "Species"], lambda: sg.cluster(PENGUINS, "Species")),
    "forecast": (["spots.csv", "--horizon", 2], lambda: sg.forecast("spots.csv", horizon=2)),
    "compile": (["--jobs", 1], lambda: sg.compile(n_jobs=1)),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    header, *lines = TITANIC.read_text().splitlines(keepends=True)
    (folder / "old.csv").write_text("".join([header, *lines[:300]]))
    (folder / "new.csv").write_text("".join([header, *lines[600:]]))
    (folder / "spots.csv").write_text("\n".join(SUNSPOTS.read_text().splitlines()[:80]))
    shutil.copy(SHARED / "data" / "uci" / "iris.arff", folder)
    return folder, sg.train(folder / "old.csv", "survived", model="nb", output=folder / "model.sg")


@pytest.fixture
def files(trained, monkeypatch):
    monkeypatch.chdir(trained[0])
    return trained[1]


def untimed(text):
    found = json.loads(text)
    for row in found["results"]:
        row.pop("fit_seconds", None)
    return found


def test_every_command_has_a_case():
    assert set(find_commands()) == {*CASES, "predict", "features", "serve"}


@needs_shared
@pytest.mark.parametrize("command", CASES)
def test_the_result_is_the_same_and_can_be_shown(command, files, capsys):
    arguments, function = CASES[command]
    if command == "export":
        require_onnx()
        # Free text cannot be exported.
        sg.train("old.csv", "survived", model="logistic", drop="name", output="plain.sg")
    assert run([command, *map(str, arguments), "--format", "json"]) == 0
    result = function()
    expected = untimed(capsys.readouterr().out)
    assert untimed(result.to_json()) == expected
    assert len(result.to_frame()) == len(expected["results"])
    assert expected["finding"] in " ".join(str(result).split())
    assert "|" in result.to_markdown() and "<table" in result.to_html()


@needs_shared
def test_predictions_are_the_same_from_the_command_a_file_and_any_frame(files, capsys):
    assert run(["predict", "model.sg", "new.csv", "--keep", "sex", "--probabilities"]) == 0
    expected = pd.read_csv(io.StringIO(capsys.readouterr().out))
    for X in ["new.csv", frame := sg.read_table("new.csv"), pl.from_pandas(frame)]:
        found = sg.predict(files.model, X, keep="sex", probabilities=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)


@needs_shared
def test_a_frame_trains_and_scores_as_its_file_does(files):
    old, new = sg.read_table("old.csv"), sg.read_table("new.csv")
    X, y = old.drop(columns="survived"), old["survived"]
    for arguments in [(old, "survived"), (X, y), (pl.from_pandas(old), "survived")]:
        assert sg.train(*arguments, model="nb").scores == pytest.approx(files.scores)
    expected = sg.evaluate(files.model, "new.csv").scores
    assert sg.evaluate(files.model, new).scores == expected
    assert sg.evaluate(files.model, "new.csv", new["survived"].to_numpy()).scores == expected
    assert expected["accuracy"] == pytest.approx(files.model.score(new, new["survived"]))
    assert sg.predict(files.model, new[5:9]).index.tolist() == [5, 6, 7, 8]


def test_a_new_file_is_read_as_the_training_file_was(tmp_path):
    rows = [f"{x},5;{'big' if x > 20 else 'small'}" for x in range(40)]
    (tmp_path / "old.csv").write_text("\n".join(["size;kind", *rows]))
    (tmp_path / "new.csv").write_text("size;note\n1,234;a\n")
    sg.train(tmp_path / "old.csv", model="logistic", output=tmp_path / "model.sg")
    found = sg.predict(tmp_path / "model.sg", tmp_path / "new.csv")
    assert found["prediction"].tolist() == ["small"]


def test_arrays_need_no_names():
    X, y = [[x, x % 3] for x in range(40)], ["big" if x > 20 else "small" for x in range(40)]
    model = sg.train(X, y, model="logistic").model
    assert sg.predict(model, [[2, 0], [35, 1]])["prediction"].tolist() == ["small", "big"]
    assert sg.evaluate(model, X, y).scores["accuracy"] == pytest.approx(model.score(X, y))


def test_a_flags_name_leads_to_the_options():
    with pytest.raises(TypeError, match="Write random_state"):
        sg.train("any.csv", seed=1)
    with pytest.raises(TypeError, match=r"no option 'folds'\.$"):
        sg.train("any.csv", folds=3)
    with pytest.raises(TypeError, match="Did you mean 'time_limit'"):
        sg.train("any.csv", timelimit=3)
