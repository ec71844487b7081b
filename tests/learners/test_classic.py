"""What holds for all the classic learners."""

import numpy as np
import pandas as pd
import pytest
from support import mixed_table, needs_shared, uci_table, weka_predictions

import secondguess as sg
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table

each_learner = pytest.mark.parametrize(
    "text", ["nb", "tan", "aode", "logistic", "knn", "c45", "svm"]
)


@each_learner
def test_it_learns_a_mixed_table_and_describes_itself(text):
    X, y = mixed_table(600)
    model = sg.make_model(text).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.6
    assert ("medium" if text == "svm" else "size") in model.describe()


@each_learner
def test_a_row_predicts_the_same_alone(text):
    X, y = mixed_table()
    model = sg.make_model(text).fit(X[20:], y[20:])
    rows = X[:20].assign(noise=np.linspace(-50, 50, 20))
    alone = [model.predict_proba(rows[i : i + 1])[0] for i in range(20)]
    np.testing.assert_allclose(alone, model.predict_proba(rows), atol=1e-12)


@each_learner
@pytest.mark.parametrize("unit", [2.0**-900, 1e-9, 2.0**900])
def test_a_columns_unit_changes_nothing(text, unit):
    X, y = mixed_table()
    scaled = X.assign(size=X["size"] * unit)
    expected = sg.make_model(text).fit(X, y).predict_proba(X)
    actual = sg.make_model(text).fit(scaled, y).predict_proba(scaled)
    np.testing.assert_allclose(actual, expected, atol=1e-3 if text == "svm" else 1e-7)


@pytest.mark.parametrize("text", ["nb", "tan", "aode", "logistic"])
def test_a_whole_weight_repeats_a_row(text):
    X, y = mixed_table()
    weights = np.random.default_rng(0).integers(3, size=len(y))
    rows = X.index.repeat(weights)
    weighted, repeated = (
        sg.make_model(text).fit(X, y, weights),
        sg.make_model(text).fit(X.loc[rows], y[rows]),
    )
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-4)


@each_learner
def test_an_unseen_value_is_a_gap(text):
    X, y = mixed_table()
    model = sg.make_model(text).fit(X, y)
    unseen, gap = (model.predict_proba(X.assign(colour=value)) for value in ("mauve", None))
    np.testing.assert_array_equal(unseen, gap)


@pytest.mark.parametrize("text", ["nb", "tan", "aode", "logistic", "knn", "c45"])
def test_an_exact_tie_goes_to_the_first_declared_class(text):
    model = sg.make_model(text).fit([["x"]] * 4, pd.Categorical(list("abab"), list("cba")))
    assert model.classes_.tolist() == ["a", "b"] and model.predict([["x"]]) == "b"


@each_learner
@pytest.mark.filterwarnings("error")
def test_what_an_ensemble_may_hand_to_a_member(text):
    """One row, one class, no columns, and columns that are constant or all gaps."""
    X, y = mixed_table(60)
    X = X.assign(same=1.0, nothing=np.nan, no_words=pd.Series([None] * 60, dtype=object))
    examples = label_table(encode(X), y)
    for some in [
        examples,
        examples.take(slice(1)),
        examples.take(examples.y == 1),
        examples.with_table(examples.table.select([])),
        examples.with_table(examples.table.select([7])),
    ]:
        model = sg.make_model(text)._fit_encoded(some)
        probabilities = model._outputs_encoded(some.table)
        np.testing.assert_allclose(probabilities[:, np.unique(some.y)].sum(axis=1), 1)
        assert model.describe() and model._is_sound()


@each_learner
@pytest.mark.filterwarnings("error")
def test_a_number_far_outside_training_still_gets_probabilities(text):
    X, y = mixed_table()
    rows = X[:2].assign(size=[1e300, -1e300], noise=[1.7e308, 1.7e308])
    np.testing.assert_allclose(sg.make_model(text).fit(X, y).predict_proba(rows).sum(axis=1), 1)


@needs_shared
@pytest.mark.parametrize("name", ["credit-a", "heart-h", "vowel"])
def test_naive_bayes_answers_as_wekas_on_unprocessed_tables(name):
    (X, y), weka = uci_table(name), weka_predictions("raw", name)
    answers = pd.Series(index=y.index, dtype=object)
    for _, fold in weka.groupby("fold"):
        model = sg.NaiveBayesClassifier().fit(X.drop(fold.index), y.drop(fold.index))
        answers[fold.index] = model.predict(X.loc[fold.index])
    # Far above a mean, Weka's likelihood cancels to zero, and ours does not.
    assert (y.cat.categories.get_indexer(answers) == weka["nb"]).mean() > 0.99
