"""Several models on the same rows."""

import io
import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

import secondguess as sg
from benchmarks.challengers import share_named
from secondguess.cli.main import run
from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.evaluation.scores.differences import PairedScores


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 2)).round(4), columns=["a", "b"])
    return rows.assign(y=np.where(rows.a + 2 * rows.b + rng.normal(size=n_rows) > 0, "yes", "no"))


OLD, NEW = table(300, 0), table(400, 1)


@pytest.fixture(scope="module")
def weak():
    return sg.LogisticClassifier().fit(OLD[["a"]], OLD.y)


@pytest.fixture(scope="module")
def strong():
    return sg.LogisticClassifier().fit(OLD[["b", "a"]], OLD.y)


def row(result, position, metric):
    return result.to_frame().set_index(["position", "metric"]).loc[position, metric]


def test_differences_are_those_of_each_models_own_scores(weak, strong):
    weights = np.arange(len(NEW)) % 4
    result = sg.evaluate([weak, strong], NEW, sample_weight=weights)
    assert (result.best, result.metric, result.n_rows) == (1, "log_loss", 300)
    first, second = (
        log_loss(NEW.y, x.predict_proba(NEW), sample_weight=weights) for x in (weak, strong)
    )
    found = row(result, 1, "log_loss")
    assert found.difference == pytest.approx(second - first) and found.low < found.high < 0
    assert sg.evaluate([strong, weak], NEW).best == 0
    assert sg.evaluate([strong, strong], NEW).best is None
    assert sg.evaluate([weak, strong], NEW[:8]).best is None


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (7, 0), (8, 2), (12, 2), (2, 12), (20, 12)])
def test_right_and_wrong_rows_get_the_exact_sign_test(wins, losses):
    right = np.repeat([[1, 0, 1], [0, 1, 1]], [wins, losses, 40], axis=1)
    ones = np.ones(right.shape[1])
    models = [Predictions(ones.astype(int), x, np.eye(2)[x], ones) for x in right]
    expected = np.sign(wins - losses) * (binomtest(wins, wins + losses).pvalue < 0.05)
    assert PairedScores(models, None, None, 0).verdict(METRICS["accuracy"], 0, 1) == expected


@pytest.mark.parametrize("case", ["accuracy", "RMSE, one heavy-tailed", "RMSE, 15 groups"])
def test_models_of_equal_skill_seldom_have_a_best(case):
    assert share_named(case, 60, 100) <= 0.05


def test_models_of_any_library_and_any_order_of_classes(weak):
    columns, truth = OLD[["a", "b"]], OLD.y
    backwards = pd.Series(pd.Categorical(truth, ["yes", "no"]), name="another name")
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(columns, truth == "yes"), 20
    )
    others = [
        sg.LogisticClassifier().fit(columns, backwards),
        LogisticRegression().fit(columns, truth),
        LinearSVC().fit(columns, truth),
    ]
    rows = io.BytesIO(NEW[["y", "a", "b"]].to_csv(index=False).encode())
    result = sg.evaluate([weak, *others, booster], rows)
    expected = [x.predict(NEW[["a", "b"]]) for x in others]
    expected.append(np.where(booster.predict(NEW[["a", "b"]]) > 0.5, "yes", "no"))
    found = [row(result, at, "accuracy").score for at in range(1, 5)]
    assert found == pytest.approx([np.mean(x == NEW.y) for x in expected])
    assert result.best is None and "are ahead of model 0" in " ".join(repr(result).split())


def test_a_model_is_never_best_on_rows_that_it_learned_from(weak):
    for known in (NEW, pd.concat([OLD, NEW[:120]])):
        challenger = sg.KNNClassifier(n_neighbors=1).fit(known[["a", "b"]], known.y)
        result = sg.evaluate([weak, challenger], NEW)
        assert result.best is None and row(result, 1, "accuracy").low > 0
    fixed = sg.correct(weak, NEW, "y", effort="quick").model
    assert sg.evaluate([weak, fixed], NEW).best is None
    assert sg.evaluate([weak, fixed], table(400, 2)).best == 1


