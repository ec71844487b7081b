import json

import numpy as np
import pandas as pd
import pytest
from workflows.correct.loans import FEATURES, loans, log_loss, old_answers

import secondguess as sg
from secondguess.cli.main import run

LATER = loans(20_000, seed=99)


def correct(rows, **options):
    return sg.correct(None, rows, "default", probabilities="p(yes)", **options)


def chances(model, rows=LATER):
    return model.predict_proba(rows)[:, 1]


def cost(answers, miss, alarm):
    truth = LATER["default"]
    return np.where(answers == truth, 0, np.where(truth == "yes", miss, alarm)).mean()


def test_the_promises_come_true_and_the_rule_is_the_blind_spot(full_pool, tmp_path):
    fix = correct(loans(500), output=tmp_path / "a.sg")
    gain = log_loss(LATER["p(yes)"], LATER) - log_loss(chances(fix.model), LATER)
    assert fix.is_corrected and 0 < fix.interval[0] < gain < fix.interval[1]
    changed = fix.model.predict(LATER) != old_answers(LATER)
    assert fix.changed_share == pytest.approx(changed.mean(), abs=0.04)
    assert fix.fixed + fix.broken == fix.changed and fix.fixed > 2 * fix.broken
    first = fix.rules.iloc[0]
    assert (first["from"], first["to"]) == ("no", "yes") and "region = north" in first["rule"]
    assert np.array_equal(chances(sg.load(tmp_path / "a.sg")), chances(fix.model))
    assert "<svg" in fix.to_html() and json.loads(fix.to_json())["fixed"] == fix.fixed


def test_a_model_that_is_right_is_seldom_touched():
    fixes = [correct(loans(200, seed, shift=0)) for seed in range(10)]
    kept = [fix for fix in fixes if not fix.is_corrected]
    assert len(kept) >= 9
    assert chances(kept[0].model) == pytest.approx(LATER["p(yes)"])
    assert (kept[0].gain, kept[0].changed) == (0, 0) and "kept as it is" in str(kept[0])


@pytest.mark.parametrize("option", [{"costs": (4, 1)}, {"threshold": 0.2}])
def test_costs_and_thresholds_decide_the_answers(option):
    model = correct(loans(500), positive="yes", effort="quick", **option).model
    answers = model.predict(LATER)
    assert np.array_equal(answers == "yes", chances(model) >= 0.2)
    assert cost(answers, 4, 1) < 0.9 * cost(old_answers(LATER, 0.2), 4, 1)


def test_an_aim_is_met_on_new_rows():
    fix = correct(loans(800), positive="yes", threshold="recall=0.8", effort="quick")
    found = fix.model.predict(LATER)[LATER["default"] == "yes"] == "yes"
    assert 0.76 < found.mean() < 0.92 and "recall goes from" in " ".join(str(fix).split())


def test_a_threshold_that_the_given_answers_follow_is_kept():
    rows, later = (x.assign(said=old_answers(x, 0.2)) for x in (loans(500), LATER))
    model = correct(rows, predicted="said", effort="quick").model
    assert np.array_equal(model.predict(later) == "yes", chances(model, later) >= 0.2)


@pytest.mark.parametrize(("limit", "least", "most"), [("5%", 0.02, 0.05), (0, 0, 0)])
def test_changes_are_limited_on_new_rows(limit, least, most):
    answers = correct(
        loans(800), max_changes=limit, effort="normal" if limit else "quick"
    ).model.predict(LATER)
    changed = answers != old_answers(LATER)
    assert least <= changed.mean() <= most
    assert (answers == LATER["default"])[changed].sum() >= 0.75 * changed.sum()


def test_classes_alone_are_judged_by_accuracy():
    rows, later = (
        x.assign(said=old_answers(x)).drop(columns="p(yes)") for x in (loans(600), LATER)
    )
    fix = sg.correct(None, rows, "default", predicted="said")
    gain = cost(later["said"], 1, 1) - cost(fix.model.predict(later), 1, 1)
    assert fix.metric == "accuracy" and gain > 0.04 and fix.interval[0] < gain < fix.interval[1]


