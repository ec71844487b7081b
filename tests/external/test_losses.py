"""Another library's loss is read for certain, or asked for."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

import secondguess as sg
from secondguess.external.inspection import own_losses

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=120)})
Y = np.exp(X["a"] + RANDOM.normal(size=120)).rename("cost")


def squared_error(truth, predictions):
    return predictions - truth, np.ones(len(truth))


def boosted(**options):
    return lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1, **options)


def losses(model):
    return [loss.option for loss in own_losses(model)]


@pytest.mark.parametrize(
    "model, expected",
    [
        (ensemble.GradientBoostingRegressor(n_estimators=2, loss="quantile", alpha=0.8), [0.8]),
        (ensemble.GradientBoostingRegressor(n_estimators=2), ["squared"]),
        (ensemble.GradientBoostingRegressor(n_estimators=2, loss="huber"), []),
        (ensemble.RandomForestRegressor(2, criterion="absolute_error"), ["absolute"]),
        (make_pipeline(linear_model.QuantileRegressor(quantile=0.2)), [0.2]),
        (make_pipeline(sg.LinearRegressor(loss=0.3)), [0.3]),
        (linear_model.PoissonRegressor(), ["poisson"]),
        (linear_model.GammaRegressor(), ["gamma"]),
        (linear_model.TweedieRegressor(power=1.3), ["tweedie=1.3"]),
        (linear_model.TweedieRegressor(power=1), ["poisson"]),
        (linear_model.TweedieRegressor(), ["squared"]),
        (ensemble.HistGradientBoostingRegressor(loss="gamma", max_iter=2), ["gamma"]),
        (boosted(objective="tweedie", tweedie_variance_power=1.2), ["tweedie=1.2"]),
        (boosted(objective="gamma"), ["gamma"]),
        (linear_model.RidgeCV(), ["squared"]),
        (GridSearchCV(boosted(), {"objective": ["quantile"], "alpha": [0.1]}, cv=2), [0.1]),
        (boosted(objective="mean_absolute_error"), ["absolute"]),
        (boosted(objective=squared_error), []),
        (TransformedTargetRegressor(func=np.log, inverse_func=np.exp), []),
        (SVR(), []),
    ],
)
def test_a_loss_is_read_only_where_it_is_certain(model, expected):
    assert losses(model.fit(X, Y)) == expected


def test_xgboosts_loss_outlasts_a_file_and_a_custom_one_is_noticed(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    for options, expected in [
        ({}, ["squared"]),
        ({"objective": "count:poisson"}, ["poisson"]),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.1}, [0.1]),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.7}, ["tweedie=1.7"]),
        ({"objective": "reg:gamma"}, ["gamma"]),
        ({"objective": squared_error}, []),
    ]:
        model = xgboost.XGBRegressor(n_estimators=2, n_jobs=1, **options).fit(X, Y)
        model.get_booster().save_model(tmp_path / "a.json")
        assert losses(model) == losses(xgboost.Booster(model_file=tmp_path / "a.json")) == expected


def test_one_of_several_quantiles_is_chosen_by_its_loss():
    catboost = pytest.importorskip("catboost")
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    several = "MultiQuantile:alpha=0.1,0.9"
    model = catboost.CatBoostRegressor(5, loss_function=several, **options).fit(X, Y)
    with pytest.raises(sg.OptionError, match=r"quantiles 0\.1, 0\.9.*--loss"):
        sg.evaluate(model, X, Y)
    expected = mean_pinball_loss(Y, model.predict(X)[:, 1], alpha=0.9)
    assert sg.evaluate(model, X, Y, loss=0.9).scores["pinball_loss"] == pytest.approx(expected)
    counts = catboost.CatBoostRegressor(5, loss_function="Poisson", **options).fit(X, Y)
    assert losses(counts) == ["poisson"]
    tweedie = "Tweedie:variance_power=1.4"
    costs = catboost.CatBoostRegressor(5, loss_function=tweedie, **options).fit(X, Y)
    expected = mean_tweedie_deviance(Y, costs.predict(X), power=1.4)
    assert sg.evaluate(costs, X, Y).scores["tweedie_deviance"] == pytest.approx(expected)
    assert sg.predict(counts, X)["prediction"].to_numpy() == pytest.approx(counts.predict(X), 1e-4)


@pytest.mark.parametrize("workflow", [sg.evaluate, sg.audit, sg.correct, sg.monitor])
def test_an_unknown_loss_is_asked_for(workflow):
    options = {"reference": X} if workflow is sg.monitor else {}
    with pytest.raises(sg.OptionError, match="Give --loss"):
        workflow(SVR().fit(X, Y), X, Y, **options)


def test_monitor_estimates_the_loss_that_it_is_given():
    model = SVR().fit(X, Y)
    expected = mean_pinball_loss(Y, model.predict(X), alpha=0.8)
    found = sg.monitor(model, X, Y, reference=X, loss=0.8)
    assert found.scores["pinball_loss"] == pytest.approx(expected)
