import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from support import mixed_table

import secondguess as sg

X, y = mixed_table()


def member_probabilities(model):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([member.predict_proba(X.iloc[:, columns]) for member, columns in pairs])


def test_a_soft_vote_is_the_mean_of_members_on_their_own_columns():
    model = sg.BaggingClassifier(n_estimators=6, max_features=0.6).fit(X, y)
    assert {len(set(columns)) for columns in model.estimators_features_} == {3}
    assert len({tuple(columns) for columns in model.estimators_features_}) > 1
    np.testing.assert_allclose(model.predict_proba(X), member_probabilities(model).mean(axis=0))


def test_seven_votes_of_ten_are_a_confidence_of_0_7():
    model = sg.BaggingClassifier(n_estimators=10, voting="hard").fit(X, y)
    answers = np.array([member.predict(X) for member in model.estimators_])
    votes = (answers[:, :, None] == model.classes_).sum(axis=0)
    assert (votes == 7).any()
    np.testing.assert_allclose(model.predict_proba(X), votes / 10)


@pytest.mark.parametrize(
    "options, n_distinct, total",
    [({}, 190, 300), ({"max_samples": 0.5, "bootstrap": False}, 150, 150)],
)
def test_the_size_of_a_sample(options, n_distinct, total):
    model = sg.BaggingClassifier(sg.KNNClassifier(), n_estimators=20, **options).fit(X, y)
    weights = [member.memory_.weights for member in model.estimators_]
    assert {each.sum() for each in weights} == {total}
    assert np.mean([len(each) for each in weights]) == pytest.approx(n_distinct, abs=5)


def test_a_member_without_weights_gets_rows_drawn_by_them():
    weights = np.where(y == "large", 1e6, 1.0)
    model = sg.BaggingClassifier(KNeighborsClassifier(), n_estimators=3).fit(X, y, weights)
    assert set(model.predict(X)) == {"large"}
    with pytest.raises(sg.OptionError, match="need bootstrap=True"):
        model.set_params(bootstrap=False).fit(X, y, weights)


def test_the_out_of_bag_score_is_not_fooled_by_memorising():
    shuffled = np.random.default_rng(0).permutation(y)
    model = sg.BaggingClassifier(sg.KNNClassifier(n_neighbors=1), n_estimators=30, oob_score=True)
    assert model.fit(X, shuffled).score(X, shuffled) > 0.85
    assert model.oob_score_ < 0.45
    assert model.fit(X, y).oob_score_ > 0.6
    answers = model.classes_[model.oob_decision_function_.argmax(axis=1)]
    assert np.mean(answers == y) == pytest.approx(model.oob_score_, abs=0.02)
    assert "Out-of-bag accuracy" in model.describe()
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_rows_in_every_sample_are_left_out_of_the_score(caplog):
    model = sg.BaggingClassifier(n_estimators=1, oob_score=True).fit(X, y)
    n_unjudged = np.isnan(model.oob_decision_function_).all(axis=1).sum()
    assert f"leaves out {n_unjudged} rows" in caplog.text
    assert 0.5 < model.oob_score_ < 1


def test_random_members_get_their_own_seeds():
    member = DummyClassifier(strategy="uniform", random_state=1)
    model = sg.BaggingClassifier(member, n_estimators=5).fit(X, y)
    assert len({each.estimator.random_state for each in model.estimators_}) == 5
