"""C4.5, the Bayes learners, neighbours, SVMs and perceptrons, in each of their options."""

import numpy as np
import pandas as pd
import pytest
from onnx_support import assert_exports_alike, exported, feed
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.learners.bayes.naive import MatrixNaiveBayes
from secondguess.storage.onnx.converters import bayes
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

SMALL = "hidden_layer_sizes=[4, 3], n_networks=2, max_iter=2"
FAMILIES = ["c45", "nb", "tan", "aode", "knn", "svm", "perceptron(max_iter=2)", f"mlp({SMALL})"]
VARIANTS = [
    "c45(prune=false, smoothing=4, min_samples_leaf=1)",
    "tan(missing=skip, backoff=0, criterion=bayes)",
    "tan(missing=fill)",
    "aode(missing=value, backoff=3, max_parents=2)",
    "knn(weights=distance, class_weight=balanced)",
    "knn(ties=first, n_neighbors=1)",
    "knn(n_neighbors=500)",
    "svm(kernel=linear, missing=fill, probabilities=votes)",
    "svm(kernel=poly, coef0=-1, scale=range, probabilities=margins)",
    "perceptron(activation=gaussian, max_iter=2)",
    "mlp(hidden_layer_sizes=[], n_networks=1, n_bins=0, max_iter=2)",
    *(f"mlp({SMALL}, activation={x})" for x in ["tanh", "logistic", "ramp", "gaussian"]),
]


@pytest.mark.parametrize("text", VARIANTS)
def test_other_options_than_those_of_the_fixtures(text):
    X, y = mixed_table(100)
    assert_exports_alike(sg.make_model(text).fit(X, y), X)


@pytest.mark.parametrize("text", FAMILIES)
@pytest.mark.parametrize("columns", [["noise"], ["colour"], ["constant", "empty"]])
def test_few_columns_and_a_class_that_is_only_declared(text, columns):
    X, y = mixed_table(60)
    X, rows = X.assign(constant="same", empty=np.nan)[columns], np.asarray(y != "medium")
    assert_exports_alike(sg.make_model(text).fit(X[rows], y[rows]), X)


@pytest.mark.parametrize("text", FAMILIES)
def test_a_member_that_saw_one_class(text):
    X, y = mixed_table(30)
    rows = np.asarray(y == "medium")
    model = sg.make_model(text)._fit_encoded(label_table(encode(X[rows]), y[rows]))
    assert_exports_alike(model, X)


@pytest.mark.parametrize(
    "model",
    [
        sg.KNNRegressor(),
        sg.KNNRegressor(weights="distance", ties="first"),
        sg.MLPRegressor(hidden_layer_sizes=4, max_iter=2),
        sg.MLPRegressor(hidden_layer_sizes=4, max_iter=2, loss="poisson"),
    ],
    ids=repr,
)
def test_regressors(model):
    X, y = priced_table(60)
    assert_exports_alike(model.fit(X, y), X)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("ties", ["all", "first"])
def test_neighbours_that_tie(weights, ties):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.integers(4, size=(80, 3)) / 10).assign(kind=["a", "b"] * 40)
    X, y = X.rename(columns=str), random.integers(3, size=80)
    for kind in [sg.KNNClassifier, sg.KNNRegressor]:
        assert_exports_alike(kind(weights=weights, ties=ties).fit(X[:50], y[:50]), X)


def test_a_value_on_a_threshold_or_a_cut_goes_below_it():
    X, y = mixed_table(100)
    tree, tan = sg.C45Classifier().fit(X, y), sg.TANClassifier().fit(X, y)
    edges = np.append(tree.tree_.threshold[tree.tree_.column == 0], tan.binning_.cuts[0])
    sizes = np.concatenate([edges, np.nextafter(edges, np.inf)])
    X = X.assign(size=np.resize(sizes, len(X)))
    assert_exports_alike(tree, X)
    assert_exports_alike(tan, X)


def test_a_tree_mixes_its_branches_to_the_last_bit_and_stops_at_values_that_it_lacks():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.choice(list("abcdefg"), (60, 3)), columns=list("xyz"))
    model = sg.C45Classifier(prune=False, min_samples_leaf=1).fit(X, random.integers(3, size=60))
    assert model.tree_.n_children[model.tree_.column >= 0].min() < 7
    X = pd.DataFrame(random.choice(list("abcdefg"), (300, 3)), columns=list("xyz"))
    assert_exports_alike(model, X, tolerance=0)


@pytest.mark.parametrize("text", ["aode", "aode(missing=value, backoff=2)", "tan(missing=fill)"])
def test_pairs_of_many_values_take_room_by_the_rows(text, tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {x: random.integers(n, size=600) for x, n in zip("abc", [300, 200, 2], strict=True)}
    )
    X = X.astype(str).mask(random.random(X.shape) < 0.05)
    model = sg.make_model(text).fit(X[:500], random.integers(3, size=500))
    assert len(model.pairs_.keys)
    assert_exports_alike(model, X)
    assert sg.export(model, tmp_path / "model.onnx").size < 300_000


@pytest.mark.parametrize("kind", [sg.NaiveBayesClassifier, MatrixNaiveBayes])
@pytest.mark.parametrize("listed_cells", [0, 2**14])
def test_normal_columns_near_between_and_far_from_the_classes(kind, listed_cells, monkeypatch):
    monkeypatch.setattr(bayes, "_LISTED_CELLS", listed_cells)
    random, y = np.random.default_rng(0), np.arange(90) % 3
    X = pd.DataFrame(
        {
            "fine": random.normal(y, 1 + y),
            "apart": random.normal(100 * y, 0.1),
            "whole": np.where(y == 1, np.nan, random.integers(3, size=90) + 9),
        }
    )
    model = kind().fit(X, pd.Categorical(y, range(4)))
    values = np.append(np.linspace(-300, 500, 801), [-1e308, 1e20, 1e308])
    alone = pd.concat([pd.DataFrame({name: values}) for name in X], ignore_index=True)
    assert_exports_alike(model, pd.concat([X, alone], ignore_index=True))


def test_classes_that_tie_in_naive_bayes_tie_in_the_file():
    y = np.repeat(np.arange(7), 30)
    X = pd.DataFrame({"x": np.where(y == 0, 1.0, 0.5) * np.tile(np.arange(30), 7)})
    session = exported(sg.NaiveBayesClassifier().fit(X, y))
    assert not np.ptp(session.run(None, feed(session, X))[1][:, 1:], axis=1).any()
