import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier
from support import mixed_table

import secondguess as sg

X, y = mixed_table()
X_new, y_new = mixed_table(seed=1)


def test_a_member_gains_nothing_by_memorising():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 6))
    y = X.sum(axis=1) + random.normal(0, 1.5, 1500) > 0
    members = [DecisionTreeClassifier(), sg.LogisticClassifier()]
    model = sg.StackingClassifier(members).fit(X[:500], y[:500])
    memoriser, linear = (member.score(X[500:], y[500:]) for member in model.estimators_)
    assert model.estimators_[0].score(X[:500], y[:500]) == 1
    assert model.member_scores_[0] < 0.75
    assert model.score(X[500:], y[500:]) > linear - 0.02 > memoriser + 0.05


def test_the_final_model_cannot_read_labels_from_shifted_priors():
    """Leave-one-out priors would tell it each row's class exactly."""
    y = np.arange(len(X)) % 2
    model = sg.StackingClassifier([DummyClassifier()], sg.C45Classifier()).fit(X, y)
    assert len(model.final_estimator_.tree_.column) == 1


def test_the_final_model_reads_the_refitted_members():
    model = sg.StackingClassifier([sg.NaiveBayesClassifier()]).fit(X, y)
    opinions = sg.NaiveBayesClassifier().fit(X, y).predict_proba(X_new)
    declared = opinions[:, [2, 1, 0]]
    expected = model.final_estimator_.predict_proba(declared)
    np.testing.assert_allclose(model.predict_proba(X_new), expected)
    assert "naivebayes: P(large)" in model.describe()


def test_passthrough_gives_the_final_model_the_columns():
    without, given = (
        sg.StackingClassifier([DummyClassifier()], passthrough=x).fit(X, y) for x in [False, True]
    )
    assert without.score(X_new, y_new) < 0.5 and given.score(X_new, y_new) > 0.8
