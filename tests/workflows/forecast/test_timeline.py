import io

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.io.datasets import Input
from secondguess.workflows.forecast.run import read_timeline

DAYS = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20), "x": np.arange(20.0)})
SHOPS = pd.concat([DAYS.assign(shop="b"), DAYS[5:].assign(shop="a", x=100.0)], ignore_index=True)


def read(table, horizon=2, **options):
    return read_timeline(Input(table, "x", {}), horizon, **options)


def as_file(table):
    return io.BytesIO(table.to_csv(index=False).encode())


def history(timeline, series=0):
    return timeline.panel.values[timeline.panel.starts[series] : timeline.panel.ends[series]]


def future(timeline):
    return timeline.times(timeline.panel.ahead(timeline.panel.ends)[0])


@pytest.mark.parametrize(
    ("frequency", "noun", "seasons"),
    [
        ("15min", "step", [96, 672]),
        ("h", "hour", [24, 168]),
        ("bh", "opening hour", [8, 40]),
        ("D", "day", [7, 365.24]),
        ("B", "working day", [5, 260.89]),
        (pd.offsets.CDay(weekmask="Sun Mon Tue Wed Thu"), "working day", [5, 260.89]),
        (pd.offsets.CDay(weekmask="1111110"), "working day", [6, 313.06]),
        ("W", "week", [52.18]),
        ("28D", "step", [13.04]),
        ("MS", "month", [12]),
        ("ME", "month", [12]),
        *((x, "month", [12]) for x in ["BME", "BMS", "WOM-1MON", "WOM-3FRI"]),
        (pd.offsets.LastWeekOfMonth(weekday=6), "month", [12]),
        *((x, "half-month", [24]) for x in ["SMS", "SME"]),
        ("14D", "step", [26.09]),
        ("BQE", "quarter", [4]),
        ("QE", "quarter", [4]),
        ("YS", "year", []),
        (pd.DateOffset(months=1), "month", [12]),
    ],
)
def test_dates_continue_as_pandas_would_across_a_gap(frequency, noun, seasons):
    dates = pd.date_range("2023-01-16", periods=130, freq=frequency)
    timeline = read(pd.DataFrame({"date": dates[:90], "x": 2.0}).drop(index=7), 40)
    assert (timeline.times(slice(None)) == dates).all()
    assert np.flatnonzero(np.isnan(history(timeline))).tolist() == [7]
    assert timeline.frequency.noun == noun
    assert timeline.frequency.seasons == pytest.approx(seasons, abs=0.01)


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    ("frequency", "write"),
    [
        *(("D", x) for x in ["%Y%m%d", "%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%d-%b-%y", "%b-%d"]),
        *(("MS", x) for x in ["%Y%m", "%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%Y-%m-%d"]),
        ("MS", "%y-%b"),
        ("D", "%d-%b"),
        *(("h", x) for x in ["%Y%m%d%H", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M"]),
        ("W-MON", "%G-W%V"),
        ("D", lambda x: f"{x.month}/{x.day}/{x.year}"),
        ("QS", lambda x: f"{x.year}Q{x.quarter}"),
        ("QS", lambda x: f"Q{x.quarter} {x.year}"),
        ("YS", "%Y"),
    ],
)
def test_forecasts_are_dated_as_the_file_was(frequency, write, newest_first):
    dates = pd.date_range("2014-11-20", periods=80, freq=frequency)
    texts = [write(x) if callable(write) else x.strftime(write) for x in dates]
    table = pd.DataFrame({"when": texts[:70], "x": np.arange(70)})
    timeline = read(as_file(table[:: -1 if newest_first else 1]), 10)
    assert history(timeline).tolist() == list(range(70))
    assert timeline.clock.words(future(timeline)) == texts[70:]


@pytest.mark.parametrize(
    ("frequency", "columns"),
    [
        ("MS", {"Year": "%Y", "Month": "%m"}),
        ("MS", {"year": "%Y", "month": "%B"}),
        ("W-MON", {"year": "%G", "week": "%V"}),
        ("D", {"year": "%Y", "month": "%m", "day": "%d"}),
        ("h", {"date": "%Y-%m-%d", "hour": "%H"}),
        ("30min", {"date": "%Y-%m-%d", "time": "%H:%M"}),
    ],
)
def test_a_time_may_be_spread_over_columns(frequency, columns):
    dates = pd.date_range("2019-11-20", periods=130, freq=frequency)
    table = pd.DataFrame({name: dates.strftime(x) for name, x in columns.items()})
    table = table.apply(lambda x: x.astype(int) if x.str.isdigit().all() else x)
    timeline = read(as_file(table[:100].assign(x=range(100))[::-1]), 30)
    assert history(timeline).tolist() == list(range(100))
    assert timeline.clock.spelled(future(timeline)).to_dict("list") == table[100:].to_dict("list")


@pytest.mark.parametrize("start", ["2024-02-25", "2024-09-22"])
@pytest.mark.parametrize(("frequency", "n"), [("D", 30), ("h", 800), ("6h", 150), ("7h", 150)])
def test_times_keep_their_zone_when_the_clocks_change(start, frequency, n):
    dates = pd.date_range(start, periods=2 * n, freq=frequency, tz="Europe/Berlin")
    timeline = read(pd.DataFrame({"t": dates[:n], "x": 2.0}), n)
    assert timeline.clock.values(future(timeline))["t"].tolist() == list(dates[n:])
    if frequency == "h":
        assert len(np.unique((timeline.panel.steps - dates.hour) % 24)) == 1


@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC"])
def test_local_midnights_are_followed_through_summer_time_in_a_file(zone, caplog):
    dates = pd.date_range("2024-03-01", "2024-10-31", tz="Europe/Berlin").tz_convert(zone)
    texts = [x.isoformat() for x in dates]
    timeline = read(as_file(pd.DataFrame({"t": texts[:-10], "x": 2.0})), 10)
    assert timeline.clock.words(future(timeline)) == texts[-10:] and not caplog.text


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles", "Australia/Sydney"])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_opening_hours_kept_in_utc_follow_summer_time(zone, has_zeros, caplog):
    hours = pd.date_range("2024-02-05", "2024-11-10", freq="h", tz=zone)
    is_open = (hours.hour >= 9) & (hours.hour < 17) & (hours.day_of_week < 6)
    table = pd.DataFrame({"t": hours.tz_convert("UTC"), "x": 1.0 * hours.hour * is_open})
    table, is_past = (x[is_open | has_zeros] for x in (table, hours < "2024-09-30"))
    timeline = read(as_file(table[is_past]), int((~is_past).sum()))
    assert timeline.clock.words(future(timeline)) == table["t"][~is_past].astype(str).tolist()
    # Each step of the season has one local hour.
    phases = timeline.panel.steps % round(timeline.frequency.seasons[-1])
    assert table["x"].groupby(phases).nunique().max() == 1 and not caplog.text


def test_hours_that_differ_by_season_or_by_chance_are_no_summer_time():
    hours = pd.date_range("2024-01-01", "2024-12-31", freq="h")
    is_light = np.abs(hours.hour - 12) < 6 - 2 * np.cos(hours.day_of_year / 58)
    is_sold = (np.random.default_rng(0).random(len(hours)) < 0.02) & (hours.hour // 8 == 1)
    for values in (is_light, is_sold):
        assert read(pd.DataFrame({"t": hours, "x": 1.0 * values})).clock.zone is None


def test_a_short_saturday_is_kept_and_one_open_sunday_is_not(caplog):
    hours = pd.date_range("2024-01-01", periods=24 * 7 * 9, freq="h")
    closes = np.array([18, 18, 18, 18, 18, 13, 0])[hours.day_of_week]
    opened = hours[(hours.hour >= 9) & (hours.hour < closes)]
    times = [*opened[:-49], pd.Timestamp("2024-01-14 10:00")]
    timeline = read(pd.DataFrame({"t": times, "x": 2.0}), 49)
    assert (future(timeline) == opened[-49:]).all() and timeline.frequency.seasons == [49]
    assert "1 row outside the usual opening hours, such as 2024-01-14 10:00" in caplog.text


def test_a_loggers_wavering_times_are_hours():
    waver = pd.to_timedelta(np.random.default_rng(0).integers(-40, 40, 500), "s")
    hours = pd.date_range("2024-01-01", periods=500, freq="h")
    timeline = read(pd.DataFrame({"at": hours + waver, "x": 1.0}), 1)
    assert timeline.frequency.noun == "hour" and len(history(timeline)) == 500
    assert timeline.clock.words(future(timeline)) == ["2024-01-21 20:00"]


def test_a_clean_series_needs_no_notice(caplog):
    assert history(read(DAYS)).tolist() == list(range(20)) and not caplog.text


def test_unsorted_dates_are_sorted_with_a_notice(caplog):
    assert history(read(DAYS.sample(frac=1, random_state=0))).tolist() == list(range(20))
    assert "sorted by 'date'" in caplog.text


def test_duplicates_are_averaged_and_gaps_named(caplog):
    messy = pd.concat([DAYS.drop(index=[4, 5]), DAYS[9:10].assign(x=11.0)]).assign(shop="a")
    np.testing.assert_array_equal(history(read(messy))[3:10], [3, np.nan, np.nan, 6, 7, 8, 10])
    assert "more than one row falls on 1 day (2024-01-10)" in caplog.text
    assert "no value for 2 days (2024-01-05, 2024-01-06)" in caplog.text


def test_rows_with_no_date_or_no_value_yet_are_left_out(caplog):
    messy = DAYS.assign(date=DAYS["date"].mask(DAYS.index == 0), x=DAYS["x"][:15])
    assert history(read(messy)).tolist() == list(range(1, 15))
    assert "1 row with no 'date'" in caplog.text and "Left out 3 rows" in caplog.text


def test_years_count_as_time_and_plain_rows_as_steps():
    years = read(pd.DataFrame({"Year": range(2020, 1990, -2), "x": range(15)}), 1)
    assert years.clock.words(future(years)) == ["2022"] and history(years)[0] == 14
    plain = read(DAYS[["x"]].assign(hour=DAYS.index % 4), 1)
    assert plain.clock.words(future(plain)) == ["21"]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ([*DAYS["date"][:-1], pd.Timestamp("2204-01-20")], "between 2024-01-19 and 2204-01-20"),
        ([*range(20240101, 20240120), 20241320], "also 20241320, which is none"),
    ],
)
def test_a_mistyped_date_is_pointed_out(dates, message):
    with pytest.raises(sg.DataError, match=message):
        read(DAYS.assign(date=dates))


