import numpy as np
import pandas as pd
import pytest
from support import mixed_table

import secondguess as sg
from secondguess.learners.forest import estimators as shared
from secondguess.learners.forest import ranking
from secondguess.learners.forest.trees import in_runs

X, y = mixed_table()


def forest(**options):
    return sg.RandomForestClassifier(**{"n_estimators": 100} | options)


@pytest.mark.parametrize("options", [{}, {"extra_trees": True}, {"voting": "hard"}])
def test_it_learns_a_mixed_table(options):
    assert forest(**options).fit(X, y).score(*mixed_table(seed=1)) > 0.8


def test_noisy_classes_get_smaller_trees_and_better_answers():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 3))
    noisy, intricate = X[:, 0] + random.normal(0, 1.5, 6000) > 0, np.sin(5 * X).prod(axis=1) > 0
    chosen, full = (forest(min_samples_split=x).fit(X[:2000], noisy[:2000]) for x in ["auto", 2])
    assert chosen.min_samples_split_ >= 32
    assert chosen.score(X[2000:], noisy[2000:]) > full.score(X[2000:], noisy[2000:]) + 0.01
    assert forest().fit(X, intricate).min_samples_split_ <= 4


@pytest.mark.parametrize("n_estimators", [1, 6, 7, 130])
def test_trial_trees_never_change_the_count(n_estimators):
    for classes in [y, X["member"]]:
        assert len(forest(n_estimators=n_estimators).fit(X, classes).trees_.sizes) == n_estimators


def test_a_column_of_hundreds_of_values_is_not_favoured_for_that():
    random = np.random.default_rng(0)
    signal = random.random(2000) < 0.5
    X = pd.DataFrame(
        {
            "signal": signal,
            "code": random.integers(400, size=2000).astype(str),
            "number": random.random(2000),
        }
    )
    y = signal ^ (random.random(2000) < 0.35)
    model = forest(max_features=None, oob_score=True).fit(X, y)
    assert {tree.splits[0, 0] for tree in in_runs(model.trees_, 1)} == {0}
    assert model.feature_importances_[0] > 0.5
    assert model.oob_importances_[0] > 5 * np.abs(model.oob_importances_[1:]).max()
    assert model.oob_score_ > 0.62


def test_the_out_of_bag_score_foretells_new_rows():
    model = forest(oob_score=True, min_samples_split=2).fit(*mixed_table(1000))
    assert model.oob_score_ == pytest.approx(model.score(*mixed_table(2000, seed=1)), abs=0.03)
    assert f"Out-of-bag accuracy: {model.oob_score_:.1%}" in model.describe()
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_importances_")


def test_hard_votes_are_whole_trees():
    votes = 10 * forest(n_estimators=10, voting="hard", max_depth=1).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(votes, votes.round())


@pytest.mark.parametrize(
    "options, most_splits",
    [
        ({"max_depth": 2}, 3),
        ({"min_samples_leaf": 70}, 1),
        ({"min_samples_split": 10**30}, 0),
        ({"max_samples": 4, "bootstrap": False}, 3),
    ],
)
def test_options_that_limit_a_tree(options, most_splits):
    model = forest(**options).fit(X, y)
    assert max(len(tree.splits) for tree in in_runs(model.trees_, 1)) == most_splits


@pytest.mark.parametrize("max_features, share", [(1, 0.1), (0.5, 0.5), ("sqrt", 0.3), (None, 1)])
def test_max_features_is_the_chance_of_trying_the_best_column(max_features, share):
    X = np.random.default_rng(0).random((50, 10))
    model = forest(n_estimators=600, max_depth=1, max_features=max_features).fit(X, X[:, 0] > 0.5)
    assert np.mean(model.trees_.splits[:, 0] == 0) == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_units_of_cells_and_weights_change_nothing(unit):
    scaled = X.assign(size=X["size"] * unit)
    found = forest().fit(scaled, y, np.full(len(y), unit)).predict_proba(scaled)
    np.testing.assert_array_equal(found, forest().fit(X, y).predict_proba(X))


def test_blocks_of_rows_and_runs_of_trees_change_nothing(monkeypatch):
    model = forest(n_jobs=2).fit(X, y)
    expected = model.predict_proba(X)
    monkeypatch.setattr(shared, "_ROWS_AT_ONCE", 70)
    monkeypatch.setattr(shared, "_TREES_AT_ONCE", 7)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_threads_give_identical_trees():
    X, y = mixed_table(6000)
    one, two = (forest(n_estimators=30, oob_score=True, n_jobs=n).fit(X, y) for n in [1, 2])
    assert all(map(np.array_equal, one.trees_, two.trees_))
    np.testing.assert_array_equal(one.oob_importances_, two.oob_importances_)


def test_columns_that_tell_nothing_give_the_class_shares():
    X = pd.DataFrame({"same": [1.0] * 50, "empty": np.nan, "word": "a"})
    model = forest(bootstrap=False).fit(X, np.arange(50) < 10)
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.8, 0.2]])
    assert not model.feature_importances_.any()


def test_the_layout_for_large_tables_gives_identical_trees(monkeypatch):
    expected = forest().fit(X, y).trees_
    monkeypatch.setattr(ranking, "_CACHE_BYTES", 0)
    assert all(map(np.array_equal, forest().fit(X, y).trees_, expected))
