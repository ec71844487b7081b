import json

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.cli.main import run
from secondguess.core.scoring.metrics import Predictions
from secondguess.evaluation.split_checks.drift import find_drift
from secondguess.evaluation.split_checks.probe import find_fall
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples
from secondguess.table.schema import Column


def plain(n_rows=800):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=list("abc"))
    return frame.assign(y=frame["a"] + random.normal(0, 0.5, n_rows) > 0)


def panel():
    random, customer = np.random.default_rng(0), np.repeat(np.arange(100), 8)
    frame = plain(100).iloc[customer].reset_index(drop=True)
    frame["y"] ^= (random.random(100) < 0.25)[customer]
    return frame.assign(c=random.normal(size=800), customer=random.permutation(100)[customer])


def drifting():
    frame = plain()
    return frame.assign(y=frame["y"] ^ (frame.index >= 600))


DAYS = pd.date_range("2020-01-01", periods=800)
SHUFFLED = np.random.default_rng(1).permutation(800)


def flags(frame):
    return [warning.flag for warning in sg.inspect(frame, "y")._split_warnings]


@pytest.mark.parametrize(
    ("frame", "flag"),
    [
        (panel(), "--group customer"),
        (panel().astype({"customer": str}).iloc[SHUFFLED], "--group customer"),
        (drifting(), "--in-order"),
        (drifting().assign(id=range(800)), "--in-order"),
        (drifting().assign(day=DAYS).iloc[SHUFFLED], "--time day"),
        (drifting().assign(day=DAYS.astype(str)).iloc[SHUFFLED], "--time day"),
        (drifting().assign(year=2000 + np.arange(800) // 100), "--time year"),
    ],
)
def test_the_flag_is_named(frame, flag):
    assert flags(frame) == [flag]


@pytest.mark.parametrize(
    "frame",
    [
        plain(),
        plain().sort_values("y"),
        plain().sort_values("a"),
        plain().assign(day=DAYS),
        plain().assign(a=lambda t: (t["a"] * 20).round()),
        plain().assign(kind=SHUFFLED % 12, y=SHUFFLED % 12 % 2).astype({"kind": str}),
    ],
    ids=["plain", "by class", "by feature", "steady dates", "whole numbers", "useful category"],
)
def test_no_warning_without_cause(frame):
    assert flags(frame) == []


def test_train_and_inspect_report_the_same(tmp_path, capsys):
    panel().to_csv(path := tmp_path / "panel.csv", index=False)
    reports = []
    for command in [["inspect"], ["train", "--model", "nb", "-o", str(tmp_path / "model.sg")]]:
        run([*command, str(path), "--target", "y", "--format", "json"])
        reports.append(json.loads(capsys.readouterr().out)["split_warnings"])
    assert reports[0] == reports[1]
    assert reports[0][0]["shuffled"] > 0.9 and reports[0][0]["with_flag"] < 0.75


def test_a_flag_ends_the_warning(caplog):
    sg.train(panel(), "y", model="nb", groups="customer")
    assert "Warning" not in caplog.text
    sg.train(panel(), "y", model="nb")
    assert "small forest" in caplog.text and "alone gives" not in caplog.text


@pytest.mark.filterwarnings("error")
def test_the_largest_numbers_do_not_overflow():
    extremes = np.r_[[1.7e308, -1.7e308, 1.7e308] * 100]
    table = pd.DataFrame({"x": extremes, "year": np.sort(extremes), "y": list("ab") * 150})
    assert "median 1.7e+308" in " ".join(str(sg.inspect(table, "y")).split())


def test_a_column_that_may_be_a_feature_only_gets_a_warning():
    frame = panel()[lambda rows: rows["customer"] < 40]
    assert "with a new 'customer'" in str(sg.train(frame, "y", model="nb"))
    sizes = frame.assign(size=frame["customer"] ** 2).drop(columns="customer")
    uneven = frame[(frame["customer"] < 10) | (frame.index % 8 < 2)]
    uneven = pd.concat([uneven, uneven.assign(c=-uneven["c"])])
    districts = uneven.assign(district=uneven["customer"].astype(str)).drop(columns="customer")
    for table in (sizes, districts):
        assert "too hopeful" in sg.train(table, "y", model="nb")._document().finding


def test_a_lower_bar_for_a_fall_does_not_let_chance_pass():
    def right_on(n_right, n_rows):
        truth = np.arange(n_rows, dtype=np.int32) % 3
        predicted = np.where(np.arange(n_rows) < n_right, truth, (truth + 1) % 3)
        return Predictions(truth, predicted, np.eye(3)[predicted], np.ones(n_rows))

    # A fall of 4 points is 2.1 standard errors on 900 rows, and 6.7 on 9,000.
    assert not find_fall(right_on(738, 900), right_on(702, 900), 0.05, 1 / 3)
    assert find_fall(right_on(7380, 9000), right_on(7020, 9000), 0.05, 1 / 3)
    assert not find_fall(right_on(7380, 9000), right_on(7020, 9000), 0.05)


def test_the_luck_of_sparse_claims_is_no_drift():
    random = np.random.default_rng(30)
    X, y = encode(random.normal(size=(12_000, 2))), random.poisson(0.05, 12_000) * 1.0
    assert find_drift(Examples(X, Column("claims"), y, np.ones(len(y))), True) is None
    y[9000:] = random.poisson(0.2, 3000)
    assert find_drift(Examples(X, Column("claims"), y, np.ones(len(y))), True)
