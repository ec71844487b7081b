import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from support import mixed_table

import secondguess as sg
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import inner_folds
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

PAPER = {"cv": None, "blend": 1, "guard": False}


def planted(n_rows, seed):
    """A straight boundary, but for a corner in which the class is the other one."""
    X = pd.DataFrame(np.random.default_rng(seed).random((n_rows, 3)), columns=["a", "b", "c"])
    corner = (X["a"] > 0.75) & (X["b"] > 0.7)
    return X, np.where((X["a"] > 0.5) & ~corner, "yes", "no"), corner


@pytest.mark.parametrize("labels", ["rank", "refined"])
@pytest.mark.parametrize("append", [None, "class", "probabilities"])
def test_it_finds_a_planted_region_of_errors(append, labels):
    X, y, _ = planted(2000, 0)
    X_test, y_test, corner = planted(2000, 1)
    model = sg.make_model("logistic+c45").set_params(append=append, labels=labels).fit(X, y)
    assert model.assorter_.score(X_test[corner], y_test[corner]) < 0.3
    assert model.score(X_test[corner], y_test[corner]) > 0.9
    assert model.score(X_test, y_test) > 0.95


def test_the_description_names_the_region_in_the_tables_words():
    X, y, _ = planted(2000, 0)
    stump = sg.C45Classifier(max_depth=1)
    description = sg.AssorterRectifierClassifier(stump, append=None).fit(X, y).describe()
    first_rule = description.split("Where it overrules:\n")[1].splitlines()[:2]
    assert "a > 0.7" in first_rule[0] and (
        "b > 0.69" in first_rule[0] or "b > 0.70" in first_rule[0]
    )
    assert first_rule[1].strip().startswith("no, not yes")


@pytest.mark.parametrize("assorter", ["nb", "aode", "knn"])
def test_on_shuffled_labels_the_guard_leaves_the_assorter_alone(assorter):
    X, y = mixed_table(400)
    for seed in range(3):
        model = sg.make_model(f"{assorter}+c45").fit(X, np.random.default_rng(seed).permutation(y))
        assert model.rectifier_ is None and "its assorter alone" in model.describe()
        np.testing.assert_array_equal(model.predict_proba(X), model.assorter_.predict_proba(X))


def test_the_papers_method_equals_its_naive_twin():
    X, y = mixed_table(300)
    X, y = X[["size", "noise"]].fillna(0).to_numpy(), y.cat.codes.to_numpy()
    tree = DecisionTreeClassifier(max_depth=4, random_state=0)
    model = sg.AssorterRectifierClassifier(LogisticRegression(), tree, append=None, **PAPER)

    assorter = LogisticRegression().fit(X[:200], y[:200])
    order = np.argsort(-assorter.predict_proba(X), axis=1)
    ranks = tree.fit(X[:200], (order == y[:, None]).argmax(axis=1)[:200]).predict(X[200:])
    expected = order[np.arange(200, 300), ranks]
    assert ranks.any()
    np.testing.assert_array_equal(model.fit(X[:200], y[:200]).predict(X[200:]), expected)


def test_an_assorter_that_is_never_wrong_is_left_as_it_is():
    X, y, _ = planted(200, 0)
    model = sg.AssorterRectifierClassifier(sg.KNNClassifier(n_neighbors=1), **PAPER).fit(X, y)
    X_test = planted(200, 1)[0]
    np.testing.assert_array_equal(model.predict(X_test), model.assorter_.predict(X_test))


def test_in_sample_ranks_are_never_passed_off_as_held_out():
    X, y, _ = planted(300, 0)
    examples = label_table(encode(X), np.random.default_rng(0).permutation(y))
    model = sg.AssorterRectifierClassifier(sg.KNNClassifier(n_neighbors=1), **PAPER)
    _, held_out = fit_with_held_out(model, examples, inner_folds(examples, 5, 0))
    assert (held_out.argmax(axis=1) == examples.y).mean() < 0.65


@pytest.mark.parametrize("text", ["nb+c45", "nb+knn+c45", "rectify(nb, c45, labels=refined)"])
def test_predict_agrees_with_predict_proba_even_with_a_class_of_one_row(text):
    X, y = mixed_table(200)
    y = y.astype(str).mask(y.index == 0, "lone")
    model = sg.make_model(text).set_params(guard=False).fit(X, y)
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X))


def test_each_stage_of_a_chain_corrects_those_before_it():
    X, y, _ = planted(1500, 0)
    X_test, y_test, _ = planted(1500, 1)
    chain = sg.make_model("logistic+c45(max_depth=2)+c45").fit(X, y)
    stages = [chain.assorter_.assorter_, chain.assorter_, chain]
    first, second, third = (stage.score(X_test, y_test) for stage in stages)
    assert first < second < third and "Then:" in chain.describe()


def test_a_frozen_assorter_is_corrected_without_refitting():
    (X_old, y_old, _), (X, y, _), (X_test, y_test, _) = (planted(1500, seed) for seed in range(3))
    fitted = LinearSVC().fit(X_old, y_old)
    before = fitted.coef_.copy()
    model = sg.AssorterRectifierClassifier(FrozenEstimator(fitted)).fit(X, y)
    np.testing.assert_array_equal(fitted.coef_, before)
    np.testing.assert_array_equal(model.assorter_.predict(X_test), fitted.predict(X_test))
    assert model.score(X_test, y_test) > fitted.score(X_test, y_test) + 0.1


def test_threads_change_nothing():
    X, y, _ = planted(500, 0)
    one, two = (sg.make_model("nb+c45", n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
