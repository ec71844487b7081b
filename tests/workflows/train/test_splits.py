import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import secondguess as sg
from secondguess.io.parts import Part
from secondguess.io.sampling import KeyedParts, sample_parts
from secondguess.workflows.train import table_parts

NEAREST = "knn(n_neighbors=1)"


@pytest.fixture
def grouped():
    random, who = np.random.default_rng(0), np.repeat(np.arange(150), 4)
    cells = random.normal(size=(150, 3))[who] + random.normal(0, 0.01, (600, 3))
    return pd.DataFrame(cells, columns=list("abc")).assign(who=[f"p{n}" for n in who], y=who % 2)


@pytest.fixture
def flipping():
    x = np.random.default_rng(0).normal(size=600)
    days = pd.date_range("2020-01-01", periods=600)
    return pd.DataFrame({"x": x, "day": days, "y": (x > 0) ^ (np.arange(600) >= 500)})


@pytest.mark.parametrize("more", [{}, {"sample": 500}, {"drop": "who"}, {"threshold": "f1"}])
def test_groups(grouped, more):
    trained = sg.train(grouped, "y", model=NEAREST, groups="who", **more)
    assert trained.scores["accuracy"] < 0.62
    assert trained.model.signature_.group_column == "who"
    assert len(trained.model.predict(grouped[list("abc")])) == 600


@pytest.mark.parametrize("more", [{}, {"sample": 600}])
def test_periods_show_decay(flipping, more):
    shuffled = flipping.sample(frac=1, random_state=0)
    trained = sg.train(shuffled, "y", model="logistic", time="day", drop="day", **more)
    periods = trained.periods
    assert periods["rows"].tolist() == [100] * 5
    assert (periods["start"][0], periods["end"][4]) == ("2020-04-10", "2021-08-22")
    assert periods["accuracy"][:4].min() > 0.9 and periods["accuracy"][4] < 0.1
    assert str(trained).startswith("Warning: the data change over time")
    assert (trained.model.signature_.time_column, trained.model.n_features_in_) == ("day", 1)


def drifting(flipped, shares):
    """Six periods. In each, so many of the classes are flipped, and so many are true."""
    random = np.random.default_rng(0)
    y = random.random(6000) < np.repeat(shares, 1000)
    return pd.DataFrame({"x": y ^ (random.random(6000) < np.repeat(flipped, 1000)), "y": y})


@pytest.mark.parametrize(
    ("flipped", "shares", "told"),
    [
        ([0.2] * 6, [0.5] * 6, None),
        ([0.2] * 6, [0.03] * 6, None),
        ([0.2, 0.2, 0.28, 0.29, 0.3, 0.31], [0.5] * 6, "in the first"),
        ([0.2] * 5 + [0.4], [0.5] * 6, "before it"),
        ([0.0] * 6, [0.05] * 5 + [0.15], "the share of True is 1"),
    ],
)
def test_decay_is_told_before_the_score(flipped, shares, told):
    report = json.loads(sg.train(drifting(flipped, shares), "y", model="nb", time=True).to_json())
    assert report["finding"].startswith("Warning: the data change") == bool(told)
    assert told in report["decay"] if told else report["decay"] is None


def test_columns_with_integer_names(grouped):
    numbers = {name: 10 * i for i, name in enumerate(["who", "a", "b", "c", "y"])}
    numbered = grouped.rename(columns=numbers)
    for more in [{}, {"sample": 500}]:
        for option, name in [("groups", "who"), ("time", "a")]:
            by_name = sg.train(grouped, "y", model="nb", **{option: name}, **more)
            by_number = sg.train(numbered, 40, model="nb", **{option: numbers[name]}, **more)
            assert by_number.scores == by_name.scores
            of_names = sg.evaluate(by_name.model, grouped, by="b")
            of_numbers = sg.evaluate(by_number.model, numbered, by=20)
            assert of_numbers.intervals == of_names.intervals
            assert of_numbers.by.iloc[:, 1:].equals(of_names.by.iloc[:, 1:])


def test_a_threshold_in_time_order(flipping):
    trained = sg.train(flipping[:500], "y", model="logistic", time=True, threshold="f1")
    assert trained.scores["f1"] > 0.9 and "Warning" not in str(trained)


def test_a_large_file_is_counted_whole_without_its_group_column(grouped, tmp_path, monkeypatch):
    grouped.to_csv(path := tmp_path / "large.csv", index=False)
    whole = sg.train(path, "y", model="nb", groups="who")
    monkeypatch.setattr(table_parts, "LARGE_BYTES", 10)
    counted = sg.train(path, "y", model="nb", groups="who")
    np.testing.assert_allclose(
        counted.model.predict_proba(grouped), whole.model.predict_proba(grouped)
    )
    assert len(np.unique(counted._splits.examples.groups)) == 150


