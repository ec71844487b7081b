"""Whatever takes a model's file takes the types to trust, just as the error spells them."""

import ast
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from support import require_onnx

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.serve import server

COMMANDS = ["predict", "evaluate", "explain", "monitor", "audit", "correct", "export", "serve"]
pytestmark = pytest.mark.usefixtures("quick_retraining")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("trusted")
    X = pd.DataFrame(random.normal(size=(450, 2)), columns=["a", "b"])
    y = (X["a"] + random.normal(size=450) > 0).astype(int).rename("y")
    forest = RandomForestClassifier(3, random_state=0).fit(X[:150], y[:150])
    sg.correct(forest, X[150:300], y[150:300], effort="quick", n_jobs=1, output=folder / "model.sg")
    X[300:].assign(y=y).to_csv(folder / "new.csv", index=False)
    return folder


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_opens_the_file_with_what_its_error_said(command, folder, monkeypatch, capsys):
    if command == "export":
        require_onnx()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(server, "run_until_stopped", lambda *_: None)
    others = {"export": [], "serve": ["--port", "0"], "correct": ["new.csv", "--effort", "quick"]}
    words = [command, "model.sg", *others.get(command, ["new.csv"])]
    assert run(words) == 2
    flag = shlex.split(re.search(r"add (--trusted .*) to the command", capsys.readouterr().err)[1])
    assert run([*words, "--trusted", "sklearn.tree.Other"]) == 2
    assert "could run code" in capsys.readouterr().err
    status, told = run([*words, *flag]), capsys.readouterr().err
    # No forest of scikit-learn's can be exported, which is found once the file is open.
    assert "could run code" not in told and (status == 0 or command == "export"), told


def test_a_function_opens_the_file_with_what_its_error_said(folder):
    with pytest.raises(sg.DataError) as refused:
        sg.predict(folder / "model.sg", folder / "new.csv")
    types = ast.literal_eval(re.search(r"trusted=(\[.*\])", str(refused.value))[1])
    found = sg.predict(folder / "model.sg", folder / "new.csv", trusted=types)
    assert found.equals(sg.predict(sg.load(folder / "model.sg", trusted=types), folder / "new.csv"))
