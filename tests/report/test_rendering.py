import csv
import io
import json

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from support import mixed_table

import secondguess as sg
from secondguess.report.data import write_csv, write_json
from secondguess.report.document import Cell, Document, Grid, Listing
from secondguess.report.text import as_text


def document(text):
    records = pd.DataFrame({"model": [text], "score": [-0.5], "p": [np.nan]})
    grid = Grid([text, "score"], [[Cell(text), Cell("12.34", verdict=1)]], title=text)
    return Document(text, [grid, Listing(text)], [text], records, {"best": text})


def written(write, text):
    file = io.StringIO()
    write(document(text), file)
    return file.getvalue()


def test_text_is_never_markup():
    assert as_text(document("[red]:smile:[/x]")).count("[red]:smile:[/x]") == 6
    assert as_text(document("\x1b[2J")).count(r"\x1b[2J") == 6


def test_a_wide_table_loses_nothing():
    text = as_text(document("x" * 300))
    assert text.count("x") == 6 * 300 and "12.34 +" in text


def test_csv_holds_no_formula():
    _, (name, score, p) = csv.reader(io.StringIO(written(write_csv, "=SUM(A1)")))
    assert not name.startswith("=") and "SUM(A1)" in name and (score, p) == ("-0.5", "")


def test_json_is_strict():
    found = json.loads(written(write_json, "é"))
    assert found["best"] == "é" and found["results"] == [{"model": "é", "score": -0.5, "p": None}]


def test_marks_follow_each_metrics_direction():
    X, y = mixed_table()
    for baseline, marked, mark in [("guess", "nb", "+"), ("nb", "guess", "-")]:
        text = str(sg.compare({"guess": DummyClassifier(), "nb": "nb"}, X, y, baseline=baseline))
        rows = {line.split()[0]: line.split() for line in text.splitlines()[2:] if line}
        assert rows[marked].count(mark) == 3 and mark not in rows[baseline]
        assert text.startswith("nb has the best accuracy") and f"better than {baseline}" in text
