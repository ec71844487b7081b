import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

from secondguess import KNNClassifier


def naive_votes(train, y, weights, row, k, ties):
    """The last column holds words, and the others numbers."""
    low, high = np.nanmin(train[:, :-1], axis=0), np.nanmax(train[:, :-1], axis=0)
    a, b = (train[:, :-1] - low) / (high - low), (row[:-1] - low) / (high - low)
    known = np.fmax(a, b)
    farthest = np.nan_to_num(np.maximum(known, 1 - known), nan=1)
    differences = np.where(np.isnan(a - b), farthest, a - b)
    squares = np.cumsum(differences**2, axis=1)[:, -1] + (train[:, -1] != row[-1])
    order = np.argsort(squares, kind="stable")
    voters = order[:k] if ties == "first" else squares <= squares[order[k - 1]]
    votes = np.bincount(y[voters], weights[voters], 3) + weights.mean() / len(y)
    return votes / votes.sum()


@pytest.mark.parametrize("ties", ["all", "first"])
@pytest.mark.parametrize("k", [1, 7])
@pytest.mark.parametrize("jitter", [0, 1e-9, 1])
def test_search_equals_a_naive_one(k, ties, jitter):
    """Without jitter ties abound, and the least is far below what float32 can tell apart."""
    random = np.random.default_rng(k)
    cells = random.integers(4, size=(700, 4)).astype(float)
    cells[:, :-1] += jitter * random.random((700, 3))
    cells[:5, 0] = [-3, 9, 1e6, 1e30, -1e-7]
    cells[random.random(cells.shape) < 0.1] = np.nan
    X = pd.DataFrame(cells).astype({3: "category"})
    y, weights = random.integers(3, size=640), random.uniform(1, 2, 640)
    ours = KNNClassifier(n_neighbors=k, ties=ties).fit(X[60:], y, weights).predict_proba(X[:60])
    naive = [naive_votes(cells[60:], y, weights, row, k, ties) for row in cells[:60]]
    np.testing.assert_allclose(ours, naive)


def test_votes_by_distance_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    X, y = random.random((400, 4)), random.integers(2, size=300)
    ours = KNNClassifier(weights="distance").fit(X[:300], y).predict_proba(X[300:])
    scaled = MinMaxScaler().fit(X[:300]).transform(X)
    theirs = KNeighborsClassifier(weights=lambda distances: 1 / (distances / 2 + 0.001))
    np.testing.assert_allclose(
        ours, theirs.fit(scaled[:300], y).predict_proba(scaled[300:]), atol=1e-3
    )


def test_threads_change_nothing():
    X = np.random.default_rng(0).random((1500, 3))
    one, two = (KNNClassifier(n_jobs=n).fit(X[:99], X[:99, 0] > 0.5) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
