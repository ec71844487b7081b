"""TAN and AODE, against twins that follow the formulas row by row."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

from secondguess import AODEClassifier, NaiveBayesClassifier, TANClassifier


def coded_table(seed, sizes, n_rows=120, gaps=0.15):
    """Codes with -1 for a gap, the same as a frame, three classes, and weights."""
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n_rows)
    codes = np.cumsum(random.geometric(0.6, (n_rows, len(sizes))), axis=1) + y[:, None]
    codes = np.where(random.random(codes.shape) < gaps, -1, codes % sizes)
    X = pd.DataFrame(
        {j: pd.Categorical.from_codes(codes[:, j], range(n)) for j, n in enumerate(sizes)}
    )
    return codes, X, y, random.uniform(1, 2, n_rows)


def conditional(codes, weights, row, child, parent, size, alpha, backoff):
    """P(child | parent, class), where ``weights`` is zero outside the class."""
    if row[child] < 0:
        return 1.0
    same, known = codes[:, child] == row[child], codes[:, child] >= 0
    alone = (weights[same].sum() + alpha) / (weights[known].sum() + alpha * size)
    if parent < 0 or row[parent] < 0:
        return alone
    weights = weights * (codes[:, parent] == row[parent])
    if backoff:
        return (weights[same].sum() + backoff * alone) / (weights[known].sum() + backoff)
    return (weights[same].sum() + alpha) / (weights[known].sum() + alpha * size)


# With 70 values, a pair is too large to be stored whole.
SIZES = [(2, 3, 4), (70, 3, 70)]


@pytest.mark.parametrize("backoff", [0, 3])
@pytest.mark.parametrize("sizes", SIZES)
def test_aode_follows_its_formula(sizes, backoff):
    codes, X, y, weights = coded_table(0, sizes)
    model = AODEClassifier(backoff=backoff).fit(X[20:], y[20:], weights[20:])
    seen, y, weights = codes[20:], y[20:], weights[20:]
    for row, ours in zip(codes[:20], model.predict_proba(X[:20]), strict=True):
        scores = np.zeros(3)
        for label, parent in np.ndindex(3, 3):
            own, same = weights * (y == label), seen[:, parent] == row[parent]
            if row[parent] >= 0 and same.any():
                joint = (own[same].sum() + 1) / (
                    weights[seen[:, parent] >= 0].sum() + 3 * sizes[parent]
                )
                scores[label] += joint * np.prod(
                    [
                        conditional(seen, own, row, j, parent, sizes[j], 1, backoff)
                        for j in {0, 1, 2} - {parent}
                    ]
                )
        np.testing.assert_allclose(ours, scores / scores.sum(), rtol=1e-8)


def test_aode_with_no_parent_is_naive_bayes():
    X, y, weights = [["x", "p"], ["y", "q"], ["z", "q"]], list("abb"), [0.3, 0.3, 0.2]
    aode, nb = (kind().fit(X, y, weights) for kind in (AODEClassifier, NaiveBayesClassifier))
    np.testing.assert_allclose(aode.predict_proba(X), nb.predict_proba(X))


@pytest.mark.parametrize("backoff", [0, 3])
@pytest.mark.parametrize("sizes", SIZES)
def test_tan_follows_its_formula(sizes, backoff):
    codes, X, y, weights = coded_table(1, sizes)
    model = TANClassifier(backoff=backoff, missing="skip").fit(X, y, weights)
    for row, ours in zip(codes[:20], model.predict_proba(X[:20]), strict=True):
        scores = [
            (own.sum() + 0.5)
            * np.prod(
                [
                    conditional(codes, own, row, j, p, sizes[j], 0.5, backoff)
                    for j, p in enumerate(model.parents_)
                ]
            )
            for own in (weights * (y == label) for label in range(3))
        ]
        np.testing.assert_allclose(ours, scores / np.sum(scores), rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_tans_tree_has_the_most_conditional_information(seed):
    codes, X, y, _ = coded_table(seed, (3, 4, 2, 5, 3, 4), gaps=0)
    gains = np.zeros((6, 6))
    for i, j in combinations(range(6), 2):
        for rows in (y == label for label in range(3)):
            gains[i, j] += rows.mean() * mutual_info_score(codes[rows, i], codes[rows, j])
    best = {frozenset(edge) for edge in zip(*minimum_spanning_tree(-gains).nonzero(), strict=True)}
    parents = TANClassifier().fit(X, y).parents_
    assert {frozenset((j, parent)) for j, parent in enumerate(parents) if parent >= 0} == best


@pytest.mark.parametrize("kind", [TANClassifier, AODEClassifier])
def test_a_gap_can_be_a_value_or_the_commonest(kind):
    codes, X, y, _ = coded_table(2, (3, 3, 3))
    modes = [np.bincount(column[column >= 0]).argmax() for column in codes.T]
    for missing, fills in [("value", 3), ("fill", modes)]:
        filled = np.where(codes < 0, fills, codes).astype(str).astype(object)
        np.testing.assert_allclose(
            kind(missing=missing).fit(X, y).predict_proba(X),
            kind(missing="skip").fit(filled, y).predict_proba(filled),
        )


@pytest.mark.parametrize("kind", [TANClassifier, AODEClassifier])
def test_columns_with_thousands_of_values_take_memory_by_the_row(kind):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(5000, size=(6000, 4))).astype("category")
    y = X[0].astype(int) % 5
    model = kind().fit(X, y)
    assert len(model.pairs_.counts) <= 6 * len(X) and model.score(X, y) > 0.99


def test_a_wide_table_keeps_the_most_telling_parents():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((300, 12)) < 0.5).add_prefix("c")
    model = AODEClassifier(max_parents=2).fit(X, X["c3"] & X["c8"])
    assert model.parents_.tolist() == [3, 8]
    assert "the average of 2 models" in model.describe() and "bits  c8" in model.describe()
