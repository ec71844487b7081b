"""Every statistic against a naive twin, which filters each row's events with pandas."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.io.datasets import Input
from secondguess.io.feature_plan import DAY, Feature, Field
from secondguess.related import joins as joins_module
from secondguess.related.naming import PHRASES, feature_name
from secondguess.related.script import script
from secondguess.related.tables import RelatedTables
from secondguess.workflows.features.linking import link_main

AT = ("events",)
X, Z = Field(AT, "x", "number", 6), Field((*AT, "kinds"), "z", "number", 6)
KIND, SIDE = (Field(AT, name, "category", values=("a", "b")) for name in ("kind", "side"))
WINDOW, LONGER = 2 * DAY, 5 * DAY


def made_up(seed, zones=(None, None)):
    """Times are whole multiples of twelve hours around a change of clocks, so many tie."""
    random = np.random.default_rng(seed)

    def some(values, size):
        return random.choice(np.array([*values, None], object), size)

    def table(size, zone):
        times = pd.Timestamp("2024-03-24 03:00") + pd.to_timedelta(
            12 * random.integers(0, 24, size), "h"
        )
        times = times.tz_localize("UTC").tz_convert(zone) if zone else times
        keys = {"k": some(range(4), size), "part": random.choice(["p", "q"], size)}
        return pd.DataFrame(keys | {"t": times, "side": some("ab", size)})

    rows, events = table(16, zones[0]), table(220, zones[1])
    rows["k"], rows["y"] = rows["k"].astype(float), np.arange(16) % 2
    rows.loc[0, "k"] = 99
    events["k"] = events["k"].map(lambda key: None if key is None else str(key))
    events["x"] = np.where(random.random(220) < 0.2, np.nan, random.normal(0, 9, 220).round(2))
    events["kind"], events["t"] = some("abc", 220), events["t"].mask(random.random(220) < 0.05)
    return rows, events, pd.DataFrame({"kind": ["a", "b"], "z": [2, 5]})


def every_feature(is_timed=True):
    found = [Feature(AT, x) for x in ("since last", "since first", "interval", "overdue")]
    found += [Feature(AT, "last", X), Feature(AT, "last", KIND), Feature(AT, "rate", longer=LONGER)]
    found += [Feature(AT, "trend", of, window=WINDOW, longer=LONGER) for of in (None, X)]
    found += [Feature(AT, "count", same=SIDE)]
    found += [Feature(AT, "mean", X, same=SIDE), Feature(AT, "max", X, window=LONGER, delay=DAY)]
    found += [Feature(AT, f"recent {x}", window=WINDOW) for x in ("count", "times")]
    found += [Feature(AT, f"recent {x}", X, window=WINDOW) for x in ("sum", "mean")]
    found += [Feature(AT, "since last", where=KIND, value="a")]
    for window in (None, WINDOW):
        found += [Feature(AT, x, window=window) for x in ("count", "times")]
        found += [Feature(AT, x, X, window=window) for x in ("sum", "mean", "min", "max")]
        found += [Feature(AT, x, X, Z, window) for x in ("sum", "ratio")]
        found += [Feature(AT, "distinct", KIND, window=window)]
        found += [Feature(AT, x, None, None, window, None, KIND, "a") for x in ("count", "share")]
        found += [Feature(AT, "sum", X, None, window, None, KIND, "b")]
    if is_timed:
        return found
    untimed = ("count", "share", "sum", "mean", "min", "max", "ratio", "distinct")
    found = [x for x in found if x.statistic in untimed and not x.window]
    return [*found, Feature(AT, "at greatest", KIND, X)]


def naive(feature, row, events):
    """``events`` are those of the row's key, with the ``age`` of each in days."""
    delay, statistic = feature.delay / DAY, feature.statistic
    known = events[(events["age"] > 0) & (events["age"] >= delay)]
    if feature.same:
        if pd.isna(row["side"]):
            return np.nan
        known = known[known["side"] == row["side"]]

    def within(ticks):
        if ticks is None:
            return known
        # A delayed window has its first moment, since it may have its last.
        return known[known["age"] < delay + ticks / DAY if delay else known["age"] <= ticks / DAY]

    def over(above, below):
        return above / below if below else np.nan

    def category(value):
        return value if value in ("a", "b") or pd.isna(value) else "(other)"

    every = within(feature.window)
    some = every[every["kind"] == feature.value] if feature.where else every
    ages, x = some["age"], some["x"]
    interval = over(ages.max() - ages.min(), ages.nunique() - 1)
    if statistic.startswith("recent"):
        windows = known["age"] / (feature.window / DAY)
        weights = np.select([windows <= 1, windows <= 2, windows <= 4], [1, 0.5, 0.125], 1 / 512)
        total = (weights * known["x"]).sum()
        return {
            "recent count": weights.sum(),
            "recent times": weights[~known["age"].duplicated()].sum(),
            "recent sum": total,
            "recent mean": over(total, weights[known["x"].notna()].sum()),
        }[statistic]
    last, longer = some[ages == ages.min()], within(feature.longer)
    greatest = some.dropna(subset="kind").sort_values(["x", "kind"], na_position="first")["kind"]
    return {
        "count": lambda: len(some),
        "share": lambda: over(len(some), len(every)),
        "times": ages.nunique,
        "since last": ages.min,
        "since first": ages.max,
        "interval": lambda: interval,
        "overdue": lambda: ages.min() / interval,
        "rate": lambda: ages.nunique() / (ages.max() * DAY / feature.longer + 1),
        "sum": (x * some["z"] if feature.other else x).sum,
        "ratio": lambda: over(x.sum(min_count=1), some["z"].sum()),
        "mean": x.mean,
        "min": x.min,
        "max": x.max,
        "distinct": some["kind"].nunique,
        "trend": lambda: (
            x.mean() - longer["x"].mean() if feature.of else over(len(some), len(longer))
        ),
        "last": lambda: (
            last["x"].mean()
            if feature.of is X
            else category(min(last["kind"].dropna(), default=None))
        ),
        "at greatest": lambda: category(greatest.iloc[-1] if len(greatest) else None),
    }[statistic]()


