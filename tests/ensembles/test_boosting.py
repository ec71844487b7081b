import math

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier as SklearnBoost
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from support import mixed_table, needs_shared, uci_table, weka_predictions

import secondguess as sg

STUMP = DecisionTreeClassifier(max_depth=1)


def test_a_worked_example():
    """+++---+++-: cut after 3 (3/10 wrong), after 9 (3/14), and after 6 (4/22)."""
    X, y = np.arange(10.0)[:, None], np.array(list("+++---+++-"))
    model = sg.AdaBoostClassifier(STUMP, n_estimators=3).fit(X, y)
    np.testing.assert_allclose(model.estimator_errors_, [3 / 10, 3 / 14, 4 / 22])
    np.testing.assert_allclose(np.exp(model.estimator_weights_), [7 / 3, 11 / 3, 18 / 4])
    assert list(model.staged_score(X, y)) == [0.7, 0.7, 1.0]
    # The first row has the first two votes. All three would give odds of 11 to 1.
    margin = math.log(7 / 3 * 11 / 3 / 4.5) / math.log(7 / 3 * 11 / 3 * 4.5)
    plus, minus = model.predict_proba(X)[0]
    assert plus / minus == pytest.approx(11**margin)


@pytest.mark.parametrize("learning_rate", [1.0, 0.3])
def test_samme_agrees_with_scikit_learn(learning_rate):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    y = np.digitize(X.sum(axis=1) + random.normal(0, 0.3, 200), [-1, 0, 1])
    options = {"n_estimators": 12, "learning_rate": learning_rate}
    ours = sg.AdaBoostClassifier(STUMP, algorithm="SAMME", **options).fit(X, y)
    theirs = SklearnBoost(STUMP, **options).fit(X, y)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    np.testing.assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))


@needs_shared
@pytest.mark.parametrize("name", ["iris", "labor", "zoo", "vote"])
def test_m1_agrees_with_weka(name):
    X, y = uci_table(name)
    weka = weka_predictions("raw", name).sort_values("row")
    for fold in range(3):
        test = (weka["fold"] == fold).to_numpy()
        model = sg.AdaBoostClassifier(algorithm="M1").fit(X[~test], y[~test])
        assert list(model.predict(X[test])) == list(y.cat.categories[weka["adaboost"][test]])


def test_a_perfect_first_member_stands_alone():
    X, y = np.arange(10.0)[:, None], np.arange(10) > 4
    model = sg.AdaBoostClassifier().fit(X, y)
    assert (model.ended_by_, len(model.estimators_), model.score(X, y)) == ("perfect", 1, 1)


def test_a_useless_member_ends_boosting_and_is_dropped():
    X, y = np.zeros((10, 1)), np.arange(10) < 3
    model = sg.AdaBoostClassifier(DummyClassifier()).fit(X, y)
    assert (model.ended_by_, list(model.estimator_errors_)) == ("useless", [pytest.approx(0.3)])
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0.7, 0.3]])
    assert "no better than chance" in model.describe()


def test_members_too_weak_for_m1_get_samme():
    X, y = np.arange(100.0)[:, None], np.arange(100) // 20
    m1, auto = (sg.AdaBoostClassifier(STUMP, algorithm=x).fit(X, y) for x in ["M1", "auto"])
    assert m1.score(X, y) == pytest.approx(0.4)
    assert auto.algorithm_ == "SAMME" and auto.score(X, y) >= 0.8
    assert sg.AdaBoostClassifier(n_estimators=6).fit(*mixed_table()).algorithm_ == "M1"


@pytest.mark.parametrize(
    "member", [KNeighborsClassifier(25), sg.VotingClassifier([KNeighborsClassifier(25)])]
)
def test_a_member_without_weights_is_boosted_by_resampling(member):
    X, y = mixed_table()
    model = sg.AdaBoostClassifier(member, n_estimators=8).fit(X, y)
    first, *_, last = model.staged_score(X, y)
    assert last > first


def test_early_stopping_keeps_the_best_rounds():
    X, y = mixed_table()
    stump = sg.C45Classifier(max_depth=1)
    model = sg.AdaBoostClassifier(stump, n_estimators=500, early_stopping=True, n_iter_no_change=5)
    scores = model.fit(X, y).validation_scores_
    assert len(model.estimators_) == scores.argmax() + 1 == len(scores) - 5
    assert model.ended_by_ == "early_stopping"
    assert model.estimators_[0].tree_.class_weights[0].sum() == pytest.approx(240)
