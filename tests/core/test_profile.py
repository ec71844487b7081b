import zipfile

import numpy as np
import pandas as pd
import pytest
from storage.specimens import messy_table
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators import profile as profiles


def test_the_model_answers_the_sample_as_it_answers_the_rows():
    X, y = messy_table(300)
    X["note"] = X["note"] + np.where(y == y.iloc[0], " 好棒 splendid", " 差 dreadful")
    model = sg.train(X, y, model="logistic").model
    sample = model.profile_.sample
    assert "splendid" in " ".join(sample.schema[X.columns.get_loc("note")].values)
    np.testing.assert_allclose(
        model._for_user(model._outputs_encoded(sample)), model.predict_proba(X)
    )


def test_a_file_holds_no_identifier_and_no_free_text(tmp_path):
    X, y = messy_table()
    X["note"] = [
        f"{note} signed Writer{'abc'[row % 3] * row}" for row, note in enumerate(X["note"])
    ]
    sg.train(X, y, model="nb", output=tmp_path / "model.sg")
    stored = zipfile.ZipFile(tmp_path / "model.sg").read("objects.json").decode()
    assert X["id"][7] not in stored
    assert "writerb" not in stored.lower()
    assert np.isnan(
        sg.load(tmp_path / "model.sg").profile_.sample.cells[:, X.columns == "id"]
    ).all()


def test_the_sample_is_bounded_and_seeded_and_the_summaries_cover_all_rows(monkeypatch):
    monkeypatch.setattr(profiles, "MAX_ROWS", 250)
    X = pd.DataFrame({"n": np.arange(1000.0), "kind": ["a", "b", "b", None] * 250})
    first, second = (sg.NaiveBayesClassifier().fit(X, X["n"] % 2).profile_ for _ in range(2))
    numbers = first.sample.cells[:, 0]
    assert (len(numbers), first.n_rows) == (250, 1000)
    assert (np.diff(numbers) > 0).all()
    np.testing.assert_array_equal(first.y, numbers % 2)
    np.testing.assert_array_equal(numbers, second.sample.cells[:, 0])
    n, kind = first.summaries
    assert (n.low, n.high, n.missing_share) == (0, 999, 0)
    assert (kind.counts.tolist(), kind.missing_share) == ([250, 500], 0.25)


def test_rows_of_no_weight_are_left_out():
    X = pd.DataFrame({"n": np.arange(20.0)})
    profile = sg.NaiveBayesClassifier().fit(X, X["n"] % 2, X["n"] < 10).profile_
    assert (len(profile.sample), profile.summaries[0].high) == (10, 9)


def test_auto_keeps_its_out_of_fold_probabilities_and_its_members_keep_nothing():
    model = sg.AutoClassifier().fit(*mixed_table(80))
    profile = model.profile_
    right = profile.held_out.argmax(axis=1) == profile.y
    assert right.mean() == pytest.approx(model.expected_accuracy_)
    assert model.ensemble_.profile_ is None
    assert model.ensemble_.assorter_.profile_ is None
