import numpy as np
import pandas as pd
import pytest
from brute_force import shapley_values
from support import priced_table

import secondguess as sg
from secondguess.learners.exact_effects import exact_shapley
from secondguess.learners.forest.trees import in_runs

(X, y), (NEW, NEW_Y) = priced_table(600), priced_table(2000, seed=5)


def forest(**options):
    return sg.RandomForestRegressor(**{"n_estimators": 60} | options)


@pytest.mark.parametrize(
    "options", [{}, {"extra_trees": True}, {"loss": "absolute"}, {"loss": "poisson"}]
)
def test_it_learns_a_mixed_table(options):
    assert forest(**options).fit(X, y.abs()).score(NEW, NEW_Y) > 0.94


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_holds_its_share_of_new_rows(level):
    model = forest(loss=level).fit(*priced_table(2000))
    assert np.mean(model.predict(NEW) >= NEW_Y) == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize("loss", ["absolute", 0.2, 0.95, "squared"])
def test_with_nothing_to_split_on_it_answers_the_best_constant(loss):
    weights = np.linspace(0.1, 3, 200)
    model = forest(loss=loss, bootstrap=False).fit(np.ones((200, 1)), y[:200], weights)
    assert model.predict([[1.0]]) == pytest.approx(model._loss.best_constant(y[:200], weights))


def test_a_median_ignores_wild_targets():
    wild = y.mask(np.arange(len(y)) % 25 == 0, 1e9)
    errors = forest(loss="absolute").fit(X, wild).predict(NEW) - NEW_Y
    assert np.median(np.abs(errors)) < 12


@pytest.mark.parametrize("loss", ["squared", 0.9])
@pytest.mark.parametrize("constant", [0.0, -2.5, 1.0])
def test_a_constant_target_is_answered(loss, constant):
    model = forest(loss=loss).fit(X, np.full(len(X), constant))
    assert (model.predict(NEW) == constant).all()


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_targets_unit_changes_nothing(unit):
    found = forest().fit(X, y * unit).predict(NEW)
    np.testing.assert_array_equal(found / unit, forest().fit(X, y).predict(NEW))


def test_small_differences_on_a_large_target_are_found():
    assert forest().fit(X, y + 1e13).score(NEW, NEW_Y + 1e13) > 0.94


def test_noisy_targets_get_smaller_trees():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 3))
    assert forest().fit(X, X[:, 0] + random.normal(0, 2, 3000)).min_samples_split_ >= 32
    assert forest().fit(X, np.sin(2 * X).sum(axis=1)).min_samples_split_ <= 4


def test_out_of_bag_figures_foretell_new_rows():
    model = forest(oob_score=True).fit(X, y)
    assert model.oob_score_ == pytest.approx(model.score(NEW, NEW_Y), abs=0.015)
    assert model.oob_score_ == pytest.approx(
        1 - np.mean((model.oob_prediction_ - y) ** 2) / y.var(ddof=0)
    )
    assert f"Out-of-bag R²: {model.oob_score_:.3f}" in model.describe()
    shares = pd.Series(model.oob_importances_, X.columns)
    assert shares["size"] > shares["colour"] > shares["member"] > 0.05
    assert shares[["grade", "noise"]].abs().max() < 0.01
    assert shares.sum() == pytest.approx(model.oob_score_, abs=0.06)


def test_out_of_bag_rows_are_of_unseen_groups():
    random = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X, y = (random.random(60)[groups] + random.normal(0, 1e-4, 600) for _ in range(2))
    assert forest(oob_score=True).fit(X[:, None], y).oob_score_ > 0.8
    assert forest(oob_score=True).fit(X[:, None], y, groups=groups).oob_score_ < 0.2


def test_threads_give_identical_trees():
    one, two = (forest(n_jobs=n).fit(NEW, NEW_Y) for n in [1, 2])
    assert all(map(np.array_equal, one.trees_, two.trees_))


def test_its_effects_are_exact_where_it_answers_a_mean():
    model, rows, background = forest(n_estimators=5).fit(X, y), NEW[:4], NEW[10:40]
    found = exact_shapley(model, model._encode(background))(model._encode(rows)).values
    expected = shapley_values(lambda X: model.predict(X)[:, None], rows, background)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert exact_shapley(forest(loss=0.9).fit(X, y), model._encode(background)) is None


def test_a_quantile_is_that_of_the_training_rows_in_a_rows_leaves():
    X, y = np.random.default_rng(0).normal(size=(2, 200, 1))
    options = {"n_estimators": 7, "extra_trees": True, "min_samples_split": 20}
    model = forest(loss=0.7, **options).fit(X, y[:, 0])
    together = np.zeros((200, 200))
    for tree in in_runs(model.trees_, 1):
        leaves = np.searchsorted(np.sort(tree.thresholds), X)
        together += (leaves == leaves.T) / (leaves == leaves.T).sum(axis=1, keepdims=True)
    expected = [np.quantile(y[:, 0], 0.7, weights=row, method="inverted_cdf") for row in together]
    np.testing.assert_array_equal(model.predict(X), expected)
