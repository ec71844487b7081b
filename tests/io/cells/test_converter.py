import numpy as np
import pandas as pd
import pytest

from secondguess import DataError, read_table
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings
from secondguess.table.encoding import encode_like

MEASURES = [f"{n}.5" for n in range(40)]


def one_column(cells, separator=","):
    return f"x{separator}y\n" + "".join(f'"{cell}"{separator}a\n' for cell in cells)


@pytest.fixture
def read_like(saved):
    return lambda content, like: read_file(saved(content), ReadSettings(), like).frame


@pytest.mark.parametrize("gap", ["", " ", "?", "NA", "None", "null", "NULL", "n/a", "NaN", "\\N"])
def test_gaps_among_numbers(read, gap):
    assert read(one_column(["1", gap, "2.5"]))["x"] == [1, None, 2.5]


def test_markers_are_values_among_categories_unless_numbers_use_them(read, caplog):
    table = read("n,country,garage\n1,NA,None\n2,?,large\nNone,SE,small\n")
    assert table["country"] == ["NA", None, "SE"]
    assert table["garage"] == [None, "large", "small"]
    assert (
        "'None' is a missing value in the numeric columns, so it is one in 'garage'" in caplog.text
    )
    assert "'NA' is a value in 'country'" in caplog.text


def test_a_model_remembers_which_words_were_gaps(trained_on, read_like):
    as_value, as_gap = trained_on("n,c,y\n1,NA,a\n2,SE,b\n"), trained_on("n,c,y\nNA,NA,a\n2,SE,b\n")
    assert read_like("n,c\nNA,NA\n", as_value).isna().to_numpy().tolist() == [[True, False]]
    assert read_like("n,c\n1,NA\n", as_gap).isna().to_numpy().tolist() == [[False, True]]


def test_further_gaps_are_named_and_remembered(read, trained_on, read_like):
    text = "n,c,y\n-999,unknown,a\n2,x,b\n-999.0,z,b\n"
    table = read(text, missing=["-999", "Unknown"])
    assert (table["n"], table["c"]) == ([None, 2, None], [None, "x", "z"])
    assert read_like("n,c\n-999,x\n", trained_on(text, missing=("-999",)))["n"].isna().all()


@pytest.mark.parametrize(
    "codes",
    [["007", "7", "12"], ["02134", "90210"], ["12345678901234567890", "1"], ["1", "3+", "1"]],
)
def test_codes_keep_their_spelling(read, codes):
    assert read(one_column(codes))["x"] == codes


def test_kinds_can_be_settled(read):
    assert read(one_column(["007", "7"]), numeric="X")["x"] == [7, 7]
    assert read(one_column(["1.0", "2"]), nominal="x")["x"] == ["1.0", "2"]
    with pytest.raises(DataError, match=r"line 3: .*'b', which is not a number as --numeric"):
        read(one_column(["1", "b", "c"]), numeric="x")


def test_new_files_match_labels_however_they_are_spelled(trained_on, read_like):
    like = trained_on(
        "Code,Level,Word,y\n007,1,hid,a\n7,2,hId,b\n8,3,O'Neil,b\n", nominal=("Level",)
    )
    frame = read_like("word,CODE,level\nhId,7,1.0\nO’NEIL,007,2.00\nHID,07,x\n", like)
    table = encode_like(frame, like.schema).conform(like.schema).to_frame()
    assert table.iloc[:2].to_numpy().tolist() == [["7", "1", "hId"], ["007", "2", "O'Neil"]]
    assert table.iloc[2].isna().all()


def test_a_stray_word_among_numbers_is_reported_with_its_line(read):
    cells = [*MEASURES[:5], "ten", *MEASURES]
    with pytest.raises(DataError, match=r"line 7: column 'x' holds 'ten'.*--missing.*--nominal"):
        read(one_column(cells))
    assert read(one_column(cells), missing="ten")["x"][4:7] == [4.5, None, 0.5]
    assert read(one_column(cells), nominal="x")["x"] == cells


def test_a_long_number_among_fractions_is_no_code(read):
    assert read(one_column(["12345678901234567", *MEASURES]))["x"][:2] == [12345678901234567.0, 0.5]


def test_a_word_that_is_common_among_numbers_is_reported_too(read):
    with pytest.raises(DataError, match=r"line 2: .*'unknown'.*the first of 200"):
        read(one_column(["unknown"] * 200 + MEASURES))


def test_numbers_that_stay_words_get_a_notice(read, caplog):
    read(one_column([*MEASURES, "007"]))
    assert "line 42: column 'x' holds '007', a code" in caplog.text
    read(one_column(["Male", "male"]))
    assert "count as two values" in caplog.text


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1e3", "-.5", "+2", "3."], [1000, -0.5, 2, 3]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567", "5"], [1234567, 5]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["１２", "−3"], [12, -3]),
        (["1", "#DIV/0!", "2"], [1, None, 2]),
        (["0.1", "1e-300", "9007199254740.992"], [0.1, 1e-300, 9007199254740.992]),
    ],
)
def test_number_spellings(read, cells, numbers):
    assert read(one_column(cells))["x"] == numbers


