import bz2
import gzip
import io
import lzma
import sys

import pandas as pd
import pytest
from support import SHARED, needs_shared

from secondguess import DataError, OptionError, read_table
from secondguess.io import limits
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings

CLEAN = "name,size,kind\nÅsa,1.5,a\nBo Ek,20,b\nCy,,a\n"
COLUMNS = {"name": ["Åsa", "Bo Ek", "Cy"], "size": [1.5, 20, None], "kind": ["a", "b", "a"]}
SAVED_OTHERWISE = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "Ctrl-Z": CLEAN + "\x1a",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("1.5", '"1,5"'),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": '"' + CLEAN[:-1].replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Bo Ek", ' "Bo Ek" ').replace(",b", ', "b"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "trailing separator in header": CLEAN.replace("kind", "kind,"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "title": "Sizes in 2024\n\n" + CLEAN,
    "padded title": "Sizes in 2024,,\n,,\n" + CLEAN,
    "title with a comma": "Sizes, by name\n\n" + CLEAN.replace(",", ";"),
    "title as wide as the table": "Sizes, by name, in 2024\n\n" + CLEAN,
    "blank line below the header": CLEAN.replace("kind\n", "kind\n\n"),
    "comments above": "# made by a script\n# at noon\n" + CLEAN,
    "row of totals": CLEAN + "Total,21.5,\n",
    "decomposed accent": CLEAN.replace("Å", "A\u030a"),
    "no-break space": CLEAN.replace("Bo Ek", "Bo\xa0Ek"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_however_it_was_saved_it_is_the_same_table(read, form):
    assert read(SAVED_OTHERWISE[form]) == COLUMNS


def test_standard_input_and_open_files(monkeypatch, saved):
    expected = read_table(saved(CLEAN))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    with saved(CLEAN).open("rb") as binary, saved(CLEAN).open(encoding="utf-8") as text:
        for source in ["-", io.StringIO(CLEAN), io.BytesIO(CLEAN.encode()), binary, text]:
            pd.testing.assert_frame_equal(read_table(source), expected)
        assert not binary.closed


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(DataError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == COLUMNS


def test_quotes_hold_separators_quotes_and_line_ends(read):
    text = 'a,b\n"x, y","say ""hi"""\n"two\n\nlines",plain\n'
    assert read(text) == {"a": ["x, y", "two\n\nlines"], "b": ['say "hi"', "plain"]}
    assert read('a,b\n5" nail,x\n6" nail,y\n')["a"] == ['5" nail', '6" nail']


@pytest.mark.parametrize("separator", [",", "\t", " ", "§"])
def test_quotes_work_with_any_separator(read, separator):
    text = 'a,b\n"two\nlines",1\n\n"x,y",2,\n'.replace(",", separator)
    assert read(text, separator=separator) == {"a": ["two\nlines", f"x{separator}y"], "b": [1, 2]}


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_row_of_bare_separators_is_kept_for_a_model(saved, trained_on, separator):
    path = saved("a,b\n1,x\n\n,\n2,y\n".replace(",", separator))
    frame = read_file(path, ReadSettings(), trained_on("a,b,y\n1,x,p\n2,y,q\n")).frame
    assert frame["a"].isna().tolist() == [False, True, False]


def test_a_separator_inside_cells_does_not_mislead(read):
    assert read("tags,n\na;b;c,1\nd;e;f,2\n") == {"tags": ["a;b;c", "d;e;f"], "n": [1, 2]}
    assert read("who;n\nEk, Bo;1\nLi, An;2\n") == {"who": ["Ek, Bo", "Li, An"], "n": [1, 2]}
    assert read("a;b\n1,5;2,5\n3,5;4,5\n") == {"a": [1.5, 3.5], "b": [2.5, 4.5]}
    assert read("1,5;2,5\n3,5;4,5\n", header=False)["column2"] == [2.5, 4.5]
    assert read("size\n1,5\n2,25\n") == {"size": [1.5, 2.25]}
    assert read("a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}
    assert read("a b c\n1  2 x\n3 4  y\n") == {"a": [1, 3], "b": [2, 4], "c": ["x", "y"]}


def test_without_a_header(read, caplog):
    assert read("1,a\n2,b\n", header=False) == {"column1": [1, 2], "column2": ["a", "b"]}
    assert read(",a\n2,b\n", header=False)["column1"] == [None, 2]
    assert not caplog.text
    read("1,a\n2,b\n3,c\n")
    assert "--no-header" in caplog.text


def test_an_index_without_a_name_is_a_column(read, caplog):
    assert read(",a\n0,x\n1,y\n") == {"column1": [0, 1], "a": ["x", "y"]}
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff \n", "is empty"),
        ("a,b\n", "has no rows"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: .* has 1 cell, but the table has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: .* has 3 cells"),
        ('a,b\n"x\ny",2\n3,4,5\n6,7\n', "line 4: .* has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quote opens"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2: a quote opens"),
        ('a,b\n"x\n\ny",1.5\n\nz,2.5\nw,oops\n', "line 7: column 'b' holds 'oops'"),
        ("a,a\n1,2\n", "more than one column is named 'a'"),
        ("a,b\n1,x\ninf,y\n", "line 3: column 'a' holds 'inf', which is infinite"),
        (b"a,b\n1,2\n3,\xe9\n", "not text in utf-8.*--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
    ],
)
def test_bad_files_are_refused_with_their_line(read, content, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read(content)


def test_bad_paths_and_options(saved, tmp_path):
    path = saved(CLEAN)
    with pytest.raises(DataError, match=r"does not exist. Did you mean 'table.csv'"):
        read_table(tmp_path / "tabel.csv")
    with pytest.raises(DataError, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(DataError, match=r"no column 'sise'. Did you mean 'size'"):
        read_table(path, nominal="sise")
    for options in [{"encoding": "klingon"}, {"separator": "ab"}, {"decimal": ";"}, {"header": 0}]:
        with pytest.raises(OptionError, match=next(iter(options))):
            read_table(path, **options)


def test_limits(read, monkeypatch):
    longest = "x" * limits.MAX_CELL_LENGTH
    assert read(f"a,b\n1,{longest}\n")["b"] == [longest]
    with pytest.raises(DataError, match="line 2: a cell is longer than 1,000,000"):
        read(f"a,b\n1,{longest}x\n")
    with pytest.raises(DataError, match="more than 100,000 columns"):
        read(("x," * limits.MAX_COLUMNS + "x\n") * 2)
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    with pytest.raises(DataError, match="expands to more than 1 MiB"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 2**19))


@needs_shared
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("messy/titanic.csv", {}),
        ("messy/Telco-Customer-Churn.csv", {"na_values": " "}),
        ("messy/bank.csv", {"sep": ";"}),
        ("messy/penguins-raw.csv", {"parse_dates": ["Date Egg"]}),
        ("messy/winequality-white.csv", {"sep": ";"}),
        ("large/adult-test.csv.gz", {"header": None, "na_values": " ?"}),
        ("large/bank-additional-full.csv.gz", {"sep": ";"}),
        ("large/covertype-15120.csv.gz", {}),
        ("large/flight_delays_train.csv.gz", {}),
        ("large/weatherAUS.csv.gz", {"parse_dates": ["Date"]}),
        ("series/daily-max-temperatures.csv", {"parse_dates": ["Date"]}),
        ("series/monthly-sunspots.csv", {"parse_dates": ["Month"]}),
    ],
)
def test_real_files_read_as_pandas_reads_them_when_told_how(file, options):
    path = SHARED / "data" / file
    ours = read_table(path, header="header" not in options)
    theirs = pd.read_csv(path, **options)
    for name in theirs.select_dtypes(exclude=["number", "datetime"]):
        theirs[name] = theirs[name].str.strip()
    pd.testing.assert_frame_equal(ours, theirs.set_axis(ours.columns, axis=1), check_dtype=False)


@pytest.mark.parametrize("quote", ['"', ""])
def test_r_row_names_with_decimal_commas(read, quote):
    text = '"a" "y"\n"1" 1,5 "p"\n"2" 2,25 "q"\n"3" 3,5 "q"\n'.replace('"', quote)
    assert read(text) == {"column1": [1, 2, 3], "a": [1.5, 2.25, 3.5], "y": ["p", "q", "q"]}


def test_a_note_with_as_many_cells_as_a_row_is_pointed_out(read, caplog):
    read("town,n\nLeeds,1\nYork,2\n\nSource: the census, 2021\n")
    assert "line 5: 'Source: the census' looks like a note" in caplog.text
