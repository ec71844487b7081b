import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_validate
from sklearn.tree import DecisionTreeClassifier
from support import mixed_table

import secondguess as sg

X, y = mixed_table()


def scores(comparison):
    return comparison.fold_scores.drop(columns="fit_seconds")


def test_scores_and_predictions_equal_those_of_fitting_each_fold_afresh():
    # Values that only a fold's test rows have would change the smoothing if they leaked.
    rare = X.assign(tag=[f"tag{row % 170}" for row in range(len(X))])
    cv, model = sg.WekaKFold(5), sg.NaiveBayesClassifier()
    comparison = sg.compare(model, rare, y, cv=cv, metrics="accuracy,f1")
    expected = cross_validate(model, rare, y, cv=cv, scoring=["accuracy", "f1_macro"])
    assert comparison.fold_scores["accuracy"].tolist() == pytest.approx(expected["test_accuracy"])
    assert comparison.fold_scores["f1"].tolist() == pytest.approx(expected["test_f1_macro"])
    predictions = comparison.predictions("nb")
    folds = list(cv.split(rare, y))
    probabilities = cross_val_predict(model, rare, y, cv=folds, method="predict_proba")
    np.testing.assert_allclose(predictions[["p(large)", "p(medium)", "p(small)"]], probabilities)
    assert predictions["truth"].tolist() == y.tolist()


def test_the_p_value_is_the_corrected_t_tests():
    comparison = sg.compare(["nb", "c45"], X, y, n_repeats=2, baseline="C45")
    by_fold = comparison.fold_scores.pivot(index="fold", columns="model", values="accuracy")
    gains = by_fold["nb"] - by_fold["c45"]
    t = gains.mean() / np.sqrt((1 / 20 + 1 / 9) * gains.var())
    p_values = comparison.to_frame()["accuracy_p"]
    assert p_values[0] == pytest.approx(2 * stats.t.sf(abs(t), 19)) and np.isnan(p_values[1])


def test_only_the_seed_changes_the_scores():
    models = ["nb", "forest(n_estimators=5)"]
    first = scores(sg.compare(models, X, y))
    assert first.equals(scores(sg.compare(models, X, y, n_jobs=2)))
    assert not first.equals(scores(sg.compare(models, X, y, random_state=1)))


def test_models_are_named_however_they_are_given():
    models = ["nb", sg.NaiveBayesClassifier(), DecisionTreeClassifier(max_depth=2)]
    frame = sg.compare(models, X, y, cv=2).to_frame()
    assert frame["model"].tolist() == ["nb", "nb (2)", "DecisionTreeClassifier(max_depth=2)"]
    named = sg.compare({"guess": DummyClassifier(), "bayes": "nb"}, X, y, metrics=["log_loss"])
    assert (named.baseline, named.best) == ("guess", "bayes")


def test_polars_gives_the_same_scores():
    expected = scores(sg.compare("nb", X[["size", "colour"]], y.astype(str)))
    frame, classes = pl.from_pandas(X[["size", "colour"]]), pl.Series(y.astype(str))
    assert scores(sg.compare("nb", frame, classes)).equals(expected)


def test_weights_count_in_training_and_in_scores():
    classes = ["a"] * 30 + ["b"] * 10
    weights = [1] * 30 + [9] * 10
    frame = sg.compare(DummyClassifier(), X[:40], classes, sample_weight=weights).to_frame()
    assert frame["accuracy"][0] == pytest.approx(90 / 120)


def test_rows_without_a_class_or_a_weight_keep_the_others_positions():
    weights = np.r_[1, 1, 0, np.ones(len(y) - 3)]
    comparison = sg.compare("nb", X, y.mask(y.index == 1), sample_weight=weights)
    assert comparison.predictions("nb")["row"].tolist() == [0, *range(3, len(y))]


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_stop_a_model_from_recognising_rows(cv):
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 5)
    table = pd.DataFrame({"patient": patient, "mark": random.random(60)[patient]})
    classes = random.integers(2, size=60)[patient]
    table["mark"] += random.normal(0, 1e-5, 300)  # Exact copies would stay together anyway.
    tree = {"tree": DecisionTreeClassifier(random_state=0)}
    assert sg.compare(tree, table, classes, groups=False).to_frame()["accuracy"][0] > 0.99
    grouped = sg.compare(tree, table, classes, groups="patient", cv=cv)
    assert grouped.to_frame()["accuracy"][0] < 0.7
    assert grouped.predictions("tree").groupby(patient)["fold"].nunique().max() == 1
    assert "1 column " in str(grouped)


