"""Each workflow decides, chooses and words its headline by the objective."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import secondguess as sg
from secondguess import plots
from secondguess.core.scoring.objective import objective_of


def buyers(n_rows, seed, strength=2.0, offset=-3.5):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["signal", "noise"])
    buys = random.random(n_rows) < expit(strength * table["signal"] + offset)
    return table.assign(buys=np.where(buys, "yes", "no"))


OLD, NEW, WEAK = buyers(3000, 0), buyers(20_000, 1), buyers(1500, 2, strength=0.6, offset=-3)


def train(table=OLD, model="logistic", **options):
    return sg.train(table, "buys", model=model, n_jobs=1, **options)


@pytest.mark.parametrize(
    "aim, figure, low, high",
    [
        ("precision=0.7", "precision", 0.68, 0.78),
        ("recall=90%", "recall", 0.88, 0.92),
        ("top=5%", "flagged", 0.045, 0.055),
    ],
)
def test_an_aim_comes_true_on_new_rows(aim, figure, low, high):
    """On average: one training set's recall has a standard error of 2 points."""
    truth, means = NEW["buys"] == "yes", []
    for seed in range(10, 18):
        flagged = train(buyers(3000, seed), threshold=aim).model.predict(NEW) == "yes"
        found = {"precision": truth[flagged], "recall": flagged[truth], "flagged": flagged}
        means.append(found[figure].mean())
    assert low < np.mean(means) < high


@pytest.mark.parametrize(
    "model, aim, cause",
    [
        ("logistic", "precision=0.9", "too weak"),
        (DummyClassifier(), "top=5%", "share one probability"),
    ],
)
def test_an_aim_out_of_reach_is_told(model, aim, cause, caplog):
    with caplog.at_level(logging.INFO, "secondguess"):
        train(WEAK, model, threshold=aim)
    assert cause in caplog.text


def test_in_time_no_period_is_answered_by_its_own_or_later_classes():
    changed = OLD.assign(buys=np.where(OLD.index >= 2500, OLD["buys"][::-1], OLD["buys"]))
    first, second = (train(rows, threshold="f1", time=True) for rows in (OLD, changed))
    assert (first._held_out.predicted == second._held_out.predicted).all()
    low, high = second.intervals["auc"]
    assert low < second.periods["auc"].iloc[-1] < high


def test_a_top_tenth_that_holds_all_of_a_few_rows_is_not_sure_to():
    X = pd.DataFrame({"a": np.arange(1000.0)})
    model = sg.RandomForestClassifier(n_estimators=5).fit(X, y := (X["a"] >= 980).rename("y"))
    # Wilson's interval for 20 of 20 starts at 20 / (20 + 1.96²).
    assert "100.0% (83.9% to 100.0%)" in " ".join(str(sg.evaluate(model, X + 0.1, y)).split())


def test_a_rare_class_leads_with_the_top_tenth_and_warns(caplog):
    with caplog.at_level(logging.INFO, "secondguess"):
        trained = train(WEAK)
    assert "never predicts 'yes'" in caplog.text
    assert repr(trained).startswith("The top tenth")
    assert trained.to_frame()["metric"][0] == "accuracy"
    intervals = trained.intervals
    assert np.isnan(intervals.pop("precision")).all()  # Of no answers.
    assert all(low <= trained.scores[m] <= high for m, (low, high) in intervals.items())

    ranked = sg.predict(trained.model, NEW, keep="buys", rank=True)
    assert ranked["p(yes)"].is_monotonic_decreasing
    assert ranked["buys"].sort_index().equals(NEW["buys"])
    by_tenth = (ranked["buys"] == "yes").to_numpy().reshape(10, -1).sum(axis=1)
    found = sg.evaluate(trained.model, NEW)
    assert found.lift["positives"].to_numpy() == pytest.approx(by_tenth)
    assert f"holds {by_tenth[0]} of the {by_tenth.sum():,} 'yes' rows" in found._document().finding
    assert json.loads(found.to_json())["lift"][0]["positives"] == pytest.approx(by_tenth[0])


def test_tied_rows_have_no_lift():
    found = sg.evaluate(None, None, OLD["buys"].sort_values(), probabilities=[[0.9, 0.1]] * 3000)
    assert found.lift["lift"].to_numpy() == pytest.approx(1)


GRADES = OLD.assign(buys=pd.cut(OLD["signal"] + OLD["noise"], [-9, 0, 1, 9], labels=False) + 1)
GRADES = GRADES.drop(columns="noise")
MATRIX = np.array([[0, 1, 2], [1, 0, 1], [20, 5, 0]])


