"""Reasons name a text's words, and the profile's outlines are predicted as real texts are."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from text_support import SCRIPTS, TEAMS, of_target, requests, require_encoder, trained

import secondguess as sg
from secondguess.core.estimators.prepared import behind_preparer
from secondguess.workflows.explain.words import _of_ngrams
from secondguess.workflows.serve.bodies import Options
from secondguess.workflows.serve.predictor import Predictor


def first_phrase(reason):
    return reason.split("'")[1]


def topics_of(rows, script="english"):
    return [SCRIPTS[script][0][TEAMS.index(team)] for team in rows["team"]]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_reason_names_the_word_that_gives_the_topic(script):
    rows = requests(30, 1, script)
    found = sg.predict(trained("team", script), rows[["note", "age"]], reasons=1)["reason 1"]
    assert found.str.startswith("note has ").all()
    for reason, topic in zip(found, topics_of(rows, script), strict=True):
        assert topic in first_phrase(reason)
        assert len(first_phrase(reason)) <= len(topic) + 8


def test_every_door_gives_the_same_words(tmp_path):
    model, X = trained("team"), requests(20, 1)[["note", "age"]]
    sg.save(model, path := tmp_path / "m.sg")
    expected = sg.predict(model, X, reasons=1)["reason 1"].tolist()
    assert sg.explain(path, X).reasons(1)["reason 1"].tolist() == expected
    served = Predictor(sg.load(path)).predict(X.to_dict("records"), Options(reasons=1))
    assert [row.output["reason 1"] for row in served] == expected
    report = " ".join(str(sg.explain(model, X, row=3)).split())
    assert f"because {expected[2]}." in report
    assert X["note"][2] not in report


def test_the_words_shares_add_up_to_the_score():
    (scores,), texts = trained("urgent").preparer_.scores_[0], ["refund refunds my refund", "why"]
    totals = np.zeros(2)
    for row, _, share in _of_ngrams(scores, scores.reader, texts, np.ones((2, 1))):
        totals[row] += share
    np.testing.assert_allclose(totals - scores.offsets[0], scores.apply(texts)[:, 0], atol=1e-4)


def test_words_follow_the_class_asked_for_and_the_way_a_number_moves():
    X = pd.DataFrame({"note": ["please help with my refund", "why my password again"], "age": 40})
    for label, row, word in [("yes", 0, "refund"), ("no", 1, "password")]:
        found = sg.predict(trained("urgent"), X, reasons=1, positive=label)["reason 1"]
        assert word in first_phrase(found[row])
    up, down = sg.predict(trained("hours"), X, reasons=1)["reason 1"]
    assert "refund" in first_phrase(up) and "(+" in up
    assert "password" in first_phrase(down) and "(-" in down


def test_the_leading_words_of_a_table():
    rows = requests(200, 1)
    found = sg.explain(trained("team"), of_target(rows, "team"))
    leading = found.words.groupby("class")["words"].first()
    assert leading[TEAMS].tolist() == SCRIPTS["english"][0]
    assert "The words that matter most" in str(found)
    words = sg.explain(trained("urgent"), rows[["note", "age"]]).words.set_index("words")
    assert words["share"]["refund"] > 0 > words["share"]["password"]


def test_odd_texts_get_reasons_too():
    notes = [None, "", "?!", "🙂", "zzz qqq", "refund " * 5000, "x" * 30_000]
    found = sg.predict(trained("team"), pd.DataFrame({"note": notes, "age": 40}), reasons=2)
    assert found["reason 1"][4] == "note has few telling words"
    assert found[["reason 1", "reason 2"]].stack().str.len().max() < 150


def test_a_group_of_reasons_hides_the_words():
    X = requests(5, 1)[["note", "age"]]
    found = sg.predict(trained("team"), X, reasons=1, reason_groups={"What was asked": "note"})
    assert set(found["reason 1"]) == {"What was asked"}


def test_another_librarys_model_is_asked_without_each_word():
    rows, new = requests(300, 0), requests(10, 1)
    reader = make_column_transformer((TfidfVectorizer(), "note"))
    model = make_pipeline(reader, LogisticRegression()).fit(rows[["note"]], rows["team"])
    found = sg.predict(model, new[["note"]], reasons=1, reference=rows[["note"]])["reason 1"]
    assert all(x in first_phrase(y) for x, y in zip(topics_of(new), found, strict=True))


def test_an_embedding_names_a_word_that_training_never_had():
    require_encoder()
    notes = ["please help with my reimbursement today", "help with the login again"]
    found = sg.predict(
        trained("team", embed=True), pd.DataFrame({"note": notes, "age": 40}), reasons=1
    )
    assert found["prediction"].tolist() == ["billing", "accounts"]
    assert list(map(first_phrase, found["reason 1"])) == ["reimbursement", "login"]


@pytest.mark.parametrize("target", ["urgent", "hours"])
def test_effects_from_the_file_alone_are_those_against_real_rows(target, tmp_path):
    """With so few informative words kept, the outlines alone would be predicted quite otherwise."""
    rows, X = of_target(requests(600, 0), target), requests(40, 1)[["note", "age"]]
    learner = sg.LinearRegressor() if target == "hours" else sg.LogisticClassifier()
    model = behind_preparer(learner, sg.TablePreparer(max_words=1))
    model.fit(rows[["note", "age"]], rows[target])
    sg.save(model, path := tmp_path / "m.sg")
    own, real = sg.explain(path, X), sg.explain(path, X, reference=rows[["note", "age"]])
    # Each is against 100 rows, which leaves some noise.
    assert (own.effects - real.effects).abs().mean().max() < 0.35 * real.effects.abs().mean().min()


def test_the_profile_holds_no_word_of_few_rows_or_of_one_person(tmp_path):
    rows = of_target(requests(600, 0), "team").assign(who=np.arange(600) // 12)
    rows.loc[rows["who"] == 3, "note"] += " zebulon"
    rows.loc[::100, "note"] += " quixote"
    model = sg.train(rows, "team", model="logistic", groups="who", n_jobs=1).model
    (text,) = model.profile_.texts
    assert "refund" in text.counts.words
    assert not {"zebulon", "quixote"} & set(text.counts.words)
    assert np.bincount(text.blocks).mean() >= 5 * 12
