import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree
from scipy.stats import ks_2samp
from storage.specimens import messy_table
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators import profile as profiles
from secondguess.core.estimators.profile import row_hashes


def test_the_model_predicts_for_kept_rows_about_as_for_new_ones():
    X, y = messy_table(300)
    X["note"] = X["note"] + np.where(y == y.iloc[0], " 好棒 splendid", " 差 dreadful")
    model = sg.train(X, y, model="logistic", profile="rows").model
    sample = model.profile_.scored_sample
    assert "splendid" in " ".join(sample.schema[X.columns.get_loc("note")].values)
    kept, real = model._for_user(model._outputs_encoded(sample)), model.predict_proba(X)
    assert np.abs(kept - real).mean() < 0.03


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
    X = pd.DataFrame({"n": np.arange(1000.0) + 3, "kind": ["a", "b", "b", None] * 250})
    first, second = (sg.NaiveBayesClassifier().fit(X, X["n"] % 2).profile_ for _ in range(2))
    numbers = first.sample.cells[:, 0]
    assert (len(numbers), first.n_rows) == (250, 1000)
    assert (np.diff(numbers) >= 0).all()
    np.testing.assert_array_equal(numbers, second.sample.cells[:, 0])
    n, kind = first.summaries
    assert (n.low, n.high, n.missing_share) == (0, 1100, 0)
    assert (kind.counts.tolist(), kind.missing_share) == ([250, 500], 0.25)


def test_synthetic_rows_keep_distributions_and_relations():
    random = np.random.default_rng(0)
    a, kind = random.lognormal(size=2000), random.choice(["x", "y", "z"], 2000)
    X = pd.DataFrame({"a": a, "b": np.log(a) ** 2 + random.normal(0, 0.2, 2000), "kind": kind})
    X["count"] = random.poisson(np.where(kind == "x", 1, 9))
    X["c"], X["d"] = random.normal(size=(2, 2000))
    made = sg.NaiveBayesClassifier().fit(X, a > 1).profile_.sample.to_frame()
    for name in ("a", "b", "count"):
        assert ks_2samp(made[name], X[name]).statistic < 0.02
    assert (made["count"] % 1 == 0).all()
    assert (np.log(made["a"]) ** 2).corr(made["b"], method="spearman") > 0.7
    assert made["count"][made["kind"] == "x"].mean() == pytest.approx(1, abs=0.2)


def test_no_synthetic_row_is_close_to_a_row_that_stands_apart_in_a_dense_table():
    X = np.random.default_rng(0).normal(size=(1500, 3))
    made = sg.NaiveBayesClassifier().fit(X, X[:, 0] > 0).profile_.sample.cells
    real, made = X / np.ptp(X, axis=0), made / np.ptp(X, axis=0)
    apart = real[KDTree(real).query(real, [2], p=np.inf)[0][:, 0] > 0.03]
    assert len(apart) > 100
    assert KDTree(made).query(apart, p=np.inf)[0].min() >= 0.03


def test_no_synthetic_row_is_a_real_one_even_of_categories():
    X = pd.DataFrame(np.random.default_rng(0).choice(list("abcd"), (1500, 7))).add_prefix("c")
    made = sg.NaiveBayesClassifier().fit(X, X["c0"]).profile_.sample.to_frame()
    assert made.merge(X).empty


@pytest.mark.parametrize("n_rows", [20, 1000, 100_000])
def test_the_fingerprint_knows_a_table_but_no_single_row(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows + 4000, 3))
    model = sg.NaiveBayesClassifier().fit(X[:n_rows], np.arange(n_rows) % 2)
    sketch, hashes = model.fingerprint_, row_hashes(model._encode(X))
    assert sketch.overlap(hashes[: min(n_rows, 500)]) == pytest.approx(1)
    assert sketch.overlap(hashes[n_rows:]) == sketch.overlap(hashes[:3]) == 0
    strangers = hashes[n_rows:][hashes[n_rows:] <= sketch.limit]
    assert np.isin(strangers % np.uint64(sketch.n_buckets), sketch.buckets).mean() > 0.15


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
