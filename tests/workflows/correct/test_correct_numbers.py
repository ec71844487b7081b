"""Correcting with a numeric target."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import secondguess as sg
from secondguess.cli.main import run

FEATURES = ["size", "age", "north"]
LIGHTGBM = {"verbosity": -1, "num_threads": 1, "num_leaves": 4}


def houses(n_rows, seed=0, rise=1.5):
    """``said`` was the mean price, until prices in the north rose by a factor."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.uniform(1, 3, (n_rows, 2)), columns=["size", "age"])
    rows["north"] = 1 * (random.random(n_rows) < 0.3)
    said = 100 * rows["size"] - 20 * rows["age"]
    price = said * rise ** rows["north"] * random.gamma(100, 0.01, n_rows)
    return rows.assign(said=said, price=price)


OLD, NEW, LATER = houses(600, 1, rise=1), houses(200, 2), houses(5000, 3)


def correct(rows=NEW, **options):
    return sg.correct(None, rows, "price", predicted="said", **options)


def rmse(answers):
    return np.sqrt(np.mean((answers - LATER["price"]) ** 2))


def test_the_promises_come_true_and_the_rule_is_the_change(full_pool, tmp_path):
    fix = correct(output=tmp_path / "a.sg")
    answers = sg.load(tmp_path / "a.sg").predict(LATER)
    assert np.array_equal(answers, fix.model.predict(LATER))
    assert rmse(answers) < 1.1 * rmse(LATER["said"] * 1.5 ** LATER["north"])
    assert fix.metric == "rmse"
    assert fix.interval[0] < rmse(LATER["said"]) - rmse(answers) < fix.interval[1]
    kept = fix.to_frame().query("method == 'keep' and metric == 'rmse'")["score"].item()
    assert kept == pytest.approx(np.sqrt(np.mean((NEW["said"] - NEW["price"]) ** 2)))
    first = fix.rules.iloc[0]
    assert "north = 1" in first["rule"] and first["to"] / first["from"] == pytest.approx(1.5, 0.1)
    assert "<svg" in fix.to_html() and "north = 1" in fix.model.describe()


def test_a_model_that_is_right_is_seldom_touched():
    fixes = [correct(houses(100, seed, rise=1), effort="quick") for seed in range(10)]
    kept = [fix.model for fix in fixes if not fix.is_corrected]
    assert len(kept) >= 8 and np.array_equal(kept[0].predict(LATER), LATER["said"])


@pytest.mark.parametrize("unit", [1e-9, -1e9])
def test_the_targets_unit_does_not_matter(unit):
    rows, later = (x.assign(said=unit * x["said"], price=unit * x["price"]) for x in (NEW, LATER))
    assert rmse(correct(rows, effort="quick").model.predict(later) / unit) < 0.5 * rmse(
        LATER["said"]
    )


def test_a_quantile_stays_a_quantile():
    model = sg.LinearRegressor(loss=0.9).fit(OLD[FEATURES], OLD["price"])
    fix = sg.correct(model, houses(400, 2).drop(columns="said"))
    assert fix.metric == "pinball_loss"
    assert np.mean(fix.model.predict(LATER) >= LATER["price"]) == pytest.approx(0.9, abs=0.04)


def test_counts_stay_positive():
    counts = np.random.default_rng(0).poisson(NEW["price"] / 100)
    fix = correct(NEW.assign(price=counts, said=NEW["said"] / 100 - 1), loss="poisson")
    answers = fix.model.predict(LATER.assign(said=LATER["said"] / 100 - 1))
    assert answers.min() >= 0 and answers.mean() == pytest.approx(counts.mean(), rel=0.1)


def test_only_the_largest_changes_are_made_under_a_limit():
    answers = correct(houses(400, 2), max_changes="10%", effort="quick").model.predict(LATER)
    changed = answers != LATER["said"]
    assert 0.05 < changed.mean() <= 0.1 and LATER["north"][changed].all()


def xgboost_booster(X, y, **settings):
    xgboost = pytest.importorskip("xgboost")
    return xgboost.train({"max_depth": 2, "nthread": 1} | settings, xgboost.DMatrix(X, y), 20)


def lightgbm_booster(X, y, **settings):
    return lightgbm.train(LIGHTGBM | settings, lightgbm.Dataset(X, y), 30)


@pytest.mark.parametrize(
    "fit",
    [
        LinearRegression().fit,
        lightgbm.LGBMRegressor(**LIGHTGBM).fit,
        lightgbm_booster,
        xgboost_booster,
    ],
)
def test_another_librarys_model_is_corrected_saved_and_corrected_again(fit, tmp_path):
    model, rows = fit(OLD[["size", "age"]], OLD["price"]), NEW.drop(columns="said")
    sg.correct(model, rows, "price", effort="quick", output=tmp_path / "a.sg")
    assert rmse(sg.load(tmp_path / "a.sg").predict(LATER)) < 0.55 * rmse(LATER["said"])
    back = sg.correct(tmp_path / "a.sg", OLD[:150].drop(columns="said"), effort="quick").model
    assert back.score(OLD[150:], OLD["price"][150:]) > 0.8


def test_from_the_command_with_amounts_as_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    NEW.assign(price=(10 * NEW["price"]).map("${:,.2f}".format)).to_csv("a.csv", index=False)
    line = ["correct", "a.csv", "--target", "price", "--predicted", "said", "--effort", "quick"]
    assert run([*line, "--loss", "absolute"]) == 0
    assert capsys.readouterr().out.startswith("Corrected: expect MAE")
    assert sg.evaluate("corrected.sg", LATER.eval("price = 10 * price")).scores["r2"] > 0.85
    assert run([*line, "--rectifier", "nb"]) == 2 and "is for classes" in capsys.readouterr().err
