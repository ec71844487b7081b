"""Reasons for the positive class, in the user's words, through every door that gives reasons."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.explain.reasons import ReasonOptions
from secondguess.workflows.mlflow import _load_pyfunc
from secondguess.workflows.serve.bodies import read_options
from secondguess.workflows.serve.predictor import Predictor


def households(n_rows, seed, shift=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {name: random.normal(size=n_rows).round(3) for name in ("spend_1m", "spend_3m", "age")}
        | {"calls": random.normal(size=n_rows).round(3), "month": random.integers(0, 12, n_rows)}
    )
    score = table @ [-0.6, -0.6, 1, 0.8, 0.25] - 4.5 + shift
    return table.assign(leaves=np.where(random.logistic(size=n_rows) < score, "yes", "no"))


OLD, NEW = households(2000, 0), households(40, 1)
FALLEN = "Spending <b>has</b> fallen, by >= a third"
WORDING = {"reason_groups": {FALLEN: "spend_*"}, "not_reasons": "AGE"}
FLAGS = ["--reason-groups", f"{FALLEN}=spend_1m, spend_3m", "--not-reasons", "age"]


@pytest.fixture(scope="module")
def model():
    return sg.train(OLD, "leaves", model="logistic", time="month").model


@pytest.fixture(scope="module")
def worded():
    return sg.train(OLD, "leaves", model="logistic", time="month", **WORDING).model


@pytest.fixture(scope="module")
def expected(model):
    """From the effects on the log-odds, which a row's effects on the probability rescale."""
    explained = sg.explain(model, NEW.drop(columns="leaves"), positive="yes")
    start, moved = explained.baseline, explained.effects.sum(axis=1)
    effects = explained.effects.mul((expit(start + moved) - expit(start)) / moved, axis=0)
    found = []
    for (_, row), calls in zip(effects.iterrows(), NEW["calls"], strict=True):
        sizes = {FALLEN: row["spend_1m"] + row["spend_3m"], f"calls is {calls:g}": row["calls"]}
        found.append(max(sizes, key=sizes.get) if max(sizes.values()) >= 0.0005 else None)
    assert {FALLEN, None} < set(found)
    return found


def first_reasons(frame):
    return [None if pd.isna(x) else x for x in frame.sort_index()["reason 1"]]


def served(model, query, wording=None):
    rows = json.loads(NEW.to_json(orient="records"))
    found = Predictor(model, wording=wording).predict(rows, read_options(query, {}))
    return pd.DataFrame([row.output for row in found])


def test_a_ranked_list_gives_reasons_for_the_risk_where_the_prediction_is_to_stay(model):
    row = {"spend_1m": 3, "spend_3m": 0, "age": 0, "calls": 1, "month": 11}
    assert sg.predict(model, row, reasons=1).loc[0].tolist()[::2] == ["no", "spend_1m is 3"]
    found = sg.predict(model, row, reasons=1, rank=True).loc[0]
    assert found[["prediction", "reason 1"]].tolist() == ["no", "calls is 1"]


def test_options_hold_at_every_door(model, expected, tmp_path, capsys):
    assert first_reasons(sg.predict(model, NEW, rank=True, reasons=1, **WORDING)) == expected
    assert first_reasons(sg.explain(model, NEW, positive="yes", **WORDING).reasons()) == expected
    query = [("reasons", "1"), ("positive", "yes")]
    assert first_reasons(served(model, query, ReasonOptions(*WORDING.values()))) == expected
    sg.save(model, path := tmp_path / "model.sg")
    NEW.to_csv(file := tmp_path / "new.csv", index=False)
    assert run(["predict", str(path), str(file), "--reasons=1", "--positive=yes", *FLAGS]) == 0
    assert first_reasons(pd.read_csv(io.StringIO(capsys.readouterr().out))) == expected