@pytest.mark.parametrize("form", ["array", "dict", "frame", "file"])
def test_a_matrix_in_any_form_gives_the_answers_of_least_expected_cost(form, tmp_path):
    frame = pd.DataFrame(MATRIX, [1, 2, 3], [1, 2, 3]).iloc[::-1, [1, 0, 2]]
    frame.to_csv(tmp_path / "costs.csv")
    costs = {
        "array": MATRIX,
        "dict": {1: {3: 2}, 3: {1: 20, 2: 5}},
        "frame": frame,
        "file": str(tmp_path / "costs.csv"),
    }[form]
    train(GRADES, costs=costs, output=tmp_path / "model.sg")
    model = sg.load(tmp_path / "model.sg")
    answers = (model.predict_proba(GRADES) @ MATRIX).argmin(axis=1)
    assert (model.predict(GRADES) == answers + 1).all()
    expected = MATRIX[GRADES["buys"] - 1, answers].mean()
    assert sg.evaluate(model, GRADES).scores["cost"] == pytest.approx(expected)


def test_a_cost_sensitive_model_is_judged_by_its_own_costs():
    model = sg.CostSensitiveClassifier(costs=MATRIX)
    assert train(GRADES, model).scores["cost"] == train(GRADES, costs=MATRIX).scores["cost"]
    assert objective_of(model.fit(GRADES[["signal"]], GRADES["buys"])).lead.name == "cost"


@pytest.mark.parametrize(
    "options, message",
    [
        ({"threshold": "precision=80"}, "precision=0.8"),
        ({"threshold": "top=5%"}, "Give --positive"),
        ({"costs": {4: {1: 2}}}, "names 4"),
        ({"costs": np.ones((2, 2))}, "3 by 3"),
        ({"costs": "5"}, "such as 5,1"),
    ],
)
def test_bad_options_name_the_remedy(options, message):
    with pytest.raises(sg.OptionError, match=message):
        train(GRADES, **options)


def test_accuracy_picks_the_winner_on_a_rare_class_only_if_it_is_named():
    models = {"guess": DummyClassifier(), "eager": LogisticRegression(class_weight="balanced")}
    usual = sg.compare(models, WEAK, "buys", cv=3)
    assert usual.best == "eager"
    assert list(usual.to_frame())[:2] == ["model", "accuracy"]
    assert list(usual.to_frame()).index("fit_seconds") == 10
    named = sg.compare(models, WEAK, "buys", cv=3, metrics=("accuracy", "log_loss", "kappa"))
    assert named.best == "guess"
    assert "guess never predicts 'yes'" in " ".join(named._document().notes)


def test_compare_follows_the_objective_and_the_store_tells_them_apart(tmp_path):
    models = {"guess": DummyClassifier(), "line": "logistic"}

    def compare(**options):
        return sg.compare(models, OLD, "buys", cv=3, store=tmp_path / "runs.db", **options)

    plain, costly = compare().to_frame(), compare(costs=(10, 1))
    assert costly.best == "line"
    assert costly.to_frame()["recall"][1] > plain["recall"][1] + 0.3
    assert compare(threshold="precision=0.6").best == "line"


def test_a_test_tables_classes_choose_no_threshold():
    flipped = NEW[:500].assign(buys=NEW["buys"][500:1000].to_numpy())
    first, second = (
        sg.compare("logistic", OLD, "buys", test=rows, threshold="f1").predictions("logistic")
        for rows in (NEW[:500], flipped)
    )
    assert first["predicted"].equals(second["predicted"])


@pytest.mark.parametrize("model", ["logistic", LogisticRegression()])
def test_the_tuned_model_keeps_its_objective(model):
    X, y = OLD[["signal", "noise"]], OLD["buys"]
    tuning = sg.tune(model, X, y, {"C": [0.1, 1]}, costs=(9, 1), cv=2, nested=False)
    assert list(tuning.to_frame()) == ["C", "accuracy", "accuracy_sd", "cost", "cost_sd"]
    assert "cost per row" in repr(tuning)
    best = tuning.best_model
    assert (threshold := objective_of(best).threshold) == pytest.approx(0.1, abs=0.06)
    assert ((best.predict(X) == "yes") == (best.predict_proba(X)[:, 1] >= threshold)).all()


def test_explain_and_the_plots_follow_the_objective():
    model = train(costs=(9, 1)).model
    explanation = sg.explain(model, NEW[:1000], n_jobs=1)
    assert "signal: shuffling it raises the cost per row" in explanation._document().finding
    assert explanation.importances["cost_added"][0] > 0.3
    ax = plots.threshold_curve(model, NEW, NEW["buys"], ax=Figure().subplots())
    assert ax.lines[-1].get_xdata()[0] == objective_of(model).threshold
    ax = plots.lift_curve(model, NEW, NEW["buys"], ax=Figure().subplots())
    assert ax.lines[0].get_ydata()[10] == pytest.approx(sg.evaluate(model, NEW).lift["found"][0])
