from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, QuantileRegressor

import secondguess as sg


def flats(n_rows, seed, noise=30):
    """The errors grow with ``area``, and ``door`` does not matter."""
    random = np.random.default_rng(seed)
    area, age, door = random.uniform(20, 120, n_rows), *random.normal(30, 10, (2, n_rows))
    rent = 10 * area - 8 * age + noise * (area / 50) ** 2 * random.normal(size=n_rows)
    return pd.DataFrame({"area": area, "age": age, "door": door, "rent": rent})


@cache
def rent_model(noise=30):
    return sg.train(flats(2000, 0, noise), "rent", model="linear", n_jobs=1).model


def answered(table):
    return table.assign(guess=rent_model().predict(table))[["guess", *table]]


OLD, LATER = flats(1000, 1), flats(1000, 2)
NEW = LATER.drop(columns="rent")


def test_unchanged_rows_get_their_true_errors():
    found, true = sg.monitor(rent_model(), NEW, time=True), sg.evaluate(rent_model(), LATER).scores
    assert not found.alarm and list(found.scores) == ["rmse", "mae"]
    for name, (low, high) in found.intervals.items():
        assert 0.8 * true[name] < low < true[name] < high < 1.2 * true[name]
    assert found.periods["rmse"].notna().all()


def test_changes_rank_by_their_harm(caplog):
    broken = NEW.assign(door=NEW["door"] + 20, age=NEW["age"] + 10, area=NEW["area"] * 10)
    found = sg.monitor(rent_model(), broken)
    assert found.alarm and found.changed == ["area", "age", "door"] and not found.scores
    # Ten years are worth 80, and the answers' variance is 100 * 100**2 / 12 + 80**2.
    assert found.to_frame()["harm"][1] == pytest.approx(80**2 / 89_733, rel=0.25)
    assert not sg.monitor(rent_model(), NEW.assign(door=broken["door"])).alarm
    sg.predict(rent_model(), broken)
    assert "'area' is not as in training: its values are about 10 times" in caplog.text


def test_an_accurate_model_alarms_sooner():
    shifted = flats(4000, 3).assign(age=lambda x: x["age"] + 2)
    assert not sg.monitor(rent_model(60), shifted).alarm
    assert sg.monitor(rent_model(2), shifted).alarm


def test_one_wild_answer_forbids_an_estimate():
    found = sg.monitor(rent_model(), NEW.assign(area=NEW["area"].mask(NEW.index == 0, 1e4)))
    assert not found.scores and "far outside" in str(found)


def test_answers_of_zero_are_scored():
    table = flats(1500, 0).assign(rent=lambda x: x["rent"] * (x["area"] > 100))
    trained = sg.train(table, "rent", model="knn", n_jobs=1)
    expected = pytest.approx(trained.scores["mae"], rel=0.001)  # The profile's targets are rounded.
    assert sg.monitor(trained.model, NEW).scores["mae"] == expected


def test_predictions_made_elsewhere():
    old, new = answered(OLD), answered(NEW)
    true = np.sqrt(((old["guess"] - old["rent"]) ** 2).mean())

    def watch(rows, reference=old):
        return sg.monitor(None, rows, reference=reference, predicted="guess")

    def in_dollars(rows):
        return rows.assign(guess=rows["guess"].map("${:,.2f}".format).str.replace("$-", "-$"))

    assert watch(new).scores["rmse"] == pytest.approx(true)
    assert watch(in_dollars(new), in_dollars(old)).scores["rmse"] == pytest.approx(true, rel=1e-3)
    gappy = old.assign(guess=old["guess"].mask(old.index < 20))
    assert watch(new, gappy).scores["rmse"] == pytest.approx(true, rel=0.05)
    assert watch(new.assign(guess=old["guess"].mean())).alarm
    broken = answered(NEW.assign(age=NEW["age"] * 12, door=0.0))
    assert watch(broken).changed[0] == watch(broken, old.drop(columns="rent")).changed[0] == "age"


def test_another_librarys_regressor_is_not_vouched_for_by_its_training_rows():
    noisy, unseen = flats(1000, 4, noise=100), flats(1000, 5, noise=100)
    forest = RandomForestRegressor(20, random_state=0).fit(noisy[list(NEW)], noisy["rent"])
    assert "learned by heart" in str(sg.monitor(forest, NEW, reference=noisy))
    assert sg.monitor(forest, NEW, reference=unseen).scores


def test_a_model_that_cannot_take_the_rows_is_named():
    model = LinearRegression().fit(NEW, LATER["rent"])
    with pytest.raises(sg.DataError, match="LinearRegression cannot predict"):
        sg.monitor(model, NEW, reference=NEW.assign(age="old"))


def test_picked_rows_give_a_fair_error_and_favour_the_risky():
    misses = (rent_model().predict(NEW) - LATER["rent"]).abs()
    picks = [
        sg.monitor(rent_model(), NEW, to_label=200, random_state=seed).to_label for seed in range(8)
    ]
    errors = [np.average(misses[x.index], weights=x["secondguess_weight"]) for x in picks]
    assert np.mean(errors) == pytest.approx(misses.mean(), rel=0.06)
    assert picks[0]["area"].mean() > NEW["area"].mean() + 10 and picks[0]["rent"].isna().all()


def test_costs_are_refused():
    with pytest.raises(sg.OptionError, match="--costs is for classes"):
        sg.monitor(rent_model(), NEW, costs=(5, 1))


def test_another_librarys_loss_leads():
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(NEW[:200], LATER["rent"][:200])
    assert next(iter(sg.monitor(model, NEW, "rent", reference=OLD).scores)) == "pinball_loss"
