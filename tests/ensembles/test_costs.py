import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import secondguess as sg

# The declared order is not the sorted one. Each row is "bad" with a probability of 0.2.
y = pd.Series(pd.Categorical(["good"] * 8 + ["bad"] * 2, ["good", "bad"]))
X = np.zeros((10, 1))


def fitted(costs, y=y):
    return sg.CostSensitiveClassifier(DummyClassifier(), costs).fit(X, y)


@pytest.mark.parametrize(
    "costs, answer",
    [
        (None, "good"),
        ([[0, 3.9], [1, 0]], "good"),
        ([[0, 4.1], [1, 0]], "bad"),
        (np.array([[0, 1], [5, 0]]), "good"),
        ([[-5, 0], [1, 0]], "bad"),
        ({"bad": {"good": 3.9}}, "good"),
        ({"bad": {"good": 4.1}}, "bad"),
    ],
)
def test_the_answer_has_the_least_expected_cost(costs, answer):
    model = fitted(costs)
    assert model.predict(X[:1]) == [answer]
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.2, 0.8]])


def test_the_matrix_is_shown_with_its_labels():
    model = fitted([[0, 5], [1, 0]])
    assert model.costs_.loc["bad", "good"] == 5
    assert ["bad", "0", "5"] in [line.split() for line in model.describe().splitlines()]


def test_a_class_that_these_rows_lack_is_never_the_answer():
    declared = y.cat.add_categories("awful")
    assert fitted([[0, 9, 9], [0, 0, 5], [0, 1, 0]], declared).predict(X[:1]) == ["bad"]
    assert fitted([[0, 5], [1, 0]], declared).predict(X[:1]) == ["bad"]


def test_ensembles_respect_its_answers():
    member = sg.CostSensitiveClassifier(DummyClassifier(), {"bad": {"good": 5}})
    assert sg.VotingClassifier([member], voting="hard").fit(X, y).predict(X[:1]) == ["bad"]


@pytest.mark.parametrize(
    "costs, problem",
    [
        (np.ones((3, 3)), "2 by 2 matrix, for the classes 'bad', 'good' in that order"),
        ([[0, 1, 1], [1, 0, 1]], "costs must be a square matrix"),
        ([[0, np.nan], [1, 0]], "costs must be a square matrix"),
        (np.array(3), "costs must be a square matrix"),
        ({"bad": 5}, "a dict as in"),
        ({"bad": {"fine": 5}}, "costs names 'fine', but the classes are 'good', 'bad'"),
    ],
)
def test_bad_costs_are_refused_before_fitting(costs, problem):
    class NeverFitted(DummyClassifier):
        def fit(self, X, y):
            raise AssertionError

    with pytest.raises(sg.OptionError, match=problem):
        sg.CostSensitiveClassifier(NeverFitted(), costs).fit(X, y)