def test_a_lead_in_one_group_or_period_is_no_lead():
    rng = np.random.default_rng(0)
    y, shop = rng.normal(size=600), np.arange(600) // 60
    errors = rng.normal(size=(2, 600))
    errors[0, shop == 3] *= 4
    rows = pd.DataFrame({"a": y + errors[0], "b": y + errors[1], "y": y, "shop": shop})
    rows["day"] = pd.date_range("2025-01-01", periods=600).astype(str)
    exact = pd.DataFrame({"a": [0.0, 1], "b": [0.0, 1]})
    models = [LinearRegression().fit(exact[[x]], [0, 1]) for x in "ab"]
    assert sg.evaluate(models, rows, "y").best == 1
    for keys in [{"groups": "shop"}, {"groups": shop}, {"time": "day"}, {"time": True}]:
        assert sg.evaluate(models, rows, "y", **keys).best is None
    old = rows.assign(b=rows.b + 0.01)
    for keys in [{"groups": "shop"}, {"time": "day"}]:
        own = sg.LinearRegressor().fit(old[["b", *keys.values()]], old.y, **keys)
        assert "The intervals allow for" in sg.evaluate([models[0], own], rows).to_json()


def test_the_champions_objective_decides(strong):
    def trained(**options):
        return sg.train(OLD, "y", model="logistic", positive="yes", **options).model

    careful = trained(costs=(20, 1))
    result = sg.evaluate([careful, strong], NEW)
    assert (result.metric, result.best) == ("cost", 0)
    assert sg.evaluate([careful, strong], NEW, metric="accuracy").best == 1
    assert sg.evaluate([careful, strong], NEW, threshold="f1").best is None
    # More precise, but only by missing the recall that was asked for.
    result = sg.evaluate([trained(threshold="recall=99%"), strong], NEW)
    assert result.best is None and row(result, 1, "precision").low > 0


def test_the_months_base_rate_does_not_choose_the_metric(strong):
    def fewer(rows):
        return rows[(rows.y == "no") | (rows.index % 8 == 0)]

    common, rare = (sg.train(x, "y", model="nb", positive="yes").model for x in (OLD, fewer(OLD)))
    for champion, metric in [
        (common, "accuracy"),
        (rare, "average_precision"),
        (strong, "log_loss"),
    ]:
        assert {sg.evaluate([champion, strong], x).metric for x in (NEW, fewer(NEW))} == {metric}


def test_the_exit_status_promotes_only_a_better_challenger(weak, strong, tmp_path, capsys):
    old, new, rows, labels = (str(tmp_path / x) for x in ["old.sg", "new.sg", "x.csv", "y.csv"])
    sg.save(weak, old), sg.save(strong, new)
    NEW.drop(columns="y").to_csv(rows, index_label="id")
    NEW[["y"]][::-2].to_csv(labels, index_label="id")
    flags = [rows, "--labels", labels, "--on", "id", "--fail-unless-better", "--format", "json"]
    assert run(["evaluate", old, new, *flags, "--report", str(tmp_path / "r.html")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["best"], found["best version"]) == (200, 1, strong.version_)
    assert [run(["evaluate", *x, *flags]) for x in [(new, old), (new, new), (new,)]] == [3, 3, 2]


def test_what_cannot_be_compared_is_refused(weak, strong):
    with pytest.raises(sg.DataError, match="classes and another numbers"):
        sg.evaluate([weak, sg.LinearRegressor().fit(OLD[["a"]], OLD.b)], NEW)
    with pytest.raises(sg.OptionError, match="for one model"):
        sg.evaluate([weak, strong], NEW, by="a")
    with pytest.raises(sg.OptionError, match="for comparing several"):
        sg.evaluate(weak, NEW, metric="auc")
    with pytest.raises(sg.OptionError, match="two or more"):
        sg.evaluate([weak], NEW)
