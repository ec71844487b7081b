"""Few labels move a model little, and labels picked for its mistakes are refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from workflows.correct.loans import loans, log_loss, old_answers

import secondguess as sg
from secondguess.cli.main import run
from secondguess.ensembles.correction.links import LogOdds

LATER = loans(5000, seed=99, shift=0)
IS_WRONG = old_answers(LATER) != LATER["default"]


def correct(rows, **options):
    return sg.correct(None, rows, "default", probabilities="p(yes)", effort="quick", **options)


def correct_classes(rows):
    rows = rows.assign(said=old_answers(rows)).drop(columns="p(yes)")
    return sg.correct(None, rows, "default", predicted="said", effort="quick")


def correct_numbers(rows, **options):
    return sg.correct(None, rows, "y", predicted="said", loss="squared", effort="quick", **options)


def picked(rows, is_wrong, n_wrong, n_right):
    return pd.concat([rows[is_wrong][:n_wrong], rows[~is_wrong][:n_right]])


def amounts(n_rows, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"size": random.normal(size=n_rows), "big": random.integers(2, size=n_rows)}
    )
    said = 2 * rows["size"] + 8 * (rows["big"] - 0.5)
    return rows.assign(said=said, y=said + random.normal(size=n_rows))


def test_twenty_labels_of_an_unchanged_world_do_no_harm():
    samples = (loans(20, seed, shift=0) for seed in range(40))
    fixes = [correct(rows) for rows in samples if rows["default"].nunique() == 2]
    new = [log_loss(x.model.predict_proba(LATER)[:, 1], LATER) for x in fixes if x.is_corrected]
    assert max(new, default=0) < 1.1 * log_loss(LATER["p(yes)"], LATER)


def test_a_move_keeps_probabilities_whole_and_spares_a_class_with_no_step():
    old, new = softmax(np.random.default_rng(0).normal(0, 2, (2, 200, 3)), axis=2)
    assert LogOdds().moved(old, new, np.full(3, 0.3)) == pytest.approx(0.7 * old + 0.3 * new)
    moved = LogOdds().moved(old, new, np.array([1, 1, 0]))
    assert moved.sum(axis=1) == pytest.approx(1) and (moved[:, 2] >= old[:, 2]).all()


def parts(n_rows, seed, shift):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["width", "heat"])
    grade = np.where(rows["width"] + shift + random.normal(0, 0.3, n_rows) > 0, "wide", "slim")
    return rows, np.where(rows["heat"] + random.normal(0, 0.2, n_rows) > 2, "burnt", grade)


@pytest.mark.parametrize("n_rare", [0, 1, 2])
def test_a_class_that_the_labels_nearly_lack_keeps_its_recall(n_rare):
    old = LogisticRegression(C=100).fit(*parts(3000, 0, shift=0))
    X, y = parts(6000, 1, shift=1)
    rows = [*np.flatnonzero(y != "burnt")[:80], *np.flatnonzero(y == "burnt")[:n_rare]]
    fix = sg.correct(old, X.iloc[rows], y[rows])
    before, after = (x.predict(X) == y for x in (old, fix.model))
    assert after[y == "burnt"].mean() > before[y == "burnt"].mean() - 0.05
    assert after.mean() > before.mean() + 0.15 and "seldom predicts 'burnt'" in fix.to_json()


@pytest.mark.parametrize("fit", [correct, correct_classes])
@pytest.mark.parametrize(("n_wrong", "n_right"), [(25, 0), (120, 30)])
def test_mistakes_are_refused(fit, n_wrong, n_right):
    with pytest.raises(sg.DataError, match=r"picked for .* mistakes.*random sample"):
        fit(picked(LATER, IS_WRONG, n_wrong, n_right))


def test_weights_make_a_sample_of_mostly_mistakes_fair():
    rows = picked(LATER, IS_WRONG, 300, 100)
    weights = np.repeat([IS_WRONG.sum() / 300, (~IS_WRONG).sum() / 100], [300, 100])
    new = correct(rows, sample_weight=weights).model.predict_proba(LATER)[:, 1]
    assert log_loss(new, LATER) < 1.05 * log_loss(LATER["p(yes)"], LATER)


@pytest.mark.parametrize("fit", [correct, correct_classes])
def test_a_world_that_has_turned_over_is_corrected_from_few_labels(fit):
    random = np.random.default_rng(0)
    score = 2 * LATER["debt"]
    default = np.where(random.random(len(score)) < expit(-score), "yes", "no")
    rows = LATER.assign(**{"p(yes)": expit(score), "default": default})
    predicted = fit(rows[:100]).model.predict(rows.assign(said=old_answers(rows)))
    assert np.mean(old_answers(rows) == default) < 0.25 and np.mean(predicted == default) > 0.7


@pytest.mark.parametrize("n_small", [0, 15])
def test_large_errors_are_refused(n_small):
    rows = amounts(2000)
    with pytest.raises(sg.DataError, match="picked for the model's large errors"):
        correct_numbers(picked(rows, (rows["y"] - rows["said"]).abs() > 1.5, 80, n_small))


@pytest.mark.parametrize(
    "change", ["y + 6", "-y", "y - 16 * (big - 0.5)", "said + 6 + (y - said) * (big + 0.05)"]
)
def test_a_real_change_that_leaves_no_small_errors_is_corrected(change):
    rows = amounts(2000).eval(f"y = {change}")
    errors = correct_numbers(rows[:40]).model.predict(rows) - rows["y"]
    assert np.mean(errors**2) < 0.15 * np.mean((rows["said"] - rows["y"]) ** 2)


def test_a_target_of_mostly_zeros_has_no_small_errors_and_is_fair():
    random, rows = np.random.default_rng(0), amounts(600)
    claims = (random.random(600) < 0.1) * random.exponential(1000, 600)
    assert not correct_numbers(rows.assign(said=100 + 5 * rows["size"], y=claims)).is_corrected


def test_an_audit_scores_mistakes_but_makes_no_model_of_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picked(LATER, IS_WRONG, 110, 10).to_csv("a.csv", index=False)
    line = ["audit", "a.csv", "--target", "default", "--probabilities", "p(yes)"]
    assert run(line) == 0
    assert "No correction was made" in " ".join(capsys.readouterr().out.split())
    assert run([*line, "--save", "a.sg"]) == 2 and not (tmp_path / "a.sg").exists()
    assert "--to-label" in capsys.readouterr().err


def test_a_fair_sample_that_seems_picked_can_be_vouched_for(tmp_path, capsys):
    """The classes' names were swapped, under a model that was never wrong."""
    x = np.random.default_rng(0).choice([-1, 1], 300) * np.linspace(1, 2, 300)
    old = pd.DataFrame({"x": x, "y": np.where(x > 0, "a", "b")})
    new = old.assign(x=-0.99 * x)
    model, rows, output = (str(tmp_path / name) for name in ("m.sg", "new.csv", "c.sg"))
    sg.train(old, "y", model="logistic", output=model, n_jobs=1)
    new[:100].to_csv(rows, index=False)
    command = ["correct", model, rows, "--effort", "quick", "--jobs", "1", "-o", output]
    assert run(command) == 2
    assert "--assume-fair" in capsys.readouterr().err
    assert run([*command, "--assume-fair"]) == 0
    assert sg.load(output).score(new[100:], new["y"][100:]) == 1
