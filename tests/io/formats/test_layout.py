import pandas as pd
import pytest

import secondguess as sg
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("header", ["x,kind", '"x","kind"'])
@pytest.mark.parametrize("cell, value", [("1.5", 1.5), ("u", "u")])
def test_files_joined_end_to_end_lose_their_later_headers(read, caplog, mark, header, cell, value):
    assert read(f"{mark}{header}\n{cell},a\n" * 3) == {"x": [value] * 3, "kind": ["a"] * 3}
    assert "line 3: left out 2 repeats of the header" in caplog.text


def test_a_first_row_of_data_that_recurs_is_kept_and_pointed_out(read, caplog):
    assert read("red,yes\nred,no\nred,yes\n") == {"red": ["red", "red"], "yes": ["no", "yes"]}
    assert "give --no-header" in caplog.text


def test_rows_that_resemble_mistaken_names_are_no_header(saved, trained_on):
    like = trained_on("a,b,c,y\na,b,d,z\n")
    text = "a,e,f,g\n" + "a,e,f,z\n" * 5 + "a,b,c,y\n" * 2
    assert len(read_file(saved(text), ReadSettings(), like).frame) == 7


def test_only_columns_that_a_model_ignores_may_share_a_name(saved, trained_on):
    like = trained_on("x,y\n1,a\n")
    frame = read_file(saved("id,x,id\nA,2,B\n"), ReadSettings(), like).frame
    assert frame.to_dict("records") == [{"id (column1)": "A", "x": 2, "id (column3)": "B"}]
    with pytest.raises(sg.DataError, match="more than one column is named 'x'"):
        read_file(saved("x,id,x\n1,A,2\n"), ReadSettings(), like)


@pytest.mark.parametrize(
    "content, words",
    [
        ('{"x":[1,2],"y":["a","b"]}\n', "holds JSON"),
        ('[\n  {\n    "x": 1,\n    "y": "a"\n  }\n]\n', "holds JSON"),
        ("\ufeff<!DOCTYPE html>\n<p>Sign in, please</p>\n", "holds HTML"),
    ],
)
def test_other_formats_are_named(read, content, words):
    with pytest.raises(sg.DataError, match=words):
        read(content)


def test_parquet_bytes_are_text(tmp_path):
    pd.DataFrame({"x": [b"red", b"\xff", None]}).to_parquet(tmp_path / "t.parquet")
    assert sg.read_table(tmp_path / "t.parquet")["x"].fillna("gap").tolist() == [
        "red",
        r"\xff",
        "gap",
    ]