def test_time_is_a_column_an_array_or_the_order_of_rows():
    days = pd.date_range("2024-01-01", periods=len(y))[::-1]
    for table, time in [(X.assign(day=days.astype(str)), "day"), (X, days)]:
        predictions = sg.compare("nb", table, y, time=time, cv=2).predictions("nb")
        assert predictions["fold"].tolist() == [1] * 100 + [0] * 100
    in_order = sg.compare("nb", X, y, time=True, cv=2).predictions("nb")
    assert in_order["row"].tolist() == list(range(100, 300))


def test_a_separate_test_table():
    X_test, y_test = mixed_table(200, seed=1)
    X_test.loc[0, "colour"], y_test = "mauve", y_test.astype(str).mask(y_test.index < 3, "huge")
    models = {"guess": DummyClassifier(), "nb": "nb"}
    frame = sg.compare(models, X, y, test=(X_test.iloc[:, ::-1], y_test)).to_frame()
    right = sg.NaiveBayesClassifier().fit(X, y).predict(X_test) == y_test
    assert frame["accuracy"][1] == pytest.approx(right.mean()) and frame["accuracy_p"][1] < 0.001


def test_test_classes_that_are_spelled_otherwise_are_shown():
    with pytest.raises(sg.DataError, match=r"'small\.'.*but training had 'small'"):
        sg.compare("nb", X, y, test=(X, y.astype(str) + "."))


def test_a_tiny_table_gets_fewer_folds_and_a_lone_class_a_notice(caplog):
    comparison = sg.compare("nb,c45", X[:8], list("aaaabbbc"))
    assert comparison.fold_scores["fold"].nunique() == 3
    assert "1 class cannot be tested in every fold: 'c'" in caplog.text
    assert len(sg.compare("nb", X[:2], ["a", "b"]).fold_scores) == 2


def test_the_positive_class_is_the_rarer_unless_named():
    classes = ["no"] * 30 + ["yes"] * 10
    for positive, recall in [(None, 0), ("NO", 1)]:
        comparison = sg.compare(
            DummyClassifier(), X[:40], classes, metrics="recall", positive=positive
        )
        assert comparison.to_frame()["recall"][0] == recall


@pytest.mark.parametrize(
    "classes, problem",
    [
        (np.zeros(300), "only one class"),
        (np.linspace(0, 1, 300), "looks continuous"),
        (np.arange(300) // 2, "looks continuous"),
        ([f"id{row}" for row in range(300)], "looks like an identifier"),
    ],
)
def test_targets_that_are_not_classes(classes, problem):
    with pytest.raises(sg.DataError, match=problem):
        sg.compare("nb", X, classes)


@pytest.mark.parametrize(
    "options, problem",
    [
        ({"cv": 1}, "cv must be a whole number of at least 2"),
        ({"cv": 301}, "300 rows cannot make 301 folds"),
        ({"cv": [([0, 1], [999])]}, "cv cannot split 300 rows"),
        ({"cv": []}, "at least one fold"),
        ({"n_repeats": 0}, "n_repeats must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"metrics": []}, "metrics is empty"),
        ({"baseline": "c45"}, "not among the models: 'nb'"),
        ({"positive": "lrage"}, "Did you mean 'large'"),
        ({"groups": "color"}, "Did you mean 'colour'"),
        ({"groups": [1, 2]}, "a value for each of 300 rows"),
        ({"time": "size"}, "'size' has .* missing values"),
        ({"time": "grade"}, "which has no order"),
        ({"time": True, "n_repeats": 2}, "same in every repeat"),
        ({"test": (X,)}, "test must be"),
        ({"test": X}, "no column 'class'"),
        ({"test": (X, y), "cv": 5}, "takes the place of folds"),
        ({"models": []}, "no models"),
        ({"models": [DummyClassifier]}, "must be model text or a classifier"),
    ],
)
def test_bad_options(options, problem):
    with pytest.raises((sg.OptionError, sg.DataError), match=problem):
        sg.compare(**{"models": "nb", "X": X, "y": y} | options)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"y": y, "metrics": len}, "The metrics are accuracy"),
        ({"y": y, "baseline": DummyClassifier()}, "a model's name, one of 'nb'"),
    ],
)
def test_habits_from_other_libraries_get_a_remedy(arguments, message):
    with pytest.raises(ValueError, match=message):
        sg.compare(["nb"], X, **arguments)


@pytest.mark.parametrize("n_repeats", [1, 2])
def test_the_report_says_when_its_confusion_matrix_counts_rows_again(n_repeats):
    page = sg.compare(["nb"], X, y, cv=2, n_repeats=n_repeats)._repr_html_()
    assert ("once for each time" in page) == (n_repeats > 1)
