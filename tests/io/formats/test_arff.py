import io

import numpy as np
import pandas as pd
import pytest
from fuzz_arff import check_damage, check_round_trip
from scipy.io import arff as scipy_arff
from support import SHARED, needs_shared, weka_predictions

from secondguess import DataError, read_table
from secondguess.io import limits
from secondguess.io.formats.arff import reading as rows

HEADER = "@relation t\n@attribute n numeric\n@attribute c {a,b}\n@data\n"


def test_random_tables_read_back_equal():
    for seed in range(200):
        check_round_trip(seed)


def test_damage_gives_our_error_and_no_other():
    for seed in range(60):
        check_damage(seed, 8)


def test_what_other_readers_get_wrong(read):
    text = (
        b"\xef\xbb\xbf% caf\xc3\xa9\n@RELATION\t'a b'\n"
        b"@attribute kind{'a,b','{c}','it\\'s',\"\xc3\xa9\",'?'} % five\n"
        b"@attribute\tcount\tinteger [0,9]\n"
        b"@attribute 'a note' string\n"
        b"@DATA\n"
        b"'a,b',1.7,'tab\\there\\101' % it's one\n"
        b"'{c}'\t2\t\"50%\"\n"
        b"'it\\'s' ,, 3 ''\r"
        b"\xc3\xa9,?,?\n"
        b"'?',4,'?'"
    )
    assert read(text, "no-suffix") == {
        "kind": ["a,b", "{c}", "it's", "é", "?"],
        "count": [1.7, 2, 3, None, 4],
        "a note": ["tab\thereA", "50%", "", None, "?"],
    }


def test_values_stay_in_declared_order_and_apart_by_case():
    frame = read_table(io.StringIO("@relation t\n@attribute c {z,hid,hId,a}\n@data\nhId\n"))
    assert frame["c"].cat.categories.tolist() == ["z", "hid", "hId", "a"]
    assert frame["c"].cat.codes.tolist() == [2]


def test_numbers_as_java_reads_them(read):
    text = HEADER + "".join(f"{n},a\n" for n in ["1e3", ".5", "1d", "2f", "0x1p3", "NaN", "'7'"])
    assert read(text)["n"] == [1000, 0.5, 1, 2, 8, None, 7]


def test_sparse_rows_and_weights():
    text = HEADER + "{}\n{1 b}, {2.5}\n3,b,{0}\n{0 ?}\n"
    frame, weights = read_table(io.StringIO(text), return_weights=True)
    np.testing.assert_array_equal(frame["n"], [0, 0, 3, np.nan])
    assert frame["c"].tolist() == ["a", "b", "b", "a"] and weights.tolist() == [1, 2.5, 0, 1]


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("", "2024-01-31T10:30:00", "2024-01-31 10:30"),
        ("'dd/MM/yyyy'", "1/02/2024", "2024-02-01"),
        ("\"d MMM yy 'at' h:mm a\"", "'3 Feb 24 at 1:05 PM'", "2024-02-03 13:05"),
        (
            "'yyyy-MM-dd HH:mm:ss.SSS Z'",
            "'2024-01-31 23:00:00.250 -0200'",
            "2024-01-31 23:00:00.25-02:00",
        ),
        ("yyyy-MM-dd", "'2024-01-31 and more'", "2024-01-31"),
    ],
)
def test_dates(read, pattern, cell, moment):
    text = f"@relation t\n@attribute d date {pattern}\n@data\n{cell}\n?\n"
    assert read(text) == {"d": [pd.Timestamp(moment), None]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,a\n2,B\n", "line 6: column 'c' holds 'B', which is not among its declared"),
        (HEADER + "1,a\n\n2\n", "line 7 has 1 value, but the header declares 2"),
        (HEADER + "1,a,b\n", "line 5 has 3 values"),
        (HEADER + "1_0,a\n", "line 5: column 'n' holds '1_0', which is not a number"),
        (HEADER + "inf,a\n", "line 5: column 'n' holds 'inf'"),
        (HEADER + "Infinity,a\n", "line 5: .* is infinite"),
        (HEADER + "{1 a, 0 2}\n", "line 5 has the index '0'"),
        (HEADER + "1,a,{x}\n", "line 5 has the weight 'x'"),
        (HEADER.encode() + b"1,\xe9\n", "not text in utf-8.*--encoding"),
        (HEADER.replace("{a,b}", "{a,a}"), "line 3: attribute 'c' lists 'a' twice"),
        (HEADER.replace(" c ", " n "), "line 3: a second attribute is named 'n'"),
        (HEADER.replace("numeric", "relational"), "line 2: attribute 'n' is relational"),
        (HEADER.replace("numeric", "date") + "2024-02-30T00:00:00,a\n", "line 5: .*not a date"),
        (HEADER.replace("@data", ""), "ends before its @data line"),
        ("a,b\n1,2\n", "line 1: expected @relation"),
    ],
)
def test_bad_files_are_refused_with_their_line(read, text, message):
    with pytest.raises(DataError, match=f"t.arff.*{message}"):
        read(text, "t.arff")


def test_lines_are_counted_across_blocks(read, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_LENGTH", 20)
    text = HEADER + "1,a\n" * 20 + "{1 b}\n" + "2,b\n" * 20
    assert read(text)["n"] == [1] * 20 + [0] + [2] * 20
    with pytest.raises(DataError, match="line 46:"):
        read(text + "x,a\n")


def test_a_sparse_file_may_not_expand_without_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    attributes = "".join(f"@attribute x{i} real\n" for i in range(1000))
    with pytest.raises(DataError, match="expands to more than"):
        read(f"@relation t\n{attributes}@data\n" + "{}\n" * 10_000)


@needs_shared
def test_the_uci_tables_have_wekas_rows_and_classes():
    for reference in (SHARED / "reference" / "raw").iterdir():
        frame = read_table(SHARED / "data" / "uci" / f"{reference.stem}.arff")
        truth = weka_predictions("raw", reference.stem)["truth"]
        assert frame.iloc[:, -1].cat.codes.tolist() == truth.tolist(), reference.stem


@needs_shared
@pytest.mark.parametrize("name", ["diabetes", "hypothyroid", "vowel"])
def test_uci_cells_equal_scipys(name):
    path = SHARED / "data" / "uci" / f"{name}.arff"
    numbers = read_table(path).select_dtypes("number")
    theirs = pd.DataFrame(scipy_arff.loadarff(path)[0]).select_dtypes("number")
    np.testing.assert_array_equal(numbers, theirs)
