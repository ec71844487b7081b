"""Exact effects, against the definition of Shapley values and against the shap package."""

import numpy as np
import pandas as pd
import pytest
from brute_force import shapley_values
from shap_trees import boosted_for_shap, c45_for_shap, forest_for_shap
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators.prepared import PreparedClassifier
from secondguess.learners.boosted_trees.encodings import Crossing
from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.exact_effects import exact_shapley

(X, y), (NEW, _) = mixed_table(400), mixed_table(80, seed=1)
# Rows with missing values, with a value that no training row had, and with nothing at all.
ROWS, BACKGROUND = NEW[:6].copy(), NEW[10:]
ROWS.loc[0, "size"], ROWS.loc[1, "colour"], ROWS.loc[2, "grade"] = np.nan, "pink", "mid"
ROWS.loc[3, ["size", "colour", "grade", "noise"]] = np.nan


def effects(model, rows=ROWS, background=BACKGROUND):
    values = exact_shapley(model, model._encode(background))(model._encode(rows)).values
    return values[..., model._class_order()]


def centred(scores):
    return scores - scores.mean(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    "model",
    [
        sg.C45Classifier(),
        sg.C45Classifier(prune=False, min_samples_leaf=1, smoothing=4),
        sg.RandomForestClassifier(n_estimators=8, min_samples_split=2),
        sg.RandomForestClassifier(n_estimators=8, min_samples_split=30, voting="hard"),
        sg.RandomForestClassifier(n_estimators=4, min_samples_split=9, extra_trees=True),
    ],
    ids=repr,
)
def test_effects_of_trees_on_probabilities(model):
    model.fit(X, y)
    expected = shapley_values(model.predict_proba, ROWS, BACKGROUND)
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(effects(model), expected, atol=1e-12)


def test_a_value_for_which_a_tree_has_no_branch():
    model = sg.C45Classifier().fit(X, (X["grade"] == "low") & X["member"])
    expected = shapley_values(model.predict_proba, ROWS.assign(member=True), BACKGROUND)
    np.testing.assert_allclose(effects(model, ROWS.assign(member=True)), expected, atol=1e-12)


@pytest.mark.parametrize("model", [sg.C45Classifier, sg.RandomForestClassifier])
def test_a_lone_leaf_has_no_effects(model):
    assert not effects(model(min_samples_leaf=1000).fit(X, y)).any()


@pytest.mark.parametrize("target", [y, y == "small"], ids=["three classes", "two"])
@pytest.mark.parametrize("model", [sg.LogisticClassifier(), BoostedTrees(learning_rate=0.5)])
def test_effects_on_log_odds(model, target):
    model.fit(X, target)
    expected = shapley_values(lambda x: np.log(model.predict_proba(x)), ROWS, BACKGROUND)
    np.testing.assert_allclose(centred(effects(model)), centred(expected), atol=1e-9)


def test_a_target_encoding_belongs_to_its_column_unless_it_has_several():
    random = np.random.default_rng(0)
    shops = random.integers(60, size=900)
    table = pd.DataFrame({"shop": [f"s{x}" for x in shops], "price": random.random(900)})
    model = BoostedTrees(learning_rate=0.5).fit(table, shops % 2 + table["price"] > 0.8)
    assert model.crossings_
    expected = shapley_values(lambda x: np.log(model.predict_proba(x)), table[:5], table[5:25])
    found = effects(model, table[:5], table[5:25])
    np.testing.assert_allclose(centred(found), centred(expected), atol=1e-9)
    model.crossings_ = [Crossing(model.crossings_[0].axes * 2)]
    assert exact_shapley(model, model._encode(table[:5])) is None


@pytest.mark.parametrize("text", ["c45", "forest(n_estimators=5)"])
def test_the_parts_of_a_date_count_as_one_column(text):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2022") + pd.to_timedelta(random.integers(700, size=500), "D")
    table = pd.DataFrame(
        {"id": [f"k{i}" for i in range(500)], "day": days, "x": random.random(500)}
    )
    target = (days.day_of_week > 3) ^ (days.year == 2022) & (table["x"] > 0.3)
    model = PreparedClassifier(sg.make_model(text)).fit(table, target)
    assert len(model.estimator_.schema_) > 2
    expected = shapley_values(model.predict_proba, table[:5], table[5:25])
    np.testing.assert_allclose(effects(model, table[:5], table[5:25]), expected, atol=1e-12)


@pytest.fixture(scope="module")
def shap():
    import shap

    return shap


def numbers(n_rows, seed):
    """Whole numbers, since shap compares cells in single precision."""
    table = np.random.default_rng(seed).integers(40, size=(n_rows, 12)).astype(float)
    return table, table[:, 0] + table[:, 1] * (table[:, 2] > 20) - table[:, 3:].std(axis=1) > 18


def test_logistic_equals_shap(shap):
    (table, target), (rows, _) = numbers(400, 0), numbers(20, 1)
    model = sg.LogisticClassifier().fit(table, target)
    found = sg.explain(model, rows)
    slopes = (model.slopes_[1] - model.slopes_[0]) / model.design_.scaling.spread
    expected = shap.LinearExplainer((slopes, 0.0), found.background.to_numpy()).shap_values(rows)
    np.testing.assert_allclose(found.effects, expected, atol=1e-9)


def test_a_forest_equals_shap(shap):
    (table, target), (rows, _) = numbers(400, 0), numbers(20, 1)
    model = sg.RandomForestClassifier(n_estimators=10, min_samples_split=6).fit(table, target)
    found = sg.explain(model, rows)
    peer = shap.TreeExplainer(forest_for_shap(model), found.background.to_numpy())
    np.testing.assert_allclose(found.effects, peer.shap_values(rows)[..., 1], atol=1e-6)
    np.testing.assert_allclose(found.baseline, peer.expected_value[1])


def test_c45_equals_shap(shap):
    (table, target), (rows, _) = numbers(400, 0), numbers(20, 1)
    found = sg.explain(model := sg.C45Classifier().fit(table, target), rows)
    peer = shap.TreeExplainer(c45_for_shap(model), found.background.to_numpy())
    np.testing.assert_allclose(found.effects, peer.shap_values(rows)[..., 1], atol=1e-6)


def test_boosted_trees_equal_shap(shap):
    (table, target), (rows, _) = numbers(400, 0), numbers(20, 1)
    found = sg.explain(model := BoostedTrees(learning_rate=0.5).fit(table, target), rows)
    peer = shap.TreeExplainer(boosted_for_shap(model), found.background.to_numpy())
    np.testing.assert_allclose(found.effects, peer.shap_values(rows), atol=1e-5)
