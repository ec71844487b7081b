import lightgbm
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from support import mixed_table

from secondguess.core.crossfit import deal_folds, fit_with_held_out
from secondguess.ensembles.auto.pooling import Evidence, fit_sharpening, fit_weights
from secondguess.learners.boosted_trees.classifier import BoostedTrees
from secondguess.learners.boosted_trees.target_encoding import fit_leanings
from secondguess.learners.boosted_trees.tree_arrays import read_trees
from secondguess.learners.coordinates import fit_coordinates
from secondguess.learners.discriminant import Discriminant
from secondguess.learners.laplace import LaplaceRidge
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def examples_of(X, y):
    return label_table(encode(X), y)


def test_ranks_follow_scipys():
    numbers = np.random.default_rng(0).lognormal(size=(1000, 1))
    table = encode(numbers)
    ranked = fit_coordinates(table, np.ones(1000)).ranked(table).cells[:, 0]
    expected = (stats.rankdata(numbers) / 1000 - 0.5) * np.sqrt(12)
    np.testing.assert_allclose(ranked, expected, atol=0.05)


def test_the_kernels_folds_equal_kernel_ridge_fitted_on_each():
    X, y = mixed_table(150)
    examples = examples_of(X[["size", "noise", "member"]].fillna(9), y)
    folds = deal_folds(examples.y, 5, 0)
    model, held_out = fit_with_held_out(LaplaceRidge(), examples, folds)
    points, held = model._points(examples.table), folds == 2
    similarities = np.exp(-cdist(points, points, "cityblock") / model.scale_)
    truths = np.eye(3)[examples.y[~held]]
    prior = truths.mean(axis=0)
    ridge = KernelRidge(alpha=0.3, kernel="precomputed")
    ridge.fit(similarities[~held][:, ~held], truths - prior)
    expected = softmax(4 * (ridge.predict(similarities[held][:, ~held]) + prior), axis=1)
    np.testing.assert_allclose(held_out[held], expected, atol=1e-3)


def test_the_linear_discriminant_answers_as_scikit_learns():
    random = np.random.default_rng(0)
    y = random.integers(3, size=3000)
    X = (random.normal(size=(3000, 4)) + np.eye(4)[y]) @ random.normal(size=(4, 4))
    ours, theirs = Discriminant().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    assert (ours.predict(X) == theirs.predict(X)).mean() > 0.93


def test_only_the_quadratic_discriminant_tells_classes_by_their_spread():
    random = np.random.default_rng(0)
    y = random.integers(2, size=1000)
    X = random.normal(size=(1000, 4)) * (1 + 3 * y[:, None])
    linear, quadratic = (Discriminant(quadratic=q).fit(X, y).score(X, y) for q in (False, True))
    assert linear < 0.65 < 0.9 < quadratic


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


def test_a_rows_own_label_is_not_in_its_statistics():
    examples = examples_of(np.zeros((1000, 1)), np.arange(1000) % 2)
    keys, classes = np.arange(1000), np.array([1])
    leanings, held_out = fit_leanings(keys, examples, classes, np.random.default_rng(0))
    assert not held_out.any() and not leanings.of(np.array([-5, 2000])).any()
    np.testing.assert_allclose(leanings.of(keys[:2]), [[0.9, -0.45 / 10.9], [0.9, 0.45 / 10.9]])


def test_boosting_finds_a_crossing_that_neither_column_shows():
    random = np.random.default_rng(0)
    codes = random.integers(25, size=(9000, 3))
    y = random.integers(2, size=(25, 25))[codes[:, 0], codes[:, 2]] ^ (random.random(9000) < 0.1)
    X = np.char.add("v", codes.astype(str)).astype(object)
    model = BoostedTrees().fit(X[:7000], y[:7000])
    assert {axis.column for axis in model.crossings_[0].axes} == {0, 2}
    assert model.score(X[7000:], y[7000:]) > 0.87
    assert BoostedTrees().fit(X, random.permutation(y)).crossings_ == []


def test_sharpening_undoes_a_known_power():
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(3), 20_000)
    y = (random.random((20_000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    timid = truth**0.4 / (truth**0.4).sum(axis=1, keepdims=True)
    power = fit_sharpening(timid, Evidence(y, np.ones(20_000)), 1e-12).power
    assert power == pytest.approx(2.5, abs=0.1)


def test_weights_minimise_the_penalised_squared_error():
    random = np.random.default_rng(0)
    y = random.integers(3, size=200)
    skills = np.array([2.0, 1.5, -2.0])[:, None, None]
    of_members = softmax(skills * np.eye(3)[y] + 2 * random.normal(size=(3, 200, 3)), axis=2)

    def error(weights):
        mean = np.tensordot(weights, of_members, 1)
        return ((mean - np.eye(3)[y]) ** 2).sum() + 4 * ((weights - 1 / 3) ** 2).sum()

    on_simplex = {
        "bounds": [(0, 1)] * 3,
        "constraints": {"type": "eq", "fun": lambda w: sum(w) - 1},
    }
    expected = optimize.minimize(error, np.full(3, 1 / 3), **on_simplex).x
    weights = fit_weights(of_members, Evidence(y, np.ones(200)))
    np.testing.assert_allclose(weights, expected, atol=0.02)
    assert weights[2] == 0
