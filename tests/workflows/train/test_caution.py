"""The headline is the figure that will hold, though the user said nothing of the rows."""

import json

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.cli.main import run

NEAREST = "knn(n_neighbors=1)"


def snapshots(horizon, months=range(8), n=300):
    """Churn is no purchase in the next ``horizon`` months, and purchases are pure chance."""
    random = np.random.default_rng(horizon)
    traits = pd.DataFrame(random.normal(size=(n, 3)), columns=["age", "income", "tenure"])
    buys = random.random((n, 20)) < 1 - 0.5 ** (1 / horizon)
    return pd.concat(
        (
            traits.assign(
                customer_id=range(n),
                month=pd.Timestamp("2023") + pd.DateOffset(months=month),
                churn=~buys[:, month : month + horizon].any(axis=1),
            )
            for month in months
        ),
        ignore_index=True,
    )


def train(table, **options):
    return sg.train(table, "churn", model=NEAREST, n_jobs=1, **options)


@pytest.mark.parametrize(("horizon", "gap"), [(1, None), (2, "59d"), (3, "89d"), (4, "120d")])
@pytest.mark.parametrize("drop", [["month"], ["month", "customer_id"]])
def test_overlapping_labels_get_their_gap(horizon, gap, drop):
    trained = train(snapshots(horizon), time="month", drop=drop)
    assert trained.model.signature_.gap == gap
    assert trained.scores["accuracy"] == pytest.approx(0.5, abs=0.06)
    assert ("--gap 0" in json.loads(trained.to_json())["finding"]) == (gap is not None)


def test_a_gap_that_is_given_stands():
    options = {"time": "month", "drop": "month"}
    assert train(snapshots(4), gap=0, **options).scores["accuracy"] > 0.56
    trained = train(snapshots(4), gap="120d", **options)
    assert trained.periods["start"][0] >= "2023-05-01"
    assert trained.scores["accuracy"] == pytest.approx(0.5, abs=0.06)


def test_a_sample_of_a_file_keeps_groups_time_and_gap(tmp_path, capsys):
    snapshots(3).to_csv(path := tmp_path / "rows.csv", index=False)
    flags = "--group customer_id --time month --gap 90d --sample 2000 --model nb --format json"
    assert run(["train", str(path), "-o", str(tmp_path / "m.sg"), *flags.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["group_column"], result["time_column"]) == ("customer_id", "month")
    assert result["gap"] == sg.load(tmp_path / "m.sg").signature_.gap == "90d"
    assert result["other_condition"]["condition"].startswith("If the same groups come back")


@pytest.mark.parametrize("workflow", ["compare", "tune"])
def test_experiments_find_the_gap_too(workflow):
    def accuracy(**gap):
        options = {"time": "month", "drop": "month", **gap}
        if workflow == "tune":
            grid = {"n_neighbors": [1]}
            return sg.tune("knn", snapshots(4), "churn", grid, **options).nested_score
        return sg.compare([NEAREST], snapshots(4), "churn", **options).to_frame()["accuracy"][0]

    assert accuracy() < 0.56 < 0.6 < accuracy(gap=0)


def test_a_correction_inherits_the_gap():
    model = train(snapshots(2), time="month", gap="60d").model
    fix = sg.correct(model, snapshots(2, range(10, 16)), effort="quick", n_jobs=1)
    assert fix.model.signature_.gap == "60d"
    # Too few times to split by are no reason to refuse a correction.
    sg.correct(model, snapshots(2, [10]), effort="quick", n_jobs=1)


def panel(seed):
    random, customer = np.random.default_rng(seed), np.repeat(np.arange(150), 4)
    cells = random.normal(size=(150, 3))[customer] + random.normal(0, 0.01, (600, 3))
    table = pd.DataFrame(cells, columns=list("abc")).assign(customer_id=customer + 1000 * seed)
    return table.assign(churn=(table["a"] + random.normal(size=150)[customer]) * 1.0)


def test_an_entity_gives_two_figures_and_the_cautious_intervals_but_the_same_model():
    trained, blind = train(panel(0)), train(panel(0), groups=False)
    new = pd.concat(map(panel, range(1, 6)))
    assert (trained.model.predict(new) == blind.model.predict(new)).all()
    low, high = trained.intervals["rmse"]
    assert blind.scores["rmse"] < low < sg.evaluate(trained.model, new).scores["rmse"] < high
    other = json.loads(trained.to_json())["other_condition"]
    assert other["scores"]["rmse"] == pytest.approx(blind.scores["rmse"])
    lows, highs = trained.model.predict_interval(new).T
    assert ((lows <= new["churn"]) & (new["churn"] <= highs)).mean() > 0.83


def drifting(n=1800):
    """The boundary turns steadily, so a model of the past is always behind."""
    random, angle = np.random.default_rng(0), np.linspace(0, 3, n)
    table = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    churn = table["a"] * np.cos(angle) + table["b"] * np.sin(angle) > 0
    return table.assign(day=pd.date_range("2020", periods=n), churn=churn).sample(
        frac=1, random_state=0
    )


def test_drift_along_a_date_is_validated_forward_unasked():
    found, given = train(drifting()), train(drifting(), time="day")
    assert found.scores == given.scores and found.model.signature_.time_column == "day"
    assert train(drifting(), time=False).periods is None
    assert train(drifting().rename(columns={"day": "date of birth"})).periods is None


def test_the_latest_period_leads_if_it_is_clearly_worse():
    trained = sg.train(drifting(), "churn", model="logistic", time="day", drop="day")
    accuracies = trained.periods["accuracy"]
    assert trained.scores["accuracy"] == pytest.approx(accuracies.iloc[-1])
    assert accuracies.iloc[-1] < accuracies.mean() - 0.05


def test_an_error_in_time_has_an_interval_around_every_period():
    random, noise = np.random.default_rng(0), np.repeat([150, 190, 120, 330, 140, 200], 200)
    table = pd.DataFrame({"x": random.normal(size=1200)})
    trained = sg.train(
        table, 1000 * table["x"] + random.normal(0, noise), model="linear", time=True
    )
    low, high = trained.intervals["rmse"]
    assert 40 < low < trained.periods["rmse"].min() < trained.periods["rmse"].max() < high < 700


def test_a_terminal_gets_a_few_metrics_and_the_report_all():
    trained = sg.train(snapshots(1, [0]), "churn", model="nb", threshold="f1")
    text, report = str(trained), trained.to_markdown()
    assert len(text.splitlines()) < 20 and "log loss" in text
    assert all(words in report and words not in text for words in ["kappa", "found so far"])
    assert len(trained.to_frame()) == len(trained.scores) > 10


def test_abstaining_counts_the_rows_of_a_group_as_less_evidence():
    random, site = np.random.default_rng(0), np.repeat(np.arange(20), 60)
    table = pd.DataFrame({"x": random.normal(size=1200)})
    table["churn"] = (table["x"] > 0) ^ (site < 2)  # All the errors are at two sites.

    def passed(**groups):
        model = sg.train(table, "churn", model="logistic", time=False, **groups).model
        return sg.predict(model, table, abstain=0.15)["abstain"].mean()

    assert passed(groups=False) == 0 and passed(groups=site) == 1
