from datetime import date, datetime, timedelta

import pytest

from secondguess import DataError
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings

MEASURED = [f"{250 + n}.8" for n in range(30)]


def table(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join("\t".join(row) + "\n" for row in rows)


@pytest.mark.parametrize("codes", [["V57", "E909"], ["V57", "V57"], ["85123A", "C536379"]])
def test_codes_among_numbers_make_categories(read, caplog, codes):
    cells = [*MEASURED, "250.80", *codes]
    assert read(table(a=cells, b=cells)) == {"a": cells, "b": cells}
    assert caplog.text.count("a code, so all of it is read as categories") == 2


def test_all_doubtful_columns_are_named_at_once(read):
    columns = {
        name: [*MEASURED, stray] for name, stray in zip("abc", ["ten", "1", "<5"], strict=True)
    }
    with pytest.raises(DataError, match=r"(?s)2 columns .*'a' holds 'ten'.*'c' holds '<5'"):
        read(table(**columns))


def test_two_digit_years_are_at_most_twenty_ahead(read, caplog):
    years = [date.today().year + offset for offset in (-79, -40, 0, 19)]
    days = [f"25/03/{year % 100:02}" for year in years]
    assert [day.year for day in read(table(born=days))["born"]] == years
    assert "Two-digit years are read as" in caplog.text
    arff = '@relation r\n@attribute born date "dd/MM/yy"\n@data\n' + "\n".join(days)
    assert [day.year for day in read(arff)["born"]] == years


def test_a_model_keeps_the_century_of_its_training(saved, trained_on, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("secondguess.io.cells.date_columns.century_start", lambda: "1930-06-01")
        like = trained_on("born,y\n25/03/35,a\n")
    born = read_file(saved("born\n31/05/30\n13/06/30\n"), ReadSettings(), like).frame["born"]
    assert born.tolist() == [datetime(2030, 5, 31), datetime(1930, 6, 13)]


def test_dates_far_from_today(read):
    expected = [datetime(1, 1, 31), datetime(9999, 12, 31)]
    for days in (["0001-01-31", "9999-12-31"], ["31/01/0001", "31/12/9999"]):
        assert read(table(day=days))["day"] == expected


@pytest.mark.parametrize(
    "text, hours",
    [
        ("1 days 12:00:00", 36),
        ("1 day, 12:00:00", 36),
        ("-1 days +18:00:00", -6),
        ("-6:00:00", -6),
        ("36:00:00", 36),
        ("P1DT12H0M0S", 36),
        ("9:30 PM", 21.5),
        ("12:30 am", 0.5),
    ],
)
def test_durations_and_times_of_day(read, text, hours):
    found = read(table(took=[text, "NA", "0:00:01.5"], y="abc"))["took"]
    assert found == [timedelta(hours=hours), None, timedelta(seconds=1.5)]


def test_a_few_named_spans_stay_categories(read):
    assert read(table(term=["30 days", "60 days"]))["term"] == ["30 days", "60 days"]


def test_times_that_gain_a_zone_are_pointed_out(saved, trained_on, caplog):
    like = trained_on("at,y\n2024-01-31 09:00,a\n")
    read_file(saved("at\n2024-02-01 09:00-05:00\n"), ReadSettings(), like)
    assert "the times in training had no offset" in caplog.text


def test_times_that_lose_their_zone_are_refused(saved, trained_on):
    like = trained_on("at,y\n2024-01-31 09:00-05:00,a\n")
    with pytest.raises(DataError, match="has no time zone, though the times in training had"):
        read_file(saved("at\n2024-02-01 09:00\n"), ReadSettings(), like)


@pytest.mark.parametrize(
    "trained, new, expected",
    [
        (["True", "False"], ["1", "0.0"], ["true", "false"]),
        (["1", "0"], ["TRUE", "false"], [1, 0]),
    ],
)
def test_booleans_and_bits_stand_for_each_other(saved, trained_on, trained, new, expected):
    like = trained_on(table(flag=trained, y="ab"))
    assert (
        read_file(saved(table(flag=new)), ReadSettings(), like).frame["flag"].tolist() == expected
    )


@pytest.mark.parametrize("padded", ["007.1", "038.11", "00.5", "042,0"])
@pytest.mark.parametrize("n_rows", [3, 12_000])
def test_a_leading_zero_makes_codes_of_fractions(read, caplog, padded, n_rows):
    cells = [*(f"{100 + n}.10" for n in range(n_rows)), padded]
    assert read(table(a=cells, b=cells))["a"] == cells
    assert f"{padded!r}, a code" in caplog.text


def test_numbers_that_differ_by_last_zeros_are_pointed_out(read, caplog):
    assert read(table(a=["0.50", "3.10", "0.05"], b="xyz"))["a"] == [0.5, 3.1, 0.05]
    assert not caplog.text
    read(table(a=["3.1", "3.10", "3.9"], b="xyz"))
    assert "'3.10', and also that without its last zeros" in caplog.text


def test_the_days_of_a_month_are_no_years(read):
    days = [f"Jan-{day:02}" for day in range(1, 32)]
    assert read(table(a=days, b=days))["a"] == days
    months = read(table(a=["Jan-01", "Dec-85", "Mar-30"], b="xyz"))["a"]
    assert [(x.year, x.month) for x in months] == [(2001, 1), (1985, 12), (2030, 3)]
