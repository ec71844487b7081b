import numpy as np
import pandas as pd
import pytest
from monitoring_support import chance_of_late, later, loan_model, loans, scored
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import secondguess as sg
from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.evaluation.scores.intervals import estimate
from secondguess.workflows.monitor.picking import Risks, pick_rows

NUMBERS = ["income", "mood", "noise"]


def test_the_estimate_holds_the_true_score():
    new = loans(3000, 1, start=3000)
    found = sg.monitor(loan_model(), new.drop(columns="late"))
    low, high = found.intervals["accuracy"]
    assert low < loan_model().score(new, new["late"]) < high < low + 0.06
    assert (found.unvouched_share, found.partial_scores) == (0, {})


def test_costs_give_the_cost_to_expect():
    new = loans(3000, 1, start=3000)
    low, high = sg.monitor(loan_model(), new, costs=(5, 1)).intervals["cost"]
    assert low < sg.evaluate(loan_model(), new, costs=(5, 1)).scores["cost"] < high


def test_it_vouches_for_the_part_that_resembles_the_reference():
    new = loans(3000, 1, start=3000)
    new.loc[:899, "income"] *= 100
    found = sg.monitor(loan_model(), new)
    assert found.scores == {}
    assert found.unvouched_share == pytest.approx(0.3, abs=0.03)
    true = loan_model().score(new[900:], new["late"][900:])
    assert found.partial_scores["accuracy"] == pytest.approx(true, abs=0.03)


def test_no_score_is_estimated_from_rows_that_the_model_was_trained_on():
    old = loans(3000)
    assert "trained on about 100%" in str(sg.monitor(loan_model(), later(500), reference=old))
    forest = ExtraTreesClassifier(10, random_state=0).fit(old[NUMBERS], old["late"])
    found = sg.monitor(forest, later(500), "late", reference=old)
    assert (found.alarm, found.scores) == (False, {})


def test_another_librarys_model_is_watched_on_its_own_columns():
    old, new = loans(1000), later(500)
    model = LogisticRegression().fit(old[NUMBERS], old["late"])
    reference = loans(1000, 2)
    found = sg.monitor(model, new.assign(debt=1), reference=reference)
    assert found.changed == []
    assert found.scores["accuracy"] == model.score(reference[NUMBERS], reference["late"])
    arrays = [rows[NUMBERS].to_numpy() for rows in (old, reference, new)]
    model = LogisticRegression().fit(arrays[0], old["late"])
    found = sg.monitor(model, arrays[2] * [100, 1, 1], reference["late"], reference=arrays[1])
    assert found.changed == ["x0"]


@pytest.mark.parametrize("target", ["late", None])
def test_predicted_classes_alone_can_be_watched_and_picked_from(target):
    old, new = loans(1500), later(1000).eval("income = income / 100")
    old, new = (x.assign(said=np.where(chance_of_late(x) > 0.5, "yes", "no")) for x in (old, new))
    old = old if target else old.drop(columns="late")
    found = sg.monitor(None, new, target, reference=old, predicted="said", to_label=50)
    assert (found.alarm, found.changed[0], len(found.to_label)) == (True, "income", 50)


@pytest.mark.parametrize("is_misled", [False, True])
def test_picked_rows_give_a_fair_score_and_a_narrower_interval(is_misled):
    random, metric = np.random.default_rng(0), METRICS["accuracy"]
    chances = random.beta(0.5, 1, 5000) / 2
    is_wrong = random.random(5000) < (chances[::-1] if is_misled else chances)
    true, runs = 1 - is_wrong.mean(), []
    for _ in range(400):
        rows, weights = pick_rows(Risks.of_chances(chances), 200, 0.0, random)
        truth = is_wrong[rows].astype(np.int32)
        picked = Predictions(truth, truth * 0, np.zeros((200, 2)), weights)
        found = estimate({metric: metric.compute(picked)}, picked, 0, is_stratified=True)[metric]
        runs.append([found.score, found.low <= true <= found.high, found.high - found.low])
    score, coverage, width = np.mean(runs, axis=0)
    assert score == pytest.approx(true, abs=0.005)
    assert coverage >= 0.92
    assert is_misled or width < 0.95 * 2 * 1.96 * np.sqrt(true * (1 - true) / 200)


def test_picked_rows_go_back_to_evaluate_and_correct(tmp_path):
    new = loans(2000, 1, start=3000).assign(id=lambda x: x.index)
    new.drop(columns="late").to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    sg.monitor(loan_model(), tmp_path / "new.csv", to_label=120, output=tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv", dtype=str)
    assert list(rows) == [*new.drop(columns="late"), "secondguess_weight", "late"]
    picked, weights = new.loc[rows["id"].astype(int)], rows["secondguess_weight"].astype(float)
    assert picked.index.is_unique and weights.mean() == pytest.approx(1, abs=1e-5)
    rows.assign(late=picked["late"].to_numpy()).to_csv(tmp_path / "rows.csv", index=False)

    expected = loan_model().score(picked, picked["late"], weights)
    frame = picked.assign(secondguess_weight=weights.to_numpy())
    for given in [(tmp_path / "rows.csv",), (frame,), (frame.drop(columns="late"), frame["late"])]:
        found = sg.evaluate(loan_model(), *given)
        assert found.scores["accuracy"] == pytest.approx(expected)
        assert found._scorecard.is_stratified
    fix = sg.correct(None, scored(frame), "late", probabilities="p(yes)")
    assert "secondguess_weight" not in fix.model.feature_names_in_
    # Its profile stands for all the rows, and not for the doubtful ones that were favoured.
    assert len(fix.model.profile_.sample) == pytest.approx(120 / weights.max(), abs=15)
    with pytest.raises(sg.DataError, match="evaluate or correct"):
        sg.monitor(loan_model(), frame)
    with pytest.raises(sg.DataError, match="positive number"):
        sg.evaluate(loan_model(), frame.assign(secondguess_weight=np.nan))


@pytest.mark.parametrize("size", [1, 59, 60, 99])
def test_as_many_rows_are_picked_as_asked_for_or_as_there_are(size):
    picked = sg.monitor(loan_model(), later(60), to_label=size).to_label
    assert len(picked) == picked.index.nunique() == min(size, 60)
