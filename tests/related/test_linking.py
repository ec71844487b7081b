"""Zones, days, numeric times and keys: each link is right, or refused with its remedy."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.io.datasets import Input
from secondguess.io.feature_plan import Feature
from secondguess.related.candidates import Candidates
from secondguess.related.declaring import declared_links
from secondguess.related.script import script
from secondguess.related.tables import RelatedTables
from secondguess.workflows.features.linking import link_main

COUNT = Feature(("events",), "count", name="count")
# Around the days of 23 and of 25 hours, on a wall clock.
DAYS = pd.date_range("2024-03-28", periods=6).append(pd.date_range("2024-10-24", periods=6))
ASKED = pd.DatetimeIndex([x + pd.Timedelta(hours=h) for x in DAYS for h in (0, 0.5, 12, 23.5)])
DAYS_OVER = [int((x.normalize() > DAYS).sum()) for x in ASKED]


def linked(rows, events, main_time="t", **link):
    tables = RelatedTables({"events": sg.Related(events, on="k", **link)}, 1, main_time)
    given = Input(rows, None, {}, related=tables)
    return link_main(given, given.read(needs_target=False), tables)[0]


def counts(rows, events, **link):
    return linked(rows, events, **link).features([COUNT])["count"].tolist()


def table(times):
    return pd.DataFrame({"k": 1, "t": times})


def saved(frame, file, **options):
    frame.to_csv(file, index=False, **options)
    return file


def in_sql(joins, feature, rows, events):
    with duckdb.connect() as database:
        for name, frame in {"rows": rows, "events": events}.items():
            database.from_df(frame).create(name)
        statement = script(replace(joins.plan, features=(feature,)))
        return database.sql(f'SELECT "{feature.name}" FROM ({statement[:-2]})').df()[feature.name]


@pytest.mark.parametrize("kept_in", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize("bare", [0, 1])
def test_times_with_no_zone_beside_any_zone_need_theirs(kept_in, bare, tmp_path):
    happened = ASKED + pd.Timedelta("10min")
    sides = [table(x.tz_localize("Asia/Tokyo").tz_convert(kept_in)) for x in (ASKED, happened)]
    sides[bare] = table([ASKED, happened][bare])
    files = [saved(x, tmp_path / f"{at}.csv") for at, x in enumerate(sides)]
    for given in (sides, files):
        with pytest.raises(sg.DataError, match=r"has a time zone, but.*zone="):
            counts(*given, time="t")
        assert counts(*given, time="t", zone="Asia/Tokyo") == list(range(len(ASKED)))
    found = in_sql(linked(*sides, time="t", zone="Asia/Tokyo"), COUNT, *sides)
    assert found.tolist() == list(range(len(ASKED)))


def test_a_zone_is_checked_and_may_be_written_in_a_command():
    assert declared_links("e.csv, on=k, zone=Asia/Tokyo")["e"].zone == "Asia/Tokyo"
    with pytest.raises(sg.OptionError, match="such as 'Europe/Paris'"):
        sg.Related("e.csv", zone="Paris")


def test_a_time_that_the_clocks_showed_twice_hides_the_future():
    twice = pd.to_datetime(["2024-10-27 00:45", "2024-10-27 01:15"], utc=True)
    shown = table(pd.to_datetime(["2024-10-27 02:30", "2024-10-27 01:00", "2024-10-27 04:00"]))
    assert counts(shown, table(twice), time="t", zone="Europe/Paris") == [0, 0, 2]
    assert counts(table(twice), shown, time="t", zone="Europe/Paris") == [1, 1]


@pytest.mark.parametrize(
    ("zone", "kept_in", "said"),
    [
        ("Europe/Paris", "Europe/Paris", None),
        ("Europe/Paris", "UTC", None),
        ("Asia/Tokyo", "Asia/Tokyo", None),
        ("Asia/Tokyo", "UTC", "Asia/Tokyo"),
    ],
)
def test_local_midnights_are_seen_once_their_day_is_over(zone, kept_in, said, tmp_path):
    sides = [table(x.tz_localize(zone).tz_convert(kept_in)) for x in (ASKED, DAYS)]
    for given in (sides, [saved(x, tmp_path / f"{at}.csv") for at, x in enumerate(sides)]):
        joins = linked(*given, time="t", zone=said)
        assert joins.features([COUNT])["count"].tolist() == DAYS_OVER
        assert in_sql(joins, COUNT, *sides).tolist() == DAYS_OVER


def test_one_time_of_day_in_utc_is_refused_until_it_is_said_what_it_is():
    rows, events = (table(x.tz_localize("Asia/Tokyo").tz_convert("UTC")) for x in (ASKED, DAYS))
    with pytest.raises(sg.DataError, match=r"may be midnights.*zone='UTC'"):
        counts(rows, events, time="t")
    assert counts(rows, events, time="t", zone="UTC") == [int((x > DAYS).sum()) for x in ASKED]
    assert counts(events, events, time="t") == list(range(len(DAYS)))


def test_midnights_of_many_zones_are_refused():
    events = table([f"{x:%F} 00:00+0{at % 3 * 4}:00" for at, x in enumerate(DAYS)])
    with pytest.raises(sg.DataError, match="may be midnights"):
        counts(table(ASKED.tz_localize("UTC")), events, time="t")


def test_a_model_remembers_the_zone_and_finds_midnights_that_training_lacked():
    rows = table(ASKED).assign(y=np.arange(len(ASKED)) % 2)
    exact, days = (table(x.tz_localize("Europe/Paris").tz_convert("UTC")) for x in (ASKED, DAYS))
    related = {"events": sg.Related(exact, on="k", time="t", zone="Europe/Paris")}
    model = sg.train(rows, "y", time="t", related=related, model="nb", n_jobs=1).model
    assert sg.features(model, rows, related={"events": days})["events: count"].tolist() == DAYS_OVER


@pytest.mark.parametrize(
    ("zone", "date", "hours"),
    [
        ("Asia/Tokyo", pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), [24, 30]),
        (None, pd.Timestamp("2024-01-01 03:00", tz="UTC"), [23, 24, 30]),
    ],
)
def test_a_lookups_date_has_no_age_until_it_has_surely_come(zone, date, hours):
    asked = np.array([6, 12, 23, 24, 30])
    rows = table(pd.Timestamp("2024-01-01", tz=zone) + pd.to_timedelta(asked, "h"))
    joins = linked(rows, dates := pd.DataFrame({"k": [1], "left": [date]}))
    (age,) = Candidates(joins, lambda *_: False, {}).first()
    for found in (joins.features([age])[age.name], in_sql(joins, age, rows, dates)):
        assert asked[found.notna()].tolist() == hours


@pytest.mark.parametrize(
    ("name", "main", "main_time"),
    [("day", "t", "t"), ("WeekNo", "t", "t"), ("when", "t", "t"), ("day", "day", None)],
)
def test_numbers_that_may_be_times_must_be_declared(name, main, main_time):
    rows = pd.DataFrame({"k": 1, main: [20, 30]})
    events = pd.DataFrame({"k": 1, name: [5, 25, 35], "amount": [100, 200, 900]})
    with pytest.raises(sg.OptionError, match=f"times in '{name}'\\. .*time=False"):
        counts(rows, events, main_time=main_time)
    assert counts(rows, events, main_time=main, time=name) == [1, 2]
    assert counts(rows, events, main_time=main_time, time=False) == [3, 3]
    assert counts(rows, events.drop(columns=name), main_time=main_time) == [3, 3]


@pytest.mark.parametrize(
    "keys",
    [["1E1", "10", "7"], ["4.10", "4.1", "7"], ["+4420", "4420", "7"], ["1kg", "2kg", "3kg"]],
)
def test_keys_that_look_like_numbers_stay_apart(keys, tmp_path):
    rows = pd.DataFrame({"k": keys * 7, "y": np.arange(21) % 2})
    events = pd.DataFrame({"k": np.repeat(keys, [1, 2, 3])})
    files = [saved(x, tmp_path / f"{at}.csv") for at, x in enumerate([rows, events])]
    for main, other in [files, (rows, files[1]), (files[0], events)]:
        assert counts(main, other, main_time=None) == [1, 2, 3] * 7
    related = {"events": sg.Related(files[1], on="k")}
    model = sg.train(files[0], "y", related=related, model="nb", n_jobs=1).model
    for at in (0, 1):
        one = saved(rows[at : at + 1], tmp_path / "one.csv")
        assert sg.features(model, one, related=related)["events: count"].tolist() == [at + 1]


def test_keys_match_in_any_format_of_their_number(tmp_path):
    events = saved(pd.DataFrame({"k": ["1,230", "1e+05", "1e+05", "7.0"]}), tmp_path / "e.csv")
    assert counts(pd.DataFrame({"k": ["1230", "100000", "7"]}), events, main_time=None) == [1, 2, 1]
    typed, texts = pd.DataFrame({"k": [44, 4.1]}), pd.DataFrame({"k": ["+44", "4.10", "4.10"]})
    assert counts(typed, saved(texts, events), main_time=None) == [1, 2]
    with pytest.raises(sg.DataError, match=r"'4\.10'.*'4\.1'.*as text"):
        counts(typed, pd.DataFrame({"k": ["4.10", "4.1"]}), main_time=None)
