"""Delimited text as R, old programs and people write it."""

import pytest

from secondguess import DataError, OptionError
from secondguess.io import sources
from secondguess.io.batches import read_batches
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings

STRAY = 'k,title,y\n1,"open only,u\n2,plain,v\n3,screen 24",u\n4,z,v\n'
TABLE, COLUMNS = "a,b,y\n1,2.5,u\n3,4.5,v\n5,6.5,u\n", {"a": [1, 3, 5], "b": [2.5, 4.5, 6.5]}
COLUMNS["y"] = ["u", "v", "u"]


@pytest.mark.parametrize("separator", ",;\t|")
def test_stray_quotes_merge_no_rows(read, separator):
    text = STRAY.replace(",", separator)
    with pytest.raises(DataError, match=r"line 2: quotes make one row of 3 lines.*--no-quotes"):
        read(text)
    assert read(text, quotes=False)["title"] == ['"open only', "plain", 'screen 24"', "z"]
    assert read(text, quotes=True)["k"] == [1, 4]


def test_stray_quotes_are_found_across_batches(saved, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_SIZE", 64)
    text = "k\ttitle\n" + "1\tx\n" * 200 + '2\t"a\n' + "3\tx\n" * 50 + '4\tb"\n' + "5\tx\n" * 50
    with pytest.raises(DataError, match="line 202: quotes make one row of 52 lines"):
        list(read_batches(saved(text), ReadSettings()))


@pytest.mark.parametrize(
    "text, cell",
    [
        ('id, address\n1, "1 High St\nBath, UK"\n2, x\n', "1 High St\nBath, UK"),
        ('address\n"1 High St\nBath"\nx\n', "1 High St\nBath"),
    ],
)
def test_prose_that_resembles_rows_is_one_cell_with_a_notice(read, caplog, text, cell):
    assert read(text)["address"] == [cell, "x"]
    assert "quotes make one row of 2 lines" in caplog.text


def test_commas_that_only_prose_would_have_leave_no_doubt(read, caplog):
    text = 'review,stars\n"Soft, and warm.\nIt runs small.",4\nFine,3\n'
    assert read(text) == {"review": ["Soft, and warm.\nIt runs small.", "Fine"], "stars": [4, 3]}
    assert not caplog.text


@pytest.mark.parametrize(
    "cell, value",
    [
        ('"Big" Joe', '"Big" Joe'),
        ('Joe "Big"', 'Joe "Big"'),
        (r'"say \"hi\" now"', 'say "hi" now'),
        ('"C:\\dir\\"', "C:\\dir\\"),
        ("x;z\0", "x;z"),
    ],
)
def test_quotes_inside_a_cell_are_kept(read, cell, value):
    assert read(f"k\tname\n1\t{cell}\n2\tw\n")["name"] == [value, "w"]


def test_a_model_remembers_that_quotes_are_text(saved, trained_on):
    like = trained_on(STRAY, quotes=False)
    assert read_file(saved(STRAY), ReadSettings(), like).frame["k"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize("title", ["", "Sizes\n\n"])
def test_the_header_of_r_is_one_cell_short(read, caplog, separator, title):
    text = '"a" "b" "y"\n"1" 1 2.5 "u"\n"2" 3 4.5 "v"\n"3" 5 6.5 "u"\n'.replace(" ", separator)
    assert read(title + text) == {"column1": [1, 2, 3], **COLUMNS}
    assert "row names" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "a b y\nFiat 1 2.5 u\nFord 3 4.5 v\nKia 5 6.5 u\n",
        "a\tb\ty\nFiat\t1\t2.5\tu\nFord\t3\t4.5\tv\nKia\t5\t6.5\tu\n",
        '"a" "b" "y"\n"Fiat 128" 1 2.5 "u"\n"Ford" 3 4.5 "v"\n"Kia" 5 6.5 "u"\n',
    ],
)
def test_row_names_may_be_text(read, text):
    columns = read(text)
    assert columns.pop("column1")[1] == "Ford" and columns == COLUMNS


def test_a_short_row_among_others_is_no_header(read):
    with pytest.raises(DataError, match=r"line 3: .* has 2 cells"):
        read("a\tb\tc\n1\t2\t3\n4\t5\n6\t7\t8\n9\t1\t2\n")


@pytest.mark.parametrize("separator", [None, "space"])
def test_columns_aligned_by_spaces_with_a_tab_before_the_last(read, separator):
    text = '18.0   8   130.0  1\t"chevy malibu"\n25.0   4   ?      2\t"ford, pinto"\n'
    text += ' 9.5  12   85.00  3\t"plymouth \'cuda 340"\n'
    assert list(read(text, header=False, separator=separator).values()) == [
        [18, 25, 9.5],
        [8, 4, 12],
        [130, None, 85],
        [1, 2, 3],
        ["chevy malibu", "ford, pinto", "plymouth 'cuda 340"],
    ]


def test_aligned_columns_under_a_header(read):
    assert read("   a     b  y\n   1   2.5  u  \n   3   4.5  v\n   5   6.5  u\n") == COLUMNS
    assert read("name\nAnn Lee\nBo Ek\n") == {"name": ["Ann Lee", "Bo Ek"]}
    assert read("full name\nAnn Lee\nBo Ek\n") == {"full name": ["Ann Lee", "Bo Ek"]}


def test_notes_under_the_table_are_named_and_skipped(read):
    text = TABLE + '\nSource: the "census\n\nFigures are rounded, mostly\n\n'
    with pytest.raises(DataError, match=r"line 6: .*--skip-footer"):
        read(text)
    assert read(text, skip_footer=2) == COLUMNS
    with pytest.raises(DataError, match="is empty"):
        read(text, skip_footer=9)


def test_a_padded_note_is_pointed_out(read, caplog):
    assert len(read("name,x\nAnn,1\nBo,2\nSource: the census,\n")["x"]) == 3
    assert "--skip-footer" in caplog.text


def test_skipped_lines_keep_the_numbers_of_the_others(read):
    assert read('x;y;"z\n1;2;3\n' + TABLE, skip_rows=2) == COLUMNS
    with pytest.raises(DataError, match="line 7"):
        read("x\ny\n" + TABLE + "7,8\n", skip_rows=2)
    with pytest.raises(OptionError, match="skip_rows"):
        read(TABLE, skip_rows=-1)


def test_a_new_file_loses_its_notes_but_never_a_row(saved, trained_on):
    like = trained_on(TABLE + "Exported on 2024-01-31\n", skip_footer=1)
    for text in (TABLE, TABLE + "Exported on 2024-02-29\n"):
        assert read_file(saved(text), ReadSettings(), like).frame.to_dict("list") == COLUMNS


def test_a_row_of_units_is_named(read):
    with pytest.raises(DataError, match=r"line 2 looks like a second header row.*'kg'"):
        read("weight,height\nkg,cm\n1,2\n1,3\n2,3\n")
