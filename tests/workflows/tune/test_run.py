import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from support import mixed_table

import secondguess as sg
from secondguess.evaluation.experiments.problem import Validation
from secondguess.model_text.names import CLASS_NAMES
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table
from secondguess.workflows.tune.search_space import default_grid, list_settings, with_setting

X, y = mixed_table(150)
GRID = {"n_neighbors": [1, 3, 9, 27]}


def test_the_search_equals_scikit_learns():
    cv = sg.WekaKFold(4)
    tuning = sg.tune("knn", X, y, GRID, cv=cv, nested=False)
    expected = GridSearchCV(sg.KNNClassifier(), GRID, cv=cv).fit(X, y)
    scores = tuning.to_frame().sort_index()["accuracy"]
    assert scores.tolist() == pytest.approx(expected.cv_results_["mean_test_score"])
    assert (tuning.best_options, tuning.nested_score) == (expected.best_params_, None)
    assert tuning.best_model.predict(X).tolist() == expected.predict(X).tolist()
    assert sg.make_model(tuning.best).get_params() == expected.best_estimator_.get_params()


def test_the_nested_estimate_equals_a_search_in_each_fold():
    cv, scores = sg.WekaKFold(4), []
    for train, test in cv.split(X, y):
        rows, classes = X.iloc[train], y.iloc[train]
        inner = Validation(3).folds(label_table(encode(rows), classes))
        search = GridSearchCV(sg.KNNClassifier(), GRID, cv=inner).fit(rows, classes)
        scores.append(search.score(X.iloc[test], y.iloc[test]))
    assert sg.tune("knn", X, y, GRID, cv=cv, n_jobs=2).nested_score == pytest.approx(
        np.mean(scores)
    )


def test_a_loss_is_minimised_for_another_librarys_model():
    tree = DecisionTreeClassifier(random_state=0)
    tuning = sg.tune(
        tree, X, y, {"max_depth": [None, 2]}, metric="log_loss", groups=np.arange(150) // 3
    )
    assert tuning.best == "DecisionTreeClassifier(max_depth=2, random_state=0)"
    assert tuning.best_score < tuning.untuned_score == tuning.to_frame()["log_loss"].iloc[1]
    assert set(tuning.best_model.predict(X)) <= set(y)


def test_members_and_their_options():
    options = {"assorter": "nb, aode", "rectifier.n_neighbors": "3, 9"}
    tuning = sg.tune("nb+knn", X, y, options, cv=2, nested=False)
    frame, effects = tuning.to_frame(), tuning.effects().set_index("value")
    assert effects.index.tolist() == ["nb", "aode", "3", "9"]
    assert effects.at["nb", "mean"] == frame.query("assorter == 'nb'")["accuracy"].mean()
    assert effects["best"].max() == tuning.best_score
    assert tuning.best in str(tuning) and "How each option moves the accuracy" in str(tuning)


def test_many_drawn_numbers_are_summarised_in_spans():
    tuning = sg.tune("knn", X, y, {"n_neighbors": stats.randint(1, 60)}, cv=2, nested=False)
    effects, tried = tuning.effects(), tuning.to_frame()["n_neighbors"]
    assert len(effects) == 4 and effects["settings"].sum() == len(tried)
    assert effects["value"].iloc[0].startswith(f"{tried.min()} to ")


def test_ranges_and_draws():
    drawn = [setting["C"] for setting in list_settings({"C": "0.001..1000"}, 200, 0)]
    assert 0.001 <= min(drawn) < 0.01 and 0.1 < np.median(drawn) < 10 and max(drawn) <= 1000
    assert {setting["k"] for setting in list_settings({"k": "1..3"}, None, 0)} == {1, 2, 3}
    grid = {"a": range(10), "b": range(10)}
    assert len(list_settings(grid, 7, 0)) == 7 and len(list_settings(grid, 500, 0)) == 100
    assert list_settings(grid, 7, 0) == list_settings(grid, 7, 0) != list_settings(grid, 7, 1)


@pytest.mark.parametrize(
    "text", [*sorted(set(CLASS_NAMES) - {"auto", "vote", "stack", "costs", "rectify"}), "nb+knn"]
)
def test_the_usual_grid_is_one_that_the_model_takes(text):
    model = sg.make_model(text)
    settings = list_settings(default_grid(model), None, 0)
    assert 1 < len({repr(with_setting(model, setting)) for setting in settings}) <= 50


@pytest.mark.parametrize(
    "model, options, problem",
    [
        ("knn", {"n_neighbours": [1]}, "Did you mean 'n_neighbors'"),
        ("nb+knn", {"n_neighbors": [1]}, "Did you mean 'rectifier__n_neighbors'"),
        ("bagging", {"estimator__x": [1]}, "Name its estimator"),
        ("knn", {"n_neighbors": [3, 0]}, "n_neighbors must be a whole number"),
        ("knn", {"n_neighbors": 3}, "needs a list of values"),
        ("knn", {"n_neighbors": "9..1"}, "Write two numbers"),
        ("knn", {}, "options must map"),
        ("knn", {"a": range(200), "b": range(200)}, "40,000 settings"),
        (DecisionTreeClassifier(), None, "no default grid"),
    ],
)
def test_bad_options(model, options, problem):
    with pytest.raises(sg.OptionError, match=problem):
        sg.tune(model, X, y, options)


@pytest.mark.parametrize("preparer", [None, sg.TablePreparer()])
@pytest.mark.parametrize("model", ["c45", DecisionTreeClassifier()], ids=str)
def test_the_winner_recognises_the_rows_that_it_was_fitted_on(model, preparer):
    tuning = sg.tune(model, X, y, {"max_depth": [1]}, cv=2, nested=False, preparer=preparer)
    with pytest.warns(UserWarning, match="trained on about 100% of these rows"):
        sg.audit(tuning.best_model, X, y)
