"""Flags are their function's arguments, and a name means the same wherever it is."""

import inspect
import json
import re
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
import typer
from support import mixed_table

import secondguess as sg
from secondguess.cli.app import make_app
from secondguess.cli.main import run
from secondguess.io.datasets import ReadOptions
from secondguess.report.result import Result
from secondguess.runtime.errors import argument_for

COMMANDS = typer.main.get_command(make_app()).commands
# What a program asks of the result instead.
ONLY_FLAGS = {"format", "report", "fail_on_alarm", "fail_unless_better"}
# A command's positional arguments, and an object that no text spells.
ONLY_ARGUMENTS = {"X", "model", "folder", "preparer", "reading"}
# A command writes a file and takes all cores where a function may not, and a frame is not prepared.
OWN_DEFAULTS = {"output", "n_jobs", "prepare"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_flag_is_an_argument_with_the_same_default_and_the_reverse(name):
    arguments = inspect.signature(getattr(sg, name)).parameters
    defaults = {"profile": True} if name == "tune" else {}  # Only the function gives a model.
    for flag in COMMANDS[name].params:
        if flag.opts[0].startswith("--") and flag.name not in ONLY_FLAGS:
            argument, _, when_set = argument_for(flag.opts[0][2:]).partition("=")
            defaults.setdefault(argument, True if when_set == "False" else flag.default)
    reading = set(ReadOptions.__annotations__) if "reading" in arguments else set()
    assert set(defaults) - ONLY_ARGUMENTS == set(arguments) - ONLY_ARGUMENTS | reading
    for argument in set(defaults) - reading - OWN_DEFAULTS:
        default = arguments[argument].default
        if default is not inspect.Parameter.empty:
            spelled = ",".join(default) or None if isinstance(default, tuple) else default
            assert defaults[argument] in (spelled, str(spelled)), argument


@pytest.fixture
def weighted(tmp_path, monkeypatch):
    """The rows without their weights, and those. The file has them, with decimal commas."""
    monkeypatch.chdir(tmp_path)
    X, y = mixed_table(90)
    weights = np.random.default_rng(0).choice([0, 0.5, 4.25], len(y))
    X.assign(kind=y).to_csv("plain.csv", index=False)
    X.assign(kind=y, w=weights).to_csv("rows.csv", index=False, sep=";", decimal=",")
    return sg.read_table("plain.csv"), weights


@pytest.mark.parametrize(
    ("line", "function"),
    [
        ("train rows.csv --model nb", lambda *x, **y: sg.train(*x, model="nb", **y)),
        ("compare rows.csv --models nb --folds 2", lambda *x, **y: sg.compare("nb", *x, cv=2, **y)),
        (
            "tune rows.csv --model nb --option alpha=1,9 --folds 2 --no-nested",
            lambda *x, **y: sg.tune("nb", *x, options={"alpha": [1, 9]}, cv=2, nested=False, **y),
        ),
        ("evaluate old.sg rows.csv", lambda *x, **y: sg.evaluate("old.sg", *x, **y)),
    ],
    ids=["train", "compare", "tune", "evaluate"],
)
def test_a_column_of_weights_counts_as_its_values_do(line, function, weighted, capsys):
    def figures(text):
        return pd.DataFrame(json.loads(text)["results"]).drop(
            columns="fit_seconds", errors="ignore"
        )

    rows, weights = weighted
    sg.save(sg.NaiveBayesClassifier().fit(rows.drop(columns="kind"), rows["kind"]), "old.sg")
    expected = figures(function(rows, "kind", sample_weight=weights).to_json())
    if line.startswith("compare"):  # Once is enough, and it is the quickest.
        assert not expected.equals(figures(function(rows, "kind").to_json()))
        by_name = function(rows.assign(w=weights), "kind", sample_weight="w")
        pd.testing.assert_frame_equal(figures(by_name.to_json()), expected)
    assert run([*line.split(), "--weight", "w", "--format", "json"]) == 0
    pd.testing.assert_frame_equal(figures(capsys.readouterr().out), expected)


def test_a_model_may_take_the_column_that_weighs_its_test_rows(weighted):
    rows, weights = weighted[0].assign(w=weighted[1]), weighted[1]
    model = sg.NaiveBayesClassifier().fit(rows.drop(columns="kind"), rows["kind"])
    found = sg.evaluate(model, rows, sample_weight="w").scores["accuracy"]
    assert found == pytest.approx(np.average(model.predict(rows) == rows["kind"], weights=weights))


@pytest.mark.parametrize(
    ("column", "message"),
    [("colour", "as --weight requires"), ("size", "every row needs a number"), ("v", "'v'")],
)
def test_a_column_that_cannot_be_weights_is_named(column, message, weighted):
    with pytest.raises(sg.DataError, match=message):
        sg.train("rows.csv", "kind", model="nb", sample_weight=column)


def test_every_result_can_be_printed_for_a_document(weighted, capsys):
    assert run(["inspect", "plain.csv", "--format", "markdown"]) == 0
    assert capsys.readouterr().out == sg.inspect("plain.csv").to_markdown()


RESULTS = [
    x for x in map(sg.__getattr__, sg.__all__) if isinstance(x, type) and issubclass(x, Result)
]


@pytest.mark.parametrize("result", RESULTS)
def test_a_result_has_no_public_name_that_it_does_not_document(result):
    assigned = re.findall(r"\bself\.(\w+)", inspect.getsource(result))
    names = {*dir(result), *inspect.get_annotations(result), *assigned}
    headings = re.findall(r"(?m)^([\w, ]+) : ", inspect.getdoc(result))
    for name in names - set(", ".join(headings).split(", ")):
        member = getattr(result, name, None)
        is_code = isinstance(member, property | cached_property) or inspect.isfunction(member)
        assert name.startswith("_") or (is_code and member.__doc__), name
