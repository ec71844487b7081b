"""Training with related tables: keys, times, leaks, and scores that hold."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from related_support import days, latest, shop, tables, train, trained

import secondguess as sg
from secondguess.io.datasets import Input
from secondguess.related.tables import RelatedTables
from secondguess.workflows.related_features import read_featured

PAYMENTS, CUSTOMERS = tables()[1]["payments"], tables()[1]["customers"]


def names(training):
    return training.model.signature_.related.names


def test_the_features_help_and_the_promise_holds():
    found = sg.evaluate(trained().model, latest(), related=shop()[1]).scores["auc"]
    low, high = trained().intervals["auc"]
    assert found > 0.9 and low < found < high
    assert "customers: plan" in names(trained())
    assert "since they chose the features" in " ".join(str(trained()).split())


def test_nothing_at_or_after_a_rows_time_changes_its_prediction():
    rows, _ = shop()
    rows, moment = rows[rows["as of"] == days(130)], days(130)
    past = PAYMENTS[PAYMENTS["paid at"] < moment]
    at_once = PAYMENTS.assign(**{"paid at": moment, "amount": 1e6, "shop": "new"})
    just_before = at_once.assign(**{"paid at": moment - pd.Timedelta(microseconds=1)})
    expected, *found, changed = (
        sg.predict(trained().model, rows, related=shop(payments=x)[1], probabilities=True)
        for x in (PAYMENTS, past, pd.concat([at_once, past]), pd.concat([just_before, past]))
    )
    assert all(expected.equals(x) for x in found) and not expected.equals(changed)


def test_a_bare_date_is_not_seen_until_its_day_is_over():
    events = pd.DataFrame({"customer": [1, 1, 2], "on": days([0, 1, 1])})
    times = days([1.5, 2, 1.5, 2] * 5)
    rows = pd.DataFrame({"customer": [1, 1, 2, 2] * 5, "as of": times, "buys": ["a", "b"] * 10})
    related = {"visits": sg.Related(events, on="customer", time="on")}
    found = sg.features(train(rows, related).model, rows[:4], related=related)
    assert found["visits: count"].tolist() == [1, 2, 0, 1]


def visited(then, now=None):
    """The features of two rows at noon on day 9, by a model that was trained with ``then``."""
    times = days([9.5] * 20).as_unit("ns") + pd.Timedelta(600, "ns")
    rows = pd.DataFrame({"customer": range(20), "as of": times, "buys": ["a", "b"] * 10})

    def related(times):
        events = pd.DataFrame({"customer": np.arange(len(times)) // 10, "on": times})
        return {"visits": sg.Related(events, on="customer", time="on")}

    model = train(rows, related(then)).model
    return sg.features(model, rows[:2], related=related(then if now is None else now))


def test_bare_dates_wait_for_the_days_end_among_times_of_day_and_after_training_on_those():
    found = visited(days([*range(10), 8, 8, 9.25]))
    assert found["visits: count"].tolist() == [9, 3]
    assert found["visits: days since the last"].round(3).tolist() == [1.5, 0.25]
    assert visited(days(np.arange(13) / 1.3), days(range(10)))["visits: count"].tolist() == [9, 0]
    assert visited(days(np.arange(13) / 4 + 7))["visits: count"].tolist() == [10, 1]


def test_a_tie_in_nanoseconds_stays_one_in_text():
    times = ["2024-01-10 11:00:00"] * 9 + ["2024-01-10 12:00:00.000000600"] * 2
    assert visited(times)["visits: count"].tolist() == [9, 0]


@pytest.mark.parametrize("groups", [None, "key"])
def test_a_target_of_noise_is_expected_to_be_guessed_by_chance(groups, monkeypatch):
    """A few of this many columns fit the noise well, in the rows that chose them."""
    monkeypatch.setattr("secondguess.related.search._MOST_KEPT", 12)
    random, units = np.random.default_rng(0), np.arange(400)
    noise = pd.DataFrame(random.normal(size=(400, 500)).round(2)).add_prefix("x")
    rows = pd.DataFrame({"key": units, "buys": random.permutation(units % 2)})
    if groups:
        rows = pd.concat([rows] * 3, ignore_index=True).assign(visit=random.normal(size=1200))
    related = {"other": sg.Related(noise.assign(key=units), on="key")}
    assert train(rows, related, time=None, groups=groups).scores["auc"] < 0.56


def test_where_entities_share_events_only_later_rows_are_scored():
    rows, related = shop()
    calls = pd.DataFrame({"region": np.arange(240) % 4, "at": days(np.arange(240))})
    related = {"payments": related["payments"], "calls": sg.Related(calls, "region", time="at")}
    periods = train(rows.assign(region=rows["customer"] % 4), related).periods
    assert periods["start"].tolist() == ["2024-06-19", "2024-07-29"]
    assert periods["rows"].tolist() == [160, 160]
    assert trained().periods["rows"].tolist() == [80, 80]


def test_keys_match_whatever_their_types_and_no_row_is_lost_or_doubled():
    rows = latest().astype({"customer": float})
    rows.loc[0, "customer"], rows.index = np.nan, rows.index[::-1]
    respelled = {
        "payments": PAYMENTS.astype({"customer": str}),
        "customers": pd.concat([CUSTOMERS, CUSTOMERS[:5]]).astype({"id": float}),
    }
    found, expected = (
        sg.features(trained().model, x, related=shop(**changed)[1])[names(trained())]
        for x, changed in [(rows, respelled), (latest(), {})]
    )
    assert found.index.equals(rows.index) and found.iloc[0].isna().all()
    pd.testing.assert_frame_equal(found[1:].set_axis(expected.index[1:]), expected[1:])


def test_long_keys_keep_their_last_digits(tmp_path):
    rows, others = tables(20)
    long = 2**60
    rows.assign(customer=rows["customer"] + long).to_csv(file := tmp_path / "r.csv", index=False)
    payments = others["payments"].assign(customer=others["payments"]["customer"] + long)
    related = {"payments": sg.Related(payments, on="customer", time="paid at")}
    model = train(file, related).model
    pairs = rows.reset_index().merge(others["payments"]).query("`paid at` < `as of`")
    expected = np.bincount(pairs["index"], minlength=len(rows)).tolist()
    for X in (file, pd.read_csv(file)):
        assert sg.features(model, X, related=related)["payments: count"].tolist() == expected


def test_a_key_and_a_time_may_be_a_related_frames_index():
    rows, others = latest(), tables()[1]
    indexed = {"payments": others["payments"].set_index(["customer", "paid at"])}
    indexed["customers"] = others["customers"].set_index("id")
    found, expected = (
        sg.features(trained().model, rows, related=shop(**x)[1]) for x in (indexed, {})
    )
    pd.testing.assert_frame_equal(found, expected)


def test_a_later_batch_of_a_database_may_have_letters_in_its_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("secondguess.io.databases.reading.CELLS_AT_ONCE", 40)
    with closing(sqlite3.connect(file := tmp_path / "shop.db")) as database, database:
        database.execute("create table visits (customer)")
        keys = [*range(10), *range(10), *(f"C{x}" for x in range(10))]
        database.executemany("insert into visits values (?)", zip(keys))
    rows = pd.DataFrame({"customer": list(map(str, keys[10:])), "buys": ["a", "b"] * 10})
    related = {"visits": sg.Related(file, on="customer")}
    found = sg.features(train(rows, related, time=None).model, rows, related=related)
    assert found["visits: count"].tolist() == [2] * 10 + [1] * 10


def with_times(form, kind, **options):
    dates = PAYMENTS["paid at"].dt.strftime(form).astype(kind)
    return sg.Related(PAYMENTS[["customer", "amount"]].assign(date=dates), "customer", **options)


@pytest.mark.parametrize(
    ("link", "options", "message"),
    [
        (sg.Related(PAYMENTS, on="customer"), {}, "several rows for a key.*time='paid at'"),
        (sg.Related(PAYMENTS, time="paid at"), {}, "needs its key.*'customer'"),
        (sg.Related(PAYMENTS, on="custmer", time="paid at"), {}, "'custmer'.*'customer'"),
        (sg.Related(PAYMENTS, "customer", time="paid at"), {"time": None}, "--time.*'as of'"),
        (sg.Related(PAYMENTS, "customer", time="shop"), {}, "holds text"),
        (sg.Related(PAYMENTS, "customer", time="paid at"), {"sample": 50}, "Leave out --sample"),
        (with_times("%Y%m%d", int), {}, "times in 'date'"),
        (with_times("1700%H%M%S", int), {}, "times in 'date'"),
        (with_times("%Y-%m", str, time="date"), {}, "holds months"),
        (sg.Related(CUSTOMERS, {"customer": "plan"}), {}, "No row has a match"),
        (sg.Related(CUSTOMERS, {"buys": "plan"}), {}, "is the target"),
        (
            sg.Related(
                PAYMENTS.assign(at=PAYMENTS["paid at"].dt.tz_localize("Asia/Tokyo")),
                "customer",
                time="at",
            ),
            {},
            "has a time zone, but",
        ),
    ],
)
def test_a_doubtful_link_is_refused(link, options, message):
    with pytest.raises((sg.OptionError, sg.DataError), match=message):
        train(shop()[0], {"other": link}, **options)


def test_rows_of_one_time_are_split_at_random():
    rows, related = latest(), shop()[1]
    training = train(rows, related)
    assert training.periods is None and training.scores["auc"] > 0.85
    assert sg.predict(training.model, rows[:0], related=related).empty
    compared = sg.compare("logistic", rows, "buys", related=related, time="as of", cv=2)
    assert compared.to_frame()["accuracy"].mean() > 0.75


def test_columns_of_any_type_are_summarised_or_passed_over(caplog):
    rows, others = tables(20)
    payments = others["payments"].assign(none=None, endless=np.inf, huge=1e300)
    payments["is large"], payments["took"] = payments["amount"] > 20, pd.Timedelta(hours=1)
    related = {"payments": sg.Related(payments, on="customer", time="paid at")}
    model = train(rows, related).model
    sg.predict(model, {"customer": 1, "as of": None, "age": 30}, related=related)
    assert "1 row with no 'as of'" in caplog.text


def test_rows_that_were_always_known_need_no_time():
    rows, others = tables(20)
    related = {"payments": sg.Related(others["payments"], on="customer", time=False)}
    found = sg.features(train(rows, related).model, rows, related=related)
    counts = rows["customer"].map(others["payments"]["customer"].value_counts()).fillna(0)
    assert found["payments: count"].tolist() == counts.tolist()


def test_the_main_tables_own_history_gives_only_targets_that_were_known(caplog):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"customer": np.tile(range(30), 10), "as of": days(np.arange(300) // 30)})
    rows = rows.assign(buys=random.integers(0, 2, 300), refund=random.normal(size=300))
    related = {"history": sg.Related(rows, on="customer")}
    training = train(rows, related, gap="3d", drop="refund")
    assert not any("refund" in name or "same" in name for name in names(training))
    found = sg.features(training.model, rows, related=related)[
        "history: last buys up to 3 days ago"
    ]
    pd.testing.assert_series_equal(found, rows["buys"].shift(90), check_names=False)
    related = {"history": sg.Related(rows.drop(columns="refund"), on="customer", time="as of")}
    wide = rows.assign(a=rows["refund"], b=rows["refund"] ** 2)
    model = train(wide, related, gap="3d").model
    assert sg.features(model, wide, related=related)["history: last buys up to 3 days ago"].equals(
        found
    )


@pytest.mark.parametrize("time", ["as of", "date", False])
def test_a_history_is_known_by_its_rows_and_all_its_outcomes_wait_for_the_gap(time):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"customer": np.tile(range(30), 10), "as of": days(np.arange(300) // 30)})
    whole = X.assign(bought=random.integers(0, 2, 300), spent=random.normal(size=300))
    whole = whole.rename(columns={"as of": time or "as of"})
    related = {"history": sg.Related(whole, on="customer", time=time)}
    y = np.where(whole["bought"], "yes", "no")
    training = sg.train(X, y, related=related, time="as of", gap="3d", model="logistic", n_jobs=1)
    found = sg.features(training.model, X, related=related)
    if not time:
        assert not any("bought" in name for name in found)
    for name in ("bought", "spent") if time else ():
        np.testing.assert_allclose(
            found[f"history: last {name} up to 3 days ago"], whole[name].shift(90), atol=1e-6
        )


def test_a_lookups_column_that_gives_the_target_away_is_named_and_can_be_dropped(caplog):
    rows = latest()
    customers = CUSTOMERS.assign(status=np.where(rows["buys"] == "yes", "open", "closed"))
    related = {"customers": sg.Related(customers, on={"customer": "id"})}
    assert "'customers: status' may give" in str(sg.inspect(rows, "buys", related=related))
    train(rows, related, time=None)
    assert "Warning: 'customers: status' alone gives" in caplog.text
    training = train(rows, related, time=None, drop=["customer", "customers: status"])
    assert names(training) == ["customers: plan"]
    assert len(sg.predict(training.model, rows, related=related)) == len(rows)
    train(rows, related, time=None, drop="customers: statsu")
    assert "names 'customers: statsu', which is no column" in caplog.text


def test_the_model_file_holds_no_related_row_and_no_address(tmp_path):
    rows, _ = tables()
    notes = [f"private-{at // 2}" for at in range(len(PAYMENTS))]
    PAYMENTS.assign(note=notes).to_csv(file := tmp_path / "secret-place.csv", index=False)
    train(rows, shop(payments=file)[1], output=tmp_path / "model.sg")
    with ZipFile(tmp_path / "model.sg") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"paid at" in content and b"private-" not in content and b"secret-place" not in content


def test_a_plan_with_text_for_a_number_is_not_sound():
    feature = trained().model.signature_.related.features[0]
    assert feature._is_sound() and not replace(feature, window="1) --")._is_sound()


def test_the_search_goes_by_the_models_effort_and_time_limit(caplog):
    def n_tried(**options):
        rows, related = shop()
        table = Input(rows, "buys", {}, related=RelatedTables(related, 1, "as of"))
        read_featured(table, lambda y: False, time="as of", model=sg.AutoClassifier(**options))
        return int(re.findall(r"of the (\d+) tried", caplog.text)[-1])

    assert n_tried(time_limit=1e-9) == 30 < n_tried(effort="quick") < n_tried(effort="best")


def test_threads_change_nothing():
    rows, related = shop()
    other = train(rows[rows["as of"] < days(200)], related, n_jobs=2)
    assert names(other) == names(trained()) and other.scores == trained().scores


def test_compare_and_tune_score_only_rows_that_did_not_choose():
    rows, related = shop()
    options = {"related": related, "time": "as of", "cv": 2}
    compared = sg.compare("nb,logistic", rows, "buys", **options)
    tuned = sg.tune("logistic", rows, "buys", {"C": [0.1, 1]}, nested=False, **options)
    assert all("did not choose the features" in " ".join(str(x).split()) for x in (compared, tuned))
    assert sg.evaluate(tuned.best_model, rows, related=related).scores["auc"] > 0.9
    tested = sg.compare(
        "logistic", rows[:480], "buys", test=latest(), related=related, time="as of"
    )
    assert tested.to_frame()["accuracy"].mean() > 0.8
