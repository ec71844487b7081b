"""What holds for every ensemble."""

from functools import partial

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from support import mixed_table

import secondguess as sg

X, y = mixed_table(150)
STAGED = [
    "bagging(n_estimators={})",
    "bagging(voting=hard, max_features=3, n_estimators={})",
    "adaboost(c45(max_depth=2), n_estimators={})",
    "adaboost(c45(max_depth=2), resample=true, algorithm=SAMME, n_estimators={})",
    "forest(min_samples_split=5, n_estimators={})",
    "forest(min_samples_split=5, voting=hard, extra_trees=true, n_estimators={})",
]
ENSEMBLES = [
    *(text.format(6) for text in STAGED),
    "forest(n_estimators=300)",
    "vote(nb, c45, forest(n_estimators=5))",
    "stack(nb, c45, passthrough=true)",
    "costs(nb)",
]


@pytest.mark.parametrize("text", STAGED)
def test_each_stage_is_the_ensemble_of_that_size(text):
    model = sg.make_model(text.format(6)).fit(X, y)
    stages = zip(
        model.staged_predict_proba(X),
        model.staged_predict(X),
        model.staged_score(X, y),
        strict=True,
    )
    for size, (probabilities, answers, score) in enumerate(list(stages), 1):
        smaller = sg.make_model(text.format(size)).fit(X, y)
        np.testing.assert_allclose(probabilities, smaller.predict_proba(X))
        assert list(answers) == list(smaller.predict(X))
        assert score == smaller.score(X, y)
    assert size == 6


@pytest.mark.parametrize("text", ENSEMBLES)
def test_threads_and_company_change_nothing(text):
    one, three = (sg.make_model(text, n_jobs=n_jobs).fit(X, y) for n_jobs in [1, 3])
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))
    np.testing.assert_allclose(one.predict_proba(X[7:8]), one.predict_proba(X)[7:8], atol=1e-12)
    assert one.predict_proba(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("text", ENSEMBLES)
def test_a_lone_row_of_a_class_an_absent_class_and_an_unseen_value(text):
    classes = y.cat.add_categories(["absent", "lone"])
    classes[0] = "lone"
    model = sg.make_model(text).fit(X, classes)
    assert list(model.classes_) == ["large", "lone", "medium", "small"]
    unseen, gaps = (model.predict_proba(X.assign(colour=x)) for x in ["mauve", None])
    np.testing.assert_allclose(unseen.sum(axis=1), 1)
    np.testing.assert_array_equal(unseen, gaps)
    assert model.score(X, classes) > 0.65
    assert model.fit(X[:2], ["a", "b"]).describe()


@pytest.mark.parametrize(
    "text, problem",
    [
        ("bagging(n_estimators=0)", "n_estimators must be a whole number of at least 1"),
        ("bagging(max_features=1.5)", "max_features must be a count of at least 1, or a share"),
        ("bagging(oob_score=true, bootstrap=false)", "oob_score needs rows"),
        ("adaboost(algorithm=M2)", "algorithm must be one of 'auto', 'M1', 'SAMME'"),
        ("forest(max_features=half)", "max_features must be one of 'sqrt', 'log2'"),
        ("forest(oob_score=true, extra_trees=true)", "oob_score needs"),
        ("vote([])", "estimators must be a list of 1 or more"),
        ("vote(nb, c45, weights=[1])", "weights must be 2 numbers"),
        ("vote(nb, c45, weights=[0, 0])", "not all 0"),
        ("vote([('a', nb), ('a', c45)])", "Rename 'a'"),
        ("stack([('cv', nb)])", "Rename 'cv'"),
        ("stack(nb, cv=1)", "cv must be a whole number of at least 2"),
    ],
)
def test_bad_options_are_named_before_fitting(text, problem):
    with pytest.raises(sg.OptionError, match=problem):
        sg.make_model(text)


@pytest.mark.parametrize(
    "use",
    [
        lambda model: sg.BaggingClassifier(model).fit,
        lambda model: sg.VotingClassifier([model]).fit,
        lambda model: partial(sg.compare, [model]),
        lambda model: partial(sg.tune, model),
    ],
)
@pytest.mark.parametrize("model", [Ridge(), make_pipeline(Ridge()), KMeans()], ids=str)
def test_regressors_and_clusterers_are_refused_as_classifiers(use, model):
    with pytest.raises(ValueError, match=r"(must be .*|choose )a classifier"):
        use(model)([[0], [1], [2], [3]], list("aabb"))
