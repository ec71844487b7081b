"""Cells that say more than a number or a time, and cells that come with a type."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

import secondguess as sg
from secondguess.io import sources
from secondguess.io.batches import read_batches
from secondguess.io.settings import ReadSettings
from secondguess.io.writing import write_table


def column(cells):
    return "x\ty\n" + "".join(f"{cell}\tu\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["998 CC", "1197cc", "NA", "1,498.5 CC"], [998, 1197, None, 1498.5]),
        (["1 year", "2 years", "10 Years"], [1, 2, 10]),
        (["-3,5 °C", "12 °C", "0"], [-3.5, 12, 0]),
        (["55 m²", "70 m²", "120 m²"], [55, 70, 120]),
        (["800 sq ft", "950 sq ft", "70 sq ft"], [800, 950, 70]),
        (["5m", "12m", "100m"], [5, 12, 100]),
        (["19M", "201k", "8.7M", "950"], [19e6, 201e3, 8.7e6, 950]),
        (["$19M", "$1.5bn", "$20K"], [19e6, 1.5e9, 2e4]),
        (["10,000+", "1,000,000+", "5+", "0"], [1e4, 1e6, 5, 0]),
    ],
)
def test_one_unit_throughout_makes_numbers(read, caplog, cells, numbers):
    assert read(column(cells))["x"] == numbers
    assert "so it is read as numbers" in caplog.text
    assert read(column(cells), nominal="x", missing="zz")["x"][0] == cells[0]


@pytest.mark.parametrize(
    ("cells", "is_pointed_out"),
    [
        (["5 kg", "7 kg", "9 lb", "11 kg"], True),
        (["5 mW", "7 MW", "9 mW"], True),
        (["19M", "14M", "3M", "Varies"], True),
        (["3G", "4G", "5G"], False),
        (["4th", "5th", "6th"], False),
        (["001 x", "002 x", "003 x"], False),
        (["1", "2", "3+"] * 9, True),
    ],
)
def test_other_endings_leave_categories(read, caplog, cells, is_pointed_out):
    assert read(column(cells))["x"] == cells
    assert ("read as categories" in caplog.text) == is_pointed_out


def test_numbers_can_be_asked_for(read):
    assert read(column(["36 months", "60 months"]), numeric="x")["x"] == [36, 60]


def test_hours_and_minutes_are_durations(read, caplog):
    found = read(column(["2h 50m", "19h", "5m", "1d 2h", "1 hr 30 mins", "1.5 hours"]))["x"]
    assert found == [timedelta(minutes=x) for x in (170, 1140, 5, 1560, 90, 90)]
    assert "read as durations" in caplog.text


def test_batches_keep_the_first_unit(saved, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_SIZE", 256)
    cells = [f"{n} kg" for n in range(400)]
    parts = [x.frame["x"] for x in read_batches(saved(column(cells)), ReadSettings())]
    assert len(parts) > 2 and pd.concat(parts).tolist() == list(range(400))
    with pytest.raises(sg.DataError, match="'0 lb', which is not a number with 'kg'"):
        list(read_batches(saved(column(cells + ["0 lb"] * 400)), ReadSettings()))


def test_a_target_keeps_its_labels_and_a_frame_its_units(saved):
    flats = [(f"{20 * n + i % 9} m2", f"{n} rooms") for i in range(20) for n in (2, 3, 4)]
    path = saved(pd.DataFrame(flats, columns=["area", "size"]).to_csv(index=False))
    for target in ("size", None):
        model = sg.train(path, target, model="c45").model
        assert model.predict({"area": "62 m2"}).tolist() == ["3 rooms"]
    model = sg.train(sg.read_table(path), "size", model="c45").model
    assert model.predict({"area": "62 m2"}).tolist() == [3]
    assert sg.evaluate(model, path).scores["accuracy"] == 1


@pytest.mark.parametrize(
    ("cell", "hours_ahead"),
    [
        ("2022-04-01 22:30:00 EDT", -4),
        ("4/1/2022 10:30 PM PST", None),
        ("2022-04-01T22:30+0530", 5.5),
        ("2022-04-01T22:30:00+02:00[Europe/Paris]", 2),
        ("Fri Apr 01 22:30:00 CEST 2022", 2),
        ("Fri Apr 01 2022 22:30:00 GMT-0400 (Eastern Daylight Time)", -4),
        ("Fri, 1 Apr 2022 22:30:00 -0700", -7),
        ("2022-04-01 22:30 IST", None),
    ],
)
def test_a_time_keeps_its_own_hour_and_day(read, cell, hours_ahead):
    (time,) = read(column([cell]), date_order="mdy")["x"]
    assert time.tz_localize(None) == pd.Timestamp("2022-04-01 22:30")
    assert hours_ahead is None or time.utcoffset() == timedelta(hours=hours_ahead)


@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Paris", "Australia/Melbourne"])
@pytest.mark.parametrize("ending", ["%z", " %Z"])
def test_summer_time_costs_neither_the_hour_nor_the_order(saved, zone, ending):
    times = pd.date_range("2023-01-01", "2024-01-01", freq="h", tz=zone)
    found = sg.read_table(saved(column(times.strftime(f"%F %T{ending}"))))["x"]
    assert (found == times).all() and (found.dt.hour == times.hour).all()


def test_the_last_of_all_times_may_have_a_zone():
    times = pd.date_range("2023-01-01", periods=99, freq="89h", tz="America/New_York").astype(str)
    X = pd.DataFrame({"ends": [*times, *["9999-12-31 23:59:59-05:00"] * 20]})
    model = sg.train(X, ["closed"] * 99 + ["open"] * 20, model="c45").model
    assert model.predict(X[98:100].to_dict("records")).tolist() == ["closed", "open"]
    assert model.predict({"ends": "0001-01-01 00:00+05:00"}).tolist() == ["closed"]


@pytest.fixture(params=["workbook", "JSON Lines"])
def typed_file(request, tmp_path):
    def write(**columns):
        rows = list(zip(*columns.values(), strict=True))
        if request.param == "JSON Lines":
            lines = (json.dumps(dict(zip(columns, row, strict=True))) for row in rows)
            (tmp_path / "t").write_text("\n".join(lines))
        else:
            with xlsxwriter.Workbook(tmp_path / "t") as book:
                sheet = book.add_worksheet()
                for at, row in enumerate([list(columns), *rows]):
                    sheet.write_row(at, 0, row)
        return tmp_path / "t"

    return write


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_typed_number_is_itself_whatever_mark_text_has(typed_file, decimal):
    path = typed_file(a=[1.234, "7,5", "1.234"], b=[4.125, 0.5, "2,125"], c=[1.125, "x", "y"])
    found = sg.read_table(path, decimal=decimal).to_dict("list")
    assert found == {"a": [1.234, 7.5, 1234], "b": [4.125, 0.5, 2.125], "c": ["1.125", "x", "y"]}


def test_a_frame_may_mix_numbers_and_text_as_a_sheet_does():
    X = pd.DataFrame({"a": [1.234, "7,5", 3, "2,125"] * 5})
    y = np.array([1.234, 7.5, 3, 2.125] * 5)
    model = sg.LinearRegressor().fit(X, y)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"a": [5.0]})), 5, rtol=0.05)
    np.testing.assert_allclose(model.predict(X), y, rtol=0.1)


def test_a_model_of_decimal_commas_takes_typed_numbers(typed_file, saved):
    model = sg.train(saved("a;y\n" + "1,5;u\n2,5;v\n" * 10), "y", model="c45").model
    path = typed_file(a=[1.125, "2,125"], k=["p", "q"])
    assert sg.read_table(path, like=model)["a"].tolist() == [1.125, 2.125]


@pytest.fixture
def arrow_memory():
    usual = pa.default_memory_pool()
    pa.set_memory_pool(pool := pa.proxy_memory_pool(usual))
    POOLS.append(pool)
    yield pool
    pa.set_memory_pool(usual)


POOLS = []  # A pool must outlive what it allocated.


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_one_long_cell_takes_only_its_own_room(arrow_memory, tmp_path, suffix):
    plans = np.array(["a" * 60_000, "plus", "", "none"], object)[np.arange(20_000).clip(0, 1)]
    plans[5] = "none"
    frame = pd.DataFrame({"plan": plans, "kind": pd.Categorical(plans), "y": np.arange(20_000) % 2})
    write_table(frame, path := tmp_path / f"t{suffix}")
    assert sg.read_table(path, missing="none")["plan"].isna().sum() == 1
    model = sg.train(path, "y", model="nb", missing="none", n_jobs=1).model
    write_table(sg.predict(model, path, keep=["plan", "kind"]), tmp_path / "out.csv")
    assert len(sg.predict(model, frame)) == len(frame)
    assert arrow_memory.max_memory() < 50e6


@pytest.mark.parametrize(
    "cells",
    [
        ["2XL", "3XL", "4XL", "5XL"],
        ["1B", "2B", "3B"],
        [f"{i:04}K" for i in range(1, 30)],
        [f"{12345670 + 977 * i}M" for i in range(30)],
    ],
)
def test_sizes_and_codes_that_end_like_a_unit_keep_their_spelling(saved, cells):
    assert sg.read_table(saved(column(cells)))["x"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1.2B", "$300M", "$45K"], [1.2e9, 3e8, 45e3]),
        (["1.2 M", "300 K", "2 bn"], [1.2e6, 3e5, 2e9]),
        (["273 K", "280 K", "300 K"], [273, 280, 300]),
        (["21.5°C", "−4°C", "10 °C"], [21.5, -4, 10]),
        ([".5 kg", "1.5 kg", "2 kg"], [0.5, 1.5, 2]),
        (["900 sq ft", "850 sq. ft.", "70 sq.ft"], [900, 850, 70]),
    ],
)
def test_other_spellings_of_one_unit_are_numbers(saved, cells, numbers):
    assert sg.read_table(saved(column(cells)))["x"].tolist() == numbers


@pytest.mark.parametrize("spelling", ["{}h{:02}", "{} hours and {} minutes"])
def test_other_spellings_of_hours_and_minutes_are_durations(saved, spelling):
    minutes = range(65, 600, 17)
    found = sg.read_table(saved(column([spelling.format(*divmod(x, 60)) for x in minutes])))["x"]
    assert found.dt.total_seconds().tolist() == [60 * x for x in minutes]


@pytest.mark.parametrize("spelling", ["%YM%m", "%F %H:%M ET"])
def test_statisticians_months_and_zones_without_a_season_are_dates(saved, spelling):
    times = pd.date_range("2015-01-01", periods=14, freq="MS")
    assert sg.read_table(saved(column(times.strftime(spelling))))["x"].tolist() == list(times)
