"""Workbooks as people make them."""

import io
from datetime import datetime, timedelta

import pytest
import xlsxwriter

from secondguess import DataError


def workbook(rows, merged=(), formats=()):
    """``merged`` lists ranges, whose first cell is in ``rows``. ``formats`` has one a column."""
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed) as book:
        sheet = book.add_worksheet()
        styles = {j: book.add_format({"num_format": code}) for j, code in enumerate(formats)}
        for cells in merged:
            sheet.merge_range(cells, "")
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if str(cell).startswith("#"):
                    sheet.write_formula(i, j, "=NA()", None, cell)
                else:
                    sheet.write(i, j, cell, styles.get(j))
    return packed.getvalue()


def test_error_cells_are_missing_values_with_a_notice(read, caplog):
    book = workbook([["x", "kind"], [1.5, "#N/A"], ["#DIV/0!", "a"], ["#REF!", "b"]])
    assert read(book) == {"x": [1.5, None, None], "kind": [None, "a", "b"]}
    assert "3 cells with an error" in caplog.text


def test_a_merged_cell_holds_for_each_of_its_rows(read, caplog):
    rows = [["Sales"], ["region", "x"], ["north", 1], [None, 2], ["south", 3], [None, 4]]
    assert read(workbook(rows, ["A1:B1", "A3:A4"])) == {
        "region": ["north", "north", "south", None],
        "x": [1, 2, 3, 4],
    }
    assert "'north' is in a merged cell" in caplog.text


def test_two_header_rows_are_joined_where_the_lower_does_not_suffice(read):
    upper, rows = ["id", "old", None, "new", None], [[1, 2, 3, 4, 5], [6, 7, 8, 9, 0]]
    book = workbook([upper, [None, "x", "y", "x", "y"], *rows], ["A1:A2", "B1:C1", "D1:E1"])
    assert list(read(book)) == ["id", "old x", "old y", "new x", "new y"]
    book = workbook([[None, *upper[1:]], list("iabcd"), *rows], ["B1:C1", "D1:E1"])
    assert read(book) == {"i": [1, 6], "a": [2, 7], "b": [3, 8], "c": [4, 9], "d": [5, 0]}


def test_a_single_group_above_the_names(read):
    rows = [["id", "size", None], [None, "x", "y"], [1, 2, 3], [4, 5, 6]]
    assert read(workbook(rows, ["A1:A2", "B1:C1"])) == {
        "id": [1, 4],
        "size x": [2, 5],
        "size y": [3, 6],
    }


def test_a_header_cell_merged_down_or_across_costs_no_row(read):
    rows = [["name", "kind"], [], ["Ann", "a"], ["Bo", "b"], ["Cy", "a"]]
    assert read(workbook(rows, ["A1:A2", "B1:B2"]))["name"] == ["Ann", "Bo", "Cy"]
    rows = [["name", None, "kind"], ["Ann", None, "a"], ["Bo", None, "b"], ["Cy", None, "a"]]
    book = workbook(rows, [f"A{row}:B{row}" for row in range(1, 5)])
    assert read(book) == {"name": ["Ann", "Bo", "Cy"], "kind": ["a", "b", "a"]}


def test_a_second_header_row_that_is_not_merged_is_named(read):
    with pytest.raises(DataError, match="row 2 looks like a second header row"):
        read(workbook([["weight", "height"], ["kg", "cm"], [1, 2], [1, 3], [2, 3]]))


def test_notes_are_skipped(read):
    book = workbook([["a", "b"], ["x", "y"], [1, 2], [3, 4], [], ["Source: the census"]])
    assert read(book, skip_rows=1, skip_footer=1) == {"x": [1, 3], "y": [2, 4]}


def test_times_durations_and_far_dates(read):
    rows = [["took", "at", "day"], [1.5, 0.375, 2_958_465], [-0.25, 0, 61], [0.25, 0.75, 61.5]]
    assert read(workbook(rows, formats=["[h]:mm:ss", "hh:mm", "yyyy-mm-dd"])) == {
        "took": [timedelta(hours=36), timedelta(hours=-6), timedelta(hours=6)],
        "at": [timedelta(hours=9), timedelta(0), timedelta(hours=18)],
        "day": [datetime(9999, 12, 31), datetime(1900, 3, 1), datetime(1900, 3, 1, 12)],
    }
