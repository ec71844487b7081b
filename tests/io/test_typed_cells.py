"""Workbooks and Parquet files, whose cells come with types."""

import io
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest
import xlsxwriter
from support import SHARED, needs_shared

from secondguess import DataError, read_table
from secondguess.core.targets import as_numbers
from secondguess.io.datasets import Input
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings


def workbook(corner=(0, 0), **sheets):
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for position, cells in enumerate(rows):
                sheet.write_row(corner[0] + position, corner[1], cells)
    return packed.getvalue()


def test_a_sheet_with_a_title_away_from_the_corner(read):
    rows = [
        ["Orders"],
        [],
        ["code", "size", "day", "paid"],
        ["007", 1.234, date(2024, 2, 1), True],
        [],
        [7, " ", datetime(2024, 2, 1, 12), False],
    ]
    assert read(workbook((2, 1), Orders=rows), "t.xlsx") == {
        "code": ["007", "7"],
        "size": [1.234, None],
        "day": [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-01 12:00")],
        "paid": [True, False],
    }


def test_numbers_kept_as_text_with_decimal_commas(read):
    assert read(workbook(A=[["x", "y"], ["7,925", 1.5], ["7,25", 2]]))["x"] == [7.925, 7.25]


def test_choosing_a_sheet(read, caplog):
    book = workbook(Blank=[], First=[["a"], [1]], Second=[["b"], [2]])
    assert read(book) == {"a": [1]} and "--sheet chooses another" in caplog.text
    assert read(book, sheet="second") == read(book, sheet=3) == read(book, sheet="3") == {"b": [2]}
    with pytest.raises(DataError, match=r"no sheet 'Secnd'. Did you mean 'Second'"):
        read(book, sheet="Secnd")
    with pytest.raises(DataError, match="sheet 'Blank' is empty"):
        read(book, sheet="Blank")


def test_bad_workbooks(read):
    with pytest.raises(DataError, match="sheet 'A', row 4: column 'x' holds 'ten'"):
        read(workbook(A=[["x"], [1.5], [2.5], ["ten"]]))
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        read(workbook(A=[["x"], [1]])[:-40])
    with pytest.raises(DataError, match="a sheet reaches row 1,000,001 and column 16,001"):
        read(workbook((10**6, 16_000), A=[["far"]]))


@needs_shared
def test_a_real_workbook_agrees_with_the_same_customers_in_csv():
    folder = SHARED / "data" / "messy"
    sheet = read_table(folder / "Telco_customer_churn.xlsx").set_index("CustomerID").sort_index()
    text = read_table(folder / "Telco-Customer-Churn.csv").set_index("customerID").sort_index()
    pd.testing.assert_series_equal(sheet["Total Charges"], text["TotalCharges"], check_names=False)
    assert sheet["Total Charges"].isna().sum() == 11


def test_parquet_keeps_its_types(read, saved):
    frame = pd.DataFrame(
        {
            "code": ["007", "NA", "?"],
            "price": [Decimal("1.50"), None, Decimal("-9.00")],
            "level": pd.Categorical(["low", "high", "low"], ["low", "high"]),
            "day": [date(2024, 1, 31)] * 3,
        }
    )
    data = frame.to_parquet()
    assert read(data, missing="-9") == frame.to_dict("list") | {
        "price": [1.5, None, None],
        "day": [pd.Timestamp("2024-01-31")] * 3,
    }
    assert read_table(io.BytesIO(data))["level"].cat.categories.tolist() == ["low", "high"]
    with pytest.raises(DataError, match="damaged or cut short"):
        read(data[:-20])


def test_parquet_is_held_to_the_kinds_of_training(saved, trained_on):
    like = trained_on("n,code,y\n1.5,007,a\n2,12,b\n")
    path = saved(pd.DataFrame({"n": ["1.5", "NA"], "code": [12.0, None]}).to_parquet())
    frame = read_file(path, ReadSettings(), like).frame
    assert frame.iloc[0].tolist() == [1.5, "12"] and frame.iloc[1].isna().all()


def test_a_frame_takes_the_decimal_mark_that_its_notice_offers(caplog):
    frame = pd.DataFrame({"a": [1, 2], "x": ["1,234", "5"]})
    assert Input(frame, "x", {"numeric": "x"}).read().y.tolist() == [1234, 5]
    assert "decimal=" in caplog.text
    assert Input(frame, "x", {"numeric": "x", "decimal": ","}).read().y.tolist() == [1.234, 5]
    caplog.clear()
    assert as_numbers(frame.x).tolist() == [1234, 5]
    assert "thousands" in caplog.text and "decimal" not in caplog.text
