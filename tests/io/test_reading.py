"""Reading for a model: ``like``, the options on frames, and the columns that are kept."""

import io
import json
import os
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

import secondguess as sg
from secondguess.io.writing import write_table
from secondguess.report.batches import write_json

ROWS = "007:1,250:13/02/2024:-9:a\n12:3,5:01/03/2024:4:b\n" * 10


def test_like_reads_a_new_file_as_the_training_file_was_read(saved):
    training = saved(ROWS, "training.csv")
    model = sg.train(training, model="nb", header=False, separator=":", missing="-9").model
    frame = sg.read_table(saved("12:1,250:01/02/2024:-9\n"), like=model)
    assert frame.iloc[0, :3].tolist() == ["12", 1.25, pd.Timestamp("2024-02-01")]
    assert frame["column4"].isna().all()


def test_like_reads_a_regressors_target_as_numbers(saved):
    X, y = pd.DataFrame({"code": ["007", "12"]}), pd.Series([1.5, 2.5], name="y")
    frame = sg.read_table(saved("code,y\n12,2\n"), like=sg.KNNRegressor().fit(X, y))
    assert frame.to_dict("list") == {"code": ["12"], "y": [2]}


def test_like_needs_a_fitted_model(saved):
    with pytest.raises(sg.OptionError, match="like must be a fitted model"):
        sg.read_table(saved("x\n1\n"), like=sg.NaiveBayesClassifier())


@pytest.mark.parametrize("library", [pd, pl])
def test_nominal_numeric_and_missing_work_on_frames(saved, library):
    columns = {
        "zip": [10, 30, 20, 10] * 10,
        "price": ["$1.50", "$2", "unknown", "$4"] * 10,
        "age": [30, -9, 50, 41] * 10,
        "y": list("abba") * 10,
    }
    frame, options = library.DataFrame(columns), {"nominal": "zip", "numeric": "price"}
    options |= {"missing": [-9, "unknown"], "model": "nb"}
    path = saved(pd.DataFrame(columns).to_csv(index=False))
    model, from_file = (sg.train(X, "y", **options).model for X in (frame, path))
    assert [column.kind for column in model.schema_] == ["nominal", "numeric", "numeric"]
    pd.testing.assert_frame_equal(sg.predict(model, frame), sg.predict(from_file, path))
    assert frame["age"][1] == -9


@pytest.mark.parametrize("source", [".csv", ".xlsx", ".parquet", ".jsonl", "pandas", "polars"])
def test_kept_identifiers_come_back_digit_for_digit(tmp_path, source):
    ids = [1234567890123456789, None, 1234567890123456790]
    X = pd.DataFrame({"id": pd.array(ids, "Int64"), "x": [0, 1, 0]})
    model = sg.NaiveBayesClassifier().fit(X[["x"]], list("aba"))
    if source == ".jsonl":
        X = io.StringIO("\n".join(json.dumps({"id": number, "x": 0}) for number in ids))
    elif source == "polars":
        X = pl.from_pandas(X)
    elif source != "pandas":
        write_table(X, X := tmp_path / f"new{source}")
    answers, text = sg.predict(model, X, keep="id"), io.StringIO()
    write_json([answers], text)
    assert [row["id"] and int(row["id"]) for row in json.loads(text.getvalue())] == ids
    for suffix in (".csv", ".xlsx", ".parquet"):
        write_table(answers, tmp_path / f"answers{suffix}")
        found = sg.read_table(tmp_path / f"answers{suffix}")["id"]
        assert [None if pd.isna(cell) else int(cell) for cell in found] == ids


def test_redirected_csv_is_utf_8_whatever_the_locale(tmp_path):
    X, y = pd.DataFrame({"x": [0, 1]}), ["東京", "Zürich"]
    sg.save(sg.NaiveBayesClassifier().fit(X, y), tmp_path / "model.sg")
    write_table(X, tmp_path / "new.csv")
    done = subprocess.run(
        [sys.executable, "-m", "secondguess", "predict", "model.sg", "new.csv"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert sg.read_table(io.BytesIO(done.stdout))["prediction"].tolist() == y
