"""``effort`` and ``members``, in Python, in model text and in ``train``."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from support import mixed_table

import secondguess as sg
from secondguess.model_text.names import model_text


def tried(model):
    pool = model.ensemble_.assorter_
    return {member.name for member in pool.members_} | set(pool.left_out_)


def test_members_choose_the_candidates_whatever_the_shape():
    members = ["boosting", GaussianNB(), sg.KNNClassifier(), sg.KNNClassifier(n_neighbors=9)]
    model = sg.AutoClassifier(members=members).fit(*mixed_table(150))
    assert tried(model) == {"boosted trees", "GaussianNB", "KNN", "KNN (2)"}


def test_members_add_to_the_default_and_quick_tries_few():
    X, y = mixed_table(100)
    quick = tried(sg.AutoClassifier(effort="quick").fit(X, y))
    added = tried(sg.AutoClassifier(effort="quick", members=["default", GaussianNB()]).fit(X, y))
    assert added == quick | {"GaussianNB"} and quick < tried(sg.AutoClassifier().fit(X, y))


@pytest.mark.parametrize(("effort", "n_models"), [("quick", 3), ("normal", 8), ("best", 10)])
def test_effort_sets_the_folds(effort, n_models):
    model = sg.AutoClassifier(effort=effort, members="boosting").fit(*mixed_table(100))
    assert len(model.ensemble_.assorter_.members_[0].model.models_) == n_models


def test_a_lone_member_keeps_its_answers():
    X, y = mixed_table(200)
    alone = sg.LogisticClassifier()
    pooled = sg.AutoClassifier(members=alone).fit(X, y)
    np.testing.assert_array_equal(pooled.predict(X), alone.fit(X, y).predict(X))


def test_model_text_tells_models_from_names_of_the_roster():
    model = sg.make_model("auto(effort=quick, members=[default, Boosting, knn, 'forest'])")
    default, boosting, knn, forest = model.members
    assert (default, boosting, forest) == ("default", "boosting", "forest")
    assert isinstance(knn, sg.KNNClassifier)
    assert repr(sg.make_model(model_text(model))) == repr(model)


def test_train_passes_them_on(tmp_path):
    X, y = mixed_table(100)
    options = {"effort": "quick", "members": "nb, laplace", "time_limit": 60}
    sg.train(X, y, output=tmp_path / "model.sg", **options)
    auto = sg.load(tmp_path / "model.sg").estimator_
    assert (auto.effort, auto.time_limit) == ("quick", 60)
    assert tried(auto) == {"NaiveBayes", "Laplace kernel"}
    with pytest.raises(sg.OptionError, match=r"--time-limit.* option of auto"):
        sg.train(X, y, model="nb", time_limit=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "fast"}, "'quick', 'normal', 'best'"),
        ({"members": ["bosting"]}, "'boosting'"),
        ({"members": []}, "members must be"),
    ],
)
def test_bad_options_name_the_allowed_values(options, message):
    with pytest.raises(sg.OptionError, match=message):
        sg.AutoClassifier(**options).fit(*mixed_table(20))
