"""The rectifier, votes, bagging, AdaBoost, stacking and costs, over members of ours."""

import numpy as np
import pandas as pd
import pytest
from onnx_support import assert_exports_alike, exported, feed
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.core.estimators.prepared import PreparedClassifier

UNGUARDED = "guard=false, blend=1, cv=2"
COSTS = "costs(nb, costs=[[0, 1, 1], [9, 0, 1], [1, 1, 0]])"


@pytest.mark.parametrize(
    "text",
    [
        f"rectify(nb, c45(prune=false), {UNGUARDED})",
        f"rectify(knn, nb, labels=refined, append=class, {UNGUARDED})",
        "rectify(c45, aode, guard=false, blend=0.4, cv=none, append=none)",
        f"rectify(rectify(c45(max_depth=1), nb, {UNGUARDED}), c45, labels=refined, {UNGUARDED})",
        f"vote(nb, c45, {COSTS}, voting=hard, weights=[1, 2, 2])",
        "bagging(c45, n_estimators=4, max_features=2, voting=hard)",
        "adaboost(c45(max_depth=2), n_estimators=5, algorithm=SAMME, resample=true)",
        "adaboost(knn(n_neighbors=1), n_estimators=1)",
        f"stack(nb, c45, final_estimator={COSTS}, passthrough=true, cv=2)",
    ],
)
def test_classifiers(text):
    X, y = mixed_table(80)
    assert_exports_alike(sg.make_model(text).fit(X, y), X)


def test_a_ranking_keeps_the_ties_of_classes_without_votes():
    X, y = mixed_table(120)
    y = pd.Categorical(np.random.default_rng(0).integers(7, size=120), range(8))
    boosted = "adaboost(c45(max_depth=1), n_estimators=3)"
    model = sg.make_model(f"rectify({boosted}, nb, append=none, {UNGUARDED})").fit(X, y)
    assert len(model.assorter_.estimators_) == 3
    assert_exports_alike(model, X)


def test_regressors():
    X, y = priced_table(60)
    members = [
        sg.KNNRegressor(),
        sg.BaggingRegressor(sg.LinearRegressor(), n_estimators=2, max_features=2),
    ]
    vote = sg.VotingRegressor(members, weights=[1, 3])
    assert_exports_alike(sg.StackingRegressor([vote], cv=2, passthrough=True).fit(X, y), X)


@pytest.mark.parametrize(
    "around", [PreparedClassifier, lambda x: sg.VotingClassifier([x], voting="hard")]
)
def test_a_frozen_model_answers_by_its_own_costs(around):
    X, y = mixed_table(80)
    old = sg.make_model(COSTS).fit(X, y)
    assert (old.predict(X) != old.classes_[old.predict_proba(X).argmax(axis=1)]).any()
    session = exported(around(FrozenEstimator(old)).fit(X, y.astype(str)))
    assert session.run(None, feed(session, X))[0].tolist() == old.predict(X).tolist()


def test_a_member_from_another_library_is_refused(tmp_path):
    model = sg.VotingClassifier([sg.C45Classifier(), GaussianNB()]).fit(*mixed_table(40))
    with pytest.raises(sg.DataError, match="GaussianNB is not one of secondguess's"):
        sg.export(model, tmp_path / "model.onnx")
