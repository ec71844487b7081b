import csv
import io
import tempfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from secondguess import DataError, OptionError, read_table
from secondguess.io.writing import write_batches, write_delimited, write_table

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"]
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "=cmd|' /C calc'!A0", "＝1", "-1+1"]
HARMLESS = ["+", "-", "-1.5", "+3", "1e-5", "a=b", "'tis"]
LETTERS = list("ab Z,;|\t\n\"'=+-@?%\\é字1")


def random_frame(seed):
    random = np.random.default_rng(seed)
    n_rows = random.integers(2, 30)

    def word():
        return "".join(random.choice(LETTERS, random.integers(5))).strip() + "w"

    makers = [
        lambda: random.normal(size=n_rows) * 10.0 ** random.integers(-20, 9),
        lambda: random.integers(-(10**12), 10**12, n_rows),
        lambda: random.random(n_rows) < 0.5,
        lambda: random.integers(0, 2**32, n_rows).astype("datetime64[s]").astype("datetime64[us]"),
        lambda: [word() for _ in range(n_rows)],
    ]
    columns = {
        f"{word()}{position}": makers[random.integers(len(makers))]()
        for position in range(random.integers(1, 6))
    }
    frame = pd.DataFrame(columns)
    for name in frame.columns[1:]:
        if frame[name].dtype != bool:
            frame[name] = frame[name].mask(np.append(False, random.random(n_rows - 1) < 0.3))
    return frame


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_random_tables_read_back_equal(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    for seed in range(150 if suffix == ".csv" else 25):
        frame = random_frame(seed)
        write_table(frame, path)
        exact = {"rtol": 1e-15, "atol": 0} if suffix == ".xlsx" else {"check_exact": True}
        pd.testing.assert_frame_equal(read_table(path), frame, check_dtype=False, **exact)


@pytest.mark.parametrize("separator", ",;\t|")
def test_random_tables_that_pandas_wrote_read_back_equal(separator):
    for seed in range(60):
        frame = random_frame(seed).replace("'", "q", regex=True)
        frame.columns = [f"c{position}" for position in range(frame.shape[1])]
        frame["last"] = 1
        text = frame.to_csv(index=False, sep=separator, decimal="," if separator == ";" else ".")
        read = read_table(io.StringIO(text))
        pd.testing.assert_frame_equal(read, frame, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labels_read_back_as_they_were(tmp_path, suffix):
    frame = pd.DataFrame({"=name": [*FORMULAS, *HARMLESS, "'=1", "''+x", "?", "007", "NA"]})
    write_table(frame, tmp_path / f"table{suffix}")
    assert read_table(tmp_path / f"table{suffix}").to_dict("list") == frame.to_dict("list")


def test_in_csv_only_formulas_are_guarded():
    stream = io.StringIO()
    write_delimited(pd.DataFrame({"=x": [*FORMULAS, " =1", "\t=1", *HARMLESS]}), stream)
    cells = [cell for (cell,) in csv.reader(io.StringIO(stream.getvalue()))]
    assert cells == [*(f"'{text}" for text in ["=x", *FORMULAS, " =1", "\t=1"]), *HARMLESS]


def test_in_a_workbook_formulas_are_text_and_numbers_are_numbers(tmp_path):
    write_table(pd.DataFrame({"text": FORMULAS, "number": ["12"] * 7}), tmp_path / "table.xlsx")
    cells = CalamineWorkbook.from_path(tmp_path / "table.xlsx").get_sheet_by_index(0).to_python()
    assert cells[1:] == [[formula, 12] for formula in FORMULAS]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_batches_make_one_table(tmp_path, suffix):
    first = pd.DataFrame({"n": [1, 2], "word": [None, None], "kind": pd.Categorical(["a", "b"])})
    kinds = pd.Categorical([f"k{i}" for i in range(300)])
    second = pd.DataFrame({"n": [np.nan, 3.0] * 150, "word": "x", "kind": kinds})
    write_batches(iter([first, second]), tmp_path / f"table{suffix}")
    read = read_table(tmp_path / f"table{suffix}")
    assert read["kind"].tolist() == ["a", "b", *kinds]
    assert read.isna().sum().tolist() == [150, 2, 0]


def test_a_failure_midway_leaves_the_old_file(tmp_path):
    def batches():
        yield pd.DataFrame({"a": [1]})
        raise DataError("a bad row")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(DataError, match="a bad row"):
        write_batches(batches(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(OptionError, match=r"cannot be written as '\.docx'"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "out.docx")
    with pytest.raises(DataError, match="An Excel sheet holds 1,048,575 rows"):
        write_table(pd.DataFrame({"a": np.zeros(2**20)}), tmp_path / "out.xlsx")
    with pytest.raises(DataError, match="Column 'a' has a cell of over 32,767"):
        write_table(pd.DataFrame({"a": ["x" * 2**15]}), tmp_path / "out.xlsx")


def test_text_that_looks_like_a_sheets_markup_stays_text(tmp_path):
    texts = ["<r><t>a</t></r></is><f>1+1</f><is><r><t>b</t></r>", "{=1+1}", "=1+1"]
    write_table(pd.DataFrame({"x": texts}), tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
    assert read_table(tmp_path / "t.xlsx")["x"].tolist() == texts


@pytest.mark.parametrize("n_rows", [3, 5000])
def test_a_full_disk_under_a_workbook_is_named(tmp_path, monkeypatch, n_rows):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(DataError, match=r"t.xlsx.*too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
            write_table(pd.DataFrame({"x": range(n_rows)}), tmp_path / "t.xlsx")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("unit", "year"), [("us", "294247"), ("ns", "2262")])
def test_infinity_with_a_zone_is_written_in_utc(tmp_path, suffix, unit, year):
    moments = pd.DatetimeIndex(np.array([2**63 - 1, 0, "NaT"], f"M8[{unit}]"), tz="UTC")
    frame = pd.DataFrame({"until": moments.tz_convert("Asia/Tokyo"), "n": [1, 2, 3]})
    write_table(frame, path := tmp_path / f"t.{suffix}")
    far, epoch, missing = read_table(path, nominal="until")["until"]
    assert far.startswith(year) and far.endswith("+00:00") and pd.isna(missing)
    assert pd.Timestamp(epoch) == moments[1]
