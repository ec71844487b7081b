import csv
import io
import json
from html import escape

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from sklearn.dummy import DummyClassifier
from support import mixed_table

import secondguess as sg
from secondguess.report.data import write_csv, write_json
from secondguess.report.document import Cell, Document, Grid, Listing
from secondguess.report.latex import as_latex
from secondguess.report.markdown import as_markdown
from secondguess.report.page import as_fragment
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


@pytest.mark.parametrize(
    "text", ["<script>", "$x$", "[red](x)", "a_b & c", "a | *b*", "```", "1. one", "# x", "\\"]
)
def test_markdown_and_html_show_text_as_it_is(text):
    html = MarkdownIt().enable("table").render(as_markdown(document(text)))
    for ending in ("</p>", "</h3>", "</th>", "</td>", "\n</code>"):
        assert f">{escape(text)}{ending}" in html
    assert f">{escape(text)}</td>" in as_fragment(document(text))


def test_latex_by_hand():
    lines = as_latex(document(r"a_b & $x$ 5% \input")).splitlines()
    assert r"a\_b \& \$x\$ 5\% \textbackslash{}input & 12.34\rlap{$^+$} \\" in lines
    assert r"\begin{tabular}{lr}" in lines and not any(r"\input" in line for line in lines)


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


def test_a_long_value_to_copy_is_not_cut_in_two():
    value = ",".join(f"column_{number}" for number in range(20))
    assert value in as_text(Document("Alarm.", [], [f"Give --accept {value}."], pd.DataFrame()))


def test_a_quoted_value_of_a_flag_stays_on_one_line():
    flag = "--accept '" + ",".join(f"a long name {x}" for x in range(9)) + "'"
    assert flag in as_text(
        Document(f"If the change is known, give {flag}.", [], [], pd.DataFrame())
    )
