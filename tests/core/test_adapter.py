"""Another library's classifier gives the same answers here as on its own."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import secondguess as sg
from secondguess.core.estimators.adapter import Adapter

random = np.random.default_rng(0)
X = pd.DataFrame({"a": random.normal(size=200), "b": random.normal(size=200)})
IS_YES = X["a"] + random.normal(size=200) > 1
y = pd.Categorical(np.where(IS_YES, "yes", "no"), ["yes", "no"])
WEIGHTS = np.where(IS_YES, 6.0, 1.0)
LOGISTIC = LogisticRegression()
EAGER = FixedThresholdClassifier(LOGISTIC, threshold=0.1)
THRESHOLDS = {"threshold": [0.2, 0.5, 0.8]}


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (GaussianNB(priors=[0.9, 0.1]), y),
        (EAGER, y),
        (FixedThresholdClassifier(LOGISTIC, threshold=0.9, pos_label="no"), y),
        (DummyClassifier(strategy="constant", constant="yes"), y),
        (RidgeClassifier(class_weight={"yes": 5}), y),
        (GridSearchCV(LOGISTIC, {"class_weight": [{"yes": 5}]}, cv=2), y),
        (GridSearchCV(EAGER, THRESHOLDS, scoring=make_scorer(f1_score, pos_label="yes")), y),
        (GridSearchCV(EAGER, THRESHOLDS, scoring="recall", cv=2), 1 + IS_YES),
        (HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"a": -1}), y),
        (SVC(decision_function_shape="ovo"), np.digitize(X["a"], [-0.7, 0, 0.7])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_options_mean_what_they_do_in_their_own_library(model, classes):
    own = clone(model).fit(X, np.asarray(classes)).predict(X)
    assert Adapter(model).fit(X, classes).predict(X).tolist() == own.tolist()


def test_the_workflows_use_a_models_own_answers(tmp_path):
    own = clone(EAGER).fit(X, np.asarray(y)).predict(X)
    accuracy = pytest.approx((own == y).mean())
    assert sg.compare(EAGER, X, y, test=(X, y)).to_frame()["accuracy"].item() == accuracy
    trained = sg.train(X, y, model=EAGER, prepare=True).model
    assert trained.predict(X).tolist() == sg.predict(trained, X)["prediction"].tolist() == [*own]
    assert trained.score(X, y) == accuracy
    assert sg.evaluate(trained, X, y).scores["accuracy"] == accuracy


@pytest.mark.filterwarnings("ignore:.*sample_weight")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(LOGISTIC, {"C": [1]}, cv=2),
        GridSearchCV(make_pipeline("passthrough", LOGISTIC), {"logisticregression__C": [1]}, cv=2),
        make_pipeline("passthrough", LOGISTIC),
        FixedThresholdClassifier(LOGISTIC),
        OneVsRestClassifier(LOGISTIC),
        VotingClassifier([("only", LOGISTIC)], voting="soft"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_row_weights_reach_the_classifier_within(model, routing):
    expected = clone(LOGISTIC).fit(X, np.asarray(y), WEIGHTS).predict_proba(X)
    with config_context(enable_metadata_routing=routing):
        ours = Adapter(model).fit(X, y, WEIGHTS)
        np.testing.assert_allclose(ours.predict_proba(X), expected)


@pytest.mark.parametrize(
    "model",
    [
        StackingClassifier([("only", LOGISTIC)], cv=2),
        StackingClassifier([("only", LOGISTIC)], LOGISTIC, cv=2),
        CalibratedClassifierCV(LOGISTIC, cv=2),
    ],
)
def test_row_weights_reach_every_stage(model):
    expected = clone(model).fit(X, np.asarray(y), sample_weight=WEIGHTS).predict_proba(X)
    np.testing.assert_allclose(Adapter(model).fit(X, y, WEIGHTS).predict_proba(X), expected)


def test_row_weights_go_where_routing_asks_for_them():
    with config_context(enable_metadata_routing=True):
        steps = [x.set_fit_request(sample_weight=True) for x in (StandardScaler(), clone(LOGISTIC))]
        model = make_pipeline(*steps)
        expected = clone(model).fit(X, np.asarray(y), sample_weight=WEIGHTS).predict_proba(X)
    np.testing.assert_allclose(Adapter(model).fit(X, y, WEIGHTS).predict_proba(X), expected)


@pytest.mark.parametrize(
    "model",
    [
        VotingClassifier([("a", LOGISTIC), ("b", KNeighborsClassifier())]),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [3]}, cv=2),
    ],
)
def test_weights_that_a_part_would_lose_are_refused(model):
    # In scikit-learn 1.6, the vote takes the weights and refuses them itself.
    with pytest.raises((sg.OptionError, TypeError), match=r"(row|sample) weights"):
        Adapter(model).fit(X, y, WEIGHTS)
