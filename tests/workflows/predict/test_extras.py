"""Reasons, sets and abstention, in ``predict`` and as ``evaluate`` checks them."""

import io

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.cli.main import run


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "contract": random.choice(["Month-to-month", "Two year"], n_rows),
            "calls": random.normal(3, 1, n_rows).round(3),
            "noise": random.random(n_rows).round(3),
        }
    )
    score = 2 * (table["contract"] == "Month-to-month") + 1.5 * table["calls"] - 7.5
    return table.assign(leaves=np.where(random.logistic(size=n_rows) < score, "yes", "no"))


OLD, NEW = customers(4000, 0), customers(8000, 1)


@pytest.fixture(scope="module")
def model():
    return sg.train(OLD, "leaves", model="logistic").model


def holds(found, truth):
    return np.array([y in x.split(" | ") for x, y in zip(found["set"], truth, strict=True)])


def test_reasons_are_for_the_answer_that_is_given(model):
    row = pd.DataFrame({"contract": ["Month-to-month"], "calls": [2.8], "noise": [0.5]})
    eager = sg.train(OLD, "leaves", model="logistic", threshold=0.15).model
    shown = ["prediction", "reason 1"]
    assert sg.predict(model, row, reasons=1).loc[0, shown].tolist() == ["no", "calls is 2.8"]
    found = sg.predict(eager, row, reasons=2).loc[0]
    assert found[shown].tolist() == ["yes", "contract is Month-to-month"]
    assert pd.isna(found["reason 2"])


def test_a_missing_value_can_be_a_reason():
    table = OLD[:300].assign(calls=OLD["calls"].where(OLD["leaves"] == "no"))
    model = sg.LogisticClassifier().fit(table.drop(columns="leaves"), table["leaves"])
    found = sg.predict(model, table.query("leaves == 'yes'"), reasons=1)
    assert set(found["reason 1"]) == {"calls is missing"}


def test_a_file_in_batches_gives_what_a_frame_does(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = sg.train(OLD, "leaves", model="c45", output="m.sg").model
    NEW.to_csv("new.csv", index=False)
    monkeypatch.setattr("secondguess.io.sources.PIECE_SIZE", 50_000)
    flags = ["--reasons", "2", "--coverage", "90%", "--abstain", "0.1"]
    assert run(["predict", "m.sg", "new.csv", *flags]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    whole = sg.predict(model, NEW, reasons=2, coverage=0.9, abstain=0.1)
    assert printed.to_csv() == whole.to_csv()
    pd.testing.assert_frame_equal(sg.explain(model, NEW[:9]).reasons(2), whole.iloc[:9, -2:])


@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_sets_hold_each_class_as_often_as_asked(model, coverage):
    found = sg.predict(model, NEW, coverage=coverage)
    by_class = pd.Series(holds(found, NEW["leaves"])).groupby(NEW["leaves"]).mean()
    assert list(by_class) == pytest.approx([coverage] * 2, abs=0.03)
    checked = sg.evaluate(model, NEW, coverage=coverage).sets
    assert list(checked["coverage"][1:]) == pytest.approx(list(by_class))
    assert checked["size"][0] == pytest.approx(found["set size"].mean())


def test_auto_keeps_what_sets_need_from_a_plain_fit():
    model = sg.AutoClassifier(cv=2).fit(OLD[:400].drop(columns="leaves"), OLD["leaves"][:400])
    found = sg.predict(model, NEW[:2000], coverage=0.9)
    assert holds(found, NEW["leaves"][:2000]).mean() == pytest.approx(0.9, abs=0.04)


def test_a_class_with_too_few_rows_is_in_every_set(caplog):
    table = OLD[:300].assign(leaves=["rare"] * 5 + list(OLD["leaves"][5:300]))
    found = sg.predict(sg.train(table, "leaves", model="nb").model, NEW[:50], coverage=0.9)
    assert found["set"].str.contains("rare").all() and "Every set holds 'rare'" in caplog.text


def test_sets_hold_for_new_groups():
    def visits(seed):
        people = customers(600, seed).assign(person=range(600))
        table = people.loc[people.index.repeat(4)].reset_index(drop=True)
        return table.assign(noise=table["noise"] + np.random.default_rng(seed).random(2400) / 1e4)

    forest = "forest(n_estimators=40, min_samples_split=2)"
    covered = [
        holds(sg.predict(trained.model, visits(3), coverage=0.8), visits(3)["leaves"]).mean()
        for trained in [
            sg.train(visits(2), "leaves", model=forest, groups="person", n_jobs=1),
            sg.train(visits(2), "leaves", model=forest, drop="person", n_jobs=1),
        ]
    ]
    assert covered[0] > 0.76 > covered[1]


@pytest.mark.parametrize("text", ["nb", "auto", "nb+c45", "stack(nb, c45)"])
def test_rows_that_no_fold_in_time_tested_are_not_used(text):
    model = sg.train(OLD[:120], "leaves", model=text, time=True, profile="rows").model
    held_out = model.profile_.held_out
    assert not held_out[:10].any() and held_out[-60:].any(axis=1).all()


def test_the_rest_meet_the_error_rate(model):
    found = sg.predict(model, NEW, abstain=0.05)
    is_wrong = found["prediction"] != NEW["leaves"]
    assert is_wrong.mean() > 0.1 and 0.035 < is_wrong[~found["abstain"]].mean() <= 0.05
    evaluation = sg.evaluate(model, NEW, abstain=0.05)
    trade = evaluation.abstention
    (asked,) = trade.query("target == 0.05").itertuples()
    assert asked.passed == pytest.approx(found["abstain"].mean())
    assert asked.error == pytest.approx(is_wrong[~found["abstain"]].mean())
    assert trade["error"][0] == pytest.approx(is_wrong.mean())
    assert "by --abstain 0.05" in repr(evaluation)


def test_a_rate_that_needs_no_abstention_and_one_out_of_reach(model, caplog):
    assert not sg.predict(model, NEW, abstain=0.3)["abstain"].any()
    assert sg.predict(model, NEW, abstain=0.0001)["abstain"].all()
    assert "Warning: every row is marked" in caplog.text


def test_a_plain_fit_takes_labelled_rows_as_its_reference():
    model = sg.NaiveBayesClassifier().fit(OLD.drop(columns="leaves"), OLD["leaves"])
    with pytest.raises(sg.OptionError, match="--reference"):
        sg.predict(model, NEW, coverage=0.9)
    with pytest.raises(sg.DataError, match="trained on about 100% of the reference"):
        sg.predict(model, NEW, coverage=0.9, reference=OLD)
    found = sg.predict(model, NEW, coverage=0.9, reference=customers(2000, 5))
    assert holds(found, NEW["leaves"]).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"coverage": 90}, "such as 0.9 or 90%"),
        ({"abstain": True}, "between 0 and 1"),
        ({"reasons": 0}, "at least 1"),
        ({"samples": 9}, "Add --reasons"),
        ({"reference": OLD}, "Add one of them"),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises(sg.OptionError, match=message):
        sg.predict(model, NEW, **options)
