"""Every public table estimator keeps scikit-learn's contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import mixed_table

import secondguess as sg
from secondguess.table.estimator import TableEstimator

# Small, since each is fitted about a hundred times.
CLASSIFIERS = [
    sg.make_model(text, random_state=0)
    for text in [
        "nb",
        "tan",
        "aode",
        "logistic",
        "knn",
        "c45",
        "svm",
        "perceptron",
        "mlp(hidden_layer_sizes=[16], n_networks=1, max_iter=30, learning_rate_init=0.03)",
        "forest(n_estimators=10)",
        "bagging(n_estimators=5)",
        "adaboost(n_estimators=3)",
        "vote(nb, c45)",
        "stack(nb, c45, cv=2)",
        "costs(c45)",
        "nb+c45",
        "auto",
    ]
]
REGRESSORS = [
    sg.make_model(text, regression=True, random_state=0)
    for text in [
        "linear",
        "knn",
        "forest(n_estimators=10)",
        "bagging(n_estimators=5)",
        "vote(linear, knn)",
        "stack(linear, knn, cv=2)",
        "mlp(hidden_layer_sizes=[16], n_networks=1, max_iter=30, learning_rate_init=0.03)",
        "auto",
    ]
]
TRANSFORMERS = [
    sg.EqualWidthDiscretizer(),
    sg.MDLDiscretizer(),
    sg.MeanModeImputer(),
    sg.TablePreparer(),
]
ESTIMATORS = [*CLASSIFIERS, *REGRESSORS, *TRANSFORMERS, sg.SelfOrganizingMap(random_state=0)]
# They take sequences, of three dimensions, where the checks give tables.
NOT_ON_TABLES = {sg.RecurrentClassifier, sg.RecurrentRegressor}


# The one exemption: why a row of weight 2 does not give exactly the model of that row twice.
WEIGHTS_ARE_NOT_COPIES = {
    sg.KNNClassifier: "A heavy row is one neighbour, where its copies would be several.",
    sg.KNNRegressor: "A heavy row is one neighbour, where its copies would be several.",
    sg.VotingRegressor: "One of its members here is k-NN.",
    sg.RandomForestRegressor: "It draws random samples of rows.",
    sg.BaggingRegressor: "It draws random samples of rows.",
    sg.StackingRegressor: "It deals rows into its own folds; cv is only their number.",
    sg.SVMClassifier: "Its probabilities are calibrated on folds, which deal out rows.",
    sg.PerceptronClassifier: "It deals rows into random batches.",
    sg.MLPClassifier: "It deals rows into random batches.",
    sg.MLPRegressor: "It deals rows into random batches.",
    sg.SelfOrganizingMap: "Its grid goes by the number of rows, and an empty unit adopts one.",
    sg.RandomForestClassifier: "It draws random samples of rows.",
    sg.BaggingClassifier: "It draws random samples of rows.",
    sg.StackingClassifier: "It deals rows into its own folds; cv is only their number.",
    sg.AssorterRectifierClassifier: "It deals rows into its own folds; cv is only their number.",
    sg.AutoClassifier: "It deals rows into its own folds, and holds a forest.",
    sg.AutoRegressor: "It deals rows into its own folds, and holds a forest.",
}


def exemptions(estimator):
    reason = WEIGHTS_ARE_NOT_COPIES.get(type(estimator))
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ["dense", "sparse"]]
    return dict.fromkeys(checks, reason) if reason else {}


def name_of(estimator):
    return type(estimator).__name__


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exemptions)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_no_public_estimator_is_left_out():
    public = [getattr(sg, name) for name in sg.__all__]
    estimators = {x for x in public if isinstance(x, type) and issubclass(x, TableEstimator)}
    assert estimators == {type(estimator) for estimator in ESTIMATORS} | NOT_ON_TABLES


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=name_of)
def test_a_frame_goes_through_a_pipeline_a_search_and_pickle(classifier):
    X, y = mixed_table(150)
    pipeline = make_pipeline(sg.MeanModeImputer(), classifier)
    grid = {f"{pipeline.steps[-1][0]}__class_weight": [None, "balanced"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.55  # The commonest class has 0.4.
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=name_of)
def test_a_transformer_feeds_a_classifier_and_pickles(transformer):
    X, y = mixed_table()
    pipeline = make_pipeline(clone(transformer), sg.NaiveBayesClassifier()).fit(X, y)
    assert pickle.loads(pickle.dumps(pipeline)).score(X, y) == pipeline.score(X, y) > 0.6


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=name_of)
def test_class_weight_finds_more_of_a_rare_class(classifier):
    random = np.random.default_rng(0)
    y = np.where(random.random(1400) < 0.15, "rare", "usual")
    X = pd.DataFrame(random.normal(size=(1400, 2)) + 0.7 * (y == "rare")[:, None])
    plain, balanced = (
        recall_score(y[400:], model.fit(X[:400], y[:400]).predict(X[400:]), pos_label="rare")
        for model in [clone(classifier), clone(classifier).set_params(class_weight="balanced")]
    )
    assert balanced > plain + 0.1
