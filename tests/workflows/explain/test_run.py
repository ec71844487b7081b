import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.core.estimators.prepared import PreparedClassifier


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
    found = sg.explain(model, raw(NEW), NEW["a"] > 0, n_jobs=2).importances
    assert list(found["column"]) == ["day", "id", "b"]
    # Shuffled, the only column that matters leaves a coin toss.
    assert list(found["accuracy_lost"]) == pytest.approx([0.5, 0, 0], abs=0.03)


def test_training_rows_get_a_warning():
    with pytest.warns(UserWarning, match="trained on about 100%"):
        sg.explain(sg.C45Classifier().fit(X, y), X, y)


@pytest.mark.parametrize("text", ["aode", "c45", "logistic"])
def test_a_rows_effects_are_those_of_the_whole_table(text):
    model = sg.make_model(text).fit(X, y)
    found, whole = sg.explain(model, NEW, row=3)._row, sg.explain(model, NEW[:5])
    effects = found.columns.sort_index()["effect"]
    assert found.usual + effects.sum() == pytest.approx(found.outputs[found.prediction])
    in_bulk = whole.effects.iloc[2].to_numpy() * (1 if found.prediction else -1)
    factor = effects.sum() / in_bulk.sum() if whole.scale == "log-odds" else 1
    assert factor > 0 and effects.to_numpy() == pytest.approx(factor * in_bulk)


def test_a_row_is_explained_by_the_answer_under_the_threshold():
    model = sg.train(X, y, model="logistic", positive="yes", threshold=0.2).model
    number = np.flatnonzero(np.abs(model.predict_proba(NEW)[:, 1] - 0.35) < 0.05)[0] + 1
    text = " ".join(repr(sg.explain(model, NEW, row=int(number))).split())
    assert "the prediction is 'yes' (3" in text
    assert "'no' is likelier, but the model predicts 'yes' from 20.0%" in text


def test_without_a_profile_a_row_is_compared_with_the_others():
    model = sg.C45Classifier().fit(X, y)
    model.profile_ = None
    found = sg.explain(model, NEW[:21], row=1)._row
    assert found.usual == pytest.approx(model.predict_proba(NEW[1:21])[:, found.prediction].mean())
    assert sg.explain(model, NEW[:2], row=1)._row.compared_with == "a row of missing values"


@pytest.mark.parametrize("text", ["logistic+c45", "logistic+knn", "logistic+c45+c45"])
def test_the_rule_that_overruled(text):
    model = PreparedClassifier(sg.make_model(text)).fit(X, y)
    row = pd.DataFrame({"a": [0.8], "b": [0.95], "noise": [0.0]})
    found = sg.explain(model, row, row=1)._row
    first = found.stages[0]
    assert len(found.stages) == text.count("+")
    assert (first.before.argmax(), first.after.argmax(), found.prediction) == (1, 0, 0)
    assert "b > 0.7" in first.rule or (first.is_rough and "b > 0." in first.rule)


def test_a_rule_does_not_claim_what_a_missing_value_leaves_open():
    model = sg.C45Classifier().fit(X, X["a"] > 0)
    assert "missing" in sg.explain(model, NEW[:1].assign(a=np.nan), row=1)._row.rule
