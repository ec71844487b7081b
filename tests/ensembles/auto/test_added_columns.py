"""Differences and ratios of columns, and the reduction of sparse matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import secondguess as sg


def test_it_adds_the_difference_that_tells_the_class_and_no_other():
    random = np.random.default_rng(0)
    start = random.uniform(0, 100, 3000)
    X = pd.DataFrame({"start": start, "end": start + random.normal(size=3000)})
    X["noise"] = random.normal(size=3000)
    y, model = X["end"] > X["start"], sg.AutoClassifier(effort="quick", members="boosting")
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.98
    assert "Added columns: start " in model.describe()
    assert "Added" not in model.fit(X, X["start"] + 20 * random.normal(size=3000) > 50).describe()


def documents(n_rows, seed):
    """Forty words each of 5,000, and eight of them from the class's own rare ones."""
    random, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    words = random.integers(5000, size=(n_rows, 40))
    words[:, :8] = random.integers(200, size=(n_rows, 8)) + 200 * y[:, None]
    places = np.repeat(np.arange(n_rows), 40), words.ravel()
    return sparse.coo_array((np.ones(words.size), places), shape=(n_rows, 5000)), y


def test_a_wide_sparse_matrix_is_reduced_scored_honestly_and_saved(tmp_path):
    (X, y), (X_new, y_new) = documents(300, 0), documents(600, 1)
    model = sg.AutoClassifier(effort="quick").fit(X, y)
    assert model.n_features_in_ == 5000 and "Reduced 5,000 sparse columns" in model.describe()
    assert model.score(X_new, y_new) > 0.9
    sg.save(model, tmp_path / "model.sg")
    loaded = sg.load(tmp_path / "model.sg")
    np.testing.assert_allclose(loaded.predict_proba(X_new.toarray()), model.predict_proba(X_new))
    with pytest.raises(sg.DataError, match="expecting 5000"):
        model.predict(np.zeros((1, 7)))
    shuffled = np.random.default_rng(0).permutation(y)
    assert model.fit(X, shuffled).expected_accuracy_ < 0.42