def test_each_series_keeps_its_own_steps(caplog):
    timeline = read(SHOPS.drop(index=19), series="shop")
    assert timeline.keys["shop"].tolist() == ["a", "b"]
    assert history(timeline, 0).tolist() == [100] * 15
    assert history(timeline, 1).tolist() == list(range(19))
    assert "1 of the series end before the others (2024-01-19 of 'b')" in caplog.text


TWO_KEYS = pd.concat([SHOPS.assign(item=7), SHOPS.assign(item=9)])


@pytest.mark.parametrize(
    ("table", "series", "flag"),
    [
        (SHOPS, None, "shop"),
        (SHOPS[:23], None, "shop"),
        (SHOPS.assign(shop=(SHOPS["shop"] == "a") + 1), None, "shop"),
        (SHOPS.assign(date=SHOPS["date"].dt.day), None, "shop"),
        (SHOPS.drop(columns="date"), None, "shop"),
        (TWO_KEYS, None, "(shop,item|item,shop)"),
        (TWO_KEYS, "shop", "shop,item"),
    ],
)
def test_a_column_that_tells_series_apart_is_named(table, series, flag):
    with pytest.raises(sg.DataError, match=f"Give --series {flag} to"):
        read(table, series=series)


@pytest.mark.parametrize("name", ["shop", "branch"])
def test_a_numbered_key_is_named_though_many_days_are_missing(name):
    days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=90), "x": 2.5})
    table = pd.concat(days.assign(**{name: i}) for i in range(3)).sample(frac=0.6, random_state=0)
    with pytest.raises(sg.DataError, match=f"Give --series {name} to"):
        read(table)