def joined(rows, events, kinds, time="t"):
    onward = {"kinds": sg.Related(kinds, on="kind")}
    related = {"events": sg.Related(events, on=["k", "part"], time=time, related=onward)}
    tables = RelatedTables(related, 1, "t")
    given = Input(rows, "y", {}, related=tables)
    joins, _ = link_main(given, given.read(), tables)
    named = (replace(x, name=feature_name(joins.plan, x)) for x in every_feature(bool(time)))
    joins.plan = replace(joins.plan, features=tuple(named))
    return joins


def assert_same(found, expected):
    for name, cells in expected.items():
        if cells.map(type).eq(str).any():
            assert found[name].fillna("").tolist() == cells.fillna("").tolist(), name
        else:
            np.testing.assert_allclose(found[name], cells.astype(float), 1e-9, 1e-9, err_msg=name)


def test_the_twin_covers_every_statistic_of_events():
    assert {x.statistic for x in every_feature() + every_feature(False)} == PHRASES.keys() - {
        "value",
        "age",
    }


@pytest.mark.parametrize(
    ("seed", "zones", "is_text", "time"),
    [
        (0, (None, None), False, "t"),
        (1, ("Europe/Paris", "Asia/Tokyo"), False, "t"),
        (2, ("Europe/Paris", "America/New_York"), True, "t"),
        (3, (None, None), False, False),
    ],
)
def test_each_row_equals_the_naive_twin(seed, zones, is_text, time):
    rows, events, kinds = made_up(seed, zones)
    given = [x.assign(t=x["t"].map(str, "ignore")) if is_text else x for x in (rows, events)]
    joins = joined(*given, kinds, time)
    whole, records = events.merge(kinds, how="left"), []
    for _, row in rows.iterrows():
        own = whole[(whole["k"].astype(float) == row["k"]) & (whole["part"] == row["part"])]
        own = own.assign(age=(row["t"] - own["t"]).dt.total_seconds() / 86_400 if time else 1)
        features = [] if pd.isna(row["k"]) else joins.plan.features
        records.append({x.name: naive(x, row, own) for x in features})
    expected = pd.DataFrame(records)
    assert expected.nunique().min() > 1
    assert_same(joins.features(joins.plan.features), expected)


def test_a_delayed_window_says_where_it_ends():
    names = joined(*made_up(0)).plan.names
    assert "events: greatest x in the 5 days up to 1 day ago" in names


def test_no_bit_depends_on_the_order_of_events_or_on_the_other_rows(monkeypatch):
    rows, events, kinds = made_up(3)
    joins = joined(rows, events, kinds)
    expected = joins.features(joins.plan.features)[::3].reset_index(drop=True)
    monkeypatch.setattr(joins_module, "_CELLS_AT_ONCE", 1500)
    other = joined(rows, events.sample(frac=1, random_state=0), kinds)
    found = other.features(joins.plan.features, np.arange(0, len(rows), 3))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_the_script_gives_the_same_on_the_users_own_tables():
    rows, events, kinds = made_up(4)
    joins = joined(rows, events, kinds)
    with duckdb.connect() as database:
        for name, table in {"rows": rows, "events": events, "kinds": kinds}.items():
            database.from_df(table).create(name)
        found = database.sql(script(joins.plan)).df()
    assert list(found) == [*rows, *joins.plan.names]
    assert_same(found, joins.features(joins.plan.features))
