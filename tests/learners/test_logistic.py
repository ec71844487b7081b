import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from secondguess import LogisticClassifier


def reference(matrix, y, C, weights=None):
    model = LogisticRegression(C=C, tol=1e-10, max_iter=10_000)
    return model.fit(matrix, y, weights).predict_proba(matrix)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [0.05, 10])
def test_numbers_agree_with_scikit_learn(n_classes, C):
    X, y = load_iris(return_X_y=True)
    y, weights = np.minimum(2 - y, n_classes - 1), np.arange(len(y)) % 3 + 1
    ours = LogisticClassifier(C=C, tol=1e-8).fit(X, y, weights).predict_proba(X)
    repeated = reference(scale(X.repeat(weights, axis=0)), y.repeat(weights), C)
    np.testing.assert_allclose(ours.repeat(weights, axis=0), repeated, atol=1e-4)


# With 700 values, the matrix is sparse, and too wide to whiten.
@pytest.mark.parametrize("n_values", [4, 700])
def test_words_and_gaps_agree_with_scikit_learn_on_dummies(n_values):
    random = np.random.default_rng(0)
    codes = random.integers(n_values, size=2000)
    y = random.random(len(codes)) < 0.2 + 0.3 * (codes % 3)
    X = pd.DataFrame({"word": pd.Series(codes).astype(str).mask(codes == 0)})
    dummies = pd.get_dummies(X, dummy_na=True).to_numpy(float)
    ours = LogisticClassifier(tol=1e-8).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(ours, reference(dummies, y, 1), atol=1e-4)


def test_one_hot_columns_can_be_standardised_too():
    X, y = pd.DataFrame({"word": list("aaaaaabbbc")}), [0, 0, 0, 0, 1, 0, 1, 1, 0, 1]
    ours = LogisticClassifier(standardize="all", tol=1e-8).fit(X, y).predict_proba(X)
    expected = reference(scale(pd.get_dummies(X).to_numpy(float)), y, 1)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_a_weak_penalty_on_separable_rows_still_generalises():
    X, y = make_classification(
        1060, 50, n_informative=3, n_redundant=20, class_sep=2, random_state=0
    )
    X += np.random.default_rng(0).normal(0, 0.3, X.shape)
    ours = LogisticClassifier(C=1e8).fit(X[:60], y[:60]).score(X[60:], y[60:])
    theirs = LogisticRegression(C=1e8).fit(scale(X)[:60], y[:60]).score(scale(X)[60:], y[60:])
    assert ours > theirs - 0.05


def test_describe_ranks_the_terms_and_says_if_fitting_stopped_early():
    X, y = load_iris(return_X_y=True, as_frame=True)
    lines = LogisticClassifier(max_iter=3).fit(X, y == 0).describe().splitlines()
    assert "stopped before it converged" in lines[1] and "True against False" in lines[3]
    assert lines[4].split()[0].startswith("-") and "petal" in lines[4]