def test_a_numbered_shop_in_the_last_column_is_not_taken_for_the_target():
    with pytest.raises(sg.DataError, match="Give --series shop to"):
        sg.forecast(SHOPS.assign(shop=(SHOPS["shop"] == "a") + 1))


def test_a_column_that_splits_repeats_only_by_chance_is_no_key():
    guests = np.random.default_rng(0).integers(1, 9, 40)
    assert len(read(pd.concat([DAYS, DAYS]).assign(guests=guests)).panel) == 1


def test_a_row_without_its_series_is_refused():
    with pytest.raises(sg.DataError, match="'shop' is blank in 1 row, the first of which is row 4"):
        read(SHOPS.assign(shop=SHOPS["shop"].mask(SHOPS.index == 3)), series="shop")


def test_a_list_of_sales_has_zeros_where_it_has_no_rows(caplog):
    sold = np.random.default_rng(0).poisson(0.4, (2, 60))
    sold[:, 0], sold[:, -1] = 1, [1, 0]
    item, day = np.nonzero(sold)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    timeline = read(pd.DataFrame({"item": item, "t": dates, "x": sold[item, day]}), series="item")
    np.testing.assert_array_equal([history(timeline, 0), history(timeline, 1)], sold)
    assert "taken as 0" in caplog.text