def test_weights_undo_a_biased_sample():
    rows = loans(2500)
    chance = np.where(rows["default"] == "yes", 0.6, 0.15)
    rows = rows.assign(weight=1 / chance)[np.random.default_rng(1).random(len(rows)) < chance]
    weighted = correct(rows, sample_weight="weight", effort="quick").model
    rate = (LATER["default"] == "yes").mean()
    assert chances(weighted).mean() == pytest.approx(rate, abs=0.04)
    plain = rows.drop(columns="weight")
    assert chances(correct(plain, effort="quick").model).mean() > rate + 0.15
    scaled = correct(plain, sample_weight=1024 * rows["weight"], effort="quick").model
    assert np.array_equal(chances(scaled), chances(weighted))
    picked = correct(rows.rename(columns={"weight": "secondguess_weight"}), effort="quick").model
    assert chances(picked) == pytest.approx(chances(weighted), abs=1e-3)


def test_groups_stop_a_gain_that_only_memorises_them():
    people = loans(60, shift=0).rename_axis("person").reset_index()
    rows = people.loc[people.index.repeat(8)]
    rows = rows.assign(debt=rows["debt"] + np.random.default_rng(0).normal(0, 1e-3, len(rows)))
    assert correct(rows.drop(columns="person")).gain > 0.2
    fix = correct(rows, groups="person")
    assert not fix.is_corrected and len(fix.model.predict(LATER[:5])) == 5


def test_in_time_only_later_rows_are_scored_and_a_dropped_clock_is_not_needed():
    rows = loans(600).assign(day=pd.date_range("2024-01-01", periods=600))
    fix = correct(rows.sample(frac=1, random_state=0), time="day", drop="day")
    assert fix.is_corrected and fix.n_held_out > 300
    assert fix._evidence.examples.times.min() > rows["day"][250].timestamp()
    assert log_loss(chances(fix.model), LATER) < log_loss(LATER["p(yes)"], LATER) - 0.1


def test_it_tells_whether_more_labels_would_help():
    rows = loans(900)
    hard = np.sin(3 * rows["income"]) * rows["debt"] > 0
    assert (
        correct(rows.assign(default=np.where(hard, "yes", "no")), effort="quick").more_labels_help
        is True
    )
    assert correct(loans(3000, shift=0), effort="quick").more_labels_help is False


def test_a_rectifier_of_ranks_joins_the_candidates():
    frame = correct(loans(400), rectifier="logistic").to_frame().set_index(["method", "metric"])
    assert frame.loc[("rectify (ranks)", "log_loss"), "gain"] > 0


def test_threads_change_nothing():
    one, two = (chances(correct(loans(200), n_jobs=n).model) for n in (1, 2))
    assert np.array_equal(one, two)


def test_from_the_command_to_predictions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans(400).assign(id=[f"L{row}" for row in range(400)], w=2, batch="a").to_csv(
        "a.csv", index=False
    )
    LATER[:500].drop(columns="default").to_csv("later.csv", index=False)
    flags = [
        "--target",
        "default",
        "--probabilities",
        "p(yes)",
        "--weight",
        "w",
        "--effort",
        "quick",
    ]
    assert run(["correct", "a.csv", *flags]) == 0
    assert capsys.readouterr().out.startswith("Corrected: expect log loss")
    answers = sg.predict("corrected.sg", "later.csv")["prediction"]
    assert np.array_equal(answers, correct(loans(400), effort="quick").model.predict(LATER[:500]))


@pytest.mark.parametrize(
    ("rows", "options", "error", "words"),
    [
        (loans(15), {}, sg.DataError, "at least 20 labelled rows"),
        (loans(50), {"max_changes": "2"}, sg.OptionError, "must be a share"),
        (loans(50), {"effort": "best"}, sg.OptionError, "one of 'quick', 'normal'"),
        (loans(50), {"output": "a.csv"}, sg.OptionError, "is for the model"),
        (loans(50), {"sample_weight": "region"}, sg.DataError, "as --weight requires"),
        (loans(50), {"sample_weight": "debt"}, sg.DataError, "not negative"),
        (loans(50), {"groups": np.arange(50) % 2}, sg.DataError, "3 different groups"),
        (loans(50), {"drop": FEATURES}, sg.DataError, "only predictions"),
    ],
)
def test_bad_input_is_named(rows, options, error, words):
    with pytest.raises(error, match=words):
        correct(rows, **options)
