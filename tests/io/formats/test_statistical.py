"""SPSS, Stata and SAS files."""

import gzip
import sys
from datetime import date, datetime, timedelta

import pandas as pd
import pytest

from secondguess import DataError, read_table
from secondguess.io import limits
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings

pyreadstat = pytest.importorskip("pyreadstat")
FORMATS = ["sav", "dta", "xport", "por"]


@pytest.fixture
def written(tmp_path):
    """The bytes of a table in one of pyreadstat's formats."""

    def write(kind, columns, **options):
        getattr(pyreadstat, f"write_{kind}")(pd.DataFrame(columns), tmp_path / "t", **options)
        return (tmp_path / "t").read_bytes()

    return write


@pytest.mark.parametrize("kind", FORMATS)
def test_types_are_kept_whatever_the_file_is_called(read, written, kind):
    columns = {
        "X": [1.5, None],
        "N": [1, 2],
        "CODE": ["007", None],
        "DAY": [date(1600, 1, 1), date(9999, 12, 31)],
        "AT1": [datetime(2024, 1, 31, 9, 30), None],
    }
    expected = columns | {"DAY": [datetime(1600, 1, 1), datetime(9999, 12, 31)]}
    data = written(kind, columns)
    assert read(data, "table") == read(gzip.compress(data)) == expected


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_from_another_writer(tmp_path, version):
    level = pd.Categorical(["high", "low", None], ["low", "high"])
    frame = pd.DataFrame({"level": level, "name": ["Åsa", "Bo", "Cy"], "n": [1, 2, 3]})
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=version)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.dta"), frame, check_dtype=False)


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_value_labels(read, saved, written, caplog, kind):
    labels = {"level": {1: "low", 2: "high", 3: "top"}, "age": {99: "refused"}}
    data = written(kind, {"level": [2, 1, 2], "age": [31, 99, 45]}, variable_value_labels=labels)
    assert read(data) == {"level": ["high", "low", "high"], "age": [31, 99, 45]}
    assert "'age' has labels for only some values" in caplog.text
    assert read_table(saved(data))["level"].cat.categories.tolist() == ["low", "high"]
    assert read(data, numeric="level", nominal="age") == {
        "level": [2, 1, 2],
        "age": ["31", "refused", "45"],
    }
    assert read(data, missing="99")["age"] == [31, None, 45]


def test_a_new_file_gives_labels_or_codes_as_training_had(saved, written, trained_on):
    data = written("sav", {"level": [2, 7]}, variable_value_labels={"level": {1: "low", 2: "high"}})
    for training, values in [("low,a\nhigh,b\n", ["high", "7"]), ("1,a\n2,b\n", [2, 7])]:
        like = trained_on("level,y\n" + training)
        assert read_file(saved(data), ReadSettings(), like).frame["level"].tolist() == values


def test_the_missing_values_that_spss_declares(read, written):
    assert read(written("sav", {"x": [1, -9]}, missing_ranges={"x": [-9]})) == {"x": [1, None]}


@pytest.mark.parametrize(
    "kind, spelling", [("sav", "TIME11"), ("sav", "DTIME11"), ("xport", "TIME8")]
)
def test_a_duration_may_pass_a_day(read, written, kind, spelling):
    data = written(kind, {"T": [36 * 3600, None, 90]}, variable_format={"T": spelling})
    assert read(data) == {"T": [timedelta(hours=36), None, timedelta(seconds=90)]}


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_a_file_that_is_cut_short(read, written, kind):
    data = written(kind, {"X": range(500)})
    for end in (200, len(data) - 1000):
        with pytest.raises(DataError, match="cannot be read as a file from S"):
            read(data[:end])


def test_the_missing_extra_is_named(read, written, monkeypatch):
    data = written("dta", {"x": [1]})
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(DataError, match=r"from Stata.*pip install 'secondguess\[pyreadstat\]'"):
        read(data)


def test_limits(read, written, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**18)
    with pytest.raises(DataError, match="expands to more than"):
        read(written("sav", {"x": [1.0] * 100_000}, compress=True))
    long = pd.DataFrame({"x": ["x" * 50_000] * 400})  # Stata stores the text once.
    long.to_stata(tmp_path / "long.dta", version=118, write_index=False)
    with pytest.raises(DataError, match="expands to more than"):
        read_table(tmp_path / "long.dta")


def test_stata_shows_dates_in_many_ways(read, written, saved):
    shown = ["%tdMon_dd,_CCYY", "%-tdnn/dd/YY", "%dD/N/Y", "%tcDDmonCCYY_HH:MM", "%tcHH:MM:SS"]
    shown += ["%tw", "%tmCCYY-NN", "%tq", "%th"]
    formats = {f"c{position}": each for position, each in enumerate(shown)}
    data = written("dta", {name: [-3.0, 103.0, None] for name in formats}, variable_format=formats)
    # pandas knows a format by its first letters, and no alignment.
    plain = {name: each.replace("%-", "%") for name, each in formats.items()}
    same = written("dta", {name: [-3.0, 103.0, None] for name in formats}, variable_format=plain)
    expected = pd.read_stata(saved(same, "same.dta")).astype("datetime64[us]")
    pd.testing.assert_frame_equal(read_table(saved(data)), expected)


@pytest.mark.parametrize(
    ("kind", "shown", "number", "expected"),
    [
        ("sav", "MOYR8", 86_400.0 * 18, datetime(1582, 11, 1)),
        ("sav", "QYR8", 86_400.0 * 79, datetime(1583, 1, 1)),
        ("sav", "WKDAY3", 3.0, 3),
        ("sav", "DATETIME23.2", 13_926_072_600.25, datetime(2024, 1, 31, 9, 30, 0, 250_000)),
        ("xport", "MONYY7.", 31.0, datetime(1960, 2, 1)),
        ("xport", "WORDDATE18.", 366.0, datetime(1961, 1, 1)),
        ("xport", "DTDATE9.", 90_000.0, datetime(1960, 1, 2, 1)),
        ("xport", "MMSS5.", 90.0, timedelta(seconds=90)),
        ("xport", "DOLLAR8.", 90.0, 90),
    ],
)
def test_spss_and_sas_show_dates_in_many_ways(read, written, kind, shown, number, expected):
    data = written(kind, {"A": [number, None]}, variable_format={"A": shown})
    assert read(data) == {"A": [expected, None]}
