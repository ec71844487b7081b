import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import calibration, metrics
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import mixed_table

import secondguess as sg
from secondguess import plots
from secondguess.core.estimators.prepared import PreparedClassifier

# Matplotlib would fail on the first, set the second in italics, and hide the third from a legend.
AWKWARD = {"small": r"$\nonsense$", "medium": "$x$", "large": "_a & <b>"}
X, y = mixed_table(200)
X, y = X.rename(columns={"size": "$size$"}), y.map(AWKWARD).astype(str)
BAYES = sg.NaiveBayesClassifier().fit(X, y)


@pytest.fixture
def ax():
    return Figure().subplots()


def words(ax):
    """As they come out on the page."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    return [text.text for text in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def test_confusion_is_scikit_learns(ax):
    assert plots.confusion_matrix(BAYES, X, y, ax=ax) is ax
    drawn = np.zeros((3, 3))
    for text in ax.texts:
        drawn[text.get_position()[::-1]] = int(text.get_text())
    assert np.array_equal(drawn, metrics.confusion_matrix(y, BAYES.predict(X)))
    assert set(AWKWARD.values()) <= set(words(ax))


def test_curves_are_scikit_learns():
    roc, precision, reliability = Figure().subplots(3)
    truth, weights = y == "$x$", 1 + X.index % 3
    chances = BAYES.predict_proba(X)[:, list(BAYES.classes_).index("$x$")]
    plots.roc_curve(BAYES, X, y, positive="$x$", sample_weight=weights, ax=roc)
    expected = metrics.roc_curve(truth, chances, sample_weight=weights, drop_intermediate=False)
    assert np.allclose(roc.lines[0].get_data(), expected[:2])
    plots.precision_recall_curve(BAYES, X, y, positive="$x$", ax=precision)
    assert f"$x$: AP {metrics.average_precision_score(truth, chances):.3f}" in words(precision)
    plots.calibration_curve(BAYES, X, y, positive="$x$", ax=reliability)
    expected = calibration.calibration_curve(truth, chances, n_bins=10)
    assert np.allclose(reliability.lines[0].get_data(), expected[::-1])


def test_importances_are_sorted_and_cut(ax):
    plots.importances({"a": 1, "$b$": 3, "c": 2}, max_columns=2, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == [3, 2] and "$b$" in words(ax)


def test_a_tree_keeps_its_thresholds_and_counts_what_it_leaves_out(ax):
    name = "a very long name for a column, in $ and $"
    plots.tree(
        sg.C45Classifier().fit(pd.DataFrame({name: [1234.5, 2e4] * 5}), ["a", "b"] * 5), ax=ax
    )
    assert sum(word.endswith("$ ≤ 1234.5") for word in words(ax)) == 1
    many = pd.DataFrame({"kind": list("abcdefghijkl") * 5})
    shown = words(plots.tree(sg.C45Classifier().fit(many, many["kind"]), ax=Figure().subplots()))
    assert "5 more branches" in shown and sum(word.startswith("kind =") for word in shown) == 7


@pytest.mark.parametrize("kind", [sg.BaggingClassifier, AdaBoostClassifier])
def test_error_by_size_ends_at_the_models_own(kind, ax):
    numbers = X[["$size$", "noise"]].fillna(10).to_numpy()
    model = kind(n_estimators=6).fit(numbers, y)
    sizes, errors = plots.error_by_size(model, numbers, y, ax=ax).lines[0].get_data()
    assert list(sizes) == [1, 2, 3, 4, 5, 6]
    assert errors[-1] == pytest.approx(1 - model.score(numbers, y))


def test_loss_and_tuning():
    network, (loss, tuned) = sg.PerceptronClassifier(max_iter=4).fit(X, y), Figure().subplots(2)
    assert list(plots.loss_curve(network, ax=loss).lines[0].get_ydata()) == network.loss_curve_
    tuning = sg.tune("nb", X, y, {"alpha": [1, 500]}, cv=2, nested=False)
    means = plots.tuning_results(tuning, ax=tuned).collections[1].get_offsets()[:, 0]
    assert list(means) == pytest.approx(list(tuning.to_frame()["accuracy"]))


def test_regions_are_darker_just_where_the_rectifier_overrules(ax):
    plane = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (800, 2)), columns=["$a$", "b"])
    island = (plane["$a$"] > 0.6) & (plane["b"] > 0.5)
    model = sg.make_model("logistic+c45").fit(plane, truth := (plane["$a$"] > 0) ^ island)
    opacity = plots.decision_regions(model, plane, truth, ax=ax).images[0].get_array()[..., 3]
    assert opacity[-20, -20] > opacity[20, -20] == opacity[-20, 20]
    assert {"$a$", "assorter", "overruled"} <= set(words(ax))
    other = LogisticRegression().fit(plane, truth)
    assert "overruled" not in words(plots.decision_regions(other, plane, truth, ax=Figure().gca()))


@pytest.mark.parametrize(
    "draw, message",
    [
        (lambda: plots.tree(BAYES), "needs a C45Classifier"),
        (lambda: plots.loss_curve(BAYES), "loss_curve_"),
        (lambda: plots.error_by_size(BAYES, X, y), "staged_predict"),
        (lambda: plots.tuning_results(BAYES), "result of tune"),
        (lambda: plots.critical_difference(BAYES), "several tables"),
        (lambda: plots.roc_curve(BAYES, X, y, positive="huge"), "not one of the target's"),
        (lambda: plots.decision_regions(BAYES, X, y, columns=["colour", "noise"]), "'colour'"),
    ],
)
def test_the_wrong_thing_to_draw(draw, message):
    with pytest.raises((sg.OptionError, sg.DataError), match=message):
        draw()


@pytest.mark.parametrize(
    "wrap", [PreparedClassifier, lambda model: make_pipeline(sg.MeanModeImputer(), model)]
)
@pytest.mark.parametrize(
    "draw, text, shown",
    [
        (plots.importances, "forest(n_estimators=5)", "$size$"),
        (plots.tree, "c45", "all rows"),
        (plots.loss_curve, "mlp(max_iter=2, n_networks=1)", "training rows"),
    ],
)
def test_what_a_model_learned_is_drawn_from_behind_its_steps(wrap, draw, text, shown, ax):
    assert shown in words(draw(wrap(sg.make_model(text)).fit(X, y), ax=ax))


def test_a_pipelines_importances_have_the_names_that_its_steps_give(ax):
    model = make_pipeline(OneHotEncoder(), AdaBoostClassifier(n_estimators=3)).fit(X[["grade"]], y)
    assert {"grade_low", "grade_high"} <= set(words(plots.importances(model, ax=ax)))