def test_a_group_is_the_same_in_every_part():
    parts = [
        Part(position, pd.DataFrame({"x": [1.0, 2.0], "who": who}), pd.Series([0, 1]))
        for position, who in enumerate([[7, 8], ["8", "x"], [7.0, np.nan]])
    ]
    groups = sample_parts(KeyedParts(parts, "who", None, None, ())).examples.groups
    assert pd.factorize(groups)[0].tolist() == [0, 1, 1, 2, 0, 3]
    for time, wanted in [(True, range(6)), ([5, 4, 3, 2, 1, 0], range(5, -1, -1))]:
        plain = [part._replace(X=part.X[["x"]]) for part in parts]
        assert sample_parts(
            KeyedParts(plain, None, time, None, ())
        ).examples.times.tolist() == list(wanted)


@pytest.mark.parametrize("option", ["groups", "time"])
def test_the_target_cannot_split_the_rows(grouped, option):
    with pytest.raises(sg.OptionError, match="'y' is the target"):
        sg.train(grouped, "y", model="nb", **{option: "y"})


def test_one_group_cannot_be_scored(grouped):
    with pytest.raises(sg.DataError, match="same group"):
        sg.train(grouped.assign(who="all"), "y", model="nb", groups="who")


def test_tune_passes_groups_inward(grouped):
    stacking = sg.StackingClassifier([sg.KNNClassifier(n_neighbors=1)])
    tuned = sg.tune(stacking, grouped, "y", options={"cv": [3]}, groups="who", nested=False)
    assert tuned.best_model.signature_.group_column == "who"
    assert tuned.best_model.estimator_.member_scores_[0] < 0.62


RUNS = {
    "train": lambda table, **keys: sg.train(table, "y", model=NEAREST, **keys),
    "compare": lambda table, **keys: sg.compare([NEAREST], table, "y", cv=5, **keys),
    "tune": lambda table, **keys: sg.tune("knn", table, "y", {"n_neighbors": [1]}, **keys),
}


@pytest.mark.parametrize("name", RUNS)
def test_groups_that_are_found_give_the_headline(name, grouped):
    result = json.loads(RUNS[name](grouped).to_json())
    [warning] = result["split_warnings"]
    assert warning["shuffled"] > 0.9 and warning["with_flag"] < 0.65
    assert first_percentage(result["finding"]) < 65
    assert "as with --group who" in " ".join([result["finding"], *result["notes"]])
    assert first_percentage(str(RUNS[name](grouped, groups=False))) > 90


def first_percentage(text):
    return float(re.search(r"([\d.]+)%", text)[1])


@pytest.mark.parametrize("name", RUNS)
def test_each_period_is_printed_with_its_score(name, flipping):
    lines = str(RUNS[name](flipping, time="day", drop="day")).splitlines()
    periods = [line for line in lines if re.match(r"202\S+ to 202", line)]
    accuracies = [float(re.findall(r"([\d.]+)%", line)[-1]) for line in periods]
    assert len(periods) == 5 and min(accuracies[:4]) > 90 and accuracies[4] < 10


def test_tunes_interval_is_students_on_the_folds(flipping):
    tuned = RUNS["tune"](flipping, time="day", drop="day")
    scores = tuned.periods["nested"]
    low, high = stats.t.interval(0.95, 4, scores.mean(), scores.std() * np.sqrt(1 + 1 / 5))
    assert tuned.nested_interval == pytest.approx((max(low, 0), min(high, 1)))


def test_folds_that_all_agree_still_leave_doubt(flipping):
    tuned = RUNS["tune"](flipping[flipping["x"].abs() > 1][:60], drop="day")
    assert tuned.nested_score == 1 and 0.85 < tuned.nested_interval[0] < 0.95


@pytest.mark.parametrize("n_groups, n_folds", [(3, 3), (15, 10), (50, 5)])
def test_few_groups_get_more_folds(grouped, n_groups, n_folds):
    trained = sg.train(grouped, "y", model="nb", drop="who", groups=np.arange(600) % n_groups)
    assert len(trained._splits.folds) == n_folds


def test_rows_are_ranked_within_their_period():
    # The class grows commoner, so later models say more of it, though no column tells rows apart.
    random = np.random.default_rng(0)
    y = random.random(6000) < np.linspace(0, 1, 6000)
    trained = sg.train(pd.DataFrame({"x": random.normal(size=6000)}), y, model="nb", time=True)
    assert roc_auc_score(y[1000:], trained._held_out.probabilities[:, 1]) > 0.7
    low, high = trained.intervals["auc"]
    assert 0.35 < low < 0.5 < high < 0.65
    assert trained.lift["lift"].to_numpy()[:5].mean() == pytest.approx(1, abs=0.2)
