import numpy as np
import pandas as pd
import pytest
from onnx_support import assert_exports_alike, exported, feed
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.learners.boosted_trees.encodings import Crossing, axis_of
from secondguess.learners.boosted_trees.estimator import BoostedTrees, BoostedTreesRegressor


def with_towns(X):
    return X.assign(town=np.random.default_rng(2).choice([f"t{x}" for x in range(70)], len(X)))


@pytest.mark.parametrize("options", [{}, {"voting": "hard"}, {"extra_trees": True}])
def test_a_forest_gives_the_very_same_answers_even_on_ties(options):
    X, y = mixed_table(200)
    X = with_towns(X)
    model = sg.RandomForestClassifier(n_estimators=4, min_samples_split=9, **options).fit(X, y)
    session = assert_exports_alike(model, X, tolerance=1e-15)
    assert session.run(None, feed(session, X))[0].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("loss", ["squared", "absolute", 0.9])
def test_a_forest_for_numbers(loss):
    X, y = priced_table(150)
    X = with_towns(X)
    assert_exports_alike(sg.RandomForestRegressor(n_estimators=6, loss=loss).fit(X, y), X)


def test_trees_that_are_only_a_leaf():
    X, y = mixed_table(6)
    assert_exports_alike(
        sg.RandomForestClassifier(n_estimators=3, min_samples_split=9).fit(X, y), X
    )


@pytest.mark.parametrize(
    "model",
    [
        sg.RandomForestClassifier(n_estimators=3, min_samples_split=2),
        BoostedTrees(learning_rate=0.5, leaf_rows=2),
    ],
)
def test_a_value_on_a_threshold_goes_the_same_way(model):
    seconds = 1.7e9 + np.arange(200) / 10  # Single precision would make them all one.
    model.fit(pd.DataFrame({"at": seconds}), np.arange(200) // 20 % 2)
    is_forest = hasattr(model, "trees_")
    edges = model.trees_.thresholds if is_forest else model.models_[0].trees.bounds[:, 1]
    edges = edges[np.isfinite(edges)]
    X = pd.DataFrame({"at": np.append(edges, np.nextafter(edges, np.inf))})
    on_edge, beyond = np.split(model.predict_proba(X), 2)
    assert np.abs(on_edge - beyond).max() > 0.05
    session = exported(model)
    np.testing.assert_allclose(session.run(None, feed(session, X))[1], model.predict_proba(X))


@pytest.mark.parametrize(
    ("kind", "table"), [(BoostedTrees, mixed_table), (BoostedTreesRegressor, priced_table)]
)
def test_boosted_trees_with_crossings(kind, table, monkeypatch):
    def crossings(_, examples):
        size, colour, *_, town = (axis_of(examples.table, x) for x in range(6))
        return [Crossing((town,)), Crossing((size, colour)), Crossing((colour, size, town))]

    monkeypatch.setattr(kind, "_choose_crossings", crossings)
    X, y = table(300)
    X = with_towns(X)
    model = kind(learning_rate=0.5, n_leaves=6).fit(X, y)
    assert (model.models_[0].trees.links[:, 0] >= X.shape[1]).any()
    assert_exports_alike(model, X)