def test_a_list_of_sales_adds_up_its_receipts_and_returns(caplog):
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=100)
    slow = pd.DataFrame({"t": random.choice(days, 120), "x": random.integers(1, 4, 120), "item": 0})
    slow.loc[:2, "x"], slow.loc[0, "t"] = [1, -1, 0], days[0]
    fast = [pd.DataFrame({"t": days, "x": 50, "item": i}) for i in range(1, 9)]
    timeline = read(pd.concat([slow, *fast]), series="item")
    totals = slow.groupby("t")["x"].sum().reindex(days, fill_value=0)
    np.testing.assert_allclose(history(timeline), totals)
    assert "Their 'x' was added up" in caplog.text


def test_a_blank_price_is_the_last_one_but_a_blank_discount_is_not(caplog):
    table = DAYS.assign(x=DAYS["x"][:18], price=DAYS["x"][:19] + 1, cut=DAYS["x"][:19] % 4)
    known = read(table, known=["price", "cut"]).panel.known
    np.testing.assert_array_equal(known[-2:], [[19, 2], [19, np.nan]])
    assert "'price' has no value for 1 day (2024-01-20). Its last value" in caplog.text


def test_zeros_before_a_launch_are_left_out_but_not_those_of_a_slow_seller(caplog):
    late, slow = [0] * 9 + [7] * 11, [0, 0, 0, 0, 1] * 4
    table = pd.concat([DAYS.assign(shop="a", x=late), DAYS.assign(shop="b", x=slow)])
    timeline = read(table, series="shop")
    assert history(timeline, 0).tolist() == [7] * 11 and history(timeline, 1).tolist() == slow
    assert caplog.messages == ["Left out the opening zeros of 1 series, as before a launch."]


def test_known_inputs_come_from_the_rows_with_no_target(caplog):
    table = DAYS.assign(x=DAYS["x"][:18], price=DAYS["x"] + 1, feast=[None] * 19 + ["Easter"])
    timeline = read(table, known=["price", "feast"])
    assert timeline.known == ["price", "feast = Easter"]
    assert caplog.messages == [
        "No effect can be learned of 'feast = Easter', with no change in the past."
    ]
    assert timeline.panel.known[-2:].tolist() == [[19, 0], [20, 1]]
    with pytest.raises(sg.DataError, match=r"has 2 of 3\. Add the rest, or give --horizon 2"):
        read(table, 3, known="price")
    read(table)
    assert "have values of 'price', 'feast'. To use those, give --known" in caplog.text
