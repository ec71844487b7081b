import numpy as np
import pandas as pd
import pytest

from secondguess import DataError
from secondguess.workflows.forecast.timeline import make_timeline

DAYS = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20), "sales": np.arange(20.0)})


@pytest.mark.parametrize(
    ("frequency", "noun", "seasons"),
    [
        ("15min", "step", [96, 672]),
        ("h", "hour", [24, 168]),
        ("D", "day", [7, 365]),
        ("B", "working day", [5]),
        ("W", "week", [52]),
        ("28D", "step", []),
        ("MS", "month", [12]),
        ("ME", "month", [12]),
        ("QE", "quarter", [4]),
        ("YS", "year", []),
        (pd.DateOffset(months=1), "month", [12]),
    ],
)
def test_dates_continue_as_pandas_would_across_a_gap(frequency, noun, seasons):
    dates = pd.date_range("2023-01-16", periods=45, freq=frequency)
    timeline = make_timeline(pd.DataFrame({"date": dates[:30], "x": 1.0}).drop(index=7), "x")
    clock = timeline.frequency
    assert (clock.times(np.arange(45)) == dates).all()
    assert (pd.to_datetime(clock.spell(np.arange(45))) == dates).all()
    assert np.flatnonzero(np.isnan(timeline.values)).tolist() == [7]
    assert (clock.noun, clock.seasons) == (noun, seasons)


def test_a_loggers_wavering_times_are_hours():
    waver = pd.to_timedelta(np.random.default_rng(0).integers(-40, 40, 500), "s")
    hours = pd.date_range("2024-01-01", periods=500, freq="h")
    timeline = make_timeline(pd.DataFrame({"at": hours + waver, "x": 1.0}), "x")
    assert timeline.frequency.noun == "hour" and len(timeline) == 500
    assert timeline.frequency.spell(np.array([500])) == ["2024-01-21 20:00"]


def test_a_clean_series_needs_no_notice(caplog):
    assert make_timeline(DAYS, "sales").values.tolist() == list(range(20)) and not caplog.text


def test_unsorted_dates_are_sorted_with_a_notice(caplog):
    assert make_timeline(DAYS.sample(frac=1, random_state=0), "sales").values.tolist() == list(
        range(20)
    )
    assert "sorted by 'date'" in caplog.text


def test_duplicates_are_averaged_and_gaps_named(caplog):
    messy = pd.concat([DAYS.drop(index=[4, 5]), DAYS[9:10].assign(sales=11.0)]).assign(shop="a")
    np.testing.assert_array_equal(
        make_timeline(messy, "sales").values[3:10], [3, np.nan, np.nan, 6, 7, 8, 10]
    )
    assert "more than one row falls on 1 day (2024-01-10)" in caplog.text
    assert "no value for 2 days (2024-01-05, 2024-01-06)" in caplog.text


def test_rows_with_no_date_or_no_value_yet_are_left_out(caplog):
    messy = DAYS.assign(date=DAYS["date"].mask(DAYS.index == 0), sales=DAYS["sales"][:17])
    assert make_timeline(messy, "sales").values.tolist() == list(range(1, 17))
    assert "1 row with no 'date'" in caplog.text and "Left out 3 rows" in caplog.text


def test_years_count_as_time_and_plain_rows_as_steps():
    years = make_timeline(pd.DataFrame({"Year": range(2020, 1990, -2), "x": range(15)}), "x")
    assert years.frequency.spell(np.array([15])) == ["2022"] and years.values[0] == 14
    plain = make_timeline(DAYS[["sales"]], "sales")
    assert plain.frequency.spell(np.array([20])) == ["21"]


def test_a_mistyped_year_is_pointed_out():
    typo = DAYS.assign(date=[*DAYS["date"][:-1], pd.Timestamp("2204-01-20")])
    with pytest.raises(DataError, match="between 2024-01-19 and 2204-01-20"):
        make_timeline(typo, "sales")
