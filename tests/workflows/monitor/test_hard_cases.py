"""Seasons, groups, texts, times of day, and scores for a part of the rows."""

import numpy as np
import pandas as pd
import pytest
from monitoring_support import later, loans
from support import SHARED, needs_shared

import secondguess as sg


def weather(n_rows, year, seed):
    random = np.random.default_rng(seed)
    days = np.sort(random.integers(365, size=n_rows))
    heat, wind = (
        10 - 10 * np.cos(days / 58) + random.normal(0, 3, n_rows),
        random.normal(size=n_rows),
    )
    is_busy = heat / 8 + wind + random.normal(size=n_rows) > 1.2
    day = pd.Timestamp(year, 1, 1) + pd.to_timedelta(days, "D")
    return pd.DataFrame({"day": day, "heat": heat, "wind": wind, "busy": is_busy})


def test_a_season_is_no_alarm_but_a_fault_within_one_is():
    model = sg.train(weather(3000, 2022, 0), "busy", model="logistic", time="day", n_jobs=1).model
    new = weather(2400, 2023, 1)
    assert not sg.monitor(model, new, time="day").alarm
    july = new[new["day"].dt.month == 7]
    found = sg.monitor(model, july)
    low, high = found.intervals["accuracy"]
    assert not found.alarm and low < model.score(july, july["busy"]) < high
    assert "same time of year" in " ".join(str(found).split())
    assert sg.monitor(model, july.assign(wind=july["wind"] + 1)).changed == ["wind"]
    assert sg.monitor(model, july.assign(heat=july["heat"] - 10)).alarm


def shops(n_shops, seed):
    random = np.random.default_rng(seed)
    shop = np.arange(n_shops).repeat(200)
    size = random.normal(size=n_shops)[shop] + random.normal(0, 0.3, len(shop))
    spend = random.lognormal(size=len(shop))
    returns = size + np.log(spend) + random.normal(size=len(shop)) > 0
    return pd.DataFrame({"shop": shop + 100 * seed, "size": size, "spend": spend, "back": returns})


def test_few_groups_hide_no_fault_and_invent_none():
    model = sg.train(shops(8, 0), "back", model="logistic", groups="shop", n_jobs=1).model
    assert not any(sg.monitor(model, shops(4, seed)).alarm for seed in range(1, 21))
    new = shops(4, 1)
    found = sg.monitor(model, new.assign(spend=new["spend"] * 100))
    assert found.alarm and found.changed == ["spend"]


def test_no_part_is_vouched_for_if_all_rows_have_shifted():
    def grid(seed):
        random = np.random.default_rng(seed)
        step = random.integers(8, size=2000)
        return pd.DataFrame({"x": step + random.normal(0, 0.2, 2000), "step": step.astype(str)})

    new = grid(1)
    model = sg.train(grid(0), "step", model="nb", n_jobs=1).model
    found = sg.monitor(model, new[["x"]] + 1)
    assert found.alarm and not found.partial_scores and "at least" in str(found)


def test_a_cost_is_never_expected_below_zero():
    model = sg.train(loans(500), "late", model="nb", costs=(5, 1), n_jobs=1).model
    assert sg.monitor(model, later(2)).intervals["cost"][0] == 0


def test_a_tuned_model_needs_no_reference():
    model = sg.tune("nb", loans(600), "late", cv=2, nested=False, n_jobs=1).best_model
    new = loans(1000, seed=1)
    found = sg.monitor(model, new).scores["accuracy"]
    assert found == pytest.approx(model.score(new, new["late"]), abs=0.05)
    assert "set" in sg.predict(model, new, coverage=0.9)


def test_a_target_of_many_classes_is_found_in_the_reference():
    labels = [f"k{x}" for x in np.arange(600) % 60]
    old = pd.DataFrame({"x": np.arange(600) % 7, "said": labels, "kind": labels})
    found = sg.monitor(None, old.drop(columns="kind"), reference=old, predicted="said")
    assert found.scores["accuracy"] == 1


def calls(words, seed):
    random = np.random.default_rng(seed)
    mood = random.integers(2, size=800)
    notes = [f"the caller was {words[x]} about order {random.integers(1e6)} today" for x in mood]
    leaves = mood + random.normal(0, 0.3, 800) > 0.5
    return pd.DataFrame({"note": notes, "age": random.normal(size=800), "leaves": leaves})


def test_other_words_in_texts_of_the_same_length_are_an_alarm():
    model = sg.train(calls(["happy", "angry"], 0), "leaves", model="logistic", n_jobs=1).model
    assert sg.monitor(model, calls(["happy", "angry"], 1)).scores
    found = sg.monitor(model, calls(["merry", "cross"], 1))
    assert found.alarm and found.changed == ["note"] and "0.0% of texts have" in str(found)


def test_a_change_in_the_length_of_texts_is_called_that():
    model = sg.train(calls(["happy", "angry"], 0), "leaves", model="logistic", n_jobs=1).model
    found = sg.monitor(model, calls(["happy", "angry"], 1).assign(note="no note was made"))
    assert "its length in characters differs" in str(found)
    assert found.to_frame()["kind"].tolist() == ["distribution"]


def test_later_dates_are_vouched_for_unless_they_lose_their_times():
    def visits(year):
        random = np.random.default_rng(year)
        at = pd.Timestamp(year, 1, 1) + pd.to_timedelta(random.integers(7000, size=1000), "h")
        return pd.DataFrame({"at": at, "buys": (at.hour > 12) ^ (random.random(1000) < 0.05)})

    model, new = sg.train(visits(2022), "buys", model="c45", n_jobs=1).model, visits(2023)
    assert sg.monitor(model, new).scores["accuracy"] == pytest.approx(0.95, abs=0.03)
    found = sg.monitor(model, new.assign(at=new["at"].dt.floor("D")))
    assert found.alarm and "times of day" in found.to_frame()["detail"][0]


@needs_shared
def test_a_correlation_that_only_the_synthetic_rows_have_is_not_lost():
    wages = pd.read_csv(SHARED / "data/practice/numbers/wages.csv.gz").sample(
        frac=1, random_state=6
    )
    model = sg.train(wages[:4000], "target", model="linear", groups=False, time=False).model
    assert model.profile_.stray_share > 0.5 and not sg.monitor(model, wages[4000:8000]).changed