def test_a_model_remembers_them_at_every_door(worded, expected, tmp_path):
    sg.save(worded, path := tmp_path / "model.sg")
    asked = {"reasons": 1, "positive": "yes"}
    found = sg.predict(path, NEW, **asked)
    assert first_reasons(found) == expected
    assert first_reasons(sg.explain(path, NEW, positive="yes").reasons()) == expected
    assert first_reasons(_load_pyfunc(str(path)).predict(NEW, asked)) == expected
    reply = served(sg.load(path), [("reasons", "1"), ("positive", "yes")])
    assert first_reasons(reply) == expected
    assert reply["p(yes)"].tolist() == found["p(yes)"].tolist()


def test_a_correction_inherits_them(worded):
    fixed = sg.correct(worded, households(600, 2, shift=2), "leaves", effort="quick").model
    found = sg.predict(fixed, NEW, rank=True, reasons=5).filter(like="reason").stack().dropna()
    assert {x if x == FALLEN else x.split()[0] for x in found} == {FALLEN, "calls"}


def test_what_a_model_withholds_stays_withheld(worded):
    found = sg.predict(worded, NEW, reasons=5, not_reasons="calls", reason_groups={"Old": "age"})
    columns = {x.split()[0] for x in found.filter(like="reason").stack().dropna()}
    assert columns == {"spend_1m", "spend_3m"}


def test_one_row_is_explained_by_a_reason_that_may_be_given(worded):
    row = pd.DataFrame([{"spend_1m": -0.5, "spend_3m": -0.5, "age": 1.5, "calls": 0, "month": 5}])
    assert "'no'" in (text := sg.explain(worded, row, row=1, positive="yes")._document().finding)
    assert "The chief reason for 'yes'" in text and text.endswith(f"{FALLEN!r}.")
    text = sg.explain(worded, row.assign(age=5), row=1)._document().finding
    assert text.endswith(f"above all because of {FALLEN!r}.")


def test_the_time_is_a_reason_only_where_a_group_names_it(model):
    row = {"spend_1m": 0, "spend_3m": 0, "age": 0.3, "calls": 0, "month": 11}
    assert sg.predict(model, row, rank=True, reasons=1)["reason 1"][0] == "age is 0.3"
    found = sg.predict(model, row, rank=True, reasons=1, reason_groups={"The season": "month"})
    assert found["reason 1"][0] == "The season"


def test_ranked_numbers_get_what_raises_them_but_not_the_exposure():
    random = np.random.default_rng(0)
    X = OLD[["age", "calls"]].assign(years=random.uniform(0.1, 3, len(OLD)))
    y = random.poisson(X["years"] * np.exp(0.5 * X["age"] + 0.3 * X["calls"]))
    fitted = sg.train(X, y, model="linear", exposure="years").model
    row = {"age": -2, "calls": 1, "years": 3}
    either_way = sg.predict(fitted, row, reasons=3).filter(like="reason").loc[0]
    assert [x.split()[0] for x in either_way] == ["age", "calls"]
    ranked = sg.predict(fitted, row, reasons=3, rank=True).loc[0]
    assert ranked["reason 1"].startswith("calls is 1 (+") and pd.isna(ranked["reason 2"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"not_reasons": "agee"}, "--not-reasons names.*Did you mean 'age'"),
        ({"not_reasons": "*"}, "leaves no column"),
        ({"reason_groups": {"A": "income_*"}}, "no column 'income_"),
        ({"reason_groups": {"A": "age", "B": ["calls", "age"]}}, "'age' under both 'A' and 'B'"),
        ({"reason_groups": ["age"]}, "or a dict"),
        ({"reason_groups": {" ": "age"}}, "or a dict"),
        ({"not_reasons": "age", "reasons": None}, "Add --reasons"),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises((sg.OptionError, sg.DataError), match=message):
        sg.predict(model, NEW, **{"reasons": 1} | options)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"positive": "yes"}, "Add reasons"), ({"positive": ["yes"], "reasons": 1}, "the classes")],
)
def test_bad_requests(given, message):
    with pytest.raises(sg.OptionError, match=message):
        read_options([], given)