def test_a_mark_that_could_mean_either_is_settled_or_refused(read, caplog):
    for cells in (["1,234", "5"], ["1.234", "5"]):
        with pytest.raises(DataError, match=r"line 2: .*--decimal"):
            read(one_column(cells, ";"))
    assert read(one_column(["1,234"], ";"), decimal=",")["x"] == [1.234]
    assert read(one_column(["1,234"], ";"), decimal=".")["x"] == [1234]
    assert read("a;b\n1,234;2,5\n")["a"] == [1.234]
    assert read(one_column(["1.234"]))["x"] == [1.234] and not caplog.text
    assert read(one_column(["1,234"]))["x"] == [1234] and "read as thousands" in caplog.text


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *(
            (cell, "2024-01-31")
            for cell in [
                *["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24"],
                *["January 31, 2024", "Jan 31, 24", "Wed, 31st Jan 2024", "2024年1月31日"],
            ]
        ),
        *(
            (cell, "2024-02-01")
            for cell in [
                "2024-02",
                "2/2024",
                "Feb 2024",
                "Feb-24",
                "Feb '24",
                "FEB2024",
                "2024-Feb",
            ]
        ),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("2024-01-31T23:30:15.5-01:00", "2024-01-31 23:30:15.5-01:00"),
    ],
)
def test_date_spellings(read, cell, moment):
    assert read(one_column([cell, ""]))["x"] == [pd.Timestamp(moment), None]


def test_the_order_of_day_and_month_is_settled_or_refused(read):
    with pytest.raises(DataError, match=r"line 2: .*'01/02/2024'.*--date-order"):
        read(one_column(["01/02/2024", "03/04/2024"]))
    assert read(one_column(["01/02/2024", "13/02/2024"]))["x"][0].month == 2
    assert read(one_column(["01/02/2024"]), date_order="mdy")["x"][0].month == 1
    with pytest.raises(DataError, match=r"line 4: .*'2024-02-30', which is not a date"):
        read(one_column(["2024-02-01", "2024-02-02", "2024-02-30"]))


def test_booleans_and_whole_numbers_get_their_types(saved):
    frame = read_table(saved("a,b,c,d\nTRUE,true,1.0,\nfalse,,2,\n"))
    assert frame.dtypes.astype(str).tolist() == ["bool", "boolean", "int64", "float64"]


def test_a_row_reads_the_same_alone_as_among_others(trained_on, read_like):
    header = "size;day;code;y\n"
    rows = ["1,234;01/02/2024;7;a\n", "2,5;13/02/2024;007;b\n", ";;;a\n", "3;02/03/2024;12;b\n"]
    like = trained_on(header + "".join(rows))
    together = encode_like(read_like(header + "".join(rows), like), like.schema).cells
    alone = [encode_like(read_like(header + row, like), like.schema).cells[0] for row in rows]
    np.testing.assert_array_equal(alone, together)
    assert together[0, 0] == 1.234


def test_a_new_file_is_held_to_the_kinds_of_training(trained_on, read_like):
    like = trained_on("n,day,y\n1.5,13/01/2024,a\n2,14/01/2024,b\n")
    with pytest.raises(DataError, match=r"line 2: .*'abc', which is not a number as in training"):
        read_like("n,day\nabc,13/01/2024\n", like)
    with pytest.raises(DataError, match=r"line 2: .*--date-order"):
        read_like("n,day\n1,01/02/2024\n1,01/13/2024\n", like)
    frame = read_like("extra,n,day\n1.50,,\n,,\nx,3,\n,,\n", like)
    assert frame["extra"].fillna("gap").tolist() == ["1.50", "gap", "x"]


def test_a_model_trained_without_a_header_takes_files_with_or_without_the_target(
    trained_on, read_like
):
    like = trained_on("1,x,a\n2,z,b\n", header=False)
    assert read_like("3,x\n", like).to_dict("list") == {"column1": [3], "column2": ["x"]}
    assert list(read_like("3,x,a\n", like)) == ["column1", "column2", "column3"]


@pytest.mark.parametrize(
    "trained, new, value, words",
    [
        ("12%", "12", 12, "line 2: column 'x' holds '12', but training has percentages"),
        ("12", "12%", 0.12, "Training had no percent signs there"),
        ("12%", "0.12", 0.12, ""),
        ("12%", "150%", 1.5, ""),
    ],
)
def test_percent_signs_that_come_or_go_are_pointed_out(
    trained_on, read_like, caplog, trained, new, value, words
):
    like = trained_on(one_column([trained]))
    assert read_like(one_column([new]), like)["x"].tolist() == [value]
    assert words in caplog.text and bool(words) == bool(caplog.text)


def test_a_bare_number_among_percentages_is_pointed_out(read, caplog):
    assert read(one_column(["5%", "0", "7"]))["x"] == [0.05, 0, 7]
    assert "line 4: column 'x' holds '7', but the column has percentages" in caplog.text


def test_nominal_keeps_a_gap_word_among_words_but_not_among_codes(read, trained_on, read_like):
    text = "n,zip,harm\nNone,12,None\n2,None,mild\n3,13,None\n"
    table = read(text, nominal=["zip", "harm"])
    assert (table["harm"], table["zip"]) == (["None", "mild", "None"], ["12", None, "13"])
    new = read_like("n,zip,harm\n1,None,None\n", trained_on(text, nominal=("zip", "harm")))
    assert new["harm"].tolist() == ["None"] and new["zip"].isna().all()


def test_a_short_cell_among_long_fractions_follows_the_decimal_mark(read):
    text = "x;y\n" + "0.123456789012;a\n" * 2 + "".join(f"0.1234567890{n};a\n" for n in range(100))
    text += "1.234;a\n7;a\n"
    assert read(text)["x"][-2:] == [1.234, 7]
    assert read(text, decimal=",")["x"][-2:] == [1234, 7]
