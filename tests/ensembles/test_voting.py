import numpy as np
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from support import mixed_table

import secondguess as sg

X, y = mixed_table()


def always(label):
    return FrozenEstimator(DummyClassifier(strategy="constant", constant=label).fit(X, y))


@pytest.mark.parametrize(
    "weights, shares, answer",
    [
        (None, [2 / 3, 0, 1 / 3], "large"),
        ([1, 1, 3], [0.4, 0, 0.6], "small"),
        ([1, 1, 2], [0.5, 0, 0.5], "small"),  # A tie goes to the class declared first.
    ],
)
def test_majority_and_weighted_votes(weights, shares, answer):
    members = [always("large"), always("large"), always("small")]
    model = sg.VotingClassifier(members, voting="hard", weights=weights).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[:1]), [shares])
    assert model.predict(X[:1]) == [answer]


def test_a_soft_vote_is_the_weighted_mean():
    members = [sg.NaiveBayesClassifier(), sg.C45Classifier()]
    first, second = (clone(member).fit(X, y).predict_proba(X) for member in members)
    model = sg.VotingClassifier(members, weights=[3, 1]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), 0.75 * first + 0.25 * second)
    assert "naivebayes, with 75% of the vote" in model.describe()
    assert not hasattr(members[0], "schema_")


def test_a_member_without_probabilities_joins_in():
    assert sg.VotingClassifier([LinearSVC(), sg.C45Classifier()]).fit(X, y).score(X, y) > 0.85


def test_members_are_set_by_name():
    model = sg.VotingClassifier([sg.KNNClassifier(), sg.KNNClassifier(), ("tree", LinearSVC())])
    model.set_params(knn2__n_neighbors=9, tree=sg.C45Classifier(), tree__max_depth=1).fit(X, y)
    members = model.named_estimators_
    assert (members["knn1"].n_neighbors, members["knn2"].n_neighbors) == (5, 9)
    assert members["tree"].max_depth == 1


def test_a_search_reaches_a_members_options():
    model = sg.VotingClassifier([sg.C45Classifier()])
    search = GridSearchCV(model, {"c45__max_depth": [1, 6]}, cv=3).fit(X, y)
    assert search.best_params_ == {"c45__max_depth": 6}
