"""Columns that have names are found by them, in every form in which rows can arrive."""

import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import make_dataclass
from types import MappingProxyType

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import secondguess as sg

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(60, 3)), columns=["a", "b", "c"])
X["d"] = random.choice(["u", "v"], 60).astype(object)
y = np.where(X["a"] - 2 * X["b"] + (X["d"] == "u") > 0, "yes", "no")
EXPECTED = sg.NaiveBayesClassifier().fit(X, y).predict_proba(X)


def rows(frame):
    return frame.to_numpy().tolist()


def renamed(*labels):
    return lambda frame: frame.set_axis([labels["abcd".index(x)] for x in frame], axis=1)


def from_a_database(frame):
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql("t", connection, index=False)
        connection.row_factory = sqlite3.Row
        return connection.execute("SELECT * FROM t").fetchall()


def as_instances(make):
    def form(frame):
        kind = make("Row", list(frame))
        return [kind(*row) for row in rows(frame)]

    return form


NAMED = {
    "pandas": lambda frame: frame,
    "Polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "Arrow": pa.table,
    "an Arrow batch": pa.RecordBatch.from_pandas,
    "an Arrow stream": lambda frame: pa.table(frame).to_reader(),
    "Dask": lambda frame: dd.from_pandas(frame, 2),
    "dicts": lambda frame: frame.to_dict("records"),
    "a tuple of mappings": lambda frame: tuple(map(MappingProxyType, frame.to_dict("records"))),
    "series": lambda frame: [row for _, row in frame.iterrows()],
    "named tuples": as_instances(namedtuple),
    "dataclasses": as_instances(make_dataclass),
    "a record array": lambda frame: frame.to_records(index=False),
    "its records": lambda frame: list(frame.to_records(index=False)),
    "a database's rows": from_a_database,
}
LABELLED = {
    "integers": renamed(10, 20, 30, -1),
    "the default integers": renamed(0, 1, 2, 3),
    "those out of order": renamed(2, 0, 3, 1),
    "floats": renamed(0.5, 1.0, 1.5, 2.0),
    "dates": renamed(*pd.date_range("2024", periods=4)),
    "tuples": renamed(("a", "min"), ("a", "max"), ("b", 1), ("b", 2)),
    "mixed": renamed("a", 0, 1, ("b", 2)),
    "dicts by integer": lambda frame: renamed(4, 3, 2, 1)(frame).to_dict("records"),
}


@pytest.mark.parametrize("form", NAMED | LABELLED)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(trained=st.permutations("abcd"), asked=st.permutations("abcd"))
def test_shuffled_columns_give_the_same_answers(form, trained, asked):
    holder = (NAMED | LABELLED)[form]
    training = [holder(X[trained])] * (form != "Dask") + [X[trained]] * (form in NAMED)
    for table in training:
        model = sg.NaiveBayesClassifier().fit(table, y)
        np.testing.assert_allclose(model.predict_proba(holder(X[asked])), EXPECTED)
        answers = sg.predict(model, holder(X[asked]), probabilities=True)
        np.testing.assert_allclose(answers[["p(no)", "p(yes)"]], EXPECTED, atol=1e-6)


@pytest.mark.parametrize("form", ["integers", "the default integers", "tuples"])
def test_labels_are_saved_and_match_through_a_pipeline_or_a_file(form, tmp_path):
    holder = LABELLED[form]
    sg.save(sg.NaiveBayesClassifier().fit(holder(X), y), tmp_path / "m.sg")
    model, shuffled = sg.load(tmp_path / "m.sg"), holder(X[list("dbca")])
    np.testing.assert_allclose(model.predict_proba(shuffled), EXPECTED)
    np.testing.assert_allclose(model.predict_proba(X.to_numpy()), EXPECTED)
    shuffled.to_csv(tmp_path / "t.csv", index=False)
    assert sg.predict(model, tmp_path / "t.csv")["prediction"].tolist() == [*model.predict(rows(X))]
    imputer = sg.MeanModeImputer().fit(holder(X))
    assert rows(imputer.transform(shuffled)) == rows(X)
    assert imputer.get_feature_names_out().tolist() == ["x0", "x1", "x2", "x3"]


def test_numbers_that_the_other_side_lacks_are_positions():
    for trained, asked in [(X, renamed(1, 2, 3, 4)(X)), (renamed(0, 1, 2, 3)(X), X)]:
        model = sg.NaiveBayesClassifier().fit(trained, y)
        np.testing.assert_allclose(model.predict_proba(asked), EXPECTED)


def test_named_tuples_may_lack_names_that_python_forbids():
    frame = X.rename(columns={"b": "two words"})
    model = sg.NaiveBayesClassifier().fit(frame, y)
    np.testing.assert_allclose(model.predict_proba([*frame.itertuples(index=False)]), EXPECTED)


@pytest.mark.parametrize(
    ("trained", "asked", "message"),
    [
        (renamed(1, 2, 3, 4)(X), renamed(0, 1, 2, 3)(X), "no column '4'"),
        (renamed(1, 2, 3, 4)(X), renamed(5, 6, 7, 8)(X), "no column '1'"),
        (X, LABELLED["tuples"](X), "no column 'a'"),
        (X.to_numpy(), renamed(1, 0, 2, 3)(X), "numbered out of order"),
        (X, [X.iloc[0], rows(X)[1]], "Some rows name their cells"),
    ],
)
def test_a_doubtful_match_is_refused(trained, asked, message):
    with pytest.raises(sg.DataError, match=message):
        sg.NaiveBayesClassifier().fit(trained, y).predict(asked)


def test_the_workflows_go_by_integer_names(caplog):
    frame = pd.DataFrame({0: X["a"], 1: X["d"], 2: y})
    for model in (
        sg.NaiveBayesClassifier().fit(frame[[0, 1]], frame[2]),
        sg.train(frame, 2, model="nb").model,
    ):
        answers = sg.predict(model, frame[[2, 1, 0]], keep=0)
        assert answers[0].equals(X["a"].rename(0))
        accuracy = (answers["prediction"] == y).mean()
        assert sg.evaluate(model, frame).scores["accuracy"] == pytest.approx(accuracy)
    sg.predict(model, frame.replace("u", "w"))
    assert "'1' has a value that training did not have" in caplog.text


def test_a_target_numbered_like_a_column_is_not_taken_for_it():
    frame = renamed(0, 1, 2, 3)(X)
    for table in (frame, X.to_numpy()):
        model = sg.NaiveBayesClassifier().fit(table, pd.Series(y, name=0))
        assert sg.predict(model, frame)["prediction"].tolist() == [*model.predict(frame)]
        with pytest.raises(sg.DataError, match="true classes"):
            sg.evaluate(model, frame)
