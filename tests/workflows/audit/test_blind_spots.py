"""Telling blind spots from hard rows, and wrong labels from unlikely ones."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import secondguess as sg

pytestmark = pytest.mark.usefixtures("quick_retraining")


def table(seed, n_rows=3000):
    """With ``yes``, a model's probability, which is unsure where the plan is "a"."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "score": random.normal(size=n_rows),
            "age": random.integers(18, 78, n_rows),
            "plan": random.choice(list("abcde"), n_rows),
        }
    )
    X["yes"] = expit(np.where(X["plan"] == "a", 0.2, 5) * (X["score"] - 0.3))
    return X, random.random(n_rows)


def audited(X, is_yes, **options):
    y = np.where(is_yes, "yes", "no")
    return sg.audit(None, X, y, probabilities="yes", positive="yes", **options)


def missing_the_old(X):
    return X["yes"].mask(X["age"] > 70, 0.6 + 0.4 * X["yes"])


def test_a_blind_spot_comes_before_a_larger_hard_segment():
    X, luck = table(0)
    audit = audited(X, luck < missing_the_old(X))
    assert audit.segments[["segment", "kind", "mistake"]][:2].to_numpy().tolist() == [
        ["age > 70", "blind spot", "misses"],
        ["plan = a", "hard", "errors"],
    ]
    said_no = X.query("age > 70 and yes < 0.5")
    assert audit.segments["expected_misses"][0] == pytest.approx(said_no["yes"].sum(), abs=0.05)
    report = " ".join(str(audit).split())
    assert "worst blind spot is the" in report and "Hard segments" in report
    assert "usually right" not in report


@pytest.mark.parametrize(
    "truth",
    [lambda p: p, lambda p: 0.1 + 0.8 * p, lambda p: 3 * p / (1 + 2 * p)],
    ids=["calibrated", "overconfident", "commoner class"],
)
def test_probabilities_that_are_right_or_off_everywhere_have_no_blind_spot(truth):
    X, luck = table(1)
    audit = audited(X, luck < truth(X["yes"]))
    assert set(audit.segments["kind"]) == {"hard"}
    assert (audit._findings.segments.miscalibration is None) == (truth(0.2) == 0.2)


def test_costs_rank_the_blind_spots():
    X, luck = table(2, 6000)
    chances = missing_the_old(X).mask(X["age"] <= 25, 0.5 * X["yes"])
    for costs, first in [((10, 1), "misses"), ((1, 10), "false alarms")]:
        audit = audited(
            X.assign(said=np.where(X["yes"] > 0.5, "yes", "no")),
            luck < chances,
            predicted="said",
            costs=costs,
        )
        blind = audit.segments.query("kind == 'blind spot'")["mistake"].tolist()
        assert blind[0] == first and set(blind) == {"misses", "false alarms"}


def test_with_classes_alone_only_what_could_be_fixed_is_a_blind_spot():
    X, luck = table(3)
    said = X.pop("score") > 0
    wrong = luck < np.select([X["age"] > 70, X["plan"] == "a"], [0.9, 0.45], 0.03)
    found = sg.audit(None, X.assign(yes=luck[::-1]), said ^ wrong, predicted=said).segments
    assert found["kind"].tolist() == ["blind spot", "error-prone"]
    assert found["segment"][0] == "age > 70" and found["expected_errors"].isna().all()


def test_a_few_unlucky_groups_are_no_segment():
    random = np.random.default_rng(0)
    patient = np.arange(60).repeat(30)
    X = pd.DataFrame({"height": random.normal(size=60)[patient], "pulse": random.random(1800)})
    y = X["pulse"] > 0.5
    said = y ^ (random.random(60) < 0.2)[patient]
    assert len(sg.audit(None, X, y, predicted=said).segments) > 2
    assert sg.audit(None, X.assign(who=patient), y, predicted=said, groups="who").segments.empty


def test_in_time_order_a_segment_that_has_ended_is_not_confirmed():
    X, luck = table(4)
    is_yes = luck < missing_the_old(X).where(X.index < 2000, X["yes"])
    assert "blind spot" in set(audited(X, is_yes).segments["kind"])
    in_time = audited(X.assign(day=X.index)[::-1], is_yes[::-1], time="day")
    assert set(in_time.segments["kind"]) == {"hard"}


def test_unlikely_outcomes_of_a_rare_class_are_not_suspect():
    X, luck = table(5)
    X["yes"] = expit(1.5 * X["score"] - 4)
    assert audited(X, luck < X["yes"]).mislabelled.empty


def test_flipped_labels_are_found_with_about_the_promised_false_alarms():
    X, luck = table(6)
    X["yes"] = expit(8 * X["score"])
    flipped = X.index % 20 == 0
    audit = audited(X, (luck < X["yes"]) ^ flipped)
    is_flipped = flipped[audit.mislabelled["row"]]
    assert is_flipped.sum() > 0.6 * flipped.sum() and is_flipped.mean() > 0.85
    assert abs((~is_flipped).sum() - audit.mislabelled_false_alarms) < 3 * 8**0.5


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    (X, luck), path = table(0), tmp_path_factory.mktemp("audit") / "segments.json"
    audited(X, luck < missing_the_old(X), save_segments=path)
    return path


@pytest.mark.parametrize(
    "is_mended, rows, status",
    [
        (False, slice(None), "still a blind spot"),
        (True, slice(None), "mended"),
        (True, slice(40), "unclear"),
    ],
)
def test_a_saved_blind_spot_is_measured_again(saved, is_mended, rows, status):
    X, luck = table(7)
    is_yes = luck < missing_the_old(X)
    X = X.assign(yes=missing_the_old(X)) if is_mended else X
    first = audited(X[rows], is_yes[rows], segments=saved).remeasured.iloc[0]
    missed = (is_yes & (X["yes"] <= 0.5))[rows][X["age"] > 70]
    assert (first["status"], first["rows"]) == (status, len(missed))
    assert first["low"] <= first["rate"] == missed.mean()


def test_a_saved_segment_may_have_no_rows_or_no_column(saved):
    X, luck = table(7, 400)
    is_yes = luck < X["yes"]
    audit = audited(X.assign(age=X["age"] // 2), is_yes, segments=saved)
    assert audit.remeasured["status"][:2].tolist() == ["no rows", "no clear change"]
    assert json.loads(audit.to_json())["remeasured"][0]["rate"] is None
    with pytest.raises(sg.DataError, match="no column 'age'"):
        audited(X.drop(columns="age"), is_yes, segments=saved)


@pytest.mark.parametrize(
    "condition, words",
    [
        ({"column": "plan", "in": ["B", "z"]}, None),
        ({"column": "plan", "in": "b"}, "a list of values"),
        ({"column": "age", "over": 3}, "needs a range"),
        ({"column": "age", "above": "old"}, "not a file of segments"),
        ({"in": ["b"]}, "lacks 'column'"),
    ],
)
def test_a_segment_that_a_user_wrote(condition, words, tmp_path):
    (X, luck), path = table(8, 100), tmp_path / "mine.json"
    segment = {"segment": "mine", "conditions": [condition]}
    path.write_text(json.dumps({"format": 1, "segments": [segment]}))
    if words is None:
        found = audited(X, luck < X["yes"], segments=path).remeasured
        assert found.loc[0, ["status", "rows"]].tolist() == ["measured", (X["plan"] == "b").sum()]
        return
    with pytest.raises(sg.DataError, match=words):
        audited(X, luck < X["yes"], segments=path)
