import lightgbm
import numpy as np
import pytest

from secondguess.learners.boosted_trees.encodings import fit_target_encodings
from secondguess.learners.boosted_trees.estimator import BoostedTrees, BoostedTreesRegressor
from secondguess.learners.boosted_trees.tree_arrays import read_trees
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_arrays_score_as_lightgbm_does(n_classes):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(2000, 2)), random.integers(70, size=2000)])
    y = ((X[:, 0] > 0) + (X[:, 1] > 1) + (X[:, 2] % 9 == 2)) % n_classes
    X[random.random(2000) < 0.1, 0] = np.nan
    settings = {"objective": "multiclass", "num_class": n_classes, "max_cat_to_onehot": 99}
    rows = lightgbm.Dataset(X, y, categorical_feature=[2])
    booster = lightgbm.train(settings | {"verbosity": -1, "num_threads": 1}, rows, 20)
    X[random.random(X.shape) < 0.1] = np.nan
    trees = read_trees(booster.model_to_string(), np.ones(3), n_classes)
    assert trees._is_sound() and (trees.bounds[:, 0] >= 32).any()
    np.testing.assert_allclose(trees.scores(X), booster.predict(X, raw_score=True), atol=1e-12)


def test_cells_on_a_threshold_and_trees_of_many_leaves_score_as_in_lightgbm():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 2)), random.integers(2, size=3000)
    settings = {"objective": "binary", "num_leaves": 200, "min_data_in_leaf": 2, "verbosity": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(X, y), 3)
    trees = read_trees(booster.model_to_string(), np.ones(2), 1)
    X = random.choice(trees.bounds[np.isfinite(trees.bounds[:, 1]), 1], X.shape)
    assert np.diff(trees.roots).min() > 256
    np.testing.assert_allclose(trees.scores(X)[:, 0], booster.predict(X, raw_score=True))


def test_a_rows_own_label_is_not_in_its_statistics():
    examples = label_table(encode(np.zeros((1000, 1))), np.arange(1000) % 2)
    keys, truths = np.arange(1000), np.c_[examples.y == 1]
    [(encoding, held_out)] = fit_target_encodings(
        [keys], examples, truths, np.random.default_rng(0)
    )
    assert not held_out.any() and not encoding.of(np.array([-5, 2000])).any()


def test_a_cell_of_fewer_than_three_rows_is_not_kept():
    keys, y = np.array([0, 1, 1, 2, 2, 2]), np.array([0, 0, 0, 1, 1, 1])
    examples = label_table(encode(np.zeros((6, 1))), y)
    [(encoding, _)] = fit_target_encodings([keys], examples, np.c_[y], np.random.default_rng(0))
    assert not np.isin([0, 1], encoding.keys).any()
    np.testing.assert_allclose(encoding.of(np.arange(3)), [[0, 0], [0, 0], [2.7, 1.35 / 12.7]])


def test_boosting_finds_a_crossing_that_neither_column_shows():
    random = np.random.default_rng(0)
    codes = random.integers(25, size=(9000, 3))
    y = random.integers(2, size=(25, 25))[codes[:, 0], codes[:, 2]] ^ (random.random(9000) < 0.1)
    X = np.char.add("v", codes.astype(str)).astype(object)
    model = BoostedTrees().fit(X[:7000], y[:7000])
    assert {axis.column for axis in model.crossings_[0].axes} == {0, 2}
    assert model.score(X[7000:], y[7000:]) > 0.87
    assert BoostedTrees().fit(X, random.permutation(y)).crossings_ == []


def test_random_thresholds_tell_the_two_highest_values_apart():
    X = np.tile([[0.0], [1.0], [2.0]], (40, 1))
    model = BoostedTrees(extra_trees=True, learning_rate=0.5, leaf_rows=5).fit(X, X[:, 0] == 2)
    assert model.predict(X[:3]).tolist() == [False, False, True]


@pytest.mark.parametrize(("noise", "is_deeper"), [(0.0, True), (30.0, False)])
def test_deeper_trees_are_taken_only_where_they_win(noise, is_deeper):
    random = np.random.default_rng(0)
    X = random.integers(2, size=(600, 4)).astype(float)
    y = X[:, 0] + 3 * X.prod(axis=1) + noise * random.normal(size=600)
    model = BoostedTreesRegressor(n_leaves=2, column_share=1.0, try_deeper=True).fit(X, y)
    trees = model.models_[0].trees
    assert (len(trees.links) > 3 * len(trees.roots)) == is_deeper
