"""The option ``monotone`` in train, compare and tune, and what train says of it."""

import json

import numpy as np
import pandas as pd
import pytest
from crossings.cases import onnx, semicolons
from monotone_support import GRADES, MONOTONE, assert_monotone, wavy_table

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.train import constraints

X, SCORE = wavy_table(0)
LOANS = X.assign(y=np.where(SCORE.median() < SCORE, "bad", "good"))
FLAG = ["--monotone", "income=down,debt=+1,opened=up,member=-1"]
FLAG += ["--monotone", "grade=" + "<".join(GRADES)]


def straight(seed, n_rows=600):
    """``noise`` has no effect, and ``dose`` rises only up to 0."""
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 4)))
    table.columns = ["size", "noise", "dose", "y"]
    return table.assign(y=table["y"] + table["size"])


def test_the_command_saves_a_model_that_obeys_for_the_named_class(tmp_path, capsys):
    source, path = semicolons(LOANS, tmp_path / "loans"), tmp_path / "model.sg"
    flags = ["--positive", "bad", "--effort", "quick", "--costs", "5,1", "--format", "json"]
    assert run(["train", str(source), "-o", str(path), "--jobs", "1", *FLAG, *flags]) == 0
    output = capsys.readouterr()
    facts, model = json.loads(output.out)["monotone"], sg.load(path)
    assert facts["positive"] == "bad"
    assert facts["cost"]["constrained"] == model.constraints_.cost.constrained
    assert "added its month" not in output.err
    assert_monotone(lambda rows: sg.predict(model, rows, probabilities=True)["p(bad)"], X)
    assert_monotone(lambda rows: model.predict(rows) == "bad", X)
    assert_monotone(lambda rows: 1 - onnx(model, rows, tmp_path), X, rounding=1e-9)


@pytest.mark.parametrize("text", ["income", "income=sideways", "=up", "a=up,a=down", "a=x<"])
def test_a_bad_flag_is_refused(text, capsys):
    assert run(["train", "none.csv", "--monotone", text]) == 2
    assert "--monotone" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["forest", "bagging(linear)", "aode+c45"])
def test_other_models_refuse(model):
    for call in (
        lambda: sg.train(LOANS, "y", model=model, monotone=MONOTONE),
        lambda: sg.compare([model], LOANS, "y", monotone=MONOTONE),
        lambda: sg.tune(model, LOANS, "y", monotone=MONOTONE),
    ):
        with pytest.raises(sg.OptionError, match="cannot honour --monotone"):
            call()


def test_every_fold_of_balanced_classes_is_held_to_the_same_class():
    table = pd.DataFrame({"x": np.arange(102.0), "y": np.repeat(["a", "b"], 51)})
    for positive, accuracy in [("b", 1.0), (None, 1.0), ("a", 0.5)]:
        found = sg.compare("logistic", table, "y", monotone={"x": 1}, positive=positive, cv=4)
        assert found.to_frame()["accuracy"].mean() == pytest.approx(accuracy, abs=0.05)


def test_the_winner_of_a_search_obeys():
    options = {"monotone": MONOTONE, "positive": "bad", "nested": False, "cv": 2}
    model = sg.tune("logistic", LOANS, "y", {"C": [0.1, 1]}, **options).best_model
    assert_monotone(lambda rows: model.predict_proba(rows)[:, 0], X)


def test_the_cost_is_that_of_training_without_constraints():
    table = straight(0)
    trained = sg.train(table, "y", model="linear", monotone={"size": -1})
    cost = trained.model.constraints_.cost
    assert cost.constrained == pytest.approx(trained.scores["rmse"])
    assert cost.free == pytest.approx(sg.train(table, "y", model="linear").scores["rmse"])
    assert 0 < cost.low < np.sqrt(2) - 1 < cost.high
    assert "The constraints cost some accuracy" in str(trained)


def test_a_large_table_gives_the_cost_of_a_sample(monkeypatch):
    monkeypatch.setattr(constraints, "_SAMPLE", 200)
    trained = sg.train(straight(0), "y", model="linear", monotone={"size": -1})
    assert trained.model.constraints_.cost.n_rows == 200
    assert "Both fits were smaller" in " ".join(str(trained).split())


@pytest.mark.parametrize(
    ("model", "loss"), [("linear", "squared"), ("auto(members=[boosting], effort=quick)", 0.8)]
)
def test_only_what_the_data_contradict_is_warned_of(model, loss, caplog):
    table = straight(1)
    table["y"] -= table["dose"].abs()
    monotone = {"size": 1, "noise": -1, "dose": 1}
    trained = sg.train(table, "y", model=model, loss=loss, monotone=monotone)
    assert trained.model.constraints_.contradicted == ("dose",)
    assert "the data contradict the constraint on 'dose'" in caplog.text


def test_a_rate_obeys_and_its_exposure_cannot_be_constrained():
    years = np.random.default_rng(0).uniform(0.1, 1, len(X))
    table = X.assign(years=years, y=np.floor(years * np.exp(SCORE / 2)))
    options = {"model": "linear", "exposure": "years"}
    trained = sg.train(table, "y", monotone=MONOTONE, **options)
    assert_monotone(lambda rows: trained.model.predict(rows.assign(years=0.5)), X)
    assert trained.model.constraints_.cost.constrained == pytest.approx(
        trained.scores["poisson_deviance"]
    )
    with pytest.raises(sg.OptionError, match="rise with the exposure anyway"):
        sg.train(table, "y", monotone={"years": -1}, **options)


def test_a_steep_line_through_a_curve_is_no_contradiction():
    table = straight(2, 3000)
    table["y"] += 5 * (table["dose"] > 0)
    trained = sg.train(table, "y", model="linear", monotone={"dose": 1})
    assert trained.model.constraints_.contradicted == ()


def test_a_related_feature_can_be_constrained_but_not_the_time_that_it_depends_on():
    random, start = np.random.default_rng(0), pd.Timestamp("2024")
    counts = random.poisson(3, 400)
    days = pd.to_timedelta(random.integers(0, 90, counts.sum()), "D")
    calls = pd.DataFrame({"who": np.arange(400).repeat(counts), "at": start + days})
    table = pd.DataFrame({"who": np.arange(400), "y": counts + random.normal(0, 0.3, 400)})
    table["day"] = start + pd.to_timedelta(100 + np.arange(400) // 10, "D")
    related = {"calls": sg.Related(calls, on="who", time="at")}
    options = {"model": "linear", "time": "day", "related": related}
    feature = sg.train(table, "y", **options).model.signature_.related.names[0]
    assert sg.train(table, "y", monotone={feature: 1}, **options).model.constraints_.names == [
        feature
    ]
    with pytest.raises(sg.OptionError, match="related tables depend on 'day'"):
        sg.train(table, "y", monotone={"day": 1}, **options)
