import numpy as np
import pandas as pd
from scipy.stats import norm

from secondguess import NaiveBayesClassifier


def normalised(scores):
    return np.array(scores) / np.sum(scores)


def test_words_by_hand():
    X = [["red", "s"], ["red", None], ["blue", "l"], ["red", "l"], ["blue", "l"]]
    model = NaiveBayesClassifier().fit(X, list("aabbb"))
    expected = [
        normalised([3 / 7 * 3 / 4 * 1 / 3, 4 / 7 * 2 / 5 * 4 / 5]),
        normalised([3 / 7 * 2 / 3, 4 / 7 * 1 / 5]),
    ]
    np.testing.assert_allclose(model.predict_proba([["red", "l"], ["unseen", "s"]]), expected)


def test_declared_values_and_classes_count_in_the_smoothing():
    X = pd.DataFrame({"c": pd.Categorical(["x", "x", "y"], ["x", "y", "z"])})
    model = NaiveBayesClassifier(alpha=2).fit(X, pd.Categorical(list("bba"), list("cba")))
    assert model.classes_.tolist() == ["a", "b"]
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], normalised([3 * 2 / 7, 4 * 4 / 8]))


def test_numbers_by_hand():
    # The step is 2; class a has mean 2 and deviation 2, and b has 6 and the least, 1/3.
    model = NaiveBayesClassifier().fit([[0], [4], [2], [6]], list("aaab"), [1, 1, 1e-12, 1])
    masses = [np.diff(norm.cdf([3, 5], *moments))[0] for moments in [(2, 2), (6, 1 / 3)]]
    expected = normalised(np.multiply(masses, [3, 2]))
    np.testing.assert_allclose(model.predict_proba([[4.4]])[0], expected, rtol=1e-8)


def test_both_tails_are_accurate():
    # Steps of 1, means of 0.5 and 2.5, and deviations of 0.5.
    model = NaiveBayesClassifier().fit([[0], [1], [2], [3]], list("aabb"))
    expected = normalised([norm.sf(14) - norm.sf(16), norm.sf(10) - norm.sf(12)])
    np.testing.assert_allclose(model.predict_proba([[8], [-5]]), [expected, expected[::-1]])


def test_describe():
    X = pd.DataFrame({"size": [1, 3, 2, 4], "colour": ["red", "red", "blue", "red"]})
    text = NaiveBayesClassifier().fit(X, list("aabb")).describe()
    assert "size\n  a: 2 ± 1\n  b: 3 ± 1" in text and "a: red 75%, blue 25%" in text


def test_the_answer_holds_far_from_the_training_range():
    x = np.random.default_rng(0).normal(size=(200, 1))
    far = [3, 8, 12, 50, 1e6, 1.7e308]
    model = NaiveBayesClassifier().fit(x, x[:, 0] > 0)
    assert model.predict(np.c_[far]).all() and not model.predict(-np.c_[far]).any()


def test_between_two_distant_classes_the_nearer_wins():
    x = np.r_[np.linspace(0, 1, 2000), np.linspace(100, 101, 500)]
    model = NaiveBayesClassifier().fit(np.c_[x], x > 50)
    assert model.predict([[30], [70]]).tolist() == [False, True]
