from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import secondguess as sg
from secondguess.table.encoding import encode, encode_like

DAY, LAST_DAY, FIRST_DAY = 86_400, 253_402_214_400, -62_135_596_800
NOON = datetime(1970, 1, 2, 12)
UNITS = ["s", "ms", "us", "ns"]
ARROW = [
    *((pa.timestamp(unit), NOON, 1.5 * DAY) for unit in UNITS),
    *((pa.duration(unit), timedelta(minutes=-2), -120) for unit in UNITS),
    (pa.timestamp("ns", "Asia/Tokyo"), NOON.replace(tzinfo=UTC), 1.5 * DAY),
    (pa.timestamp("us", "+02:00"), NOON.replace(tzinfo=UTC), 1.5 * DAY),
    (pa.timestamp("us"), datetime.min, FIRST_DAY),
    (pa.timestamp("us"), 2**63 - 1, 9.2e12),
    (pa.timestamp("ns"), 2**63 - 1, 9_223_372_036.854775),
    (pa.timestamp("ms", "Asia/Tokyo"), 2**62, 9.2e12),
    (pa.duration("ms"), 2**62, 2**62 / 1000),
    (pa.date32(), date.max, LAST_DAY),
    (pa.date32(), 2**31 - 1, 9.2e12),
    (pa.date64(), date.min, FIRST_DAY),
    (pa.time32("s"), time(1, 2, 3), 3723),
    (pa.time64("ns"), 86_399_999_999_999, 86_399.999999),
]
HOLDERS = {
    "Arrow": lambda table: table,
    "Polars": pl.from_arrow,
    "pandas": lambda table: pd.DataFrame({"t": pd.arrays.ArrowExtensionArray(table["t"])}),
}


def check(X, seconds, is_date):
    table = encode(X)
    assert table.schema[0].kind == ("date" if is_date else "numeric")
    for again in (table, encode_like(X, table.schema), encode(table.to_frame())):
        np.testing.assert_allclose(again.cells[:, 0], [seconds, np.nan], rtol=1e-15)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(("kind", "value", "seconds"), ARROW, ids=str)
def test_arrows_types_are_seconds(holder, kind, value, seconds):
    X = HOLDERS[holder](pa.table({"t": pa.array([value, None], kind)}))
    check(X, seconds, pa.types.is_timestamp(kind) or pa.types.is_date(kind))


@pytest.mark.parametrize("dtype", [None, object])
@pytest.mark.parametrize(
    ("value", "seconds", "is_date"),
    [
        (pd.Period("1970-02", "M"), 31 * DAY, True),
        (pd.Period("1970Q2"), 90 * DAY, True),
        (pd.Period("1970-01-07", "W"), 4 * DAY, True),
        (pd.Period("1970-01-01 00:00:01.5", "ms"), 1.5, True),
        (pd.Period("9999-12-31", "D"), LAST_DAY, True),
        (pd.Timestamp.max, 9_223_372_036.854775, True),
        (pd.Timestamp.min, -9_223_372_036.854776, True),
        (date.min, FIRST_DAY, True),
        (datetime(9999, 12, 31), LAST_DAY, True),
        (NOON.replace(tzinfo=timezone(timedelta(hours=12))), DAY, True),
        (np.datetime64("1970-01-02", "ns"), DAY, True),
        (np.timedelta64(3 * 10**9, "ns"), 3, False),
        (pd.Timedelta.max, 9_223_372_036.854775, False),
        (timedelta(hours=-1), -3600, False),
        (time(0, 1, 1, 500_000), 61.5, False),
    ],
    ids=str,
)
def test_pandas_and_pythons_types_are_seconds(value, seconds, is_date, dtype):
    check(pd.DataFrame({"t": pd.Series([value, None], dtype=dtype)}), seconds, is_date)


def test_numpys_coarse_units_and_pythons_longest_span():
    check(np.array([["1971"], ["NaT"]], "datetime64[Y]"), 365 * DAY, True)
    check(np.array([[2], ["NaT"]], "timedelta64[W]"), 14 * DAY, False)
    check([[timedelta.max], [None]], 1e9 * DAY, False)


def test_a_date_is_never_taken_for_a_number():
    with pytest.raises(sg.DataError, match="held numbers in training"):
        encode_like(np.array([["2024-01-01"]], "datetime64[ns]"), encode([[1]]).schema)


def test_the_farthest_dates_are_prepared():
    moments = pa.array([-(2**63) + 1, 0, 10**15, 2**63 - 1], pa.timestamp("us"))
    prepared = sg.TablePreparer().fit_transform(pa.table({"t": moments}))
    assert prepared["t (month)"].to_pylist()[1:3] == [1, 9]


TIMES = pd.Series(pd.date_range("2024-01-01", periods=200, freq="7h", tz="America/New_York"))
AT_WORK = TIMES.dt.hour.between(9, 16)
CLOCK = TIMES.dt.tz_localize(None)
FORMS = {
    "pandas": lambda times: times.to_frame("t"),
    "objects": lambda times: times.astype(object).to_frame("t"),
    "text": lambda times: times.astype(str).to_frame("t"),
    "Polars": lambda times: pl.from_pandas(times.to_frame("t")),
    "Arrow": lambda times: pa.table({"t": times}),
}


def trained_on(X):
    return sg.train(X, AT_WORK, model="c45", prepare=True).model


@pytest.mark.parametrize("form", FORMS)
def test_a_zone_may_change_but_not_go(form, tmp_path):
    sg.save(trained_on(FORMS[form](TIMES)), tmp_path / "m.sg")
    zoned, naive = sg.load(tmp_path / "m.sg"), trained_on(FORMS[form](CLOCK))
    for holder in FORMS.values():
        assert zoned.score(holder(TIMES.dt.tz_convert("Asia/Tokyo")), AT_WORK) == 1
        assert naive.score(holder(CLOCK), AT_WORK) == 1
        with pytest.raises(sg.DataError, match=r"but here it has none|has no time zone"):
            zoned.predict(holder(CLOCK))


@pytest.mark.parametrize("form", FORMS)
def test_a_zone_that_training_lacked_is_moved_to_utc_with_a_warning(form, caplog):
    model = trained_on(FORMS[form](TIMES.dt.tz_convert(None)))
    for holder in FORMS.values():
        caplog.clear()
        assert model.score(holder(TIMES), AT_WORK) == 1
        assert "moved to UTC" in caplog.text


def test_a_file_with_offsets_matches_a_frame_with_a_zone(tmp_path):
    TIMES.to_frame("t").to_csv(file := tmp_path / "t.csv", index=False)
    for model in (trained_on(file), trained_on(TIMES.to_frame("t"))):
        for X in (file, TIMES.to_frame("t")):
            assert sg.predict(model, X)["prediction"].tolist() == AT_WORK.tolist()
