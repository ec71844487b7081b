"""The recipe for a model's life: each period, the model in use and all the labels so far."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from crossings.cases import onnx, semicolons
from scipy.special import expit
from workflows.correct.loans import FEATURES, loans, log_loss
from workflows.serve.test_rows import write_log

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.serve.predictor import Predictor

FIRST = loans(1500, 100, shift=0).drop(columns="p(yes)")


@cache
def first_model():
    return sg.LogisticClassifier().fit(FIRST[FEATURES], FIRST["default"])


def period(number, n_rows=300, level=0.0, shift=3.0):
    """A month's loans, with ``level`` more log-odds everywhere and ``shift`` more in the north."""
    rows, random = loans(n_rows, number), np.random.default_rng([number, 1])
    score = level - 1.5 - rows["income"] + 0.7 * rows["debt"] + shift * (rows["region"] == "north")
    days = pd.to_timedelta(30 * number + np.arange(n_rows) * 30 // n_rows, "D")
    default = np.where(random.random(n_rows) < expit(score), "yes", "no")
    return rows[FEATURES].assign(opened=pd.Timestamp("2023") + days, default=default)


def joined(periods):
    return pd.concat(periods, ignore_index=True)


def chances(model, rows):
    return model.predict_proba(rows)[:, 1]


def depth(model):
    return 1 + depth(model.old.model) if hasattr(model, "members_") else 0


def correct(model, rows, **options):
    return sg.correct(model, rows, "default", **{"effort": "quick", "n_jobs": 1} | options)


def test_a_correction_still_knows_the_first_models_rows(tmp_path, caplog):
    first = correct(first_model(), period(0), drop="opened").model
    correct(first, period(1), drop="opened", output=tmp_path / "second.sg")
    for model in (first, sg.load(tmp_path / "second.sg")):
        assert "trained on about 100% of these rows" in str(sg.evaluate(model, FIRST))
        assert "trained on" not in str(sg.evaluate(model, period(5)))
    correct(first, FIRST)
    assert "trained on about 100% of these rows" in caplog.text
    sg.save(first, tmp_path / "bare.sg", profile=False)
    assert not sg.load(tmp_path / "bare.sg")._fingerprints


def test_a_period_in_which_the_class_is_rarer_does_not_change_what_a_model_is_for():
    model, rare = sg.train(period(0), "default", model="logistic").model, period(1, level=-3)
    assert (rare["default"] == "yes").mean() < 0.15
    assert correct(model, rare).model._objective.lead.name == "accuracy"


def test_corrections_do_not_pile_up(tmp_path):
    model, periods, sizes = first_model(), [], []
    for number in range(8):
        periods.append(period(number))
        fix = correct(model, joined(periods), output=tmp_path / "model.sg")
        assert fix.model.parent_ == model.version_
        model = sg.load(tmp_path / "model.sg")
        sizes.append((tmp_path / "model.sg").stat().st_size)
        assert depth(model) <= 2 - fix.is_corrected
    assert sizes[-1] < 2 * sizes[0]
    later = period(8, 5000)
    assert log_loss(chances(model, later), later) < 0.75 * log_loss(
        chances(first_model(), later), later
    )


def test_new_labels_alone_do_not_pile_up_either(caplog):
    model = first_model()
    for number in range(5):
        model = correct(model, period(number, shift=3 * (-1) ** number)).model
    assert depth(model) <= 3 and "Give all the labels so far" in caplog.text


@pytest.mark.parametrize("shuffled", [False, True])
def test_rows_of_an_earlier_correction_do_not_flatter_either_model(shuffled):
    rows, later = joined([period(0, 600), period(1, 600)]), period(2, 10_000)
    rows = rows.drop(columns="opened")
    in_use = correct(first_model(), rows[:600]).model
    fix = correct(in_use, rows.sample(frac=1, random_state=0) if shuffled else rows)
    gain = log_loss(chances(in_use, later), later) - log_loss(chances(fix.model, later), later)
    assert fix.n_held_out <= 600 and fix.interval[0] <= gain <= fix.interval[1]
    again = correct(fix.model, rows)
    assert not again.is_corrected
    assert np.array_equal(chances(again.model, later), chances(fix.model, later))


@pytest.mark.parametrize("time", ["opened", None])
def test_it_follows_the_base_rate_and_extrapolates_no_date(time, tmp_path):
    rows = joined([period(x, 400, level=x / 2, shift=0) for x in range(5)])
    fix, later = correct(first_model(), rows, time=time, effort="normal"), period(5, 4000, 2, 0)
    found = chances(fix.model, later)
    assert found.mean() == pytest.approx((later["default"] == "yes").mean(), abs=0.08)
    assert "base rate moves" in str(fix) and "2023" not in " ".join(fix.rules["rule"])
    # The calendar repeats itself after 28 years.
    much_later = later.assign(opened=later["opened"] + pd.DateOffset(years=28))
    assert np.array_equal(chances(fix.model, much_later), found)
    assert onnx(fix.model, later, tmp_path) == pytest.approx(found, abs=1e-6)


def test_old_rows_count_less_only_after_a_change():
    steady = joined([period(x, 500) for x in range(4)])
    changed = joined([period(x, 500, shift=3 if x < 3 else -3) for x in range(4)])
    assert np.isinf(correct(first_model(), steady, time="opened").model.half_life_)
    model = correct(first_model(), changed[:1500], time="opened").model
    model, later = correct(model, changed).model, period(4, 2000, shift=-3)
    assert model.half_life_ < 600
    assert chances(model, later[later["region"] == "north"]).mean() < 0.3  # It was 0.77.


def test_a_file_sorted_by_the_outcome_is_not_taken_for_drift():
    rows = period(0, 600).drop(columns="opened").sort_values("default")
    model, later = correct(first_model(), rows).model, period(1, 3000)
    assert chances(model, later).mean() == pytest.approx(
        (later["default"] == "yes").mean(), abs=0.05
    )


def test_a_nested_file_of_0_2_0_predicts_alike_and_is_corrected_to_one_layer():
    """It was corrected from each of the first three periods in turn, without ``opened``."""
    path = Path(__file__).with_name("nested-0.2.0.sg")
    model, recorded = sg.load(path), json.loads(path.with_suffix(".json").read_text())
    assert depth(model) == 3
    assert chances(model, pd.DataFrame(recorded["rows"])) == pytest.approx(recorded["p"], abs=1e-9)
    rows = joined([period(x, 150, level=x) for x in range(4)]).drop(columns="opened")
    fix = correct(model, rows)
    assert fix.is_corrected and depth(fix.model) == 1 and fix.n_held_out <= 150


def test_the_recipe_works_from_a_log_whose_labels_come_late_and_out_of_order(tmp_path):
    rows = joined([period(x, 400, level=x, shift=0) for x in range(3)]).drop(columns="opened")
    rows["loan"] = [f"L{x:05}" for x in range(len(rows))]
    model, log = first_model(), tmp_path / "served.jsonl"
    for end in (400, 800, 1200):
        served = rows[end - 400 : end].drop(columns="default")
        write_log(log, Predictor(model), served.to_dict("records"))
        labels = rows[:end][rows.index[:end] % 5 > 0].sample(frac=1, random_state=end)
        fix = sg.correct(model, log, labels=labels[["loan", "default"]], on="loan", effort="quick")
        model = fix.model
    later = period(3, 3000, level=2, shift=0)
    assert fix.is_corrected and depth(model) == 1 and model.schema_.names == FEATURES
    assert chances(model, later).mean() == pytest.approx(
        (later["default"] == "yes").mean(), abs=0.08
    )


def score_of(fix, method):
    return fix.to_frame().set_index(["method", "metric"]).loc[(method, "log_loss"), "score"]


def test_the_training_rows_make_retraining_on_everything_a_candidate(tmp_path, capsys):
    rows, old = period(0, 60, shift=0), sg.NaiveBayesClassifier()
    old = old.fit(FIRST[FEATURES].assign(income=np.sin(9 * FIRST["debt"])), FIRST["default"])
    fix, later = correct(old, rows, trained_on=FIRST, effort="normal"), period(1, 3000, shift=0)
    assert score_of(fix, "retrain (all rows)") < score_of(fix, "retrain")
    pair = correct(old, rows, trained_on=(FIRST[FEATURES], FIRST["default"]), effort="normal")
    assert pair.to_frame().equals(fix.to_frame())

    rows = period(0, 400).drop(columns="opened")
    sg.save(old, tmp_path / "old.sg")
    files = [semicolons(x, tmp_path / name) for name, x in [("new", rows), ("first", FIRST)]]
    arguments = [tmp_path / "old.sg", files[0], "--trained-on", files[1], "-o", tmp_path / "a.sg"]
    assert run(["correct", *map(str, arguments)]) == 0
    assert "retrain (all rows)" in capsys.readouterr().out
    model = sg.load(tmp_path / "a.sg")
    assert chances(model, later) == pytest.approx(
        chances(correct(old, rows, trained_on=FIRST, effort="normal").model, later), abs=1e-6
    )
    assert model.weights_[-1] > 0
    assert onnx(model, later, tmp_path) == pytest.approx(chances(model, later), abs=1e-6)


def test_labelled_rows_among_the_training_rows_are_not_learned_before_they_are_scored(caplog):
    rows = period(0, 200).drop(columns="opened")
    apart, within = (
        correct(first_model(), rows, trained_on=x) for x in (FIRST, joined([FIRST, rows]))
    )
    assert within.to_frame().equals(apart.to_frame()) and "Left out 200 rows" in caplog.text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (FIRST.drop(columns="debt"), "--trained-on.*'debt'"),
        (FIRST.drop(columns="default"), "--trained-on.*'default'"),
        (FIRST.replace({"yes": "late"}), "--trained-on.*no class 'late'"),
    ],
)
def test_training_rows_that_do_not_fit_are_refused(given, message):
    with pytest.raises(sg.DataError, match=message):
        correct(first_model(), period(0, 100), trained_on=given)


def weather(start, n_days, n_rows):
    random = np.random.default_rng(start)
    days = np.sort(random.integers(start, start + n_days, n_rows))
    heat = 10 * np.cos(days * 2 * np.pi / 365.25) + random.normal(15, 2, n_rows)
    wind = random.normal(size=n_rows)
    is_wet = random.random(n_rows) < expit((heat - 15) / 5 + wind)
    day = pd.Timestamp("2020") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"day": day, "heat": heat, "wind": wind, "default": is_wet})


def test_corrections_remember_the_first_models_seasons(tmp_path):
    model = sg.train(weather(0, 730, 2500), "default", time="day", model="logistic").model
    winter, summer = [weather(start, 30, 300) for start in (731, 761)], weather(910, 30, 400)
    for n_months in (1, 2):
        correct(model, joined(winter[:n_months]), output=tmp_path / "model.sg")
        model = sg.load(tmp_path / "model.sg")
    summer = summer.drop(columns="default")
    assert not sg.monitor(model, summer).alarm
    broken = sg.monitor(model, summer.assign(wind=summer.wind * 10))
    assert broken.alarm and broken.changed == ["wind"]
    assert correct(model, joined(winter), profile=False).model.first_profile_ is None
