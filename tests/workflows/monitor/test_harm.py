"""Faults are planted in some rows, and the harm is compared with that of undoing them exactly."""

import logging
from functools import cache

import numpy as np
import pandas as pd
import pytest

import secondguess as sg


def policies(n_rows, seed):
    random = np.random.default_rng(seed)
    wealth = random.normal(size=n_rows)
    return pd.DataFrame(
        {
            "value": np.exp(3 + 0.45 * wealth + 0.2 * random.normal(size=n_rows)),
            "rooms": wealth + 0.3 * random.normal(size=n_rows),
            "claims": random.poisson(1.5, n_rows),
            "age": random.integers(20, 70, n_rows),
            "rate": random.choice([0.1, 0.3, 1 / 3, 0.7], n_rows),
            "trend": random.normal(size=n_rows).round(1),
            "cover": random.choice(["fire", "flood", "theft", "all"], n_rows),
            "office": random.choice([f"office {x}" for x in range(30)], n_rows),
        }
    )


@cache
def model_of(task):
    X = policies(3000, 0)
    cost = X.eval("value / 8 + rooms / 2 + 0.7 * claims + age / 20 + rate + trend")
    cost += 2 * (X["cover"] == "fire") + X["office"].str[7:].astype(int) % 3
    cost += np.random.default_rng(0).normal(0, 0.5, len(X))
    y, name = (cost, "linear") if task == "numbers" else (cost > 8, "logistic")
    return sg.train(X.assign(y=y), "y", model=name, n_jobs=1).model


def true_harm(task, clean, faulty):
    model = model_of(task)
    before, after = (
        model.predict(x) if task == "numbers" else model.predict_proba(x)[:, 1]
        for x in (clean, faulty)
    )
    return np.mean((after - before) ** 2) / before.var()


def planted(rows, column, share, fault):
    is_hit = np.random.default_rng(2).random(len(rows)) < share
    cells = fault(rows[column]) if callable(fault) else fault
    return rows.assign(**{column: rows[column].mask(is_hit, cells)})


FAULTS = {
    "zeros": ("value", 0.04, 0, "are 0,"),
    "999": ("value", 0.01, 999, "are 999,"),
    "-1 for a count": ("claims", 0.04, -1, "are -1,"),
    "more zeros": ("claims", 0.25, 0, "are 0,"),
    "a usual value": ("age", 0.05, 30, "are 30,"),
    "two sentinels": ("age", 0.06, lambda x: x % 2 * 999, "are 0 or 999,"),
    "cents": ("value", 0.04, lambda x: x * 100, "100 times"),
    "hundreds": ("value", 0.04, lambda x: x / 100, "1/100"),
    "months": ("age", 0.04, lambda x: x * 12, "times as large"),
    "percent": ("trend", 0.05, lambda x: x * 100, "100 times"),
    "missing": ("trend", 0.05, np.nan, "missing"),
    "missing zeros": ("claims", 1, lambda x: x.replace(0, np.nan), "in place of 0"),
    "another code": ("claims", 1, lambda x: x.replace(1, 9), "in place of 1"),
    "new category": ("office", 0.04, "closed", "'closed'"),
    "other category": ("cover", 0.12, "fire", "'fire'"),
    "renamed": ("cover", 0.3, lambda x: x.replace("fire", "blaze"), "'blaze', in place of 'fire'"),
    "zeros in a drift": ("value", 1, lambda x: 1.2 * x * (x.index % 25 > 0), "are 0,"),
    "drift": ("trend", 1, lambda x: x + 0.5, "most values"),
    "cap": ("age", 1, lambda x: x.clip(0, 60), "60"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("task", "has_rows"), [("classes", False), ("numbers", True)])
def test_harm_is_what_undoing_the_fault_shows_and_its_values_are_named(task, has_rows, fault):
    column, share, value, words = FAULTS[fault]
    clean = policies(3000, 1)
    faulty = planted(clean, column, share, value)
    found = sg.monitor(model_of(task), faulty, reference=policies(3000, 3) if has_rows else None)
    assert found.changed == [column]
    change = found.to_frame().iloc[0]
    # Few of the rows that a fault strikes lie near a boundary between classes, so chance is larger.
    tolerance = 0.35 if task == "numbers" else 0.5
    assert change["harm"] == pytest.approx(true_harm(task, clean, faulty), rel=tolerance)
    assert words in change["detail"]


def test_ages_that_are_all_one_more_are_not_taken_for_a_sentinel():
    for seed in range(1, 6):
        found = sg.monitor(model_of("classes"), policies(400, seed).eval("age = age + 1"))
        assert found.to_frame()["harm"].sum() < 0.005


def test_ranges_that_look_the_same_are_not_given():
    thinned = policies(8000, 1).query("age != 45 and age != 46 and age != 47")
    detail = sg.monitor(model_of("classes"), thinned).to_frame()["detail"][0]
    assert "most values" not in detail and "% of values are" in detail


def test_a_sentinel_is_found_among_dates_that_moved_on():
    def rows(start):
        days = pd.Series(pd.date_range(start, periods=1000))
        return pd.DataFrame({"day": days, "risk": np.linspace(0.2, 0.8, 1000)})

    new = planted(rows("2023-01-01"), "day", 0.04, pd.Timestamp("1970-01-01"))
    found = sg.monitor(None, new, reference=rows("2020-01-01"), probabilities="risk")
    assert "are 1970-01-01," in found.to_frame()["detail"][0]


def in_single_precision(rows):
    return rows.astype(dict.fromkeys(["value", "rooms", "claims", "rate", "trend"], np.float32))


@pytest.mark.parametrize("side", ["new", "reference", "half", "file"])
def test_single_precision_is_no_change(side, tmp_path, caplog):
    new, model = policies(2000, 1), model_of("classes")
    single = in_single_precision(new)
    reference = in_single_precision(policies(2000, 3)) if side == "reference" else None
    single.to_csv(path := tmp_path / "new.csv", index=False)
    half = pd.concat([single[:1000], new[1000:]])
    new = {"new": single, "reference": new, "half": half, "file": path}[side]
    with caplog.at_level(logging.INFO, "secondguess"):
        found = sg.monitor(model, new, reference=reference)
        sg.predict(model, new)
    assert (found.changed, found.alarm) == ([], False)
    assert "not as in training" not in caplog.text


def test_a_change_beyond_single_precision_is_seen_where_the_data_lie_there():
    def rows(seed, most):
        codes = np.random.default_rng(seed).integers(0, most, 1000)
        return pd.DataFrame({"code": 2.0**33 + codes, "risk": codes / 50})

    found = sg.monitor(None, rows(1, 1), reference=rows(0, 50), probabilities="risk")
    assert found.changed == ["code"]


def test_fewer_zeros_are_not_taken_for_another_unit():
    def rows(seed, share, size):
        random = np.random.default_rng(seed)
        gain = random.lognormal(size, 1, 4000) * (random.random(4000) < share)
        return pd.DataFrame({"gain": gain, "risk": np.where(gain > 0, 0.9, 0.1)})

    old = rows(0, 0.05, 8)
    found = sg.monitor(None, rows(1, 0.15, 8.5), reference=old, probabilities="risk").to_frame()
    assert found["kind"][0] == "distribution"
    assert found["harm"][0] == pytest.approx(0.1 * 0.8**2 / old["risk"].var(), rel=0.2)
