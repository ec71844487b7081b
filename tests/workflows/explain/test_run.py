from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.core.prepared import PreparedClassifier
from secondguess.workflows.explain.run import explain_answer, explain_model


def rows(seed, n_rows=600):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (n_rows, 3)).round(2), columns=["a", "b", "noise"])
    return X, pd.Series(np.where((X["a"] > 0) ^ (X["b"] > 0.7), "yes", "no"))


(X, y), (NEW, Y_NEW) = rows(0), rows(1)


def test_importance_is_by_the_users_own_columns():
    def raw(table):
        days = pd.Timestamp("2022") + pd.to_timedelta((table["a"] * 300).round(), "D")
        return pd.DataFrame({"id": [f"k{i}" for i in table.index], "day": days, "b": table["b"]})

    model = PreparedClassifier(sg.C45Classifier()).fit(raw(X), X["a"] > 0)
    found = explain_model(model, raw(NEW), NEW["a"] > 0, None, 0, 2).importances
    assert list(found["column"]) == ["day", "id", "b"]
    # Shuffled, the only column that matters leaves a coin toss.
    assert list(found["accuracy_lost"]) == pytest.approx([0.5, 0, 0], abs=0.03)


def test_training_rows_get_a_warning():
    with pytest.warns(UserWarning, match="trained on about 100%"):
        explain_model(sg.C45Classifier().fit(X, y), X, y, None, 0, None)


def test_effects_are_shapley_values():
    model, table = sg.AODEClassifier().fit(X, y), NEW[:21]
    found = explain_answer(model, table, None, 1, 0).row

    def mean_with(columns):
        return model.predict_proba(table[1:].assign(**table.loc[0, list(columns)]))[
            :, found.answer
        ].mean()

    exact = dict.fromkeys(table, 0.0)
    for order in permutations(table):
        for step, name in enumerate(order):
            exact[name] += (mean_with(order[: step + 1]) - mean_with(order[:step])) / 6
    effects = found.columns.set_index("column")["effect"]
    assert effects.to_dict() == pytest.approx(exact, abs=0.005)
    assert found.usual == pytest.approx(mean_with([]))
    assert found.usual + effects.sum() == pytest.approx(found.probabilities[found.answer])


@pytest.mark.parametrize("text", ["logistic+c45", "logistic+knn", "logistic+c45+c45"])
def test_the_rule_that_overruled(text):
    model = PreparedClassifier(sg.make_model(text)).fit(X, y)
    row = pd.DataFrame({"a": [0.8], "b": [0.95], "noise": [0.0]})
    found = explain_answer(model, row, None, 1, 0).row
    first = found.stages[0]
    assert len(found.stages) == text.count("+") and found.baseline_is_missing
    assert (first.before.argmax(), first.after.argmax(), found.answer) == (1, 0, 0)
    assert "b > 0.7" in first.rule or (first.is_rough and "b > 0." in first.rule)


def test_a_rule_does_not_claim_what_a_gap_leaves_open():
    model = sg.C45Classifier().fit(X, X["a"] > 0)
    assert "missing" in explain_answer(model, NEW[:1].assign(a=np.nan), None, 1, 0).row.rule
